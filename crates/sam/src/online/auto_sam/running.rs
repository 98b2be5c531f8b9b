//! The single numbers of AutoSam's state, and the rules that turn them into a rate.

use crate::online::state::numbers;

/// Curvature is probed on each of this many first steps, and then on every fifth.
const EAGER_PROBES: f64 = 20.0;
/// The rate anneals, and the drift takes over, once the window is about this long.
const ANNEALING_WINDOW: f64 = 100.0;
/// No batch is this lucky so often in a row, so after this many falls f is not noisy.
const STEADY_FALLS: f64 = 12.0;
/// The most evidence that the average lags. Reaching it halves the window.
const MOST_LAG: f64 = 10.0;

numbers! {
    Running:
    /// The size of the gradient when the estimates began. Measured in it, squares stay in range.
    unit,
    /// Steps and probes since then.
    age,
    probes,
    /// For the unit probe u and its product z: the mean of |u·z|, and the root mean square of |z|.
    curvature,
    spread,
    /// The mean of g·Pg after clipping, in units.
    mean_pull,
    /// The momentum λ of the next step.
    forgetting,
    /// The average and the drift reach back about this many steps.
    window,
    /// Grows while the weights beat their average.
    lag,
    last_value,
    /// Steps in a row on which f fell.
    falls,
    /// Steps for which every move is still checked, since one went uphill.
    doubt,
}

impl Running {
    /// Takes the next value, and the squared length of its gradient in units. Says whether the
    /// estimates no longer describe the problem.
    pub fn is_stale(&mut self, value: f64, steepness: f64) -> bool {
        self.falls = if value < self.last_value {
            self.falls + 1.0
        } else {
            0.0
        };
        self.last_value = value;
        self.unit == 0.0 || steepness > 1e12 || (self.falls >= STEADY_FALLS && steepness < 0.1)
    }

    /// Forgets the past. At age 0, the next step overwrites every running mean.
    pub fn restart(&mut self, unit: f64) {
        *self = Self {
            unit,
            forgetting: self.forgetting,
            window: self.window.max(1.0),
            last_value: self.last_value,
            ..Self::default()
        };
    }

    /// For the step that has not yet added to the age.
    pub fn is_probe_due(&self) -> bool {
        let next = self.age + 1.0;
        next <= EAGER_PROBES || next % 5.0 == 0.0
    }

    /// Takes u·z and |z|, and returns the weight that they were given.
    pub fn note_probe(&mut self, along: f64, length: f64) -> f64 {
        self.probes += 1.0;
        let share = (2.0 / self.probes).clamp(0.02, 1.0);
        self.curvature += share * (along.abs() - self.curvature);
        self.spread = (self.spread * (1.0 - share).sqrt()).hypot(length * share.sqrt());
        self.forgetting = if self.spread > 0.0 {
            (self.curvature / self.spread).powi(2).min(0.99)
        } else {
            0.0
        };
        share
    }

    fn annealing(&self) -> f64 {
        (1.0 + self.window / ANNEALING_WINDOW).sqrt()
    }

    /// The rate for a gradient in units with g·Pg = `pull`, at weights of this length, and whether
    /// the gradient was an outlier that it clips.
    pub fn rate(&mut self, pull: f64, length: f64, steps: u64) -> (f64, bool) {
        let clip = if self.mean_pull > 0.0 {
            (3.0 * (self.mean_pull / pull).sqrt()).min(1.0)
        } else {
            1.0
        };
        self.mean_pull += self.age.recip().max(0.01) * (clip * clip * pull - self.mean_pull);
        if pull == 0.0 || self.mean_pull == 0.0 {
            return (0.0, false);
        }
        // Saturated units hide their curvature, so a typical step is also held to a part of |w|.
        // With no curvature at all that part keeps shrinking, or w could grow exponentially.
        let (stable, part) = if self.spread > 0.0 {
            (
                self.curvature / self.spread * (self.unit / self.spread),
                (3.0 / (steps + 1) as f64).max(0.04),
            )
        } else {
            (f64::INFINITY, 3.0 / self.age)
        };
        let reach = part * length.max(1.0) / self.mean_pull.sqrt();
        let warm_up = ((steps + 1) as f64 / 10.0).min(1.0);
        (
            stable.min(reach) * clip * warm_up / self.annealing(),
            clip < 1.0,
        )
    }

    /// The factor on the drift. It gives back to flat directions what annealing takes, and more.
    pub fn boost(&self) -> f64 {
        4.0 * self.forgetting * (self.window / ANNEALING_WINDOW).sqrt()
    }

    /// Takes one comparison of the weights with their average.
    pub fn note_comparison(&mut self, average_lags: bool) {
        self.lag = (self.lag + if average_lags { 1.0 } else { -4.0 }).clamp(0.0, MOST_LAG);
        if self.lag == MOST_LAG {
            self.window = (0.5 * self.window).max(1.0);
        }
    }

    pub fn is_possible(&self) -> bool {
        Self {
            last_value: 0.0,
            ..*self
        }
        .to_array()
        .iter()
        .all(|&number| number >= 0.0)
            && self.forgetting < 1.0
            && (self.unit == 0.0 || self.window >= 1.0)
    }
}

//! The inequalities of each [`Criterion`](crate::Criterion), with d the step and δ the fall.
//!
//! None compares δ with the fall so far alone, which a wild start can make as large as it likes.

use super::History;
use super::forecast::Forecast;
use crate::linalg::vector::{dot, norm, times};
use crate::problem::evaluator::{Evaluator, Point};

/// A promised fall within this many times the noise in f cannot be told from none.
pub(super) const NOISE_MARGIN: f64 = 8.0;
/// A step below this fraction of x stays where the model can be trusted.
pub(super) const SHORT_STEP: f64 = 1e-3;
/// A fall below this fraction of f is one that no user would miss.
pub(super) const SLIGHT_FALL: f64 = 1e-4;

/// The numbers that the criteria compare.
pub(super) struct Evidence {
    epsilon: f64,
    tolerance: f64,
    /// |f|, δ, and how far f has fallen since the start.
    value: f64,
    fall: f64,
    fall_so_far: f64,
    /// ρ, what rounding x does to f at a minimum.
    rounding: f64,
    /// The largest |dᵢ| / |xᵢ|, and the same against the largest that |xᵢ| has been.
    step_over_x: f64,
    step_over_extents: f64,
    /// |d| / |x|, with each variable weighed by its effect on f.
    weighted_step: f64,
    meets_a_bound: bool,
    /// Whether the model curves upward in every direction that d takes.
    is_convex: bool,
}

impl Evidence {
    pub fn new(
        evaluator: &dyn Evaluator,
        history: &History,
        point: &Point,
        forecast: &Forecast,
    ) -> Self {
        let Forecast { step, scales, .. } = forecast;
        Self {
            epsilon: history.epsilon,
            tolerance: history.tolerance,
            value: point.value.abs(),
            fall: forecast.fall,
            fall_so_far: history.fall(),
            rounding: forecast.rounding(&point.x, history.epsilon),
            step_over_x: largest_ratio(step, &point.x),
            step_over_extents: largest_ratio(step, history.extents()),
            weighted_step: norm(&times(step, scales)) / norm(&times(&point.x, scales)),
            meets_a_bound: evaluator.bounds().reach(&point.x, step) < 2.0,
            is_convex: dot(step, &forecast.bend) >= 1.9 * forecast.fall,
        }
    }

    /// |dᵢ| ≤ tolerance |xᵢ|, and δ ≤ tolerance |f| + 8 ρ. A bound within reach must be met first.
    pub fn step_is_small(&self) -> bool {
        let is_small = self.step_over_x <= self.tolerance
            && self.fall <= self.tolerance * self.value + NOISE_MARGIN * self.rounding;
        (is_small || self.meets_a_loose_tolerance()) && !self.meets_a_bound
    }

    /// A caller who asks for less than the default also lets f and x be judged by their past.
    fn meets_a_loose_tolerance(&self) -> bool {
        self.tolerance > History::default_tolerance(self.epsilon)
            && self.step_over_extents <= self.tolerance
            && self.fall <= self.tolerance.powi(3) * self.fall_so_far
    }

    /// δ ≤ 8 max(ε |f|, ρ). Where ρ swamps f, only a convex model shows that this is a minimum.
    pub fn fall_is_rounding(&self) -> bool {
        self.fall <= NOISE_MARGIN * self.rounding.max(self.epsilon * self.value)
            && self.is_credible()
    }

    fn is_credible(&self) -> bool {
        self.is_convex || self.fall <= self.value
    }

    /// Whether so little is at stake that a whole line search would be wasted.
    pub fn is_last_digits(&self) -> bool {
        let is_settled = self.is_convex && self.rounding <= self.epsilon * self.value;
        self.fall_is_rounding()
            && (is_settled || self.step_over_extents <= SHORT_STEP)
            && !self.meets_a_bound
    }

    /// Whether the model puts the minimum somewhere else altogether.
    pub fn is_far(&self) -> bool {
        self.step_over_extents > SHORT_STEP && !self.fall_is_rounding()
    }

    pub fn is_short(&self) -> bool {
        self.weighted_step <= SHORT_STEP
    }

    /// A jump in f is noise only if little lies beyond it. Otherwise it is a wall.
    pub fn may_be_noise(&self) -> bool {
        (self.is_short() && self.is_credible())
            || self.fall <= SLIGHT_FALL * self.value.min(self.fall_so_far)
    }

    /// δ ≤ 8 times the scatter in f.
    pub fn fall_is_noise(&self, scatter: f64) -> bool {
        self.fall <= NOISE_MARGIN * scatter
    }

    /// δ ≤ |f| / 10,000, and |dᵢ| ≤ |xᵢ| / 1000.
    pub fn gradient_is_slightly_off(&self) -> bool {
        self.fall <= SLIGHT_FALL * self.value && self.step_over_x <= SHORT_STEP
    }
}

/// The largest |step[i] / sizes[i]|, where 0 / 0 counts as 0.
pub(super) fn largest_ratio(step: &[f64], sizes: &[f64]) -> f64 {
    let ratios = step
        .iter()
        .zip(sizes)
        .map(|(step, size)| (step / size).abs());
    ratios.fold(0.0, f64::max)
}

//! The single numbers of AutoSoap's state, and the rules that turn them into the plan for a step.

use crate::online::state::numbers;

/// The least shares of the running means of g and g², of g'P g, and of what the probes find.
const MEAN_SHARE: f64 = 0.1;
const SQUARE_SHARE: f64 = 0.02;
const PULL_SHARE: f64 = 0.02;
const PROBE_SHARE: f64 = 0.05;
/// Everything is done at each of the first `EAGER_STEPS`, and at some intervals after that.
const EAGER_STEPS: u64 = 4;
const PROBE_INTERVAL: u64 = 16;
const COVARIANCE_INTERVAL: u64 = 4;
const TURN_INTERVAL: u64 = 32;
/// The bases settle. So from this step on, those two intervals double with the run, up to these factors.
const SETTLING: u64 = 512;
const MOST_COVARIANCE_CALM: u64 = 8;
const MOST_TURN_CALM: u64 = 32;
/// A gradient whose g'P g is this many times the usual is scaled down.
const OUTLIER: f64 = 16.0;
/// The rate before any probe. It is only where the first one looks.
const FIRST_RATE: f64 = 1e-3;
/// The rate in steps that are best for one batch: under pure noise, and what coherence adds to that.
const NOISY_REACH: f64 = 1.3;
const COHERENT_REACH: f64 = 5.0;
/// The share by which the rate grows for each step's worth of lead, and the most lead that counts.
const LEAD_REACH: f64 = 1.5;
const MOST_LEAD: f64 = 20.0;
/// The rate rises over this many steps, in which no gradient is an outlier.
const WARM_UP_STEPS: u64 = 10;
/// After about this many steps the rate falls as 1 / √t.
const ANNEALING_STEPS: f64 = 4000.0;
/// The rate's limit as a share of the weights' size. The limit falls as 1 / √t too, but sooner.
const LARGEST_RATE: f64 = 0.14;
const LARGEST_RATE_STEPS: f64 = 16.0;
/// The average covers about this share of the age.
const WINDOW_SHARE: f64 = 0.2;
/// Over one window the weights add this share of their lead to their steps. At 1 they would run away.
const DRIFT: f64 = 0.5;

numbers! {
    Numbers:
    /// The steps since the first gradient that was not zero.
    time,
    /// How far back the past still counts, in steps. It shrinks in step with the gradients.
    age,
    /// The mean of g'P g.
    pull,
    /// The means, over the probes, of g'P g and of the curvature along P g.
    slope,
    curvature,
    /// The mean, over the probes, of the squared cosine between a gradient and the one before.
    /// Noise keeps it near 0.
    coherence,
    /// The root mean square of the weights at the last probe, or their natural size if that is more.
    size,
    rate,
    /// The mean, over the probes, of how far f still falls from the average to the weights, in steps' worth.
    /// It is below 0 while they only jitter about the average.
    lead,
}

/// What one step does, the same for all tiles.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub mean_share: f64,
    pub square_share: f64,
    /// The least share for the covariances, if they are due.
    pub covariance_share: Option<f64>,
    pub turns: bool,
    /// The factor on the gradient, which is below 1 for an outlier.
    pub clip: f64,
    pub rate: f64,
    /// The share of their lead over the average that the weights add to their step.
    pub drift: f64,
    pub average_share: f64,
}

/// What a second gradient, a little way along −P g, has shown.
pub(super) struct Probe {
    pub curvature: f64,
    pub coherence: f64,
    pub size: f64,
    /// g·(average − w), from the first gradient.
    pub fall: f64,
}

impl Numbers {
    /// Starts a step.
    pub fn ticked(mut self) -> Self {
        (self.time, self.age) = (self.time + 1.0, self.age + 1.0);
        self
    }

    /// The share of a running mean that looks back over a part of the age at most.
    fn share(&self, least: f64, parts: f64) -> f64 {
        (parts / self.age).clamp(least, 1.0)
    }

    pub fn square_share(&self) -> f64 {
        self.share(SQUARE_SHARE, 2.0)
    }

    /// `interval` is a power of 2.
    fn is_due(&self, interval: u64) -> bool {
        self.time as u64 <= EAGER_STEPS || self.time as u64 & (interval - 1) == 0
    }

    pub fn is_probe_due(&self) -> bool {
        self.is_due(
            ((self.age / 4.0) as u64)
                .min(PROBE_INTERVAL)
                .next_power_of_two(),
        )
    }

    pub fn clip(&self, pull: f64) -> f64 {
        if self.time as u64 > WARM_UP_STEPS && self.pull > 0.0 {
            (OUTLIER * self.pull / pull).min(1.0)
        } else {
            1.0
        }
    }

    /// How far along −P g a probe looks: as far as a step would go.
    pub fn reach(&self, pull: f64) -> f64 {
        self.clip(pull)
            * if self.rate > 0.0 {
                self.rate
            } else {
                FIRST_RATE
            }
    }

    pub fn note_probe(&mut self, pull: f64, probe: Probe) {
        // Probes are rare, so while the gradients shrink the earlier ones would hold the rate far too high.
        let share = self.share(PROBE_SHARE, 24.0);
        let clip = self.clip(pull);
        self.slope += share * (clip * pull - self.slope);
        self.curvature += share * (clip * probe.curvature - self.curvature);
        self.coherence += share * (probe.coherence - self.coherence);
        self.size = probe.size;
        let one_step = self.rate * self.pull;
        if one_step > 0.0 && probe.fall.is_finite() {
            self.lead +=
                share * ((clip * probe.fall / one_step).clamp(-MOST_LEAD, MOST_LEAD) - self.lead);
        }

        // Momentum can bear several times the step that is best for one batch, but noise cannot.
        let best = (NOISY_REACH + COHERENT_REACH * self.coherence) * self.slope / self.curvature;
        // Across a narrow valley the best step shrinks with the rate itself, and says nothing of the way along it.
        let best = best * (1.0 + LEAD_REACH * self.lead.max(0.0));
        // Saturated units hide their curvature.
        let most = LARGEST_RATE * self.size / (1.0 + self.time / LARGEST_RATE_STEPS).sqrt();
        self.rate = (best / (1.0 + self.time / ANNEALING_STEPS).sqrt()).min(most);
    }

    /// Ends a step whose gradient had this g'P g.
    pub fn plan(&mut self, pull: f64) -> Plan {
        let clip = self.clip(pull);
        let before = self.pull;
        let mean_share = self.share(MEAN_SHARE, 2.0);
        let square_share = self.square_share();
        self.pull += self.share(PULL_SHARE, 6.0) * (clip * pull - self.pull);
        if before > 0.0 {
            self.age = (self.age * (self.pull / before)).clamp(1.0, self.time);
        }
        let calm = (self.time as u64 / SETTLING).clamp(1, MOST_TURN_CALM);
        let calm = 1 << calm.ilog2();
        let window = WINDOW_SHARE * (self.age - 1.0);
        Plan {
            mean_share,
            square_share,
            covariance_share: (self.is_due(COVARIANCE_INTERVAL * calm.min(MOST_COVARIANCE_CALM)))
                .then(|| self.time.recip()),
            turns: self.is_due(TURN_INTERVAL * calm),
            clip,
            rate: self.rate * (self.time / WARM_UP_STEPS as f64).min(1.0),
            drift: DRIFT / (10.0 + window),
            average_share: (1.0 + window).recip(),
        }
    }

    pub fn is_possible(&self) -> bool {
        let lead = 2.0 * MOST_LEAD - self.lead.abs();
        (Self { lead, ..*self }.to_array().iter()).all(|&number| number >= 0.0)
            && self.age <= self.time
            && self.time < 1e18
    }
}

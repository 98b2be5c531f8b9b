//! The inequalities of each [`Criterion`](crate::Criterion), with d the step and δ the fall.
//!
//! They read numbers and move nothing. None compares δ with the fall so far alone, which a wild start can
//! make as large as it likes.

use super::History;
use crate::Criterion;
use crate::forecast::Forecast;
use crate::forecast::noise::{MARGIN, SLIGHT_FALL};
use crate::linalg::vector::{dot, largest_ratio};
use crate::problem::bounds::Bounds;
use crate::problem::evaluator::Point;

/// A step below this fraction of x stays where the model can be trusted.
pub(super) const SHORT_STEP: f64 = 1e-3;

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
    least_fall: f64,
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
    pub fn new(bounds: &Bounds, history: &History, point: &Point, forecast: &Forecast) -> Self {
        let (step, noise) = (&forecast.step, forecast.noise(point, history.epsilon));
        Self {
            epsilon: history.epsilon,
            tolerance: history.tolerance,
            value: point.value.abs(),
            fall: forecast.fall,
            fall_so_far: history.fall(),
            rounding: noise.of_minimum(&point.x),
            least_fall: noise.of_fall(&point.x),
            step_over_x: largest_ratio(step, &point.x),
            step_over_extents: largest_ratio(step, history.extents()),
            weighted_step: noise.length(step) / noise.length(&point.x),
            meets_a_bound: bounds.reach(&point.x, step) < 2.0,
            is_convex: dot(step, &forecast.bend) >= 1.9 * forecast.fall,
        }
    }

    /// |dᵢ| ≤ tolerance |xᵢ|, and δ ≤ tolerance |f| + 8 ρ. A bound within reach must be met first.
    pub fn step_is_small(&self) -> bool {
        let is_small = self.step_over_x <= self.tolerance
            && self.fall <= self.tolerance * self.value + MARGIN * self.rounding;
        (is_small || self.meets_a_loose_tolerance()) && !self.meets_a_bound
    }

    /// A caller who asks for less than the default also lets f and x be judged by their past.
    fn meets_a_loose_tolerance(&self) -> bool {
        self.tolerance > History::default_tolerance(self.epsilon)
            && self.step_over_extents <= self.tolerance
            && self.fall <= self.tolerance.powi(3) * self.fall_so_far
    }

    /// δ ≤ 8 max(ε |f|, ρ). Where ρ swamps f, only a convex model shows that this is a minimum.
    fn fall_is_rounding(&self) -> bool {
        self.fall <= MARGIN * self.least_fall && self.is_credible()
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
        let is_slight = self.fall <= SLIGHT_FALL * self.value.min(self.fall_so_far);
        !self.fall_is_rounding() && (is_slight || (self.is_short() && self.is_credible()))
    }

    /// The criterion that holds once nothing along the step has been lower, given any scatter that was
    /// measured in f.
    pub fn criterion(&self, scatter: Option<f64>) -> Option<Criterion> {
        if self.fall_is_rounding() {
            Some(Criterion::Rounding)
        } else if scatter.is_some_and(|scatter| self.fall <= MARGIN * scatter) {
            Some(Criterion::Noise)
        } else {
            let is_slight = self.fall <= SLIGHT_FALL * self.value && self.step_over_x <= SHORT_STEP;
            // At a zero of f, nothing can be a share of it.
            let is_at_zero = self.value <= self.fall
                && self.fall <= self.epsilon.powi(2) * self.fall_so_far
                && self.step_over_extents <= self.epsilon;
            (is_slight || is_at_zero).then_some(Criterion::InexactGradient)
        }
    }
}

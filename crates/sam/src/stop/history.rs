//! What a run has done so far, and when that calls for an examination.

use super::Finding;
use super::criteria::SHORT_STEP;
use crate::linalg::vector::largest;
use crate::problem::bounds::Bounds;
use crate::problem::evaluator::Point;

/// Steps in a row that may leave f unchanged to rounding before the method counts as idle.
const IDLE_STEPS: u32 = 8;
/// After this many steps without an examination, a method may be crawling.
const CRAWLING_STEPS: u32 = 1000;
/// Examinations that outrun the method come more often, but no more than this.
const LEAST_INTERVAL: u32 = 100;
/// A gradient that shrinks by this factor in one step has probably landed on the minimum.
const SUDDEN_DROP: f64 = 1e-7;

pub(crate) struct History {
    pub(super) epsilon: f64,
    pub(super) tolerance: f64,
    first_value: f64,
    lowest_value: f64,
    /// The largest magnitude that each variable has had.
    extents: Vec<f64>,
    /// Whether each variable is still where it started.
    pub(super) unmoved: Vec<bool>,
    /// The largest slope that no bound holds back.
    steepness: f64,
    /// The fall that the last examination promised, unless f has clearly fallen since.
    last_promise: f64,
    suspects_arrival: bool,
    /// The last step's largest entry, each over the extent of its variable.
    stride: f64,
    idle_steps: u32,
    unexamined_steps: u32,
    /// How many steps may go unexamined, and f before the first of them.
    interval: u32,
    examined_value: f64,
    /// How many steps a suspicion must wait, after examinations that found nothing.
    patience: u32,
    /// The run may be called back along a flat direction only from where rounding is below this.
    /// It falls each time, so a run that has good reason to be far out gets to stay.
    pub(super) recall_limit: f64,
    /// Whether examinations take every step, since the method's own led it far out.
    is_recalled: bool,
}

impl History {
    pub fn default_tolerance(epsilon: f64) -> f64 {
        epsilon.powf(0.6)
    }

    pub fn new(start: &Point, bounds: &Bounds, epsilon: f64, tolerance: f64) -> Self {
        Self {
            epsilon,
            tolerance: tolerance.max(4.0 * epsilon),
            first_value: start.value,
            lowest_value: start.value,
            extents: start.x.iter().map(|x| x.abs()).collect(),
            unmoved: vec![true; start.x.len()],
            steepness: steepness(start, bounds),
            last_promise: f64::INFINITY,
            suspects_arrival: false,
            stride: 0.0,
            idle_steps: 0,
            unexamined_steps: 0,
            interval: CRAWLING_STEPS,
            examined_value: start.value,
            patience: 0,
            recall_limit: f64::INFINITY,
            is_recalled: false,
        }
    }

    pub fn note_step(&mut self, bounds: &Bounds, from: &Point, to: &Point) {
        for (extent, x) in self.extents.iter_mut().zip(&to.x) {
            *extent = extent.max(x.abs());
        }
        for (unmoved, (from, to)) in self.unmoved.iter_mut().zip(from.x.iter().zip(&to.x)) {
            *unmoved &= from == to;
        }
        self.unexamined_steps += 1;
        self.idle_steps += 1;
        if self.is_clearly_lower(to.value) {
            (self.idle_steps, self.last_promise) = (0, f64::INFINITY);
        }
        self.lowest_value = self.lowest_value.min(to.value);

        // The next step should shrink as the gradient did.
        let before = std::mem::replace(&mut self.steepness, steepness(to, bounds));
        let drop = (self.steepness / before).min(1.0);
        self.stride = (to.x.iter().zip(&from.x).zip(&self.extents))
            .map(|((to, from), extent)| (to - from).abs() / extent)
            .fold(0.0, f64::max);
        self.suspects_arrival = drop * self.stride <= self.tolerance || drop <= SUDDEN_DROP;
    }

    pub(super) fn note_examination(&mut self, finding: Finding, from: &Point, to: &Point) {
        let value = if finding == Finding::BetterPoint {
            to.value
        } else {
            from.value
        };
        if self.is_overdue() {
            let least = LEAST_INTERVAL.max(from.x.len().min(CRAWLING_STEPS as usize) as u32);
            self.interval = match from.value - value > self.examined_value - from.value {
                true => (self.interval / 2).max(least),
                false => (self.interval + self.interval / 4).min(CRAWLING_STEPS),
            };
        }
        self.examined_value = value;
        self.is_recalled &= finding == Finding::BetterPoint;
        self.unexamined_steps = 0;
        self.patience = match finding {
            Finding::Nothing => (2 * self.patience + 1).min(CRAWLING_STEPS),
            _ => 0,
        };
    }

    pub(super) fn note_promise(&mut self, fall: f64) {
        self.last_promise = fall;
    }

    /// The step back may be uphill, so progress is counted from its end.
    pub(super) fn note_recall(&mut self, rounding: f64, value: f64) {
        (self.recall_limit, self.is_recalled) = (0.01 * rounding, true);
        (self.lowest_value, self.idle_steps) = (value, 0);
        self.last_promise = f64::INFINITY;
    }

    pub fn is_examination_due(&self) -> bool {
        self.is_level()
            || self.is_recalled
            || self.is_idle()
            || (self.suspects_arrival && self.unexamined_steps > self.patience)
            || self.is_overdue()
    }

    fn is_overdue(&self) -> bool {
        self.unexamined_steps >= self.interval
    }

    /// Whether the method's steps have stopped lowering f.
    pub fn is_idle(&self) -> bool {
        self.idle_steps >= IDLE_STEPS
    }

    /// Whether the last step went a good way, and nothing but a drop in the gradient has prompted a look.
    pub fn is_striding(&self) -> bool {
        self.stride > SHORT_STEP && self.idle_steps == 0 && !self.is_overdue() && !self.is_recalled
    }

    pub(super) fn is_level(&self) -> bool {
        self.steepness == 0.0
    }

    pub(super) fn extents(&self) -> &[f64] {
        &self.extents
    }

    /// How far f has fallen since the start.
    pub fn fall(&self) -> f64 {
        self.first_value - self.lowest_value
    }

    /// How far a value is above the lowest so far.
    pub(super) fn excess(&self, value: f64) -> f64 {
        (value - self.lowest_value).max(0.0)
    }

    pub(super) fn is_clearly_lower(&self, value: f64) -> bool {
        value < self.lowest_value - 4.0 * self.epsilon * value.abs()
    }

    /// Whether the promised falls are shrinking fast, and are still above what a gradient resolves.
    pub(super) fn is_closing_in(&self, promise: f64) -> bool {
        let resolution = self.epsilon.powi(2) * self.lowest_value.abs().min(self.fall());
        resolution < promise && promise < 0.25 * self.last_promise
    }

    /// Whether a step is slight in every variable.
    pub(super) fn pins_down(&self, step: &[f64]) -> bool {
        let share = self.epsilon.cbrt();
        (step.iter().zip(&self.extents)).all(|(step, extent)| step.abs() <= share * extent)
    }

    /// Whether f has fallen to nothing beside where it began.
    pub(super) fn has_vanished(&self, value: f64) -> bool {
        value.abs() <= self.epsilon.powi(2) * self.fall()
    }

    pub(super) fn has_plunged(&self, value: f64) -> bool {
        value < -1e3 * self.first_value.abs()
    }
}

fn steepness(point: &Point, bounds: &Bounds) -> f64 {
    let active_set = bounds.active_set(&point.x, &point.gradient);
    if active_set.is_empty() {
        return largest(&point.gradient);
    }
    let mut gradient = point.gradient.clone();
    active_set.clear(&mut gradient);
    largest(&gradient)
}

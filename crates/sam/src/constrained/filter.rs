//! Which trial points count as progress, in violation θ or in merit φ.

/// The shares of θ by which a point must lower θ or φ.
const VIOLATION_MARGIN: f64 = 1e-5;
const MERIT_MARGIN: f64 = 1e-8;
/// The share of the predicted decrease in φ that a step must deliver, when that is what it is for.
const ARMIJO: f64 = 1e-8;
/// A step is for φ if its length times the slope to the first power exceeds θ to the second.
const POWERS: [f64; 2] = [2.3, 1.1];
/// Old entries are dropped after this many searches in a row that they alone shortened.
const PATIENCE: u32 = 5;
const MOST_RESETS: u32 = 5;

#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub violation: f64,
    pub merit: f64,
}

/// Where a search starts, with the slope of φ along its direction.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub standing: Standing,
    pub slope: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Accepted,
    /// The trial point is no better than the origin.
    Worse,
    /// The trial point is better than the origin, but some earlier point was better still.
    Filtered,
}

pub(super) struct Filter {
    /// No trial may be above one of these in both measures.
    corners: Vec<Standing>,
    /// Below the first θ a step must lower φ if it can, and above the second no point is accepted.
    slight: f64,
    gross: f64,
    blocked_searches: u32,
    resets: u32,
}

/// a ≤ b, give or take the rounding of `size`.
fn is_at_most(a: f64, b: f64, size: f64) -> bool {
    a - b <= 10.0 * f64::EPSILON * size.abs()
}

impl Standing {
    /// What a point must beat in one measure or the other, to be clearly better than this.
    fn corner(self) -> Self {
        Self {
            violation: (1.0 - VIOLATION_MARGIN) * self.violation,
            merit: self.merit - MERIT_MARGIN * self.violation,
        }
    }

    fn beats(self, corner: Self) -> bool {
        self.violation < corner.violation || is_at_most(self.merit, corner.merit, corner.merit)
    }
}

impl Origin {
    fn is_for_merit(self, length: f64) -> bool {
        self.slope < 0.0
            && length * (-self.slope).powf(POWERS[0]) > self.standing.violation.powf(POWERS[1])
    }

    fn delivers(self, trial: Standing, length: f64) -> bool {
        let merit = self.standing.merit;
        is_at_most(trial.merit - merit, ARMIJO * length * self.slope, merit)
    }
}

impl Filter {
    pub fn new(first_violation: f64) -> Self {
        Self {
            corners: Vec::new(),
            slight: 1e-4 * first_violation.max(1.0),
            gross: 1e4 * first_violation.max(1.0),
            blocked_searches: 0,
            resets: 0,
        }
    }

    pub fn is_slight(&self, standing: Standing) -> bool {
        standing.violation <= self.slight
    }

    pub fn clear(&mut self) {
        self.corners.clear();
    }

    /// Adds a point to the filter. From now on, only one that is clearly better passes.
    pub fn bar(&mut self, standing: Standing) {
        let new = standing.corner();
        (self.corners).retain(|old| old.violation < new.violation || old.merit < new.merit);
        self.corners.push(new);
    }

    pub fn admits(&self, trial: Standing) -> bool {
        trial.violation <= self.gross && self.corners.iter().all(|&corner| trial.beats(corner))
    }

    pub fn judge(&self, origin: Origin, trial: Standing, length: f64) -> Verdict {
        let merit = origin.standing.merit;
        // No gain in θ is worth a leap of φ by many orders.
        let is_wild = trial.merit - merit > 1e5 * merit.abs().max(10.0);
        let is_better = if self.is_slight(origin.standing) && origin.is_for_merit(length) {
            origin.delivers(trial, length)
        } else {
            !is_wild && trial.beats(origin.standing.corner())
        };
        match is_better && trial.violation <= self.gross {
            true if self.admits(trial) => Verdict::Accepted,
            true => Verdict::Filtered,
            false => Verdict::Worse,
        }
    }

    /// Hears of the point that a search ended at, and whether its last refusal was the filter's.
    pub fn note_step(&mut self, origin: Origin, trial: Standing, length: f64, was_blocked: bool) {
        self.blocked_searches = if was_blocked {
            self.blocked_searches + 1
        } else {
            0
        };
        if self.blocked_searches >= PATIENCE && self.resets < MOST_RESETS {
            (self.blocked_searches, self.resets) = (0, self.resets + 1);
            self.clear();
        }
        if !(origin.is_for_merit(length) && origin.delivers(trial, length)) {
            self.bar(origin.standing);
        }
    }

    /// Below this length, the linear models promise too little for any trial to pass.
    pub fn least_length(&self, origin: Origin) -> f64 {
        let violation = origin.standing.violation;
        let descent = -origin.slope;
        let mut least = VIOLATION_MARGIN;
        if descent > 0.0 {
            least = least.min(MERIT_MARGIN * violation / descent);
            if self.is_slight(origin.standing) {
                least = least.min(violation.powf(POWERS[1]) / descent.powf(POWERS[0]));
            }
        }
        0.05 * least
    }
}

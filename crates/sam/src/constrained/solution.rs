//! What a run under constraints reports.

use std::fmt;
use std::time::Duration;

use crate::Status;
use crate::batch::solution::write_point;
use crate::clock::write_elapsed;

/// The last point of a run under constraints, why the run stopped there, and what it cost.
#[derive(Clone, Debug)]
#[must_use = "a run can end without converging: check `converged`"]
pub struct ConstrainedSolution {
    pub(super) x: Vec<f64>,
    pub(super) value: f64,
    pub(super) constraints: Vec<f64>,
    pub(super) multipliers: Vec<f64>,
    pub(super) bound_multipliers: Vec<f64>,
    pub(super) violation: f64,
    pub(super) status: Status,
    /// What made the start unusable.
    pub(super) cause: Option<String>,
    pub(super) iterations: u64,
    pub(super) evaluations: u64,
    pub(super) elapsed: Duration,
}

impl ConstrainedSolution {
    /// The point. It is always within the bounds.
    #[must_use]
    pub fn x(&self) -> &[f64] {
        &self.x
    }

    /// f(x).
    #[must_use]
    pub fn value(&self) -> f64 {
        self.value
    }

    /// c(x), in the order that the constraints were given.
    #[must_use]
    pub fn constraints(&self) -> &[f64] {
        &self.constraints
    }

    /// λ in the Lagrangian f + λ·c + z·x. An entry is positive at an upper limit and negative at a
    /// lower one, and is the rate at which the minimum falls as that limit rises.
    #[must_use]
    pub fn multipliers(&self) -> &[f64] {
        &self.multipliers
    }

    /// z in the same, with an entry for each variable.
    #[must_use]
    pub fn bound_multipliers(&self) -> &[f64] {
        &self.bound_multipliers
    }

    /// The furthest that any constraint is outside its limits.
    #[must_use]
    pub fn violation(&self) -> f64 {
        self.violation
    }

    /// Why the run stopped.
    #[must_use]
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether the status is [`Status::Converged`].
    #[must_use]
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }

    /// The number of steps taken.
    #[must_use]
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// How often f and c were computed.
    #[must_use]
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// How long the run took, or zero on a platform with no clock.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl fmt::Display for ConstrainedSolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status)?;
        if let Some(cause) = &self.cause {
            write!(f, " ({cause})")?;
        }
        write!(f, ":")?;
        write_point(f, self.value, &self.x)?;
        write!(
            f,
            " with a violation of {:.1e}, after {} iterations and {} evaluations",
            self.violation, self.iterations, self.evaluations
        )?;
        write_elapsed(f, self.elapsed)
    }
}

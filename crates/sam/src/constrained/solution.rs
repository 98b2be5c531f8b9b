//! What a run under constraints reports.

use std::fmt;
use std::ops::Deref;

use super::warm::FirstScales;
use crate::Solution;
use crate::batch::solution::write_point;
use crate::clock::write_elapsed;

/// The [`Solution`] of a run under constraints, whose methods it has too, with the constraints' values
/// and the multipliers.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[must_use = "a run can end without converging: check `converged`"]
pub struct ConstrainedSolution {
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub(super) shared: Solution,
    pub(super) constraints: Vec<f64>,
    pub(super) multipliers: Vec<f64>,
    pub(super) bound_multipliers: Vec<f64>,
    pub(super) violation: f64,
    /// What a warm start needs besides. `None` if the run never began.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(super) scales: Option<FirstScales>,
}

impl Deref for ConstrainedSolution {
    type Target = Solution;

    fn deref(&self) -> &Solution {
        &self.shared
    }
}

impl ConstrainedSolution {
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

//! The ways in which a run ends.

use std::fmt;

use crate::Error;

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Status {
    /// The point is a local minimum, by one of the tests in [`Criterion`], or under constraints to the
    /// tolerance. No way down was found along a downward curve, a flat direction or from a bound.
    Converged,
    /// No step lowers f, although the gradient says that one should.
    Stalled,
    /// f kept falling as far as it could be followed.
    Unbounded,
    /// The iterations, evaluations or time ran out.
    OutOfBudget,
    /// The start, or its value or gradient, holds an infinity or NaN.
    NonFiniteStart,
    /// The observer asked to stop.
    Stopped,
    /// The constraints are not met, and no point nearby comes closer. One far away still might.
    Infeasible,
    /// f does not respond to the variables here, so nothing shows whether it is lower elsewhere.
    Flat,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Converged => "converged to a minimum",
            Self::Stalled => {
                "stalled (the line search failed: check the gradient, or look for a kink or noise)"
            }
            Self::Unbounded => "unbounded below",
            Self::OutOfBudget => "budget spent",
            Self::NonFiniteStart => "non-finite start",
            Self::Stopped => "stopped by the observer",
            Self::Infeasible => "locally infeasible",
            Self::Flat => "on a plateau (start where f responds to the variables)",
        })
    }
}

/// The test by which a run converged.
///
/// d is the step to the minimum of a quadratic model of f, and δ the fall that the model promises.
/// ε is the precision of the format, and ρ = Σ Cᵢᵢ (ε xᵢ)² is what rounding x does to f at a minimum.
/// A variable that its slope presses against a bound takes no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum Criterion {
    /// The gradient is exactly zero.
    ZeroGradient,
    /// |dᵢ| ≤ tolerance |xᵢ| for every i, and δ ≤ tolerance |f| + 8 ρ.
    /// See [`Minimizer::tolerance`](crate::Minimizer::tolerance).
    SmallStep,
    /// Nothing along d is lower, and δ ≤ 8 max(ε |f|, ρ).
    Rounding,
    /// Nothing along d is lower, d or δ is slight, and δ is at most 8 times the scatter that was
    /// measured in f along d. An adaptive solver inside f ends a run this way.
    Noise,
    /// Nothing along d is lower, δ ≤ |f| / 10,000, and |dᵢ| ≤ |xᵢ| / 1000 for every i. So f and its
    /// gradient disagree, but only a little about where the minimum is. Where |f| ≤ δ, it is enough that
    /// δ is within ε² of the fall so far, and each dᵢ within ε of the largest that xᵢ has been.
    InexactGradient,
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ZeroGradient => "the gradient is zero",
            Self::SmallStep => "the step is within the tolerance",
            Self::Rounding => "what is left is within rounding",
            Self::Noise => "what is left is within the noise in f",
            Self::InexactGradient => "what is left is within the error of the gradient",
        })
    }
}

/// Why the methods must return at once.
#[derive(Debug)]
pub enum Halt {
    Converged(Criterion),
    Finished(Status),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

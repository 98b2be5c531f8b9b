//! What a run reports.

use std::fmt;
use std::time::Duration;

use crate::Scalar;

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The point is stationary, by the test of [`Minimizer::tolerance`](crate::Minimizer::tolerance).
    /// That is nearly always a minimum, but a path can end exactly on a saddle.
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
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Converged => "converged to a stationary point",
            Self::Stalled => {
                "stalled (the line search failed: check the gradient, or look for a kink or noise)"
            }
            Self::Unbounded => "unbounded below",
            Self::OutOfBudget => "budget spent",
            Self::NonFiniteStart => "non-finite start",
            Self::Stopped => "stopped by the observer",
        })
    }
}

/// The last point of a run, why the run stopped there, and what it cost.
#[derive(Clone, Debug)]
#[must_use = "a run can end without converging: check `converged`"]
pub struct Solution<T = f64> {
    pub(super) x: Vec<T>,
    pub(super) value: T,
    pub(super) gradient: Vec<T>,
    pub(super) status: Status,
    pub(super) iterations: u64,
    pub(super) evaluations: u64,
    pub(super) products: u64,
    pub(super) elapsed: Duration,
}

impl<T: Scalar> Solution<T> {
    /// The point. Its value is never above the start's.
    #[must_use]
    pub fn x(&self) -> &[T] {
        &self.x
    }

    /// f(x).
    #[must_use]
    pub fn value(&self) -> T {
        self.value
    }

    /// The gradient at x.
    #[must_use]
    pub fn gradient(&self) -> &[T] {
        &self.gradient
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

    /// The number of values computed, with or without their gradients.
    #[must_use]
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// The number of curvature products.
    #[must_use]
    pub fn products(&self) -> u64 {
        self.products
    }

    /// How long the run took.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl<T: Scalar> fmt::Display for Solution<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        write!(f, "{}: f = {:?} at [", self.status, self.value)?;
        for (index, entry) in self.x.iter().take(SHOWN).enumerate() {
            write!(f, "{}{entry:?}", if index == 0 { "" } else { ", " })?;
        }
        if self.x.len() > SHOWN {
            write!(f, ", and {} more", self.x.len() - SHOWN)?;
        }
        write!(
            f,
            "] after {} iterations, {} evaluations and {} products, in {:.2?}",
            self.iterations, self.evaluations, self.products, self.elapsed
        )
    }
}

/// What an observer sees: the start, and then the point after each step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Iterate<'a, T = f64> {
    /// The number of steps taken.
    pub iteration: u64,
    /// The number of values computed.
    pub evaluations: u64,
    /// The point.
    pub x: &'a [T],
    /// f(x).
    pub value: T,
    /// The gradient at x.
    pub gradient: &'a [T],
}

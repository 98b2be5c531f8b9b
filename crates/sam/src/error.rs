//! What can go wrong in an optimizer.

use std::fmt;

/// Why a step or a run failed. Weights and optimizer state are as they were before the call.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is outside its range.
    #[error("the {name} is {value}, but it must be {range}")]
    #[non_exhaustive]
    Setting {
        /// The setting's name.
        name: &'static str,
        /// The value that was given, at this step if it is scheduled.
        value: f64,
        /// What it may be.
        range: &'static str,
    },
    /// The number of weights changed between steps.
    #[error("`w` has {found} entries but the optimizer's state has {expected}")]
    #[non_exhaustive]
    Length {
        /// The length of the weights.
        found: usize,
        /// The length at earlier steps.
        expected: usize,
    },
    /// The shapes that an optimizer was given do not add up to the weights.
    #[error("`w` has {found} entries, but the shapes have {expected}")]
    #[non_exhaustive]
    Shapes {
        /// The length of the weights.
        found: usize,
        /// The entries of all the matrices.
        expected: usize,
    },
    /// A step met an infinity or NaN.
    #[error(
        "the run diverged at step {step}: the {quantity} is not finite; check the data, or lower the rate"
    )]
    #[non_exhaustive]
    Diverged {
        /// The step that failed, counted from 1.
        step: u64,
        /// What was not finite.
        quantity: &'static str,
    },
    /// A curvature product that eigenvalues were to come from held an infinity or NaN.
    #[error("a curvature product is not finite")]
    NonFiniteCurvature,
    /// A dense method was given too many variables.
    #[error(
        "a dense method takes at most {limit} variables, not {variables}: use the matrix-free `{alternative}`"
    )]
    #[non_exhaustive]
    TooLarge {
        /// The problem's size.
        variables: usize,
        /// The largest size accepted.
        limit: usize,
        /// The method to use instead.
        alternative: &'static str,
    },
    /// The system would not provide the memory for a dense matrix.
    #[error("there is not enough memory for a dense {rows} x {columns} matrix")]
    #[non_exhaustive]
    OutOfMemory {
        /// Rows of the matrix.
        rows: usize,
        /// Columns of the matrix.
        columns: usize,
    },
    /// The system would not provide the memory for an online method's state.
    #[error("there is not enough memory for the optimizer's state for {weights} weights")]
    #[non_exhaustive]
    TooManyWeights {
        /// The number of weights.
        weights: usize,
    },
    /// The factors of a sparse matrix would not fit in memory.
    #[error(
        "factoring the sparse matrix needs {entries} numbers, and at most {limit} fit: too many variables are coupled"
    )]
    #[non_exhaustive]
    TooMuchFill {
        /// How many numbers are needed, or had been when the limit was passed.
        entries: usize,
        /// The most that are allowed.
        limit: usize,
    },
    /// The bounds or a warm start have the wrong length, or the bounds leave a variable no value.
    #[error("{0}")]
    Bounds(String),
    /// A saved state does not belong to this optimizer.
    #[error("the saved state does not match the optimizer: {0}")]
    State(String),
    /// One rank of a distributed problem failed, left, or fell out of step.
    #[error("rank {rank}: {message}")]
    #[non_exhaustive]
    Rank {
        /// The first such rank.
        rank: usize,
        /// What happened there.
        message: String,
    },
    /// The processor has AVX2 but not FMA, and the kernels of the factorizations need both or neither.
    #[error(
        "matrices cannot be factorized on a processor with AVX2 but no FMA: in a virtual machine, \
         pass FMA on to the guest or hide AVX2 from it"
    )]
    Processor,
    /// A limit on time was set where there is no clock, as in WebAssembly with no operating system.
    #[error(
        "`max_time` needs a clock, which this platform lacks: limit the evaluations, or stop the run from an observer"
    )]
    NoClock,
    /// The problem returned an error.
    #[error(transparent)]
    Problem(Box<dyn std::error::Error + Send + Sync>),
}

/// The message, since that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// Wraps the error of an [`Objective`](crate::Objective) that can fail.
    pub fn problem(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Problem(cause.into())
    }
}

/// The values that a setting may take. None admits NaN.
#[derive(Clone, Copy)]
pub(crate) enum Range {
    Positive,
    NonNegative,
    ZeroToOne,
    ZeroToBelowOne,
}

impl Range {
    #[inline]
    pub fn check(self, name: &'static str, value: f64) -> Result<f64, Error> {
        let (holds, range) = match self {
            Self::Positive => (value > 0.0 && value.is_finite(), "positive and finite"),
            Self::NonNegative => (value >= 0.0 && value.is_finite(), "finite and not negative"),
            Self::ZeroToOne => ((0.0..=1.0).contains(&value), "in [0, 1]"),
            Self::ZeroToBelowOne => ((0.0..1.0).contains(&value), "in [0, 1)"),
        };
        if holds {
            Ok(value)
        } else {
            Err(Error::Setting { name, value, range })
        }
    }
}

//! One error for programs that use several of the crates.

use std::fmt;

/// Anything that Curvet can report.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value or derivative could not be computed.
    #[error(transparent)]
    Derivative(#[from] dual::Error),
    /// A network, its data or a file was refused.
    #[error(transparent)]
    Network(#[from] nn::Error),
    /// An optimizer failed.
    #[error(transparent)]
    Optimizer(#[from] sam::Error),
    /// A curve fit ended without converging. The solution says why, and where.
    #[error("the fit did not converge: {0}")]
    NotConverged(Box<sam::Solution>),
    /// A fit's settings, or a question put to its result, make no sense.
    #[error("{0}")]
    Fitting(String),
    /// A trainer's settings do not allow the run.
    #[error("{0}")]
    Training(String),
}

/// The message, since that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Error> for dual::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Derivative(own) => own,
            other => Self::Other(other.into()),
        }
    }
}

impl From<Error> for nn::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Network(own) => own,
            other => Self::Other(other.into()),
        }
    }
}

impl From<Error> for sam::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Optimizer(own) => own,
            other => Self::Problem(other.into()),
        }
    }
}

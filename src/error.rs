//! One error for programs that use several of the crates.

/// Anything that Curvet can report.
#[derive(Debug, thiserror::Error)]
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

//! Floating-point formats, the functions on them that the standard library lacks, and [`Error`].

mod approximations;
pub(crate) mod arithmetic;
pub(crate) mod elementary;
pub(crate) mod error;
pub(crate) mod families;
mod format;
pub(crate) mod gamma;
mod hyperdual;
pub(crate) mod incomplete;
pub(crate) mod lanes;
pub(crate) mod matrix;
pub(crate) mod polynomial;
pub(crate) mod sines;
pub(crate) mod sums;

pub use error::Error;
pub use format::Format;

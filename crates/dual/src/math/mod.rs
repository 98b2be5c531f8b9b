//! Floating-point formats, the functions on them that the standard library lacks, and [`Error`].

pub(crate) mod arithmetic;
pub(crate) mod elementary;
pub(crate) mod error;
mod format;
pub(crate) mod gamma;
pub(crate) mod matrix;
pub(crate) mod polynomial;
pub(crate) mod sums;

pub use error::Error;
pub use format::Format;

//! The elementary operations, each with its first and second derivatives.

pub(crate) mod custom;
pub(crate) mod elementary;
mod formulas;
mod gamma;
pub(crate) mod polynomial;
pub(crate) mod table;

pub use table::{Op, Partial};

//! The elementary operations, each with its first and second derivatives.

mod comparison;
pub(crate) mod custom;
pub(crate) mod elementary;
mod formulas;
mod gamma;
pub(crate) mod polynomial;
pub(crate) mod structure;
pub(crate) mod table;

pub(crate) use comparison::Tally;
pub use table::{Op, Partial};

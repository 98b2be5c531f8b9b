//! The primitive operations, each with its first and second derivatives.

mod comparison;
pub(crate) mod custom;
mod factors;
mod formula;
mod number;
pub(crate) mod structure;
mod table;
mod values;

pub(crate) use comparison::{Against, NOISE, Tally, TieTrait};
pub(crate) use formula::Formula;
pub(crate) use number::{Number, Plain};
pub(crate) use table::{Entry, entries};
pub use table::{Op, Partial};

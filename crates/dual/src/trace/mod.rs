//! The numbers and arrays that a closure computes with, and the recording that they write.

pub(crate) mod array;
mod body;
pub(crate) mod composite;
pub(crate) mod condition;
mod custom;
pub(crate) mod loops;
pub(crate) mod methods;
#[cfg(feature = "nalgebra")]
pub(crate) mod nalgebra;
pub(crate) mod nested;
pub(crate) mod operators;
pub(crate) mod real;
pub(crate) mod recorder;
pub(crate) mod recording;
#[cfg(feature = "linalg")]
pub(crate) mod root;
mod sums;
mod tables;
mod var;

pub use array::Array;
pub use real::Real;
pub use var::Var;

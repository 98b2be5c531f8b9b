//! The numbers and arrays that a closure computes with, and the recording that they write.

pub(crate) mod array;
pub(crate) mod body;
pub(crate) mod composite;
pub(crate) mod condition;
pub(crate) mod current;
mod custom;
pub(crate) mod data;
mod incomplete;
mod inner;
pub(crate) mod interpolate;
pub(crate) mod limits;
#[cfg(feature = "linalg")]
pub(crate) mod linear;
pub(crate) mod loops;
pub(crate) mod methods;
#[cfg(feature = "nalgebra")]
pub(crate) mod nalgebra;
pub(crate) mod nested;
#[cfg(feature = "linalg")]
pub(crate) mod ode;
mod operations;
pub(crate) mod operators;
pub(crate) mod real;
pub(crate) mod recorder;
#[cfg(feature = "linalg")]
pub(crate) mod root;
mod sums;
mod tables;
mod tag;
mod var;
pub(crate) mod watch;

pub use array::Array;
pub use real::Real;
pub use var::Var;

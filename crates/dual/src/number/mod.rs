//! The numbers that users compute with.

pub(crate) mod composite;
pub(crate) mod condition;
pub(crate) mod dual;
pub(crate) mod methods;
#[cfg(feature = "nalgebra")]
mod nalgebra;
mod operators;
pub(crate) mod real;
pub(crate) mod var;

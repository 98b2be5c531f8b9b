//! Methods that run to a minimum of a problem that stays the same.
//!
//! A [`run`] owns the loop, and [`stop`](crate::stop) what counts as converged. A method
//! only proposes the next point. Whatever the problem's format, the methods compute in `f64`.

pub(crate) mod methods;
pub(crate) mod minimizer;
#[cfg(feature = "dense")]
mod model;
pub(crate) mod run;
pub(crate) mod solution;
#[cfg(feature = "dense")]
pub(crate) mod uncertainty;

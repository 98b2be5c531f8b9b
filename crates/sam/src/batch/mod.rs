//! Methods that run to a minimum of a problem that stays the same.
//!
//! The [`minimizer`] owns the loop, and the [`verdict`] owns what counts as converged. A method
//! only proposes the next point. Whatever the problem's format, the methods compute in `f64`.

#[cfg(feature = "dense")]
mod dense;
mod evaluator;
pub(crate) mod line_search;
pub(crate) mod methods;
pub(crate) mod minimizer;
pub(crate) mod solution;
mod steihaug;
mod verdict;

//! Automatic differentiation of plain closures.
//!
//! A [`Function`] records a closure over [`Var`]s once, and replays it for values, gradients,
//! Hessian-vector and Gauss-Newton products. [`Array`] puts matrix operations on the same tape,
//! [`Dual`] is forward mode, and [`check`] tests derivatives against finite differences.
//!
//! ```
//! use dual::Function;
//!
//! let mut f = Function::new(|x| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2));
//! assert_eq!(f.gradient(&[2.0, 1.0])?, [2402.0, -600.0]);
//! assert_eq!(f.hessian_product(&[2.0, 1.0], &[1.0, 0.0])?, [4402.0, -800.0]);
//! # Ok::<(), dual::Error>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `sam` | the optimizers' traits for [`Function`] |
//! | `proptest` | strategies and a one-line property test, in [`check`] |
//! | `nalgebra` | `RealField` for [`Var`] and [`Dual`] |

mod array;
pub mod check;
mod error;
pub mod forward;
mod function;
mod kernel;
mod number;
mod plan;
mod precision;
mod primitive;
mod special;
mod sweep;
mod tape;

pub use array::Array;
pub use error::Error;
pub use function::explain::NonFinite;
#[cfg(feature = "sam")]
pub use function::optimize::GaussNewton;
pub use function::scalar::Function;
pub use function::vector::VectorFunction;
pub use function::{Planning, fail};
pub use number::composite::{logsumexp, squared_norm};
pub use number::condition::{Condition, select};
pub use number::dual::Dual;
pub use number::real::Real;
pub use number::var::Var;
pub use precision::Precision;
pub use primitive::custom::{ScalarPrimitive, VectorPrimitive};

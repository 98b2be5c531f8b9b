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
//! | `native` (default) | machine code for the bodies of loops, on x86-64 with AVX2 |
//! | `linalg` | factorizations and solves on [`Array`], `solve_linear`, `root` and `Ode` |
//! | `sam` | the optimizers' traits for [`Function`] |
//! | `proptest` | strategies and a one-line property test, in [`check`] |
//! | `nalgebra` | `RealField` for [`Var`] and [`Dual`], and an [`Array`] from a matrix |
//! | `ndarray` | an [`Array`] from a matrix |
//! | `argmin` | `Function::into_argmin`, a problem for argmin's solvers |

// Each folder imports only from those above it.
mod list;

mod math;

mod op;

mod ir;

mod derive;

mod optimize;

mod kernel;

mod native;

mod interpret;

mod special;

mod trace;

pub mod forward;

mod function;

pub mod check;

pub use forward::dual::Dual;
#[cfg(feature = "argmin")]
pub use function::argmin::ArgminProblem;
pub use function::explain::NonFinite;
#[cfg(feature = "sam")]
pub use function::optimize::GaussNewton;
pub use function::report::SpeedReport;
pub use function::scalar::Function;
pub use function::sparse::SparseMatrix;
pub use function::vector::VectorFunction;
pub use function::{Demand, Planning, Precision, fail};
#[doc(hidden)]
pub use kernel::simd::require_factorizations;
pub use math::Error;
pub use math::matrix::Matrix;
pub use op::custom::{ScalarPrimitive, VectorPrimitive};
pub use trace::composite::{logsumexp, squared_norm};
pub use trace::condition::{Condition, Selector, select};
pub use trace::data::Data;
pub use trace::interpolate::interpolate;
#[cfg(feature = "linalg")]
pub use trace::linear::solve_linear;
pub use trace::loops::{iterate, iterate_while};
pub use trace::nested::{gradient_of, hessian_of, jacobian_of};
#[cfg(feature = "linalg")]
pub use trace::ode::{Ode, OdeMethod};
pub use trace::real::{Accepts, IntoReal};
#[cfg(feature = "linalg")]
pub use trace::root::root;
pub use trace::{Array, Real, Var};

/// Runs the manual's page on other libraries.
#[cfg(all(doctest, feature = "argmin", feature = "nalgebra", feature = "ndarray"))]
#[doc = include_str!("../../../docs/libraries.md")]
mod libraries {}

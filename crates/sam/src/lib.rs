//! Stable Adaptive Momentum and the classical optimizers, over gradient and curvature closures.
//!
//! A problem is an [`Objective`], or a [`Curvature`] if it can also multiply a vector by a
//! curvature matrix C. Online methods such as [`Sam`] and `AutoSoap` take one step at a time, so
//! the batch can change in between. Batch methods such as [`Lbfgs`] run under [`minimize`].
//!
//! ```
//! let mut bowl = sam::from_closures(
//!     |w: &[f64], g: &mut [f64]| {
//!         g[0] = 4.0 * w[0];
//!         2.0 * w[0] * w[0]
//!     },
//!     |_w, v, cv| cv[0] = 4.0 * v[0],
//! );
//! let (mut optimizer, mut w) = (sam::Sam::new(0.125).forgetting(0.75), [1.0]);
//! optimizer.step(&mut bowl, &mut w)?;
//! assert_eq!(w, [0.5]);
//! # Ok::<(), sam::Error>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `dense` (default) | the methods that need matrices: `Newton`, `LevenbergMarquardt`, `InteriorPoint` and `AutoSoap` |
//! | `mpi` | `Distributed`, a problem summed over the ranks of a job |
//! | `serde` | `Serialize` and `Deserialize` for [`State`] |

mod batch;
mod clock;
#[cfg(feature = "dense")]
mod constrained;
#[cfg(feature = "mpi")]
mod distributed;
mod error;
mod forecast;
mod lanczos;
mod linalg;
#[cfg(feature = "dense")]
mod matmul;
mod online;
mod problem;
#[cfg(feature = "dense")]
mod processor;
mod scalar;
mod search;
mod settings;
mod status;
mod stop;

pub use batch::methods::Method;
pub use batch::methods::bfgs::Bfgs;
pub use batch::methods::conjugate_gradient::ConjugateGradient;
pub use batch::methods::lbfgs::Lbfgs;
#[cfg(feature = "dense")]
pub use batch::methods::levenberg_marquardt::LevenbergMarquardt;
#[cfg(feature = "dense")]
pub use batch::methods::newton::Newton;
pub use batch::methods::newton_cg::NewtonCg;
pub use batch::methods::steepest_descent::SteepestDescent;
pub use batch::minimizer::{Minimizer, minimize};
pub use batch::solution::Solution;
#[cfg(feature = "dense")]
#[doc(hidden)]
pub use batch::uncertainty::Uncertainty;
#[cfg(feature = "dense")]
pub use constrained::{
    problem::{ConstrainedProblem, from_constraints},
    settings::InteriorPoint,
    solution::ConstrainedSolution,
};
#[cfg(feature = "mpi")]
pub use distributed::Distributed;
pub use error::Error;
pub use lanczos::{Lanczos, Spectrum};
#[cfg(feature = "dense")]
#[doc(hidden)]
pub use linalg::sparse::kept::KeptOrder;
pub use online::Optimizer;
pub use online::adam::Adam;
pub use online::auto_sam::AutoSam;
#[cfg(feature = "dense")]
pub use online::auto_soap::AutoSoap;
pub use online::momentum::{GradientDescent, Momentum};
pub use online::sam::Sam;
pub use online::schedule::Schedule;
pub use online::state::State;
#[doc(hidden)]
pub use problem::bounds::Bounds;
pub use problem::entries::Entries;
pub use problem::{Curvature, Objective, TakeRows, from_closures, from_gradient};
pub use scalar::Scalar;
pub use search::LineSearch;
pub use settings::Iterate;
#[doc(hidden)]
pub use settings::RunSettings;
pub use status::{Criterion, Status};

//! Automatic differentiation for stable Rust, with optimizers on top.
//!
//! ```
//! use curvet::prelude::*;
//!
//! let mut f = Function::new(|x| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2));
//! assert_eq!(f.gradient(&[2.0, 1.0])?, [2402.0, -600.0]);
//! assert!(minimize(&mut f, &[-1.2, 1.0], Lbfgs::default())?.converged());
//! # Ok::<(), curvet::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | differentiate a closure | [`dual::Function`], with [`dual::check`] to test it |
//! | differentiate a simulation or a solver | [`dual::iterate`], [`dual::Ode`], [`dual::root`], [`dual::gradient_of`] |
//! | minimize one | [`sam::minimize`], or [`sam::AutoSoap`] on changing batches |
//! | minimize under constraints | [`Constrained`] |
//! | fit a curve, with standard errors | [`fit`], or a [`Fitter`] for bounds, error bars and outliers |
//! | name the parameters, or change the data between runs | [`Parameters`](trait@Parameters), [`dual::Data`] |
//! | train a network, or a model of your own | [`Trainer`], with [`nn::Mlp`] or a function |
//!
//! | feature | adds |
//! |---|---|
//! | `linalg` (default) | all that factorizes a matrix: [`fit`], [`Constrained`], [`sam::Newton`], [`sam::LevenbergMarquardt`], [`sam::AutoSoap`], [`nn::ExtremeLearningMachine`], [`dual::root`], [`dual::solve_linear`], [`dual::Ode`] and linear algebra on [`dual::Array`] |
//! | `native` (default) | machine code for the bodies of loops, on x86-64 with AVX2 |
//! | `safetensors` (default) | saved networks and checkpoints |
//! | `proptest` | strategies and a one-line property test, in [`dual::check`] |
//! | `nalgebra` | `RealField` for [`dual::Var`] and [`dual::Dual`], and a [`dual::Array`] from a matrix |
//! | `ndarray` | a [`dual::Array`] from a matrix |
//! | `argmin` | `Function::into_argmin`, a problem for argmin's solvers |
//! | `serde` | `Serialize` and `Deserialize` for [`nn::Mlp`] and [`sam::State`], and `Serialize` for results |
//! | `mpi` | `sam::Distributed`, a problem summed over the ranks of a job |

#[cfg(feature = "linalg")]
mod advice;
#[cfg(feature = "linalg")]
mod constrained;
mod error;
#[cfg(feature = "linalg")]
mod fit;
mod parameters;
mod training;

#[cfg(feature = "linalg")]
pub use constrained::Constrained;
pub use curvet_derive::Parameters;
pub use error::Error;
#[cfg(feature = "linalg")]
pub use fit::{Fit, Fitter, Interval, PreparedFit, RobustLoss, fit};
pub use parameters::{Layout, Parameters, Rebuild};
#[cfg(feature = "safetensors")]
pub use training::saved_optimizer;
pub use training::{
    Batch, Ending, FunctionModel, Model, NetworkModel, Noise, Predictor, Progress, Trainer,
};
pub use {dual, nn, sam};

/// The names that most programs need.
pub mod prelude {
    pub use dual::{
        Array, Data, Demand, Dual, Function, Real, ScalarPrimitive, Var, VectorFunction,
        VectorPrimitive, check, forward, gradient_of, hessian_of, interpolate, iterate,
        iterate_while, jacobian_of, logsumexp, select, squared_norm,
    };
    #[cfg(feature = "linalg")]
    pub use dual::{Ode, OdeMethod, root, solve_linear};
    #[cfg(feature = "linalg")]
    pub use nn::ExtremeLearningMachine;
    pub use nn::{Activation, BatchLoss, Init, Loss, Mlp};
    pub use sam::{
        Adam, AutoSam, Bfgs, ConjugateGradient, Curvature, GradientDescent, Lanczos, Lbfgs,
        LineSearch, Minimizer, Momentum, NewtonCg, Objective, Optimizer, Sam, Schedule, Solution,
        Status, SteepestDescent, minimize,
    };
    #[cfg(feature = "linalg")]
    pub use sam::{AutoSoap, LevenbergMarquardt, Newton};

    #[cfg(feature = "linalg")]
    pub use crate::{Constrained, Fit, Fitter, RobustLoss, fit};
    pub use crate::{Parameters, Predictor, Trainer, dual, nn, sam};
}

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal),*) => {$(
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages!(
        readme "../README.md",
        dual_readme "../crates/dual/README.md",
        nn_readme "../crates/nn/README.md",
        sam_readme "../crates/sam/README.md",
        guide "../docs/guide.md",
        recipes "../docs/recipes.md",
        objectives "../docs/objectives.md",
        models "../docs/models.md",
        checking "../docs/checking.md",
        optimizers "../docs/optimizers.md",
        constraints "../docs/constraints.md",
        fitting "../docs/fitting.md",
        auto_soap "../docs/auto_soap.md",
        sam "../docs/sam.md",
        training "../docs/training.md"
    );
}

//! Functions as problems for argmin's solvers.

use std::sync::{Mutex, MutexGuard, PoisonError};

use argmin::core::{CostFunction, Error, Gradient, Hessian};

use super::scalar::Function;
use super::{Demand, Precision};

/// A [`Function`] as argmin's `CostFunction`, `Gradient` and `Hessian`. Points and gradients are
/// `Vec`s, and the Hessian is a `Vec` of its rows. A [`dual::Error`](crate::Error) ends the run, and
/// argmin's error downcasts to it.
///
/// It adds a lock, since argmin evaluates through `&self` and a function keeps its tapes.
#[derive(Debug)]
pub struct ArgminProblem<'a, T = f64>(Mutex<Function<'a, T>>);

impl<'a, T: Precision> Function<'a, T> {
    /// This function as a problem for argmin's solvers.
    ///
    /// ```
    /// use argmin::core::Executor;
    /// use argmin::solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS};
    ///
    /// let f = dual::Function::new(|x| (x[0] - 3.0).powi(2) + (x[1] - x[0]).powi(2));
    /// let run = Executor::new(f.into_argmin(), LBFGS::new(MoreThuenteLineSearch::new(), 5))
    ///     .configure(|state| state.param(vec![0.0, 0.0]).max_iters(100))
    ///     .run()?;
    /// assert!(run.state.best_cost < 1e-12);
    /// # Ok::<(), argmin::core::Error>(())
    /// ```
    #[must_use]
    pub fn into_argmin(mut self) -> ArgminProblem<'a, T> {
        // Its line searches ask for a cost and then a gradient.
        self.expect(self.engine.demand.max(Demand::FirstOrder));
        ArgminProblem(Mutex::new(self))
    }
}

impl<'a, T: Precision> ArgminProblem<'a, T> {
    /// The function again, with its tapes.
    #[must_use]
    pub fn into_function(self) -> Function<'a, T> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// A panic in the closure leaves a function usable.
    fn function(&self) -> MutexGuard<'_, Function<'a, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Precision> CostFunction for ArgminProblem<'_, T> {
    type Param = Vec<T>;
    type Output = T;

    fn cost(&self, x: &Vec<T>) -> Result<T, Error> {
        Ok(self.function().value(x)?)
    }

    /// A rayon job that waited for the lock could be started by the very thread that holds it, while
    /// that waits for its own share of a large product.
    fn parallelize(&self) -> bool {
        false
    }
}

impl<T: Precision> Gradient for ArgminProblem<'_, T> {
    type Param = Vec<T>;
    type Gradient = Vec<T>;

    fn gradient(&self, x: &Vec<T>) -> Result<Vec<T>, Error> {
        Ok(self.function().gradient(x)?)
    }

    fn parallelize(&self) -> bool {
        false
    }
}

impl<T: Precision> Hessian for ArgminProblem<'_, T> {
    type Param = Vec<T>;
    type Hessian = Vec<Vec<T>>;

    fn hessian(&self, x: &Vec<T>) -> Result<Vec<Vec<T>>, Error> {
        let entries = self.function().hessian(x)?;
        Ok(entries.chunks(x.len().max(1)).map(<[T]>::to_vec).collect())
    }

    fn parallelize(&self) -> bool {
        false
    }
}

//! The settings of a run.

use super::methods::Method;
use super::run::Run;
use crate::clock::Stopwatch;
use crate::error::Range;
use crate::linalg::vector::all_finite;
use crate::problem::bounds::Bounds;
use crate::problem::evaluator::{Metered, Point};
use crate::status::Halt;
use crate::stop::History;
use crate::{Error, Objective, RunSettings, Scalar, Solution, Status};

/// Runs `method` from `start`, at the default settings of a [`Minimizer`].
///
/// [`from_gradient`](crate::from_gradient) has an example.
///
/// # Errors
/// The problem's own error, a setting out of range, or a dense method's matrix being too large. A
/// run that does not converge is no error: see [`Solution::status`].
pub fn minimize<P: Objective + ?Sized>(
    problem: &mut P,
    start: &[P::Scalar],
    method: impl Method<P>,
) -> Result<Solution<P::Scalar>, Error> {
    Minimizer::default().minimize(problem, start, method)
}

/// The bounds, tolerance, budgets and observer of a run.
///
/// ```
/// use std::ops::ControlFlow;
/// use sam::{Minimizer, SteepestDescent, Status};
///
/// let mut bowl = sam::from_gradient(|x: &[f64], g: &mut [f64]| {
///     g.copy_from_slice(&[x[0], 10.0 * x[1]]);
///     0.5 * x[0] * x[0] + 5.0 * x[1] * x[1]
/// });
/// let mut path = Vec::new();
/// let solution = Minimizer::default()
///     .max_iterations(3)
///     .observer(|iterate| {
///         path.push(iterate.x.to_vec());
///         ControlFlow::Continue(())
///     })
///     .minimize(&mut bowl, &[10.0, 1.0], SteepestDescent::default())?;
/// assert_eq!((solution.status(), path.len()), (Status::OutOfBudget, 4));
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Minimizer<'a, T = f64> {
    bounds: Option<[Vec<f64>; 2]>,
    settings: RunSettings<'a, T>,
}

impl<'a, T: Scalar> Minimizer<'a, T> {
    /// Keeps each variable between its limits, which may be infinite. Every method honours them.
    ///
    /// The problem is never evaluated outside them: a start outside is moved to the nearest point
    /// within, or a little further if f is not finite there. A variable that ends on a bound equals
    /// it exactly, and equal bounds fix a variable.
    ///
    /// ```
    /// let mut parabola = sam::from_gradient(|x: &[f64], g: &mut [f64]| {
    ///     g[0] = x[0];
    ///     0.5 * x[0] * x[0]
    /// });
    /// let positive = sam::Minimizer::default().bounds(&[0.3], &[f64::INFINITY]);
    /// assert_eq!(positive.minimize(&mut parabola, &[2.0], sam::Lbfgs::default())?.x(), [0.3]);
    /// # Ok::<(), sam::Error>(())
    /// ```
    pub fn bounds(self, lower: &[T], upper: &[T]) -> Self {
        Self {
            bounds: Some([lower, upper].map(widened)),
            ..self
        }
    }

    crate::settings::run_settings! {
        /// Sets the relative accuracy wanted in x. The default is 4e-10 in `f64` and 7e-5 in `f32`, and
        /// 0 asks for all that rounding allows. [`Criterion`](crate::Criterion) has the inequalities.
        ///
        /// Above the default, a step is also small if each entry is within the tolerance of the largest
        /// that its variable has been, and it promises at most tolerance³ of the fall so far. That saves
        /// the last steps to a zero of f, but after a wild start it can stop too soon.
        settings: 'a, T
    }

    /// It serves `curvet`'s fits, and is not public API.
    #[doc(hidden)]
    pub fn with_settings(settings: RunSettings<'a, T>) -> Self {
        Self {
            bounds: None,
            settings,
        }
    }

    /// Runs `method` from `start`. It fails as [`minimize`] does, or with [`Error::Bounds`].
    pub fn minimize<P: Objective<Scalar = T> + ?Sized, M: Method<P>>(
        self,
        problem: &mut P,
        start: &[T],
        method: M,
    ) -> Result<Solution<T>, Error> {
        let stopwatch = Stopwatch::start();
        let default_tolerance = History::default_tolerance(T::epsilon().widened());
        let tolerance = Range::NonNegative.check(
            "tolerance",
            self.settings.tolerance.unwrap_or(default_tolerance),
        )?;
        let narrowed = |vector: Vec<f64>| vector.into_iter().map(T::narrowed).collect::<Vec<T>>();
        let limits = self.bounds.clone().map(|sides| sides.map(narrowed));
        let bounds = match self.bounds {
            Some([lower, upper]) => {
                Bounds::new(lower, upper, start.len(), |index| format!("x[{index}]"))?
            }
            None => Bounds::default(),
        };
        let (deadline, stepper) = (
            stopwatch.deadline(self.settings.max_time)?,
            method.stepper(start.len())?,
        );
        problem.expect_products(M::CALLS.is_some());
        problem.expect_within(limits.as_ref().map(|[lower, upper]| [&lower[..], upper]));
        let mut evaluator = Metered::new(problem, M::CALLS, bounds);
        evaluator.most_evaluations = self.settings.max_evaluations.unwrap_or(u64::MAX);
        evaluator.deadline = deadline;
        let mut run = Run {
            evaluator,
            stepper,
            observer: self.settings.observer,
            point: Point {
                x: widened(start),
                value: f64::NAN,
                gradient: vec![f64::NAN; start.len()],
            },
            iterations: 0,
            max_iterations: self
                .settings
                .max_iterations
                .unwrap_or(10_000 + 10 * start.len() as u64),
        };
        let Err(halt) = run.descend(tolerance);
        let is_bad =
            matches!(halt, Halt::Finished(Status::NonFiniteStart)) && all_finite(&run.point.x);
        let problem = &mut run.evaluator.problem;
        let cause = is_bad.then(|| problem.explain_non_finite(&narrowed(run.point.x.clone())));
        problem.expect_within(None);
        let (status, criterion) = match halt {
            Halt::Converged(criterion) => (Status::Converged, Some(criterion)),
            Halt::Finished(status) => (status, None),
            Halt::Failed(error) => return Err(error),
        };
        run.confirm()?;
        Ok(Solution {
            x: narrowed(run.point.x),
            value: T::narrowed(run.point.value),
            gradient: narrowed(run.point.gradient),
            status,
            criterion,
            cause: cause.flatten(),
            diagnosis: None,
            iterations: run.iterations,
            evaluations: run.evaluator.evaluations,
            products: run.evaluator.products,
            elapsed: stopwatch.elapsed(),
        })
    }
}

fn widened<T: Scalar>(x: &[T]) -> Vec<f64> {
    x.iter().map(|x| x.widened()).collect()
}

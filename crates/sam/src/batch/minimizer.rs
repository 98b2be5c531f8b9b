//! The settings of a run.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use super::methods::Method;
use super::run::{Observer, Run};
use crate::clock::Stopwatch;
use crate::error::Range;
use crate::linalg::vector::all_finite;
use crate::problem::bounds::Bounds;
use crate::problem::evaluator::{Metered, Point};
use crate::status::Halt;
use crate::stop::History;
use crate::{Error, Iterate, Objective, Scalar, Solution, Status};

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
#[derive(Default)]
#[must_use]
pub struct Minimizer<'a, T = f64> {
    pub(crate) bounds: Option<[Vec<f64>; 2]>,
    pub(crate) tolerance: Option<f64>,
    pub(crate) max_iterations: Option<u64>,
    pub(crate) max_evaluations: Option<u64>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) observer: Option<Observer<'a, T>>,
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

    /// Sets the relative accuracy wanted in x. The default is 4e-10 in `f64` and 7e-5 in `f32`, and
    /// 0 asks for all that rounding allows. [`Criterion`](crate::Criterion) has the inequalities.
    ///
    /// Above the default, a step is also small if each entry is within the tolerance of the largest
    /// that its variable has been, and it promises at most tolerance³ of the fall so far. That saves
    /// the last steps to a zero of f, but after a wild start it can stop too soon.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self {
            tolerance: Some(tolerance),
            ..self
        }
    }

    /// Limits the steps. The default is 10,000, and 10 more for each variable.
    pub fn max_iterations(self, iterations: u64) -> Self {
        Self {
            max_iterations: Some(iterations),
            ..self
        }
    }

    /// Limits the values computed, with or without gradients. The start is always evaluated.
    pub fn max_evaluations(self, evaluations: u64) -> Self {
        Self {
            max_evaluations: Some(evaluations),
            ..self
        }
    }

    /// Limits the time, which is checked before every call of the problem and within every
    /// factorization. Where there is no clock, the run gives [`Error::NoClock`].
    pub fn max_time(self, time: Duration) -> Self {
        Self {
            max_time: Some(time),
            ..self
        }
    }

    /// Calls `observer` at the start and after every step. `Break` stops the run.
    pub fn observer(self, observer: impl FnMut(Iterate<'_, T>) -> ControlFlow<()> + 'a) -> Self {
        Self {
            observer: Some(Box::new(observer)),
            ..self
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
        let tolerance =
            Range::NonNegative.check("tolerance", self.tolerance.unwrap_or(default_tolerance))?;
        let narrowed = |vector: Vec<f64>| vector.into_iter().map(T::narrowed).collect::<Vec<T>>();
        let limits = self.bounds.clone().map(|sides| sides.map(narrowed));
        let bounds = match self.bounds {
            Some([lower, upper]) => {
                Bounds::new(lower, upper, start.len(), |index| format!("x[{index}]"))?
            }
            None => Bounds::default(),
        };
        let (deadline, stepper) = (
            stopwatch.deadline(self.max_time)?,
            method.stepper(start.len())?,
        );
        problem.expect_products(M::CALLS.is_some());
        problem.expect_within(limits.as_ref().map(|[lower, upper]| [&lower[..], upper]));
        let mut evaluator = Metered::new(problem, M::CALLS, bounds);
        evaluator.most_evaluations = self.max_evaluations.unwrap_or(u64::MAX);
        evaluator.deadline = deadline;
        let mut run = Run {
            evaluator,
            stepper,
            observer: self.observer,
            point: Point {
                x: widened(start),
                value: f64::NAN,
                gradient: vec![f64::NAN; start.len()],
            },
            iterations: 0,
            max_iterations: self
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

impl<T> fmt::Debug for Minimizer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Minimizer")
            .field("bounds", &self.bounds)
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("max_evaluations", &self.max_evaluations)
            .field("max_time", &self.max_time)
            .finish_non_exhaustive()
    }
}

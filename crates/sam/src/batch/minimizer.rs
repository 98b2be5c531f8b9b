//! The loop that every batch method runs in.

use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::evaluator::{Evaluator, Halt, Metered, Point};
use super::methods::{Method, Stepper};
use super::verdict::Judge;
use crate::error::Range;
use crate::scalar::Convert;
use crate::{Error, Iterate, Objective, Scalar, Solution, Status};

/// Runs `method` from `start`, at the default settings of a [`Minimizer`].
///
/// [`from_gradient`](crate::from_gradient) has an example.
///
/// # Errors
/// The problem's own error, a setting out of range, or [`Error::TooLarge`] from a dense method. A
/// run that does not converge is no error: see [`Solution::status`].
pub fn minimize<P: Objective + ?Sized>(
    problem: &mut P,
    start: &[P::Scalar],
    method: impl Method<P>,
) -> Result<Solution<P::Scalar>, Error> {
    Minimizer::default().minimize(problem, start, method)
}

type Observer<'a, T> = Box<dyn FnMut(Iterate<'_, T>) -> ControlFlow<()> + 'a>;

/// The tolerance, budgets and observer of a run.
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
    tolerance: Option<f64>,
    max_iterations: Option<u64>,
    max_evaluations: Option<u64>,
    max_time: Option<Duration>,
    observer: Option<Observer<'a, T>>,
}

impl<'a, T: Scalar> Minimizer<'a, T> {
    /// Sets the relative accuracy wanted in x. The default is 4e-10 in `f64` and 7e-5 in `f32`, and
    /// 0 asks for all that rounding allows.
    ///
    /// When a method slows down, the Newton step d is estimated from gradients near x, with the
    /// fall δ in f that it promises. The run has converged if the gradient is exactly zero, or
    ///
    /// - |dᵢ| ≤ tolerance |xᵢ| for every i, or
    /// - for a solution with zeros, |dᵢ| ≤ tolerance times the largest |xᵢ| on the path, and
    ///   δ ≤ tolerance³ times the fall so far, or
    /// - a search along d finds nothing lower, and δ is within the measured rounding noise.
    ///
    /// The first two count only once Σ |gᵢ xᵢ| is at most the fall so far, so that a change of x
    /// within the tolerance no longer matters to f.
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

    /// Limits the time, which is checked before every call of the problem.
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

    /// Runs `method` from `start`. It fails as [`minimize`] does.
    pub fn minimize<P: Objective<Scalar = T> + ?Sized, M: Method<P>>(
        mut self,
        problem: &mut P,
        start: &[T],
        method: M,
    ) -> Result<Solution<T>, Error> {
        let began = Instant::now();
        let tolerance = Range::NonNegative.check(
            "tolerance",
            self.tolerance.unwrap_or(T::epsilon().widened().powf(0.6)),
        )?;
        let mut stepper = method.stepper(start.len())?;
        let mut evaluator = Metered {
            problem,
            product: M::PRODUCT,
            ceiling: f64::INFINITY,
            evaluations: 0,
            products: 0,
            most_evaluations: self.max_evaluations.unwrap_or(u64::MAX),
            deadline: self.max_time.and_then(|time| began.checked_add(time)),
            buffers: Default::default(),
        };
        let x: Vec<f64> = start.iter().map(|x| x.widened()).collect();
        let mut point = Point {
            value: f64::NAN,
            gradient: vec![f64::NAN; x.len()],
            x,
        };
        let mut iterations = 0;
        let status = match self.descend(
            &mut evaluator,
            &mut *stepper,
            tolerance,
            &mut point,
            &mut iterations,
        ) {
            Ok(status) | Err(Halt::Finished(status)) => status,
            Err(Halt::Failed(error)) => return Err(error),
        };
        let narrowed = |vector: Vec<f64>| vector.into_iter().map(T::narrowed).collect();
        Ok(Solution {
            x: narrowed(point.x),
            value: T::narrowed(point.value),
            gradient: narrowed(point.gradient),
            status,
            iterations,
            evaluations: evaluator.evaluations,
            products: evaluator.products,
            elapsed: began.elapsed(),
        })
    }

    fn descend<P: Objective<Scalar = T> + ?Sized>(
        &mut self,
        evaluator: &mut Metered<P>,
        stepper: &mut dyn Stepper,
        tolerance: f64,
        point: &mut Point,
        iterations: &mut u64,
    ) -> Result<Status, Halt> {
        evaluator.evaluate(point)?;
        if !point.is_finite() {
            return Ok(Status::NonFiniteStart);
        }
        evaluator.ceiling = point.value;
        let max_iterations = self
            .max_iterations
            .unwrap_or(10_000 + 10 * point.x.len() as u64);
        let (mut judge, mut next) = (Judge::new(point, tolerance), point.clone());
        loop {
            let stop = self.observer.as_mut().is_some_and(|observer| {
                let [x, gradient, _] = &mut evaluator.buffers;
                let (x, gradient) = (
                    Convert::view(&point.x, x),
                    Convert::view(&point.gradient, gradient),
                );
                let value = T::narrowed(point.value);
                observer(Iterate {
                    iteration: *iterations,
                    evaluations: evaluator.evaluations,
                    x,
                    value,
                    gradient,
                })
                .is_break()
            });
            if evaluator.problem.any_process(stop)? {
                return Ok(Status::Stopped);
            }
            let mut moved = judge.review(evaluator, point, &mut next)?;
            if *iterations >= max_iterations {
                return Ok(Status::OutOfBudget);
            }
            if !moved {
                moved = stepper.step(evaluator, point, &mut next)?;
                if !moved {
                    judge.rescue(evaluator, point, &mut next)?;
                }
            }
            stepper.learn(point, &next);
            judge.note(evaluator.epsilon(), point, &next);
            std::mem::swap(point, &mut next);
            *iterations += 1;
        }
    }
}

impl<T> fmt::Debug for Minimizer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Minimizer")
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("max_evaluations", &self.max_evaluations)
            .field("max_time", &self.max_time)
            .finish_non_exhaustive()
    }
}

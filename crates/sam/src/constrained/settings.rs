//! The settings of a run under constraints.

use std::ops::ControlFlow;
use std::time::Duration;

use super::phase::Tools;
use super::run::ConstrainedRun;
use super::scaling::{Intervals, Scaled};
use crate::clock::Stopwatch;
use crate::error::Range;
use crate::processor::require_factorizations;
use crate::{Bounds, ConstrainedProblem, ConstrainedSolution, Error, Iterate, Minimizer};

/// Minimizes under bounds, equalities and inequalities, by a primal-dual interior-point method with a
/// filter line search (Wächter and Biegler, 2006). It needs sparse first and second derivatives.
///
/// ```
/// // The point of the unit circle that is furthest down and to the left.
/// let mut problem = sam::from_constraints(
///     |x, c| {
///         c[0] = x[0] * x[0] + x[1] * x[1];
///         x[0] + x[1]
///     },
///     |x, gradient, jacobian| {
///         gradient.fill(1.0);
///         jacobian.extend([(0, 0, 2.0 * x[0]), (0, 1, 2.0 * x[1])]);
///     },
///     |_x, _weight, y, hessian| hessian.extend([(0, 0, 2.0 * y[0]), (1, 1, 2.0 * y[0])]),
/// );
/// let on_circle = sam::InteriorPoint::default().constraint_limits(&[1.0], &[1.0]);
/// let solution = on_circle.minimize(&mut problem, &[-1.0, 0.0])?;
/// assert!(solution.converged() && (solution.value() + 2.0_f64.sqrt()).abs() < 1e-8);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct InteriorPoint<'a> {
    settings: Minimizer<'a>,
    limits: [Vec<f64>; 2],
}

impl<'a> InteriorPoint<'a> {
    /// Keeps each variable between its limits, which may be infinite. Equal ones fix it.
    ///
    /// The problem is never evaluated outside them, nor on one unless they are equal. So the start is
    /// moved a little way in, and an active bound is met only to within the tolerance.
    pub fn bounds(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.settings.bounds = Some([lower.to_vec(), upper.to_vec()]);
        self
    }

    /// Sets the limits of each constraint, and so their number. Equal ones make an equality.
    pub fn constraint_limits(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.limits = [lower.to_vec(), upper.to_vec()];
        self
    }

    /// Sets the tolerance t, which is 1e-8 by default. In a result that has converged:
    ///
    /// - no constraint is outside its limits by more than t times its own terms, |c| + Σ |xᵢ ∂c/∂xᵢ|;
    /// - a quadratic model within the constraints promises a fall of at most t |f|, or t times the
    ///   variation of f if an offset makes that smaller. Where f heads for zero, the model's step is
    ///   within t of each variable instead.
    ///
    /// Each allows for rounding, and none depends on units. A run takes up to three more steps to reach
    /// t / 1000. A variable that heads for zero has no size, and counts as there within 1e-13 of the one
    /// that the problem's start suggests.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = Some(tolerance);
        self
    }

    /// Limits the steps. The default is 3000.
    pub fn max_iterations(mut self, iterations: u64) -> Self {
        self.settings.max_iterations = Some(iterations);
        self
    }

    /// Limits how often f and c are computed. The start is always evaluated.
    pub fn max_evaluations(mut self, evaluations: u64) -> Self {
        self.settings.max_evaluations = Some(evaluations);
        self
    }

    /// Limits the time, which is checked before every evaluation and within every factorization.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.settings.max_time = Some(time);
        self
    }

    /// Calls `observer` at the start and after every step. `Break` stops the run.
    pub fn observer(mut self, observer: impl FnMut(Iterate<'_>) -> ControlFlow<()> + 'a) -> Self {
        self.settings.observer = Some(Box::new(observer));
        self
    }

    /// Runs from `start`, which need not be feasible.
    ///
    /// # Errors
    /// The problem's own error, a setting out of range, [`Error::Bounds`] or [`Error::TooMuchFill`]. A
    /// run that does not converge is no error: see [`ConstrainedSolution::status`].
    pub fn minimize(
        self,
        problem: &mut dyn ConstrainedProblem,
        start: &[f64],
    ) -> Result<ConstrainedSolution, Error> {
        require_factorizations()?;
        let stopwatch = Stopwatch::start();
        let tolerance =
            Range::Positive.check("tolerance", self.settings.tolerance.unwrap_or(1e-8))?;
        let open = || [f64::NEG_INFINITY, f64::INFINITY].map(|limit| vec![limit; start.len()]);
        let bounds = checked(
            self.settings.bounds.unwrap_or_else(open),
            start.len(),
            |it| format!("x[{it}]"),
        )?;
        let [lower, upper] = self.limits.each_ref().map(Vec::len);
        if lower != upper {
            return Err(Error::Bounds(format!(
                "the constraints have {lower} lower limits, but {upper} upper ones"
            )));
        }
        let limits = checked(self.limits, lower, |index| format!("constraint {index}"))?;
        let deadline = stopwatch.deadline(self.settings.max_time)?;
        let [lower, upper] =
            [0, 1].map(|side| bounds.iter().map(|it| it[side]).collect::<Vec<_>>());
        problem.expect_within(Some([&lower, &upper]));
        let mut scaled = Scaled::new(problem, bounds, limits);
        scaled.most_evaluations = self.settings.max_evaluations.unwrap_or(u64::MAX);
        scaled.deadline = deadline;
        let mut run = ConstrainedRun {
            tools: Tools::new(scaled),
            observer: self.settings.observer,
            tolerance,
            iterations: 0,
            max_iterations: self.settings.max_iterations.unwrap_or(3000),
        };
        let solution = run.solve(start);
        drop(run);
        problem.expect_within(None);
        let solution = solution?;
        problem.confirm(solution.x())?;
        let elapsed = stopwatch.elapsed();
        Ok(ConstrainedSolution {
            elapsed,
            ..solution
        })
    }
}

/// Limits with no room for a number between them become equal.
fn checked(
    [lower, upper]: [Vec<f64>; 2],
    count: usize,
    name: impl Fn(usize) -> String,
) -> Result<Intervals, Error> {
    let pair = |(_, low, high): (usize, f64, f64)| {
        let is_shut = high - low <= 1e3 * f64::EPSILON * low.abs().min(high.abs())
            && (high - low).is_finite();
        if is_shut {
            [low.midpoint(high); 2]
        } else {
            [low, high]
        }
    };
    Ok(Bounds::new(lower, upper, count, name)?
        .limits()
        .map(pair)
        .collect())
}

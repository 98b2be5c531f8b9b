//! The settings of a run under constraints.

use super::kkt::Kkt;
use super::phase::Tools;
use super::run::ConstrainedRun;
use super::scaling::{Intervals, Scaled};
use crate::clock::Stopwatch;
use crate::error::Range;
use crate::processor::require_factorizations;
use crate::{Bounds, ConstrainedProblem, ConstrainedSolution, Error, RunSettings};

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
/// let mut on_circle = sam::InteriorPoint::default().constraint_limits(&[1.0], &[1.0]);
/// let solution = on_circle.minimize(&mut problem, &[-1.0, 0.0])?;
/// assert!(solution.converged() && (solution.value() + 2.0_f64.sqrt()).abs() < 1e-8);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct InteriorPoint<'a> {
    /// It is set by `curvet`, and is not public API.
    #[doc(hidden)]
    pub settings: RunSettings<'a>,
    bounds: Option<[Vec<f64>; 2]>,
    limits: [Vec<f64>; 2],
    earlier: Option<ConstrainedSolution>,
    /// What the last run found of the pattern of its matrix.
    kkt: Kkt,
}

impl<'a> InteriorPoint<'a> {
    /// Keeps each variable between its limits, which may be infinite. Equal ones fix it.
    ///
    /// The problem is never evaluated outside them, nor on one unless they are equal. So the start is
    /// moved a little way in, and an active bound is met only to within the tolerance.
    pub fn bounds(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.bounds = Some([lower.to_vec(), upper.to_vec()]);
        self
    }

    /// Sets the limits of each constraint, and so their number. Equal ones make an equality.
    pub fn constraint_limits(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.limits = [lower.to_vec(), upper.to_vec()];
        self
    }

    crate::settings::run_settings! {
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
        settings: 'a, f64
    }

    /// Has the next run begin with the multipliers, the barrier and the units of an `earlier` one, which
    /// saves steps if the problem has changed little. The start is still the one that the run is given.
    ///
    /// If the earlier run did not converge, or this one then fails, it begins afresh.
    pub fn warm_start(&mut self, earlier: &ConstrainedSolution) -> &mut Self {
        self.earlier = Some(earlier.clone());
        self
    }

    /// Runs from `start`, which need not be feasible. The order for the factorizations is kept for the
    /// next run.
    ///
    /// # Errors
    /// The problem's own error, a setting out of range, [`Error::Bounds`] or [`Error::TooMuchFill`]. A
    /// run that does not converge is no error: see [`Solution::status`](crate::Solution::status).
    pub fn minimize(
        &mut self,
        problem: &mut dyn ConstrainedProblem,
        start: &[f64],
    ) -> Result<ConstrainedSolution, Error> {
        let earlier = self.earlier.take();
        require_factorizations()?;
        let stopwatch = Stopwatch::start();
        let tolerance =
            Range::Positive.check("tolerance", self.settings.tolerance.unwrap_or(1e-8))?;
        let open = || [f64::NEG_INFINITY, f64::INFINITY].map(|limit| vec![limit; start.len()]);
        let bounds = checked(
            self.bounds.clone().unwrap_or_else(open),
            start.len(),
            |it| format!("x[{it}]"),
        )?;
        let [lower, upper] = self.limits.each_ref().map(Vec::len);
        if lower != upper {
            return Err(Error::Bounds(format!(
                "the constraints have {lower} lower limits, but {upper} upper ones"
            )));
        }
        let limits = checked(self.limits.clone(), lower, |index| {
            format!("constraint {index}")
        })?;
        let shape = |it: &ConstrainedSolution| [it.x().len(), it.constraints().len()];
        if let Some([variables, constraints]) = earlier
            .as_ref()
            .map(shape)
            .filter(|&it| it != [start.len(), lower])
        {
            return Err(Error::Bounds(format!(
                "`warm_start` was given a solution with {variables} variables and {constraints} constraints, \
                 but the problem has {} and {lower}",
                start.len()
            )));
        }
        let deadline = stopwatch.deadline(self.settings.max_time)?;
        let [lower, upper] =
            [0, 1].map(|side| bounds.iter().map(|it| it[side]).collect::<Vec<_>>());
        problem.expect_within(Some([&lower, &upper]));
        let mut scaled = Scaled::new(problem, bounds, limits);
        scaled.most_evaluations = self.settings.max_evaluations.unwrap_or(u64::MAX);
        scaled.deadline = deadline;
        let mut run = ConstrainedRun {
            tools: Tools::new(scaled, std::mem::take(&mut self.kkt)),
            observer: self.settings.observer.as_mut(),
            tolerance,
            iterations: 0,
            max_iterations: self.settings.max_iterations.unwrap_or(3000),
        };
        let solution = run.solve(start, earlier.as_ref());
        self.kkt = run.tools.kkt.rested();
        problem.expect_within(None);
        let mut solution = solution?;
        if let Some((own, first)) = solution
            .scales
            .as_mut()
            .zip(earlier.and_then(|it| it.scales))
        {
            own.patience = first.patience;
        }
        problem.confirm(solution.x())?;
        solution.shared.elapsed = stopwatch.elapsed();
        Ok(solution)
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

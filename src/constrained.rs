//! Minimizing a closure under constraints that are closures too.

use std::fmt;
use std::sync::Arc;

use dual::{Function, Var, VectorFunction};
use sam::{ConstrainedProblem, ConstrainedSolution, Entries, InteriorPoint};

use crate::Error;
use crate::advice::{of_a_matrix, without_a_function};

type Closure<'a, T> = Arc<dyn Fn(&[Var]) -> T + Send + Sync + 'a>;

/// An objective with bounds and constraints, for an [interior-point method](InteriorPoint) that gets
/// their exact sparse derivatives.
///
/// ```
/// use curvet::prelude::*;
///
/// // The can of one litre that takes the least metal, by its radius and height in centimetres.
/// let pi = std::f64::consts::PI;
/// let can = Constrained::new(|x| 2.0 * pi * x[0] * (x[0] + x[1]))
///     .bounds(&[0.0; 2], &[f64::INFINITY; 2])
///     .subject_to(|x| vec![pi * x[0] * x[0] * x[1]], &[1000.0], &[1000.0])
///     .minimize(&[1.0, 1.0])?;
/// assert!(can.converged() && (can.x()[1] / can.x()[0] - 2.0).abs() < 1e-6);
/// # Ok::<(), curvet::Error>(())
/// ```
#[must_use]
pub struct Constrained<'a> {
    objective: Closure<'a, Var>,
    groups: Vec<Group<'a>>,
    method: InteriorPoint<'a>,
    taped: Option<TapedProblem<'a>>,
}

/// The constraints of one call of `subject_to`.
#[derive(Clone)]
struct Group<'a> {
    closure: Closure<'a, Vec<Var>>,
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl<'a> Constrained<'a> {
    /// The problem of minimizing `objective`, with no constraints yet.
    pub fn new(objective: impl Fn(&[Var]) -> Var + Send + Sync + 'a) -> Self {
        Self {
            objective: Arc::new(objective),
            groups: Vec::new(),
            method: InteriorPoint::default(),
            taped: None,
        }
    }

    /// Keeps each variable between its limits, as [`InteriorPoint::bounds`] does.
    pub fn bounds(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.method = self.method.bounds(lower, upper);
        self
    }

    /// Requires each number that `constraints` returns to be between its limits, which may be infinite.
    /// Equal ones make an equality. Each call adds to those before, and the result has them in order.
    pub fn subject_to(
        mut self,
        constraints: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a,
        lower: &[f64],
        upper: &[f64],
    ) -> Self {
        self.groups.push(Group {
            closure: Arc::new(constraints),
            lower: lower.to_vec(),
            upper: upper.to_vec(),
        });
        self.taped = None;
        self
    }

    sam::run_settings! {
        /// Sets how nearly a result must be feasible and optimal, as [`InteriorPoint::tolerance`] does.
        method.settings: 'a, f64
    }

    /// Has the next solve begin with the multipliers and the barrier of an `earlier` one, as
    /// [`InteriorPoint::warm_start`] does.
    pub fn warm_start(&mut self, earlier: &ConstrainedSolution) -> &mut Self {
        self.method.warm_start(earlier);
        self
    }

    /// Runs from `start`, which need not be feasible.
    ///
    /// The tapes, their patterns and the order for the factorizations are kept, so later solves have no
    /// set-up. Whatever changes between them belongs in a [`Data`](dual::Data), or in new `bounds`.
    ///
    /// # Errors
    /// Limits that are of the wrong length or leave no value, a setting out of range, a factorization
    /// that would not fit in memory, or what a closure ran into. A run that does not converge is no
    /// error: see [`Solution::status`](sam::Solution::status).
    pub fn minimize(&mut self, start: &[f64]) -> Result<ConstrainedSolution, Error> {
        let kept = self.taped.take().and_then(TapedProblem::if_unchanged);
        if kept.is_none() {
            let lower: Vec<f64> = self.groups.iter().flat_map(|it| it.lower.clone()).collect();
            let upper: Vec<f64> = self.groups.iter().flat_map(|it| it.upper.clone()).collect();
            self.method = std::mem::take(&mut self.method).constraint_limits(&lower, &upper);
        }
        let mut problem =
            kept.unwrap_or_else(|| TapedProblem::new(self.objective.clone(), self.groups.clone()));
        let solution = self.method.minimize(&mut problem, start)?;
        problem.last_point = solution.x().to_vec();
        self.taped = Some(problem);
        Ok(solution)
    }
}

struct TapedProblem<'a> {
    /// The objective, and then the constraints.
    outputs: VectorFunction<'a>,
    /// The Lagrangian, whose data are the weight of each output.
    lagrangian: Function<'a>,
    has_values: bool,
    /// Where the last solve ended.
    last_point: Vec<f64>,
}

impl<'a> TapedProblem<'a> {
    fn new(objective: Closure<'a, Var>, groups: Vec<Group<'a>>) -> Self {
        let outputs = move |x: &[Var]| {
            let mut outputs = vec![objective(x)];
            for (call, group) in (1..).zip(&groups) {
                let constraints = (group.closure)(x);
                let [count, lower, upper] =
                    [constraints.len(), group.lower.len(), group.upper.len()];
                if [lower, upper] != [count; 2] {
                    dual::fail(format!(
                        "call {call} of `subject_to` has {count} constraints, but {lower} lower and {upper} upper limits"
                    ));
                }
                outputs.extend(constraints);
            }
            outputs
        };
        let mut problem = Self {
            outputs: VectorFunction::new(outputs.clone()),
            lagrangian: Function::new_with_data(move |x, weights| {
                (outputs(x).into_iter().zip(weights))
                    .map(|(output, weight)| output * weight)
                    .sum()
            }),
            has_values: false,
            last_point: Vec::new(),
        };
        problem.outputs.expect(dual::Demand::FirstOrder);
        problem
    }

    /// `None` if the closures read something other than a `Data` that has changed since the last solve.
    fn if_unchanged(mut self) -> Option<Self> {
        let is_confirmed = self.outputs.confirm(&self.last_point).is_ok();
        (is_confirmed && !self.outputs.is_impure()).then_some(self)
    }
}

impl ConstrainedProblem for TapedProblem<'_> {
    fn values_into(&mut self, x: &[f64], constraints: &mut [f64]) -> Result<f64, sam::Error> {
        let outputs = match self.outputs.value(x) {
            // A step too far may leave the region where equations have a root.
            Err(error) if error.is_unsolved() && self.has_values => return Ok(f64::NAN),
            outputs => outputs.map_err(without_a_function)?,
        };
        self.has_values = true;
        constraints.copy_from_slice(&outputs[1..]);
        Ok(outputs[0])
    }

    fn confirm(&mut self, x: &[f64]) -> Result<(), sam::Error> {
        self.outputs.confirm(x).map_err(without_a_function)
    }

    fn expect_within(&mut self, bounds: Option<[&[f64]; 2]>) {
        self.outputs.expect_within(bounds);
        self.lagrangian.expect_within(bounds);
    }

    fn explain_non_finite(&mut self, x: &[f64]) -> Option<String> {
        let is_finite = x.iter().all(|x| x.is_finite());
        Some(
            self.outputs
                .explain_non_finite(x)
                .ok()?
                .filter(|_| is_finite)?
                .to_string(),
        )
    }

    fn gradient_and_jacobian_into(
        &mut self,
        x: &[f64],
        gradient: &mut [f64],
        jacobian: &mut Entries,
    ) -> Result<(), sam::Error> {
        let matrix = self.outputs.sparse_jacobian(x).map_err(of_a_matrix)?;
        matrix.entries().for_each(|(row, column, entry)| match row {
            0 => gradient[column] = entry,
            _ => jacobian.push((row - 1, column, entry)),
        });
        Ok(())
    }

    fn hessian_into(
        &mut self,
        x: &[f64],
        weight: f64,
        multipliers: &[f64],
        hessian: &mut Entries,
    ) -> Result<(), sam::Error> {
        let matrix = (self.lagrangian.set_data(&[&[weight], multipliers].concat()))
            .and_then(|()| self.lagrangian.sparse_hessian(x));
        hessian.extend(matrix.map_err(of_a_matrix)?.entries());
        Ok(())
    }
}

impl fmt::Debug for Constrained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constraints: usize = self.groups.iter().map(|it| it.lower.len()).sum();
        f.debug_struct("Constrained")
            .field("constraints", &constraints)
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}

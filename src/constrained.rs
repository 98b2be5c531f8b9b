//! Minimizing a closure under constraints that are closures too.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use dual::{Function, Var, VectorFunction};
use sam::{ConstrainedProblem, ConstrainedSolution, Entries, InteriorPoint, Iterate};

use crate::Error;
use crate::advice::{of_a_matrix, without_a_function};

type Closure<'a, T> = Box<dyn Fn(&[Var]) -> T + Send + Sync + 'a>;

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
}

/// The constraints of one call of `subject_to`.
struct Group<'a> {
    closure: Closure<'a, Vec<Var>>,
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl<'a> Constrained<'a> {
    /// The problem of minimizing `objective`, with no constraints yet.
    pub fn new(objective: impl Fn(&[Var]) -> Var + Send + Sync + 'a) -> Self {
        Self {
            objective: Box::new(objective),
            groups: Vec::new(),
            method: InteriorPoint::default(),
        }
    }

    /// Keeps each variable between its limits, as [`InteriorPoint::bounds`] does.
    pub fn bounds(self, lower: &[f64], upper: &[f64]) -> Self {
        self.with(|method| method.bounds(lower, upper))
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
            closure: Box::new(constraints),
            lower: lower.to_vec(),
            upper: upper.to_vec(),
        });
        self
    }

    /// Sets how nearly a result must be feasible and optimal, as [`InteriorPoint::tolerance`] does.
    pub fn tolerance(self, tolerance: f64) -> Self {
        self.with(|method| method.tolerance(tolerance))
    }

    /// Limits the steps. The default is 3000.
    pub fn max_iterations(self, iterations: u64) -> Self {
        self.with(|method| method.max_iterations(iterations))
    }

    /// Limits how often the objective and the constraints are evaluated.
    pub fn max_evaluations(self, evaluations: u64) -> Self {
        self.with(|method| method.max_evaluations(evaluations))
    }

    /// Limits the time.
    pub fn max_time(self, time: Duration) -> Self {
        self.with(|method| method.max_time(time))
    }

    /// Calls `observer` at the start and after every step. `Break` stops the run.
    pub fn observer(self, observer: impl FnMut(Iterate<'_>) -> ControlFlow<()> + 'a) -> Self {
        self.with(|method| method.observer(observer))
    }

    fn with(self, setting: impl FnOnce(InteriorPoint<'a>) -> InteriorPoint<'a>) -> Self {
        let method = setting(self.method);
        Self { method, ..self }
    }

    /// Runs from `start`, which need not be feasible.
    ///
    /// # Errors
    /// Limits that are of the wrong length or leave no value, a setting out of range, a factorization
    /// that would not fit in memory, or what a closure ran into. A run that does not converge is no
    /// error: see [`ConstrainedSolution::status`].
    pub fn minimize(self, start: &[f64]) -> Result<ConstrainedSolution, Error> {
        let (objective, groups) = (&self.objective, &self.groups);
        let outputs = |x: &[Var]| {
            let mut outputs = vec![objective(x)];
            for (
                call,
                Group {
                    closure,
                    lower,
                    upper,
                },
            ) in (1..).zip(groups)
            {
                let constraints = closure(x);
                let [count, lower, upper] = [constraints.len(), lower.len(), upper.len()];
                if [lower, upper] != [count; 2] {
                    dual::fail(format!(
                        "call {call} of `subject_to` has {count} constraints, but {lower} lower and {upper} upper limits"
                    ));
                }
                outputs.extend(constraints);
            }
            outputs
        };
        let mut problem = TapedProblem {
            outputs: VectorFunction::new(outputs),
            lagrangian: Function::new_with_data(|x, weights| {
                outputs(x)
                    .into_iter()
                    .zip(weights)
                    .map(|(output, weight)| output * weight)
                    .sum()
            }),
            has_values: false,
        };
        problem.outputs.expect(dual::Demand::FirstOrder);
        let lower: Vec<f64> = groups.iter().flat_map(|it| it.lower.clone()).collect();
        let upper: Vec<f64> = groups.iter().flat_map(|it| it.upper.clone()).collect();
        Ok(self
            .method
            .constraint_limits(&lower, &upper)
            .minimize(&mut problem, start)?)
    }
}

struct TapedProblem<'a> {
    /// The objective, and then the constraints.
    outputs: VectorFunction<'a>,
    /// The Lagrangian, whose data are the weight of each output.
    lagrangian: Function<'a>,
    has_values: bool,
}

impl ConstrainedProblem for TapedProblem<'_> {
    fn values_into(&mut self, x: &[f64], constraints: &mut [f64]) -> Result<f64, sam::Error> {
        let outputs = match self.outputs.value(x) {
            // A step too far may leave the region where equations have a root.
            Err(dual::Error::NoRoot { .. }) if self.has_values => return Ok(f64::NAN),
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

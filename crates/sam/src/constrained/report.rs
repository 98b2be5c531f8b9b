//! A run's points in the caller's units, for the observer and for the result.

use super::optimality::excess;
use super::phase::Phase;
use super::run::{ConstrainedRun, failure};
use super::scaling::Values;
use super::solution::ConstrainedSolution;
use super::start::BadStart;
use super::warm::FirstScales;
use crate::linalg::vector::add_scaled;
use crate::status::Halt;
use crate::{Error, Iterate, Solution, Status};

impl ConstrainedRun<'_, '_> {
    /// The largest violation of a constraint, in its own units.
    fn violation(&self, values: &Values) -> f64 {
        let pairs = values.given.1.iter().zip(&self.tools.problem.given_limits);
        let each = pairs.map(|(&value, &limits)| excess(value, limits));
        each.fold(
            0.0,
            |most, it| if it > most || it.is_nan() { it } else { most },
        )
    }

    /// Shows the point to the observer.
    pub fn report(&mut self, phase: &Phase) -> Result<(), Halt> {
        if self.observer.is_none() {
            return Ok(());
        }
        let state = &phase.state;
        let problem = &self.tools.problem;
        let gradient = problem.given_slopes(&state.slopes.gradient);
        let iterate = Iterate {
            iteration: self.iterations,
            evaluations: self.tools.problem.evaluations,
            x: &problem.given(phase.x()),
            value: state.point.values.given.0,
            gradient: &gradient,
            violation: self.violation(&state.point.values),
        };
        if self
            .observer
            .as_mut()
            .is_some_and(|it| it(iterate).is_break())
        {
            Err(Halt::Finished(Status::Stopped))
        } else {
            Ok(())
        }
    }

    /// The solution at `x`, with no multipliers yet.
    fn solution(&self, status: Status, x: Vec<f64>, values: &Values) -> ConstrainedSolution {
        let problem = &self.tools.problem;
        ConstrainedSolution {
            constraints: values.given.1.clone(),
            multipliers: vec![0.0; problem.limits.len()],
            bound_multipliers: vec![0.0; x.len()],
            violation: self.violation(values),
            scales: None,
            shared: Solution {
                value: values.given.0,
                gradient: vec![f64::NAN; x.len()],
                x,
                status,
                criterion: None,
                cause: None,
                diagnosis: None,
                iterations: self.iterations,
                evaluations: problem.evaluations,
                products: 0,
                elapsed: Default::default(),
            },
        }
    }

    pub fn refusal(&mut self, start: BadStart) -> ConstrainedSolution {
        let origin = self.tools.problem.explain_non_finite(&start.x);
        let cause = Some(start.fault() + &origin.map_or(String::new(), |it| format!(": {it}")));
        let mut solution = self.solution(Status::NonFiniteStart, start.x, &start.values);
        solution.shared.cause = cause;
        solution
    }

    pub fn finish(&mut self, status: Status, main: &Phase) -> Result<ConstrainedSolution, Error> {
        let mut solution = self.solution(
            status,
            self.tools.problem.given(main.x()),
            &main.state.point.values,
        );
        let problem = &mut self.tools.problem;
        let [of_constraints, mut of_bounds] = main.multipliers();
        solution.shared.gradient = problem.given_slopes(&main.state.slopes.gradient);
        solution.scales = Some(FirstScales::of(problem, main.barrier, self.iterations));
        if !main.stage.fixed.is_empty() {
            let mut slopes = problem.all_slopes(main.x()).map_err(failure)?;
            solution.shared.gradient = problem.given_slopes(&slopes.gradient);
            add_scaled(
                &mut slopes.gradient,
                1.0,
                &slopes.jacobian.transposed_times(&of_constraints),
            );
            (main.stage.fixed.iter()).for_each(|&it| of_bounds[it] = -slopes.gradient[it]);
        }
        let pairs = of_constraints.iter().zip(&problem.factors);
        solution.multipliers = pairs
            .map(|(it, factor)| it * factor / problem.weight)
            .collect();
        solution.bound_multipliers = problem.given_slopes(&of_bounds);
        Ok(solution)
    }
}

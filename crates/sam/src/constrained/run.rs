//! The loop of the interior-point method.

use super::kkt::Kkt;
use super::optimality::{Conditions, excess};
use super::phase::{Phase, PhaseState, Tools};
use super::scaling::{Scaled, Values};
use super::solution::ConstrainedSolution;
use super::stage::{HORIZON, PrimalPoint, Stage, pushed_inside};
use crate::batch::run::Observer;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{add_scaled, largest};
use crate::status::Halt;
use crate::{Error, Iterate, Status};

const FIRST_BARRIER: f64 = 0.1;
/// Steps in a row that rounding may swallow, while the barrier goes on falling.
pub(super) const MOST_IDLE_STEPS: u32 = 8;
/// How often a feasible point with no step may have its filter and multipliers renewed.
const MOST_RENEWALS: u32 = 3;

pub(super) struct ConstrainedRun<'p, 'o> {
    pub tools: Tools<'p>,
    pub observer: Option<Observer<'o, f64>>,
    pub tolerance: f64,
    pub iterations: u64,
    pub max_iterations: u64,
}

impl<'p> Tools<'p> {
    pub fn new(problem: Scaled<'p>) -> Self {
        Self {
            problem,
            kkt: Kkt::default(),
            hessian: Columns::new(0),
        }
    }
}

/// The error behind a halt, in work that no budget can end.
fn failure(halt: Halt) -> Error {
    match halt {
        Halt::Failed(error) => error,
        _ => unreachable!("only the problem can fail here"),
    }
}

impl<'p> ConstrainedRun<'p, '_> {
    pub fn solve(&mut self, start: &[f64]) -> Result<ConstrainedSolution, Error> {
        let mut x = start.to_vec();
        loop {
            (x.iter_mut().zip(&self.tools.problem.bounds))
                .for_each(|(x, &it)| *x = pushed_inside(*x, it));
            let values = self.tools.problem.free_values(&x).map_err(failure)?;
            let Some(mut main) = self.start(&x, values.clone()).map_err(failure)? else {
                return Ok(self.solution(Status::NonFiniteStart, x, &values));
            };
            x = match self.descend(&mut main) {
                Ok(()) => main.x().to_vec(),
                Err(Halt::Finished(status)) => return self.finish(status, &main),
                Err(halt) => return Err(failure(halt)),
            };
            self.tools.problem.forget_scales();
        }
    }

    /// `None` if the values or slopes are not finite.
    fn start(&mut self, x: &[f64], mut values: Values) -> Result<Option<Phase>, Halt> {
        let problem = &mut self.tools.problem;
        let y = vec![0.0; values.constraints.len()];
        let slopes = values.are_finite().then(|| problem.slopes(x)).transpose()?;
        let Some(mut slopes) = slopes.filter(|slopes| slopes.are_finite()) else {
            return Ok(None);
        };
        self.tools.hessian = problem.hessian(x, 1.0, &y)?;
        problem.choose_scales(&mut values, &mut slopes, &self.tools.hessian);
        (self.tools.hessian).update(|_, _, entry| entry * problem.objective.factor);
        let v = x.to_vec();
        let (stage, point) = Stage::of(problem, self.tolerance, PrimalPoint { v, values });
        // A wall that stands for no limit at all would swamp the rest.
        let first = |gap: f64| (1e10 * FIRST_BARRIER / gap).min(1.0);
        let z = stage
            .walls
            .iter()
            .map(|it| first(it.gap(&point.v)))
            .collect();
        let state = PhaseState {
            point,
            slopes,
            y,
            z,
        };
        Ok(Some(Phase::new(stage, state, FIRST_BARRIER)))
    }

    /// Steps until something halts the run, or it must start again from there with other scales.
    fn descend(&mut self, main: &mut Phase) -> Result<(), Halt> {
        if self.iterations == 0 {
            self.report(main)?;
        }
        main.estimate_multipliers(&mut self.tools)?;
        let last_barrier = self.tolerance * self.tools.problem.objective.unit / 11.0;
        let first_value = main.state.point.values.objective;
        let mut renewals = 0;
        while !self.tools.problem.is_outgrown(&main.state.point.values) {
            let conditions = self.conditions(main);
            let is_feasible = conditions.is_feasible();
            let is_settled = is_feasible && conditions.is_stationary();
            if is_settled && conditions.is_complementary() {
                return Err(Halt::Finished(Status::Converged));
            }
            self.check_horizon(main, first_value)?;
            self.check_iterations()?;
            main.lower_barrier(last_barrier, is_settled || main.idle_steps > 0);
            if main.idle_steps <= MOST_IDLE_STEPS && main.step(&mut self.tools)? {
                self.count_step(main)?;
            } else if !is_feasible {
                self.restore(main)?;
            } else if renewals < MOST_RENEWALS {
                renewals += 1;
                main.renew(&mut self.tools)?;
            } else {
                return Err(Halt::Finished(Status::Stalled));
            }
        }
        self.tools.problem.check_budget()
    }

    pub fn conditions<'a>(&'a self, phase: &'a Phase) -> Conditions<'a, 'p> {
        Conditions {
            problem: &self.tools.problem,
            hessian: &self.tools.hessian,
            phase,
            tolerance: self.tolerance,
        }
    }

    /// Halts if the problem is unbounded. Only points that are feasible, next to their own size,
    /// show that.
    fn check_horizon(&self, main: &Phase, first_value: f64) -> Result<(), Halt> {
        let value = main.state.point.values.objective;
        let size = largest(main.x());
        let has_run_off = size > HORIZON || value < -HORIZON * first_value.abs().max(1.0);
        if has_run_off && value < first_value && self.conditions(main).is_nearly_feasible() {
            return Err(Halt::Finished(Status::Unbounded));
        } else if size > HORIZON * HORIZON {
            return Err(Halt::Finished(Status::Stalled));
        }
        Ok(())
    }

    pub fn check_iterations(&self) -> Result<(), Halt> {
        if self.iterations < self.max_iterations {
            Ok(())
        } else {
            Err(Halt::Finished(Status::OutOfBudget))
        }
    }

    pub fn count_step(&mut self, phase: &Phase) -> Result<(), Halt> {
        self.iterations += 1;
        self.report(phase)
    }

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
    fn report(&mut self, phase: &Phase) -> Result<(), Halt> {
        if self.observer.is_none() {
            return Ok(());
        }
        let state = &phase.state;
        let factor = self.tools.problem.objective.factor;
        let gradient: Vec<f64> = state.slopes.gradient.iter().map(|it| it / factor).collect();
        let iterate = Iterate {
            iteration: self.iterations,
            evaluations: self.tools.problem.evaluations,
            x: phase.x(),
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
            value: values.given.0,
            constraints: values.given.1.clone(),
            multipliers: vec![0.0; problem.limits.len()],
            bound_multipliers: vec![0.0; x.len()],
            violation: self.violation(values),
            x,
            status,
            iterations: self.iterations,
            evaluations: problem.evaluations,
            elapsed: Default::default(),
        }
    }

    fn finish(&mut self, status: Status, main: &Phase) -> Result<ConstrainedSolution, Error> {
        let mut solution = self.solution(status, main.x().to_vec(), &main.state.point.values);
        let problem = &mut self.tools.problem;
        let [of_constraints, mut of_bounds] = main.multipliers();
        if !main.stage.fixed.is_empty() {
            let mut slopes = problem.all_slopes(main.x()).map_err(failure)?;
            add_scaled(
                &mut slopes.gradient,
                1.0,
                &slopes.jacobian.transposed_times(&of_constraints),
            );
            (main.stage.fixed.iter()).for_each(|&it| of_bounds[it] = -slopes.gradient[it]);
        }
        let factor = problem.objective.factor;
        let pairs = of_constraints.iter().zip(&problem.scales);
        solution.multipliers = pairs
            .map(|(it, scale)| it * scale.factor / factor)
            .collect();
        solution.bound_multipliers = of_bounds.iter().map(|it| it / factor).collect();
        Ok(solution)
    }
}

//! The loop of the interior-point method.

use super::endgame::Endgame;
use super::kkt::Kkt;
use super::optimality::Conditions;
use super::phase::{Phase, PhaseState, Tools};
use super::scaling::Scaled;
use super::solution::ConstrainedSolution;
use super::stage::HORIZON;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::largest;
use crate::settings::Observer;
use crate::status::Halt;
use crate::{Error, Status};

/// Steps in a row that rounding may swallow, while the barrier goes on falling.
pub(super) const MOST_IDLE_STEPS: u32 = 8;
/// How often a feasible point with no step may have its filter and multipliers renewed.
const MOST_RENEWALS: u32 = 3;
/// How often a run may start again, when its units have turned out wrong.
const MOST_RESTARTS: u32 = 8;
/// A slope this steep shows that f has been scaled up too far.
const OUTGROWN: f64 = 1e5;
/// The equalities are relaxed by this share of the barrier, up to the most.
const RELAXATION_SHARE: f64 = 1e-5;
const MOST_RELAXATION: f64 = 1e-8;

pub(super) struct ConstrainedRun<'p, 'o> {
    pub tools: Tools<'p>,
    pub observer: Option<&'p mut Observer<'o, f64>>,
    pub tolerance: f64,
    pub iterations: u64,
    pub max_iterations: u64,
}

impl<'p> Tools<'p> {
    pub fn new(problem: Scaled<'p>, kkt: Kkt) -> Self {
        Self {
            problem,
            kkt,
            hessian: Columns::new(0),
        }
    }
}

/// The error behind a halt, in work that no budget can end.
pub(super) fn failure(halt: Halt) -> Error {
    match halt {
        Halt::Failed(error) => error,
        _ => unreachable!("only the problem can fail here"),
    }
}

impl<'p> ConstrainedRun<'p, '_> {
    pub fn solve(
        &mut self,
        start: &[f64],
        earlier: Option<&ConstrainedSolution>,
    ) -> Result<ConstrainedSolution, Error> {
        if let Some(earlier) = earlier
            && let Some(solution) = self.solve_warm(start, earlier)?
        {
            return Ok(solution);
        }
        let (mut x, mut restarts, mut has_failed) = (start.to_vec(), 0, false);
        loop {
            let mut main = match self.tools.begin(&x).map_err(failure)? {
                Ok(main) => main,
                Err(bad) => {
                    return Ok(self.refusal(*bad));
                }
            };
            restarts += 1;
            match self.descend(&mut main, restarts <= MOST_RESTARTS) {
                Ok(()) => {}
                Err(Halt::Finished(Status::Stalled | Status::Infeasible))
                    if !has_failed && self.is_too_coarse(&main) =>
                {
                    has_failed = true
                }
                Err(Halt::Finished(status)) => return self.finish(status, &main),
                Err(halt) => return Err(failure(halt)),
            }
            x = self.tools.problem.given(main.x());
        }
    }

    /// Whether f or a variable has turned out to be in no small units, but only small at the start.
    fn has_outgrown_its_units(&self, main: &Phase) -> bool {
        let problem = &self.tools.problem;
        let mut variables = main.x().iter().zip(&problem.units);
        (problem.weight > 1.0 && largest(&main.state.slopes.gradient) > OUTGROWN)
            || variables.any(|(x, &unit)| unit < 1.0 && x.abs() > OUTGROWN * OUTGROWN)
    }

    /// Whether some constraint is violated, but by too little to show in the method's units.
    fn is_too_coarse(&self, main: &Phase) -> bool {
        let conditions = self.conditions(main, self.tolerance);
        !conditions.is_feasible() && conditions.violation() < 1e-5
    }

    /// Steps until something halts the run, or if it `may_restart`, until it needs other units.
    pub fn descend(&mut self, main: &mut Phase, may_restart: bool) -> Result<(), Halt> {
        if self.iterations == 0 {
            self.report(main)?;
        }
        if largest(&main.state.y) == 0.0 {
            main.estimate_multipliers(&mut self.tools)?;
        }
        let (mut ending, mut renewals) = (Endgame::from(main), 0);
        loop {
            let headway = ending.note(&self.conditions(main, self.tolerance));
            if headway.is_ripe && self.examine(main, &mut ending, false)? {
                continue;
            } else if may_restart && self.has_outgrown_its_units(main) {
                return self.tools.problem.check_budget();
            }
            self.check_horizon(main, ending.first_value)?;
            self.check_iterations()?;
            self.adapt_barrier(main, headway);
            let PhaseState { point, slopes, .. } = &main.state;
            (main.stage).relax(
                &point.v,
                slopes,
                (RELAXATION_SHARE * main.barrier).min(MOST_RELAXATION),
            );
            if main.idle_steps <= MOST_IDLE_STEPS && main.step(&mut self.tools)? {
                self.count_step(main)?;
            } else if !headway.is_feasible {
                self.restore(main)?;
            } else if self.examine(main, &mut ending, true)? {
                continue;
            } else if renewals < MOST_RENEWALS {
                renewals += 1;
                main.renew(&mut self.tools)?;
            } else {
                return Err(Halt::Finished(Status::Stalled));
            }
        }
    }

    pub fn conditions<'a>(&'a self, phase: &'a Phase, tolerance: f64) -> Conditions<'a, 'p> {
        Conditions {
            problem: &self.tools.problem,
            hessian: &self.tools.hessian,
            phase,
            tolerance,
        }
    }

    /// Halts if the problem is unbounded. Only points that are feasible, next to their own size,
    /// show that.
    fn check_horizon(&self, main: &Phase, first_value: f64) -> Result<(), Halt> {
        let value = main.state.point.values.objective;
        let first_value = first_value * self.tools.problem.weight;
        let size = largest(main.x());
        let has_run_off = size > HORIZON || value < -HORIZON * first_value.abs().max(1.0);
        if has_run_off
            && value < first_value
            && self.conditions(main, self.tolerance).is_nearly_feasible()
        {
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
}

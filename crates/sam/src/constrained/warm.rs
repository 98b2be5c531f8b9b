//! Beginning from the multipliers and the barrier of an earlier run.
//!
//! That run ended hard against its walls, from where no step could turn if the problem has changed. So
//! the walls get room, in step with how far the old answer now is from one.

use super::phase::{FIRST_BARRIER, Phase, PhaseState, Tools};
use super::run::{ConstrainedRun, failure};
use super::scaling::Scaled;
use super::solution::ConstrainedSolution;
use super::stage::{PrimalPoint, Stage};
use crate::linalg::sparse::Columns;
use crate::linalg::vector::largest;
use crate::status::Halt;
use crate::{Error, Status};

/// The walls get the room of a barrier that is this share of the largest error in the conditions for a minimum.
const ROOM_SHARE: f64 = 1e-4;
/// The barrier itself stays far lower, so that the first steps already aim at the answer.
const BARRIER_SHARE: f64 = 1e-5;
/// A warm run is stuck against its walls if after so many steps its error is above this share of the first,
const TRIAL_STEPS: u64 = 4;
const TRIAL_GAIN: f64 = 0.5;
/// or if it takes more steps than this and than the first cold run.
const LEAST_PATIENCE: u64 = 15;
/// A start on a bound is first looked at this far inside it, as a share of its unit.
const LEAST_GAP: f64 = 1e-12;

/// The scales with which a run began, and the barrier with which it ended.
#[derive(Clone, Debug)]
pub(super) struct FirstScales {
    units: Vec<f64>,
    weight: f64,
    factors: Vec<f64>,
    barrier: f64,
    /// How many steps a warm run may take before it begins afresh.
    pub patience: u64,
}

impl FirstScales {
    pub fn of(problem: &Scaled, barrier: f64, steps: u64) -> Self {
        Self {
            patience: steps.max(LEAST_PATIENCE),
            units: problem.units.clone(),
            weight: problem.first_weight,
            factors: problem.factors.clone(),
            barrier: barrier * (problem.first_weight / problem.weight),
        }
    }
}

impl Stage {
    /// Moves each variable until its gap from each wall is at least `least(wall)`, or a quarter of the room.
    fn make_room(&self, v: &mut [f64], least: impl Fn(usize) -> f64) {
        for (index, wall) in self.walls.iter().enumerate() {
            // The two walls of a variable are next to each other.
            let mut neighbours = self.walls[index.saturating_sub(1)..].iter().take(3);
            let other = neighbours.find(|it| it.variable == wall.variable && it.sign != wall.sign);
            let room = other.map_or(f64::INFINITY, |it| (it.limit - wall.limit).abs());
            let gap = least(index).max(4.0 * wall.least_gap()).min(0.25 * room);
            if wall.gap(v) < gap {
                v[wall.variable] = wall.limit + wall.sign * gap;
            }
        }
    }
}

impl ConstrainedRun<'_, '_> {
    /// `None` if the run must begin afresh: old multipliers must never be the reason that it fails.
    pub fn solve_warm(
        &mut self,
        start: &[f64],
        earlier: &ConstrainedSolution,
    ) -> Result<Option<ConstrainedSolution>, Error> {
        let Some(scales) = earlier.scales.as_ref().filter(|_| earlier.converged()) else {
            return Ok(None);
        };
        let Some(mut main) = self
            .tools
            .begin_warm(start, earlier, scales)
            .map_err(failure)?
        else {
            return Ok(None);
        };
        let (budget, first_error) = (self.max_iterations, main.error(0.0));
        let mut end = Ok(());
        for steps in [TRIAL_STEPS, scales.patience] {
            self.max_iterations = budget.min(steps);
            end = self.descend(&mut main, true);
            self.max_iterations = budget;
            let is_cut_short = matches!(end, Err(Halt::Finished(Status::OutOfBudget)))
                && (steps..budget).contains(&self.iterations);
            if !is_cut_short {
                break;
            } else if steps == scales.patience || main.error(0.0) > TRIAL_GAIN * first_error {
                return Ok(None);
            }
        }
        match end {
            Ok(())
            | Err(Halt::Finished(Status::Stalled | Status::Infeasible | Status::Unbounded)) => {
                Ok(None)
            }
            Err(Halt::Finished(status)) => self.finish(status, &main).map(Some),
            Err(halt) => Err(failure(halt)),
        }
    }
}

impl Tools<'_> {
    /// `None` if the problem is not finite at the start.
    fn begin_warm(
        &mut self,
        start: &[f64],
        earlier: &ConstrainedSolution,
        scales: &FirstScales,
    ) -> Result<Option<Phase>, Halt> {
        let (problem, n) = (&mut self.problem, start.len());
        problem.set_scales(scales.units.clone(), scales.weight, scales.factors.clone());
        let scaled = |at: usize| {
            (start[at] / problem.units[at]).clamp(problem.bounds[at][0], problem.bounds[at][1])
        };
        let (stage, mut v) = (Stage::of(problem), (0..n).map(scaled).collect::<Vec<f64>>());
        v.resize(n + stage.extras.len(), 0.0);
        let pairs = earlier.multipliers.iter().zip(&problem.factors);
        let y: Vec<f64> = pairs
            .map(|(it, factor)| it * problem.weight / factor)
            .collect();
        let pressure = |at: usize| match at.checked_sub(n) {
            None => earlier.bound_multipliers[at] * problem.weight * problem.units[at],
            Some(extra) => y[stage.extras[extra].row],
        };
        let z: Vec<f64> = (stage.walls.iter())
            .map(|it| (-it.sign * pressure(it.variable)).max(0.0))
            .collect();

        let Some(state) = self.state_at(&stage, v, [&y, &z], |_| LEAST_GAP)? else {
            return Ok(None);
        };
        let phase = Phase::new(stage, state, scales.barrier);
        let errors = phase.errors(&phase.state, 0.0);
        let error = largest(&errors.residuals)
            .max(largest(&errors.stationarity))
            .max(largest(&errors.centring));
        let room = (ROOM_SHARE * error).max(scales.barrier).min(FIRST_BARRIER);
        let Phase { stage, state, .. } = phase;
        let least = |wall: usize| (room / z[wall]).min(room.sqrt());
        let Some(mut state) = self.state_at(&stage, state.point.v, [&y, &z], least)? else {
            return Ok(None);
        };
        for (z, wall) in state.z.iter_mut().zip(&stage.walls) {
            *z = z.max(room / wall.gap(&state.point.v));
        }
        self.hessian = Columns::of_entries([n; 2], std::iter::empty());
        Ok(Some(Phase::new(
            stage,
            state,
            scales.barrier.max(BARRIER_SHARE * room),
        )))
    }

    /// The iterate near v whose gaps are at least these, with each slack as near its constraint as that allows.
    fn state_at(
        &mut self,
        stage: &Stage,
        mut v: Vec<f64>,
        [y, z]: [&[f64]; 2],
        least: impl Fn(usize) -> f64,
    ) -> Result<Option<PhaseState>, Halt> {
        let n = stage.variables;
        stage.make_room(&mut v, &least);
        let values = self.problem.free_values(&v[..n])?;
        if !values.are_finite() {
            return Ok(None);
        }
        (v[n..].iter_mut().zip(&stage.extras))
            .for_each(|(slack, it)| *slack = values.constraints[it.row]);
        stage.make_room(&mut v, &least);
        let (slopes, y, z) = (self.problem.slopes(&v[..n])?, y.to_vec(), z.to_vec());
        Ok(slopes.are_finite().then_some(PhaseState {
            point: PrimalPoint { v, values },
            slopes,
            y,
            z,
        }))
    }
}

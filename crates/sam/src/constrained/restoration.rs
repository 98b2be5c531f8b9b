//! The search for a less infeasible point, when the line search has found nothing.
//!
//! It is the same method on another stage. Each equality gets two positive extras, one to make up a
//! shortfall and one to take off an excess, and their sum is what is minimized.

use super::phase::{Phase, PhaseState, Tools, WILD_MULTIPLIER};
use super::run::{ConstrainedRun, MOST_IDLE_STEPS};
use super::stage::{Anchor, Extra, PrimalPoint};
use crate::Status;
use crate::linalg::vector::{add_scaled, largest, minus, scattered};
use crate::status::Halt;

/// The weight of the violation.
const PENALTY: f64 = 1e3;
/// The search ends at this share of the violation that it began with.
const ENOUGH: f64 = 0.9;
/// The violation may be stationary and not least, as at the centre of a circle. So before a problem is
/// called infeasible, the search starts again from this far away, as a share of each variable's size.
const NUDGES: [f64; 2] = [1e-3, 0.1];

/// Sets the extras that close each equality, at the least cost with their barriers.
fn close_equalities(main: &Phase, point: &mut PrimalPoint, barrier: f64) {
    point.v.truncate(main.state.point.v.len());
    let half = 0.5 * barrier / PENALTY;
    for residual in main.stage.residuals(point) {
        // The smaller of the two, in a form that does not cancel.
        let lesser = half + half * half / ((0.5 * residual).hypot(half) + 0.5 * residual.abs());
        (point.v).extend([-residual, residual].map(|needed| lesser + needed.max(0.0)));
    }
}

/// The phase that looks for a feasible point near a state of the main one.
fn begin(main: &Phase, mut state: PhaseState) -> Phase {
    let mut stage = main.stage.clone();
    let own = state.point.v.len();
    let barrier = main.barrier.max(largest(&stage.residuals(&state.point)));
    stage.anchor = Some(Anchor {
        v: state.point.v.clone(),
        penalty: PENALTY,
    });
    close_equalities(main, &mut state.point, barrier);
    state.y.fill(0.0);
    state.z.iter_mut().for_each(|z| *z = z.min(PENALTY));
    for (index, variable) in (own..state.point.v.len()).enumerate() {
        let row = index / 2;
        let sign = [1.0, -1.0][index % 2];
        stage.extras.push(Extra { row, sign });
        stage.enclose(variable, [0.0, f64::INFINITY]);
        state.z.push(barrier / state.point.v[variable]);
    }
    Phase::new(stage, state, barrier)
}

/// Moves the main phase to the point of the search, with multipliers to suit.
fn hand_back(main: &mut Phase, search: &PhaseState) {
    let v = search.point.v[..main.state.point.v.len()].to_vec();
    let (changes, share) = main.wall_step(&minus(&v, &main.state.point.v));
    let state = &mut main.state;
    add_scaled(&mut state.z, share, &changes);
    if !largest(&state.z).le(&WILD_MULTIPLIER) {
        state.z.fill(1.0);
    }
    state.y.fill(0.0);
    let values = search.point.values.clone();
    (state.point, state.slopes) = (PrimalPoint { v, values }, search.slopes.clone());
    main.forget_steps();
}

/// The state of the main phase with x moved a little, if it can be evaluated there.
fn nudged(main: &Phase, tools: &mut Tools, distance: f64) -> Result<Option<PhaseState>, Halt> {
    let x = main.x();
    let mut step = vec![0.0; main.state.point.v.len()];
    for ((step, x), share) in step.iter_mut().zip(x).zip(scattered(distance.to_bits())) {
        *step = distance * share * x.abs().max(1.0);
    }
    main.stage.fixed.iter().for_each(|&it| step[it] = 0.0);
    for wall in &main.stage.walls {
        let toward = -wall.sign * step[wall.variable];
        step[wall.variable] = -wall.sign * toward.min(0.5 * wall.gap(&main.state.point.v));
    }
    let Some(point) = main.trial(tools, &step, 1.0)? else {
        return Ok(None);
    };
    let slopes = tools.problem.slopes(&point.v[..x.len()])?;
    Ok(slopes.are_finite().then(|| PhaseState {
        point,
        slopes,
        ..main.state.clone()
    }))
}

/// How a search ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Restored,
    Stationary,
    Stuck,
}

impl ConstrainedRun<'_, '_> {
    /// Leaves the main phase at a point that its filter accepts, or else ends the run.
    pub fn restore(&mut self, main: &mut Phase) -> Result<(), Halt> {
        let standing = main.standing(&main.state.point);
        main.filter.bar(standing);
        let goal = ENOUGH * standing.violation;
        let mut ending = self.search_from(main, main.state.clone(), goal)?;
        for distance in NUDGES {
            if ending != Ending::Restored
                && let Some(start) = nudged(main, &mut self.tools, distance)?
            {
                let before = main.state.clone();
                let first = ending;
                ending = self.search_from(main, start, goal)?;
                if ending == Ending::Stuck {
                    (main.state, ending) = (before, first);
                }
            }
        }
        match ending {
            Ending::Restored => Ok(()),
            Ending::Stationary => Err(Halt::Finished(Status::Infeasible)),
            Ending::Stuck => Err(Halt::Finished(Status::Stalled)),
        }
    }

    /// However it ends, the main phase has its last point.
    fn search_from(
        &mut self,
        main: &mut Phase,
        start: PhaseState,
        goal: f64,
    ) -> Result<Ending, Halt> {
        let mut search = begin(main, start);
        let ending = self.follow(main, &mut search, goal);
        hand_back(main, &search.state);
        ending
    }

    fn follow(&mut self, main: &mut Phase, search: &mut Phase, goal: f64) -> Result<Ending, Halt> {
        let mut was_reset = false;
        loop {
            self.check_iterations()?;
            let least = match self.tolerance / 11.0 {
                last if search.barrier > last => last,
                _ => 0.01 * search.barrier,
            };
            search.lower_barrier(least, search.idle_steps > 0);
            let has_moved = search.step(&mut self.tools)?;
            if !has_moved && !std::mem::replace(&mut was_reset, true) {
                // Its own equalities can always be met.
                close_equalities(main, &mut search.state.point, search.barrier);
                search.filter.clear();
                search.forget_steps();
                continue;
            }
            if has_moved {
                was_reset = false;
                self.count_step(search)?;
            }
            let standing = main.standing(&search.state.point);
            if standing.violation <= goal && main.filter.admits(standing) {
                return Ok(Ending::Restored);
            }
            let error = search.error(search.barrier).max(search.barrier);
            let has_ended = !has_moved || search.idle_steps > MOST_IDLE_STEPS;
            if error <= self.tolerance || has_ended {
                if self
                    .conditions(search, self.tolerance)
                    .is_roughly_feasible()
                {
                    main.filter.clear();
                    return Ok(Ending::Restored);
                }
                let is_stationary = error <= self.tolerance.sqrt();
                return Ok(if is_stationary {
                    Ending::Stationary
                } else {
                    Ending::Stuck
                });
            }
        }
    }
}

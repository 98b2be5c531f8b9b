//! The line search: backtracking until the filter accepts a point.

use super::filter::{Origin, Verdict};
use super::phase::{Errors, NewtonStep, Phase, PhaseState, Tools};
use super::watchdog::Course;
use crate::linalg::vector::dot;
use crate::status::Halt;

/// The most steps in a row that are judged by the optimality errors alone, where the filter accepts
/// nothing.
const MOST_UNFILTERED: u32 = 10;

impl Phase {
    /// Moves to a better iterate, or says that it found none.
    pub fn step(&mut self, tools: &mut Tools) -> Result<bool, Halt> {
        let (direction, is_retry) = match self.watch(tools)? {
            Course::Moved => return Ok(true),
            Course::Stuck => return Ok(false),
            Course::Search(direction) => (direction, false),
            Course::Retry(direction) => (direction, true),
        };
        let origin = self.origin(&direction);
        let is_idle = self.is_swallowed(&direction.v, 1.0) && origin.standing.violation <= 1e-4;
        self.idle_steps = if is_idle { self.idle_steps + 1 } else { 0 };
        let next = if is_idle {
            // Only the multipliers can still improve.
            self.longest_step(tools, &direction, self.room(&direction.v))?
        } else if let Some(next) = self.search(tools, origin, &direction, is_retry)? {
            self.unfiltered_steps = 0;
            Some(next)
        } else {
            self.filter.bar(origin.standing);
            self.step_by_errors(tools, &direction)?
        };
        Ok(next.map(|next| self.state = next).is_some())
    }

    pub fn origin(&self, direction: &NewtonStep) -> Origin {
        Origin {
            standing: self.standing(&self.state.point),
            slope: dot(&self.merit_gradient(), &direction.v),
        }
    }

    /// Whether a step is within the rounding of every variable.
    fn is_swallowed(&self, step: &[f64], length: f64) -> bool {
        let mut pairs = step.iter().zip(&self.state.point.v);
        pairs.all(|(step, v)| (length * step).abs() <= 10.0 * f64::EPSILON * v.abs().max(1e-8))
    }

    pub fn longest_step(
        &self,
        tools: &mut Tools,
        direction: &NewtonStep,
        length: f64,
    ) -> Result<Option<PhaseState>, Halt> {
        match self.trial(tools, &direction.v, length)? {
            Some(point) => self.arrival(tools, point, direction, length),
            None => Ok(None),
        }
    }

    /// The filter line search. If `is_retry`, the longest step is known to fail.
    fn search(
        &mut self,
        tools: &mut Tools,
        origin: Origin,
        direction: &NewtonStep,
        is_retry: bool,
    ) -> Result<Option<PhaseState>, Halt> {
        let longest = self.room(&direction.v);
        let least = self.filter.least_length(origin);
        let mut length = if is_retry { 0.5 * longest } else { longest };
        let mut was_blocked = false;
        while length == longest || (length > least && !self.is_swallowed(&direction.v, length)) {
            if let Some(point) = self.trial(tools, &direction.v, length)? {
                let standing = self.standing(&point);
                let verdict = self.filter.judge(origin, standing, length);
                let may_bend = length == longest && standing.violation >= origin.standing.violation;
                let next = match verdict {
                    Verdict::Accepted => self.arrival(tools, point, direction, length)?,
                    _ if may_bend => self.corrected(tools, origin, point, length)?,
                    _ => None,
                };
                if let Some(next) = next {
                    let standing = self.standing(&next.point);
                    self.filter.note_step(origin, standing, length, was_blocked);
                    self.watchdog.note_search(length < longest);
                    return Ok(Some(next));
                }
                was_blocked = verdict == Verdict::Filtered;
            }
            length *= 0.5;
            if length == 0.0 {
                break;
            }
        }
        Ok(None)
    }

    /// Near a solution, rounding or an old corner can hide progress that the errors still show.
    fn step_by_errors(
        &mut self,
        tools: &mut Tools,
        direction: &NewtonStep,
    ) -> Result<Option<PhaseState>, Halt> {
        self.unfiltered_steps += 1;
        if self.unfiltered_steps > MOST_UNFILTERED {
            return Ok(None);
        }
        let total = |state: &PhaseState| {
            let Errors {
                stationarity,
                residuals,
                centring,
            } = self.errors(state, self.barrier);
            let all = stationarity.into_iter().chain(residuals).chain(centring);
            all.map(f64::abs).sum::<f64>()
        };
        let length = self.room(&direction.v).min(self.wall_step(&direction.v).1);
        let next = self.longest_step(tools, direction, length)?;
        Ok(next.filter(|next| total(next) <= 0.9999 * total(&self.state)))
    }
}

//! Taking a few full steps on trust, when the line search keeps cutting them short.
//!
//! They may have to pass through worse points to reach a better one. If they reach none, the run goes
//! back to where it was (Chamberlain and others, 1982), and if that is infeasible on to restoration.

use super::filter::{Origin, Verdict};
use super::phase::{NewtonStep, Phase, PhaseState, Tools};
use crate::status::Halt;

/// The watchdog starts after this many shortened steps in a row.
const PATIENCE: u32 = 10;
const MOST_TRUSTED_STEPS: u32 = 3;

#[derive(Default)]
pub(super) struct Watchdog {
    short_steps: u32,
    mark: Option<Mark>,
}

/// The iterate to go back to, and what a point must beat.
struct Mark {
    state: PhaseState,
    direction: NewtonStep,
    origin: Origin,
    length: f64,
    steps: u32,
}

/// What is left to do for a step.
pub(super) enum Course {
    Moved,
    Stuck,
    Search(NewtonStep),
    /// A search from the mark, whose full step has failed.
    Retry(NewtonStep),
}

impl Watchdog {
    pub fn note_search(&mut self, was_cut_short: bool) {
        self.short_steps = if was_cut_short {
            self.short_steps + 1
        } else {
            0
        };
    }
}

impl Phase {
    /// Finds the direction, and takes the full step along it if that is due.
    pub fn watch(&mut self, tools: &mut Tools) -> Result<Course, Halt> {
        let direction = self.direction(tools)?;
        let mut mark = match (self.watchdog.mark.take(), &direction) {
            (Some(mark), _) => mark,
            (None, Some(direction)) if self.watchdog.short_steps >= PATIENCE => Mark {
                state: self.state.clone(),
                direction: direction.clone(),
                origin: self.origin(direction),
                length: self.room(&direction.v),
                steps: 0,
            },
            _ => return Ok(direction.map_or(Course::Stuck, Course::Search)),
        };
        self.watchdog.short_steps = 0;
        let full = direction.map(|it| self.longest_step(tools, &it, self.room(&it.v)));
        if let Some(next) = full.transpose()?.flatten() {
            let standing = self.standing(&next.point);
            if self.filter.judge(mark.origin, standing, mark.length) == Verdict::Accepted {
                self.filter
                    .note_step(mark.origin, standing, mark.length, false);
                self.state = next;
                return Ok(Course::Moved);
            } else if mark.steps < MOST_TRUSTED_STEPS {
                mark.steps += 1;
                (self.state, self.watchdog.mark) = (next, Some(mark));
                return Ok(Course::Moved);
            }
        }
        self.state = mark.state;
        Ok(
            match self.filter.is_slight(mark.origin.standing) || self.stage.anchor.is_some() {
                true => Course::Retry(mark.direction),
                // Short steps would take for ever to reach the constraints.
                false => Course::Stuck,
            },
        )
    }
}

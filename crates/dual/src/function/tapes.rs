//! Finding the tape that is right for a point: replaying those that are kept, or recording anew.

use std::sync::Arc;

use super::Planning;
use crate::kernel::loops::same_bits;
use crate::plan;
use crate::primitive::Tally;
use crate::sweep::memory::{Memory, Plane};
use crate::sweep::{Forward, Halt};
use crate::tape::program::Program;
use crate::tape::recorder::{record, with_recording};
use crate::tape::recording::Recording;
use crate::{Array, Error, Precision, Var};

/// A closure from inputs and data to outputs.
pub(super) type Closure<'a> = Arc<dyn Fn(Array, Array) -> Vec<Var> + Send + Sync + 'a>;

/// Enough for both sides of a branch at two batch sizes.
const TAPES_KEPT: usize = 4;
/// Planning a tape costs about as much as this many sweeps of it.
const SWEEPS_BEFORE_PLANNING: u32 = 64;
/// Below this many instructions a plan has nothing to gain.
const LEAST_WORTH_PLANNING: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub recording_limit: usize,
    pub planning: Planning,
    pub keeps_locations: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            recording_limit: 1 << 31,
            planning: Planning::Automatic,
            keeps_locations: false,
        }
    }
}

struct Tape {
    recorded: Program,
    planned: Option<Program>,
    sweeps: u32,
    may_plan: bool,
}

impl Tape {
    fn program(&self) -> &Program {
        self.planned.as_ref().unwrap_or(&self.recorded)
    }

    fn is_due(&self, planning: Planning) -> bool {
        self.may_plan
            && match planning {
                Planning::Automatic => {
                    self.sweeps >= SWEEPS_BEFORE_PLANNING
                        && self.recorded.instructions.len() >= LEAST_WORTH_PLANNING
                }
                Planning::Eager => true,
                Planning::Never => false,
            }
    }
}

/// What the memory holds for the first tape. A flag is cleared before the work that it vouches
/// for, so that an error or a panic leaves nothing stale.
#[derive(Clone, Copy, Default)]
pub(super) struct Valid {
    constants: bool,
    pub data: bool,
    /// The tangents of slots that no sweep writes are zero.
    resting_tangents: bool,
    pub values: bool,
    pub gradient: bool,
    /// It is known whether the path is thin at this point.
    pub site: bool,
    /// Whether the first and the second derivatives here agree with the neighbours' values.
    pub matches_values: [Option<bool>; 2],
}

/// The tapes of one closure, the most recently used first, and the memory that they share.
pub(super) struct Tapes<'a, T> {
    pub closure: Closure<'a>,
    pub settings: Settings,
    pub recordings: u64,
    pub valid: Valid,
    tapes: Vec<Tape>,
    memory: Memory<T>,
    is_guarded: bool,
}

impl<'a, T: Precision> Tapes<'a, T> {
    pub fn new(closure: Closure<'a>, settings: Settings) -> Self {
        Self {
            closure,
            settings,
            recordings: 0,
            valid: Valid::default(),
            tapes: Vec::new(),
            memory: Memory::default(),
            is_guarded: true,
        }
    }

    pub fn forget(&mut self) {
        self.tapes.clear();
        self.valid = Valid::default();
    }

    /// The current tape as it was recorded.
    pub fn recorded(&self) -> &Program {
        &self.tapes[0].recorded
    }

    /// The current tape as it runs.
    pub fn fastest(&self) -> &Program {
        self.tapes[0].program()
    }

    /// The ties at the current point.
    pub fn tally(&self) -> Tally {
        self.memory.tally()
    }

    /// From now on runs this path at every point, whatever its guards say.
    pub fn hold_to(&mut self, path: &Program) {
        self.forget();
        self.tapes.push(Tape {
            recorded: path.clone(),
            planned: None,
            sweeps: 0,
            may_plan: false,
        });
        self.is_guarded = false;
    }

    /// The current tape at its fastest, and its memory, for `sweeps` more sweeps.
    pub fn current(&mut self, sweeps: u32) -> (&Program, &mut Memory<T>) {
        let tape = &mut self.tapes[0];
        tape.sweeps = tape.sweeps.saturating_add(sweeps);
        (tape.program(), &mut self.memory)
    }

    /// Makes current a tape that is right at `x`, with its values computed, and its tangents too
    /// if there is a `direction`.
    pub fn go_to(&mut self, x: &[T], data: &[T], direction: Option<&[T]>) -> Result<(), Error> {
        let cached = self.valid.values
            && !self.tapes[0].is_due(self.settings.planning)
            && same_bits(
                x,
                &self.memory.plane(Plane::Value)[..self.recorded().inputs],
            );
        if !cached {
            (self.valid.values, self.valid.gradient) = (false, false);
            (self.valid.site, self.valid.matches_values) = (false, [None; 2]);
            if self.replay(x, data, direction)? {
                return Ok(());
            }
            self.record(x, data)?;
        }
        if let Some(direction) = direction {
            self.seed_tangents(direction);
            let (program, memory) = self.current(1);
            T::sweep_forward(program, memory.planes(), Forward::TANGENT)
                .map_err(Halt::into_error)?;
        }
        Ok(())
    }

    /// Tries the kept tapes in turn, and says whether one passed its guards.
    fn replay(&mut self, x: &[T], data: &[T], direction: Option<&[T]>) -> Result<bool, Error> {
        let mut tried = 0;
        for index in 0..self.tapes.len() {
            let recorded = &self.tapes[index].recorded;
            if (recorded.inputs, recorded.data.len()) != (x.len(), data.len()) {
                continue;
            }
            if index > 0 {
                self.valid = Valid::default();
                self.tapes[..=index].rotate_right(1);
            }
            tried += 1;
            match self.replay_first(x, data, direction) {
                Ok(()) => {
                    self.valid.values = true;
                    self.tapes[1..tried].reverse();
                    self.current(1);
                    return Ok(true);
                }
                Err(Halt::Guard) => {}
                Err(Halt::Error(error)) => return Err(*error),
            }
        }
        // Each failed tape was moved to the front: put them back in order of use.
        self.valid = Valid::default();
        self.tapes[..tried].reverse();
        Ok(false)
    }

    fn replay_first(&mut self, x: &[T], data: &[T], direction: Option<&[T]>) -> Result<(), Halt> {
        let tape = &mut self.tapes[0];
        if tape.is_due(self.settings.planning) {
            self.valid = Valid::default();
            (tape.planned, tape.may_plan) = (plan::plan(&tape.recorded), false);
        }
        if !self.valid.constants {
            self.memory.load(tape.program());
            self.valid.constants = true;
        }
        if !self.valid.data {
            self.memory.set_data(tape.program(), data);
            self.valid.data = true;
        }
        self.memory.set_inputs(x);
        if let Some(direction) = direction {
            self.seed_tangents(direction);
        }
        let sweep = Forward {
            value: true,
            tangent: direction.is_some(),
            guarded: self.is_guarded,
        };
        T::sweep_forward(self.tapes[0].program(), self.memory.planes(), sweep)
    }

    fn seed_tangents(&mut self, direction: &[T]) {
        if !self.valid.resting_tangents {
            let slots = self.tapes[0].program().slots;
            self.memory.reserve(Plane::Tangent, slots);
            self.memory.plane_mut(Plane::Tangent)[..slots].fill(T::zero());
            self.valid.resting_tangents = true;
        }
        self.memory.plane_mut(Plane::Tangent)[..direction.len()].copy_from_slice(direction);
    }

    /// Runs the closure. The new tape is trusted at its own point, where it computed the values.
    fn record(&mut self, x: &[T], data: &[T]) -> Result<(), Error> {
        self.recordings += 1;
        let memory = std::mem::take(&mut self.memory);
        let mut recording = Recording::new(memory, x, data, self.settings.recording_limit)?;
        recording.program.locations = self.settings.keeps_locations.then(Vec::new);
        let (inputs, data) = Array::arguments(&recording);
        let recording = record(recording, || {
            let outputs = (self.closure)(inputs, data);
            with_recording(|recording| {
                recording.program.outputs = outputs
                    .iter()
                    .map(|&output| recording.slot_of(output))
                    .collect::<Result<_, _>>()?;
                Ok(())
            });
        });
        if let Some(error) = recording.failure {
            return Err(error);
        }
        self.memory = T::restore(recording.memory).expect("a recording keeps its precision");
        self.tapes.truncate(TAPES_KEPT - 1);
        self.tapes.insert(
            0,
            Tape {
                recorded: recording.program,
                planned: None,
                sweeps: 0,
                may_plan: true,
            },
        );
        self.valid = Valid {
            constants: true,
            data: true,
            values: true,
            ..Valid::default()
        };
        Ok(())
    }
}

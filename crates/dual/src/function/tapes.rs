//! Finding the tape that is right for a point: replaying those that are kept, or recording anew.

use std::sync::Arc;

use super::compiled::{Goal, Progress};
use super::runner::{Arguments, Vector};
use super::tape::{Tape, Tier};
use super::{Planning, Precision};
use crate::interpret::{Extent, Halt, Machine, Stream};
use crate::ir::{Allowance, Recording};
use crate::kernel::loops::same_bits;
use crate::math::Error;
use crate::op::Tally;
use crate::optimize::reroll::ElidedLoops;
use crate::trace::current::{record, with_recorder};
use crate::trace::recorder::{Recorder, Trace};
use crate::trace::{Array, Var};

/// A closure from inputs and data to outputs.
pub(super) type Closure<'a> = Arc<dyn Fn(Array, Array) -> Vec<Var> + Send + Sync + 'a>;

/// A user's closure of inputs and data. Boxed, so that the code around it is compiled only once.
pub(super) type Boxed<'a, Output> = Box<dyn Fn(&[Var], &[Var]) -> Output + Send + Sync + 'a>;

/// Enough for both sides of a branch at two batch sizes.
const TAPES_KEPT: usize = 4;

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

/// The tapes of one closure, the most recently used first, and the memory that they share.
pub(super) struct Tapes<'a, T> {
    pub closure: Closure<'a>,
    pub settings: Settings,
    pub recordings: u64,
    /// Whether a recording may leave out the trips of very long loops. It stops once some call has
    /// needed them all.
    pub rerolls_online: bool,
    /// Changes whenever the point or the data does.
    pub visit: u64,
    /// It is lowered before any work that spoils what it vouches for, so that an error or a panic
    /// leaves nothing stale.
    pub progress: Progress,
    pub tapes: Vec<Tape>,
    pub machine: Machine<T>,
    pub stream: Stream,
    extent: Extent,
}

impl<'a, T: Precision> Tapes<'a, T> {
    pub fn new(closure: Closure<'a>, settings: Settings) -> Self {
        Self {
            closure,
            settings,
            recordings: 0,
            rerolls_online: true,
            visit: 0,
            progress: Progress::Nothing,
            tapes: Vec::new(),
            machine: Machine::default(),
            stream: Stream::default(),
            extent: Extent::Guarded,
        }
    }

    pub fn forget(&mut self) {
        self.tapes.clear();
        (self.progress, self.rerolls_online) = (Progress::Nothing, true);
    }

    pub fn forget_data(&mut self) {
        self.progress = self.progress.min(Progress::Constants);
    }

    /// The current tape as it was recorded.
    #[inline]
    pub fn trace(&self) -> &Trace {
        self.tapes[0].whole()
    }

    #[inline]
    pub fn recorded(&self) -> &Recording {
        &self.trace().executable.program
    }

    /// Whether the point may be a special one.
    #[inline]
    pub fn needs_care(&self) -> bool {
        !self.tally().is_empty() || self.tapes[0].trace.has_conversions
    }

    /// The outputs at the current point.
    #[inline]
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = T> {
        self.tapes[0]
            .primal()
            .outputs()
            .slots()
            .map(|slot| self.machine.memory[slot])
    }

    /// The ties at the current point.
    #[inline]
    pub fn tally(&self) -> Tally {
        self.machine.tally()
    }

    /// From now on runs this path at every point, whatever its guards say.
    pub fn hold_to(&mut self, path: &Trace) {
        self.forget();
        self.tapes
            .push(Tape::new(path.clone(), ElidedLoops::default()));
        self.tapes[0].forgo_planning();
        self.extent = Extent::Trusted;
    }

    /// Counts passes that are about to be made, so that a plan comes before them.
    pub fn expect_passes(&mut self, passes: usize) {
        let tape = &mut self.tapes[0];
        tape.passes = tape
            .passes
            .saturating_add(passes.try_into().unwrap_or(u32::MAX));
    }

    /// Makes current a tape that is right at a point, with its values computed. A kept tape goes
    /// straight on to the goal, and the result says whether one did.
    #[inline]
    pub fn go_to(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
    ) -> Result<bool, Error> {
        if self.progress >= Progress::Answers
            && !self.tapes[0].is_due(self.settings.planning)
            && same_bits(
                at.x,
                &self.machine.memory[self.tapes[0].recorded().inputs()],
            )
        {
            return Ok(false);
        }
        self.visit += 1;
        self.progress = self.progress.min(Progress::Data);
        if self.replay(at, goal, vector)? {
            return Ok(self.tapes[0].tier != Tier::Streamed);
        }
        self.record(at)?;
        match self.tapes[0].is_rolled() {
            true => self.start_rolled(at, goal, vector.map(Vector::Entries)),
            false => Ok(false),
        }
    }

    /// Tries the kept tapes in turn, and says whether one passed its guards.
    #[inline]
    fn replay(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
    ) -> Result<bool, Error> {
        let (mut index, mut tried) = (0, 0);
        while let Some(tape) = self.tapes.get(index) {
            index += 1;
            if (tape.recorded().inputs().len(), tape.recorded().data().len())
                != (at.x.len(), at.data.len())
            {
                continue;
            }
            if index > 1 {
                self.progress = Progress::Nothing;
                self.tapes[..index].rotate_right(1);
            }
            if self.tapes[0].is_due(self.settings.planning) {
                self.plan(at, self.settings.planning == Planning::Eager);
            }
            let outcome = self.advance(goal, vector.map(Vector::Entries), at, self.extent);
            tried = self.tapes.len().min(tried + 1);
            match outcome {
                Ok(()) => {
                    self.tapes[1..tried].reverse();
                    return Ok(true);
                }
                Err(Halt::Guard) => {}
                Err(Halt::Error(error)) => return Err(*error),
            }
        }
        // Each failed tape was moved to the front: put them back in order of use.
        self.progress = Progress::Nothing;
        self.tapes[..tried].reverse();
        Ok(false)
    }

    /// Runs the closure. The new tape is trusted at its own point, where it computed the values.
    pub(super) fn record(&mut self, at: Arguments<T>) -> Result<(), Error> {
        self.tapes.truncate(TAPES_KEPT - 1);
        let held = self.held_bytes() + self.machine.bytes();
        let tape = match self.run_closure(at) {
            // What was kept for other points may be what stood in the way.
            Err(Error::RecordingLimit { .. }) if held > self.allowance(at) / 64 => {
                self.tapes.clear();
                self.stream = Stream::default();
                self.run_closure(at)
            }
            outcome => outcome,
        }?;
        self.progress = match tape.is_rolled() {
            true => Progress::Nothing,
            false => Progress::Values,
        };
        self.tapes.insert(0, tape);
        Ok(())
    }

    fn run_closure(&mut self, at: Arguments<T>) -> Result<Tape, Error> {
        self.recordings += 1;
        self.machine.runs = 0;
        let bytes = self.allowance(at).saturating_sub(self.held_bytes());
        let allowance = Allowance {
            bytes,
            limit: self.settings.recording_limit,
        };
        let mut recorder =
            Recorder::new(std::mem::take(&mut self.machine), at.x, at.data, allowance)?;
        recorder.trace.locations = self.settings.keeps_locations.then(Vec::new);
        if self.rerolls_online && self.settings.planning != Planning::Never {
            recorder.rerolling.start();
        }
        if let Some(last) = self.tapes.first() {
            recorder.tables.others.clone_from(&last.trace.tables);
        }
        let (inputs, data) = Array::arguments(&recorder);
        let recorder = record(recorder, || {
            let outputs = (self.closure)(inputs, data);
            with_recorder(|recorder| recorder.finish(&outputs));
        });
        if recorder.rerolling.is_void {
            drop(recorder);
            self.rerolls_online = false;
            return self.run_closure(at);
        }
        if let Some(error) = recorder.failure {
            return Err(error);
        }
        self.machine = T::restore(recorder.machine).expect("a recording keeps its precision");
        Ok(Tape::new(recorder.trace, recorder.rerolling.elided))
    }
}

//! Finding the tape that is right for a point: replaying those that are kept, or recording anew.

use std::hash::Hash;
use std::sync::Arc;

use super::bindings::Bindings;
use super::branches::{BranchHistory, TAPES_KEPT, path_of};
use super::cache::{Cache, Item};
use super::compiled::Goal;
use super::purity::Purity;
use super::runner::{Arguments, Vector};
use super::tape::{Tape, Tier};
use super::{Planning, Precision};
use crate::interpret::{Extent, Halt, Machine, Stream};
use crate::ir::{Allowance, Recording};
use crate::kernel::loops::same_bits;
use crate::math::Error;
use crate::op::Tally;
use crate::trace::current::{record, with_recorder};
use crate::trace::data::Data;
use crate::trace::recorder::{Recorder, Spares, Trace};
use crate::trace::watch::Kinks;
use crate::trace::{Array, Var};

/// A closure from inputs and data to outputs.
pub(super) type Closure<'a> = Arc<dyn Fn(Array, Array) -> Vec<Var> + Send + Sync + 'a>;

/// A user's closure of inputs and data. Boxed, so that the code around it is compiled only once.
pub(super) type Boxed<'a, Output> = Box<dyn Fn(&[Var], &[Var]) -> Output + Send + Sync + 'a>;

/// A plan that needs masks this many times in a row is slower than the stream, which has some of its own.
const MOST_MASKED: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub recording_limit: usize,
    pub planning: Planning,
    pub keeps_locations: bool,
    pub assumes_purity: bool,
    /// Whether each result is to depend on its arguments alone, and not on the calls before it.
    pub is_reproducible: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            recording_limit: 1 << 31,
            planning: Planning::Automatic,
            keeps_locations: false,
            assumes_purity: false,
            is_reproducible: false,
        }
    }
}

/// The tapes of one closure, the most recently used first, and the memory that they share.
pub(super) struct Tapes<'a, T> {
    pub closure: Closure<'a>,
    pub settings: Settings,
    pub recordings: u64,
    /// Whether any run of the closure has given a tape.
    pub has_succeeded: bool,
    /// How many derivatives were finite only with masks.
    pub masked_answers: u64,
    pub branches: BranchHistory,
    pub purity: Purity,
    pub bindings: Bindings,
    pub spares: Spares,
    /// Whether a recording may leave out the trips of very long loops. It stops once some call has
    /// needed them all.
    pub rerolls_online: bool,
    /// Changes whenever the point or the data does.
    pub visit: u64,
    pub recorded_visit: u64,
    pub cache: Cache,
    pub tapes: Vec<Tape>,
    pub machine: Machine<T>,
    pub stream: Stream,
    pub kinks: Kinks,
}

impl<'a, T: Precision> Tapes<'a, T> {
    pub fn new(closure: Closure<'a>, settings: Settings) -> Self {
        Self {
            closure,
            settings,
            recordings: 0,
            has_succeeded: false,
            masked_answers: 0,
            branches: BranchHistory::default(),
            purity: Purity::default(),
            bindings: Bindings::default(),
            spares: Spares::default(),
            rerolls_online: true,
            visit: 0,
            recorded_visit: 0,
            cache: Cache::default(),
            tapes: Vec::new(),
            machine: Machine::default(),
            stream: Stream::default(),
            kinks: Kinks::Nowhere,
        }
    }

    pub fn forget(&mut self) {
        self.tapes.clear();
        self.cache.clear();
        self.rerolls_online = true;
    }

    pub fn forget_data(&mut self) {
        self.cache.invalidate(Item::Data);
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

    /// Whether the point may be a special one, or the path's own answer will not do for another reason.
    #[inline]
    pub fn needs_care(&self) -> bool {
        !self.tally().is_empty() || self.tapes[0].trace.has_conversions || self.needs_double()
    }

    /// Whether the answers must come from an engine in `f64`.
    #[inline]
    pub fn needs_double(&self) -> bool {
        size_of::<T>() < size_of::<f64>() && self.tapes[0].trace.needs_double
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

    /// From now on marks these kinks, and says whether that drops a tape which lacks them.
    #[inline]
    pub fn mark_kinks(&mut self, wanted: Kinks) -> bool {
        wanted > self.kinks && self.start_marking(wanted)
    }

    #[cold]
    fn start_marking(&mut self, wanted: Kinks) -> bool {
        self.kinks = wanted;
        let count = self.tapes.len();
        self.tapes.retain(|tape| !tape.trace.kinks.lacks(wanted));
        if self.tapes.len() < count {
            self.cache.clear();
            // The same path with more in it is no new recording to the user.
            self.recordings = self.recordings.saturating_sub(1);
        }
        self.tapes.len() < count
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
    #[inline(always)]
    pub fn go_to(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
    ) -> Result<bool, Error> {
        let question = self.purity.pending.take();
        let (recordings, visit) = (self.recordings, self.visit);
        let must_record = question.is_some() && self.purity.is_lost;
        let is_run = self.find_tape(at, goal, vector, must_record)?;
        let history = [self.recordings == recordings, self.visit != visit];
        match question {
            Some(question) if self.is_check_due(question, history) => {
                self.check(at, goal, vector, is_run)
            }
            _ => Ok(is_run),
        }
    }

    #[inline(always)]
    pub(super) fn find_tape(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
        must_record: bool,
    ) -> Result<bool, Error> {
        let is_here = !must_record
            && self.cache.holds(Item::Point)
            && same_bits(
                at.x,
                &self.machine.memory[self.tapes[0].recorded().inputs()],
            );
        if is_here
            && self.cache.holds(Item::Outputs)
            && !self.tapes[0].is_due(self.settings.planning)
        {
            return Ok(false);
        }
        self.visit += 1;
        self.cache.invalidate(Item::Point);
        if must_record || (self.branches.is_volatile() && !is_here) {
            self.recycle_from(0);
        } else if self.replay(at, goal, vector)? {
            if !is_here {
                self.branches.note_replay();
            }
            return Ok(self.tapes[0].tier != Tier::Streamed);
        }
        self.record(at)?;
        match self.tapes[0].is_rolled() {
            true => self.start_rolled(at, goal, vector.map(Vector::Entries)),
            false if self.settings.is_reproducible => self.start_planned(at, goal, vector),
            false => Ok(false),
        }
    }

    /// Answers a tape's first call as it will the later ones: by its plan, if it is to have one.
    #[cold]
    fn start_planned(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
    ) -> Result<bool, Error> {
        self.tapes[0].trace.has_cancelling_sum = false;
        if self.settings.planning == Planning::Never || self.purity.is_lost {
            return Ok(false);
        }
        self.plan(at, true);
        (self.advance(goal, vector.map(Vector::Entries), at, Extent::Trusted))
            .map_err(Halt::into_error)?;
        Ok(self.tapes[0].tier != Tier::Streamed)
    }

    /// Tries the kept tapes in turn, and says whether one passed its guards.
    #[inline(always)]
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
                self.cache.clear();
                self.tapes[..index].rotate_right(1);
            }
            let tape = &mut self.tapes[0];
            if tape.masked_in_a_row >= MOST_MASKED
                && !self.settings.is_reproducible
                && tape.is_worth_streaming()
            {
                tape.postpone_plan();
                self.cache.clear();
            }
            if self.tapes[0].is_due(self.settings.planning) {
                self.plan(at, self.settings.planning == Planning::Eager);
            }
            let outcome = self.advance(goal, vector.map(Vector::Entries), at, Extent::Guarded);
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
        self.cache.clear();
        self.tapes[..tried].reverse();
        Ok(false)
    }

    /// Runs the closure. The new tape is trusted at its own point, where it computed the values.
    #[inline(never)]
    pub(super) fn record(&mut self, at: Arguments<T>) -> Result<(), Error> {
        self.cache.clear();
        self.recycle_from(TAPES_KEPT - 1);
        let held = self.held_bytes() + self.machine.bytes();
        let mut tape = match self.run_closure(at) {
            // What was kept for other points may be what stood in the way.
            Err(Error::RecordingLimit { .. }) if held > self.allowance(at) / 64 => {
                self.tapes.clear();
                self.stream = Stream::default();
                self.run_closure(at)
            }
            outcome => outcome,
        }?;
        if !tape.is_rolled() {
            self.cache.commit(Item::Values);
        }
        // The second call shows whether the closure is pure at all.
        tape.is_in_doubt = !self.purity.has_passed;
        (self.has_succeeded, self.recorded_visit) = (true, self.visit);
        self.tapes.insert(0, tape);
        Ok(())
    }

    /// Gives up the tapes from this one on, and keeps their memory for the next recording.
    #[inline(never)]
    fn recycle_from(&mut self, first: usize) {
        while self.tapes.len() > first {
            let tape = self.tapes.pop().expect("there are more than none");
            self.spares.take_from(tape.trace);
        }
    }

    /// After how many operations a recording is to look for a loop whose trips it can leave out. That
    /// costs a plan at once, which a tape that will not be used again should have only to fit.
    fn first_look(&self) -> usize {
        let limit = self.settings.recording_limit;
        if self.branches.is_volatile() || self.purity.is_lost {
            (limit >> 8).max(1 << 18)
        } else {
            (limit >> 11).clamp(1 << 18, 3 << 18)
        }
    }

    /// Runs the closure with a recorder current.
    pub(super) fn trace_closure(&self, recorder: &mut Recorder) -> Result<(), Error> {
        // Markers that came later would move the ends of basic blocks, and with them the order of sums.
        recorder.trace.kinks.marked = match self.settings.planning {
            Planning::Never => Kinks::Everywhere,
            _ if self.settings.is_reproducible => Kinks::Everywhere,
            _ => self.kinks,
        };
        recorder.data_places = self.bindings.places();
        let (inputs, data) = Array::arguments(recorder);
        record(recorder, || {
            let outputs = (self.closure)(inputs, data);
            with_recorder(|recorder| recorder.finish(&outputs));
        });
        recorder.failure.take().map_or(Ok(()), Err)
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
            recorder.trace.first_look = self.first_look();
            recorder.rerolling.start(recorder.trace.first_look);
        }
        if let Some(last) = self.tapes.first() {
            recorder.tables.others.clone_from(&last.trace.tables);
        }
        recorder.reuse(std::mem::take(&mut self.spares));
        let outcome = self.trace_closure(&mut recorder);
        self.bindings.missed = recorder
            .data_places
            .missed
            .iter()
            .filter_map(Data::of)
            .collect();
        if !self.bindings.missed.is_empty() {
            self.recordings -= 1;
            return Err(Error::Data(
                "the closure has read a `Data` that it did not read before",
            ));
        } else if recorder.rerolling.is_void {
            drop(recorder);
            self.rerolls_online = false;
            return self.run_closure(at);
        }
        outcome?;
        self.machine = T::restore(recorder.machine).expect("a recording keeps its precision");
        let path = path_of(&recorder.branches);
        let mut digest = path;
        (at.x.len(), at.data.len()).hash(&mut digest);
        self.spares.branches = self.branches.note_recording(digest, recorder.branches);
        Ok(Tape::new(recorder.trace, recorder.rerolling.elided, path))
    }
}

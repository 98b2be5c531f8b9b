//! Running the current tape toward a goal, within the limit on memory.

use super::cache::{Item, Start};
use super::compiled::{Compiled, Goal};
use super::tape::{Tape, Tier};
use super::tapes::Tapes;
use super::{Planning, Precision};
use crate::derive::Request;
use crate::interpret::{Extent, Halt, Machine, Runnable, Stream};
use crate::ir::Allowance;
use crate::kernel::loops::{copy_checked, copy_slice};
use crate::math::Error;
use crate::optimize::optional;
use crate::optimize::slp::bytes_to_vectorize;

/// The limit leaves out this much, and this many copies of the inputs and data.
const SUNDRY_BYTES: usize = 1 << 14;
const FREE_COPIES: usize = 4;

/// A point, with the function's data.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a, T> {
    pub x: &'a [T],
    pub data: &'a [T],
}

/// The vector of a product.
#[derive(Clone, Copy)]
pub(super) enum Vector<'a, T> {
    Entries(&'a [T]),
    /// Ones at these places, among zeros.
    Ones(&'a [u32]),
}

impl<T: Precision> Vector<'_, T> {
    #[inline]
    pub fn write(self, slots: &mut [T]) {
        match self {
            Self::Entries(entries) => copy_slice(slots, entries),
            Self::Ones(places) => {
                slots.fill(T::zero());
                for &it in places.iter() {
                    slots[it as usize] = T::one();
                }
            }
        }
    }
}

impl<T: Precision> Tapes<'_, T> {
    pub(super) fn allowance(&self, at: Arguments<T>) -> usize {
        let copies = FREE_COPIES * size_of::<f64>() * (at.x.len() + at.data.len());
        self.settings
            .recording_limit
            .saturating_add(copies + SUNDRY_BYTES)
    }

    /// The memory that is held outside the machine.
    pub(super) fn held_bytes(&self) -> usize {
        let tapes: usize = self.tapes.iter().map(Tape::bytes).sum();
        tapes + self.stream.bytes() + self.branches.bytes() + self.spares.bytes()
    }

    fn room(&self, at: Arguments<T>) -> usize {
        self.allowance(at)
            .saturating_sub(self.held_bytes() + self.machine.bytes())
    }

    pub(super) fn left(&self, at: Arguments<T>) -> Allowance {
        Allowance {
            bytes: self.room(at),
            limit: self.settings.recording_limit,
        }
    }

    /// Whether this much more memory is within the limit, if need be once all that the current tape
    /// can do without has gone.
    #[cold]
    pub(super) fn make_room(&mut self, bytes: usize, at: Arguments<T>) -> bool {
        if self.room(at) < bytes {
            self.tapes.truncate(1);
            self.spares = Default::default();
            self.stream = Stream::default();
            // An allocator may shrink by copying.
            let slots = self.tapes[0].primal().slots.min(self.machine.memory.len());
            if slots * size_of::<T>() <= self.room(at) {
                self.machine.memory.resize(slots);
            }
            self.cache.invalidate(Item::Slopes);
            self.cache.invalidate(Item::Gradient);
        }
        self.room(at) >= bytes && Allowance::ask_system(bytes).is_ok()
    }

    /// The error for this much memory, which there was no room for.
    pub(super) fn shortage(&self, bytes: usize, at: Arguments<T>) -> Error {
        (self.left(at).less(bytes).err()).unwrap_or(Error::Allocation { bytes })
    }

    /// Plans the current tape, unless that would not fit, or would not pay yet and is not forced.
    #[cold]
    pub(super) fn plan(&mut self, at: Arguments<T>, is_forced: bool) {
        if optional(|| self.try_to_plan(at, is_forced)).is_none() {
            self.tapes[0].fall_back();
        }
    }

    fn try_to_plan(&mut self, at: Arguments<T>, is_forced: bool) {
        self.spares = Default::default();
        self.cache.clear();
        (self.stream, self.machine) = (Stream::default(), Machine::default());
        let bytes = self.tapes[0].bytes_to_reroll();
        let room = self.make_room(bytes, at).then(|| self.room(at) - bytes);
        let rolled = match self.tapes[0].reroll(is_forced, room) {
            Ok(rolled) => rolled,
            Err(passes) => return self.tapes[0].wait_for(passes),
        };
        let bytes = match &rolled {
            Some(rolled) => rolled.bytes() + bytes_to_vectorize(rolled),
            None if self.tapes[0].is_rolled() => return,
            None => bytes_to_vectorize(self.tapes[0].recorded()),
        };
        if self.make_room(bytes, at) {
            self.tapes[0].plan(rolled);
        } else {
            self.tapes[0].is_short_of_memory = true;
        }
        self.tapes[0].forgo_planning();
    }

    /// Writes whatever the memory lacks of the constants, the data and the point.
    #[inline]
    fn load(&mut self, at: Arguments<T>) {
        let program = self.tapes[0].primal();
        if !self.cache.holds(Item::Constants) {
            self.machine.load(program);
        }
        if !self.cache.holds(Item::Data) {
            self.machine.write(program.data().start, at.data);
        }
        if !self.cache.holds(Item::Values) {
            self.machine.set_inputs(program, at.x);
            self.cache.invalidate(Item::Outputs);
            self.cache.commit(Item::Point);
        }
    }

    /// Where a run toward a goal can start. Tangents of the outputs take the slots of the adjoints.
    #[inline]
    fn start(&self, goal: Goal) -> Start {
        match self.cache.furthest() {
            Start::Adjoints if goal == Goal::Jvp => Start::Slopes,
            furthest => furthest,
        }
    }

    /// Gets the executable for a goal ready, with its memory. Returns where it starts,
    /// or `None` if the tape is streamed.
    #[inline]
    fn prepare(&mut self, goal: Goal, at: Arguments<T>) -> Result<Option<Start>, Error> {
        let tape = &self.tapes[0];
        let Some(compiled) = &tape.compiled else {
            let is_direct = tape.tier == Tier::Streamed || goal == Goal::Values;
            return if is_direct {
                Ok(None)
            } else {
                self.compile(goal, at)
            };
        };
        let start = self.start(goal);
        match compiled.executable(goal, start) {
            Some(ready) if ready.program.slots <= self.machine.memory.len() => Ok(Some(start)),
            _ => self.compile(goal, at),
        }
    }

    #[cold]
    fn compile(&mut self, goal: Goal, at: Arguments<T>) -> Result<Option<Start>, Error> {
        let outcome = optional(|| self.try_to_compile(goal, at)).transpose()?;
        if let Some(start @ Some(_)) = outcome {
            return Ok(start);
        }
        self.unroll(at)?;
        self.tapes[0].fall_back();
        self.tapes[0].is_short_of_memory = outcome.is_some();
        self.cache.clear();
        Ok(None)
    }

    /// `None` if the programs would not fit in memory.
    fn try_to_compile(&mut self, goal: Goal, at: Arguments<T>) -> Result<Option<Start>, Error> {
        for is_last_try in [false, true] {
            if is_last_try {
                self.make_room(usize::MAX, at);
            }
            let (room, tape) = (self.room(at), &mut self.tapes[0]);
            if tape.compiled.is_none() {
                let recorded = &tape.trace.executable.program;
                let compiled = Compiled::new(
                    recorded.to_program(),
                    self.settings.planning != Planning::Never,
                );
                if compiled.primal().slots > recorded.slots {
                    self.cache.invalidate(Item::Point);
                }
                tape.compiled = Some(Box::new(compiled));
            }
            let start = self.start(goal);
            let compiled = self.tapes[0].compiled.as_mut().expect("it was just made");
            if compiled.executable(goal, start).is_none() && !compiled.prepare(goal, start, room)? {
                continue;
            }
            self.cache.rewind_to(start);
            let ready = compiled.executable(goal, start);
            let (slots, lack) =
                ready.map_or((0, 0), |it| (it.program.slots, self.machine.lack(it)));
            if slots > self.machine.memory.len() && start == Start::Point {
                // With nothing worth keeping, the old memory need not stand beside the new.
                self.cache.clear();
                self.machine = Machine::default();
            }
            let new_slots = if slots > self.machine.memory.len() {
                slots
            } else {
                0
            };
            let bytes = (new_slots.saturating_mul(size_of::<T>())).saturating_add(lack);
            if bytes <= self.room(at) && Allowance::ask_system(bytes).is_ok() {
                self.machine.memory.grow_to(slots);
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// Runs the current tape until the memory holds the goal, or at least the values if the tape is
    /// streamed. `vector` goes with a goal that is a product.
    #[inline]
    pub(super) fn advance(
        &mut self,
        goal: Goal,
        vector: Option<Vector<T>>,
        at: Arguments<T>,
        extent: Extent,
    ) -> Result<(), Halt> {
        let has_own_seed = goal == Goal::Vjp && vector.is_some();
        if has_own_seed {
            self.cache.invalidate(Item::Gradient);
        }
        let start = self.prepare(goal, at)?;
        self.load(at);
        let tape = &mut self.tapes[0];
        self.machine.runs = tape.runs();
        self.machine.compensates = tape.trace.has_cancelling_sum;
        let (Some(start), Some(compiled)) = (start, &tape.compiled) else {
            if !self.cache.holds(Item::Values) {
                self.machine.run(&tape.trace.executable, extent)?;
                self.cache.commit(Item::Values);
                tape.passes = tape.passes.saturating_add(1);
            }
            return Ok(());
        };
        let executable = compiled
            .executable(goal, start)
            .expect("it was just prepared");
        let arguments = &executable.program.arguments;
        self.cache.rewind_to(start);
        if matches!(
            goal.unfused(),
            Goal::Vjp | Goal::Hessian | Goal::GaussNewton
        ) && !has_own_seed
        {
            self.machine.write(arguments[2].start, &[T::one()]);
        }
        if let (Some(vector), Some(span)) = (vector, arguments.last()) {
            vector.write(&mut self.machine.memory[span.clone()]);
        }
        self.machine.run(executable, extent)?;
        tape.passes = tape.passes.saturating_add(1);
        compiled.commit(goal, start, has_own_seed, &mut self.cache);
        Ok(())
    }

    /// Writes a derivative at the current point, and says whether all of it is finite. If `is_run`,
    /// the run that came to this point was toward its goal.
    #[inline]
    pub(super) fn answer(
        &mut self,
        (request, goal): (Request<T>, Goal),
        is_run: bool,
        at: Arguments<T>,
        out: &mut [T],
    ) -> Result<bool, Error> {
        let is_gradient = matches!(request, Request::Vjp(None));
        let is_known = is_run || (is_gradient && self.cache.holds(Item::Gradient));
        if !is_known && self.tapes[0].tier != Tier::Streamed {
            let vector = (!is_gradient).then(|| Vector::Entries(request.vector()));
            self.advance(goal, vector, at, Extent::Trusted)
                .map_err(Halt::into_error)?;
        }
        if let Some(compiled) = &self.tapes[0].compiled {
            return Ok(copy_checked(
                out,
                &self.machine.memory[compiled.answer(goal)],
            ));
        }
        if !(is_gradient && self.cache.holds(Item::Gradient)) {
            self.stream(request, at)?;
        }
        Ok(self.stream.read(self.tapes[0].recorded(), request, out))
    }

    /// A product at the current point, where it lies in memory. It is `None` unless the tape is
    /// compiled, and the point is an ordinary one.
    pub(super) fn product_in_place(
        &mut self,
        goal: Goal,
        vector: Vector<T>,
        at: Arguments<T>,
    ) -> Result<Option<&[T]>, Error> {
        if self.needs_care() || self.tapes[0].tier == Tier::Streamed {
            return Ok(None);
        }
        (self.advance(goal, Some(vector), at, Extent::Trusted)).map_err(Halt::into_error)?;
        Ok((self.tapes[0].compiled.as_ref()).map(|it| &self.machine.memory[it.answer(goal)]))
    }

    fn stream(&mut self, request: Request<T>, at: Arguments<T>) -> Result<(), Error> {
        let growth = |tapes: &Self| tapes.stream.growth(tapes.tapes[0].recorded(), request);
        if growth(self) > 0 {
            // A layer that is long enough stays, since J v and J' u may take turns.
            if self.stream.is_outgrown(self.tapes[0].recorded()) || self.room(at) < growth(self) {
                self.stream = Stream::default();
            }
            if !self.make_room(growth(self), at) {
                return Err(self.shortage(growth(self), at));
            }
        }
        self.cache.invalidate(Item::Gradient);
        let tape = &mut self.tapes[0];
        T::stream(
            &mut self.stream,
            tape.recorded(),
            &self.machine.memory,
            request,
        )?;
        let goal = Goal::of(request);
        tape.passes = tape.passes.saturating_add(1);
        if matches!(request, Request::Vjp(None)) || goal == Goal::Hessian {
            self.cache.commit(Item::Gradient);
        }
        Ok(())
    }

    /// The quickest way to the current tape's values. A rolled tape may have none that fits.
    pub(super) fn fastest(&mut self, at: Arguments<T>) -> Option<Runnable<'_>> {
        let (goal, start) = (Goal::Values, Start::Point);
        if (self.tapes[0].compiled.as_ref()).is_some_and(|it| it.executable(goal, start).is_none())
        {
            let room = self.room(at);
            // If that fails, the recording will do.
            if let Some(compiled) = &mut self.tapes[0].compiled {
                _ = compiled.prepare(goal, start, room);
            }
        }
        let tape = &self.tapes[0];
        let compiled = tape
            .compiled
            .as_ref()
            .and_then(|it| it.executable(goal, start));
        let recorded = (!tape.is_rolled()).then(|| Runnable::from(&tape.trace.executable));
        compiled.map(Runnable::from).or(recorded)
    }
}

//! Running the current tape toward a goal, within the limit on memory.

use super::compiled::{Compiled, Goal, Progress};
use super::tape::{Tape, Tier};
use super::tapes::Tapes;
use super::{Planning, Precision};
use crate::derive::Request;
use crate::interpret::{Extent, Halt, Machine, Runnable, Stream};
use crate::ir::Allowance;
use crate::kernel::loops::{copy_checked, copy_slice};
use crate::math::Error;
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
        self.stream.bytes() + self.tapes.iter().map(Tape::bytes).sum::<usize>()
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
            self.stream = Stream::default();
            // An allocator may shrink by copying.
            let slots = self.tapes[0].primal().slots.min(self.machine.memory.len());
            if slots * size_of::<T>() <= self.room(at) {
                self.machine.memory.resize(slots);
            }
            self.progress = self.progress.without_derivatives();
        }
        self.room(at) >= bytes
    }

    /// Plans the current tape, unless that would not fit, or would not pay yet and is not forced.
    #[cold]
    pub(super) fn plan(&mut self, at: Arguments<T>, is_forced: bool) {
        (self.stream, self.machine, self.progress) =
            (Stream::default(), Machine::default(), Progress::Nothing);
        let can_reroll = self.make_room(self.tapes[0].bytes_to_reroll(), at);
        let rolled = match self.tapes[0].reroll(is_forced, can_reroll) {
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
        }
        self.tapes[0].forgo_planning();
    }

    /// Writes whatever the memory lacks of the constants, the data and the point.
    #[inline]
    fn load(&mut self, at: Arguments<T>) {
        let program = self.tapes[0].primal();
        if self.progress < Progress::Constants {
            self.machine.load(program);
        }
        if self.progress < Progress::Data {
            self.machine.write(program.data().start, at.data);
        }
        if self.progress < Progress::Inputs {
            self.machine.set_inputs(program, at.x);
            self.progress = Progress::Inputs;
        }
    }

    /// Gets the executable for a goal ready, with its memory. Returns the progress that it starts
    /// from, or `None` if the tape is streamed.
    #[inline]
    fn prepare(&mut self, goal: Goal, at: Arguments<T>) -> Result<Option<Progress>, Error> {
        let tape = &self.tapes[0];
        let Some(compiled) = &tape.compiled else {
            let is_direct = tape.tier == Tier::Streamed || goal == Goal::Values;
            return if is_direct {
                Ok(None)
            } else {
                self.compile(goal, at)
            };
        };
        let start = compiled.start(goal, self.progress.max(Progress::Inputs));
        match compiled.executable(goal, start) {
            Some(ready) if ready.program.slots <= self.machine.memory.len() => Ok(Some(start)),
            _ => self.compile(goal, at),
        }
    }

    #[cold]
    fn compile(&mut self, goal: Goal, at: Arguments<T>) -> Result<Option<Progress>, Error> {
        for is_last_try in [false, true] {
            if is_last_try {
                self.make_room(usize::MAX, at);
            }
            let (room, tape) = (self.room(at), &mut self.tapes[0]);
            let compiled = tape.compiled.get_or_insert_with(|| {
                let recorded = &tape.trace.executable.program;
                let compiled = Compiled::new(
                    recorded.to_program(),
                    self.settings.planning != Planning::Never,
                );
                if compiled.primal().slots > recorded.slots {
                    self.progress = self.progress.min(Progress::Data);
                }
                Box::new(compiled)
            });
            let start = compiled.start(goal, self.progress.max(Progress::Inputs));
            if compiled.executable(goal, start).is_none() && !compiled.prepare(goal, start, room)? {
                continue;
            }
            self.progress = self.progress.min(start);
            let ready = compiled.executable(goal, start);
            let (slots, lack) =
                ready.map_or((0, 0), |it| (it.program.slots, self.machine.lack(it)));
            if slots > self.machine.memory.len() && start == Progress::Inputs {
                // With nothing worth keeping, the old memory need not stand beside the new.
                (self.machine, self.progress) = (Machine::default(), Progress::Nothing);
            }
            let new_slots = if slots > self.machine.memory.len() {
                slots
            } else {
                0
            };
            if (new_slots.saturating_mul(size_of::<T>())).saturating_add(lack) <= self.room(at) {
                self.machine.memory.grow_to(slots);
                return Ok(Some(start));
            }
        }
        self.unroll(at)?;
        self.tapes[0].fall_back();
        self.progress = Progress::Nothing;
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
        if self.progress == Progress::Answers {
            self.progress = Progress::Data;
        }
        if let Some(compiled) = &mut self.tapes[0].compiled
            && !matches!(goal, Goal::Values | Goal::Slopes)
        {
            compiled.note_derivative(goal == Goal::Vjp && !has_own_seed);
        }
        let start = self.prepare(goal, at)?;
        self.load(at);
        let tape = &mut self.tapes[0];
        self.machine.runs = tape.runs();
        let (Some(start), Some(compiled)) = (start, &tape.compiled) else {
            if self.progress < Progress::Values {
                self.machine.run(&tape.trace.executable, extent)?;
                (self.progress, tape.passes) = (Progress::Values, tape.passes.saturating_add(1));
            }
            return Ok(());
        };
        let executable = compiled
            .executable(goal, start)
            .expect("it was just prepared");
        let arguments = &executable.program.arguments;
        if matches!(goal, Goal::Vjp | Goal::Hessian | Goal::GaussNewton) && !has_own_seed {
            self.machine.write(arguments[2].start, &[T::one()]);
        }
        if let (Some(vector), Some(span)) = (vector, arguments.last()) {
            vector.write(&mut self.machine.memory[span.clone()]);
        }
        self.progress = start;
        self.machine.run(executable, extent)?;
        tape.passes = tape.passes.saturating_add(1);
        self.progress = start.max(match goal {
            _ if compiled.is_fused(goal, start) && has_own_seed => Progress::Inputs,
            _ if compiled.is_fused(goal, start) => Progress::Answers,
            Goal::Values => Progress::Values,
            Goal::Vjp | Goal::Hessian if !has_own_seed => Progress::Gradient,
            _ => Progress::Slopes,
        });
        Ok(())
    }

    /// Writes a derivative at the current point, and says whether all of it is finite. If `is_run`,
    /// the run that came to this point was toward its goal.
    #[inline]
    pub(super) fn answer(
        &mut self,
        request: Request<T>,
        is_run: bool,
        at: Arguments<T>,
        out: &mut [T],
    ) -> Result<bool, Error> {
        let (goal, is_gradient) = (Goal::of(request), matches!(request, Request::Vjp(None)));
        if goal == Goal::Vjp && !is_gradient {
            self.progress = self.progress.min(Progress::Slopes);
        }
        let is_known = is_run || (is_gradient && self.progress.has_gradient());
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
        if !(is_gradient && self.progress == Progress::Gradient) {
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
        if goal == Goal::Vjp {
            self.progress = self.progress.min(Progress::Slopes);
        }
        (self.advance(goal, Some(vector), at, Extent::Trusted)).map_err(Halt::into_error)?;
        Ok((self.tapes[0].compiled.as_ref()).map(|it| &self.machine.memory[it.answer(goal)]))
    }

    fn stream(&mut self, request: Request<T>, at: Arguments<T>) -> Result<(), Error> {
        let growth = |tapes: &Self| tapes.stream.growth(tapes.tapes[0].recorded(), request);
        if growth(self) > 0 {
            self.stream = Stream::default();
            if !self.make_room(growth(self), at) {
                return Err(self.left(at).exceeded());
            }
        }
        self.progress = Progress::Values;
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
            self.progress = Progress::Gradient;
        }
        Ok(())
    }

    /// Writes a derivative from only the terms that are structurally present.
    #[cold]
    pub(super) fn answer_masked(
        &mut self,
        request: Request<T>,
        at: Arguments<T>,
        out: &mut [T],
    ) -> Result<(), Error> {
        // Where the value is not finite either, the answer is what an optimizer needs to back off.
        let is_defined = self.outputs().all(T::is_finite);
        if !is_defined && !self.can_unroll(at) {
            return Ok(());
        }
        self.unroll(at)?;
        let (recorded, has_values) = (self.recorded(), self.tapes[0].compiled.is_none());
        let values = if has_values {
            0
        } else {
            recorded.slots * size_of::<T>()
        };
        if !self.make_room(values + Stream::masked_bytes(recorded, request), at) {
            return if is_defined {
                Err(self.left(at).exceeded())
            } else {
                Ok(())
            };
        }
        let (recorded, mut own) = (&self.tapes[0].trace.executable, Machine::default());
        if !has_values {
            own.start(&recorded.program, at.x, at.data);
            own.run(recorded, Extent::Trusted)
                .map_err(Halt::into_error)?;
        }
        let machine = if has_values { &self.machine } else { &own };
        T::stream_masked(&recorded.program, &machine.memory, request, out)
    }

    /// The quickest way to the current tape's values. A rolled tape may have none that fits.
    pub(super) fn fastest(&mut self, at: Arguments<T>) -> Option<Runnable<'_>> {
        let (goal, start) = (Goal::Values, Progress::Inputs);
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

//! Leaving the trips of a very long loop out of the recording.
//!
//! Now and then a recording looks whether it ends in a loop. If so, a [`OnlineReroller`] takes the next
//! operations, whose variables have an id of their own and no slots. Each carries its value, so one
//! that is read after the loop is *imported*: it gets a slot then, as a constant does.

use rustc_hash::FxHashMap;

use super::{AnyMachine, Recorder, fresh_id};
use crate::ir::Slot;
use crate::ir::block::BasicBlock;
use crate::ir::instruction::Effect;
use crate::math::{Error, Format};
use crate::native;
use crate::op::{Formula, Op};
use crate::optimize::optional;
use crate::optimize::reroll::{ElidedLoops, Import, OnlineReroller, Source, Tail};
use crate::trace::Var;
use crate::trace::tag::Tag;

/// How many operations are recorded before the look that comes after a loop.
const NEXT_LOOK: usize = 1 << 15;
/// A loop that ends within this many more operations is recorded after all.
const PROBATION: u32 = 1 << 15;
/// What an operation that takes no memory counts for, so that a loop with no end meets the limit.
const NOMINAL_BYTES: usize = 2;
/// Past 1 / `PRESSING_SHARE` of the memory limit, memory counts for more than speed.
const PRESSING_SHARE: usize = 8;
const RECENT_IMPORTS: usize = 16;

/// One scalar operation of the closure. Operands past its arity repeat the first.
#[derive(Clone, Copy)]
pub(crate) struct ScalarCall {
    pub op: Op,
    pub is_guard: bool,
    pub operands: (Var, Var, Var),
}

#[derive(Default)]
pub(crate) struct OnlineRerolling {
    /// Whether the next scalar operation is for [`Recorder::reroll_online`].
    pub is_due: bool,
    /// Whether the closure must run again, with no loop elided.
    pub is_void: bool,
    pub elided: ElidedLoops,
    /// The operations in full basic blocks until the next look, if there will be one.
    patience: Option<usize>,
    /// The first step after the last loop.
    first_step: usize,
    current: Option<Box<Current>>,
    /// The loops that have ended, by the id of their variables.
    ended: FxHashMap<u32, Ended>,
    recent_imports: [(Tag, Slot); RECENT_IMPORTS],
}

struct Current {
    id: u32,
    reroller: OnlineReroller,
    /// The last operations: those of this trip, or on probation all. Each is with its result.
    calls: Vec<(ScalarCall, f64)>,
    next_audit: u32,
}

struct Ended {
    /// The loop's index among the elided ones, unless it failed its probation.
    number: u32,
    /// The results of the operations from this index on, which were recorded after all.
    first_recorded: u32,
    results: Vec<Tag>,
}

impl OnlineRerolling {
    /// Has the recorder look for a loop once it has this many operations.
    pub fn start(&mut self, first_look: usize) {
        self.patience = Some(first_look);
    }

    #[inline]
    pub fn note_full_block(&mut self, operations: usize) {
        if let Some(patience) = &mut self.patience {
            *patience = patience.saturating_sub(operations);
            self.is_due = *patience == 0;
        }
    }

    /// The tag that an operation of a loop got, if it was recorded after all.
    fn recorded(&self, tag: Tag) -> Option<Tag> {
        let ended = self.ended.get(&tag.recording())?;
        Some(ended.results[tag.slot().checked_sub(ended.first_recorded)? as usize])
    }

    /// Where the result of a loop that has ended is.
    #[inline(never)]
    fn source(&self, tag: Tag) -> Option<Source> {
        let ended = self.ended.get(&tag.recording())?;
        Some(match self.recorded(tag) {
            Some(recorded) => Source::Slot(recorded.slot()),
            None => Source::Elided(ended.number, tag.slot()),
        })
    }
}

impl ScalarCall {
    #[inline(always)]
    fn value<T: Format>(self) -> f64 {
        let (a, b, c) = self.operands;
        let a = T::narrowed(a.value);
        let b = T::narrowed(b.value);
        let c = T::narrowed(c.value);
        T::widened(match self.op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul | Op::Square => a * b,
            op => Formula::from(op).look_up([a, b, c, a]),
        })
    }
}

impl Recorder {
    /// Evaluates an operation, and records it unless it goes on with a loop.
    #[inline(always)]
    pub(super) fn reroll_online(&mut self, call: ScalarCall) -> Result<Var, Error> {
        let Some(result) = self.accept(call) else {
            let (a, b, c) = call.operands;
            return self.change_course(call.op, call.is_guard, a, b, c);
        };
        if (self.rerolling.current.as_ref()).is_some_and(|it| it.reroller.count() >= it.next_audit)
        {
            self.audit()?;
        }
        Ok(result)
    }

    #[inline(always)]
    fn source(&self, current: &Current, var: Var) -> Option<Source> {
        match var.tag.recording() {
            id if id == current.id => Some(current.reroller.source(var.tag.slot())),
            id if id == self.id => Some(Source::Slot(var.tag.slot())),
            _ if var.tag == Tag::CONSTANT => Some(Source::Constant(var.value.to_bits())),
            _ => self.rerolling.source(var.tag),
        }
    }

    #[inline(always)]
    fn accept(&mut self, call: ScalarCall) -> Option<Var> {
        let current = self.rerolling.current.as_deref()?;
        let (a, b, c) = call.operands;
        let third = match call.op {
            Op::MulAdd => Some(self.source(current, c)?),
            _ => None,
        };
        let sources = (self.source(current, a)?, self.source(current, b)?, third);
        let value = match self.machine {
            AnyMachine::Double(_) => call.value::<f64>(),
            AnyMachine::Single(_) => call.value::<f32>(),
        };
        let effect = if call.is_guard {
            Effect::Guard(value != 0.0)
        } else {
            Effect::Set
        };
        let current = self.rerolling.current.as_deref_mut()?;
        let index = current.reroller.count();
        let reroller = &mut current.reroller;
        let bit = |var: Var| u8::from(var.tag.is_active());
        let is_active = reroller.accept(
            (call.op, effect),
            sources,
            bit(a) | bit(b) << 1 | bit(c) << 2,
        )?;
        if reroller.is_between_trips() && index >= PROBATION {
            current.calls.clear();
        } else {
            current.calls.push((call, value));
        }
        let tag = Tag::new(current.id, index, is_active);
        Some(Var { value, tag })
    }

    /// Holds the loop to the limit on memory, and to the indices that a variable has room for.
    #[cold]
    fn audit(&mut self) -> Result<(), Error> {
        const INTERVAL: u32 = 1 << 13;
        let current = self.rerolling.current.as_deref_mut().expect("it is due");
        let (count, bytes) = (current.reroller.count(), current.reroller.bytes());
        current.next_audit = count + INTERVAL;
        if current.next_audit as usize >= Tag::SLOTS {
            return self.stop_rerolling();
        }
        // A column doubles, and for a moment has its old memory too.
        self.require(3 * bytes + NOMINAL_BYTES * count as usize)
    }

    /// Records an operation, and then starts or stops rerolling. It takes the call in pieces, so that
    /// the usual way need not put it together in memory.
    #[cold]
    #[inline(never)]
    fn change_course(
        &mut self,
        op: Op,
        is_guard: bool,
        a: Var,
        b: Var,
        c: Var,
    ) -> Result<Var, Error> {
        let call = ScalarCall {
            op,
            is_guard,
            operands: (a, b, c),
        };
        let was_following = self.rerolling.current.is_some();
        self.stop_rerolling()?;
        let result = self.record(call)?;
        if !was_following {
            self.look()?;
        }
        Ok(result)
    }

    #[inline(always)]
    pub(super) fn record(&mut self, call: ScalarCall) -> Result<Var, Error> {
        match (call.op, call.operands) {
            (Op::MulAdd, operands) => self.multiply_add(operands.into()),
            (op, (a, b, _)) => self.apply(op, a, b, call.is_guard),
        }
    }

    fn look(&mut self) -> Result<(), Error> {
        /// The memory that a look for a loop takes for each instruction.
        const BYTES_TO_LOOK: usize = 24;
        self.end_block()?;
        let recorded = self.program();
        let rerolling = &self.rerolling;
        let blocks = recorded.steps[rerolling.first_step..].iter().rev();
        let blocks = blocks.take_while(|step| step.is_block()).count();
        let tail = Tail {
            recorded,
            constants: &self.scalar_constants,
            elided: &rerolling.elided,
            first_step: recorded.steps.len() - blocks,
        };
        let is_pressed = self.bytes_used > self.allowance.limit / PRESSING_SHARE;
        let bytes = BYTES_TO_LOOK * blocks * BasicBlock::LONGEST
            + 4 * PROBATION as usize * size_of::<(ScalarCall, f64)>();
        let reroller = (self.require(bytes).ok()).and_then(|()| {
            optional(|| OnlineReroller::of(tail, native::is_available(), is_pressed))?
        });
        // The looks that fail cost a bounded share of the recording.
        self.rerolling.patience = Some(NEXT_LOOK.max(blocks * BasicBlock::LONGEST / 2));
        self.rerolling.is_due = reroller.is_some();
        self.rerolling.current = reroller.map(|reroller| {
            Box::new(Current {
                id: fresh_id(|id| self.can_read(id)),
                reroller,
                calls: Vec::new(),
                next_audit: 0,
            })
        });
        Ok(())
    }

    /// Ends the loop that is being rerolled, if there is one. Whatever takes a slot comes after this.
    #[inline]
    pub(super) fn stop_rerolling(&mut self) -> Result<(), Error> {
        match self.rerolling.current.take() {
            Some(current) => self.end_loop(*current),
            None => Ok(()),
        }
    }

    #[cold]
    fn end_loop(&mut self, current: Current) -> Result<(), Error> {
        let Current {
            id,
            reroller,
            calls,
            ..
        } = current;
        let ended = Ended {
            number: self.rerolling.elided.count() as u32,
            first_recorded: reroller.count() - calls.len() as u32,
            results: Vec::with_capacity(calls.len()),
        };
        self.rerolling.is_due = false;
        self.spend(calls.len() * size_of::<Tag>())?;
        if ended.first_recorded > 0 {
            self.spend(reroller.bytes() + NOMINAL_BYTES * reroller.count() as usize)?;
            reroller.finish(&mut self.rerolling.elided);
            self.rerolling.first_step = self.program().steps.len();
            self.rerolling.patience = Some(NEXT_LOOK);
        }
        self.rerolling.ended.insert(id, ended);
        for (mut call, seen) in calls {
            let (a, b, _) = &mut call.operands;
            for operand in [a, b] {
                // Only a recorded variable knows the length of its sum.
                operand.tag = self.rerolling.recorded(operand.tag).unwrap_or(operand.tag);
            }
            let result = self.record(call)?;
            // A long sum is compensated only now, and that may have turned a comparison.
            self.rerolling.is_void |= call.is_guard && result.value != seen;
            let ended = self
                .rerolling
                .ended
                .get_mut(&id)
                .expect("it was just added");
            ended.results.push(result.tag);
        }
        Ok(())
    }

    /// Stops online rerolling for good, for a caller that will take the recording apart and so
    /// needs all of it.
    pub(super) fn forbid_rerolling(&mut self) -> Result<(), Error> {
        self.stop_rerolling()?;
        (self.rerolling.patience, self.rerolling.is_due) = (None, false);
        self.rerolling.is_void |= self.rerolling.elided.count() > 0;
        Ok(())
    }

    /// Whether variables with this id are this recording's, in an elided loop or not.
    pub fn can_read(&self, id: u32) -> bool {
        let rerolling = &self.rerolling;
        self.knows(id)
            || rerolling.ended.contains_key(&id)
            || rerolling.current.as_ref().is_some_and(|it| it.id == id)
    }

    /// The slot of a variable, if it is from an elided loop.
    pub(super) fn import(&mut self, var: Var) -> Result<Slot, Error> {
        let (number, index) = match self.rerolling.source(var.tag) {
            Some(Source::Slot(slot)) => return Ok(slot),
            // Only its value matters, and a body knows how to keep a constant.
            Some(_) if self.rerolling.is_void => return self.slot_of(Var::constant(var.value)),
            Some(Source::Elided(number, index)) => (number, index),
            _ => return Err(Error::ForeignVariable),
        };
        let bucket = index as usize % RECENT_IMPORTS;
        if self.rerolling.recent_imports[bucket].0 != var.tag {
            let imports = &self.rerolling.elided.imports;
            if imports.len() == imports.capacity() {
                self.spend_on_doubling(size_of_val(&imports[..]))?;
            }
            let slot = self.scalar_slot()?;
            self.write(slot as usize, &[var.value]);
            (self.rerolling.elided.imports).push(Import {
                slot,
                number,
                index,
            });
            self.rerolling.recent_imports[bucket] = (var.tag, slot);
        }
        Ok(self.rerolling.recent_imports[bucket].1)
    }
}

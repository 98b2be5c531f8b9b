//! Recording an ordinary operation with one check for room.
//!
//! While the window is open, the memory and the open block are known to have room, and the count of
//! slots is the window's. Anything else that touches the recorder closes it first, and only the end of
//! a scalar call opens it.
#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr::null_mut;

use super::{AnyMachine, Branch, Recorder};
use crate::ir::Slot;
use crate::ir::block::BasicBlock;
use crate::ir::packed::Word;
use crate::math::Format;
use crate::math::sums::two_sum;
use crate::op::{Formula, Op};
use crate::trace::Var;
use crate::trace::sums::LongSums;
use crate::trace::tag::Tag;

pub(super) struct Window {
    /// The next slot, and the one that it ends at in `f64` and in `f32`. An end is 0 in the other
    /// format, and if it is closed.
    next: usize,
    ends: [usize; 2],
    /// The tag, the value and the word that slot 0 would have.
    first: Tag,
    values: *mut (),
    words: *mut Word,
}

impl Window {
    pub const CLOSED: Self = Self {
        next: 0,
        ends: [0; 2],
        first: Tag::CONSTANT,
        values: null_mut(),
        words: null_mut(),
    };

    #[inline(always)]
    fn has_room<T>(&self) -> bool {
        self.next < self.ends[index_of::<T>()]
    }

    /// Fills the next slot.
    ///
    /// # Safety
    /// It must [have room](Self::has_room) for a `T`, and the word must name only slots below `next`.
    #[inline(always)]
    unsafe fn write<T>(&mut self, word: Word, value: T) {
        let (slot, values, words) = (self.next, self.values.cast::<T>(), self.words);
        self.next = slot + 1;
        // SAFETY: the memory is of `T`, and it and the block's room reach the window's end.
        unsafe {
            values.add(slot).write(value);
            words.wrapping_add(slot).write(word);
        }
    }
}

#[inline(always)]
const fn index_of<T>() -> usize {
    (size_of::<T>() == size_of::<f32>()) as usize
}

impl Recorder {
    #[inline(always)]
    pub fn close_window(&mut self) {
        if std::mem::take(&mut self.window.ends) != [0; 2] {
            let next = self.window.next;
            // SAFETY: the window has written the word of each slot that it has taken.
            unsafe { self.open_block.code.set_end(next) };
            self.program_mut().set_slots(next);
        }
    }

    #[inline(always)]
    pub(super) fn open_window(&mut self) {
        fn room<T>(memory: &mut [T]) -> (usize, *mut (), usize) {
            (index_of::<T>(), memory.as_mut_ptr().cast(), memory.len())
        }
        let next = self.program().slots;
        self.open_block.code.skip_to(next);
        // The instruction that fills a block takes the general way, which ends the block.
        let (end, words) = self.open_block.code.room(BasicBlock::LONGEST - 1);
        let (format, values, len) = in_precision!(&mut self.machine, |it| room(&mut it.memory));
        self.window = Window {
            next,
            ends: [0; 2],
            first: Tag::new(self.id, 0, false),
            values,
            words,
        };
        self.window.ends[format] = end.min(len.min(self.room));
    }

    /// Two operands, if the window has room and both have slots already.
    #[inline(always)]
    fn in_window<T>(&self, a: Var, b: Var) -> Option<[u64; 2]> {
        if !self.window.has_room::<T>() {
            return None;
        }
        Some([self.in_slot(a)?, self.in_slot(b)?])
    }

    #[inline(always)]
    fn in_slot(&self, var: Var) -> Option<u64> {
        let operand = var.tag.operand_after(self.window.first);
        if operand < 2 * self.window.next as u64 {
            Some(operand)
        } else if var.tag == Tag::CONSTANT {
            let slot = self.recent_constants.slot_of(var.value)?;
            Some(Word::operand((slot, false)))
        } else {
            None
        }
    }

    /// Gives a slot to whichever operand is a new constant, as the general way would. That starts a
    /// block at an instruction, and where blocks end decides when a loop is looked for.
    #[inline(always)]
    pub fn place_constant<T: Format>(&mut self, a: Var, b: Var) {
        let Var { value, tag } = if a.tag == Tag::CONSTANT { a } else { b };
        if tag == Tag::CONSTANT
            && self.window.has_room::<T>()
            && self.window.next > self.open_block.code.slots().start
            && self.scalar_constants.len() < self.scalar_constants.capacity()
            && self.recent_constants.slot_of(value).is_none()
        {
            let slot = self.window.next as Slot;
            self.scalar_constants.push((slot, value));
            self.recent_constants.insert(value, slot);
            let hole = self.open_block.code.count_hole();
            // SAFETY: there is room, and a hole names no slot.
            unsafe { self.window.write(hole, T::narrowed(value)) };
        }
    }

    /// Records an operation that is no guard, unless it needs more than the window can do.
    #[inline(always)]
    pub fn try_apply<T: Format>(&mut self, op: Op, a: Var, b: Var) -> Option<Var> {
        let operands = self.in_window::<T>(a, b)?;
        let sum_length = match op {
            Op::Add => 1 + a.tag.short_sum_length().max(b.tag.short_sum_length()),
            Op::Sub => 1 + a.tag.short_sum_length(),
            _ => 0,
        };
        let (a, b) = (T::narrowed(a.value), T::narrowed(b.value));
        if sum_length > Tag::SHORT_SUM || (op.is_watched() && op.is_tied(a, b)) {
            return None;
        }
        if op.is_watched() {
            self.open_block.has_checks = true;
        }
        let flows = |side: usize| operands[side] & u64::from(Formula::from(op).varies_with(side));
        let result = 2 * self.window.next as u64 + (flows(0) | flows(1));
        let (value, tag) = (
            op.evaluate(a, b),
            self.window.first.advanced(result, sum_length),
        );
        // SAFETY: there is room, and the operands are below the next slot.
        unsafe { self.window.write(Word::new(op, operands), value) };
        let value = T::widened(value);
        Some(Var { value, tag })
    }

    /// Records the next step of the latest long sum, as the general way would.
    #[inline(always)]
    pub fn try_long_sum<T: Format>(&mut self, op: Op, a: Var, b: Var) -> Option<Var> {
        let (op, total, term, sign) = match op {
            Op::Add if b.tag.sum_length() > a.tag.sum_length() => (Op::CompensatedAdd, b, a, 1.0),
            Op::Add => (Op::CompensatedAdd, a, b, 1.0),
            Op::Sub => (Op::CompensatedSub, a, b, -1.0),
            _ => return None,
        };
        let carry = self.sums.latest_carry(total.tag)?;
        if !self.window.has_room::<T>() || total.tag.recording() != self.id {
            return None;
        }
        let operands = [
            Word::operand((total.tag.slot(), total.tag.is_active())),
            self.in_slot(term)?,
        ];
        let result = Tag::new(
            self.id,
            self.window.next as Slot,
            (operands[0] | operands[1]) & 1 == 1,
        );
        self.open_block.code.push_carry(carry);
        // SAFETY: there is room. The latest sum has its total and its carry below the next slot.
        let sum = unsafe {
            let carry = self.window.values.cast::<T>().add(carry as usize);
            let term = T::narrowed(sign * term.value) + carry.read();
            let [sum, lost] = two_sum(T::narrowed(total.value), term);
            carry.write(lost);
            self.window.write(Word::new(op, operands), sum);
            T::widened(sum)
        };
        self.trace.has_cancelling_sum |= sum.abs() < LongSums::CANCELLED * a.value.abs();
        let tag = self.sums.extend_latest(result, carry);
        Some(Var { value: sum, tag })
    }

    /// Records a comparison as a guard of the form `op`, unless it is tied.
    #[inline(always)]
    pub fn try_guard<T: Format>(
        &mut self,
        [comparison, op]: [Op; 2],
        a: Var,
        b: Var,
        location: &'static Location,
    ) -> Option<bool> {
        let operands = self.in_window::<T>(a, b)?;
        let (a, b) = (T::narrowed(a.value), T::narrowed(b.value));
        if op != comparison && op.is_tied(a, b) {
            return None;
        }
        let value = comparison.evaluate(a, b);
        let outcome = !value.is_zero();
        let spare = self.branches.spare_capacity_mut().first_mut()?;
        spare.write(Branch { location, outcome });
        // SAFETY: the next entry has just been written.
        unsafe { self.branches.set_len(self.branches.len() + 1) };
        self.open_block.has_checks = true;
        // SAFETY: there is room, and the operands are below the next slot.
        unsafe { self.window.write(Word::guard(op, outcome, operands), value) };
        Some(outcome)
    }
}

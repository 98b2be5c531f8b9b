//! Recording scalar operations and their constants.

use std::panic::Location;

use super::{AnyMachine, Branch, Recorder, ScalarCall};
use crate::ir::Slot;
use crate::ir::instruction::{Effect, Instruction, Operand};
use crate::math::{Error, Format};
use crate::op::Op;
use crate::trace::Var;
use crate::trace::sums::{LongSums, RunningSum};
use crate::trace::tag::Tag;

impl Recorder {
    /// Records and evaluates any scalar operation of the closure, and opens the window for the next.
    #[inline(always)]
    pub fn scalar_call(
        &mut self,
        call: ScalarCall,
        location: &'static Location,
    ) -> Result<Var, Error> {
        if self.rerolling.is_due {
            return self.reroll_online(call);
        }
        self.note_location(self.program().slots, location);
        let before = call.op.is_watched().then(|| self.tally());
        let result = self.record(call)?;
        if before.is_some_and(|before| before != self.tally()) {
            let (lines, count) = &mut self.trace.tied_lines;
            if !lines.iter().any(|&it| std::ptr::eq(it, location)) {
                lines.push(location);
            }
            *count = count.saturating_add(1);
        }
        if call.is_guard {
            if self.branches.len() == self.branches.capacity() {
                self.spend_on_doubling(size_of_val(&self.branches[..]))?;
            }
            let outcome = result.value != 0.0;
            self.branches.push(Branch { location, outcome });
        }
        if !self.rerolling.is_due && self.trace.locations.is_none() {
            self.open_window();
        }
        Ok(result)
    }

    /// The slot of a variable of this recording, or one for a constant.
    #[inline(always)]
    pub fn slot_of(&mut self, var: Var) -> Result<Slot, Error> {
        if var.tag.recording() == self.id {
            return Ok(var.tag.slot());
        }
        match self.recent_constants.slot_of(var.value) {
            Some(slot) if var.tag == Tag::CONSTANT && !self.rerolling.is_due => Ok(slot),
            _ => self.constant(var),
        }
    }

    #[inline(never)]
    fn constant(&mut self, var: Var) -> Result<Slot, Error> {
        self.stop_rerolling()?;
        if var.tag != Tag::CONSTANT {
            return if self.knows(var.tag.recording()) {
                Ok(var.tag.slot())
            } else {
                self.import(var)
            };
        }
        if let Some(slot) = self.recent_constants.slot_of(var.value) {
            return Ok(slot);
        }
        if self.scalar_constants.len() == self.scalar_constants.capacity() {
            self.spend_on_doubling(size_of_val(&self.scalar_constants[..]))?;
        }
        let slot = self.scalar_slot()?;
        self.scalar_constants.push((slot, var.value));
        self.recent_constants.insert(var.value, slot);
        in_precision!(&mut self.machine, |machine| machine
            .write_constants(slot as usize, &[var.value]));
        Ok(slot)
    }

    /// Records and evaluates one scalar operation, as a guard if `is_guard`.
    #[inline(always)]
    pub fn apply(&mut self, op: Op, a: Var, b: Var, is_guard: bool) -> Result<Var, Error> {
        let operands = [self.operand(a)?, self.operand(b)?];
        let sums = [self.sums.read(a.tag), self.sums.read(b.tag)];
        let mut out = self.scalar_slot()?;
        if !matches!(op, Op::Add | Op::Sub) {
            return self.push_instruction(Instruction::new(op, out, operands), is_guard);
        }
        let total = usize::from(op == Op::Add && sums[1].length > sums[0].length);
        let RunningSum { length, mut carry } = sums[total];
        // A body is planned at once, and must not change a carry outside it.
        let result = if length == LongSums::LONG && self.enclosing.is_empty() {
            // A new carry takes the slot that was meant for the sum, so that slots stay in order.
            let kept = carry.unwrap_or(out);
            if carry.replace(kept).is_none() {
                out = self.start_carry(kept)?;
            }
            let op = if op == Op::Add {
                Op::CompensatedAdd
            } else {
                Op::CompensatedSub
            };
            let operands = [operands[total], operands[1 - total], (kept, false)];
            let sum = self.push_instruction(Instruction::new(op, out, operands), false)?;
            self.trace.has_cancelling_sum |= sum.value.abs() < LongSums::CANCELLED * a.value.abs();
            sum
        } else {
            self.push_instruction(Instruction::new(op, out, operands), false)?
        };
        let length = length.saturating_add(1);
        let tag = self.sums.keep(result.tag, RunningSum { length, carry });
        Ok(Var { tag, ..result })
    }

    /// Records and evaluates `a b + c`, rounded once.
    pub fn multiply_add(&mut self, [a, b, c]: [Var; 3]) -> Result<Var, Error> {
        let operands = [self.operand(a)?, self.operand(b)?, self.operand(c)?];
        for operand in [a, b, c] {
            self.sums.read(operand.tag);
        }
        let out = self.scalar_slot()?;
        self.push_instruction(Instruction::new(Op::MulAdd, out, operands), false)
    }

    #[inline(always)]
    pub(super) fn operand(&mut self, var: Var) -> Result<Operand, Error> {
        Ok((self.slot_of(var)?, var.tag.is_active()))
    }

    /// Makes a carry of the slot that was meant for a long sum, and returns another for the sum.
    #[cold]
    fn start_carry(&mut self, carry: Slot) -> Result<Slot, Error> {
        let zero = (self.program().one + 1, false);
        self.push_instruction(Instruction::new(Op::Copy, carry, [zero]), false)?;
        self.scalar_slot()
    }

    #[inline(always)]
    pub(super) fn push_instruction(
        &mut self,
        mut instruction: Instruction,
        is_guard: bool,
    ) -> Result<Var, Error> {
        let value = in_precision!(&mut self.machine, |machine| Format::widened(
            machine.step(&instruction)
        ));
        if is_guard {
            instruction.effect = Effect::Guard(value != 0.0);
        }
        // Constants may have taken the last places of the block.
        self.end_block_before(instruction.out)?;
        self.open_block.push(instruction);
        self.end_block_before(instruction.out + 1)?;
        Ok(Var {
            value,
            tag: Tag::new(self.id, instruction.out, instruction.active != 0),
        })
    }

    #[inline(always)]
    fn end_block_before(&mut self, slot: Slot) -> Result<(), Error> {
        if self.open_block.ends_before(slot) {
            self.rerolling.note_full_block(self.open_block.code.count());
            self.end_block()?;
        }
        Ok(())
    }
}

//! Recording scalar operations and their constants.

use super::{AnyMachine, RECENT_CONSTANTS, Recorder};
use crate::ir::Slot;
use crate::ir::block::{Effect, Instruction, Operand};
use crate::math::{Error, Format};
use crate::op::Op;
use crate::trace::Var;
use crate::trace::current::Tag;

#[inline(always)]
fn bucket(bits: u64) -> usize {
    (bits.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - RECENT_CONSTANTS.ilog2())) as usize
}

impl Recorder {
    /// The slot of a variable of this recording, or one for a constant.
    #[inline(always)]
    pub fn slot_of(&mut self, var: Var) -> Result<Slot, Error> {
        if var.tag.recording() == self.id {
            return Ok(var.tag.slot());
        }
        let bits = var.value.to_bits();
        match self.recent_constants[bucket(bits)] {
            (known, slot @ 1..)
                if known == bits && var.tag == Tag::CONSTANT && !self.rerolling.is_due =>
            {
                Ok(slot)
            }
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
        let bits = var.value.to_bits();
        if let (known, slot @ 1..) = self.recent_constants[bucket(bits)]
            && known == bits
        {
            return Ok(slot);
        }
        if self.scalar_constants.len() == self.scalar_constants.capacity() {
            self.spend_on_doubling(size_of_val(&self.scalar_constants[..]))?;
        }
        let slot = self.scalar_slot()?;
        self.scalar_constants.push((slot, var.value));
        self.recent_constants[bucket(bits)] = (bits, slot);
        in_precision!(&mut self.machine, |machine| machine
            .write_constants(slot as usize, &[var.value]));
        Ok(slot)
    }

    /// Records and evaluates one scalar operation, as a guard if `is_guard`.
    #[inline(always)]
    pub fn apply(&mut self, op: Op, a: Var, b: Var, is_guard: bool) -> Result<Var, Error> {
        let (a, b) = (self.operand(a)?, self.operand(b)?);
        let lengths = [self.sums.read(a.0), self.sums.read(b.0)];
        let out = self.scalar_slot()?;
        if matches!(op, Op::Add | Op::Sub) {
            let is_swapped = op == Op::Add && lengths[1] > lengths[0];
            let (length, total, term) = if is_swapped {
                (lengths[1], b, a)
            } else {
                (lengths[0], a, b)
            };
            // A body is planned at once, and must not change a carry outside it.
            if self.sums.extend(length, out) && self.enclosing.is_empty() {
                let (out, carry) = match self.sums.take_carry(total.0) {
                    Some(carry) => (out, carry),
                    // The carry takes the slot that was meant for the sum, so that slots stay in order.
                    None => (self.start_carry(out)?, out),
                };
                self.sums.keep_carry(out, carry);
                let op = if op == Op::Add {
                    Op::CompensatedAdd
                } else {
                    Op::CompensatedSub
                };
                let step = Instruction::new(op, out, [total, term, (carry, false)]);
                return self.push_instruction(step, false);
            }
        }
        self.push_instruction(Instruction::new(op, out, [a, b]), is_guard)
    }

    /// Records and evaluates `a b + c`, rounded once.
    pub fn multiply_add(&mut self, [a, b, c]: [Var; 3]) -> Result<Var, Error> {
        let operands = [self.operand(a)?, self.operand(b)?, self.operand(c)?];
        for (slot, _) in operands {
            self.sums.read(slot);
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
        let out = self.scalar_slot()?;
        let length = self.sums.read(carry);
        self.sums.extend(length, out);
        Ok(out)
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
        self.open_block.push(instruction);
        if self.open_block.is_full() {
            self.rerolling.note_full_block();
            self.end_block()?;
        }
        Ok(Var {
            value,
            tag: Tag::new(self.id, instruction.out, instruction.active != 0),
        })
    }
}

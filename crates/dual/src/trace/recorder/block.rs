//! The basic block that a closure is writing.

use crate::ir::block::BasicBlock;
use crate::ir::instruction::Instruction;
use crate::ir::packed::{Packed, Word};
use crate::ir::{Slot, Step};

#[derive(Default)]
pub(super) struct OpenBlock {
    pub code: Packed,
    pub has_checks: bool,
    /// Lists for the blocks to come. Memory that was used lately is in the cache, and mapped.
    pub spares: Vec<Vec<Word>>,
}

impl OpenBlock {
    /// Whether it has no place for a word of this slot.
    #[inline(always)]
    pub fn ends_before(&self, slot: Slot) -> bool {
        let slots = self.code.slots();
        !slots.is_empty() && slot as usize >= slots.start + BasicBlock::LONGEST
    }

    #[inline(always)]
    pub fn push(&mut self, instruction: Instruction) {
        self.has_checks |= instruction.is_checked();
        self.code.push(instruction);
    }

    /// Forgets the instructions so far.
    pub fn clear(&mut self) {
        (self.code, self.has_checks) = (Packed::default(), false);
    }

    /// The step for the instructions so far, if there are any.
    pub fn finish(&mut self, stays_packed: bool) -> Option<Step> {
        if self.code.count() == 0 {
            self.clear();
            return None;
        }
        let is_full = self.code.words().len() > BasicBlock::LONGEST / 2;
        let next = match self.spares.pop_if(|_| is_full) {
            Some(spare) => spare,
            None => Vec::with_capacity(if is_full { BasicBlock::LONGEST } else { 0 }),
        };
        let mut code = std::mem::replace(&mut self.code, Packed::reusing(next));
        code.trim(is_full || !stays_packed);
        let has_checks = std::mem::take(&mut self.has_checks);
        let (step, spare) = BasicBlock::recorded(code, has_checks, stays_packed);
        self.spares.extend(spare);
        Some(step)
    }
}

//! Emitting what did not become a map. Arithmetic takes the one form `a b ± c d`, so that a long
//! run of it needs no dispatch. Factors of 1 and -0 make that a plain sum, difference or product.

use super::emit::SlpEmitter;
use super::forest::{TreeRole, op_of, operands};
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{Slot, View};
use crate::list::MapEach;
use crate::op::Op;

impl SlpEmitter<'_> {
    /// Emits a tree, operands first.
    pub(super) fn tree(&mut self, index: usize) {
        let at = self.forest.instructions[index];
        for slot in operands(at) {
            match self.fused_product(at, slot) {
                Some(product) => operands(product).for_each(|factor| self.branch(factor)),
                None => self.branch(slot),
            }
        }
        let op = op_of(at);
        let one = (self.program.one, false);
        let nothing = [one, (one.0 + 1, false)];
        let instruction = match op {
            Op::Add | Op::Sub => {
                Instruction::link(0, self.term(at, 0), self.term(at, 1), op == Op::Sub)
            }
            Op::Mul | Op::Square => Instruction::link(0, self.factors(at), nothing, false),
            Op::Neg => Instruction::link(0, nothing, self.term(at, 0), true),
            _ => Instruction {
                operands: at.operands.map_each(|slot| self.locate(slot)),
                ..*at
            },
        };
        let out = self.program.allocate(1).start as Slot;
        self.moved[index] = out;
        self.open_block.push(Instruction { out, ..instruction });
        if self.open_block.is_full() {
            self.end_block();
        }
    }

    /// Copies a few slots to consecutive ones.
    pub(super) fn side_by_side(&mut self, view: &View) -> View {
        let copies = self.program.allocate(view.lanes);
        let one = (self.program.one, false);
        for (out, slot) in copies.clone().zip(view.slots()) {
            let copy = Instruction::link(
                out as Slot,
                [one, (slot as Slot, true)],
                [one, (one.0 + 1, false)],
                false,
            );
            self.open_block.push(copy);
        }
        View::dense(copies)
    }

    fn branch(&mut self, slot: Slot) {
        if let Some(index) = self.forest.writer_with(slot, TreeRole::Branch) {
            self.tree(index);
        }
    }

    fn factors(&mut self, product: &Instruction) -> [Operand; 2] {
        let last = product.formula.op.arity() - 1;
        [0, last].map_each(|side| (self.locate(product.operands[side]), product.is_active(side)))
    }

    /// An operand of a sum, as a product.
    fn term(&mut self, sum: &Instruction, side: usize) -> [Operand; 2] {
        match self.fused_product(sum, sum.operands[side]) {
            Some(product) => self.factors(product),
            None => [
                (self.program.one, false),
                (self.locate(sum.operands[side]), sum.is_active(side)),
            ],
        }
    }
}

impl<'a> SlpEmitter<'a> {
    /// The product in this slot, if only this sum reads it, and so can take it in.
    fn fused_product(&self, sum: &Instruction, slot: Slot) -> Option<&'a Instruction> {
        let writer = self.forest.instructions[self.forest.writer_with(slot, TreeRole::Branch)?];
        let is_fused = matches!(op_of(sum), Op::Add | Op::Sub | Op::Neg)
            && matches!(op_of(writer), Op::Mul | Op::Square);
        is_fused.then_some(writer)
    }
}

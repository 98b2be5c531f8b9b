//! Emitting what did not vectorise: long runs of arithmetic as chains, and the rest as it was.

use super::emit::Emitter;
use super::forest::{Role, operands};
use crate::kernel::Block;
use crate::kernel::chain::{Chain, Link};
use crate::primitive::Op;
use crate::tape::Slot;
use crate::tape::program::Instruction;

/// Shorter runs do not repay a step of their own.
const SHORTEST_CHAIN: usize = 10;
/// A reverse sweep adds to the slots of 1 and 0 like any others. Several copies, taken in turn,
/// keep those additions from waiting for each other.
const COPIES: usize = 8;
/// In place of a new slot, for an instruction of the run at hand.
const IN_RUN: Slot = Slot::MAX - 1;
const FUSED: Slot = Slot::MAX - 2;

/// Slots of 1 and of -0, which changes no number that it is added to.
#[derive(Default)]
pub(super) struct Neutrals {
    slots: Vec<[Slot; 2]>,
    turn: usize,
}

impl Emitter<'_> {
    /// Queues a tree, operands first.
    pub(super) fn queue_tree(&mut self, index: usize) {
        for slot in operands(&self.recorded.instructions[index]) {
            if let Some(branch) = self.forest.writer_with(slot, Role::Branch) {
                self.queue_tree(branch);
            }
        }
        self.queued.push(index as u32);
    }

    pub(super) fn flush_scalars(&mut self) {
        let (queued, instructions) = (
            std::mem::take(&mut self.queued),
            &self.recorded.instructions,
        );
        let is_arithmetic = |index: &u32| instructions[*index as usize].op.is_arithmetic();
        for run in queued.chunk_by(|a, b| is_arithmetic(a) && is_arithmetic(b)) {
            if run.len() >= SHORTEST_CHAIN {
                self.chain(run);
            } else {
                run.iter()
                    .for_each(|&index| self.instruction(index as usize));
            }
        }
    }

    fn instruction(&mut self, index: usize) {
        let instruction = self.recorded.instructions[index];
        let (a, b) = (self.locate(instruction.a), self.locate(instruction.b));
        let out = self.allocate(1) as Slot;
        self.moved[index] = out;
        self.program.push_instruction(Instruction {
            out,
            a,
            b,
            ..instruction
        });
    }

    fn chain(&mut self, run: &[u32]) {
        let instructions = &self.recorded.instructions;
        let mut len = run.len();
        for &index in run {
            self.moved[index as usize] = IN_RUN;
            let reader = &instructions[index as usize];
            for slot in operands(reader).filter(|_| matches!(reader.op, Op::Add | Op::Sub)) {
                let product = self
                    .forest
                    .writer_with(slot, Role::Branch)
                    .filter(|&writer| matches!(instructions[writer].op, Op::Mul | Op::Square));
                if let Some(product) = product.filter(|&product| self.moved[product] == IN_RUN) {
                    self.moved[product] = FUSED;
                    len -= 1;
                }
            }
        }
        let out = self.allocate(len);
        let mut links = Vec::with_capacity(len);
        for &index in run {
            if self.moved[index as usize] != FUSED {
                self.moved[index as usize] = (out + links.len()) as Slot;
                links.push(self.link(&instructions[index as usize]));
            }
        }
        self.push_block(Block::Chain(Chain::new(out, links)));
    }

    fn link(&mut self, instruction: &Instruction) -> Link {
        let nothing = self.next_neutrals();
        match instruction.op {
            Op::Add | Op::Sub => Link::new(
                self.as_product(instruction.a),
                self.as_product(instruction.b),
                instruction.op == Op::Sub,
            ),
            Op::Mul | Op::Square => Link::new(
                [self.locate(instruction.a), self.locate(instruction.b)],
                nothing,
                false,
            ),
            _ => Link::new(
                nothing,
                self.as_product(instruction.a),
                instruction.op == Op::Neg,
            ),
        }
    }

    fn as_product(&mut self, slot: Slot) -> [Slot; 2] {
        match self
            .forest
            .writer_with(slot, Role::Branch)
            .filter(|&writer| self.moved[writer] == FUSED)
        {
            Some(product) => [
                self.recorded.instructions[product].a,
                self.recorded.instructions[product].b,
            ]
            .map(|factor| self.locate(factor)),
            None => [self.next_neutrals()[0], self.locate(slot)],
        }
    }

    fn next_neutrals(&mut self) -> [Slot; 2] {
        self.neutrals.turn = (self.neutrals.turn + 1) % COPIES;
        while self.neutrals.slots.len() <= self.neutrals.turn {
            let pair = [1.0, -0.0].map(|value| self.new_constant(value));
            self.neutrals.slots.push(pair);
        }
        self.neutrals.slots[self.neutrals.turn]
    }
}

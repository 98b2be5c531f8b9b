//! Running scalar instructions.
#![allow(unsafe_code)]

use std::cell::Cell;

use super::frame::{Frame, Halt, note_tie};
use crate::ir::block::BasicBlock;
use crate::ir::instruction::{Effect, Instruction};
use crate::kernel::Cells;
use crate::list::MapEach;
use crate::math::Format;
use crate::math::sums::two_sum;
use crate::op::{Op, Tally};

/// An instruction, with the cells that it names.
#[derive(Clone, Copy)]
pub(super) struct Bound<'a, T> {
    at: &'a Instruction,
    /// Memory that is known to hold every slot of the instruction. Bounds checks would be a third
    /// of a link's work.
    memory: Cells<'a, T>,
}

impl<'a, T: Format> Bound<'a, T> {
    #[inline(always)]
    pub fn new(memory: Cells<'a, T>, at: &'a Instruction) -> Self {
        Self {
            at,
            memory: &memory[..at.reach()],
        }
    }

    #[inline(always)]
    fn operand(self, side: usize) -> &'a Cell<T> {
        // SAFETY: the memory was cut at a reach that is past this slot.
        unsafe { self.memory.get_unchecked(self.at.operands[side] as usize) }
    }

    #[inline(always)]
    pub fn out(self) -> &'a Cell<T> {
        // SAFETY: as for an operand.
        unsafe { self.memory.get_unchecked(self.at.out as usize) }
    }

    #[inline(always)]
    fn is_link(self) -> bool {
        matches!(
            self.at.formula.op,
            Op::SumOfProducts | Op::DifferenceOfProducts
        )
    }

    /// The two signed terms of a link, with no branch.
    #[inline(always)]
    fn terms(self) -> [T; 2] {
        let value = |side: usize| self.operand(side).get();
        let sign = T::SIGNS[usize::from(self.at.formula.op == Op::DifferenceOfProducts)];
        [value(0) * value(1), (sign * value(2)) * value(3)]
    }

    #[inline(always)]
    fn store(self, result: T) {
        if self.at.effect == Effect::Add {
            self.out().set(self.out().get() + result);
        } else {
            self.out().set(result);
        }
    }

    #[inline(always)]
    fn run(self, frame: &Frame<T>) -> Result<(), Halt> {
        if !self.is_link() {
            return self.evaluate(|result| self.check(frame, result));
        }
        let [first, second] = self.terms();
        self.store(first + second);
        Ok(())
    }

    /// Fills the slot of any instruction. If it may be a comparison, `check` gets its result.
    #[inline(always)]
    pub fn evaluate(self, check: impl FnOnce(T) -> Result<(), Halt>) -> Result<(), Halt> {
        let formula = self.at.formula;
        let a = self.operand(0).get();
        let b = self.operand(1).get();
        self.store(match formula.op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul | Op::Square => a * b,
            Op::Neg => -a,
            Op::NegatedProducts => -(a * b + self.operand(2).get() * self.operand(3).get()),
            Op::CompensatedAdd => self.compensated_sum(a, b),
            Op::CompensatedSub => self.compensated_sum(a, -b),
            _ => {
                let result = formula.look_up([a, b, self.operand(2).get(), self.operand(3).get()]);
                self.out().set(result);
                return if self.at.is_checked() {
                    check(result)
                } else {
                    Ok(())
                };
            }
        });
        Ok(())
    }

    /// `total + term`, with what earlier steps lost to rounding put back, and this step's loss kept.
    #[inline(always)]
    fn compensated_sum(self, total: T, term: T) -> T {
        let [sum, lost] = two_sum(total, term + self.operand(2).get());
        self.operand(2).set(lost);
        sum
    }

    #[inline(always)]
    pub fn check(self, frame: &Frame<T>, result: T) -> Result<(), Halt> {
        if frame.is_guarded && self.at.expected() == Some(result.is_zero()) {
            return Err(Halt::Guard);
        }
        self.tally(frame.tally, result);
        if frame.log.is_some() && self.at.formula.op.is_watched() {
            self.log(frame);
        }
        Ok(())
    }

    #[inline(never)]
    fn log(self, frame: &Frame<T>) {
        let lane = (
            [self.operand(0).get(), self.operand(1).get()],
            self.at.out as usize,
        );
        frame.with_log(|log| log.note((self.at.formula.op, 1, true), |_| lane));
    }

    #[inline(always)]
    pub fn tally(self, tally: &Cell<Tally>, result: T) {
        let op = self.at.formula.op;
        let (a, b) = (self.operand(0).get(), self.operand(1).get());
        if op.is_watched() && op.is_tied(a, b) {
            note_tie(tally, (op, self.at.out as usize), [a, b, result]);
        }
    }
}

#[inline(never)]
pub(super) fn run<T: Format>(frame: &Frame<T>, block: &BasicBlock) -> Result<(), Halt> {
    let memory = &frame.memory[..block.reach()];
    block
        .instructions()
        .iter()
        .try_for_each(|at| Bound { at, memory }.run(frame))
}

/// Runs two independent basic blocks by turns. Each instruction mostly waits for the one before, so
/// two such chains take less time together than apart.
#[inline(never)]
pub(super) fn run_together<T: Format>(
    frame: &Frame<T>,
    blocks: [&BasicBlock; 2],
) -> Result<(), Halt> {
    let memory = &frame.memory[..blocks[0].reach().max(blocks[1].reach())];
    let [mut short, mut long] = blocks.map_each(BasicBlock::instructions);
    if short.len() > long.len() {
        (short, long) = (long, short);
    }
    let bound = |at| Bound { at, memory };
    // Enough turns take two of the longer for both to end together.
    let doubled = (long.len() - short.len()).min(short.len());
    let (few, short) = short.split_at(doubled);
    let (pairs, long) = long.split_at(2 * doubled);
    for (one, [first, second]) in few.iter().zip(pairs.as_chunks().0) {
        bound(first).run(frame)?;
        bound(one).run(frame)?;
        bound(second).run(frame)?;
    }
    for (one, other) in short.iter().zip(long) {
        bound(other).run(frame)?;
        bound(one).run(frame)?;
    }
    long[short.len()..]
        .iter()
        .try_for_each(|at| bound(at).run(frame))
}

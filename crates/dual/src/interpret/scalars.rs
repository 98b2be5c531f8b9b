//! Running scalar instructions.

use super::{Frame, Halt};
use crate::ir::Write;
use crate::ir::stretch::{Instruction, Stretch};
use crate::kernel::Cells;
use crate::kernel::loops::accumulate;
use crate::math::Format;
use crate::op::Op;

pub(super) fn run<T: Format>(frame: &Frame<T>, stretch: &Stretch) -> Result<(), Halt> {
    match stretch.write {
        Write::Set => set(frame, &stretch.instructions),
        Write::Add => {
            add(frame.memory, &stretch.instructions);
            Ok(())
        }
    }
}

#[inline(never)]
fn set<T: Format>(frame: &Frame<T>, instructions: &[Instruction]) -> Result<(), Halt> {
    let memory = frame.memory;
    for at in instructions {
        let result = if is_link(at) {
            let [first, second] = terms(memory, at);
            first + second
        } else {
            let result = evaluate(memory, at);
            if at.formula.op.is_watched() | at.expected.is_some() {
                check(frame, at, result)?;
            }
            result
        };
        memory[at.out as usize].set(result);
    }
    Ok(())
}

/// Only links add to their slots.
#[inline(never)]
fn add<T: Format>(memory: Cells<T>, links: &[Instruction]) {
    for link in links {
        let ([first, second], out) = (terms(memory, link), &memory[link.out as usize]);
        // The first term is usually the last to be ready.
        accumulate(out, second);
        accumulate(out, first);
    }
}

#[inline(always)]
fn is_link(at: &Instruction) -> bool {
    matches!(at.formula.op, Op::SumOfProducts | Op::DifferenceOfProducts)
}

/// The two signed terms of a link, with no branch.
#[inline(always)]
fn terms<T: Format>(memory: Cells<T>, link: &Instruction) -> [T; 2] {
    let value = |side: usize| memory[link.operands[side] as usize].get();
    let sign = [T::one(), -T::one()][usize::from(link.formula.op == Op::DifferenceOfProducts)];
    [value(0) * value(1), (sign * value(2)) * value(3)]
}

/// The result of an instruction.
#[inline(always)]
pub(super) fn evaluate<T: Format>(memory: Cells<T>, at: &Instruction) -> T {
    let value = |side: usize| memory[at.operands[side] as usize].get();
    let (a, b) = (value(0), value(1));
    match at.formula.op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul | Op::Square => a * b,
        Op::Neg => -a,
        Op::Accrue => carried_sum(memory, at, a, b),
        Op::Deduct => carried_sum(memory, at, a, -b),
        _ => at.formula.look_up([a, b, value(2), value(3)]),
    }
}

/// `total + term`, with what earlier steps lost to rounding put back, and this step's loss kept.
#[inline]
fn carried_sum<T: Format>(memory: Cells<T>, at: &Instruction, total: T, term: T) -> T {
    let carry = &memory[at.operands[2] as usize];
    let term = term + carry.get();
    let sum = total + term;
    let taken = sum - total;
    let lost = (total - (sum - taken)) + (term - taken);
    carry.set(if lost.is_finite() { lost } else { T::zero() });
    sum
}

#[inline]
pub(super) fn check<T: Format>(frame: &Frame<T>, at: &Instruction, result: T) -> Result<(), Halt> {
    if frame.is_guarded && at.expected == Some(result.is_zero()) {
        return Err(Halt::Guard);
    }
    let (op, [a, b]) = (
        at.formula.op,
        [0, 1].map(|side| frame.memory[at.operands[side] as usize].get()),
    );
    if op.is_watched() && at.formula.partial.is_none() && op.is_tied(a, b) {
        frame.note_ties(op, 1, (!result.is_zero()).into());
    }
    Ok(())
}

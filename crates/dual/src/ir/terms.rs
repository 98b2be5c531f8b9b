//! A recording's steps spelled out as scalar terms, each of which adds to its slot.

use std::ops::Range;

use super::instruction::{Instruction, Operand};
use super::{Input, Kind, Program, RecordedSteps, Recording, Slot, Step};
use crate::list::MapEach;
use crate::math::Format;
use crate::op::Op;

/// A piece of a step. A user's closure, a factorization or a loop is no sum of primitives, and
/// comes whole.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Term(Instruction),
    Whole(&'a Step),
}

impl Instruction {
    /// The operands of a term and its own value, which may be one of many in its slot.
    #[inline]
    pub fn point<T: Format>(&self, values: &[T]) -> [T; 3] {
        let [a, b] = [0, 1].map_each(|side| values[self.operands[side] as usize]);
        let y = match self.formula.op {
            Op::Mul | Op::Copy | Op::Keep => self.formula.look_up([a, b, a, a]),
            _ => values[self.out as usize],
        };
        [a, b, y]
    }
}

impl Piece<'_> {
    pub fn results(&self) -> Range<usize> {
        match self {
            Self::Term(term) => term.out as usize..term.out as usize + 1,
            Self::Whole(step) => {
                // The outputs of one step are made one after another.
                let spans = step.outputs.iter().map(|output| output.view.span());
                let hull = spans.filter(|span| !span.is_empty());
                hull.reduce(|a, b| a.start..b.end).unwrap_or_default()
            }
        }
    }

    /// Visits each span of operands that a derivative flows in through.
    pub fn visit_active(&self, mut visit: impl FnMut(Range<usize>)) {
        match self {
            Self::Term(term) => (0..2)
                .filter(|&side| term.is_active(side))
                .for_each(|side| {
                    visit(term.operands[side] as usize..term.operands[side] as usize + 1)
                }),
            Self::Whole(step) => (step.inputs.iter())
                .filter(|input| input.active)
                .for_each(|input| visit(input.view.span())),
        }
    }
}

/// Visits the pieces that lead to these slots, last first, and returns which slots ended up marked.
/// `follow` marks the operands of a piece that the trail goes on through.
pub(crate) fn trace_back(
    program: &Recording,
    slots: impl Iterator<Item = usize>,
    mut follow: impl FnMut(Piece, &mut [bool]),
) -> Vec<bool> {
    let mut is_marked = vec![false; program.slots];
    for slot in slots {
        is_marked[slot] = true;
    }
    visit::<true>(program.recorded_steps(), |piece| {
        if is_marked[piece.results()].contains(&true) {
            follow(piece, &mut is_marked);
        }
    });
    is_marked
}

/// Visits the pieces of a recording's steps, in order or backward. Each term has at most two operands.
#[inline(always)]
pub(crate) fn visit<'a, const BACKWARD: bool>(
    recorded: RecordedSteps<'a>,
    mut visit: impl FnMut(Piece<'a>),
) {
    let steps = recorded.as_slice();
    let turned = |index: usize, len: usize| if BACKWARD { len - 1 - index } else { index };
    for index in 0..steps.len() {
        let step = &steps[turned(index, steps.len())];
        let Kind::Scalars(block) = &step.kind else {
            unroll(recorded, step, &mut visit);
            continue;
        };
        let instructions = block.instructions();
        for index in 0..instructions.len() {
            let instruction = &instructions[turned(index, instructions.len())];
            if instruction.formula.op == Op::MulAdd {
                split(instruction)
                    .into_iter()
                    .for_each(|it| (&mut visit as &mut dyn Visitor).visit(Piece::Term(it)));
            } else {
                visit(Piece::Term(*instruction));
            }
        }
    }
}

/// A callback for terms. `dyn FnMut` would do, but its table of methods holds two copies of a
/// visitor's code.
trait Visitor<'a> {
    fn visit(&mut self, piece: Piece<'a>);
}

impl<'a, F: FnMut(Piece<'a>)> Visitor<'a> for F {
    fn visit(&mut self, piece: Piece<'a>) {
        self(piece);
    }
}

/// The two terms of a fused multiplication and addition.
pub(crate) fn split(fused: &Instruction) -> [Instruction; 2] {
    let [a, b, c] = [0, 1, 2].map_each(|side| fused.operand(side));
    [
        Instruction::new(Op::Mul, fused.out, [a, b]),
        Instruction::new(Op::Copy, fused.out, [c]),
    ]
}

/// The terms of an array step do not depend on each other, so one order serves both directions.
fn unroll<'a>(recorded: RecordedSteps, step: &'a Step, visitor: &mut dyn Visitor<'a>) {
    let operand = |input: &Input, slot: usize| -> Operand { (slot as Slot, input.active) };
    match &step.kind {
        Kind::Map(body) => {
            let formula = recorded.formula_of(body);
            let sides = [&step.inputs[0], &step.inputs[step.inputs.len() - 1]];
            for (lane, out) in step.outputs[0].view.slots().enumerate() {
                let operands = sides.map_each(|input| operand(input, input.view.slot(lane)));
                visitor.visit(Piece::Term(Instruction::new(
                    formula,
                    out as Slot,
                    operands,
                )));
            }
        }
        Kind::Matmul(shapes) => {
            let [a, b, result] = step.matrices(shapes);
            let inputs = &step.inputs;
            for (index, out) in result.slots().enumerate() {
                let row = index / b.columns;
                let column = index % b.columns;
                let out = out as Slot;
                for inner in 0..a.columns {
                    let factors = [
                        operand(&inputs[0], a.at(row, inner)),
                        operand(&inputs[1], b.at(inner, column)),
                    ];
                    visitor.visit(Piece::Term(Instruction::new(Op::Mul, out, factors)));
                }
                if let Some(bias) = inputs.get(2) {
                    let addend = operand(bias, bias.view.start + column);
                    visitor.visit(Piece::Term(Instruction::new(Op::Copy, out, [addend])));
                }
            }
        }
        Kind::Scalars(_) | Kind::RowMaximum(_) | Kind::Zero => {}
        _ => visitor.visit(Piece::Whole(step)),
    }
}

/// How many scalar instructions a recording has, and how many terms its other steps would add.
pub(crate) fn count(program: &Program) -> (usize, usize) {
    program.steps.iter().fold(
        (0, 0),
        |(scalars, others): (usize, usize), step| match &step.kind {
            Kind::Scalars(block) => (scalars + block.count(), others),
            Kind::Matmul(shapes) => (
                scalars,
                others.saturating_add(shapes[2].len().saturating_mul(shapes[0].columns + 1)),
            ),
            Kind::Map(_) => (scalars, others.saturating_add(step.lanes())),
            Kind::Loop(it) => (
                scalars,
                others.saturating_add(it.trips.saturating_mul(it.bodies.terms)),
            ),
            Kind::While(it) => (scalars, others.saturating_add(it.terms())),
            _ => (scalars, others),
        },
    )
}

//! A recording's steps spelled out as scalar terms.

use std::ops::Range;

use super::memory::{Memory, Plane};
use super::scalar;
use crate::Precision;
use crate::kernel::Block;
use crate::kernel::custom::Custom;
use crate::kernel::log_sum_exp::LogSumExp;
use crate::primitive::{Op, Partial};
use crate::tape::program::{Program, Step};

/// One addend of a slot: `out += op(a, b)`.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub op: Op,
    pub out: usize,
    pub operands: [usize; 2],
    pub active: [bool; 2],
}

impl Term {
    /// The operands and the term's own value, which may be one of many in its slot.
    #[inline]
    pub fn point<T: Precision>(self, memory: &Memory<T>) -> [T; 3] {
        let values = memory.plane(Plane::Value);
        let [a, b] = self.operands.map(|slot| values[slot]);
        let y = match self.op {
            Op::Mul => a * b,
            Op::Copy => a,
            Op::Neg => -a,
            _ => values[self.out],
        };
        [a, b, y]
    }

    #[inline]
    pub fn partial<T: Precision>(self, memory: &Memory<T>, partial: Partial) -> T {
        let da = memory.plane(Plane::Slope)[self.out];
        if partial == Partial::A && !self.op.is_arithmetic() {
            return da;
        }
        let [a, b, y] = self.point(memory);
        scalar::partial(self.op, partial, [a, b, y, da])
    }

    fn linear(op: Op, out: usize, operand: usize, active: bool) -> Self {
        Self {
            op,
            out,
            operands: [operand; 2],
            active: [active, false],
        }
    }
}

/// A piece of a step. Two kinds of block are no sum of primitives, and come whole.
pub(crate) enum Piece<'a> {
    Term(Term),
    LogSumExp(&'a LogSumExp),
    Custom(&'a Custom),
}

impl Piece<'_> {
    pub fn results(&self) -> Range<usize> {
        match self {
            Self::Term(term) => term.out..term.out + 1,
            Self::LogSumExp(block) => block.out..block.out + block.logits.rows,
            Self::Custom(call) => call.outputs(),
        }
    }

    /// Visits each stretch of operands, with the results that its derivatives flow into.
    pub fn visit_flows(&self, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        match self {
            Self::Term(term) => {
                for side in (0..2).filter(|&side| term.active[side]) {
                    visit(
                        term.operands[side]..term.operands[side] + 1,
                        term.out..term.out + 1,
                    );
                }
            }
            Self::LogSumExp(block) if block.active => {
                for row in 0..block.logits.rows {
                    let first = block.logits.start + row * block.logits.columns;
                    visit(
                        first..first + block.logits.columns,
                        block.out + row..block.out + row + 1,
                    );
                }
            }
            Self::Custom(call) if call.active => visit(call.inputs(), call.outputs()),
            _ => {}
        }
    }
}

/// Visits the pieces that lead to these slots, last first, and returns which slots ended up marked.
/// `follow` marks the operands of a piece that the trail goes on through.
pub(crate) fn trace_back(
    program: &Program,
    slots: impl Iterator<Item = usize>,
    mut follow: impl FnMut(&Piece, &mut [bool]),
) -> Vec<bool> {
    let mut is_marked = vec![false; program.slots];
    slots.for_each(|slot| is_marked[slot] = true);
    for step in program.steps.iter().rev() {
        visit(program, step, true, |piece| {
            if is_marked[piece.results()].contains(&true) {
                follow(&piece, &mut is_marked);
            }
        });
    }
    is_marked
}

/// Visits the pieces of a step of a recording. Only scalar instructions depend on each other, so
/// only they are turned round for a `backward` sweep.
pub(crate) fn visit<'a>(
    program: &Program,
    step: &'a Step,
    backward: bool,
    mut visit: impl FnMut(Piece<'a>),
) {
    let block = match step {
        Step::Block(block) => &**block,
        Step::Scalars(range) => {
            for offset in 0..range.len() {
                let index = if backward {
                    range.end - 1 - offset
                } else {
                    range.start + offset
                };
                let at = program.instructions[index];
                let operands = [at.a as usize, at.b as usize];
                visit(Piece::Term(Term {
                    op: at.op,
                    out: at.out as usize,
                    operands,
                    active: at.active,
                }));
            }
            return;
        }
    };
    match block {
        Block::Elementwise(kernel) => {
            let (op, leaves, active) = kernel.single_operation();
            for lane in 0..kernel.lanes {
                let operands = leaves.map(|leaf| leaf.layout.slot(lane));
                visit(Piece::Term(Term {
                    op,
                    out: kernel.out + lane,
                    operands,
                    active,
                }));
            }
        }
        Block::Sum(sum) => {
            for addends in &sum.addends {
                let op = if addends.negated { Op::Neg } else { Op::Copy };
                for slot in addends.slots.clone() {
                    visit(Piece::Term(Term::linear(op, sum.out, slot, addends.active)));
                }
            }
        }
        Block::Matmul(product) => {
            let ([a, b], active) = (product.factors, product.active);
            for (row, column) in
                (0..a.rows).flat_map(|row| (0..b.columns).map(move |column| (row, column)))
            {
                let out = product.out.at(row, column);
                for inner in 0..a.columns {
                    let operands = [a.at(row, inner), b.at(inner, column)];
                    visit(Piece::Term(Term {
                        op: Op::Mul,
                        out,
                        operands,
                        active,
                    }));
                }
                if let Some(bias) = product.bias {
                    visit(Piece::Term(Term::linear(
                        Op::Copy,
                        out,
                        bias.start + column,
                        bias.active,
                    )));
                }
            }
        }
        Block::LogSumExp(rows) => visit(Piece::LogSumExp(rows)),
        Block::Custom(call) => visit(Piece::Custom(call)),
        Block::Chain(_) => unreachable!("only plans have chains"),
    }
}

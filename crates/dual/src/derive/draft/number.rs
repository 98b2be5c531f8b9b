//! Numbers whose operations add to a draft, and one term of the chain rule in them.

use std::cell::RefCell;

use super::{Care, Draft};
use crate::derive::chain::{Calculus, Evaluation};
use crate::ir::instruction::Operand;
use crate::ir::{Input, View};
use crate::list::{CollectVec, MapEach};
use crate::op::structure::Absorber;
use crate::op::{Formula, Number, Op, Partial};

#[derive(Clone, Copy)]
pub(super) enum DraftNumber<'a> {
    Literal(f64),
    Scalar(&'a Draft, Operand),
    /// A number for each lane of a map.
    Lanes(&'a LaneViews<'a>, usize),
}

/// The views that entries stand for.
pub(super) struct LaneViews<'d> {
    draft: &'d Draft,
    list: RefCell<Vec<Input>>,
}

impl<'d> LaneViews<'d> {
    pub fn new(draft: &'d Draft) -> Self {
        Self {
            draft,
            list: RefCell::default(),
        }
    }

    pub fn entry(&self, input: Input) -> DraftNumber<'_> {
        let mut list = self.list.borrow_mut();
        list.push(input);
        DraftNumber::Lanes(self, list.len() - 1)
    }

    pub fn input(&self, entry: DraftNumber, lanes: usize) -> Input {
        match entry {
            DraftNumber::Literal(value) => {
                View::uniform(self.draft.constant(value, true) as usize, lanes).read(false)
            }
            DraftNumber::Lanes(_, index) => self.list.borrow()[index].clone(),
            DraftNumber::Scalar(..) => unreachable!("maps and scalars do not mix"),
        }
    }
}

impl<'a> DraftNumber<'a> {
    pub fn of(draft: &'a Draft, operand: Operand) -> Self {
        if operand == draft.one() {
            Self::Literal(1.0)
        } else {
            Self::Scalar(draft, operand)
        }
    }

    pub fn operand(self, draft: &Draft) -> Operand {
        match self {
            Self::Literal(value) => (draft.constant(value, false), false),
            Self::Scalar(_, operand) => operand,
            Self::Lanes(..) => unreachable!("maps and scalars do not mix"),
        }
    }

    pub fn is_active(self) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Scalar(_, operand) => operand.1,
            Self::Lanes(operands, index) => operands.list.borrow()[index].active,
        }
    }

    /// 1 where it is zero, and otherwise 0.
    pub fn is_zero(self) -> Self {
        Self::binary(Op::Equal, self, Self::Literal(0.0))
    }
}

impl Number for DraftNumber<'_> {
    fn constant(value: f64) -> Self {
        Self::Literal(value)
    }

    fn apply(op: Op, [a, b, ..]: [Self; 4]) -> Self {
        let b = if op.arity() == 1 { a } else { b };
        match (op, a, b) {
            (_, Self::Literal(a), Self::Literal(b)) => {
                Self::Literal(Formula::from(op).look_up([a, b, a, a]))
            }
            (Op::Mul | Op::Carry, Self::Literal(1.0), other)
            | (Op::Mul | Op::Keep, other, Self::Literal(1.0)) => other,
            (Op::Mul, Self::Literal(-1.0), other) | (Op::Mul, other, Self::Literal(-1.0)) => {
                Self::apply(Op::Neg, [other; 4])
            }
            (_, Self::Scalar(draft, _), _) | (_, _, Self::Scalar(draft, _)) => Self::Scalar(
                draft,
                draft.scalar(op, [a, b].map_each(|it| it.operand(draft))),
            ),
            (_, Self::Lanes(operands, index), _) | (_, _, Self::Lanes(operands, index)) => {
                let lanes = operands.list.borrow()[index].view.lanes;
                let inputs = [a, b].into_iter().take(op.arity());
                let inputs = inputs.map(|it| operands.input(it, lanes)).collect_vec();
                operands.entry(operands.draft.map(op, inputs).input())
            }
        }
    }
}

/// A recording has no partials of its own, so they are spelled out.
impl Calculus for DraftNumber<'_> {
    fn partial(op: Op, partial: Partial, point: [Self; 4]) -> Self {
        op.formula(partial, point)
    }
}

impl<'a> Evaluation<DraftNumber<'a>> {
    /// The term that takes a derivative through one operand, which has this slope.
    pub(super) fn drafted(
        &self,
        side: usize,
        slope: DraftNumber<'a>,
        derivative: DraftNumber<'a>,
        care: Care,
    ) -> DraftNumber<'a> {
        if care == Care::Plain && self.formula == Op::Keep.into() {
            return DraftNumber::binary(Op::Keep, derivative, slope);
        } else if care == Care::Plain && self.formula == Op::Recip.into() {
            // Its slope is a square, and is the curvature of a logarithm.
            let half = DraftNumber::binary(Op::Mul, self.result, derivative);
            return DraftNumber::apply(
                Op::Neg,
                [DraftNumber::binary(Op::Mul, self.result, half); 4],
            );
        } else if care == Care::Plain {
            return DraftNumber::binary(Op::Mul, slope, derivative);
        }
        let term = DraftNumber::binary(Op::Carry, slope, derivative);
        let partial = self.formula.next(side);
        let other = self.operands[usize::from(side == 0)];
        let is_ignored = match partial.and_then(|partial| self.formula.op.absorber(partial)) {
            Some(Absorber::Slope) => slope.is_zero(),
            Some(Absorber::FixedZero) if !other.is_active() => other.is_zero(),
            Some(Absorber::Absence) => DraftNumber::binary(
                Op::Mul,
                other.is_zero(),
                DraftNumber::apply(Op::SignBit, [other; 4]),
            ),
            _ => return term,
        };
        DraftNumber::binary(Op::Keep, term, is_ignored.is_zero())
    }
}

//! The masks' rule for overflow, written in primitives: an exponential that overflows and is then
//! flattened out, as in 1 / (1 + e^x), leaves no term. Each flag is a number that is 0 or 1.

use super::number::DraftNumber;
use crate::derive::chain::Evaluation;
use crate::op::structure::{Growth, STEEP};
use crate::op::{Number, Op};

fn unary(op: Op, x: DraftNumber) -> DraftNumber {
    DraftNumber::apply(op, [x; 4])
}

fn both<'a>(a: DraftNumber<'a>, b: DraftNumber<'a>) -> DraftNumber<'a> {
    DraftNumber::binary(Op::Mul, a, b)
}

fn is_huge(x: DraftNumber) -> DraftNumber {
    let infinity = DraftNumber::Literal(f64::INFINITY);
    DraftNumber::binary(Op::Equal, unary(Op::Square, x), infinity)
}

impl<'a> Evaluation<DraftNumber<'a>> {
    /// Whether the result is huge by way of an exponential, given that of each operand which can be.
    pub(super) fn has_grown(&self, grown: [Option<DraftNumber<'a>>; 2]) -> Option<DraftNumber<'a>> {
        let own = match self.formula.op.growth() {
            Growth::Never => None,
            Growth::Always => Some(DraftNumber::Literal(1.0)),
            Growth::IfSteep => {
                let size = unary(Op::Abs, self.operands[1]);
                Some(DraftNumber::binary(
                    Op::Less,
                    DraftNumber::Literal(STEEP),
                    size,
                ))
            }
        };
        let causes = [own, grown[0], grown[1]].into_iter().flatten();
        let cause = causes.reduce(|a, b| DraftNumber::binary(Op::Max, a, b))?;
        let mut flag = both(cause, is_huge(self.result));
        for side in (0..2).filter(|&side| self.formula.varies_with(side)) {
            if self.operands[side].is_active() {
                // An operand that is huge in any other way is at a pole.
                let excuse = grown[side].unwrap_or(DraftNumber::Literal(0.0));
                let huge = is_huge(self.operands[side]);
                flag = both(flag, DraftNumber::binary(Op::LessOrEqual, huge, excuse));
            }
        }
        Some(flag)
    }

    /// The term through an operand that may have `grown`, unless this slope has flattened that out.
    pub(super) fn unless_flattened(
        &self,
        term: DraftNumber<'a>,
        slope: DraftNumber<'a>,
        grown: impl FnOnce() -> Option<DraftNumber<'a>>,
    ) -> DraftNumber<'a> {
        let Some(grown) = (!self.formula.op.is_arithmetic()).then(grown).flatten() else {
            return term;
        };
        let infinity = DraftNumber::Literal(f64::INFINITY);
        let is_finite = DraftNumber::binary(Op::Less, unary(Op::Abs, self.result), infinity);
        let is_flattened = both(grown, both(is_finite, slope.is_zero()));
        DraftNumber::binary(Op::Keep, term, is_flattened.is_zero())
    }
}

//! Where a result does not depend on an operand at all, so that it absorbs inf and NaN.
//!
//! Any other zero slope is an accident of the point, as in `sqrt(x) * sqrt(x)`, and must not hide
//! an infinity.

use super::{Op, Partial};
use crate::Real;

impl Op {
    /// Whether the operand of this first partial is ignored. That holds for
    /// the losing side of a choice, and beside a fixed zero factor, numerator or exponent.
    #[inline(always)]
    pub(crate) fn ignores<T: Real>(
        self,
        partial: Partial,
        other: T,
        other_is_fixed: bool,
        slope: T,
    ) -> bool {
        match (self, partial) {
            (Op::Relu | Op::Max | Op::Min | Op::AtLeast | Op::AtMost | Op::Keep, _) => {
                is_zero(slope)
            }
            (Op::Mul, _) | (Op::Div, Partial::B) | (Op::PowFixed | Op::Pow, Partial::A) => {
                other_is_fixed && is_zero(other)
            }
            _ => false,
        }
    }

    /// Whether the other operand, if it is fixed, holds y at infinity or zero as this one moves.
    /// `b / 0` and `ln(0) - b` are like that.
    #[inline(always)]
    pub(crate) fn is_pinned<T: Real>(self, partial: Partial, [a, b, y]: [T; 3]) -> bool {
        let (own, other) = if partial == Partial::A {
            (a, b)
        } else {
            (b, a)
        };
        // At zero the sign of `own` could turn the result round.
        let is_decided = || (is_infinite(y) || is_zero(y)) && is_finite(own) && !is_zero(own);
        match (self, partial) {
            (Op::Add | Op::Sub | Op::Hypot, _) => is_infinite(other) && is_finite(own),
            (Op::Mul, _) | (Op::Div, Partial::B) | (Op::PowFixed | Op::Pow, Partial::A) => {
                is_infinite(other) && is_decided()
            }
            (Op::Div | Op::Pow, _) => (is_zero(other) || is_infinite(other)) && is_decided(),
            _ => false,
        }
    }

    /// Whether a huge result of this operation is growth, and not a pole. Its logarithm then has a
    /// modest slope, so what flattens it out leaves none: 1 / (1 + e^x), but not 1 / (1 / x).
    #[inline(always)]
    pub(crate) fn is_exponential<T: Real>(self, b: T) -> bool {
        match self {
            Op::Exp | Op::Exp2 | Op::ExpM1 | Op::Sinh | Op::Cosh => true,
            Op::Pow | Op::PowFixed => is_steep_power(b),
            _ => false,
        }
    }

    /// Whether this slope has flattened out an operand that grew from an exponential.
    #[inline(always)]
    pub(crate) fn flattens<T: Real>(self, operand: T, y: T, slope: T) -> bool {
        !self.is_arithmetic() && is_huge(operand) && is_finite(y) && is_zero(slope)
    }
}

/// Asks a question of a number's value alone: by a guard on a tape, and otherwise of a plain float.
macro_rules! ask {
    ($name:ident, |$x:ident, $float:ident| $question:expr) => {
        #[inline(always)]
        fn $name<T: Real>(number: T) -> bool {
            #[inline(always)]
            fn of<$float: Real>($x: $float) -> bool {
                $question
            }
            if T::IS_TAPED {
                of(number.detach())
            } else {
                of(T::peek(number))
            }
        }
    };
}

ask!(is_zero, |x, F| x == F::zero());
ask!(is_infinite, |x, F| x.is_infinite());
ask!(is_finite, |x, F| x.is_finite());
ask!(is_steep_power, |x, F| x.abs() > F::constant(4.0));

/// Whether the square of a number overflows.
#[inline(always)]
pub(crate) fn is_huge<T: Real>(x: T) -> bool {
    let limit = T::peek(T::max_value()).sqrt();
    if T::IS_TAPED {
        x.detach().abs() > T::constant(limit)
    } else {
        T::peek(x).abs() > limit
    }
}

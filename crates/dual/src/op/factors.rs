//! Slopes that are applied as two factors in turn.
//!
//! The curvature of ln y is -1 / y², which is out of range once y passes 1e154. The tangent that it
//! multiplies is then about as large as y, so the term is modest. Two factors that lie on the same side
//! of 1 reach it with nothing out of range on the way.

use std::f64::consts::{LN_2, LN_10};

use super::number::{Expr, Number};
use super::{Op, Partial};

impl Op {
    #[inline(always)]
    pub(crate) const fn has_factors(self, partial: Partial) -> bool {
        match self {
            Op::Div => matches!(partial, Partial::Ab | Partial::Bb),
            Op::Recip
            | Op::Sqrt
            | Op::Cbrt
            | Op::PowFixed
            | Op::Pow
            | Op::Ln
            | Op::Ln1p
            | Op::Log2
            | Op::Log10
            | Op::Atan
            | Op::Asinh
            | Op::Acosh => matches!(partial, Partial::Aa),
            _ => false,
        }
    }

    /// Those of a second partial that [has them](Self::has_factors), at the point [a, b, da].
    ///
    /// They may not read the result y. A partial holds it as a passive operand, so a third derivative
    /// would miss that term.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn factors<N: Number>(self, partial: Partial, [a, b, da]: [N; 3]) -> [N; 2] {
        let ([a, b, da, _], k) = (Expr::each([a, b, da, da]), Expr::<N>::constant);
        let [first, second] = match self {
            Op::Div if partial == Partial::Bb => [da, k(2.0) * (a * da) * da],
            Op::Recip => [a.recip(), k(-2.0) * da],
            Op::Sqrt => [da, k(-2.0) * da * da],
            Op::Cbrt => [da, k(-2.0 / 3.0) / a],
            Op::Log2 => [da, k(-LN_2) * da],
            Op::Log10 => [da, k(-LN_10) * da],
            Op::Atan => [da, k(-2.0) * da.fade(a)],
            Op::Asinh | Op::Acosh => [da, -da.fade(a) * da],
            Op::PowFixed | Op::Pow => {
                // One power of a is split off, if that leaves a negative one and a is not 0 or infinite.
                let is_split = (a * a.recip()).finite_or_zero().round() * k(1.0).step(b).floor();
                let exponent = b - k(2.0) + is_split;
                let power = match self {
                    Op::Pow => a.pow(exponent),
                    _ => a.pow_fixed(exponent),
                };
                let divisor = a.keep(is_split) + (k(1.0) - is_split);
                [divisor.recip(), (b * (b - k(1.0))).fade(power)]
            }
            _ => [da, -da],
        };
        [first.0, second.0]
    }
}

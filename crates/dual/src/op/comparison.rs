//! Comparisons of numbers that move with x, whose near ties mark the special points.

use super::number::Expr;
use super::{Number, Op};
use crate::math::Format;

/// Two sides within this share of their size are tied.
const CLOSE: f64 = 1e-9;
/// Two sides below this are a small quantity and its threshold.
const SMALL: f64 = 1e-5;
/// A gap below this may be a zero that rounding has missed.
const NOISE: f64 = 3e-13;

impl Op {
    /// The form of a comparison for operands that move. Against a literal zero, only a gap that
    /// is zero to rounding means anything. Other operations are left as they are.
    #[inline]
    pub(crate) fn watched(self, is_against_zero: bool) -> Self {
        match (self, is_against_zero) {
            (Op::Less, false) => Op::NearLess,
            (Op::LessOrEqual, false) => Op::NearLessOrEqual,
            (Op::Less, true) => Op::ExactLess,
            (Op::LessOrEqual, true) => Op::ExactLessOrEqual,
            (Op::Equal, _) => Op::ExactEqual,
            _ => self,
        }
    }

    #[inline(always)]
    pub(crate) const fn is_comparison(self) -> bool {
        matches!(self, Op::Less | Op::LessOrEqual | Op::Equal)
    }

    /// The angle of a point near the origin is watched too, since it is as good as a branch.
    #[inline(always)]
    pub(crate) const fn is_watched(self) -> bool {
        matches!(
            self,
            Op::NearLess
                | Op::NearLessOrEqual
                | Op::ExactLess
                | Op::ExactLessOrEqual
                | Op::ExactEqual
                | Op::Atan2
        )
    }

    /// Whether the sides of a watched comparison are so close that a tiny move might change it.
    #[inline(always)]
    pub(crate) fn is_tied<T: Format>(self, a: T, b: T) -> bool {
        // No short circuits, so that a loop over lanes vectorises. Equal infinities are no tie.
        let gap = (a - b).abs();
        let size = a.abs() + b.abs();
        let noise = T::narrowed(NOISE) + T::narrowed(16.0) * T::epsilon();
        match self {
            Op::NearLess | Op::NearLessOrEqual => {
                let close = T::narrowed(CLOSE) + T::narrowed(4.0) * T::epsilon();
                (gap < close * size) | (size <= T::narrowed(2.0 * SMALL))
            }
            Op::Atan2 => size <= T::narrowed(CLOSE) + noise,
            _ => gap <= noise,
        }
    }

    /// Not zero where [`is_tied`](Self::is_tied), and a little beyond. It is written in primitives.
    pub(crate) fn may_be_tied<N: Number>(self, a: N, b: N, epsilon: N) -> N {
        let [a, b, epsilon, _] = Expr::each([a, b, epsilon, a]);
        let k = Expr::<N>::constant;
        let gap = (a - b).abs();
        let size = a.abs() + b.abs();
        let noise = k(2.0 * NOISE) + k(32.0) * epsilon;
        let tied = match self {
            Op::NearLess | Op::NearLessOrEqual => {
                gap.less((k(2.0 * CLOSE) + k(8.0) * epsilon) * size) + size.less(k(2.1 * SMALL))
            }
            Op::Atan2 => size.less(k(2.0 * CLOSE) + noise),
            _ => gap.less(noise),
        };
        tied.0
    }

    /// How far apart the sides of a watched operation are.
    pub(crate) fn gap(self, a: f64, b: f64) -> f64 {
        if self == Op::Atan2 { a.hypot(b) } else { a - b }
    }
}

/// A digest of the ties that a run met, and of how each came out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    digest: u64,
    /// Whether a test for equality failed by a hair. The code may then divide by rounding noise.
    pub has_near_miss: bool,
}

impl Tally {
    #[must_use]
    pub fn with(self, op: Op, ties: u32, that_hold: u32) -> Self {
        let counts = u64::from(ties) << 32 | u64::from(that_hold) << 1;
        Self {
            digest: self
                .digest
                .wrapping_mul(0x9E37_79B9_7F4A_7C15)
                .wrapping_add(counts)
                | 1,
            has_near_miss: self.has_near_miss || (op == Op::ExactEqual && ties > that_hold),
        }
    }

    pub fn is_empty(self) -> bool {
        self.digest == 0
    }
}

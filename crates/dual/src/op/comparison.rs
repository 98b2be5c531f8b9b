//! Comparisons of numbers that move with x, whose ties mark the special points.

use super::number::Expr;
use super::{Number, Op};
use crate::math::Format;

/// Two sides within this share of their size are tied.
const CLOSE: f64 = 1e-9;
/// A threshold up to this makes a narrow band around zero.
const NARROW: f64 = 1e-5;
/// A gap below this may be a zero that rounding has missed.
pub(crate) const NOISE: f64 = 3e-13;
/// A number this far below one that moves may be a residual under a relative tolerance.
const FAR_BELOW: f64 = 1.0 / 16384.0;

/// What a number that moves is compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Against {
    Zero,
    Fixed,
    Moving,
}

impl Op {
    /// The form of a comparison whose ties are tallied. Other operations are left as they are.
    #[inline(always)]
    pub(crate) fn watched(self, against: Against) -> Self {
        match (self, against) {
            (Op::Less, Against::Zero) => Op::ExactLess,
            (Op::Less, Against::Fixed) => Op::NearLess,
            (Op::Less, Against::Moving) => Op::MutualLess,
            (Op::LessOrEqual, Against::Zero) => Op::ExactLessOrEqual,
            (Op::LessOrEqual, Against::Fixed) => Op::NearLessOrEqual,
            (Op::LessOrEqual, Against::Moving) => Op::MutualLessOrEqual,
            (Op::Equal, _) => Op::ExactEqual,
            _ => self,
        }
    }

    /// The watched operation that goes with one that has a kink or a jump, and its sides.
    #[inline(always)]
    pub(crate) fn marker<N>(self, [a, b, y]: [N; 3], zero: impl Fn() -> N) -> Option<(Op, N, N)> {
        match self {
            Op::Abs | Op::Relu => Some((Op::Kink, a, zero())),
            Op::Max | Op::Min | Op::AtLeast | Op::AtMost => Some((Op::Kink, a, b)),
            Op::Signum | Op::SignBit => Some((Op::ExactLess, a, zero())),
            // `floor` alone leaves a path on one side of a whole number. With `ceil` there is none.
            Op::Ceil => Some((Op::ExactEqual, a, y)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) const fn is_comparison(self) -> bool {
        matches!(self, Op::Less | Op::LessOrEqual | Op::Equal)
    }

    /// The angle of a point near the origin is watched too, since it is as good as a branch.
    #[inline(always)]
    pub(crate) const fn is_watched(self) -> bool {
        self as u8 >= Op::NearLess as u8 || matches!(self, Op::Atan2)
    }

    /// Whether its ties leave first derivatives right, unless a branch turns at the same place.
    #[inline(always)]
    pub(crate) const fn is_kink(self) -> bool {
        matches!(self, Op::Kink | Op::NearKink)
    }

    /// Whether the sides of a watched operation are so close that a tiny move might change it.
    #[inline(always)]
    pub(crate) fn is_tied<T: Format>(self, a: T, b: T) -> bool {
        // No short circuits, so that a loop over lanes vectorises. Equal infinities are no tie.
        let k = T::narrowed;
        let (gap, size) = ((a - b).abs(), a.abs() + b.abs());
        let noise = k(NOISE) + k(16.0) * T::epsilon();
        let is_close = gap < (k(CLOSE) + k(4.0) * T::epsilon()) * size;
        // A NaN is one for a branch, which may be the fallback for a 0 / 0.
        let is_nan = size.is_nan();
        match self {
            Op::NearLess | Op::NearLessOrEqual => is_close | (size <= k(2.0 * NARROW)) | is_nan,
            Op::MutualLess | Op::MutualLessOrEqual => {
                // Two small numbers are no tie, as neighbours in a smooth field show.
                let is_small = size <= k(2.0 * NARROW);
                let share = if is_small { k(0.2) } else { k(FAR_BELOW) };
                let smaller = if a.abs() < b.abs() { a.abs() } else { b.abs() };
                is_close | (smaller <= share * size) | (size <= noise) | is_nan
            }
            Op::ExactEqual => (gap <= noise) | (gap < noise * size) | is_nan,
            Op::Atan2 => size <= k(CLOSE) + noise,
            Op::Kink => gap == k(0.0),
            Op::NearKink => gap < k(4.0 * T::widened(T::epsilon()).powf(0.375)) * size,
            // Against zero, the square of some rounding noise counts too.
            _ => ((a + b >= k(0.0)) & (gap <= noise * noise)) | is_nan,
        }
    }

    /// [`is_tied`](Self::is_tied) in primitives, as a number that is zero where it does not hold.
    pub(crate) fn tie_in<N: Number>(self, a: N, b: N, epsilon: N) -> N {
        let [a, b, epsilon, _] = Expr::each([a, b, epsilon, a]);
        let k = Expr::<N>::constant;
        let (gap, size) = ((a - b).abs(), a.abs() + b.abs());
        let noise = || k(NOISE) + k(16.0) * epsilon;
        let is_close = || gap.less((k(CLOSE) + k(4.0) * epsilon) * size);
        let is_small = || size.at_most(k(2.0 * NARROW));
        let is_nan = || k(1.0) - k(0.0).at_most(size);
        let tied = match self {
            Op::NearLess | Op::NearLessOrEqual => is_close() + is_small() + is_nan(),
            Op::MutualLess | Op::MutualLessOrEqual => {
                let share = k(FAR_BELOW) + k(0.2 - FAR_BELOW) * is_small();
                let is_far_below = a.abs().min(b.abs()).at_most(share * size);
                is_close() + is_far_below + size.at_most(noise()) + is_nan()
            }
            Op::ExactEqual => gap.at_most(noise()) + gap.less(noise() * size) + is_nan(),
            Op::Atan2 => size.at_most(k(CLOSE) + noise()),
            Op::Kink => gap.at_most(k(0.0)),
            Op::NearKink => gap.less(k(4.0) * epsilon.pow_fixed(k(0.375)) * size),
            _ => k(0.0).at_most(a + b) * gap.at_most(noise() * noise()) + is_nan(),
        };
        tied.0
    }

    /// Whether it is a test for equality or against a fixed threshold, which limiters have no use for.
    #[inline(always)]
    pub(crate) fn suggests_a_shortcut(self) -> bool {
        matches!(
            self,
            Op::ExactEqual | Op::NearLess | Op::NearLessOrEqual | Op::Atan2
        )
    }

    /// The side of a tie that is a threshold which moves, if one is.
    pub(crate) fn threshold(self, sides: [f64; 2]) -> Option<usize> {
        let is_mutual = matches!(self, Op::MutualLess | Op::MutualLessOrEqual);
        (0..2).find(|&side| is_mutual && sides[side].abs() > 2.0 * sides[1 - side].abs())
    }

    /// Whether a tie holds only by the ratio of its sides, so that it says nothing of a variable at zero.
    #[inline(always)]
    pub(crate) fn is_wide(self, a: f64, b: f64) -> bool {
        let (gap, size) = ((a - b).abs(), a.abs() + b.abs());
        !self.is_kink() && size > 2.0 * NARROW && gap > 0.5 * size
    }
}

/// A count of the ties that a run met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Of their sides, in any order.
    digest: u64,
    /// A digest of where they are in the program that ran.
    pub places: u64,
    /// Those of comparisons, and how many of these held.
    pub branches: u32,
    pub that_hold: u32,
    pub kinks: u32,
    traits: u8,
}

/// What some tie of a tally is.
#[derive(Clone, Copy)]
pub(crate) enum TieTrait {
    /// A comparison's that is not [wide](Op::is_wide).
    Narrow,
    /// One that [suggests a shortcut](Op::suggests_a_shortcut).
    Shortcut,
    /// A test for equality that failed by a hair. The code may then divide by rounding noise.
    NearMiss,
    /// Eigenvalues so close that second derivatives may be rounding noise.
    NearKink,
}

fn mixed(bits: u64) -> u64 {
    let product = bits.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

impl Tally {
    /// Notes the slot of an instruction that is tied, or one that stands for a tile of a map.
    pub(crate) fn note_place(&mut self, op: Op, slot: usize) {
        self.places = self
            .places
            .wrapping_add(mixed((slot as u64) << 8 | op as u64));
    }

    /// Whether two runs met the same ties, with the same sides.
    pub(crate) fn is_same_as(self, other: Self) -> bool {
        Self { places: 0, ..self } == Self { places: 0, ..other }
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, op: Op, a: f64, b: f64, holds: bool) {
        let sides = (a.to_bits().rotate_left(29) ^ b.to_bits()).wrapping_add(1);
        self.digest = self.digest.wrapping_add(mixed(sides));
        if op.is_kink() {
            self.kinks = self.kinks.saturating_add(1);
        } else {
            self.branches = self.branches.saturating_add(1);
            self.that_hold = self.that_hold.saturating_add(holds.into());
        }
        let bit = |it: TieTrait, is_had: bool| u8::from(is_had) << it as u8;
        self.traits |= bit(TieTrait::Narrow, !op.is_kink() && !op.is_wide(a, b))
            | bit(TieTrait::Shortcut, op.suggests_a_shortcut())
            | bit(
                TieTrait::NearMiss,
                op == Op::ExactEqual && !holds && (a - b).is_finite(),
            )
            | bit(TieTrait::NearKink, op == Op::NearKink);
    }

    pub(crate) fn has(self, it: TieTrait) -> bool {
        self.traits >> it as u8 & 1 == 1
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.branches | self.kinks == 0
    }

    /// Whether a run has left some of the comparisons' ties that `other` met, or came out differently.
    pub(crate) fn differs_from(self, other: Self) -> bool {
        (self.branches, self.that_hold) != (other.branches, other.that_hold)
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            digest: self.digest.wrapping_add(other.digest),
            places: self.places.wrapping_add(other.places),
            branches: self.branches.wrapping_add(other.branches),
            that_hold: self.that_hold.wrapping_add(other.that_hold),
            kinks: self.kinks.wrapping_add(other.kinks),
            traits: self.traits | other.traits,
        }
    }

    /// The counts of the ties since `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            branches: self.branches.wrapping_sub(earlier.branches),
            that_hold: self.that_hold.wrapping_sub(earlier.that_hold),
            kinks: self.kinks.wrapping_sub(earlier.kinks),
            ..self
        }
    }
}

//! Where a result does not depend on an operand at all, so that it absorbs inf and NaN.
//!
//! Any other zero slope is an accident of the point, as in `sqrt(x) * sqrt(x)`, and must not hide
//! an infinity.

use num_traits::Float;

use super::values::is_absent;
use super::{Op, Partial};

/// A power whose exponent is larger than this grows like an exponential.
pub(crate) const STEEP: f64 = 4.0;

/// When an operation grows like an exponential.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Growth {
    Never,
    Always,
    IfSteep,
}

/// A property of a number's value that the structural rules ask about.
#[derive(Clone, Copy)]
pub(crate) enum Quality {
    Zero,
    /// The -0 that stands for a derivative which is not there.
    Absent,
    Infinite,
    Finite,
    /// The value is an exponent that makes a power grow like an exponential.
    Steep,
    /// The value's square overflows.
    Huge,
}

impl Quality {
    /// `largest` gives the largest finite number of the format that `x` was computed in.
    #[inline(always)]
    pub fn is_had_by<F: Float>(self, x: F, largest: impl FnOnce() -> f64) -> bool {
        let exceeds = |limit: f64| F::from(limit).is_some_and(|limit| x.abs() > limit);
        match self {
            Self::Zero => x == F::zero(),
            Self::Absent => is_absent(x),
            Self::Infinite => x.is_infinite(),
            Self::Finite => x.is_finite(),
            Self::Steep => exceeds(STEEP),
            Self::Huge => exceeds(largest().sqrt()),
        }
    }
}

/// A number whose value can be asked about.
pub(crate) trait Inspect: Copy {
    fn is(self, quality: Quality) -> bool;
}

/// What makes a result ignore one operand.
#[derive(Clone, Copy)]
pub(crate) enum Absorber {
    /// A slope of zero, on the losing side of a choice.
    Slope,
    /// A fixed zero in the other operand: a factor, a numerator or an exponent.
    FixedZero,
    /// An absent derivative in the other operand.
    Absence,
}

impl Op {
    /// What can make this first partial a structural zero, if anything can.
    #[inline(always)]
    pub(crate) fn absorber(self, partial: Partial) -> Option<Absorber> {
        match (self, partial) {
            (Op::Relu | Op::Max | Op::Min | Op::AtLeast | Op::AtMost | Op::Keep, _) => {
                Some(Absorber::Slope)
            }
            (Op::Carry, Partial::A) => Some(Absorber::Absence),
            (Op::Mul | Op::Fade | Op::Carry, _)
            | (Op::Div | Op::XLnY, Partial::B)
            | (Op::PowFixed | Op::Pow, Partial::A) => Some(Absorber::FixedZero),
            _ => None,
        }
    }

    /// Whether the operand of this first partial is ignored at a point.
    #[inline(always)]
    pub(crate) fn ignores<T: Inspect>(
        self,
        partial: Partial,
        other: T,
        other_is_fixed: bool,
        slope: T,
    ) -> bool {
        match self.absorber(partial) {
            Some(Absorber::Slope) => slope.is(Quality::Zero),
            Some(Absorber::FixedZero) => other_is_fixed && other.is(Quality::Zero),
            Some(Absorber::Absence) => other.is(Quality::Absent),
            None => false,
        }
    }

    /// Whether the other operand, if it is fixed, holds y at infinity or zero as this one moves.
    /// `b / 0` and `ln(0) - b` are like that.
    #[inline(always)]
    pub(crate) fn is_pinned<T: Inspect>(self, partial: Partial, [a, b, y]: [T; 3]) -> bool {
        let (own, other) = if partial == Partial::A {
            (a, b)
        } else {
            (b, a)
        };
        // At zero the sign of `own` could turn the result round.
        let is_decided = || {
            (y.is(Quality::Infinite) || y.is(Quality::Zero))
                && own.is(Quality::Finite)
                && !own.is(Quality::Zero)
        };
        match (self, partial) {
            (Op::Add | Op::Sub | Op::CompensatedAdd | Op::CompensatedSub | Op::Hypot, _) => {
                other.is(Quality::Infinite) && own.is(Quality::Finite)
            }
            (Op::Mul, _) | (Op::Div, Partial::B) | (Op::PowFixed | Op::Pow, Partial::A) => {
                other.is(Quality::Infinite) && is_decided()
            }
            (Op::Div | Op::Pow, _) => {
                (other.is(Quality::Zero) || other.is(Quality::Infinite)) && is_decided()
            }
            _ => false,
        }
    }

    /// Whether a huge result of this operation is growth, and not a pole. Its logarithm then has a
    /// modest slope, so what flattens it out leaves none: 1 / (1 + e^x), but not 1 / (1 / x).
    #[inline(always)]
    pub(crate) fn is_exponential<T: Inspect>(self, b: T) -> bool {
        match self.growth() {
            Growth::Never => false,
            Growth::Always => true,
            Growth::IfSteep => b.is(Quality::Steep),
        }
    }

    #[inline(always)]
    pub(crate) fn growth(self) -> Growth {
        match self {
            Op::Exp | Op::Exp2 | Op::ExpM1 | Op::Exprel | Op::Sinh | Op::Cosh => Growth::Always,
            Op::Pow | Op::PowFixed => Growth::IfSteep,
            _ => Growth::Never,
        }
    }

    /// Whether this slope has flattened out an operand that grew from an exponential.
    #[inline(always)]
    pub(crate) fn flattens<T: Inspect>(self, operand: T, y: T, slope: T) -> bool {
        !self.is_arithmetic()
            && operand.is(Quality::Huge)
            && y.is(Quality::Finite)
            && slope.is(Quality::Zero)
    }
}

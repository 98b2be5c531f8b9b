//! Values in the table that need care at zeros, in tails or at ties.

use crate::math::Format;
use crate::math::elementary::Elementary;

/// a / hypot(a, b).
#[inline]
pub(super) fn cosine<T: Format>(a: T, b: T) -> T {
    let length = a.hypot(b);
    if length.is_normal() {
        return a / length;
    }
    // The length overflowed or lost digits, but the ratio of the coordinates did not.
    let largest = a.abs().max(b.abs());
    let shrink = |x: T| {
        if x.is_infinite() {
            x.signum()
        } else {
            x / largest
        }
    };
    shrink(a) / shrink(a).hypot(shrink(b))
}

/// a - b, taking equal infinities as a tie.
#[inline(always)]
pub(super) fn gap<T: Format>(a: T, b: T) -> T {
    if a == b { T::zero() } else { a - b }
}

/// 0 if a is the smaller, a half at a tie, and otherwise 1.
#[inline(always)]
pub(super) fn step<T: Format>(a: T, b: T) -> T {
    let unless_smaller = T::narrowed(if a == b { 0.5 } else { 1.0 });
    if a < b { T::zero() } else { unless_smaller }
}

/// 1 / (1 + e^-x). Only e^-|x| is formed, so neither tail overflows or cancels.
#[inline(always)]
pub(super) fn logistic<T: Format, M: Elementary<T>>(x: T) -> T {
    let tail = M::exp_of_negative(-x.abs());
    let major = (T::one() + tail).recip();
    if x < T::zero() { tail * major } else { major }
}

/// ln(1 + e^x) - max(x, 0).
#[inline(always)]
pub(super) fn softplus_excess<T: Format, M: Elementary<T>>(x: T) -> T {
    M::ln_1p_of_fraction(M::exp_of_negative(-x.abs()))
}

/// Whether this is -0, the sum of no terms.
#[inline(always)]
pub(super) fn is_absent<F: num_traits::Float>(x: F) -> bool {
    (x == F::zero()) & x.is_sign_negative()
}

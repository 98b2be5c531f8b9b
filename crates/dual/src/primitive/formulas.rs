//! Pieces of the derivative table that need care at zeros, in tails or at ties.
//!
//! They branch with `if` rather than `abs` or `max`, so that differentiating them again in nested
//! numbers meets no kink that the function itself lacks.

use super::elementary::Elementary;
use crate::Real;

/// `value`, or NaN if `margin` is negative: outside its domain a function has no slope either.
#[inline(always)]
pub(super) fn within<T: Real>(margin: T, value: T) -> T {
    if margin < T::zero() { T::nan() } else { value }
}

/// The product of a factor that vanishes faster than the other grows.
#[inline(always)]
pub(super) fn fading<T: Real>(vanishing: T, growing: T) -> T {
    if T::is_passive(vanishing) && vanishing.is_zero() {
        T::zero()
    } else {
        vanishing * growing
    }
}

/// factor * base^exponent, where a zero factor means that the term is absent.
#[inline(always)]
pub(super) fn power_slope<T: Real>(factor: T, base: T, exponent: T) -> T {
    fading(factor, base.powf(exponent))
}

/// power * ln(base), with its limit at a zero or infinite base.
#[inline(always)]
pub(super) fn power_log_slope<T: Real>(power: T, base: T) -> T {
    within(base, fading(power, base.ln()))
}

/// The unit vector along (a, b), whose length is `length`.
#[inline]
pub(super) fn direction<T: Real>(a: T, b: T, length: T) -> (T, T) {
    if length.is_normal() {
        return (a / length, b / length);
    }
    // The length overflowed or lost digits, but the ratio of the coordinates did not.
    let largest = a.abs().max(b.abs()).detach();
    let shrink = |x: T| {
        if x.is_infinite() {
            x.signum()
        } else {
            x / largest
        }
    };
    let (a, b) = (shrink(a), shrink(b));
    (a / a.hypot(b), b / a.hypot(b))
}

/// a - b, taking equal infinities as a tie.
#[inline(always)]
pub(super) fn gap<T: Real>(a: T, b: T) -> T {
    if a == b && a.is_infinite() {
        T::zero()
    } else {
        a - b
    }
}

/// 1 if a is the larger, 0 if b is, a half at a tie; with a NaN, 1 if `wins_unordered`.
#[inline(always)]
pub(super) fn max_share<T: Real>(a: T, b: T, wins_unordered: bool) -> T {
    if a > b {
        T::one()
    } else if a == b {
        T::constant(0.5)
    } else if a < b || !wins_unordered {
        T::zero()
    } else {
        T::one()
    }
}

/// -|x|, taking the positive side at zero.
#[inline(always)]
pub(super) fn folded<T: Real>(x: T) -> T {
    if x < T::zero() { x } else { -x }
}

/// 1 / (1 + e^-x). Only e^-|x| is formed, so neither tail overflows or cancels.
#[inline(always)]
pub(super) fn logistic<T: Real, M: Elementary<T>>(x: T) -> T {
    let tail = M::exp_of_negative(folded(x));
    let major = (T::one() + tail).recip();
    if x < T::zero() { tail * major } else { major }
}

/// The slope of the logistic function, without the cancellation in s (1 - s).
#[inline(always)]
pub(super) fn bell<T: Real, M: Elementary<T>>(x: T) -> T {
    let tail = M::exp_of_negative(folded(x));
    let major = (T::one() + tail).recip();
    tail * major * major
}

/// The slope of y = tanh x as e^-2|x| (1 + |y|)^2, without the cancellation in 1 - y^2.
#[inline(always)]
pub(super) fn tanh_slope<T: Real, M: Elementary<T>>(x: T, y: T) -> T {
    let rise = if x < T::zero() {
        T::one() - y
    } else {
        T::one() + y
    };
    M::exp_of_negative(T::constant(2.0) * folded(x)) * rise * rise
}

/// The polynomial with these coefficients, lowest first.
#[inline(always)]
pub(super) fn horner<T: Real>(x: T, coefficients: &[f64]) -> T {
    let last = coefficients.len() - 1;
    let mut sum = T::constant(coefficients[last]);
    for index in (0..last).rev() {
        sum = sum * x + T::constant(coefficients[index]);
    }
    sum
}

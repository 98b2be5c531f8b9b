//! Functions spelled in primitives, the same way for every kind of number.

use std::ops::Mul;

use super::Real;
use crate::op::Op;

/// ln Σ e^x, with no overflow and accurate tails. Entries of -inf count as absent, and the empty
/// sum gives -inf.
///
/// ```
/// assert_eq!(dual::logsumexp(&[1000.0, f64::NEG_INFINITY]), 1000.0);
/// ```
#[must_use]
pub fn logsumexp<T: Real>(x: &[T]) -> T {
    match *x {
        [] => T::neg_infinity(),
        [only] => only,
        [a, b] => T::apply_op(Op::LogAddExp, a, b),
        _ => {
            // Unshifted, a partial result as large as 1e17 would absorb its ln 2 and skew the weights.
            let largest = fold_pairs(x.iter().map(|x| x.detach()).collect(), Op::Max);
            let shift = T::apply_op(Op::FiniteOrZero, largest, largest);
            shift + fold_pairs(x.iter().map(|&x| x - shift).collect(), Op::LogAddExp)
        }
    }
}

/// Σ x², which is smooth at the origin where the square of a norm is not.
///
/// ```
/// assert_eq!(dual::squared_norm(&[3.0, 4.0]), 25.0);
/// ```
#[must_use]
pub fn squared_norm<T: Real>(x: &[T]) -> T {
    x.iter().map(|x| x.powi(2)).sum()
}

/// Combines neighbours until one term is left, so that each round can run as a vector.
fn fold_pairs<T: Real>(mut terms: Vec<T>, op: Op) -> T {
    while terms.len() > 1 {
        let combine = |pair: &[T]| {
            pair.get(1)
                .map_or(pair[0], |&b| T::apply_op(op, pair[0], b))
        };
        terms = terms.chunks(2).map(combine).collect();
    }
    terms[0]
}

/// Whole exponents up to this size become multiplications, which vectorise.
pub(crate) const UNROLLED_POWER: u32 = 16;

/// A number or an array. A closure in its place would lose the caller's location.
pub(crate) trait Factor: Copy + Mul<Output = Self> {
    #[track_caller]
    fn unary(self, op: Op) -> Self;
}

impl<T: Real> Factor for T {
    #[inline(always)]
    fn unary(self, op: Op) -> Self {
        T::apply_op(op, self, self)
    }
}

/// x^n for a small nonzero n, by repeated squaring.
#[inline(always)]
#[track_caller]
pub(crate) fn unrolled_power<X: Factor>(x: X, n: i32) -> X {
    // Inverting first keeps every intermediate slope between those of x and of the result.
    let base = if n < 0 { x.unary(Op::Recip) } else { x };
    let n = n.unsigned_abs();
    let (mut power, bits_left) = match n.ilog2() {
        top @ 1.. if n >> (top - 1) == 3 => (base.unary(Op::Cube), top - 1),
        top => (base, top),
    };
    for bit in (0..bits_left).rev() {
        power = power.unary(Op::Square);
        if n >> bit & 1 == 1 {
            power = power * base;
        }
    }
    power
}

#[inline(always)]
#[track_caller]
pub(crate) fn powi<T: Real>(x: T, n: i32) -> T {
    if n == 0 {
        T::one()
    } else if n.unsigned_abs() <= UNROLLED_POWER {
        unrolled_power(x, n)
    } else {
        large_power(x, n)
    }
}

#[track_caller]
fn large_power<T: Real>(x: T, n: i32) -> T {
    // An odd exponent this large rounds to an even one in f32, which would lose the sign.
    if n.unsigned_abs() > 1 << f32::MANTISSA_DIGITS {
        return large_power(x, n / 2).powi(2) * x.powi(n % 2);
    }
    T::apply_op(Op::PowFixed, x, T::constant(n.into()))
}

/// The exponent as a small whole number, if it is one.
pub(crate) fn small_whole(exponent: f64) -> Option<i32> {
    (exponent.fract() == 0.0 && exponent.abs() <= 3.0).then_some(exponent as i32)
}

#[track_caller]
pub(crate) fn powf<T: Real>(x: T, exponent: T) -> T {
    match T::as_literal(exponent).and_then(small_whole) {
        Some(n) => powi(x, n),
        None if T::is_passive(exponent) => T::apply_op(Op::PowFixed, x, exponent),
        None => T::apply_op(Op::Pow, x, exponent),
    }
}

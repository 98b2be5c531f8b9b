//! exp, ln, tanh, sin and cos twice over: the standard library's, and branch-free ones that vectorise.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E};

use super::formulas::{folded, horner};
use crate::{Precision, Real};

/// A source of the functions that dominate array kernels.
pub(crate) trait Elementary<T> {
    fn exp(x: T) -> T;
    fn ln(x: T) -> T;
    fn ln_1p(x: T) -> T;
    fn tanh(x: T) -> T;
    fn sin(x: T) -> T;
    fn cos(x: T) -> T;
}

/// The number's own methods.
pub(crate) struct Library;

impl<T: Real> Elementary<T> for Library {
    #[inline]
    fn exp(x: T) -> T {
        x.exp()
    }
    #[inline]
    fn ln(x: T) -> T {
        x.ln()
    }
    #[inline]
    fn ln_1p(x: T) -> T {
        x.ln_1p()
    }
    #[inline]
    fn tanh(x: T) -> T {
        x.tanh()
    }
    #[inline]
    fn sin(x: T) -> T {
        x.sin()
    }
    #[inline]
    fn cos(x: T) -> T {
        x.cos()
    }
}

/// The bit layout of a binary floating-point format.
pub trait Format: bytemuck::Pod {
    /// Bits after the binary point.
    const FRACTION_BITS: u32;
    /// Beyond plus or minus this, exp is infinite or zero.
    const EXP_RANGE: f64;

    /// 2^n for a whole n in the normal range.
    fn power_of_two(n: Self) -> Self;
    /// (m, n) with self = m 2^n and m in [√½, √2), for a positive normal number.
    fn split_exponent(self) -> (Self, Self);
    /// -0 if the top bit of `word` is set, and otherwise 0.
    fn sign_of_top_bit(word: u32) -> Self;
    /// Negated if `zero` is -0, and unchanged if it is 0.
    fn flipped_by(self, zero: Self) -> Self;
}

macro_rules! format_of {
    ($float:ident, $bits:ty, $exp_range:expr) => {
        impl Format for $float {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const EXP_RANGE: f64 = $exp_range;

            #[inline(always)]
            fn power_of_two(n: Self) -> Self {
                // Adding 2^FRACTION_BITS leaves a small whole number in the lowest bits.
                let biased = n + ($float::EPSILON.recip() + ($float::MAX_EXP - 1) as $float);
                $float::from_bits(biased.to_bits() << Self::FRACTION_BITS)
            }

            #[inline(always)]
            fn split_exponent(self) -> (Self, Self) {
                let lowest = std::$float::consts::FRAC_1_SQRT_2.to_bits();
                let bits = self.to_bits().wrapping_add($float::to_bits(1.0) - lowest);
                let fraction = bits & ((1 << Self::FRACTION_BITS) - 1);
                let carrier = $float::EPSILON.recip();
                let exponent = $float::from_bits(bits >> Self::FRACTION_BITS | carrier.to_bits());
                let bias = ($float::MAX_EXP - 1) as $float;
                (
                    $float::from_bits(fraction + lowest),
                    exponent - (carrier + bias),
                )
            }

            #[inline(always)]
            fn sign_of_top_bit(word: u32) -> Self {
                $float::from_bits(<$bits>::from(word >> 31) << (<$bits>::BITS - 1))
            }

            #[inline(always)]
            fn flipped_by(self, zero: Self) -> Self {
                $float::from_bits(self.to_bits() ^ zero.to_bits())
            }
        }
    };
}

format_of!(f64, u64, 750.0);
format_of!(f32, u32, 110.0);

/// Polynomials within a few ulp over the whole range, or up to [`LARGEST_ANGLE`]. They use no fused multiply-add, so every
/// SIMD level gives the same bits.
pub(crate) struct Polynomial;

#[inline(always)]
fn is_double<T: Precision>() -> bool {
    T::FRACTION_BITS > 23
}

/// ln 2 as a head short enough to multiply exactly by any exponent, and the rest.
#[inline(always)]
fn ln_2_parts<T: Precision>() -> (T, T) {
    let (head, rest) = if is_double::<T>() {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    } else {
        (0.693_359_375, LN_2 - 0.693_359_375)
    };
    (T::constant(head), T::constant(rest))
}

/// The nearest whole number to a small x, by letting the addition round.
#[inline(always)]
fn nearest<T: Precision>(x: T) -> T {
    let carrier = T::constant(1.5) / T::epsilon();
    (x + carrier) - carrier
}

/// (n, p) with e^x = 2^n (1 + p).
#[inline(always)]
fn reduced_exp<T: Precision>(x: T) -> (T, T) {
    // The Taylor series of (e^r - 1 - r) / r^2, in two interleaved halves for a shorter chain.
    const EVEN: [f64; 6] = [
        1.0 / 2.0,
        1.0 / 24.0,
        1.0 / 720.0,
        1.0 / 40_320.0,
        1.0 / 3_628_800.0,
        1.0 / 479_001_600.0,
    ];
    const ODD: [f64; 6] = [
        1.0 / 6.0,
        1.0 / 120.0,
        1.0 / 5_040.0,
        1.0 / 362_880.0,
        1.0 / 39_916_800.0,
        1.0 / 6_227_020_800.0,
    ];
    let range = T::constant(T::EXP_RANGE);
    let x = if x < -range { -range } else { x };
    let x = if x > range { range } else { x };
    let n = nearest(x * T::constant(LOG2_E));
    let (head, rest) = ln_2_parts::<T>();
    let r = (x - n * head) - n * rest;
    let square = r * r;
    let terms = if is_double::<T>() { 6 } else { 3 };
    let tail = horner(square, &EVEN[..terms]) + r * horner(square, &ODD[..terms]);
    (n, r + square * tail)
}

/// 2^n as two factors, each normal even when the product is subnormal or infinite.
#[inline(always)]
fn scale_factors<T: Precision>(n: T) -> (T, T) {
    let half = nearest(n * T::constant(0.5));
    (T::power_of_two(half), T::power_of_two(n - half))
}

/// The polynomial sine and cosine hold only up to this size.
pub(crate) const LARGEST_ANGLE: f64 = 1e6;

/// sin(x + shift π), for a shift of 0 or a half.
#[inline(always)]
fn shifted_sine(x: f64, shift: f64) -> f64 {
    // π in pieces of 32 bits and a rest, so that multiples of the pieces are exact.
    const PI: [f64; 4] = [
        3.1415926534682512,
        1.2154201012607932e-10,
        4.044532497422333e-21,
        1.69568553207378e-31,
    ];
    // The Taylor series of (sin r - r) / r^3, in two interleaved halves.
    const EVEN: [f64; 5] = [
        -1.0 / 6.0,
        -1.0 / 5_040.0,
        -1.0 / 39_916_800.0,
        -1.0 / 1_307_674_368_000.0,
        -1.0 / 1.216_451_004_088_32e17,
    ];
    const ODD: [f64; 5] = [
        1.0 / 120.0,
        1.0 / 362_880.0,
        1.0 / 6_227_020_800.0,
        1.0 / 355_687_428_096_000.0,
        1.0 / 5.109_094_217_170_944e19,
    ];
    let half_turns = nearest(x * FRAC_1_PI + shift);
    let n = half_turns - shift;
    let r = x - n * PI[0] - n * PI[1] - n * PI[2] - n * PI[3];
    let (square, fourth) = (r * r, (r * r) * (r * r));
    let sine = r + r * square * (horner(fourth, &EVEN) + square * horner(fourth, &ODD));
    let sine = if sine.abs() > 1.0 { 1.0 } else { sine }.copysign(r);
    if nearest(0.5 * half_turns) == 0.5 * half_turns {
        sine
    } else {
        -sine
    }
}

impl<T: Precision> Elementary<T> for Polynomial {
    #[inline(always)]
    fn exp(x: T) -> T {
        let (n, p) = reduced_exp(x);
        let (first, second) = scale_factors(n);
        (T::one() + p) * first * second
    }

    #[inline(always)]
    fn ln(x: T) -> T {
        // ln m = 2 atanh s with s = (m - 1) / (m + 1): the series from s^3 on, over s^3.
        const EVEN: [f64; 5] = [2.0 / 3.0, 2.0 / 7.0, 2.0 / 11.0, 2.0 / 15.0, 2.0 / 19.0];
        const ODD: [f64; 5] = [2.0 / 5.0, 2.0 / 9.0, 2.0 / 13.0, 2.0 / 17.0, 2.0 / 21.0];
        let subnormal = x < T::min_positive_value();
        let (m, n) = (if subnormal { x / T::epsilon() } else { x }).split_exponent();
        let n = if subnormal {
            n - T::constant(T::FRACTION_BITS.into())
        } else {
            n
        };
        let excess = m - T::one();
        let s = excess / (m + T::one());
        let (square, terms) = (s * s, if is_double::<T>() { 5 } else { 2 });
        let fourth = square * square;
        let tail = horner(fourth, &EVEN[..terms]) + square * horner(fourth, &ODD[..terms]);
        let (head, rest) = ln_2_parts::<T>();
        let ordinary = n * head + (excess - (s * (excess - square * tail) - n * rest));
        let edge = if x == T::zero() {
            T::neg_infinity()
        } else {
            T::nan()
        };
        let positive = if x == T::infinity() { x } else { ordinary };
        if x > T::zero() { positive } else { edge }
    }

    #[inline(always)]
    fn ln_1p(x: T) -> T {
        let sum = T::one() + x;
        let lost = (x - (sum - T::one())) / sum;
        Self::ln(sum) + if lost.is_nan() { T::zero() } else { lost }
    }

    #[inline(always)]
    fn tanh(x: T) -> T {
        let (n, p) = reduced_exp(T::constant(2.0) * folded(x));
        let (first, second) = scale_factors(n);
        let scale = first * second;
        let exp_m1 = scale * p + (scale - T::one());
        (exp_m1 / (exp_m1 + T::constant(2.0))).copysign(x)
    }

    #[inline(always)]
    fn sin(x: T) -> T {
        T::constant(shifted_sine(x.widen(), 0.0))
    }

    #[inline(always)]
    fn cos(x: T) -> T {
        T::constant(shifted_sine(x.widen(), 0.5))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every exponent with many fractions and both signs, a fine grid near zero, and the specials.
    fn whole_range() -> impl Iterator<Item = f64> {
        let spread =
            (0..400_000_u64).map(|i| f64::from_bits(i.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
        let single =
            (0..400_000_u32).map(|i| f64::from(f32::from_bits(i.wrapping_mul(0x9E37_79B9))));
        let grid = (-400_000..400_000).map(|i| f64::from(i) * 1.9e-3);
        let special = [
            0.0,
            -0.0,
            1.0,
            -1.0,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        let quarter_turns = (0..600_000).map(|i| f64::from(i) * std::f64::consts::FRAC_PI_2);
        spread
            .chain(single)
            .chain(quarter_turns)
            .chain(grid)
            .chain(special)
    }

    fn assert_within_three_epsilons<T: Precision>(
        name: &str,
        ours: fn(T) -> T,
        oracle: fn(f64) -> f64,
    ) {
        let is_periodic = matches!(name, "sin" | "cos");
        for x in whole_range()
            .filter(|x| !(is_periodic && x.abs() > LARGEST_ANGLE))
            .map(T::constant)
        {
            let (found, expected) = (ours(x), T::constant(oracle(x.widen())));
            let close = if expected.is_finite() {
                (found - expected).abs()
                    <= T::constant(3.0) * T::epsilon() * expected.abs().max(T::min_positive_value())
            } else {
                found == expected || (found.is_nan() && expected.is_nan())
            };
            assert!(close, "{name}({x:?}) is {found:?}, not {expected:?}");
        }
    }

    fn assert_all_accurate<T: Precision>() {
        assert_within_three_epsilons::<T>("exp", Polynomial::exp, f64::exp);
        assert_within_three_epsilons::<T>("ln", Polynomial::ln, f64::ln);
        assert_within_three_epsilons::<T>("ln_1p", Polynomial::ln_1p, f64::ln_1p);
        assert_within_three_epsilons::<T>("tanh", Polynomial::tanh, f64::tanh);
        assert_within_three_epsilons::<T>("sin", Polynomial::sin, f64::sin);
        assert_within_three_epsilons::<T>("cos", Polynomial::cos, f64::cos);
    }

    #[test]
    fn polynomials_match_the_standard_library_over_the_whole_range() {
        assert_all_accurate::<f64>();
        assert_all_accurate::<f32>();
    }
}

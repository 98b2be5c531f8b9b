//! exp, ln, tanh, sin and cos without branches, so that they vectorise.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, SQRT_2};
use std::marker::PhantomData;

use pulp::Simd;

use super::Format;
use super::elementary::Elementary;

/// The polynomial sine and cosine hold only up to this size.
pub(crate) const LARGEST_ANGLE: f64 = 1e6;

/// Polynomials within a few ulp over the whole range, for one SIMD level.
pub(crate) struct Polynomial<Level>(PhantomData<Level>);

#[inline(always)]
fn is_double<T: Format>() -> bool {
    T::FRACTION_BITS > 23
}

/// ln 2 as a head short enough to multiply exactly by any exponent, and the rest.
#[inline(always)]
fn ln_2_parts<T: Format>() -> (T, T) {
    let (head, rest) = if is_double::<T>() {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    } else {
        (0.693_359_375, LN_2 - 0.693_359_375)
    };
    (T::narrowed(head), T::narrowed(rest))
}

/// The nearest whole number to a small x, by letting the addition round.
#[inline(always)]
fn nearest<T: Format>(x: T) -> T {
    let carrier = T::narrowed(1.5) / T::epsilon();
    (x + carrier) - carrier
}

/// 1 / k! for k from `first` on in steps of `stride`, with each `sign` times the one before.
const fn reciprocal_factorials<const LEN: usize>(
    first: usize,
    stride: usize,
    sign: f64,
) -> [f64; LEN] {
    let (mut terms, mut factorial, mut k) = ([0.0; LEN], 1.0, 1);
    while k <= first + stride * (LEN - 1) {
        factorial *= k as f64;
        if k >= first && (k - first).is_multiple_of(stride) {
            terms[(k - first) / stride] = 1.0 / factorial;
            factorial *= sign;
        }
        k += 1;
    }
    terms
}

impl<Level: Simd> Polynomial<Level> {
    #[inline(always)]
    fn multiply_add<T: Format>(a: T, b: T, c: T) -> T {
        // The baseline has no fused instruction, so there `mul_add` is a slow library call.
        if Level::IS_SCALAR {
            a * b + c
        } else {
            a.mul_add(b, c)
        }
    }

    /// The polynomial with an even number of coefficients, lowest first. Taking them in pairs
    /// halves the chain of operations that wait for each other.
    #[inline(always)]
    fn series<T: Format>(x: T, coefficients: &[f64]) -> T {
        let pair = |index: usize| {
            Self::multiply_add(
                T::narrowed(coefficients[2 * index + 1]),
                x,
                T::narrowed(coefficients[2 * index]),
            )
        };
        let (last, square) = (coefficients.len() / 2 - 1, x * x);
        let mut sum = pair(last);
        for index in (0..last).rev() {
            sum = Self::multiply_add(sum, square, pair(index));
        }
        sum
    }

    /// (n, p) with e^x = 2^n (1 + p), for x up to the format's range.
    #[inline(always)]
    fn reduced_exp<T: Format>(x: T) -> (T, T) {
        // The series of (e^r - 1 - r) / r^2.
        const SERIES: [f64; 12] = reciprocal_factorials(2, 1, 1.0);
        let lowest = T::narrowed(-T::EXP_RANGE);
        let x = if x < lowest { lowest } else { x };
        let n = nearest(x * T::narrowed(LOG2_E));
        let (head, rest) = ln_2_parts::<T>();
        let r = Self::multiply_add(n, -rest, Self::multiply_add(n, -head, x));
        (
            n,
            Self::multiply_add(
                r * r,
                Self::series(r, &SERIES[..if is_double::<T>() { 12 } else { 6 }]),
                r,
            ),
        )
    }

    /// (ln((1 + s) / (1 - s)) - 2 s) / s, for |s| up to 0.172.
    #[inline(always)]
    fn log_tail<T: Format>(s: T) -> T {
        const SERIES: [f64; 10] = [
            2.0 / 3.0,
            0.4,
            2.0 / 7.0,
            2.0 / 9.0,
            2.0 / 11.0,
            2.0 / 13.0,
            2.0 / 15.0,
            2.0 / 17.0,
            2.0 / 19.0,
            2.0 / 21.0,
        ];
        s * s * Self::series(s * s, &SERIES[..if is_double::<T>() { 10 } else { 4 }])
    }

    /// sin(x + shift π), for a shift of 0 or a half.
    #[inline(always)]
    fn shifted_sine(x: f64, shift: f64) -> f64 {
        // π in pieces of 32 bits and a rest, so that multiples of the pieces are exact.
        #[allow(
            clippy::approx_constant,
            reason = "the first piece is short on purpose"
        )]
        const PI: [f64; 4] = [
            3.1415926534682512,
            1.2154201012607932e-10,
            4.044532497422333e-21,
            1.69568553207378e-31,
        ];
        // The series of (r - sin r) / r^3.
        const SERIES: [f64; 10] = reciprocal_factorials(3, 2, -1.0);
        let half_turns = nearest(x * FRAC_1_PI + shift);
        let n = half_turns - shift;
        let r = x - n * PI[0] - n * PI[1] - n * PI[2] - n * PI[3];
        let sine = Self::multiply_add(-r * (r * r), Self::series(r * r, &SERIES), r);
        let sine = if sine.abs() > 1.0 { 1.0 } else { sine }.copysign(r);
        if nearest(0.5 * half_turns) == 0.5 * half_turns {
            sine
        } else {
            -sine
        }
    }
}

/// 2^n for n ≤ 0 as two factors, each normal even when the product is subnormal.
#[inline(always)]
fn small_scale<T: Format>(n: T) -> (T, T) {
    (
        T::power_of_two(n + T::narrowed(64.0)),
        T::narrowed(1.0 / (1_u128 << 64) as f64),
    )
}

impl<T: Format, Level: Simd> Elementary<T> for Polynomial<Level> {
    #[inline(always)]
    fn exp(x: T) -> T {
        let highest = T::narrowed(T::EXP_RANGE);
        let (n, p) = Self::reduced_exp(if x > highest { highest } else { x });
        // Each factor is normal, even when their product is subnormal or infinite.
        let half = nearest(n * T::narrowed(0.5));
        (T::one() + p) * T::power_of_two(half) * T::power_of_two(n - half)
    }

    #[inline(always)]
    fn exp_of_negative(x: T) -> T {
        let (n, p) = Self::reduced_exp(x);
        let (first, second) = small_scale(n);
        Self::multiply_add(first, p, first) * second
    }

    #[inline(always)]
    fn ln(x: T) -> T {
        let subnormal = x < T::min_positive_value();
        let (m, n) = T::split_exponent(if subnormal { x / T::epsilon() } else { x });
        let n = if subnormal {
            n - T::narrowed(T::FRACTION_BITS.into())
        } else {
            n
        };
        let excess = m - T::one();
        let s = excess / (m + T::one());
        let (head, rest) = ln_2_parts::<T>();
        let ordinary = n * head + (excess - (s * (excess - Self::log_tail(s)) - n * rest));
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
    fn ln_1p_of_fraction(x: T) -> T {
        let (c, is_halved) = (T::narrowed, x > T::narrowed(SQRT_2 - 1.0));
        let excess = if is_halved { c(0.5) * x - c(0.5) } else { x };
        let s = excess / (excess + c(2.0));
        Self::multiply_add(s, Self::log_tail(s) - excess, excess)
            + if is_halved { c(LN_2) } else { T::zero() }
    }

    #[inline(always)]
    fn tanh(x: T) -> T {
        let (n, p) = Self::reduced_exp(-(x + x).abs());
        let (first, second) = small_scale(n);
        let exp_m1 = Self::multiply_add(first * second, p, first * second - T::one());
        (exp_m1 / (exp_m1 + T::narrowed(2.0))).copysign(x)
    }

    #[inline(always)]
    fn sin(x: T) -> T {
        T::narrowed(Self::shifted_sine(T::widened(x), 0.0))
    }

    #[inline(always)]
    fn cos(x: T) -> T {
        T::narrowed(Self::shifted_sine(T::widened(x), 0.5))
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

    /// Within three epsilons, relative.
    fn assert_accurate<T: Format>(
        name: &str,
        ours: fn(T) -> T,
        oracle: fn(f64) -> f64,
        in_domain: fn(f64) -> bool,
    ) {
        for x in whole_range().filter(|&x| in_domain(x)).map(T::narrowed) {
            let (found, expected) = (ours(x), T::narrowed(oracle(T::widened(x))));
            let close = if expected.is_finite() {
                (found - expected).abs()
                    <= T::narrowed(3.0) * T::epsilon() * expected.abs().max(T::min_positive_value())
            } else {
                found == expected || (found.is_nan() && expected.is_nan())
            };
            assert!(close, "{name}({x:?}) is {found:?}, not {expected:?}");
        }
    }

    fn assert_all_accurate<T: Format, M: Elementary<T>>() {
        let fraction = |x: f64| (0.0..=1.0).contains(&x);
        assert_accurate("exp", M::exp, f64::exp, |_| true);
        assert_accurate("exp_of_negative", M::exp_of_negative, f64::exp, |x| {
            !x.gt(&0.0)
        });
        assert_accurate("ln", M::ln, f64::ln, |_| true);
        assert_accurate("ln_1p", M::ln_1p, f64::ln_1p, |_| true);
        assert_accurate(
            "ln_1p_of_fraction",
            M::ln_1p_of_fraction,
            f64::ln_1p,
            fraction,
        );
        assert_accurate("tanh", M::tanh, f64::tanh, |_| true);
        assert_accurate("sin", M::sin, f64::sin, |x| !x.abs().gt(&LARGEST_ANGLE));
        assert_accurate("cos", M::cos, f64::cos, |x| !x.abs().gt(&LARGEST_ANGLE));
    }

    #[test]
    fn polynomials_match_the_standard_library_over_the_whole_range() {
        // Any level with vectors fuses.
        type Fused = pulp::Scalar512b;
        const { assert!(!Fused::IS_SCALAR) };
        assert_all_accurate::<f64, Polynomial<Fused>>();
        assert_all_accurate::<f64, Polynomial<pulp::Scalar>>();
        assert_all_accurate::<f32, Polynomial<Fused>>();
        assert_all_accurate::<f32, Polynomial<pulp::Scalar>>();
    }
}

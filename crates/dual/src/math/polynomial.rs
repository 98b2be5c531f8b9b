//! exp, ln, tanh, sin and cos without branches, so that they vectorise. Each is within a few ulp
//! over its whole range.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, SQRT_2};

use num_traits::Float;

use super::Format;
use super::arithmetic::Arithmetic;
use super::arithmetic::Test::{Equal, Less, Unordered};

/// The polynomial sine and cosine hold only up to this size.
pub(crate) const LARGEST_ANGLE: f64 = 1e6;

/// π in pieces of 32 bits and a rest, so that multiples of the pieces are exact.
#[allow(
    clippy::approx_constant,
    reason = "the first piece is short on purpose"
)]
pub(super) const PI_IN_PIECES: [f64; 4] = [
    3.1415926534682512,
    1.2154201012607932e-10,
    4.044532497422333e-21,
    1.69568553207378e-31,
];

#[inline(always)]
fn is_double<A: Arithmetic>() -> bool {
    A::Format::FRACTION_BITS > 23
}

#[inline(always)]
fn epsilon<A: Arithmetic>() -> f64 {
    Format::widened(A::Format::epsilon())
}

/// ln 2 as a head short enough to multiply exactly by any exponent, and the rest.
#[inline(always)]
fn ln_2_parts<A: Arithmetic>() -> (f64, f64) {
    if is_double::<A>() {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    } else {
        (0.693_359_375, LN_2 - 0.693_359_375)
    }
}

/// The nearest whole number to a small x, by letting the addition round.
#[inline(always)]
pub(super) fn nearest<A: Arithmetic>(x: A) -> A {
    let carrier = x.constant(1.5 / epsilon::<A>());
    (x + carrier) - carrier
}

/// 1 / k! for k from `first` on in steps of `stride`, with each `sign` times the one before.
const fn reciprocal_factorials<const LEN: usize>(
    first: usize,
    stride: usize,
    sign: f64,
) -> [f64; LEN] {
    let mut terms = [0.0; LEN];
    let mut factorial = 1.0;
    let mut k = 1;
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

/// The polynomial with an even number of coefficients, lowest first. Taking them in pairs halves the
/// chain of operations that wait for each other.
#[inline(always)]
pub(super) fn series<A: Arithmetic>(x: A, coefficients: &[f64]) -> A {
    let pair = |index: usize| {
        let [low, high] = [coefficients[2 * index], coefficients[2 * index + 1]];
        x.constant(high).multiply_add(x, x.constant(low))
    };
    let last = coefficients.len() / 2 - 1;
    let square = x * x;
    let mut sum = pair(last);
    for index in (0..last).rev() {
        sum = sum.multiply_add(square, pair(index));
    }
    sum
}

/// (n, p) with e^x = 2^n (1 + p), for x up to the format's range.
#[inline(always)]
fn reduced_exp<A: Arithmetic>(x: A) -> (A, A) {
    // The series of (e^r - 1 - r) / r^2.
    const SERIES: [f64; 12] = reciprocal_factorials(2, 1, 1.0);
    let lowest = x.constant(-A::Format::EXP_RANGE);
    let x = x.choose(Less, lowest, [lowest, x]);
    let n = nearest(x * x.constant(LOG2_E));
    let (head, rest) = ln_2_parts::<A>();
    let r = n.multiply_add(x.constant(-rest), n.multiply_add(x.constant(-head), x));
    let tail = series(r, &SERIES[..if is_double::<A>() { 12 } else { 6 }]);
    (n, (r * r).multiply_add(tail, r))
}

/// (ln((1 + s) / (1 - s)) - 2 s) / s, for |s| up to 0.172.
#[inline(always)]
fn log_tail<A: Arithmetic>(s: A) -> A {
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
    s * s * series(s * s, &SERIES[..if is_double::<A>() { 10 } else { 4 }])
}

/// sin(x + shift π), for a shift of 0 or a half. It needs `f64`.
#[inline(always)]
pub(super) fn shifted_sine<A: Arithmetic<Format = f64>>(x: A, shift: f64) -> A {
    // The series of (r - sin r) / r^3.
    const SERIES: [f64; 10] = reciprocal_factorials(3, 2, -1.0);
    let k = |value| x.constant(value);
    let half_turns = nearest(x * k(FRAC_1_PI) + k(shift));
    let n = half_turns - k(shift);
    let turns = k(0.5) * half_turns;
    let r = x
        - n * k(PI_IN_PIECES[0])
        - n * k(PI_IN_PIECES[1])
        - n * k(PI_IN_PIECES[2])
        - n * k(PI_IN_PIECES[3]);
    let sine = (-r * (r * r)).multiply_add(series(r * r, &SERIES), r);
    let sine = k(1.0).choose(Less, sine.abs(), [k(1.0), sine]).copysign(r);
    nearest(turns).choose(Equal, turns, [sine, -sine])
}

/// 2^n for n ≤ 0 as two factors, each normal even when the product is subnormal.
#[inline(always)]
fn small_scale<A: Arithmetic>(n: A) -> (A, A) {
    (
        (n + n.constant(64.0)).power_of_two(),
        n.constant(1.0 / (1_u128 << 64) as f64),
    )
}

#[inline(always)]
pub(crate) fn exp<A: Arithmetic>(x: A) -> A {
    let highest = x.constant(A::Format::EXP_RANGE);
    let (n, p) = reduced_exp(highest.choose(Less, x, [highest, x]));
    // Each factor is normal, even when their product is subnormal or infinite.
    let half = nearest(n * x.constant(0.5));
    (x.constant(1.0) + p) * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub(crate) fn exp_of_negative<A: Arithmetic>(x: A) -> A {
    let (n, p) = reduced_exp(x);
    let (first, second) = small_scale(n);
    first.multiply_add(p, first) * second
}

#[inline(always)]
pub(crate) fn ln<A: Arithmetic>(x: A) -> A {
    let k = |value| x.constant(value);
    let least_normal = k(Format::widened(A::Format::min_positive_value()));
    let raised = x * k(1.0 / epsilon::<A>());
    let (m, n) = x.choose(Less, least_normal, [raised, x]).split_exponent();
    let lowered = n - k(A::Format::FRACTION_BITS.into());
    let n = x.choose(Less, least_normal, [lowered, n]);
    let excess = m - k(1.0);
    let (head, rest) = ln_2_parts::<A>();
    let s = excess / (m + k(1.0));
    let ordinary = n * k(head) + (excess - (s * (excess - log_tail(s)) - n * k(rest)));
    let edge = x.choose(Equal, k(0.0), [k(f64::NEG_INFINITY), k(f64::NAN)]);
    let positive = x.choose(Equal, k(f64::INFINITY), [x, ordinary]);
    k(0.0).choose(Less, x, [positive, edge])
}

#[inline(always)]
pub(crate) fn ln_1p<A: Arithmetic>(x: A) -> A {
    let one = x.constant(1.0);
    let sum = one + x;
    let lost = (x - (sum - one)) / sum;
    // The sum would turn -0 into +0.
    (ln(sum) + lost.choose(Unordered, lost, [x.constant(0.0), lost])).copysign(x)
}

#[inline(always)]
pub(crate) fn ln_1p_of_fraction<A: Arithmetic>(x: A) -> A {
    let k = |value| x.constant(value);
    let if_halved = |outcomes| k(SQRT_2 - 1.0).choose(Less, x, outcomes);
    let excess = if_halved([k(0.5) * x - k(0.5), x]);
    let s = excess / (excess + k(2.0));
    s.multiply_add(log_tail(s) - excess, excess) + if_halved([k(LN_2), k(0.0)])
}

#[inline(always)]
pub(crate) fn tanh<A: Arithmetic>(x: A) -> A {
    let (n, p) = reduced_exp(-(x + x).abs());
    let (first, second) = small_scale(n);
    let exp_m1 = (first * second).multiply_add(p, first * second - x.constant(1.0));
    (exp_m1 / (exp_m1 + x.constant(2.0))).copysign(x)
}

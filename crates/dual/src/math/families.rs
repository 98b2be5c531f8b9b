//! Functions whose derivatives cancel when they are spelled out, so that each order is computed directly.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use smallvec::{SmallVec, smallvec};

/// The coefficients of a Taylor series.
type Coefficients = SmallVec<[f64; 8]>;

/// first (1 + r(1) (1 + r(2) (1 + …))), until a term changes nothing.
fn hypergeometric(first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term, mut index) = (first, first, 0.0);
    while term.abs() > 0.25 * f64::EPSILON * sum.abs() {
        index += 1.0;
        term *= ratio(index);
        sum += term;
    }
    sum
}

/// A derivative of (eˣ - 1) / x, which is the integral of tⁿ eˣᵗ from 0 to 1.
pub(crate) fn exprel(order: u32, x: f64) -> f64 {
    let n = f64::from(order);
    if x == 0.0 {
        return (n + 1.0).recip();
    } else if x.abs() <= n {
        // Kummer's transformation keeps every term positive.
        return match x > 0.0 {
            true => hypergeometric((n + 1.0).recip(), |k| x * (n + k) / (k * (n + k + 1.0))),
            false => x.exp() * hypergeometric((n + 1.0).recip(), |k| -x / (n + k + 1.0)),
        };
    }
    let by_parts =
        |end: f64, first: f64| (1..=order).fold(first, |last, k| (end - f64::from(k) * last) / x);
    if x < 700.0 {
        by_parts(if order == 0 { 0.0 } else { x.exp() }, x.exp_m1() / x)
    } else {
        // eˣ overflows before the result does.
        let half = (0.5 * x).exp();
        if half.is_finite() {
            by_parts(half, half / x) * half
        } else {
            half
        }
    }
}

/// A derivative of sin x / x.
pub(crate) fn sinc(order: u32, x: f64) -> f64 {
    let n = f64::from(order);
    if x.is_infinite() {
        return 0.0;
    } else if x.abs() <= n {
        // The lowest power of x is 0 or 1, as the order is even or odd.
        let (odd, sign) = (
            f64::from(order % 2),
            [1.0, -1.0][(order.div_ceil(2) % 2) as usize],
        );
        let first = sign * [1.0, x][(order % 2) as usize] / (n + odd + 1.0);
        return hypergeometric(first, |k| {
            let power = 2.0 * k + odd;
            -x * x * (n + power - 1.0) / ((n + power + 1.0) * power * (power - 1.0))
        });
    }
    let of_sine = |k: u32| {
        [1.0, -1.0][(k / 2 % 2) as usize]
            * if k.is_multiple_of(2) {
                x.sin()
            } else {
                x.cos()
            }
    };
    (1..=order).fold(x.sin() / x, |last, k| {
        (of_sine(k) - f64::from(k) * last) / x
    })
}

/// A derivative of e⁻ˣ I₀(x), for x ≥ 0. Each is a confluent hypergeometric function of one sign.
pub(crate) fn bessel_i0e(order: u32, x: f64) -> f64 {
    let n = f64::from(order);
    let product =
        |factor: &dyn Fn(f64) -> f64| (1..=order).map(|k| factor(k.into())).product::<f64>();
    if x < 20.0 + 4.0 * n {
        let first = product(&|k| (1.0 - 2.0 * k) / k) * (-2.0 * x).exp();
        hypergeometric(first, |k| (k - 0.5) * 2.0 * x / (k * (n + k)))
    } else {
        let first = product(&|k| (0.5 - k) / x) / TAU.sqrt() / x.sqrt();
        // The series diverges from its least term on.
        hypergeometric(first, |k| {
            Some((n + k - 0.5) * (k - 0.5) / (2.0 * k * x))
                .filter(|&it| it < 1.0)
                .unwrap_or(0.0)
        })
    }
}

/// Below this, Φ is taken from Laplace's continued fraction, which is exact at this depth.
const LOWER_TAIL: f64 = -4.0;
const DEPTH: u32 = 48;

/// A derivative of ln Φ(x). The first is the inverse of Mills's ratio, λ = φ / Φ.
pub(crate) fn ln_normal_cdf(order: u32, x: f64) -> f64 {
    // Further down, erfc nears its underflow.
    if order == 0 && x > -30.0 {
        let tail = 0.5 * libm::erfc(x.abs() * FRAC_1_SQRT_2);
        return if x > 0.0 { (-tail).ln_1p() } else { tail.ln() };
    }
    let count = order.max(1) as usize;
    let ratio = if x < LOWER_TAIL {
        ratio_in_the_tail(count, x)
    } else {
        ratio_by_recurrence(count, x)
    };
    match order {
        0 => -0.5 * x * x - 0.5 * (2.0 * PI).ln() - ratio[0].ln(),
        _ => ratio[count - 1] * (1..order).map(f64::from).product::<f64>(),
    }
}

/// The series of λ, from λ' = -λ (x + λ).
fn ratio_by_recurrence(count: usize, x: f64) -> Coefficients {
    let mut ratio: Coefficients = smallvec![0.0; count];
    ratio[0] = (-0.5 * x * x).exp() * (2.0 / PI).sqrt() / libm::erfc(-x * FRAC_1_SQRT_2);
    for at in 1..if ratio[0] == 0.0 { 0 } else { count } {
        let shifted = |k: usize| ratio[k] + [x, 1.0, 0.0][k.min(2)];
        ratio[at] = -(0..at).map(|k| ratio[at - 1 - k] * shifted(k)).sum::<f64>() / at as f64;
    }
    ratio
}

/// The series of λ = -x + 1 / (-x + 2 / (-x + …)), in which x + λ does not cancel.
fn ratio_in_the_tail(count: usize, x: f64) -> Coefficients {
    let (mut ratio, mut quotient): (Coefficients, Coefficients) =
        (smallvec![0.0; count], smallvec![0.0; count]);
    for level in (0..=DEPTH).rev() {
        for at in 0..count {
            ratio[at] = quotient[at] + [-x, -1.0, 0.0][at.min(2)];
        }
        quotient[0] = f64::from(level) / ratio[0];
        for at in 1..count {
            quotient[at] = -(1..=at).map(|k| ratio[k] * quotient[at - k]).sum::<f64>() / ratio[0];
        }
    }
    ratio
}

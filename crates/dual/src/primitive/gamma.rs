//! The derivatives of ln Γ. They are generic, unlike a library's, so that they nest.

use super::formulas::horner;
use crate::Real;

/// From here up, the asymptotic series below are exact to `f64` precision.
const ASYMPTOTIC_FROM: f64 = 12.0;

/// The Bernoulli numbers B2, B4, ..., B14.
const BERNOULLI: [f64; 7] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
];

/// πx reduced by whole turns of the tangent, which is exact before the multiplication.
fn reflection_angle<T: Real>(x: T) -> T {
    T::PI() * (x - x.round())
}

/// The first derivative of ln Γ.
pub(super) fn digamma<T: Real>(mut x: T) -> T {
    let mut sum = T::zero();
    if x < T::zero() {
        sum = -T::PI() / reflection_angle(x).tan();
        x = T::one() - x;
    }
    while x < T::constant(ASYMPTOTIC_FROM) {
        sum -= x.recip();
        x += T::one();
    }
    let inverse_square = x.recip().powi(2);
    let series: [f64; 7] = std::array::from_fn(|k| BERNOULLI[k] / (2 * k + 2) as f64);
    sum + x.ln() - T::constant(0.5) / x - inverse_square * horner(inverse_square, &series)
}

/// The second derivative of ln Γ.
pub(super) fn trigamma<T: Real>(mut x: T) -> T {
    if x < T::zero() {
        return (T::PI() / reflection_angle(x).sin()).powi(2) - trigamma(T::one() - x);
    }
    let mut sum = T::zero();
    while x < T::constant(ASYMPTOTIC_FROM) {
        sum += x.recip().powi(2);
        x += T::one();
    }
    let inverse = x.recip();
    let inverse_square = inverse * inverse;
    sum + inverse
        + inverse_square * (T::constant(0.5) + inverse * horner(inverse_square, &BERNOULLI))
}

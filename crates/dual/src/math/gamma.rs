//! The derivatives of ln Γ.

use std::f64::consts::PI;

use smallvec::{SmallVec, smallvec};

/// From here up, the asymptotic series of order 0 is exact to `f64` precision.
const ASYMPTOTIC_FROM: f64 = 12.0;

/// The Bernoulli numbers B2, B4, ..., B14.
pub(super) const BERNOULLI: [f64; 7] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
];

/// Derivative number `order + 1` of ln Γ.
pub(crate) fn polygamma(order: u32, mut x: f64) -> f64 {
    let parity = if order.is_multiple_of(2) { 1.0 } else { -1.0 };
    if x < 0.0 {
        return parity * polygamma(order, 1.0 - x) - cotangent_derivative(order, x);
    }
    let n = f64::from(order);
    let factorial = (1..=order).map(f64::from).product::<f64>();
    let mut sum = 0.0;
    while x < ASYMPTOTIC_FROM + 2.0 * n {
        sum += x.recip().powi(order as i32 + 1);
        x += 1.0;
    }
    let mut series = 0.5 / x;
    let mut weight = 1.0;
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        weight *= if k == 2.0 {
            n + 1.0
        } else {
            (k + n - 2.0) * (k + n - 1.0)
        };
        weight /= (k - 1.0) * k * x * x;
        series += bernoulli * weight;
    }
    let leading = if order == 0 { -x.ln() } else { n.recip() };
    -parity * factorial * (sum + (leading + series) * x.recip().powi(order as i32))
}

/// A derivative of π cot πx, which is a polynomial in the cotangent.
fn cotangent_derivative(order: u32, x: f64) -> f64 {
    let mut coefficients: SmallVec<[f64; 8]> = smallvec![0.0, PI];
    for _ in 0..order {
        let slope = |power: usize| coefficients.get(power).map_or(0.0, |c| power as f64 * c);
        let next = |power: usize| -PI * (slope(power + 1) + slope(power.saturating_sub(1)));
        coefficients = (0..=coefficients.len()).map(next).collect();
    }
    // Whole turns are taken off before the multiplication, while that is exact.
    let cotangent = (PI * (x - x.round())).tan().recip();
    let horner = |sum: f64, coefficient: f64| sum * cotangent + coefficient;
    coefficients.into_iter().rev().reduce(horner).unwrap_or(0.0)
}

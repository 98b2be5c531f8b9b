//! Numbers with several infinitesimals, each of whose squares is zero (Fike and Alonso, 2011).
//!
//! The coefficient of their product in f(x + ε₁ v₁ + … + εₖ vₖ) is the k-th derivative along those vectors.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::gamma::polygamma;

/// The coefficient of each product of infinitesimals, whose index has a bit for each. N is a power of 2.
#[derive(Clone, Copy)]
pub(super) struct Hyperdual<const N: usize>([f64; N]);

impl<const N: usize> From<f64> for Hyperdual<N> {
    fn from(value: f64) -> Self {
        Self(from_fn(|at| if at == 0 { value } else { 0.0 }))
    }
}

impl<const N: usize> Hyperdual<N> {
    pub fn new(value: f64, tangents: impl Iterator<Item = f64>) -> Self {
        let mut number = Self::from(value);
        for (bit, tangent) in tangents.enumerate() {
            number.0[1 << bit] = tangent;
        }
        number
    }

    pub fn value(self) -> f64 {
        self.0[0]
    }

    /// The coefficient of the product of the first `order` infinitesimals.
    pub fn derivative(self, order: usize) -> f64 {
        self.0[(1 << order) - 1]
    }

    /// Whether adding it would change no coefficient of `sum`. NaN has nothing left to change.
    pub fn is_lost_in(self, sum: Self) -> bool {
        !(0..N).any(|at| self.0[at].abs() > 0.5 * f64::EPSILON * sum.0[at].abs())
    }

    pub fn with_value(mut self, value: f64) -> Self {
        self.0[0] = value;
        self
    }

    /// A function of it, from the function's value and its derivatives from the first on, all by the argument over `unit`.
    fn through(self, value: f64, unit: f64, mut derivative: impl FnMut(u32) -> f64) -> Self {
        let step = Self(self.with_value(0.0).0.map(|it| it / unit));
        let (mut sum, mut power) = (Self::from(value), step);
        for order in 1..=N.ilog2() {
            let factor = derivative(order);
            // A coefficient that is absent stays so beside an infinite derivative.
            sum = sum + Self(power.0.map(|it| if it == 0.0 { 0.0 } else { it * factor }));
            power = power * step * f64::from(order + 1).recip();
        }
        sum
    }

    pub fn exp(self) -> Self {
        let value = self.value().exp();
        self.through(value, 1.0, |_| value)
    }

    pub fn exp_m1(self) -> Self {
        self.exp().with_value(self.value().exp_m1())
    }

    pub fn ln(self) -> Self {
        let signed_factorial = |order| (1..order).map(|it| -f64::from(it)).product();
        self.through(self.value().ln(), self.value(), signed_factorial)
    }

    pub fn ln_1p(self) -> Self {
        (self + 1.0).ln().with_value(self.value().ln_1p())
    }

    /// For a positive base. Unlike the exponential of a logarithm, it has the exact zeros of whole powers.
    pub fn pow(self, exponent: Self) -> Self {
        let (x, fixed) = (self.value(), exponent.value());
        let falling = |order| (0..order).map(|it| fixed - f64::from(it)).product::<f64>();
        let power = self.through(x.powf(fixed), 1.0, |order| match falling(order) {
            0.0 => 0.0,
            factor => factor * x.powf(fixed - f64::from(order)),
        });
        power * (exponent.with_value(0.0) * self.ln()).exp()
    }

    pub fn ln_gamma(self) -> Self {
        let x = self.value();
        self.through(libm::lgamma(x), 1.0, |order| polygamma(order - 1, x))
    }
}

impl<const N: usize, Other: Into<Self>> Add<Other> for Hyperdual<N> {
    type Output = Self;

    fn add(self, other: Other) -> Self {
        let other = other.into();
        Self(from_fn(|at| self.0[at] + other.0[at]))
    }
}

impl<const N: usize, Other: Into<Self>> Sub<Other> for Hyperdual<N> {
    type Output = Self;

    fn sub(self, other: Other) -> Self {
        let other = other.into();
        Self(from_fn(|at| self.0[at] - other.0[at]))
    }
}

impl<const N: usize> Neg for Hyperdual<N> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl<const N: usize> Mul<f64> for Hyperdual<N> {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|it| it * factor))
    }
}

/// The terms of coefficient `at` of a product, less the one with the second factor's value.
fn cross_terms<const N: usize>(first: &[f64; N], second: &[f64; N], at: usize) -> f64 {
    let parts = (1..=at).filter(|part| part & at == *part);
    parts.map(|part| first[at ^ part] * second[part]).sum()
}

impl<const N: usize> Mul for Hyperdual<N> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(from_fn(|at| {
            self.0[at] * other.0[0] + cross_terms(&self.0, &other.0, at)
        }))
    }
}

impl<const N: usize> Div for Hyperdual<N> {
    type Output = Self;

    fn div(mut self, other: Self) -> Self {
        for at in 0..N {
            self.0[at] = (self.0[at] - cross_terms(&self.0, &other.0, at)) / other.0[0];
        }
        self
    }
}

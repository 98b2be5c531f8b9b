//! What rounding does to f and to its slopes.
//!
//! f is taken for half a sum of squares, whose residuals have the slopes √Cᵢᵢ. Every formula follows
//! from how far those residuals move when each variable is rounded.

use crate::linalg::vector::{norm, times};
use crate::problem::evaluator::Point;

/// Nothing within this many times its noise can be told from zero.
pub(crate) const MARGIN: f64 = 8.0;
/// A fall below this fraction of f is one that no user would miss.
pub(crate) const SLIGHT_FALL: f64 = 1e-4;

#[derive(Clone, Copy)]
pub(crate) struct Noise<'a> {
    epsilon: f64,
    /// |f|.
    value: f64,
    scales: &'a [f64],
}

impl<'a> Noise<'a> {
    /// `scales` has what is known of √Cᵢᵢ at the point.
    pub fn at(point: &Point, scales: &'a [f64], epsilon: f64) -> Self {
        Self {
            epsilon,
            value: point.value.abs(),
            scales,
        }
    }

    /// The length of the residuals.
    pub fn residual(self) -> f64 {
        (2.0 * self.value).sqrt()
    }

    /// The length of the terms that a point or a step adds to the residuals, before any cancel.
    pub fn length(self, v: &[f64]) -> f64 {
        norm(&times(v, self.scales))
    }

    /// The size of all the terms at x.
    pub fn span(self, x: &[f64]) -> f64 {
        self.length(x) + self.residual()
    }

    /// ρ = Σ Cᵢᵢ (ε xᵢ)², what rounding x does to f at a minimum.
    pub fn of_minimum(self, x: &[f64]) -> f64 {
        (self.epsilon * self.length(x)).powi(2)
    }

    /// The least fall that a model can promise in earnest: ε |f| or ρ, unless both underflow.
    pub fn of_fall(self, x: &[f64]) -> f64 {
        self.of_minimum(x)
            .max(self.epsilon * self.value)
            .max(f64::MIN_POSITIVE)
    }

    /// The error of f as it is computed at x, where its terms may cancel.
    pub fn of_value(self, x: &[f64]) -> f64 {
        let blur = self.epsilon * self.length(x);
        blur * (0.5 * self.residual() + blur)
    }

    /// The error of the slope along v.
    pub fn of_slope(self, v: &[f64]) -> f64 {
        self.epsilon * self.length(v) * self.residual()
    }
}

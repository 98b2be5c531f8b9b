//! The minimum of a quadratic model within a radius, by Steihaug's truncated conjugate gradients.

use super::vector::{add_scaled, combine, dot, norm, scale};
use crate::status::Halt;

/// Reusable vectors for the solve.
#[derive(Default)]
pub(crate) struct Steihaug([Vec<f64>; 3]);

pub(crate) struct Limits {
    pub radius: f64,
    /// The fraction of the gradient that may be left.
    pub residual: f64,
    pub products: usize,
}

impl Steihaug {
    /// Minimizes g·d + d·Cd / 2 over `step`. Where curvature is not positive, or not finite, it
    /// goes to the boundary. `product` is only ever given unit vectors, and g must not be zero.
    /// Says whether the residual came within its limit.
    pub fn solve(
        &mut self,
        gradient: &[f64],
        limits: Limits,
        step: &mut [f64],
        mut product: impl FnMut(&[f64], &mut [f64]) -> Result<(), Halt>,
    ) -> Result<bool, Halt> {
        self.0
            .iter_mut()
            .for_each(|vector| vector.resize(gradient.len(), 0.0));
        let [residual, direction, image] = &mut self.0;
        // In units of the gradient's length, no square leaves the range.
        let size = norm(gradient);
        combine(residual, gradient, gradient, |g, _| -g / size);
        direction.copy_from_slice(residual);
        step.fill(0.0);
        let (mut left, mut direction_length) = (1.0, 1.0);
        for _ in 0..limits.products {
            product(direction, image)?;
            let length = size * (dot(residual, direction) / dot(direction, image));
            let taken = norm(step) / limits.radius;
            let along = dot(step, direction) / limits.radius;
            let to_boundary =
                limits.radius * ((along * along + (1.0 - taken * taken).max(0.0)).sqrt() - along);
            if !(length > 0.0 && length < to_boundary) {
                add_scaled(step, to_boundary, direction);
                break;
            }
            add_scaled(step, length, direction);
            add_scaled(residual, -length / size, image);
            let before = std::mem::replace(&mut left, norm(residual));
            if left <= limits.residual || !left.is_finite() {
                break;
            }
            scale(direction, direction_length * (left / before).powi(2));
            add_scaled(direction, 1.0, residual);
            direction_length = norm(direction);
            scale(direction, direction_length.recip());
        }
        Ok(left <= limits.residual)
    }
}

//! A forecast from directions that span all the free variables.
//!
//! Each axis is made conjugate to the directions before it, and its curvature is measured only
//! then. A matrix from products with the axes would lose any curvature below ε times the largest.
//! This way loses only what is below ε² times it, and does not depend on the variables' units.

use super::gauge::{Gauge, Pair};
use super::noise::{MARGIN, Noise};
use super::{Flat, Forecast, Source, full_size};
use crate::linalg::flatness;
use crate::linalg::vector::{add_scaled, dot, largest};
use crate::problem::bounds::ActiveSet;
use crate::status::Halt;

/// Each round leaves at most a small fraction of the earlier directions in the new one.
const MOST_ROUNDS: u32 = 8;

/// Conjugate directions, each with its curvature.
#[derive(Default)]
struct Basis(Vec<(Pair, f64)>);

impl Basis {
    /// The axis of this variable, less its parts along the basis.
    fn next_direction(&self, variable: usize, count: usize) -> Vec<f64> {
        let mut direction = vec![0.0; count];
        direction[variable] = 1.0;
        for (known, curvature) in &self.0 {
            let share = dot(&known.change, &direction) / curvature;
            add_scaled(&mut direction, -share, &known.step);
        }
        direction
    }

    /// Removes the parts along the basis that a measurement shows, and returns their curvature.
    fn purify(&self, pair: &mut Pair) -> f64 {
        let mut removed = 0.0;
        for (known, curvature) in &self.0 {
            let share = dot(&known.step, &pair.change) / curvature;
            add_scaled(&mut pair.step, -share, &known.step);
            add_scaled(&mut pair.change, -share, &known.change);
            removed += (share * curvature * share).abs();
        }
        removed
    }

    /// Measures a new direction, and again while most of its curvature belongs to earlier ones.
    fn measure(
        &self,
        gauge: &mut Gauge,
        variable: usize,
        scales: &[f64],
    ) -> Result<Option<Pair>, Halt> {
        let (mut direction, mut best) = (self.next_direction(variable, scales.len()), None);
        for _ in 0..MOST_ROUNDS {
            let Some(mut pair) = gauge.measure(&direction, f64::from(best.is_some()), scales)?
            else {
                break;
            };
            let removed = self.purify(&mut pair);
            if pair.step[variable] == 0.0 {
                break;
            }
            let rounding =
                Noise::at(gauge.point, scales, gauge.evaluator.epsilon()).of_minimum(&pair.step);
            let is_pure = removed <= 0.1 * pair.curvature().abs() || removed <= 4.0 * rounding;
            direction.clone_from(&pair.step);
            best = Some(pair);
            if is_pure {
                break;
            }
        }
        Ok(best)
    }
}

pub(super) fn forecast(mut gauge: Gauge, active_set: &ActiveSet) -> Result<Option<Forecast>, Halt> {
    let (point, epsilon) = (gauge.point, gauge.evaluator.epsilon());
    let count = point.x.len();
    let free = active_set.free(count);
    let (mut basis, mut forecast) = (Basis::default(), Forecast::empty(gauge.source, count));
    for &variable in &free {
        let Some(pair) = basis.measure(&mut gauge, variable, &forecast.scales)? else {
            return Ok(None);
        };
        let (slope, curvature) = (dot(&point.gradient, &pair.step), pair.curvature());
        let known = forecast.noise(point, epsilon);
        let (length, residual) = (known.length(&pair.step), known.residual());
        let noise = match gauge.source {
            Source::Differences => MARGIN * known.of_slope(&pair.step),
            _ => 0.0,
        };
        if curvature.abs() > noise + (flatness(epsilon) * length).powi(2) {
            // A downward curve counts by its size, so the step leads away from a saddle.
            let share = -slope / curvature.abs();
            add_scaled(&mut forecast.step, share, &pair.step);
            add_scaled(&mut forecast.bend, share, &pair.change);
            forecast.fall -= 0.5 * share * slope;
            if curvature < 0.0 {
                forecast.dip = Some(pair.step.clone());
            }
            // The diagonal of C is the sum of the squares of its Cholesky factor.
            for &index in &free {
                let part = pair.change[index] / curvature.abs().sqrt();
                forecast.scales[index] = forecast.scales[index].hypot(part);
            }
            basis.0.push((pair, curvature));
        } else if slope.abs() <= flatness(epsilon) * length * residual {
            forecast.flats.push(Flat {
                variable,
                direction: pair.step,
                slope,
                curvature: if curvature.abs() > noise {
                    curvature
                } else {
                    0.0
                },
            });
        } else {
            // A straight slope has no natural length, so it gets the point's own.
            let stretched = full_size(&pair.step, &gauge.sizes);
            add_scaled(&mut forecast.step, -slope.signum(), &stretched);
            forecast.fall += slope.abs() * (largest(&stretched) / largest(&pair.step));
        }
    }
    Ok(Some(forecast))
}

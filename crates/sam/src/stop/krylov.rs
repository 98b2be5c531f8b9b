//! A forecast for many variables, by conjugate gradients in units that balance the curvature.
//!
//! It sees only as many directions as it can afford products, so it can miss a faint one.

use super::criteria::largest_ratio;
use super::forecast::Forecast;
use super::gauge::Gauge;
use crate::linalg::steihaug::{Limits, Steihaug};
use crate::linalg::vector::{combine, dot, largest, norm, or_one, scale, scattered, times};
use crate::problem::bounds::ActiveSet;
use crate::status::Halt;

/// Each round of balancing halves the logarithm of the imbalance.
const MOST_BALANCINGS: u64 = 10;
/// Random products that estimate the length of each row.
const SAMPLES: u64 = 4;
/// Rows whose lengths are within this factor need no balancing.
const BALANCED: f64 = 1e4;
/// The solve may take this many products, or half of the calls that the run has made so far.
const LEAST_PRODUCTS: u64 = 60;

/// U C U on the free variables, where U is the diagonal of their units.
struct Balanced<'a, 'g> {
    gauge: Gauge<'g>,
    active_set: &'a ActiveSet,
    units: Vec<f64>,
    buffer: Vec<f64>,
}

impl Balanced<'_, '_> {
    fn product(&mut self, v: &[f64], out: &mut [f64]) -> Result<bool, Halt> {
        combine(&mut self.buffer, v, &self.units, |v, unit| v * unit);
        self.active_set.clear(&mut self.buffer);
        let span = or_one(largest_ratio(&self.gauge.point.x, &self.units));
        let length = self.gauge.evaluator.epsilon().sqrt() * span / largest(v);
        let is_usable = self.gauge.product(&self.buffer, length, out)?;
        out.iter_mut()
            .zip(&self.units)
            .for_each(|(out, unit)| *out *= unit);
        self.active_set.clear(out);
        Ok(is_usable)
    }

    /// Changes the units until all rows have about one length (Ruiz, 2001), and returns √Cᵢᵢ.
    fn balance(&mut self) -> Result<Option<Vec<f64>>, Halt> {
        let (count, gradient) = (self.units.len(), &self.gauge.point.gradient);
        let (mut rows, mut image) = (vec![0.0; count], vec![0.0; count]);
        for round in 0..MOST_BALANCINGS {
            rows.fill(0.0);
            for sample in 0..SAMPLES {
                let v: Vec<f64> = scattered(round * SAMPLES + sample).take(count).collect();
                if !self.product(&v, &mut image)? {
                    return Ok(None);
                }
                for (row, entry) in rows.iter_mut().zip(&image) {
                    *row = entry.abs().max(*row);
                }
            }
            let matters = |&index: &usize| {
                gradient[index] != 0.0 && self.active_set.held().binary_search(&index).is_err()
            };
            let longest = or_one(largest(&rows));
            let is_balanced = (0..count)
                .filter(matters)
                .all(|index| BALANCED * rows[index] >= longest);
            if is_balanced || round + 1 == MOST_BALANCINGS {
                break;
            }
            for index in (0..count).filter(matters) {
                self.units[index] *= (longest / rows[index]).sqrt().min(1e8);
            }
        }
        rows.iter_mut()
            .zip(&self.units)
            .for_each(|(row, unit)| *row = row.sqrt() / unit);
        Ok(Some(rows))
    }
}

/// The forecast, and whether its solve was finished.
pub(super) fn forecast(
    gauge: Gauge,
    active_set: &ActiveSet,
) -> Result<Option<(Forecast, bool)>, Halt> {
    let (point, source, count) = (gauge.point, gauge.source, gauge.point.x.len());
    let products = LEAST_PRODUCTS
        .max(gauge.evaluator.calls() / 2)
        .min(2 * count as u64);
    let mut matrix = Balanced {
        units: vec![or_one(largest(&point.x)); count],
        buffer: vec![0.0; count],
        gauge,
        active_set,
    };
    let Some(scales) = matrix.balance()? else {
        return Ok(None);
    };
    let (mut gradient, mut step) = (times(&point.gradient, &matrix.units), vec![0.0; count]);
    active_set.clear(&mut gradient);
    let stiffness = or_one(largest(&times(&scales, &matrix.units)));
    let span = norm(&times(&point.x, &scales)) + point.residual();
    let limits = Limits {
        radius: or_one(span / stiffness),
        residual: 1e-8,
        products: products as usize,
    };
    let is_finished = largest(&gradient) == 0.0
        || Steihaug::default().solve(&gradient, limits, &mut step, |v, out| {
            if !matrix.product(v, out)? {
                out.fill(f64::NAN);
            }
            Ok(())
        })?;
    let Balanced {
        mut gauge, units, ..
    } = matrix;
    step.iter_mut()
        .zip(units)
        .for_each(|(step, unit)| *step *= unit);
    let mut forecast = Forecast {
        source,
        fall: 0.0,
        bend: vec![0.0; count],
        step,
        scales,
        flats: Vec::new(),
        dip: None,
    };
    if largest(&forecast.step) == 0.0 {
        return Ok(Some((forecast, is_finished)));
    }

    // Measured afresh along the whole step, the promise owes nothing to errors in the solve.
    let Some(mut pair) = gauge.measure(&forecast.step, 0.0, &forecast.scales)? else {
        return Ok(None);
    };
    let (slope, curvature) = (dot(&point.gradient, &pair.step), pair.curvature().abs());
    let share = match -slope / curvature {
        share if share.is_finite() => share,
        _ => -slope.signum() * (largest(&forecast.step) / largest(&pair.step)),
    };
    scale(&mut pair.step, share);
    scale(&mut pair.change, share);
    (forecast.step, forecast.bend, forecast.fall) = (pair.step, pair.change, -0.5 * share * slope);
    Ok(Some((forecast, is_finished)))
}

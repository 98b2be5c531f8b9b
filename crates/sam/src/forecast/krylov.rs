//! A forecast for many variables, by conjugate gradients in units that balance the curvature.
//!
//! It sees only as many directions as it can afford products, so it can miss a faint one.

use super::gauge::Gauge;
use super::noise::{MARGIN, Noise};
use super::{Forecast, Source, conjugate};
use crate::linalg::steihaug::{Limits, Steihaug};
use crate::linalg::vector::{
    add_scaled, combine, dot, largest, largest_ratio, norm, or_one, scale, scattered, times,
};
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
/// The search for negative curvature may take this many, or an eighth of those calls.
const LEAST_DIP_PRODUCTS: u64 = 30;
/// How many variables with the steepest slopes, and how many of their neighbours, are searched for a valley.
const VALLEY_VARIABLES: [usize; 2] = [6, 6];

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

    /// Whether the problem's own product gives the `image` that a difference did.
    fn products_agree(&mut self, v: &[f64], image: &[f64]) -> Result<bool, Halt> {
        let (own, mut other) = (
            std::mem::replace(&mut self.gauge.source, Source::Products),
            vec![0.0; v.len()],
        );
        let is_usable = self.gauge.evaluator.has_products() && self.product(v, &mut other)?;
        self.gauge.source = own;
        add_scaled(&mut other, -1.0, image);
        Ok(is_usable && norm(&other) <= 1e-4 * norm(image))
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
    let span = Noise::at(point, &scales, matrix.gauge.evaluator.epsilon()).span(&point.x);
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
        step,
        scales,
        ..Forecast::empty(source, count)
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

/// A slope that conjugate gradients have left unexplained may run along a valley too narrow for them to
/// see. So every direction is measured among the few variables where it shows most.
pub(super) fn look_for_a_valley(
    mut gauge: Gauge,
    active_set: &ActiveSet,
    forecast: Forecast,
) -> Result<Forecast, Halt> {
    let (point, scales, epsilon) = (gauge.point, &forecast.scales, gauge.evaluator.epsilon());
    let mut others = active_set.free(point.x.len());
    let mut take_largest = |slopes: &[f64], count: usize| {
        let size = |at: &usize| {
            if scales[*at] > 0.0 {
                slopes[*at].abs() / scales[*at]
            } else {
                0.0
            }
        };
        let first = others.len() - count;
        others.select_nth_unstable_by(first, |a, b| size(a).total_cmp(&size(b)));
        let mut step = vec![0.0; slopes.len()];
        for at in others.drain(first..).filter(|at| size(at) > 0.0) {
            step[at] = slopes[at] / scales[at] / scales[at];
        }
        step
    };
    let step = take_largest(&point.gradient, VALLEY_VARIABLES[0]);
    let noise = forecast.noise(point, epsilon);
    if noise.length(&step) <= MARGIN * epsilon * noise.residual() {
        return Ok(forecast);
    }
    let Some(pair) = gauge.measure(&step, 0.0, scales)? else {
        return Ok(forecast);
    };
    take_largest(&pair.change, VALLEY_VARIABLES[1]);
    drop((step, pair));
    let mut held = active_set.clone();
    held.hold(&others);
    Ok(match conjugate::forecast(gauge, &held)? {
        Some(mut narrow) if narrow.fall > 2.0 * forecast.fall || !narrow.flats.is_empty() => {
            if narrow.fall < forecast.fall {
                (narrow.step, narrow.bend, narrow.fall) =
                    (forecast.step, forecast.bend, forecast.fall);
            }
            Forecast {
                scales: forecast.scales,
                ..narrow
            }
        }
        _ => forecast,
    })
}

/// A direction of clearly negative curvature. Conjugate gradients on a scattered right side build the
/// subspace that Lanczos's method does, and meet one as soon as that holds any. If it `may_be_known`
/// from products that there is none, one difference that agrees with them ends the search.
pub(super) fn dip(
    gauge: Gauge,
    active_set: &ActiveSet,
    scales: &[f64],
    may_be_known: bool,
) -> Result<Option<Vec<f64>>, Halt> {
    let (count, epsilon) = (scales.len(), gauge.evaluator.epsilon());
    let products = LEAST_DIP_PRODUCTS
        .max(gauge.evaluator.calls() / 8)
        .min((count - active_set.held().len()) as u64);
    let span = or_one(Noise::at(gauge.point, scales, epsilon).span(&gauge.point.x));
    let unit = |(&scale, &size): (&f64, &f64)| if scale > 0.0 { span / scale } else { size };
    let mut matrix = Balanced {
        units: scales.iter().zip(&gauge.sizes).map(unit).collect(),
        buffer: vec![0.0; count],
        gauge,
        active_set,
    };
    let mut residual: Vec<f64> = scattered(0).take(count).collect();
    active_set.clear(&mut residual);
    let (mut direction, mut image) = (residual.clone(), vec![0.0; count]);
    let (mut left, mut stiffest) = (dot(&residual, &residual), 0.0_f64);
    for round in 0..products {
        if !matrix.product(&direction, &mut image)? {
            break;
        } else if round == 0 && may_be_known && matrix.products_agree(&direction, &image)? {
            return Ok(None);
        }
        let (curvature, length) = (dot(&direction, &image), norm(&direction));
        stiffest = stiffest.max(norm(&image) / length);
        if curvature <= 0.0 {
            let is_clear = curvature < -16.0 * epsilon.sqrt() * stiffest * length * length;
            return Ok(is_clear.then(|| times(&direction, &matrix.units)));
        }
        add_scaled(&mut residual, -left / curvature, &image);
        let before = std::mem::replace(&mut left, dot(&residual, &residual));
        // Each eigenvector had a part of about 1 in it, which a downward one would keep.
        if !left.gt(&1e-8) {
            break;
        }
        scale(&mut direction, left / before);
        add_scaled(&mut direction, 1.0, &residual);
    }
    Ok(None)
}

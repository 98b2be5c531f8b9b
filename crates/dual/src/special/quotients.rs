//! Checking derivatives against the values beside a point.

use super::ladder::{ACCURACY, Ladder, LimitVerdict, Sample};
use super::{direction, irregular, largest_of, size_of_variable};
use crate::list::CollectVec;

/// The move along a line on which to check the derivatives at x. Zeros only rise.
pub(crate) fn line_through(x: &[f64], epsilon: f64, seed: u32) -> Vec<f64> {
    let largest = largest_of(x.iter().copied());
    let noise = epsilon.powf(0.8) * largest.max(1.0);
    let size = |(index, &x): (usize, &f64)| {
        let size = size_of_variable(x, noise, if largest > noise { largest } else { 1.0 });
        if x == 0.0 {
            size
        } else {
            size.copysign(irregular(!seed, index) - 0.625)
        }
    };
    direction(
        &x.iter().enumerate().map(size).collect_vec(),
        2 * (seed % 2),
    )
}

/// Whether values along a line contradict the derivatives that were computed along it, as they do
/// if part of one was dropped. `values_at` takes a step, and the derivatives of orders 1 and
/// perhaps 2 are `claimed`.
pub(crate) fn contradicts(
    values: &[f64],
    claimed: &[&[f64]],
    epsilon: f64,
    values_at: &mut dyn FnMut(f64) -> Option<Vec<f64>>,
) -> bool {
    let order = claimed.len();
    if order == 2 && contradicts(values, &claimed[..1], epsilon, values_at) {
        return true;
    }
    let own = Sample {
        derivatives: claimed[order - 1].to_vec(),
        values: values.to_vec(),
        ..Sample::default()
    };
    let mut quotients = |step: f64| {
        let there = values_at(step).filter(|there| there.len() == values.len())?;
        let quotient = |index: usize| match (there[index] - values[index]) / step {
            slope if order == 1 => slope,
            slope => 2.0 * (slope - claimed[0][index]) / step,
        };
        Some(Sample {
            derivatives: (0..values.len()).map(quotient).collect_vec(),
            rounding: 8.0 * epsilon / step.abs().powi(order as i32),
            values: there,
            ..Sample::default()
        })
    };
    let accuracy = ACCURACY[order - 1].max(epsilon.sqrt());
    let ladder = Ladder {
        own: &own,
        epsilon,
        accuracy,
        gain: 1.0,
        lines: 1,
        weights: &vec![1.0; values.len()],
    };
    let verdicts = ladder.verdicts(&mut |step| Some([quotients(step), quotients(-step)]));
    verdicts
        .iter()
        .zip(&own.derivatives)
        .any(|(verdict, own)| match verdict {
            LimitVerdict::Limit { value, scale, .. } => (value - own).abs() > accuracy * scale,
            LimitVerdict::Rough => own.is_finite(),
            _ => false,
        })
}

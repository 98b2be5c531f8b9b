//! Checking derivatives against the values beside a point.

use super::ladder::{ACCURACY, Ladder, LimitVerdict, Sample};
use crate::list::CollectVec;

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
    let own = Sample::new(claimed[order - 1].to_vec(), values.to_vec());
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
        })
    };
    let accuracy = ACCURACY[order - 1].max(epsilon.sqrt());
    let ladder = Ladder {
        own: &own,
        epsilon,
        accuracy,
        gain: 1.0,
        moving: &[],
    };
    let verdicts = ladder.verdicts(&mut |step| Some([quotients(step), quotients(-step)]));
    verdicts
        .iter()
        .zip(&own.derivatives)
        .any(|(verdict, own)| match verdict {
            LimitVerdict::Limit { value, scale } => (value - own).abs() > accuracy * scale,
            LimitVerdict::Rough => own.is_finite(),
            _ => false,
        })
}

//! The bounds within which a closure may be run, and the neighbours that they leave a point.

use std::sync::Arc;

/// A variable is on its bound if that is within this share of its step.
const ON_THE_BOUND: f64 = 1e-3;

/// The limits of the first variables. Any others have none.
#[derive(Clone, Default)]
pub(crate) struct Domain(Option<Arc<[[f64; 2]]>>);

impl Domain {
    pub fn new(limits: impl Iterator<Item = [f64; 2]>) -> Self {
        Self(Some(limits.collect()))
    }

    fn limits(&self, index: usize) -> [f64; 2] {
        let given = self.0.as_ref().and_then(|limits| limits.get(index));
        *given.unwrap_or(&[f64::NEG_INFINITY, f64::INFINITY])
    }

    /// A variable after a move, which is turned round or cut short if it would leave the bounds.
    pub fn mirrored(&self, index: usize, from: f64, to: f64) -> f64 {
        let [low, high] = self.limits(index);
        if to < low || to > high {
            (from - (to - from)).max(low).min(high)
        } else {
            to
        }
    }

    /// What stands for the neighbour `to` of the point `from`, if anything can.
    ///
    /// Of the two sides of a line, this keeps the one on which the first variable on a bound moves inward.
    /// The others on a bound are mirrored, so the neighbours still lie on one ray.
    pub fn neighbour(&self, from: &[f64], to: &[f64]) -> Option<Vec<f64>> {
        let (mut inside, mut is_first) = (to.to_vec(), true);
        for (index, (&from, &to)) in from.iter().zip(to).enumerate() {
            let [low, high] = self.limits(index);
            if low == high {
                inside[index] = from;
            } else if from != to {
                let is_on_bound = (from - low).min(high - from) <= ON_THE_BOUND * (to - from).abs();
                if is_on_bound && !std::mem::take(&mut is_first) {
                    inside[index] = self.mirrored(index, from, to);
                } else if to < low || to > high {
                    return None;
                }
            }
        }
        Some(inside)
    }
}

//! Measuring the curvature along one direction, by a product or by a difference of gradients.

use super::criteria::largest_ratio;
use super::forecast::{Source, sizes};
use crate::linalg::vector::{all_finite, dot, largest, minus, norm, scale, times};
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

/// A difference is sound once the gradient has changed by this many times itself. That takes it
/// clear of the gradient's noise, and a kink never gets there.
const SOUND_CHANGE: f64 = 100.0;
/// Enough to cross the units that a variable could have.
const MOST_STRETCHES: u32 = 24;

pub(super) struct Gauge<'a> {
    pub evaluator: &'a mut dyn Evaluator,
    pub source: Source,
    pub point: &'a Point,
    pub sizes: Vec<f64>,
    probe: &'a mut Point,
}

/// A step s, and C s.
pub(super) struct Pair {
    pub step: Vec<f64>,
    pub change: Vec<f64>,
}

impl Pair {
    pub fn curvature(&self) -> f64 {
        dot(&self.step, &self.change)
    }
}

impl<'a> Gauge<'a> {
    pub fn new(
        evaluator: &'a mut dyn Evaluator,
        source: Source,
        point: &'a Point,
        extents: &[f64],
        probe: &'a mut Point,
    ) -> Self {
        Self {
            evaluator,
            source,
            point,
            sizes: sizes(&point.x, extents),
            probe,
        }
    }

    /// C v, and whether it is usable. A difference moves x by `length` v, forwards or else back.
    pub fn product(&mut self, v: &[f64], length: f64, out: &mut [f64]) -> Result<bool, Halt> {
        if self.source == Source::Products {
            // Second derivatives may be missing where the first are not, so an error is no failure.
            return match self.evaluator.product(&self.point.x, v, out) {
                Err(Halt::Failed(_)) => Ok(false),
                outcome => outcome.map(|()| all_finite(out)),
            };
        }
        for length in [length, -length] {
            (self.evaluator).place(&mut self.probe.x, &self.point.x, length, v);
            if self.evaluator.venture(self.probe)? {
                let changes = self.probe.gradient.iter().zip(&self.point.gradient);
                for (out, (there, here)) in out.iter_mut().zip(changes) {
                    *out = (there - here) / length;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A pair whose step is about a multiple of `direction`. `scales` has what is known of √Cᵢᵢ.
    pub fn measure(&mut self, direction: &[f64], scales: &[f64]) -> Result<Option<Pair>, Halt> {
        if self.source == Source::Differences {
            let (bounds, x) = (self.evaluator.bounds(), &self.point.x);
            let mut back = direction.to_vec();
            scale(&mut back, -1.0);
            let mut ways = [direction, &back];
            if bounds.reach(x, &back) > bounds.reach(x, direction) {
                ways.reverse();
            }
            return match self.difference(ways[0], scales)? {
                None => self.difference(ways[1], scales),
                pair => Ok(pair),
            };
        }
        let (mut step, mut change) = (direction.to_vec(), vec![0.0; direction.len()]);
        let size = largest(direction);
        step.iter_mut().for_each(|entry| *entry /= size);
        Ok((self.product(&step, 1.0, &mut change)?).then_some(Pair { step, change }))
    }

    /// The shortest sound difference, or failing that the longest that is worth taking.
    fn difference(&mut self, direction: &[f64], scales: &[f64]) -> Result<Option<Pair>, Halt> {
        let (point, epsilon) = (self.point, self.evaluator.epsilon());
        let span = norm(&times(&point.x, scales)) + (2.0 * point.value.abs()).sqrt();
        let rounding = (epsilon * span).powi(2);
        let (unit, reach) = (
            largest_ratio(direction, &self.sizes).recip(),
            self.evaluator.bounds().reach(&point.x, direction),
        );
        let (mut share, mut found) = (epsilon.powf(0.7), None::<Pair>);
        for _ in 0..MOST_STRETCHES {
            // Stopping at the first bound keeps the direction, unless that leaves no step at all.
            let length = (share * unit).min(if found.is_some() {
                reach
            } else {
                f64::INFINITY
            });
            (self.evaluator).place(&mut self.probe.x, &point.x, length, direction);
            let step = minus(&self.probe.x, &point.x);
            let is_no_longer = |pair: &Pair| largest(&step) <= largest(&pair.step);
            if largest(&step) == 0.0
                || found.as_ref().is_some_and(is_no_longer)
                || !self.evaluator.venture(self.probe)?
            {
                break;
            }
            let change = minus(&self.probe.gradient, &point.gradient);
            let pair = found.insert(Pair { step, change });
            let (slope, curvature) = (
                dot(&point.gradient, &pair.step).abs(),
                pair.curvature().abs(),
            );
            let shortfall = (SOUND_CHANGE * slope / curvature)
                .max(SOUND_CHANGE * (rounding / curvature).sqrt());
            let is_long = norm(&times(&pair.step, scales)) > span
                || (share >= 1e-3 && slope >= point.value.abs())
                || (share >= 1.0 && slope == 0.0);
            if shortfall <= 1.0 || is_long {
                break;
            }
            share *= (2.0 * shortfall).min(1e4);
        }
        Ok(found)
    }
}

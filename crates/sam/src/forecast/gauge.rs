//! Measuring the curvature along one direction, by a product or by a difference of gradients.

use super::noise::{MARGIN, Noise};
use super::{Source, sizes};
use crate::linalg::vector::{all_finite, dot, largest, largest_ratio, minus, scale};
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

/// A difference is sound once the gradient has changed by this many times itself. That takes it
/// clear of the gradient's noise, and a kink never gets there.
const SOUND_CHANGE: f64 = 100.0;
/// How far the values may depart from a parabola, as a share of its curvature.
const QUADRATIC: f64 = 0.02;
/// Enough to cross the range of `f64`, since a variable near zero says nothing of its unit.
const MOST_STRETCHES: i32 = 24;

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
    /// A difference moves x by at least `least` times the direction.
    pub fn measure(
        &mut self,
        direction: &[f64],
        least: f64,
        scales: &[f64],
    ) -> Result<Option<Pair>, Halt> {
        if self.source == Source::Differences {
            let (bounds, x) = (self.evaluator.bounds(), &self.point.x);
            let mut back = direction.to_vec();
            scale(&mut back, -1.0);
            let mut ways = [direction, &back];
            if bounds.reach(x, &back) > bounds.reach(x, direction) {
                ways.reverse();
            }
            return match self.difference(ways[0], least, scales)? {
                None => self.difference(ways[1], least, scales),
                pair => Ok(pair),
            };
        }
        let (mut step, mut change) = (direction.to_vec(), vec![0.0; direction.len()]);
        let size = largest(direction);
        step.iter_mut().for_each(|entry| *entry /= size);
        Ok((self.product(&step, 1.0, &mut change)?).then_some(Pair { step, change }))
    }

    /// The shortest sound difference, or failing that the longest that is worth taking.
    fn difference(
        &mut self,
        direction: &[f64],
        least: f64,
        scales: &[f64],
    ) -> Result<Option<Pair>, Halt> {
        let x = &self.point.x;
        let unit = largest_ratio(direction, &self.sizes).recip();
        let reach = self.evaluator.bounds().reach(x, direction);
        let (mut too_short, mut too_long) = (self.evaluator.epsilon().powf(0.7), f64::INFINITY);
        let (mut share, mut found) = (too_short.max(least / unit), None::<Pair>);
        for stretch in 0..MOST_STRETCHES {
            // Stopping at the first bound keeps the direction, unless that leaves no step at all.
            let length = (share * unit).min(if stretch > 0 { reach } else { f64::INFINITY });
            self.evaluator
                .place(&mut self.probe.x, x, length, direction);
            let step = minus(&self.probe.x, x);
            if largest(&step) == 0.0 || found.as_ref().is_some_and(|pair| pair.step == step) {
                break;
            }
            let mut fit = Fit::TooLong;
            if self.evaluator.venture(self.probe)? {
                let change = minus(&self.probe.gradient, &self.point.gradient);
                let pair = Pair { step, change };
                fit = self.assess(&pair, share, scales);
                if fit != Fit::TooLong || share <= 10.0 * too_short {
                    found = Some(pair);
                }
            }
            let factor = match fit {
                Fit::Sound => break,
                Fit::TooLong if share <= 10.0 * too_short => break,
                Fit::TooLong => {
                    too_long = share;
                    f64::INFINITY
                }
                Fit::ShortBy(factor) => {
                    too_short = share;
                    (2.0 * factor).min(1e4_f64.powi(1 + stretch / 4))
                }
            };
            share = (share * factor).min(too_short.sqrt() * too_long.sqrt());
        }
        Ok(found)
    }

    /// Judges the difference to the probe, which moved some variable by this share of its size.
    fn assess(&self, pair: &Pair, share: f64, scales: &[f64]) -> Fit {
        let (point, epsilon) = (self.point, self.evaluator.epsilon());
        let noise = Noise::at(point, scales, epsilon);
        let (residual, length, span) = (
            noise.residual(),
            noise.length(&pair.step),
            noise.span(&point.x),
        );
        let slope = dot(&point.gradient, &pair.step);
        let misfit = (self.probe.value - point.value - slope - 0.5 * pair.curvature()).abs();
        let (slope, curvature) = (slope.abs(), pair.curvature().abs());
        let value_blur =
            MARGIN * epsilon * (span + length) * (residual + curvature.sqrt() + epsilon * span);

        let shortfall = (SOUND_CHANGE * slope / curvature)
            .max(SOUND_CHANGE * epsilon * span / curvature.sqrt());
        if shortfall < 0.01 && misfit > QUADRATIC * curvature + value_blur {
            return Fit::TooLong;
        }
        // Far from a minimum, a shorter one will do if the values confirm it.
        let unconfirmed = (value_blur / (QUADRATIC * curvature)).sqrt();
        let is_confirmed =
            unconfirmed <= 1.0 && misfit <= QUADRATIC * curvature && curvature <= 0.5 * slope;
        // Along a narrow valley, a slope that stands clear of rounding can lead far beyond x.
        let is_sloping = slope > noise.of_slope(&pair.step) && epsilon * length < residual;
        let is_long = (length > span && !is_sloping)
            || (share >= 1e-3 && slope >= point.value.abs())
            || (share >= 1.0 && slope == 0.0);
        if shortfall <= 1.0 || is_confirmed || is_long {
            Fit::Sound
        } else if unconfirmed > 1.0 {
            Fit::ShortBy(shortfall.min(unconfirmed))
        } else {
            Fit::ShortBy(shortfall)
        }
    }
}

/// How the length of a difference suits its purpose.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    ShortBy(f64),
    Sound,
    /// It overshoots so far that its curvature is not the one here.
    TooLong,
}

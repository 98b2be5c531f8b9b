//! What a quadratic model of f expects from a point, within the bounds.

use super::criteria::{NOISE_MARGIN, SLIGHT_FALL, largest_ratio};
use super::gauge::Gauge;
use super::{conjugate, krylov};
use crate::linalg::vector::{add_scaled, all_finite, norm, or_one, scale, times};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

/// Up to this many free variables, a model measures every direction.
const ALWAYS_SPANNED: usize = 100;
/// Up to this many it does so before it lets a doubtful solve end the run.
const MOST_SPANNED: usize = 1000;
/// How often the held variables may be chosen again.
const MOST_FACES: usize = 8;

/// Where a model's curvature comes from, the sharpest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Jacobian,
    Products,
    Differences,
}

/// A method that may have a sharper model than products give.
pub trait Forecaster {
    fn forecast(
        &mut self,
        _: &mut dyn Evaluator,
        _: &Point,
        _: &ActiveSet,
    ) -> Result<Option<Forecast>, Halt> {
        Ok(None)
    }
}

#[derive(Debug)]
pub struct Forecast {
    pub source: Source,
    /// The step to the model's minimum, and the fall that it promises.
    pub step: Vec<f64>,
    pub fall: f64,
    /// C times the step.
    pub bend: Vec<f64>,
    /// About √Cᵢᵢ for each free variable.
    pub scales: Vec<f64>,
    /// Directions in which the model can tell neither slope nor curvature from rounding.
    pub flats: Vec<Flat>,
    /// A downhill direction along which the curvature is −1, if the model found one.
    pub dip: Option<Vec<f64>>,
}

#[derive(Debug)]
pub struct Flat {
    /// No other flat direction moves this variable.
    pub variable: usize,
    pub direction: Vec<f64>,
    /// What was measured along it, for what that is worth.
    pub slope: f64,
    pub curvature: f64,
}

impl Forecast {
    /// The forecast from the sharpest source that gives one, starting with `best`.
    pub(super) fn at(
        evaluator: &mut dyn Evaluator,
        method: &mut dyn Forecaster,
        best: Source,
        point: &Point,
        extents: &[f64],
        probe: &mut Point,
    ) -> Result<Option<Self>, Halt> {
        let sources = [Source::Jacobian, Source::Products, Source::Differences];
        for source in sources.into_iter().filter(|&source| source >= best) {
            if source == Source::Products && !evaluator.has_products() {
                continue;
            }
            let forecast = Self::within_bounds(evaluator, point, |evaluator, active_set| {
                if source == Source::Jacobian {
                    return method.forecast(evaluator, point, active_set);
                }
                let (free, epsilon) =
                    (point.x.len() - active_set.held().len(), evaluator.epsilon());
                if free > ALWAYS_SPANNED {
                    let gauge = Gauge::new(evaluator, source, point, extents, probe);
                    let Some((forecast, is_finished)) = krylov::forecast(gauge, active_set)? else {
                        return Ok(None);
                    };
                    if free > MOST_SPANNED
                        || !forecast.needs_a_full_look(is_finished, point, epsilon)
                    {
                        return Ok(Some(forecast));
                    }
                }
                conjugate::forecast(
                    Gauge::new(evaluator, source, point, extents, probe),
                    active_set,
                )
            })?;
            if forecast.is_some() {
                return Ok(forecast);
            }
        }
        Ok(None)
    }

    /// Finds which variables to hold. One on a bound is let go if the slope *after* the step would
    /// pull it away, since in a narrow valley the slope here can point either way.
    fn within_bounds(
        evaluator: &mut dyn Evaluator,
        point: &Point,
        mut projected: impl FnMut(&mut dyn Evaluator, &ActiveSet) -> Result<Option<Self>, Halt>,
    ) -> Result<Option<Self>, Halt> {
        let (x, gradient) = (&point.x, &point.gradient);
        let mut active_set = evaluator.bounds().active_set(x, gradient);
        let (mut refused, mut for_good) = (Vec::<(usize, f64)>::new(), Vec::new());
        let mut rounds = 0;
        loop {
            let Some(mut forecast) = projected(evaluator, &active_set)?.filter(Self::is_usable)
            else {
                return Ok(None);
            };
            let bounds = evaluator.bounds();
            let blocked = bounds.in_the_way(x, &forecast.step);
            rounds += 1;
            if rounds < MOST_FACES && !blocked.is_empty() {
                for &index in &blocked {
                    match refused.iter().any(|refusal| refusal.0 == index) {
                        true => for_good.push(index),
                        false => refused.push((index, forecast.step[index])),
                    }
                }
                active_set.hold(&blocked);
                continue;
            }
            if rounds + 1 < MOST_FACES && !active_set.is_empty() {
                let mut after = gradient.clone();
                add_scaled(&mut after, 1.0, &forecast.bend);
                let mut pressed = bounds.active_set(x, &after);
                pressed.hold(&for_good);
                if active_set.narrow_to(&pressed) {
                    continue;
                }
            }
            refused.retain(|(index, _)| active_set.held().binary_search(index).is_ok());
            bounds.land(x, gradient, &refused, &mut forecast.step);
            return Ok(Some(forecast));
        }
    }

    /// Whether a forecast by conjugate gradients could end the run, and may have missed a valley.
    /// Large terms that cancel, and leave a misfit, are a sign of one.
    fn needs_a_full_look(&self, is_finished: bool, point: &Point, epsilon: f64) -> bool {
        let (value, rounding) = (point.value.abs(), self.rounding(&point.x, epsilon));
        let is_cancelling = epsilon * value < rounding && rounding < SLIGHT_FALL * value;
        self.fall <= SLIGHT_FALL * value + NOISE_MARGIN * rounding
            && (is_cancelling || !is_finished)
    }

    fn is_usable(&self) -> bool {
        all_finite(&self.step) && all_finite(&self.scales) && self.fall >= 0.0
    }

    /// ρ = Σ Cᵢᵢ (ε xᵢ)².
    pub(super) fn rounding(&self, x: &[f64], epsilon: f64) -> f64 {
        (epsilon * norm(&times(x, &self.scales))).powi(2)
    }
}

/// The size of each variable: its own, or failing that the largest that it has had, or 1.
pub(super) fn sizes(x: &[f64], extents: &[f64]) -> Vec<f64> {
    let size = |(x, &extent): (&f64, &f64)| {
        if x.is_normal() {
            x.abs()
        } else {
            or_one(extent)
        }
    };
    x.iter().zip(extents).map(size).collect()
}

/// `direction`, stretched until it moves some variable by its whole size.
pub(super) fn full_size(direction: &[f64], sizes: &[f64]) -> Vec<f64> {
    let mut stretched = direction.to_vec();
    scale(&mut stretched, largest_ratio(direction, sizes).recip());
    stretched
}

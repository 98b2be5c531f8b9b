//! What a quadratic model of f expects from a point, within the bounds.

mod conjugate;
mod gauge;
mod krylov;
pub(crate) mod noise;

use self::gauge::Gauge;
use self::noise::{MARGIN, Noise, SLIGHT_FALL};
use crate::linalg::vector::{add_scaled, all_finite, largest_ratio, or_one, scale};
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
    /// A direction of negative curvature, if the model found one.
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
    pub(crate) fn at(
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
                    if !forecast.may_end_the_run(point, epsilon) {
                        return Ok(Some(forecast));
                    } else if free > MOST_SPANNED
                        || (is_finished && !forecast.is_cancelling(point, epsilon))
                    {
                        let gauge = Gauge::new(evaluator, source, point, extents, probe);
                        return krylov::look_for_a_valley(gauge, active_set, forecast).map(Some);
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

    fn may_end_the_run(&self, point: &Point, epsilon: f64) -> bool {
        self.fall
            <= SLIGHT_FALL * point.value.abs()
                + MARGIN * self.noise(point, epsilon).of_fall(&point.x)
    }

    /// Whether large terms cancel and leave a misfit, which is a sign of a narrow valley.
    fn is_cancelling(&self, point: &Point, epsilon: f64) -> bool {
        let (value, rounding) = (
            point.value.abs(),
            self.noise(point, epsilon).of_minimum(&point.x),
        );
        epsilon * value < rounding && rounding < SLIGHT_FALL * value
    }

    fn is_usable(&self) -> bool {
        all_finite(&self.step) && all_finite(&self.scales) && self.fall >= 0.0
    }

    pub(crate) fn noise(&self, point: &Point, epsilon: f64) -> Noise<'_> {
        Noise::at(point, &self.scales, epsilon)
    }

    /// A model that promises nothing, and knows of no curvature.
    pub(crate) fn empty(source: Source, count: usize) -> Self {
        Self {
            source,
            step: vec![0.0; count],
            fall: 0.0,
            bend: vec![0.0; count],
            scales: vec![0.0; count],
            flats: Vec::new(),
            dip: None,
        }
    }

    /// A direction of clearly negative curvature, if a short search by this source finds one.
    pub(crate) fn search_for_a_dip(
        &self,
        evaluator: &mut dyn Evaluator,
        source: Source,
        point: &Point,
        extents: &[f64],
        probe: &mut Point,
    ) -> Result<Option<Vec<f64>>, Halt> {
        let active_set = evaluator.bounds().active_set(&point.x, &point.gradient);
        krylov::dip(
            Gauge::new(evaluator, source, point, extents, probe),
            &active_set,
            &self.scales,
            source > self.source,
        )
    }

    /// Whether it has measured the curvature along every free direction, and found none flat.
    pub(crate) fn is_complete(&self) -> bool {
        self.flats.is_empty()
            && self.scales.iter().filter(|&&it| it > 0.0).count() <= ALWAYS_SPANNED
    }
}

/// The size of each variable: its own, or failing that the largest that it has had, or 1.
pub(crate) fn sizes(x: &[f64], extents: &[f64]) -> Vec<f64> {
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
pub(crate) fn full_size(direction: &[f64], sizes: &[f64]) -> Vec<f64> {
    let mut stretched = direction.to_vec();
    scale(&mut stretched, largest_ratio(direction, sizes).recip());
    stretched
}

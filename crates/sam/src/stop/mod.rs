//! Deciding when a run is over, the same way for every method.
//!
//! A small step or gradient proves nothing: a method may be crawling along a valley, and a gradient
//! is small only next to some scale. So those signs only prompt an examination. It makes a
//! [`Forecast`] from a quadratic model, and holds it against the [`criteria`]. If none passes, the
//! run takes the forecast's step and goes on.

mod conjugate;
mod criteria;
pub(crate) mod forecast;
mod gauge;
mod history;
mod krylov;
mod probes;

use self::criteria::Evidence;
use self::forecast::{Forecast, Forecaster, Source};
pub(crate) use self::history::History;
use crate::problem::evaluator::{Evaluator, Point};
use crate::search::Line;
use crate::status::Halt;
use crate::{Criterion, LineSearch, Status};

/// One look at a point that may be the end of the run.
pub(crate) struct Examination<'a> {
    pub evaluator: &'a mut dyn Evaluator,
    pub method: &'a mut dyn Forecaster,
    pub history: &'a mut History,
    pub point: &'a Point,
    /// Whether the method has found no step from here.
    pub is_last_resort: bool,
    /// Takes the better point, if there is one.
    pub next: &'a mut Point,
}

/// What an examination, or a part of one, found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    BetterPoint,
    Converged(Criterion),
    /// The model promises a fall, but nothing lower could be found.
    Nothing,
}

impl Examination<'_> {
    pub fn run(mut self) -> Result<Finding, Halt> {
        let finding = self.examine()?;
        self.history
            .note_examination(finding, self.point, self.next);
        Ok(finding)
    }

    fn examine(&mut self) -> Result<Finding, Halt> {
        if self.history.is_level() {
            return self.examine_level_point();
        }
        let Some(forecast) = self.forecast(Source::Jacobian)? else {
            return Ok(Finding::Nothing);
        };
        let evidence = Evidence::new(self.evaluator, self.history, self.point, &forecast);
        if evidence.is_far() {
            if self.history.is_striding() && !self.is_last_resort {
                // A false alarm. The method's own step is safer than a leap to the model's minimum.
                return Ok(Finding::Nothing);
            }
            if let finding @ (Finding::BetterPoint | Finding::Converged(_)) =
                self.look_nearby(&forecast)?
            {
                return Ok(finding);
            }
        }
        match self.judge(&forecast)? {
            Finding::Converged(criterion) => self.confirm(&forecast, criterion),
            Finding::Nothing if self.understates_curvature(&forecast)? => self.second_opinion(),
            finding => Ok(finding),
        }
    }

    fn forecast(&mut self, best: Source) -> Result<Option<Forecast>, Halt> {
        let (extents, probe) = (self.history.extents(), &mut *self.next);
        Forecast::at(
            self.evaluator,
            self.method,
            best,
            self.point,
            extents,
            probe,
        )
    }

    /// The gradient is zero. Only a Jacobian can show that this says nothing about some variables.
    fn examine_level_point(&mut self) -> Result<Finding, Halt> {
        let active_set = (self.evaluator.bounds()).active_set(&self.point.x, &self.point.gradient);
        match self
            .method
            .forecast(self.evaluator, self.point, &active_set)?
        {
            Some(forecast) => self.confirm(&forecast, Criterion::ZeroGradient),
            None => Ok(Finding::Converged(Criterion::ZeroGradient)),
        }
    }

    /// Tries the criteria from the cheapest up, and between them looks for a better point.
    fn judge(&mut self, forecast: &Forecast) -> Result<Finding, Halt> {
        let evidence = Evidence::new(self.evaluator, self.history, self.point, forecast);
        if evidence.step_is_small() {
            return Ok(Finding::Converged(Criterion::SmallStep));
        }
        if self.try_zeros(forecast)? || self.search(forecast, evidence.is_last_digits())? {
            self.history.note_promise(forecast.fall);
            return Ok(Finding::BetterPoint);
        }
        Ok(if evidence.fall_is_rounding() {
            Finding::Converged(Criterion::Rounding)
        } else if evidence.may_be_noise()
            && evidence.fall_is_noise(self.scatter(forecast, evidence.is_short())?)
        {
            Finding::Converged(Criterion::Noise)
        } else if evidence.gradient_is_slightly_off() {
            Finding::Converged(Criterion::InexactGradient)
        } else {
            Finding::Nothing
        })
    }

    /// Looks along the forecast's step, or with `once` only at its end.
    fn search(&mut self, forecast: &Forecast, once: bool) -> Result<bool, Halt> {
        let is_lower = if once {
            self.visit(1.0, &forecast.step)? && self.evaluator.rise(self.point, self.next) < 0.0
        } else {
            self.search_along(&forecast.step)?
        };
        Ok(is_lower && self.is_progress(forecast))
    }

    fn search_along(&mut self, direction: &[f64]) -> Result<bool, Halt> {
        Line::new(self.evaluator, self.point, direction, self.next).map_or(Ok(false), |mut line| {
            LineSearch::StrongWolfe.run(&mut line, 0.5)
        })
    }

    /// Evaluates a point along a direction, and says whether it is a new and usable one.
    fn visit(&mut self, length: f64, direction: &[f64]) -> Result<bool, Halt> {
        let has_moved = (self.evaluator).place(&mut self.next.x, &self.point.x, length, direction);
        Ok(has_moved && self.evaluator.venture(self.next)?)
    }

    /// Where f is too coarse to show a fall, a step must show something else, or a run could wander.
    fn is_progress(&self, forecast: &Forecast) -> bool {
        let (from, to) = (&self.point.x, &self.next.x);
        let meets_a_bound = (self.evaluator.bounds().limits())
            .any(|(index, low, high)| to[index] != from[index] && [low, high].contains(&to[index]));
        self.history.is_clearly_lower(self.next.value)
            || self.history.is_closing_in(forecast.fall)
            || meets_a_bound
    }

    /// The criteria say nothing of directions that are flat or curve downward, so those get a look.
    fn confirm(&mut self, forecast: &Forecast, criterion: Criterion) -> Result<Finding, Halt> {
        if self.leave_a_saddle(forecast)? {
            return Ok(Finding::BetterPoint);
        }
        if forecast.flats.is_empty() {
            return Ok(Finding::Converged(criterion));
        }
        if self.shed_cancelling_parts(forecast)? || self.follow_faint_slopes(forecast)? {
            return Ok(Finding::BetterPoint);
        }
        if self.history.is_exact_fit(forecast, self.point) {
            return Ok(Finding::Converged(criterion));
        }
        if forecast.source == Source::Differences && self.has_a_clear_slope(forecast) {
            // Differences may be too rough to follow a valley that is there.
            return Ok(Finding::Nothing);
        }
        if forecast.source != Source::Jacobian {
            return Ok(Finding::Converged(criterion));
        }
        match self.look_for_bends(forecast)? {
            probes::Terrain::Falls => Ok(Finding::BetterPoint),
            probes::Terrain::Level if forecast.scales.iter().all(|&scale| scale == 0.0) => {
                Err(Halt::Finished(Status::Stalled))
            }
            _ => Ok(Finding::Converged(criterion)),
        }
    }

    /// Whether f curves far more along the step than the model does. A Gauss-Newton matrix can be
    /// singular at a minimum where the Hessian is not.
    fn understates_curvature(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        Ok(forecast.source != Source::Differences
            && !(self.visit(1.0, &forecast.step)?
                && self.next.value - self.point.value <= 4.0 * forecast.fall))
    }

    /// Spares the search along a step that overshoots wildly, if the Hessian has a minimum at hand.
    fn look_nearby(&mut self, forecast: &Forecast) -> Result<Finding, Halt> {
        if self.understates_curvature(forecast)?
            && let Some(hessian) = self.forecast(Source::Differences)?
            && hessian.flats.is_empty()
            && hessian.dip.is_none()
            && self.history.pins_down(&hessian.step)
        {
            return self.judge(&hessian);
        }
        Ok(Finding::Nothing)
    }

    /// Judges by the true Hessian. It must pin every variable down, or this is only a plateau.
    fn second_opinion(&mut self) -> Result<Finding, Halt> {
        let Some(forecast) = self.forecast(Source::Differences)? else {
            return Ok(Finding::Nothing);
        };
        Ok(match self.judge(&forecast)? {
            Finding::Converged(_) if !self.history.pins_down(&forecast.step) => Finding::Nothing,
            finding => finding,
        })
    }
}

//! Deciding when a run is over, the same way for every method.
//!
//! A small step or gradient proves nothing: a method may be crawling along a valley, and a gradient
//! is small only next to some scale. So those signs only prompt an examination. It makes a
//! [`Forecast`] from a quadratic model, tries its [`step`], and holds it against the [`criteria`]. If one
//! passes, [`descent`] still looks for a way down that no such model can show.

mod criteria;
mod descent;
mod history;
mod step;

use self::criteria::Evidence;
pub(crate) use self::history::History;
use crate::Criterion;
use crate::forecast::{Forecast, Forecaster, Source};
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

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
        let forecast = self.forecast(Source::Jacobian)?;
        if self.history.is_level() {
            let forecast = forecast
                .unwrap_or_else(|| Forecast::empty(Source::Differences, self.point.x.len()));
            return self.look_for_a_way_down(&forecast, Criterion::ZeroGradient);
        }
        let Some(forecast) = forecast else {
            return Ok(Finding::Nothing);
        };
        let evidence = Evidence::new(self.evaluator.bounds(), self.history, self.point, &forecast);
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
            Finding::Converged(criterion) => self.look_for_a_way_down(&forecast, criterion),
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

    /// Whether the forecast leaves nothing to gain, unless its step finds a better point.
    fn judge(&mut self, forecast: &Forecast) -> Result<Finding, Halt> {
        let evidence = Evidence::new(self.evaluator.bounds(), self.history, self.point, forecast);
        let criterion = if evidence.step_is_small() {
            Some(Criterion::SmallStep)
        } else if self.try_zeros(forecast)? || self.search(forecast, evidence.is_last_digits())? {
            self.history.note_promise(forecast.fall);
            return Ok(Finding::BetterPoint);
        } else {
            let scatter = evidence
                .may_be_noise()
                .then(|| self.scatter(forecast, evidence.is_short()));
            evidence.criterion(scatter.transpose()?)
        };
        Ok(criterion.map_or(Finding::Nothing, Finding::Converged))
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
            return match self.judge(&hessian)? {
                Finding::Converged(criterion) => self.look_for_a_way_down(&hessian, criterion),
                finding => Ok(finding),
            };
        }
        Ok(Finding::Nothing)
    }

    /// Judges by the true Hessian. It must pin every variable down, or this is only a plateau.
    fn second_opinion(&mut self) -> Result<Finding, Halt> {
        let Some(forecast) = self.forecast(Source::Differences)? else {
            return Ok(Finding::Nothing);
        };
        match self.judge(&forecast)? {
            Finding::Converged(_) if !self.history.pins_down(&forecast.step) => {
                Ok(Finding::Nothing)
            }
            Finding::Converged(criterion) => self.look_for_a_way_down(&forecast, criterion),
            finding => Ok(finding),
        }
    }
}

//! Trying the step of a forecast, and measuring f along it.

use super::Examination;
use super::criteria::SHORT_STEP;
use crate::LineSearch;
use crate::forecast::Forecast;
use crate::linalg::vector::{largest_ratio, scale};
use crate::search::Line;
use crate::status::Halt;

impl Examination<'_> {
    /// Looks along the forecast's step, or with `once` only at its end.
    pub(super) fn search(&mut self, forecast: &Forecast, once: bool) -> Result<bool, Halt> {
        let is_lower = if once {
            self.visit(1.0, &forecast.step)? && self.evaluator.rise(self.point, self.next) < 0.0
        } else {
            self.search_along(&forecast.step)?
        };
        Ok(is_lower && self.is_progress(forecast))
    }

    pub(super) fn search_along(&mut self, direction: &[f64]) -> Result<bool, Halt> {
        Line::new(self.evaluator, self.point, direction, self.next).map_or(Ok(false), |mut line| {
            LineSearch::StrongWolfe.run(&mut line, 0.5)
        })
    }

    /// Evaluates a point along a direction, and says whether it is a new and usable one.
    pub(super) fn visit(&mut self, length: f64, direction: &[f64]) -> Result<bool, Halt> {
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

    /// A variable that is heading for zero never has a step that is small next to it. Nor can it be
    /// taken to have arrived, since its minimum may be at 1e-30. So it is tried at exactly zero.
    pub(super) fn try_zeros(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (mut step, mut has_zeros) = (forecast.step.clone(), false);
        let tolerance = self.history.tolerance;
        // Where f vanishes as a high power, some variables lag far behind the rest.
        let faded = match self.history.has_vanished(self.point.value) {
            true => SHORT_STEP,
            false => 4.0 * self.history.epsilon.sqrt(),
        };
        for ((step, x), extent) in step
            .iter_mut()
            .zip(&self.point.x)
            .zip(self.history.extents())
        {
            if *x != 0.0 && (x + *step).abs() <= faded * extent && step.abs() > tolerance * x.abs()
            {
                (*step, has_zeros) = (-x, true);
            }
        }
        Ok(has_zeros
            && self.visit(1.0, &step)?
            && self.evaluator.rise(self.point, self.next) <= 0.0
            && self.is_progress(forecast))
    }

    /// The scatter of f about a cubic along the step, from fourth differences (Moré and Wild, 2011).
    pub(super) fn scatter(&mut self, forecast: &Forecast, is_short: bool) -> Result<f64, Halt> {
        let (x, step) = (&self.point.x, &forecast.step);
        // Over a long step, f's own shape would pass for noise.
        let spacing = match is_short {
            true => 0.5,
            false => 1e-3 / (1e3 * largest_ratio(step, self.history.extents())).clamp(1.0, 1e6),
        };
        let (bounds, mut back) = (self.evaluator.bounds(), step.clone());
        scale(&mut back, -1.0);
        let spacing = spacing.min(bounds.reach(x, step) / 6.0);
        let first = if bounds.reach(x, &back) >= 3.0 * spacing {
            -3
        } else {
            0
        };
        let mut rises = [0.0; 7];
        for (rise, place) in rises.iter_mut().zip(first..) {
            let length = f64::from(place) * spacing;
            if self.evaluator.place(&mut self.next.x, x, length, step) {
                if !self.evaluator.venture(self.next)? {
                    return Ok(0.0);
                }
                *rise = self.next.value - self.point.value;
            }
        }
        if is_short && rises == [0.0; 7] {
            // f is too coarse to show the promised fall at all.
            return Ok(forecast.fall);
        }
        let fourth = |f: &[f64]| (f[0] + f[4] - 4.0 * (f[1] + f[3]) + 6.0 * f[2]).abs() / 6.0;
        Ok(rises.windows(5).map(fourth).fold(0.0, f64::max))
    }
}

//! Nonlinear conjugate gradient.

use super::{
    ActiveSet, Direction, Evaluator, Halt, Point, Start, Stepper, descent, line_search_setting,
    projected,
};
use crate::linalg::vector::{combine, dot, minus, norm, scale, sum_over};
use crate::{Error, LineSearch, Method, Objective};

/// Conjugate gradient: d ← −g + β d, with the β of Polak and Ribière.
///
/// It restarts from −g when β is negative, d leads uphill or successive gradients are far from
/// orthogonal. It needs the least memory of the fast methods. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ConjugateGradient {
    search: LineSearch,
}

line_search_setting!(ConjugateGradient);

impl<P: Objective + ?Sized> Method<P> for ConjugateGradient {}

impl Start for ConjugateGradient {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        Ok(descent(
            Conjugate {
                direction: vec![0.0; variables],
                proposal: vec![0.0; variables],
                last: None,
            },
            self.search,
            variables,
        ))
    }
}

struct Conjugate {
    /// d, in units of the length of the gradient that it was made from.
    direction: Vec<f64>,
    /// The next d, until it has been followed. Bounds may ask for several.
    proposal: Vec<f64>,
    last: Option<LastStep>,
}

#[derive(Clone, Copy)]
struct LastStep {
    /// β, converted to the new unit.
    beta: f64,
    /// The decrease that the slope predicted over the step, which the next is guessed to repeat.
    predicted_decrease: f64,
    length: f64,
}

impl Direction for Conjugate {
    const FLATNESS: f64 = 0.2;

    fn propose(
        &mut self,
        _: &mut dyn Evaluator,
        point: &Point,
        _: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let gradient = &point.gradient;
        let steepness = norm(&point.gradient);
        let beta = self.last.map_or(0.0, |last| last.beta);
        combine(step, gradient, &self.direction, |g, d| {
            beta * d - g / steepness
        });
        if !dot(gradient, step).le(&(-1e-3 * steepness)) {
            combine(step, gradient, gradient, |g, _| -g / steepness);
        }
        self.proposal.copy_from_slice(step);
        let Some(last) = self.last else {
            return Ok(false);
        };
        scale(
            step,
            (last.predicted_decrease / -dot(gradient, step)).min(10.0 * last.length / norm(step)),
        );
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet) {
        let (from, to) = (projected(from, active_set), projected(to, active_set));
        self.direction.copy_from_slice(&self.proposal);
        active_set.clear(&mut self.direction);
        let (before, after) = (norm(&from.gradient), norm(&to.gradient));
        let beta = sum_over(
            [&to.gradient, &from.gradient, &from.gradient],
            |new, old, _| (new / after) * ((new - old) / before),
        );
        let step = minus(&to.x, &from.x);
        let length = norm(&step);
        // A step that came from elsewhere leaves nothing to be conjugate to.
        let was_followed = dot(&step, &self.direction) > 0.99 * length * norm(&self.direction);
        // On a quadratic, successive gradients are orthogonal.
        let is_quadratic = (dot(&to.gradient, &from.gradient) / after / after).abs() < 2.0;
        // Scaled up to the line's minimum, so that steps can grow under a search that only shortens.
        let slope = dot(&from.gradient, &step);
        let shortfall = (1.0 - dot(&to.gradient, &step) / slope)
            .max(0.0)
            .recip()
            .clamp(1.0, 4.0);
        let beta = if was_followed && is_quadratic {
            beta.max(0.0)
        } else {
            0.0
        };
        self.last = Some(LastStep {
            beta,
            predicted_decrease: -slope * shortfall,
            length,
        });
    }

    fn forget(&mut self) {
        self.proposal.fill(0.0);
    }
}

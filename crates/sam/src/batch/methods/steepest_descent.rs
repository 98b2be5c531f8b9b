//! Steepest descent with a line search.

use super::{
    ActiveSet, Direction, Evaluator, Halt, Point, Secant, Start, Stepper, descent,
    line_search_setting,
};
use crate::linalg::vector::{combine, dot};
use crate::{Error, LineSearch, Method, Objective};

/// Searches along the negative gradient. It zig-zags in a narrow valley, so it serves mainly as
/// a baseline. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SteepestDescent {
    search: LineSearch,
}

line_search_setting!(SteepestDescent);

impl<P: Objective + ?Sized> Method<P> for SteepestDescent {}

impl Start for SteepestDescent {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        Ok(descent(LastRate(None), self.search, variables))
    }
}

/// The rate that would have been exact along the last step (Barzilai and Borwein).
struct LastRate(Option<f64>);

impl Direction for LastRate {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        _: &mut dyn Evaluator,
        point: &Point,
        _: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let Some(rate) = self.0 else { return Ok(false) };
        combine(step, &point.gradient, &point.gradient, |g, _| -rate * g);
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet) {
        self.0 = Secant::between(from, to, active_set)
            .map(|secant| dot(&secant.step, &secant.step) / secant.curvature);
    }
}

//! Newton's method with the step found by conjugate gradients.

use super::{
    ActiveSet, Calls, Direction, Evaluator, Halt, Point, Start, Stepper, descent, extent,
    line_search_setting,
};
use crate::linalg::steihaug::{Limits, Steihaug};
use crate::linalg::vector::{norm, sum_over};
use crate::{Curvature, Error, LineSearch, Method};

/// Newton's method from curvature products alone, in memory linear in the number of variables.
///
/// The inner solve stays within a radius, so negative curvature leads downhill. Run it with
/// [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct NewtonCg {
    search: LineSearch,
}

line_search_setting!(NewtonCg);

impl<P: Curvature + ?Sized> Method<P> for NewtonCg {
    const CALLS: Option<Calls<P, P::Scalar>> = Calls::OF_CURVATURE;
}

impl Start for NewtonCg {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        Ok(descent(Truncated::default(), self.search, variables))
    }
}

#[derive(Default)]
struct Truncated {
    solver: Steihaug,
    radius: Option<f64>,
    first_steepness: Option<f64>,
    proposed_length: f64,
}

impl Direction for Truncated {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let steepness = norm(&point.gradient);
        let progress = steepness / *self.first_steepness.get_or_insert(steepness);
        let limits = Limits {
            radius: *self.radius.get_or_insert_with(|| extent(&point.x)),
            residual: progress.sqrt().clamp(1e-8, 0.1),
            products: 10 + 2 * step.len(),
        };
        self.solver.solve(&point.gradient, limits, step, |v, out| {
            evaluator
                .product(&point.x, v, out)
                .map(|()| active_set.clear(out))
        })?;
        self.proposed_length = norm(step);
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point, _: &ActiveSet) {
        let length = sum_over([&to.x, &from.x, &from.x], |to, from, _| (to - from).powi(2)).sqrt();
        let was_cut_short = length < 0.9 * self.proposed_length;
        let radius = if was_cut_short {
            2.0 * length
        } else {
            self.radius.unwrap_or(0.0).max(3.0 * length)
        };
        self.radius = Some(radius).filter(|radius| radius.is_normal());
    }
}

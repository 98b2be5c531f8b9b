//! Newton's method with a factored matrix.

use super::{
    ActiveSet, Calls, Direction, Evaluator, Halt, Point, Start, Stepper, descent, extent,
    line_search_setting,
};
use crate::batch::model::{Models, Subspace};
use crate::linalg::vector::{norm, times};
use crate::processor::require_factorizations;
use crate::{Curvature, Error, LineSearch, Method};

/// Steps by −C⁻¹ g, with a [sparse C](Curvature::curvature_entries) if the problem has one, and
/// otherwise with C built from a product for each of up to 10,000 variables.
///
/// Where C is not positive definite, its diagonal is raised by twice what it lacks, so the step
/// leads away from a saddle. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Newton {
    search: LineSearch,
}

line_search_setting!(Newton);

impl<P: Curvature + ?Sized> Method<P> for Newton {
    const CALLS: Option<Calls<P, P::Scalar>> = Calls::OF_CURVATURE;
}

impl Start for Newton {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        require_factorizations()?;
        Ok(descent(Models::default(), self.search, variables))
    }
}

impl Direction for Models {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let Some(model) = self.of_curvature(evaluator, point, active_set)? else {
            return Ok(false);
        };
        step.fill(0.0);
        let scales = model.scales(&mut step.to_vec(), &point.gradient);
        let subspace = Subspace::new(evaluator, &model, active_set, &scales, step)?;
        let radius = if subspace.is_definite() {
            f64::INFINITY
        } else {
            // A flat or downward direction has no natural length, so it gets the point's own.
            let least = scales.iter().copied().fold(f64::INFINITY, f64::min);
            norm(&times(&point.x, &scales)).max(extent(&point.x) * least)
        };
        subspace.step_within(evaluator, radius, &scales, step)
    }

    fn learn(&mut self, _: &Point, _: &Point, _: &ActiveSet) {}
}

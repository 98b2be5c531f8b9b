//! Newton's method with a dense matrix.

use super::{
    Direction, Evaluator, Halt, Point, Product, Start, Stepper, admit_dense, descent, extent,
    line_search_setting,
};
use crate::batch::dense::Model;
use crate::vector::norm;
use crate::{Curvature, Error, LineSearch, Method};

/// Steps by −C⁻¹ g, with C built from a product for each of up to 10,000 variables.
///
/// Where C is not positive definite, its eigenvalues are replaced by their sizes, so the step
/// leads away from a saddle. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Newton {
    search: LineSearch,
}

line_search_setting!(Newton);

impl<P: Curvature + ?Sized> Method<P> for Newton {
    const PRODUCT: Option<Product<P>> = Some(P::curvature_product_into);
}

impl Start for Newton {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        admit_dense(variables, "NewtonCg")?;
        Ok(descent(self, self.search, variables))
    }
}

impl Direction for Newton {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let mut scales = vec![0.0; step.len()];
        let Some(model) = Model::at(evaluator, point, &mut scales)? else {
            return Ok(false);
        };
        let scaled_step = model.newton_step().or_else(|| {
            // A flat or downward direction has no natural length, so it gets the point's own.
            let radius = norm(&model.scaled(&point.x))
                .max(extent(&point.x) * scales.iter().copied().fold(f64::INFINITY, f64::min));
            model
                .spectrum()
                .map(|spectrum| spectrum.reflected().step_within(radius).0)
        });
        Ok(scaled_step
            .map(|scaled_step| model.unscale(&scaled_step, step))
            .is_some())
    }

    fn learn(&mut self, _: &Point, _: &Point) {}
}

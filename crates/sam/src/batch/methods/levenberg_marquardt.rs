//! Levenberg-Marquardt as a trust-region method (Moré, 1978).

use super::{Evaluator, Halt, Point, Product, Start, Stepper, admit_dense};
use crate::batch::dense::Model;
use crate::vector::{dot, norm};
use crate::{Curvature, Error, Method};

/// Steps by −(C + λ D)⁻¹ g, where D scales the variables and the damping λ keeps the step within
/// a region where the quadratic model has proved right.
///
/// It is the first choice for least squares, with the Gauss-Newton matrix as C. It builds C from a
/// product for each of up to 10,000 variables. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct LevenbergMarquardt {}

impl<P: Curvature + ?Sized> Method<P> for LevenbergMarquardt {
    const PRODUCT: Option<Product<P>> = Some(P::curvature_product_into);
}

impl Start for LevenbergMarquardt {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        admit_dense(variables, "NewtonCg")?;
        Ok(Box::new(Region {
            scales: vec![0.0; variables],
            radius: None,
        }))
    }
}

/// Each refusal at least halves the region.
const MOST_REFUSALS: u32 = 60;

struct Region {
    /// √Cᵢᵢ, but never below half of the step before. A variable whose effect suddenly fades is
    /// not set loose, and one wild step does not hold it back for good.
    scales: Vec<f64>,
    radius: Option<f64>,
}

impl Stepper for Region {
    fn step(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<bool, Halt> {
        self.scales.iter_mut().for_each(|scale| *scale *= 0.5);
        let Some(model) = Model::at(evaluator, point, &mut self.scales)? else {
            return Ok(false);
        };
        let mut radius = self.radius.take().unwrap_or_else(|| {
            let own = norm(&model.scaled(&point.x));
            if own > 0.0 {
                own.max(1e-3 * norm(&model.gradient))
            } else {
                norm(&model.gradient)
            }
        });
        let (mut undamped, mut spectrum) = (model.newton_step(), None);
        let mut step = vec![0.0; point.x.len()];
        for _ in 0..MOST_REFUSALS {
            let (scaled_step, promised) = match undamped.take().filter(|step| norm(step) <= radius)
            {
                Some(step) => {
                    let promised = -0.5 * dot(&model.gradient, &step);
                    (step, promised)
                }
                None => match spectrum.get_or_insert_with(|| model.spectrum()) {
                    Some(spectrum) => spectrum.step_within(radius),
                    None => break,
                },
            };
            model.unscale(&scaled_step, &mut step);
            if !evaluator.place(&mut next.x, &point.x, 1.0, &step) {
                break;
            }
            evaluator.evaluate(next)?;
            let (rise, length) = (evaluator.rise(point, next), norm(&scaled_step));
            let agreement = -rise / promised;
            if agreement > 0.75 {
                radius = radius.max(2.0 * length);
            } else if !agreement.ge(&0.25) {
                let slope = -dot(&model.gradient, &scaled_step);
                let parabola = 0.5 * slope / (slope + rise);
                radius = length
                    * if parabola > 0.1 {
                        parabola.min(0.5)
                    } else {
                        0.1
                    };
            }
            if agreement > 1e-4 {
                self.radius = Some(radius);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn learn(&mut self, _: &Point, _: &Point) {}
}

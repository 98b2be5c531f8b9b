//! Levenberg-Marquardt as a trust-region method (Moré, 1978).

use super::{ActiveSet, Calls, Evaluator, Halt, Point, Start, Stepper};
use crate::batch::model::{Anderson, Model, Models, Remainder, Subspace};
use crate::forecast::{Forecast, Forecaster};
use crate::linalg::vector::{dot, norm, scale, times};
use crate::processor::require_factorizations;
use crate::{Curvature, Error, Method};

/// Steps by −(C + λ D)⁻¹ g, where D scales the variables and the damping λ keeps the step within
/// a region where the quadratic model has proved right.
///
/// It is the first choice for least squares, with the Gauss-Newton matrix as C. A problem with a
/// [sparse Jacobian](Curvature::jacobian_entries) can be of any size, and others have up to 10,000
/// variables. It factors a [dense Jacobian](Curvature::jacobian_rows) by QR, and failing that builds C
/// from a product for each variable. Run it with [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct LevenbergMarquardt {}

impl<P: Curvature + ?Sized> Method<P> for LevenbergMarquardt {
    const CALLS: Option<Calls<P, P::Scalar>> = Calls::OF_CURVATURE;
}

impl Start for LevenbergMarquardt {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        require_factorizations()?;
        Ok(Box::new(Region {
            scales: vec![0.0; variables],
            effects: vec![0.0; variables],
            radius: None,
            models: Models::default(),
            model: None,
            is_spent: false,
            remainder: Remainder::new(variables),
            anderson: Anderson::default(),
        }))
    }
}

/// Each refusal at least halves the region.
const MOST_REFUSALS: u32 = 60;
/// A corrected model that fails this often gives way to the plain one.
const CORRECTED_REFUSALS: u32 = 2;
/// An effect that shrinks by this factor in one step has collapsed.
const COLLAPSE: f64 = 1e-6;
/// Steps that gain less than this share of f are accelerated, and stretched by at most this factor.
const SLIGHT_GAIN: f64 = 0.05;
const MOST_STRETCH: f64 = 64.0;
/// How often a step is solved again with more variables on their bounds.
const MOST_PINNINGS: u32 = 6;

struct Region {
    /// √Cᵢᵢ, but never below half of the step before. A variable whose effect suddenly fades is
    /// not set loose, and one wild step does not hold it back for good.
    scales: Vec<f64>,
    /// √Cᵢᵢ at the last point.
    effects: Vec<f64>,
    radius: Option<f64>,
    models: Models,
    /// The factored Jacobian or the sparse model at the current point, if an examination has needed it.
    model: Option<Model>,
    /// Whether the last sparse step lowered f by no more than rounding. An examination then costs no
    /// more than another step, and may end the run.
    is_spent: bool,
    remainder: Option<Remainder>,
    anderson: Anderson,
}

impl Region {
    fn take_model(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
    ) -> Result<Option<Model>, Halt> {
        match self.model.take() {
            None => self.models.of_jacobian(evaluator, point),
            model => Ok(model),
        }
    }

    /// When only some effects collapse, as a width's does with its height, the region says nothing
    /// about the new landscape. It starts again at the size of a step down the slope.
    fn adapt_scales(&mut self, model: &Model, point: &Point, active_set: &ActiveSet) {
        let mut has_collapsed = false;
        let mut has_lasted = false;
        let mut steepness = 0.0_f64;
        scale(&mut self.scales, 0.5);
        for index in active_set.free(point.x.len()) {
            let effect = model.effect(index);
            let share = effect / std::mem::replace(&mut self.effects[index], effect);
            has_collapsed |= share < COLLAPSE;
            has_lasted |= share > COLLAPSE.sqrt();
            if effect > 0.0 {
                steepness = steepness.hypot(point.gradient[index] / effect.max(self.scales[index]));
            }
        }
        if has_collapsed && has_lasted && steepness > 0.0 {
            self.radius = self.radius.map(|radius| radius.min(10.0 * steepness));
        }
    }

    /// Replaces `next`, at the end of the model's `step`, by a lower point if one is found.
    fn accelerate(
        &mut self,
        evaluator: &mut dyn Evaluator,
        steps: &Steps,
        step: &[f64],
        next: &mut Point,
    ) -> Result<(), Halt> {
        let (x, mut trial) = (&steps.point.x, next.clone());
        let mut tries = |length: f64, direction: &[f64]| {
            let is_lower = evaluator.place(&mut trial.x, x, length, direction)
                && evaluator.venture(&mut trial)?
                && evaluator.rise(next, &trial) < 0.0;
            if is_lower {
                std::mem::swap(next, &mut trial);
            }
            Ok::<_, Halt>(is_lower)
        };
        let mixture = self.anderson.step(x, step, &steps.scales);
        if !mixture.map_or(Ok(false), |it| tries(1.0, &it))? {
            // The steps may be leading away from a saddle, and so be growing.
            let mut length = 2.0;
            while length <= MOST_STRETCH && tries(length, step)? {
                length *= 2.0;
            }
        }
        Ok(())
    }

    /// Shrinks the region until the model's best step in it lowers f, or `refusals` have not.
    fn search(
        &mut self,
        evaluator: &mut dyn Evaluator,
        model: &Model,
        point: &Point,
        next: &mut Point,
        refusals: u32,
    ) -> Result<bool, Halt> {
        let active_set = evaluator.bounds().active_set(&point.x, &point.gradient);
        let scales = model.scales(&mut self.scales, &point.gradient);
        let subspace = Subspace::new(
            evaluator,
            model,
            &active_set,
            &scales,
            &vec![0.0; scales.len()],
        )?;
        let mut radius = self.radius.take().unwrap_or_else(|| {
            let mut own = times(&point.x, &scales);
            active_set.clear(&mut own);
            match norm(&own) {
                0.0 => subspace.steepness(),
                own => own.max(1e-3 * subspace.steepness()),
            }
        });
        let steps = Steps {
            point,
            model,
            active_set,
            scales,
            subspace,
        };
        for _ in 0..refusals {
            let Some((step, length)) = steps.within(evaluator, radius)? else {
                break;
            };
            if !evaluator.place(&mut next.x, &point.x, 1.0, &step) {
                break;
            }
            evaluator.evaluate(next)?;
            let rise = evaluator.rise(point, next);
            let step = steps.cut(evaluator, step);
            let agreement = -rise / model.predicted_decrease(&step).abs();
            if agreement > 0.75 {
                // A long chain of variables can put the minimum a billion first steps away.
                let is_linear = matches!(model, Model::Sparse(_)) && (agreement - 1.0).abs() < 1e-3;
                radius = radius.max(length * if is_linear { 16.0 } else { 2.0 });
            } else if !agreement.ge(&0.25) {
                let slope = -dot(&point.gradient, &step);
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
                // The model's error is the rate at which its own steps converge.
                let is_slow = (agreement - 1.0).abs() > 0.05 && -rise < SLIGHT_GAIN * point.value;
                if self.remainder.is_none() && is_slow && !matches!(model, Model::Symmetric { .. })
                {
                    self.accelerate(evaluator, &steps, &step, next)?;
                } else {
                    self.anderson.forget();
                }
                return Ok(true);
            }
            // No shorter step could be told from the rounding of x.
            if length <= evaluator.epsilon() * norm(&times(&point.x, &steps.scales)) {
                break;
            }
        }
        Ok(false)
    }
}

impl Forecaster for Region {
    fn forecast(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
    ) -> Result<Option<Forecast>, Halt> {
        (self.model, self.is_spent) = (self.take_model(evaluator, point)?, false);
        match &self.model {
            Some(Model::Root(root)) => root.forecast(evaluator, active_set).map(Some),
            Some(Model::Sparse(sparse)) if sparse.has_jacobian() => {
                sparse.forecast(evaluator, active_set)
            }
            _ => Ok(None),
        }
    }
}

impl Stepper for Region {
    fn step(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<bool, Halt> {
        if std::mem::take(&mut self.is_spent) {
            return Ok(false);
        }
        let active_set = evaluator.bounds().active_set(&point.x, &point.gradient);
        let model = match self.take_model(evaluator, point)? {
            Some(model) => model,
            None => match self.models.of_curvature(evaluator, point, &active_set)? {
                Some(model) => model,
                None => return Ok(false),
            },
        };
        let corrected = match &mut self.remainder {
            Some(remainder) => remainder.correct(&model, &point.gradient)?,
            None => None,
        };
        self.adapt_scales(&model, point, &active_set);
        let mut has_moved = false;
        if let Some(corrected) = &corrected {
            let radius = self.radius;
            has_moved = self.search(evaluator, corrected, point, next, CORRECTED_REFUSALS)?;
            if !has_moved {
                self.radius = radius;
                self.remainder.iter_mut().for_each(Remainder::distrust);
            }
        }
        if !(has_moved || self.search(evaluator, &model, point, next, MOST_REFUSALS)?) {
            self.model = Some(model).filter(|it| !matches!(it, Model::Symmetric { .. }));
            return Ok(false);
        }
        self.is_spent = matches!(&model, Model::Sparse(it) if it.has_jacobian())
            && -evaluator.rise(point, next) <= 8.0 * evaluator.epsilon() * point.value;
        if let Some(remainder) = &mut self.remainder {
            remainder.note_step(&model, point, next, -evaluator.rise(point, next));
        }
        Ok(true)
    }

    fn learn(&mut self, _: &Point, _: &Point, _: &ActiveSet) {
        self.model = None;
    }
}

/// What the trial steps from one point share.
struct Steps<'a> {
    point: &'a Point,
    model: &'a Model,
    active_set: ActiveSet,
    scales: Vec<f64>,
    subspace: Subspace,
}

impl Steps<'_> {
    /// A step within the radius, which the bounds may then cut, and its scaled length.
    ///
    /// Where the best step crosses bounds, those variables are pinned there and the rest are solved
    /// for again. That usually beats stopping at the first bound, which always promises a fall.
    fn within(
        &self,
        evaluator: &mut dyn Evaluator,
        radius: f64,
    ) -> Result<Option<(Vec<f64>, f64)>, Halt> {
        let x = &self.point.x;
        let mut step = vec![0.0; self.scales.len()];
        if !self
            .subspace
            .step_within(evaluator, radius, &self.scales, &mut step)?
        {
            return Ok(None);
        }
        let length = norm(&times(&step, &self.scales));
        let reach = evaluator.bounds().reach(x, &step);
        let mut best = step.clone();
        scale(&mut best, reach.min(1.0));
        let mut active_set = self.active_set.clone();
        let mut offset = vec![0.0; x.len()];
        for _ in 0..MOST_PINNINGS {
            let crossing = evaluator
                .bounds()
                .meetings(x, &step)
                .filter(|&(index, length)| {
                    length < 1.0 && active_set.held().binary_search(&index).is_err()
                });
            let crossing: Vec<usize> = crossing.map(|(index, _)| index).collect();
            if crossing.is_empty() {
                break;
            }
            active_set.hold(&crossing);
            let within = self.cut(evaluator, step.clone());
            crossing
                .iter()
                .for_each(|&index| offset[index] = within[index]);
            let subspace =
                Subspace::new(evaluator, self.model, &active_set, &self.scales, &offset)?;
            if !subspace.step_within(evaluator, radius, &self.scales, &mut step)? {
                break;
            }
            let predicted_decrease = |step: &[f64]| {
                self.model
                    .predicted_decrease(&self.cut(evaluator, step.to_vec()))
            };
            if predicted_decrease(&step) > predicted_decrease(&best) {
                best.clone_from(&step);
            }
        }
        Ok(Some((best, length)))
    }

    /// A step with each entry ending at its bound, if it would cross one.
    fn cut(&self, evaluator: &dyn Evaluator, mut step: Vec<f64>) -> Vec<f64> {
        let crossing: Vec<_> = evaluator.bounds().meetings(&self.point.x, &step).collect();
        for (index, length) in crossing {
            step[index] *= length.min(1.0);
        }
        step
    }
}

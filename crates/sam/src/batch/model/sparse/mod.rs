//! The model of a problem whose Jacobian or curvature matrix is sparse.

mod gram;
mod system;

use std::sync::Arc;

pub(in crate::batch) use self::system::{Factored, System};
use crate::forecast::{Flat, Forecast, Source};
use crate::linalg::sparse::Columns;
use crate::linalg::sparse::kept::{KeptOrder, Order};
use crate::linalg::vector::{all_finite, dot, largest, norm, or_one, scattered, times};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::{Evaluator, Given, Point};
use crate::status::Halt;

/// Up to this many variables, a dense factorization is quick, and keeps more digits.
pub(super) const ALWAYS_DENSE: usize = 200;
/// A matrix is dense if more than one in this many entries is not zero.
const DENSE_SHARE: usize = 4;
const SAMPLED_COLUMNS: usize = 5;

#[derive(Debug)]
pub(in crate::batch) struct Sparse {
    /// The lower triangle of C. For a Jacobian, its longest rows are left out and border it instead.
    lower: Columns,
    order: Arc<Order>,
    /// The Jacobian, with the residuals.
    jacobian: Option<(Columns, Vec<f64>)>,
    pub gradient: Vec<f64>,
    /// √|Cᵢᵢ|.
    pub effects: Vec<f64>,
}

/// What a run has learned of whether its problem is sparse.
#[derive(Default)]
pub(in crate::batch) struct Sparsity {
    is_sparse: Option<bool>,
    order: KeptOrder,
}

/// Whether most of a few columns of C are mostly zeros. It spares a dense problem the search for a pattern.
fn looks_sparse(evaluator: &mut dyn Evaluator, x: &[f64]) -> Result<bool, Halt> {
    let mut unit = vec![0.0; x.len()];
    let mut column = vec![0.0; x.len()];
    let mut sparse = 0;
    for place in scattered(0).take(SAMPLED_COLUMNS) {
        let index = (place.abs() * x.len() as f64) as usize % x.len();
        unit[index] = 1.0;
        evaluator.product(x, &unit, &mut column)?;
        unit[index] = 0.0;
        sparse +=
            usize::from(DENSE_SHARE * column.iter().filter(|&&it| it != 0.0).count() <= x.len());
    }
    Ok(2 * sparse > SAMPLED_COLUMNS)
}

impl Sparsity {
    /// Whether the last call found a sparse matrix, finite or not.
    pub fn is_sparse(&self) -> bool {
        self.is_sparse == Some(true)
    }

    /// `None` if the problem is dense, or its matrix is not finite. If `must`, a dense model would not
    /// fit, so a sparse Jacobian will do even if its square looks dense.
    pub fn model(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        must: bool,
    ) -> Result<Option<Arc<Sparse>>, Halt> {
        let count = point.x.len();
        let is_likely = match self.is_sparse {
            Some(false) => return Ok(None),
            Some(true) => true,
            None => count > ALWAYS_DENSE && looks_sparse(evaluator, &point.x)?,
        };
        let is_thin = |it: &Given| DENSE_SHARE * it.matrix.rows.len() <= it.matrix.height * count;
        let given = if is_likely || must {
            evaluator
                .entries(&point.x, is_likely)?
                .filter(|it| must || is_thin(it))
        } else {
            None
        };
        self.is_sparse = Some(given.is_some());
        let Some(Given {
            matrix,
            residuals,
            kept,
        }) = given.filter(|it| all_finite(&it.matrix.values))
        else {
            return Ok(None);
        };
        let own = |column: usize| matrix.column(column).find(|it| it.0 == column);
        let effect = |column: usize| match residuals {
            Some(_) => norm(&matrix.values[matrix.span(column)]),
            None => own(column).map_or(0.0, |it| it.1.abs().sqrt()),
        };
        let effects: Vec<f64> = (0..count).map(effect).collect();
        let (lower, gradient, jacobian) = match residuals {
            Some(residuals) => (
                gram::of(&matrix, &effects, true)?,
                matrix.transposed_times(&residuals),
                Some((matrix, residuals)),
            ),
            None => {
                let diagonal = (0..count).map(|index| (index, index, 0.0));
                let lower = Columns::of_entries([count; 2], diagonal.chain(matrix.entries()));
                (lower, point.gradient.clone(), None)
            }
        };
        let order = kept.as_ref().unwrap_or(&self.order).of(&lower)?;
        Ok(Some(Arc::new(Sparse {
            lower,
            order,
            jacobian,
            gradient,
            effects,
        })))
    }
}

impl Sparse {
    /// C times a step.
    pub fn bend(&self, step: &[f64]) -> Vec<f64> {
        match &self.jacobian {
            Some((jacobian, _)) => jacobian.transposed_times(&jacobian.times(step)),
            None => self.lower.symmetric_times(step),
        }
    }

    pub fn predicted_decrease(&self, step: &[f64]) -> f64 {
        let curvature = match &self.jacobian {
            Some((jacobian, _)) => norm(&jacobian.times(step)).powi(2),
            None => dot(step, &self.bend(step)),
        };
        -dot(step, &self.gradient) - 0.5 * curvature
    }

    pub fn has_jacobian(&self) -> bool {
        self.jacobian.is_some()
    }

    /// The undamped system in the free variables, each in units of its own effect.
    pub fn balanced(
        self: &Arc<Self>,
        evaluator: &mut dyn Evaluator,
        active_set: &ActiveSet,
    ) -> Result<Option<Factored>, Halt> {
        let borrowed = or_one(largest(&self.effects));
        let usable = |&effect: &f64| if effect > 0.0 { effect } else { borrowed };
        let scales: Vec<f64> = self.effects.iter().map(usable).collect();
        let system = System::new(self.clone(), active_set, &scales, evaluator.epsilon());
        system.factor_with_flats(&mut || evaluator.check_clock())
    }

    /// The model's step and predicted decrease, if it was made from a Jacobian.
    pub fn forecast(
        self: &Arc<Self>,
        evaluator: &mut dyn Evaluator,
        active_set: &ActiveSet,
    ) -> Result<Option<Forecast>, Halt> {
        let Some(factored) = self.balanced(evaluator, active_set)? else {
            return Ok(None);
        };
        let units = factored.units();
        let mut step = times(&factored.best_step(&times(&self.gradient, units)), units);
        active_set.clear(&mut step);
        let flat = |direction: Vec<f64>| {
            let size = largest(&direction);
            let variable = direction
                .iter()
                .position(|it| it.abs() == size)
                .unwrap_or(0);
            let direction = times(&direction, units);
            Flat {
                variable,
                slope: dot(&self.gradient, &direction),
                curvature: dot(&direction, &self.bend(&direction)),
                direction,
            }
        };
        let mut scales = self.effects.clone();
        active_set.clear(&mut scales);
        Ok(Some(Forecast {
            source: Source::Jacobian,
            fall: self.predicted_decrease(&step).max(0.0),
            bend: self.bend(&step),
            flats: factored.flats.iter().take(1).cloned().map(flat).collect(),
            dip: None,
            step,
            scales,
        }))
    }
}

//! A quadratic model of f, and its best step within a radius.

mod anderson;
mod damping;
mod remainder;
mod root;
mod sparse;

use std::sync::Arc;

use faer::Mat;

pub(super) use self::anderson::Anderson;
pub(super) use self::damping::Subspace;
pub(super) use self::remainder::Remainder;
pub(super) use self::root::Root;
use self::sparse::Sparsity;
pub(super) use self::sparse::{Factored, Sparse};
use super::methods::admit_dense;
use crate::linalg::dense::matrix;
use crate::linalg::vector::{add_scaled, all_finite, dot, largest, norm};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

pub(super) enum Model {
    /// g'd + d'C d / 2.
    Symmetric {
        matrix: Mat<f64>,
        gradient: Vec<f64>,
    },
    /// (|R d + z|² − |z|²) / 2.
    Root(Root),
    Sparse(Arc<Sparse>),
}

/// Where the models of a run come from. Each call gives `None` for a matrix that is not finite.
#[derive(Default)]
pub(super) struct Models(Sparsity);

impl Models {
    /// A sparse model, or else the result of `dense`.
    fn sparse_or(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        dense: impl FnOnce(&mut dyn Evaluator) -> Result<Option<Model>, Halt>,
    ) -> Result<Option<Model>, Halt> {
        let admission = admit_dense(point.x.len(), "NewtonCg");
        match self.0.model(evaluator, point, admission.is_err())? {
            None if !self.0.is_sparse() => admission
                .map_err(Halt::from)
                .and_then(|()| dense(evaluator)),
            sparse => Ok(sparse.map(Model::Sparse)),
        }
    }

    /// A sparse model, or the factored Jacobian if the problem has one.
    pub fn of_jacobian(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
    ) -> Result<Option<Model>, Halt> {
        self.sparse_or(evaluator, point, |it| {
            Ok(Root::at(it, &point.x)?.map(Model::Root))
        })
    }

    /// A sparse model, or one from products.
    pub fn of_curvature(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
    ) -> Result<Option<Model>, Halt> {
        self.sparse_or(evaluator, point, |it| {
            Model::of_products(it, point, active_set)
        })
    }
}

impl Model {
    /// Builds the model from a product for each free variable. `None` if a product is not finite.
    fn of_products(
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
    ) -> Result<Option<Self>, Halt> {
        let count = point.x.len();
        let mut matrix = matrix(count, count, |_, _| 0.0)?;
        let mut unit = vec![0.0; count];
        for index in active_set.free(count) {
            unit[index] = 1.0;
            let column = matrix.col_as_slice_mut(index);
            evaluator.product(&point.x, &unit, column)?;
            unit[index] = 0.0;
            active_set.clear(column);
            if !all_finite(column) {
                return Ok(None);
            }
        }
        let gradient = point.gradient.clone();
        Ok(Some(Self::Symmetric { matrix, gradient }))
    }

    /// √|Cᵢᵢ|, the effect of one variable.
    pub fn effect(&self, index: usize) -> f64 {
        match self {
            Self::Symmetric { matrix, .. } => matrix[(index, index)].abs().sqrt(),
            Self::Root(root) => root.triangle().col(index).norm_l2(),
            Self::Sparse(sparse) => sparse.effects[index],
        }
    }

    /// Raises each of `scales` to its variable's effect, and returns them with none left at zero.
    pub fn scales(&self, scales: &mut [f64], gradient: &[f64]) -> Vec<f64> {
        for (index, scale) in scales.iter_mut().enumerate() {
            *scale = scale.max(self.effect(index));
        }
        // A variable with no curvature yet borrows the largest scale, which holds it back most.
        let borrowed = Some(largest(scales))
            .filter(|&scale| scale > 0.0)
            .unwrap_or(norm(gradient).sqrt());
        let usable = |&scale: &f64| if scale > 0.0 { scale } else { borrowed };
        scales.iter().map(usable).collect()
    }

    /// An entry of C.
    fn entry(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Symmetric { matrix, .. } => matrix[(row, column)],
            Self::Root(Root { factor }) => {
                dot(factor.col_as_slice(row), factor.col_as_slice(column))
            }
            Self::Sparse(_) => unreachable!("only a small model is corrected, and it is dense"),
        }
    }

    /// C times a step.
    fn bend(&self, step: &[f64]) -> Vec<f64> {
        match self {
            Self::Symmetric { matrix, .. } => product(matrix, step),
            Self::Root(root) => root.bend(step),
            Self::Sparse(sparse) => sparse.bend(step),
        }
    }

    /// The decrease that the model predicts for a step.
    pub fn predicted_decrease(&self, step: &[f64]) -> f64 {
        match self {
            Self::Symmetric { matrix, gradient } => {
                -dot(step, gradient) - 0.5 * dot(step, &product(matrix, step))
            }
            Self::Root(root) => {
                let image = product(&root.factor, step);
                -dot(&image, root.z()) - 0.5 * dot(&image, &image)
            }
            Self::Sparse(sparse) => sparse.predicted_decrease(step),
        }
    }
}

/// The leading columns of a matrix times v.
fn product(matrix: &Mat<f64>, v: &[f64]) -> Vec<f64> {
    let mut image = vec![0.0; matrix.nrows()];
    for (column, &entry) in v.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
        add_scaled(&mut image, entry, matrix.col_as_slice(column));
    }
    image
}

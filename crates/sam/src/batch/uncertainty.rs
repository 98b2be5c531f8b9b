//! How well a Jacobian determines its variables. It serves `curvet`'s fits, and is not public API.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Accum, MatMut, MatRef, Par};

use super::model::{Factored, Model, Models, Root, Sparse};
use crate::linalg::dense::matrix;
use crate::linalg::vector::{dot, norm, or_one, times};
use crate::linalg::zeros;
use crate::problem::bounds::{ActiveSet, Bounds};
use crate::problem::evaluator::{Calls, Evaluator, Metered, Point};
use crate::processor::require_factorizations;
use crate::status::Halt;
use crate::{Curvature, Error, Solution};

/// A slope along a flat direction, below this fraction of the whole, is rounding.
const UNMOVED: f64 = 1e-7;

/// (J'J)⁻¹, and the directions in which there is no inverse.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncertainty {
    inverse: Inverse,
    rank: usize,
    /// The length of each variable's column of J, and 0 for one that is held.
    lengths: Vec<f64>,
    /// The directions in which J is flat. Each has unit length, with the variables measured in
    /// `lengths`. For a sparse J they are only mixtures of a basis.
    flats: Vec<Vec<f64>>,
}

#[derive(Clone, Debug)]
enum Inverse {
    /// The columns of W, one after another, where the inverse is W W'.
    Root(Vec<f64>),
    /// Each of its columns takes a solve.
    Sparse(Arc<Factored>),
}

impl PartialEq for Inverse {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Root(own), Self::Root(other)) => own == other,
            (Self::Sparse(own), Self::Sparse(other)) => own.has_matrix_of(other),
            _ => false,
        }
    }
}

impl Uncertainty {
    /// The uncertainty of the variables that are not `held`. `None` if the Jacobian is missing or
    /// not finite.
    pub fn at<P: Curvature<Scalar = f64>>(
        problem: &mut P,
        x: &[f64],
        held: &[usize],
    ) -> Result<Option<Self>, Error> {
        require_factorizations()?;
        let evaluator = &mut Metered::new(problem, Calls::OF_CURVATURE, Bounds::default());
        let x = x.to_vec();
        let gradient = Vec::new();
        let mut active_set = ActiveSet::default();
        active_set.hold(held);
        let point = Point {
            x,
            value: f64::NAN,
            gradient,
        };
        let found = Models::default().of_jacobian(evaluator, &point);
        let found = found.and_then(|model| match model {
            Some(Model::Root(root)) => Self::of_root(evaluator, &root, &active_set).map(Some),
            Some(Model::Sparse(sparse)) => Self::of_sparse(evaluator, &sparse, &active_set),
            _ => Ok(None),
        });
        match found {
            Err(Halt::Failed(error)) => Err(error),
            found => Ok(found.ok().flatten()),
        }
    }

    /// The same from the problem's Hessian, in place of J'J. `None` if that curves clearly downward.
    pub fn of_hessian<P: Curvature<Scalar = f64>>(
        problem: &mut P,
        solution: &Solution,
        held: &[usize],
    ) -> Result<Option<Self>, Error> {
        require_factorizations()?;
        let evaluator = &mut Metered::new(problem, Calls::OF_CURVATURE, Bounds::default());
        let point = Point {
            x: solution.x().to_vec(),
            value: solution.value(),
            gradient: solution.gradient().to_vec(),
        };
        let mut active_set = ActiveSet::default();
        active_set.hold(held);
        let found = Models::default().of_curvature(evaluator, &point, &active_set);
        let found = found.and_then(|model| match model {
            Some(Model::Symmetric { matrix, .. }) => {
                let root = Root::of_symmetric(matrix, &mut || Ok(()))?;
                root.map(|it| Self::of_root(evaluator, &it, &active_set))
                    .transpose()
            }
            Some(Model::Sparse(sparse)) => Self::of_sparse(evaluator, &sparse, &active_set),
            _ => Ok(None),
        });
        match found {
            Err(Halt::Failed(error)) => Err(error),
            found => Ok(found.ok().flatten()),
        }
    }

    fn of_root(
        evaluator: &mut dyn Evaluator,
        root: &Root,
        active_set: &ActiveSet,
    ) -> Result<Self, Halt> {
        let echelon = root.echelon(evaluator, root.z(), active_set)?;
        let count = root.z().len();
        let rank = echelon.rank;
        let mut lengths = vec![0.0; count];
        for (&variable, &length) in echelon.variables.iter().zip(&echelon.lengths) {
            lengths[variable] = or_one(length);
        }
        let mut inverse = matrix(rank, rank, |_, _| 0.0)?;
        let mut root = zeros(count, rank)?;
        invert_upper_triangular(inverse.as_mut(), echelon.triangle(), Par::Seq);
        for column in 0..rank {
            root[column * count..][..count]
                .copy_from_slice(&echelon.unscaled(inverse.col_as_slice(column)));
        }
        let flat = |column: usize| {
            let mut shares = echelon.null_shares(column);
            let length = norm(&shares);
            shares.iter_mut().for_each(|share| *share /= length);
            echelon.unscaled(&shares)
        };
        Ok(Self {
            inverse: Inverse::Root(root),
            rank,
            lengths,
            flats: (rank..echelon.variables.len()).map(flat).collect(),
        })
    }

    fn of_sparse(
        evaluator: &mut dyn Evaluator,
        sparse: &Arc<Sparse>,
        active_set: &ActiveSet,
    ) -> Result<Option<Self>, Halt> {
        let Some(factored) = sparse.balanced(evaluator, active_set)? else {
            return Ok(None);
        };
        let (units, flats) = (factored.units(), &factored.flats);
        let flat = factored.flat_shares()?.iter().sum::<f64>().round() as usize;
        let length = |&unit: &f64| if unit > 0.0 { unit.recip() } else { 0.0 };
        Ok(Some(Self {
            rank: (units.len() - active_set.held().len()).saturating_sub(flat),
            lengths: units.iter().map(length).collect(),
            flats: flats.iter().map(|flat| times(flat, units)).collect(),
            inverse: Inverse::Sparse(Arc::new(factored)),
        }))
    }

    /// The number of independent columns.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Whether each variable's error takes a solve of its own.
    pub fn is_sparse(&self) -> bool {
        matches!(self.inverse, Inverse::Sparse(_))
    }

    /// Whether J determines this variable.
    pub fn determines(&self, index: usize) -> bool {
        (self.flats.iter()).all(|flat| (flat[index] * self.lengths[index]).abs() <= UNMOVED)
    }

    /// √(g'(J'J)⁻¹g) for a quantity with the gradient g, or infinity if J does not determine it.
    /// Going through W keeps the digits that the covariance of correlated variables would cancel.
    pub fn deviation(&self, gradient: &[f64]) -> f64 {
        let scaled =
            |(slope, &length): (&f64, &f64)| if length > 0.0 { slope / length } else { 0.0 };
        let mut scaled: Vec<f64> = gradient.iter().zip(&self.lengths).map(scaled).collect();
        let steepness = norm(&scaled);
        if (self.flats.iter()).any(|flat| dot(flat, gradient).abs() > UNMOVED * steepness) {
            return f64::INFINITY;
        }
        match &self.inverse {
            Inverse::Root(root) => {
                let columns = root.chunks(gradient.len().max(1));
                norm(&columns.map(|it| dot(it, gradient)).collect::<Vec<_>>())
            }
            Inverse::Sparse(factored) => {
                scaled.iter_mut().for_each(|it| *it /= or_one(steepness));
                steepness * dot(&scaled, &factored.solve(&scaled, f64::EPSILON)).sqrt()
            }
        }
    }

    /// The root of each diagonal entry of a sparse inverse, for about the cost of its factorization. It
    /// is NaN for a variable that needs a solve of its own, and for all if the inverse is dense.
    pub fn sparse_deviations(&self) -> Vec<f64> {
        let diagonal = match &self.inverse {
            Inverse::Sparse(factored) => factored.inverse_diagonal().unwrap_or_default(),
            Inverse::Root(_) => Vec::new(),
        };
        let deviation = |(at, length): (usize, &f64)| {
            diagonal.get(at).map_or(f64::NAN, |it| it.sqrt() / length)
        };
        self.lengths.iter().enumerate().map(deviation).collect()
    }

    /// For these variables, the root of each diagonal entry of the inverse, and its entries scaled to a
    /// diagonal of ones. Apart, they stay in range whatever the units.
    pub fn deviations_and_correlations(&self, indices: &[usize]) -> Result<[Vec<f64>; 2], Error> {
        let count = indices.len();
        let mut correlations = zeros(indices.len(), indices.len())?;
        let mut product = MatMut::from_column_major_slice_mut(&mut correlations, count, count);
        let deviations = match &self.inverse {
            Inverse::Root(root) => {
                let root = MatRef::from_column_major_slice(root, self.lengths.len(), self.rank);
                let deviations: Vec<f64> =
                    indices.iter().map(|&it| root.row(it).norm_l2()).collect();
                let units = matrix(count, self.rank, |row, column| {
                    root[(indices[row], column)] / or_one(deviations[row])
                })?;
                matmul(
                    product,
                    Accum::Replace,
                    &units,
                    units.transpose(),
                    1.0,
                    Par::Seq,
                );
                deviations
            }
            Inverse::Sparse(factored) => {
                let mut roots = Vec::with_capacity(count);
                for (place, &index) in indices.iter().enumerate() {
                    let mut column = vec![0.0; self.lengths.len()];
                    if self.lengths[index] > 0.0 && self.determines(index) {
                        column[index] = 1.0;
                        column = factored.solve(&column, f64::EPSILON);
                    }
                    roots.push(column[index].sqrt());
                    for other in 0..=place {
                        let entry =
                            column[indices[other]] / or_one(roots[other]) / or_one(roots[place]);
                        (product[(other, place)], product[(place, other)]) = (entry, entry);
                    }
                }
                let pairs = roots.iter().zip(indices);
                pairs
                    .map(|(root, &it)| root / or_one(self.lengths[it]))
                    .collect()
            }
        };
        Ok([deviations, correlations])
    }
}

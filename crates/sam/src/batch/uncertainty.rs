//! How well a Jacobian determines its variables. It serves `curvet`'s fits, and is not public API.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Accum, MatMut, MatRef, Par};

use super::model::Root;
use crate::linalg::dense::matrix;
use crate::linalg::vector::{dot, norm, or_one};
use crate::linalg::zeros;
use crate::problem::bounds::{Bounds, Face};
use crate::problem::evaluator::{Calls, Metered};
use crate::status::Halt;
use crate::{Curvature, Error};

/// A slope along a flat direction, below this fraction of the whole, is rounding.
const UNMOVED: f64 = 1e-7;

/// (J'J)⁻¹ as W W', and the directions in which there is no inverse.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncertainty {
    /// The columns of W, one after another.
    root: Vec<f64>,
    rank: usize,
    /// The length of each variable's column of J, and 0 for one that is held.
    lengths: Vec<f64>,
    /// Each has unit length, with the variables measured in `lengths`.
    flats: Vec<Vec<f64>>,
}

impl Uncertainty {
    /// For the variables that are not `held`. `None` if the Jacobian is missing or not finite.
    pub fn at<P: Curvature<Scalar = f64>>(
        problem: &mut P,
        x: &[f64],
        held: &[usize],
    ) -> Result<Option<Self>, Error> {
        let mut evaluator = Metered::new(problem, Calls::OF_CURVATURE, Bounds::default());
        let (count, mut face) = (x.len(), Face::default());
        face.hold(held);
        let echelon = Root::at(&mut evaluator, x).and_then(|root| {
            root.map(|root| root.echelon(&mut evaluator, root.z(), &face))
                .transpose()
        });
        let echelon = match echelon {
            Ok(Some(echelon)) => echelon,
            Err(Halt::Failed(error)) => return Err(error),
            _ => return Ok(None),
        };
        let (rank, mut lengths) = (echelon.rank, vec![0.0; count]);
        for (&variable, &length) in echelon.variables.iter().zip(&echelon.lengths) {
            lengths[variable] = or_one(length);
        }
        let (mut inverse, mut root) = (matrix(rank, rank, |_, _| 0.0)?, zeros(count, rank)?);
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
        let flats = (rank..echelon.variables.len()).map(flat).collect();
        Ok(Some(Self {
            root,
            rank,
            lengths,
            flats,
        }))
    }

    /// The number of independent columns.
    pub fn rank(&self) -> usize {
        self.rank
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
        let steepness = norm(
            &gradient
                .iter()
                .zip(&self.lengths)
                .map(scaled)
                .collect::<Vec<_>>(),
        );
        if (self.flats.iter()).any(|flat| dot(flat, gradient).abs() > UNMOVED * steepness) {
            return f64::INFINITY;
        }
        let columns = self.root.chunks(gradient.len().max(1));
        norm(
            &columns
                .map(|column| dot(column, gradient))
                .collect::<Vec<_>>(),
        )
    }

    /// The root of each diagonal entry of W W', and W W' scaled to a diagonal of ones. Apart, they
    /// stay in range whatever the units.
    pub fn deviations_and_correlations(&self) -> Result<[Vec<f64>; 2], Error> {
        let count = self.lengths.len();
        let root = MatRef::from_column_major_slice(&self.root, count, self.rank);
        let deviations: Vec<f64> = root.row_iter().map(|row| row.norm_l2()).collect();
        let units = matrix(count, self.rank, |row, column| {
            root[(row, column)] / or_one(deviations[row])
        })?;
        let mut correlations = zeros(count, count)?;
        let product = MatMut::from_column_major_slice_mut(&mut correlations, count, count);
        matmul(
            product,
            Accum::Replace,
            &units,
            units.transpose(),
            1.0,
            Par::Seq,
        );
        Ok([deviations, correlations])
    }
}

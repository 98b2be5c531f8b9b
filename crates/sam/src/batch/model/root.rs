//! The model of a sum of squares, from the QR factorization of its Jacobian.

use faer::{Mat, MatRef};

use super::product;
use crate::forecast::{Flat, Forecast, Source};
use crate::linalg::dense::Clock;
use crate::linalg::echelon::Echelon;
use crate::linalg::flatness;
use crate::linalg::triangle::Triangle;
use crate::linalg::vector::{add_scaled, dot, or_one, scale};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::Evaluator;
use crate::status::Halt;

/// R and z = Q'r, where J = Q R.
pub(in crate::batch) struct Root {
    /// R, with z as one more column.
    pub(super) factor: Mat<f64>,
}

impl Root {
    /// `None` if the problem has no Jacobian, or it is not finite.
    pub fn at(evaluator: &mut dyn Evaluator, x: &[f64]) -> Result<Option<Self>, Halt> {
        let mut triangle = None;
        let has_rows = evaluator.jacobian(x, &mut |row, clock| {
            let triangle = match &mut triangle {
                Some(triangle) => triangle,
                None => triangle.insert(Triangle::new(x.len())?),
            };
            triangle.push(row.iter().copied(), clock)
        })?;
        if !has_rows {
            return Ok(None);
        }
        let triangle = triangle.map_or_else(|| Triangle::new(x.len()), Ok)?;
        let factor = triangle.finish(&mut || evaluator.check_clock())?;
        Ok(factor.is_all_finite().then_some(Self { factor }))
    }

    /// A root of a semidefinite matrix, with no residuals, by Cholesky's method with pivoting. `None` if
    /// the matrix has a clearly negative eigenvalue.
    pub fn of_symmetric(mut matrix: Mat<f64>, clock: &mut Clock) -> Result<Option<Self>, Halt> {
        /// What is left of a diagonal entry is nothing within the first share of it, and negative past the second.
        const LEFT: [f64; 2] = [1e-13, -1e-6];
        let count = matrix.nrows();
        let sizes: Vec<f64> = (0..count)
            .map(|at| or_one(matrix[(at, at)].abs()))
            .collect();
        let mut triangle = Triangle::new(count)?;
        loop {
            let share = |at: usize| matrix[(at, at)] / sizes[at];
            let pivot = (0..count).max_by(|&a, &b| share(a).total_cmp(&share(b)));
            let Some(pivot) = pivot.filter(|&at| share(at) > LEFT[0]) else {
                let is_semidefinite = (0..count).all(|at| share(at) >= LEFT[1]);
                let factor = triangle.finish(clock)?;
                return Ok(is_semidefinite.then_some(Self { factor }));
            };
            let mut row = matrix.col_as_slice(pivot).to_vec();
            scale(&mut row, matrix[(pivot, pivot)].sqrt().recip());
            for at in (0..count).filter(|&at| row[at] != 0.0) {
                add_scaled(matrix.col_as_slice_mut(at), -row[at], &row);
            }
            (0..count).for_each(|at| (matrix[(at, pivot)], matrix[(pivot, at)]) = (0.0, 0.0));
            triangle.push(row.into_iter().chain([0.0]), clock)?;
        }
    }

    pub fn triangle(&self) -> MatRef<'_, f64> {
        self.factor.get(.., ..self.factor.nrows())
    }

    pub fn z(&self) -> &[f64] {
        self.factor.col_as_slice(self.factor.nrows())
    }

    /// R'R times a step.
    pub(super) fn bend(&self, step: &[f64]) -> Vec<f64> {
        let image = product(&self.factor, step);
        (0..step.len())
            .map(|column| dot(self.factor.col_as_slice(column), &image))
            .collect()
    }

    /// The free variables' columns in echelon form, beside this z.
    pub fn echelon(
        &self,
        evaluator: &mut dyn Evaluator,
        z: &[f64],
        active_set: &ActiveSet,
    ) -> Result<Echelon, Halt> {
        let free = active_set.free(z.len());
        let flatness = flatness(evaluator.epsilon());
        Echelon::new(self.triangle(), z, &free, flatness, &mut || {
            evaluator.check_clock()
        })
    }

    pub fn forecast(
        &self,
        evaluator: &mut dyn Evaluator,
        active_set: &ActiveSet,
    ) -> Result<Forecast, Halt> {
        let echelon = self.echelon(evaluator, self.z(), active_set)?;
        let (step, fall) = echelon.best_step();
        let mut scales = vec![0.0; step.len()];
        for (&variable, &length) in echelon.variables.iter().zip(&echelon.lengths) {
            scales[variable] = length;
        }
        let flat = |column: usize| {
            let [left, z] = echelon.remainders(column);
            Flat {
                variable: echelon.variables[column],
                direction: echelon.unscaled(&echelon.null_shares(column)),
                slope: dot(left, z),
                curvature: dot(left, left),
            }
        };
        Ok(Forecast {
            source: Source::Jacobian,
            bend: self.bend(&step),
            flats: (echelon.rank..echelon.variables.len()).map(flat).collect(),
            dip: None,
            step,
            fall,
            scales,
        })
    }
}

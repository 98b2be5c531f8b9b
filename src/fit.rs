//! Nonlinear least squares with the uncertainty of its result.

use std::fmt;

use dual::{Function, Var, VectorFunction};
use faer::Mat;
use sam::{LevenbergMarquardt, minimize};

use crate::Error;

/// Finds the parameters that minimize the sum of the squared `residuals`, by Levenberg-Marquardt.
///
/// The covariance is s² (J'J)⁻¹, where s² is that sum over the degrees of freedom. It assumes
/// independent errors of one size, so divide each residual by its error if they differ.
///
/// ```
/// let samples = [(0.0, 2.1), (1.0, 1.2), (2.0, 0.75), (3.0, 0.44)];
/// let decay = curvet::fit(
///     |b| samples.iter().map(|(t, y)| b[0] * (-b[1] * t).exp() - y).collect(),
///     &[1.0, 1.0],
/// )?;
/// assert!((decay.parameters()[1] - 0.52).abs() < 2.0 * decay.standard_errors()[1]);
/// # Ok::<(), curvet::Error>(())
/// ```
///
/// # Errors
/// [`Error::NotConverged`], more than 10,000 parameters, or what the closure ran into.
pub fn fit(
    residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
    start: &[f64],
) -> Result<Fit, Error> {
    let mut cost = Function::least_squares(&residuals);
    let solution = minimize(
        &mut cost.gauss_newton()?,
        start,
        LevenbergMarquardt::default(),
    )?;
    if !solution.converged() {
        return Err(Error::NotConverged(Box::new(solution)));
    }
    let (parameters, mut function) = (solution.x().to_vec(), VectorFunction::new(&residuals));
    let (rows, jacobian) = (
        function.value(&parameters)?.len(),
        function.jacobian(&parameters)?,
    );
    let (inverse, rank) = inverse_normal_matrix(&jacobian, rows, start.len());
    let (sum_of_squares, degrees_of_freedom) = (2.0 * solution.value(), rows - rank);
    let scaled = |entry: f64| {
        if degrees_of_freedom > 0 && entry.is_finite() {
            entry * sum_of_squares / degrees_of_freedom as f64
        } else {
            f64::INFINITY
        }
    };
    let covariance: Vec<f64> = inverse.into_iter().map(scaled).collect();
    let standard_errors = covariance
        .iter()
        .step_by(start.len() + 1)
        .map(|variance| variance.sqrt())
        .collect();
    Ok(Fit {
        parameters,
        standard_errors,
        covariance,
        sum_of_squares,
        degrees_of_freedom,
    })
}

/// (J'J)⁻¹ and the rank of J, from the singular values of J with unit columns. Forming J'J would
/// lose twice the digits. Entries of parameters that J does not determine are infinite.
fn inverse_normal_matrix(jacobian: &[f64], rows: usize, columns: usize) -> (Vec<f64>, usize) {
    // Zero rows below a wide matrix make the factorization show its whole null space.
    let mut matrix = Mat::from_fn(rows.max(columns), columns, |row, column| {
        jacobian.get(row * columns + column).copied().unwrap_or(0.0)
    });
    let scales: Vec<f64> = matrix
        .col_iter()
        .map(|column| column.norm_l2().max(f64::MIN_POSITIVE))
        .collect();
    for (column, scale) in matrix.col_iter_mut().zip(&scales) {
        column.iter_mut().for_each(|entry| *entry /= scale);
    }
    let Some(Ok(svd)) = (columns > 0 && matrix.is_all_finite()).then(|| matrix.thin_svd()) else {
        return (vec![f64::INFINITY; columns * columns], 0);
    };
    let (singular, vectors) = (svd.S().column_vector(), svd.V());
    let rank = singular
        .iter()
        .filter(|&&value| value > 1e3 * f64::EPSILON * singular[0])
        .count();
    let is_determined: Vec<bool> = vectors
        .row_iter()
        .map(|row| row.subcols(rank, columns - rank).norm_l2() < 1e-7)
        .collect();
    let root = Mat::from_fn(columns, rank, |row, column| {
        vectors[(row, column)] / singular[column] / scales[row]
    });
    let inverse = &root * root.transpose();
    let entry = |row: usize, column: usize| {
        if is_determined[row] && is_determined[column] {
            inverse[(row, column)]
        } else {
            f64::INFINITY
        }
    };
    (
        (0..columns * columns)
            .map(|index| entry(index / columns, index % columns))
            .collect(),
        rank,
    )
}

/// The result of [`fit`]. It prints as a line for each parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    parameters: Vec<f64>,
    standard_errors: Vec<f64>,
    covariance: Vec<f64>,
    sum_of_squares: f64,
    degrees_of_freedom: usize,
}

impl Fit {
    /// The best parameters.
    #[must_use]
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// The standard error of each parameter. It is infinite for one that the residuals do not
    /// determine, and for all if there is no degree of freedom.
    #[must_use]
    pub fn standard_errors(&self) -> &[f64] {
        &self.standard_errors
    }

    /// The covariance of the parameters, row by row. It is infinite where a standard error is.
    #[must_use]
    pub fn covariance(&self) -> &[f64] {
        &self.covariance
    }

    /// The sum of the squared residuals.
    #[must_use]
    pub fn sum_of_squares(&self) -> f64 {
        self.sum_of_squares
    }

    /// The number of residuals, less the number of independent parameters.
    #[must_use]
    pub fn degrees_of_freedom(&self) -> usize {
        self.degrees_of_freedom
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (value, error)) in self
            .parameters
            .iter()
            .zip(&self.standard_errors)
            .enumerate()
        {
            writeln!(f, "b[{index}] = {value:.6e} ± {error:.1e}")?;
        }
        write!(
            f,
            "sum of squares {:.6e} on {} degrees of freedom",
            self.sum_of_squares, self.degrees_of_freedom
        )
    }
}

//! The parameters of a fit, and what can be said of their errors.

use std::sync::OnceLock;

use dual::{Function, Matrix, Var, VectorFunction};
use sam::{Solution, Uncertainty};

use super::problem::Problem;
use super::quantile;
use super::settings::{ParameterSettings, detached};
use crate::Error;

/// Their covariance takes 800 MB.
const MOST_COVARYING: usize = 10_000;

/// The result of a [`fit`](crate::fit). It prints as a line for each parameter, or for the first 20
/// of a large sparse fit.
///
/// Its errors come from the model's Jacobian at the best point, or a likelihood's Hessian. They take no notice
/// of bounds, so for a parameter [at one](Self::at_bounds) they say only how well the data alone
/// would place it.
///
/// A large sparse fit works out its errors only when they are asked for. All the standard errors cost a
/// few factorizations, and each parameter of a [covariance](Self::covariance_of) one sparse solve.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    parameters: Vec<f64>,
    settings: ParameterSettings,
    standard_errors: Remembered<Vec<f64>>,
    covariance: Remembered<Matrix>,
    sum_of_squares: f64,
    degrees_of_freedom: usize,
    /// `None` if the Jacobian is not finite.
    uncertainty: Option<Uncertainty>,
    /// The standard deviation of a residual as the optimizer saw it, after any known error.
    scatter: f64,
    source: ErrorSource,
}

/// Where the size of the errors comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ErrorSource {
    Scatter,
    KnownErrors,
    /// If it `holds_bounds`, the parameters on a bound have been left out of the Hessian.
    Likelihood {
        holds_bounds: bool,
    },
}

/// Numbers that follow from the rest of a fit, so it is no matter whether they are known yet.
#[derive(Clone, Debug, Default)]
struct Remembered<T>(OnceLock<T>);

impl<T> PartialEq for Remembered<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// An estimate, and the range that holds the true value with some probability.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Interval {
    /// The best value.
    pub estimate: f64,
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

impl Interval {
    fn around(estimate: f64, deviation: f64, factor: f64) -> Self {
        let margin = if deviation == 0.0 {
            0.0
        } else {
            factor * deviation
        };
        Self {
            estimate,
            lower: estimate - margin,
            upper: estimate + margin,
        }
    }
}

impl Fit {
    pub(super) fn of_residuals(
        solution: &Solution,
        problem: &mut Problem,
        settings: ParameterSettings,
    ) -> Result<Self, Error> {
        let residuals = problem.residuals(solution.x())?;
        let uncertainty = problem.uncertainty(solution.x(), &settings.fixed())?;
        let (weights, rank) = (
            &problem.weights,
            uncertainty.as_ref().map_or(0, Uncertainty::rank),
        );
        let degrees_of_freedom = residuals.len().saturating_sub(rank);
        let (source, scatter) = match degrees_of_freedom {
            _ if weights.has_known_errors() => (ErrorSource::KnownErrors, weights.unit().recip()),
            0 => (ErrorSource::Scatter, f64::INFINITY),
            _ => (ErrorSource::Scatter, weights.scatter(&residuals, rank)),
        };
        let sum_of_squares = 2.0 * solution.value() * weights.unit() * weights.unit();
        Self {
            sum_of_squares,
            degrees_of_freedom,
            scatter,
            ..Self::new(solution, settings, uncertainty, source)
        }
        .completed()
    }

    /// `function` is minus the log likelihood.
    pub(super) fn of_a_likelihood(
        solution: &Solution,
        function: &mut Function,
        settings: ParameterSettings,
    ) -> Result<Self, Error> {
        let (x, mut holds_bounds) = (solution.x(), false);
        let mut uncertainty = Uncertainty::of_hessian(function, solution, &settings.fixed())?;
        if uncertainty.is_none() {
            // The likelihood need not be concave across a bound that holds its maximum.
            let held = Vec::from_iter((0..x.len()).filter(|&at| settings.is_at_bound(at, x[at])));
            (uncertainty, holds_bounds) =
                (Uncertainty::of_hessian(function, solution, &held)?, true);
        }
        if uncertainty.is_none() {
            let cause = "the likelihood does not curve down where the search ended, as at a pole where a \
                width shrinks to nothing. Bound the parameters away from it";
            return Err(Error::NotConverged(Box::new(
                solution.clone().with_diagnosis(cause.into()),
            )));
        }
        Self::new(
            solution,
            settings,
            uncertainty,
            ErrorSource::Likelihood { holds_bounds },
        )
        .completed()
    }

    fn new(
        solution: &Solution,
        settings: ParameterSettings,
        uncertainty: Option<Uncertainty>,
        source: ErrorSource,
    ) -> Self {
        Self {
            parameters: solution.x().to_vec(),
            settings,
            standard_errors: Remembered::default(),
            covariance: Remembered::default(),
            sum_of_squares: 2.0 * solution.value(),
            degrees_of_freedom: 0,
            uncertainty,
            scatter: 1.0,
            source,
        }
    }

    fn completed(self) -> Result<Self, Error> {
        if !self.is_lazy() {
            let (errors, covariance) =
                self.errors_and_covariance(&Vec::from_iter(0..self.parameters.len()))?;
            self.standard_errors.0.get_or_init(|| errors);
            self.covariance.0.get_or_init(|| covariance);
        }
        Ok(self)
    }

    pub(super) fn is_lazy(&self) -> bool {
        (self.uncertainty.as_ref()).is_none_or(Uncertainty::is_sparse)
    }

    fn errors_and_covariance(&self, indices: &[usize]) -> Result<(Vec<f64>, Matrix), Error> {
        let count = indices.len();
        if count > MOST_COVARYING {
            return Err(Error::Fitting(format!(
                "a covariance can be of at most {MOST_COVARYING} parameters, not {count}: ask for a part with `covariance_of`"
            )));
        }
        let [mut errors, mut matrix] = match &self.uncertainty {
            Some(uncertainty) => uncertainty.deviations_and_correlations(indices)?,
            None => [vec![0.0; count], vec![0.0; count * count]],
        };
        let is_fixed = |place: usize| self.settings.is_fixed(indices[place]);
        for (place, error) in errors.iter_mut().enumerate() {
            *error = match self.is_undetermined(indices[place]) {
                _ if is_fixed(place) => 0.0,
                true => f64::INFINITY,
                false => self.scatter * *error,
            };
        }
        for (index, entry) in matrix.iter_mut().enumerate() {
            let row = index / count;
            let column = index % count;
            *entry = match errors[row] * errors[column] {
                _ if is_fixed(row) || is_fixed(column) => 0.0,
                product if product.is_finite() => product * *entry,
                _ => f64::INFINITY,
            };
        }
        Ok((errors, Matrix::new(count, count, matrix)))
    }

    pub(super) fn is_fixed(&self, index: usize) -> bool {
        self.settings.is_fixed(index)
    }

    pub(super) fn is_undetermined(&self, index: usize) -> bool {
        let is_determined = (self.uncertainty.as_ref()).is_some_and(|it| it.determines(index));
        !self.settings.is_fixed(index) && (!is_determined || self.is_held_at_bound(index))
    }

    fn is_held_at_bound(&self, index: usize) -> bool {
        self.source == ErrorSource::Likelihood { holds_bounds: true } && self.is_at_bound(index)
    }

    pub(super) fn is_at_bound(&self, index: usize) -> bool {
        !self.settings.is_fixed(index) && self.settings.is_at_bound(index, self.parameters[index])
    }

    /// The best parameters.
    #[must_use]
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// The name of each parameter.
    #[must_use]
    pub fn names(&self) -> &[String] {
        &self.settings.names
    }

    /// Where the parameter of this name stands.
    #[must_use]
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.names().iter().position(|known| known == name)
    }

    /// The standard error of each parameter. It is 0 for a fixed one. It is infinite for one that
    /// the residuals do not determine, and for all if there is no degree of freedom to estimate the
    /// scatter from.
    #[must_use]
    pub fn standard_errors(&self) -> &[f64] {
        self.standard_errors.0.get_or_init(|| {
            let deviations = self
                .uncertainty
                .as_ref()
                .map(Uncertainty::sparse_deviations);
            let error = |index: usize| match deviations.as_ref().map(|all| all[index]) {
                _ if self.settings.is_fixed(index) => 0.0,
                _ if self.is_undetermined(index) => f64::INFINITY,
                Some(deviation) if deviation.is_finite() => self.scatter * deviation,
                _ => self.standard_error(index),
            };
            (0..self.parameters.len()).map(error).collect()
        })
    }

    /// One of the [`standard_errors`](Self::standard_errors).
    ///
    /// # Panics
    /// If there is no such parameter.
    #[must_use]
    pub fn standard_error(&self, index: usize) -> f64 {
        let own = || {
            self.errors_and_covariance(&[index])
                .expect("one number fits in memory")
                .0[0]
        };
        (self.standard_errors.0.get()).map_or_else(own, |errors| errors[index])
    }

    /// The covariance of the parameters, row by row. It is infinite where a standard error is.
    ///
    /// # Errors
    /// [`Error::Fitting`] with more than 10,000 parameters.
    pub fn covariance(&self) -> Result<&Matrix, Error> {
        if let Some(known) = self.covariance.0.get() {
            return Ok(known);
        }
        let whole = self.covariance_of(&Vec::from_iter(0..self.parameters.len()))?;
        Ok(self.covariance.0.get_or_init(|| whole))
    }

    /// The part of the [`covariance`](Self::covariance) for the parameters at these indices.
    ///
    /// # Errors
    /// [`Error::Fitting`] if there is no such parameter, or more than 10,000 are asked for.
    pub fn covariance_of(&self, indices: &[usize]) -> Result<Matrix, Error> {
        let count = self.parameters.len();
        if let Some(index) = indices.iter().find(|&&index| index >= count) {
            return Err(Error::Fitting(format!(
                "parameter {index} was asked for, but the fit has {count}"
            )));
        }
        self.errors_and_covariance(indices)
            .map(|(_, matrix)| matrix)
    }

    /// The correlations of the parameters, row by row. They are NaN where a standard error is zero
    /// or infinite.
    ///
    /// # Errors
    /// [`Error::Fitting`] with more than 10,000 parameters.
    pub fn correlations(&self) -> Result<Matrix, Error> {
        let (covariance, errors) = (self.covariance()?, self.standard_errors());
        let count = errors.len();
        let correlation = |(index, entry): (usize, &f64)| {
            (entry / errors[index / count] / errors[index % count]).clamp(-1.0, 1.0)
        };
        Ok(Matrix::new(
            count,
            count,
            covariance.iter().enumerate().map(correlation).collect(),
        ))
    }

    /// The sum of the squared residuals, each over its measurement error if it has one. Under a
    /// [robust loss](crate::RobustLoss) it is the sum of their costs, and for a likelihood minus
    /// twice its logarithm.
    #[must_use]
    pub fn sum_of_squares(&self) -> f64 {
        self.sum_of_squares
    }

    /// The greatest log likelihood, if that is what was fitted.
    #[must_use]
    pub fn log_likelihood(&self) -> Option<f64> {
        matches!(self.source, ErrorSource::Likelihood { .. }).then_some(-0.5 * self.sum_of_squares)
    }

    /// The number of residuals, less the number of independent parameters that are not fixed. It is 0
    /// for a likelihood, whose samples are not counted.
    #[must_use]
    pub fn degrees_of_freedom(&self) -> usize {
        self.degrees_of_freedom
    }

    /// The indices of the parameters that ended on a bound, other than fixed ones.
    #[must_use]
    pub fn at_bounds(&self) -> Vec<usize> {
        (0..self.parameters.len())
            .filter(|&index| self.is_at_bound(index))
            .collect()
    }

    /// The indices of the parameters that can change, alone or together, without changing the
    /// residuals. Their values mean nothing.
    #[must_use]
    pub fn undetermined(&self) -> Vec<usize> {
        (0..self.parameters.len())
            .filter(|&index| self.is_undetermined(index))
            .collect()
    }

    /// For each parameter, the interval at a `level` such as 0.95, cut off at its bounds.
    ///
    /// It uses Student's t, or the normal distribution for known errors or a likelihood.
    ///
    /// # Errors
    /// [`Error::Fitting`] unless the level is between 0 and 1.
    pub fn confidence_intervals(&self, level: f64) -> Result<Vec<Interval>, Error> {
        let factor = self.quantile(level)?;
        let interval = |index: usize| {
            let mut interval = Interval::around(
                self.parameters[index],
                self.standard_errors()[index],
                factor,
            );
            interval.lower = interval.lower.max(self.settings.lower[index]);
            interval.upper = interval.upper.min(self.settings.upper[index]);
            interval
        };
        Ok((0..self.parameters.len()).map(interval).collect())
    }

    /// The confidence interval of each number that `predictions` computes from the parameters, such
    /// as the curve at many places. It is about the true curve, not about new samples' scatter.
    ///
    /// ```
    /// let samples = [(0.0, 0.1), (1.0, 0.9), (2.0, 2.1), (3.0, 2.9)];
    /// let line = curvet::fit(|b| samples.iter().map(|(x, y)| b[0] + b[1] * x - y).collect(), &[0.0; 2])?;
    /// let band = line.band(0.95, |b| [1.5, 10.0].map(|x| b[0] + b[1] * x).to_vec())?;
    /// assert!(band[0].upper - band[0].lower < band[1].upper - band[1].lower);
    /// # Ok::<(), curvet::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Fitting`] unless the level is between 0 and 1, or what the closure ran into.
    pub fn band(
        &self,
        level: f64,
        predictions: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
    ) -> Result<Vec<Interval>, Error> {
        let factor = self.quantile(level)?;
        let count = self.parameters.len();
        let mut band = Vec::new();
        let fixed = self.settings.fixed();
        let mut function = VectorFunction::new(|b| predictions(&detached(b, &fixed)));
        function.jacobian_rows(&self.parameters, &mut |estimates, rows| {
            for (index, &estimate) in estimates.iter().enumerate() {
                let deviation = self.deviation(&rows[index * count..][..count]);
                band.push(Interval::around(estimate, deviation, factor));
            }
            std::ops::ControlFlow::Continue(())
        })?;
        Ok(band)
    }

    /// The standard error of a quantity with this gradient.
    fn deviation(&self, gradient: &[f64]) -> f64 {
        match self
            .uncertainty
            .as_ref()
            .map(|uncertainty| uncertainty.deviation(gradient))
        {
            _ if (0..gradient.len()).any(|at| gradient[at] != 0.0 && self.is_held_at_bound(at)) => {
                f64::INFINITY
            }
            Some(0.0) => 0.0,
            Some(f64::INFINITY) | None => f64::INFINITY,
            Some(deviation) => self.scatter * deviation,
        }
    }

    /// How many standard errors to either side hold this probability.
    fn quantile(&self, level: f64) -> Result<f64, Error> {
        if !(level > 0.0 && level < 1.0) {
            return Err(Error::Fitting(format!(
                "the confidence level is {level}, but it must be between 0 and 1, such as 0.95"
            )));
        }
        let freedom = (self.source == ErrorSource::Scatter).then_some(self.degrees_of_freedom);
        Ok(quantile::two_sided(level, freedom))
    }
}

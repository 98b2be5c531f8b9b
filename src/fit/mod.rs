//! Nonlinear least squares with the uncertainty of its result.

mod diagnosis;
mod loss;
mod problem;
mod quantile;
mod result;
mod settings;
mod text;
mod weights;

use std::ops::ControlFlow;

use dual::{Function, Var};
use sam::{Curvature, LevenbergMarquardt, Minimizer, RunSettings, Solution};

use self::diagnosis::Travel;
pub use self::loss::RobustLoss;
use self::problem::Problem;
pub use self::result::{Fit, Interval};
use self::settings::ParameterSettings;
use self::weights::Weights;
use crate::{Error, advice};

/// Finds the parameters that minimize the sum of the squared `residuals`, by Levenberg-Marquardt.
/// It is a [`Fitter`] at its defaults.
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
/// [`Error::NotConverged`], a dense fit of more than 10,000 parameters, one that needs more memory than
/// there is, or what the closure ran into.
pub fn fit(
    residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
    start: &[f64],
) -> Result<Fit, Error> {
    Fitter::default().fit(residuals, start)
}

/// The settings of a curve [`fit`].
///
/// ```
/// use curvet::prelude::*;
///
/// let samples = [(0.0, 2.0), (1.0, 1.2), (2.0, 0.75), (3.0, 5.0), (4.0, 0.27), (5.0, 0.16)];
/// let decay = Fitter::default()
///     .names(&["height", "rate"])
///     .bounds(&[0.0, 0.0], &[f64::INFINITY, 10.0])
///     .measurement_errors(&[0.02; 6])
///     .loss(RobustLoss::Cauchy(2.0))
///     .fit(|b| samples.iter().map(|(t, y)| b[0] * (-b[1] * t).exp() - y).collect(), &[1.0, 1.0])?;
/// assert!((decay.parameters()[1] - 0.5).abs() < 0.01);
/// # Ok::<(), curvet::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Fitter<'a> {
    settings: RunSettings<'a>,
    bounds: Option<[Vec<f64>; 2]>,
    fixed: Vec<usize>,
    names: Option<Vec<String>>,
    errors: Option<Vec<f64>>,
    loss: Option<RobustLoss>,
    block_size: Option<usize>,
}

impl<'a> Fitter<'a> {
    /// Keeps each parameter between its limits, as [`Minimizer::bounds`] does.
    pub fn bounds(mut self, lower: &[f64], upper: &[f64]) -> Self {
        self.bounds = Some([lower.to_vec(), upper.to_vec()]);
        self
    }

    /// Holds the parameters at these indices at their starting values. They have no error, and use
    /// up no degree of freedom.
    pub fn fixed(mut self, indices: &[usize]) -> Self {
        self.fixed = indices.to_vec();
        self
    }

    /// Names the parameters in the result and in errors. The default is `b[0]`, `b[1]` and so on.
    pub fn names(mut self, names: &[impl AsRef<str>]) -> Self {
        self.names = Some(names.iter().map(|name| name.as_ref().into()).collect());
        self
    }

    /// Gives the known standard deviation of each residual, which is then divided by it.
    ///
    /// The covariance becomes (J'J)⁻¹, whatever the scatter about the curve, as with SciPy's
    /// `absolute_sigma`. For weights that are only relative, divide in the closure instead.
    pub fn measurement_errors(mut self, errors: &[f64]) -> Self {
        self.errors = Some(errors.to_vec());
        self
    }

    /// Gives outliers less weight than their squares would.
    pub fn loss(mut self, loss: RobustLoss) -> Self {
        self.loss = Some(loss);
        self
    }

    /// Applies the [`loss`](Self::loss) to the length of each `size` residuals in a row, such as the
    /// three of a pose or the two of a pixel, and not to each alone.
    pub fn block_size(mut self, size: usize) -> Self {
        self.block_size = Some(size);
        self
    }

    sam::run_settings! {
        /// Sets the relative accuracy wanted in the parameters, as [`Minimizer::tolerance`] does.
        settings: 'a, f64
    }

    /// Fits the parameters, from `start`. An observer sees half the sum of squares as the value.
    ///
    /// # Errors
    /// As for [`fit`], or a setting that is out of range or of the wrong length.
    pub fn fit(
        self,
        residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
        start: &[f64],
    ) -> Result<Fit, Error> {
        self.prepare(residuals).fit(start)
    }

    /// Keeps the tape of the residuals, and all that is worked out from it, for many fits of one model.
    ///
    /// ```
    /// use curvet::prelude::*;
    ///
    /// let samples = Data::new(&[1.0, 3.0]);
    /// let mut mean = Fitter::default().prepare(|b| samples.get().iter().map(|y| b[0] - y).collect());
    /// assert!((mean.fit(&[0.0])?.parameters()[0] - 2.0).abs() < 1e-12);
    /// samples.set(&[4.0, 8.0]);
    /// assert!((mean.fit(&[0.0])?.parameters()[0] - 6.0).abs() < 1e-12);
    /// # Ok::<(), curvet::Error>(())
    /// ```
    pub fn prepare(
        mut self,
        residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a,
    ) -> PreparedFit<'a> {
        let weights = Weights::new(self.errors.take(), self.loss, self.block_size.unwrap_or(1));
        PreparedFit {
            problem: Problem::new(self.with_fixed_detached(residuals), weights),
            fitter: self,
        }
    }

    /// Finds the parameters at which `log_likelihood` is greatest, from `start`.
    ///
    /// Their covariance is the inverse of its exact Hessian there, with the sign changed, and intervals go
    /// by the normal distribution. An observer sees minus the log likelihood as the value.
    ///
    /// ```
    /// // The rate of a Poisson distribution.
    /// let counts = [3.0, 5.0, 4.0, 4.0];
    /// let rate = curvet::Fitter::default()
    ///     .maximum_likelihood(|p| counts.iter().map(|k| k * p[0].ln() - p[0]).sum(), &[1.0])?;
    /// assert!((rate.parameters()[0] - 4.0).abs() < 1e-9 && (rate.standard_error(0) - 1.0).abs() < 1e-9);
    /// # Ok::<(), curvet::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), or a setting that applies only to residuals.
    pub fn maximum_likelihood(
        mut self,
        log_likelihood: impl Fn(&[Var]) -> Var + Send + Sync,
        start: &[f64],
    ) -> Result<Fit, Error> {
        let unfitting = [
            ("measurement_errors", self.errors.is_some()),
            ("loss", self.loss.is_some()),
            ("block_size", self.block_size.is_some()),
        ];
        if let Some((name, _)) = unfitting.iter().find(|it| it.1) {
            return Err(Error::Fitting(format!(
                "`{name}` applies to residuals, and a likelihood has none: write it into the closure"
            )));
        }
        let parameters = self.parameters(start)?;
        let mut function = Function::new(self.with_fixed_detached(move |b| -log_likelihood(b)));
        let (solution, travel) = self.search(&mut function, &parameters, start, 1.0)?;
        function.expect_within(Some([&parameters.lower, &parameters.upper]));
        let cause = if solution.converged() {
            diagnosis::of_an_endless_rise(&solution, &mut function, &parameters, &travel)
        } else {
            let has_budget = self.settings.has_budget();
            Some(diagnosis::of_a_likelihood(
                &solution,
                &function,
                &parameters,
                &travel,
                has_budget,
            ))
        };
        if let Some(cause) = cause {
            return Err(Error::NotConverged(Box::new(
                solution.with_diagnosis(cause),
            )));
        }
        Fit::of_a_likelihood(&solution, &mut function, parameters)
    }

    /// Minimizes a problem whose values are in units of the square of `unit`.
    fn search<'s>(
        &mut self,
        problem: &mut impl Curvature<Scalar = f64>,
        parameters: &ParameterSettings,
        start: &'s [f64],
        unit: f64,
    ) -> Result<(Solution, Travel<'s>), Error> {
        let (mut observer, mut travel) = (self.settings.observer.take(), Travel::from(start));
        let settings = self.settings.observed_by(Some(Box::new(|iterate| {
            travel.note(iterate);
            let Some(observer) = &mut observer else {
                return ControlFlow::Continue(());
            };
            let gradient: Vec<f64> = iterate.gradient.iter().map(|it| it * unit * unit).collect();
            let mut iterate = iterate;
            (iterate.value, iterate.gradient) = (iterate.value * unit * unit, &gradient);
            observer(iterate)
        })));
        let minimizer =
            Minimizer::with_settings(settings).bounds(&parameters.lower, &parameters.upper);
        let solution = minimizer.minimize(problem, start, LevenbergMarquardt::default());
        self.settings.observer = observer;
        Ok((solution.map_err(advice::of_a_run)?, travel))
    }
}

/// A model with its settings, from [`Fitter::prepare`]. Whatever changes between its fits belongs in a
/// [`Data`](dual::Data).
#[derive(Debug)]
#[must_use]
pub struct PreparedFit<'a> {
    fitter: Fitter<'a>,
    problem: Problem<'a>,
}

impl PreparedFit<'_> {
    /// Fits the parameters from `start`, as [`Fitter::fit`] does.
    pub fn fit(&mut self, start: &[f64]) -> Result<Fit, Error> {
        let Self { fitter, problem } = self;
        let parameters = fitter.parameters(start)?;
        let unit = problem.begin(start, [&parameters.lower, &parameters.upper])?;
        let (solution, travel) = fitter.search(problem, &parameters, start, unit)?;
        if !solution.converged() {
            let cause = diagnosis::of(
                &solution,
                problem,
                &parameters,
                &travel,
                fitter.settings.has_budget(),
            );
            return Err(Error::NotConverged(Box::new(
                solution.with_diagnosis(cause),
            )));
        }
        Fit::of_residuals(&solution, problem, parameters)
    }
}

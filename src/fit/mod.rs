//! Nonlinear least squares with the uncertainty of its result.

mod diagnosis;
mod loss;
mod problem;
mod quantile;
mod result;

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use dual::Var;
use sam::{Bounds, Iterate, LevenbergMarquardt, Minimizer, Objective};

pub use self::loss::RobustLoss;
use self::problem::Problem;
pub use self::result::{Fit, Interval};
use crate::Error;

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
    minimizer: Minimizer<'a>,
    observer: Option<Observer<'a>>,
    bounds: Option<[Vec<f64>; 2]>,
    fixed: Vec<usize>,
    names: Option<Vec<String>>,
    errors: Option<Vec<f64>>,
    loss: Option<RobustLoss>,
    has_budget: bool,
}

struct Observer<'a>(Box<dyn FnMut(Iterate<'_>) -> ControlFlow<()> + 'a>);

impl fmt::Debug for Observer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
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

    /// Sets the relative accuracy wanted in the parameters, as [`Minimizer::tolerance`] does.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.minimizer = self.minimizer.tolerance(tolerance);
        self
    }

    /// Limits the steps.
    pub fn max_iterations(self, iterations: u64) -> Self {
        self.budget(|minimizer| minimizer.max_iterations(iterations))
    }

    /// Limits the evaluations of the residuals.
    pub fn max_evaluations(self, evaluations: u64) -> Self {
        self.budget(|minimizer| minimizer.max_evaluations(evaluations))
    }

    /// Limits the time of the search. The covariance then takes about one more step's worth.
    pub fn max_time(self, time: Duration) -> Self {
        self.budget(|minimizer| minimizer.max_time(time))
    }

    fn budget(mut self, limit: impl FnOnce(Minimizer<'a>) -> Minimizer<'a>) -> Self {
        (self.minimizer, self.has_budget) = (limit(self.minimizer), true);
        self
    }

    /// Calls `observer` at the start and after every step, with half the sum of squares as the value.
    /// `Break` ends the fit with [`Error::NotConverged`], which holds the last point.
    pub fn observer(mut self, observer: impl FnMut(Iterate<'_>) -> ControlFlow<()> + 'a) -> Self {
        self.observer = Some(Observer(Box::new(observer)));
        self
    }

    /// Fits the parameters, from `start`.
    ///
    /// # Errors
    /// As for [`fit`], or a setting that is out of range or of the wrong length.
    pub fn fit(
        self,
        residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
        start: &[f64],
    ) -> Result<Fit, Error> {
        let parameters = self.parameters(start)?;
        let held = parameters.clone();
        let residuals = move |b: &[Var]| residuals(&held.detach_fixed(b));
        let mut problem = Problem::new(residuals, self.errors, self.loss)?;
        let (lower, upper) = (&parameters.lower, &parameters.upper);
        let first: Vec<f64> = (0..start.len())
            .map(|at| start[at].clamp(lower[at], upper[at]))
            .collect();
        problem.expect_within(Some([lower, upper]));
        let unit = if first.iter().all(|it| it.is_finite()) {
            problem.choose_unit(&first)?
        } else {
            1.0
        };
        let (mut observer, mut travel) = (self.observer, diagnosis::Travel::from(start));
        let minimizer = self.minimizer.bounds(lower, upper).observer(|iterate| {
            travel.note(iterate);
            let Some(Observer(observer)) = &mut observer else {
                return ControlFlow::Continue(());
            };
            let gradient: Vec<f64> = iterate.gradient.iter().map(|it| it * unit * unit).collect();
            let mut iterate = iterate;
            (iterate.value, iterate.gradient) = (iterate.value * unit * unit, &gradient);
            observer(iterate)
        });
        let solution = minimizer.minimize(&mut problem, start, LevenbergMarquardt::default())?;
        if !solution.converged() {
            let cause = diagnosis::of(
                &solution,
                &mut problem,
                &parameters,
                &travel,
                self.has_budget,
            );
            return Err(Error::NotConverged(Box::new(
                solution.with_diagnosis(cause),
            )));
        }
        Fit::new(&solution, problem, parameters)
    }

    /// Checks the settings that are about the parameters against their start.
    fn parameters(&self, start: &[f64]) -> Result<Parameters, Error> {
        let count = start.len();
        let numbered = || (0..count).map(|index| format!("b[{index}]")).collect();
        let names: Vec<String> = self.names.clone().unwrap_or_else(numbered);
        let refuse = |message: String| Err(Error::Fitting(message));
        if names.len() != count {
            let len = names.len();
            return refuse(format!(
                "there are {len} names, but the start has {count} entries"
            ));
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return refuse(format!("two parameters are named {name}"));
        }
        let open = || [f64::NEG_INFINITY, f64::INFINITY].map(|limit| vec![limit; count]);
        let [mut lower, mut upper] = self.bounds.clone().unwrap_or_else(open);
        Bounds::new(lower.clone(), upper.clone(), count, |index| {
            names[index].clone()
        })?;
        for &index in &self.fixed {
            let Some(&value) = start.get(index) else {
                return refuse(format!(
                    "parameter {index} is fixed, but the start has {count} entries"
                ));
            };
            if !(value.is_finite() && (lower[index]..=upper[index]).contains(&value)) {
                let name = &names[index];
                let low = lower[index];
                let high = upper[index];
                return refuse(format!(
                    "{name} is fixed at {value}, which is not between {low} and {high}"
                ));
            }
            (lower[index], upper[index]) = (value, value);
        }
        Ok(Parameters {
            names,
            lower,
            upper,
        })
    }
}

/// The name and the bounds of each parameter. A fixed one has equal bounds.
#[derive(Clone, Debug, PartialEq)]
struct Parameters {
    names: Vec<String>,
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl Parameters {
    fn is_fixed(&self, index: usize) -> bool {
        self.lower[index] == self.upper[index]
    }

    fn fixed(&self) -> Vec<usize> {
        (0..self.names.len())
            .filter(|&index| self.is_fixed(index))
            .collect()
    }

    /// The parameters with the fixed ones detached, so that they cannot make a slope NaN.
    fn detach_fixed(&self, b: &[Var]) -> Vec<Var> {
        let detached =
            |(index, &b): (usize, &Var)| if self.is_fixed(index) { b.detach() } else { b };
        b.iter().enumerate().map(detached).collect()
    }

    fn is_at_bound(&self, index: usize, value: f64) -> bool {
        [self.lower[index], self.upper[index]].contains(&value)
    }
}

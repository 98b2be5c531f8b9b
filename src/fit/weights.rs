//! What each residual counts for, given its error and a robust loss.

use std::ops::RangeInclusive;

use super::loss::{Cost, RobustLoss};
use crate::Error;

/// A step weighs each residual by the slope of its loss, which bounds the loss from above. Its own
/// curvature is quicker at the end, so as steps gain less that counts, down to this share of the weight.
const LEAST_CURVATURE: f64 = 1e-4;
/// The share of f that a step must gain, for the next to go by the weights alone.
const GOOD_GAIN: f64 = 1e-2;
/// Residuals whose length lies outside this range are divided by it, so that their squares stay in range.
const SQUARABLE: RangeInclusive<f64> = 1e-100..=1e100;

#[derive(Debug)]
pub(super) struct Weights {
    errors: Option<Vec<f64>>,
    loss: Option<RobustLoss>,
    block_size: usize,
    /// What every residual is divided by, after its error.
    unit: f64,
    least_curvature: f64,
    lowest_value: f64,
}

/// What one residual adds to f, to the gradient and to C, over its row of the Jacobian.
pub(super) struct Term {
    pub value: f64,
    pub slope: f64,
    /// The factor on its row, and its residual beside that row.
    pub stretch: f64,
    pub residual: f64,
}

pub(super) fn length(entries: &[f64]) -> f64 {
    (entries.iter()).fold(0.0, |length, &entry| length.hypot(entry))
}

impl Weights {
    pub fn new(errors: Option<Vec<f64>>, loss: Option<RobustLoss>, block_size: usize) -> Self {
        Self {
            errors,
            loss,
            block_size,
            unit: 1.0,
            least_curvature: 1.0,
            lowest_value: f64::INFINITY,
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        let errors =
            (self.errors.iter().flatten().enumerate()).map(|(index, &it)| (Some(index), it));
        for (index, value) in errors.chain(self.loss.map(|loss| (None, loss.scale()))) {
            if !(value > 0.0 && value.is_finite()) {
                let name = index.map_or("the scale of the loss".into(), |it| {
                    format!("measurement error {it}")
                });
                return Err(Error::Fitting(format!(
                    "{name} is {value}, but it must be positive and finite"
                )));
            }
        }
        if self.block_size == 0 {
            return Err(Error::Fitting(
                "`block_size` is 0, but it must be positive".into(),
            ));
        }
        Ok(())
    }

    pub fn expect_count(&self, residuals: usize) -> Result<(), sam::Error> {
        let size = self.block_size;
        match self.errors.as_ref().map(Vec::len) {
            Some(errors) if errors != residuals => Err(sam::Error::problem(format!(
                "there are {errors} measurement errors, but {residuals} residuals"
            ))),
            _ if !residuals.is_multiple_of(size) => Err(sam::Error::problem(format!(
                "`block_size` is {size}, but there are {residuals} residuals, which is no multiple of it"
            ))),
            _ => Ok(()),
        }
    }

    /// Starts a search from these residuals.
    pub fn begin(&mut self, residuals: &[f64]) {
        (self.unit, self.least_curvature, self.lowest_value) = (1.0, 1.0, f64::INFINITY);
        let size = length(&Vec::from_iter(
            (0..residuals.len()).map(|at| residuals[at] / self.divisor(at)),
        ));
        if size.is_normal() && !SQUARABLE.contains(&size) {
            self.unit = size.log2().round().exp2();
        }
    }

    /// Hears of f at each point of the search. A block's curvature differs along and across it, which
    /// no factor on a row can say, so blocks keep to their weights.
    pub fn note_value(&mut self, value: f64) {
        if value < self.lowest_value && self.block_size == 1 {
            let gain = std::mem::replace(&mut self.lowest_value, value) / value - 1.0;
            self.least_curvature = (gain / GOOD_GAIN).clamp(LEAST_CURVATURE, 1.0);
        }
    }

    /// From now on a sample where the loss is flat or concave counts for nothing.
    pub fn end(&mut self) {
        self.least_curvature = f64::EPSILON;
    }

    pub fn unit(&self) -> f64 {
        self.unit
    }

    pub fn has_known_errors(&self) -> bool {
        self.errors.is_some()
    }

    /// Whether each residual counts as it is.
    pub fn are_plain(&self) -> bool {
        self.errors.is_none() && self.loss.is_none() && self.unit == 1.0
    }

    fn divisor(&self, index: usize) -> f64 {
        self.errors.as_ref().map_or(1.0, |errors| errors[index]) * self.unit
    }

    /// Each residual over its divisor, with its share of the cost of its block. The curvature is the
    /// mean over all directions.
    fn costs(&self, residuals: &[f64]) -> impl Iterator<Item = (f64, Cost)> {
        let (size, loss) = (
            self.block_size,
            self.loss.map(|it| it.in_units_of(self.unit)),
        );
        let mut of_block = Cost::of_square(0.0);
        (0..residuals.len()).map(move |index| {
            let scaled = |at: usize| residuals[at] / self.divisor(at);
            let Some(loss) = loss else {
                return (scaled(index), Cost::of_square(scaled(index)));
            };
            if index.is_multiple_of(size) {
                let cost = loss.cost(
                    (index..index + size)
                        .map(scaled)
                        .reduce(f64::hypot)
                        .unwrap_or(0.0),
                );
                let count = size as f64;
                of_block = Cost {
                    value: cost.value / count,
                    curvature: (cost.curvature + (count - 1.0) * cost.weight) / count,
                    ..cost
                };
            }
            (scaled(index), of_block)
        })
    }

    pub fn terms(&self, residuals: &[f64]) -> impl Iterator<Item = Term> {
        self.costs(residuals)
            .enumerate()
            .map(|(index, (residual, cost))| {
                let least = (self.least_curvature * cost.weight).max(f64::MIN_POSITIVE);
                let (root, divisor) = (cost.curvature.max(least).sqrt(), self.divisor(index));
                Term {
                    value: 0.5 * cost.value,
                    slope: cost.weight * residual / divisor,
                    stretch: root / divisor,
                    residual: cost.weight * residual / root,
                }
            })
    }

    /// The standard deviation that goes with the rows of a Jacobian of this rank, once the search has ended.
    ///
    /// Under a robust loss it is Huber's second estimate (1981). That goes by the slope of the loss at
    /// each residual, which an outlier cannot make large, over the mean of its curvature.
    pub fn scatter(&self, residuals: &[f64], rank: usize) -> f64 {
        let count = residuals.len() as f64;
        let (slopes, curvatures): (Vec<f64>, Vec<f64>) = (self.costs(residuals))
            .map(|(residual, cost)| (cost.weight * residual, cost.curvature))
            .unzip();
        let mean_of =
            |term: &dyn Fn(f64) -> f64| curvatures.iter().map(|&it| term(it)).sum::<f64>() / count;
        let mean = mean_of(&|it| it).max(0.0);
        let correction = 1.0 + rank as f64 / count * mean_of(&|it| (it / mean - 1.0).powi(2));
        // The uncertainty leaves out the curvatures that are negative.
        let variance = correction * mean_of(&|it| it.max(0.0)) / (count - rank as f64);
        Some(length(&slopes) * variance.sqrt() / mean)
            .filter(|it| !it.is_nan())
            .unwrap_or(f64::INFINITY)
    }
}

//! A fit as an optimizer sees it: residuals on a tape, with their errors and loss applied outside.

use std::ops::RangeInclusive;

use dual::{Var, VectorFunction};
use sam::{Curvature, Entries, Objective, TakeRows, Uncertainty};

use super::loss::{Cost, RobustLoss};
use crate::Error;
use crate::advice::without_a_function;

/// A step weighs each residual by the slope of its loss, which bounds the loss from above. Its own
/// curvature is quicker at the end, so as steps gain less that counts, down to this share of the weight.
const LEAST_CURVATURE: f64 = 1e-4;
/// The share of f that a step must gain, for the next to go by the weights alone.
const GOOD_GAIN: f64 = 1e-2;
/// Residuals whose length lies outside this range are divided by it, so that their squares stay in range.
const SQUARABLE: RangeInclusive<f64> = 1e-100..=1e100;

pub(super) struct Problem<'a> {
    function: VectorFunction<'a>,
    weights: Weights,
    lowest_value: f64,
}

struct Weights {
    errors: Option<Vec<f64>>,
    loss: Option<RobustLoss>,
    least_curvature: f64,
    /// What every residual is divided by, after its error.
    unit: f64,
}

/// What one residual adds to f, to the gradient and to C, over its row of the Jacobian.
struct Term {
    value: f64,
    slope: f64,
    /// The factor on its row, and its residual beside that row.
    stretch: f64,
    residual: f64,
}

pub(super) fn length(entries: &[f64]) -> f64 {
    (entries.iter()).fold(0.0, |length, &entry| length.hypot(entry))
}

impl Weights {
    fn cost(&self, residual: f64) -> Cost {
        self.loss
            .map_or_else(|| Cost::of_square(residual), |loss| loss.cost(residual))
    }

    fn term(&self, index: usize, residual: f64) -> Term {
        let error = self.errors.as_ref().map_or(1.0, |errors| errors[index]) * self.unit;
        let residual = residual / error;
        let cost = self.cost(residual);
        let least = (self.least_curvature * cost.weight).max(f64::MIN_POSITIVE);
        let root = cost.curvature.max(least).sqrt();
        Term {
            value: 0.5 * cost.value,
            slope: cost.weight * residual / error,
            stretch: root / error,
            residual: cost.weight * residual / root,
        }
    }

    fn terms(&self, residuals: &[f64]) -> impl Iterator<Item = Term> {
        (residuals.iter().enumerate()).map(|(index, &residual)| self.term(index, residual))
    }
}

impl<'a> Problem<'a> {
    pub fn new(
        residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a,
        errors: Option<Vec<f64>>,
        loss: Option<RobustLoss>,
    ) -> Result<Self, Error> {
        let errors_and_scale = (errors.iter().flatten().enumerate())
            .map(|(index, &error)| (Some(index), error))
            .chain(loss.map(|loss| (None, loss.scale())));
        for (index, value) in errors_and_scale {
            if !(value > 0.0 && value.is_finite()) {
                let name = index.map_or("the scale of the loss".into(), |index| {
                    format!("measurement error {index}")
                });
                return Err(Error::Fitting(format!(
                    "{name} is {value}, but it must be positive and finite"
                )));
            }
        }
        let mut function = VectorFunction::new(residuals);
        function.expect(dual::Demand::FirstOrder);
        Ok(Self {
            function,
            weights: Weights {
                errors,
                loss,
                least_curvature: 1.0,
                unit: 1.0,
            },
            lowest_value: f64::INFINITY,
        })
    }

    /// Chooses the unit of the residuals from those at the start, and returns it.
    pub fn choose_unit(&mut self, start: &[f64]) -> Result<f64, sam::Error> {
        let mut residuals = self.residuals(start)?;
        (residuals
            .iter_mut()
            .zip(self.weights.errors.iter().flatten()))
        .for_each(|(it, error)| *it /= error);
        let size = length(&residuals);
        if size.is_normal() && !SQUARABLE.contains(&size) {
            let unit = size.log2().round().exp2();
            (self.weights.unit, self.weights.loss) =
                (unit, self.weights.loss.map(|it| it.in_units_of(unit)));
        }
        Ok(self.weights.unit)
    }

    pub fn unit(&self) -> f64 {
        self.weights.unit
    }

    /// The standard deviation that goes with the [`uncertainty`](Self::uncertainty) of this rank.
    ///
    /// Under a robust loss it is Huber's second estimate (1981). That goes by the slope of the loss at
    /// each residual, which an outlier cannot make large, over the mean of its curvature.
    pub fn scatter(&self, residuals: &[f64], rank: usize) -> f64 {
        let (count, unit) = (residuals.len() as f64, self.weights.unit);
        let (mut slopes, mut curvatures) = (Vec::new(), Vec::new());
        for residual in residuals.iter().map(|it| it / unit) {
            let cost = self.weights.cost(residual);
            slopes.push(cost.weight * residual);
            curvatures.push(cost.curvature);
        }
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

    pub fn has_known_errors(&self) -> bool {
        self.weights.errors.is_some()
    }

    /// The residuals as the closure gives them.
    pub fn residuals(&mut self, x: &[f64]) -> Result<Vec<f64>, sam::Error> {
        let residuals = self.function.value(x).map_err(without_a_function)?;
        match self.weights.errors.as_ref().map(Vec::len) {
            Some(errors) if errors != residuals.len() => Err(sam::Error::problem(format!(
                "there are {errors} measurement errors, but {} residuals",
                residuals.len()
            ))),
            _ => Ok(residuals),
        }
    }

    pub fn explain_non_finite(&self, x: &[f64]) -> Option<dual::NonFinite> {
        self.function.explain_non_finite(x).ok().flatten()
    }

    /// The slope of each residual in one parameter.
    pub fn column(&mut self, x: &[f64], index: usize) -> Result<Vec<f64>, dual::Error> {
        let unit: Vec<f64> = (0..x.len())
            .map(|other| f64::from(other == index))
            .collect();
        self.function.jacobian_product(x, &unit)
    }

    /// The length of each column of the Jacobian. Very many come from a sparse one.
    pub fn effects(&mut self, x: &[f64]) -> Result<Vec<f64>, dual::Error> {
        const MOST_PRODUCTS: usize = 2000;
        if x.len() <= MOST_PRODUCTS {
            return (0..x.len())
                .map(|index| Ok(length(&self.column(x, index)?)))
                .collect();
        }
        let matrix = self.function.sparse_jacobian(x)?;
        let columns = matrix.column_starts().windows(2);
        Ok(columns
            .map(|ends| length(&matrix.values()[ends[0]..ends[1]]))
            .collect())
    }

    /// The uncertainty, with the loss's own curvature, so that a sample where it is flat or concave
    /// counts for nothing.
    pub fn uncertainty(
        &mut self,
        x: &[f64],
        fixed: &[usize],
    ) -> Result<Option<Uncertainty>, sam::Error> {
        self.weights.least_curvature = f64::EPSILON;
        Uncertainty::at(self, x, fixed)
    }
}

impl Objective for Problem<'_> {
    type Scalar = f64;

    fn gradient_into(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        let mut slopes = self.residuals(x)?;
        let mut total = 0.0;
        // Summed in blocks, a million terms keep their last digits.
        for (first, block) in (0..).step_by(256).zip(slopes.chunks_mut(256)) {
            let terms = (first..).zip(block).map(|(index, residual)| {
                let term = self.weights.term(index, *residual);
                *residual = term.slope;
                term.value
            });
            total += terms.sum::<f64>();
        }
        (self.function.transposed_product_into(x, &slopes, gradient))
            .map_err(without_a_function)?;
        if total < self.lowest_value {
            let gain = std::mem::replace(&mut self.lowest_value, total) / total - 1.0;
            self.weights.least_curvature = (gain / GOOD_GAIN).clamp(LEAST_CURVATURE, 1.0);
        }
        Ok(total)
    }

    fn expect_within(&mut self, bounds: Option<[&[f64]; 2]>) {
        // The uncertainty is worked out after the run, within the same bounds.
        if bounds.is_some() {
            self.function.expect_within(bounds);
        }
    }

    fn confirm(&mut self, x: &[f64]) -> Result<(), sam::Error> {
        self.function.confirm(x).map_err(without_a_function)
    }
}

impl Curvature for Problem<'_> {
    fn curvature_product_into(
        &mut self,
        x: &[f64],
        v: &[f64],
        product: &mut [f64],
    ) -> Result<(), sam::Error> {
        let residuals = self.residuals(x)?;
        let mut image = self
            .function
            .jacobian_product(x, v)
            .map_err(without_a_function)?;
        for (entry, term) in image.iter_mut().zip(self.weights.terms(&residuals)) {
            *entry *= term.stretch * term.stretch;
        }
        (self.function.transposed_product_into(x, &image, product)).map_err(without_a_function)
    }

    fn jacobian_entries(
        &mut self,
        x: &[f64],
        residuals: &mut Vec<f64>,
        jacobian: &mut Entries,
    ) -> Result<bool, sam::Error> {
        let matrix = match self.function.sparse_jacobian(x) {
            Err(dual::Error::RecordingLimit { .. }) => return Ok(false),
            matrix => matrix.map_err(without_a_function)?,
        };
        let own = self.residuals(x)?;
        let mut stretches = Vec::new();
        for term in self.weights.terms(&own) {
            residuals.push(term.residual);
            stretches.push(term.stretch);
        }
        jacobian.reserve_exact(matrix.values().len());
        jacobian
            .extend((matrix.entries()).map(|(row, at, entry)| (row, at, entry * stretches[row])));
        Ok(true)
    }

    fn jacobian_rows(&mut self, x: &[f64], take: &mut TakeRows) -> Result<bool, sam::Error> {
        let weights = &self.weights;
        let mut indices = 0..;
        let mut weighted = Vec::new();
        let mut take_weighted = |residuals: &[f64], rows: &[f64]| {
            if weights.errors.is_none() && weights.loss.is_none() && weights.unit == 1.0
                || residuals.is_empty()
            {
                return take(residuals, rows);
            }
            for ((&residual, row), index) in residuals
                .iter()
                .zip(rows.chunks(x.len().max(1)))
                .zip(&mut indices)
            {
                let term = weights.term(index, residual);
                weighted.clear();
                weighted.extend(row.iter().map(|entry| entry * term.stretch));
                take(&[term.residual], &weighted)?;
            }
            std::ops::ControlFlow::Continue(())
        };
        (self.function.jacobian_rows(x, &mut take_weighted)).map_err(without_a_function)?;
        Ok(true)
    }
}

//! A fit as an optimizer sees it: residuals on a tape, with their errors and loss applied outside.

use dual::{Var, VectorFunction};
use sam::{Curvature, Entries, KeptOrder, Objective, TakeRows, Uncertainty};

use super::weights::{Weights, length};
use crate::Error;
use crate::advice::without_a_function;

#[derive(Debug)]
pub(super) struct Problem<'a> {
    function: VectorFunction<'a>,
    pub weights: Weights,
    order: KeptOrder,
    /// Whether the closure has just been checked, at the start of a fit.
    is_beginning: bool,
}

impl<'a> Problem<'a> {
    pub fn new(
        residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a,
        weights: Weights,
    ) -> Self {
        let mut function = VectorFunction::new(residuals);
        function.expect(dual::Demand::FirstOrder);
        Self {
            function,
            weights,
            order: KeptOrder::default(),
            is_beginning: false,
        }
    }

    /// Gets ready for a fit from `start`, and returns the unit of the residuals.
    pub fn begin(
        &mut self,
        start: &[f64],
        bounds @ [lower, upper]: [&[f64]; 2],
    ) -> Result<f64, Error> {
        self.weights.check()?;
        // The uncertainty is worked out after the run, within the same bounds.
        self.function.expect_within(Some(bounds));
        let first: Vec<f64> = (0..start.len())
            .map(|at| start[at].clamp(lower[at], upper[at]))
            .collect();
        let mut residuals = Vec::new();
        if first.iter().all(|it| it.is_finite()) {
            // What has changed since the last fit has made nothing of this one stale.
            if self.function.confirm(&first).is_err() || self.function.is_impure() {
                self.function.reset();
            }
            residuals = self.residuals(&first)?;
        }
        self.weights.begin(&residuals);
        self.is_beginning = true;
        Ok(self.weights.unit())
    }

    /// The residuals as the closure gives them.
    pub fn residuals(&mut self, x: &[f64]) -> Result<Vec<f64>, sam::Error> {
        let residuals = self.function.value(x).map_err(without_a_function)?;
        self.weights
            .expect_count(residuals.len())
            .map(|()| residuals)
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
        self.weights.end();
        Uncertainty::at(self, x, fixed)
    }
}

impl Objective for Problem<'_> {
    type Scalar = f64;

    fn gradient_into(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        let residuals = self.residuals(x)?;
        let (mut values, mut slopes) = (
            Vec::with_capacity(residuals.len()),
            Vec::with_capacity(residuals.len()),
        );
        for term in self.weights.terms(&residuals) {
            values.push(term.value);
            slopes.push(term.slope);
        }
        // Summed in parts, a million terms keep their last digits.
        let total = values
            .chunks(256)
            .map(|part| part.iter().sum::<f64>())
            .sum();
        (self.function.transposed_product_into(x, &slopes, gradient))
            .map_err(without_a_function)?;
        self.weights.note_value(total);
        Ok(total)
    }

    fn kept_order(&self) -> Option<KeptOrder> {
        Some(self.order.clone())
    }

    fn confirm(&mut self, x: &[f64]) -> Result<(), sam::Error> {
        if std::mem::take(&mut self.is_beginning) {
            return Ok(());
        }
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
        let is_plain = self.weights.are_plain();
        let own = if is_plain {
            Vec::new()
        } else {
            self.residuals(x)?
        };
        let (mut terms, mut weighted) = (self.weights.terms(&own), Vec::new());
        let mut take_weighted = |residuals: &[f64], rows: &[f64]| {
            if is_plain || residuals.is_empty() {
                return take(residuals, rows);
            }
            for (row, term) in rows.chunks(x.len().max(1)).zip(&mut terms) {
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

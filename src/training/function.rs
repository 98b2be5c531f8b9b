//! Training a user's own [`Function`].

use std::ops::Range;

use dual::{Function, Precision};
use nn::{Score, Target};
use sam::{Curvature, Optimizer, Scalar, State};

use super::reproducible::Reproducible;
use super::{Batch, Model, Trainer};
use crate::Error;

/// A loss of weights and data, as [`Trainer::for_function`] trains it.
#[derive(Debug)]
pub struct FunctionModel<'a, T: Precision = f64> {
    loss: Reproducible<'a, T>,
    /// The widths of a sample's inputs and of its targets.
    widths: [usize; 2],
    weight_count: usize,
}

impl<'a, T: Precision + Scalar + Target<T>> Trainer<'a, FunctionModel<'a, T>> {
    /// A trainer for a function of weights and data, which gives the mean loss of a batch.
    ///
    /// `widths` are the numbers of inputs and of targets in a sample, and the second may be 0. The
    /// function's data is a row for each sample: its inputs, and then its targets. The optimizer gets
    /// Gauss-Newton products if the function has them, and else the Hessian's. The held-out loss is
    /// the mean over batches of the usual size.
    ///
    /// ```
    /// use curvet::prelude::*;
    ///
    /// let loss = Function::new_with_data(|w, data| {
    ///     let errors = data.chunks(2).map(|row| (w[0] * (w[1] * row[0]).exp() - row[1]).powi(2));
    ///     errors.sum::<Var>() / (data.len() / 2) as f64
    /// });
    /// let times: Vec<f64> = (0..100).map(|step| f64::from(step) / 50.0).collect();
    /// let levels: Vec<f64> = times.iter().map(|time| 2.0 * (-time).exp()).collect();
    /// let mut trainer = Trainer::for_function(loss, &[1.0, 0.0], (1, 1), AutoSoap::new(&[(1, 2)]))?;
    /// trainer.run_epochs(&times, &levels, 200)?;
    /// assert!((trainer.weights()[1] + 1.0).abs() < 1e-3);
    /// # Ok::<(), curvet::Error>(())
    /// ```
    ///
    /// # Errors
    /// A function that takes no data, a weight that is not finite, or samples with no inputs.
    pub fn for_function(
        mut loss: Function<'a, T>,
        weights: &[T],
        widths: (usize, usize),
        optimizer: impl Optimizer<Scalar = T> + Send + 'a,
    ) -> Result<Self, Error> {
        if widths.0 == 0 {
            return Err(Error::Training(
                "a sample has 0 inputs, but it needs at least 1".into(),
            ));
        }
        loss.set_data(&[])?;
        let model = FunctionModel {
            loss: Reproducible::new(loss),
            widths: widths.into(),
            weight_count: weights.len(),
        };
        Self::for_model(model, weights, optimizer)
    }
}

/// What appends these rows of a batch to a list, each with its inputs and then its targets.
fn interleaved<T: Copy>(
    tables: [&[T]; 2],
    widths: [usize; 2],
    rows: Range<usize>,
) -> impl FnMut(&mut Vec<T>) {
    move |data| {
        for row in rows.clone() {
            for (table, width) in tables.into_iter().zip(widths) {
                data.extend_from_slice(&table[row * width..][..width]);
            }
        }
    }
}

/// The number of samples in tables of these lengths and widths.
pub(super) fn whole_rows(
    found: [usize; 2],
    [width, target_width]: [usize; 2],
) -> Result<usize, Error> {
    let rows = found[0] / width;
    match found {
        [0, 0] => Err(Error::Training("the batch is empty".into())),
        _ if found == [rows * width, rows.saturating_mul(target_width)] => Ok(rows),
        [inputs, targets] => Err(Error::Training(format!(
            "{inputs} inputs and {targets} targets are not whole samples of {width} and {target_width}"
        ))),
    }
}

impl<T: Precision + Scalar + Target<T>> Model for FunctionModel<'_, T> {
    type Scalar = T;
    type Target = T;

    /// NaN is let through, since a model may use it to mark what is missing.
    fn check_batch(&self, batch: Batch<Self>) -> Result<usize, Error> {
        whole_rows([batch.inputs.len(), batch.targets.len()], self.widths)
    }

    fn loss(
        &mut self,
        _: &[T],
        batch: Batch<Self>,
        _: u64,
    ) -> Result<&mut dyn Curvature<Scalar = T>, Error> {
        let (rows, len) = (
            self.check_batch(batch)?,
            batch.inputs.len() + batch.targets.len(),
        );
        let append = &mut interleaved([batch.inputs, batch.targets], self.widths, 0..rows);
        self.loss.write_data(len, append)?;
        Ok(&mut self.loss)
    }

    fn score(
        &mut self,
        weights: &[T],
        batch: Batch<Self>,
        batch_size: usize,
    ) -> Result<Score, Error> {
        let (rows, mut sum) = (self.check_batch(batch)?, 0.0);
        for first in (0..rows).step_by(batch_size) {
            let count = batch_size.min(rows - first);
            let append = &mut interleaved(
                [batch.inputs, batch.targets],
                self.widths,
                first..first + count,
            );
            sum += count as f64 * self.loss.value_for(weights, append)?.widen();
        }
        Ok(Score::new(sum / rows as f64, None))
    }

    fn confirm(&mut self, weights: &[T]) -> Result<(), Error> {
        self.loss.confirm_both(weights)
    }

    fn identity(&self) -> Vec<(&'static str, String)> {
        let [inputs, targets] = self.widths;
        vec![
            ("widths", format!("{inputs},{targets}")),
            ("weight_count", self.weight_count.to_string()),
        ]
    }

    fn state(&self) -> State<T> {
        self.loss.state("function")
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        self.loss.restore(state);
        Ok(())
    }
}

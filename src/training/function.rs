//! Training a user's own [`Function`].

use dual::{Function, Precision};
use nn::Score;
use sam::{Optimizer, Scalar};

use super::{Model, Trainer};
use crate::Error;

/// The [`Trainer`] that [`Trainer::for_function`] makes.
pub type FunctionTrainer<'a, T = f64> = Trainer<'a, T, T, Custom<'a, T>>;

#[derive(Debug)]
pub struct Custom<'a, T: Precision> {
    loss: Function<'a, T>,
    /// The widths of a sample's inputs and of its targets.
    widths: [usize; 2],
    #[cfg(feature = "safetensors")]
    weight_count: usize,
    data: Vec<T>,
}

impl<'a, T: Precision + Scalar> FunctionTrainer<'a, T> {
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
        if let Some(index) = weights.iter().position(|weight| !weight.is_finite()) {
            return Err(Error::Training(format!(
                "weight {index} is {}",
                weights[index]
            )));
        }
        loss.set_data(&[])?;
        let model = Custom {
            loss,
            widths: widths.into(),
            #[cfg(feature = "safetensors")]
            weight_count: weights.len(),
            data: Vec::new(),
        };
        Ok(Self::of(model, weights.to_vec(), optimizer))
    }
}

impl<T: Precision> Custom<'_, T> {
    fn set_rows(
        &mut self,
        inputs: &[T],
        targets: &[T],
        rows: std::ops::Range<usize>,
    ) -> Result<(), Error> {
        self.data.clear();
        for row in rows {
            for (table, width) in [inputs, targets].into_iter().zip(self.widths) {
                self.data.extend_from_slice(&table[row * width..][..width]);
            }
        }
        Ok(self.loss.set_data(&self.data)?)
    }
}

impl<T: Precision + Scalar> Model<T, T> for Custom<'_, T> {
    /// NaN is let through, since a model may use it to mark what is missing.
    fn check_batch(&self, inputs: &[T], targets: &[T]) -> Result<usize, Error> {
        let [width, target_width] = self.widths;
        let found = [inputs.len(), targets.len()];
        let rows = inputs.len() / width;
        match found {
            [0, 0] => Err(Error::Training("the batch is empty".into())),
            _ if found == [rows * width, rows.saturating_mul(target_width)] => Ok(rows),
            [inputs, targets] => Err(Error::Training(format!(
                "{inputs} inputs and {targets} targets are not whole samples of {width} and {target_width}"
            ))),
        }
    }

    fn step(
        &mut self,
        optimizer: &mut dyn Optimizer<Scalar = T>,
        weights: &mut [T],
        inputs: &[T],
        targets: &[T],
    ) -> Result<T, Error> {
        self.set_rows(inputs, targets, 0..self.check_batch(inputs, targets)?)?;
        if let Ok(mut problem) = self.loss.gauss_newton() {
            return Ok(optimizer.step(&mut problem, weights)?);
        }
        Ok(optimizer.step(&mut self.loss, weights)?)
    }

    fn confirm(&mut self, weights: &[T]) -> Result<(), Error> {
        Ok(self.loss.confirm(weights)?)
    }

    fn score(
        &mut self,
        weights: &[T],
        inputs: &[T],
        targets: &[T],
        batch_size: usize,
    ) -> Result<Score, Error> {
        let rows = self.check_batch(inputs, targets)?;
        let mut sum = 0.0;
        for first in (0..rows).step_by(batch_size) {
            let count = batch_size.min(rows - first);
            self.set_rows(inputs, targets, first..first + count)?;
            sum += count as f64 * self.loss.value(weights)?.widen();
        }
        Ok(Score::of_loss(sum / rows as f64))
    }

    #[cfg(feature = "safetensors")]
    fn identity(&self) -> [(&'static str, String); 3] {
        let [inputs, targets] = self.widths;
        [
            ("model", "function".into()),
            ("widths", format!("{inputs},{targets}")),
            ("weight_count", self.weight_count.to_string()),
        ]
    }
}

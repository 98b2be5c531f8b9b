//! A model of one's own, from one closure that gives its outputs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dual::{Array, Data, Planning, Precision, Var, VectorFunction};
use nn::{Loss, Score, Target};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sam::{Curvature, Scalar, State};

use super::function::whole_rows;
use super::noise::{Noise, Source};
use super::reproducible::Reproducible;
use super::{Batch, Model, Trainer};
use crate::Error;

/// Predictions are made for this many samples at a time, which bounds their memory.
const ROWS_AT_ONCE: usize = 256;

type Forward<'a> = Arc<dyn Fn(Array, Array, &mut Noise) -> Array + Send + Sync + 'a>;

/// A [`Model`] whose closure takes the weights, a row of inputs for each sample and a source of [`Noise`], and
/// gives a row of outputs for each sample. The same closure trains, predicts and is scored.
///
/// ```
/// use curvet::prelude::*;
///
/// let model = Predictor::new((2, 2), Loss::cross_entropy(), |weights, inputs, noise| {
///     noise.dropout(inputs, 0.1).matmul(Array::new(2, 2, weights))
/// })?;
/// let (inputs, labels) = ([1.0, 0.2, -0.1, 1.0], [0, 1]);
/// let mut trainer = Trainer::for_model(model, &[0.0; 4], AutoSoap::new(&[(2, 2)]))?;
/// trainer.run_epochs(&inputs, &labels, 50)?;
/// assert_eq!(trainer.classify(&inputs)?, labels);
/// # Ok::<(), curvet::Error>(())
/// ```
pub struct Predictor<'a, T: Precision = f64, Y = usize> {
    forward: Forward<'a>,
    /// The widths of a sample's inputs and of its outputs.
    widths: [usize; 2],
    loss: Loss<Y>,
    training: Reproducible<'a, T>,
    outputs: VectorFunction<'a, T>,
    /// The step's random numbers. They are as many as the largest batch so far takes, whose rows and count these are.
    draws: Data,
    counted: [usize; 2],
}

impl<'a, Y: Target<f64>> Predictor<'a, f64, Y> {
    /// A model whose samples have `widths` inputs and outputs. Any weight decay covers all its weights.
    ///
    /// # Errors
    /// A width of 0, or a weight decay that is negative or not finite.
    pub fn new(
        widths: (usize, usize),
        loss: Loss<Y>,
        forward: impl Fn(&[Var], Array, &mut Noise) -> Array + Send + Sync + 'a,
    ) -> Result<Self, Error> {
        Self::in_precision(widths, loss, forward)
    }
}

impl<'a, T: Precision + Scalar, Y: Target<T>> Predictor<'a, T, Y> {
    /// As [`new`](Predictor::new), for weights and inputs of the type `T`.
    pub fn in_precision(
        (width, outputs): (usize, usize),
        loss: Loss<Y>,
        forward: impl Fn(&[Var], Array, &mut Noise) -> Array + Send + Sync + 'a,
    ) -> Result<Self, Error> {
        loss.check()?;
        if width == 0 || outputs == 0 {
            return Err(Error::Training(format!(
                "a sample has {width} inputs and {outputs} outputs, but it needs some of each"
            )));
        }
        let forward: Forward = Arc::new(move |weights, inputs, noise| {
            let rows = inputs.len() / width;
            let found = forward(&weights.to_vec(), inputs.reshape(rows, width), noise);
            let shape @ (found_rows, found_columns) = (found.rows(), found.columns());
            if shape != (rows, outputs) {
                dual::fail(format!(
                    "the model gave a {found_rows} x {found_columns} array for {rows} samples of {outputs} outputs"
                ));
            }
            found
        });
        let draws = Data::default();
        let (noisy, quiet, source) = (forward.clone(), forward.clone(), draws.clone());
        let model = move |weights, inputs| {
            noisy(
                weights,
                inputs,
                &mut Noise::new(Source::Row(source.array())),
            )
        };
        let training = loss.composed([width, outputs], model, |weights| vec![weights]);
        let predictions = VectorFunction::over_arrays(move |weights, inputs| {
            quiet(weights, inputs, &mut Noise::new(Source::Off))
        });
        Ok(Self {
            training: Reproducible::new(training),
            outputs: predictions.with_precision().with_planning(Planning::Never),
            widths: [width, outputs],
            counted: [0; 2],
            forward,
            loss,
            draws,
        })
    }

    /// The outputs for each sample, with no noise. A classifier's are its logits.
    ///
    /// # Errors
    /// Inputs that are not whole rows, or those of the closure.
    pub fn predict(&mut self, weights: &[T], inputs: &[T]) -> Result<Vec<T>, Error> {
        let (len, width, mut outputs) = (inputs.len(), self.widths[0], Vec::new());
        if !len.is_multiple_of(width) {
            return Err(Error::Training(format!(
                "{len} inputs are not whole samples of {width}"
            )));
        }
        for rows in inputs.chunks(ROWS_AT_ONCE.saturating_mul(width)) {
            self.outputs.set_data(rows)?;
            outputs.extend(self.outputs.value(weights)?);
        }
        Ok(outputs)
    }

    /// How many random numbers the closure takes for these inputs.
    fn count_draws(&self, weights: &[T], inputs: &[T]) -> Result<usize, Error> {
        let count = AtomicUsize::new(0);
        let trial = VectorFunction::over_arrays(|weights, inputs| {
            let mut noise = Noise::new(Source::Counting);
            let outputs = (self.forward)(weights, inputs, &mut noise);
            count.store(noise.drawn(), Ordering::Relaxed);
            outputs
        });
        let mut trial = trial.with_precision();
        trial.set_data(inputs)?;
        trial.value(weights)?;
        Ok(count.load(Ordering::Relaxed))
    }
}

impl<T: Precision + Scalar, Y: Target<T>> Model for Predictor<'_, T, Y> {
    type Scalar = T;
    type Target = Y;

    /// An input may be NaN, since a model may use that to mark what is missing.
    fn check_batch(&self, batch: Batch<Self>) -> Result<usize, Error> {
        let [width, outputs] = self.widths;
        let rows = whole_rows(
            [batch.inputs.len(), batch.targets.len()],
            [width, Y::width(outputs)],
        )?;
        Ok(Y::validate(batch.targets, outputs).map(|()| rows)?)
    }

    fn loss(
        &mut self,
        weights: &[T],
        batch: Batch<Self>,
        seed: u64,
    ) -> Result<&mut dyn Curvature<Scalar = T>, Error> {
        let rows = self.check_batch(batch)?;
        if rows > self.counted[0] {
            self.counted = [
                rows,
                self.counted[1].max(self.count_draws(weights, batch.inputs)?),
            ];
        }
        let count = self.counted[1];
        if count > 0 {
            // These stay below 1 in either precision.
            let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
            self.draws.set(&Vec::from_iter(
                (0..count).map(|_| f64::from(generator.random::<f32>())),
            ));
        }
        let len = batch.inputs.len() + batch.targets.len();
        self.training.write_data(len, &mut |data| {
            data.extend_from_slice(batch.inputs);
            data.extend(batch.targets.iter().map(|&target| Y::as_datum(target)));
        })?;
        Ok(&mut self.training)
    }

    fn score(&mut self, weights: &[T], batch: Batch<Self>, _: usize) -> Result<Score, Error> {
        Ok(Score::of(
            &self.predict(weights, batch.inputs)?,
            self.widths[1],
            batch.targets,
        )?)
    }

    fn confirm(&mut self, weights: &[T]) -> Result<(), Error> {
        self.training.confirm_both(weights)
    }

    fn identity(&self) -> Vec<(&'static str, String)> {
        vec![("widths", format!("{},{}", self.widths[0], self.widths[1]))]
    }

    fn stated_loss(&self) -> String {
        self.loss.stated::<T>()
    }

    fn state(&self) -> State<T> {
        self.training.state("predictor")
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        self.training.restore(state);
        Ok(())
    }
}

impl<T: Precision + Scalar, Y: Target<T>> Trainer<'_, Predictor<'_, T, Y>> {
    /// The outputs for each sample, from the trained [`weights`](Self::weights).
    ///
    /// # Errors
    /// Those of [`Predictor::predict`].
    pub fn predict(&mut self, inputs: &[T]) -> Result<Vec<T>, Error> {
        let (model, weights) = self.trained();
        model.predict(weights, inputs)
    }

    /// The most probable class of each sample. It fails as [`predict`](Self::predict) does, and if an output is not finite.
    pub fn classify(&mut self, inputs: &[T]) -> Result<Vec<usize>, Error> {
        Ok(nn::classes(&self.predict(inputs)?, self.model.widths[1])?)
    }
}

impl<T: Precision, Y> fmt::Debug for Predictor<'_, T, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predictor")
            .field("widths", &self.widths)
            .finish_non_exhaustive()
    }
}

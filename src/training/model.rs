//! What a trainer can train.

use dual::Precision;
use nn::{Score, Target};
use sam::{Curvature, Scalar, State};

use crate::Error;

/// Some samples of a model, with a row of each table for each.
#[derive(Debug)]
pub struct Batch<'a, M: Model + ?Sized> {
    /// The inputs.
    pub inputs: &'a [M::Scalar],
    /// The targets.
    pub targets: &'a [M::Target],
}

impl<M: Model + ?Sized> Clone for Batch<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Model + ?Sized> Copy for Batch<'_, M> {}

/// Whatever a [`Trainer`](crate::Trainer) can train. The trainer holds the weights.
///
/// [`NetworkModel`](crate::NetworkModel), [`Predictor`](crate::Predictor) and
/// [`FunctionModel`](crate::FunctionModel) suit most needs. Implement it for gradients from elsewhere, or
/// for a loss and a score of your own.
pub trait Model {
    /// The format of the weights and the inputs.
    type Scalar: Precision + Scalar;
    /// `usize` for classes, or the scalar for numbers.
    type Target: Target<Self::Scalar>;

    /// The number of samples.
    ///
    /// # Errors
    /// If there are none, or they do not suit the model.
    fn check_batch(&self, batch: Batch<Self>) -> Result<usize, Error>;

    /// The loss of a batch as a problem for one step from these weights.
    ///
    /// Any random numbers must come from `seed`, which follows from the trainer's seed and the step. They
    /// must stay the same within the step.
    ///
    /// # Errors
    /// Those of [`check_batch`](Self::check_batch), which has not been called for a batch of a stream.
    fn loss(
        &mut self,
        weights: &[Self::Scalar],
        batch: Batch<Self>,
        seed: u64,
    ) -> Result<&mut dyn Curvature<Scalar = Self::Scalar>, Error>;

    /// How well the weights do on held-out samples, with nothing random. It may take them `batch_size` at a time.
    ///
    /// # Errors
    /// Whatever keeps it from saying.
    fn score(
        &mut self,
        weights: &[Self::Scalar],
        batch: Batch<Self>,
        batch_size: usize,
    ) -> Result<Score, Error>;

    /// Whether it would [`adapt`](Self::adapt) to samples like these. A stream is then read some way ahead.
    fn would_adapt(&self, _batch: Batch<Self>) -> bool {
        false
    }

    /// Looks at the samples before the first step, as a network does to choose its units.
    ///
    /// # Errors
    /// Whatever keeps it from being trained on them.
    fn adapt(&mut self, _weights: &[Self::Scalar], _samples: Batch<Self>) -> Result<(), Error> {
        Ok(())
    }

    /// Checks that what it has kept still holds, at the start and the end of a run.
    ///
    /// # Errors
    /// If steps may have been taken on a stale loss.
    fn confirm(&mut self, _weights: &[Self::Scalar]) -> Result<(), Error> {
        Ok(())
    }

    /// Named facts that must be the same for saved weights to keep their meaning. A checkpoint stores them.
    fn identity(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The settings of its loss in words. A checkpoint stores them, to refuse a run under others.
    fn stated_loss(&self) -> String {
        String::new()
    }

    /// What it has learned besides the weights, for a checkpoint. The `method` names the kind of model.
    fn state(&self) -> State<Self::Scalar> {
        State::new("own", 0)
    }

    /// Continues from a [`state`](Self::state), which may lack what an earlier release did not store.
    ///
    /// # Errors
    /// If the state does not fit. The model must then be as it was.
    fn restore(&mut self, _state: &State<Self::Scalar>) -> Result<(), Error> {
        Ok(())
    }
}

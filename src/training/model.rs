//! What a trainer can train.

use nn::Score;
use sam::{Optimizer, Scalar};

use crate::Error;

/// What the loop needs of whatever it trains. Unnameable outside.
pub trait Model<T: Scalar, Y>: Sized {
    /// The number of samples, if they suit the model.
    fn check_batch(&self, inputs: &[T], targets: &[Y]) -> Result<usize, Error>;

    /// One step on a batch that is yet to be checked.
    fn step(
        &mut self,
        optimizer: &mut dyn Optimizer<Scalar = T>,
        weights: &mut [T],
        inputs: &[T],
        targets: &[Y],
    ) -> Result<T, Error>;

    /// Checks that its tapes still hold, at the start and the end of a run.
    fn confirm(&mut self, _weights: &[T]) -> Result<(), Error> {
        Ok(())
    }

    fn score(
        &mut self,
        weights: &[T],
        inputs: &[T],
        targets: &[Y],
        batch_size: usize,
    ) -> Result<Score, Error>;

    /// What must be the same for saved weights to keep their meaning. The first is `model`.
    #[cfg(feature = "safetensors")]
    fn identity(&self) -> [(&'static str, String); 3];

    /// The loss's settings in words, as far as they can be stated.
    #[cfg(feature = "safetensors")]
    fn stated_loss(&self) -> String {
        String::new()
    }

    /// Stores what the model has beside its weights.
    #[cfg(feature = "safetensors")]
    fn put(&self, _: &mut nn::archive::Archive<T>) {}

    /// The model with what [`put`](Self::put) stored, if it stores anything.
    #[cfg(feature = "safetensors")]
    fn taken(&self, _: &mut nn::archive::Archive<T>) -> Result<Option<Self>, nn::FileFault> {
        Ok(None)
    }
}

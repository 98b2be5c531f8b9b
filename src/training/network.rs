//! Training an [`Mlp`].

use dual::Precision;
use nn::{BatchLoss, Loss, Mlp, Score, Target};
#[cfg(feature = "safetensors")]
use nn::{FileFault, archive, archive::Archive};
use sam::{Optimizer, Scalar};

use super::{Model, Trainer};
use crate::Error;

#[derive(Debug)]
pub struct Network<T: Precision, Y> {
    /// The network, with the weights that were last scored.
    network: Mlp<T>,
    #[cfg(feature = "safetensors")]
    loss: Loss<Y>,
    batch_loss: BatchLoss<T, Y>,
}

impl<T: Precision, Y: Target<T>> Network<T, Y> {
    fn new(network: Mlp<T>, loss: Loss<Y>) -> Result<Self, nn::Error> {
        Ok(Self {
            batch_loss: BatchLoss::new(&network, loss)?,
            network,
            #[cfg(feature = "safetensors")]
            loss,
        })
    }
}

impl<'a, T: Precision + Scalar, Y: Target<T>> Trainer<'a, T, Y> {
    /// A trainer that starts from the network's weights. The optimizer gets Gauss-Newton products.
    ///
    /// # Errors
    /// Those of [`BatchLoss::new`].
    pub fn new(
        network: Mlp<T>,
        loss: Loss<Y>,
        optimizer: impl Optimizer<Scalar = T> + Send + 'a,
    ) -> Result<Self, Error> {
        let weights = network.weights().to_vec();
        Ok(Self::of(Network::new(network, loss)?, weights, optimizer))
    }

    /// The network, with the trained [`weights`](Self::weights).
    #[must_use]
    pub fn network(&self) -> Mlp<T> {
        let mut network = self.model.network.clone();
        network.weights_mut().copy_from_slice(self.weights());
        network
    }
}

impl<T: Precision + Scalar, Y: Target<T>> Model<T, Y> for Network<T, Y> {
    fn check_batch(&self, inputs: &[T], targets: &[Y]) -> Result<usize, Error> {
        Ok(self.network.check_batch(inputs, targets)?)
    }

    fn step(
        &mut self,
        optimizer: &mut dyn Optimizer<Scalar = T>,
        weights: &mut [T],
        inputs: &[T],
        targets: &[Y],
    ) -> Result<T, Error> {
        self.batch_loss.set_batch(inputs, targets)?;
        Ok(optimizer.step(&mut self.batch_loss, weights)?)
    }

    fn score(
        &mut self,
        weights: &[T],
        inputs: &[T],
        targets: &[Y],
        _: usize,
    ) -> Result<Score, Error> {
        self.network.weights_mut().copy_from_slice(weights);
        Ok(self.network.score(inputs, targets)?)
    }

    #[cfg(feature = "safetensors")]
    fn identity(&self) -> [(&'static str, String); 3] {
        [
            ("model", "network".into()),
            ("sizes", archive::stated_sizes(&self.network)),
            ("activation", self.network.activation().to_string()),
        ]
    }

    #[cfg(feature = "safetensors")]
    fn stated_loss(&self) -> String {
        archive::stated_loss(&self.loss)
    }

    #[cfg(feature = "safetensors")]
    fn put(&self, archive: &mut Archive<T>) {
        archive::put_standard(archive, &self.network);
    }

    #[cfg(feature = "safetensors")]
    fn taken(&self, archive: &mut Archive<T>) -> Result<Option<Self>, FileFault> {
        let mut network = self.network.clone();
        archive::take_standard(archive, &mut network)?;
        (Self::new(network, self.loss).map(Some))
            .map_err(|error| FileFault::Mismatched(error.to_string()))
    }
}

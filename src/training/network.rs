//! Training an [`Mlp`].

use dual::Precision;
use nn::{BatchLoss, Loss, Mlp, Score, Target};
use sam::{Curvature, Optimizer, Scalar, State};

use super::{Batch, Model, Trainer};
use crate::Error;

/// A network with its loss, as [`Trainer::new`] trains it.
#[derive(Debug)]
pub struct NetworkModel<T: Precision = f64, Y = usize> {
    /// The network, with the weights that were last scored.
    network: Mlp<T>,
    loss: Loss<Y>,
    batch_loss: BatchLoss<T, Y>,
    may_standardize: bool,
}

impl<T: Precision + Scalar, Y: Target<T>> NetworkModel<T, Y> {
    /// A network that is given its own weights stays fresh.
    fn set_weights(&mut self, weights: &[T]) {
        if weights != self.network.weights() {
            self.network.weights_mut().copy_from_slice(weights);
        }
    }

    fn replace(&mut self, network: Mlp<T>) -> Result<(), Error> {
        (self.batch_loss, self.network) = (BatchLoss::new(&network, self.loss)?, network);
        Ok(())
    }
}

impl<'a, T: Precision + Scalar, Y: Target<T>> Trainer<'a, NetworkModel<T, Y>> {
    /// A trainer that starts from the network's weights. The optimizer gets Gauss-Newton products.
    ///
    /// If the first samples are far from order 1, and the network has learned nothing of them, it is
    /// [standardized](Mlp::standardized) on them.
    ///
    /// # Errors
    /// Those of [`BatchLoss::new`] and [`for_model`](Self::for_model).
    pub fn new(
        network: Mlp<T>,
        loss: Loss<Y>,
        optimizer: impl Optimizer<Scalar = T> + Send + 'a,
    ) -> Result<Self, Error> {
        let weights = super::checked_copy(network.weights())?;
        let model = NetworkModel {
            batch_loss: BatchLoss::new(&network, loss)?,
            network,
            loss,
            may_standardize: true,
        };
        Ok(Self::of(model, weights, optimizer))
    }

    /// Trains on the samples as they are, however far from order 1.
    pub fn without_standardizing(mut self) -> Self {
        self.model.may_standardize = false;
        self
    }

    /// The network, with the trained [`weights`](Self::weights).
    #[must_use]
    pub fn network(&self) -> Mlp<T> {
        let mut network = self.model.network.clone();
        network.weights_mut().copy_from_slice(self.weights());
        network
    }
}

impl<T: Precision + Scalar, Y: Target<T>> Model for NetworkModel<T, Y> {
    type Scalar = T;
    type Target = Y;

    fn check_batch(&self, batch: Batch<Self>) -> Result<usize, Error> {
        Ok(self.network.check_batch(batch.inputs, batch.targets)?)
    }

    fn loss(
        &mut self,
        _: &[T],
        batch: Batch<Self>,
        _: u64,
    ) -> Result<&mut dyn Curvature<Scalar = T>, Error> {
        self.batch_loss.set_batch(batch.inputs, batch.targets)?;
        Ok(&mut self.batch_loss)
    }

    fn score(&mut self, weights: &[T], batch: Batch<Self>, _: usize) -> Result<Score, Error> {
        self.set_weights(weights);
        Ok(self.network.score(batch.inputs, batch.targets)?)
    }

    fn would_adapt(&self, batch: Batch<Self>) -> bool {
        self.may_standardize && self.network.lacks_scales_for(batch.inputs, batch.targets)
    }

    fn adapt(&mut self, weights: &[T], samples: Batch<Self>) -> Result<(), Error> {
        let Batch { inputs, targets } = samples;
        self.set_weights(weights);
        if self.would_adapt(samples) && !self.network.has_meaningful_weights(inputs, targets) {
            self.replace(self.network.clone().standardized(inputs, targets)?)?;
        }
        Ok(())
    }

    fn identity(&self) -> Vec<(&'static str, String)> {
        vec![
            ("sizes", self.network.stated_sizes()),
            ("activation", self.network.activation().to_string()),
        ]
    }

    fn stated_loss(&self) -> String {
        self.loss.stated::<T>()
    }

    fn state(&self) -> State<T> {
        let mut state = State::new("network", 0);
        state.vectors.extend(self.network.means_and_scales());
        state
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        let mut network = self.network.clone();
        network.set_means_and_scales(&mut |name| state.vectors.get(name).cloned())?;
        self.replace(network)
    }
}

//! Training a model with an online optimizer.

#[cfg(feature = "safetensors")]
mod checkpoint;
mod function;
mod model;
mod network;
mod noise;
mod predictor;
mod progress;
mod reproducible;
mod run;
#[cfg(feature = "safetensors")]
mod saving;

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow;

use dual::Precision;
use nn::Score;
use sam::Optimizer;

#[cfg(feature = "safetensors")]
pub use self::checkpoint::saved_optimizer;
pub use self::function::FunctionModel;
pub use self::model::{Batch, Model};
pub use self::network::NetworkModel;
pub use self::noise::Noise;
pub use self::predictor::Predictor;
pub use self::progress::{Ending, Progress};
use crate::Error;

/// Where the loop stands. With the weights and the optimizer, it decides all later steps.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "safetensors"), allow(dead_code))]
struct Position<T> {
    steps: u64,
    epochs: u64,
    /// The samples in an epoch, and how many of them this epoch has used.
    rows: usize,
    rows_done: usize,
    /// The steps on batches of a stream, since the run began.
    streamed: u64,
    /// The batch losses since the last report.
    loss_sum: f64,
    losses: u64,
    /// The lowest held-out loss, its weights, and the reports since, for early stopping.
    best: Option<(f64, Vec<T>)>,
    stale_reports: u64,
}

impl<T> Position<T> {
    fn best_under(&self, patience: Option<u64>) -> Option<&[T]> {
        patience.and(self.best.as_ref()).map(|best| &best.1[..])
    }
}

/// Trains an [`Mlp`](nn::Mlp), [a function](Self::for_function) or [any model](Self::for_model) with any online optimizer, on
/// shuffled epochs or on a stream.
///
/// ```
/// use curvet::prelude::*;
///
/// let (inputs, labels) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
/// let network = Mlp::new(&[2, 8, 2], Activation::Tanh)?;
/// let optimizer = AutoSoap::new(&network.shapes());
/// let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?;
/// trainer.run_epochs(&inputs, &labels, 200)?;
/// assert_eq!(trainer.network().classify(&inputs)?, labels);
/// # Ok::<(), curvet::Error>(())
/// ```
#[must_use]
pub struct Trainer<'a, M: Model = NetworkModel> {
    model: M,
    weights: Vec<M::Scalar>,
    optimizer: Box<dyn Optimizer<Scalar = M::Scalar> + Send + 'a>,
    position: Position<M::Scalar>,
    batch_size: usize,
    seed: u64,
    report_every: Option<u64>,
    patience: Option<u64>,
    held_out: Option<Batch<'a, M>>,
    observer: Box<dyn FnMut(Progress) -> ControlFlow<()> + Send + 'a>,
    /// The batches of a stream that were read ahead.
    pending: VecDeque<run::OwnedBatch<M>>,
    /// How many batches of a stream the run that was taken up has already used.
    batches_to_skip: u64,
    #[cfg(feature = "safetensors")]
    saving: saving::Saving,
}

impl<'a, M: Model> Trainer<'a, M> {
    /// A trainer for any model, which starts from these weights.
    ///
    /// # Errors
    /// A weight that is not finite, or no memory for them.
    pub fn for_model(
        model: M,
        weights: &[M::Scalar],
        optimizer: impl Optimizer<Scalar = M::Scalar> + Send + 'a,
    ) -> Result<Self, Error> {
        Ok(Self::of(model, checked_copy(weights)?, optimizer))
    }

    fn of(
        model: M,
        weights: Vec<M::Scalar>,
        optimizer: impl Optimizer<Scalar = M::Scalar> + Send + 'a,
    ) -> Self {
        Self {
            model,
            weights,
            optimizer: Box::new(optimizer),
            position: Position::default(),
            batch_size: 32,
            seed: 0,
            report_every: None,
            patience: None,
            held_out: None,
            observer: Box::new(|_| ControlFlow::Continue(())),
            pending: VecDeque::new(),
            batches_to_skip: 0,
            #[cfg(feature = "safetensors")]
            saving: saving::Saving::default(),
        }
    }

    /// Sets the samples in a batch. The default is 32, and an epoch's last batch may be short.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Sets the seed of the shuffling, and of a model's random numbers. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reports after this many steps, in place of every epoch or every 1000 steps of a stream.
    pub fn report_every(self, steps: u64) -> Self {
        Self {
            report_every: Some(steps),
            ..self
        }
    }

    /// Scores these samples at every report.
    pub fn held_out(self, inputs: &'a [M::Scalar], targets: &'a [M::Target]) -> Self {
        Self {
            held_out: Some(Batch { inputs, targets }),
            ..self
        }
    }

    /// Stops after this many reports in a row with no new lowest held-out loss.
    /// The [`weights`](Self::weights) are then those of the best report.
    pub fn patience(self, reports: u64) -> Self {
        Self {
            patience: Some(reports),
            ..self
        }
    }

    /// Calls `observer` at every report. `Break` ends the run, and another call continues it.
    pub fn observer(self, observer: impl FnMut(Progress) -> ControlFlow<()> + Send + 'a) -> Self {
        Self {
            observer: Box::new(observer),
            ..self
        }
    }

    /// The trained weights: the best so far under [`patience`](Self::patience), and otherwise the
    /// optimizer's [estimate](Optimizer::estimate).
    #[must_use]
    pub fn weights(&self) -> &[M::Scalar] {
        (self.position.best_under(self.patience))
            .unwrap_or_else(|| self.optimizer.estimate(&self.weights))
    }

    /// The model, and the trained [`weights`](Self::weights) to use it with.
    pub fn trained(&mut self) -> (&mut M, &[M::Scalar]) {
        let best = self.position.best_under(self.patience);
        (
            &mut self.model,
            best.unwrap_or_else(|| self.optimizer.estimate(&self.weights)),
        )
    }

    /// The score of the trained [`weights`](Self::weights) on some samples.
    ///
    /// # Errors
    /// Samples that do not suit the model, or bad settings.
    pub fn score(&mut self, inputs: &[M::Scalar], targets: &[M::Target]) -> Result<Score, Error> {
        self.check_settings()?;
        let (batch_size, (model, weights)) = (self.batch_size, self.trained());
        model.score(weights, Batch { inputs, targets }, batch_size)
    }

    /// The number of steps taken.
    #[must_use]
    pub fn steps(&self) -> u64 {
        self.position.steps
    }
}

fn checked_copy<T: Precision>(weights: &[T]) -> Result<Vec<T>, Error> {
    if let Some(index) = weights.iter().position(|weight| !weight.is_finite()) {
        return Err(Error::Training(format!(
            "weight {index} is {}",
            weights[index]
        )));
    }
    let (mut copy, count) = (Vec::new(), weights.len());
    (copy.try_reserve_exact(count)).map_err(|_| {
        Error::Training(format!(
            "there is not enough memory to train {count} weights"
        ))
    })?;
    copy.extend_from_slice(weights);
    Ok(copy)
}

impl<M: Model> fmt::Debug for Trainer<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer")
            .field("weights", &self.weights.len())
            .field("steps", &self.position.steps)
            .field("epochs", &self.position.epochs)
            .field("batch_size", &self.batch_size)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

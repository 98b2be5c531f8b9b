//! The training loop for a model and an online optimizer.

#[cfg(feature = "safetensors")]
mod checkpoint;
mod function;
mod model;
mod network;
mod progress;

use std::fmt;
use std::ops::ControlFlow;

use dual::Precision;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use sam::{Optimizer, Scalar};

pub use self::function::FunctionTrainer;
use self::model::Model;
use self::network::Network;
pub use self::progress::{Ending, Progress};
use crate::Error;

/// A stream has no epochs, so by default it reports after this many steps.
const STREAM_REPORT_STEPS: u64 = 1000;

/// Where the loop stands. With the weights and the optimizer, it decides all later steps.
#[derive(Clone, Debug, Default)]
struct Position<T> {
    steps: u64,
    epochs: u64,
    /// The samples in an epoch, and how many of them this epoch has used.
    rows: usize,
    rows_done: usize,
    /// The batch losses since the last report.
    loss_sum: f64,
    losses: u64,
    /// The lowest held-out loss, its weights, and the reports since, for early stopping.
    best: Option<(f64, Vec<T>)>,
    stale_reports: u64,
}

/// Trains an [`Mlp`](nn::Mlp) or [any function](Self::for_function) with any online optimizer, on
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
pub struct Trainer<'a, T: Precision = f64, Y = usize, M = Network<T, Y>> {
    model: M,
    weights: Vec<T>,
    optimizer: Box<dyn Optimizer<Scalar = T> + Send + 'a>,
    position: Position<T>,
    batch_size: usize,
    seed: u64,
    report_every: Option<u64>,
    patience: Option<u64>,
    held_out: Option<(&'a [T], &'a [Y])>,
    observer: Box<dyn FnMut(Progress) -> ControlFlow<()> + Send + 'a>,
    checkpoint: Option<std::path::PathBuf>,
    /// Whether this run has saved since its last step.
    is_saved: bool,
}

impl<'a, T: Precision + Scalar, Y: Copy, M: Model<T, Y>> Trainer<'a, T, Y, M> {
    fn of(model: M, weights: Vec<T>, optimizer: impl Optimizer<Scalar = T> + Send + 'a) -> Self {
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
            checkpoint: None,
            is_saved: false,
        }
    }

    /// Sets the samples in a batch. The default is 32, and an epoch's last batch may be short.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Sets the seed of the shuffling. The default is 0.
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
    pub fn held_out(self, inputs: &'a [T], targets: &'a [Y]) -> Self {
        Self {
            held_out: Some((inputs, targets)),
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
    pub fn weights(&self) -> &[T] {
        match (&self.position.best, self.patience) {
            (Some((_, best)), Some(_)) => best,
            _ => self.optimizer.estimate(&self.weights),
        }
    }

    /// The number of steps taken.
    #[must_use]
    pub fn steps(&self) -> u64 {
        self.position.steps
    }

    /// Trains until `epochs` passes over the samples are complete, counting those of earlier calls
    /// and of a resumed checkpoint.
    ///
    /// # Errors
    /// Bad settings, samples or checkpoint path, before any step. After a failed step or save, the
    /// trainer is as the last good step left it.
    pub fn run_epochs(
        &mut self,
        inputs: &[T],
        targets: &[Y],
        epochs: u64,
    ) -> Result<Ending, Error> {
        self.check_settings()?;
        let rows = self.model.check_batch(inputs, targets)?;
        if self.position.rows_done > 0 && self.position.rows != rows {
            return Err(Error::Training(format!(
                "an epoch of {} samples is under way, but {rows} were given",
                self.position.rows
            )));
        }
        self.saving(|trainer| {
            trainer.position.rows = rows;
            trainer.take_epochs(inputs, targets, epochs)
        })
    }

    fn take_epochs(&mut self, inputs: &[T], targets: &[Y], epochs: u64) -> Result<Ending, Error> {
        let rows = self.position.rows;
        let (mut order, mut batch_inputs, mut batch_targets) = (Vec::new(), Vec::new(), Vec::new());
        while self.position.epochs < epochs {
            if let Some(ending) = self.standing_ending() {
                return Ok(ending);
            }
            let done = self.position.rows_done;
            if order.is_empty() || done == 0 {
                self.shuffle(&mut order);
            }
            let batch = &order[done..rows.min(done.saturating_add(self.batch_size))];
            gather(inputs, rows, batch, &mut batch_inputs);
            gather(targets, rows, batch, &mut batch_targets);
            self.step(&batch_inputs, &batch_targets)?;
            self.position.rows_done = (done + batch.len()) % rows;
            let ends_epoch = self.position.rows_done == 0;
            self.position.epochs += u64::from(ends_epoch);
            let is_due = self.report_every.map_or(ends_epoch, |every| {
                self.position.steps.is_multiple_of(every)
            });
            if is_due && self.report()?.is_break() {
                return Ok(Ending::Stopped);
            }
        }
        Ok(Ending::Finished)
    }

    /// Takes a step on each batch of inputs and targets, until they run out or the run is stopped.
    /// To resume a stream, skip its first [`steps`](Self::steps) batches.
    ///
    /// ```
    /// use curvet::prelude::*;
    ///
    /// let line = (0..500).map(|step| f64::from(step).sin()).map(|x| ([x], [3.0 * x + 1.0]));
    /// let network = Mlp::new(&[1, 1], Activation::Identity)?;
    /// let mut trainer = Trainer::new(network, Loss::squared_error(), GradientDescent::new(0.3))?;
    /// trainer.run_stream(line)?;
    /// assert!((trainer.network().predict(&[2.0])?[0] - 7.0).abs() < 1e-6);
    /// # Ok::<(), curvet::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`run_epochs`](Self::run_epochs), except that a bad batch is found when it comes.
    pub fn run_stream(
        &mut self,
        batches: impl IntoIterator<Item = (impl AsRef<[T]>, impl AsRef<[Y]>)>,
    ) -> Result<Ending, Error> {
        self.check_settings()?;
        let mut batches = batches.into_iter();
        let every = self.report_every.unwrap_or(STREAM_REPORT_STEPS);
        self.saving(|trainer| {
            loop {
                if let Some(ending) = trainer.standing_ending() {
                    return Ok(ending);
                }
                let Some((inputs, targets)) = batches.next() else {
                    return Ok(Ending::Finished);
                };
                trainer.step(inputs.as_ref(), targets.as_ref())?;
                if trainer.position.steps.is_multiple_of(every) && trainer.report()?.is_break() {
                    return Ok(Ending::Stopped);
                }
            }
        })
    }

    /// Tries the checkpoint's path before a run, and saves after it, however it ends.
    fn saving(
        &mut self,
        run: impl FnOnce(&mut Self) -> Result<Ending, Error>,
    ) -> Result<Ending, Error> {
        #[cfg(feature = "safetensors")]
        self.try_checkpoint()?;
        self.is_saved = false;
        let steps = self.position.steps;
        self.model.confirm(&self.weights)?;
        let outcome =
            run(self).and_then(|ending| self.model.confirm(&self.weights).map(|()| ending));
        match outcome {
            Ok(ending) => self.save_checkpoint().map(|()| ending),
            Err(error) => {
                // With no work to keep, an older file is worth more than a new one.
                if self.position.steps > steps {
                    // The run's own error says more than a failed save's.
                    let _ = self.save_checkpoint();
                }
                Err(error)
            }
        }
    }

    fn save_checkpoint(&mut self) -> Result<(), Error> {
        if let Some(_path) = self.checkpoint.as_ref().filter(|_| !self.is_saved) {
            #[cfg(feature = "safetensors")]
            self.save(_path)?;
            self.is_saved = true;
        }
        Ok(())
    }

    fn check_settings(&self) -> Result<(), Error> {
        let counts = [
            ("batch size", Some(self.batch_size as u64)),
            ("number of steps between reports", self.report_every),
            ("patience", self.patience),
        ];
        if let Some((name, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            return Err(Error::Training(format!(
                "the {name} is 0, but it must be at least 1"
            )));
        }
        match self.held_out {
            Some((inputs, targets)) => self
                .model
                .check_batch(inputs, targets)
                .map(drop)
                .map_err(|error| Error::Training(format!("in the held-out samples, {error}"))),
            None if self.patience.is_some() => Err(Error::Training(
                "`patience` needs `held_out` samples".into(),
            )),
            None => Ok(()),
        }
    }

    /// An ending that follows from the state alone, so that a resumed run reaches it too.
    fn standing_ending(&self) -> Option<Ending> {
        if self
            .patience
            .is_some_and(|patience| self.position.stale_reports >= patience)
        {
            Some(Ending::EarlyStop)
        } else {
            self.optimizer.has_converged().then_some(Ending::Converged)
        }
    }

    /// The order depends only on the seed and the epoch, so a checkpoint need not store it.
    fn shuffle(&self, order: &mut Vec<usize>) {
        order.clear();
        order.extend(0..self.position.rows);
        order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(
            self.seed.rotate_left(32) ^ self.position.epochs,
        ));
    }

    fn step(&mut self, inputs: &[T], targets: &[Y]) -> Result<(), Error> {
        let loss = (self.model).step(&mut *self.optimizer, &mut self.weights, inputs, targets)?;
        self.is_saved = false;
        self.position.loss_sum += loss.widen();
        self.position.losses += 1;
        self.position.steps += 1;
        Ok(())
    }

    fn report(&mut self) -> Result<ControlFlow<()>, Error> {
        let estimate = self.optimizer.estimate(&self.weights);
        let held_out = self
            .held_out
            .map(|(inputs, targets)| self.model.score(estimate, inputs, targets, self.batch_size))
            .transpose()?;
        if let Some(score) = held_out.filter(|_| self.patience.is_some()) {
            self.position.stale_reports += 1;
            if score.loss
                < self
                    .position
                    .best
                    .as_ref()
                    .map_or(f64::INFINITY, |best| best.0)
            {
                (self.position.best, self.position.stale_reports) =
                    (Some((score.loss, estimate.to_vec())), 0);
            }
        }
        let Position {
            steps,
            epochs,
            loss_sum,
            losses,
            ..
        } = self.position;
        (self.position.loss_sum, self.position.losses) = (0.0, 0);
        self.save_checkpoint()?;
        Ok((self.observer)(Progress {
            steps,
            epochs,
            training_loss: loss_sum / losses as f64,
            held_out,
        }))
    }
}

/// Copies the `chosen` rows of a table into `batch`.
fn gather<E: Copy>(table: &[E], rows: usize, chosen: &[usize], batch: &mut Vec<E>) {
    let width = table.len() / rows;
    batch.clear();
    chosen
        .iter()
        .for_each(|row| batch.extend_from_slice(&table[row * width..][..width]));
}

impl<T: Precision, Y, M> fmt::Debug for Trainer<'_, T, Y, M> {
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

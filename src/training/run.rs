//! The training loop.

use std::ops::ControlFlow;

use dual::Precision;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::{Batch, Ending, Model, Position, Progress, Trainer};
use crate::Error;

/// A stream has no epochs, so by default it reports after this many steps.
const STREAM_REPORT_STEPS: u64 = 1000;
/// A model that adapts to a stream sees this many samples first.
const ROWS_AHEAD: usize = 256;

pub(super) type OwnedBatch<M> = (Vec<<M as Model>::Scalar>, Vec<<M as Model>::Target>);

impl<M: Model> Trainer<'_, M> {
    /// Trains until `epochs` passes over the samples are complete, counting those of earlier calls
    /// and of a resumed checkpoint.
    ///
    /// # Errors
    /// Bad settings, samples or checkpoint path, before any step. After a failed step or save, the
    /// trainer is as the last good step left it.
    pub fn run_epochs(
        &mut self,
        inputs: &[M::Scalar],
        targets: &[M::Target],
        epochs: u64,
    ) -> Result<Ending, Error> {
        self.check_settings()?;
        let samples = Batch { inputs, targets };
        let rows = self.model.check_batch(samples)?;
        self.try_checkpoint()?;
        self.begin(samples)?;
        let Position {
            rows: under_way,
            rows_done,
            ..
        } = self.position;
        if self.position.epochs < epochs {
            if rows_done > 0 && under_way != rows {
                return Err(Error::Training(format!(
                    "an epoch of {under_way} samples is under way, but {rows} were given"
                )));
            } else if self.position.steps == 0 {
                self.model.adapt(&self.weights, samples)?;
            }
            self.position.rows = rows;
        }
        self.saving(|trainer| trainer.take_epochs(inputs, targets, epochs))
    }

    fn take_epochs(
        &mut self,
        inputs: &[M::Scalar],
        targets: &[M::Target],
        epochs: u64,
    ) -> Result<Ending, Error> {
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
    /// After `resume`, skip the first [`steps`](Self::steps) batches of the stream. A run that
    /// `checkpoint` takes up skips them by itself.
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
        batches: impl IntoIterator<Item = (impl AsRef<[M::Scalar]>, impl AsRef<[M::Target]>)>,
    ) -> Result<Ending, Error> {
        self.check_settings()?;
        self.try_checkpoint()?;
        let mut batches = batches.into_iter().fuse();
        if self.standing_ending().is_none() {
            let mut owned = batches
                .by_ref()
                .map(|(inputs, targets)| (inputs.as_ref().to_vec(), targets.as_ref().to_vec()));
            self.open_stream(&mut owned)?;
        }
        let every = self.report_every.unwrap_or(STREAM_REPORT_STEPS);
        self.saving(|trainer| {
            loop {
                if let Some(ending) = trainer.standing_ending() {
                    return Ok(ending);
                }
                let held = trainer.pending.pop_front();
                let fresh = if held.is_none() { batches.next() } else { None };
                let (inputs, targets) = match (&held, &fresh) {
                    (Some((inputs, targets)), _) => (&inputs[..], &targets[..]),
                    (_, Some((inputs, targets))) => (inputs.as_ref(), targets.as_ref()),
                    _ => return Ok(Ending::Finished),
                };
                if trainer.batches_to_skip > 0 {
                    trainer.batches_to_skip -= 1;
                    continue;
                }
                trainer.step(inputs, targets)?;
                trainer.position.streamed += 1;
                if trainer.position.steps.is_multiple_of(every) && trainer.report()?.is_break() {
                    return Ok(Ending::Stopped);
                }
            }
        })
    }

    /// Reads the first batch of a stream, and more if the model is to adapt to them.
    fn open_stream(
        &mut self,
        batches: &mut dyn Iterator<Item = OwnedBatch<M>>,
    ) -> Result<(), Error> {
        let Some((mut inputs, mut targets)) = self.pending.pop_front().or_else(|| batches.next())
        else {
            return Ok(());
        };
        let first = Batch {
            inputs: &inputs,
            targets: &targets,
        };
        let mut rows = self.model.check_batch(first)?;
        self.begin(first)?;
        self.pending.push_front((inputs.clone(), targets.clone()));
        if self.position.steps > 0 || !self.model.would_adapt(first) {
            return Ok(());
        }
        while rows < ROWS_AHEAD
            && let Some(next) = batches.next()
        {
            let own = self.model.check_batch(Batch {
                inputs: &next.0,
                targets: &next.1,
            });
            if own.is_ok() {
                inputs.extend_from_slice(&next.0);
                targets.extend_from_slice(&next.1);
            }
            self.pending.push_back(next);
            // A bad batch is refused when its turn comes.
            rows += own.unwrap_or(ROWS_AHEAD);
        }
        self.model.adapt(
            &self.weights,
            Batch {
                inputs: &inputs,
                targets: &targets,
            },
        )
    }

    /// Saves after a run, however it ends.
    fn saving(
        &mut self,
        run: impl FnOnce(&mut Self) -> Result<Ending, Error>,
    ) -> Result<Ending, Error> {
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

    pub(super) fn check_settings(&self) -> Result<(), Error> {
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
            Some(samples) => self
                .model
                .check_batch(samples)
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

    fn step(&mut self, inputs: &[M::Scalar], targets: &[M::Target]) -> Result<(), Error> {
        // Unlike the seed of any shuffle.
        let seed = !(self.seed.rotate_left(32) ^ self.position.steps);
        let problem = self
            .model
            .loss(&self.weights, Batch { inputs, targets }, seed)?;
        let loss = self.optimizer.step(problem, &mut self.weights)?;
        self.position.loss_sum += loss.widen();
        self.position.losses += 1;
        self.position.steps += 1;
        Ok(())
    }

    fn report(&mut self) -> Result<ControlFlow<()>, Error> {
        let estimate = self.optimizer.estimate(&self.weights);
        let held_out = self
            .held_out
            .map(|samples| self.model.score(estimate, samples, self.batch_size))
            .transpose()?;
        if let Some(score) = held_out.filter(|_| self.patience.is_some()) {
            if score.loss.is_nan() || (score.loss == f64::INFINITY && self.position.best.is_none())
            {
                return Err(Error::Training(format!(
                    "the held-out loss is {} after {} steps, so `patience` cannot tell whether it improves: look for \
                     NaN or infinities in the held-out samples",
                    score.loss, self.position.steps
                )));
            }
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

/// With no files, a run has nothing to take up or to save.
#[cfg(not(feature = "safetensors"))]
impl<M: Model> Trainer<'_, M> {
    fn try_checkpoint(&self) -> Result<(), Error> {
        Ok(())
    }

    fn begin(&self, _: Batch<M>) -> Result<(), Error> {
        Ok(())
    }

    fn save_checkpoint(&self) -> Result<(), Error> {
        Ok(())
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

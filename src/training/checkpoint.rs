//! A trainer's weights, optimizer state and position in one file.

use std::path::{Path, PathBuf};

use dual::Precision;
use nn::FileFault;
use nn::archive::{self, Archive, Format};
use sam::{Scalar, State};

use super::{Model, Position, Trainer};
use crate::Error;

const FORMAT: Format = Format {
    name: "checkpoint",
    version: 2,
};
const NUMBER_PREFIX: &str = "optimizer.number.";
const VECTOR_PREFIX: &str = "optimizer.vector.";

impl<T: Precision + Scalar, Y: Copy, M: Model<T, Y>> Trainer<'_, T, Y, M> {
    /// [Saves](Self::save) to `path` at every report, and at the end of every run, even by an error.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self {
            checkpoint: Some(path.into()),
            ..self
        }
    }

    pub(super) fn try_checkpoint(&self) -> Result<(), nn::Error> {
        (self.checkpoint.iter())
            .try_for_each(|path| archive::at(path, || Ok(archive::check_writable(path)?)))
    }

    /// Saves the weights, the optimizer's state, the loop's position and the settings, with a checksum.
    /// The file is replaced in one step, so an interrupted save leaves the old one whole. A symbolic
    /// link is written through.
    ///
    /// # Errors
    /// [`nn::Error::File`] if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let mut archive = Archive::default();
        let position = &self.position;
        let state = self.optimizer.state();
        for (key, value) in self.model.identity().into_iter().chain(self.settings()) {
            archive.set_text(key, value);
        }
        self.model.put(&mut archive);
        archive.set_text("steps", position.steps);
        archive.set_text("epochs", position.epochs);
        archive.set_text("rows", position.rows);
        archive.set_text("rows_done", position.rows_done);
        // Rust prints the shortest text that reads back as the same float.
        archive.set_text("loss_sum", position.loss_sum);
        archive.set_text("losses", position.losses);
        archive.set_text("stale_reports", position.stale_reports);
        archive.set_text("optimizer.method", &state.method);
        archive.set_text("optimizer.steps", state.steps);
        for (name, number) in state.numbers {
            archive.set_text(&format!("{NUMBER_PREFIX}{name}"), number);
        }
        let mut vectors: Vec<_> = state
            .vectors
            .into_iter()
            .map(|(name, vector)| (format!("{VECTOR_PREFIX}{name}"), vector))
            .collect();
        vectors.push(("weights".into(), self.weights.clone()));
        if let Some((loss, weights)) = &position.best {
            archive.set_text("best_loss", loss);
            vectors.push(("best_weights".into(), weights.clone()));
        }
        archive.tensors.extend(
            vectors
                .into_iter()
                .map(|(name, vector)| (name, (vec![vector.len()], vector))),
        );
        Ok(archive::at(path.as_ref(), || {
            archive.save(FORMAT, path.as_ref())
        })?)
    }

    /// Takes up the run that a checkpoint saved. Given the same samples on the same machine and
    /// thread count, it goes on bit for bit as that run would have. For that, a function of your own
    /// needs [`Planning::Never`](dual::Planning::Never). A network takes the saved one's means and scales.
    ///
    /// ```
    /// use curvet::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("run.safetensors");
    /// let network = Mlp::new(&[1, 2], Activation::Tanh)?;
    /// let trainer = || Trainer::new(network.clone(), Loss::cross_entropy(), AutoSam::default());
    /// trainer()?.checkpoint(&path).run_epochs(&[-1.0, 1.0], &[0, 1], 3)?;
    ///
    /// let mut later = trainer()?;
    /// later.resume(&path)?;
    /// assert_eq!(later.steps(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`nn::Error::File`], whose [`FileFault`] says what is wrong. Another model, precision or
    /// optimizer is a mismatch, and so are other settings. The trainer is then as it was.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(archive::at(path.as_ref(), || {
            self.load(path.as_ref(), &self.settings())
        })?)
    }

    /// Like [`resume`](Self::resume), but it goes on under this trainer's batch size, seed, loss and
    /// optimizer settings, whatever the saved run's were.
    pub fn resume_with_new_settings(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(archive::at(path.as_ref(), || {
            self.load(path.as_ref(), &[])
        })?)
    }

    /// What must be the same for a run to go on as it would have.
    fn settings(&self) -> [(&'static str, String); 4] {
        [
            ("batch_size", self.batch_size.to_string()),
            ("seed", self.seed.to_string()),
            ("loss", self.model.stated_loss()),
            ("optimizer.settings", self.optimizer.stated_settings()),
        ]
    }

    fn load(&mut self, path: &Path, settings: &[(&'static str, String)]) -> Result<(), FileFault> {
        let mut archive = Archive::<T>::load(FORMAT, path)?;
        let is_first_version = archive.text::<u64>(archive::VERSION_KEY)? == 1;
        if is_first_version {
            // It is of a network, and the settings that it does not state are taken on trust.
            archive.set_text("model", "network");
            archive.set_text("loss", self.model.stated_loss());
            archive.set_text("optimizer.settings", self.optimizer.stated_settings());
        }
        require_same(&archive, &self.model.identity(), "")?;
        let len = self.weights.len();
        let weights = archive.take("weights", &[len])?;
        let model = self.model.taken(&mut archive)?;
        let position = position_in(&mut archive, len)?;
        let state = state_in(&mut archive, is_first_version.then_some(len))?;
        let advice = "; `resume_with_new_settings` allows that";
        // Another optimizer's settings differ too, but `restore` names the real cause.
        if let Err(fault) = require_same(&archive, settings, advice)
            && state.method == self.optimizer.state().method
        {
            return Err(fault);
        }
        archive.finish()?;
        // The last thing that can fail, and the first that changes anything.
        self.optimizer
            .restore(&state)
            .map_err(|error| FileFault::Mismatched(error.to_string()))?;
        (self.weights, self.position) = (weights, position);
        if let Some(model) = model {
            self.model = model;
        }
        Ok(())
    }
}

fn require_same<T: Precision>(
    archive: &Archive<T>,
    texts: &[(&str, String)],
    advice: &str,
) -> Result<(), FileFault> {
    for (key, ours) in texts {
        let saved: String = archive.text(key)?;
        if saved != *ours {
            return Err(FileFault::Mismatched(format!(
                "its `{key}` is {saved}, but the trainer's is {ours}{advice}"
            )));
        }
    }
    Ok(())
}

fn position_in<T: Precision>(
    archive: &mut Archive<T>,
    len: usize,
) -> Result<Position<T>, FileFault> {
    let has_best = archive.texts.contains_key("best_loss");
    let position = Position {
        steps: archive.text("steps")?,
        epochs: archive.text("epochs")?,
        rows: archive.text("rows")?,
        rows_done: archive.text("rows_done")?,
        loss_sum: archive.text("loss_sum")?,
        losses: archive.text("losses")?,
        stale_reports: archive.text("stale_reports")?,
        best: if has_best {
            Some((
                archive.text("best_loss")?,
                archive.take("best_weights", &[len])?,
            ))
        } else {
            None
        },
    };
    let is_possible = position.rows_done < position.rows.max(1)
        && position.steps < u64::MAX / 2
        && position
            .epochs
            .max(position.losses)
            .max(position.stale_reports)
            <= position.steps
        && position
            .best
            .as_ref()
            .is_none_or(|(loss, _)| loss.is_finite());
    if is_possible {
        Ok(position)
    } else {
        Err(FileFault::Damaged("no run could reach its position".into()))
    }
}

/// Reads an optimizer's state. Without a checksum to vouch for its vectors, they must have the
/// length `len`.
fn state_in<T: Precision + Scalar>(
    archive: &mut Archive<T>,
    len: Option<usize>,
) -> Result<State<T>, FileFault> {
    let mut state = State::new(
        &archive.text::<String>("optimizer.method")?,
        archive.text("optimizer.steps")?,
    );
    for key in archive.texts.keys() {
        if let Some(name) = key.strip_prefix(NUMBER_PREFIX) {
            state.numbers.insert(name.into(), archive.text(key)?);
        }
    }
    let stored: Vec<(String, usize)> = archive
        .tensors
        .iter()
        .map(|(key, (_, entries))| (key.clone(), entries.len()))
        .collect();
    for (key, found) in stored {
        if let Some(name) = key.strip_prefix(VECTOR_PREFIX) {
            let len = len
                .filter(|_| found > 0 || state.steps > 0)
                .unwrap_or(found);
            state
                .vectors
                .insert(name.into(), archive.take(&key, &[len])?);
        }
    }
    Ok(state)
}

//! A trainer's weights, optimizer state and position in one file.

use std::collections::BTreeMap;
use std::path::Path;

use dual::Precision;
use nn::FileFault;
use nn::archive::{self, Archive, Format};
use sam::{Scalar, State};

use super::{Model, Position, Trainer};
use crate::Error;

pub(super) const FORMAT: Format = Format {
    name: "checkpoint",
    version: 2,
};
const NUMBER_PREFIX: &str = "optimizer.number.";
const VECTOR_PREFIX: &str = "optimizer.vector.";
const MODEL_PREFIX: &str = "model.number.";

/// The method of the optimizer that saved a checkpoint, such as `auto_soap`, `auto_sam` or `adam`.
///
/// # Errors
/// [`nn::Error::File`] unless the file is a checkpoint.
pub fn saved_optimizer(path: impl AsRef<Path>) -> Result<String, Error> {
    Ok(archive::at(path.as_ref(), || {
        let texts = archive::texts_of(FORMAT, path.as_ref())?;
        (Archive::<f64> {
            texts,
            ..Archive::default()
        })
        .text("optimizer.method")
    })?)
}

/// What tells one checkpoint from another. The first version has no checksum.
pub(super) fn identity_of(texts: &BTreeMap<String, String>) -> String {
    (texts.get(archive::CHECKSUM_KEY).cloned()).unwrap_or_else(|| format!("{texts:?}"))
}

impl<M: Model> Trainer<'_, M> {
    /// Saves the weights, the optimizer's state, the loop's position and the settings, with a checksum.
    /// The file is replaced in one step, so an interrupted save leaves the old one whole. A symbolic
    /// link is written through.
    ///
    /// # Errors
    /// [`nn::Error::File`] if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let mut archive = Archive::default();
        let position = &self.position;
        let (state, model) = (self.optimizer.state(), self.model.state());
        for (key, value) in self.model.identity().into_iter().chain(self.settings()) {
            archive.set_text(key, value);
        }
        archive.set_text("model", &model.method);
        for (name, number) in model.numbers {
            archive.set_text(&format!("{MODEL_PREFIX}{name}"), number);
        }
        if let Some(origin) = &self.saving.origin {
            archive.set_text("origin", origin);
            archive.set_text("streamed", position.streamed);
        }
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
        if let Some((name, _)) = vectors
            .iter()
            .find(|(name, _)| model.vectors.contains_key(name))
        {
            return Err(Error::Training(format!(
                "the model's state has a vector `{name}`, which is the trainer's own name"
            )));
        }
        vectors.extend(model.vectors);
        archive.tensors.extend(
            vectors
                .into_iter()
                .map(|(name, vector)| (name, (vec![vector.len()], vector))),
        );
        let path = path.as_ref();
        self.saving
            .own(path, archive::at(path, || archive.save(FORMAT, path))?);
        Ok(())
    }

    /// Takes up the run that a checkpoint saved. Given the same samples on the same machine and
    /// thread count, it goes on bit for bit as that run would have. A network takes the saved one's means and scales.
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
        self.resume_under(path.as_ref(), &self.settings())
    }

    /// Like [`resume`](Self::resume), but it goes on under this trainer's batch size, seed, loss and
    /// optimizer settings, whatever the saved run's were.
    pub fn resume_with_new_settings(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.resume_under(path.as_ref(), &[])
    }

    fn resume_under(
        &mut self,
        path: &Path,
        settings: &[(&'static str, String)],
    ) -> Result<(), Error> {
        archive::at(path, || self.load(path, settings))?;
        self.saving.restart();
        self.pending.clear();
        self.batches_to_skip = 0;
        Ok(())
    }

    /// What must be the same for a run to go on as it would have.
    pub(super) fn settings(&self) -> [(&'static str, String); 4] {
        [
            ("batch_size", self.batch_size.to_string()),
            ("seed", self.seed.to_string()),
            ("loss", self.model.stated_loss()),
            ("optimizer.settings", self.optimizer.stated_settings()),
        ]
    }

    pub(super) fn load(
        &mut self,
        path: &Path,
        settings: &[(&'static str, String)],
    ) -> Result<(), FileFault> {
        let mut archive = Archive::load(FORMAT, path)?;
        let (identity, before) = (identity_of(&archive.texts), self.model.state());
        let is_first_version = archive.text::<u64>(archive::VERSION_KEY)? == 1;
        if is_first_version {
            // It is of a network, and the settings that it does not state are taken on trust.
            archive.set_text("model", "network");
            archive.set_text("loss", self.model.stated_loss());
            archive.set_text("optimizer.settings", self.optimizer.stated_settings());
        }
        require_same(&archive, &[("model", before.method.clone())], "")?;
        require_same(&archive, &self.model.identity(), "")?;
        let (len, origin) = (self.weights.len(), archive.texts.get("origin").cloned());
        let weights = archive.take("weights", &[len])?;
        let position = position_in(&mut archive, len)?;
        let state = state_in(&mut archive, is_first_version.then_some(len))?;
        let advice = "; `resume_with_new_settings` allows that, and `start_over` replaces the run";
        // Another optimizer's settings differ too, but `restore` names the real cause.
        if let Err(fault) = require_same(&archive, settings, advice)
            && state.method == self.optimizer.state().method
        {
            return Err(fault);
        }
        let mut model = State::new(&before.method, 0);
        model.numbers = numbers_in(&archive, MODEL_PREFIX)?;
        model.vectors = (archive
            .tensors
            .iter()
            .map(|(name, it)| (name.clone(), it.1.clone())))
        .collect();
        self.model.restore(&model).map_err(mismatch)?;
        let taken = self.model.state().vectors;
        archive.tensors.retain(|name, _| !taken.contains_key(name));
        if let Err(fault) =
            (archive.finish()).and_then(|()| self.optimizer.restore(&state).map_err(mismatch))
        {
            self.model.restore(&before).map_err(mismatch)?;
            return Err(fault);
        }
        (self.weights, self.position) = (weights, position);
        self.saving.origin = origin;
        self.saving.own(path, identity);
        Ok(())
    }
}

fn mismatch(error: impl ToString) -> FileFault {
    FileFault::Mismatched(error.to_string())
}

fn numbers_in<T: Precision>(
    archive: &Archive<T>,
    prefix: &str,
) -> Result<BTreeMap<String, f64>, FileFault> {
    let names = archive
        .texts
        .keys()
        .filter_map(|key| Some((key.strip_prefix(prefix)?, key)));
    names
        .map(|(name, key)| Ok((name.into(), archive.text(key)?)))
        .collect()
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
        streamed: if archive.texts.contains_key("origin") {
            archive.text("streamed")?
        } else {
            0
        },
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
            .max(position.streamed)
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
    state.numbers = numbers_in(archive, NUMBER_PREFIX)?;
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

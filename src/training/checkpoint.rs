//! A trainer's weights, optimizer state and position in one file.

use std::path::{Path, PathBuf};

use dual::Precision;
use nn::archive::{self, Archive, Format};
use nn::{FileFault, Target};
use sam::{Scalar, State};

use super::{Position, Trainer};
use crate::Error;

const FORMAT: Format = Format {
    name: "checkpoint",
    version: 1,
};
const NUMBER_PREFIX: &str = "optimizer.number.";
const VECTOR_PREFIX: &str = "optimizer.vector.";

impl<T: Precision + Scalar, Y: Target<T>> Trainer<'_, T, Y> {
    /// [Saves](Self::save) to `path` at every report.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self {
            checkpoint: Some(path.into()),
            ..self
        }
    }

    /// Saves the weights, the optimizer's state and the loop's position. The file is replaced in
    /// one step, so an interrupted save leaves the old one whole.
    ///
    /// # Errors
    /// [`nn::Error::File`] if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (mut archive, position, state) =
            (Archive::default(), &self.position, self.optimizer.state());
        for (key, value) in self.identity() {
            archive.set_text(key, value);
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
        vectors.push(("weights".into(), self.network.weights().to_vec()));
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

    /// Takes up the run that a checkpoint saved. Given the same samples, loss and optimizer settings
    /// on the same machine and thread count, it goes on bit for bit as that run would have.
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
    /// [`nn::Error::File`], whose [`FileFault`] says what is wrong. Another architecture, precision,
    /// optimizer, batch size or seed is a mismatch. The trainer is then as it was.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(archive::at(path.as_ref(), || {
            let mut archive = Archive::<T>::load(FORMAT, path.as_ref())?;
            for (key, ours) in self.identity() {
                let saved: String = archive.text(key)?;
                if saved != ours {
                    return Err(FileFault::Mismatched(format!(
                        "its `{key}` is {saved}, but the trainer's is {ours}"
                    )));
                }
            }
            let len = self.network.weights().len();
            let weights = archive.take("weights", &[len])?;
            let (position, state) = (
                position_in(&mut archive, len)?,
                state_in(&mut archive, len)?,
            );
            archive.finish()?;
            // The last thing that can fail, and the first that changes anything.
            self.optimizer
                .restore(&state)
                .map_err(|error| FileFault::Mismatched(error.to_string()))?;
            self.network.weights_mut().copy_from_slice(&weights);
            self.position = position;
            Ok(())
        })?)
    }

    /// What must be the same for the weights and the position to keep their meaning.
    fn identity(&self) -> [(&'static str, String); 4] {
        [
            (
                "sizes",
                self.network
                    .sizes()
                    .iter()
                    .map(usize::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
            ),
            ("activation", self.network.activation().to_string()),
            ("batch_size", self.batch_size.to_string()),
            ("seed", self.seed.to_string()),
        ]
    }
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

fn state_in<T: Precision + Scalar>(
    archive: &mut Archive<T>,
    len: usize,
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
    let stored: Vec<(String, bool)> = archive
        .tensors
        .iter()
        .map(|(key, (_, entries))| (key.clone(), entries.is_empty()))
        .collect();
    for (key, is_empty) in stored {
        if let Some(name) = key.strip_prefix(VECTOR_PREFIX) {
            let len = if is_empty && state.steps == 0 { 0 } else { len };
            state
                .vectors
                .insert(name.into(), archive.take(&key, &[len])?);
        }
    }
    Ok(state)
}

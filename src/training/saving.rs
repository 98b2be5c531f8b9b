//! When a trainer takes up its checkpoint, and when it may replace it.
//!
//! It replaces only a file that it has itself written or read. It takes up only one of the same
//! *origin*, which is a digest of the weights and the samples that a program first trained on.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nn::FileFault;
use nn::archive;

use super::checkpoint::{FORMAT, identity_of};
use super::{Batch, Model, Trainer};
use crate::Error;

const ADVICE: &str =
    "call `resume` to go on from it, `start_over` to replace it, or choose another path";

#[derive(Debug, Default)]
pub(super) struct Saving {
    path: Option<PathBuf>,
    starts_over: bool,
    pub origin: Option<String>,
    /// Whether it has seen samples, since it was made or told to resume.
    has_begun: bool,
    /// The step that the file at `path` is known to hold.
    saved_steps: Option<u64>,
    /// What tells apart each file that this trainer has last written or read.
    own_files: Mutex<HashMap<PathBuf, String>>,
}

impl Saving {
    pub fn own(&self, path: &Path, identity: String) {
        (self
            .own_files
            .lock()
            .unwrap_or_else(PoisonError::into_inner))
        .insert(path.into(), identity);
    }

    /// Starts a new run from what has just been read.
    pub fn restart(&mut self) {
        (self.has_begun, self.saved_steps) = (false, None);
    }

    /// The origin and the steps of the checkpoint at `path`, unless it may be replaced.
    fn stranger(&self, path: &Path) -> Result<Option<(Option<String>, u64)>, FileFault> {
        let is_absent = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            found => found?.len() == 0,
        };
        if is_absent || self.starts_over {
            return Ok(None);
        }
        let mut texts = archive::texts_of(FORMAT, path)?;
        let own = self
            .own_files
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let identity = identity_of(&texts);
        let steps = texts
            .get("steps")
            .and_then(|it| it.parse().ok())
            .unwrap_or(0);
        Ok((!own.values().any(|it| *it == identity)).then(|| (texts.remove("origin"), steps)))
    }
}

fn another_run(steps: u64) -> FileFault {
    FileFault::Mismatched(format!(
        "it holds {steps} steps of a run that is not known to have had this start and these samples: {ADVICE}"
    ))
}

impl<M: Model> Trainer<'_, M> {
    /// [Saves](Self::save) to `path` at every report, and at the end of every run, even by an error.
    ///
    /// If the file is from an earlier run of the same program, with the same start, samples and settings,
    /// the run goes on from it. Any other file there is left as it is, and the run is an error.
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        (self.saving.path, self.saving.saved_steps) = (Some(path.into()), None);
        self
    }

    /// Lets the first save replace whatever is at the [`checkpoint`](Self::checkpoint)'s path.
    pub fn start_over(mut self) -> Self {
        self.saving.starts_over = true;
        self
    }

    pub(super) fn try_checkpoint(&mut self) -> Result<(), Error> {
        self.saving.saved_steps = None;
        let check = |path: &PathBuf| archive::at(path, || Ok(archive::check_writable(path)?));
        Ok(self.saving.path.iter().try_for_each(check)?)
    }

    /// Notes the first samples, and takes up the checkpoint if it is further on in the same run.
    pub(super) fn begin(&mut self, samples: Batch<M>) -> Result<(), Error> {
        if !std::mem::replace(&mut self.saving.has_begun, true) {
            let targets: Vec<M::Scalar> = samples.targets.iter().map(|&it| datum(it)).collect();
            let of_samples = digest(samples.inputs) + &digest(&targets);
            // A run that is resumed on the same samples is still that run.
            if !(self.saving.origin.as_ref()).is_some_and(|it| it.ends_with(&of_samples)) {
                self.saving.origin = Some(digest(&self.weights) + &of_samples);
                self.position.streamed = 0;
            }
        }
        let Some(path) = self.saving.path.clone() else {
            return Ok(());
        };
        Ok(archive::at(&path, || {
            match self.saving.stranger(&path)? {
                None => Ok(()),
                Some((theirs, steps))
                    if theirs == self.saving.origin && steps >= self.position.steps =>
                {
                    let streamed = self.position.streamed;
                    self.load(&path, &self.settings())?;
                    self.batches_to_skip += self.position.streamed.saturating_sub(streamed);
                    Ok(())
                }
                Some((_, steps)) => Err(another_run(steps)),
            }
        })?)
    }

    pub(super) fn save_checkpoint(&mut self) -> Result<(), Error> {
        let is_due = self.saving.saved_steps != Some(self.position.steps);
        let Some(path) = self.saving.path.as_ref().filter(|_| is_due) else {
            return Ok(());
        };
        if let Some((_, steps)) = archive::at(path, || self.saving.stranger(path))? {
            // A stream that was empty has no origin to compare, and no work to keep.
            return match self.position.steps {
                0 => Ok(()),
                _ => Ok(archive::at(path, || Err(another_run(steps)))?),
            };
        }
        self.save(path)?;
        (self.saving.saved_steps, self.saving.starts_over) = (Some(self.position.steps), false);
        Ok(())
    }
}

fn digest<T: dual::Precision>(numbers: &[T]) -> String {
    format!("{:08x}", crc32fast::hash(bytemuck::cast_slice(numbers)))
}

fn datum<T, Y: nn::Target<T>>(target: Y) -> T {
    Y::as_datum(target)
}

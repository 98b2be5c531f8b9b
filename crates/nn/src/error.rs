//! What can go wrong with a network, its data or its file.

use std::fmt;
use std::path::PathBuf;

/// Why a network could not be made, fed, saved or loaded. Nothing has changed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The layer sizes make no network, or the weights do not fit them.
    #[error("{0}")]
    Architecture(String),
    /// A setting is outside its range.
    #[error("the {name} is {value}, but it must be finite and not negative")]
    #[non_exhaustive]
    Setting {
        /// The setting's name.
        name: &'static str,
        /// The value that was given.
        value: f64,
    },
    /// A batch is empty, has lengths that do not fit the network, or holds an infinity or NaN.
    #[error("{0}")]
    Batch(String),
    /// A label is not below the number of classes.
    #[error("the label of row {row} is {label}, but the network has only {classes} classes")]
    #[non_exhaustive]
    Label {
        /// The row of the batch.
        row: usize,
        /// The label found there.
        label: usize,
        /// The number of outputs.
        classes: usize,
    },
    /// A file could not be saved or loaded.
    #[error("{}: {fault}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What was wrong.
        #[source]
        fault: FileFault,
    },
    /// The tape refused the work.
    #[error(transparent)]
    Tape(#[from] dual::Error),
    /// An error of another of Curvet's crates, which `?` has converted.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// The message, since that is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Error> for dual::Error {
    fn from(error: Error) -> Self {
        Self::Other(error.into())
    }
}

#[cfg(feature = "sam")]
impl From<Error> for sam::Error {
    fn from(error: Error) -> Self {
        Self::problem(error)
    }
}

#[cfg(feature = "sam")]
impl From<sam::Error> for Error {
    fn from(error: sam::Error) -> Self {
        Self::Other(error.into())
    }
}

/// What was wrong with a saved network or checkpoint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileFault {
    /// The system could not read or write it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file ends too early.
    #[error("the file is truncated")]
    Truncated,
    /// The file is of some other kind.
    #[error("the file is foreign: {0}")]
    Foreign(String),
    /// The file is sound, but was saved from another network, precision, optimizer or run.
    #[error("the file does not match: {0}")]
    Mismatched(String),
    /// A later release wrote it.
    #[error(
        "the file is newer than this release: its format is version {found}, and {supported} is the last known"
    )]
    #[non_exhaustive]
    Newer {
        /// The file's format version.
        found: u64,
        /// The last version that this release reads.
        supported: u64,
    },
    /// The file's contents are incomplete or contradict each other.
    #[error("the file is damaged: {0}")]
    Damaged(String),
}

pub(crate) fn require_non_negative(name: &'static str, value: f64) -> Result<(), Error> {
    if value >= 0.0 && value.is_finite() {
        Ok(())
    } else {
        Err(Error::Setting { name, value })
    }
}

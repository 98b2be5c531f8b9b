//! The limit on memory, as whatever builds a program sees it.

use crate::math::Error;

/// How much memory may be taken, and the limit to name if more is needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub bytes: usize,
    pub limit: usize,
}

impl Allowance {
    pub const UNLIMITED: Self = Self {
        bytes: usize::MAX,
        limit: usize::MAX,
    };

    pub fn exceeded(self) -> Error {
        Error::RecordingLimit { bytes: self.limit }
    }

    /// What is left after this many bytes.
    pub fn less(self, bytes: usize) -> Result<Self, Error> {
        match self.bytes.checked_sub(bytes) {
            Some(bytes) => Ok(Self { bytes, ..self }),
            None => Err(self.exceeded()),
        }
    }
}

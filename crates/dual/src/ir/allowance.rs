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

    /// Checks that the system would give this much more memory. Most allocations abort the process
    /// where it refuses, so whatever is about to make large ones asks first.
    pub fn ask_system(bytes: usize) -> Result<(), Error> {
        const LEAST_WORTH_ASKING: usize = 1 << 20;
        let mut trial = Vec::<u8>::new();
        if bytes >= LEAST_WORTH_ASKING {
            (trial.try_reserve_exact(bytes)).map_err(|_| Error::Allocation { bytes })?;
        }
        // The compiler may otherwise take an allocation that is never used to have succeeded.
        std::hint::black_box(&mut trial);
        Ok(())
    }

    /// What is left after this many bytes.
    pub fn less(self, bytes: usize) -> Result<Self, Error> {
        match self.bytes.checked_sub(bytes) {
            Some(bytes) => Ok(Self { bytes, ..self }),
            None => Err(self.exceeded()),
        }
    }
}

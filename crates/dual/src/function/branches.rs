//! What a closure's branches have done from one recording to the next.

use std::hash::Hasher;
use std::panic::Location;

use crate::ir::fingerprint::Digest;
use crate::trace::recorder::Branch;

/// Enough for both sides of a branch at two batch sizes.
pub(super) const TAPES_KEPT: usize = 4;
/// After this many new paths in a row, no tape is kept or tried until a path comes again.
const VOLATILE_AFTER: u32 = 8;

#[derive(Default)]
pub(super) struct BranchHistory {
    /// The branches of the last recording.
    last: Vec<Branch>,
    /// The digests of the last few paths, the latest first.
    recent: [Digest; TAPES_KEPT],
    new_paths: u32,
    /// Each place where a recording first parted from the one before, and how often.
    pub partings: Vec<(&'static Location<'static>, u64)>,
}

/// A digest of the way that some branches went.
pub(super) fn path_of(branches: &[Branch]) -> Digest {
    let mut digest = Digest::default();
    digest.write_usize(branches.len());
    for word in branches.chunks(64) {
        digest.write_u64((word.iter()).fold(0, |bits, it| bits << 1 | u64::from(it.outcome)));
    }
    digest
}

impl BranchHistory {
    /// Whether the path changes so often that a replay would be wasted.
    #[inline]
    pub fn is_volatile(&self) -> bool {
        self.new_paths >= VOLATILE_AFTER
    }

    #[inline]
    pub fn note_replay(&mut self) {
        self.new_paths = 0;
    }

    /// Takes the branches of a new recording, and returns a list for the next to fill.
    pub fn note_recording(&mut self, path: Digest, branches: Vec<Branch>) -> Vec<Branch> {
        self.new_paths = if self.recent.contains(&path) {
            0
        } else {
            self.new_paths.saturating_add(1)
        };
        self.recent.rotate_right(1);
        self.recent[0] = path;
        let mut pairs = branches.iter().zip(&self.last);
        if let Some((new, old)) = pairs.find(|(new, old)| new.outcome != old.outcome)
            && new.location == old.location
        {
            match self.partings.iter_mut().find(|it| it.0 == new.location) {
                Some((_, count)) => *count += 1,
                None => self.partings.push((new.location, 1)),
            }
        }
        std::mem::replace(&mut self.last, branches)
    }

    pub fn bytes(&self) -> usize {
        self.last.capacity() * size_of::<Branch>()
    }
}

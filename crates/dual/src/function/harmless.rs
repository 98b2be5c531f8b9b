//! Remembering where crowds of ties were harmless, as they are in a limiter on a flat background.
//!
//! To examine them takes several passes. But an inequality that has divided two ordinary pieces of a
//! function is no shortcut, so the same crowd need not be examined again.

use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;

use super::Precision;
use super::tapes::Tapes;
use crate::op::TieTrait;

/// With fewer ties, one line of code could well be a kink in one call and a shortcut in the next.
const CROWD: u32 = 16;

/// The keys of the last few crowds.
#[derive(Default)]
pub(super) struct HarmlessCrowds([Option<u64>; 8]);

impl HarmlessCrowds {
    pub fn contains(&self, keys: [Option<u64>; 2]) -> bool {
        keys.iter().any(|key| key.is_some() && self.0.contains(key))
    }

    pub fn insert(&mut self, keys: [Option<u64>; 2]) {
        for key in keys.into_iter().filter(Option::is_some) {
            self.0.rotate_right(1);
            self.0[0] = key;
        }
    }
}

impl<T: Precision> Tapes<'_, T> {
    /// What the ties at the current point are known by, if they are a crowd of inequalities: their places
    /// in this tape, and if it has just been recorded, their lines of code.
    pub(super) fn crowd(&self) -> [Option<u64>; 2] {
        let (tally, tape) = (self.tally(), &self.tapes[0]);
        if tally.branches < CROWD || tally.has(TieTrait::Shortcut) {
            return [None; 2];
        }
        let (lines, count) = &tape.trace.tied_lines;
        let is_new = self.recorded_visit == self.visit && *count == tally.branches + tally.kinks;
        let digest =
            |sum: u64, line| sum.wrapping_add(FxBuildHasher.hash_one(std::ptr::from_ref(line)));
        [
            Some(FxBuildHasher.hash_one((tape.path.finish(), tally.places))),
            is_new.then(|| lines.iter().copied().fold(0, digest)),
        ]
    }
}

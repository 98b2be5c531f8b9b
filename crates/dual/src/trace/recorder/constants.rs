//! The slots of the constants that a closure has used lately.

use crate::ir::Slot;

const BUCKETS: usize = 256;

/// A direct-mapped cache, by the bits of each constant. The bucket of a literal is found when the
/// closure is compiled.
pub(super) struct RecentConstants([(u64, Slot); BUCKETS]);

#[inline(always)]
const fn bucket(bits: u64) -> usize {
    (bits.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - BUCKETS.ilog2())) as usize
}

impl RecentConstants {
    /// Each bucket holds bits that belong in another, and so matches no constant.
    pub const NONE: Self = {
        let mut buckets = [(0, 0); BUCKETS];
        assert!(bucket(0) != bucket(1));
        buckets[bucket(0)].0 = 1;
        Self(buckets)
    };

    #[inline(always)]
    pub fn slot_of(&self, value: f64) -> Option<Slot> {
        let (bits, slot) = self.0[bucket(value.to_bits())];
        (bits == value.to_bits()).then_some(slot)
    }

    #[inline(always)]
    pub fn insert(&mut self, value: f64, slot: Slot) {
        self.0[bucket(value.to_bits())] = (value.to_bits(), slot);
    }
}

//! Noticing long sums as they are recorded.
//!
//! A plain running sum of n terms can be off by n roundings. Once a sum is long, and nothing has
//! looked at it on the way, its steps keep what they lose and put it back. A total that the closure
//! reads as it goes, such as the time of a simulation, stays the plain float that it would be.

use rustc_hash::FxHashMap;

use crate::ir::Slot;

/// A sum is long after this many additions.
const LONG: u8 = u8::MAX;

#[derive(Default)]
pub(super) struct LongSums {
    /// How many additions in a row each slot ends, until something reads it.
    lengths: Vec<u8>,
    /// The slot that holds a long sum, and the slot of its carry. Most closures have one at a time.
    latest: Option<(Slot, Slot)>,
    others: FxHashMap<Slot, Slot>,
}

impl LongSums {
    /// A slot costs one byte, in a list that doubles and for a moment has its old memory too.
    pub const BYTES_A_SLOT: usize = 3;

    /// Notes a read of a slot, and returns the length of the sum that it ended.
    #[inline(always)]
    pub fn read(&mut self, slot: Slot) -> u8 {
        self.lengths
            .get_mut(slot as usize)
            .map_or(0, std::mem::take)
    }

    /// Notes that `out` continues a sum of this length, and says whether that was already long.
    #[inline(always)]
    pub fn extend(&mut self, length: u8, out: Slot) -> bool {
        let out = out as usize;
        if out >= self.lengths.len() {
            self.lengths.resize(out + 256, 0);
        }
        self.lengths[out] = length.saturating_add(1);
        length == LONG
    }

    /// Forgets the slots from this one on.
    pub fn rewind(&mut self, slot: usize) {
        self.lengths.truncate(slot);
        self.latest.take_if(|(total, _)| *total as usize >= slot);
        self.others.retain(|&total, _| (total as usize) < slot);
    }

    /// The carry of the long sum in `total`, unless it has only now become long.
    #[inline(always)]
    pub fn take_carry(&mut self, total: Slot) -> Option<Slot> {
        match self.latest.take_if(|(slot, _)| *slot == total) {
            Some((_, carry)) => Some(carry),
            None => self.take_other_carry(total),
        }
    }

    #[inline(never)]
    fn take_other_carry(&mut self, total: Slot) -> Option<Slot> {
        self.others.extend(self.latest.take());
        self.others.remove(&total)
    }

    #[inline]
    pub fn keep_carry(&mut self, total: Slot, carry: Slot) {
        self.latest = Some((total, carry));
    }
}

//! Noticing long sums as they are recorded.
//!
//! A plain running sum of n terms can be off by n roundings. Once a sum is long, and nothing has
//! looked at it lately, its steps keep what they lose and put it back. A total that the closure reads
//! as it goes, such as the time of a simulation, stays the plain float that it would be.
//!
//! A variable's tag counts its additions, so a short sum costs nothing here.

use rustc_hash::FxHashMap;

use super::tag::Tag;
use crate::ir::Slot;

#[derive(Clone, Copy, Default)]
pub(super) struct RunningSum {
    pub length: u8,
    /// The slot of what rounding has lost, once the sum is long.
    pub carry: Option<Slot>,
}

/// The sums that are no longer short, until something reads them.
#[derive(Default)]
pub(super) struct LongSums {
    /// The slot of a total, and its carry. Most closures have one at a time.
    latest: Option<(Slot, Option<Slot>)>,
    others: FxHashMap<Slot, Option<Slot>>,
}

impl LongSums {
    /// A sum is long after this many additions.
    pub const LONG: u8 = u8::MAX;

    /// A step that leaves less than this share of its operands has cancelled. Terms with random signs
    /// seldom do that.
    pub const CANCELLED: f64 = 1.0 / 16_384.0;

    /// Notes a read of a variable, and returns the sum that it ends.
    #[inline(always)]
    pub fn read(&mut self, tag: Tag) -> RunningSum {
        let (length, total) = (tag.sum_length(), tag.slot());
        let carry = if length <= Tag::SHORT_SUM {
            Some(None)
        } else if let Some((_, carry)) = self.latest.take_if(|it| it.0 == total) {
            Some(carry)
        } else {
            self.others.remove(&total)
        };
        carry.map_or_else(RunningSum::default, |carry| RunningSum { length, carry })
    }

    /// The carry of the latest sum, if it is long and this is its total.
    #[inline(always)]
    pub fn latest_carry(&self, total: Tag) -> Option<Slot> {
        let is_it = |it: &(Slot, _)| it.0 == total.slot() && total.sum_length() == Self::LONG;
        self.latest.filter(is_it)?.1
    }

    /// Moves the latest sum on to a new total.
    #[inline(always)]
    pub fn extend_latest(&mut self, total: Tag, carry: Slot) -> Tag {
        self.latest = Some((total.slot(), Some(carry)));
        total.ending_a_sum(Self::LONG)
    }

    /// The tag of a total, as the end of this sum.
    #[inline(always)]
    pub fn keep(&mut self, total: Tag, sum: RunningSum) -> Tag {
        if sum.length > Tag::SHORT_SUM
            && let Some((other, carry)) = self.latest.replace((total.slot(), sum.carry))
        {
            self.others.insert(other, carry);
        }
        total.ending_a_sum(sum.length)
    }

    /// Forgets the slots from this one on.
    pub fn rewind(&mut self, slot: usize) {
        self.latest.take_if(|(total, _)| *total as usize >= slot);
        self.others.retain(|&total, _| (total as usize) < slot);
    }
}

//! Where a variable is on a tape.

use crate::ir::Slot;

/// From the highest bit down: a variable's recording (24 bits), the top bit of its
/// [sum's length](Self::sum_length) (1), its slot (31), whether it has a derivative (1), and the rest
/// of that length (7).
///
/// In this order, one subtraction and one comparison check the recording and the slot, and catch a
/// long sum. What is left is an operand as a [`Word`](crate::ir::packed::Word) has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tag(u64);

impl Tag {
    pub const CONSTANT: Self = Self(0);
    /// That of a result computed outside any recording. The next one to meet it refuses it.
    pub const FOREIGN: Self = Self::new(1, 0, true);
    pub const RECORDINGS: std::ops::Range<u32> = 2..1 << 24;
    /// How many slots a tag can address.
    pub const SLOTS: usize = 1 << 31;
    /// The longest sum that an [operand](Self::operand_after) can end.
    pub const SHORT_SUM: u8 = 0x7F;

    #[inline(always)]
    pub const fn new(recording: u32, slot: Slot, active: bool) -> Self {
        Self((recording as u64) << 40 | (slot as u64) << 8 | (active as u64) << 7)
    }

    #[inline(always)]
    pub fn recording(self) -> u32 {
        (self.0 >> 40) as u32
    }

    #[inline(always)]
    pub fn is_active(self) -> bool {
        self.0 & 0x80 != 0
    }

    #[inline(always)]
    pub fn slot(self) -> Slot {
        (self.0 >> 8) as Slot & (Self::SLOTS - 1) as Slot
    }

    /// How many additions in a row it ends, up to 255.
    #[inline(always)]
    pub fn sum_length(self) -> u8 {
        (self.0 >> 32) as u8 & 0x80 | self.short_sum_length()
    }

    /// The same, if that is known to be short.
    #[inline(always)]
    pub fn short_sum_length(self) -> u8 {
        self.0 as u8 & Self::SHORT_SUM
    }

    /// This tag, which must end no sum yet, as the end of one.
    #[inline(always)]
    pub fn ending_a_sum(self, length: u8) -> Self {
        Self(self.0 | u64::from(length & 0x80) << 32 | u64::from(length & Self::SHORT_SUM))
    }

    /// Twice its slot, plus 1 if it is active, given the tag of slot 0. That is 2^32 or more if its
    /// recording is another, or its sum is not short.
    #[inline(always)]
    pub fn operand_after(self, first: Self) -> u64 {
        self.0.wrapping_sub(first.0) >> 7
    }

    /// The inverse of [`operand_after`](Self::operand_after), with the length of a short sum.
    #[inline(always)]
    pub fn advanced(self, operand: u64, sum_length: u8) -> Self {
        Self(self.0 + (operand << 7) + u64::from(sum_length))
    }
}

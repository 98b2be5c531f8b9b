//! A closure's instructions in one word each. A tape that is used only once is bound by memory, and
//! these take a third of what an [`Instruction`] does.
#![allow(unsafe_code)]

use std::ops::Range;

use super::Slot;
use super::instruction::{Effect, Instruction, Operand};
use crate::op::Op;

/// What fills one slot. From the lowest bit up: an operation (7 bits), whether it is special (1), and
/// two [operands](Word::operand) (28 each).
///
/// A special word is a guard, with its outcome for the first operand's activity, or one of
/// [`HOLE`] and [`ESCAPE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(u64);

const SPECIAL: u64 = 0x80;
/// No instruction fills the slot, which holds a constant.
const HOLE: u64 = 0xFF;
/// The instruction does not fit in a word. The first operand's slot is its index in a list.
const ESCAPE: u64 = 0xFE;
const _: () = assert!(Op::ALL.len() as u64 <= ESCAPE - SPECIAL);

impl Word {
    /// How many slots an operand can address.
    pub const SLOTS: usize = 1 << 27;

    /// A slot below [`SLOTS`](Self::SLOTS), and under it whether it is active.
    #[inline(always)]
    pub fn operand((slot, active): Operand) -> u64 {
        u64::from(slot) << 1 | u64::from(active)
    }

    #[inline(always)]
    pub fn new(op: Op, [a, b]: [u64; 2]) -> Self {
        let formula = crate::op::Formula::from(op);
        let masked = |operand: u64, side| operand & !u64::from(!formula.varies_with(side));
        Self(op as u64 | masked(a, 0) << 8 | masked(b, 1) << 36)
    }

    #[inline(always)]
    pub fn guard(op: Op, outcome: bool, [a, b]: [u64; 2]) -> Self {
        Self(op as u64 | SPECIAL | (a & !1 | u64::from(outcome)) << 8 | (b & !1) << 36)
    }

    #[inline(always)]
    fn of(at: &Instruction) -> Option<Self> {
        let op = at.formula.op;
        let [a, _, c, d] = at.operands;
        let fits = at.formula.partial.is_none()
            && (c, d, at.active >> 2) == (a, a, 0)
            && at.reach() <= Self::SLOTS;
        let operands = [Self::operand(at.operand(0)), Self::operand(at.operand(1))];
        match at.effect {
            Effect::Set if fits => Some(Self::new(op, operands)),
            Effect::Guard(outcome) if fits && at.active == 0 => {
                Some(Self::guard(op, outcome, operands))
            }
            _ => None,
        }
    }

    /// One number for an operation and the activity of its operands, so that one jump tells both.
    #[inline(always)]
    pub const fn key_of(op: Op, active: u8) -> u64 {
        (op as u64) << 2 | active as u64
    }

    #[inline(always)]
    pub fn key(self) -> u64 {
        (self.0 & 0xFF) << 2 | u64::from(self.active())
    }

    #[inline(always)]
    pub fn active(self) -> u8 {
        (self.0 >> 8 & 1 | self.0 >> 35 & 2) as u8
    }

    /// Whether it is a guard or a hole, through which no derivative passes.
    #[inline(always)]
    pub fn is_inert(self) -> bool {
        self.0 & SPECIAL != 0 && self.0 & 0xFF != ESCAPE
    }

    /// Its instruction, for a caller that knows the operation and the activity.
    #[inline(always)]
    pub fn unpacked_as(self, op: Op, active: u8, out: Slot) -> Instruction {
        let a = (self.0 >> 9) as Slot & (Self::SLOTS - 1) as Slot;
        Instruction {
            formula: op.into(),
            active,
            effect: Effect::Set,
            out,
            operands: [a, (self.0 >> 37) as Slot, a, a],
        }
    }
}

/// A word for each of some consecutive slots. Unsafe code relies on every instruction reading only
/// slots below its own.
#[derive(Debug, Default)]
pub(crate) struct Packed {
    first: usize,
    words: Vec<Word>,
    escapes: Vec<Instruction>,
    /// The third operand of each step of a long sum, in order.
    carries: Vec<Slot>,
    holes: usize,
}

impl Packed {
    /// With no words yet, and the memory of this list for them.
    pub fn reusing(mut words: Vec<Word>) -> Self {
        words.clear();
        Self {
            words,
            ..Self::default()
        }
    }

    pub fn into_words(self) -> Vec<Word> {
        self.words
    }

    #[inline(always)]
    pub fn slots(&self) -> Range<usize> {
        self.first..self.first + self.words.len()
    }

    #[inline(always)]
    pub fn words(&self) -> &[Word] {
        &self.words
    }

    /// How many instructions it has.
    pub fn count(&self) -> usize {
        self.words.len() - self.holes
    }

    pub fn bytes(&self) -> usize {
        self.words.capacity() * size_of::<Word>()
            + self.escapes.capacity() * size_of::<Instruction>()
            + self.carries.capacity() * size_of::<Slot>()
    }

    /// The instruction of the word with this index, unless that is a hole. It names no carry.
    #[inline(always)]
    pub fn term(&self, index: usize) -> Option<Instruction> {
        let (word, out) = (self.words[index], (self.first + index) as Slot);
        let plain = |code: u64| word.unpacked_as(Op::ALL[code as usize], word.active(), out);
        match word.0 & 0xFF {
            code @ ..SPECIAL => Some(plain(code)),
            HOLE => None,
            ESCAPE => Some(self.escapes[(word.0 >> 9) as usize]),
            code => Some(Instruction {
                active: 0,
                effect: Effect::Guard(word.active() != 0),
                ..plain(code - SPECIAL)
            }),
        }
    }

    #[inline(always)]
    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        let mut carries = self.carries.iter();
        (0..self.words.len()).filter_map(
            #[inline(always)]
            move |index| {
                let mut at = self.term(index)?;
                if at.is_compensated() {
                    at.operands[2] = *carries.next().expect("each step has pushed one");
                }
                Some(at)
            },
        )
    }

    pub fn lowest_read(&self) -> Slot {
        let plain = self.words.iter().filter(|word| word.0 & 0xFF < ESCAPE);
        let lowest = |at: Instruction| at.operands.into_iter().fold(Slot::MAX, Slot::min);
        let terms = plain.map(|word| word.unpacked_as(Op::Copy, 0, 0));
        let lowests = terms.chain(self.escapes.iter().copied()).map(lowest);
        lowests
            .chain(self.carries.iter().copied())
            .fold(Slot::MAX, Slot::min)
    }

    /// Keeps the carry of the next word, which is to be a step of a long sum.
    #[inline(always)]
    pub fn push_carry(&mut self, carry: Slot) {
        self.carries.push(carry);
    }

    /// Makes `slot` the next to be filled. Any that it passes over are holes.
    #[inline(always)]
    pub fn skip_to(&mut self, slot: usize) {
        if self.words.is_empty() {
            self.first = slot;
        }
        let holes = slot.checked_sub(self.slots().end);
        for _ in 0..holes.expect("slots are filled in order") {
            self.words.push(Word(HOLE));
            self.holes += 1;
        }
    }

    #[inline(always)]
    pub fn push(&mut self, mut at: Instruction) {
        assert!(at.reach() == at.out as usize + 1);
        self.skip_to(at.out as usize);
        if at.is_compensated() {
            let first = at.operands[0];
            self.push_carry(std::mem::replace(&mut at.operands[2], first));
        }
        let word = Word::of(&at).unwrap_or_else(|| {
            self.escapes.push(at);
            Word(ESCAPE | (self.escapes.len() as u64 - 1) << 9)
        });
        self.words.push(word);
    }

    /// Drops the holes at its end, and the memory that it does not use unless it is `full`.
    pub fn trim(&mut self, is_full: bool) {
        while self.words.pop_if(|word| word.0 == HOLE).is_some() {
            self.holes -= 1;
        }
        if !is_full {
            self.words.shrink_to_fit();
        }
    }

    /// The end of the slots that have room for a word, if there are to be at most `most`. The pointer
    /// is where the word of slot 0 would be.
    #[inline(always)]
    pub fn room(&mut self, most: usize) -> (usize, *mut Word) {
        let end = self.first + self.words.capacity().min(most);
        let origin = self.words.as_mut_ptr().wrapping_sub(self.first);
        (end.min(Word::SLOTS), origin)
    }

    /// The word for a constant's slot, which the caller is to write in the [room](Self::room).
    #[inline(always)]
    pub fn count_hole(&mut self) -> Word {
        self.holes += 1;
        Word(HOLE)
    }

    /// # Safety
    /// The words of the slots up to `end` must have been written in the [room](Self::room). Each must
    /// name only lower slots.
    #[inline(always)]
    pub unsafe fn set_end(&mut self, end: usize) {
        // SAFETY: they are within the capacity, and written.
        unsafe { self.words.set_len(end - self.first) }
    }
}

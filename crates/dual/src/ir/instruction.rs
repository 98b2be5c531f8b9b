//! One scalar operation of a program.
#![allow(unsafe_code)]

use super::{Slot, Write};
use crate::op::{Formula, Op};

/// `out = formula(operands)`. Operands past the formula's arity repeat the first.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Instruction {
    pub formula: Formula,
    /// A bit for each operand that a derivative flows in through.
    pub active: u8,
    pub effect: Effect,
    pub out: Slot,
    pub operands: [Slot; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Set,
    /// The result is added to the slot. Only for arithmetic, whose partials do not need its result.
    Add,
    /// Sets the outcome of a comparison, which must be the one that was recorded.
    Guard(bool),
}

/// A slot, and whether it is active.
pub(crate) type Operand = (Slot, bool);

impl Instruction {
    #[inline(always)]
    pub fn new<const N: usize>(
        formula: impl Into<Formula>,
        out: Slot,
        given: [Operand; N],
    ) -> Self {
        let formula = formula.into();
        let mut operands = [given[0].0; 4];
        let mut active = 0;
        for side in 0..N {
            operands[side] = given[side].0;
            active |= u8::from(given[side].1 & formula.varies_with(side)) << side;
        }
        Self {
            formula,
            active,
            effect: Effect::Set,
            out,
            operands,
        }
    }

    /// `a b + c d`, or with `is_difference` `a b - c d`.
    pub fn link(
        out: Slot,
        [a, b]: [Operand; 2],
        [c, d]: [Operand; 2],
        is_difference: bool,
    ) -> Self {
        let op = if is_difference {
            Op::DifferenceOfProducts
        } else {
            Op::SumOfProducts
        };
        Self::new(op, out, [a, b, c, d])
    }

    /// Its bytes.
    #[inline(always)]
    pub fn words(self) -> [u64; 3] {
        // SAFETY: the sizes are equal, which leaves no room for padding among four one-byte enums or
        // numbers and five slots.
        unsafe { std::mem::transmute(self) }
    }

    #[inline(always)]
    pub fn expected(&self) -> Option<bool> {
        match self.effect {
            Effect::Guard(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn write(&self) -> Write {
        if self.effect == Effect::Add {
            Write::Add
        } else {
            Write::Set
        }
    }

    /// Whether it is a guard, or a comparison whose ties are tallied.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.expected().is_some() | (self.formula.op.is_watched() & self.formula.partial.is_none())
    }

    /// Whether it is a step of a long sum, which keeps its rounding error in a slot.
    #[inline(always)]
    pub fn is_compensated(&self) -> bool {
        matches!(self.formula.op, Op::CompensatedAdd | Op::CompensatedSub)
    }

    /// The end of the slots that it names.
    #[inline(always)]
    pub fn reach(&self) -> usize {
        let [a, b, c, d] = self.operands;
        a.max(b).max(c.max(d)).max(self.out) as usize + 1
    }

    #[inline(always)]
    pub fn is_active(&self, side: usize) -> bool {
        self.active >> side & 1 == 1
    }

    #[inline(always)]
    pub fn operand(&self, side: usize) -> Operand {
        (self.operands[side], self.is_active(side))
    }
}

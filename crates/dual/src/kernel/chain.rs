//! Sequential arithmetic, with every step in one form so that nothing is dispatched.

use std::ops::Range;

use super::loops::Cells;
use crate::Precision;
use crate::sweep::memory::{Plane, Planes, accumulate};
use crate::sweep::{Forward, Reverse};
use crate::tape::Slot;

/// The slots of `a * b + c * d`, which rounds as its three operations would. Constant slots of 1
/// and 0 make it a plain sum, difference or product. The top bit of d negates c * d.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link([Slot; 4]);

const NEGATED: Slot = 1 << 31;

impl Link {
    pub fn new([a, b]: [Slot; 2], [c, d]: [Slot; 2], is_difference: bool) -> Self {
        Self([a, b, c, d | if is_difference { NEGATED } else { 0 }])
    }

    #[inline(always)]
    fn unpacked<T: Precision>(self) -> ([usize; 4], T) {
        let [a, b, c, d] = self.0;
        (
            [a, b, c, d & !NEGATED].map(|slot| slot as usize),
            T::sign_of_top_bit(d),
        )
    }
}

/// Links whose results fill consecutive slots. Every operand is treated as active: a passive one
/// has a zero tangent, and an adjoint that nothing reads.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    pub out: usize,
    pub links: Vec<Link>,
    /// Every operand and result lies before this slot.
    pub end: usize,
}

#[inline(always)]
fn read<T: Copy>(plane: Cells<T>, slots: [usize; 4]) -> [T; 4] {
    [
        plane[slots[0]].get(),
        plane[slots[1]].get(),
        plane[slots[2]].get(),
        plane[slots[3]].get(),
    ]
}

#[inline(always)]
fn add_to<T: Precision>(plane: Cells<T>, slots: [usize; 4], amounts: [T; 4]) {
    slots
        .into_iter()
        .zip(amounts)
        .for_each(|(slot, amount)| accumulate(&plane[slot], amount));
}

impl Chain {
    pub fn outputs(&self) -> Range<usize> {
        self.out..self.out + self.links.len()
    }

    /// With every plane cut to one length, one bounds check serves them all.
    #[inline(always)]
    fn cut<'a, T>(&self, planes: &'a Planes<T>, plane: Plane, is_used: bool) -> Cells<'a, T> {
        &planes[if is_used { plane } else { Plane::Value }][..self.end]
    }

    pub(super) fn forward<T: Precision>(&self, planes: Planes<T>, sweep: Forward) {
        match (sweep.value, sweep.tangent) {
            (true, false) => self.run_forward::<T, true, false>(planes),
            (true, true) => self.run_forward::<T, true, true>(planes),
            (false, _) => self.run_forward::<T, false, true>(planes),
        }
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        match (sweep.adjoint, sweep.second) {
            (true, false) => self.run_reverse::<T, true, false>(planes),
            (true, true) => self.run_reverse::<T, true, true>(planes),
            (false, _) => self.run_reverse::<T, false, true>(planes),
        }
    }

    #[inline(never)]
    fn run_forward<T: Precision, const VALUE: bool, const TANGENT: bool>(&self, planes: Planes<T>) {
        let (values, tangents) = (
            self.cut(&planes, Plane::Value, true),
            self.cut(&planes, Plane::Tangent, TANGENT),
        );
        for ((link, value), tangent) in self
            .links
            .iter()
            .zip(&values[self.out..])
            .zip(&tangents[self.out..])
        {
            let (slots, sign) = link.unpacked::<T>();
            let [a, b, c, d] = read(values, slots);
            if TANGENT {
                let [ta, tb, tc, td] = read(tangents, slots);
                tangent.set((ta * b + a * tb) + (tc * d + c * td).flipped_by(sign));
            }
            if VALUE {
                value.set(a * b + c.flipped_by(sign) * d);
            }
        }
    }

    #[inline(never)]
    fn run_reverse<T: Precision, const ADJOINT: bool, const SECOND: bool>(
        &self,
        planes: Planes<T>,
    ) {
        let [values, adjoints] =
            [Plane::Value, Plane::Adjoint].map(|plane| self.cut(&planes, plane, true));
        let [tangents, seconds] =
            [Plane::Tangent, Plane::Second].map(|plane| self.cut(&planes, plane, SECOND));
        for ((link, adjoint), second) in self
            .links
            .iter()
            .zip(&adjoints[self.out..])
            .zip(&seconds[self.out..])
            .rev()
        {
            let (slots, sign) = link.unpacked::<T>();
            let slopes = |[a, b, c, d]: [T; 4]| [b, a, d.flipped_by(sign), c.flipped_by(sign)];
            let (g, h, first) = (adjoint.get(), second.get(), slopes(read(values, slots)));
            if SECOND {
                let moved = slopes(read(tangents, slots));
                add_to(
                    seconds,
                    slots,
                    std::array::from_fn(|side| h * first[side] + g * moved[side]),
                );
            }
            if ADJOINT {
                add_to(adjoints, slots, first.map(|slope| g * slope));
            }
        }
    }
}

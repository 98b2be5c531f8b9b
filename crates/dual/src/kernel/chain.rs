//! Sequential arithmetic, with every step in one form so that nothing is dispatched.
#![allow(unsafe_code)]

use std::cell::Cell;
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
    fn slots(self) -> [usize; 4] {
        let [a, b, c, d] = self.0;
        [a, b, c, d & !NEGATED].map(|slot| slot as usize)
    }

    #[inline(always)]
    fn sign<T: Precision>(self) -> T {
        [T::one(), -T::one()][(self.0[3] / NEGATED) as usize]
    }
}

/// Links whose results fill consecutive slots. Every operand is treated as active: a passive one
/// has a zero tangent, and an adjoint that nothing reads.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    out: usize,
    links: Vec<Link>,
    /// Every operand and result lies before this slot.
    end: usize,
}

/// A plane cut to a chain's length, and indexed only by that chain's links. Bounds checks would
/// be a fifth of the work.
#[derive(Clone, Copy)]
struct Operands<'a, T>(Cells<'a, T>);

impl<'a, T: Precision> Operands<'a, T> {
    #[inline(always)]
    fn of(self, link: &Link) -> [&'a Cell<T>; 4] {
        // SAFETY: `Chain::new` put `end` beyond every slot of every link, and the plane is that long.
        link.slots()
            .map(|slot| unsafe { self.0.get_unchecked(slot) })
    }

    #[inline(always)]
    fn read(self, link: &Link) -> [T; 4] {
        self.of(link).map(Cell::get)
    }

    #[inline(always)]
    fn add(self, link: &Link, amounts: [T; 4]) {
        self.of(link)
            .into_iter()
            .zip(amounts)
            .for_each(|(cell, amount)| accumulate(cell, amount));
    }
}

impl Chain {
    pub fn new(out: usize, links: Vec<Link>) -> Self {
        let end = links
            .iter()
            .flat_map(|link| link.slots())
            .fold(out + links.len(), |end, slot| end.max(slot + 1));
        Self { out, links, end }
    }

    pub fn outputs(&self) -> Range<usize> {
        self.out..self.out + self.links.len()
    }

    #[inline(always)]
    fn cut<'a, T>(&self, planes: &'a Planes<T>, plane: Plane, is_used: bool) -> Operands<'a, T> {
        Operands(&planes[if is_used { plane } else { Plane::Value }][..self.end])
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
            .zip(&values.0[self.outputs()])
            .zip(&tangents.0[self.outputs()])
        {
            let sign = link.sign::<T>();
            let [a, b, c, d] = values.read(link);
            if TANGENT {
                let [ta, tb, tc, td] = tangents.read(link);
                tangent.set((ta * b + a * tb) + (tc * (sign * d) + (sign * c) * td));
            }
            if VALUE {
                value.set(a * b + (sign * c) * d);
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
            .zip(&adjoints.0[self.outputs()])
            .zip(&seconds.0[self.outputs()])
            .rev()
        {
            let sign = link.sign::<T>();
            let slopes = |[a, b, c, d]: [T; 4]| [b, a, sign * d, sign * c];
            let (g, h, first) = (adjoint.get(), second.get(), slopes(values.read(link)));
            if SECOND {
                let moved = slopes(tangents.read(link));
                seconds.add(
                    link,
                    std::array::from_fn(|side| h * first[side] + g * moved[side]),
                );
            }
            if ADJOINT {
                adjoints.add(link, first.map(|slope| g * slope));
            }
        }
    }
}

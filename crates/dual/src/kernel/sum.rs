//! Adding up many slots.

use std::ops::Range;

use super::loops::{self, map};
use super::simd::vectorized;
use crate::Precision;
use crate::sweep::memory::{Plane, Planes};
use crate::sweep::{Forward, Reverse};

/// Consecutive terms of a sum.
#[derive(Clone, Debug)]
pub(crate) struct Addends {
    pub slots: Range<usize>,
    pub negated: bool,
    pub active: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Sum {
    pub out: usize,
    pub addends: Vec<Addends>,
}

impl Sum {
    pub(super) fn forward<T: Precision>(&self, planes: Planes<T>, sweep: Forward) {
        if sweep.value {
            self.add_up(&planes[Plane::Value], false);
        }
        if sweep.tangent {
            self.add_up(&planes[Plane::Tangent], true);
        }
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        if sweep.adjoint {
            self.hand_down(&planes[Plane::Adjoint]);
        }
        if sweep.second {
            self.hand_down(&planes[Plane::Second]);
        }
    }

    fn add_up<T: Precision>(&self, plane: loops::Cells<T>, active_only: bool) {
        vectorized(
            #[inline(always)]
            || {
                let mut total = T::neg_zero();
                for addends in self
                    .addends
                    .iter()
                    .filter(|addends| addends.active || !active_only)
                {
                    let part = loops::sum(&plane[addends.slots.clone()]);
                    total += if addends.negated { -part } else { part };
                }
                plane[self.out].set(total);
            },
        );
    }

    fn hand_down<T: Precision>(&self, plane: loops::Cells<T>) {
        vectorized(
            #[inline(always)]
            || {
                let adjoint = plane[self.out].get();
                for addends in self.addends.iter().filter(|addends| addends.active) {
                    let (terms, share) = (
                        &plane[addends.slots.clone()],
                        if addends.negated { -adjoint } else { adjoint },
                    );
                    map(terms, [terms], |[term]| term + share);
                }
            },
        );
    }
}

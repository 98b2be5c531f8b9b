//! The numbers that derivatives are streamed in, and where each slot's are kept.

use std::cell::Cell;

use crate::derive::chain::Calculus;
use crate::derive::draft::Care;
use crate::derive::masks::{Masked, Masks};
use crate::ir::Recording;
use crate::math::Format;
use crate::op::{Plain, entries};

/// Streamed derivatives are in `f64` for either format, which keeps their long sums accurate.
pub(super) type Wide = Plain<f64>;

/// A number that a derivative can be streamed in.
pub(crate) trait Streamed: Calculus {
    const CARE: Care;

    /// The sum of no terms.
    fn nothing() -> Self;
    /// `None` for a structural zero.
    fn get(self) -> Option<f64>;

    /// Whether no term has reached this adjoint.
    fn is_absent(self) -> bool;
    /// This term, as one that is present.
    fn reached(self) -> Self;

    fn masks<'a, T: Format>(program: &Recording, values: &'a [T]) -> Masks<'a, T> {
        match Self::CARE {
            Care::Plain => Masks::unused(values),
            Care::Masked => Masks::new(program, values),
        }
    }
}

/// An adjoint that no term has reached is -0, and one that has been reached never is. So the reverse
/// sweep skips unused results and losing sides, with whatever NaN they hold.
impl Streamed for Wide {
    const CARE: Care = Care::Plain;

    #[inline(always)]
    fn nothing() -> Self {
        Self::new(-0.0)
    }

    #[inline(always)]
    fn get(self) -> Option<f64> {
        Some(self.0 + 0.0)
    }

    #[inline(always)]
    fn is_absent(self) -> bool {
        self.0.to_bits() == (-0.0_f64).to_bits()
    }

    #[inline(always)]
    fn reached(self) -> Self {
        Self::new(self.0 + 0.0)
    }
}

impl Streamed for Masked {
    const CARE: Care = Care::Masked;

    fn nothing() -> Self {
        None
    }

    fn get(self) -> Option<f64> {
        self
    }

    fn is_absent(self) -> bool {
        self.is_none()
    }

    fn reached(self) -> Self {
        self
    }
}

#[inline(always)]
pub(super) fn add<N: Streamed>(cell: &Cell<N>, term: N) {
    cell.set(N::apply_entry::<entries::Add>([
        cell.get(),
        term,
        term,
        term,
    ]));
}

/// Adds a term that is present, even if it happens to be -0.
#[inline(always)]
pub(super) fn receive<N: Streamed>(cell: &Cell<N>, term: N) {
    add(cell, term.reached());
}

/// Which number of a slot is meant. The tangent of each is two further on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    Value,
    Adjoint,
    Tangent,
    /// The tangent of the adjoint.
    Second,
}

/// The derivatives of each slot. Each layer is sized on first use.
pub(super) struct Layers<N>(pub [Vec<N>; 4]);

impl<N> Default for Layers<N> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<N: Streamed> Layers<N> {
    #[inline(always)]
    pub fn reset(&mut self, layers: impl Iterator<Item = Layer>, slots: usize) {
        for layer in layers {
            let layer = &mut self.0[layer as usize];
            layer.clear();
            layer.reserve_exact(slots);
            layer.resize(slots, N::nothing());
        }
    }
}

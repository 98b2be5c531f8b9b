//! Derivatives at special points, where the path taken holds only on a thin set.
//!
//! `if x == 0.0 { limit } else { formula }` is right in value and wrong in slope. Runs notice the
//! near ties of comparisons. [`ties`] finds whether a path is thin there, and [`ladder`] takes the
//! derivative's limit from the points on either side.

mod comparisons;
pub(crate) mod ladder;
pub(crate) mod quotients;
pub(crate) mod ties;

use crate::list::CollectVec;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A number in [0.25, 1) with no pattern, so that a move of all variables breaks every symmetry.
/// It is positive, since zero is the commonest edge of a domain.
pub(crate) fn irregular(seed: u32, index: usize) -> f64 {
    let mut hasher = DefaultHasher::new();
    (seed, index as u64).hash(&mut hasher);
    0.25 + 0.75 * (hasher.finish() >> 11) as f64 / (1_u64 << 53) as f64
}

/// The largest size among the finite entries.
pub(crate) fn largest_of(entries: impl IntoIterator<Item = f64>) -> f64 {
    let finite = entries.into_iter().filter(|entry| entry.is_finite());
    finite.fold(0.0, |largest, entry| entry.abs().max(largest))
}

/// How far some variables move in a unit step: each by its own size, unless it is zero to rounding.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    negligible: f64,
    of_zero: f64,
}

impl Sizes {
    /// A zero takes the size of the largest, or 1 if there is none.
    pub fn among(x: impl Iterator<Item = f64>, epsilon: f64) -> Self {
        let largest = largest_of(x);
        let negligible = epsilon.powf(0.8) * largest.max(1.0);
        Self {
            negligible,
            of_zero: if largest > negligible { largest } else { 1.0 },
        }
    }

    /// With zeros moving far enough to cross any absolute threshold.
    pub fn bold(self) -> Self {
        Self {
            of_zero: self.of_zero.max(1.0),
            ..self
        }
    }

    pub fn of(self, x: f64) -> f64 {
        match x.abs() {
            size if size <= self.negligible => self.of_zero,
            size if size.is_finite() => size,
            _ => 0.0,
        }
    }
}

/// How far each variable moves in a unit step, when all of them move.
pub(crate) fn sizes_of(x: &[f64], epsilon: f64) -> Vec<f64> {
    let sizes = Sizes::among(x.iter().copied(), epsilon);
    x.iter().map(|&x| sizes.of(x)).collect_vec()
}

/// The line through a point along which its neighbours lie, with these sizes.
pub(crate) fn direction(sizes: &[f64], seed: u32) -> Vec<f64> {
    let step = |(index, size): (usize, &f64)| size * irregular(seed, index);
    sizes.iter().enumerate().map(step).collect_vec()
}

pub(crate) fn moved(x: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    let entry = |(&x, &d): (&f64, &f64)| if d == 0.0 { x } else { x + length * d };
    x.iter().zip(direction).map(entry).collect_vec()
}

/// Runs a user's code at a point that the user did not ask for, and which it may refuse in any way.
pub(crate) fn attempt<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

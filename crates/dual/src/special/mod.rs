//! Derivatives at special points, where the path taken holds only on a thin set.
//!
//! `if x == 0.0 { limit } else { formula }` is right in value and wrong in slope, and `|x| |x|` in
//! curvature. Every run tallies its ties. On a tape, [`scout`] dismisses those that are harmless, and
//! [`rates`] finds the variables behind the rest. [`site`] is the driver for every mode: it settles
//! how far each variable is to move, and [`ladder`] takes the limit from the points on either side.

pub(crate) mod domain;
pub(crate) mod ladder;
pub(crate) mod quotients;
pub(crate) mod rates;
pub(crate) mod scout;
pub(crate) mod site;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::list::CollectVec;

/// A number in [0.25, 1) with no pattern, so that a move of all variables breaks every symmetry.
pub(crate) fn irregular(seed: u32, index: usize) -> f64 {
    // SplitMix64.
    let mut bits = (u64::from(seed) << 40 ^ (index as u64 + 1)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    0.25 + 0.75 * ((bits ^ bits >> 31) >> 11) as f64 / (1_u64 << 53) as f64
}

/// An entry of one of the lines through a point. Lines 0 and 2 are positive, since zero is the
/// commonest edge of a domain. Line 1 alternates, and the rest have irregular signs.
pub(crate) fn along(line: u32, index: usize) -> f64 {
    let is_negative = match line {
        0 | 2 => false,
        1 => index % 2 == 1,
        _ => irregular(!line, index) < 0.625,
    };
    irregular(line, index) * if is_negative { -1.0 } else { 1.0 }
}

/// The move along a line for variables of these sizes.
pub(crate) fn direction(sizes: &[f64], line: u32) -> Vec<f64> {
    let step = |(index, size): (usize, &f64)| size * along(line, index);
    sizes.iter().enumerate().map(step).collect_vec()
}

pub(crate) fn moved(x: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    let entry = |(&x, &d): (&f64, &f64)| if d == 0.0 { x } else { x + length * d };
    x.iter().zip(direction).map(entry).collect_vec()
}

/// The size of a variable, or `of_zero` if it is within `noise` of zero.
pub(crate) fn size_of_variable(x: f64, noise: f64, of_zero: f64) -> f64 {
    match x.abs() {
        size if size <= noise => of_zero,
        size if size.is_finite() => size,
        _ => 0.0,
    }
}

/// The largest size among the finite entries.
pub(crate) fn largest_of(entries: impl IntoIterator<Item = f64>) -> f64 {
    let finite = entries.into_iter().filter(|entry| entry.is_finite());
    finite.fold(0.0, |largest, entry| entry.abs().max(largest))
}

/// Runs a user's code at a point that the user did not ask for, and which it may refuse in any way.
pub(crate) fn attempt<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

//! What dual numbers tell the driver that made them, since they have no tape to write on.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::op::{Op, Tally};
use crate::trace::Real;
use crate::trace::watch::inner;

#[derive(Clone, Copy, Default)]
pub(super) struct Signs {
    pub tally: Tally,
    /// The tangent of the gap of the first tie that has one. Later ones may have divided by noise.
    pub rate: f64,
    pub has_conversions: bool,
    /// Whether an inner driver met ties, so that this one takes a second derivative there.
    is_nested: bool,
}

impl Signs {
    #[inline]
    pub fn kinks_matter(&self, order: usize) -> bool {
        self.tally.kinks > 0 && (order == 2 || self.is_nested)
    }

    #[inline]
    pub fn call_for_care(&self, order: usize) -> bool {
        self.tally.branches > 0 || self.has_conversions || self.kinks_matter(order)
    }
}

thread_local! {
    /// `None` while no driver is watching.
    static SIGNS: Cell<Option<Signs>> = const { Cell::new(None) };
}

/// How many ties of branches and of kinks have been met in rayon's jobs. A job may be any driver's, so
/// each must take them for its own. That costs the others a look at their neighbours.
static TIES_IN_JOBS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Puts back what an outer driver had seen, after a panic too.
struct Outer(Option<Signs>);

impl Drop for Outer {
    #[inline]
    fn drop(&mut self) {
        SIGNS.set(self.0);
    }
}

#[inline]
pub(super) fn watch<T: Real, R>(work: impl FnOnce() -> R) -> (R, Signs) {
    let mut outer = Outer(SIGNS.replace(Some(Signs::default())));
    let in_jobs = || [0, 1].map(|kind| TIES_IN_JOBS[kind].load(Ordering::Relaxed));
    let before = in_jobs();
    let result = if T::IS_TAPED { inner(work) } else { work() };
    let (mut signs, after) = (SIGNS.get().unwrap_or_default(), in_jobs());
    if after != before {
        for (kind, op) in [Op::ExactLess, Op::Kink].into_iter().enumerate() {
            if after[kind] != before[kind] {
                signs.tally.note(op, 0.0, 0.0, true);
            }
        }
    }
    if (!signs.tally.is_empty() || signs.has_conversions)
        && let Some(outer) = &mut outer.0
    {
        (outer.tally, outer.is_nested) = (outer.tally.plus(signs.tally), true);
        outer.has_conversions |= signs.has_conversions;
    }
    (result, signs)
}

fn update(change: impl FnOnce(&mut Signs)) {
    let mut signs = SIGNS.get();
    signs.as_mut().map(change);
    SIGNS.set(signs);
}

pub(super) fn is_watching() -> bool {
    SIGNS.get().is_some()
}

#[cold]
pub(super) fn note_tie(op: Op, [a, b]: [f64; 2], rates: [f64; 2]) {
    if rayon_core::current_thread_index().is_some() {
        TIES_IN_JOBS[usize::from(op.is_kink())].fetch_add(1, Ordering::Relaxed);
    }
    update(|signs| {
        // A side that looks fixed may be an input that this pass leaves alone.
        let tallied = match op {
            Op::NearLess | Op::NearLessOrEqual => Op::MutualLess,
            _ => op,
        };
        signs.tally.note(tallied, a, b, op.evaluate(a, b) != 0.0);
        let rate = op
            .threshold([a, b])
            .map_or(rates[0] - rates[1], |side| rates[1 - side]);
        if signs.rate == 0.0 && rate.is_normal() {
            signs.rate = rate.abs();
        }
    });
}

/// Says whether a driver will check that the conversion dropped nothing.
#[cfg(feature = "nalgebra")]
pub(super) fn note_conversion() -> bool {
    update(|signs| signs.has_conversions = true);
    is_watching()
}

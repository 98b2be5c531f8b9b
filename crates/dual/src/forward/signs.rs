//! What dual numbers tell the driver that made them, since they have no tape to write on.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Copy, Default)]
pub(crate) struct Signs {
    pub has_ties: bool,
    pub has_conversions: bool,
}

thread_local! {
    /// `None` while no driver is watching.
    static SIGNS: Cell<Option<Signs>> = const { Cell::new(None) };
}

/// How many ties have been met in rayon's jobs. A job may be any driver's, so each must take them for
/// its own. That costs the others a look at their neighbours, and changes no answer.
static TIES_IN_JOBS: AtomicUsize = AtomicUsize::new(0);

/// Puts back what an outer driver had seen, after a panic too.
struct Outer(Option<Signs>);

impl Drop for Outer {
    fn drop(&mut self) {
        SIGNS.set(self.0);
    }
}

#[inline]
pub(crate) fn watch<R>(work: impl FnOnce() -> R) -> (R, Signs) {
    let _outer = Outer(SIGNS.replace(Some(Signs::default())));
    let ties_before = TIES_IN_JOBS.load(Ordering::Relaxed);
    let (result, mut signs) = (work(), SIGNS.get().unwrap_or_default());
    signs.has_ties |= TIES_IN_JOBS.load(Ordering::Relaxed) != ties_before;
    (result, signs)
}

#[cold]
pub(crate) fn note_tie() {
    if rayon_core::current_thread_index().is_some() {
        TIES_IN_JOBS.fetch_add(1, Ordering::Relaxed);
    }
    SIGNS.set(SIGNS.get().map(|signs| Signs {
        has_ties: true,
        ..signs
    }));
}

/// Says whether a driver will check that the conversion dropped nothing.
#[cfg(feature = "nalgebra")]
pub(crate) fn note_conversion() -> bool {
    SIGNS.set(SIGNS.get().map(|signs| Signs {
        has_conversions: true,
        ..signs
    }));
    SIGNS.get().is_some()
}

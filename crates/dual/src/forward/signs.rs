//! What dual numbers tell the driver that made them, since they have no tape to write on.

use std::cell::Cell;

#[derive(Clone, Copy, Default)]
pub(crate) struct Signs {
    pub has_ties: bool,
    pub has_conversions: bool,
}

thread_local! {
    /// `None` while no driver is watching.
    static SIGNS: Cell<Option<Signs>> = const { Cell::new(None) };
}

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
    (work(), SIGNS.get().unwrap_or_default())
}

#[cold]
pub(crate) fn note_tie() {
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

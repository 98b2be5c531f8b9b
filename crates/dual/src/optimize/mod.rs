//! Transforms that keep a program's results and make it cheaper.

mod buffers;
mod clear;
mod fuse;
pub(crate) mod if_convert;
mod peel;
pub(crate) mod reroll;
mod slice;
pub(crate) mod slp;

pub(crate) use buffers::share_buffers;
pub(crate) use clear::clear_sums;
pub(crate) use fuse::{fuse, fuse_across, sum_in_loops};
pub(crate) use peel::peel;
pub(crate) use slice::slice;

/// Runs a pass that a result does not need. If it has a bug, a debug build panics, and a release build
/// gets `None` and goes on without it.
pub(crate) fn optional<R>(pass: impl FnOnce() -> R) -> Option<R> {
    if cfg!(debug_assertions) {
        return Some(pass());
    }
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(pass)).ok()
}

//! Transforms that keep a program's results and make it cheaper.

pub(crate) mod batch;
mod buffers;
mod clear;
pub(crate) mod cost;
pub(crate) mod fission;
mod fuse;
pub(crate) mod hoist;
pub(crate) mod if_convert;
mod kernel_body;
mod peel;
pub(crate) mod products;
pub(crate) mod reroll;
mod slice;
pub(crate) mod slp;
mod strides;

pub(crate) use buffers::share_buffers;
pub(crate) use clear::clear_sums;
pub(crate) use fuse::{fuse, fuse_across, sum_in_loops};
pub(crate) use kernel_body::for_kernel;
pub(crate) use peel::peel;
pub(crate) use slice::slice;
pub(crate) use strides::pack_strides;

/// Runs a pass that a result does not need. If it has a bug, a debug build panics, and a release build
/// gets `None` and goes on without it.
pub(crate) fn optional<R>(pass: impl FnOnce() -> R) -> Option<R> {
    if cfg!(debug_assertions) {
        return Some(pass());
    }
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(pass)).ok()
}

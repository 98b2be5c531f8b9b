//! Transforms that keep a program's results and make it cheaper.

mod buffers;
mod clear;
pub(crate) mod flatten;
mod fuse;
pub(crate) mod group;
mod peel;
pub(crate) mod roll;
mod slice;

pub(crate) use buffers::share_buffers;
pub(crate) use clear::clear_sums;
pub(crate) use fuse::{fuse, fuse_across, sum_in_loops};
pub(crate) use peel::peel;
pub(crate) use slice::slice;

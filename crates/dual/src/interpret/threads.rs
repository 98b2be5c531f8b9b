//! Sharing the tiles of a large map or loop among the caller's threads.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::kernel::{Cells, threads};

/// The least number of passes over a lane that repays waking another thread.
const WORK_PER_THREAD: usize = 1 << 20;
/// With several jobs for each thread, one that starts late only does fewer.
const JOBS_A_THREAD: usize = 4;

/// How many threads should share `tiles`, which take `work` passes over a lane in all.
#[inline(always)]
pub(super) fn threads_for(tiles: usize, work: usize) -> usize {
    match work / WORK_PER_THREAD {
        0 | 1 => 1,
        most => most.min(tiles).min(rayon_core::current_num_threads()),
    }
}

/// Cells that other threads may use while their owner waits.
pub(super) struct Lent<'a, T>(Cells<'a, T>);

// SAFETY: whoever made it has promised that no two threads race on a cell.
unsafe impl<T: Send + Sync> Sync for Lent<'_, T> {}

impl<'a, T> Lent<'a, T> {
    /// # Safety
    /// While threads share it, a cell that one of them writes must be touched by no other.
    pub unsafe fn new(cells: Cells<'a, T>) -> Self {
        Self(cells)
    }

    pub fn cells(&self) -> Cells<'a, T> {
        self.0
    }
}

/// Hands out `0..tiles` in ranges, each to one thread, and waits for them all.
pub(super) fn in_jobs(tiles: usize, threads: usize, work: impl Fn(Range<usize>) + Sync) {
    let share = tiles.div_ceil(JOBS_A_THREAD * threads);
    threads::for_each(tiles.div_ceil(share), threads, |job| {
        work(job * share..tiles.min((job + 1) * share))
    });
}

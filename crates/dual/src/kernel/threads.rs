//! Sharing large jobs with the caller's rayon pool.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Calls `work` once for each index below `count`, on up to `threads` threads. This thread is one
/// of them and starts at once, so a helper that wakes late only does less.
pub(crate) fn for_each(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let drain = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&index| index < count)
            .for_each(&work)
    };
    rayon::in_place_scope(|scope| {
        (1..threads.min(count)).for_each(|_| scope.spawn(|_| drain()));
        drain();
    });
}

//! Sharing large jobs with the caller's rayon pool.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// The least memory whose copying repays waking another thread, and how much is taken at a time.
const BYTES_PER_THREAD: usize = 1 << 20;
const BYTES_A_PART: usize = 1 << 18;

/// Calls `work` on like parts of two slices, and says whether it gave true for all.
#[inline(always)]
pub(crate) fn all_parts<T: Send + Sync>(
    target: &mut [T],
    source: &[T],
    work: impl Fn(&mut [T], &[T]) -> bool + Sync,
) -> bool {
    let threads = size_of_val(source) / BYTES_PER_THREAD;
    if threads < 2 || rayon_core::current_num_threads() == 1 {
        return work(target, source);
    }
    let len = BYTES_A_PART / size_of::<T>();
    let all = AtomicBool::new(true);
    let parts = target.chunks_mut(len).zip(source.chunks(len));
    let count = parts.len();
    let parts = Mutex::new(parts);
    for_each(
        count,
        threads.min(rayon_core::current_num_threads()),
        |_| {
            let part = parts.lock().unwrap_or_else(PoisonError::into_inner).next();
            let outcome = part.is_none_or(|(target, source)| work(target, source));
            all.fetch_and(outcome, Ordering::Relaxed);
        },
    );
    all.into_inner()
}

/// Calls `work` once for each index below `count`, on up to `threads` threads. This thread is one
/// of them and starts at once, so a helper that wakes late only does less.
pub(crate) fn for_each(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let (next, unfinished) = (AtomicUsize::new(0), AtomicUsize::new(count));
    let drain = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|&index| index < count) {
            let _job = Job(&unfinished);
            work(index);
        }
    };
    rayon_core::in_place_scope(|scope| {
        (1..threads.min(count)).for_each(|_| scope.spawn(|_| drain()));
        drain();
        // The scope would go to sleep for the last jobs, and waking takes longer than they do.
        while unfinished.load(Ordering::Relaxed) > 0 {
            std::thread::yield_now();
        }
    });
}

/// Counts a job as finished, even if it panics.
struct Job<'a>(&'a AtomicUsize);

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

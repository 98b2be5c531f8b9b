//! Sharing the tiles of a large map or stateless loop among threads. The result has the bits that
//! one thread gives.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::loops::Running;
use super::lower::Workspace;
use super::memory::Memory;
use super::pass::{Pass, Passes, TILE};
use super::rows::Columns;
use super::tiles::{TileSums, Tiles, add_to_total, stride};
use super::{Frame, Halt};
use crate::ir::Step;
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element, threads};
use crate::math::Format;

/// The least number of passes over a lane that repays waking another thread.
const WORK_PER_THREAD: usize = 1 << 20;
/// What a formula costs, in passes.
const FORMULA: usize = 8;
/// So that a thread which starts late only does less.
const JOBS_A_THREAD: usize = 4;
/// A loop runs in rounds, so that no more of its tiles' sums than this wait to be added.
const MOST_KEPT_SUMS: usize = 1 << 14;

/// The work of a lane, or 0 if the tiles must run in order.
pub(super) fn lane_work(passes: &Passes, overlaps: &[bool]) -> usize {
    let work = |pass: &Pass| match pass {
        Pass::Scatter { .. } | Pass::Check { .. } => None,
        Pass::Evaluate { .. } => Some(FORMULA),
        _ => Some(1),
    };
    let total: Option<usize> = passes.list.iter().map(work).sum();
    total.filter(|_| !overlaps.contains(&true)).unwrap_or(0)
}

/// How many threads a map should have.
#[inline(always)]
pub(super) fn threads_for(lanes: usize, lane_work: usize) -> usize {
    match lanes.saturating_mul(lane_work) / WORK_PER_THREAD {
        0 | 1 => 1,
        most => most
            .min(lanes.div_ceil(TILE))
            .min(rayon_core::current_num_threads()),
    }
}

struct Lent<'a, T>(Cells<'a, T>);

// SAFETY: each tile has one thread, and the owner of the memory waits for them all. A map with some
// `lane_work` writes only a tile's own lanes of outputs that do not overlap, a loop with no state
// writes only a tile's own rows, and a step's outputs share no slot with its inputs.
unsafe impl<T: Send + Sync> Sync for Lent<'_, T> {}

impl<'a, T> Lent<'a, T> {
    fn cells(&self) -> Cells<'a, T> {
        self.0
    }
}

/// Hands out `0..tiles` in ranges.
fn in_jobs(tiles: usize, threads: usize, work: impl Fn(Range<usize>) + Sync) {
    let share = tiles.div_ceil(JOBS_A_THREAD * threads);
    threads::for_each(tiles.div_ceil(share), threads, |job| {
        work(job * share..tiles.min((job + 1) * share))
    });
}

/// The map must have some [`lane_work`].
#[cold]
pub(super) fn run<T: Format>(
    frame: &Frame<T>,
    step: &Step,
    passes: &Passes,
    lanes: usize,
    threads: usize,
) -> Result<(), Halt> {
    let summed = passes.list.iter().filter_map(|pass| match *pass {
        Pass::Reduce { output, .. } | Pass::Total { output, .. } => Some(output),
        _ => None,
    });
    let (tiles, outputs) = (lanes.div_ceil(TILE), step.outputs.len());
    let sums = vec![Cell::new(T::zero()); tiles * outputs];
    let lent = [Lent(frame.memory), Lent(&sums[..])];
    in_jobs(tiles, threads, |tiles| {
        let Workspace { numbers, room, .. } = &mut Workspace::default();
        numbers.grow_to(passes.spare + passes.tiles * stride(lanes));
        let own = Tiles {
            memory: lent[0].cells(),
            scratch: numbers.cells(),
            sums: TileSums::ByTile(lent[1].cells()),
            step,
            lanes,
        };
        let outcome = own.run(passes, tiles, room);
        debug_assert!(outcome.is_ok(), "it has no checks");
    });
    for output in summed {
        for tile in 0..tiles {
            let ends = [tile == 0, tile == tiles - 1];
            add_to_total(
                frame,
                step,
                output,
                sums[tile * outputs + output].get(),
                ends,
            );
        }
    }
    Ok(())
}

impl<T: Element> Running<'_, T> {
    /// Runs all the trips, on threads. Sums are added, and tiles in doubt are run, in order on this
    /// one, so the result has the bits that one thread gives.
    #[cold]
    pub(super) fn share_tiles(&self, columns: &Columns) -> Result<(), Halt> {
        let (it, step, ready, runs) = (self.it, self.step, self.ready, self.frame.runs);
        let (tiles, width) = (it.trips.div_ceil(TILE), columns.singles);
        let round = (MOST_KEPT_SUMS / width.max(1)).clamp(1, tiles);
        let sums = vec![Cell::new(T::zero()); round * width];
        let mut are_done: Vec<AtomicBool> = (0..round).map(|_| AtomicBool::default()).collect();
        let [memory, lent_sums] = [self.frame.memory, &sums].map(Lent);
        for first in (0..tiles).step_by(round) {
            let count = round.min(tiles - first);
            in_jobs(count, columns.threads(it), |numbers| {
                let mut scratch = Memory::default();
                scratch.grow_to(ready.scratch);
                let frame = &Frame {
                    memory: memory.cells(),
                    scratch: scratch.cells(),
                    totals: &vec![Cell::new(0.0); ready.totals],
                    tally: &Cell::default(),
                    workspace: &Cell::new(None),
                    runs,
                    is_guarded: false,
                    holds_choices: false,
                };
                let own = Running {
                    frame,
                    step,
                    it,
                    ready,
                };
                for number in numbers {
                    if let Some(sums) = own.run_columns(columns, own.rows(first + number)) {
                        copy(&lent_sums.cells()[number * width..], sums);
                        are_done[number].store(true, Ordering::Relaxed);
                    }
                }
            });
            for (number, is_done) in are_done[..count].iter_mut().enumerate() {
                match std::mem::take(is_done.get_mut()) {
                    true => self.add_sums(columns, &sums[number * width..]),
                    false => self.one_by_one(first + number)?,
                }
            }
        }
        Ok(())
    }
}

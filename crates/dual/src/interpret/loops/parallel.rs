//! Running the tiles of a long loop with no state on threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::operands::LoopOperands;
use super::rows::Columns;
use crate::interpret::frame::{Frame, Halt, Needs};
use crate::interpret::map::TILE;
use crate::interpret::memory::Memory;
use crate::interpret::threads::{Lent, in_jobs};
use crate::kernel::Element;
use crate::kernel::loops::copy;
use crate::list::CollectVec;

/// The tiles run in rounds, so that no more of their sums than this wait to be added.
const MOST_KEPT_SUMS: usize = 1 << 14;

impl<T: Element> LoopOperands<'_, T> {
    /// Runs all the trips, on threads. Sums are added, and tiles in doubt are run, in order on this
    /// one, so the result has the bits that one thread gives.
    #[cold]
    pub(super) fn share_tiles(
        &self,
        columns: &Columns,
        needs: Needs,
        one_by_one: &dyn Fn(usize) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let Self {
            it,
            step,
            first_totals,
            body_slots,
            ..
        } = *self;
        let runs = self.frame.runs;
        let tiles = it.trips.div_ceil(TILE);
        let width = columns.singles;
        let round = (MOST_KEPT_SUMS / width.max(1)).clamp(1, tiles);
        let sums = vec![Cell::new(T::zero()); round * width];
        let mut are_done: Vec<AtomicBool> = (0..round).map(|_| AtomicBool::default()).collect_vec();
        #[allow(unsafe_code)]
        // SAFETY: each tile has one thread and its own row of `sums`. A loop with no state writes only
        // a tile's own rows, and no output shares a slot with an input.
        let [memory, lent_sums] = unsafe { [Lent::new(self.frame.memory), Lent::new(&sums[..])] };
        for first in (0..tiles).step_by(round) {
            let count = round.min(tiles - first);
            in_jobs(count, columns.threads(it), |numbers| {
                let mut scratch = Memory::default();
                scratch.grow_to(needs.scratch);
                let frame = &Frame {
                    memory: memory.cells(),
                    scratch: scratch.cells(),
                    totals: &vec![Cell::new(0.0); needs.totals],
                    tally: &Cell::default(),
                    log: None,
                    workspace: &Cell::new(None),
                    runs,
                    compensates: false,
                    is_guarded: false,
                    holds_choices: false,
                };
                let own = LoopOperands {
                    frame,
                    step,
                    it,
                    first_totals,
                    body_slots,
                };
                for number in numbers {
                    if let Some(sums) = own.run_columns(columns, own.rows(first + number)) {
                        copy(&lent_sums.cells()[number * width..], sums);
                        are_done[number].store(true, Ordering::Relaxed);
                    }
                }
            });
            for (number, is_done) in are_done[..count].iter_mut().enumerate() {
                if std::mem::take(is_done.get_mut()) {
                    self.add_sums(columns, &sums[number * width..])
                } else {
                    one_by_one(first + number)?
                }
            }
        }
        Ok(())
    }
}

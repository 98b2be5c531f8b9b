//! Running the parts of a long loop with no state on threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::operands::LoopOperands;
use crate::interpret::frame::{Frame, Halt, Needs};
use crate::interpret::memory::Memory;
use crate::interpret::threads::{Lent, in_jobs};
use crate::kernel::{Cells, Element};
use crate::list::CollectVec;

/// The parts run in rounds, so that no more of their sums than this wait to be added, unless a thread would
/// then have too few parts to be worth waking.
const MOST_KEPT_SUMS: usize = 1 << 16;
const FEWEST_A_THREAD: usize = 8;

/// A loop's trips, as parts that each have so many sums.
#[derive(Clone, Copy)]
pub(super) struct LoopParts {
    pub count: usize,
    pub sums: usize,
    pub threads: usize,
    pub needs: Needs,
}

/// Runs a part in a thread's own scratch, which is new if the flag is set. It writes only that part's rows
/// and the sums that it is given, and says whether they stand.
type TryPart<'a, T> = dyn Fn(&LoopOperands<T>, usize, bool, Cells<T>) -> bool + Sync + 'a;

/// Adds the sums of a part, or with none runs it again.
type SettlePart<'a, T> = dyn Fn(usize, Option<Cells<T>>) -> Result<(), Halt> + 'a;

impl<T: Element> LoopOperands<'_, T> {
    /// Tries all the parts on threads, and settles them in order on this one. So the result has the bits that
    /// one thread gives.
    #[cold]
    pub(super) fn share(
        &self,
        parts: LoopParts,
        attempt: &TryPart<T>,
        settle: &SettlePart<T>,
    ) -> Result<(), Halt> {
        let Self {
            it,
            step,
            first_totals,
            body_slots,
            ..
        } = *self;
        let Frame {
            runs,
            compensates,
            is_guarded,
            ..
        } = *self.frame;
        let width = parts.sums;
        let round = (MOST_KEPT_SUMS / width.max(1))
            .max(FEWEST_A_THREAD * parts.threads)
            .min(parts.count);
        let sums = vec![Cell::new(T::zero()); round * width];
        let mut are_done: Vec<AtomicBool> = (0..round).map(|_| AtomicBool::default()).collect_vec();
        #[allow(unsafe_code)]
        // SAFETY: each part has one thread and its own row of `sums`. A loop with no state writes only
        // a part's own rows, and no output shares a slot with an input.
        let [memory, lent_sums] = unsafe { [Lent::new(self.frame.memory), Lent::new(&sums[..])] };
        for first in (0..parts.count).step_by(round) {
            let count = round.min(parts.count - first);
            in_jobs(count, parts.threads, |numbers| {
                let mut scratch = Memory::default();
                scratch.grow_to(parts.needs.scratch);
                let frame = &Frame {
                    memory: memory.cells(),
                    scratch: scratch.cells(),
                    totals: &vec![Cell::new(0.0); parts.needs.totals],
                    tally: &Cell::default(),
                    log: None,
                    workspace: &Cell::new(None),
                    runs,
                    compensates,
                    is_guarded,
                    holds_choices: false,
                };
                let own = LoopOperands {
                    frame,
                    step,
                    it,
                    first_totals,
                    body_slots,
                };
                for number in numbers.clone() {
                    let sums = &lent_sums.cells()[number * width..][..width];
                    let has_run = attempt(&own, first + number, number == numbers.start, sums);
                    // Only the caller's frame can hear of ties.
                    let is_done = frame.tally.take().is_empty() && has_run;
                    are_done[number].store(is_done, Ordering::Relaxed);
                }
            });
            for (number, is_done) in are_done[..count].iter_mut().enumerate() {
                settle(
                    first + number,
                    is_done.get_mut().then(|| &sums[number * width..][..width]),
                )?;
            }
        }
        Ok(())
    }
}

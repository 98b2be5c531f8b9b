//! A list of the ties that one run met, which later runs of the same executable follow.

use crate::list::MapEach;
use crate::math::Format;
use crate::op::Op;

/// A watched operation whose sides were tied.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tie {
    /// Its place among all the watched operations of a run.
    pub ordinal: usize,
    pub op: Op,
    pub sides: [f64; 2],
    /// Its sides in the latest run.
    pub moved: [f64; 2],
    pub has_moved: bool,
    /// In a recording: its result, or one of the loop or root that it is in.
    pub slot: usize,
}

#[derive(Debug, Default)]
pub(crate) struct TieLog {
    /// In the order that they were met. Any may be taken out between runs.
    pub ties: Vec<Tie>,
    /// How many watched operations this run has met, and the first run, once it is over.
    count: usize,
    first_count: Option<usize>,
    next: usize,
    /// The slot of the outermost loop or root that is running.
    pub(super) enclosing: Option<usize>,
}

impl TieLog {
    /// Takes note of some lanes of one operation, of which none is tied unless `has_ties`.
    #[inline(always)]
    pub(super) fn note<T: Format>(
        &mut self,
        (op, lanes, has_ties): (Op, usize, bool),
        lane: impl Fn(usize) -> ([T; 2], usize),
    ) {
        let first = self.count;
        self.count += lanes;
        if self.first_count.is_some() {
            while let Some(tie) = self.ties.get_mut(self.next)
                && tie.ordinal < self.count
            {
                tie.moved = lane(tie.ordinal - first).0.map_each(T::widened);
                self.next += 1;
            }
        } else if has_ties {
            for (ordinal, ([a, b], slot)) in (first..).zip((0..lanes).map(lane)) {
                if op.is_tied(a, b) {
                    let sides = [T::widened(a), T::widened(b)];
                    self.ties.push(Tie {
                        slot: self.enclosing.unwrap_or(slot),
                        moved: sides,
                        has_moved: false,
                        ordinal,
                        op,
                        sides,
                    });
                }
            }
        }
    }

    /// Ends a run, and says whether it met the same operations as the first.
    pub fn finish_run(&mut self) -> bool {
        (self.next, self.enclosing) = (0, None);
        let count = std::mem::take(&mut self.count);
        count == *self.first_count.get_or_insert(count)
    }
}

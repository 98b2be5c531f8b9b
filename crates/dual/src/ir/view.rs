//! The slots that an operand of a step stands for.

use std::ops::Range;
use std::sync::Arc;

use super::{Grid, Slot};
use crate::list::CollectVec;

/// A slot for each lane. The pattern counts from `start`, so a view moves without being rebuilt.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub start: usize,
    /// The length of the span, from the start, that holds all the slots.
    pub extent: usize,
    pub lanes: usize,
    pub pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    Dense,
    /// The same slot in every lane.
    Uniform,
    /// Consecutive slots, each in this many lanes.
    Repeated(usize),
    Runs(Arc<Vec<Run>>),
    Listed(Arc<Vec<Slot>>),
    /// Only the step knows which slots of the extent it touches.
    Within,
}

/// Evenly spaced slots that feed the lanes from `lane` up to the next run's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub lane: usize,
    pub len: usize,
    pub start: usize,
    pub step: usize,
}

/// Shorter runs cost more to set up than their entries cost to fetch one by one.
const SHORTEST_MEAN_RUN: usize = 12;

impl View {
    fn new(span: Range<usize>, lanes: usize, pattern: Pattern) -> Self {
        let start = if span.is_empty() { 0 } else { span.start };
        Self {
            start,
            extent: span.len(),
            lanes,
            pattern,
        }
    }

    pub fn dense(span: Range<usize>) -> Self {
        Self::new(span.clone(), span.len(), Pattern::Dense)
    }

    pub fn uniform(slot: usize, lanes: usize) -> Self {
        Self::new(slot..slot + 1, lanes, Pattern::Uniform)
    }

    pub fn within(span: Range<usize>) -> Self {
        Self::new(span, 0, Pattern::Within)
    }

    /// The entries of a matrix, for a step that knows their order.
    pub fn around(grid: Grid) -> Self {
        let span = grid.start..grid.start + grid.extent();
        if grid.is_solid() {
            Self::dense(span)
        } else {
            Self::within(span)
        }
    }

    /// The entries of a matrix, row by row.
    pub fn of_grid(grid: Grid) -> Self {
        let runs = |count, len, step| {
            let run = |row| Run {
                lane: row * len,
                len,
                start: row * grid.row_step,
                step,
            };
            Pattern::Runs(Arc::new((0..count).map(run).collect_vec()))
        };
        let pattern = match grid.single_step() {
            Some(1) => Pattern::Dense,
            Some(0) => Pattern::Uniform,
            Some(step) => runs(1, grid.len(), step),
            None if (grid.row_step, grid.column_step) == (1, 0) => Pattern::Repeated(grid.columns),
            None if grid.columns < SHORTEST_MEAN_RUN => {
                let offsets = Grid { start: 0, ..grid }.slots();
                Pattern::Listed(Arc::new(offsets.map(|offset| offset as Slot).collect_vec()))
            }
            None => runs(grid.rows, grid.columns, grid.column_step),
        };
        Self::new(grid.start..grid.start + grid.extent(), grid.len(), pattern)
    }

    /// A view with one of these slots in each lane.
    pub fn listing(mut slots: Vec<Slot>) -> Self {
        let start = slots.iter().copied().min().unwrap_or(0);
        let end = slots.iter().max().map_or(0, |&last| last as usize + 1);
        for slot in slots.iter_mut() {
            *slot -= start;
        }
        Self::new(
            start as usize..end,
            slots.len(),
            Pattern::Listed(Arc::new(slots)),
        )
    }

    /// The cheapest description of these slots.
    pub fn of_slots(slots: Vec<Slot>) -> Self {
        if slots.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            let start = slots.first().map_or(0, |&first| first as usize);
            return Self::dense(start..start + slots.len());
        }
        let listed = Self::listing(slots);
        let mut runs: Vec<Run> = Vec::new();
        for lane in 0..listed.lanes {
            let offset = listed.slot(lane) - listed.start;
            match runs.last_mut() {
                Some(run) if run.len == 1 && offset >= run.start => {
                    (run.step, run.len) = (offset - run.start, 2);
                }
                Some(run) if offset == run.start + run.len * run.step => run.len += 1,
                _ => runs.push(Run {
                    lane,
                    len: 1,
                    start: offset,
                    step: 1,
                }),
            }
            if runs.len() > 1 + listed.lanes / SHORTEST_MEAN_RUN {
                return listed;
            }
        }
        let pattern = match runs[..] {
            [Run { step: 0, .. }] => Pattern::Uniform,
            _ => Pattern::Runs(Arc::new(runs)),
        };
        Self { pattern, ..listed }
    }

    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.extent
    }

    pub fn is_apart_from(&self, other: &Self) -> bool {
        self.span().end <= other.start || other.span().end <= self.start
    }

    /// Whether every slot of the span is touched.
    pub fn is_solid(&self) -> bool {
        matches!(
            self.pattern,
            Pattern::Dense | Pattern::Uniform | Pattern::Repeated(_)
        )
    }

    /// Every slot that may be touched, in no promised order.
    pub fn touched(&self) -> impl Iterator<Item = usize> {
        let is_whole = self.is_solid() || self.pattern == Pattern::Within;
        let count = if is_whole { self.extent } else { self.lanes };
        (0..count).map(move |index| {
            if is_whole {
                self.start + index
            } else {
                self.slot(index)
            }
        })
    }

    pub fn moved_to(&self, start: usize) -> Self {
        Self {
            start,
            ..self.clone()
        }
    }

    #[inline]
    pub fn slot(&self, lane: usize) -> usize {
        self.start
            + match &self.pattern {
                Pattern::Dense => lane,
                Pattern::Uniform => 0,
                Pattern::Repeated(times) => lane / times,
                Pattern::Runs(runs) => {
                    let run = runs[runs.partition_point(|run| run.lane + run.len <= lane)];
                    run.start + (lane - run.lane) * run.step
                }
                Pattern::Listed(offsets) => offsets[lane] as usize,
                Pattern::Within => unreachable!("such a view has no lanes"),
            }
    }

    #[inline]
    pub fn slots(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.lanes).map(|lane| self.slot(lane))
    }

    /// This view's share of the memory of its list.
    pub fn bytes(&self) -> usize {
        match &self.pattern {
            Pattern::Runs(runs) => shared_bytes(runs),
            Pattern::Listed(offsets) => shared_bytes(offsets),
            _ => 0,
        }
    }
}

/// One owner's share of the memory of a list, so that a total over all owners counts it once.
pub(super) fn shared_bytes<T>(list: &Arc<Vec<T>>) -> usize {
    (list.capacity() * size_of::<T>()).div_ceil(Arc::strong_count(list))
}

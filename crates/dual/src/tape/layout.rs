//! Where the entries of an array operand lie among the slots.

use super::Slot;

/// Slots at regular steps, read row by row. A step of zero repeats entries, for broadcasting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub start: usize,
    pub rows: usize,
    pub columns: usize,
    pub row_step: usize,
    pub column_step: usize,
}

impl Grid {
    pub fn dense(start: usize, rows: usize, columns: usize) -> Self {
        Self {
            start,
            rows,
            columns,
            row_step: columns,
            column_step: 1,
        }
    }

    pub fn len(self) -> usize {
        self.rows * self.columns
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> usize {
        self.start + row * self.row_step + column * self.column_step
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            start: self.start,
            rows: self.columns,
            columns: self.rows,
            row_step: self.column_step,
            column_step: self.row_step,
        }
    }

    /// The step from each entry to the next, if it is always the same.
    pub fn single_step(self) -> Option<usize> {
        if self.len() <= 1 {
            Some(1)
        } else if self.columns == 1 {
            Some(self.row_step)
        } else {
            (self.rows == 1 || self.row_step == self.columns * self.column_step)
                .then_some(self.column_step)
        }
    }

    pub fn slots(self) -> impl Iterator<Item = usize> {
        (0..self.rows)
            .flat_map(move |row| (0..self.columns).map(move |column| self.at(row, column)))
    }
}

/// Evenly spaced slots that feed the lanes from `lane` up to the next run's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub lane: usize,
    pub len: usize,
    pub start: usize,
    pub step: usize,
}

/// The slot that each lane of an elementwise operand reads.
#[derive(Clone, Debug)]
pub(crate) enum Layout {
    /// Consecutive slots from this one, which kernels use in place.
    Dense(usize),
    /// The same slot in every lane.
    Uniform(usize),
    Runs(Vec<Run>),
    Listed(Vec<Slot>),
}

/// Shorter runs cost more to set up than their entries cost to fetch one by one.
const SHORTEST_MEAN_RUN: usize = 12;

impl Layout {
    pub fn of_grid(grid: Grid) -> Self {
        match grid.single_step() {
            Some(1) => Self::Dense(grid.start),
            Some(0) => Self::Uniform(grid.start),
            Some(step) => Self::Runs(vec![Run {
                lane: 0,
                len: grid.len(),
                start: grid.start,
                step,
            }]),
            None if grid.columns < SHORTEST_MEAN_RUN => {
                Self::Listed(grid.slots().map(|slot| slot as Slot).collect())
            }
            None => {
                let run = |row| Run {
                    lane: row * grid.columns,
                    len: grid.columns,
                    start: grid.at(row, 0),
                    step: grid.column_step,
                };
                Self::Runs((0..grid.rows).map(run).collect())
            }
        }
    }

    /// The cheapest description of these slots.
    pub fn of_slots(slots: &[Slot]) -> Self {
        let mut runs: Vec<Run> = Vec::new();
        for (lane, &slot) in slots.iter().enumerate() {
            let slot = slot as usize;
            match runs.last_mut() {
                Some(run) if run.len == 1 && slot >= run.start => {
                    (run.step, run.len) = (slot - run.start, 2);
                }
                Some(run) if slot == run.start + run.len * run.step => run.len += 1,
                _ => runs.push(Run {
                    lane,
                    len: 1,
                    start: slot,
                    step: 1,
                }),
            }
            if runs.len() > 1 + slots.len() / SHORTEST_MEAN_RUN {
                return Self::Listed(slots.to_vec());
            }
        }
        match runs[..] {
            [Run { start, step: 1, .. }] => Self::Dense(start),
            [Run { start, step: 0, .. }] => Self::Uniform(start),
            _ => Self::Runs(runs),
        }
    }

    pub fn slot(&self, lane: usize) -> usize {
        match self {
            Self::Dense(start) => start + lane,
            Self::Uniform(slot) => *slot,
            Self::Runs(runs) => {
                let run = runs[runs.partition_point(|run| run.lane + run.len <= lane)];
                run.start + (lane - run.lane) * run.step
            }
            Self::Listed(slots) => slots[lane] as usize,
        }
    }
}

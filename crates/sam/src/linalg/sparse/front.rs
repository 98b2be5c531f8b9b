//! Eliminating what can be from one dense front, by pivots of order 1 and 2 that pass a threshold
//! (Duff and Reid, 1983).

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use crate::linalg::dense::Clock;
use crate::linalg::vector::{add_scaled, largest};
use crate::status::Halt;

/// The columns that are tried as pivots between two updates of the rest.
const PANEL: usize = 32;

/// A column of D⁻¹: its diagonal entry, and the one below it if it starts a block of order 2.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pivot {
    pub own: f64,
    pub next: f64,
}

/// What makes a pivot, and what the pivots so far have been.
pub(super) struct Tally {
    /// A pivot may be smaller than the rest of its column by this factor.
    pub threshold: f64,
    /// The first constraint's variable. From it on, a column of rounding errors counts as zero.
    pub first_constraint: usize,
    pub pivots: Vec<Pivot>,
    pub negatives: usize,
    pub is_singular: bool,
}

/// A symmetric matrix by columns. Its lower triangle counts, and within a panel the upper too.
#[derive(Default)]
pub(super) struct Front {
    pub variables: Vec<usize>,
    pub entries: Vec<f64>,
    /// The columns of L D that this panel has made.
    unscaled: Vec<f64>,
    /// The columns before this one are L's.
    pub done: usize,
}

impl Front {
    /// Zeroes it, for the variables that it has been given.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.entries.resize(self.size() * self.size(), 0.0);
        self.done = 0;
    }

    pub fn size(&self) -> usize {
        self.variables.len()
    }

    #[inline]
    pub fn add(&mut self, first: usize, second: usize, term: f64) {
        let size = self.size();
        self.entries[first.min(second) * size + first.max(second)] += term;
    }

    #[inline]
    pub fn column(&self, index: usize) -> &[f64] {
        &self.entries[index * self.size()..][..self.size()]
    }

    /// Eliminates as many of the first `candidates` variables as is stable.
    pub fn eliminate(
        &mut self,
        candidates: usize,
        tally: &mut Tally,
        clock: &mut Clock,
    ) -> Result<(), Halt> {
        let size = self.size();
        let mut end = 0;
        while end < candidates && !tally.is_singular {
            if size > PANEL {
                clock()?;
            }
            let first = self.done;
            end = candidates.min(end + PANEL);
            for column in first..end {
                for row in first..column {
                    self.entries[column * size + row] = self.entries[row * size + column];
                }
            }
            self.unscaled.clear();
            let mut column = first;
            let mut failures = 0;
            while failures < end - self.done && !tally.is_singular {
                let is_taken = self.try_pivot(column, end, tally);
                failures = if is_taken { 0 } else { failures + 1 };
                column = if (self.done..end).contains(&(column + 1)) {
                    column + 1
                } else {
                    self.done
                };
            }
            self.update_rest(first, end);
        }
        Ok(())
    }

    /// The largest entry of a column that is left, outside these rows.
    fn largest_beside(&self, column: usize, rows: [usize; 2]) -> f64 {
        let entries = self.column(column);
        let low = rows[0].min(rows[1]);
        let high = rows[0].max(rows[1]);
        let parts = [
            self.done..low,
            (low + 1).min(high)..high,
            high + 1..self.size(),
        ];
        (parts.into_iter().map(|part| largest(&entries[part]))).fold(0.0, f64::max)
    }

    /// Eliminates a column alone, or with another of the panel.
    fn try_pivot(&mut self, column: usize, end: usize, tally: &mut Tally) -> bool {
        const ROUNDING: f64 = 1e-14;
        let entries = self.column(column);
        let a = entries[column];
        let beside = self.largest_beside(column, [column; 2]);
        let negligible = if self.variables[column] >= tally.first_constraint {
            ROUNDING
        } else {
            f64::MIN_POSITIVE
        };
        if a.abs().max(beside) <= negligible {
            tally.is_singular = true;
            return false;
        }
        if a.abs() >= tally.threshold * beside {
            self.swap(self.done, column, end);
            self.take([[a.recip()]], end);
            tally.negatives += usize::from(a < 0.0);
            let own = a.recip();
            let next = 0.0;
            tally.pivots.push(Pivot { own, next });
            return true;
        }
        let others = (self.done..end).filter(|&row| row != column);
        let Some(partner) = others.max_by(|&i, &j| entries[i].abs().total_cmp(&entries[j].abs()))
        else {
            return false;
        };
        let b = entries[partner];
        let c = self.column(partner)[partner];
        let pair = [column, partner];
        let determinant = a * c - b * b;
        let [own, other] = pair.map(|it| self.largest_beside(it, pair));
        let growth = (c.abs() * own + b.abs() * other).max(b.abs() * own + a.abs() * other);
        if !determinant
            .abs()
            .gt(&(tally.threshold * growth).max(0.1 * b * b))
        {
            return false;
        }
        let first = self.done;
        self.swap(first, column, end);
        self.swap(
            first + 1,
            if partner == first { column } else { partner },
            end,
        );
        let [top, next, bottom] = [c, -b, a].map(|entry| entry / determinant);
        self.take([[top, next], [next, bottom]], end);
        tally.negatives += if determinant < 0.0 {
            1
        } else {
            2 * usize::from(a < 0.0)
        };
        (tally.pivots).extend([(top, next), (bottom, 0.0)].map(|(own, next)| Pivot { own, next }));
        true
    }

    fn swap(&mut self, low: usize, high: usize, end: usize) {
        let size = self.size();
        if low != high {
            self.variables.swap(low, high);
            (self.entries.chunks_mut(size).take(end)).for_each(|column| column.swap(low, high));
            let (before, after) = self.entries.split_at_mut(high * size);
            before[low * size..][..size].swap_with_slice(&mut after[..size]);
        }
    }

    /// Turns the next N columns into L's, given the inverse of their block, and updates the panel.
    fn take<const N: usize>(&mut self, inverse: [[f64; N]; N], end: usize) {
        let size = self.size();
        let first = self.done;
        let kept = self.unscaled.len();
        self.done += N;
        let (factor, panel) = self.entries[first * size..end * size].split_at_mut(N * size);
        self.unscaled.extend_from_slice(factor);
        let unscaled = |index: usize| &self.unscaled[kept + index * size..][..size];
        for (column, weights) in factor.chunks_mut(size).zip(inverse) {
            column[first..].fill(0.0);
            for (index, weight) in weights.into_iter().enumerate() {
                add_scaled(
                    &mut column[self.done..],
                    weight,
                    &unscaled(index)[self.done..],
                );
            }
        }
        for (place, column) in (self.done..).zip(panel.chunks_mut(size)) {
            for (index, lower) in factor.chunks(size).enumerate() {
                let weight = unscaled(index)[place];
                if weight != 0.0 {
                    add_scaled(&mut column[self.done..], -weight, &lower[self.done..]);
                }
            }
        }
    }

    /// Takes the pivots from `first` on out of the columns past their panel.
    fn update_rest(&mut self, first: usize, end: usize) {
        let size = self.size();
        let count = self.done - first;
        let unscaled = MatRef::from_column_major_slice(&self.unscaled, size, count);
        let whole = MatMut::from_column_major_slice_mut(&mut self.entries, size, size);
        let (_, _, lower, rest) = whole.split_at_mut(end, end);
        triangular::matmul(
            rest,
            BlockStructure::TriangularLower,
            Accum::Add,
            lower.as_ref().subcols(first, count),
            BlockStructure::Rectangular,
            unscaled.get(end.., ..).transpose(),
            BlockStructure::Rectangular,
            -1.0,
            Par::Seq,
        );
    }
}

//! Arrays made from the entries of others.

use std::ops::{Bound, Range, RangeBounds};

use super::{Array, misfit};
use crate::ir::{Grid, Slot};
use crate::op::Op;

/// Rearranging. Transposes and slices are views, and cost nothing on replay.
impl Array {
    /// Rows as columns.
    pub fn transpose(self) -> Self {
        Self {
            grid: self.grid.transposed(),
            ..self
        }
    }

    /// The same entries, row by row, in another shape.
    #[track_caller]
    pub fn reshape(self, rows: usize, columns: usize) -> Self {
        if rows.checked_mul(columns) != Some(self.len()) {
            misfit(format!(
                "{} entries do not fill a {rows} x {columns} array",
                self.len()
            ));
        }
        let dense = self.dense();
        Self {
            grid: Grid::dense(dense.grid.start, rows, columns),
            ..dense
        }
    }

    /// The entries in a range of rows and a range of columns, as in `a.slice(.., 1..3)`.
    #[track_caller]
    pub fn slice(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let rows = self.resolve(&rows, self.rows(), "rows");
        let columns = self.resolve(&columns, self.columns(), "columns");
        let start = if rows.is_empty() || columns.is_empty() {
            self.grid.start
        } else {
            self.grid.at(rows.start, columns.start)
        };
        Self {
            grid: Grid {
                start,
                rows: rows.len(),
                columns: columns.len(),
                ..self.grid
            },
            ..self
        }
    }

    /// A row of the entries at these row-major positions, which may repeat.
    #[track_caller]
    pub fn gather(self, positions: &[usize]) -> Self {
        self.reshape(self.len(), 1)
            .gather_rows(positions)
            .transpose()
    }

    /// The rows with these indices, which may repeat.
    #[track_caller]
    pub fn gather_rows(self, rows: &[usize]) -> Self {
        if let Some(row) = rows.iter().find(|&&row| row >= self.rows()) {
            misfit(format!(
                "index {row} is out of range: there are only {} to gather from",
                self.rows()
            ));
        }
        let rows: Vec<Self> = rows.iter().map(|&row| self.slice(row..=row, ..)).collect();
        Self::stack(&rows, self.columns())
    }

    /// The rows of all the parts, one part below another. They need equally many columns.
    #[track_caller]
    pub fn concat_rows(parts: &[Self]) -> Self {
        let columns = parts.first().map_or(0, |part| part.columns());
        if let Some(part) = parts.iter().find(|part| part.columns() != columns) {
            misfit(format!(
                "a {} array cannot go below a {} array",
                part.shape(),
                parts[0].shape()
            ));
        }
        Self::stack(parts, columns)
    }

    /// The columns of all the parts, side by side. They need equally many rows.
    #[track_caller]
    pub fn concat_columns(parts: &[Self]) -> Self {
        if let Some(part) = parts.iter().find(|part| part.rows() != parts[0].rows()) {
            misfit(format!(
                "a {} array cannot go beside a {} array",
                part.shape(),
                parts[0].shape()
            ));
        }
        let turned: Vec<Self> = parts.iter().map(|part| part.transpose()).collect();
        Self::concat_rows(&turned).transpose()
    }

    /// This array in consecutive slots, copied only if it must be.
    pub(crate) fn dense(self) -> Self {
        match self.grid.single_step() {
            Some(1) => Self {
                grid: Grid::dense(self.grid.start, self.rows(), self.columns()),
                ..self
            },
            _ => self.unary(Op::Copy),
        }
    }

    fn stack(parts: &[Self], columns: usize) -> Self {
        let rows = parts
            .iter()
            .fold(0, |rows: usize, part| rows.saturating_add(part.rows()));
        let active = parts.iter().any(|part| part.active);
        let parts: Vec<Self> = parts.iter().map(|part| part.placed()).collect();
        Self::record(&parts, |recorder| {
            recorder.require(
                rows.saturating_mul(columns)
                    .saturating_mul(3 * size_of::<Slot>()),
            )?;
            let slots = parts
                .iter()
                .flat_map(|part| part.place().slots())
                .map(|slot| slot as Slot)
                .collect();
            Self::collect(recorder, slots, rows, columns, active)
        })
    }

    #[track_caller]
    fn resolve(self, bounds: &impl RangeBounds<usize>, size: usize, axis: &str) -> Range<usize> {
        let start = match bounds.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        if start > end || end > size {
            misfit(format!(
                "a {} array has no {axis} {start}..{end}",
                self.shape()
            ));
        }
        start..end
    }
}

//! Where the entries of a matrix lie among the slots.

use std::ops::Range;

/// Slots at regular steps, read row by row. A step of zero repeats entries, for broadcasting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    pub fn of_span(span: Range<usize>) -> Self {
        Self::dense(span.start, 1, span.len())
    }

    /// With a single row or column repeated to fill this shape.
    pub fn broadcast(self, rows: usize, columns: usize) -> Self {
        let step = |len: usize, step: usize| if len == 1 { 0 } else { step };
        Self {
            start: self.start,
            rows,
            columns,
            row_step: step(self.rows, self.row_step),
            column_step: step(self.columns, self.column_step),
        }
    }

    /// The diagonal of a square matrix, as a column.
    pub fn diagonal(self) -> Self {
        Self {
            columns: 1,
            row_step: self.row_step + self.column_step,
            ..self
        }
    }

    /// Whether the entries fill consecutive slots, by rows or by columns.
    pub fn is_solid(self) -> bool {
        self.single_step() == Some(1) || self.transposed().single_step() == Some(1)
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

    /// How far the grid reaches from its start.
    pub fn extent(self) -> usize {
        match self.len() {
            0 => 0,
            _ => self.at(self.rows - 1, self.columns - 1) + 1 - self.start,
        }
    }

    pub fn slots(self) -> impl Iterator<Item = usize> {
        (0..self.rows)
            .flat_map(move |row| (0..self.columns).map(move |column| self.at(row, column)))
    }
}

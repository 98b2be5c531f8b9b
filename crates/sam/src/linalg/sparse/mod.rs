//! Sparse matrices, and their multifrontal factorizations.
//!
//! [`frontal`] gives L D L' of a symmetric matrix. [`qr`] gives the same [`factors`] of J'J from J itself,
//! with twice the digits.

pub(crate) mod factors;
mod front;
pub(crate) mod frontal;
pub(crate) mod kept;
mod order;
mod qr;

use std::ops::Range;

pub(crate) use self::order::admit;

/// A matrix in compressed columns, with ascending rows. A symmetric one holds its lower triangle.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    pub(crate) height: usize,
    pub(crate) starts: Vec<usize>,
    pub(crate) rows: Vec<usize>,
    pub(crate) values: Vec<f64>,
}

impl Columns {
    /// A matrix with no columns yet.
    pub(crate) fn new(height: usize) -> Self {
        Self {
            height,
            starts: vec![0],
            rows: Vec::new(),
            values: Vec::new(),
        }
    }

    /// A matrix from rows, columns and values in any order. Entries at one place add up.
    pub(crate) fn of_entries(
        [height, width]: [usize; 2],
        entries: impl Iterator<Item = (usize, usize, f64)> + Clone,
    ) -> Self {
        let mut starts = vec![0; width + 1];
        entries
            .clone()
            .for_each(|(_, column, _)| starts[column + 1] += 1);
        (0..width).for_each(|column| starts[column + 1] += starts[column]);
        let mut sorted = vec![(0, 0.0); starts[width]];
        let mut next = starts.clone();
        for (row, column, value) in entries {
            sorted[next[column]] = (row, value);
            next[column] += 1;
        }
        let mut matrix = Self::new(height);
        matrix.rows.reserve_exact(sorted.len());
        matrix.values.reserve_exact(sorted.len());
        for ends in starts.windows(2) {
            let column = &mut sorted[ends[0]..ends[1]];
            column.sort_by_key(|&(row, _)| row);
            for same in column.chunk_by(|a, b| a.0 == b.0) {
                matrix.push(same[0].0, same.iter().map(|it| it.1).sum());
            }
            matrix.end_column();
        }
        matrix
    }

    #[inline]
    pub(crate) fn push(&mut self, row: usize, value: f64) {
        self.rows.push(row);
        self.values.push(value);
    }

    #[inline]
    pub(crate) fn end_column(&mut self) {
        self.starts.push(self.rows.len());
    }

    pub(crate) fn width(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(crate) fn span(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    /// The row and value of each entry.
    #[inline]
    pub(crate) fn column(&self, column: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let rows = &self.rows[self.span(column)];
        let values = &self.values[self.span(column)];
        rows.iter().copied().zip(values.iter().copied())
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
        let of_column = |column| (self.column(column)).map(move |(row, it)| (row, column, it));
        (0..self.width()).flat_map(of_column)
    }

    /// Replaces each entry, given its row, column and value.
    pub(crate) fn update(&mut self, new: impl Fn(usize, usize, f64) -> f64) {
        for column in 0..self.width() {
            for entry in self.span(column) {
                self.values[entry] = new(self.rows[entry], column, self.values[entry]);
            }
        }
    }

    pub(crate) fn has_pattern_of(&self, other: &Self) -> bool {
        (self.height, &self.starts, &self.rows) == (other.height, &other.starts, &other.rows)
    }

    pub(crate) fn transposed(&self) -> Self {
        let entries = self.entries().map(|(row, column, it)| (column, row, it));
        Self::of_entries([self.width(), self.height], entries)
    }

    /// A v.
    pub(crate) fn times(&self, v: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.height];
        (self.entries()).for_each(|(row, column, it)| image[row] += it * v[column]);
        image
    }

    /// A' u.
    pub(crate) fn transposed_times(&self, u: &[f64]) -> Vec<f64> {
        let entry = |column| self.column(column).map(|(row, it)| it * u[row]).sum();
        (0..self.width()).map(entry).collect()
    }

    /// For a symmetric matrix, the sum along each row of `term(entry, v[column])`.
    pub(crate) fn symmetric_sums(&self, v: &[f64], term: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.height];
        self.entries().for_each(|(row, column, entry)| {
            sums[row] += term(entry, v[column]);
            if row != column {
                sums[column] += term(entry, v[row]);
            }
        });
        sums
    }

    pub(crate) fn symmetric_times(&self, v: &[f64]) -> Vec<f64> {
        self.symmetric_sums(v, |entry, v| entry * v)
    }
}

//! A dense matrix of results.

use std::fmt;
use std::ops::{
    Deref, DerefMut, Index, IndexMut, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo,
    RangeToInclusive,
};

/// A dense matrix that knows its shape, and is also the slice of its entries, row by row.
///
/// ```
/// let mut f = dual::VectorFunction::new(|x| vec![x[0] * x[1], x[0], 3.0 * x[1]]);
/// let jacobian = f.jacobian(&[2.0, 5.0])?;
/// assert_eq!((jacobian.rows(), jacobian[(2, 1)], jacobian.row(0)), (3, 3.0, &[5.0, 2.0][..]));
/// assert_eq!(format!("{jacobian:.1}"), "[5.0  2.0]\n[1.0  0.0]\n[0.0  3.0]");
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix<T = f64> {
    rows: usize,
    columns: usize,
    entries: Vec<T>,
}

impl<T> Matrix<T> {
    /// A matrix from its entries, row by row.
    ///
    /// # Panics
    /// If they do not fill the shape.
    #[must_use]
    #[track_caller]
    pub fn new(rows: usize, columns: usize, entries: Vec<T>) -> Self {
        let len = entries.len();
        assert!(
            rows.checked_mul(columns) == Some(len),
            "a {rows} x {columns} matrix cannot have {len} entries"
        );
        Self {
            rows,
            columns,
            entries,
        }
    }

    /// The number of rows.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[must_use]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The entries of one row.
    ///
    /// # Panics
    /// If there is no such row.
    #[must_use]
    #[track_caller]
    pub fn row(&self, row: usize) -> &[T] {
        assert!(
            row < self.rows,
            "a {} x {} matrix has no row {row}",
            self.rows,
            self.columns
        );
        &self.entries[row * self.columns..][..self.columns]
    }

    /// The entries, row by row.
    #[must_use]
    pub fn into_vec(self) -> Vec<T> {
        self.entries
    }

    #[track_caller]
    fn place(&self, (row, column): (usize, usize)) -> usize {
        let Self { rows, columns, .. } = *self;
        assert!(
            row < rows && column < columns,
            "a {rows} x {columns} matrix has no entry ({row}, {column})"
        );
        row * columns + column
    }
}

impl<T> Deref for Matrix<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl<T> DerefMut for Matrix<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}

impl<T> AsRef<[T]> for Matrix<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

macro_rules! indices {
    ($($index:ty => $output:ty, |$matrix:ident, $at:ident| $place:expr;)*) => {$(
        impl<T> Index<$index> for Matrix<T> {
            type Output = $output;

            fn index(&self, $at: $index) -> &$output {
                let $matrix = self;
                &self.entries[$place]
            }
        }

        impl<T> IndexMut<$index> for Matrix<T> {
            fn index_mut(&mut self, $at: $index) -> &mut $output {
                let $matrix = &*self;
                let place = $place;
                &mut self.entries[place]
            }
        }
    )*};
}

indices! {
    (usize, usize) => T, |matrix, at| matrix.place(at);
    usize => T, |_matrix, at| at;
    Range<usize> => [T], |_matrix, at| at;
    RangeFrom<usize> => [T], |_matrix, at| at;
    RangeTo<usize> => [T], |_matrix, at| at;
    RangeInclusive<usize> => [T], |_matrix, at| at;
    RangeToInclusive<usize> => [T], |_matrix, at| at;
    RangeFull => [T], |_matrix, at| at;
}

/// A matrix equals any list of its entries.
macro_rules! equal_to_lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: PartialEq, $($generics)*> PartialEq<$list> for Matrix<T> {
            fn eq(&self, list: &$list) -> bool {
                self.entries[..] == list[..]
            }
        }

        impl<T: PartialEq, $($generics)*> PartialEq<Matrix<T>> for $list {
            fn eq(&self, matrix: &Matrix<T>) -> bool {
                matrix == self
            }
        }
    )*};
}

equal_to_lists!([const N: usize] [T; N], [] [T], [] &[T], [] Vec<T>);

impl<T> From<Matrix<T>> for Vec<T> {
    fn from(matrix: Matrix<T>) -> Self {
        matrix.entries
    }
}

impl<T> IntoIterator for Matrix<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Matrix<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.iter()
    }
}

/// A line for each row, in aligned columns. The middle of a large matrix is left out, unless the format is `{:#}`.
impl<T: fmt::Debug> fmt::Display for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const EDGE: usize = 5;
        let shown = |count: usize| -> Vec<Option<usize>> {
            if count <= 2 * EDGE + 2 || f.alternate() {
                (0..count).map(Some).collect()
            } else {
                let last = (count - EDGE..count).map(Some);
                (0..EDGE).map(Some).chain([None]).chain(last).collect()
            }
        };
        let (rows, columns) = (shown(self.rows), shown(self.columns));
        // `Debug` turns to exponents for floats that are very large or small.
        let text =
            |row: Option<usize>, column: Option<usize>| match (row.zip(column), f.precision()) {
                (Some(at), Some(digits)) => format!("{:.digits$?}", self[at]),
                (Some(at), None) => format!("{:?}", self[at]),
                (None, _) => "...".into(),
            };
        let cells: Vec<Vec<String>> = (rows.iter())
            .map(|&row| columns.iter().map(|&column| text(row, column)).collect())
            .collect();
        let width = |column: usize| cells.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns.len()).map(width).collect();
        for (index, row) in cells.iter().enumerate() {
            let padded: Vec<String> = row
                .iter()
                .zip(&widths)
                .map(|(cell, &width)| format!("{cell:>width$}"))
                .collect();
            write!(
                f,
                "{}[{}]",
                if index > 0 { "\n" } else { "" },
                padded.join("  ")
            )?;
        }
        Ok(())
    }
}

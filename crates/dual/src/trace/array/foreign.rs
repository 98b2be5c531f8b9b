//! Arrays from other libraries' matrices, whatever their order in memory.

use super::Array;
use crate::trace::Var;

/// The entries are `Var`s, or `f64`s for a constant matrix. A vector becomes a column.
#[cfg(feature = "nalgebra")]
impl<E, R, C, S> From<&nalgebra::Matrix<E, R, C, S>> for Array
where
    E: Into<Var> + Copy,
    R: nalgebra::Dim,
    C: nalgebra::Dim,
    S: nalgebra::RawStorage<E, R, C>,
{
    #[track_caller]
    fn from(matrix: &nalgebra::Matrix<E, R, C, S>) -> Self {
        let (rows, columns) = matrix.shape();
        let entry = |index| matrix[(index / columns, index % columns)];
        Self::new(
            rows,
            columns,
            &Vec::from_iter((0..rows * columns).map(entry)),
        )
    }
}

/// The entries are `Var`s, or `f64`s for a constant matrix.
#[cfg(feature = "ndarray")]
impl<E: Into<Var> + Copy> From<&ndarray::ArrayRef2<E>> for Array {
    #[track_caller]
    fn from(matrix: &ndarray::ArrayRef2<E>) -> Self {
        let by_rows = matrix.as_standard_layout();
        let entries = by_rows.as_slice().expect("a standard layout is a slice");
        Self::new(matrix.nrows(), matrix.ncols(), entries)
    }
}

/// The entries are `Var`s, or `f64`s for a constant matrix.
#[cfg(feature = "ndarray")]
impl<E, S> From<&ndarray::ArrayBase<S, ndarray::Ix2>> for Array
where
    E: Into<Var> + Copy,
    S: ndarray::Data<Elem = E>,
{
    fn from(matrix: &ndarray::ArrayBase<S, ndarray::Ix2>) -> Self {
        Self::from(&**matrix)
    }
}

//! Sparse matrices as problems give them.

/// The row, column and value of each entry of a sparse matrix, in any order. Those of one place add up.
///
/// Give the same places at every point, with zeros if need be, and they are put in order only once.
pub type Entries<T = f64> = Vec<(usize, usize, T)>;

/// Refuses an entry that is outside a matrix of this shape.
#[cfg(feature = "dense")]
pub(crate) fn expect_within<T>(
    matrix: &str,
    entries: &Entries<T>,
    [rows, columns]: [usize; 2],
) -> Result<(), crate::Error> {
    match entries.iter().find(|it| it.0 >= rows || it.1 >= columns) {
        Some((row, column, _)) => Err(crate::Error::problem(format!(
            "the {matrix} has an entry at ({row}, {column}), but it is {rows} x {columns}"
        ))),
        None => Ok(()),
    }
}

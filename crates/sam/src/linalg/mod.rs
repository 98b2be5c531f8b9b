//! Vectors, matrices and linear solves, which know nothing of problems.

#[cfg(feature = "dense")]
pub(crate) mod dense;
#[cfg(feature = "dense")]
pub(crate) mod echelon;
#[cfg(feature = "dense")]
pub(crate) mod small;
#[cfg(feature = "dense")]
pub(crate) mod sparse;
pub(crate) mod steihaug;
#[cfg(feature = "dense")]
pub(crate) mod triangle;
pub(crate) mod vector;

use crate::Error;

/// The entries of a matrix, all zero.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>, Error> {
    let mut entries = Vec::new();
    let len = rows.saturating_mul(columns);
    entries
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfMemory { rows, columns })?;
    entries.resize(len, 0.0);
    Ok(entries)
}

/// A direction is flat if its length under J, or under the root of C, is below this fraction of
/// its parts' lengths. Rounding in a long computation can reach that far.
pub(crate) fn flatness(epsilon: f64) -> f64 {
    epsilon.powf(0.8)
}

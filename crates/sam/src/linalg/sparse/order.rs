//! A fill-reducing order for a symmetric pattern, and the limit on the size of a factor.

use faer::Side;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::linalg::{SupernodalThreshold, amd};

use super::Columns;
use crate::Error;

/// 2 GiB of numbers.
const MOST_ENTRIES: usize = 1 << 28;

/// Refuses a factor that would have too many entries.
pub(crate) fn admit(entries: usize) -> Result<(), Error> {
    if entries <= MOST_ENTRIES {
        Ok(())
    } else {
        Err(too_large(entries))
    }
}

fn too_large(entries: usize) -> Error {
    Error::TooMuchFill {
        entries,
        limit: MOST_ENTRIES,
    }
}

fn pattern(lower: &Columns) -> SymbolicSparseColMatRef<'_, usize> {
    SymbolicSparseColMatRef::new_checked(
        lower.height,
        lower.height,
        &lower.starts,
        None,
        &lower.rows,
    )
}

/// The structure of the factor in an order of approximate minimum degree. Its size is known, and
/// checked, before any memory is taken for it.
pub(super) fn analyse(lower: &Columns) -> Result<SymbolicCholesky<usize>, Error> {
    let pattern = pattern(lower);
    let size = lower.height;
    let len = lower.rows.len();
    let (mut forward, mut inverse) = (vec![0; size], vec![0; size]);
    let scratch = MemBuffer::try_new(amd::order_scratch::<usize>(size, len));
    let mut scratch = scratch.map_err(|_| too_large(len))?;
    let stack = MemStack::new(&mut scratch);
    let work = amd::order(
        &mut forward,
        &mut inverse,
        pattern,
        Default::default(),
        stack,
    );
    let entries = work.map_err(|_| too_large(len))?.n_div as usize;
    admit(entries)?;
    let order = SymmetricOrdering::Custom(PermRef::new_checked(&forward, &inverse, size));
    let settings = CholeskySymbolicParams {
        supernodal_flop_ratio_threshold: SupernodalThreshold::FORCE_SUPERNODAL,
        ..Default::default()
    };
    factorize_symbolic_cholesky(pattern, Side::Lower, order, settings)
        .map_err(|_| too_large(entries))
}

//! Dense matrices. Every call into faer names its parallelism, since a program may have disabled
//! the global setting, and every factorization works in panels so that a run can end between them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, Mat, MatRef, Par};

use crate::Error;
use crate::status::Halt;

/// Ends a long computation if the run's time is up.
pub(crate) type Clock<'a> = dyn FnMut() -> Result<(), Halt> + 'a;

pub(crate) fn matrix(
    rows: usize,
    columns: usize,
    entry: impl FnMut(usize, usize) -> f64,
) -> Result<Mat<f64>, Error> {
    let mut matrix = Mat::new();
    matrix
        .try_reserve(rows, columns)
        .map_err(|_| Error::OutOfMemory { rows, columns })?;
    matrix.resize_with(rows, columns, entry);
    Ok(matrix)
}

/// Overwrites the lower triangle with its Cholesky factor, and says whether there is one.
pub(crate) fn cholesky(matrix: &mut Mat<f64>, clock: &mut Clock) -> Result<bool, Halt> {
    const PANEL: usize = 128;
    let need = cholesky_in_place_scratch::<f64>(PANEL, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(need);
    let mut rest = matrix.as_mut();
    while rest.nrows() > 0 {
        clock()?;
        let width = PANEL.min(rest.nrows());
        let (mut corner, _, mut below, mut trailing) = rest.split_at_mut(width, width);
        let factored = cholesky_in_place(
            corner.rb_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        );
        if factored.is_err() {
            return Ok(false);
        }
        solve_lower_triangular_in_place(corner.rb(), below.rb_mut().transpose_mut(), Par::Seq);
        triangular::matmul(
            trailing.rb_mut(),
            BlockStructure::TriangularLower,
            Accum::Add,
            below.rb(),
            BlockStructure::Rectangular,
            below.rb().transpose(),
            BlockStructure::Rectangular,
            -1.0,
            Par::Seq,
        );
        rest = trailing;
    }
    Ok(true)
}

/// v ← R⁻¹ v, for the upper triangle R.
pub(crate) fn solve(upper: MatRef<f64>, v: &mut [f64]) {
    solve_upper_triangular_in_place(upper, ColMut::from_slice_mut(v).as_mat_mut(), Par::Seq);
}

/// v ← R'⁻¹ v, for the upper triangle R.
pub(crate) fn solve_transposed(upper: MatRef<f64>, v: &mut [f64]) {
    let v = ColMut::from_slice_mut(v).as_mat_mut();
    solve_lower_triangular_in_place(upper.transpose(), v, Par::Seq);
}

//! Eigenvalues of symmetric matrices, and singular values.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{Mat, Par, Scale};

/// The matrix with its largest entry near 1, so that no square leaves the range, and its old size.
fn normalized(a: Mat<f64>) -> (Mat<f64>, Scale<f64>) {
    let power = libm::frexp(a.norm_max()).1.clamp(-1000, 1000);
    (
        Scale(libm::ldexp(1.0, -power)) * a,
        Scale(libm::ldexp(1.0, power)),
    )
}

pub(super) fn eigen(a: Mat<f64>) -> Option<Vec<Mat<f64>>> {
    let n = a.nrows();
    let (a, size) = normalized(a);
    let (mut values, mut vectors) = (Mat::zeros(n, 1), Mat::zeros(n, n));
    let need =
        self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    self_adjoint_evd(
        a.as_ref(),
        values.col_mut(0).as_diagonal_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .ok()?;
    // Irregular weights choose each sign, since symmetry often makes the largest entries tie.
    for index in 0..n {
        let vector = vectors.col_as_slice_mut(index);
        let weighted = |(place, entry): (usize, &f64)| entry / (place as f64 + std::f64::consts::E);
        if vector.iter().enumerate().map(weighted).sum::<f64>() < 0.0 {
            vector.iter_mut().for_each(|entry| *entry = -*entry);
        }
    }
    Some(vec![size * values, vectors])
}

pub(super) fn singular(a: Mat<f64>) -> Option<Vec<Mat<f64>>> {
    let (m, n) = a.shape();
    let (a, size) = normalized(a);
    let thin = ComputeSvdVectors::Thin;
    let [mut values, mut u, mut v] = [(n, 1), (m, n), (n, n)].map(|(m, n)| Mat::zeros(m, n));
    let need = svd_scratch::<f64>(m, n, thin, thin, Par::Seq, Default::default());
    svd(
        a.as_ref(),
        values.col_mut(0).as_diagonal_mut(),
        Some(u.as_mut()),
        Some(v.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .ok()?;
    Some(vec![size * values, u, v])
}

/// Two values are tied if rounding could have made their gap, or dividing by it would lose most digits.
pub(super) fn ties(column: &Mat<f64>, row: &Mat<f64>, epsilon: f64) -> Mat<f64> {
    let noise = 16.0 * epsilon * column.norm_max().max(row.norm_max());
    let close = epsilon.powf(0.6);
    Mat::from_fn(column.nrows(), row.ncols(), |i, j| {
        let a = column[(i, 0)];
        let b = row[(0, j)];
        f64::from((a - b).abs() <= noise + close * (a.abs() + b.abs()))
    })
}

//! Eigenvalues of symmetric matrices, and singular values.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{Mat, MatRef, Par, Scale};

use super::product;

/// The matrix with its largest entry near 1, so that no square leaves the range, and its old size.
fn normalized(a: Mat<f64>) -> (Mat<f64>, Scale<f64>) {
    let power = libm::frexp(a.norm_max()).1.clamp(-1000, 1000);
    (
        Scale(libm::ldexp(1.0, -power)) * a,
        Scale(libm::ldexp(1.0, power)),
    )
}

pub(super) fn eigen(a: Mat<f64>, epsilon: f64) -> Option<Vec<Mat<f64>>> {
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
    let whole = || Mat::from_fn(n, n, |row, column| a[(row.max(column), row.min(column))]);
    let noise = noise_in(&values, f64::INFINITY, epsilon, || {
        errors(whole().as_ref(), &values, [&vectors; 2], epsilon)
    });
    Some(vec![size * values, vectors, size * noise])
}

pub(super) fn singular(a: Mat<f64>, epsilon: f64) -> Option<Vec<Mat<f64>>> {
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
    // faer does not always keep its promise of descending values.
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&i, &j| values[(j, 0)].total_cmp(&values[(i, 0)]));
    let values = Mat::from_fn(n, 1, |row, _| values[(order[row], 0)]);
    let [u, v] =
        [u, v].map(|it| Mat::from_fn(it.nrows(), n, |row, column| it[(row, order[column])]));
    let noise = noise_in(&values, 0.0, epsilon, || {
        errors(a.as_ref(), &values, [&v, &u], epsilon)
            + errors(a.transpose(), &values, [&u, &v], epsilon)
    });
    Some(vec![size * values, u, v, size * noise])
}

/// How far rounding may have moved each of some sorted values. The norm of the matrix bounds that, but
/// can be far too much beside a stiff mode. It is 0 if no value is within that bound of the next, or
/// the last of `end`.
fn noise_in(
    values: &Mat<f64>,
    end: f64,
    epsilon: f64,
    errors: impl FnOnce() -> Mat<f64>,
) -> Mat<f64> {
    let (n, most) = (values.nrows(), 8.0 * epsilon * values.norm_max());
    let next = |index: usize| {
        if index + 1 < n {
            values[(index + 1, 0)]
        } else {
            end
        }
    };
    if (0..n).all(|index| (next(index) - values[(index, 0)]).abs() > 2.0 * most) {
        return Mat::zeros(n, 1);
    }
    let errors = errors();
    Mat::from_fn(n, 1, |index, _| errors[(index, 0)].min(2.0 * most))
}

/// For each value s, a multiple of the residual of A v = s u, and of what rounding A would add to it.
fn errors(a: MatRef<f64>, values: &Mat<f64>, [v, u]: [&Mat<f64>; 2], epsilon: f64) -> Mat<f64> {
    let sizes = |it: MatRef<f64>| {
        Mat::from_fn(it.nrows(), it.ncols(), |row, column| {
            it[(row, column)].abs()
        })
    };
    let image = product(a, v.as_ref());
    let terms = product(sizes(a).as_ref(), sizes(v.as_ref()).as_ref());
    Mat::from_fn(values.nrows(), 1, |index, _| {
        let residual = image.col(index) - Scale(values[(index, 0)]) * u.col(index);
        4.0 * residual.norm_l2() + 8.0 * epsilon * terms.col(index).norm_l2()
    })
}

/// Two values are tied if rounding could have made their gap.
pub(super) fn ties([column, row]: [&Mat<f64>; 2], noises: [&Mat<f64>; 2]) -> Mat<f64> {
    Mat::from_fn(column.nrows(), row.ncols(), |i, j| {
        f64::from((column[(i, 0)] - row[(0, j)]).abs() <= noises[0][(i, 0)] + noises[1][(0, j)])
    })
}

//! The adjugate and its derivatives, which are polynomials and so exist at a singular matrix.
//!
//! With P A Q = L D U, the determinant near A is that near the diagonal D. There its derivative along
//! k directions is a sum over k distinct places on the diagonal: a k × k determinant from the
//! directions, times the pivots at all the other places. Nothing is divided by a pivot that is zero.

use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_unit_upper_triangular_in_place,
};
use faer::{Mat, Par};

use super::lu::Scaled;

/// L and U with unit diagonals, stored beside D.
struct Ldu {
    factors: Mat<f64>,
    rows: Vec<usize>,
    columns: Vec<usize>,
    sign: f64,
}

impl Ldu {
    /// faer's complete pivoting goes on to divide by zero where the rank ends.
    fn new(mut a: Mat<f64>) -> Self {
        let n = a.nrows();
        let (mut rows, mut columns): (Vec<usize>, Vec<usize>) =
            ((0..n).collect(), (0..n).collect());
        let mut sign = 1.0;
        for k in 0..n {
            let mut best = (0.0, k, k);
            for column in k..n {
                for (row, entry) in a.col_as_slice(column).iter().enumerate().skip(k) {
                    if entry.abs() > best.0 {
                        best = (entry.abs(), row, column);
                    }
                }
            }
            let (size, row, column) = best;
            if size == 0.0 {
                break;
            }
            faer::perm::swap_rows_idx(a.as_mut(), k, row);
            faer::perm::swap_cols_idx(a.as_mut(), k, column);
            rows.swap(k, row);
            columns.swap(k, column);
            sign *= if (row == k) == (column == k) {
                1.0
            } else {
                -1.0
            };
            let pivot = a[(k, k)];
            let below = &mut a.col_as_slice_mut(k)[k + 1..];
            below.iter_mut().for_each(|entry| *entry /= pivot);
            let multipliers = below.to_vec();
            for column in k + 1..n {
                let (above, below) = a.col_as_slice_mut(column).split_at_mut(k + 1);
                (below.iter_mut().zip(&multipliers)).for_each(|(it, l)| *it -= l * above[k]);
                above[k] /= pivot;
            }
        }
        Self {
            factors: a,
            rows,
            columns,
            sign,
        }
    }

    /// L⁻¹ P E Q U⁻¹.
    fn reduced(&self, direction: &Mat<f64>) -> Mat<f64> {
        let entry = |row: usize, column: usize| direction[(self.rows[row], self.columns[column])];
        let (n, factors) = (self.rows.len(), self.factors.as_ref());
        let mut x = Mat::from_fn(n, n, entry);
        solve_unit_lower_triangular_in_place(factors, x.as_mut(), Par::Seq);
        solve_unit_lower_triangular_in_place(
            factors.transpose(),
            x.as_mut().transpose_mut(),
            Par::Seq,
        );
        x
    }

    /// Q U⁻¹ X L⁻¹ P, with the sign of the exchanges.
    fn restored(&self, mut x: Mat<f64>) -> Mat<f64> {
        let (n, factors) = (self.rows.len(), self.factors.as_ref());
        solve_unit_upper_triangular_in_place(factors, x.as_mut(), Par::Seq);
        solve_unit_upper_triangular_in_place(
            factors.transpose(),
            x.as_mut().transpose_mut(),
            Par::Seq,
        );
        let mut out = Mat::zeros(n, n);
        for (row, column) in (0..n).flat_map(|row| (0..n).map(move |column| (row, column))) {
            out[(self.columns[row], self.rows[column])] = self.sign * x[(row, column)];
        }
        out
    }
}

/// Visits each ordering of `len` distinct numbers below `n`.
fn arrangements(n: usize, len: usize, chosen: &mut Vec<usize>, visit: &mut dyn FnMut(&[usize])) {
    if chosen.len() == len {
        return visit(chosen);
    }
    for next in 0..n {
        if !chosen.contains(&next) {
            chosen.push(next);
            arrangements(n, len, chosen, visit);
            chosen.pop();
        }
    }
}

/// The derivative of the adjugate of `a` along each direction in turn.
pub(super) fn adjugate(a: Mat<f64>, directions: &[Mat<f64>]) -> Mat<f64> {
    let n = a.nrows();
    let k = directions.len();
    let ldu = Ldu::new(a);
    let directions: Vec<Mat<f64>> = directions.iter().map(|it| ldu.reduced(it)).collect();
    let pivots = (0..n).map(|index| ldu.factors[(index, index)]);
    let pivots: Vec<f64> = pivots.take_while(|&pivot| pivot != 0.0).collect();
    let all = pivots
        .iter()
        .fold(Scaled::of(1.0), |all, &it| all.times(it));

    let mut permutations = Vec::new();
    arrangements(k + 1, k + 1, &mut Vec::new(), &mut |order| {
        let inversions = (0..=k).flat_map(|a| (0..a).filter(move |&b| order[b] > order[a]));
        permutations.push((order.to_vec(), [1.0, -1.0][inversions.count() % 2]));
    });
    let mut out = Mat::zeros(n, n);
    arrangements(n, k + 1, &mut Vec::new(), &mut |places| {
        let taken = || places.iter().filter_map(|&place| pivots.get(place));
        if places.len() - taken().count() < n - pivots.len() {
            return;
        }
        let others = taken().fold(all, |rest, &pivot| rest.over(pivot)).value();
        // The last direction is each entry in turn, and the adjugate is the transposed gradient.
        for (order, sign) in &permutations {
            let factor = |index: usize| directions[index][(places[index], places[order[index]])];
            out[(places[order[k]], places[k])] +=
                sign * others * (0..k).map(factor).product::<f64>();
        }
    });
    ldu.restored(out)
}

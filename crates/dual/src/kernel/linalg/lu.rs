//! Elimination with row exchanges, and products of pivots.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatRef, Par};

/// The factors of a matrix whose columns, and then rows, have been scaled by powers of two to a largest
/// entry near 1. Units then hardly change the pivots, and none is so small that its reciprocal overflows.
pub(crate) struct Lu {
    factors: Mat<f64>,
    rows: Vec<usize>,
    /// The powers of two that each row and each column were divided by.
    row_powers: Vec<i32>,
    column_powers: Vec<i32>,
    is_odd: bool,
    is_finite: bool,
}

/// The power of two of the largest finite entry.
fn power_of(entries: impl Iterator<Item = f64>) -> i32 {
    let finite = entries.filter(|it| it.is_finite());
    libm::frexp(finite.fold(0.0, |largest, it| it.abs().max(largest))).1
}

/// Multiplies by 2^power, in two steps, since that number may be out of range.
#[inline]
pub(super) fn times_power(power: i32) -> impl Fn(f64) -> f64 + Copy {
    let [first, second] = [power / 2, power - power / 2].map(|it| libm::ldexp(1.0, it));
    move |entry| entry * first * second
}

impl Lu {
    pub fn new(mut a: Mat<f64>) -> Self {
        let (n, is_finite) = (a.nrows(), a.is_all_finite());
        let (mut column_powers, mut largest) = (vec![0; n], vec![0.0_f64; n]);
        for (index, power) in column_powers.iter_mut().enumerate() {
            let column = a.col_as_slice_mut(index);
            *power = power_of(column.iter().copied());
            let scaled = times_power(-*power);
            for (entry, largest) in column.iter_mut().zip(&mut largest) {
                *entry = scaled(*entry);
                *largest = entry.abs().max(*largest);
            }
        }
        let row_powers: Vec<i32> = largest
            .iter()
            .map(|&it| power_of([it].into_iter()))
            .collect();
        scale_rows(&mut a, &row_powers);
        let (mut rows, mut inverse) = (vec![0_usize; n], vec![0; n]);
        let need = lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(need);
        let stack = MemStack::new(&mut scratch);
        let params = Default::default();
        let (info, _) = lu_in_place(a.as_mut(), &mut rows, &mut inverse, Par::Seq, stack, params);
        Self {
            is_odd: info.transposition_count % 2 == 1,
            factors: a,
            row_powers: rows.iter().map(|&row| row_powers[row]).collect(),
            column_powers,
            rows,
            is_finite,
        }
    }

    /// X in A X = `right`. It is not finite if a pivot is zero.
    pub fn solve(&self, right: MatRef<f64>) -> Mat<f64> {
        let entry = |row: usize, column| right[(self.rows[row], column)];
        let mut x = Mat::from_fn(right.nrows(), right.ncols(), entry);
        scale_rows(&mut x, &self.row_powers);
        solve_unit_lower_triangular_in_place(self.factors.as_ref(), x.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.factors.as_ref(), x.as_mut(), Par::Seq);
        scale_rows(&mut x, &self.column_powers);
        x
    }

    /// X in A' X = `right`.
    pub fn solve_transposed(&self, right: MatRef<f64>) -> Mat<f64> {
        let mut x = right.to_owned();
        scale_rows(&mut x, &self.column_powers);
        solve_lower_triangular_in_place(self.factors.transpose(), x.as_mut(), Par::Seq);
        solve_unit_upper_triangular_in_place(self.factors.transpose(), x.as_mut(), Par::Seq);
        scale_rows(&mut x, &self.row_powers);
        let mut unpermuted = x.clone();
        for (index, &row) in self.rows.iter().enumerate() {
            unpermuted.row_mut(row).copy_from(x.row(index));
        }
        unpermuted
    }

    /// Whether rounding each entry by `epsilon` could make a pivot zero, so that no digit of a solution is known.
    pub fn is_singular(&self, epsilon: f64) -> bool {
        let (n, factors) = (self.rows.len(), &self.factors);
        let left = |k: usize| {
            let terms: f64 = (0..k)
                .map(|j| (factors[(k, j)] * factors[(j, k)]).abs())
                .sum();
            (factors[(k, k)] / terms).abs()
        };
        // Only the pivot that has cancelled most is looked at.
        let shares = (0..n).map(|k| (left(k), k)).filter(|it| it.0 < 1e-3);
        let Some((_, k)) = shares.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return false;
        };
        // The pivot is y' A x, and so changes by y' E x.
        let (mut x, mut y) = (vec![1.0; k + 1], vec![1.0; k + 1]);
        for i in (0..k).rev() {
            x[i] = -(i + 1..=k).map(|j| factors[(i, j)] * x[j]).sum::<f64>() / factors[(i, i)];
            y[i] = -(i + 1..=k).map(|j| factors[(j, i)] * y[j]).sum::<f64>();
        }
        let variance = |i: usize| {
            let lower: f64 = (i + 1..=k).map(|j| (y[j] * factors[(j, i)]).powi(2)).sum();
            let upper: f64 = (i..=k).map(|j| (factors[(i, j)] * x[j]).powi(2)).sum();
            (y[i] * y[i] + lower) * upper
        };
        // The pivot of a product that lacks rank is seldom over twice that.
        factors[(k, k)].abs() <= 8.0 * epsilon * (0..=k).map(variance).sum::<f64>().sqrt()
    }

    pub fn determinant(&self) -> Scaled {
        let mut product = Scaled::of(if self.is_odd { -1.0 } else { 1.0 });
        for &pivot in self.factors.diagonal().column_vector().iter() {
            // The pivots after a zero have been divided by it.
            if pivot == 0.0 {
                return Scaled::of(if self.is_finite { 0.0 } else { f64::NAN });
            }
            product = product.times(pivot);
        }
        let powers = self.row_powers.iter().chain(&self.column_powers);
        Scaled(product.0, product.1 + powers.sum::<i32>())
    }
}

/// Divides each row by its power of two.
fn scale_rows(matrix: &mut Mat<f64>, powers: &[i32]) {
    let scales: Vec<_> = powers.iter().map(|power| times_power(-power)).collect();
    for index in 0..matrix.ncols() {
        for (entry, scaled) in matrix.col_as_slice_mut(index).iter_mut().zip(&scales) {
            *entry = scaled(*entry);
        }
    }
}

/// A fraction and a power of two, so that a long product does not leave the range on its way.
#[derive(Clone, Copy)]
pub(crate) struct Scaled(f64, i32);

impl Scaled {
    pub fn of(value: f64) -> Self {
        let (fraction, power) = libm::frexp(value);
        Self(fraction, power)
    }

    pub fn times(self, factor: f64) -> Self {
        let factor = Self::of(factor);
        let product = Self::of(self.0 * factor.0);
        Self(product.0, product.1 + self.1 + factor.1)
    }

    pub fn over(self, divisor: f64) -> Self {
        let divisor = Self::of(divisor);
        let quotient = Self::of(self.0 / divisor.0);
        Self(quotient.0, quotient.1 + self.1 - divisor.1)
    }

    pub fn value(self) -> f64 {
        libm::ldexp(self.0, self.1)
    }

    pub fn ln(self) -> f64 {
        match self.value() {
            value if value.is_normal() => value.ln(),
            _ => self.0.ln() + f64::from(self.1) * std::f64::consts::LN_2,
        }
    }
}

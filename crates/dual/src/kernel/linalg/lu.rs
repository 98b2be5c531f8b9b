//! Elimination with row exchanges, and products of pivots.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatRef, Par};

pub(crate) struct Lu {
    factors: Mat<f64>,
    rows: Vec<usize>,
    is_odd: bool,
    is_finite: bool,
}

impl Lu {
    pub fn new(mut a: Mat<f64>) -> Self {
        let (n, is_finite) = (a.nrows(), a.is_all_finite());
        let (mut rows, mut inverse) = (vec![0_usize; n], vec![0; n]);
        let need = lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(need);
        let stack = MemStack::new(&mut scratch);
        let params = Default::default();
        let (info, _) = lu_in_place(a.as_mut(), &mut rows, &mut inverse, Par::Seq, stack, params);
        Self {
            is_odd: info.transposition_count % 2 == 1,
            factors: a,
            rows,
            is_finite,
        }
    }

    /// X in A X = `right`. It is not finite if A is singular.
    pub fn solve(&self, right: MatRef<f64>) -> Mat<f64> {
        let entry = |row: usize, column| right[(self.rows[row], column)];
        let mut x = Mat::from_fn(right.nrows(), right.ncols(), entry);
        solve_unit_lower_triangular_in_place(self.factors.as_ref(), x.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.factors.as_ref(), x.as_mut(), Par::Seq);
        x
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
        product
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

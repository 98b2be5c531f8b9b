//! Products of small row-major matrices, in either format.

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use num_traits::Float;
use pulp::Arch;

use crate::processor::SIMD_LEVEL;

/// Up to this many multiplications, a product costs less than faer's choice of a kernel.
const TINY: usize = 32;

/// A matrix, or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct Small<'a, T> {
    entries: &'a [T],
    shape: [usize; 2],
    steps: [usize; 2],
}

impl<'a, T> Small<'a, T> {
    #[inline(always)]
    pub(crate) fn new(entries: &'a [T], shape: [usize; 2]) -> Self {
        let steps = [shape[1], 1];
        Self {
            entries,
            shape,
            steps,
        }
    }

    #[inline(always)]
    pub(crate) fn transposed_if(mut self, condition: bool) -> Self {
        if condition {
            self.shape.reverse();
            self.steps.reverse();
        }
        self
    }

    /// The transpose, since faer prefers columns.
    #[inline(always)]
    fn flipped(self) -> MatRef<'a, T> {
        let [rows, columns] = self.shape;
        let len = self.shape[0] * self.shape[1];
        match self.steps[1] {
            1 => MatRef::from_column_major_slice(&self.entries[..len], columns, rows),
            _ => MatRef::from_row_major_slice(&self.entries[..len], columns, rows),
        }
    }
}

/// Unnameable outside. It keeps faer's traits out of [`Scalar`](crate::Scalar).
pub trait Matmul: Sized {
    fn multiply_by_faer(out: &mut [Self], a: Small<Self>, b: Small<Self>);
}

fn by_faer<T: RealField>(out: &mut [T], a: Small<T>, b: Small<T>) {
    let out = MatMut::from_column_major_slice_mut(out, b.shape[1], a.shape[0]);
    matmul(
        out,
        Accum::Replace,
        b.flipped(),
        a.flipped(),
        T::one_impl(),
        Par::Seq,
    );
}

impl Matmul for f64 {
    fn multiply_by_faer(out: &mut [Self], a: Small<Self>, b: Small<Self>) {
        by_faer(out, a, b);
    }
}

impl Matmul for f32 {
    fn multiply_by_faer(out: &mut [Self], a: Small<Self>, b: Small<Self>) {
        by_faer(out, a, b);
    }
}

/// Fills the start of `out` with a b.
#[inline(always)]
pub(crate) fn multiply<T: Matmul + Float>(out: &mut [T], a: Small<T>, b: Small<T>) {
    let [rows, inner] = a.shape;
    let columns = b.shape[1];
    // faer chooses its own SIMD level, and at the baseline may choose one that the processor lacks.
    if rows * inner * columns > TINY && !matches!(*SIMD_LEVEL, Arch::Scalar) {
        return T::multiply_by_faer(&mut out[..rows * columns], a, b);
    }
    let at = |it: &Small<T>, row: usize, column: usize| {
        it.entries[row * it.steps[0] + column * it.steps[1]]
    };
    for row in 0..rows {
        for column in 0..columns {
            let term = |sum: T, index: usize| sum + at(&a, row, index) * at(&b, index, column);
            out[row * columns + column] = (0..inner).fold(T::zero(), term);
        }
    }
}

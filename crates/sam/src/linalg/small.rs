//! Products and orthogonal bases of small row-major matrices, in a problem's own format.

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};

use crate::Scalar;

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
        let ([rows, columns], len) = (self.shape, self.shape[0] * self.shape[1]);
        match self.steps[1] {
            1 => MatRef::from_column_major_slice(&self.entries[..len], columns, rows),
            _ => MatRef::from_row_major_slice(&self.entries[..len], columns, rows),
        }
    }
}

/// Unnameable outside. It keeps faer's traits out of [`Scalar`].
pub trait Algebra: Sized {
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

impl Algebra for f64 {
    fn multiply_by_faer(out: &mut [Self], a: Small<Self>, b: Small<Self>) {
        by_faer(out, a, b);
    }
}

impl Algebra for f32 {
    fn multiply_by_faer(out: &mut [Self], a: Small<Self>, b: Small<Self>) {
        by_faer(out, a, b);
    }
}

/// Fills the start of `out` with a b.
#[inline(always)]
pub(crate) fn multiply<T: Scalar>(out: &mut [T], a: Small<T>, b: Small<T>) {
    let ([rows, inner], columns) = (a.shape, b.shape[1]);
    if rows * inner * columns > TINY {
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

/// Σ `term(x[i], y[i])`, for a few thousand entries at most, in lanes that the caller's SIMD can take.
#[inline(always)]
pub(crate) fn short_sum<T: Scalar>(x: &[T], y: &[T], term: impl Fn(T, T) -> T) -> T {
    const LANES: usize = 16;
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y[..x.len()].as_chunks::<LANES>());
    let rest = x_rest
        .iter()
        .zip(y_rest)
        .fold(T::zero(), |sum, (&x, &y)| sum + term(x, y));
    if x.is_empty() {
        return rest;
    }
    let mut sums = [T::zero(); LANES];
    for (x, y) in x.iter().zip(y) {
        (0..LANES).for_each(|lane| sums[lane] += term(x[lane], y[lane]));
    }
    let fourth = |lane: usize| (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]);
    (fourth(0) + fourth(2)) + (fourth(1) + fourth(3)) + rest
}

/// Makes the rows of a square matrix orthonormal, each within the span of those up to it. They must be
/// independent well beyond rounding. `spare` needs room for a row.
#[inline(always)]
pub(crate) fn orthonormalize<T: Scalar>(rows: &mut [T], size: usize, spare: &mut [T]) {
    for index in 0..size {
        let (earlier, rest) = rows.split_at_mut(index * size);
        let (row, shares) = (&mut rest[..size], &mut spare[..index]);
        // The second round takes out what rounding left in the first.
        for _ in 0..2 {
            for (share, other) in shares.iter_mut().zip(earlier.chunks_exact(size)) {
                *share = short_sum(row, other, |a, b| a * b);
            }
            for (&share, other) in shares.iter().zip(earlier.chunks_exact(size)) {
                row.iter_mut()
                    .zip(other)
                    .for_each(|(entry, &it)| *entry -= share * it);
            }
        }
        let per_length = short_sum(row, row, |a, b| a * b).sqrt().recip();
        row.iter_mut().for_each(|entry| *entry *= per_length);
    }
}

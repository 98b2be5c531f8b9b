//! Sums and orthogonal bases of small row-major matrices, in a problem's own format.

use crate::Scalar;

/// Σ `term(x[i], y[i])`, for a few thousand entries at most, in lanes that the caller's SIMD can take.
#[inline(always)]
pub(crate) fn short_sum<T: Scalar>(x: &[T], y: &[T], term: impl Fn(T, T) -> T) -> T {
    const LANES: usize = 16;
    let (y, y_rest) = y[..x.len()].as_chunks::<LANES>();
    let (x, x_rest) = x.as_chunks::<LANES>();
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

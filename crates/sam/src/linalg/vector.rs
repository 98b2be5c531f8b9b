//! The little vector algebra that the methods share.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Scalar;

/// Σ `term(x[i], y[i], z[i])`, in independent partial sums so that it vectorises.
#[inline]
pub(crate) fn sum_over<T: Scalar>([x, y, z]: [&[T]; 3], term: impl Fn(T, T, T) -> T) -> f64 {
    const WIDTH: usize = 8;
    /// Short enough for `f32` partial sums to stay accurate.
    const BLOCK: usize = 1024;
    let mut total = 0.0;
    for ((x, y), z) in x.chunks(BLOCK).zip(y.chunks(BLOCK)).zip(z.chunks(BLOCK)) {
        let [(x, x_rest), (y, y_rest), (z, z_rest)] = [x, y, z].map(<[T]>::as_chunks::<WIDTH>);
        let mut sums = [T::zero(); WIDTH];
        for ((x, y), z) in x.iter().zip(y).zip(z) {
            for lane in 0..WIDTH {
                sums[lane] += term(x[lane], y[lane], z[lane]);
            }
        }
        let rest = x_rest
            .iter()
            .zip(y_rest)
            .zip(z_rest)
            .map(|((&x, &y), &z)| term(x, y, z));
        total += sums.into_iter().chain(rest).map(T::widened).sum::<f64>();
    }
    total
}

#[inline]
pub(crate) fn dot<T: Scalar>(x: &[T], y: &[T]) -> f64 {
    sum_over([x, y, y], |x, y, _| x * y)
}

/// The Euclidean norm, without overflow or underflow in the squares.
pub(crate) fn norm(x: &[f64]) -> f64 {
    let squares = dot(x, x);
    if (1e-280..1e280).contains(&squares) || squares.is_nan() {
        return squares.sqrt();
    }
    match largest(x) {
        size @ (0.0 | f64::INFINITY) => size,
        size => size * sum_over([x; 3], |x, _, _| (x / size).powi(2)).sqrt(),
    }
}

/// The largest magnitude. It drops NaN, so ask [`all_finite`] first.
pub(crate) fn largest<T: Scalar>(x: &[T]) -> f64 {
    let larger = |size: T, x: &T| if x.abs() > size { x.abs() } else { size };
    let (chunks, rest) = x.as_chunks::<8>();
    let lanes = chunks.iter().fold([T::zero(); 8], |sizes, chunk| {
        std::array::from_fn(|lane| larger(sizes[lane], &chunk[lane]))
    });
    lanes.iter().chain(rest).fold(T::zero(), larger).widened()
}

#[inline]
pub(crate) fn all_finite<T: Scalar>(x: &[T]) -> bool {
    // Only an infinity or NaN survives a multiplication by zero.
    sum_over([x; 3], |x, _, _| x * T::zero()) == 0.0
}

/// y += a x.
pub(crate) fn add_scaled(y: &mut [f64], a: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

pub(crate) fn scale(x: &mut [f64], factor: f64) {
    x.iter_mut().for_each(|x| *x *= factor);
}

/// `out[i] = entry(x[i], y[i])`.
#[inline]
pub(crate) fn combine<T: Copy>(out: &mut [T], x: &[T], y: &[T], entry: impl Fn(T, T) -> T) {
    out.iter_mut()
        .zip(x)
        .zip(y)
        .for_each(|((out, &x), &y)| *out = entry(x, y));
}

/// `x[i] * y[i]` for each i.
pub(crate) fn times(x: &[f64], y: &[f64]) -> Vec<f64> {
    x.iter().zip(y).map(|(x, y)| x * y).collect()
}

/// `x[i] - y[i]` for each i.
pub(crate) fn minus(x: &[f64], y: &[f64]) -> Vec<f64> {
    x.iter().zip(y).map(|(x, y)| x - y).collect()
}

/// `size`, or 1 where there is none to go by.
pub(crate) fn or_one(size: f64) -> f64 {
    if size.is_normal() { size } else { 1.0 }
}

/// Entries in (-1, 1) that are the same on every run and rank, and unrelated to any problem.
pub(crate) fn scattered(seed: u64) -> impl Iterator<Item = f64> {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
    std::iter::repeat_with(move || 2.0 * generator.random::<f64>() - 1.0)
}

/// Zero in place of a subnormal. A decaying number would stick there, and slow every later step.
#[inline(always)]
pub(crate) fn flushed<T: Scalar>(x: T) -> T {
    if x.abs() < T::min_positive_value() {
        T::zero()
    } else {
        x
    }
}

/// The largest `|step[i] / sizes[i]|`, where 0 / 0 counts as 0.
pub(crate) fn largest_ratio(step: &[f64], sizes: &[f64]) -> f64 {
    let ratios = step
        .iter()
        .zip(sizes)
        .map(|(step, size)| (step / size).abs());
    ratios.fold(0.0, f64::max)
}

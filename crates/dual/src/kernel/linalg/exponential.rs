//! The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005).

use faer::{Mat, Scale};

use super::{Lu, product};

const DEGREE: usize = 13;
/// Up to this norm, the approximant is right to rounding.
const REACH: f64 = 5.371_920_351_148_152;

fn norm(a: &Mat<f64>) -> f64 {
    let sums = a
        .col_iter()
        .map(|column| column.iter().map(|it| it.abs()).sum());
    sums.fold(0.0, f64::max)
}

/// The derivative of the exponential at `a` along each direction in turn. The derivative along E is
/// the corner of the exponential of [A E; 0 A].
pub(super) fn exponential(a: Mat<f64>, directions: &[Mat<f64>]) -> Mat<f64> {
    let n = a.nrows();
    let mut large = a;
    let mut scale = 1.0;
    for direction in directions {
        // A large direction would bring more squarings, and so more rounding.
        let size = libm::ldexp(1.0, libm::frexp(norm(direction)).1);
        let half = large.nrows();
        let entry = |row: usize, column: usize| match (row / half, column / half) {
            (0, 1) if row / n == (column - half) / n => direction[(row % n, column % n)] / size,
            (0, 0) | (1, 1) => large[(row % half, column % half)],
            _ => 0.0,
        };
        (large, scale) = (Mat::from_fn(2 * half, 2 * half, entry), scale * size);
    }
    let whole = plain(large);
    Scale(scale) * whole.submatrix(0, whole.ncols() - n, n, n)
}

fn plain(a: Mat<f64>) -> Mat<f64> {
    let n = a.nrows();
    let squarings = libm::frexp(norm(&a) / REACH).1.max(0);
    let a = Scale(libm::ldexp(1.0, -squarings)) * a;
    let mut weights = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        weights[k] = weights[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    let second = product(a.as_ref(), a.as_ref());
    let fourth = product(second.as_ref(), second.as_ref());
    let sixth = product(fourth.as_ref(), second.as_ref());
    // The even powers up to 12, with every other weight from this one on.
    let even_powers = |first: usize| {
        let three = |first: usize| {
            Scale(weights[first + 2]) * &second
                + Scale(weights[first + 4]) * &fourth
                + Scale(weights[first + 6]) * &sixth
        };
        product(sixth.as_ref(), three(first + 6).as_ref())
            + three(first)
            + Scale(weights[first]) * Mat::<f64>::identity(n, n)
    };
    let even = even_powers(0);
    let odd = product(a.as_ref(), even_powers(1).as_ref());
    let approximant = Lu::new(&even - &odd).solve((&even + &odd).as_ref());
    (0..squarings).fold(approximant, |it, _| product(it.as_ref(), it.as_ref()))
}

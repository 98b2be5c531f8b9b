//! The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005).
//!
//! The matrix is balanced first, so that units do not set its norm. A fast mode still forces many
//! squarings, in which a slow one's 1 + δ would round to 1. So the diagonal's distance from 1 is carried
//! beside it. For a triangular matrix that does what Al-Mohy and Higham (2009) do by recomputing the
//! diagonal, and it needs no such shape.

use faer::{Mat, MatRef, Scale};

use super::lu::times_power;
use super::{Lu, product};

const DEGREE: usize = 13;
/// The approximant is right to rounding up to a norm of 5.37. Up to this one, adding 1 to its distance
/// from 1 loses little too.
const REACH: f64 = 2.0;

fn norm(a: &Mat<f64>) -> f64 {
    let sums = a
        .col_iter()
        .map(|column| column.iter().map(|it| it.abs()).sum());
    sums.fold(0.0, f64::max)
}

/// The derivative of the exponential at `a` along each direction in turn. The derivative along E is
/// the corner of the exponential of [A E; 0 A].
pub(super) fn exponential(mut a: Mat<f64>, directions: &[Mat<f64>]) -> Mat<f64> {
    let n = a.nrows();
    let powers = balance(&mut a);
    let similar = |matrix: MatRef<f64>, sign: i32| {
        let entry = |row: usize, column: usize| {
            libm::ldexp(matrix[(row, column)], sign * (powers[column] - powers[row]))
        };
        Mat::from_fn(n, n, entry)
    };
    let mut large = a;
    let mut scale = 1.0;
    for direction in directions {
        let direction = &similar(direction.as_ref(), 1);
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
    Scale(scale) * similar(whole.submatrix(0, whole.ncols() - n, n, n), -1)
}

/// Parlett and Reinsch's balancing: A becomes D⁻¹ A D, with each row about as large as its column.
/// Returns the powers of two in D.
fn balance(a: &mut Mat<f64>) -> Vec<i32> {
    let n = a.nrows();
    let (mut powers, mut has_changed) = (vec![0; n], true);
    // A matrix that is nearly triangular could be improved for ever.
    let diagonal = (0..n).fold(1.0, |size, index| a[(index, index)].abs().max(size));
    while std::mem::take(&mut has_changed) {
        for index in 0..n {
            let others = || (0..n).filter(|&other| other != index);
            let column = others().fold(0.0, |size, it| a[(it, index)].abs().max(size));
            let row = others().fold(0.0, |size, it| a[(index, it)].abs().max(size));
            let power_of = |size: f64| libm::frexp(size).1;
            let power = match (column, row) {
                (0.0, 0.0) => 0,
                (0.0, _) => (power_of(row) - power_of(diagonal)).max(0),
                (_, 0.0) => (power_of(diagonal) - power_of(column)).min(0),
                _ if column.max(row) <= diagonal => 0,
                _ => (power_of(row) - power_of(column)) / 2,
            };
            if power != 0 {
                let [up, down] = [power, -power].map(times_power);
                for other in others() {
                    a[(other, index)] = up(a[(other, index)]);
                    a[(index, other)] = down(a[(index, other)]);
                }
                (powers[index], has_changed) = (powers[index] + power, true);
            }
        }
    }
    powers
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
    let mut power = Lu::new(&even - &odd).solve((Scale(2.0) * odd).as_ref());
    let mut offsets: Vec<f64> = (0..n).map(|index| power[(index, index)]).collect();
    for index in 0..n {
        power[(index, index)] += 1.0;
    }
    for _ in 0..squarings {
        let mut square = product(power.as_ref(), power.as_ref());
        for (index, offset) in offsets.iter_mut().enumerate() {
            let others = (0..n).filter(|&other| other != index);
            let returns: f64 = others
                .map(|it| power[(index, it)] * power[(it, index)])
                .sum();
            *offset = *offset * (2.0 + *offset) + returns;
            if offset.abs() < 0.5 {
                square[(index, index)] = 1.0 + *offset;
            } else {
                *offset = square[(index, index)] - 1.0;
            }
        }
        power = square;
    }
    power
}

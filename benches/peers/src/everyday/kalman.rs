//! The likelihood of a Kalman filter with four states and two sensors.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Kalman {
    seen: Vec<[f64; 2]>,
}

fn product<T: Number, const A: usize, const B: usize, const C: usize>(
    a: &[[T; B]; A],
    b: &[[T; C]; B],
) -> [[T; C]; A] {
    let mut out = [[T::zero(); C]; A];
    for i in 0..A {
        for j in 0..C {
            for k in 0..B {
                out[i][j] += a[i][k] * b[k][j];
            }
        }
    }
    out
}

fn transposed<T: Number, const A: usize, const B: usize>(a: &[[T; B]; A]) -> [[T; A]; B] {
    std::array::from_fn(|j| std::array::from_fn(|i| a[i][j]))
}

impl Model for Kalman {
    fn value<T: Number>(&self, x: &[T]) -> T {
        use std::array::from_fn;
        let step: [[T; 4]; 4] = from_fn(|i| from_fn(|j| x[4 * i + j]));
        let view: [[T; 4]; 2] = from_fn(|i| from_fn(|j| x[16 + 4 * i + j]));
        let noise: [T; 6] = from_fn(|i| x[24 + i].exp());
        let (mut mean, mut total) = ([[T::zero()]; 4], T::zero());
        let mut spread: [[T; 4]; 4] = from_fn(|i| from_fn(|j| T::constant(f64::from(i == j))));
        for seen in &self.seen {
            mean = product(&step, &mean);
            spread = product(&product(&step, &spread), &transposed(&step));
            (0..4).for_each(|i| spread[i][i] += noise[i]);
            let cross = product(&spread, &transposed(&view));
            let mut s = product(&view, &cross);
            (0..2).for_each(|i| s[i][i] += noise[4 + i]);
            let det = s[0][0] * s[1][1] - s[0][1] * s[1][0];
            let inverse = [
                [s[1][1] / det, -s[0][1] / det],
                [-s[1][0] / det, s[0][0] / det],
            ];
            let forecast = product(&view, &mean);
            let miss: [[T; 1]; 2] = from_fn(|i| [T::constant(seen[i]) - forecast[i][0]]);
            total += det.ln() + product(&transposed(&miss), &product(&inverse, &miss))[0][0];
            let gain = product(&cross, &inverse);
            let (shift, shrink) = (product(&gain, &miss), product(&gain, &transposed(&cross)));
            for i in 0..4 {
                mean[i][0] += shift[i][0];
                (0..4).for_each(|j| spread[i][j] -= shrink[i][j]);
            }
        }
        T::constant(0.5) * total
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let seen = (0..1000)
        .map(|t| [0.05, 0.13].map(|rate| (rate * f64::from(t)).sin() + 0.3 * draw.normal()))
        .collect();
    let step: Vec<f64> = (0..16)
        .map(|i| 0.6 * f64::from(i % 5 == 0) + 0.1 * draw.normal())
        .collect();
    (
        Kalman { seen },
        Walk::new(&[step, draw.normals(8, 0.7), vec![-2.0; 6]].concat(), None),
    )
}

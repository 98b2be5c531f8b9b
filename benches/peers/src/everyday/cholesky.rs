//! The likelihood of a Gaussian process, with Cholesky's factorization written out.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Process {
    places: Vec<[f64; 3]>,
    seen: Vec<f64>,
}

impl Model for Process {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, n) = (T::constant, self.seen.len());
        let (rates, height, noise) = ([0, 1, 2].map(|k| (-x[k]).exp()), x[3].exp(), x[4].exp());
        let mut a = vec![T::zero(); n * n];
        for i in 0..n {
            for j in 0..=i {
                let distance: T = (0..3)
                    .map(|k| rates[k] * c((self.places[i][k] - self.places[j][k]).powi(2)))
                    .sum();
                a[i * n + j] = height * (c(-0.5) * distance).exp();
            }
            a[i * n + i] += noise;
        }
        for i in 0..n {
            for j in 0..=i {
                let mut sum = a[i * n + j];
                for k in 0..j {
                    sum -= a[i * n + k] * a[j * n + k];
                }
                a[i * n + j] = if i == j {
                    sum.sqrt()
                } else {
                    sum / a[j * n + j]
                };
            }
        }
        let (mut z, mut total) = (vec![T::zero(); n], T::zero());
        for i in 0..n {
            let mut sum = c(self.seen[i]);
            for k in 0..i {
                sum -= a[i * n + k] * z[k];
            }
            z[i] = sum / a[i * n + i];
            total += c(0.5) * z[i] * z[i] + a[i * n + i].ln();
        }
        total
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let places: Vec<[f64; 3]> = (0..100).map(|_| [(); 3].map(|()| draw.normal())).collect();
    let seen = places
        .iter()
        .map(|p| p[0].sin() + 0.3 * p[1] * p[2] + 0.2 * draw.normal())
        .collect();
    (
        Process { places, seen },
        Walk::new(&[0.3, 0.5, 0.8, 0.2, -2.5], None),
    )
}

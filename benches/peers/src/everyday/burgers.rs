//! The misfit of Burgers' equation on a ring, with upwind differences, by its initial state.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Burgers {
    steps: usize,
    every: usize,
    courant: f64,
    viscosity: f64,
    seen: Vec<f64>,
}

impl Model for Burgers {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, n) = (T::constant, x.len());
        let (mut u, mut misfit) = ([&x[..1], x, &x[..1]].concat(), T::zero());
        let mut next = u.clone();
        for step in 0..self.steps {
            (u[0], u[n + 1]) = (u[n], u[1]);
            for i in 1..=n {
                let slope = if u[i] > T::zero() {
                    u[i] - u[i - 1]
                } else {
                    u[i + 1] - u[i]
                };
                next[i] = u[i] - c(self.courant) * u[i] * slope
                    + c(self.viscosity) * (u[i - 1] - c(2.0) * u[i] + u[i + 1]);
            }
            std::mem::swap(&mut u, &mut next);
            if (step + 1) % self.every == 0 {
                for (i, &seen) in self.seen[step / self.every * n..][..n].iter().enumerate() {
                    misfit += (u[i + 1] - c(seen)).powi(2);
                }
            }
        }
        misfit
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let wave = |i: usize| 0.2 + (std::f64::consts::TAU * (i % 256) as f64 / 128.0).sin();
    let seen = (0..10 * 256)
        .map(|i| 0.7 * wave(i) + 0.1 * draw.normal())
        .collect();
    let start: Vec<f64> = (0..256).map(wave).collect();
    (
        Burgers {
            steps: 200,
            every: 20,
            courant: 0.3,
            viscosity: 0.1,
            seen,
        },
        Walk::new(&start, Some(1.0)),
    )
}

//! The misfit of Burgers' equation on a ring, with upwind differences, by its initial state.

use dual::{Var, select};

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, Respelled};

pub struct Burgers {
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

pub fn case(draw: &mut Draw) -> (Burgers, Walk) {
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

pub fn with_select(draw: &mut Draw) -> (Respelled<Burgers>, Walk) {
    fn misfit(model: &Burgers, x: &[Var]) -> Var {
        let (n, mut misfit) = (x.len(), Var::constant(0.0));
        let mut u = [&x[..1], x, &x[..1]].concat();
        let mut next = u.clone();
        for step in 0..model.steps {
            (u[0], u[n + 1]) = (u[n], u[1]);
            for i in 1..=n {
                let slope = select(u[i].above(0.0), u[i] - u[i - 1], u[i + 1] - u[i]);
                next[i] = u[i] - model.courant * u[i] * slope
                    + model.viscosity * (u[i - 1] - 2.0 * u[i] + u[i + 1]);
            }
            std::mem::swap(&mut u, &mut next);
            if (step + 1) % model.every == 0 {
                for (i, &seen) in model.seen[step / model.every * n..][..n].iter().enumerate() {
                    misfit += (u[i + 1] - seen).powi(2);
                }
            }
        }
        misfit
    }
    let (model, walk) = case(draw);
    (Respelled(model, misfit), walk)
}

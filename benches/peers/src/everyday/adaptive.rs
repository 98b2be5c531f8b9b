//! The misfit of a forced oscillator of van der Pol's, by Bogacki and Shampine's adaptive method.
//! The force comes from a table, by a search.

use dual::{Var, interpolate, iterate_while, select};

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, Respelled};

pub struct Adaptive {
    tolerance: f64,
    knots: Vec<f64>,
    forces: Vec<f64>,
    times: Vec<f64>,
    seen: Vec<f64>,
}

impl Adaptive {
    fn rate<T: Number>(&self, x: &[T], t: T, y: [T; 2]) -> [T; 2] {
        let c = T::constant;
        let i = self
            .knots
            .partition_point(|&knot| c(knot) <= t)
            .clamp(1, self.knots.len() - 1);
        let slope = (self.forces[i] - self.forces[i - 1]) / (self.knots[i] - self.knots[i - 1]);
        let force = c(self.forces[i - 1]) + c(slope) * (t - c(self.knots[i - 1]));
        [
            y[1],
            x[2] * (T::one() - y[0] * y[0]) * y[1] - x[3] * y[0] + x[4] * force,
        ]
    }
}

impl Model for Adaptive {
    fn value<T: Number>(&self, x: &[T]) -> T {
        use std::array::from_fn;
        let c = T::constant;
        let (mut t, mut y, mut h, mut misfit) = (T::zero(), [x[0], x[1]], c(0.01), T::zero());
        let mut k1 = self.rate(x, t, y);
        for (&time, &seen) in self.times.iter().zip(&self.seen) {
            loop {
                let is_last = t + h >= c(time);
                let dt = if is_last { c(time) - t } else { h };
                let k2 = self.rate(x, t + c(0.5) * dt, from_fn(|i| y[i] + c(0.5) * dt * k1[i]));
                let k3 = self.rate(
                    x,
                    t + c(0.75) * dt,
                    from_fn(|i| y[i] + c(0.75) * dt * k2[i]),
                );
                let new: [T; 2] = from_fn(|i| {
                    y[i] + dt * (c(2.0 / 9.0) * k1[i] + c(1.0 / 3.0) * k2[i] + c(4.0 / 9.0) * k3[i])
                });
                let k4 = self.rate(x, t + dt, new);
                let miss: [T; 2] = from_fn(|i| {
                    c(-5.0 / 72.0) * k1[i] + c(1.0 / 12.0) * k2[i] + c(1.0 / 9.0) * k3[i]
                        - c(0.125) * k4[i]
                });
                let error = dt * (miss[0] * miss[0] + miss[1] * miss[1]).sqrt() / c(self.tolerance);
                let is_good = error <= T::one();
                if !(is_good && is_last) {
                    h = dt
                        * (c(0.9) * (error.ln() * c(-1.0 / 3.0)).exp())
                            .max(c(0.2))
                            .min(c(5.0));
                }
                if is_good {
                    (t, y, k1) = (t + dt, new, k4);
                    if is_last {
                        break;
                    }
                }
            }
            misfit += (y[0] - c(seen)).powi(2);
        }
        misfit
    }
}

pub fn case(draw: &mut Draw) -> (Adaptive, Walk) {
    let knots: Vec<f64> = (0..33)
        .map(|i| 0.65 * f64::from(i) + draw.between(-0.2, 0.0))
        .collect();
    let times: Vec<f64> = (1..=20).map(f64::from).collect();
    let seen = times
        .iter()
        .map(|t| 2.0 * t.cos() + 0.1 * draw.normal())
        .collect();
    let model = Adaptive {
        tolerance: 1e-6,
        forces: draw.normals(knots.len(), 1.0),
        knots,
        times,
        seen,
    };
    (model, Walk::new(&[1.5, 0.3, 1.2, 1.1, 0.4], None))
}

pub fn with_iterate_while(draw: &mut Draw) -> (Respelled<Adaptive>, Walk) {
    fn misfit(model: &Adaptive, x: &[Var]) -> Var {
        use std::array::from_fn;
        let rate = |t: Var, y: [Var; 2]| {
            let force = interpolate(t, &model.knots, &model.forces);
            [
                y[1],
                x[2] * (1.0 - y[0] * y[0]) * y[1] - x[3] * y[0] + x[4] * force,
            ]
        };
        let (zero, mut misfit) = (Var::constant(0.0), Var::constant(0.0));
        let first = rate(zero, [x[0], x[1]]);
        // The time, the solution, its rates, the step, and whether the next observation is reached.
        let mut state = vec![
            zero,
            x[0],
            x[1],
            first[0],
            first[1],
            Var::constant(0.01),
            zero,
        ];
        for (&time, &seen) in model.times.iter().zip(&model.seen) {
            let attempt = |state: &[Var]| {
                let (t, y, k1, h) = (state[0], &state[1..3], &state[3..5], state[5]);
                let is_last = (t + h).at_least(time);
                let dt = select(is_last, time - t, h);
                let k2 = rate(t + 0.5 * dt, from_fn(|i| y[i] + 0.5 * dt * k1[i]));
                let k3 = rate(t + 0.75 * dt, from_fn(|i| y[i] + 0.75 * dt * k2[i]));
                let new = from_fn(|i| {
                    y[i] + dt * (2.0 / 9.0 * k1[i] + 1.0 / 3.0 * k2[i] + 4.0 / 9.0 * k3[i])
                });
                let k4 = rate(t + dt, new);
                let miss: [Var; 2] = from_fn(|i| {
                    -5.0 / 72.0 * k1[i] + 1.0 / 12.0 * k2[i] + 1.0 / 9.0 * k3[i] - 0.125 * k4[i]
                });
                let error = dt * (miss[0] * miss[0] + miss[1] * miss[1]).sqrt() / model.tolerance;
                let is_good = error.at_most(1.0);
                let resized = dt * (0.9 * (error.ln() * (-1.0 / 3.0)).exp()).max(0.2).min(5.0);
                let moved = [t + dt, new[0], new[1], k4[0], k4[1]]
                    .into_iter()
                    .zip(state);
                let controls = [
                    select(is_good & is_last, h, resized),
                    select(is_good & is_last, zero + 1.0, zero),
                ];
                moved
                    .map(|(new, &old)| select(is_good, new, old))
                    .chain(controls)
                    .collect()
            };
            state[6] = zero;
            state = iterate_while(100_000, &state, |state| state[6].below(0.5), attempt);
            misfit += (state[1] - seen).powi(2);
        }
        misfit
    }
    let (model, walk) = case(draw);
    (Respelled(model, misfit), walk)
}

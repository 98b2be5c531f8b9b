//! The misfit of a forced oscillator of van der Pol's, by Bogacki and Shampine's adaptive method.
//! The force comes from a table, by a search.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Adaptive {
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

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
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

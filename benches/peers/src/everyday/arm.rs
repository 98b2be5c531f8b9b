//! The cost of a rollout of a planar arm with three links, by its torques.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Arm {
    dt: f64,
    inertia: [[f64; 3]; 3],
    weight: [f64; 3],
    length: [f64; 3],
    goal: [f64; 2],
}

impl Model for Arm {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let (mut angle, mut rate, mut cost) =
            ([c(0.3), c(0.1), c(-0.2)], [T::zero(); 3], T::zero());
        for torque in x.chunks(3) {
            let (mut mass, mut force) = ([[T::zero(); 3]; 3], [T::zero(); 3]);
            for i in 0..3 {
                force[i] += torque[i] - c(self.weight[i]) * angle[i].sin() - c(0.4) * rate[i];
                mass[i][i] = c(self.inertia[i][i]);
                for j in 0..i {
                    let (sin, cos) = (angle[i] - angle[j]).sin_cos();
                    mass[i][j] = c(self.inertia[i][j]) * cos;
                    mass[j][i] = mass[i][j];
                    force[i] -= c(self.inertia[i][j]) * sin * rate[j] * rate[j];
                    force[j] += c(self.inertia[i][j]) * sin * rate[i] * rate[i];
                }
            }
            for k in 0..3 {
                for i in k + 1..3 {
                    let factor = mass[i][k] / mass[k][k];
                    for j in k + 1..3 {
                        mass[i][j] -= factor * mass[k][j];
                    }
                    force[i] -= factor * force[k];
                }
            }
            let mut tip = [-c(self.goal[0]), -c(self.goal[1])];
            for i in (0..3).rev() {
                for j in i + 1..3 {
                    force[i] -= mass[i][j] * force[j];
                }
                force[i] /= mass[i][i];
                rate[i] += c(self.dt) * force[i];
                angle[i] += c(self.dt) * rate[i];
                let (sin, cos) = angle[i].sin_cos();
                tip = [
                    tip[0] + c(self.length[i]) * sin,
                    tip[1] - c(self.length[i]) * cos,
                ];
                cost += c(0.01) * torque[i] * torque[i];
            }
            cost += tip[0] * tip[0] + tip[1] * tip[1];
        }
        cost
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let (length, beyond) = ([0.5, 0.4, 0.3], [3.0, 1.8, 0.8]);
    let inertia =
        [0, 1, 2].map(|i: usize| [0, 1, 2].map(|j| beyond[i.max(j)] * length[i] * length[j]));
    let weight = [0, 1, 2].map(|i| 9.81 * beyond[i] * length[i]);
    (
        Arm {
            dt: 0.005,
            inertia,
            weight,
            length,
            goal: [0.6, -0.5],
        },
        Walk::new(&draw.normals(3 * 600, 1.0), Some(1.0)),
    )
}

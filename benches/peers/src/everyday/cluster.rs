//! A Lennard-Jones cluster, with a shifted potential that is cut off.

use dual::{Var, select};

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, Respelled};

pub struct Cluster {
    cutoff: f64,
}

impl Model for Cluster {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let (shift, mut energy) = (self.cutoff.powi(-12) - self.cutoff.powi(-6), T::zero());
        for i in 0..x.len() / 3 {
            for j in 0..i {
                let (dx, dy, dz) = (
                    x[3 * i] - x[3 * j],
                    x[3 * i + 1] - x[3 * j + 1],
                    x[3 * i + 2] - x[3 * j + 2],
                );
                let square = dx * dx + dy * dy + dz * dz;
                if square < c(self.cutoff * self.cutoff) {
                    let sixth = square.recip().powi(3);
                    energy += c(4.0) * (sixth * sixth - sixth - c(shift));
                }
            }
        }
        energy
    }
}

pub fn case(draw: &mut Draw) -> (Cluster, Walk) {
    let places = (0..216).flat_map(|i| [i % 6, i / 6 % 6, i / 36]);
    let start: Vec<f64> = places
        .map(|i| 1.12 * f64::from(i) + draw.between(-0.07, 0.07))
        .collect();
    (Cluster { cutoff: 2.5 }, Walk::new(&start, Some(1.0)))
}

pub fn with_select(draw: &mut Draw) -> (Respelled<Cluster>, Walk) {
    fn energy(Cluster { cutoff }: &Cluster, x: &[Var]) -> Var {
        let (shift, mut energy) = (cutoff.powi(-12) - cutoff.powi(-6), Var::constant(0.0));
        for i in 0..x.len() / 3 {
            for j in 0..i {
                let [dx, dy, dz] = [0, 1, 2].map(|k| x[3 * i + k] - x[3 * j + k]);
                let square = dx * dx + dy * dy + dz * dz;
                let sixth = square.recip().powi(3);
                energy += select(
                    square.below(cutoff * cutoff),
                    4.0 * (sixth * sixth - sixth - shift),
                    0.0,
                );
            }
        }
        energy
    }
    let (model, walk) = case(draw);
    (Respelled(model, energy), walk)
}

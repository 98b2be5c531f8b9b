//! Solving with a sparse model's damped matrix.
//!
//! J'J has half the digits that J has. So its factors only precondition conjugate gradients, which go
//! by J itself, and mostly end after a step or two.

use std::sync::Arc;

use super::Sparse;
use crate::linalg::dense::Clock;
use crate::linalg::sparse::ldl::Ldl;
use crate::linalg::vector::{add_scaled, all_finite, dot, norm, or_one, scale, scattered, times};
use crate::problem::bounds::ActiveSet;
use crate::status::Halt;

/// J'J is factored with at least this share of its diagonal added, or more if rounding calls for it.
const LIFTS: [f64; 4] = [1e-13, 1e-10, 1e-7, 1e-4];
const MOST_GRADIENTS: usize = 40;
/// Conjugate gradients end when the square of the error, in the matrix's norm, has fallen by this
/// factor.
const SOLVED: f64 = 1e-14;

/// U C U, where the diagonal U has the unit of each free variable, and 0 for one that is held.
#[derive(Clone, Debug)]
pub(in crate::batch) struct System {
    model: Arc<Sparse>,
    units: Vec<f64>,
    epsilon: f64,
}

#[derive(Debug)]
pub(in crate::batch) struct Factored {
    system: System,
    damping: f64,
    lift: f64,
    factors: Ldl,
}

impl System {
    pub fn new(model: Arc<Sparse>, active_set: &ActiveSet, scales: &[f64], epsilon: f64) -> Self {
        let mut units: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
        active_set.clear(&mut units);
        Self {
            model,
            units,
            epsilon,
        }
    }

    pub fn len(&self) -> usize {
        self.units.len()
    }

    fn entries(&self) -> Vec<f64> {
        let model = &self.model;
        let mut stretches = self.units.clone();
        if model.has_jacobian() {
            (stretches.iter_mut().zip(&model.effects))
                .for_each(|(it, &effect)| *it *= or_one(effect));
        }
        stretches.resize(model.lower.height, 1.0);
        let mut entries = Vec::with_capacity(model.lower.values.len());
        let entry =
            |(row, column, it): (usize, usize, f64)| it * stretches[row] * stretches[column];
        model.lower.entries().for_each(|it| entries.push(entry(it)));
        entries
    }

    /// No eigenvalue is larger in size.
    pub fn size(&self) -> f64 {
        2.0 * norm(&self.entries())
    }

    fn times(&self, v: &[f64]) -> Vec<f64> {
        times(&self.model.bend(&times(v, &self.units)), &self.units)
    }

    /// `None` unless the damped matrix is definite, with pivots above `soundness` of its diagonal. That
    /// of a Jacobian is made so.
    pub fn factor(
        &self,
        damping: f64,
        soundness: f64,
        clock: &mut Clock,
    ) -> Result<Option<Factored>, Halt> {
        let (lifts, soundness) = if self.model.has_jacobian() {
            (&LIFTS[..], 0.0)
        } else {
            (&[0.0][..], soundness)
        };
        for &lift in lifts {
            clock()?;
            if let Some(factors) = self.lifted(damping, lift, soundness)? {
                return Ok(Some(Factored {
                    system: self.clone(),
                    damping,
                    lift,
                    factors,
                }));
            }
        }
        Ok(None)
    }

    fn lifted(&self, damping: f64, lift: f64, soundness: f64) -> Result<Option<Ldl>, Halt> {
        let model = &self.model;
        let mut entries = self.entries();
        let diagonal = &model.lower.starts[..self.len()];
        for ((&place, &unit), effect) in diagonal.iter().zip(&self.units).zip(&model.effects) {
            entries[place] += match unit {
                0.0 => 1.0,
                _ => damping.max(lift * or_one((unit * effect).powi(2))),
            };
        }
        let is_sound = |factors: &Ldl| {
            let pivots = factors.pivots();
            let (own, border) = pivots.split_at(self.len());
            own.iter()
                .zip(diagonal)
                .all(|(pivot, &it)| *pivot > soundness * entries[it].abs())
                && border.iter().all(|&pivot| pivot < 0.0)
        };
        Ok(model.order.factor(&entries)?.filter(is_sound))
    }
}

impl Factored {
    pub fn units(&self) -> &[f64] {
        &self.system.units
    }

    pub fn has_matrix_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| (&it.system.model.lower, &it.system.units));
        own == other
    }

    /// The solution by the factors alone.
    pub fn roughly(&self, right: &[f64]) -> Vec<f64> {
        let mut solution = right.to_vec();
        solution.resize(self.system.model.lower.height, 0.0);
        self.factors.solve(&mut solution);
        solution.truncate(right.len());
        solution
    }

    /// The step that the model likes best, given its gradient.
    pub fn best_step(&self, gradient: &[f64]) -> Vec<f64> {
        let residuals = self.system.model.jacobian.as_ref().map(|it| norm(&it.1));
        let mut step = match residuals {
            Some(residuals) => self.solve(gradient, self.system.epsilon * residuals),
            None => self.roughly(gradient),
        };
        scale(&mut step, -1.0);
        step
    }

    /// For a right side whose entries are off by about `noise`. Along a flat direction that is all
    /// there is, and to go on would only magnify it.
    pub fn solve(&self, right: &[f64], noise: f64) -> Vec<f64> {
        let mut solution = vec![0.0; right.len()];
        let mut left = right.to_vec();
        let mut direction = self.roughly(&left);
        let mut error = dot(&left, &direction);
        let enough = (SOLVED * error).max(64.0 * noise * noise / self.lift.max(self.damping));
        for round in 0..MOST_GRADIENTS {
            let mut image = self.system.times(&direction);
            add_scaled(&mut image, self.damping, &direction);
            let length = match error / dot(&direction, &image) {
                // The factors' own step is safe, if all is noise.
                length if round == 0 && !(length > 0.0 && error > enough) => 1.0,
                length if length > 0.0 && length.is_finite() => length,
                _ => break,
            };
            add_scaled(&mut solution, length, &direction);
            add_scaled(&mut left, -length, &image);
            let mut next = self.roughly(&left);
            let last = std::mem::replace(&mut error, dot(&left, &next));
            if !error.gt(&enough) {
                break;
            }
            add_scaled(&mut next, error / last, &direction);
            direction = next;
        }
        solution
    }

    /// `count` scattered unit directions in the null space of J, or none if it has full rank.
    pub fn flat_mixtures(&self, count: u64) -> Vec<Vec<f64>> {
        /// What is left of a vector with no flat part is far shorter.
        const LEAST_PART: f64 = 1e-6;
        let (system, Some((jacobian, _))) = (&self.system, &self.system.model.jacobian) else {
            return Vec::new();
        };
        let mixture = |seed: u64| {
            let free = system.units.iter().zip(scattered(seed));
            let mut part: Vec<f64> = free
                .map(|(&unit, it)| if unit == 0.0 { 0.0 } else { it })
                .collect();
            for _ in 0..4 {
                let image = norm(&jacobian.times(&times(&part, &system.units)));
                if norm(&part) <= LEAST_PART || image <= 4.0 * f64::EPSILON * norm(&part) {
                    break;
                }
                let felt = self.solve(&system.times(&part), f64::EPSILON * image);
                add_scaled(&mut part, -1.0, &felt);
            }
            let length = norm(&part);
            let image = norm(&jacobian.times(&times(&part, &system.units)));
            scale(&mut part, length.recip());
            (length > LEAST_PART && image <= self.lift.sqrt() * length && all_finite(&part))
                .then_some(part)
        };
        (0..count).map_while(mixture).collect()
    }

    /// How many directions are flat. Each has a pivot that grows in step with the lift.
    pub fn count_flats(&self) -> Result<usize, Halt> {
        let Some(lifted) = self.system.lifted(self.damping, 10.0 * self.lift, 0.0)? else {
            return Ok(0);
        };
        let pairs = lifted.pivots().into_iter().zip(self.factors.pivots());
        Ok(pairs
            .map(|(lifted, own)| (lifted / own).log10())
            .sum::<f64>()
            .round() as usize)
    }
}

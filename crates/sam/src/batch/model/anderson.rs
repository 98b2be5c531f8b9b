//! Anderson's acceleration (1965) of steps that converge only linearly.
//!
//! Gauss-Newton steps do where residuals are large or reweighted. With few variables the missing curvature
//! is learned as a matrix. With many, this finds where the last few steps are heading.

use std::collections::VecDeque;

use crate::linalg::vector::{add_scaled, dot, minus, norm, scale, times};

/// How many earlier steps take part.
const DEPTH: usize = 8;
/// A change of the step that is this nearly made of the later ones adds only noise.
const DEPENDENT: f64 = 1e-4;

/// The last points, each with the model's own step from it. The newest is first.
#[derive(Default)]
pub(in crate::batch) struct Anderson(VecDeque<(Vec<f64>, Vec<f64>)>);

impl Anderson {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// Takes the model's step from x, and gives the one to the mixture of the last few points whose own
    /// step would be least. `scales` weighs the variables.
    pub fn step(&mut self, x: &[f64], step: &[f64], scales: &[f64]) -> Option<Vec<f64>> {
        let (mut left, mut mixture) = (times(step, scales), step.to_vec());
        // Orthonormal changes of the step, each with the change in where the step leads.
        let mut basis: Vec<[Vec<f64>; 2]> = Vec::new();
        for (old_x, old_step) in &self.0 {
            let change = minus(step, old_step);
            let (mut weighed, mut shift) = (times(&change, scales), minus(x, old_x));
            add_scaled(&mut shift, 1.0, &change);
            let whole = norm(&weighed);
            for [known, known_shift] in &basis {
                let share = dot(known, &weighed);
                add_scaled(&mut weighed, -share, known);
                add_scaled(&mut shift, -share, known_shift);
            }
            let length = norm(&weighed);
            if length > DEPENDENT * whole {
                scale(&mut weighed, length.recip());
                scale(&mut shift, length.recip());
                let share = dot(&weighed, &left);
                add_scaled(&mut left, -share, &weighed);
                add_scaled(&mut mixture, -share, &shift);
                basis.push([weighed, shift]);
            }
        }
        self.0.truncate(DEPTH - 1);
        self.0.push_front((x.to_vec(), step.to_vec()));
        (!basis.is_empty()).then_some(mixture)
    }
}

//! A quadratic model with a dense matrix, in variables scaled to give it a diagonal near one.

use faer::linalg::solvers::Solve;
use faer::{ColRef, Mat, Side};

use super::evaluator::{Evaluator, Halt, Point};
use crate::vector::{all_finite, combine, largest, norm};

pub(super) struct Model {
    matrix: Mat<f64>,
    pub gradient: Vec<f64>,
    scales: Vec<f64>,
    /// The relative error of the matrix's entries.
    epsilon: f64,
}

impl Model {
    /// The model at a point, or `None` if its curvature is not finite. Each of `scales` is first
    /// raised to √|Cᵢᵢ|.
    pub fn at(
        evaluator: &mut dyn Evaluator,
        point: &Point,
        scales: &mut [f64],
    ) -> Result<Option<Self>, Halt> {
        let n = point.x.len();
        let (mut matrix, mut unit) = (Mat::zeros(n, n), vec![0.0; n]);
        for index in 0..n {
            unit[index] = 1.0;
            let column = matrix.col_as_slice_mut(index);
            evaluator.product(&point.x, &unit, column)?;
            unit[index] = 0.0;
            if !all_finite(column) {
                return Ok(None);
            }
            scales[index] = scales[index].max(column[index].abs().sqrt());
        }
        // A variable with no curvature yet borrows the largest scale, which holds it back most.
        let borrowed = Some(largest(scales))
            .filter(|&scale| scale > 0.0)
            .unwrap_or(norm(&point.gradient).sqrt());
        let scales: Vec<f64> = scales
            .iter()
            .map(|&scale| if scale > 0.0 { scale } else { borrowed })
            .collect();
        for (index, column_scale) in scales.iter().enumerate() {
            matrix
                .col_as_slice_mut(index)
                .iter_mut()
                .zip(&scales)
                .for_each(|(entry, row_scale)| *entry = *entry / row_scale / column_scale);
        }
        let gradient: Vec<f64> = point
            .gradient
            .iter()
            .zip(&scales)
            .map(|(g, scale)| g / scale)
            .collect();
        Ok(
            (matrix.is_all_finite() && all_finite(&gradient)).then_some(Self {
                matrix,
                gradient,
                scales,
                epsilon: evaluator.epsilon(),
            }),
        )
    }

    pub fn scaled(&self, x: &[f64]) -> Vec<f64> {
        x.iter()
            .zip(&self.scales)
            .map(|(x, scale)| x * scale)
            .collect()
    }

    pub fn unscale(&self, scaled: &[f64], out: &mut [f64]) {
        combine(out, scaled, &self.scales, |entry, scale| entry / scale);
    }

    /// −C⁻¹ g, if C is safely positive definite.
    pub fn newton_step(&self) -> Option<Vec<f64>> {
        let factor = self.matrix.llt(Side::Lower).ok()?;
        let is_sound =
            |i: usize| factor.L()[(i, i)].powi(2) > 100.0 * self.epsilon * self.matrix[(i, i)];
        (0..self.gradient.len()).all(is_sound).then(|| {
            factor
                .solve(ColRef::from_slice(&self.gradient))
                .iter()
                .map(|entry| -entry)
                .collect()
        })
    }

    pub fn spectrum(&self) -> Option<Spectrum> {
        let eigen = self.matrix.self_adjoint_eigen(Side::Lower).ok()?;
        let values: Vec<f64> = eigen.S().column_vector().iter().copied().collect();
        let slopes = (eigen.U().transpose() * ColRef::from_slice(&self.gradient))
            .iter()
            .copied()
            .collect();
        Some(Spectrum {
            blur: self.epsilon * largest(&values),
            values,
            slopes,
            vectors: eigen.U().to_owned(),
        })
    }
}

/// A model along the eigenvectors of its matrix.
pub(super) struct Spectrum {
    values: Vec<f64>,
    slopes: Vec<f64>,
    vectors: Mat<f64>,
    /// Smaller eigenvalues are rounding.
    blur: f64,
}

impl Spectrum {
    /// The model with every direction curving upward.
    pub fn reflected(mut self) -> Self {
        self.values
            .iter_mut()
            .for_each(|value| *value = value.abs());
        self
    }

    /// −(C + λ I)⁻¹ g for the least λ that keeps it within `radius`, and the fall that it promises.
    pub fn step_within(&self, radius: f64) -> (Vec<f64>, f64) {
        let lowest = self.values.iter().copied().fold(0.0, f64::min);
        let step_at = |damping: f64| -> Vec<f64> {
            self.slopes
                .iter()
                .zip(&self.values)
                .map(|(slope, value)| -slope / (value - lowest + damping))
                .collect()
        };
        // The length falls as the damping grows, so bisect its logarithm.
        let mut enough = norm(&self.slopes) / radius;
        let mut least = self.blur.max(f64::MIN_POSITIVE);
        if norm(&step_at(least)) <= radius || enough < least {
            enough = least;
        }
        while enough > 1.01 * least && enough.is_finite() {
            let middle = least.sqrt() * enough.sqrt();
            *(if norm(&step_at(middle)) <= radius {
                &mut enough
            } else {
                &mut least
            }) = middle;
        }
        let step = step_at(enough);
        let promised =
            -crate::vector::sum_over([&step, &self.slopes, &self.values], |step, slope, value| {
                step * (slope + 0.5 * value * step)
            });
        (
            (&self.vectors * ColRef::from_slice(&step))
                .iter()
                .copied()
                .collect(),
            promised,
        )
    }
}

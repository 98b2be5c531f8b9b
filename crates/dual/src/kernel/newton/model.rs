//! The equations to first order, in units of their own.

use faer::{Mat, MatRef};

use super::Iterate;
use crate::kernel::linalg::{Lu, product};

pub(super) struct Linearization {
    /// Row by row.
    jacobian: Vec<f64>,
    /// The size of each unknown. One that is zero takes the least change that would matter to an equation.
    pub sizes: Vec<f64>,
    /// For each equation, Σ |slope × unknown|.
    effects: Vec<f64>,
    /// The size of each equation: its residual, and its slopes times the sizes.
    pub terms: Vec<f64>,
    /// The factors of the Jacobian in those units.
    lu: Lu,
}

impl Linearization {
    pub fn new(at: &Iterate, jacobian: Vec<f64>) -> Self {
        let n = at.u.len();
        let rows = || jacobian.chunks(n.max(1));
        let effects_of = |sizes: &[f64]| -> Vec<f64> {
            let effect = |(slope, size): (&f64, &f64)| {
                if *size == 0.0 {
                    0.0
                } else {
                    (slope * size).abs()
                }
            };
            rows()
                .map(|row| row.iter().zip(sizes).map(effect).sum())
                .collect()
        };
        let with_residuals = |effects: &[f64]| -> Vec<f64> {
            (effects.iter().zip(&at.residuals))
                .map(|(it, residual)| it + residual.abs())
                .collect()
        };
        let effects = effects_of(&at.u);
        let mut sizes: Vec<f64> = at.u.iter().map(|it| it.abs()).collect();
        let mut terms = with_residuals(&effects);
        // A size reaches the zeros that share an equation with it, and then those that share one with them.
        let mut has_spread = true;
        while has_spread {
            has_spread = false;
            for column in 0..n {
                if sizes[column] == 0.0 {
                    let changes = rows()
                        .zip(&terms)
                        .map(|(row, term)| term / row[column].abs());
                    sizes[column] = changes
                        .filter(|it| it.is_normal())
                        .reduce(f64::min)
                        .unwrap_or(0.0);
                    has_spread |= sizes[column] > 0.0;
                    for (row, term) in rows()
                        .zip(&mut terms)
                        .filter(|it| *it.1 == 0.0 && sizes[column] > 0.0)
                    {
                        *term = row[column].abs() * sizes[column];
                    }
                }
            }
        }
        let or_one = |it: f64| if it > 0.0 { it.min(f64::MAX) } else { 1.0 };
        let sizes: Vec<f64> = sizes.into_iter().map(or_one).collect();
        let terms: Vec<f64> = with_residuals(&effects_of(&sizes))
            .into_iter()
            .map(or_one)
            .collect();
        Self {
            lu: Lu::new(scaled(&jacobian, &terms, &sizes)),
            jacobian,
            sizes,
            effects,
            terms,
        }
    }

    pub fn is_finite(&self) -> bool {
        self.jacobian.iter().all(|it| it.is_finite())
    }

    /// How much an equation changes as each unknown does by its size.
    pub fn sensitivity(&self, equation: usize) -> f64 {
        let slopes = &self.jacobian[equation * self.sizes.len()..];
        (slopes.iter().zip(&self.sizes))
            .map(|(slope, size)| (slope * size).abs())
            .sum()
    }

    /// The residuals that rounding the unknowns could leave.
    pub fn rounding(&self, epsilon: f64) -> Vec<f64> {
        let left = |effect: &f64| {
            if effect.is_finite() {
                2.0 * epsilon * effect
            } else {
                0.0
            }
        };
        self.effects.iter().map(left).collect()
    }

    /// -J⁻¹ r.
    pub fn correction(&self, residuals: &[f64]) -> Vec<f64> {
        self.as_a_step(
            self.lu
                .solve(self.in_own_terms(residuals).as_ref())
                .as_ref(),
        )
    }

    /// Levenberg and Marquardt's steps, ever shorter.
    pub fn damped_corrections(&self, residuals: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        let jacobian = scaled(&self.jacobian, &self.terms, &self.sizes);
        let normal = product(jacobian.transpose(), jacobian.as_ref());
        let gradient = product(jacobian.transpose(), self.in_own_terms(residuals).as_ref());
        (-10..=6).step_by(2).map(move |power| {
            let (n, damping) = (normal.nrows(), normal.norm_max() * 10.0_f64.powi(power));
            let entry = |row, column| normal[(row, column)] + damping * f64::from(row == column);
            self.as_a_step(
                Lu::new(Mat::from_fn(n, n, entry))
                    .solve(gradient.as_ref())
                    .as_ref(),
            )
        })
    }

    fn in_own_terms(&self, residuals: &[f64]) -> Mat<f64> {
        Mat::from_fn(residuals.len(), 1, |row, _| {
            residuals[row] / self.terms[row]
        })
    }

    fn as_a_step(&self, solution: MatRef<f64>) -> Vec<f64> {
        (solution.col(0).iter().zip(&self.sizes))
            .map(|(it, size)| -it * size)
            .collect()
    }
}

fn scaled(jacobian: &[f64], terms: &[f64], sizes: &[f64]) -> Mat<f64> {
    let n = sizes.len();
    Mat::from_fn(n, n, |row, column| {
        jacobian[row * n + column] * sizes[column] / terms[row]
    })
}

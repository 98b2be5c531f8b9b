//! The equations to first order, in units of their own.

use std::sync::Arc;

use super::Iterate;
use crate::ir::Sparsity;
use crate::kernel::linalg::{Factors, Orderings};
use crate::list::CollectVec;
use crate::math::Error;

pub(super) struct Linearization {
    /// The Jacobian's pattern by columns, and its entries in the units below.
    pattern: Arc<Sparsity>,
    scaled: Vec<f64>,
    factors: Factors,
    is_finite: bool,
    /// The size of each unknown. One that is zero takes the least change that would matter to an equation.
    pub sizes: Vec<f64>,
    /// For each equation, Σ |slope × unknown|.
    effects: Vec<f64>,
    /// How much each equation changes as each unknown does by its size.
    pub sensitivities: Vec<f64>,
    /// The size of each equation: its residual, and its sensitivity.
    pub terms: Vec<f64>,
}

impl Linearization {
    pub fn new(at: &Iterate, orderings: &Orderings, mut jacobian: Vec<f64>) -> Result<Self, Error> {
        let (n, pattern) = (at.u.len(), &orderings.pattern);
        let slopes = |column: usize| {
            (pattern.line(column).iter().copied()).zip(&jacobian[pattern.starts[column]..])
        };
        let effects_of = |sizes: &[f64]| {
            let mut effects = vec![0.0; n];
            for (column, size) in sizes.iter().enumerate().filter(|it| *it.1 != 0.0) {
                slopes(column).for_each(|(row, slope)| effects[row] += (slope * size).abs());
            }
            effects
        };
        let with_residuals = |effects: &[f64]| {
            let pairs = effects.iter().zip(&at.residuals);
            pairs
                .map(|(it, residual)| it + residual.abs())
                .collect_vec()
        };
        let effects = effects_of(&at.u);
        let mut sizes = at.u.iter().map(|it| it.abs()).collect_vec();
        let mut terms = with_residuals(&effects);
        // A size reaches the zeros that share an equation with it, and then those that share one with them.
        let mut zeros = (0..n).filter(|&column| sizes[column] == 0.0).collect_vec();
        loop {
            let count = zeros.len();
            zeros.retain(|&column| {
                let changes = slopes(column).map(|(row, slope)| terms[row] / slope.abs());
                let Some(size) = changes.filter(|it| it.is_normal()).reduce(f64::min) else {
                    return true;
                };
                sizes[column] = size;
                for (row, slope) in slopes(column) {
                    if terms[row] == 0.0 {
                        terms[row] = slope.abs() * size;
                    }
                }
                false
            });
            if zeros.len() == count {
                break;
            }
            // A chain is then crossed in one round, whichever end it starts from.
            zeros.reverse();
        }
        let or_one = |it: f64| if it > 0.0 { it.min(f64::MAX) } else { 1.0 };
        let sizes = sizes.into_iter().map(or_one).collect_vec();
        let sensitivities = effects_of(&sizes);
        let terms = with_residuals(&sensitivities)
            .into_iter()
            .map(or_one)
            .collect_vec();
        let is_finite = jacobian.iter().all(|it| it.is_finite());
        for ((column, row), entry) in pattern.entries().zip(&mut jacobian) {
            *entry = *entry * sizes[column] / terms[row];
        }
        Ok(Self {
            pattern: pattern.clone(),
            factors: orderings.factor(&jacobian)?,
            scaled: jacobian,
            is_finite,
            sizes,
            effects,
            sensitivities,
            terms,
        })
    }

    pub fn is_finite(&self) -> bool {
        self.is_finite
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
        let mut solution = self.in_own_terms(residuals);
        self.factors.solve(&mut solution, false);
        self.as_a_step(&solution)
    }

    /// Levenberg and Marquardt's steps, ever shorter. Each comes from [I J; J' -λ], which is as sparse as J.
    pub fn damped_corrections(
        &self,
        residuals: &[f64],
    ) -> impl Iterator<Item = Result<Vec<f64>, Error>> {
        let (n, pattern) = (self.sizes.len(), &self.pattern);
        let mut columns: Vec<Vec<(usize, f64)>> = (0..n).map(|row| vec![(row, 1.0)]).collect_vec();
        columns.resize(2 * n, Vec::new());
        for ((column, row), &entry) in pattern.entries().zip(&self.scaled) {
            columns[row].push((n + column, entry));
            columns[n + column].push((row, entry));
        }
        let norms = columns[n..]
            .iter()
            .map(|it| it.iter().map(|it| it.1 * it.1).sum());
        let largest = norms.fold(0.0, f64::max);
        let mut augmented = Sparsity::new(2 * n);
        for (index, column) in columns.iter_mut().enumerate() {
            column.extend((index >= n).then_some((index, 0.0)));
            augmented.push(column.iter().map(|it| it.0));
        }
        let mut entries = columns.into_iter().flatten().map(|it| it.1).collect_vec();
        let orderings = Orderings::new(Arc::new(augmented));
        let right = [self.in_own_terms(residuals), vec![0.0; n]].concat();
        (-10..=6).step_by(2).map(move |power| {
            for end in &orderings.pattern.starts[n + 1..] {
                entries[end - 1] = -largest * 10.0_f64.powi(power);
            }
            let mut solution = right.clone();
            orderings.factor(&entries)?.solve(&mut solution, false);
            Ok(self.as_a_step(&solution[n..]))
        })
    }

    fn in_own_terms(&self, residuals: &[f64]) -> Vec<f64> {
        (residuals
            .iter()
            .zip(&self.terms)
            .map(|(it, term)| it / term))
        .collect_vec()
    }

    fn as_a_step(&self, solution: &[f64]) -> Vec<f64> {
        (solution
            .iter()
            .zip(&self.sizes)
            .map(|(it, size)| -it * size))
        .collect_vec()
    }
}

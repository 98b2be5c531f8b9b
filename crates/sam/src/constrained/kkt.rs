//! Newton's equations for a stage: `[W J'; J 0] [dv; dy] = -[g; r]`.
//!
//! The extras are eliminated by hand, so every stage has the same pattern, and it is ordered once.

use super::stage::Extra;
use crate::linalg::dense::Clock;
use crate::linalg::sparse::Columns;
use crate::linalg::sparse::factors::Factors;
use crate::linalg::sparse::frontal::{Flaw, Tree};
use crate::linalg::vector::{add_scaled, all_finite, largest, minus};
use crate::status::Halt;

/// A pivot may be this much smaller than the rest of its column: at first, and once that has failed.
const THRESHOLDS: [f64; 2] = [1e-5, 0.1];
const MOST_REFINEMENTS: usize = 8;
/// Residuals over the terms that make them: one that needs no refining, and one that will do.
const REFINED: f64 = 1e-13;
const SOUND: f64 = 1e-7;

/// What is added to W's diagonal, and taken from that of the zero block.
#[derive(Clone, Copy, Default)]
pub(super) struct Shifts {
    pub variables: f64,
    pub constraints: f64,
}

/// The pieces of the matrix. W is the Hessian in x, plus `diagonal` in all of v.
#[derive(Clone, Copy)]
pub(super) struct KktBlocks<'a> {
    pub hessian: &'a Columns,
    pub diagonal: &'a [f64],
    pub jacobian: &'a Columns,
    pub extras: &'a [Extra],
}

#[derive(Debug, Default)]
pub(super) struct Kkt {
    /// The last matrix, with the tree for its pattern.
    known: Option<(Columns, Tree)>,
    factors: Option<Factors>,
    /// Each extra, with its entry of W.
    extras: Vec<(Extra, f64)>,
    variables: usize,
    is_careful: bool,
}

impl KktBlocks<'_> {
    fn lower(&self, shifts: Shifts, extras: &[(Extra, f64)]) -> Columns {
        let variables = self.hessian.width();
        let rows = self.jacobian.height;
        let mut lower = Columns::new(variables + rows);
        for column in 0..variables {
            let mut entries = self.hessian.column(column).peekable();
            let own = entries.next_if(|it| it.0 == column).map_or(0.0, |it| it.1);
            lower.push(column, own + self.diagonal[column] + shifts.variables);
            entries.for_each(|(row, entry)| lower.push(row, entry));
            (self.jacobian.column(column)).for_each(|(row, it)| lower.push(variables + row, it));
            lower.end_column();
        }
        let mut diagonal = vec![-shifts.constraints; rows];
        (extras.iter()).for_each(|(extra, entry)| diagonal[extra.row] -= entry.recip());
        for (row, entry) in (variables..).zip(diagonal) {
            lower.push(row, entry);
            lower.end_column();
        }
        lower
    }
}

impl Kkt {
    /// Factors the KKT matrix. The result is an `Ok(Err(_))` unless W is positive definite along
    /// the constraints, and J has full rank.
    pub fn factor(
        &mut self,
        system: KktBlocks,
        shifts: Shifts,
        clock: &mut Clock,
    ) -> Result<Result<(), Flaw>, Halt> {
        clock()?;
        (self.variables, self.factors) = (system.hessian.width(), None);
        let own = system.diagonal[self.variables..].iter();
        let own = own.map(|entry| entry + shifts.variables);
        self.extras = system.extras.iter().copied().zip(own).collect();
        let lower = system.lower(shifts, &self.extras);
        let tree = match self.known.take() {
            Some((last, tree)) if last.has_pattern_of(&lower) => tree,
            _ => Tree::of(&lower)?,
        };
        let (lower, tree) = self.known.insert((lower, tree));
        let threshold = THRESHOLDS[usize::from(self.is_careful)];
        let outcome = tree.factor(lower, self.variables, threshold, clock)?;
        Ok(outcome.map(|factors| self.factors = Some(factors)))
    }

    /// Keeps only the order, for another run.
    pub fn rested(self) -> Self {
        Self {
            known: self.known,
            ..Self::default()
        }
    }

    /// Makes later factorizations prefer stable pivots to sparse factors, and says whether that is
    /// new.
    pub fn take_more_care(&mut self) -> bool {
        !std::mem::replace(&mut self.is_careful, true)
    }

    /// dv and dy, unless the factors cannot give them accurately.
    pub fn solve(&self, gradient: &[f64], residuals: &[f64]) -> Option<[Vec<f64>; 2]> {
        let (own, of_extras) = gradient.split_at(self.variables);
        let mut right: Vec<f64> = own.iter().chain(residuals).map(|entry| -entry).collect();
        for ((extra, entry), slope) in self.extras.iter().zip(of_extras) {
            right[self.variables + extra.row] += extra.sign * slope / entry;
        }
        let mut step = self.refined(&right)?;
        let dy = step.split_off(self.variables);
        let of_extra = |((extra, entry), slope): (&(Extra, f64), &f64)| {
            -(slope + extra.sign * dy[extra.row]) / entry
        };
        step.extend(self.extras.iter().zip(of_extras).map(of_extra));
        Some([step, dy])
    }

    fn refined(&self, right: &[f64]) -> Option<Vec<f64>> {
        let ((lower, _), factors) = (self.known.as_ref()?, self.factors.as_ref()?);
        let mut solution = vec![0.0; right.len()];
        let mut left = right.to_vec();
        let mut error = f64::INFINITY;
        for _ in 0..MOST_REFINEMENTS {
            factors.solve(&mut left);
            add_scaled(&mut left, 1.0, &solution);
            let better = left;
            left = minus(right, &lower.symmetric_times(&better));
            let mut terms = lower.symmetric_sums(&better, |entry, it| (entry * it).abs());
            (terms.iter_mut().zip(right)).for_each(|(terms, it)| *terms += it.abs());
            // A row whose terms are all rounding cannot be held to its own size.
            let least = 1e-8 * largest(&terms) + f64::MIN_POSITIVE;
            let shares = left
                .iter()
                .zip(terms)
                .map(|(it, terms)| it.abs() / (terms + least));
            let new = shares.fold(0.0, f64::max);
            if !all_finite(&left) || new >= error {
                break;
            }
            let is_slowing = new > 0.5 * error;
            (solution, error) = (better, new);
            if error <= REFINED || is_slowing {
                break;
            }
        }
        (error <= SOUND).then_some(solution)
    }
}

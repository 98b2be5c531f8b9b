//! A safeguarded Newton method for square systems of equations.
//!
//! A step is shortened until it gains. Where none does, a Levenberg-Marquardt step takes over, and
//! then a nudge. Success needs evidence that the equations hold: a small step alone is none.

use faer::{Mat, MatRef};

use super::linalg::{Lu, product};
use crate::math::{Error, Format};

const MOST_STEPS: usize = 200;
const MOST_HALVINGS: i32 = 60;
const MOST_NUDGES: i32 = 4;
/// A whole step must shrink some measure of the error to this share.
const CONTRACTION: f64 = 0.75;
/// After this many steps only a decrease in the residuals counts as progress, since other gains can
/// go in circles.
const BOLD_STEPS: usize = 40;

pub(crate) enum Wanted {
    Residuals,
    /// Row by row, at the point of the last residuals.
    Jacobian,
}

type Equations<'a, E> = dyn FnMut(Wanted, &[f64], &mut [f64]) -> Result<(), E> + 'a;

/// Starts from `guess`, and tries only numbers of the format `T`.
pub(crate) fn solve<T: Format, E: From<Error>>(
    guess: Vec<f64>,
    equations: &mut Equations<E>,
) -> Result<Vec<f64>, E> {
    let mut search = Search {
        equations,
        rounded: |x| T::widened(T::narrowed(x)),
        epsilon: T::widened(T::epsilon()),
        least_normal: T::widened(T::min_positive_value()),
    };
    search.run(guess)
}

struct Search<'a, E> {
    equations: &'a mut Equations<'a, E>,
    rounded: fn(f64) -> f64,
    epsilon: f64,
    least_normal: f64,
}

struct Iterate {
    u: Vec<f64>,
    residuals: Vec<f64>,
}

enum Outcome {
    Solved(Vec<f64>),
    Moved(Iterate),
    Stuck,
}

/// NaN if any entry is.
fn norm(entries: impl IntoIterator<Item = f64>) -> f64 {
    (entries.into_iter()).fold(
        0.0,
        |norm: f64, it| if it.is_nan() { it } else { norm.hypot(it) },
    )
}

fn length(entries: &[f64]) -> f64 {
    norm(entries.iter().copied())
}

/// -J⁻¹ r.
fn correction(lu: &Lu, residuals: &[f64]) -> Vec<f64> {
    let solution = lu.solve(MatRef::from_column_major_slice(
        residuals,
        residuals.len(),
        1,
    ));
    solution.col(0).iter().map(|entry| -entry).collect()
}

impl<E: From<Error>> Search<'_, E> {
    fn moved(&self, u: &[f64], share: f64, step: &[f64]) -> Vec<f64> {
        let entry = |(u, step): (&f64, &f64)| (self.rounded)(u + share * step);
        u.iter().zip(step).map(entry).collect()
    }

    fn visit(&mut self, u: Vec<f64>) -> Result<Iterate, E> {
        let mut residuals = vec![f64::NAN; u.len()];
        if length(&u).is_finite() {
            (self.equations)(Wanted::Residuals, &u, &mut residuals)?;
        }
        Ok(Iterate { u, residuals })
    }

    fn run(&mut self, guess: Vec<f64>) -> Result<Vec<f64>, E> {
        let n = guess.len();
        let mut at = self.visit(guess)?;
        let first = length(&at.residuals);
        let mut entries = vec![0.0; n * n];
        let (mut reach, mut last_move, mut nudges, mut steps) = (0.0_f64, 0.0, 0, 0);
        while steps < MOST_STEPS && length(&at.residuals).is_finite() {
            reach = reach.max(length(&at.u));
            let is_exact = length(&at.residuals) == 0.0;
            // After a long move, residuals of zero may only have underflowed.
            if is_exact && last_move <= self.epsilon.sqrt() * reach {
                return Ok(at.u);
            }
            (self.equations)(Wanted::Jacobian, &at.u, &mut entries)?;
            let jacobian = MatRef::from_row_major_slice(&entries, n, n);
            let mut outcome = Outcome::Stuck;
            if jacobian.is_all_finite() {
                outcome = self.newton_step(&at, jacobian, steps < BOLD_STEPS)?;
                if matches!(outcome, Outcome::Stuck) && !is_exact {
                    outcome = self.damped_step(&at, jacobian)?;
                }
            }
            let next = match outcome {
                Outcome::Solved(u) => return Ok(u),
                Outcome::Moved(next) => next,
                Outcome::Stuck if nudges == MOST_NUDGES || is_exact => break,
                Outcome::Stuck => {
                    nudges += 1;
                    self.nudged(&at, 1e-4 * 8.0_f64.powi(nudges))?
                }
            };
            last_move = norm(next.u.iter().zip(&at.u).map(|(new, old)| new - old));
            (at, steps) = (next, steps + 1);
        }
        // A multiple root at zero is approached for ever, at a steady rate.
        let is_spent = steps == MOST_STEPS && last_move <= self.epsilon * reach;
        if is_spent && length(&at.residuals) <= self.epsilon * first {
            return Ok(at.u);
        }
        let sizes = at.residuals.iter().map(|it| it.abs());
        let residual = sizes.max_by(f64::total_cmp).unwrap_or(0.0);
        Err(Error::NoRoot { steps, residual }.into())
    }

    fn newton_step(
        &mut self,
        at: &Iterate,
        jacobian: MatRef<f64>,
        is_bold: bool,
    ) -> Result<Outcome, E> {
        let lu = Lu::new(jacobian.to_owned());
        let step = correction(&lu, &at.residuals);
        let size = length(&step);
        let epsilon = self.epsilon;
        if !size.is_finite() {
            return Ok(Outcome::Stuck);
        }
        let is_within = |step: &[f64], share: f64| {
            (step.iter().zip(&at.u)).all(|(step, u)| step.abs() <= share * u.abs())
        };
        if is_within(&step, 2.0 * epsilon) {
            return Ok(Outcome::Solved(self.moved(&at.u, 1.0, &step)));
        }
        // The same error in three measures, since each can be blind to some unknowns.
        let measures = |residuals: &[f64], error: &[f64]| {
            let sizes = at.u.iter().zip(&step).map(|(u, step)| u.abs() + step.abs());
            let shares = error
                .iter()
                .zip(sizes)
                .map(|(it, size)| it / size.max(f64::MIN_POSITIVE));
            [length(residuals), length(error), norm(shares)]
        };
        let before = measures(&at.residuals, &step);
        let is_small = size <= epsilon.sqrt() * length(&at.u).max(1.0);
        // A residual that is about to underflow falls to zero with no root near.
        let is_fading = (at.residuals.iter()).any(|&it| it != 0.0 && it.abs() < self.least_normal);
        for share in (0..=MOST_HALVINGS).map(|halvings| 0.5_f64.powi(halvings)) {
            let next = self.visit(self.moved(&at.u, share, &step))?;
            let error = correction(&lu, &next.residuals);
            let after = measures(&next.residuals, &error);
            let is_quadratic = share == 1.0 && after[1] <= 0.01 * size && !is_fading;
            if is_quadratic
                && size <= epsilon.powf(0.25) * length(&at.u)
                && is_within(&error, epsilon.powf(0.75))
            {
                return Ok(Outcome::Solved(self.moved(&next.u, 1.0, &error)));
            }
            let gains = |it: usize| after[it] < (1.0 - (1.0 - CONTRACTION) * share) * before[it];
            if gains(0) || (is_bold && (gains(1) || (is_small && gains(2)))) {
                return Ok(Outcome::Moved(next));
            }
            if share == 1.0 && is_small && self.is_at_noise(at, &lu, &step)? {
                return Ok(Outcome::Solved(at.u.clone()));
            }
        }
        Ok(Outcome::Stuck)
    }

    /// Whether the equations are linear well past a step that gained nothing. They then cross zero
    /// on the way, and only rounding hides where.
    fn is_at_noise(&mut self, at: &Iterate, lu: &Lu, step: &[f64]) -> Result<bool, E> {
        const BEYOND: f64 = 64.0;
        let far = self.visit(self.moved(&at.u, BEYOND, step))?;
        let back = correction(lu, &far.residuals);
        let misses = back
            .iter()
            .zip(step)
            .map(|(back, step)| back + (BEYOND - 1.0) * step);
        Ok(norm(misses) <= 0.25 * BEYOND * length(step))
    }

    /// A step towards least squares, for a Jacobian that is singular or nearly so.
    fn damped_step(&mut self, at: &Iterate, jacobian: MatRef<f64>) -> Result<Outcome, E> {
        let n = at.u.len();
        let normal = product(jacobian.transpose(), jacobian);
        let residuals = MatRef::from_column_major_slice(&at.residuals, n, 1);
        let gradient = product(jacobian.transpose(), residuals);
        for power in (-10..=6).step_by(2) {
            let damping = normal.norm_max() * 10.0_f64.powi(power);
            let entry = |row, column| normal[(row, column)] + damping * f64::from(row == column);
            let step = correction(
                &Lu::new(Mat::from_fn(n, n, entry)),
                gradient.col_as_slice(0),
            );
            let next = self.visit(self.moved(&at.u, 1.0, &step))?;
            if length(&next.residuals) < 0.999 * length(&at.residuals) {
                return Ok(Outcome::Moved(next));
            }
        }
        Ok(Outcome::Stuck)
    }

    /// A point nearby, where the slopes may be of more use.
    fn nudged(&mut self, at: &Iterate, share: f64) -> Result<Iterate, E> {
        let size = |(index, u): (usize, &f64)| u.abs().max(1.0) * (2.0 + (index as f64).sin());
        let step: Vec<f64> = at.u.iter().enumerate().map(size).collect();
        match self.visit(self.moved(&at.u, share, &step))? {
            ahead if length(&ahead.residuals).is_finite() => Ok(ahead),
            _ => self.visit(self.moved(&at.u, -share, &step)),
        }
    }
}

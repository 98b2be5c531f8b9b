//! A safeguarded Newton method for square systems of equations.
//!
//! A step is shortened until it gains. Where none does, a Levenberg-Marquardt step takes over, and
//! then a nudge. Each unknown is measured against its own size and each equation against its own
//! terms, so units change nothing. Success needs [`evidence`] that the equations hold.

mod evidence;
mod model;

use self::model::Linearization;
use super::linalg::{Orderings, orderings_of};
use crate::ir::linalg::LinearSystem;
use crate::math::{Error, Format};

/// Steps that do not shrink the residuals by [`CONTRACTION`]. Those that do are as many as the format
/// has powers of e, since far up an exponential that is all that each gains.
const MOST_WEAK_STEPS: usize = 200;
const MOST_STEPS: usize = 4000;
const MOST_NUDGES: i32 = 4;
/// A whole step must shrink some measure of the error to this share.
const CONTRACTION: f64 = 0.75;
/// After this many weak steps the measure of the error is held for as many more, since gains by
/// measures that change can go in circles.
const BOLD_STEPS: usize = 40;

pub(crate) enum Wanted {
    Residuals,
    /// The entries of its pattern, at the point of the last residuals.
    Jacobian,
}

type Equations<'a, E> = dyn FnMut(Wanted, &[f64], &mut [f64]) -> Result<(), E> + 'a;

/// Starts from `guess`, and tries only numbers of the format `T`.
pub(crate) fn solve<T: Format, E: From<Error>>(
    guess: Vec<f64>,
    system: &LinearSystem,
    equations: &mut Equations<E>,
) -> Result<Vec<f64>, E> {
    let mut search = Search {
        equations,
        rounded: |x| T::widened(T::narrowed(x)),
        epsilon: T::widened(T::epsilon()),
        least_normal: T::widened(T::min_positive_value()),
        held_terms: None,
    };
    search.run(guess, orderings_of(system))
}

struct Search<'a, E> {
    equations: &'a mut Equations<'a, E>,
    rounded: fn(f64) -> f64,
    epsilon: f64,
    least_normal: f64,
    /// What each residual is measured against, once steps are no longer bold.
    held_terms: Option<Vec<f64>>,
}

struct Iterate {
    u: Vec<f64>,
    residuals: Vec<f64>,
}

impl Iterate {
    fn is_finite(&self) -> bool {
        self.residuals.iter().all(|it| it.is_finite())
    }
}

enum Outcome {
    Solved(Vec<f64>),
    /// By a whole step that shrank the residuals.
    Contracted(Iterate),
    Moved(Iterate),
    Stuck,
}

/// The length of some entries, each over its own unit. It is NaN if any entry is.
fn measure(entries: &[f64], units: &[f64]) -> f64 {
    let shares = entries.iter().zip(units).map(|(it, unit)| it / unit);
    shares.fold(
        0.0,
        |norm: f64, it| if it.is_nan() { it } else { norm.hypot(it) },
    )
}

impl<E: From<Error>> Search<'_, E> {
    fn moved(&self, u: &[f64], share: f64, step: &[f64]) -> Vec<f64> {
        let entry = |(u, step): (&f64, &f64)| (self.rounded)(u + share * step);
        u.iter().zip(step).map(entry).collect()
    }

    fn visit(&mut self, u: Vec<f64>) -> Result<Iterate, E> {
        let mut residuals = vec![f64::NAN; u.len()];
        if u.iter().all(|it| it.is_finite()) {
            (self.equations)(Wanted::Residuals, &u, &mut residuals)?;
        }
        Ok(Iterate { u, residuals })
    }

    fn along(&mut self, at: &Iterate, share: f64, step: &[f64]) -> Result<Iterate, E> {
        self.visit(self.moved(&at.u, share, step))
    }

    /// A guess so far up an exponential that it overflows is drawn toward zero.
    fn start(&mut self, guess: Vec<f64>) -> Result<Iterate, E> {
        let mut at = self.visit(guess)?;
        for _ in 0..64 {
            if !at.residuals.iter().any(|it| it.is_infinite()) {
                break;
            }
            at = self.along(&at, -0.5, &at.u)?;
        }
        Ok(at)
    }

    fn run(&mut self, guess: Vec<f64>, orderings: &Orderings) -> Result<Vec<f64>, E> {
        let mut at = self.start(guess)?;
        let (mut nudges, mut steps, mut weak_steps) = (0, 0, 0);
        while steps < MOST_STEPS && weak_steps < MOST_WEAK_STEPS && at.is_finite() {
            let mut jacobian = vec![0.0; orderings.pattern.indices.len()];
            (self.equations)(Wanted::Jacobian, &at.u, &mut jacobian)?;
            let model = Linearization::new(&at, orderings, jacobian)?;
            if self.holds_to_rounding(&at, &model)? {
                return Ok(self.polished(at, &model));
            }
            let mut outcome = Outcome::Stuck;
            if model.is_finite() {
                outcome = self.newton_step(&at, &model)?;
                if matches!(outcome, Outcome::Stuck) {
                    outcome = self.damped_step(&at, &model)?;
                }
            }
            let is_weak = !matches!(outcome, Outcome::Contracted(_));
            let next = match outcome {
                Outcome::Solved(u) => return Ok(u),
                Outcome::Contracted(next) | Outcome::Moved(next) => next,
                Outcome::Stuck if nudges == MOST_NUDGES => break,
                Outcome::Stuck => {
                    nudges += 1;
                    self.nudged(&at, &model, 1e-4 * 8.0_f64.powi(nudges))?
                }
            };
            weak_steps += usize::from(is_weak);
            if is_weak && weak_steps.is_multiple_of(BOLD_STEPS) {
                self.held_terms = Some(model.terms);
            }
            (at, steps) = (next, steps + 1);
        }
        let sizes = at.residuals.iter().map(|it| it.abs());
        let residual = sizes.max_by(f64::total_cmp).unwrap_or(0.0);
        Err(Error::NoRoot { steps, residual }.into())
    }

    /// The root, after a last step unless that is more than rounding.
    fn polished(&self, at: Iterate, model: &Linearization) -> Vec<f64> {
        let step = model.correction(&at.residuals);
        if is_within(&step, 64.0 * self.epsilon, &at.u) {
            self.moved(&at.u, 1.0, &step)
        } else {
            at.u
        }
    }

    fn newton_step(&mut self, at: &Iterate, model: &Linearization) -> Result<Outcome, E> {
        let step = model.correction(&at.residuals);
        if !step.iter().all(|it| it.is_finite()) || step.iter().all(|&it| it == 0.0) {
            return Ok(Outcome::Stuck);
        }
        let sizes: Vec<f64> = (model.sizes.iter().zip(&step))
            .map(|(size, step)| size + step.abs())
            .collect();
        let terms = self
            .held_terms
            .clone()
            .unwrap_or_else(|| model.terms.clone());
        let mut noise = model.rounding(self.epsilon);
        // What is no more than an equation's noise must not hide the progress of the others.
        let beyond = |residuals: &[f64], noise: &[f64]| -> Vec<f64> {
            let excess = |(it, noise): (&f64, &f64)| it - it.clamp(-noise, *noise);
            residuals.iter().zip(noise).map(excess).collect()
        };
        let mut share = 1.0;
        let mut next = self.along(at, share, &step)?;
        let error = model.correction(&next.residuals);
        // A residual that is about to underflow falls to zero with no root near.
        let is_fading = (at.residuals.iter()).any(|&it| it != 0.0 && it.abs() < self.least_normal);
        if !is_fading
            && is_within(&step, self.epsilon.powf(0.25), &at.u)
            && is_within(&error, self.epsilon.powf(0.75), &at.u)
            && measure(&error, &sizes) <= 0.01 * measure(&step, &sizes)
        {
            return Ok(Outcome::Solved(self.moved(&next.u, 1.0, &error)));
        }
        let mut has_looked_closely = false;
        while next.u != at.u || !has_looked_closely {
            let [before, after] = [at, &next].map(|it| beyond(&it.residuals, &noise));
            let gains =
                |before: f64, after: f64| after < (1.0 - (1.0 - CONTRACTION) * share) * before;
            if gains(measure(&before, &terms), measure(&after, &terms)) {
                return Ok(match share {
                    1.0 => Outcome::Contracted(next),
                    _ => Outcome::Moved(next),
                });
            }
            // Deuflhard's natural test, which does not mind how the equations are combined.
            let distance = |residuals: &[f64]| measure(&model.correction(residuals), &sizes);
            if self.held_terms.is_none() && gains(distance(&before), distance(&after)) {
                return Ok(Outcome::Moved(next));
            }
            if has_looked_closely {
                share *= 0.5;
                next = self.along(at, share, &step)?;
                continue;
            }
            has_looked_closely = true;
            let rough = self.rough_residuals(at, &step, &noise)?;
            if beyond(&at.residuals, &rough).iter().any(|&it| it != 0.0) {
                noise = rough;
            } else if self.is_at_noise(at, model, &step, &sizes)? {
                return Ok(Outcome::Solved(at.u.clone()));
            }
        }
        Ok(Outcome::Stuck)
    }

    /// A step towards least squares, for a Jacobian that is singular or nearly so.
    fn damped_step(&mut self, at: &Iterate, model: &Linearization) -> Result<Outcome, E> {
        let before = measure(&at.residuals, &model.terms);
        for step in model.damped_corrections(&at.residuals) {
            let next = self.along(at, 1.0, &step?)?;
            if measure(&next.residuals, &model.terms) < 0.999 * before {
                return Ok(Outcome::Moved(next));
            }
        }
        Ok(Outcome::Stuck)
    }

    /// A point nearby, where the slopes may be of more use.
    fn nudged(&mut self, at: &Iterate, model: &Linearization, share: f64) -> Result<Iterate, E> {
        let step = irregular(&model.sizes, 0);
        match self.along(at, share, &step)? {
            ahead if ahead.is_finite() => Ok(ahead),
            _ => self.along(at, -share, &step),
        }
    }
}

fn is_within(step: &[f64], share: f64, u: &[f64]) -> bool {
    (step.iter().zip(u)).all(|(step, u)| step.abs() <= share * u.abs())
}

/// One to three times each size, with no pattern.
fn irregular(sizes: &[f64], seed: usize) -> Vec<f64> {
    let entry = |(index, size): (usize, &f64)| size * (2.0 + (((1 + seed) * index) as f64).sin());
    sizes.iter().enumerate().map(entry).collect()
}

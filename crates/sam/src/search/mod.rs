//! Choosing how far to go along a direction.

mod backtracking;
mod parabolic;
pub(crate) mod walk;
mod wolfe;

use crate::linalg::vector::{dot, largest, sum_over};
use crate::problem::evaluator::{Evaluator, Point};
use crate::status::Halt;

/// How a method chooses its step length. Each backs away from values that are not finite.
///
/// ```
/// let method = sam::ConjugateGradient::default().line_search(sam::LineSearch::Parabolic);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LineSearch {
    /// Brackets the minimum, then narrows it by repeated parabolic interpolation of values. It is
    /// exact on a quadratic, and the most expensive.
    Parabolic,
    /// Stops where f has fallen enough and its slope has flattened, by cubic interpolation.
    #[default]
    StrongWolfe,
    /// Shortens the step until f has fallen enough. It never lengthens one.
    Backtracking,
}

/// Armijo's constant: the fraction of the predicted decrease that a step must deliver.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// Enough trials to cross the whole range of `f64`, since long runs of them accelerate.
const MOST_TRIALS: u32 = 60;

impl LineSearch {
    /// Tries the full step first, and says whether the line's trial is now a better point.
    /// `flatness` is the fraction of the first slope that a Wolfe search may leave.
    pub(crate) fn run(self, line: &mut Line, flatness: f64) -> Result<bool, Halt> {
        if line.falls_along_bounds()? {
            return Ok(true);
        }
        match self {
            Self::Parabolic => parabolic::search(line),
            Self::StrongWolfe => wolfe::search(line, flatness),
            Self::Backtracking => backtracking::search(line),
        }
    }
}

/// f along a downhill direction.
pub(crate) struct Line<'a> {
    evaluator: &'a mut dyn Evaluator,
    from: &'a Point,
    direction: &'a [f64],
    trial: &'a mut Point,
    origin: Sample,
    /// The length at which the first variable meets a bound. No search goes further.
    reach: f64,
}

/// A point of a line. Its rise is NaN if it is unusable.
#[derive(Clone, Copy, Debug)]
struct Sample {
    length: f64,
    rise: f64,
    slope: f64,
}

impl<'a> Line<'a> {
    /// `None` unless the direction is finite and leads downhill.
    pub fn new(
        evaluator: &'a mut dyn Evaluator,
        from: &'a Point,
        direction: &'a [f64],
        trial: &'a mut Point,
    ) -> Option<Self> {
        let slope = dot(&from.gradient, direction);
        (slope < 0.0 && slope.is_finite()).then_some(Self {
            reach: evaluator.bounds().reach(&from.x, direction),
            evaluator,
            from,
            direction,
            trial,
            origin: Sample {
                length: 0.0,
                rise: 0.0,
                slope,
            },
        })
    }

    /// Looks beyond the reach, where the path bends along the bounds, so that one step can meet
    /// many of them. Says whether the trial is now a better point.
    fn falls_along_bounds(&mut self) -> Result<bool, Halt> {
        let mut length = 1.0;
        for trial in 0..MOST_TRIALS {
            if length <= self.reach || !self.place(length) {
                break;
            }
            let path = [&self.trial.x[..], &self.from.x, &self.from.gradient];
            let predicted = sum_over(path, |to, from, g| (to - from) * g);
            if predicted < 0.0 {
                self.evaluator.evaluate(self.trial)?;
                if self.evaluator.rise(self.from, self.trial) <= SUFFICIENT_DECREASE * predicted {
                    return Ok(true);
                }
            }
            length /= stride(trial);
        }
        Ok(false)
    }

    /// Moves the trial, and says whether it differs from the origin.
    fn place(&mut self, length: f64) -> bool {
        self.evaluator
            .place(&mut self.trial.x, &self.from.x, length, self.direction)
    }

    /// Evaluates the trial at `length`, or gives `None` if that is too short to move it.
    fn sample(&mut self, length: f64) -> Result<Option<Sample>, Halt> {
        let length = length.min(self.reach);
        if !self.place(length) {
            return Ok(None);
        }
        self.evaluator.evaluate(self.trial)?;
        let rise = self.evaluator.rise(self.from, self.trial);
        Ok(Some(Sample {
            length,
            rise,
            slope: dot(&self.trial.gradient, self.direction),
        }))
    }

    fn falls_enough(&self, sample: Sample) -> bool {
        sample.rise < 0.0 && sample.rise <= SUFFICIENT_DECREASE * sample.length * self.origin.slope
    }

    /// Whether the trial, at this length and rise, has gone as far as a search can follow it.
    fn is_at_end(&self, length: f64, rise: f64) -> bool {
        length >= self.reach
            || rise < -self.evaluator.horizon()
            || largest(&self.trial.x) > self.evaluator.horizon()
    }
}

/// The factor by which to stretch or shrink a step at this trial. It grows, so that a step that is
/// wrong by many orders of magnitude is soon put right.
fn stride(trial: u32) -> f64 {
    4_f64.powi(1 + (trial / 3).min(12) as i32)
}

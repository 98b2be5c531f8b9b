//! The first iterate, and the units in which the method works from there.

use super::phase::{FIRST_BARRIER, Phase, PhaseState, Tools};
use super::scaling::{Slopes, Values};
use super::stage::{Extra, PrimalPoint, Stage, pushed_inside};
use super::units::Survey;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::all_finite;
use crate::status::Halt;

/// The problem is never evaluated on a bound. So it is surveyed this far in from one that is 0, and by
/// this share of one that is not.
const JUST_INSIDE: [f64; 2] = [1e-30, 1e-9];
/// The shares of the usual push from a bound that are tried, until the problem is finite there.
const PUSHES: [f64; 4] = [1.0, 1e-6, 1e-12, 1e-24];

/// A start at which something is not finite.
pub(super) struct BadStart {
    pub x: Vec<f64>,
    pub values: Values,
    pub slopes: Option<Slopes>,
}

/// The unscaled problem at one point.
struct Look {
    x: Vec<f64>,
    values: Values,
    slopes: Slopes,
    hessian: Columns,
    survey: Survey,
}

type Attempt<T> = Result<Result<T, Box<BadStart>>, Halt>;

/// The start, with each variable that is on a bound moved in by a multiple of the least step.
fn just_inside(start: &[f64], bounds: &[[f64; 2]], multiple: f64) -> Vec<f64> {
    let inside = |(&x, &[low, high]): (&f64, &[f64; 2])| {
        let step = (JUST_INSIDE[1] * x.abs()).max(JUST_INSIDE[0] * f64::from(x == 0.0));
        let inward = f64::from(x == low) - f64::from(x == high);
        match inward {
            0.0 => x,
            _ => x + inward * multiple * step.min(0.01 * (high - low)),
        }
    };
    start.iter().zip(bounds).map(inside).collect()
}

impl Tools<'_> {
    fn look(&mut self, x: Vec<f64>) -> Attempt<Look> {
        let problem = &mut self.problem;
        let values = problem.free_values(&x)?;
        let slopes = values
            .are_finite()
            .then(|| problem.slopes(&x))
            .transpose()?;
        let slopes = match slopes {
            Some(slopes) if slopes.are_finite() => slopes,
            slopes => return Ok(Err(Box::new(BadStart { x, values, slopes }))),
        };
        let hessian = problem.hessian(&x, 1.0, &vec![0.0; problem.limits.len()])?;
        let survey = Survey::of(&values, &slopes, &hessian, &problem.limits);
        Ok(Ok(Look {
            x,
            values,
            slopes,
            hessian,
            survey,
        }))
    }

    /// The units that a start suggests, and the look at it if it is on no bound.
    fn survey(&mut self, start: &[f64]) -> Result<(Vec<f64>, Option<Look>), Halt> {
        let bounds = self.problem.bounds.clone();
        let mut look = |multiple: f64| match self.look(just_inside(start, &bounds, multiple)) {
            Ok(look) => Ok(look.ok()),
            // No one asked for a point so near a bound.
            Err(Halt::Failed(_)) if just_inside(start, &bounds, multiple) != start => Ok(None),
            Err(halt) => Err(halt),
        };
        let Some(mut first) = look(1.0)? else {
            return Ok((vec![1.0; start.len()], None));
        };
        let (survey, is_inside) = (&mut first.survey, first.x == start);
        if !is_inside && let Some(second) = look(3.0)? {
            survey.keep_common(&second.survey);
        }
        if survey.lacks_a_size(start) {
            let weight = |distance: &f64| Some(distance.abs().recip()).filter(|it| it.is_finite());
            let weights: Vec<f64> = survey
                .distances
                .iter()
                .map(|it| weight(it).unwrap_or(0.0))
                .collect();
            survey.reaches = vec![0.0; start.len()];
            for (row, at, curvature) in self.problem.hessian(&first.x, 0.0, &weights)?.entries() {
                if row == at {
                    survey.reaches[at] = curvature.abs().sqrt().recip();
                }
            }
        }
        Ok((survey.units(start, &bounds), is_inside.then_some(first)))
    }

    /// Scales the problem afresh, and begins at or near a point in the caller's units.
    pub fn begin(&mut self, start: &[f64]) -> Attempt<Phase> {
        self.problem.forget_scales();
        let bounds = self.problem.bounds.clone();
        let start: Vec<f64> = start
            .iter()
            .zip(&bounds)
            .map(|(x, [low, high])| x.clamp(*low, *high))
            .collect();
        let (units, known) = self.survey(&start)?;
        let pushed = |share: f64| -> Vec<f64> {
            (0..start.len())
                .map(|at| pushed_inside(start[at], bounds[at], share * units[at]))
                .collect()
        };
        let first = pushed(1.0);
        let mut outcome = match known.filter(|it| it.x == first) {
            Some(look) => Ok(look),
            None => self.look(first.clone())?,
        };
        for x in PUSHES.map(pushed) {
            if outcome.is_err() && x != first && all_finite(&x) {
                outcome = self.look(x)?.or(outcome);
            }
        }
        let Look {
            x,
            mut values,
            mut slopes,
            hessian,
            survey,
        } = match outcome {
            Ok(look) => look,
            Err(bad) => return Ok(Err(bad)),
        };
        self.problem.choose_scales(units, &survey);
        self.hessian = hessian;
        let y = vec![0.0; values.constraints.len()];
        let problem = &self.problem;
        problem.scale_values(&mut values);
        problem.scale_slopes(&mut slopes);
        (self.hessian)
            .update(|row, at, it| it * problem.units[row] * problem.units[at] * problem.weight);
        let stage = Stage::of(problem);
        let slack =
            |it: &Extra| pushed_inside(values.constraints[it.row], problem.limits[it.row], 1.0);
        let own = x.iter().zip(&problem.units).map(|(x, unit)| x / unit);
        let v = own.chain(stage.extras.iter().map(slack)).collect();
        let point = PrimalPoint { v, values };
        // A wall that stands for no limit at all would swamp the rest.
        let first = |gap: f64| (1e10 * FIRST_BARRIER / gap).min(1.0);
        let z = stage
            .walls
            .iter()
            .map(|it| first(it.gap(&point.v)))
            .collect();
        Ok(Ok(Phase::new(
            stage,
            PhaseState {
                point,
                slopes,
                y,
                z,
            },
            FIRST_BARRIER,
        )))
    }
}

impl BadStart {
    /// The first number that made it unusable.
    pub fn fault(&self) -> String {
        let first = |entries: &[f64]| {
            let index = entries.iter().position(|entry| !entry.is_finite())?;
            Some((index, entries[index]))
        };
        let (value, constraints) = &self.values.given;
        if let Some((index, x)) = first(&self.x) {
            format!("x[{index}] is {x}")
        } else if !value.is_finite() {
            format!("f is {value}")
        } else if let Some((index, value)) = first(constraints) {
            format!("constraint {index} is {value}")
        } else if let Some((index, slope)) = self.slopes.as_ref().and_then(|it| first(&it.gradient))
        {
            format!("the slope of f in x[{index}] is {slope}")
        } else {
            let mut entries = self.slopes.iter().flat_map(|it| it.jacobian.entries());
            let (row, index, slope) = entries.find(|it| !it.2.is_finite()).unwrap_or_default();
            format!("the slope of constraint {row} in x[{index}] is {slope}")
        }
    }
}

//! The problem as the method sees it: scaled, counted, and with no slopes in its fixed variables.

use std::time::Instant;

use super::problem::ConstrainedProblem;
use super::units::Survey;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{all_finite, largest, or_one, times};
use crate::problem::entries::expect_within;
use crate::status::Halt;
use crate::{Entries, Status};

/// A function that is steeper than this at the start is scaled down to it.
const STEEPEST: f64 = 100.0;
/// One whose value and derivatives are all below this is taken to be in small units.
pub(super) const SMALL: f64 = 1e-3;

/// The lower and the upper limit of each variable, or of each constraint.
pub(super) type Intervals = Vec<[f64; 2]>;

#[derive(Clone, Default)]
pub(super) struct Values {
    pub objective: f64,
    pub constraints: Vec<f64>,
    /// The objective and constraints before they were scaled.
    pub given: (f64, Vec<f64>),
}

#[derive(Clone)]
pub(super) struct Slopes {
    pub gradient: Vec<f64>,
    pub jacobian: Columns,
}

/// The factor for a function with this largest slope at the start, and this `size` of all else there.
fn factor_for(steepness: f64, size: f64) -> f64 {
    match or_one(size.max(steepness)) {
        size @ ..SMALL => size.recip(),
        size if steepness == 0.0 => (STEEPEST / size).min(1.0),
        _ => (STEEPEST / steepness).min(1.0),
    }
}

pub(super) struct Scaled<'a> {
    problem: &'a mut dyn ConstrainedProblem,
    /// The bounds of the variables and the limits of the constraints, scaled and as they were given.
    pub bounds: Intervals,
    pub limits: Intervals,
    pub given_bounds: Intervals,
    pub given_limits: Intervals,
    /// What each variable is divided by. They are powers of two, so no digit is lost.
    pub units: Vec<f64>,
    /// What f and each constraint are multiplied by.
    pub weight: f64,
    pub factors: Vec<f64>,
    /// The weight before f shrank, if it has.
    pub first_weight: f64,
    pub evaluations: u64,
    pub most_evaluations: u64,
    pub deadline: Option<Instant>,
    entries: Entries,
    /// With its point and weights. A step from a point that has been examined asks for the same.
    last_hessian: Option<(Vec<f64>, Columns)>,
}

impl<'a> Scaled<'a> {
    /// Wraps a problem, with no scaling yet and no budget.
    pub fn new(
        problem: &'a mut dyn ConstrainedProblem,
        bounds: Intervals,
        limits: Intervals,
    ) -> Self {
        Self {
            problem,
            units: vec![1.0; bounds.len()],
            weight: 1.0,
            first_weight: 1.0,
            factors: vec![1.0; limits.len()],
            given_bounds: bounds.clone(),
            bounds,
            given_limits: limits.clone(),
            limits,
            evaluations: 0,
            most_evaluations: u64::MAX,
            deadline: None,
            entries: Vec::new(),
            last_hessian: None,
        }
    }

    pub fn is_fixed(&self, variable: usize) -> bool {
        self.bounds[variable][0] == self.bounds[variable][1]
    }

    /// A point in the caller's units.
    pub fn given(&self, x: &[f64]) -> Vec<f64> {
        times(x, &self.units)
    }

    /// Slopes of f in the caller's units.
    pub fn given_slopes(&self, slopes: &[f64]) -> Vec<f64> {
        (slopes.iter().zip(&self.units))
            .map(|(slope, unit)| slope / self.weight / unit)
            .collect()
    }

    pub fn explain_non_finite(&mut self, x: &[f64]) -> Option<String> {
        self.problem.explain_non_finite(x)
    }

    pub fn forget_scales(&mut self) {
        self.set_scales(
            vec![1.0; self.units.len()],
            1.0,
            vec![1.0; self.factors.len()],
        );
    }

    pub fn set_scales(&mut self, units: Vec<f64>, weight: f64, factors: Vec<f64>) {
        let bounds = self.given_bounds.iter().zip(&units);
        self.bounds = bounds
            .map(|(bounds, unit)| bounds.map(|it| it / unit))
            .collect();
        let limits = self.given_limits.iter().zip(&factors);
        self.limits = limits
            .map(|(limits, factor)| limits.map(|it| it * factor))
            .collect();
        (self.units, self.factors) = (units, factors);
        (self.weight, self.first_weight) = (weight, weight);
    }

    /// Takes these units for the variables, and chooses the functions' factors to suit.
    pub fn choose_scales(&mut self, units: Vec<f64>, survey: &Survey) {
        let curvature = largest(&times(&times(&survey.curvatures, &units), &units));
        let steepness = largest(&times(&survey.slopes.gradient, &units)).max(1e-6 * curvature);
        let weight = factor_for(steepness, curvature.max(survey.value.abs()));
        let mut steepness = vec![0.0_f64; self.limits.len()];
        for (row, at, slope) in survey.slopes.jacobian.entries() {
            steepness[row] = (slope * units[at]).abs().max(steepness[row]);
        }
        let rows = steepness.iter().zip(&survey.distances);
        self.set_scales(
            units,
            weight,
            rows.map(|(&slope, it)| factor_for(slope, it.abs()))
                .collect(),
        );
    }

    pub fn scale_values(&self, values: &mut Values) {
        values.objective = values.given.0 * self.weight;
        values.constraints = times(&values.given.1, &self.factors);
    }

    pub fn scale_slopes(&self, slopes: &mut Slopes) {
        (slopes.gradient.iter_mut().zip(&self.units))
            .for_each(|(it, unit)| *it = *it * unit * self.weight);
        (slopes.jacobian).update(|row, at, entry| entry * self.units[at] * self.factors[row]);
    }

    pub fn check_clock(&self) -> Result<(), Halt> {
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => {
                Err(Halt::Finished(Status::OutOfBudget))
            }
            _ => Ok(()),
        }
    }

    pub fn check_budget(&self) -> Result<(), Halt> {
        if self.evaluations < self.most_evaluations {
            self.check_clock()
        } else {
            Err(Halt::Finished(Status::OutOfBudget))
        }
    }

    /// The objective and constraints at `x`. They are NaN if `x` is not finite.
    pub fn values(&mut self, x: &[f64]) -> Result<Values, Halt> {
        self.check_budget()?;
        self.free_values(x)
    }

    /// As [`values`](Self::values) whatever the budget, since without a start there would be
    /// nothing to return.
    pub fn free_values(&mut self, x: &[f64]) -> Result<Values, Halt> {
        let (x, mut given) = (self.given(x), (f64::NAN, vec![f64::NAN; self.limits.len()]));
        if all_finite(&x) {
            self.evaluations += 1;
            given.1.fill(0.0);
            given.0 = self.problem.values_into(&x, &mut given.1)?;
        }
        let mut values = Values {
            given,
            ..Values::default()
        };
        self.scale_values(&mut values);
        Ok(values)
    }

    /// The gradient and Jacobian, with the fixed variables' entries too.
    pub fn all_slopes(&mut self, x: &[f64]) -> Result<Slopes, Halt> {
        let mut gradient = vec![0.0; x.len()];
        let shape = [self.limits.len(), x.len()];
        self.entries.clear();
        let x = &self.given(x);
        self.problem
            .gradient_and_jacobian_into(x, &mut gradient, &mut self.entries)?;
        expect_within("Jacobian", &self.entries, shape)?;
        let jacobian = Columns::of_entries(shape, self.entries.iter().copied());
        let mut slopes = Slopes { gradient, jacobian };
        self.scale_slopes(&mut slopes);
        Ok(slopes)
    }

    /// A fixed variable needs no slope, so it may lack one.
    pub fn slopes(&mut self, x: &[f64]) -> Result<Slopes, Halt> {
        let mut slopes = self.all_slopes(x)?;
        for index in (0..x.len()).filter(|&index| self.is_fixed(index)) {
            let span = slopes.jacobian.span(index);
            slopes.gradient[index] = 0.0;
            slopes.jacobian.values[span].fill(0.0);
        }
        Ok(slopes)
    }

    /// The lower triangle for `weight` f + y·c. An entry that is not finite is left at zero, which
    /// costs steps and no more.
    pub fn hessian(&mut self, x: &[f64], weight: f64, y: &[f64]) -> Result<Columns, Halt> {
        let (x, weight) = (&self.given(x), weight * self.weight);
        let multipliers = times(y, &self.factors);
        let question = [x, &[weight][..], &multipliers].concat();
        let mut hessian = match self.last_hessian.take() {
            Some((last, hessian)) if last == question => hessian,
            _ => {
                self.entries.clear();
                (self.problem).hessian_into(x, weight, &multipliers, &mut self.entries)?;
                expect_within("Hessian", &self.entries, [x.len(); 2])?;
                let lower = self.entries.iter().copied().filter(|it| it.0 >= it.1);
                Columns::of_entries([x.len(); 2], lower)
            }
        };
        self.last_hessian = Some((question, hessian.clone()));
        hessian.update(|row, column, entry| {
            let counts = entry.is_finite() && !self.is_fixed(row) && !self.is_fixed(column);
            if counts {
                entry * self.units[row] * self.units[column]
            } else {
                0.0
            }
        });
        Ok(hessian)
    }
}

impl Values {
    pub fn are_finite(&self) -> bool {
        self.objective.is_finite() && all_finite(&self.constraints)
    }
}

impl Slopes {
    pub fn are_finite(&self) -> bool {
        all_finite(&self.gradient) && all_finite(&self.jacobian.values)
    }
}

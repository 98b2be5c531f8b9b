//! The problem as the method sees it: scaled, counted, and with no slopes in its fixed variables.

use std::time::Instant;

use super::problem::ConstrainedProblem;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{all_finite, largest, or_one, scale, times};
use crate::problem::entries::expect_within;
use crate::status::Halt;
use crate::{Entries, Status};

/// A function that is steeper than this at the start is scaled down to it.
const STEEPEST: f64 = 100.0;
/// One whose value and derivatives are all below this is taken to be in small units.
const SMALL: f64 = 1e-3;

/// The lower and the upper limit of each variable, or of each constraint.
pub(super) type Intervals = Vec<[f64; 2]>;

#[derive(Clone)]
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

/// How one function is scaled.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub factor: f64,
    /// What tolerances are relative to, once scaled.
    pub unit: f64,
}

impl Scale {
    const NONE: Self = Self {
        factor: 1.0,
        unit: 1.0,
    };

    /// The scale of a function with this largest slope at the start, and this `size` of all else
    /// there.
    fn of(steepness: f64, size: f64) -> Self {
        match or_one(size.max(steepness)) {
            size @ ..SMALL => Self {
                factor: size.recip(),
                unit: 1.0,
            },
            _ => {
                let factor = (STEEPEST / steepness).clamp(1e-8, 1.0);
                Self {
                    factor,
                    unit: factor,
                }
            }
        }
    }
}

pub(super) struct Scaled<'a> {
    problem: &'a mut dyn ConstrainedProblem,
    pub bounds: Intervals,
    /// The limits of the constraints, scaled and as they were given.
    pub limits: Intervals,
    pub given_limits: Intervals,
    pub objective: Scale,
    pub scales: Vec<Scale>,
    pub evaluations: u64,
    pub most_evaluations: u64,
    pub deadline: Option<Instant>,
    entries: Entries,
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
            bounds,
            objective: Scale::NONE,
            scales: vec![Scale::NONE; limits.len()],
            given_limits: limits.clone(),
            limits,
            evaluations: 0,
            most_evaluations: u64::MAX,
            deadline: None,
            entries: Vec::new(),
        }
    }

    pub fn is_fixed(&self, variable: usize) -> bool {
        self.bounds[variable][0] == self.bounds[variable][1]
    }

    /// Whether the objective has turned out to be in no small units, but only flat at the start.
    pub fn is_outgrown(&self, values: &Values) -> bool {
        self.objective.factor > 1.0 && values.objective.abs() > SMALL.recip()
    }

    pub fn forget_scales(&mut self) {
        self.objective = Scale::NONE;
        self.scales.fill(Scale::NONE);
        self.limits.clone_from(&self.given_limits);
    }

    /// Chooses the scales from what is known at the start, and applies them to it.
    pub fn choose_scales(&mut self, values: &mut Values, slopes: &mut Slopes, hessian: &Columns) {
        let size = values.objective.abs().max(largest(&hessian.values));
        self.objective = Scale::of(largest(&slopes.gradient), size);
        let mut steepness = vec![0.0_f64; self.limits.len()];
        (slopes.jacobian.entries())
            .for_each(|(row, _, it)| steepness[row] = it.abs().max(steepness[row]));
        for (row, limits) in self.limits.iter_mut().enumerate() {
            let finite = limits.iter().filter(|it| it.is_finite());
            let size = finite.fold(values.constraints[row].abs(), |size, it| it.abs().max(size));
            self.scales[row] = Scale::of(steepness[row], size);
            scale(limits, self.scales[row].factor);
        }
        self.scale_values(values);
        self.scale_slopes(slopes);
    }

    fn scale_values(&self, values: &mut Values) {
        values.given = (values.objective, values.constraints.clone());
        values.objective *= self.objective.factor;
        (values.constraints.iter_mut().zip(&self.scales))
            .for_each(|(value, it)| *value *= it.factor);
    }

    fn scale_slopes(&self, slopes: &mut Slopes) {
        scale(&mut slopes.gradient, self.objective.factor);
        (slopes.jacobian).update(|row, _, entry| entry * self.scales[row].factor);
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
        let mut values = Values {
            objective: f64::NAN,
            constraints: vec![f64::NAN; self.limits.len()],
            given: Default::default(),
        };
        if all_finite(x) {
            self.evaluations += 1;
            values.constraints.fill(0.0);
            values.objective = self.problem.values_into(x, &mut values.constraints)?;
        }
        self.scale_values(&mut values);
        Ok(values)
    }

    /// The gradient and Jacobian, with the fixed variables' entries too.
    pub fn all_slopes(&mut self, x: &[f64]) -> Result<Slopes, Halt> {
        let mut gradient = vec![0.0; x.len()];
        let shape = [self.limits.len(), x.len()];
        self.entries.clear();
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
        let factors: Vec<f64> = self.scales.iter().map(|it| it.factor).collect();
        let weight = weight * self.objective.factor;
        let multipliers = times(y, &factors);
        self.entries.clear();
        (self.problem).hessian_into(x, weight, &multipliers, &mut self.entries)?;
        expect_within("Hessian", &self.entries, [x.len(); 2])?;
        let lower = self.entries.iter().copied().filter(|it| it.0 >= it.1);
        let mut hessian = Columns::of_entries([x.len(); 2], lower);
        hessian.update(|row, column, entry| {
            let counts = entry.is_finite() && !self.is_fixed(row) && !self.is_fixed(column);
            if counts { entry } else { 0.0 }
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

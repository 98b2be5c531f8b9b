//! The conditions of Karush, Kuhn and Tucker, as [`InteriorPoint::tolerance`] states them.
//!
//! They are judged from what the result will hold, and not from the method's slacks or its scaling.
//!
//! [`InteriorPoint::tolerance`]: crate::InteriorPoint::tolerance

use super::phase::Phase;
use super::scaling::Scaled;
use crate::linalg::sparse::Columns;

/// What is within this share of the terms that make it up is rounding.
const ROUNDING: f64 = 64.0 * f64::EPSILON;

pub(super) struct Conditions<'a, 'p> {
    pub problem: &'a Scaled<'p>,
    /// The Hessian of the Lagrangian, at this point or the last.
    pub hessian: &'a Columns,
    pub phase: &'a Phase,
    pub tolerance: f64,
}

/// How far a value is outside its limits.
pub(super) fn excess(value: f64, [low, high]: [f64; 2]) -> f64 {
    if value.is_nan() {
        value
    } else {
        (low - value).max(value - high).max(0.0)
    }
}

impl Phase {
    /// The multipliers of the constraints and of the bounds. Each is positive at an upper limit.
    pub fn multipliers(&self) -> [Vec<f64>; 2] {
        let (stage, state) = (&self.stage, &self.state);
        let mut of_walls = vec![0.0; state.point.v.len()];
        (stage.walls.iter().zip(&state.z)).for_each(|(it, z)| of_walls[it.variable] -= it.sign * z);
        let mut of_constraints = state.y.clone();
        for (extra, multiplier) in stage.extras.iter().zip(of_walls.split_off(stage.variables)) {
            of_constraints[extra.row] = multiplier;
        }
        [of_constraints, of_walls]
    }
}

impl Conditions<'_, '_> {
    /// How far from its limit each constraint counts as on it, given this share of its terms.
    fn margins(&self, share: f64) -> Vec<f64> {
        let state = &self.phase.state;
        let x = self.phase.x();
        let mut terms: Vec<f64> = state
            .point
            .values
            .constraints
            .iter()
            .map(|it| it.abs())
            .collect();
        (state.slopes.jacobian.entries())
            .for_each(|(row, at, it)| terms[row] += (it * x[at]).abs());
        let pairs = terms.iter().zip(&self.problem.scales);
        (pairs.map(|(terms, scale)| 2.0 * self.tolerance * scale.unit + share * terms)).collect()
    }

    pub fn is_feasible(&self) -> bool {
        self.is_within(ROUNDING)
    }

    pub fn is_nearly_feasible(&self) -> bool {
        self.is_within(self.tolerance.sqrt())
    }

    fn is_within(&self, share: f64) -> bool {
        let values = self.phase.state.point.values.constraints.iter();
        let excesses = values
            .zip(&self.problem.limits)
            .map(|(&it, &limits)| excess(it, limits));
        excesses
            .zip(self.margins(share))
            .all(|(excess, margin)| excess <= margin)
    }

    pub fn is_stationary(&self) -> bool {
        let slopes = &self.phase.state.slopes;
        let x = self.phase.x();
        let [of_constraints, of_bounds] = self.phase.multipliers();
        let blurs = (self.hessian).symmetric_sums(x, |entry, x| (entry * x).abs());
        (0..x.len()).all(|index| {
            let forces = (slopes.jacobian.column(index)).map(|(row, it)| it * of_constraints[row]);
            let slope = slopes.gradient[index];
            let size = x[index].abs().max(1.0);
            let left = slope + of_bounds[index] + forces.clone().sum::<f64>();
            let allowed = self.tolerance * (self.problem.objective.unit / size).max(slope.abs());
            left.abs() <= allowed + ROUNDING * (blurs[index] + forces.map(f64::abs).sum::<f64>())
        })
    }

    pub fn is_complementary(&self) -> bool {
        let problem = self.problem;
        let point = &self.phase.state.point;
        let holds = |value: f64, limits: [f64; 2], multiplier: f64, margin: f64| {
            let distance = (value - limits[usize::from(multiplier > 0.0)]).abs();
            multiplier == 0.0
                || distance <= margin
                || distance * multiplier.abs() <= self.tolerance * problem.objective.unit
        };
        let [of_constraints, of_bounds] = self.phase.multipliers();
        let margins = self.margins(ROUNDING);
        let values = &point.values.constraints;
        let x = self.phase.x();
        (0..values.len()).all(|it| {
            holds(
                values[it],
                problem.limits[it],
                of_constraints[it],
                margins[it],
            )
        }) && (0..x.len()).all(|it| {
            holds(
                x[it],
                problem.bounds[it],
                of_bounds[it],
                ROUNDING * x[it].abs(),
            )
        })
    }
}

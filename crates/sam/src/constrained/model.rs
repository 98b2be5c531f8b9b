//! A quadratic model of f within the constraints, at a point that roughly meets the conditions for a minimum.
//!
//! Newton's equations with no barrier say how far f could still fall, and their inertia whether it curves
//! downward.

use super::inertia::solve_at;
use super::kkt::{KktBlocks, Shifts};
use super::phase::{Phase, Tools};
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{dot, largest, or_one, scale, scattered, times};
use crate::status::Halt;

/// The shares of its own size by which the Hessian's diagonal is raised, until the inertia is right.
const LIFTS: [f64; 11] = [
    0.0, 1e-13, 1e-10, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 2.0,
];
/// Up to this one, a lift only makes up for rounding.
const ROUNDING_LIFT: f64 = 1e-10;
/// Steps of inverse iteration toward the least curvature: to find a downward one, and otherwise.
const INVERSE_STEPS: [usize; 2] = [30, 3];

/// The tools hold its factors.
pub(super) struct LocalModel {
    pub step: Vec<f64>,
    pub fall: f64,
    lift: f64,
    /// The size of each row of the Hessian, in the units of its diagonal entry.
    sizes: Vec<f64>,
}

impl LocalModel {
    pub fn is_convex(&self) -> bool {
        self.lift <= ROUNDING_LIFT
    }
}

/// With these on its diagonal the Hessian is dominated by it, whatever the units. A variable with no
/// curvature gets a little, for its size.
fn row_sizes(hessian: &Columns, v: &[f64]) -> Vec<f64> {
    let (mut own, mut sizes) = (vec![0.0; v.len()], vec![0.0; v.len()]);
    (hessian.entries().filter(|it| it.0 == it.1)).for_each(|(at, _, it)| own[at] = it.abs().sqrt());
    for (row, column, entry) in hessian.entries() {
        let ratio = or_one(own[row] / own[column]);
        sizes[row] += entry.abs() * ratio;
        sizes[column] += entry.abs() / ratio * f64::from(row != column);
    }
    for (size, v) in sizes.iter_mut().zip(v).filter(|it| *it.0 == 0.0) {
        *size = 1e-3 / v.abs().max(1.0).powi(2);
    }
    sizes
}

impl Phase {
    /// `None` if Newton's equations cannot be solved.
    pub fn model(&self, tools: &mut Tools) -> Result<Option<LocalModel>, Halt> {
        let (stage, state, v) = (&self.stage, &self.state, &self.state.point.v);
        tools.hessian = tools.problem.hessian(self.x(), 1.0, &state.y)?;
        let (hessian, walls) = (&tools.hessian, stage.diagonal(v, &state.z, self.barrier));
        let sizes = row_sizes(hessian, v);
        let mut gradient = stage.gradient(v, &state.slopes, 0.0, |_| 0.0);
        stage.add_forces(&mut gradient, &state.slopes, &state.y);
        let sides = [&gradient[..], &vec![0.0; state.y.len()]];
        for lift in LIFTS {
            let diagonal: Vec<f64> = walls
                .iter()
                .zip(&sizes)
                .map(|(wall, size)| wall + lift * size)
                .collect();
            let system = KktBlocks {
                hessian,
                diagonal: &diagonal,
                jacobian: &state.slopes.jacobian,
                extras: &stage.extras,
            };
            let (shifts, range) = (&mut Shifts::default(), self.constraint_shifts());
            let clock = &mut || tools.problem.check_clock();
            if let Some([step, _]) = solve_at(&mut tools.kkt, system, shifts, sides, range, clock)?
            {
                // The barrier shortens the step, so f is followed along it as far as the walls allow.
                let own = &step[..stage.variables];
                let bend = dot(own, &hessian.symmetric_times(own));
                let slope = (bend + dot(&step, &times(&step, &diagonal))).abs();
                let length = (slope / bend.abs())
                    .min(self.clearance(&step).max(1.0))
                    .min(1e6);
                let mut fall = length * (slope - 0.5 * length * bend.abs());
                // A large lift hides part of the fall.
                if lift > ROUNDING_LIFT && fall > 0.0 {
                    fall = fall.max(self.duality_gap());
                }
                return Ok(Some(LocalModel {
                    step,
                    fall,
                    lift,
                    sizes,
                }));
            }
        }
        Ok(None)
    }

    /// The multiple of a step at which it meets a wall.
    pub fn clearance(&self, step: &[f64]) -> f64 {
        let closing = self
            .stage
            .walls
            .iter()
            .filter(|it| it.sign * step[it.variable] < 0.0);
        let lengths = closing.map(|it| it.gap(&self.state.point.v) / step[it.variable].abs());
        lengths.fold(f64::INFINITY, f64::min)
    }

    /// A direction along the constraints, by inverse iteration, that moves some variable by its size.
    pub fn least_curved(&self, tools: &Tools, model: &LocalModel) -> Option<Vec<f64>> {
        let (v, is_convex) = (&self.state.point.v, model.is_convex());
        let mut weights: Vec<f64> = match is_convex {
            true => v.iter().map(|it| it.abs().max(1.0).powi(-2)).collect(),
            false => model.sizes.clone(),
        };
        self.stage.fixed.iter().for_each(|&at| weights[at] = 0.0);
        let mut line: Vec<f64> = scattered(0).take(v.len()).collect();
        for _ in 0..INVERSE_STEPS[usize::from(is_convex)] {
            let right = times(&line, &weights);
            [line, _] = tools.kkt.solve(&right, &vec![0.0; self.state.y.len()])?;
            let shares = line
                .iter()
                .zip(self.x())
                .map(|(it, x)| it.abs() / x.abs().max(1.0));
            let most = shares.fold(0.0, f64::max);
            // Where the constraints leave no freedom, all that comes back is rounding.
            (most > 1e-10 * largest(&right) / largest(&model.sizes).max(1.0))
                .then(|| scale(&mut line, most.recip()))?;
        }
        Some(line)
    }
}

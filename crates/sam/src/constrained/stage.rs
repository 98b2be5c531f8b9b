//! A problem with only equalities and bounds.
//!
//! Its variables v are x and then some *extras*, each of which enters one equality linearly. An
//! inequality gets its slack as an extra, and the search for a feasible point adds two more to each row.

use super::scaling::{Scaled, Slopes, Values};
use crate::linalg::vector::add_scaled;

/// How far a start is pushed from a bound, as a share of its size and of the room between two.
const PUSH: f64 = 0.01;
/// The barrier of a lone bound gets this much slope, or it would drive a flat variable away for ever.
const DAMPING: f64 = 1e-5;

/// Beyond this size, a variable or the objective has run off to infinity.
pub(super) const HORIZON: f64 = 1e20;

#[derive(Clone)]
pub(super) struct PrimalPoint {
    pub v: Vec<f64>,
    pub values: Values,
}

/// A slack or elastic variable, which adds `sign` times its value to a row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extra {
    pub row: usize,
    pub sign: f64,
}

/// One bound of one variable.
#[derive(Clone, Copy)]
pub(super) struct Wall {
    pub variable: usize,
    pub limit: f64,
    /// 1 for a lower bound, and -1 for an upper.
    pub sign: f64,
    pub is_alone: bool,
}

impl Wall {
    #[inline]
    pub fn gap(&self, v: &[f64]) -> f64 {
        self.sign * (v[self.variable] - self.limit)
    }

    /// The least gap that survives rounding.
    #[inline]
    pub fn least_gap(&self) -> f64 {
        (f64::EPSILON * self.limit.abs()).max(1e-100)
    }

    fn damping(&self) -> f64 {
        if self.is_alone { DAMPING } else { 0.0 }
    }
}

/// The objective of the search for a feasible point: `penalty` times each extra past the anchor's,
/// and √μ times a pull towards the anchor.
#[derive(Clone)]
pub(super) struct Anchor {
    pub v: Vec<f64>,
    pub penalty: f64,
}

impl Anchor {
    fn stiffness(&self, variable: usize, barrier: f64) -> f64 {
        barrier.sqrt() / self.v[variable].powi(2).max(1.0)
    }
}

#[derive(Clone)]
pub(super) struct Stage {
    /// The length of x.
    pub variables: usize,
    pub fixed: Vec<usize>,
    pub extras: Vec<Extra>,
    /// What each row must equal.
    pub targets: Vec<f64>,
    /// What [`relax`](Self::relax) has added to that.
    pub relaxations: Vec<f64>,
    pub walls: Vec<Wall>,
    pub anchor: Option<Anchor>,
}

/// The nearest number that is well within the limits.
pub(super) fn pushed_inside(value: f64, [low, high]: [f64; 2], unit: f64) -> f64 {
    let inside = |limit: f64, sign: f64| {
        if limit.is_finite() {
            limit + sign * PUSH * limit.abs().max(unit).min(high - low)
        } else {
            limit
        }
    };
    value.clamp(inside(low, 1.0), inside(high, -1.0))
}

impl Stage {
    /// The problem itself, with a slack for each inequality.
    pub fn of(problem: &Scaled) -> Self {
        let variables = problem.bounds.len();
        let mut stage = Self {
            variables,
            fixed: (0..variables).filter(|&it| problem.is_fixed(it)).collect(),
            extras: Vec::new(),
            targets: Vec::new(),
            relaxations: vec![0.0; problem.limits.len()],
            walls: Vec::new(),
            anchor: None,
        };
        for variable in (0..variables).filter(|&it| !problem.is_fixed(it)) {
            stage.enclose(variable, problem.bounds[variable]);
        }
        for (row, &[low, high]) in problem.limits.iter().enumerate() {
            stage.targets.push(if low == high { low } else { 0.0 });
            if low != high {
                let limits = match [low, high] {
                    // A slack needs some curvature, so walls stand at the edge of what counts as finite.
                    [f64::NEG_INFINITY, f64::INFINITY] => [-HORIZON, HORIZON],
                    limits => limits,
                };
                stage.enclose(variables + stage.extras.len(), limits);
                stage.extras.push(Extra { row, sign: -1.0 });
            }
        }
        stage
    }

    pub fn enclose(&mut self, variable: usize, [low, high]: [f64; 2]) {
        let is_alone = low.is_finite() != high.is_finite();
        let finite = [(low, 1.0), (high, -1.0)]
            .into_iter()
            .filter(|it| it.0.is_finite());
        self.walls.extend(finite.map(|(limit, sign)| Wall {
            variable,
            limit,
            sign,
            is_alone,
        }));
    }

    /// Gives the feasible set an inside, even where equalities pin variables to their bounds.
    ///
    /// Without one the multipliers grow without end. Moving each wall out by `distance` would do, but f
    /// may not be evaluated there. So the equalities move in by as much.
    pub fn relax(&mut self, v: &[f64], slopes: &Slopes, distance: f64) {
        let (mut inward, mut nearest) = (vec![0.0; v.len()], vec![f64::INFINITY; v.len()]);
        for wall in &self.walls {
            let (at, gap) = (wall.variable, wall.gap(v));
            if gap < nearest[at] {
                // Only a wall that is within reach can pin a variable.
                let size = wall.limit.abs().max(1.0).min(gap + nearest[at]);
                nearest[at] = gap;
                inward[at] = wall.sign * distance * (size - gap).max(0.0);
            }
        }
        self.relaxations = slopes.jacobian.times(&inward);
        for (extra, shift) in self.extras.iter().zip(&inward[self.variables..]) {
            self.relaxations[extra.row] += extra.sign * shift;
        }
    }

    /// How far the barrier can hold f above its minimum, for each unit of μ.
    pub fn barrier_weight(&self, v: &[f64]) -> f64 {
        self.walls
            .iter()
            .map(|it| 1.0 + it.damping() * it.gap(v))
            .sum()
    }

    /// The residual of each equality.
    pub fn residuals(&self, point: &PrimalPoint) -> Vec<f64> {
        let mut residuals = point.values.constraints.clone();
        add_scaled(&mut residuals, -1.0, &self.targets);
        for (extra, value) in self.extras.iter().zip(&point.v[self.variables..]) {
            residuals[extra.row] += extra.sign * value;
        }
        add_scaled(&mut residuals, -1.0, &self.relaxations);
        residuals
    }

    /// θ, the sum of their sizes.
    pub fn violation(&self, point: &PrimalPoint) -> f64 {
        self.residuals(point).iter().map(|it| it.abs()).sum()
    }

    /// φ, the objective with a barrier of this weight at each wall.
    pub fn merit(&self, point: &PrimalPoint, barrier: f64) -> f64 {
        let of_wall = |wall: &Wall| wall.damping() * wall.gap(&point.v) - wall.gap(&point.v).ln();
        let objective = self
            .anchor
            .as_ref()
            .map_or(point.values.objective, |anchor| {
                let (own, misses) = point.v.split_at(anchor.v.len());
                let pull = |it: usize| {
                    0.5 * anchor.stiffness(it, barrier) * (own[it] - anchor.v[it]).powi(2)
                };
                anchor.penalty * misses.iter().sum::<f64>() + (0..own.len()).map(pull).sum::<f64>()
            });
        objective + barrier * self.walls.iter().map(of_wall).sum::<f64>()
    }

    /// The gradient of φ, with `pressure(index)` in place of each barrier's own μ / gap.
    pub fn gradient(
        &self,
        v: &[f64],
        slopes: &Slopes,
        barrier: f64,
        pressure: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let slope = |index: usize| match &self.anchor {
            None => slopes.gradient.get(index).copied().unwrap_or(0.0),
            Some(anchor) if index >= anchor.v.len() => anchor.penalty,
            Some(anchor) => anchor.stiffness(index, barrier) * (v[index] - anchor.v[index]),
        };
        let mut gradient: Vec<f64> = (0..v.len()).map(slope).collect();
        for (index, wall) in self.walls.iter().enumerate() {
            gradient[wall.variable] += wall.sign * (barrier * wall.damping() - pressure(index));
        }
        gradient
    }

    /// Adds what the equalities give to the gradient of the Lagrangian.
    pub fn add_forces(&self, gradient: &mut [f64], slopes: &Slopes, y: &[f64]) {
        add_scaled(gradient, 1.0, &slopes.jacobian.transposed_times(y));
        for (entry, extra) in gradient[self.variables..].iter_mut().zip(&self.extras) {
            *entry += extra.sign * y[extra.row];
        }
    }

    /// What the anchor and the walls, with their multipliers z, add to the diagonal of the Hessian.
    pub fn diagonal(&self, v: &[f64], z: &[f64], barrier: f64) -> Vec<f64> {
        let mut diagonal = vec![0.0; v.len()];
        if let Some(anchor) = &self.anchor {
            (0..anchor.v.len()).for_each(|it| diagonal[it] = anchor.stiffness(it, barrier));
        }
        (self.walls.iter().zip(z)).for_each(|(wall, z)| diagonal[wall.variable] += z / wall.gap(v));
        self.fixed.iter().for_each(|&it| diagonal[it] = 1.0);
        diagonal
    }

    /// `from + length * step`, kept off the walls that rounding would put it on.
    pub fn moved(&self, from: &[f64], length: f64, step: &[f64]) -> Vec<f64> {
        let mut v = from.to_vec();
        add_scaled(&mut v, length, step);
        for wall in &self.walls {
            if wall.gap(&v) < wall.least_gap() {
                v[wall.variable] = wall.limit + wall.sign * wall.least_gap().min(wall.gap(from));
            }
        }
        v
    }
}

//! The conditions for a minimum, as [`InteriorPoint::tolerance`] states them. Nothing here moves or evaluates.
//!
//! The *rough* conditions are in the method's own units, and only say when to take a closer look. The
//! verdict rests on the others, which measure each constraint and f against its own terms.
//!
//! [`InteriorPoint::tolerance`]: crate::InteriorPoint::tolerance

use super::phase::Phase;
use super::scaling::Scaled;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{dot, sum_over};

/// What is within this share of the terms that make it up is rounding.
const ROUNDING: f64 = 64.0 * f64::EPSILON;
/// A variable that heads for zero has no size of its own. Within this share of its unit it has arrived.
const VANISHED: f64 = 1e-15;
/// No tolerance asks for a step below this share of x, which a degenerate minimum is slow to give.
const SHORT_STEP: f64 = 1e-9;

pub(super) struct Conditions<'a, 'p> {
    pub problem: &'a Scaled<'p>,
    /// The Hessian of the Lagrangian, at this point or the last.
    pub hessian: &'a Columns,
    pub phase: &'a Phase,
    pub tolerance: f64,
}

/// A move too small to matter to a variable that has all but vanished, and none for any other.
fn floor(x: f64) -> f64 {
    VANISHED * f64::from(x.abs() <= 100.0 * VANISHED)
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
    /// How far f is above its minimum, at most, if the problem is convex and the point stationary.
    pub fn duality_gap(&self) -> f64 {
        let pairs = self.stage.walls.iter().zip(&self.state.z);
        pairs
            .map(|(wall, z)| z * wall.gap(&self.state.point.v))
            .sum()
    }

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
    /// For each constraint, the sum of its slopes times `size(x)`.
    fn row_sums(&self, size: impl Fn(f64) -> f64) -> Vec<f64> {
        let (x, mut sums) = (self.phase.x(), vec![0.0; self.problem.limits.len()]);
        (self.phase.state.slopes.jacobian.entries())
            .for_each(|(row, at, it)| sums[row] += it.abs() * size(x[at]));
        sums
    }

    /// Whether each constraint is within this share of its terms, and the effect of moving x by `floor`.
    fn is_within(&self, share: f64, floor: f64, margin: impl Fn(usize) -> f64) -> bool {
        let values = &self.phase.state.point.values.constraints;
        let sums = self.row_sums(|x| share * x.abs() + floor);
        (0..values.len()).all(|row| {
            excess(values[row], self.problem.limits[row])
                <= sums[row] + share * values[row].abs() + margin(row)
        })
    }

    pub fn is_feasible(&self) -> bool {
        self.is_within(
            self.tolerance.max(ROUNDING),
            (1e-5 * self.tolerance).clamp(1e-16, 1e-13),
            |_| 1e-22,
        )
    }

    pub fn is_roughly_feasible(&self) -> bool {
        let relaxations = &self.phase.stage.relaxations;
        self.is_within(self.tolerance.max(ROUNDING), 0.0, |row| {
            2.0 * (self.tolerance + relaxations[row].abs())
        })
    }

    /// For a point that has run far off.
    pub fn is_nearly_feasible(&self) -> bool {
        self.is_within(self.tolerance.sqrt(), 0.0, |_| self.tolerance.sqrt())
    }

    /// The largest violation of a constraint.
    pub fn violation(&self) -> f64 {
        let pairs = self
            .phase
            .state
            .point
            .values
            .constraints
            .iter()
            .zip(&self.problem.limits);
        pairs
            .map(|(&value, &limits)| excess(value, limits))
            .fold(0.0, f64::max)
    }

    pub fn is_roughly_stationary(&self) -> bool {
        let slopes = &self.phase.state.slopes;
        let x = self.phase.x();
        let [of_constraints, of_bounds] = self.phase.multipliers();
        let blurs = (self.hessian).symmetric_sums(x, |entry, x| (entry * x).abs());
        (0..x.len()).all(|index| {
            let forces = (slopes.jacobian.column(index)).map(|(row, it)| it * of_constraints[row]);
            let slope = slopes.gradient[index];
            let left = slope + of_bounds[index] + forces.clone().sum::<f64>();
            let terms = slope.abs() + forces.map(f64::abs).sum::<f64>();
            let allowed = self.tolerance * x[index].abs().max(1.0).recip().max(terms);
            left.abs() <= allowed + ROUNDING * (blurs[index] + terms)
        })
    }

    /// Whether the barrier holds no variable further from its bound than the tolerance allows.
    pub fn is_roughly_complementary(&self) -> bool {
        let (walls, state) = (&self.phase.stage.walls, &self.phase.state);
        walls.iter().zip(&state.z).all(|(wall, z)| {
            let gap = wall.gap(&state.point.v);
            gap * z <= self.tolerance || gap <= ROUNDING * wall.limit.abs()
        })
    }

    /// Σ |gᵢ| sᵢ and Σ |Hᵢⱼ| sᵢ sⱼ, where s is `size(x)`: what moves of that size could do to f.
    fn effects(&self, size: impl Fn(f64) -> f64) -> [f64; 2] {
        let sizes: Vec<f64> = self.phase.x().iter().map(|x| size(x.abs())).collect();
        let gradient = &self.phase.state.slopes.gradient;
        let bends = (self.hessian).symmetric_sums(&sizes, |entry, size| entry.abs() * size);
        [
            sum_over([gradient, &sizes, &sizes], |g, size, _| g.abs() * size),
            dot(&bends, &sizes),
        ]
    }

    /// How much f varies, in the method's units, near this point.
    pub fn variation(&self) -> f64 {
        self.effects(|x| x.max(1.0)).iter().sum()
    }

    /// The fall in f that may be left. It is a share of f, or of its variation if an offset makes f larger,
    /// and what the rounding of x does.
    pub fn negligible_fall(&self) -> f64 {
        let size = self
            .phase
            .state
            .point
            .values
            .objective
            .abs()
            .min(self.variation());
        let rounding = self.effects(|x| 0.25 * ROUNDING * x + floor(x));
        self.tolerance * size + rounding[0] + rounding[1]
    }

    /// The noise in the Lagrangian's value.
    pub fn noise(&self) -> f64 {
        let state = &self.phase.state;
        let terms = self.row_sums(f64::abs);
        let of_rows = sum_over(
            [&state.y, &terms, &state.point.values.constraints],
            |y, terms, value| y.abs() * (terms + value.abs()),
        );
        ROUNDING
            * (state.point.values.objective.abs()
                + of_rows
                + self.effects(|x| x).iter().sum::<f64>())
    }

    /// Whether a model's step, and the fall that it promises, leave nothing worth having. Where f heads
    /// for zero no fall is a small share of it, and the step decides. If f `is_spent`, all but zero with no step left, it need not.
    pub fn leaves_nothing(&self, step: &[f64], fall: f64, is_spent: bool) -> bool {
        let slight = |x: f64| self.tolerance.max(SHORT_STEP) * x.abs() + floor(x);
        let is_short = (self.phase.x().iter().zip(step)).all(|(&x, d)| d.abs() <= slight(x));
        let allowed = self.negligible_fall() + ROUNDING * self.phase.duality_gap();
        fall <= allowed || ((is_short || is_spent) && fall <= allowed + self.effects(slight)[1])
    }
}

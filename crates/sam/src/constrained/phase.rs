//! A stage in mid-solution: its iterate, its barrier, and Newton's step from there.

use super::filter::{Filter, Standing};
use super::inertia::Inertia;
use super::kkt::{Kkt, KktBlocks, Shifts};
use super::scaling::{Scaled, Slopes};
use super::stage::{PrimalPoint, Stage, Wall};
use super::watchdog::Watchdog;
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{add_scaled, largest, scale};
use crate::status::Halt;

pub(super) const FIRST_BARRIER: f64 = 0.1;
/// A barrier problem is solved when its error is within this many times μ.
const SOLVED: f64 = 10.0;
/// The least barrier parameter μ. It is far below the last that a run should need.
const LEAST_BARRIER: f64 = 1e-40;
/// A wall's multiplier stays within this factor of μ / gap.
const DRIFT: f64 = 1e10;
/// Errors are judged against multipliers that are larger than this on average.
const LARGE_MULTIPLIER: f64 = 100.0;
/// First guesses at multipliers are dropped if one is above this.
pub(super) const WILD_MULTIPLIER: f64 = 1e3;

/// What all the phases of a run work with.
pub(super) struct Tools<'a> {
    pub problem: Scaled<'a>,
    pub kkt: Kkt,
    /// The last that was evaluated.
    pub hessian: Columns,
}

#[derive(Clone)]
pub(super) struct PhaseState {
    pub point: PrimalPoint,
    pub slopes: Slopes,
    /// The multipliers of the equalities, and of the walls.
    pub y: Vec<f64>,
    pub z: Vec<f64>,
}

#[derive(Clone)]
pub(super) struct NewtonStep {
    pub v: Vec<f64>,
    pub y: Vec<f64>,
}

pub(super) struct Phase {
    pub stage: Stage,
    pub state: PhaseState,
    /// μ.
    pub barrier: f64,
    pub filter: Filter,
    inertia: Inertia,
    /// Steps in a row that rounding swallowed, and that the filter had no say in.
    pub idle_steps: u32,
    pub unfiltered_steps: u32,
    pub watchdog: Watchdog,
}

/// The sizes of what is left of the conditions for a minimum of the barrier problem.
pub(super) struct Errors {
    pub stationarity: Vec<f64>,
    pub residuals: Vec<f64>,
    pub centring: Vec<f64>,
}

impl Phase {
    pub fn new(stage: Stage, state: PhaseState, barrier: f64) -> Self {
        Self {
            filter: Filter::new(stage.violation(&state.point)),
            stage,
            state,
            barrier,
            inertia: Inertia::default(),
            idle_steps: 0,
            unfiltered_steps: 0,
            watchdog: Watchdog::default(),
        }
    }

    pub fn x(&self) -> &[f64] {
        &self.state.point.v[..self.stage.variables]
    }

    pub fn standing(&self, point: &PrimalPoint) -> Standing {
        Standing {
            violation: self.stage.violation(point),
            merit: self.stage.merit(point, self.barrier),
        }
    }

    /// Sets y to the least-squares solution of stationarity, unless that is wild.
    pub fn estimate_multipliers(&mut self, tools: &mut Tools) -> Result<(), Halt> {
        let PhaseState {
            point,
            slopes,
            y,
            z,
        } = &mut self.state;
        let mut hessian = tools.hessian.clone();
        hessian.values.fill(0.0);
        let system = KktBlocks {
            hessian: &hessian,
            diagonal: &vec![1.0; point.v.len()],
            jacobian: &slopes.jacobian,
            extras: &self.stage.extras,
        };
        y.fill(0.0);
        let clock = &mut || tools.problem.check_clock();
        if !y.is_empty() && tools.kkt.factor(system, Shifts::default(), clock)?.is_ok() {
            let gradient = self.stage.gradient(&point.v, slopes, 0.0, |wall| z[wall]);
            let estimate = tools.kkt.solve(&gradient, y).map(|[_, y]| y);
            if let Some(estimate) = estimate.filter(|y| largest(y) <= WILD_MULTIPLIER) {
                *y = estimate;
            }
        }
        Ok(())
    }

    /// Forgets whatever may have led it to a point with no step.
    pub fn renew(&mut self, tools: &mut Tools) -> Result<(), Halt> {
        let PhaseState { point, z, .. } = &mut self.state;
        for (z, wall) in z.iter_mut().zip(&self.stage.walls) {
            *z = self.barrier / wall.gap(&point.v);
        }
        self.filter.clear();
        self.inertia = Inertia::default();
        self.forget_steps();
        self.estimate_multipliers(tools)
    }

    /// Clears the history of steps, after a move that was not one of this phase's.
    pub fn forget_steps(&mut self) {
        (self.idle_steps, self.unfiltered_steps, self.watchdog) = Default::default();
    }

    pub fn errors(&self, state: &PhaseState, barrier: f64) -> Errors {
        let stage = &self.stage;
        let v = &state.point.v;
        let mut stationarity = stage.gradient(v, &state.slopes, barrier, |wall| state.z[wall]);
        stage.add_forces(&mut stationarity, &state.slopes, &state.y);
        let off_centre = |(wall, z): (&Wall, &f64)| {
            ((z * wall.gap(v) - barrier).abs() - 4.0 * z * wall.least_gap()).max(0.0)
        };
        Errors {
            stationarity,
            residuals: stage.residuals(&state.point),
            centring: stage.walls.iter().zip(&state.z).map(off_centre).collect(),
        }
    }

    /// The largest of the errors under this barrier.
    pub fn error(&self, barrier: f64) -> f64 {
        let errors = self.errors(&self.state, barrier);
        let PhaseState { y, z, .. } = &self.state;
        let size = |y: &[f64]| {
            let sum: f64 = y.iter().chain(z).map(|it| it.abs()).sum();
            (sum / (y.len() + z.len()) as f64 / LARGE_MULTIPLIER).max(1.0)
        };
        (largest(&errors.stationarity) / size(y))
            .max(largest(&errors.residuals))
            .max(largest(&errors.centring) / size(&[]))
    }

    /// Lowers μ while the iterate solves its problem, or once if `is_forced`, but not below `least`.
    pub fn lower_barrier(&mut self, least: f64, mut is_forced: bool) {
        let least = least.max(LEAST_BARRIER);
        while self.barrier > least
            && (is_forced || self.error(self.barrier) <= SOLVED * self.barrier)
        {
            self.barrier = (0.2 * self.barrier).min(self.barrier.powf(1.5)).max(least);
            self.filter.clear();
            (self.watchdog, is_forced) = Default::default();
        }
    }

    /// The gradient of φ.
    pub fn merit_gradient(&self) -> Vec<f64> {
        let (stage, v) = (&self.stage, &self.state.point.v);
        let pressure = |wall: usize| self.barrier / stage.walls[wall].gap(v);
        stage.gradient(v, &self.state.slopes, self.barrier, pressure)
    }

    /// The gradient of the barrier problem's Lagrangian.
    pub fn lagrangian_gradient(&self) -> Vec<f64> {
        let mut gradient = self.merit_gradient();
        (self.stage).add_forces(&mut gradient, &self.state.slopes, &self.state.y);
        gradient
    }

    /// The least and the most that redundant constraints may be shifted by.
    pub fn constraint_shifts(&self) -> [f64; 2] {
        // A shift holds y back, so the larger y has grown, the less it can have.
        let most = 1e-8 * self.barrier.powf(0.25);
        [most / largest(&self.state.y).clamp(1.0, 1e4), most]
    }

    /// Multiplies f by a factor, which changes nothing but what the method takes for small.
    pub fn reweigh(&mut self, tools: &mut Tools, factor: f64) {
        let state = &mut self.state;
        tools.problem.weight *= factor;
        tools.problem.scale_values(&mut state.point.values);
        for vector in [
            &mut state.slopes.gradient,
            &mut state.y,
            &mut state.z,
            &mut tools.hessian.values,
        ] {
            scale(vector, factor);
        }
        self.barrier = (self.barrier * factor).min(FIRST_BARRIER);
        self.filter.clear();
        self.forget_steps();
    }

    pub fn direction(&mut self, tools: &mut Tools) -> Result<Option<NewtonStep>, Halt> {
        let (stage, state) = (&self.stage, &self.state);
        let weight = if stage.anchor.is_some() { 0.0 } else { 1.0 };
        tools.hessian = tools.problem.hessian(self.x(), weight, &state.y)?;
        let system = KktBlocks {
            hessian: &tools.hessian,
            diagonal: &stage.diagonal(&state.point.v, &state.z, self.barrier),
            jacobian: &state.slopes.jacobian,
            extras: &stage.extras,
        };
        let sides = [
            &self.lagrangian_gradient()[..],
            &stage.residuals(&state.point),
        ];
        let clock = &mut || tools.problem.check_clock();
        let range = self.constraint_shifts();
        let step = (self.inertia).solve(&mut tools.kkt, system, sides, range, clock)?;
        Ok(step.map(|[v, y]| NewtonStep { v, y }))
    }

    /// The longest share of a step, up to 1, that leaves each positive number a little of itself.
    fn reach(&self, changes: impl Iterator<Item = (f64, f64)>) -> f64 {
        let share = (1.0 - self.barrier).max(0.99);
        let falling = changes.filter(|&(_, change)| change < 0.0);
        falling.fold(1.0, |length, (value, change)| {
            length.min(-share * value / change)
        })
    }

    /// How far the walls let a step go.
    pub fn room(&self, step: &[f64]) -> f64 {
        let v = &self.state.point.v;
        self.reach((self.stage.walls.iter()).map(|it| (it.gap(v), it.sign * step[it.variable])))
    }

    /// The step in z that goes with one in v, and how much of it can be taken.
    pub fn wall_step(&self, step: &[f64]) -> (Vec<f64>, f64) {
        let (v, z) = (&self.state.point.v, &self.state.z);
        let change = |(wall, z): (&Wall, &f64)| {
            (self.barrier - z * wall.sign * step[wall.variable]) / wall.gap(v) - z
        };
        let changes: Vec<f64> = self.stage.walls.iter().zip(z).map(change).collect();
        let length = self.reach(z.iter().copied().zip(changes.iter().copied()));
        (changes, length)
    }

    /// The point so far along a step, unless its values are not finite.
    pub fn trial(
        &self,
        tools: &mut Tools,
        step: &[f64],
        length: f64,
    ) -> Result<Option<PrimalPoint>, Halt> {
        let v = self.stage.moved(&self.state.point.v, length, step);
        let values = tools.problem.values(&v[..self.stage.variables])?;
        Ok(values.are_finite().then_some(PrimalPoint { v, values }))
    }

    /// The iterate at a trial point, unless the slopes there are not finite.
    pub fn arrival(
        &self,
        tools: &mut Tools,
        point: PrimalPoint,
        direction: &NewtonStep,
        length: f64,
    ) -> Result<Option<PhaseState>, Halt> {
        let slopes = tools.problem.slopes(&point.v[..self.stage.variables])?;
        let (mut y, mut z) = (self.state.y.clone(), self.state.z.clone());
        let (changes, share) = self.wall_step(&direction.v);
        add_scaled(&mut y, length, &direction.y);
        add_scaled(&mut z, share, &changes);
        for (z, wall) in z.iter_mut().zip(&self.stage.walls) {
            let centred = self.barrier / wall.gap(&point.v);
            *z = z.max(centred / DRIFT).min(centred * DRIFT);
        }
        Ok(slopes.are_finite().then_some(PhaseState {
            point,
            slopes,
            y,
            z,
        }))
    }
}

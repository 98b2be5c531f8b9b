//! Deciding whether a run has converged, the same way for every method.
//!
//! A small step or gradient proves nothing: a method may be crawling along a valley, and a
//! gradient is small only next to some scale. So those signs only prompt an examination, which
//! estimates the Newton step from differences of gradients. If that step is not small, the run
//! takes it and goes on.

use super::evaluator::{Evaluator, Halt, Point};
use super::line_search::{Line, wolfe};
use super::steihaug::{Limits, Steihaug};
use crate::Status;
use crate::vector::{combine, dot, largest, norm, scale, scattered, sum_over};

/// Steps in a row that may leave f unchanged to rounding before the point is examined.
const IDLE_STEPS: u32 = 8;
/// After this many steps without an examination, a method may be crawling.
const CRAWLING_STEPS: u32 = 1000;
/// A gradient that shrinks by this factor in one step has probably landed on the minimum.
const SUDDEN_DROP: f64 = 1e-7;
/// Bounds the cost of an examination of a large problem.
const MOST_PRODUCTS: usize = 100;
/// A promised fall within this many times the noise of f cannot be told from none.
const NOISE_MARGIN: f64 = 32.0;

pub(super) struct Judge {
    tolerance: f64,
    first_value: f64,
    first_steepness: f64,
    lowest_value: f64,
    /// The largest magnitude that each variable has had.
    extents: Vec<f64>,
    start: Vec<f64>,
    idle_steps: u32,
    unexamined_steps: u32,
    suspects_arrival: bool,
    solver: Steihaug,
}

impl Judge {
    pub fn new(start: &Point, tolerance: f64) -> Self {
        Self {
            tolerance,
            first_value: start.value,
            first_steepness: norm(&start.gradient),
            lowest_value: start.value,
            extents: start.x.iter().map(|x| x.abs()).collect(),
            start: start.x.clone(),
            idle_steps: 0,
            unexamined_steps: 0,
            suspects_arrival: false,
            solver: Steihaug::default(),
        }
    }

    /// Takes note of a step.
    pub fn note(&mut self, epsilon: f64, from: &Point, to: &Point) {
        self.extents
            .iter_mut()
            .zip(&to.x)
            .for_each(|(extent, x)| *extent = extent.max(x.abs()));
        self.unexamined_steps += 1;
        let fell = to.value < self.lowest_value - 4.0 * epsilon * to.value.abs();
        self.idle_steps = if fell { 0 } else { self.idle_steps + 1 };
        self.lowest_value = self.lowest_value.min(to.value);
        let step = to.x.iter().zip(&from.x).map(|(to, from)| to - from);
        self.suspects_arrival = self.is_small(to, step, from.value - to.value)
            || largest(&to.gradient) <= SUDDEN_DROP * largest(&from.gradient);
    }

    /// Ends the run if it is over. Otherwise says whether it has put a better point in `next`.
    pub fn review(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<bool, Halt> {
        let has_run_off =
            point.value < -evaluator.horizon() || largest(&point.x) > evaluator.horizon();
        if has_run_off && point.value < self.first_value {
            return Err(Halt::Finished(Status::Unbounded));
        }
        if largest(&point.gradient) == 0.0 {
            return Err(Halt::Finished(Status::Converged));
        }
        let is_due = self.suspects_arrival || self.idle_steps >= IDLE_STEPS;
        if is_due {
            return self.rescue(evaluator, point, next).map(|()| true);
        }
        if self.unexamined_steps < CRAWLING_STEPS {
            return Ok(false);
        }
        // The method is still moving, so it has not stalled whatever this finds.
        match self.rescue(evaluator, point, next) {
            Err(Halt::Finished(Status::Stalled)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Puts a clearly better point in `next`, or ends the run as converged or stalled.
    pub fn rescue(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<(), Halt> {
        self.unexamined_steps = 0;
        let Some(noise) = Noise::at(evaluator, point, next)? else {
            return Err(Halt::Finished(Status::Stalled));
        };
        let mut status = Status::Converged;
        for (index, sizes) in self
            .metrics(point, evaluator.epsilon())
            .into_iter()
            .enumerate()
        {
            let (step, fall) = self.newton_step(evaluator, point, &sizes, next)?;
            if self.is_small(point, step.iter().copied(), fall) {
                continue;
            }
            if let Some(mut line) = Line::new(evaluator, point, &step, next)
                && wolfe::search(&mut line, 0.5)?
                && next.value < self.lowest_value - 2.0 * noise.of_value
            {
                return Ok(());
            }
            if index == 0
                && !fall
                    .le(&(NOISE_MARGIN
                        * noise.along(&step, self.first_steepness, evaluator.epsilon())))
            {
                status = Status::Stalled;
            }
        }
        Err(Halt::Finished(status))
    }

    /// Sizes to measure the variables in. The first set decides the verdict, and the others only
    /// get a chance to find a better point.
    fn metrics(&self, point: &Point, epsilon: f64) -> Vec<Vec<f64>> {
        // Each variable's own size suits mixed units, but would freeze one that is near zero.
        let common = Some(largest(&self.extents))
            .filter(|&size| size > 0.0)
            .unwrap_or(1.0);
        let own_size = |(x, &extent): (&f64, &f64)| {
            [x.abs(), extent]
                .into_iter()
                .find(|&size| size > 0.0)
                .unwrap_or(common)
        };
        let own: Vec<f64> = point.x.iter().zip(&self.extents).map(own_size).collect();
        // A variable that has moved only in its last digits may have features on that scale.
        let travels = point
            .x
            .iter()
            .zip(&self.start)
            .map(|(x, start)| (x - start).abs());
        let local = own
            .iter()
            .zip(travels)
            .map(|(size, travel)| size.min(1e3 * travel).max(epsilon.powf(0.4) * size));
        let mut metrics = vec![local.collect(), own, vec![common; point.x.len()]];
        metrics.dedup();
        metrics
    }

    /// The first two tests of [`Minimizer::tolerance`](crate::Minimizer::tolerance).
    fn is_small(&self, point: &Point, step: impl Iterator<Item = f64>, fall: f64) -> bool {
        let is_settled = fall <= self.tolerance.powi(3) * (self.first_value - point.value);
        let sizes = if is_settled { &self.extents } else { &point.x };
        // Far from the origin, as with a timestamp, a step can be small next to x and still matter.
        let is_level = || {
            sum_over([&point.gradient, &point.x, &point.x], |g, x, _| {
                (g * x).abs()
            }) <= self.first_value - point.value
        };
        step.zip(sizes)
            .all(|(step, size)| step.abs() <= self.tolerance * size.abs())
            && is_level()
    }

    /// The Newton step, moving no variable by more than its size, and the fall that it promises.
    fn newton_step(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        sizes: &[f64],
        probe: &mut Point,
    ) -> Result<(Vec<f64>, f64), Halt> {
        let len = sizes.len();
        let (mut gradient, mut step, mut offset) = (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
        combine(&mut gradient, &point.gradient, sizes, |g, size| g * size);
        if largest(&gradient) < f64::MIN_POSITIVE {
            return Ok((step, 0.0));
        }
        let mut product = |unit: &[f64], out: &mut [f64]| {
            let spacing = 0.1 * evaluator.epsilon().cbrt() / largest(unit);
            combine(&mut offset, unit, sizes, |u, size| u * size);
            out.fill(0.0);
            for length in [spacing, -spacing] {
                evaluator.place(&mut probe.x, &point.x, length, &offset);
                evaluator.evaluate(probe)?;
                let weight = if probe.value.is_finite() {
                    0.5 / length
                } else {
                    f64::NAN
                };
                for ((out, size), (there, here)) in out
                    .iter_mut()
                    .zip(sizes)
                    .zip(probe.gradient.iter().zip(&point.gradient))
                {
                    *out += (there - here) * size * weight;
                }
            }
            Ok(())
        };
        let limits = Limits {
            radius: 1.0,
            residual: 1e-10,
            products: MOST_PRODUCTS.min(2 * len),
        };
        self.solver
            .solve(&gradient, limits, &mut step, &mut product)?;

        // Measured afresh along the whole step, the promise owes nothing to errors in the solve.
        let (length, mut image) = (norm(&step), vec![0.0; len]);
        if !length.is_normal() {
            return Ok((step, 0.0));
        }
        scale(&mut step, length.recip());
        product(&step, &mut image)?;
        let (slope, curvature) = (dot(&gradient, &step), dot(&step, &image));
        let length = if curvature > slope.abs() {
            -slope / curvature
        } else {
            -slope.signum()
        };
        step.iter_mut()
            .zip(sizes)
            .for_each(|(step, size)| *step *= length * size);
        Ok((step, -0.5 * slope * length))
    }
}

/// What happens when x moves in its last digits.
struct Noise {
    of_value: f64,
    of_gradient: Vec<Vec<f64>>,
}

impl Noise {
    /// `None` if f is random.
    fn at(
        evaluator: &mut dyn Evaluator,
        point: &Point,
        probe: &mut Point,
    ) -> Result<Option<Self>, Halt> {
        let epsilon = evaluator.epsilon();
        if (evaluator.value(&point.x)? - point.value).abs() > epsilon.sqrt() * point.value.abs() {
            return Ok(None);
        }
        let mut noise = Self {
            of_value: epsilon * point.value.abs(),
            of_gradient: Vec::new(),
        };
        for seed in 0..2 {
            let jitter: Vec<f64> = point
                .x
                .iter()
                .zip(scattered(seed))
                .map(|(x, share)| x * share.signum() * (1.0 + 3.0 * share.abs()))
                .collect();
            // The smaller of two opposite moves, since one of them may cross a jump or a kink.
            let (mut smaller, mut gentler) = (f64::INFINITY, None::<Vec<f64>>);
            for length in [epsilon, -epsilon] {
                evaluator.place(&mut probe.x, &point.x, length, &jitter);
                evaluator.evaluate(probe)?;
                let change: Vec<f64> = probe
                    .gradient
                    .iter()
                    .zip(&point.gradient)
                    .map(|(there, here)| there - here)
                    .collect();
                smaller = smaller.min((probe.value - point.value).abs());
                if probe.is_finite()
                    && gentler
                        .as_ref()
                        .is_none_or(|other| norm(&change) < norm(other))
                {
                    gentler = Some(change);
                }
            }
            noise.of_value = noise
                .of_value
                .max(if smaller.is_finite() { smaller } else { 0.0 });
            noise.of_gradient.extend(gentler);
        }
        Ok(Some(noise))
    }

    /// The fall that rounding alone could promise for a step. A kink makes far larger changes.
    fn along(&self, step: &[f64], first_steepness: f64, epsilon: f64) -> f64 {
        let rounding = self
            .of_gradient
            .iter()
            .filter(|change| norm(change) <= epsilon.sqrt() * first_steepness);
        rounding
            .map(|change| dot(change, step).abs())
            .fold(self.of_value, f64::max)
    }
}

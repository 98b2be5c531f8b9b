//! Solving with a sparse model's damped matrix.
//!
//! J'J has half the digits that J has. So its factors only precondition conjugate gradients, which go
//! by J itself, and mostly end after a step or two. If J has a direction so faint that J'J
//! loses it altogether, J is factored by QR instead.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Sparse, gram};
use crate::linalg::dense::Clock;
use crate::linalg::flatness;
use crate::linalg::sparse::Columns;
use crate::linalg::sparse::factors::Factors;
use crate::linalg::sparse::frontal::Tree;
use crate::linalg::vector::{add_scaled, all_finite, dot, norm, or_one, scale, scattered, times};
use crate::problem::bounds::ActiveSet;
use crate::status::Halt;

/// J'J is factored with at least this share of its diagonal added, or more if rounding calls for it.
const LIFTS: [f64; 4] = [1e-13, 1e-10, 1e-7, 1e-4];
const MOST_GRADIENTS: usize = 40;
/// Conjugate gradients end when the square of the error, in the matrix's norm, has fallen by this
/// factor.
const SOLVED: f64 = 1e-14;
/// A row that is left out of J'J fills R. Up to this many variables that is affordable.
const MOST_FILLED: usize = 3000;

/// U C U, where the diagonal U has the unit of each free variable, and 0 for one that is held.
#[derive(Clone, Debug)]
pub(in crate::batch) struct System {
    model: Arc<Sparse>,
    units: Vec<f64>,
    epsilon: f64,
}

#[derive(Debug)]
pub(in crate::batch) struct Factored {
    system: System,
    damping: f64,
    /// `None` if the factors are from QR, and so need no conjugate gradients.
    lift: Option<f64>,
    factors: Factors,
    /// Two scattered unit directions in the null space of J, if it has one and they were asked for.
    pub flats: Vec<Vec<f64>>,
}

impl System {
    pub fn new(model: Arc<Sparse>, active_set: &ActiveSet, scales: &[f64], epsilon: f64) -> Self {
        let mut units: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
        active_set.clear(&mut units);
        Self {
            model,
            units,
            epsilon,
        }
    }

    pub fn len(&self) -> usize {
        self.units.len()
    }

    fn matrix(&self) -> Columns {
        let model = &self.model;
        let mut stretches = self.units.clone();
        if model.has_jacobian() {
            (stretches.iter_mut().zip(&model.effects))
                .for_each(|(it, &effect)| *it *= or_one(effect));
        }
        stretches.resize(model.lower.height, 1.0);
        let mut matrix = model.lower.clone();
        matrix.update(|row, column, it| it * stretches[row] * stretches[column]);
        matrix
    }

    /// No eigenvalue is larger in size.
    pub fn size(&self) -> f64 {
        2.0 * norm(&self.matrix().values)
    }

    fn times(&self, v: &[f64]) -> Vec<f64> {
        times(&self.model.bend(&times(v, &self.units)), &self.units)
    }

    /// `None` unless the damped matrix is definite, with pivots above `soundness` of its diagonal. That
    /// of a Jacobian is made so.
    pub fn factor(
        &self,
        damping: f64,
        soundness: f64,
        clock: &mut Clock,
    ) -> Result<Option<Factored>, Halt> {
        let order = &self.model.order;
        if damping == 0.0 && self.model.has_jacobian() && !order.is_tested.swap(true, Relaxed) {
            return self.factor_with_flats(clock);
        } else if damping < LIFTS[1]
            && order.needs_qr.load(Relaxed)
            && let Some(factors) = self.by_qr(damping, clock)?
        {
            return Ok(Some(self.with(factors, damping, None)));
        }
        let (lifts, soundness) = if self.model.has_jacobian() {
            (&LIFTS[..], 0.0)
        } else {
            (&[0.0][..], soundness)
        };
        for &lift in lifts {
            if let Some(factors) = self.lifted(damping, lift, soundness, clock)? {
                return Ok(Some(self.with(factors, damping, Some(lift))));
            }
        }
        Ok(None)
    }

    fn with(&self, factors: Factors, damping: f64, lift: Option<f64>) -> Factored {
        Factored {
            system: self.clone(),
            damping,
            lift,
            factors,
            flats: Vec::new(),
        }
    }

    /// The undamped factors, which tell every direction that is flat from one that is only faint.
    pub fn factor_with_flats(&self, clock: &mut Clock) -> Result<Option<Factored>, Halt> {
        self.model.order.is_tested.store(true, Relaxed);
        let Some(mut factored) = self.factor(0.0, 0.0, clock)? else {
            return Ok(None);
        };
        let mut flats = factored.flat_mixtures(clock)?;
        let is_faint = |flat: &Vec<f64>| self.length_under_jacobian(flat) > flatness(self.epsilon);
        if factored.lift.is_some()
            && flats.iter().any(is_faint)
            && let Some(factors) = self.by_qr(0.0, clock)?
        {
            self.model.order.needs_qr.store(true, Relaxed);
            factored = self.with(factors, 0.0, None);
            flats = factored.flat_mixtures(clock)?;
        }
        flats.retain(|flat| {
            factored
                .lift
                .is_none_or(|lift| self.length_under_jacobian(flat) <= lift.sqrt())
        });
        Ok(Some(Factored { flats, ..factored }))
    }

    fn length_under_jacobian(&self, v: &[f64]) -> f64 {
        (self.model.jacobian.as_ref()).map_or(0.0, |it| norm(&it.0.times(&times(v, &self.units))))
    }

    /// `None` without a Jacobian, or if R would cost too much.
    fn by_qr(&self, damping: f64, clock: &mut Clock) -> Result<Option<Factors>, Halt> {
        let (model, is_bordered) = (&self.model, self.model.lower.height > self.len());
        let Some((jacobian, _)) = model
            .jacobian
            .as_ref()
            .filter(|_| !is_bordered || self.len() <= MOST_FILLED)
        else {
            return Ok(None);
        };
        let whole = is_bordered
            .then(|| Tree::of(&gram::of(jacobian, &model.effects, false)?))
            .transpose()?;
        let mut rows = jacobian.transposed();
        rows.update(|at, _, entry| {
            entry / or_one(model.effects[at]) * f64::from(self.units[at] > 0.0)
        });
        let scale = |(&unit, &effect): (&f64, &f64)| or_one(unit * effect).recip();
        let scales: Vec<f64> = self.units.iter().zip(&model.effects).map(scale).collect();
        for at in (0..self.len()).filter(|&at| damping > 0.0 && self.units[at] > 0.0) {
            rows.push(at, damping.sqrt() * scales[at]);
            rows.end_column();
        }
        let tree = whole.as_ref().unwrap_or(&model.order.tree);
        let Some(mut factors) = tree.factor_rows(&rows, flatness(self.epsilon), clock)? else {
            return Ok(None);
        };
        factors.rescale_as(scales);
        Ok(Some(factors))
    }

    fn lifted(
        &self,
        damping: f64,
        lift: f64,
        soundness: f64,
        clock: &mut Clock,
    ) -> Result<Option<Factors>, Halt> {
        clock()?;
        let (model, mut matrix) = (&self.model, self.matrix());
        let diagonal = &model.lower.starts[..self.len()];
        for ((&place, &unit), effect) in diagonal.iter().zip(&self.units).zip(&model.effects) {
            matrix.values[place] += match unit {
                0.0 => 1.0,
                _ => damping.max(lift * or_one((unit * effect).powi(2))),
            };
        }
        let is_sound = |factors: &Factors| {
            let pivots = factors.diagonal();
            let (own, border) = pivots.split_at(self.len());
            own.iter()
                .zip(diagonal)
                .all(|(pivot, &it)| *pivot > soundness * matrix.values[it].abs())
                && border.iter().all(|&pivot| pivot < 0.0)
        };
        // A definite matrix needs no pivot to wait.
        Ok(model
            .order
            .tree
            .factor(&matrix, self.len(), 0.0, clock)?
            .ok()
            .filter(is_sound))
    }
}

impl Factored {
    pub fn units(&self) -> &[f64] {
        &self.system.units
    }

    pub fn has_matrix_of(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| (&it.system.model.lower, &it.system.units));
        own == other
    }

    /// The solution by the factors alone.
    pub fn roughly(&self, right: &[f64]) -> Vec<f64> {
        let mut solution = right.to_vec();
        solution.resize(self.factors.len(), 0.0);
        self.factors.solve(&mut solution);
        solution.truncate(right.len());
        solution
    }

    /// The step that the model likes best, given its gradient.
    pub fn best_step(&self, gradient: &[f64]) -> Vec<f64> {
        let residuals = self.system.model.jacobian.as_ref().map(|it| norm(&it.1));
        let mut step = match residuals {
            Some(residuals) => self.solve(gradient, self.system.epsilon * residuals),
            None => self.roughly(gradient),
        };
        scale(&mut step, -1.0);
        step
    }

    /// For a right side whose entries are off by about `noise`. Along a flat direction that is all
    /// there is, and to go on would only magnify it.
    pub fn solve(&self, right: &[f64], noise: f64) -> Vec<f64> {
        let Some(lift) = self.lift else {
            return self.roughly(right);
        };
        let mut solution = vec![0.0; right.len()];
        let mut left = right.to_vec();
        let mut direction = self.roughly(&left);
        let mut error = dot(&left, &direction);
        let enough = (SOLVED * error).max(64.0 * noise * noise / lift.max(self.damping));
        for round in 0..MOST_GRADIENTS {
            let mut image = self.system.times(&direction);
            add_scaled(&mut image, self.damping, &direction);
            let length = match error / dot(&direction, &image) {
                // The factors' own step is safe, if all is noise.
                length if round == 0 && !(length > 0.0 && error > enough) => 1.0,
                length if length > 0.0 && length.is_finite() => length,
                _ => break,
            };
            add_scaled(&mut solution, length, &direction);
            add_scaled(&mut left, -length, &image);
            let mut next = self.roughly(&left);
            let last = std::mem::replace(&mut error, dot(&left, &next));
            if !error.gt(&enough) {
                break;
            }
            add_scaled(&mut next, error / last, &direction);
            direction = next;
        }
        solution
    }

    /// Scattered unit directions that these factors take for flat.
    fn flat_mixtures(&self, clock: &mut Clock) -> Result<Vec<Vec<f64>>, Halt> {
        /// What is left of a vector with no flat part is far shorter.
        const LEAST_PART: f64 = 1e-6;
        let (system, mut mixtures) = (&self.system, Vec::new());
        for seed in (0..2).filter(|_| system.model.has_jacobian()) {
            let mut part = match self.lift {
                Some(_) => scattered(seed).take(system.len()).collect(),
                None => self.factors.null_vector(scattered(seed)),
            };
            (part.iter_mut().zip(&system.units))
                .for_each(|(it, &unit)| *it *= f64::from(unit > 0.0));
            // Each round of inverse iteration leaves the share lift / (λ + lift) of an eigenvector.
            for _ in (0..8).filter(|_| self.lift.is_some()) {
                clock()?;
                let image = system.length_under_jacobian(&part);
                if norm(&part) <= LEAST_PART || image <= 4.0 * f64::EPSILON * norm(&part) {
                    break;
                }
                let felt = self.roughly(&system.times(&part));
                add_scaled(&mut part, -1.0, &felt);
            }
            let length = norm(&part);
            if !(length > LEAST_PART && all_finite(&part)) {
                break;
            }
            scale(&mut part, length.recip());
            mixtures.push(part);
        }
        Ok(mixtures)
    }

    /// How much of each variable's pivot is due to a flat direction, from 0 to 1. Under QR it has been
    /// dropped, and otherwise it grows in step with the lift.
    pub fn flat_shares(&self) -> Result<Vec<f64>, Halt> {
        let (system, own) = (&self.system, self.factors.diagonal());
        let mut shares = vec![0.0; system.len()];
        match self.lift.filter(|_| !self.flats.is_empty()) {
            None => (0..system.len()).for_each(|at| {
                shares[at] = f64::from(own[at].is_infinite() && system.units[at] > 0.0)
            }),
            Some(lift) => {
                if let Some(lifted) = system.lifted(0.0, 10.0 * lift, 0.0, &mut || Ok(()))? {
                    let pairs = shares.iter_mut().zip(lifted.diagonal()).zip(own);
                    pairs.for_each(|((share, lifted), own)| *share = (lifted / own).log10());
                }
            }
        }
        Ok(shares)
    }

    /// The diagonal of the inverse, or NaN where only a solve can give it. Flat directions are held.
    pub fn inverse_diagonal(&self) -> Result<Vec<f64>, Halt> {
        let (mut system, clock) = (self.system.clone(), &mut || Ok(()));
        if self.lift.is_none() {
            return Ok(self.factors.inverse_diagonal()?);
        }
        for (unit, share) in system.units.iter_mut().zip(self.flat_shares()?) {
            *unit *= f64::from(share < 0.5);
        }
        if let Some(factors) = system.lifted(0.0, 0.0, 0.0, clock)? {
            // The least determined variable loses most in J'J.
            let diagonal = factors.inverse_diagonal()?;
            let held = system.with(factors, 0.0, self.lift);
            let worst = (0..system.len())
                .filter(|&at| diagonal[at] > 0.0 && system.units[at] > 0.0)
                .max_by(|&a, &b| diagonal[a].total_cmp(&diagonal[b]));
            let agrees = |at: usize| {
                let unit: Vec<f64> = (0..system.len()).map(|it| f64::from(it == at)).collect();
                (held.solve(&unit, f64::EPSILON)[at] / diagonal[at] - 1.0).abs() <= 1e-5
            };
            if worst.is_none_or(agrees) {
                return Ok(diagonal);
            }
        }
        let factors = self.system.by_qr(0.0, clock)?;
        Ok(factors.map_or(Ok(vec![f64::NAN; system.len()]), |it| it.inverse_diagonal())?)
    }
}

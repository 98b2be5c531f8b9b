//! Adam in the bases of one block of a weight matrix.

use std::mem::swap;

use super::pace::Plan;
use super::side::{Bench, Side};
use crate::Scalar;
use crate::linalg::small::short_sum;
use crate::linalg::vector::flushed;
use crate::matmul::{Small, multiply};

/// The state is brought back to order 1 when it is this far from it.
const STRAY: f64 = 1e3;
/// Added to each √v, as a share of their usual size.
const FLOOR: f64 = 1e-6;
/// The share of a covariance that is new, unless one gradient has too low a rank for that.
const COVARIANCE_SHARE: f64 = 0.12;
/// The share of a step that goes by this gradient and not by the mean, as in Nesterov's method.
const FRESH_SHARE: f64 = 0.2;

#[derive(Clone, Debug)]
pub(super) struct Tile<T> {
    /// The tile's first column in its matrix.
    column: usize,
    pub sides: [Side<T>; 2],
    /// What gradients are divided by, so that their squares stay in range. It is 0 until there is one.
    pub unit: [T; 1],
    /// The running means of g and g², and the last step's g, all in the rotated bases.
    pub mean: Vec<T>,
    pub square: Vec<T>,
    pub last: Vec<T>,
    /// This step's, which is no part of the state until the step is taken.
    gradient: Vec<T>,
    pub sight: Sight<T>,
}

/// What a look at a gradient g has found. P is 1 / √v.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sight<T> {
    /// The unit of g, and the factor that takes the state to that unit.
    unit: T,
    growth: T,
    floor: T,
    /// g'P g. For a probe also g'P h and h'P h, where h is the last gradient.
    pub pull: f64,
    pub echo: f64,
    pub last_pull: f64,
}

/// Takes a matrix into the bases, or out of them. `spare` is spoiled.
#[inline(always)]
fn rotate<T: Scalar>(
    sides: &[Side<T>; 2],
    out: &mut [T],
    from: &[T],
    spare: &mut [T],
    is_inward: bool,
) {
    let shape = [sides[0].size, sides[1].size];
    let left = sides[0].basis().map(|it| it.transposed_if(!is_inward));
    let right = sides[1].basis().map(|it| it.transposed_if(is_inward));
    match (left, right, Small::new(from, shape)) {
        (Some(left), Some(right), from) => {
            multiply(spare, left, from);
            multiply(out, Small::new(spare, shape), right);
        }
        (Some(left), None, from) => multiply(out, left, from),
        (None, Some(right), from) => multiply(out, from, right),
        (None, None, _) => out[..shape[0] * shape[1]].copy_from_slice(&from[..shape[0] * shape[1]]),
    }
}

impl<T: Scalar> Tile<T> {
    pub fn new(column: usize, sides: [Side<T>; 2]) -> Self {
        let zeros = vec![T::zero(); sides[0].size * sides[1].size];
        Self {
            column,
            sides,
            unit: [T::zero()],
            mean: zeros.clone(),
            square: zeros.clone(),
            last: zeros.clone(),
            gradient: zeros,
            sight: Sight::default(),
        }
    }

    #[inline(always)]
    fn shape(&self) -> [usize; 2] {
        [self.sides[0].size, self.sides[1].size]
    }

    /// How long the matrices of its bench must be.
    pub fn room(&self) -> usize {
        (self.sides.iter().map(|it| it.basis.len())).fold(self.mean.len(), usize::max)
    }

    /// Where each of its runs of entries starts in a band and among its own, and their length.
    #[inline(always)]
    fn runs(&self, stride: usize) -> impl Iterator<Item = [usize; 3]> + use<T> {
        let [rows, columns] = self.shape();
        let first = self.column;
        // Whole rows are one run, which matters for a narrow matrix.
        let (count, len) = if columns == stride {
            (1, rows * columns)
        } else {
            (rows, columns)
        };
        (0..count).map(move |row| [row * stride + first, row * len, len])
    }

    /// Looks at the gradient of its band, and changes no state. If `probes`, it replaces that by P g.
    #[inline(always)]
    pub fn look(
        &mut self,
        band: &mut [T],
        stride: usize,
        share: f64,
        probes: bool,
        bench: &mut Bench<T>,
    ) {
        let [own, spare, out] = &mut bench.matrices;
        let len = self.mean.len();
        let own = &mut own[..len];
        let mut unit = self.unit[0];
        let usual = short_sum(&self.square, &self.square, |v, _| v);
        let mut scale_by = |unit: T| {
            let per_unit = if unit > T::zero() {
                unit.recip()
            } else {
                T::zero()
            };
            for [from, to, len] in self.runs(stride) {
                (own[to..][..len].iter_mut().zip(&band[from..][..len]))
                    .for_each(|(own, &g)| *own = g * per_unit);
            }
            short_sum(own, own, |g, _| g * g)
        };
        let size = (scale_by(unit).max(usual).widened() / len as f64).sqrt();
        if !(STRAY.recip()..STRAY).contains(&size) {
            let entries = self
                .runs(stride)
                .flat_map(|[from, _, len]| &band[from..][..len]);
            let size = entries.fold(
                unit * T::narrowed((usual.widened() / len as f64).sqrt()),
                |size, g| size.max(g.abs()),
            );
            if size >= T::min_positive_value() / T::epsilon() {
                unit = size.min(T::min_positive_value().recip());
                scale_by(unit);
            }
        }
        rotate(&self.sides, &mut self.gradient, own, spare, true);

        // A state that has faded to nothing may be very far from the new unit.
        let growth = if unit == self.unit[0] {
            T::one()
        } else {
            (self.unit[0] / unit).min(T::narrowed(1e15))
        };
        let typical = growth.widened() * (usual.widened() / len as f64).sqrt();
        let [keep, share, floor] =
            [1.0 - share, share, FLOOR * typical.max(STRAY.recip())].map(T::narrowed);
        let keep = keep * growth * growth;
        for ((scaled, &g), &v) in own.iter_mut().zip(&self.gradient).zip(&self.square) {
            *scaled = ((keep * v + share * g * g).sqrt() + floor).recip();
        }
        let in_units = |sum: T| unit.widened() * sum.widened();
        self.sight = Sight {
            unit,
            growth,
            floor,
            pull: in_units(short_sum(&self.gradient, own, |g, p| g * g * p)),
            ..Sight::default()
        };
        if probes {
            self.sight.last_pull =
                in_units(short_sum(&self.last, own, |h, p| h * h * p) * growth * growth);
            own.iter_mut()
                .zip(&self.gradient)
                .for_each(|(p, &g)| *p *= g);
            self.sight.echo = in_units(short_sum(&self.last, own, |h, d| h * d) * growth);
            rotate(&self.sides, out, own, spare, false);
            (self.runs(stride))
                .for_each(|[to, from, len]| band[to..][..len].copy_from_slice(&out[from..][..len]));
        }
    }

    /// Takes the step for the gradient that it has looked at.
    #[inline(always)]
    pub fn advance(
        &mut self,
        [w, average]: [&mut [T]; 2],
        stride: usize,
        plan: &Plan,
        bench: &mut Bench<T>,
    ) {
        if self.unit[0] != self.sight.unit {
            self.change_unit();
        }
        if plan.clip < 1.0 {
            self.gradient
                .iter_mut()
                .for_each(|g| *g *= T::narrowed(plan.clip));
        }
        if let Some(share) = plan.covariance_share {
            self.learn_covariances(share, bench);
        }
        if plan.turns {
            self.turn(bench);
        }
        let [update, spare, out] = &mut bench.matrices;
        let floor = self.sight.floor;
        let [mean_share, square_share, fresh] =
            [plan.mean_share, plan.square_share, FRESH_SHARE].map(T::narrowed);
        let state = self.mean.iter_mut().zip(&mut self.square);
        for ((update, &g), (m, v)) in update.iter_mut().zip(&self.gradient).zip(state) {
            *m = flushed(*m + mean_share * (g - *m));
            *v = flushed(*v + square_share * (g * g - *v));
            *update = (*m + fresh * (g - *m)) / (v.sqrt() + floor);
        }
        swap(&mut self.last, &mut self.gradient);
        rotate(&self.sides, out, update, spare, false);
        let [rate, drift, share] = [plan.rate, plan.drift, plan.average_share].map(T::narrowed);
        for [to, from, len] in self.runs(stride) {
            let weights = w[to..][..len].iter_mut().zip(&mut average[to..][..len]);
            for ((w, mean), &update) in weights.zip(&out[from..][..len]) {
                *w = flushed(*w - rate * update + drift * (*w - *mean));
                *mean = flushed(*mean + share * (*w - *mean));
            }
        }
    }

    #[cold]
    fn change_unit(&mut self) {
        let Sight { unit, growth, .. } = self.sight;
        let covariances = self.sides.iter_mut().flat_map(|side| &mut side.covariance);
        (self.square.iter_mut().chain(covariances))
            .for_each(|it| *it = flushed(*it * growth * growth));
        self.mean
            .iter_mut()
            .for_each(|it| *it = flushed(*it * growth));
        self.unit = [unit];
    }

    #[inline(always)]
    fn learn_covariances(&mut self, least_share: f64, bench: &mut Bench<T>) {
        let shape = self.shape();
        let [weighted, sample, _] = &mut bench.matrices;
        (self.sides.iter().zip(&mut bench.weights)).for_each(|(side, it)| side.write_weights(it));
        let gradient = Small::new(&self.gradient, shape);
        let [of_rows, of_columns] = &bench.weights;
        for (index, side) in self
            .sides
            .iter_mut()
            .enumerate()
            .filter(|it| !it.1.basis.is_empty())
        {
            let rows = weighted
                .chunks_mut(shape[1])
                .zip(self.gradient.chunks(shape[1]));
            for ((row, own), &weight) in rows.zip(of_rows) {
                for ((entry, &g), &other) in row.iter_mut().zip(own).zip(of_columns) {
                    *entry = g * if index == 0 { other } else { weight };
                }
            }
            let weighted = Small::new(weighted, shape).transposed_if(index == 1);
            multiply(sample, weighted, gradient.transposed_if(index == 0));
            let share = COVARIANCE_SHARE.min(0.5 * shape[1 - index] as f64 / shape[index] as f64);
            side.learn(sample, T::narrowed(share.max(least_share)));
        }
    }

    /// Turns both bases, and all that is held in them. Mean squares go by the squares of the turn.
    #[inline(always)]
    fn turn(&mut self, bench: &mut Bench<T>) {
        let (shape, len) = (self.shape(), self.mean.len());
        for (index, side) in self.sides.iter_mut().enumerate() {
            if !side.turn(bench) {
                continue;
            }
            let [turn, new, _] = &mut bench.matrices;
            let mut carry = |turn: &[T], held: &mut [T]| {
                let turn = Small::new(turn, [side.size; 2]);
                let old = Small::new(held, shape);
                match index {
                    0 => multiply(new, turn, old),
                    _ => multiply(new, old, turn.transposed_if(true)),
                }
                held.copy_from_slice(&new[..len]);
            };
            carry(turn, &mut self.mean);
            carry(turn, &mut self.gradient);
            turn[..side.basis.len()]
                .iter_mut()
                .for_each(|it| *it = flushed(*it * *it));
            carry(turn, &mut self.square);
        }
    }
}

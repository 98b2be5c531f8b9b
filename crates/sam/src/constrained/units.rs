//! The unit of each variable, from the sizes of all that is known at the start.
//!
//! In good units, a variable's start, the distance of a function from its limit, and each slope and
//! curvature are all about 1. Each such number is one equation in the logarithms of the units, as in
//! the scaling of Curtis and Reid (1972). They disagree, and some are wild, so each unit is the median
//! of what they say.

use std::ops::RangeInclusive;

use super::scaling::{Slopes, Values};
use crate::linalg::sparse::Columns;

/// Rounds of medians. More would only let sizes drift along a chain of equations.
const ROUNDS: usize = 6;

/// A unit of 1 is kept while the evidence lies within these powers of two, since the caller's own units
/// are mostly better than any guess. One that is too large does more harm than one that is too small.
const PLAUSIBLE: RangeInclusive<f32> = -24.0..=20.0;
/// The lower end for a variable whose start or bounds are as small.
const LEAST_WITH_A_SMALL_START: f32 = -6.0;

/// A size that is this far below another, as a power of two, may be only its rounding.
const TINY: f32 = -36.0;

/// The sizes in a problem at its start, in the caller's units. Those that say nothing are 0.
pub(super) struct Survey {
    pub value: f64,
    /// How far each constraint is from its nearer limit, or else from its other one. It is negative
    /// if the constraint holds.
    pub distances: Vec<f64>,
    pub slopes: Slopes,
    /// The diagonal of the Hessian.
    pub curvatures: Vec<f64>,
    /// How far each variable must move for the curvature of the constraints to matter, if that is known.
    pub reaches: Vec<f64>,
}

/// A node is a variable, a constraint or f. This says that its logarithm is `offset + power * other`.
struct Relation {
    other: usize,
    power: f32,
    offset: f32,
}

/// The size of a variable by itself, with no evaluation: that of its start, or else of its bounds.
pub(super) fn own_size(start: f64, [low, high]: [f64; 2]) -> Option<f64> {
    let sizes = [start.abs(), low.abs().min(high.abs()), high - low];
    sizes.into_iter().find(|size| size.is_normal())
}

impl Survey {
    pub fn of(values: &Values, slopes: &Slopes, hessian: &Columns, limits: &[[f64; 2]]) -> Self {
        let distance = |(&value, limits): (&f64, &[f64; 2])| {
            let both = limits.iter().map(|limit| (value - limit).abs());
            let clear = both.filter(|&it| it > 1e-12 * value.abs() && it.is_finite());
            let sign = if (limits[0]..=limits[1]).contains(&value) {
                -1.0
            } else {
                1.0
            };
            sign * clear.reduce(f64::min).unwrap_or(0.0)
        };
        let mut curvatures = vec![0.0; slopes.gradient.len()];
        (hessian.entries().filter(|it| it.0 == it.1)).for_each(|(at, _, it)| curvatures[at] = it);
        Self {
            value: values.objective,
            distances: values
                .constraints
                .iter()
                .zip(limits)
                .map(distance)
                .collect(),
            slopes: slopes.clone(),
            curvatures,
            reaches: Vec::new(),
        }
    }

    /// Whether nothing is known of some variable that starts at zero, as at the centre of a circle.
    pub fn lacks_a_size(&self, start: &[f64]) -> bool {
        let is_blank = |at: usize| {
            let mut slopes = self.slopes.jacobian.column(at).map(|it| it.1);
            [start[at], self.slopes.gradient[at], self.curvatures[at]] == [0.0; 3]
                && slopes.all(|it| it == 0.0)
        };
        (0..start.len()).any(is_blank)
    }

    /// Drops whatever differs in a survey of a point as near to the start. It only shows how far off
    /// the start they were taken.
    pub fn keep_common(&mut self, other: &Self) {
        let keep = |own: &mut [f64], other: &[f64]| {
            for (own, other) in own.iter_mut().zip(other) {
                *own *= f64::from((*own - other).abs() <= 0.1 * own.abs());
            }
        };
        keep(std::slice::from_mut(&mut self.value), &[other.value]);
        keep(&mut self.distances, &other.distances);
        keep(&mut self.curvatures, &other.curvatures);
        keep(&mut self.slopes.gradient, &other.slopes.gradient);
        if self.slopes.jacobian.has_pattern_of(&other.slopes.jacobian) {
            keep(
                &mut self.slopes.jacobian.values,
                &other.slopes.jacobian.values,
            );
        }
    }

    fn relations(&self) -> Vec<Vec<Relation>> {
        let n = self.curvatures.len();
        let objective = n + self.distances.len();
        let mut relations: Vec<Vec<Relation>> = (0..=objective).map(|_| Vec::new()).collect();
        let mut relate = |function: usize, variable: usize, power: f32, entry: f64| {
            if entry.is_normal() {
                let offset = entry.abs().log2() as f32;
                relations[function].push(Relation {
                    other: variable,
                    power,
                    offset,
                });
                relations[variable].push(Relation {
                    other: function,
                    power: power.recip(),
                    offset: -offset / power,
                });
            }
        };
        for (row, at, slope) in self.slopes.jacobian.entries() {
            relate(n + row, at, 1.0, slope);
        }
        for (at, &slope) in self.slopes.gradient.iter().enumerate() {
            relate(objective, at, 1.0, slope);
        }
        for (at, &curvature) in self.curvatures.iter().enumerate() {
            relate(objective, at, 2.0, curvature);
        }
        relations
    }

    /// The logarithm of each node's size.
    fn logarithms(&self, start: &[f64], bounds: &[[f64; 2]]) -> Vec<Option<f32>> {
        let relations = self.relations();
        let sizes = start.iter().chain(&self.distances).chain([&self.value]);
        let direct: Vec<Option<f32>> = sizes.map(|&it| logarithm(it)).collect();
        let of_bounds = |at: usize| logarithm(own_size(0.0, *bounds.get(at)?)?);
        let of_newton = |at: usize| logarithm(self.slopes.gradient.get(at)? / self.curvatures[at]);

        let of_reach = |at: usize| logarithm(*self.reaches.get(at)?);

        // A limit that holds may stand for none, and f may have an offset, so those are asked late. A tiny size may be
        // what rounding has left of a zero, so it counts only if nothing else is known.
        let mut found = vec![None; relations.len()];
        let distance = |at: usize| self.distances.get(at.checked_sub(start.len())?);
        let of_start =
            |at: usize| direct[at].filter(|_| at < start.len() || distance(at) > Some(&0.0));
        let of_limits = |at: usize| of_bounds(at).or(distance(at).and(direct[at]));
        let steepest = |at: usize| {
            let slopes = relations[at]
                .iter()
                .filter(|it| it.power == 1.0 && at >= start.len());
            slopes.map(|it| it.offset).reduce(f32::max).unwrap_or(0.0)
        };
        let is_tiny = |at: usize, size: f32| size - steepest(at) < TINY;
        let seeds = [
            &of_start as &dyn Fn(usize) -> Option<f32>,
            &of_newton,
            &of_limits,
            &of_reach,
        ];
        let turns = [false, true]
            .into_iter()
            .flat_map(|tiny| seeds.map(|seed| (seed, tiny)));
        for (seed, may_be_tiny) in
            turns.chain([(&(|at| direct[at]) as &dyn Fn(usize) -> Option<f32>, true)])
        {
            for (at, found) in found.iter_mut().enumerate().filter(|it| it.1.is_none()) {
                *found = seed(at).filter(|&size| may_be_tiny || !is_tiny(at, size));
            }
            let reached = (0..found.len()).filter(|&it| found[it].is_some()).collect();
            spread(&relations, &mut found, reached);
        }
        // What is left has sizes only next to one another. Most of them are taken to be near 1.
        let mut votes = Vec::new();
        for node in 0..found.len() {
            if found[node].is_none() {
                found[node] = Some(0.0);
                let group = spread(&relations, &mut found, vec![node]);
                votes.clear();
                votes.extend(group.iter().filter_map(|&it| found[it]));
                let middle = median(&mut votes).unwrap_or(0.0);
                group
                    .iter()
                    .for_each(|&it| found[it] = found[it].map(|it| it - middle));
            }
        }
        for node in (0..ROUNDS).flat_map(|_| (0..relations.len()).rev()) {
            votes.clear();
            let own = [
                direct[node],
                of_bounds(node),
                direct[node].filter(|_| node < start.len()),
            ];
            votes.extend(own.into_iter().flatten());
            votes.extend(relations[node].iter().filter_map(|it| it.vote(&found)));
            let last = found[node].unwrap_or(0.0);
            votes.retain(|vote| (vote - last).abs() < -TINY);
            found[node] = median(&mut votes).or(Some(last));
        }
        found
    }

    /// A power of two for each variable.
    pub fn units(&self, start: &[f64], bounds: &[[f64; 2]]) -> Vec<f64> {
        let found = self.logarithms(start, bounds);
        let power = |at: usize| {
            let widest = logarithm(bounds[at][1] - bounds[at][0]).unwrap_or(f32::INFINITY);
            found[at].map_or(0.0, |it| it.min(widest))
        };
        let is_plausible = |&at: &usize| {
            let own = own_size(start[at], bounds[at]).and_then(logarithm);
            PLAUSIBLE.contains(&power(at))
                && own.is_none_or(|own| own.max(power(at)) >= LEAST_WITH_A_SMALL_START)
        };
        let is_extreme = |at: &usize| !PLAUSIBLE.contains(&power(*at));
        // A caller who has many variables in extreme units has taken no care over the rest.
        let is_trusted = 4 * (0..start.len()).filter(is_extreme).count() < start.len();
        let unit = |at: usize| match is_trusted && is_plausible(&at) {
            true => 1.0,
            false => 2.0_f64.powi(power(at).round().clamp(-500.0, 500.0) as i32),
        };
        (0..start.len()).map(unit).collect()
    }
}

fn logarithm(size: f64) -> Option<f32> {
    size.is_normal().then(|| size.abs().log2() as f32)
}

impl Relation {
    fn vote(&self, found: &[Option<f32>]) -> Option<f32> {
        Some(self.offset + self.power * found[self.other]?)
    }
}

/// Gives a first value to each node that is linked to one of the `reached`, the nearest first, and
/// returns them all.
fn spread(
    relations: &[Vec<Relation>],
    found: &mut [Option<f32>],
    mut reached: Vec<usize>,
) -> Vec<usize> {
    let (mut votes, mut next) = (Vec::new(), 0);
    while let Some(&node) = reached.get(next) {
        next += 1;
        for &Relation { other, .. } in &relations[node] {
            if found[other].is_none() {
                votes.clear();
                votes.extend(relations[other].iter().filter_map(|it| it.vote(found)));
                found[other] = median(&mut votes);
                reached.push(other);
            }
        }
    }
    reached
}

fn median(votes: &mut [f32]) -> Option<f32> {
    let middles = [votes.len().checked_sub(1)? / 2, votes.len() / 2];
    let [low, high] = middles.map(|at| *votes.select_nth_unstable_by(at, f32::total_cmp).1);
    // Between a size and a leftover of rounding there is no middle way.
    let nearer_to_one = if low.abs() < high.abs() { low } else { high };
    Some(if low - high < TINY {
        nearer_to_one
    } else {
        low.midpoint(high)
    })
}

//! The limit of a derivative at a point, from pairs of neighbours at ever smaller or larger steps.
//!
//! Three rungs give two Richardson estimates of the mean of the sides, and two of the jump between
//! them. Each entry keeps the estimate whose pair agrees best.

use super::largest_of;
use crate::list::{CollectVec, MapEach};
use crate::op::Tally;

/// Each rung's step is this many times the next one's.
const RATIO: f64 = 4.0;
pub(crate) const FIRST_STEP: f64 = 1.0 / 4096.0;
/// A variable's size may be far from the scale of the function, so the ladder spans 1e-26 to 1e10.
const MOST_DOWN: i32 = 37;
const MOST_UP: i32 = 22;
/// The level at which a step is a quarter of its variable.
const LONGEST_LEVEL: i32 = 5;
/// How many lines through the point may show nothing.
const SPARE_LINES: usize = 2;
/// A smaller jump is no reason to doubt a second derivative.
const LEAST_KINK: f64 = 1e-3;
/// Estimates that agree no better than this show no limit.
const SIGN_OF_A_LIMIT: f64 = 1e-2;

fn step_at(level: i32) -> f64 {
    FIRST_STEP * RATIO.powi(level)
}

/// Some derivatives at one point.
#[derive(Default)]
pub(crate) struct Sample {
    pub derivatives: Vec<f64>,
    /// What each is a derivative of: one value for each row of them.
    pub values: Vec<f64>,
    /// The error of a derivative, as a share of its value, if it came from a difference.
    pub rounding: f64,
    pub tally: Tally,
    /// A digest of the path taken, where that is known.
    pub path: u64,
}

impl Sample {
    fn value(&self, entry: usize) -> f64 {
        self.values[entry * self.values.len() / self.derivatives.len()]
    }

    /// Whether its values are within this share of `other`'s.
    pub fn is_near(&self, other: &Self, share: f64) -> bool {
        let mut pairs = self.values.iter().zip(&other.values);
        pairs.all(|(there, here)| (there - here).abs() <= share * here.abs())
    }

    /// Whether each derivative is the mean of two sides, to within this share of the largest of the three.
    pub fn is_mean_of(&self, rung: &Rung, share: f64) -> bool {
        let [Some(ahead), Some(behind)] = rung else {
            return false;
        };
        let sides = ahead.derivatives.iter().zip(&behind.derivatives);
        (self.derivatives.iter().zip(sides)).all(|(own, (a, b))| {
            (0.5 * (a + b) - own).abs() <= share * own.abs().max((a - b).abs())
        })
    }
}

/// The neighbours on the two sides, where there is one.
pub(crate) type Rung = [Option<Sample>; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LimitVerdict {
    /// The path's own derivative is right, as the neighbours at this step show.
    Own { step: f64 },
    /// The path's own is wrong. This is the limit, and the size that it is accurate next to.
    Limit { value: f64, scale: f64, step: f64 },
    /// The path's own is wrong, and rounding hides the limit.
    Rough,
    /// The path's own stands, since the function is not smooth or the path is not thin.
    Kink,
    /// No limit shows: the function jumps, or its derivative has no bound.
    Unknown,
}

/// What the path gives at the point, and what is asked of a limit.
pub(crate) struct Ladder<'a> {
    pub own: &'a Sample,
    /// The precision in which `own` was computed.
    pub epsilon: f64,
    /// The relative error that a limit may have.
    pub accuracy: f64,
    /// What takes each entry to common units, or 0 if that is not known. An entry that is zero has no
    /// size of its own, and is judged next to the others.
    pub weights: &'a [f64],
    /// About how large an entry is in those units, for each unit that the values change in a unit step.
    pub gain: f64,
    /// How many lines through the point must agree on a limit. More than two says that there may well be
    /// no shortcut, so that the path's own derivative has the benefit of any doubt.
    pub lines: usize,
}

#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    error: f64,
    /// The entry's own size, and that with a share of the largest entry's.
    size: f64,
    scale: f64,
    /// Half the difference between the sides, if that is the same at each step.
    jump: f64,
    step: f64,
}

impl Estimate {
    fn share(self) -> f64 {
        if self.error == 0.0 {
            0.0
        } else {
            self.error / self.scale
        }
    }

    /// Once a limit shows, an estimate must agree with it. Far away or inside the thin path, another
    /// kink or a plateau could pass for an answer.
    fn improves_on(self, old: Self) -> bool {
        if old.share() > SIGN_OF_A_LIMIT {
            return self.share() < old.share();
        }
        self.error < old.error && (self.value - old.value).abs() <= 8.0 * old.error
    }
}

impl Ladder<'_> {
    /// `rung` gives the neighbours at a step, or `None` if that is too short to leave the path.
    pub fn verdicts(&self, rung: &mut dyn FnMut(f64) -> Option<Rung>) -> Vec<LimitVerdict> {
        let count = self.own.derivatives.len();
        let mut at = |level: i32| rung(step_at(level));
        let first = at(0);
        // One rung is enough where the path is right, as it is at the end of most iterations.
        let tolerance = (0.1 * self.accuracy).max(16.0 * self.epsilon);
        if (first.as_ref()).is_some_and(|rung| self.own.is_mean_of(rung, tolerance)) {
            return vec![LimitVerdict::Own { step: step_at(2) }; count];
        }
        let [middle, top] = [1, 2].map_each(|level| at(level).unwrap_or_default());
        let mut best = vec![None; count];
        if let Some(first) = first {
            let mut goes_on = self.improve([&top, &middle, &first], 1, &mut best);
            let (mut upper, mut lower) = (None, first);
            for level in 1..=MOST_DOWN {
                let Some(next) = goes_on.then(|| at(-level)).flatten() else {
                    break;
                };
                goes_on = self.improve(
                    [upper.as_ref().unwrap_or(&middle), &lower, &next],
                    1 - level,
                    &mut best,
                );
                upper = Some(std::mem::replace(&mut lower, next));
            }
        }
        let mut goes_on = !best
            .iter()
            .all(|best| best.is_some_and(|best| self.is_final(best)));
        let (mut upper, mut lower) = (top, middle);
        for level in 3..=MOST_UP {
            if !goes_on || (level > LONGEST_LEVEL && !self.is_unmoved(&upper)) {
                break;
            }
            let next = at(level).unwrap_or_default();
            goes_on = self.improve([&next, &upper, &lower], level - 1, &mut best);
            lower = std::mem::replace(&mut upper, next);
        }
        let verdict = |(&own, best): (&f64, Option<Estimate>)| self.verdict(own, best);
        self.own
            .derivatives
            .iter()
            .zip(best)
            .map(verdict)
            .collect_vec()
    }

    /// Whether a step has hardly changed the values, and so is short whatever its length.
    fn is_unmoved(&self, rung: &Rung) -> bool {
        (rung.iter()).all(|side| {
            side.as_ref()
                .is_some_and(|side| side.is_near(self.own, 0.01))
        })
    }

    fn is_lenient(&self) -> bool {
        self.lines > 2
    }

    fn is_final(&self, estimate: Estimate) -> bool {
        estimate.share() <= 0.01 * self.accuracy
    }

    /// Gives each entry the estimate of these rungs if it is the best so far. Says whether another
    /// rung is worth taking. An iteration's derivatives can be wild at one step and fine at the next.
    fn improve(&self, rungs: [&Rung; 3], middle_level: i32, best: &mut [Option<Estimate>]) -> bool {
        let blur = 1e3 * self.epsilon * largest_of(self.own.values.iter().copied());
        let estimates: Vec<_> = (0..best.len())
            .map(|entry| self.estimate(rungs, entry, blur))
            .collect_vec();
        let peers = estimates
            .iter()
            .zip(self.weights)
            .filter_map(|(new, weight)| {
                let new = new.filter(|new| new.share() <= 0.01 * SIGN_OF_A_LIMIT)?;
                Some(new.size * weight)
            });
        let largest = largest_of(peers);
        let heaviest = largest_of(self.weights.iter().copied());
        let changes = rungs[1]
            .iter()
            .flatten()
            .flat_map(|side| side.values.iter().zip(&self.own.values));
        let change = largest_of(changes.map(|(there, here)| there - here));
        let least_scale = 0.2 * largest.max(self.gain * change / step_at(middle_level));
        let mut goes_on = false;
        for ((best, new), &weight) in best.iter_mut().zip(estimates).zip(self.weights) {
            if best.is_some_and(|old| self.is_final(old)) {
                continue;
            }
            let known_scale = best
                .filter(|old| old.share() <= SIGN_OF_A_LIMIT)
                .map_or(0.0, |old| old.scale);
            let weight = if weight > 0.0 { weight } else { heaviest };
            let new = new.map(|new| Estimate {
                scale: known_scale.max(new.size + least_scale / weight),
                step: step_at(middle_level + 1),
                ..new
            });
            let better = new.filter(|&new| best.is_none_or(|old| new.improves_on(old)));
            *best = better.or(*best);
            goes_on |= !best.is_some_and(|best| {
                self.is_final(best) || (better.is_none() && best.share() <= 0.1 * self.accuracy)
            });
        }
        goes_on
    }

    /// From the longest step to the shortest. `None` unless the values close in on the point's own,
    /// to within `blur`.
    fn estimate(&self, rungs: [&Rung; 3], entry: usize, blur: f64) -> Option<Estimate> {
        let (mut sides, mut rounding, own_value) = ([None; 2], 0.0, self.own.value(entry));
        for (side, found) in sides.iter_mut().enumerate() {
            let [Some(far), Some(middle), Some(near)] = rungs.map_each(|rung| rung[side].as_ref())
            else {
                continue;
            };
            let values = [far, middle, near].map_each(|sample| sample.value(entry));
            let derivatives = [far, middle, near].map_each(|sample| sample.derivatives[entry]);
            if !values.iter().chain(&derivatives).all(|x| x.is_finite()) {
                continue;
            }
            let spread = (values[0] - values[1])
                .abs()
                .max((values[1] - values[2]).abs());
            if !(values[2] - own_value).abs().le(&(spread + blur)) {
                return None;
            }
            (*found, rounding) = (Some(derivatives), near.rounding * own_value.abs());
        }
        let extrapolated = |[far, middle, near]: [f64; 3], order: i32| {
            let share = (RATIO.powi(order) - 1.0).recip();
            [
                middle + share * (middle - far),
                near + share * (near - middle),
            ]
        };
        let (means, jumps) = match sides {
            [Some(a), Some(b)] => (
                extrapolated([0, 1, 2].map_each(|rung| 0.5 * (a[rung] + b[rung])), 2),
                extrapolated([0, 1, 2].map_each(|rung| 0.5 * (a[rung] - b[rung])), 1),
            ),
            [a, b] => (extrapolated(a.or(b)?, 1), [0.0; 2]),
        };
        let mut sizes = [0, 1, 2].map_each(|rung| {
            sides
                .iter()
                .flatten()
                .fold(0.0, |size, side| side[rung].abs().max(size))
        });
        let falls = [sizes[0] / sizes[1], sizes[1] / sizes[2]];
        let is_power = |order| {
            falls
                .iter()
                .all(|fall| (fall / RATIO.powi(order) - 1.0).abs() < 0.1)
        };
        if (3..=12).any(is_power) {
            // It vanishes as a power of the step too high for the extrapolation to remove.
            let (error, size) = (sizes[2] + rounding, sizes[0]);
            return Some(Estimate {
                value: 0.0,
                error,
                size,
                scale: size,
                jump: 0.0,
                step: 0.0,
            });
        }
        // The median, which one wild rung cannot raise.
        sizes.sort_by(f64::total_cmp);
        let jump = jumps[1].abs();
        let unsteadiness = (jumps[0] - jumps[1]).abs();
        let is_steady = jump > rounding && unsteadiness <= 0.02 * jump;
        let doubt = if is_steady { 0.0 } else { jump };
        Some(Estimate {
            value: means[1],
            error: (means[0] - means[1]).abs().max(doubt) + rounding,
            size: sizes[1],
            scale: sizes[1],
            jump: if is_steady { jump + unsteadiness } else { 0.0 },
            step: 0.0,
        })
    }

    fn verdict(&self, own: f64, best: Option<Estimate>) -> LimitVerdict {
        let Some(
            best @ Estimate {
                value, scale, step, ..
            },
        ) = best
        else {
            return LimitVerdict::Unknown;
        };
        // A limit that is sharp in its own units is not excused by larger entries.
        let is_sharp = best.error <= self.accuracy * value.abs();
        let floor = if is_sharp { best.size } else { scale };
        let excused = (0.25 * self.accuracy).max(if self.is_lenient() { 1e-5 } else { 0.0 });
        let slack =
            excused * best.size + 1e-5 * floor * self.accuracy + 16.0 * self.epsilon * floor;
        let (miss, share) = ((own - value).abs(), best.share());
        let is_between = miss <= 4.0 * best.error + slack + best.jump;
        if share > SIGN_OF_A_LIMIT {
            match miss > 1e3 * (best.error + scale) {
                true => LimitVerdict::Rough,
                false => LimitVerdict::Unknown,
            }
        } else if is_between && best.jump > LEAST_KINK * scale {
            LimitVerdict::Kink
        } else if is_between
            && (share <= 10.0 * self.accuracy || best.jump > 0.0 || self.is_lenient())
        {
            LimitVerdict::Own { step }
        } else if share <= 0.5 * self.accuracy {
            LimitVerdict::Limit { value, scale, step }
        } else {
            LimitVerdict::Rough
        }
    }

    /// A limit needs several lines through the point to agree, or all that show one. A function that
    /// is not smooth can have another along each, and rounding can mislead any. `rung` also takes the
    /// line's number.
    pub fn confirmed_verdicts(
        &self,
        rung: &mut dyn FnMut(u32, f64) -> Option<Rung>,
    ) -> Vec<LimitVerdict> {
        let mut votes = vec![Vec::new(); self.own.derivatives.len()];
        let mut settled = vec![None; votes.len()];
        for line in 0..self.lines + SPARE_LINES {
            let latest = self.verdicts(&mut |step| rung(line as u32, step));
            for ((votes, settled), latest) in votes.iter_mut().zip(&mut settled).zip(latest) {
                if settled.is_none() {
                    *settled = self.outcome(votes, latest);
                    votes.extend(settled.is_none().then_some(latest));
                }
            }
            if !settled.contains(&None) {
                break;
            }
        }
        let undecided = |votes: &[LimitVerdict]| {
            let limits = || votes.iter().filter(|it| it.step().is_some());
            let first = limits().next().copied();
            let is_agreed = |first: &LimitVerdict| {
                limits().all(|&it| distance(*first, it) <= Some(self.accuracy))
            };
            first.filter(is_agreed).unwrap_or(LimitVerdict::Rough)
        };
        (settled.into_iter().zip(&votes))
            .map(|(settled, votes)| settled.unwrap_or_else(|| undecided(votes)))
            .collect_vec()
    }

    /// What one more line settles, if anything.
    fn outcome(&self, votes: &[LimitVerdict], latest: LimitVerdict) -> Option<LimitVerdict> {
        let distances = || votes.iter().filter_map(|&it| distance(it, latest));
        match latest {
            LimitVerdict::Own { .. } | LimitVerdict::Kink => Some(latest),
            LimitVerdict::Unknown if votes == [latest] => Some(latest),
            _ if distances().filter(|&it| it > LEAST_KINK).count()
                > if self.is_lenient() { 0 } else { 2 } =>
            {
                Some(LimitVerdict::Kink)
            }
            _ => (distances().filter(|&it| it <= self.accuracy).count() + 1 >= self.lines)
                .then_some(latest),
        }
    }
}

/// How far apart two limits are, next to their scale.
fn distance(first: LimitVerdict, second: LimitVerdict) -> Option<f64> {
    let [(a, a_scale), (b, b_scale)] = [first.limit()?, second.limit()?];
    Some((a - b).abs() / a_scale.max(b_scale).max(f64::MIN_POSITIVE))
}

impl LimitVerdict {
    fn limit(self) -> Option<(f64, f64)> {
        match self {
            Self::Limit { value, scale, .. } => Some((value, scale)),
            _ => None,
        }
    }

    /// A step at which the neighbours, with those at a quarter of it, give the limit.
    pub fn step(self) -> Option<f64> {
        match self {
            Self::Own { step } | Self::Limit { step, .. } => Some(step),
            _ => None,
        }
    }

    /// The derivative to report in place of `own`. One that `must_exist` is never left in doubt.
    pub fn replacement(self, must_exist: bool) -> Option<f64> {
        match self {
            Self::Limit { value, .. } => Some(value),
            Self::Rough => Some(f64::NAN),
            Self::Unknown if must_exist => Some(f64::NAN),
            Self::Own { .. } | Self::Kink | Self::Unknown => None,
        }
    }
}

pub(crate) fn are_smooth(verdicts: &[LimitVerdict]) -> bool {
    !verdicts
        .iter()
        .any(|verdict| matches!(verdict, LimitVerdict::Kink | LimitVerdict::Unknown))
}

/// The relative error allowed in a first and in a second derivative.
pub(crate) const ACCURACY: [f64; 2] = [1e-6, 1e-4];

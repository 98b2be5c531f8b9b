//! The limit of a derivative at a point, from pairs of neighbours at ever smaller or larger steps.
//!
//! Three rungs give two Richardson estimates of the mean of the sides, and two of the jump between
//! them. Each entry keeps the estimate whose pair agrees best.

use super::largest_of;
use crate::list::{CollectVec, MapEach};

/// Each rung's step is this many times the next one's.
const RATIO: f64 = 4.0;
const FIRST_STEP: f64 = 1.0 / 4096.0;
/// A variable at zero says nothing of its unit, so the ladder spans 1e-14 to 1e10.
const MOST_DOWN: i32 = 17;
const MOST_UP: i32 = 22;
/// The level at which a step is a quarter of its variable.
const LONGEST_LEVEL: i32 = 5;
/// How many lines through the point may be tried.
const LINES: u32 = 4;
/// A smaller jump could be noise that happens to be steady.
const LEAST_KINK: f64 = 1e-3;
/// Estimates that agree no better than this show no limit.
const SIGN_OF_A_LIMIT: f64 = 1e-2;

fn step_at(level: i32) -> f64 {
    FIRST_STEP * RATIO.powi(level)
}

/// Some derivatives at one point.
pub(crate) struct Sample {
    pub derivatives: Vec<f64>,
    /// What each is a derivative of: one value for each, or one for all.
    pub values: Vec<f64>,
    /// The error of a derivative, as a share of its value, if it came from a difference.
    pub rounding: f64,
}

impl Sample {
    pub fn new(derivatives: Vec<f64>, values: Vec<f64>) -> Self {
        Self {
            derivatives,
            values,
            rounding: 0.0,
        }
    }

    fn value(&self, entry: usize) -> f64 {
        self.values[entry.min(self.values.len() - 1)]
    }
}

/// The neighbours on the two sides, where there is one.
pub(crate) type Rung = [Option<Sample>; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LimitVerdict {
    /// The path's own derivative is right.
    Own,
    /// The path's own is wrong. This is the limit, and the size that it is accurate next to.
    Limit { value: f64, scale: f64 },
    /// The path's own is wrong, and rounding hides the limit.
    Rough,
    /// The two sides have different limits.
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
    /// About how large an entry is for each unit that the values change in a unit step. An entry
    /// that is zero has no size of its own to be judged by.
    pub gain: f64,
    /// If the entries belong to variables, how far each moves. One that stays may be in any unit, so
    /// it sets no scale for the others.
    pub moving: &'a [f64],
}

#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    error: f64,
    /// The entry's own size, and that with a share of the largest entry's.
    size: f64,
    scale: f64,
    has_steady_jump: bool,
}

impl Estimate {
    fn share(self) -> f64 {
        if self.error == 0.0 {
            0.0
        } else {
            self.error / self.scale
        }
    }

    fn is_kink(self) -> bool {
        self.has_steady_jump && self.share() > LEAST_KINK
    }

    /// Once a limit shows, an estimate must agree with it. Far away or inside the thin path, another
    /// kink or a plateau could pass for an answer.
    fn improves_on(self, old: Self) -> bool {
        if old.share() > SIGN_OF_A_LIMIT {
            return self.is_kink() || self.share() < old.share();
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
        if first.as_ref().is_some_and(|rung| self.confirms_own(rung)) {
            return vec![LimitVerdict::Own; count];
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
        let is_near = |(there, here): (&f64, &f64)| (there - here).abs() <= 0.01 * here.abs();
        (rung.iter()).all(|side| {
            side.as_ref()
                .is_some_and(|side| side.values.iter().zip(&self.own.values).all(is_near))
        })
    }

    /// One rung is enough where the path is right, as it is at the end of most iterations.
    fn confirms_own(&self, rung: &Rung) -> bool {
        let [Some(ahead), Some(behind)] = rung else {
            return false;
        };
        let tolerance = (0.1 * self.accuracy).max(16.0 * self.epsilon);
        let sides = ahead.derivatives.iter().zip(&behind.derivatives);
        (self.own.derivatives.iter().zip(sides))
            .all(|(own, (a, b))| (0.5 * (a + b) - own).abs() <= tolerance * own.abs())
    }

    fn is_final(&self, estimate: Estimate) -> bool {
        estimate.is_kink() || estimate.share() <= 0.01 * self.accuracy
    }

    /// Gives each entry the estimate of these rungs if it is the best so far. Says whether another
    /// rung is worth taking. An iteration's derivatives can be wild at one step and fine at the next.
    fn improve(&self, rungs: [&Rung; 3], middle_level: i32, best: &mut [Option<Estimate>]) -> bool {
        let blur = 1e3 * self.epsilon * largest_of(self.own.values.iter().copied());
        let estimates: Vec<_> = (0..best.len())
            .map(|entry| self.estimate(rungs, entry, blur))
            .collect_vec();
        let is_peer = |entry: usize| self.moving.get(entry).is_none_or(|&size| size > 0.0);
        let peers = (0..best.len())
            .filter(|&entry| is_peer(entry))
            .filter_map(|entry| estimates[entry]);
        let largest = largest_of(
            peers
                .filter(|new| new.share() <= 0.01 * SIGN_OF_A_LIMIT)
                .map(|new| new.size),
        );
        let changes = rungs[1]
            .iter()
            .flatten()
            .flat_map(|side| side.values.iter().zip(&self.own.values));
        let change = largest_of(changes.map(|(there, here)| there - here));
        let least_scale = 0.2 * largest.max(self.gain * change / step_at(middle_level));
        let mut goes_on = false;
        for (best, new) in best.iter_mut().zip(estimates) {
            if best.is_some_and(|old| self.is_final(old)) {
                continue;
            }
            let known_scale = best
                .filter(|old| old.share() <= SIGN_OF_A_LIMIT)
                .map_or(0.0, |old| old.scale);
            let new = new.map(|new| Estimate {
                scale: known_scale.max(new.size + least_scale),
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
                has_steady_jump: false,
            });
        }
        // The median, which one wild rung cannot raise.
        sizes.sort_by(f64::total_cmp);
        let jump = jumps[1].abs();
        Some(Estimate {
            value: means[1],
            error: (means[0] - means[1]).abs().max(jump) + rounding,
            size: sizes[1],
            scale: sizes[1],
            has_steady_jump: jump > rounding && (jumps[0] - jumps[1]).abs() <= 0.02 * jump,
        })
    }

    fn verdict(&self, own: f64, best: Option<Estimate>) -> LimitVerdict {
        let Some(best) = best else {
            return LimitVerdict::Unknown;
        };
        let slack = (1e-2 * best.size + 1e-5 * best.scale) * self.accuracy
            + 16.0 * self.epsilon * best.scale;
        let (miss, share) = ((own - best.value).abs(), best.share());
        if share > SIGN_OF_A_LIMIT || best.is_kink() {
            match miss > 1e3 * (best.error + best.scale) {
                true => LimitVerdict::Rough,
                false if best.is_kink() => LimitVerdict::Kink,
                false => LimitVerdict::Unknown,
            }
        } else if miss <= 4.0 * best.error + slack
            && (share <= 10.0 * self.accuracy || best.has_steady_jump)
        {
            LimitVerdict::Own
        } else if share <= 0.5 * self.accuracy {
            LimitVerdict::Limit {
                value: best.value,
                scale: best.scale,
            }
        } else {
            LimitVerdict::Rough
        }
    }

    /// Any doubt of the path's own derivative needs two lines through the point to agree. A function
    /// that is not smooth can have a different limit along each, and rounding can mislead one.
    /// `rung` also takes the line's number.
    pub fn confirmed_verdicts(
        &self,
        rung: &mut dyn FnMut(u32, f64) -> Option<Rung>,
    ) -> Vec<LimitVerdict> {
        let mut votes = vec![self.verdicts(&mut |step| rung(0, step))];
        let mut agreed: Vec<_> = votes[0]
            .iter()
            .map(|&first| (first == LimitVerdict::Own).then_some(first))
            .collect_vec();
        for line in 1..LINES {
            if !agreed.contains(&None) {
                break;
            }
            let latest = self.verdicts(&mut |step| rung(line, step));
            for (entry, agreed) in agreed.iter_mut().enumerate() {
                let mut earlier = votes.iter().map(|votes| votes[entry]);
                *agreed =
                    agreed.or_else(|| earlier.find(|&earlier| self.agree(earlier, latest[entry])));
            }
            votes.push(latest);
        }
        let undecided = |entry: usize| {
            let votes = || votes.iter().map(|votes| votes[entry]);
            let limits: Vec<_> = votes()
                .filter(|vote| matches!(vote, LimitVerdict::Limit { .. } | LimitVerdict::Own))
                .collect_vec();
            match limits[..] {
                [only] if votes().all(|vote| vote != LimitVerdict::Kink) => only,
                [_, _, _, _, ..] => LimitVerdict::Kink,
                _ => LimitVerdict::Rough,
            }
        };
        (agreed.into_iter().enumerate())
            .map(|(entry, agreed)| agreed.unwrap_or_else(|| undecided(entry)))
            .collect_vec()
    }

    fn agree(&self, first: LimitVerdict, second: LimitVerdict) -> bool {
        match (first, second) {
            (
                LimitVerdict::Limit { value, scale },
                LimitVerdict::Limit {
                    value: other,
                    scale: other_scale,
                },
            ) => (value - other).abs() <= self.accuracy * scale.max(other_scale),
            _ => first == second && first != LimitVerdict::Rough,
        }
    }
}

impl LimitVerdict {
    /// The derivative to report in place of `own`. One that `must_exist` is never left in doubt.
    pub fn replacement(self, must_exist: bool) -> Option<f64> {
        match self {
            Self::Limit { value, .. } => Some(value),
            Self::Rough => Some(f64::NAN),
            Self::Unknown if must_exist => Some(f64::NAN),
            Self::Own | Self::Kink | Self::Unknown => None,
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

//! Finite differences that choose their own step and measure their own error.
//!
//! The step climbs a ladder from the last digits of x. Each rung gives a central difference, and
//! two rungs give a fourth-order estimate. Where successive estimates differ, the difference times
//! the step is *roughness*: rounding on the low rungs, curvature on the high ones. The largest
//! roughness so far, over the step, bounds the error of a rung. The best rung is the one with the
//! least error that is consistent with those below it.

use crate::function::Precision;
use crate::list::MapEach;
use crate::math::Error;
use crate::math::error::expect_length;

/// The ratio of each step length to the next. It is not round, so rounding errors do not repeat.
const RATIO: f64 = 3.7;
/// A difference counts as real from this many times its estimated error.
pub(super) const MARGIN: f64 = 10.0;
/// The lowest rungs only measure roughness, which one or two of them can miss by chance.
const WARM_UP: u32 = 5;
/// Once steps are as large as x, the climb ends after this many rungs that improve nothing.
const PATIENCE: u32 = 3;

/// An estimate of one directional derivative.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slope {
    /// The estimated slope. At a kink it is the mean of the two sides.
    pub value: f64,
    pub error: f64,
    /// Half the gap between the slopes on the two sides: 0 where smooth, infinite at a jump.
    pub kink: f64,
    /// The size of the slopes nearby, which says whether the error is large when `value` is 0.
    pub nearby: f64,
    /// A claimed slope below this may be rounding, if f turns out flat.
    pub negligible: f64,
    /// Whether longer steps bear out a claim that shorter ones deny, as they do where f moves in steps.
    pub is_disputed: bool,
}

impl Slope {
    const UNKNOWN: Self = Self {
        value: f64::NAN,
        error: f64::INFINITY,
        kink: 0.0,
        nearby: 0.0,
        negligible: 0.0,
        is_disputed: false,
    };

    /// Σ aᵢ bᵢ, with its error.
    pub fn dot(a: &[Self], b: &[Self]) -> Self {
        let sum = |term: fn(&Self, &Self) -> f64| a.iter().zip(b).map(|(a, b)| term(a, b)).sum();
        Self {
            value: sum(|a, b| a.value * b.value),
            error: sum(|a, b| a.error * (b.value.abs() + b.error) + a.value.abs() * b.error),
            kink: sum(|a, b| {
                if a.kink + b.kink > 0.0 {
                    f64::INFINITY
                } else {
                    0.0
                }
            }),
            nearby: sum(|a, b| a.nearby * b.nearby),
            negligible: 0.0,
            is_disputed: false,
        }
    }
}

/// A quotient's limit as the step shrinks, by Richardson's extrapolation.
#[derive(Clone, Copy)]
struct Limit {
    quotient: f64,
    estimate: f64,
    roughness: f64,
}

impl Limit {
    const EMPTY: Self = Self {
        quotient: f64::NAN,
        estimate: f64::NAN,
        roughness: 0.0,
    };

    /// Takes the next quotient, whose leading error grows by `growth` a rung. Returns the estimate
    /// from the two rungs below it and that estimate's error, or NaN on the first two.
    fn climb(&mut self, quotient: f64, growth: f64, step: f64, rounding: f64) -> (f64, f64) {
        let earlier = self.estimate;
        let finest_step = step / (RATIO * RATIO);
        self.estimate = self.quotient + (self.quotient - quotient) / (growth - 1.0);
        self.quotient = quotient;
        self.roughness = self
            .roughness
            .max((self.estimate - earlier).abs() * finest_step);
        (earlier, (self.roughness + rounding) / finest_step)
    }
}

/// One output's progress up the ladder.
struct Climber {
    center: f64,
    claim: f64,
    slope: Limit,
    /// The difference of the one-sided slopes.
    bend: Limit,
    best: Slope,
    /// The best estimate of `bend`, and its error.
    best_bend: (f64, f64),
    /// The least error of a rung that could bear out the claim against `best`.
    coarse_error: f64,
    /// How far f moved on the lowest rungs. A jump moves it equally on all.
    first_moves: Vec<f64>,
    rungs: u32,
    is_done: bool,
}

impl Climber {
    /// Takes f at plus and minus `step`, and says whether the estimate improved.
    fn climb(&mut self, [ahead, behind]: [f64; 2], step: f64, ladder: &StepRange) -> bool {
        let rise = ahead - self.center;
        let fall = self.center - behind;
        let quotient = 0.5 * (rise + fall) / step;
        let bend = 0.5 * (rise - fall) / step;
        self.is_done |= !(quotient.is_finite() && bend.is_finite());
        if self.is_done {
            return false;
        }
        self.rungs += 1;
        if self.first_moves.len() < 4 {
            self.first_moves.push(rise.abs().max(fall.abs()));
        }
        if step <= ladder.natural {
            self.best.nearby = rise.abs().max(fall.abs()) / step;
        }
        // x + step v is rounded too.
        let rounding = ladder.epsilon
            * (self.center.abs() + (ladder.finest + step) * quotient.abs())
            + ladder.underflow;
        let (value, error) = self.slope.climb(quotient, RATIO * RATIO, step, rounding);
        let (kink, bend_error) = self.bend.climb(bend, RATIO, step, rounding);
        if self.rungs > WARM_UP
            && bend_error < self.best_bend.1
            && (kink - self.best_bend.0).abs() <= MARGIN * (bend_error + self.best_bend.1)
        {
            self.best_bend = (kink, bend_error);
            self.best.kink = if kink.abs() > MARGIN * MARGIN * bend_error {
                kink.abs()
            } else {
                0.0
            };
        }
        // A claim is exact only at some point within rounding of x.
        let error = error + ladder.epsilon * (ladder.finest / step) * 2.0 * bend.abs();
        if self.rungs <= WARM_UP {
            return false;
        }
        let best = self.best;
        let meets_claim = (value - self.claim).abs() <= MARGIN * error;
        let improves = if (value - best.value).abs() > MARGIN * (error + best.error) {
            // A long step may have jumped over a feature of f. But cancellation inside f can also
            // hide its slope from short steps: all of it, or a part that the claim then vouches for.
            let is_sharp = error <= 1e-5 * value.abs();
            if best.value == 0.0 {
                is_sharp && self.claim != 0.0
            } else if best.error > 1e-3 * best.value.abs() {
                // So rough an estimate may itself be a fluke of rounding.
                meets_claim && error < best.error
            } else {
                is_sharp && meets_claim && step <= ladder.coarsest.min(ladder.natural)
            }
        } else {
            error < best.error
        };
        let is_telling = 3.0 * MARGIN * error <= (self.claim - best.value).abs();
        // Past a kink, too, a long step gives another slope.
        let is_straight = MARGIN * bend.abs() < (value - best.value).abs() - MARGIN * best.error;
        if is_telling && is_straight && step <= ladder.natural && error < self.coarse_error {
            (self.coarse_error, self.best.is_disputed) = (error, meets_claim);
        }
        if improves {
            (self.best.value, self.best.error) = (value, error);
            self.is_done = meets_claim && error <= ladder.epsilon.powf(0.55) * value.abs();
        }
        improves
    }

    fn finish(mut self, ladder: &StepRange) -> Slope {
        if let [first, ref later @ ..] = self.first_moves[..]
            && first > ladder.epsilon.sqrt() * self.center.abs()
            && later.len() == 3
            && later
                .iter()
                .all(|moved| (moved - first).abs() <= 0.01 * first)
        {
            self.best.kink = f64::INFINITY;
        }
        self.best.negligible =
            1e3 * ladder.epsilon * self.center.abs().max(1.0) / ladder.finest.max(ladder.underflow);
        self.best
    }
}

/// The steps that suit a point and a direction.
struct StepRange {
    /// The steps that double the first and the last coordinate.
    finest: f64,
    coarsest: f64,
    /// The step that moves x by its own size, or by 1 if that is more.
    natural: f64,
    epsilon: f64,
    underflow: f64,
}

impl StepRange {
    fn new(x: &[f64], v: &[f64], [epsilon, underflow]: [f64; 2]) -> Self {
        let size = |x: &f64| x.abs();
        let of_zero = x
            .iter()
            .map(size)
            .filter(|&size| size > 0.0)
            .fold(1.0, f64::min);
        let moving = || {
            x.iter()
                .map(size)
                .zip(v.iter().map(size))
                .filter(|&(_, rate)| rate > 0.0)
        };
        let least = |steps: &mut dyn Iterator<Item = f64>| steps.reduce(f64::min).unwrap_or(1.0);
        let doubling =
            || moving().map(|(size, rate)| if size > 0.0 { size } else { of_zero } / rate);
        Self {
            finest: least(&mut doubling()),
            coarsest: doubling().fold(0.0, f64::max),
            natural: least(&mut moving().map(|(size, rate)| size.max(1.0) / rate)),
            epsilon,
            underflow,
        }
    }

    fn steps(&self) -> impl Iterator<Item = f64> {
        let lowest = (4.0 * self.epsilon * self.finest).max(f64::MIN_POSITIVE);
        let highest = (self.natural * self.epsilon.powf(-0.25)).min(f64::MAX);
        std::iter::successors(Some(lowest), |step| Some(step * RATIO))
            .take_while(move |&step| step <= highest)
    }
}

/// The slope of each output of `f` at `x` along `v`. A NaN in `claims` claims nothing.
pub(super) fn slopes<T: Precision>(
    mut f: impl FnMut(&[T]) -> Vec<T>,
    x: &[T],
    v: &[T],
    claims: &[T],
) -> Result<Vec<Slope>, Error> {
    let widened = |entries: &[T]| entries.iter().map(|it| it.widen()).collect::<Vec<f64>>();
    let centers = widened(&f(x));
    let mut at = |step: f64| {
        let moved = |(x, v): (&T, &T)| T::narrow(x.widen() + step * v.widen());
        widened(&f(&x.iter().zip(v).map(moved).collect::<Vec<T>>()))
    };
    let format = [T::epsilon(), T::min_positive_value()].map_each(T::widen);
    let ladder = StepRange::new(&widened(x), &widened(v), format);
    climb_all(&mut at, &ladder, &centers, &widened(claims))
}

/// Not generic, so that it is compiled once. `at` gives the outputs a step away.
fn climb_all(
    at: &mut dyn FnMut(f64) -> Vec<f64>,
    ladder: &StepRange,
    centers: &[f64],
    claims: &[f64],
) -> Result<Vec<Slope>, Error> {
    expect_length("claimed", claims.len(), centers.len())?;
    let start = |(&center, &claim): (&f64, &f64)| Climber {
        center,
        claim,
        slope: Limit::EMPTY,
        bend: Limit::EMPTY,
        best: Slope::UNKNOWN,
        best_bend: (0.0, f64::INFINITY),
        coarse_error: f64::INFINITY,
        first_moves: Vec::new(),
        rungs: 0,
        is_done: false,
    };
    let mut climbers: Vec<Climber> = centers.iter().zip(claims).map(start).collect();
    let mut idle_rungs = 0;
    for step in ladder.steps() {
        let ahead = at(step);
        let behind = at(-step);
        idle_rungs += 1;
        for (climber, (ahead, behind)) in climbers.iter_mut().zip(ahead.iter().zip(&behind)) {
            if climber.climb([*ahead, *behind], step, ladder) {
                idle_rungs = 0;
            }
        }
        if climbers.iter().all(|climber| climber.is_done)
            || (idle_rungs >= PATIENCE && step * RATIO > ladder.natural)
        {
            break;
        }
    }
    Ok(climbers
        .into_iter()
        .map(|climber| climber.finish(ladder))
        .collect())
}

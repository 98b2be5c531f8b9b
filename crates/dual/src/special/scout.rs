//! Which ties of a tape matter, from runs of its own path beside its point.
//!
//! A path is thin if a tie ends it along every line, as `x == 0` does, or if two ties that watch one
//! gap end it on opposite sides, as `x > 0` and `x < 0` do. Any other tie is at most a kink.

use super::domain::Domain;
use super::{along, attempt, size_of_variable};
use crate::interpret::{Backend, Extent, Machine, Runnable, Tie, TieLog};
use crate::list::{CollectVec, sort_by_key};
use crate::op::{Formula, NOISE, Op, Tally};

/// A gap that grows by this factor has opened.
const OPENING: f64 = 1e3;
/// A variable at zero may be in any unit, so it also takes steps this much longer and shorter.
const BOLD: f64 = 1e24;
/// The ties that are left after this many more lines, which have dismissed none, end the path.
const PATIENCE: u32 = 4;

/// A path with its point and data.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a, T> {
    path: Runnable<'a>,
    x: &'a [T],
    data: &'a [T],
}

impl<'a, T> Place<'a, T> {
    pub fn of(path: impl Into<Runnable<'a>>, x: &'a [T], data: &'a [T]) -> Self {
        let path = path.into();
        Self { path, x, data }
    }
}

/// What a step does to a tie.
#[derive(Clone, Copy)]
struct Sensitivity {
    change: f64,
    /// Whether it ends the path, or the point had just missed a shortcut and the step is clear of it.
    ends_path: bool,
}

impl Sensitivity {
    fn of(tie: &Tie, noise: f64) -> Self {
        let is_angle = tie.op == Op::Atan2;
        let [before, after] = [tie.sides, tie.moved];
        let gap = |[a, b]: [f64; 2]| if is_angle { a.hypot(b) } else { a - b };
        let outcome = |[a, b]: [f64; 2]| Formula::from(tie.op).look_up([a, b, a, a]);
        let (change, width) = (gap(after) - gap(before), gap(before).abs());
        let has_opened = change.abs() > OPENING * width;
        let has_flipped = outcome(before) != outcome(after);
        let has_grown = |side: usize| after[side].abs() > OPENING * before[side].abs();
        let is_just_past = |number: usize| {
            before[number].abs() > before[1 - number].abs()
                && has_grown(number)
                && !has_grown(1 - number)
        };
        let ends_path = match (width.is_nan(), gap(after).is_nan()) {
            (false, false) if tie.op.is_kink() => change != 0.0,
            (false, false) if is_angle || (tie.op == Op::ExactEqual && width > 0.0) => has_opened,
            // Two small numbers that both move, with no threshold between them.
            (false, false) if width > 0.0 && has_grown(0) && has_grown(1) => false,
            (false, false) if width <= noise && (0..2).any(is_just_past) => !has_flipped,
            (false, false) => has_flipped && (has_opened || !tie.op.is_wide(before[0], before[1])),
            (before, after) => before != after,
        };
        Self { change, ends_path }
    }
}

/// What a scout has found.
#[derive(Default)]
pub(crate) struct Suspects {
    /// The ties that may make first derivatives wrong, and the kinks that may make second ones so.
    pub thin: Vec<Tie>,
    pub kinks: Vec<Tie>,
    /// Whether the sides of a comparison part, so that a kink at the same place would matter.
    pub has_moving_branch: bool,
    /// Whether the sides of some comparison did not move, so that it has shown nothing of its nature.
    pub has_still_branch: bool,
}

/// Runs a tape's own path beside its point, in memory of its own.
pub(crate) struct Scout<T> {
    machine: Machine<T>,
    pub domain: Domain,
}

impl<T> Default for Scout<T> {
    fn default() -> Self {
        Self {
            machine: Machine::default(),
            domain: Domain::default(),
        }
    }
}

impl<T: Backend> Scout<T> {
    pub fn noise() -> f64 {
        NOISE + 16.0 * T::widened(T::epsilon())
    }

    /// The sizes to give the variables at zero.
    fn scales(place: Place<T>) -> &'static [f64] {
        let has_zeros = place.x.iter().any(|x| T::widened(x.abs()) <= Self::noise());
        if has_zeros {
            &[1.0, BOLD, 1.0 / BOLD]
        } else {
            &[1.0]
        }
    }

    /// Evaluates the path after `steps` steps along a line. One that calls a user's code stays within
    /// the bounds, and stops at the first guard to fail.
    fn run(&mut self, place: Place<T>, (line, steps, of_zero): (u32, f64, f64), extent: Extent) {
        let (machine, program) = (&mut self.machine, place.path.program);
        // Long enough to part the sides of a tie that is of second order, such as cos x and 1.
        let step = steps * 4.0 * T::widened(T::epsilon()).powf(0.2);
        let is_guarded = program.can_fail() && steps != 0.0;
        machine.start(program, place.x, place.data);
        for (index, x) in machine.memory[program.inputs()].iter_mut().enumerate() {
            let size = size_of_variable(T::widened(*x), Self::noise().min(of_zero), of_zero);
            let from = T::widened(*x);
            *x += T::narrowed(step * size * along(line, index));
            if is_guarded {
                *x = T::narrowed(self.domain.mirrored(index, from, T::widened(*x)));
            }
        }
        let extent = if is_guarded { Extent::Guarded } else { extent };
        attempt(|| machine.run(place.path, extent).ok());
    }

    /// The value of every slot, with the path held at the point.
    pub fn values(&mut self, place: Place<T>) -> &[T] {
        self.machine.memory.grow_to(place.path.program.slots);
        self.machine.memory.fill(T::nan());
        self.run(place, (0, 0.0, 0.0), Extent::Trusted);
        &self.machine.memory
    }

    /// Whether a move leaves the ties of this tally as they were. Most are like that, as a product
    /// with a zero datum is.
    pub fn ties_persist(&mut self, place: Place<T>, tally: Tally) -> bool {
        Self::scales(place).iter().all(|&of_zero| {
            self.run(place, (0, 1.0, of_zero), Extent::Trusted);
            self.machine.tally().is_same_as(tally)
        })
    }

    fn log(&mut self) -> &mut TieLog {
        self.machine.log.get_or_insert_default()
    }

    /// What a step does to each tie in the log.
    fn effects(&mut self, place: Place<T>, step: (u32, f64, f64)) -> Vec<Sensitivity> {
        self.run(place, step, Extent::Held);
        let is_whole = self.log().finish_run();
        (self.log().ties.iter_mut()).for_each(|tie| tie.has_moved |= tie.moved != tie.sides);
        let effect = |tie: &Tie| match is_whole {
            true => Sensitivity::of(tie, Self::noise()),
            false => Sensitivity {
                change: f64::NAN,
                ends_path: true,
            },
        };
        self.log().ties.iter().map(effect).collect_vec()
    }

    pub fn suspects(&mut self, place: Place<T>) -> Suspects {
        self.machine.log = Some(Box::default());
        self.run(place, (0, 0.0, 0.0), Extent::Trusted);
        self.log().finish_run();
        let mut found = Suspects::default();
        for &of_zero in Self::scales(place) {
            if !self.log().ties.is_empty() {
                let mut unsettled = self.sift(place, of_zero, &mut found);
                sort_by_key(&mut found.thin, |tie| tie.ordinal as u64);
                unsettled.retain(|tie| {
                    found
                        .thin
                        .binary_search_by_key(&tie.ordinal, |it| it.ordinal)
                        .is_err()
                });
                self.log().ties = unsettled;
            }
        }
        found.has_still_branch = self
            .log()
            .ties
            .iter()
            .any(|tie| !tie.op.is_kink() && !tie.has_moved);
        self.machine.log = None;
        found
    }

    /// Adds the suspects among the ties in the log, and returns those that a longer step might change.
    fn sift(&mut self, place: Place<T>, of_zero: f64, found: &mut Suspects) -> Vec<Tie> {
        let first = self.effects(place, (1, 1.0, of_zero));
        let is_exact = |tie: &Tie| tie.sides[0] == tie.sides[1];
        let (mut unsettled, mut has_moving_branch) = (Vec::new(), false);
        for (tie, effect) in self.log().ties.iter().zip(&first) {
            let is_narrow = !tie.op.is_wide(tie.sides[0], tie.sides[1]);
            if tie.op.is_kink() && effect.ends_path {
                found.kinks.push(*tie);
            } else if tie.op == Op::ExactEqual
                || (!effect.ends_path && is_narrow && (effect.change == 0.0 || !is_exact(tie)))
            {
                unsettled.push(*tie);
            }
            has_moving_branch |= !tie.op.is_kink() && is_exact(tie) && effect.change != 0.0;
        }
        found.has_moving_branch |= has_moving_branch;
        let ends = |(tie, effect): (&Tie, &Sensitivity)| {
            effect.ends_path && (has_moving_branch || !tie.op.is_kink())
        };
        if !self.log().ties.iter().zip(&first).any(ends) {
            return unsettled;
        }
        let second = self.effects(place, (0, 1.0, of_zero));
        let ties = std::mem::take(&mut self.log().ties);
        let is_paired = pairs(
            &ties,
            [&first, &second],
            16.0 * T::widened(T::epsilon()).powf(0.8),
        );
        for (index, tie) in ties.into_iter().enumerate() {
            if is_paired[index] {
                found.thin.push(tie);
            } else if !tie.op.is_kink() && first[index].ends_path && second[index].ends_path {
                self.log().ties.push(tie);
            }
        }
        let (mut line, mut idle) = (1, 0);
        while idle < PATIENCE && !self.log().ties.is_empty() {
            let effects = self.effects(place, (line, -1.0, of_zero));
            let (ties, mut ends) = (&mut self.log().ties, effects.iter().map(|it| it.ends_path));
            ties.retain(|_| ends.next() == Some(true));
            idle = if ties.len() < effects.len() {
                0
            } else {
                idle + 1
            };
            line += 1;
        }
        found.thin.append(&mut self.log().ties);
        unsettled
    }
}

/// Which ties share their gap with one that ends the path on the other side, or with a kink. Gaps
/// are the same if they change in the same proportion along two lines.
fn pairs(ties: &[Tie], [first, second]: [&[Sensitivity]; 2], tolerance: f64) -> Vec<bool> {
    let ratio = |index: usize| (first[index].change / second[index].change).abs();
    let mut order = (0..ties.len())
        .filter(|&it| ratio(it).is_normal())
        .collect_vec();
    sort_by_key(&mut order, |&index| ratio(index).to_bits());
    let mut is_paired = vec![false; ties.len()];
    for group in order.chunk_by(|&a, &b| ratio(b) <= ratio(a) * (1.0 + tolerance)) {
        let is_kink = |index: &usize| ties[*index].op.is_kink();
        let branches = || group.iter().filter(|it| !is_kink(it));
        let is_close = |&index: &usize| {
            let [a, b] = ties[index].sides;
            first[index].change.abs() > (a - b).abs() && ties[index].op.threshold([a, b]).is_none()
        };
        let has_side = |side| branches().any(|it| is_close(it) && first[*it].ends_path == side);
        // The two sides of an `abs` that is compared with a threshold are one tie.
        let has_turn = branches().any(|&it| ties[it].sides[0] == ties[it].sides[1]);
        if (has_side(true) && has_side(false)) || (has_turn && group.iter().any(is_kink)) {
            group.iter().for_each(|&index| is_paired[index] = true);
        }
    }
    is_paired
}

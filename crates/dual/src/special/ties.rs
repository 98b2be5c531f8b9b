//! Whether the path of a tape is thin at a point, and in which variables.

use rustc_hash::FxHashMap;

use super::comparisons::visit;
use super::{Sizes, attempt, direction, irregular};
use crate::interpret::{Backend, Executable, Extent, Machine, Runnable};
use crate::ir::Recording;
use crate::ir::terms;
use crate::list::{CollectVec, MapEach};
use crate::op::{Formula, Op, Tally};

/// A watched comparison whose sides are tied.
#[derive(Clone, Copy)]
struct Tie {
    id: u64,
    op: Op,
    sources: [usize; 2],
    outcome: bool,
    gap: f64,
}

/// What a step does to a tie.
#[derive(Clone, Copy, PartialEq)]
enum TieChange {
    Stays,
    Flips,
    /// The point had just missed a shortcut, so its formula may have cancelled all its digits.
    Opens,
}

/// Of the ties in loops, only this many of each comparison are examined.
const MOST_IN_LOOPS: usize = 1 << 16;

/// A gap that grows by this factor has opened.
const OPENING: f64 = 1e3;

/// A point at which the path is thin.
pub(crate) struct Site {
    /// The ties that end the path on one side or both.
    ties: Vec<Tie>,
    /// How far each variable moves in a unit step. Those that no tie depends on stay.
    pub sizes: Vec<f64>,
}

/// A tape with its point and data. Only a recording's ties can be listed, but any tape can run.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a, T, Path = &'a Executable<Recording>> {
    pub path: Path,
    pub x: &'a [T],
    pub data: &'a [T],
}

impl<T: Backend, Path> Place<'_, T, Path> {
    /// The sizes among the variables that are `moving`.
    fn sizes(&self, moving: impl Fn(usize) -> bool) -> Sizes {
        let entries = (0..self.x.len()).filter(|&index| moving(index));
        Sizes::among(
            entries.map(|index| T::widened(self.x[index])),
            T::widened(T::epsilon()),
        )
    }

    /// Each variable's size by this rule, and 0 for those that are not `moving`.
    fn each(&self, sizes: Sizes, moving: impl Fn(usize) -> bool) -> Vec<f64> {
        let size = |(index, x): (usize, &T)| {
            if moving(index) {
                sizes.of(T::widened(*x))
            } else {
                0.0
            }
        };
        self.x.iter().enumerate().map(size).collect_vec()
    }
}

/// Runs a tape's own path beside its point, in memory of its own.
pub(crate) struct Scout<T>(Machine<T>);

impl<T> Default for Scout<T> {
    fn default() -> Self {
        Self(Machine::default())
    }
}

impl<T: Backend> Scout<T> {
    /// Long enough to part the sides of a tie that is of second order, such as cos x and 1.
    fn step() -> f64 {
        4.0 * T::widened(T::epsilon()).powf(0.2)
    }

    /// Evaluates the path with each variable moved by its `offset`. A path that calls a user's code
    /// stops at the first guard to fail, and leaves NaN from there on.
    fn run<'a>(
        &mut self,
        place: Place<T, impl Into<Runnable<'a>>>,
        extent: Extent,
        offset: impl Fn(usize) -> f64,
    ) {
        let path: Runnable = place.path.into();
        let (machine, program) = (&mut self.0, path.program);
        let extent = if program.can_fail() {
            Extent::Guarded
        } else {
            extent
        };
        if extent == Extent::Guarded {
            machine.memory.grow_to(program.slots);
            machine.memory.fill(T::nan());
        }
        machine.start(program, place.x, place.data);
        for (index, x) in machine.memory[program.inputs()].iter_mut().enumerate() {
            *x += T::narrowed(offset(index));
        }
        attempt(|| machine.run(path, extent).ok());
    }

    /// Whether a move leaves the ties of this tally as they were. Most ties are like that: a product
    /// with a zero datum, or the end of an iteration. The tape may be planned.
    pub fn ties_persist(&mut self, place: Place<T, Runnable>, tally: Tally) -> bool {
        let (sizes, step) = (place.sizes(|_| true).bold(), Self::step());
        self.run(place, Extent::Trusted, |index| {
            step * sizes.of(T::widened(place.x[index])) * irregular(0, index)
        });
        self.0.tally() == tally
    }

    fn ties(&mut self, place: Place<T>) -> Vec<Tie> {
        self.run(place, Extent::Trusted, |_| 0.0);
        let (mut ties, mut in_loops) = (Vec::new(), FxHashMap::<Op, usize>::default());
        visit(&place.path.program, &self.0.memory, &mut |it| {
            let (op, [a, b, outcome]) = (it.op, it.point);
            if !op.is_tied(a, b) {
                return;
            }
            let count = in_loops.entry(op).or_default();
            *count += usize::from(it.is_in_a_loop);
            if !it.is_in_a_loop || *count <= MOST_IN_LOOPS {
                ties.push(Tie {
                    id: it.id,
                    op,
                    sources: it.sources,
                    outcome: !outcome.is_zero(),
                    gap: op.gap(T::widened(a), T::widened(b)),
                });
            }
        });
        ties
    }

    /// For each tie, what a step does to it, and by how much it changes its gap.
    fn effects(
        &mut self,
        place: Place<T>,
        ties: &[Tie],
        step: f64,
        line: &[f64],
    ) -> Vec<(TieChange, f64)> {
        self.run(place, Extent::Held, |index| step * line[index]);
        let mut sides: FxHashMap<u64, [T; 2]> =
            ties.iter().map(|it| (it.id, [T::nan(); 2])).collect();
        visit(&place.path.program, &self.0.memory, &mut |it| {
            if let Some(sides) = sides.get_mut(&it.id) {
                *sides = [it.point[0], it.point[1]];
            }
        });
        let effect = |tie: &Tie| {
            let [a, b] = sides[&tie.id];
            let change = (tie.op.gap(T::widened(a), T::widened(b)) - tie.gap).abs();
            let is_angle = tie.op == Op::Atan2;
            let has_flipped =
                !is_angle && Formula::from(tie.op).look_up([a, b, a, a]).is_zero() == tie.outcome;
            if has_flipped || change.is_nan() {
                (TieChange::Flips, change)
            } else if (is_angle || tie.gap != 0.0) && change > OPENING * tie.gap.abs() {
                (TieChange::Opens, change)
            } else {
                (TieChange::Stays, change)
            }
        };
        ties.iter().map(effect).collect_vec()
    }

    /// The ties that close the path in from both sides: one alone, as `x == 0` does, or two that
    /// watch the same gap, as `x > 0` and `x < 0` do. A tie with no partner is at most a kink.
    fn enclosing(&mut self, place: Place<T>, ties: &[Tie], step: f64, line: &[f64]) -> Vec<Tie> {
        let [ahead, behind] = [step, -step].map_each(|step| self.effects(place, ties, step, line));
        let changes_of = |side: &[(TieChange, f64)]| {
            let flipped = side
                .iter()
                .zip(&ahead)
                .filter(|(effect, _)| effect.0 == TieChange::Flips);
            let mut changes: Vec<f64> = flipped
                .map(|(_, ahead)| ahead.1)
                .filter(|x| !x.is_nan())
                .collect_vec();
            changes.sort_by(f64::total_cmp);
            changes
        };
        let (changes_ahead, changes_behind) = (changes_of(&ahead), changes_of(&behind));
        let tolerance = 8.0 * T::widened(T::epsilon()) / step;
        let has_partner = |changes: &[f64], change: f64| {
            let first = changes.partition_point(|&other| other < change * (1.0 - tolerance));
            changes
                .get(first)
                .is_some_and(|&other| other <= change * (1.0 + tolerance))
        };
        let encloses = |&index: &usize| match (ahead[index].0, behind[index].0) {
            (ahead, behind) if ahead == behind => ahead != TieChange::Stays,
            (TieChange::Flips, _) => has_partner(&changes_behind, ahead[index].1),
            (_, TieChange::Flips) => has_partner(&changes_ahead, ahead[index].1),
            _ => false,
        };
        (0..ties.len())
            .filter(encloses)
            .map(|index| ties[index])
            .collect_vec()
    }

    /// `None` unless the recorded path is thin at its point.
    pub fn site(&mut self, place: Place<T>) -> Option<Site> {
        let (ties, bold) = (self.ties(place), place.sizes(|_| true).bold());
        let line = direction(&place.each(bold, |_| true), 0);
        let ties = self.enclosing(place, &ties, Self::step(), &line);
        if ties.is_empty() {
            return None;
        }
        let is_source = sources(&place.path.program, &ties);
        let moving = |index: usize| is_source[index];
        let mut site = Site {
            ties,
            sizes: place.each(place.sizes(moving), moving),
        };
        if !self.leaves(place, &site, Self::step(), &direction(&site.sizes, 0)) {
            site.sizes = place.each(bold, moving);
        }
        Some(site)
    }

    /// Whether steps of this length leave the thin path on both sides.
    pub fn leaves(&mut self, place: Place<T>, site: &Site, step: f64, line: &[f64]) -> bool {
        let mut flips = |step| {
            self.effects(place, &site.ties, step, line)
                .iter()
                .any(|effect| effect.0 != TieChange::Stays)
        };
        flips(step) && flips(-step)
    }

    /// Sets moving the variables behind the ties of a neighbour, since one shortcut can hide another.
    /// Says whether there were any new ones.
    pub fn widen(&mut self, neighbour: Place<T>, sizes: &mut [f64]) -> bool {
        let is_source = sources(&neighbour.path.program, &self.ties(neighbour));
        let is_new = |index: usize| is_source[index] && sizes[index] == 0.0;
        let added = neighbour.each(neighbour.sizes(is_new), is_new);
        for (size, added) in sizes.iter_mut().zip(&added) {
            *size += added;
        }
        added.iter().any(|&size| size > 0.0)
    }
}

/// Which inputs the sides of these ties depend on.
fn sources(program: &Recording, ties: &[Tie]) -> Vec<bool> {
    let sides = ties.iter().flat_map(|tie| tie.sources);
    let mut is_source = terms::trace_back(program, sides, |piece, is_source| {
        piece.visit_active(|operands| is_source[operands].fill(true));
    });
    is_source.drain(program.inputs()).collect_vec()
}

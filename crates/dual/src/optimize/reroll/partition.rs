//! What each instruction of a loop is for: a sum, the state, or work on either side of the state.

use rustc_hash::FxHashMap;

use super::template::{Lagged, Template, TripOperand};
use crate::ir::block::BlockBuilder;
use crate::ir::instruction::Instruction;
use crate::ir::{FEWEST_LANES, Program, Slot, View};
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::op::Op;
use crate::optimize::cost::maps_pay;
use crate::optimize::slp::vectorize;

/// The parts that loop fission splits a body into, in the order that they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Work that needs no earlier trip.
    Before,
    /// Work that needs the state, and that the state needs.
    Recurrence,
    /// Work that needs the state, but that the state does not need.
    After,
}

/// A running total that nothing reads until the loop has ended.
#[derive(Debug)]
pub(super) struct Sum {
    /// The position of its last step.
    pub last: usize,
    /// The terms, each with whether it is subtracted and whether it is active.
    pub terms: Vec<(TripOperand, bool, bool)>,
}

#[derive(Debug)]
pub(super) struct Partition {
    /// Each position's phase. The steps of sums have none, and nor has what nothing needs.
    pub phases: Vec<Option<Phase>>,
    pub sums: Vec<Sum>,
    /// For each position, how many trips its result is kept as state.
    pub depths: Vec<usize>,
    /// For each position, how many of the last trips are read from outside the loop.
    pub trips_back: Vec<usize>,
    /// Whether some of the state depends on its own past.
    pub has_cycle: bool,
    /// Whether a long sum is among the state, where it would lose digits.
    pub carries_long_sum: bool,
}

fn inner(operand: &TripOperand) -> Option<Lagged> {
    match *operand {
        TripOperand::Inner(inner) => Some(inner),
        TripOperand::Outer(_) => None,
    }
}

/// The sums, and by position whether it is a step of one.
fn sums(template: &Template, trips_back: &[usize]) -> (Vec<Sum>, Vec<bool>) {
    let body = &template.body;
    // By position: how often it is read, and by which position and side last.
    let mut readers = vec![(0, 0, 0); body.len()];
    for (position, (_, operands)) in body.iter().enumerate() {
        for (side, read) in operands
            .iter()
            .enumerate()
            .filter_map(|(side, it)| Some((side, inner(it)?)))
        {
            readers[read.position] = (readers[read.position].0 + 1, position, side);
        }
    }
    let chain = |last: usize| {
        let mut steps = Vec::new();
        let mut position = last;
        while steps.is_empty() || position != last {
            let (reads, reader, side) = readers[position];
            let is_first = steps.is_empty();
            let is_only = reads == 1;
            let lag = inner(body[reader].1.get(side).filter(|_| is_only)?)?.lag;
            let is_unseen = trips_back[position] <= usize::from(is_first);
            if lag != usize::from(is_first) || !is_unseen || !template.continues_sum(reader, side) {
                return None;
            }
            steps.push((reader, 1 - side));
            position = reader;
        }
        Some(steps)
    };
    let mut sums = Vec::new();
    let mut is_step = vec![false; body.len()];
    for (last, steps) in (0..body.len()).filter_map(|last| Some((last, chain(last)?))) {
        let term = |(position, side): (usize, usize)| {
            is_step[position] = true;
            let (at, operands) = &body[position];
            (operands[side], at.formula.op == Op::Sub, at.is_active(side))
        };
        let terms = steps.into_iter().map(term).collect_vec();
        sums.push(Sum { last, terms });
    }
    (sums, is_step)
}

/// Marks all that the marked positions read, in this trip or an earlier one.
fn with_operands(template: &Template, mut marks: Vec<bool>) -> Vec<bool> {
    let mut pending: Vec<usize> = (0..marks.len()).filter(|&it| marks[it]).collect_vec();
    while let Some(position) = pending.pop() {
        for read in template.body[position].1.iter().filter_map(inner) {
            if !std::mem::replace(&mut marks[read.position], true) {
                pending.push(read.position);
            }
        }
    }
    marks
}

/// Whether each position depends, within its trip, on an earlier trip's result at a position that
/// `counts`.
fn follows(template: &Template, counts: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut marks: Vec<bool> = Vec::with_capacity(template.period());
    for (_, operands) in &template.body {
        let mut reads = operands.iter().filter_map(inner);
        marks.push(reads.any(|read| match read.lag {
            0 => marks[read.position],
            _ => counts(read.position),
        }));
    }
    marks
}

impl Partition {
    /// Partitions a loop's body. Until the reads from outside are known, every position counts as
    /// needed and no sum as seen.
    pub fn of(template: &Template, trips_back: Option<Vec<usize>>) -> Self {
        let body = &template.body;
        let is_known = trips_back.is_some();
        let trips_back = trips_back.unwrap_or_else(|| vec![0; body.len()]);
        let (mut sums, is_step) = sums(template, &trips_back);
        let is_root = |it: usize| !is_known || trips_back[it] > 0 || body[it].0.is_checked();
        let is_live = with_operands(template, (0..body.len()).map(is_root).collect_vec());
        sums.retain(|sum| is_live[sum.last]);

        let mut depths = vec![0; body.len()];
        let live = (0..body.len()).filter(|&position| is_live[position]);
        for read in live.flat_map(|position| body[position].1.iter().filter_map(inner)) {
            if !is_step[read.position] {
                depths[read.position] = read.lag.max(depths[read.position]);
            }
        }
        let mut is_state: Vec<bool> = depths.iter().map(|&depth| depth > 0).collect_vec();
        let needs_state = follows(template, |position| is_state[position]);
        let feeds_state = with_operands(template, is_state.clone());
        let phase = |position: usize| match (needs_state[position], feeds_state[position]) {
            _ if is_step[position] || !is_live[position] => None,
            (false, _) => Some(Phase::Before),
            (true, true) => Some(Phase::Recurrence),
            (true, false) => Some(Phase::After),
        };
        let phases: Vec<_> = (0..body.len()).map(phase).collect_vec();
        // A total that something else reads in each trip is no long sum, if it only looked like one.
        let mut reads = vec![0_usize; body.len()];
        (body.iter().flat_map(|it| &it.1).filter_map(inner)).for_each(|it| reads[it.position] += 1);
        let carries_long_sum = (0..body.len()).any(|it| {
            template.in_long_sum[it] && reads[it] == 1 && phases[it] == Some(Phase::Recurrence)
        });
        // What is not in a cycle, or fed by one, drops out within a few rounds. A longer chain of
        // delays is as good as a cycle.
        for _ in 0..FEWEST_LANES {
            let stays = follows(template, |position| is_state[position]);
            for (is_state, stays) in is_state.iter_mut().zip(stays) {
                *is_state &= stays;
            }
        }
        Self {
            has_cycle: is_state.contains(&true),
            carries_long_sum,
            phases,
            sums,
            depths,
            trips_back,
        }
    }

    /// A loop with state is quicker than scalar instructions only as machine code. Values that are only
    /// shared with the next trip make maps when vectorized, and so may wide state.
    pub fn is_worth_rerolling(&self, template: &Template, has_kernels: bool) -> bool {
        match self.state_width() {
            0 => true,
            width => {
                has_kernels
                    && self.has_cycle
                    && !self.carries_long_sum
                    && (width < FEWEST_LANES || !self.gains_by_maps(template))
            }
        }
    }

    /// The results that pass from trip to trip.
    pub fn state(&self) -> Vec<Lagged> {
        let lags = |position| (1..=self.depths[position]).map(move |lag| Lagged { position, lag });
        (0..self.depths.len()).flat_map(lags).collect_vec()
    }

    /// The positions that must run trip by trip.
    pub fn recurrence(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.phases.len()).filter(|&it| self.phases[it] == Some(Phase::Recurrence))
    }

    /// Adds one trip of the recurrence to a body. `slots` has all that it reads from elsewhere, and
    /// gains its results.
    pub fn push_trip(
        &self,
        template: &Template,
        body: &mut Program,
        slots: &mut FxHashMap<TripOperand, Slot>,
    ) {
        let mut block = BlockBuilder::default();
        for position in self.recurrence() {
            let (at, operands) = &template.body[position];
            let out = body.allocate(1).start as Slot;
            let operand = |side: usize| *operands.get(side).unwrap_or(&operands[0]);
            let operands = [0, 1, 2, 3].map_each(|side| slots[&template.canonical(operand(side))]);
            block.push(Instruction {
                out,
                operands,
                ..*at
            });
            slots.insert(TripOperand::Inner(Lagged { position, lag: 0 }), out);
        }
        body.steps.extend(block.finish());
    }

    /// Tries vectorizing one trip of the recurrence, with its state side by side.
    fn gains_by_maps(&self, template: &Template) -> bool {
        let state = self.state();
        let mut body = Program::taking(&[state.len(), template.columns.len() + template.period()]);
        let mut slots: FxHashMap<TripOperand, Slot> = FxHashMap::default();
        slots.extend(state.iter().map(|&it| TripOperand::Inner(it)).zip(0..));
        let passed_on = state.iter().map(|it| TripOperand::Inner(it.newer()));
        let reads = self
            .recurrence()
            .flat_map(|it| template.body[it].1.iter().copied());
        let mut outside = body.arguments[1].start as Slot..;
        for operand in reads.chain(passed_on.clone()) {
            if inner(&operand).is_none_or(|it| self.maker(it) != Some(Phase::Recurrence)) {
                let next = || outside.next().expect("it has no end");
                slots
                    .entry(template.canonical(operand))
                    .or_insert_with(next);
            }
        }
        self.push_trip(template, &mut body, &mut slots);
        body.results = vec![View::listing(passed_on.map(|it| slots[&it]).collect_vec())];
        maps_pay(&body, &vectorize(&body))
    }

    pub fn state_width(&self) -> usize {
        self.depths.iter().sum()
    }

    /// The part that makes an operand. One from an earlier trip is state.
    pub fn maker(&self, inner: Lagged) -> Option<Phase> {
        match inner.lag {
            0 => self.phases[inner.position],
            _ => Some(Phase::Recurrence),
        }
    }

    /// The part that adds up the sums.
    pub fn last_phase(&self) -> Phase {
        match self.state_width() {
            0 => Phase::Before,
            _ => Phase::After,
        }
    }

    /// The results that need a number for each trip: for a later part, or for the rest of the program.
    pub fn columns(&self, template: &Template) -> Vec<Lagged> {
        let own = |position| Lagged { position, lag: 0 };
        let mut reads: Vec<(Lagged, Option<Phase>)> = Vec::new();
        for (position, (_, operands)) in template.body.iter().enumerate() {
            let Some(phase) = self.phases[position] else {
                continue;
            };
            reads.extend(
                operands
                    .iter()
                    .filter_map(inner)
                    .map(|it| (it, Some(phase))),
            );
            if self.depths[position] > 0 {
                reads.push((own(position), Some(Phase::Recurrence)));
            }
            if self.trips_back[position] > self.depths[position] {
                reads.push((own(position), None));
            }
        }
        let terms = self.sums.iter().flat_map(|sum| &sum.terms);
        reads.extend(terms.filter_map(|term| Some((inner(&term.0)?, Some(self.last_phase())))));
        reads.retain(|&(read, reader)| reader != self.maker(read));
        let mut columns: Vec<Lagged> = reads.into_iter().map(|(read, _)| read).collect_vec();
        sort_by_key(&mut columns, |it| {
            (it.position as u64) << 32 | it.lag as u64
        });
        columns.dedup();
        columns
    }
}

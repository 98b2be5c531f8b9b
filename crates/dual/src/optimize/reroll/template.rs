//! One trip of a loop, with where each of its operands comes from.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::entries::ColumnEntries;
use super::listing::{Listing, Source};
use crate::ir::Slot;
use crate::ir::instruction::Instruction;
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::op::Op;
use crate::optimize::slp::op_of;

/// A trip may read the results of this many trips before it.
pub(super) const LONGEST_LAG: usize = 8;

/// The result at a position of the body, `lag` trips ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lagged {
    pub position: usize,
    pub lag: usize,
}

impl Lagged {
    /// What will be this in the next trip.
    pub fn newer(self) -> Self {
        Self {
            lag: self.lag - 1,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TripOperand {
    Inner(Lagged),
    /// A value from outside the loop, named by the index of its column.
    Outer(usize),
}

/// An operand from before the loop, or a constant, over all the trips.
#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    position: usize,
    side: usize,
    /// An earlier column that is the same in every trip, or this one.
    pub twin: usize,
    pub first: Source,
    pub is_uniform: bool,
    pub is_constant: bool,
}

#[derive(Debug)]
pub(super) struct Template {
    /// The index of its first instruction.
    pub start: usize,
    pub trips: usize,
    /// Each as in one trip, with its operands.
    pub body: Vec<(Instruction, Vec<TripOperand>)>,
    pub columns: Vec<Column>,
    /// Whether some trip has a step of a long sum at each position. Such a sum must stay accurate.
    pub in_long_sum: Vec<bool>,
    pub traced_trips: Option<TracedTrips>,
}

/// The rest of a loop, of which only the start was recorded.
#[derive(Debug)]
pub(super) struct TracedTrips {
    /// How many of its instructions are in the listing. They may end within a trip.
    pub listed: usize,
    /// Each column's entries, for the trips after the last whole one in the listing.
    pub entries: Vec<ColumnEntries>,
}

/// How far back the operand of an instruction was made, if that is so in the next trip too.
fn distance(listing: &Listing, index: usize, side: usize, period: usize) -> Option<usize> {
    let [here, next] = [index, index + period].map_each(|index| {
        match listing.source(listing.instructions[index].operands[side]) {
            Source::Instruction(writer) => Some(index - writer),
            _ => None,
        }
    });
    here.filter(|&back| next == here && back <= LONGEST_LAG * period)
}

/// How far after `index` a trip starts: where the fewest values are alive.
fn phase(listing: &Listing, index: usize, period: usize) -> usize {
    let mut lives = vec![0; period];
    for position in 0..period {
        for side in 0..listing.instructions[index + position].formula.arity() {
            if let Some(back) = distance(listing, index + position, side, period) {
                let life = &mut lives[(position + LONGEST_LAG * period - back) % period];
                *life = back.max(*life);
            }
        }
    }
    // A value that lives for whole trips counts the same everywhere.
    let mut changes = vec![0_isize; 2 * period + 1];
    for (position, life) in lives.into_iter().enumerate() {
        changes[position + 1] += 1;
        changes[position + 1 + life % period] -= 1;
    }
    let mut alive = 0;
    let mut counts = vec![0; period];
    for (cut, change) in changes.into_iter().enumerate() {
        alive += change;
        counts[cut % period] += alive;
    }
    (0..period).min_by_key(|&cut| counts[cut]).unwrap_or(0)
}

impl Template {
    /// The longest loop within `bounds` around a place where three periods look alike.
    pub fn grow(
        listing: &Listing,
        anchor: usize,
        period: usize,
        bounds: Range<usize>,
    ) -> Option<Self> {
        let mut template = Self::at(
            listing,
            anchor + phase(listing, anchor + period, period),
            period,
        );
        let mut sources = template.blank_sources();
        // No trip may read from outside what was made inside.
        let mut reach = template.check(listing, template.start, &mut sources)?;
        while let Some(start) = template
            .start
            .checked_sub(period)
            .filter(|&it| it >= bounds.start)
            && let Some(own) = template.check(listing, start, &mut sources)
            && own.max(reach) <= start
        {
            (template.start, template.trips, reach) = (start, template.trips + 1, own.max(reach));
        }
        while template.span().end + period <= bounds.end
            && let Some(own) = template.check(listing, template.span().end, &mut sources)
            && own <= template.start
        {
            template.trips += 1;
        }
        (reach <= template.start).then_some(template)
    }

    /// The one trip from `start`, with what it has in common with the next.
    fn at(listing: &Listing, start: usize, period: usize) -> Self {
        let mut columns = Vec::new();
        let mut twins = FxHashMap::default();
        let mut operand = |position: usize, side: usize| {
            if let Some(back) = distance(listing, start + position, side, period) {
                let lag = back.saturating_sub(position).div_ceil(period);
                let position = position + lag * period - back;
                return TripOperand::Inner(Lagged { position, lag });
            }
            let sources = [start, start + period].map_each(|start| {
                listing.source(listing.instructions[start + position].operands[side])
            });
            columns.push(Column {
                position,
                side,
                twin: *twins.entry(sources).or_insert(columns.len()),
                first: sources[0],
                is_uniform: true,
                is_constant: true,
            });
            TripOperand::Outer(columns.len() - 1)
        };
        let line = |(position, &at): (usize, &&Instruction)| {
            let operands = (0..at.formula.arity()).map(|side| operand(position, side));
            let formula = op_of(at).into();
            (Instruction { formula, ..*at }, operands.collect_vec())
        };
        let body = listing.instructions[start..][..period]
            .iter()
            .enumerate()
            .map(line)
            .collect_vec();
        Self {
            start,
            trips: 1,
            body,
            columns,
            in_long_sum: vec![false; period],
            traced_trips: None,
        }
    }

    /// Room for an entry of each column.
    pub fn blank_sources(&self) -> Vec<Source> {
        vec![Source::Slot(0); self.columns.len()]
    }

    /// Matches the trip from `start` against the template. If it fits, gives the index past the
    /// last instruction that it reads from outside.
    pub fn check(
        &mut self,
        listing: &Listing,
        start: usize,
        sources: &mut [Source],
    ) -> Option<usize> {
        let instructions = &listing.instructions;
        let period = self.period();
        let mut reach = 0;
        let lines = self.body.iter().zip(&mut self.in_long_sum);
        for (((model, operands), in_long_sum), at) in lines.zip(&instructions[start..]) {
            *in_long_sum |= op_of(at) != at.formula.op;
            let is_like =
                (model.formula.op, model.active, model.effect) == (op_of(at), at.active, at.effect);
            if !is_like || at.formula.partial.is_some() {
                return None;
            }
            for (&operand, slot) in operands.iter().zip(at.operands) {
                match operand {
                    TripOperand::Inner(Lagged { position, lag }) => {
                        let writer = (start + position).checked_sub(lag * period)?;
                        if instructions[writer].out != slot {
                            return None;
                        }
                    }
                    TripOperand::Outer(number) => {
                        let source = listing.source(slot);
                        let column = &mut self.columns[number];
                        sources[number] = source;
                        column.is_uniform &= source == column.first;
                        column.is_constant &= matches!(source, Source::Constant(_));
                        if sources[column.twin] != source {
                            column.twin = number;
                        }
                        if let Source::Instruction(writer) = source {
                            reach = reach.max(writer + 1);
                        }
                    }
                }
            }
        }
        Some(reach)
    }

    pub fn period(&self) -> usize {
        self.body.len()
    }

    /// The indices of the loop's instructions in the listing.
    pub fn span(&self) -> Range<usize> {
        let listed =
            (self.traced_trips.as_ref()).map_or(self.trips * self.period(), |it| it.listed);
        self.start..self.start + listed
    }

    pub fn stored_bytes(&self) -> usize {
        let entries = self.traced_trips.iter().flat_map(|it| &it.entries);
        entries.map(ColumnEntries::bytes).sum()
    }

    /// The trip and the position of one of its instructions. Those of a sequel count on from the rest.
    pub fn locate(&self, index: usize) -> (usize, usize) {
        (
            (index - self.start) / self.period(),
            (index - self.start) % self.period(),
        )
    }

    /// The body's operations, sorted so that it does not matter where a trip is taken to start.
    pub fn sorted_operations(&self) -> Vec<u8> {
        let mut operations: Vec<u8> = self
            .body
            .iter()
            .map(|it| it.0.formula.op as u8)
            .collect_vec();
        sort_by_key(&mut operations, |&op| op.into());
        operations
    }

    /// The operand, with the first of any columns that are alike.
    pub fn canonical(&self, operand: TripOperand) -> TripOperand {
        match operand {
            TripOperand::Outer(number) => TripOperand::Outer(self.columns[number].twin),
            inner => inner,
        }
    }

    /// The entry of a column in each trip, or in just one if it is uniform.
    pub fn sources<'a>(
        &'a self,
        listing: &'a Listing,
        number: usize,
    ) -> impl Iterator<Item = Source> + use<'a> {
        let column = self.columns[number];
        let period = self.period();
        let trips = if column.is_uniform { 1 } else { self.trips };
        let listed = trips.min(self.span().len() / period);
        let first = &listing.instructions[self.start + column.position..];
        let entry = move |trip: usize| listing.source(first[trip * period].operands[column.side]);
        let rest = (self.traced_trips.iter())
            .flat_map(move |it| it.entries[number].iter(column.first, trips - listed));
        (0..listed).map(entry).chain(rest)
    }

    /// The slot that the first trip reads for a result of earlier trips.
    pub fn before(&self, listing: &Listing, Lagged { position, lag }: Lagged) -> Slot {
        listing.instructions[self.start + position - lag * self.period()].out
    }

    /// Visits what it reads from outside, except for columns of constants.
    pub fn visit_outside(&self, listing: &Listing, mut visit: impl FnMut(Source)) {
        for &operand in self.body.iter().flat_map(|(_, operands)| operands) {
            match operand {
                TripOperand::Inner(inner) => {
                    let before =
                        |lag| listing.source(self.before(listing, Lagged { lag, ..inner }));
                    (1..=inner.lag).map(before).for_each(&mut visit);
                }
                TripOperand::Outer(number) => {
                    let column = &self.columns[number];
                    if column.twin == number && !column.is_constant {
                        self.sources(listing, number).for_each(&mut visit);
                    }
                }
            }
        }
    }

    /// Whether the instruction at a position adds to, or takes from, its operand on this side.
    pub fn continues_sum(&self, position: usize, side: usize) -> bool {
        let op = self.body[position].0.formula.op;
        op == Op::Add || (op == Op::Sub && side == 0)
    }
}

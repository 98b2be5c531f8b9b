//! Rerolling a loop while it is traced, so that its later trips are elided from the recording.
//!
//! A closure's next operation is checked against the template of the loop that its recording ends
//! in. Only what differs from trip to trip is kept.

use std::hash::Hash;

use super::entries::ColumnEntries;
use super::listing::{Import, Listing, Source};
use super::partition::Partition;
use super::period;
use super::template::{LONGEST_LAG, Lagged, Template, TracedTrips, TripOperand};
use crate::ir::fingerprint::Digest;
use crate::ir::instruction::{Effect, Instruction};
use crate::ir::{Kind, Recording, Slot};
use crate::list::CollectVec;
use crate::op::Op;

/// What a recording leaves out.
#[derive(Default)]
pub(crate) struct ElidedLoops {
    /// The loops in the order that they ran, each with the slot of its first instruction.
    pub(super) loops: Vec<(Slot, Template)>,
    /// The results of elided operations that later code reads, in order.
    pub imports: Vec<Import>,
}

impl ElidedLoops {
    pub fn count(&self) -> usize {
        self.loops.len()
    }

    /// How many operations are missing from the recording.
    pub fn operations(&self) -> usize {
        let missing = |(_, it): &(Slot, Template)| it.trips * it.period() - it.span().len();
        self.loops.iter().map(missing).sum()
    }

    /// Adds all that the elided trips read.
    pub fn add_to(&self, digest: &mut Digest) {
        for (_, template) in &self.loops {
            template.trips.hash(digest);
            for entries in template.traced_trips.iter().flat_map(|it| &it.entries) {
                match entries {
                    ColumnEntries::Same => {}
                    ColumnEntries::Constants(values) => digest.write_floats(values),
                    ColumnEntries::Slots(slots) => slots.hash(digest),
                    ColumnEntries::Sources(sources) => sources.hash(digest),
                }
            }
        }
        for import in &self.imports {
            (import.number, import.index).hash(digest);
        }
    }

    pub fn bytes(&self) -> usize {
        let loops = self.loops.iter().map(|(_, it)| it.stored_bytes());
        loops.sum::<usize>() + size_of_val(&self.imports[..])
    }
}

/// The end of a recording that is still being made.
#[derive(Clone, Copy)]
pub(crate) struct Tail<'a> {
    pub recorded: &'a Recording,
    pub constants: &'a [(Slot, f64)],
    pub elided: &'a ElidedLoops,
    /// The steps from this one on are all basic blocks, and follow any elided loop.
    pub first_step: usize,
}

/// One position of the body, as the closure must repeat it.
#[derive(Clone, Copy)]
struct ExpectedOperation {
    op: Op,
    effect: Effect,
    /// A bit for each operand that a derivative can flow in through, and for each that one does.
    varying: u8,
    active: u8,
    operands: [Expected; 3],
}

#[derive(Clone, Copy)]
enum Expected {
    Nothing,
    /// The result of the operation this many places back.
    Back(u32),
    Column(u32),
}

pub(crate) struct OnlineReroller {
    template: Template,
    first_slot: Slot,
    number: u32,
    lines: Vec<ExpectedOperation>,
    /// The slots of the last instructions that were recorded.
    recorded: Vec<Slot>,
    /// How many operations it has matched, and the position of the next.
    count: u32,
    position: usize,
    /// Each column's entry in the current trip.
    current: Vec<Source>,
    entries: Vec<ColumnEntries>,
    listed_trips: usize,
    listed: usize,
}

impl OnlineReroller {
    /// Starts on the loop that a recording ends in, if there is a long one. With `is_pressed`, it
    /// need not be one that a plan would reroll.
    pub fn of(tail: Tail, has_kernels: bool, is_pressed: bool) -> Option<Self> {
        let (mut near, mut count) = (tail.recorded.steps.len(), 0);
        while near > tail.first_step && count <= period::WINDOWS[0] {
            near -= 1;
            if let Kind::Scalars(block) = &tail.recorded.steps[near].kind {
                count += block.count();
            }
        }
        let listing = Listing::of_tail(tail, near);
        let template = period::at_end(&listing)?;
        let period = template.period();
        let partition = Partition::of(&template, None);
        if !(partition.is_worth_rerolling(&template, has_kernels)
            || (is_pressed && !partition.carries_long_sum))
        {
            return None;
        }
        // Only now is it worth going back to where the loop began.
        let listing = Listing::of_tail(tail, tail.first_step);
        let template = period::ending(&listing, period)?;
        Self::new(&listing, template, tail.elided.count() as u32)
    }

    fn new(listing: &Listing, mut template: Template, number: u32) -> Option<Self> {
        let period = template.period();
        let instructions = &listing.instructions;
        let line = |(position, (at, operands)): (usize, &(_, Vec<TripOperand>))| {
            let mut line = ExpectedOperation::of(at, operands.len());
            for (side, &operand) in operands.iter().enumerate() {
                line.operands[side] = match operand {
                    TripOperand::Outer(column) => Expected::Column(column as u32),
                    TripOperand::Inner(Lagged { position: own, lag }) => {
                        Expected::Back((position + lag * period - own) as u32)
                    }
                };
            }
            line
        };
        let lines = template.body.iter().enumerate().map(line).collect_vec();

        // The recording may end within a trip.
        let (begun, mut current) = (template.span().end, template.blank_sources());
        if template.check(listing, begun, &mut current)? > template.start {
            return None;
        }
        let lasting = |source| match source {
            Source::Instruction(index) => Source::Slot(instructions[index].out),
            source => source,
        };
        for column in template.columns.iter_mut() {
            column.first = lasting(column.first);
        }
        let recent = instructions
            .len()
            .saturating_sub((LONGEST_LAG + 1) * period);
        Some(Self {
            first_slot: instructions[template.start].out,
            number,
            lines,
            recorded: instructions[recent..].iter().map(|at| at.out).collect_vec(),
            count: 0,
            position: instructions.len() - begun,
            current: current.into_iter().map(lasting).collect_vec(),
            entries: template
                .columns
                .iter()
                .map(ColumnEntries::after)
                .collect_vec(),
            listed_trips: template.trips,
            listed: instructions.len() - template.start,
            template,
        })
    }

    /// Where the result of the operation with this index comes from.
    #[inline(always)]
    pub fn source(&self, index: u32) -> Source {
        Source::Elided(self.number, index)
    }

    /// The index of the next operation.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    pub fn is_between_trips(&self) -> bool {
        self.position == 0
    }

    /// The result of the operation this many places back.
    #[inline(always)]
    fn earlier(&self, back: u32) -> Source {
        match self.count.checked_sub(back) {
            Some(index) => Source::Elided(self.number, index),
            None => Source::Slot(self.recorded[self.recorded.len() - (back - self.count) as usize]),
        }
    }

    #[inline(always)]
    fn takes(&mut self, expected: Expected, source: Source) -> bool {
        match (expected, source) {
            (Expected::Nothing, _) => true,
            (Expected::Back(back), _) => source == self.earlier(back),
            // No trip may read from outside what was made inside.
            (_, Source::Slot(slot)) if slot >= self.first_slot => false,
            (_, Source::Elided(number, _)) if number == self.number => false,
            (Expected::Column(column), _) => {
                self.current[column as usize] = source;
                true
            }
        }
    }

    /// Takes the next operation if it is the one that is due, and says whether its result is active.
    /// `active` has a bit for each operand. After a refusal it takes no more.
    #[inline(always)]
    pub fn accept(
        &mut self,
        (op, effect): (Op, Effect),
        (mut a, mut b, c): (Source, Source, Option<Source>),
        mut active: u8,
    ) -> Option<bool> {
        let line = self.lines[self.position];
        // A long sum is recorded with its total first.
        if let (Op::Add, Expected::Back(back)) = (op, line.operands[0])
            && a != self.earlier(back)
        {
            (a, b, active) = (b, a, (active & 1) << 1 | (active & 2) >> 1);
        }
        let fits = (op, effect, active & line.varying) == (line.op, line.effect, line.active)
            && self.takes(line.operands[0], a)
            && self.takes(line.operands[1], b)
            && c.is_none_or(|c| self.takes(line.operands[2], c));
        if !fits {
            return None;
        }
        (self.count, self.position) = (self.count + 1, self.position + 1);
        if self.position == self.lines.len() {
            self.end_trip();
        }
        Some(line.active != 0)
    }

    /// A trip counts only once it is whole, so what comes after the loop cannot change its columns.
    #[inline(never)]
    fn end_trip(&mut self) {
        let columns = &mut self.template.columns;
        let stored = self.template.trips - self.listed_trips;
        // Backward, so that a twin has not had this trip's entry yet.
        for number in (0..columns.len()).rev() {
            let source = self.current[number];
            let twin = columns[number].twin;
            if twin != number {
                if source == self.current[twin] {
                    continue;
                }
                columns[number].twin = number;
                columns[number].is_uniform = columns[twin].is_uniform;
                columns[number].is_constant = columns[twin].is_constant;
                self.entries[number] = self.entries[twin].clone();
            }
            self.entries[number].push(source, &mut columns[number], stored);
        }
        (self.template.trips, self.position) = (self.template.trips + 1, 0);
    }

    /// The memory of the columns so far.
    pub fn bytes(&self) -> usize {
        self.entries.iter().map(ColumnEntries::bytes).sum()
    }

    /// Adds the loop, up to its last whole trip, to the elided ones.
    pub fn finish(mut self, elided: &mut ElidedLoops) {
        self.entries.iter_mut().for_each(ColumnEntries::shrink);
        self.template.traced_trips = Some(TracedTrips {
            listed: self.listed,
            entries: self.entries,
        });
        elided.loops.push((self.first_slot, self.template));
    }
}

impl ExpectedOperation {
    fn of(at: &Instruction, arity: usize) -> Self {
        let varying = (0..arity).map(|side| u8::from(at.formula.varies_with(side)) << side);
        Self {
            op: at.formula.op,
            effect: at.effect,
            varying: varying.sum(),
            active: at.active,
            operands: [Expected::Nothing; 3],
        }
    }
}

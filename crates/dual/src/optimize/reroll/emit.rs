//! Writing out a recording with its loops rerolled. The slots keep their order, and close up.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::FoundLoop;
use super::listing::{Listing, Source};
use super::partition::Phase;
use super::template::{Lagged, TripOperand};
use crate::ir::block::BlockBuilder;
use crate::ir::body::Check;
use crate::ir::builder::{Builder, Symbol};
use crate::ir::extract::relocated;
use crate::ir::instruction::Instruction;
use crate::ir::{Kind, LINE, Program, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::{Number, Op};
use crate::optimize::slp::op_of;

/// Where the results at one position of a loop have gone.
#[derive(Clone, Copy)]
pub(super) enum ResultSlots {
    Nowhere,
    /// The results of all the trips lie in a row, from this slot on.
    Column(usize),
    /// Only the last trips' results are kept, from this slot on, the latest first.
    Latest(usize),
}

/// The slots of a loop that has been written.
struct Region<'a> {
    old: Range<Slot>,
    found: &'a FoundLoop,
    places: Vec<ResultSlots>,
    constants: FxHashMap<Slot, Slot>,
    /// The new slot for the end of the old.
    end: Slot,
}

impl Region<'_> {
    /// The new place of the result of one of its instructions.
    fn result(&self, index: usize) -> Slot {
        let template = &self.found.template;
        let (trip, position) = template.locate(index);
        (match self.places[position] {
            ResultSlots::Column(start) => start + trip,
            ResultSlots::Latest(start) => start + (template.trips - 1 - trip),
            ResultSlots::Nowhere => unreachable!("every read was noted"),
        }) as Slot
    }
}

pub(super) fn value_of(constant: Source) -> f64 {
    match constant {
        Source::Constant(bits) => f64::from_bits(bits),
        _ => unreachable!("it is a constant"),
    }
}

pub(super) struct RerollEmitter<'a> {
    pub listing: &'a Listing<'a>,
    pub program: Program,
    regions: Vec<Region<'a>>,
    /// Which of them are the elided loops.
    elided: Vec<usize>,
    open_block: BlockBuilder,
    in_model: bool,
    /// The spans of the arrays, ascending. Within one, a step may read consecutive slots.
    pub arrays: Vec<Range<usize>>,
}

pub(super) fn emit(listing: &Listing, loops: &[FoundLoop]) -> Program {
    let recorded = listing.recorded;
    let mut emitter = RerollEmitter {
        listing,
        program: Program {
            scalar_constants: Arc::default(),
            array_constants: Vec::new(),
            ..recorded.without_steps()
        },
        regions: Vec::new(),
        elided: Vec::new(),
        open_block: BlockBuilder::default(),
        in_model: false,
        arrays: recorded.arguments.clone(),
    };
    let mut loops = loops.iter().peekable();
    let mut next = 0;
    for step in &recorded.steps {
        emitter.end_block();
        emitter.in_model = step.in_model;
        let Kind::Scalars(block) = &step.kind else {
            let moved = relocated(step, |slot| emitter.moved(slot));
            emitter.push(moved.expect("it is not a basic block"));
            continue;
        };
        let last = block.instructions()[block.instructions().len() - 1].out;
        while let Some(at) = listing.instructions.get(next).filter(|at| at.out <= last) {
            if let Some(found) = loops.next_if(|it| it.template.start == next) {
                emitter.reroll(found);
                next = found.template.span().end;
            } else {
                emitter.instruction(at);
                next += 1;
            }
        }
    }
    emitter.end_block();
    emitter.finish()
}

impl<'a> RerollEmitter<'a> {
    /// The new place of a slot that comes before the loop being written.
    pub fn moved(&self, slot: Slot) -> Slot {
        let source = self.listing.source(slot);
        if let Source::Elided(number, index) = source {
            return self.elided_result(number, index);
        }
        let count = self.regions.partition_point(|it| it.old.start <= slot);
        match (self.regions[..count].last(), source) {
            (None, _) => slot,
            (Some(region), _) if slot >= region.old.end => region.end + (slot - region.old.end),
            (Some(region), Source::Instruction(index)) => region.result(index),
            (Some(region), _) => region.constants[&slot],
        }
    }

    fn elided_result(&self, number: u32, index: u32) -> Slot {
        let region = &self.regions[self.elided[number as usize]];
        region.result(region.found.template.span().end + index as usize)
    }

    /// The new place of an entry of a column. A constant gets one of its own.
    pub fn place(&mut self, source: Source) -> Slot {
        match source {
            Source::Instruction(index) => self.moved(self.listing.instructions[index].out),
            Source::Slot(slot) => self.moved(slot),
            Source::Constant(bits) => self.constant(f64::from_bits(bits)),
            Source::Elided(number, index) => self.elided_result(number, index),
        }
    }

    fn end_block(&mut self) {
        let block = self.open_block.finish();
        let in_model = self.in_model;
        (self.program.steps).extend(block.map(|step| Step { in_model, ..step }));
    }

    pub fn push(&mut self, step: Step) {
        self.end_block();
        let in_model = self.in_model;
        self.program.steps.push(Step { in_model, ..step });
    }

    fn instruction(&mut self, at: &Instruction) {
        let used = |side: usize| if side < at.formula.arity() { side } else { 0 };
        let mut moved = Instruction {
            out: self.moved(at.out),
            operands: [0, 1, 2, 3].map_each(|side| self.moved(at.operands[used(side)])),
            ..*at
        };
        moved.formula.op = op_of(at);
        self.open_block.push(moved);
    }

    fn constant(&mut self, value: f64) -> Slot {
        let slot = self.program.allocate(1).start as Slot;
        Arc::make_mut(&mut self.program.scalar_constants).push((slot, value));
        slot
    }

    pub fn array(&mut self, len: usize) -> Range<usize> {
        self.arrays.push(self.program.allocate(len));
        self.arrays[self.arrays.len() - 1].clone()
    }

    fn reroll(&mut self, found: &'a FoundLoop) {
        let (template, partition) = (&found.template, &found.partition);
        let old = self.listing.slots(template.span());
        self.program.slots = self.moved(old.start) as usize;
        let mut constants = FxHashMap::default();
        for &slot in &found.constants {
            (constants.entry(slot)).or_insert_with(|| self.place(self.listing.source(slot)));
        }
        let mut trips = EmittedLoop {
            found,
            views: FxHashMap::default(),
            places: vec![ResultSlots::Nowhere; template.period()],
            columns: partition.columns(template),
        };
        for column in trips.columns.clone() {
            let span = self.array(template.trips);
            if column.lag == 0 {
                trips.places[column.position] = ResultSlots::Column(span.start);
            }
            trips
                .views
                .insert(TripOperand::Inner(column), View::dense(span));
        }
        self.map(&mut trips, Phase::Before);
        if partition.state_width() > 0 {
            self.recurrence(&mut trips);
            self.map(&mut trips, Phase::After);
        }
        if template.traced_trips.is_some() {
            self.elided.push(self.regions.len());
        }
        // Arrays keep their places in a cache line.
        let end = self.program.slots;
        self.regions.push(Region {
            end: (end + (old.end as usize).wrapping_sub(end) % LINE) as Slot,
            old,
            found,
            places: trips.places,
            constants,
        });
    }

    /// An operand that is in slots, with a lane for each trip.
    pub fn view(&mut self, trips: &mut EmittedLoop, operand: TripOperand) -> View {
        let template = &trips.found.template;
        let listing = self.listing;
        let make = || {
            let TripOperand::Outer(number) = operand else {
                unreachable!("the results that pass between parts have columns");
            };
            let column = template.columns[number];
            let mut sources = template.sources(listing, number);
            if column.is_uniform {
                let slot = self.place(sources.next().expect("there is a trip"));
                View::uniform(slot as usize, template.trips)
            } else if column.is_constant {
                let span = self.array(template.trips);
                let mut values = Vec::with_capacity(template.trips);
                sources.for_each(|source| values.push(value_of(source)));
                (self.program.array_constants).push((span.start, Arc::new(values)));
                View::dense(span)
            } else {
                let mut slots = Vec::with_capacity(template.trips);
                sources.for_each(|source| slots.push(self.place(source)));
                View::listing(slots)
            }
        };
        trips.views.entry(operand).or_insert_with(make).clone()
    }

    /// The map for the work before the state or after it, and the sums if they end there.
    fn map(&mut self, trips: &mut EmittedLoop, phase: Phase) {
        let FoundLoop {
            template,
            partition,
            ..
        } = trips.found;
        let builder = Builder::new();
        let mut checks = Vec::new();
        let graph = builder.graph();
        let mut results = vec![Symbol::Literal(0.0); template.period()];
        let mut long_sums = FxHashMap::default();
        let read = |results: &[_], operand, active| match template.canonical(operand) {
            TripOperand::Inner(inner) if partition.maker(inner) == Some(phase) => {
                results[inner.position]
            }
            operand => builder.input((operand, active), active),
        };
        for (position, (at, operands)) in template.body.iter().enumerate() {
            if partition.phases[position] != Some(phase) {
                continue;
            }
            let mut symbols = [Symbol::Literal(0.0); 4];
            for (side, &operand) in operands.iter().enumerate() {
                symbols[side] = read(&results, operand, at.is_active(side));
            }
            results[position] = Symbol::apply(at.formula.op, symbols);
            if template.in_long_sum[position] && template.continues_sum(position, 0) {
                let earlier = long_sums.remove(&graph.id(symbols[0]));
                let mut sum: Pairwise = earlier.unwrap_or_else(|| Pairwise::of(symbols[0]));
                sum.add(symbols[1], at.formula.op == Op::Sub);
                results[position] = sum.total();
                long_sums.insert(graph.id(results[position]), sum);
            }
            if at.is_checked() {
                let node = graph.id(results[position]);
                let expected = at.expected();
                checks.push(Check { node, expected });
            }
        }
        let (mut nodes, mut outputs, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for &column in (trips.columns.iter()).filter(|&&it| partition.maker(it) == Some(phase)) {
            nodes.push(graph.id(results[column.position]));
            outputs.push(
                trips.views[&TripOperand::Inner(column)]
                    .clone()
                    .written(Write::Set),
            );
        }
        for sum in partition
            .sums
            .iter()
            .filter(|_| phase == partition.last_phase())
        {
            let mut terms = Pairwise(Vec::new());
            for &(operand, is_taken, active) in &sum.terms {
                terms.add(read(&results, operand, active), is_taken);
            }
            let total = terms.total();
            let slot = self.array(1).start;
            nodes.push(graph.id(total));
            outputs.push(View::uniform(slot, template.trips).written(Write::Set));
            ends.push((sum.last, (slot as Slot, total.is_active())));
        }
        if nodes.is_empty() && checks.is_empty() {
            return;
        }
        let built = builder.finish(&nodes, &checks, &[]);
        let inputs = (built.inputs.into_iter())
            .map(|((operand, _), active)| self.view(trips, operand).read(active));
        let step = Step::new(Kind::Map(built.body), inputs.collect_vec(), outputs);
        self.push(step);
        for (position, total) in ends {
            let before = self.moved(template.before(self.listing, Lagged { position, lag: 1 }));
            let out = self.program.allocate(1).start;
            let active = template.body[position].0.active != 0;
            (self.open_block).push(Instruction::new(
                Op::Add,
                out as Slot,
                [(before, active), total],
            ));
            trips.places[position] = ResultSlots::Latest(out);
        }
    }

    fn finish(mut self) -> Program {
        let recorded = self.listing.recorded;
        let is_rolled = |slot: Slot| {
            let number = self.regions.partition_point(|it| it.old.end <= slot);
            self.regions
                .get(number)
                .is_some_and(|it| it.old.contains(&slot))
        };
        let unrolled = recorded
            .scalar_constants
            .iter()
            .filter(|it| !is_rolled(it.0));
        let scalars: Vec<_> = unrolled
            .map(|&(slot, value)| (self.moved(slot), value))
            .collect_vec();
        Arc::make_mut(&mut self.program.scalar_constants).extend(scalars);
        // An empty array takes no slots, so it may lie within a loop.
        for (start, values) in recorded
            .array_constants
            .iter()
            .filter(|it| !it.1.is_empty())
        {
            let start = self.moved(*start as Slot) as usize;
            self.program.array_constants.push((start, values.clone()));
        }
        let listed =
            |view: &View| View::listing(view.slots().map(|it| self.moved(it as Slot)).collect());
        Program {
            results: recorded.results.iter().map(listed).collect_vec(),
            slots: self.moved(recorded.slots as Slot) as usize,
            ..self.program
        }
        .verified("reroll")
    }
}

/// The loop being written.
pub(super) struct EmittedLoop<'a> {
    pub found: &'a FoundLoop,
    /// The views of the operands that have been needed so far.
    pub views: FxHashMap<TripOperand, View>,
    pub places: Vec<ResultSlots>,
    pub columns: Vec<Lagged>,
}

/// A sum that is added up in halves, so that its error grows with the logarithm of its length. Each
/// part has the number of its terms.
struct Pairwise<'g>(Vec<(Symbol<'g>, usize)>);

impl<'g> Pairwise<'g> {
    fn of(first: Symbol<'g>) -> Self {
        Self(vec![(first, 1)])
    }

    fn add(&mut self, term: Symbol<'g>, is_taken: bool) {
        let mut phase = (
            if is_taken {
                Symbol::apply(Op::Neg, [term; 4])
            } else {
                term
            },
            1,
        );
        while let Some((earlier, terms)) = self.0.pop_if(|earlier| earlier.1 == phase.1) {
            phase = (Symbol::binary(Op::Add, earlier, phase.0), 2 * terms);
        }
        self.0.push(phase);
    }

    fn total(&self) -> Symbol<'g> {
        let phases = self.0.iter().map(|phase| phase.0);
        (phases.reduce(|sum, phase| Symbol::binary(Op::Add, sum, phase))).expect("a sum has a term")
    }
}

//! Batching: the body of a loop with no state, rewritten to do many trips at once.
//!
//! Each slot that varies from trip to trip becomes [`BATCH`] slots side by side. A product of a shared
//! matrix and a vector then becomes one of matrices. What does not vary is computed once for the batch, and what
//! is only wanted for its sum over the trips is summed as soon as it is made.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{fuse, slice};
use crate::ir::body::{Body, Check};
use crate::ir::instruction::Instruction;
use crate::ir::loops::{Loop, Role};
use crate::ir::{Grid, Input, Kind, Pattern, Program, Recording, Run, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;

pub(crate) const BATCH: usize = 32;
/// A body whose batch would have more slots than this has arrays that are long enough as they are.
const MOST_SLOTS: usize = 1 << 21;
/// The most multiplications in a product of two matrices that both vary, which runs as a map.
const LARGEST_MAPPED_PRODUCT: usize = 1 << 12;
/// A body with more steps than this is mostly scalar.
const MOST_STEPS: usize = 1 << 12;

/// What a slot of the body has become.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SlotForm {
    Invariant,
    /// A slot for each trip.
    Varying,
    /// The sum over the trips.
    Summed,
}

struct Batcher {
    program: Program,
    /// The form and the first new slot of each old slot.
    places: Vec<(SlotForm, usize)>,
    /// Where the dense result of each body on each list of inputs starts. Derivatives of several orders repeat much.
    results: FxHashMap<(Arc<Body>, Vec<View>), usize>,
}

/// The batch of a loop that has no state, one path and arrays in its body, if all its steps can be
/// batched. An argument with rows has each entry's trips side by side, and a result has them row by row.
pub(crate) fn batched(it: &Loop) -> Option<Program> {
    let [body] = &it.bodies.programs[..] else {
        return None;
    };
    if it.states().next().is_some() || body.steps.iter().all(Step::is_block) {
        return None;
    }
    let steps = steps_of(body)?;
    let form = |role: &Role| match role {
        Role::Shared => SlotForm::Invariant,
        _ => SlotForm::Varying,
    };
    let arguments = || body.arguments.iter().zip(it.inputs.iter().map(form));
    let mut batcher = Batcher {
        program: Program::taking(
            &arguments()
                .map(|(span, form)| span.len() * width(form))
                .collect_vec(),
        ),
        places: vec![(SlotForm::Invariant, 0); body.slots],
        results: FxHashMap::default(),
    };
    for ((span, form), new) in arguments().zip(batcher.program.arguments.clone()) {
        batcher.place(span.clone(), form, new.start);
    }
    batcher.place(
        body.one as usize..body.one as usize + 2,
        SlotForm::Invariant,
        batcher.program.one as usize,
    );
    for &(slot, value) in body.scalar_constants.iter() {
        let new = batcher.allocate(slot as usize..slot as usize + 1, SlotForm::Invariant);
        Arc::make_mut(&mut batcher.program.scalar_constants).push((new as Slot, value));
    }
    for (start, values) in &body.array_constants {
        let new = batcher.allocate(*start..start + values.len(), SlotForm::Invariant);
        batcher.program.array_constants.push((new, values.clone()));
    }
    for (step, is_summed) in steps.iter().zip(summable(&steps, body, &it.outputs)) {
        match &step.kind {
            _ if batcher.program.slots > MOST_SLOTS => return None,
            Kind::Matmul(shapes) => batcher.product(step, shapes, is_summed)?,
            Kind::Map(map) => batcher.map(step, map, is_summed),
            _ => return None,
        }
    }
    for (view, role) in body.results.iter().zip(&it.outputs) {
        let result = match role {
            Role::Shared => batcher.sum_of(view),
            _ => {
                let slot = |trip, slot: usize| {
                    batcher.places[slot].1 + trip % width(batcher.places[slot].0)
                };
                let row = |trip| view.slots().map(move |it| slot(trip, it) as Slot);
                View::listing((0..BATCH).flat_map(row).collect_vec())
            }
        };
        batcher.program.results.push(result);
    }
    let program = fuse(batcher.program.verified("batch"));
    let results = program.results.iter().flat_map(|view| match view.pattern {
        Pattern::Dense => vec![view.span()],
        _ => view.slots().map(|slot| slot..slot + 1).collect_vec(),
    });
    Some(slice(&program, 0, &results.collect_vec()))
}

fn width(form: SlotForm) -> usize {
    if form == SlotForm::Varying { BATCH } else { 1 }
}

fn are_consecutive(places: &[(SlotForm, usize)]) -> bool {
    places
        .windows(2)
        .all(|it| it[1] == (it[0].0, it[0].1 + width(it[0].0)))
}

/// A run of lanes for each place, within a span that holds them all.
fn runs_in(span: Range<usize>, places: &[(SlotForm, usize)]) -> View {
    let run = |(index, &(form, slot)): (usize, &(SlotForm, usize))| Run {
        lane: index * BATCH,
        len: BATCH,
        start: slot - span.start,
        step: usize::from(form == SlotForm::Varying),
    };
    View {
        start: span.start,
        extent: span.len(),
        lanes: places.len() * BATCH,
        pattern: Pattern::Runs(Arc::new(places.iter().enumerate().map(run).collect_vec())),
    }
}

/// The body as products and maps, with a map of one lane for each instruction.
fn steps_of(body: &Recording) -> Option<Vec<Step>> {
    let as_map = |at: &Instruction| {
        let mut map = Body::clone(&Body::of(at.formula.op));
        if at.expected().is_some() {
            map.checks = vec![Check {
                node: map.outputs[0],
                expected: at.expected(),
            }];
        }
        let single = |slot: Slot| View::dense(slot as usize..slot as usize + 1);
        let inputs = at.operands[..at.formula.arity()]
            .iter()
            .map(|&it| single(it).read(false));
        Step::new(
            Kind::Map(Arc::new(map)),
            inputs.collect_vec(),
            vec![single(at.out).written(Write::Set)],
        )
    };
    let mut steps = Vec::new();
    for step in &body.steps {
        match &step.kind {
            _ if steps.len() > MOST_STEPS => return None,
            Kind::Scalars(block)
                if !block.instructions().iter().any(Instruction::is_compensated) =>
            {
                steps.extend(block.instructions().iter().map(as_map));
            }
            Kind::Map(_) | Kind::Matmul(_) if step.views().all(|view| view.extent > 0) => {
                steps.push(step.clone())
            }
            _ => return None,
        }
    }
    Some(steps)
}

/// Whether each step is wanted only for its sum over the trips, and can give that.
fn summable(steps: &[Step], body: &Recording, roles: &[Role]) -> Vec<bool> {
    let mut needs_trips = vec![false; body.slots];
    for (view, _) in (body.results.iter().zip(roles)).filter(|it| !matches!(it.1, Role::Shared)) {
        view.touched().for_each(|slot| needs_trips[slot] = true);
    }
    let mut summable = vec![false; steps.len()];
    for (step, is_summable) in steps.iter().zip(&mut summable).rev() {
        let is_linear = matches!(&step.kind, Kind::Map(map) if map.last_formula().is_some_and(|it| matches!(it.op, Op::Add | Op::Sub | Op::Neg | Op::Copy)));
        let is_product = matches!(step.kind, Kind::Matmul(_)) && step.inputs.len() == 2;
        *is_summable =
            (is_linear || is_product) && !needs_trips[step.outputs[0].view.span()].contains(&true);
        for input in step.inputs.iter().filter(|_| !(*is_summable && is_linear)) {
            input
                .view
                .touched()
                .for_each(|slot| needs_trips[slot] = true);
        }
    }
    summable
}

impl Batcher {
    fn place(&mut self, old: Range<usize>, form: SlotForm, start: usize) {
        for (index, place) in self.places[old].iter_mut().enumerate() {
            *place = (form, start + index * width(form));
        }
    }

    fn allocate(&mut self, old: Range<usize>, form: SlotForm) -> usize {
        let start = self.program.allocate(old.len() * width(form)).start;
        self.place(old, form, start);
        start
    }

    fn has(&self, view: &View, form: SlotForm) -> bool {
        view.touched().any(|slot| self.places[slot].0 == form)
    }

    /// An array that several steps wrote may now be in several places.
    fn is_in_one_piece(&self, view: &View) -> bool {
        are_consecutive(&self.places[view.span()])
    }

    /// The same lanes, of slots that are one number each.
    fn single(&self, view: &View) -> View {
        let listed = || {
            View::of_slots(
                view.slots()
                    .map(|it| self.places[it].1 as Slot)
                    .collect_vec(),
            )
        };
        match view.pattern {
            Pattern::Listed(_) => listed(),
            _ if !self.is_in_one_piece(view) => listed(),
            _ => view.moved_to(self.places[view.start].1),
        }
    }

    /// A lane for each trip of each lane.
    fn spread(&self, slots: impl Iterator<Item = usize>) -> View {
        let places = slots.map(|slot| self.places[slot]).collect_vec();
        let (form, first) = places[0];
        let lanes = places.len() * BATCH;
        if form != SlotForm::Varying && places.iter().all(|it| *it == places[0]) {
            return View::uniform(first, lanes);
        } else if are_consecutive(&places) {
            let grid = Grid::dense(first, places.len(), width(form));
            return View::of_grid(grid.broadcast(places.len(), BATCH));
        }
        let start = places.iter().map(|it| it.1).min().unwrap_or(first);
        let end = places
            .iter()
            .map(|it| it.1 + width(it.0))
            .max()
            .unwrap_or(first);
        runs_in(start..end, &places)
    }

    /// The sum of each lane over the trips.
    fn sum_of(&mut self, view: &View) -> View {
        let open = view
            .slots()
            .filter(|&slot| self.places[slot].0 != SlotForm::Summed)
            .collect_vec();
        let mut sums = self.program.allocate(open.len());
        if !open.is_empty() {
            let totals =
                View::of_grid(Grid::dense(sums.start, open.len(), 1).broadcast(open.len(), BATCH));
            let terms = self.spread(open.into_iter()).read(false);
            (self.program.steps).push(Step::operation(
                Op::Copy,
                vec![terms],
                totals.written(Write::Set),
            ));
        }
        let sum = |slot: usize| match self.places[slot] {
            (SlotForm::Summed, place) => place as Slot,
            _ => sums.next().expect("each has one") as Slot,
        };
        View::of_slots(view.slots().map(sum).collect_vec())
    }

    fn map(&mut self, step: &Step, body: &Arc<Body>, is_summable: bool) {
        let reads = |form| step.inputs.iter().any(|input| self.has(&input.view, form));
        let form = match () {
            // A sum of varying terms can wait for its reader, unless it is that reader.
            () if is_summable && reads(SlotForm::Summed) => SlotForm::Summed,
            // Each trip's ties count.
            () if reads(SlotForm::Varying) || step.has_effects() => SlotForm::Varying,
            () => SlotForm::Invariant,
        };
        let mut input = |Input { view, .. }: &Input| match form {
            SlotForm::Invariant => self.single(view),
            SlotForm::Varying => self.spread(view.slots()),
            SlotForm::Summed => self.sum_of(view),
        };
        let inputs = step
            .inputs
            .iter()
            .map(|it| input(it).read(false))
            .collect_vec();
        let old = &step.outputs[0].view;
        let is_pure =
            old.pattern == Pattern::Dense && form == SlotForm::Varying && !step.has_effects();
        let key = is_pure.then(|| {
            (
                body.clone(),
                inputs.iter().map(|it| it.view.clone()).collect_vec(),
            )
        });
        if let Some(&start) = key.as_ref().and_then(|key| self.results.get(key)) {
            return self.place(old.span(), form, start);
        }
        let start = self.allocate(old.span(), form);
        self.results.extend(key.map(|key| (key, start)));
        let out = match form {
            SlotForm::Varying if old.pattern == Pattern::Dense => self.spread(old.slots()),
            // Setting some lanes' slots sets all the span.
            SlotForm::Varying => runs_in(
                start..start + old.extent * BATCH,
                &old.slots().map(|it| self.places[it]).collect_vec(),
            ),
            _ => old.moved_to(start),
        };
        (self.program.steps).push(Step::new(
            step.kind.clone(),
            inputs,
            vec![out.written(Write::Set)],
        ));
    }

    /// A matrix in its new place. If it varies, that of the first trip.
    fn moved(&self, grid: Grid) -> Grid {
        let (form, start) = self.places[grid.start];
        let [row_step, column_step] =
            [grid.row_step, grid.column_step].map_each(|it| it * width(form));
        Grid {
            start,
            row_step,
            column_step,
            ..grid
        }
    }

    fn product(&mut self, step: &Step, shapes: &[Grid; 3], is_summable: bool) -> Option<()> {
        if !step.inputs.iter().all(|it| self.is_in_one_piece(&it.view))
            || !step.outputs[0].view.is_solid()
        {
            return None;
        }
        let old @ [_, _, result] = step.matrices(shapes);
        let varies = [0, 1].map_each(|side| self.places[old[side].start].0 == SlotForm::Varying);
        let bias = step.inputs.get(2).map(|it| &it.view);
        let form = match varies {
            [false, false] if bias.is_some_and(|it| self.has(it, SlotForm::Varying)) => {
                return None;
            }
            [false, false] => SlotForm::Invariant,
            [true, true] if is_summable => SlotForm::Summed,
            _ => SlotForm::Varying,
        };
        self.allocate(step.outputs[0].view.span(), form);
        let [a, b, out] = old.map_each(|grid| self.moved(grid));
        if form == SlotForm::Invariant {
            let bias = bias.map(|it| self.single(it).read(false));
            (self.program.steps).push(Step::matmul(
                [(a, false), (b, false)],
                bias,
                out,
                Write::Set,
            ));
            return Some(());
        }
        let mut write = Write::Set;
        if let Some(bias) = bias {
            let rows = self
                .spread((0..result.rows).flat_map(|_| bias.slots()))
                .read(false);
            let start = self.spread(result.slots()).written(Write::Set);
            (self.program.steps).push(Step::operation(Op::Copy, vec![rows], start));
            write = Write::Add;
        }
        // A column of a varying matrix is a matrix, with a column for each trip.
        let trips = |grid: Grid, column| Grid {
            start: grid.at(0, column),
            columns: BATCH,
            column_step: 1,
            ..grid
        };
        let mut multiply = |[a, b, out]: [Grid; 3], write| {
            (self.program.steps).push(Step::matmul([(a, false), (b, false)], None, out, write));
        };
        let [turned_a, turned_b, turned_out] = [a, b, out].map_each(Grid::transposed);
        match varies {
            [false, _] => {
                (0..b.columns).for_each(|it| multiply([a, trips(b, it), trips(out, it)], write))
            }
            [_, false] => (0..a.rows).for_each(|it| {
                multiply(
                    [turned_b, trips(turned_a, it), trips(turned_out, it)],
                    write,
                )
            }),
            _ if form == SlotForm::Summed => {
                for inner in 0..a.columns {
                    multiply(
                        [trips(a, inner), trips(turned_b, inner).transposed(), out],
                        write,
                    );
                    write = Write::Add;
                }
            }
            _ if a.len() * b.columns > LARGEST_MAPPED_PRODUCT => return None,
            _ => {
                let entries = || {
                    (0..out.rows).flat_map(|row| (0..out.columns).map(move |column| (row, column)))
                };
                for inner in 0..a.columns {
                    let left = self.spread(entries().map(|(row, _)| old[0].at(row, inner)));
                    let right = self.spread(entries().map(|(_, column)| old[1].at(inner, column)));
                    let sum = self.spread(result.slots()).written(write);
                    (self.program.steps).push(Step::operation(
                        Op::Mul,
                        vec![left.read(false), right.read(false)],
                        sum,
                    ));
                    write = Write::Add;
                }
            }
        }
        Some(())
    }
}

//! Writing out the vectorized program, level by level.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::forest::{Forest, Origin, TreeRole, op_of, repeats};
use crate::ir::block::BlockBuilder;
use crate::ir::body::{Body, Check};
use crate::ir::builder::{Builder, Symbol};
use crate::ir::{FEWEST_LANES, Kind, Pattern, Program, Slot, Step, View, Write};
use crate::list::{CollectVec, sort_by_key};
use crate::op::{Number, Op};

/// Stands for the new slot of a term that its map has already added to another.
const ALREADY_ADDED: Slot = Slot::MAX;

/// Maps with more lanes than this are too few to gain by sharing their lists of slots.
const MOST_SHARED_LANES: usize = 1024;

pub(super) struct SlpEmitter<'a> {
    recorded: &'a Program,
    pub forest: &'a Forest<'a>,
    pub program: Program,
    /// The new slot of each instruction that has been emitted.
    pub moved: Vec<Slot>,
    /// Scalar instructions wait here for the next array step, so that a basic block can span
    /// levels.
    pub open_block: BlockBuilder,
    in_model: bool,
    /// One slot for each distinct scalar constant, by its bits.
    constants: FxHashMap<u64, Slot>,
    bodies: FxHashSet<Arc<Body>>,
    patterns: FxHashSet<Pattern>,
}

pub(super) fn emit(recorded: &Program, forest: &Forest) -> Program {
    let arrays = forest
        .arrays
        .iter()
        .flat_map(|(_, step)| &step.outputs)
        .map(|output| output.view.span().end);
    let constants = recorded
        .array_constants
        .iter()
        .map(|(start, values)| start + values.len());
    let program = Program {
        slots: arrays
            .chain(constants)
            .chain(recorded.arguments.iter().map(|span| span.end))
            .fold(recorded.one as usize + 2, usize::max),
        scalar_constants: Arc::default(),
        ..recorded.without_steps()
    };
    let mut emitter = SlpEmitter {
        recorded,
        forest,
        program,
        moved: vec![0; forest.facts.len()],
        open_block: BlockBuilder::default(),
        in_model: true,
        constants: FxHashMap::default(),
        bodies: FxHashSet::default(),
        patterns: FxHashSet::default(),
    };

    let facts = |index: &u32| forest.facts[*index as usize];
    let is_root = |index: &u32| matches!(facts(index).role, TreeRole::Root | TreeRole::SumRoot);
    let mut roots: Vec<u32> = (0..forest.facts.len() as u32).filter(is_root).collect_vec();
    // Stable, so that lanes keep the order of the loop that made them. Sums have shape 0.
    sort_by_key(&mut roots, |index| {
        u64::from(facts(index).level) << 32 | u64::from(facts(index).shape)
    });
    let mut arrays = forest.arrays.clone();
    sort_by_key(&mut arrays, |&(level, _)| level.into());

    let mut arrays = arrays.into_iter().peekable();
    for roots in roots.chunk_by(|a, b| facts(a).level == facts(b).level) {
        let level = facts(&roots[0]).level;
        while let Some((level, step)) = arrays.next_if(|array| array.0 <= level) {
            emitter.array_step(level, step);
        }
        emitter.level(level, roots);
    }
    for (level, step) in arrays {
        emitter.array_step(level, step);
    }
    let results = recorded.results.iter().map(|view| emitter.result(view));
    emitter.program.results = results.collect_vec();
    emitter.end_block();
    emitter.program
}

impl SlpEmitter<'_> {
    fn result(&mut self, view: &View) -> View {
        let slots = view.slots().map(|slot| self.locate(slot as Slot));
        match View::of_slots(slots.collect()) {
            few if few.pattern != Pattern::Dense && few.lanes < FEWEST_LANES => {
                self.side_by_side(&few)
            }
            view => view,
        }
    }

    fn constant_at(&self, slot: Slot) -> Option<f64> {
        match self.forest.origin(slot) {
            Origin::Constant(index) => Some(self.recorded.scalar_constants[index as usize].1),
            _ => None,
        }
    }

    /// Where a slot of the recording is in the new program.
    #[inline]
    pub(super) fn locate(&mut self, slot: Slot) -> Slot {
        match self.forest.origin(slot) {
            Origin::Pinned(_) => slot,
            Origin::Instruction(index) => self.moved[index as usize],
            Origin::Constant(index) => {
                let value = self.recorded.scalar_constants[index as usize].1;
                let program = &mut self.program;
                *self.constants.entry(value.to_bits()).or_insert_with(|| {
                    let slot = program.allocate(1).start as Slot;
                    Arc::make_mut(&mut program.scalar_constants).push((slot, value));
                    slot
                })
            }
        }
    }

    pub(super) fn end_block(&mut self) {
        let block = self.open_block.finish().map(Step::narrowed);
        let in_model = self.in_model;
        self.program
            .steps
            .extend(block.map(|step| Step { in_model, ..step }));
    }

    fn push(&mut self, mut step: Step) {
        self.end_block();
        // The steps of a sequence read their parameters alike, and one list stays in the cache.
        for view in step
            .views_mut()
            .filter(|view| view.lanes <= MOST_SHARED_LANES)
        {
            if matches!(view.pattern, Pattern::Runs(_) | Pattern::Listed(_)) {
                self.patterns.insert(view.pattern.clone());
                view.pattern = self
                    .patterns
                    .get(&view.pattern)
                    .unwrap_or(&view.pattern)
                    .clone();
            }
        }
        self.program.steps.push(Step {
            in_model: self.in_model,
            ..step
        });
    }

    /// No step lies on both sides of the cut between a model and its loss.
    fn enter(&mut self, level: u32) {
        if self.in_model && level >= self.forest.first_loss_level {
            self.end_block();
            self.in_model = false;
        }
    }

    fn shared(&mut self, body: Arc<Body>) -> Kind {
        self.bodies.insert(body.clone());
        Kind::Map(self.bodies.get(&body).unwrap_or(&body).clone())
    }

    fn array_step(&mut self, level: u32, step: &Step) {
        self.enter(level);
        let mut step = step.clone();
        for view in step.inputs.iter_mut().map(|input| &mut input.view) {
            match view.pattern {
                Pattern::Uniform => view.start = self.locate(view.start as Slot) as usize,
                Pattern::Listed(_) => {
                    let slots = view.slots().map(|slot| self.locate(slot as Slot));
                    *view = View::of_slots(slots.collect());
                }
                _ => {}
            }
        }
        self.push(step);
    }

    /// Emits the roots of one level, sorted by shape: maps first, so that the scalars adjoin.
    fn level(&mut self, level: u32, roots: &[u32]) {
        self.enter(level);
        let facts = &self.forest.facts;
        let groups = roots.chunk_by(|&a, &b| facts[a as usize].shape == facts[b as usize].shape);
        let is_sum = |group: &[u32]| facts[group[0] as usize].role == TreeRole::SumRoot;
        for group in groups.clone() {
            if is_sum(group) {
                for &root in group.iter() {
                    self.sum(root as usize);
                }
            } else if group.len() >= FEWEST_LANES {
                self.map(group);
            }
        }
        for &root in groups
            .filter(|group| !is_sum(group) && group.len() < FEWEST_LANES)
            .flatten()
        {
            self.tree(root as usize);
        }
    }

    fn sum(&mut self, root: usize) {
        // The terms that are added, and those that are subtracted, with whether any is active.
        let mut sides: [(Vec<Slot>, bool); 2] = Default::default();
        let mut pending = vec![(root, false)];
        while let Some((index, is_negated)) = pending.pop() {
            let at = self.forest.instructions[index];
            for (side, is_negated) in [(1, is_negated != (op_of(at) == Op::Sub)), (0, is_negated)] {
                if let Some(partial_sum) =
                    self.forest.writer_with(at.operands[side], TreeRole::InSum)
                {
                    pending.push((partial_sum, is_negated));
                } else if let slot = self.locate(at.operands[side])
                    && slot != ALREADY_ADDED
                {
                    let (terms, active) = &mut sides[usize::from(is_negated)];
                    terms.push(slot);
                    *active |= at.is_active(side);
                }
            }
        }
        if let ([only], []) = (&sides[0].0[..], &sides[1].0[..]) {
            self.moved[root] = *only;
            return;
        }
        self.end_block();
        let out = self.program.allocate(1).start;
        let mut write = Write::Set;
        self.moved[root] = out as Slot;
        for ((mut terms, active), op) in sides.into_iter().zip([Op::Copy, Op::Neg]) {
            if !terms.is_empty() {
                terms.sort_unstable();
                let kind = self.shared(Body::of(op));
                let total = View::uniform(out, terms.len());
                self.push(Step::new(
                    kind,
                    vec![View::of_slots(terms).read(active)],
                    vec![total.written(write)],
                ));
                write = Write::Add;
            }
        }
    }

    fn map(&mut self, roots: &[u32]) {
        self.end_block();
        let builder = Builder::new();
        let mut checks = Vec::new();
        let top = builder
            .graph()
            .id(self.describe(roots, &builder, &mut checks));
        let is_guard = self.forest.instructions[roots[0] as usize]
            .expected()
            .is_some();
        let built = builder.finish(&[top][usize::from(is_guard)..], &checks, &[]);
        let outputs = (!is_guard).then(|| self.results(roots).written(Write::Set));
        let inputs = built
            .inputs
            .into_iter()
            .map(|((view, _), active)| view.read(active));
        let step = Step::new(
            self.shared(built.body),
            inputs.collect_vec(),
            outputs.into_iter().collect_vec(),
        );
        self.push(step);
    }

    /// Slots for the results of a map. Terms of one sum are added up as they are made.
    fn results(&mut self, roots: &[u32]) -> View {
        let sum_of = |root: &u32| self.forest.facts[*root as usize].sum;
        let is_summed = sum_of(&roots[0]).is_some()
            && roots.iter().all(|root| sum_of(root) == sum_of(&roots[0]));
        let span = self
            .program
            .allocate(if is_summed { 1 } else { roots.len() });
        for (&root, slot) in roots.iter().zip(span.start..) {
            self.moved[root as usize] = if span.contains(&slot) {
                slot as Slot
            } else {
                ALREADY_ADDED
            };
        }
        if is_summed {
            View::uniform(span.start, roots.len())
        } else {
            View::dense(span)
        }
    }

    /// Adds the nodes of like-shaped trees, one for each lane, and returns the top.
    fn describe<'g>(
        &mut self,
        lanes: &[u32],
        builder: &'g Builder<(View, bool)>,
        checks: &mut Vec<Check>,
    ) -> Symbol<'g> {
        let forest = self.forest;
        let first = forest.instructions[lanes[0] as usize];
        let op = op_of(first);
        let mut operands = [Symbol::Literal(0.0); 4];
        for side in 0..op.arity() {
            let slots = lanes
                .iter()
                .map(|&lane| forest.instructions[lane as usize].operands[side]);
            let branch = |slot| forest.writer_with(slot, TreeRole::Branch);
            operands[side] = if let Some(earlier) = repeats(first, side) {
                operands[earlier]
            } else if branch(first.operands[side]).is_some() {
                let branches = slots.map(|slot| branch(slot).expect("the shapes are equal") as u32);
                self.describe(&branches.collect::<Vec<_>>(), builder, checks)
            } else {
                let is_same = |other: usize| first.operands[other] == first.operands[side];
                let active =
                    (side..op.arity()).any(|other| is_same(other) && first.is_active(other));
                builder.input((self.leaf(slots.collect()), active), active)
            };
        }
        let top = Symbol::apply(op, operands);
        if op.is_watched() || first.expected().is_some() {
            checks.push(Check {
                node: builder.graph().id(top),
                expected: first.expected(),
            });
        }
        top
    }

    /// The view of a leaf with these recorded slots. Constants that differ are packed together.
    fn leaf(&mut self, mut slots: Vec<Slot>) -> View {
        let values: Option<Vec<f64>> = slots.iter().map(|&slot| self.constant_at(slot)).collect();
        match values {
            Some(values)
                if values
                    .iter()
                    .any(|value| value.to_bits() != values[0].to_bits()) =>
            {
                let span = self.program.allocate(values.len());
                self.program
                    .array_constants
                    .push((span.start, Arc::new(values)));
                View::dense(span)
            }
            Some(_) => View::uniform(self.locate(slots[0]) as usize, slots.len()),
            None => {
                for slot in slots.iter_mut() {
                    *slot = self.locate(*slot);
                }
                View::of_slots(slots)
            }
        }
    }
}

//! Carrying derivatives through the steps of a recording, in either direction.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::number::{DraftNumber, LaneViews};
use super::rules::{self, DerivativeStore};
use super::{Care, Draft, DraftMatrix};
use crate::derive::Direction;
use crate::derive::chain::Evaluation;
use crate::derive::gates::{Gate, Gated, Gates};
use crate::ir::body::Body;
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{Grid, Input, Kind, Pattern, RecordedSteps, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::Op;

const PAGE: usize = 256;

/// Some steps of a recording, and the slots that they fill. Lower slots count as constants.
#[derive(Clone)]
pub(crate) struct Segment<'s> {
    pub steps: RecordedSteps<'s>,
    pub slots: Range<usize>,
}

impl<'s> Segment<'s> {
    pub fn of(program: &'s Recording) -> Self {
        Self {
            steps: program.recorded_steps(),
            slots: 0..program.slots,
        }
    }

    /// Which of the slots a derivative would get to from these, going this way.
    fn reached(&self, from: impl Iterator<Item = usize>, direction: Direction) -> Vec<bool> {
        let mut marks = vec![false; self.slots.len()];
        let place = |slot: usize| slot.wrapping_sub(self.slots.start);
        let is_marked = |marks: &[bool], slot| marks.get(place(slot)) == Some(&true);
        let mark = |marks: &mut [bool], slot| marks.get_mut(place(slot)).map(|it| *it = true);
        for slot in from {
            mark(&mut marks, slot);
        }
        for step in direction.along(self.steps.as_slice()) {
            if let Kind::Scalars(block) = &step.kind {
                for at in direction.along(block.instructions()) {
                    for side in (0..4).filter(|&side| at.is_active(side)) {
                        let [from, to] = direction.ends(at.operands[side], at.out);
                        if is_marked(&marks, from as usize) {
                            mark(&mut marks, to as usize);
                        }
                    }
                }
                continue;
            }
            let inputs = step.inputs.iter().filter(|input| input.active);
            let [from, to]: [Vec<&View>; 2] = direction.ends(
                inputs.map(|input| &input.view).collect_vec(),
                step.outputs.iter().map(|output| &output.view).collect_vec(),
            );
            if (from.into_iter().flat_map(View::touched)).any(|slot| is_marked(&marks, slot)) {
                for to in to.into_iter().flat_map(View::touched) {
                    mark(&mut marks, to);
                }
            }
        }
        marks
    }
}

/// The tangents or the adjoints of a segment's slots, as they are drafted.
pub(crate) struct Sweep<'d> {
    draft: &'d Draft,
    segment: Segment<'d>,
    direction: Direction,
    /// Each slot's derivative: the sum of its terms so far.
    derivatives: Vec<Option<(Operand, Gate)>>,
    /// Whether any slot of each page has a derivative, so that a sweep can pass over the rest.
    pages: Vec<bool>,
    /// The seeds of slots below the segment.
    outside: FxHashMap<usize, Operand>,
    gates: Gates<DraftNumber<'d>>,
    /// Whether each slot's derivative leads to one that was asked for.
    is_wanted: Vec<bool>,
    /// With masks, the flag of each slot that may have grown from an exponential.
    grown: FxHashMap<usize, Slot>,
    /// The partials so far, by result and operand position, for the next sweep to use again.
    slopes: FxHashMap<(Slot, usize), DraftNumber<'d>>,
    map_slopes: FxHashMap<(usize, usize), Input>,
}

impl<'d> Sweep<'d> {
    /// A sweep for the derivatives of the slots that are `wanted`.
    pub fn new(
        draft: &'d Draft,
        segment: Segment<'d>,
        direction: Direction,
        wanted: impl Iterator<Item = usize>,
    ) -> Result<Self, Error> {
        (draft.spare()?).less(segment.slots.len() * (size_of::<Option<(Operand, Gate)>>() + 1))?;
        let mut sweep = Self {
            grown: FxHashMap::default(),
            derivatives: vec![None; segment.slots.len()],
            is_wanted: segment.reached(wanted, direction.opposite()),
            pages: vec![false; segment.slots.len().div_ceil(PAGE)],
            outside: FxHashMap::default(),
            gates: Gates::new(),
            slopes: FxHashMap::default(),
            map_slopes: FxHashMap::default(),
            draft,
            segment,
            direction,
        };
        if draft.care == Care::Masked {
            sweep.find_growth()?;
        }
        Ok(sweep)
    }

    fn find_growth(&mut self) -> Result<(), Error> {
        let draft = self.draft;
        for step in self.segment.steps.as_slice() {
            match &step.kind {
                Kind::Scalars(block) => {
                    for at in block.instructions().iter().filter(|at| at.active != 0) {
                        let grown = [0, 1].map_each(|side| self.grown(at.operands[side]));
                        if let Some(flag) = self.at_instruction(at).has_grown(grown) {
                            self.grown.insert(at.out as usize, flag.operand(draft).0);
                        }
                    }
                }
                Kind::Map(body)
                    if step.is_active() && step.outputs[0].view.pattern == Pattern::Dense =>
                {
                    let (views, out) = (LaneViews::new(draft), &step.outputs[0].view);
                    let grown =
                        [0, 1].map_each(|side| self.grown_lanes(step.inputs.get(side)?, &views));
                    if let Some(flags) = self.at_map(step, body, &views).has_grown(grown) {
                        let flags = views.input(flags, out.lanes).view;
                        (self.grown)
                            .extend(out.slots().zip(flags.slots().map(|slot| slot as Slot)));
                    }
                }
                _ => {}
            }
            draft.spare()?;
        }
        Ok(())
    }

    fn grown(&self, slot: Slot) -> Option<DraftNumber<'d>> {
        let flag = *self.grown.get(&(slot as usize))?;
        Some(DraftNumber::of(self.draft, (flag, false)))
    }

    fn grown_lanes<'v>(&self, input: &Input, views: &'v LaneViews) -> Option<DraftNumber<'v>> {
        let flags = || input.view.slots().map(|slot| self.grown.get(&slot));
        if self.grown.is_empty() || flags().all(|flag| flag.is_none()) {
            return None;
        }
        let nothing = self.draft.nothing();
        let flags = flags().map(|flag| flag.map_or(nothing, |&slot| (slot, false)));
        Some(views.entry(self.draft.listed(flags)))
    }

    fn at_instruction(&self, at: &Instruction) -> Evaluation<DraftNumber<'d>> {
        Evaluation {
            formula: at.formula,
            operands: [0, 1, 2, 3].map_each(|side| DraftNumber::of(self.draft, at.operand(side))),
            result: DraftNumber::Scalar(self.draft, (at.out, true)),
        }
    }

    fn at_map<'v>(
        &self,
        step: &Step,
        body: &Body,
        views: &'v LaneViews,
    ) -> Evaluation<DraftNumber<'v>> {
        let input = |side: usize| step.inputs.get(side).unwrap_or(&step.inputs[0]);
        Evaluation {
            formula: self.segment.steps.formula_of(body),
            operands: [0, 1, 2, 3].map_each(|side| views.entry(input(side).clone())),
            result: views.entry(step.outputs[0].view.clone().read(true)),
        }
    }

    /// Starts again, with no seeds.
    pub fn clear(&mut self) {
        for (page, is_used) in self.derivatives.chunks_mut(PAGE).zip(&mut self.pages) {
            if std::mem::take(is_used) {
                page.fill(None);
            }
        }
    }

    /// Whether no adjoint has reached a step's results.
    fn is_unreached(&self, step: &Step) -> bool {
        let is_clear = |view: &View| {
            let first = view.start.saturating_sub(self.segment.slots.start);
            let pages = self.pages.iter().take((first + view.extent).div_ceil(PAGE));
            pages.skip(first / PAGE).all(|is_used| !is_used)
        };
        self.direction == Direction::Reverse && step.outputs.iter().all(|it| is_clear(&it.view))
    }

    pub fn derivative(&self, slot: usize) -> Option<Operand> {
        Some(self.gates.applied(self.gated(slot)?).operand(self.draft))
    }

    fn gated(&self, slot: usize) -> Option<Gated<DraftNumber<'d>>> {
        let (derivative, gate) = match slot.checked_sub(self.segment.slots.start) {
            Some(place) => (*self.derivatives.get(place)?)?,
            None => (*self.outside.get(&slot)?, Gate::OPEN),
        };
        Some((DraftNumber::of(self.draft, derivative), gate))
    }

    fn wants_slot(&self, slot: usize) -> bool {
        (self.is_wanted).get(slot.wrapping_sub(self.segment.slots.start)) == Some(&true)
    }

    /// Adds a term to the derivative of a slot.
    pub fn seed(&mut self, slot: usize, term: Operand) {
        self.add(slot, (DraftNumber::of(self.draft, term), Gate::OPEN));
    }

    /// Gives a tangent to a slot that the segment captures.
    #[cfg(feature = "linalg")]
    pub fn seed_capture(&mut self, slot: usize, tangent: Operand) {
        self.outside.insert(slot, tangent);
    }

    fn add(&mut self, slot: usize, term: Gated<DraftNumber<'d>>) {
        let (sum, gate) = self.gates.sum(self.gated(slot), term);
        self.set(slot, (sum.operand(self.draft), gate));
    }

    fn set(&mut self, slot: usize, sum: (Operand, Gate)) {
        let place = slot.wrapping_sub(self.segment.slots.start);
        if let Some(derivative) = self.derivatives.get_mut(place) {
            *derivative = Some(sum);
            self.pages[place / PAGE] = true;
        }
    }

    /// The derivatives of these slots, unless none has any.
    fn lanes(&self, slots: impl Iterator<Item = usize>) -> Option<Input> {
        let terms: Vec<_> = slots.map(|slot| self.derivative(slot)).collect_vec();
        let nothing = self.draft.nothing();
        (terms.iter().any(Option::is_some))
            .then(|| (self.draft).listed(terms.iter().map(|term| term.unwrap_or(nothing))))
    }

    /// Adds each lane of a term to the derivative of its slot in the view.
    fn add_lanes(&mut self, view: &View, mut term: Input) {
        let mut slots: Vec<usize> = view.slots().collect_vec();
        let mut distinct = slots.clone();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() < slots.len() {
            let sums = self
                .draft
                .matrix(self.draft.array(1, distinct.len()), term.active);
            let place = |slot: &usize| sums.grid.start + distinct.partition_point(|it| it < slot);
            let out = if view.is_solid() {
                view.moved_to(sums.grid.start)
            } else {
                View::of_slots(slots.iter().map(|slot| place(slot) as Slot).collect_vec())
            };
            (self.draft).push(Step::operation(
                Op::Copy,
                vec![term],
                out.written(Write::Set),
            ));
            (slots, term) = (distinct, sums.input());
        }
        if let Some(earlier) = self.lanes(slots.iter().copied()) {
            term = self.draft.map(Op::Add, vec![earlier, term]).input();
        }
        for (slot, sum) in slots.into_iter().zip(term.view.slots()) {
            self.set(slot, ((sum as Slot, term.active), Gate::OPEN));
        }
    }

    /// Carries the seeds through all the steps.
    pub fn run(&mut self) -> Result<(), Error> {
        let (draft, direction) = (self.draft, self.direction);
        for step in direction.along(self.segment.steps.as_slice()) {
            match &step.kind {
                _ if self.is_unreached(step) => continue,
                Kind::Scalars(block) => (direction.along(block.instructions()))
                    .for_each(|at| self.through_instruction(at)),
                Kind::Map(body) => self.through_map(step, body),
                _ => rules::carry(draft, step, direction, self)?,
            }
            draft.spare()?;
        }
        Ok(())
    }

    fn through_instruction(&mut self, at: &Instruction) {
        let draft = self.draft;
        let point = self.at_instruction(at);
        for side in (0..4).filter(|&side| at.is_active(side)) {
            let [from, to] = self
                .direction
                .ends(at.operands[side] as usize, at.out as usize);
            let Some((derivative, gate)) = self.gated(from).filter(|_| self.wants_slot(to)) else {
                continue;
            };
            if (at.formula.op, self.direction, draft.care)
                == (Op::Keep, Direction::Reverse, Care::Plain)
            {
                let gate = self.gates.narrowed(gate, point.operands[1], at.operands[1]);
                self.add(to, (derivative, gate));
                continue;
            }
            let slope = if at.formula.op.has_plain_slopes() {
                point.slope(side)
            } else {
                *(self.slopes.entry((at.out, side))).or_insert_with(|| point.slope(side))
            };
            let term = point.drafted(side, slope, derivative, draft.care);
            let term = point.unless_flattened(term, slope, || self.grown(at.operands[side]));
            self.add(to, (term, gate));
        }
    }

    fn through_map(&mut self, step: &Step, body: &Body) {
        let operands = LaneViews::new(self.draft);
        let (point, out) = (self.at_map(step, body, &operands), &step.outputs[0].view);
        let formula = point.formula;
        let flows = |&side: &usize| step.inputs[side].active && formula.varies_with(side);
        for side in (0..step.inputs.len()).filter(flows) {
            let [from, to] = self.direction.ends(&step.inputs[side].view, out);
            if to.touched().any(|slot| self.wants_slot(slot))
                && let Some(derivative) = self.lanes(from.slots())
            {
                let slope = if formula.op.has_plain_slopes() {
                    point.slope(side)
                } else {
                    let make = || operands.input(point.slope(side), out.lanes);
                    let known = self.map_slopes.entry((out.start, side));
                    operands.entry(known.or_insert_with(make).clone())
                };
                let term = point.drafted(side, slope, operands.entry(derivative), self.draft.care);
                let grown = || self.grown_lanes(&step.inputs[side], &operands);
                let term = point.unless_flattened(term, slope, grown);
                self.add_lanes(to, operands.input(term, out.lanes));
            }
        }
    }
}

impl<'d> DerivativeStore<'d> for Sweep<'d> {
    fn get(&mut self, of: DraftMatrix) -> Option<DraftMatrix<'d>> {
        let lanes = self.lanes(of.grid.slots()).filter(|_| of.active)?;
        let row = match lanes.view.pattern {
            Pattern::Dense => (self.draft).matrix(Grid::of_span(lanes.view.span()), lanes.active),
            _ => self.draft.map(Op::Copy, vec![lanes]),
        };
        Some(row.shaped(of.grid))
    }

    fn wants(&self, of: DraftMatrix) -> bool {
        of.active && of.grid.slots().any(|slot| self.wants_slot(slot))
    }

    fn add(&mut self, of: DraftMatrix, term: DraftMatrix<'d>) {
        self.add_lanes(&View::of_grid(of.grid), term.input());
    }
}

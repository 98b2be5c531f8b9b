//! Carrying derivatives through the steps of a recording, in either direction.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::number::{DraftNumber, LaneViews};
use super::rules::{self, DerivativeStore};
use super::{Draft, DraftMatrix};
use crate::derive::Direction;
use crate::derive::chain::Evaluation;
use crate::ir::block::{Instruction, Operand};
use crate::ir::body::Body;
use crate::ir::{Grid, Input, Kind, Pattern, RecordedSteps, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::Op;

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
    derivatives: Vec<Option<Operand>>,
    /// Whether each slot's derivative leads to one that was asked for.
    is_wanted: Vec<bool>,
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
        (draft.spare()?).less(segment.slots.len() * (size_of::<Option<Operand>>() + 1))?;
        Ok(Self {
            derivatives: vec![None; segment.slots.len()],
            is_wanted: segment.reached(wanted, direction.opposite()),
            slopes: FxHashMap::default(),
            map_slopes: FxHashMap::default(),
            draft,
            segment,
            direction,
        })
    }

    /// Starts again, with no seeds.
    pub fn clear(&mut self) {
        self.derivatives.fill(None);
    }

    pub fn derivative(&self, slot: usize) -> Option<Operand> {
        *(self.derivatives).get(slot.wrapping_sub(self.segment.slots.start))?
    }

    fn wants_slot(&self, slot: usize) -> bool {
        (self.is_wanted).get(slot.wrapping_sub(self.segment.slots.start)) == Some(&true)
    }

    /// Adds a term to the derivative of a slot.
    pub fn seed(&mut self, slot: usize, term: Operand) {
        let sum = match self.derivative(slot) {
            Some(earlier) => self.draft.scalar(Op::Add, [earlier, term]),
            None => term,
        };
        self.set(slot, sum);
    }

    fn set(&mut self, slot: usize, sum: Operand) {
        let place = slot.wrapping_sub(self.segment.slots.start);
        if let Some(derivative) = self.derivatives.get_mut(place) {
            *derivative = Some(sum);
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
            self.set(slot, (sum as Slot, term.active));
        }
    }

    /// Carries the seeds through all the steps.
    pub fn run(&mut self) -> Result<(), Error> {
        let (draft, direction) = (self.draft, self.direction);
        for step in direction.along(self.segment.steps.as_slice()) {
            match &step.kind {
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
        let point = Evaluation {
            formula: at.formula,
            operands: [0, 1, 2, 3].map_each(|side| DraftNumber::of(draft, at.operand(side))),
            result: DraftNumber::Scalar(draft, (at.out, true)),
        };
        for side in (0..4).filter(|&side| at.is_active(side)) {
            let [from, to] = self
                .direction
                .ends(at.operands[side] as usize, at.out as usize);
            let Some(derivative) = self.derivative(from).filter(|_| self.wants_slot(to)) else {
                continue;
            };
            let slope = if at.formula.op.has_plain_slopes() {
                point.slope(side)
            } else {
                *(self.slopes.entry((at.out, side))).or_insert_with(|| point.slope(side))
            };
            let term = point.drafted(side, slope, DraftNumber::of(draft, derivative), draft.care);
            self.seed(to, term.operand(draft));
        }
    }

    fn through_map(&mut self, step: &Step, body: &Body) {
        let formula = self.segment.steps.formula_of(body);
        let operands = LaneViews::new(self.draft);
        let out = &step.outputs[0].view;
        let input = |side: usize| step.inputs.get(side).unwrap_or(&step.inputs[0]);
        let point = Evaluation {
            formula,
            operands: [0, 1, 2, 3].map_each(|side| operands.entry(input(side).clone())),
            result: operands.entry(out.clone().read(true)),
        };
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

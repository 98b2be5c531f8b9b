//! The inputs that each slot of a recording depends on.

use std::ops::Range;

use super::sets::{EMPTY, Set, Sets};
use crate::derive::Direction;
use crate::derive::draft::{Care, Draft, Segment, Sweep};
use crate::ir::loops::{Loop, Role};
use crate::ir::terms::{self, Piece};
use crate::ir::{Allowance, Grid, Input, Kind, RecordedSteps, Recording, Sparsity, Step};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;

/// An entry of a pattern, with its share of the colouring and of a result.
const BYTES_AN_ENTRY: usize = 48;

/// The sparsity pattern of a segment: for each output, the inputs that it depends on.
pub(crate) fn dependence(
    segment: &Segment,
    inputs: Range<usize>,
    outputs: &[usize],
    allowance: Allowance,
) -> Result<Sparsity, Error> {
    let allowance = allowance.less(segment.slots.len() * size_of::<Set>())?;
    // Searching unions is slow where many outputs share a long history. Longer lists cut it short.
    let mut longest = 16;
    'attempt: loop {
        let mut sets = Sets::new(inputs.len(), longest);
        let mut flow = SlotSets::new(segment.slots.clone(), allowance);
        for (slot, set) in inputs.clone().zip(1..) {
            flow.add(&mut sets, slot, set);
        }
        flow.run(&mut sets, segment.steps)?;
        let mut rows = Sparsity::new(inputs.len());
        let mut row = Vec::new();
        let spare = allowance.less(sets.bytes())?;
        for &output in outputs {
            sets.list(flow.of(output), &mut row);
            rows.push(row.iter().copied());
            spare.less(rows.indices.len() * BYTES_AN_ENTRY)?;
            if sets.work > longest * (sets.size() + rows.indices.len() + outputs.len()) {
                longest *= 8;
                continue 'attempt;
            }
        }
        return Ok(rows);
    }
}

/// The pattern of the Hessian of a recording's one output, which is that of its gradient's Jacobian.
pub(crate) fn second_dependence(
    program: &Recording,
    allowance: Allowance,
) -> Result<Sparsity, Error> {
    let draft = Draft::new(program.to_program(), Care::Plain, allowance);
    let mut sweep = Sweep::new(
        &draft,
        Segment::of(program),
        Direction::Reverse,
        program.inputs(),
    )?;
    sweep.seed(program.outputs().slot(0), draft.one());
    sweep.run()?;
    let slot = |input| sweep.derivative(input).unwrap_or(draft.nothing()).0 as usize;
    let gradient: Vec<usize> = program.inputs().map(slot).collect_vec();
    drop(sweep);
    let spare = draft.spare()?;
    let whole = draft.finish(Vec::new())?;
    let rows = dependence(&Segment::of(&whole), program.inputs(), &gradient, spare)?;
    Ok(rows.intersection(&rows.transposed()))
}

/// The set of each slot of one program.
struct SlotSets {
    first: usize,
    sets: Vec<Set>,
    allowance: Allowance,
}

impl SlotSets {
    fn new(slots: Range<usize>, allowance: Allowance) -> Self {
        Self {
            first: slots.start,
            sets: vec![EMPTY; slots.len()],
            allowance,
        }
    }

    fn of(&self, slot: usize) -> Set {
        let set = self.sets.get(slot.wrapping_sub(self.first));
        set.copied().unwrap_or(EMPTY)
    }

    fn of_input(&self, input: &Input, slot: usize) -> Set {
        if input.active { self.of(slot) } else { EMPTY }
    }

    fn add(&mut self, sets: &mut Sets, slot: usize, set: Set) {
        let own = &mut self.sets[slot - self.first];
        *own = sets.union(*own, set);
    }

    fn run(&mut self, sets: &mut Sets, steps: RecordedSteps) -> Result<(), Error> {
        for (index, step) in steps.as_slice().iter().enumerate() {
            if !step.is_active() {
                continue;
            }
            match &step.kind {
                Kind::Matmul(shapes) => self.through_product(sets, step, shapes),
                Kind::Loop(it) => self.through_loop(sets, step, it)?,
                _ => terms::visit::<false>(steps.part(index..index + 1), |piece: Piece| {
                    let mut all = EMPTY;
                    piece.visit_active(|operands| {
                        for slot in operands {
                            all = sets.union(all, self.of(slot));
                        }
                    });
                    for slot in piece.results() {
                        self.add(sets, slot, all);
                    }
                }),
            }
            self.allowance.less(sets.bytes())?;
        }
        Ok(())
    }

    /// An entry depends on a row and a column, which is far less work than its terms.
    fn through_product(&mut self, sets: &mut Sets, step: &Step, shapes: &[Grid; 3]) {
        let [a, b, out] = step.matrices(shapes);
        let [rows, columns] = [(a, 0), (b.transposed(), 1)].map_each(|(grid, side)| {
            let set = |row, column| self.of_input(&step.inputs[side], grid.at(row, column));
            let line = |row| sets.union_of((0..grid.columns).map(|column| set(row, column)));
            (0..grid.rows).map(line).collect_vec()
        });
        for (column, &set) in columns.iter().enumerate() {
            let bias = step.inputs.get(2);
            let bias = bias.map_or(EMPTY, |bias| self.of_input(bias, bias.view.start + column));
            let set = sets.union(set, bias);
            for (row, &other) in rows.iter().enumerate() {
                let set = sets.union(set, other);
                self.add(sets, out.at(row, column), set);
            }
        }
    }

    /// Any trip may take any body at another point, so each counts them all.
    fn through_loop(&mut self, sets: &mut Sets, step: &Step, it: &Loop) -> Result<(), Error> {
        let bodies = &it.bodies.programs;
        let offsets = it.offsets();
        let entries = |flow: &Self, index: usize, first: usize, len: usize| -> Vec<Set> {
            let input = &step.inputs[index];
            let slots = (input.view.start + first..).take(len);
            slots.map(|slot| flow.of_input(input, slot)).collect_vec()
        };
        let width = |index: usize| bodies[0].arguments[index].len();
        // What the last trip that was followed took and gave. Shared results add up at once.
        let mut taken: Vec<Vec<Set>> = vec![Vec::new(); it.inputs.len()];
        let mut given: Vec<Vec<Set>> = vec![Vec::new(); it.outputs.len()];
        for (input, out) in it.states() {
            given[out] = entries(self, input, 0, width(input));
        }
        let state: usize = it.states().map(|(input, _)| width(input)).sum();
        // While rows bring nothing new, the state has all that it can get after a trip for each entry.
        let mut repeats = 0;
        for row in (0..it.trips).map(|trip| it.row(trip)) {
            repeats += usize::from(row != it.row(0));
            for index in (0..taken.len()).filter(|&index| matches!(it.inputs[index], Role::Rows)) {
                let own = entries(self, index, row * width(index), width(index));
                if own != taken[index] {
                    (taken[index], repeats) = (own, 0);
                }
            }
            if repeats <= state + usize::from(state > 0) {
                for (input, out) in it.states() {
                    taken[input].clone_from(&given[out]);
                }
                let grows = repeats > 0 && it.trips > state + 2;
                for (index, role) in it.outputs.iter().enumerate() {
                    if !(role.is_state() && grows) {
                        given[index] = vec![EMPTY; bodies[0].results[index].lanes];
                    }
                }
                for (body, offsets) in bodies.iter().zip(&offsets) {
                    let mut flow = Self::new(0..body.slots, self.allowance);
                    for (index, span) in body.arguments.iter().enumerate() {
                        if matches!(it.inputs[index], Role::Shared) {
                            taken[index] = entries(self, index, offsets.inputs[index], span.len());
                        }
                        for (to, &set) in flow.sets[span.clone()].iter_mut().zip(&taken[index]) {
                            *to = set;
                        }
                    }
                    flow.run(sets, body.recorded_steps())?;
                    for (index, result) in body.results.iter().enumerate() {
                        let first = step.outputs[index].view.start + offsets.outputs[index];
                        for (lane, set) in result.slots().map(|slot| flow.of(slot)).enumerate() {
                            match it.outputs[index] {
                                Role::Shared => self.add(sets, first + lane, set),
                                _ => given[index][lane] = sets.union(given[index][lane], set),
                            }
                        }
                    }
                }
            }
            for index in (0..given.len()).filter(|&index| matches!(it.outputs[index], Role::Rows)) {
                let first = step.outputs[index].view.start + row * given[index].len();
                for (slot, &set) in (first..).zip(&given[index]) {
                    self.add(sets, slot, set);
                }
            }
        }
        for (_, output) in it.states() {
            let slots = step.outputs[output].view.span();
            for (slot, &set) in slots.zip(&given[output]) {
                self.add(sets, slot, set);
            }
        }
        Ok(())
    }
}

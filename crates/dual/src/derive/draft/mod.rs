//! Derivatives that are recordings themselves, as if a closure had computed them.
//!
//! The transforms of [`derive`](super) give programs that can only be run or transformed again. A
//! [`Draft`] adds just what a closure could: primitives, one to a slot or an array. So whatever
//! takes a recording takes its work too, and derivatives nest to any depth. It writes the
//! derivatives inside an objective, the bodies of a loop's derivative, and the rule of each step
//! that comes whole.
//!
//! [`Sweep`] carries derivatives through a list of steps, and [`rules`] through one that comes
//! whole. They compute in [`DraftNumber`](number::DraftNumber)s and [`DraftMatrix`]s.

mod growth;
mod jacobian;
mod linalg;
mod loops;
mod matrix;
mod number;
mod programs;
mod prune;
#[cfg(feature = "linalg")]
pub(crate) mod root;
pub(crate) mod rules;
mod sweep;
mod while_loop;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::jacobian::Jacobian;
pub(crate) use self::loops::{MOST_KEPT, keep_states};
pub(crate) use self::matrix::DraftMatrix;
pub(crate) use self::programs::{extended, rule_of};
pub(crate) use self::sweep::{Segment, Sweep};
use crate::ir::block::BlockBuilder;
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{Allowance, Grid, Input, Program, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, sort_by_key};
use crate::math::Error;
use crate::op::Op;

/// What becomes of the terms that are structurally absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Care {
    /// An absent term is 0, which an infinite slope makes NaN.
    Plain,
    /// An absent term is -0, which no term that is present ever is, and stays so.
    Masked,
}

/// A program that steps are being added to. Nothing is evaluated.
pub(crate) struct Draft {
    state: RefCell<DraftState>,
    care: Care,
    allowance: Allowance,
}

struct DraftState {
    program: Program,
    open_block: BlockBuilder,
    /// The spans of the arrays, ascending. A plan will not move them.
    arrays: Vec<Range<usize>>,
    /// The slots of the constants so far, keyed by their bits and by whether they are for maps.
    constants: FxHashMap<(u64, bool), Slot>,
    first_slot: usize,
    step_bytes: usize,
}

impl DraftState {
    fn end_block(&mut self) {
        if let Some(step) = self.open_block.finish() {
            self.append(step);
        }
    }

    fn append(&mut self, step: Step) {
        self.step_bytes += step.bytes();
        self.program.steps.push(step);
    }

    fn array(&mut self, len: usize) -> Range<usize> {
        self.end_block();
        let span = self.program.allocate(len);
        self.arrays.push(span.clone());
        span
    }
}

impl Draft {
    pub fn new(program: Program, care: Care, allowance: Allowance) -> Self {
        let mut arrays = program.arguments.clone();
        // An empty argument comes before the one that starts at its place.
        sort_by_key(&mut arrays, |span| {
            (span.start as u64) << 1 | u64::from(!span.is_empty())
        });
        let state = DraftState {
            first_slot: program.slots,
            program,
            open_block: BlockBuilder::default(),
            arrays,
            constants: FxHashMap::default(),
            step_bytes: 0,
        };
        Self {
            state: RefCell::new(state),
            care,
            allowance,
        }
    }

    /// The memory that is left, with a number for each new slot.
    pub fn spare(&self) -> Result<Allowance, Error> {
        let state = self.state.borrow();
        let slots = state.program.slots - state.first_slot;
        let spare = (self.allowance).less(slots.saturating_mul(size_of::<f64>()))?;
        if state.program.slots > Slot::MAX as usize / 2 {
            Err(Error::TapeFull)
        } else {
            spare.less(state.step_bytes)
        }
    }

    /// The program, and the spans of its new arrays.
    pub fn finish_with_arrays(self) -> Result<(Program, Vec<Range<usize>>), Error> {
        self.spare()?;
        let mut state = self.state.into_inner();
        state.end_block();
        state.arrays.retain(|span| span.start >= state.first_slot);
        Ok((state.program, state.arrays))
    }

    /// The program, with these results. It must have started from a recording.
    pub fn finish(self, results: Vec<View>) -> Result<Recording, Error> {
        let (program, _) = self.finish_with_arrays()?;
        Ok(Recording::new(Program { results, ..program }, "draft"))
    }

    /// One more argument for the caller to fill in.
    pub fn argument(&self, len: usize) -> DraftMatrix<'_> {
        let grid = self.array(1, len);
        (self.state.borrow_mut().program.arguments).push(grid.start..grid.start + len);
        self.matrix(grid, true)
    }

    pub fn matrix(&self, grid: Grid, active: bool) -> DraftMatrix<'_> {
        DraftMatrix {
            draft: self,
            grid,
            active,
        }
    }

    pub fn one(&self) -> Operand {
        (self.state.borrow().program.one, false)
    }

    /// The sum of no terms.
    pub fn nothing(&self) -> Operand {
        (self.one().0 + 1, false)
    }

    fn array(&self, rows: usize, columns: usize) -> Grid {
        let span = self.state.borrow_mut().array(rows * columns);
        Grid::dense(span.start, rows, columns)
    }

    pub fn push(&self, step: Step) {
        let mut state = self.state.borrow_mut();
        state.end_block();
        state.append(step);
    }

    /// A slot that holds a number. Maps read only from arrays, unless they list their slots.
    fn constant(&self, value: f64, is_for_maps: bool) -> Slot {
        let state = &mut *self.state.borrow_mut();
        let key = (value.to_bits(), is_for_maps);
        if value == 1.0 {
            return state.program.one;
        } else if let Some(&slot) = state.constants.get(&key) {
            return slot;
        }
        let slot = if is_for_maps {
            let slot = state.array(1).start;
            (state.program.array_constants).push((slot, Arc::new(vec![value])));
            slot as Slot
        } else {
            let slot = state.program.allocate(1).start as Slot;
            Arc::make_mut(&mut state.program.scalar_constants).push((slot, value));
            state.step_bytes += 2 * size_of::<(Slot, f64)>();
            slot
        };
        state.constants.insert(key, slot);
        slot
    }

    fn scalar(&self, op: Op, operands: [Operand; 2]) -> Operand {
        let mut state = self.state.borrow_mut();
        let out = state.program.allocate(1).start as Slot;
        let instruction = Instruction::new(op, out, operands);
        state.open_block.push(instruction);
        if state.open_block.is_full() {
            state.end_block();
        }
        (out, instruction.active != 0)
    }

    /// A row with the result of each lane.
    fn map(&self, op: Op, inputs: Vec<Input>) -> DraftMatrix<'_> {
        let out = self.array(1, inputs[0].view.lanes);
        let flows = |(side, input): (usize, &Input)| {
            input.active && crate::op::Formula::from(op).varies_with(side)
        };
        let active = inputs.iter().enumerate().any(flows);
        if out.len() > 0 {
            let out = View::of_grid(out).written(Write::Set);
            self.push(Step::operation(op, inputs, out));
        }
        self.matrix(out, active)
    }

    /// The input of a map that reads these operands, one in each lane.
    fn listed(&self, operands: impl Iterator<Item = Operand>) -> Input {
        let mut active = false;
        let slots = operands.map(|operand| {
            active |= operand.1;
            operand.0
        });
        let listed = View::listing(slots.collect_vec());
        let arrays = &self.state.borrow().arrays;
        let array = arrays.get(arrays.partition_point(|span| span.end <= listed.start));
        match array.filter(|span| span.start <= listed.start && listed.span().end <= span.end) {
            Some(_) => View::of_slots(listed.slots().map(|slot| slot as Slot).collect_vec()),
            None => listed,
        }
        .read(active)
    }
}

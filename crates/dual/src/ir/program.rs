//! A straight-line program over slots.

use std::ops::Range;
use std::sync::Arc;

use super::view::shared_bytes;
use super::{Slot, Step, View};
use crate::list::CollectVec;

/// A recording, or whatever a transform has made of one.
///
/// Slots hold the inputs, then the data, then constants and results. A derivative keeps the slots
/// of the program that it came from, and adds its own after them.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) steps: Vec<Step>,
    /// What the caller fills in: the inputs, the data, and then the vector of each transform. The
    /// body of a loop has one for each of the loop's inputs, and a result for each output.
    pub(crate) arguments: Vec<Range<usize>>,
    /// The outputs, and then the derivatives that each transform has added.
    pub(crate) results: Vec<View>,
    /// The end of the slots that have a place in memory.
    pub(crate) slots: usize,
    /// The end of the slots from [`MOVABLE`] on.
    pub(crate) movable_end: usize,
    /// This slot holds 1, and the next holds -0, which changes no number that it is added to.
    pub(crate) one: Slot,
    pub(crate) scalar_constants: Arc<Vec<(Slot, f64)>>,
    pub(crate) array_constants: Vec<(usize, Arc<Vec<f64>>)>,
}

/// Slots from here on have no place in memory yet, and may share one with others.
pub(crate) const MOVABLE: usize = 1 << (usize::BITS - 1);

/// Arrays of at least this many slots start on a multiple of it, which is a whole cache line.
pub(crate) const LINE: usize = 16;

/// The first place at or after `slot` for an array of `len` entries.
pub(crate) fn aligned(slot: usize, len: usize) -> usize {
    if len >= LINE {
        slot.next_multiple_of(LINE)
    } else {
        slot
    }
}

impl Program {
    /// A program with these many inputs and data, and no steps yet.
    pub(crate) fn new(inputs: usize, data: usize) -> Self {
        Self::taking(&[inputs, data])
    }

    /// A program with arguments of these lengths, and no steps yet.
    pub(crate) fn taking(lengths: &[usize]) -> Self {
        let mut one = 0;
        let arguments = lengths.iter().map(|&len| take(&mut one, len)).collect_vec();
        Self {
            steps: Vec::new(),
            arguments,
            results: Vec::new(),
            slots: one + 2,
            movable_end: MOVABLE,
            one: one as Slot,
            scalar_constants: Arc::default(),
            array_constants: Vec::new(),
        }
    }

    /// A copy with the slots, constants and interface but no steps, for a transform to fill.
    pub(crate) fn without_steps(&self) -> Self {
        Self {
            steps: Vec::with_capacity(self.steps.len()),
            arguments: self.arguments.clone(),
            results: self.results.clone(),
            scalar_constants: self.scalar_constants.clone(),
            array_constants: self.array_constants.clone(),
            ..*self
        }
    }

    #[inline]
    pub(crate) fn inputs(&self) -> Range<usize> {
        self.arguments[0].clone()
    }

    #[inline]
    pub(crate) fn data(&self) -> Range<usize> {
        self.arguments[1].clone()
    }

    #[inline]
    pub(crate) fn outputs(&self) -> &View {
        &self.results[0]
    }

    pub(crate) fn allocate(&mut self, len: usize) -> Range<usize> {
        take(&mut self.slots, len)
    }

    pub(crate) fn allocate_movable(&mut self, len: usize) -> Range<usize> {
        take(&mut self.movable_end, len)
    }

    /// Whether some operands make a step fail, or run a user's code.
    pub(crate) fn can_fail(&self) -> bool {
        self.steps.iter().any(Step::can_fail)
    }

    /// Whether a loop in it has several bodies to choose from.
    pub(crate) fn has_choices(&self) -> bool {
        self.steps.iter().any(Step::has_choices)
    }

    /// The memory that the program holds, with its share of what it holds with others.
    pub(crate) fn bytes(&self) -> usize {
        let arrays = self
            .array_constants
            .iter()
            .map(|(_, values)| shared_bytes(values));
        let parts = self
            .steps
            .iter()
            .map(Step::bytes)
            .chain(self.results.iter().map(View::bytes));
        shared_bytes(&self.scalar_constants) + arrays.chain(parts).sum::<usize>()
    }
}

fn take(end: &mut usize, len: usize) -> Range<usize> {
    let start = aligned(*end, len);
    *end = start + len;
    start..*end
}

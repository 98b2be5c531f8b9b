//! A straight-line program over slots: a recording, or the planner's rewrite of one.

use std::ops::Range;
use std::panic::Location;

use super::Slot;
use crate::kernel::Block;
use crate::primitive::Op;

/// One scalar operation, `out = op(a, b)`. A unary operation has `b == a`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    /// Whether a derivative flows through a and through b.
    pub active: [bool; 2],
    /// For a guard, the outcome that this comparison had when it was recorded.
    pub expected: Option<bool>,
    pub out: Slot,
    pub a: Slot,
    pub b: Slot,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// A stretch of [`Program::instructions`].
    Scalars(Range<usize>),
    Block(Box<Block>),
}

/// Slots hold the inputs, then the data, then constants and results. Each is written once.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(crate) steps: Vec<Step>,
    pub(crate) instructions: Vec<Instruction>,
    /// The number of steps that belong to the model. The rest are the loss.
    pub model_steps: usize,
    pub inputs: usize,
    pub data: Range<usize>,
    pub outputs: Vec<Slot>,
    pub slots: usize,
    pub scalar_constants: Vec<(Slot, f64)>,
    pub array_constants: Vec<(usize, Vec<f64>)>,
    /// Ascending stretches whose adjoints nothing reads, so sweeps need not clear them.
    pub passive: Vec<Range<usize>>,
    /// Ascending stretches that arrays occupy. The planner moves every other slot, but not these.
    pub pinned: Vec<Range<usize>>,
    /// Whether the closure turned a number with a derivative into a plain float.
    pub has_conversions: bool,
    /// Each call with the first slot that it could write, if they were asked for.
    pub locations: Option<Vec<(usize, &'static Location<'static>)>>,
}

/// Arrays of at least this many slots start on a multiple of it, which is a whole cache line.
const LINE: usize = 16;

/// The first place at or after `slot` for an array of `len` entries.
pub(crate) fn aligned(slot: usize, len: usize) -> usize {
    if len >= LINE {
        slot.next_multiple_of(LINE)
    } else {
        slot
    }
}

impl Program {
    #[inline]
    pub(crate) fn push_instruction(&mut self, instruction: Instruction) {
        let index = self.instructions.len();
        self.instructions.push(instruction);
        let in_loss = self.steps.len() > self.model_steps;
        match self.steps.last_mut() {
            Some(Step::Scalars(range)) if in_loss => range.end += 1,
            _ => self.steps.push(Step::Scalars(index..index + 1)),
        }
    }

    /// The slots from `first` on are the work of this call, unless a later one claims them.
    pub(crate) fn note_location(&mut self, first: usize, location: &'static Location) {
        if let Some(locations) = &mut self.locations {
            locations.push((first, location));
        }
    }

    /// Ends the model: later steps are the loss.
    pub fn cut(&mut self) {
        self.model_steps = self.steps.len();
    }

    /// Whether some operands make a step fail, or run a user's code.
    pub fn can_fail(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step, Step::Block(block) if block.can_fail()))
    }

    /// Whether these slots all lie in one array.
    pub fn is_pinned(&self, slots: Range<usize>) -> bool {
        let index = self
            .pinned
            .partition_point(|range| range.end <= slots.start);
        self.pinned
            .get(index)
            .is_some_and(|range| range.start <= slots.start && slots.end <= range.end)
    }

    /// The stretches whose adjoints must start from zero.
    pub fn accumulators(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0]
            .into_iter()
            .chain(self.passive.iter().map(|range| range.end));
        let ends = self
            .passive
            .iter()
            .map(|range| range.start)
            .chain([self.slots]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}

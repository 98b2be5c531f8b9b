//! Where the tangents or the adjoints of a program's slots are.
//!
//! Views that overlap make up a buffer, and an active buffer gets a shadow of the same shape. So
//! the derivative of a view is the same pattern at another start, and shares its list of slots.

use std::ops::Range;

use crate::ir::{Input, Kind, LINE, Program, View, merged};
use crate::list::CollectVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lifetime {
    /// A shadow may share its slots with others, unless the caller or scalar instructions use it.
    Brief,
    Lasting,
}

pub(super) struct Shadows {
    /// Each buffer in order, with the start of its shadow.
    buffers: Vec<(Range<usize>, usize)>,
    /// Below this slot, inputs count as constants.
    held_below: usize,
    /// A slot whose shadow the caller gives, and nothing adds to.
    seed: Option<usize>,
}

const ACTIVE: u8 = 1;
const FIXED: u8 = 2;

impl Shadows {
    /// Shadows for the slots of `program`, among those of `derived`.
    pub fn new(program: &Program, lifetime: Lifetime, derived: &mut Program) -> Self {
        let interface = program
            .results
            .iter()
            .map(View::span)
            .chain([program.inputs()]);
        let mut spans: Vec<_> = interface.map(|span| (span, ACTIVE | FIXED)).collect_vec();
        for step in &program.steps {
            let is_fixed = lifetime == Lifetime::Lasting || matches!(step.kind, Kind::Scalars(_));
            let fixed = if is_fixed { FIXED } else { 0 };
            let active = step.inputs.iter().filter(|input| input.active);
            spans.extend(active.map(|input| (input.view.span(), ACTIVE | fixed)));
            spans.extend(
                step.outputs
                    .iter()
                    .map(|output| (output.view.span(), fixed)),
            );
        }
        let shadowed = |(span, flags): (Range<usize>, u8)| {
            // A shadow keeps its buffer's place in a cache line, and so each array's alignment.
            let lead = if span.len() >= LINE {
                span.start % LINE
            } else {
                0
            };
            let shadow = match flags & FIXED {
                0 => derived.allocate_movable(lead + span.len()),
                _ => derived.allocate(lead + span.len()),
            };
            (span, shadow.start + lead)
        };
        let active = merged(spans)
            .into_iter()
            .filter(|(_, flags)| flags & ACTIVE != 0);
        Self {
            buffers: active.map(shadowed).collect_vec(),
            held_below: 0,
            seed: None,
        }
    }

    /// Whatever reads a program's only output is dead, so the adjoint of that output is the seed.
    pub fn with_seed(self, outputs: &View) -> Self {
        Self {
            seed: (outputs.lanes == 1).then_some(outputs.start),
            ..self
        }
    }

    pub fn hold_below(&mut self, slot: usize) {
        self.held_below = slot;
    }

    #[inline]
    pub fn of_slot(&self, slot: usize) -> Option<usize> {
        let index = self.buffers.partition_point(|(span, _)| span.end <= slot);
        let (span, shadow) = self.buffers.get(index)?;
        (span.start <= slot && slot >= self.held_below).then(|| shadow + (slot - span.start))
    }

    pub fn of(&self, view: &View) -> Option<View> {
        let start = self.of_slot(view.start).filter(|_| view.extent > 0)?;
        Some(view.moved_to(start))
    }

    /// `None` unless a derivative flows in through this input.
    pub fn of_input(&self, input: &Input) -> Option<View> {
        self.of(&input.view).filter(|_| input.active)
    }

    /// The shadow of a view that is known to have one, unless it is empty.
    pub fn always(&self, view: &View) -> View {
        self.of(view).unwrap_or_else(|| View::dense(0..0))
    }

    /// Whether the shadow of these slots varies with the program's inputs.
    pub fn varies(&self, span: Range<usize>) -> bool {
        span.len() != 1 || self.seed != Some(span.start)
    }
}

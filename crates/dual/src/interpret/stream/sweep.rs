//! The passes of a stream over a recording's terms.

use std::cell::{Cell, RefCell};

use super::layers::{Layer, Layers, Streamed, add};
use super::rules::Rules;
use super::terms::{AdjointJets, Adjoints, Tangents, TermRule, through_block, through_term};
use crate::derive::Direction;
use crate::derive::draft::Care;
use crate::derive::masks::Masks;
use crate::interpret::machine::Backend;
use crate::ir::instruction::Instruction;
use crate::ir::terms::{self, Piece};
use crate::ir::{Kind, RecordedSteps, Slot, Step, View};
use crate::kernel::Cells;
use crate::list::MapEach;
use crate::math::Error;
use crate::op::Op;

/// One request under way.
pub(super) struct StreamSweep<'a, 'r, T, N> {
    pub values: &'a [T],
    pub layers: [Cells<'a, N>; 4],
    pub masks: &'a Masks<'a, T>,
    pub rules: &'a RefCell<&'r mut Rules>,
}

impl<N: Streamed> Layers<N> {
    #[inline(always)]
    pub fn sweep<'a, 'r, T>(
        &'a mut self,
        values: &'a [T],
        masks: &'a Masks<'a, T>,
        rules: &'a RefCell<&'r mut Rules>,
    ) -> StreamSweep<'a, 'r, T, N> {
        let layers = self.0.each_mut();
        StreamSweep {
            layers: layers.map_each(|layer| Cell::from_mut(&mut layer[..]).as_slice_of_cells()),
            values,
            masks,
            rules,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SweepMode {
    Forward,
    /// A reverse sweep, with the adjoints in this layer.
    Back(Layer),
    /// Adjoints with their tangents.
    Jets,
}

impl SweepMode {
    /// Which way its derivatives flow, and in which layer.
    pub fn flow(self) -> (Direction, Layer) {
        match self {
            Self::Forward => (Direction::Forward, Layer::Tangent),
            Self::Back(layer) => (Direction::Reverse, layer),
            Self::Jets => (Direction::Reverse, Layer::Adjoint),
        }
    }

    pub fn has_tangents(self) -> bool {
        !matches!(self, Self::Back(_))
    }

    pub fn backward_layers(self) -> impl Iterator<Item = Layer> {
        let first = (self != Self::Forward).then_some(self.flow().1);
        (first.into_iter()).chain((self == Self::Jets).then_some(Layer::Second))
    }
}

impl<T: Backend, N: Streamed> StreamSweep<'_, '_, T, N> {
    /// The zeros of a direction are structural.
    pub fn seed(&self, layer: Layer, slots: &View, entries: &[T]) {
        for (slot, &entry) in slots
            .slots()
            .zip(entries)
            .filter(|(_, entry)| !entry.is_zero())
        {
            add(
                &self.layers[layer as usize][slot],
                N::constant(T::widened(entry)),
            );
        }
    }

    /// Takes a rule through the terms that a derivative flows through, and goes through the whole
    /// steps, until one fails.
    #[inline(always)]
    fn each<const BACKWARD: bool>(
        &self,
        steps: RecordedSteps,
        rule: impl TermRule,
        pass: SweepMode,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        let len = steps.as_slice().len();
        for index in 0..len {
            let index = if BACKWARD { len - 1 - index } else { index };
            match &steps.as_slice()[index].kind {
                // Masked passes are too rare to repay compiling a rule for each operation.
                Kind::Scalars(block) if const { matches!(N::CARE, Care::Plain) } => {
                    through_block::<BACKWARD>(rule, block);
                }
                _ => terms::visit::<BACKWARD>(steps.part(index..index + 1), |piece| match piece {
                    Piece::Term(at) if const { matches!(N::CARE, Care::Plain) } => {
                        through_term(rule, &at);
                    }
                    Piece::Term(at) => through_term(rule, &self.masks.prune(at)),
                    Piece::Whole(
                        step @ Step {
                            kind: Kind::Lookup(it),
                            ..
                        },
                    ) => {
                        let value = |slot: usize| T::widened(self.values[slot]);
                        it.visit(step, value, |input, from, to| {
                            let operand = (from as Slot, step.inputs[input].active);
                            through_term(rule, &Instruction::new(Op::Copy, to as Slot, [operand]));
                        });
                    }
                    Piece::Whole(step) if outcome.is_ok() => outcome = self.through(step, pass),
                    Piece::Whole(_) => {}
                }),
            }
        }
        outcome
    }

    #[inline(never)]
    fn through(&self, step: &Step, pass: SweepMode) -> Result<(), Error> {
        match &step.kind {
            _ if !step.is_active() => Ok(()),
            Kind::Loop(it) => self.through_loop(step, it, pass),
            _ => self.through_whole(step, pass),
        }
    }

    #[inline(never)]
    pub fn push_forward(&self, steps: RecordedSteps) -> Result<(), Error> {
        let rule = Tangents {
            values: self.values,
            tangents: self.layers[Layer::Tangent as usize],
        };
        self.each::<false>(steps, rule, SweepMode::Forward)
    }

    #[inline(never)]
    pub fn pull_back(&self, steps: RecordedSteps, layer: Layer) -> Result<(), Error> {
        let rule = Adjoints {
            values: self.values,
            adjoints: self.layers[layer as usize],
        };
        self.each::<true>(steps, rule, SweepMode::Back(layer))
    }

    #[inline(never)]
    pub fn pull_back_jets(&self, steps: RecordedSteps) -> Result<(), Error> {
        let rule = AdjointJets {
            values: self.values,
            adjoints: self.layers[Layer::Adjoint as usize],
            tangents: self.layers[Layer::Tangent as usize],
            seconds: self.layers[Layer::Second as usize],
        };
        self.each::<true>(steps, rule, SweepMode::Jets)
    }
}

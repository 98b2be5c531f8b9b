//! The passes of a stream over a recording's terms.

use std::cell::{Cell, RefCell};

use super::layers::{Layer, Layers, Streamed};
use super::rules::Rules;
use crate::derive::Direction;
use crate::derive::chain::{Calculus, Evaluation, Jet};
use crate::derive::draft::Care;
use crate::derive::masks::Masks;
use crate::interpret::machine::Backend;
use crate::ir::block::Instruction;
use crate::ir::terms::{self, Piece};
use crate::ir::{Kind, RecordedSteps, Step, View};
use crate::kernel::Cells;
use crate::list::MapEach;
use crate::math::Error;
use crate::op::{Formula, Op, entries};

/// Runs `$work` with `$formula` as a constant where it is plain arithmetic, so that the rule
/// compiles to just its few operations. Masked passes are too rare to repay compiling that.
macro_rules! specialized {
    ($term:ident, |$formula:ident| $work:expr) => {
        specialized!($term, $formula, $work, Add | CompensatedAdd => Add, Sub | CompensatedSub => Sub, Mul => Mul, Square => Square, Neg => Neg)
    };
    ($term:ident, $formula:ident, $work:expr, $($($op:ident)|* => $same:ident),*) => {
        match $term.formula.op {
            $($(Op::$op)|* if const { matches!(N::CARE, Care::Plain) } => {
                let $formula = Formula::from(Op::$same);
                $work
            })*
            op => {
                let $formula = Formula::from(op);
                $work
            }
        }
    };
}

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

#[inline(always)]
pub(super) fn add<N: Streamed>(cell: &Cell<N>, term: N) {
    cell.set(N::apply_entry::<entries::Add>([
        cell.get(),
        term,
        term,
        term,
    ]));
}

/// A term's operands and result, each by `load` from its slot and activity.
#[inline(always)]
fn point<M>(
    formula: Formula,
    term: &Instruction,
    load: impl Fn(usize, bool) -> M,
) -> Evaluation<M> {
    let operand = |side: usize| load(term.operands[side] as usize, term.is_active(side));
    let passive = || load(term.operands[0] as usize, false);
    Evaluation {
        formula,
        operands: [operand(0), operand(1), passive(), passive()],
        result: load(term.out as usize, true),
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

    /// A layer, with the length of the values so that one bounds check serves both.
    #[inline(always)]
    fn layer(&self, layer: Layer) -> Cells<'_, N> {
        &self.layers[layer as usize][..self.values.len()]
    }

    /// Visits the terms that a derivative flows through, and the whole steps, until one fails.
    #[inline(always)]
    fn each<const BACKWARD: bool>(
        &self,
        steps: RecordedSteps,
        term: impl Fn(&Instruction),
        pass: SweepMode,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        terms::visit::<BACKWARD>(
            steps,
            #[inline(always)]
            |piece| match piece {
                Piece::Term(at) if const { matches!(N::CARE, Care::Plain) } => term(&at),
                Piece::Term(at) => self.prune_and_visit(at, &term),
                Piece::Whole(step) if outcome.is_ok() => outcome = self.through(step, pass),
                Piece::Whole(_) => {}
            },
        );
        outcome
    }

    #[inline(never)]
    fn prune_and_visit(&self, at: Instruction, term: &dyn Fn(&Instruction)) {
        term(&self.masks.prune(at));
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
        let values = self.values;
        let tangents = self.layer(Layer::Tangent);
        self.each::<false>(
            steps,
            #[inline(always)]
            |term| {
                let tangent = |side: usize| {
                    term.is_active(side)
                        .then(|| tangents[term.operands[side] as usize].get())
                };
                let (operands, load) = ([tangent(0), tangent(1), None, None], |slot: usize, _| {
                    N::constant(T::widened(values[slot]))
                });
                if let Some(tangent) = specialized!(term, |formula| point(formula, term, load)
                    .push_forward(operands))
                {
                    add(&tangents[term.out as usize], tangent);
                }
            },
            SweepMode::Forward,
        )
    }

    #[inline(never)]
    pub fn pull_back(&self, steps: RecordedSteps, layer: Layer) -> Result<(), Error> {
        let values = self.values;
        let adjoints = self.layer(layer);
        self.each::<true>(
            steps,
            #[inline(always)]
            |term| {
                let load = |slot: usize, _| N::constant(T::widened(values[slot]));
                let adjoint = adjoints[term.out as usize].get();
                specialized!(term, |formula| {
                    carry_back(point(formula, term, load), term, adjoint, |slot, term| {
                        add(&adjoints[slot], term)
                    });
                });
            },
            SweepMode::Back(layer),
        )
    }

    #[inline(never)]
    pub fn pull_back_jets(&self, steps: RecordedSteps) -> Result<(), Error> {
        let values = self.values;
        let [adjoints, tangents, seconds] =
            [Layer::Adjoint, Layer::Tangent, Layer::Second].map_each(|layer| self.layer(layer));
        self.each::<true>(
            steps,
            #[inline(always)]
            |term| {
                let load = |slot: usize, active: bool| Jet {
                    value: N::constant(T::widened(values[slot])),
                    tangent: active.then(|| tangents[slot].get()),
                };
                let out = term.out as usize;
                let adjoint = Jet {
                    value: adjoints[out].get(),
                    tangent: Some(seconds[out].get()),
                };
                let receive = |slot: usize, term: Jet<N>| {
                    add(&adjoints[slot], term.value);
                    if let Some(tangent) = term.tangent {
                        add(&seconds[slot], tangent);
                    }
                };
                specialized!(term, |formula| carry_back(
                    point(formula, term, load),
                    term,
                    adjoint,
                    receive
                ));
            },
            SweepMode::Jets,
        )
    }
}

#[inline(always)]
fn carry_back<M: Calculus>(
    point: Evaluation<M>,
    term: &Instruction,
    adjoint: M,
    receive: impl Fn(usize, M),
) {
    if term.is_active(0) {
        receive(term.operands[0] as usize, point.carry(0, adjoint));
    }
    if term.is_active(1) && point.formula.varies_with(1) {
        receive(term.operands[1] as usize, point.carry(1, adjoint));
    }
}

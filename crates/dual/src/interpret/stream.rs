//! Derivatives of a recording, evaluated term by term and never stored as a program.
//!
//! Emitting a derivative takes more time and memory than the recording did. Here the same rules
//! run in numbers instead of symbols, and second order is the reverse pass in [`Jet`]s.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use super::Wide;
use crate::derive::chain::{Calculus, Jet, Point};
use crate::derive::masks::Masked;
use crate::derive::{Direction, Matrix, Request, call};
use crate::ir::stretch::Instruction;
use crate::ir::terms::{self, Piece};
use crate::ir::{Kind, Program, Step, View};
use crate::kernel::{Cells, custom};
use crate::math::{Error, Format};
use crate::op::custom::Call;
use crate::op::{Formula, Op};

/// A number that a derivative can be streamed in.
pub(crate) trait Streamed: Calculus {
    /// The sum of no terms.
    fn nothing() -> Self;
    /// `None` for a structural zero.
    fn get(self) -> Option<f64>;
}

impl Streamed for Wide {
    #[inline(always)]
    fn nothing() -> Self {
        Self::new(0.0)
    }

    #[inline(always)]
    fn get(self) -> Option<f64> {
        Some(self.0)
    }
}

impl Streamed for Masked {
    fn nothing() -> Self {
        None
    }

    fn get(self) -> Option<f64> {
        self
    }
}

/// Which number of a slot is meant. The tangent of each is two further on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Value,
    Adjoint,
    Tangent,
    /// The tangent of the adjoint.
    Second,
}

/// The derivatives of each slot. Each layer is sized on first use.
pub(crate) struct Layers<N>([Vec<N>; 4]);

impl<N> Default for Layers<N> {
    fn default() -> Self {
        Self(Default::default())
    }
}

/// The memory of streamed derivatives.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Stream(pub(super) Layers<Wide>);

impl Stream {
    pub(crate) fn bytes(&self) -> usize {
        self.0
            .0
            .iter()
            .map(|layer| layer.capacity() * size_of::<f64>())
            .sum()
    }

    /// How much more memory a request would take.
    #[inline]
    pub(crate) fn growth<T>(&self, program: &Program, request: Request<T>) -> usize {
        let lack = |&layer: &Layer| {
            program
                .slots
                .saturating_sub(self.0.0[layer as usize].capacity())
        };
        layers_for(request).iter().map(lack).sum::<usize>() * size_of::<f64>()
    }

    /// How much memory a masked request takes, for as long as it runs.
    pub(crate) fn masked_bytes<T>(program: &Program, request: Request<T>) -> usize {
        program.slots * (layers_for(request).len() * size_of::<Masked>() + 1)
    }

    /// Writes the answer to the last request, and says whether all of it is finite.
    #[inline]
    pub(crate) fn read<T: Format>(
        &self,
        program: &Program,
        request: Request<T>,
        out: &mut [T],
    ) -> bool {
        self.0.read(program, request, out)
    }
}

/// The layers that a request uses. Its answer is in the last.
#[inline]
fn layers_for<T>(request: Request<T>) -> &'static [Layer] {
    match request {
        Request::Forward(_) => &[Layer::Tangent],
        Request::Back(_) => &[Layer::Adjoint],
        Request::Curvature(..) => &[Layer::Tangent, Layer::Adjoint, Layer::Second],
    }
}

impl<N: Streamed> Layers<N> {
    pub fn tangent(&self, slot: usize) -> Option<f64> {
        self.0[Layer::Tangent as usize][slot].get()
    }

    #[inline]
    pub fn read<T: Format>(&self, program: &Program, request: Request<T>, out: &mut [T]) -> bool {
        let layer = &self.0[layers_for(request)[layers_for(request).len() - 1] as usize];
        let mut is_finite = true;
        let mut write = |(out, entry): (&mut T, &N)| {
            *out = T::narrowed(entry.get().unwrap_or(0.0));
            is_finite &= out.is_finite();
        };
        match request {
            Request::Forward(_) => out
                .iter_mut()
                .zip(program.outputs().slots().map(|slot| &layer[slot]))
                .for_each(write),
            _ => out.iter_mut().zip(layer).for_each(&mut write),
        }
        is_finite
    }

    /// `prune` may make some operands of a term passive.
    #[inline(always)]
    pub fn run<T: Format>(
        &mut self,
        program: &Program,
        values: &[T],
        request: Request<T>,
        prune: impl Fn(Instruction) -> Instruction,
    ) -> Result<(), Error> {
        for &layer in layers_for(request) {
            let layer = &mut self.0[layer as usize];
            layer.clear();
            layer.reserve_exact(program.slots);
            layer.resize(program.slots, N::nothing());
        }
        let layers = self
            .0
            .each_mut()
            .map(|layer| Cell::from_mut(&mut layer[..]).as_slice_of_cells());
        let (flow, steps) = (
            Flow {
                values: &values[..program.slots],
                layers,
                prune,
            },
            &program.steps[..],
        );
        let (inputs, outputs, one) = (
            &View::dense(program.inputs()),
            program.outputs(),
            [T::one()],
        );
        match request {
            Request::Forward(v) => {
                flow.seed(Layer::Tangent, inputs, v);
                flow.push_forward(steps)
            }
            Request::Back(u) => {
                flow.seed(Layer::Adjoint, outputs, u.unwrap_or(&one));
                flow.pull_back(steps, Layer::Adjoint)
            }
            Request::Curvature(matrix, v) => {
                let is_held = |step: &Step| matrix == Matrix::GaussNewton && step.in_model;
                let (held, moving) = steps.split_at(steps.partition_point(is_held));
                flow.seed(Layer::Tangent, inputs, v);
                flow.push_forward(steps)?;
                flow.seed(Layer::Adjoint, outputs, &one);
                flow.pull_back_jets(moving)?;
                // With its slopes held still, a pass is its own linearization.
                flow.pull_back(held, Layer::Second)
            }
        }
    }
}

/// Runs `$work` with `$formula` as a constant where it is plain arithmetic, so that the rule
/// compiles to just its few operations.
macro_rules! specialized {
    ($term:ident, |$formula:ident| $work:expr) => {
        specialized!($term, $formula, $work, Add | Accrue => Add, Sub | Deduct => Sub, Mul => Mul, Square => Square, Neg => Neg)
    };
    ($term:ident, $formula:ident, $work:expr, $($($op:ident)|* => $same:ident),*) => {
        match $term.formula.op {
            $($(Op::$op)|* => {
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
struct Flow<'a, T, N, P> {
    values: &'a [T],
    layers: [Cells<'a, N>; 4],
    prune: P,
}

#[inline(always)]
fn add<N: Streamed>(cell: &Cell<N>, term: N) {
    cell.set(N::binary(Op::Add, cell.get(), term));
}

/// A term's operands and result, each by `load` from its slot and activity.
#[inline(always)]
fn point<M>(formula: Formula, term: &Instruction, load: impl Fn(usize, bool) -> M) -> Point<M> {
    let operand = |side: usize| load(term.operands[side] as usize, term.is_active(side));
    let passive = || load(term.operands[0] as usize, false);
    Point {
        formula,
        operands: [operand(0), operand(1), passive(), passive()],
        result: load(term.out as usize, true),
    }
}

impl<T: Format, N: Streamed, P: Fn(Instruction) -> Instruction> Flow<'_, T, N, P> {
    /// The zeros of a direction are structural.
    fn seed(&self, layer: Layer, slots: &View, entries: &[T]) {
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

    /// Visits the terms that a derivative flows through, and the calls, until one fails.
    #[inline(always)]
    fn each<const BACKWARD: bool>(
        &self,
        steps: &[Step],
        term: impl Fn(&Instruction),
        call: impl Fn(&Step) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        terms::visit::<BACKWARD>(
            steps,
            #[inline(always)]
            |piece| match piece {
                Piece::Term(at) => term(&(self.prune)(at)),
                Piece::Call(step) if step.inputs[0].active && outcome.is_ok() => {
                    outcome = call(step)
                }
                Piece::Call(_) => {}
            },
        );
        outcome
    }

    #[inline(never)]
    fn push_forward(&self, steps: &[Step]) -> Result<(), Error> {
        let (values, tangents) = (self.values, self.layer(Layer::Tangent));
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
            |step| self.linearized(step, &Invocation::of(step)),
        )
    }

    #[inline(never)]
    fn pull_back(&self, steps: &[Step], layer: Layer) -> Result<(), Error> {
        let (values, adjoints) = (self.values, self.layer(layer));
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
            |step| self.invoke(step, &Invocation::of(step).transposed(step, layer)?),
        )
    }

    #[inline(never)]
    fn pull_back_jets(&self, steps: &[Step]) -> Result<(), Error> {
        let values = self.values;
        let [adjoints, tangents, seconds] =
            [Layer::Adjoint, Layer::Tangent, Layer::Second].map(|layer| self.layer(layer));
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
                    term.tangent
                        .into_iter()
                        .for_each(|tangent| add(&seconds[slot], tangent));
                };
                specialized!(term, |formula| carry_back(
                    point(formula, term, load),
                    term,
                    adjoint,
                    receive
                ));
            },
            |step| {
                let back = Invocation::of(step).transposed(step, Layer::Adjoint)?;
                self.invoke(step, &back)
                    .and_then(|()| self.linearized(step, &back))
            },
        )
    }

    /// Makes the calls for the tangent of one.
    fn linearized(&self, step: &Step, invocation: &Invocation) -> Result<(), Error> {
        (0..invocation.operands.len())
            .try_for_each(|side| self.invoke(step, &invocation.linearized(step, side)?))
    }

    /// Makes a call, unless an operand is all structural zeros.
    fn invoke(&self, step: &Step, invocation: &Invocation) -> Result<(), Error> {
        let entry = |layer: Layer, slot: usize| match layer {
            Layer::Value => Some(T::widened(self.values[slot])),
            _ => self.layers[layer as usize][slot].get().get(),
        };
        let is_absent =
            |(layer, span): &Span| span.clone().all(|slot| entry(*layer, slot).is_none());
        if invocation.operands.iter().any(is_absent) {
            return Ok(());
        }
        let entries = |(layer, span): &Span| {
            span.clone()
                .map(|slot| entry(*layer, slot).unwrap_or(0.0))
                .collect()
        };
        let (layer, out) = invocation.out.clone();
        let receive =
            |slot: usize, result| add(&self.layers[layer as usize][slot], N::constant(result));
        custom::call(
            primitive_of(step),
            invocation.call,
            invocation.operands.iter().map(entries),
            out,
            receive,
        )
    }
}

#[inline(always)]
fn carry_back<M: Calculus>(
    point: Point<M>,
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

type Span = (Layer, Range<usize>);

/// A call of a user's closure on spans of the layers.
struct Invocation {
    call: Call,
    operands: SmallVec<[Span; 3]>,
    out: Span,
}

fn primitive_of(step: &Step) -> &crate::op::custom::VectorPrimitive {
    match &step.kind {
        Kind::Call(primitive, _) => primitive,
        _ => unreachable!("only calls come whole"),
    }
}

impl Invocation {
    fn of(step: &Step) -> Self {
        let operands = [(Layer::Value, step.inputs[0].view.span())]
            .into_iter()
            .collect();
        Self {
            call: Call::Value,
            operands,
            out: (Layer::Value, step.outputs[0].view.span()),
        }
    }

    fn derived(
        &self,
        step: &Step,
        side: usize,
        direction: Direction,
        [from, out]: [Span; 2],
    ) -> Result<Self, Error> {
        let (call, operands) = call::rule(
            primitive_of(step),
            (self.call, &self.operands),
            side,
            direction,
            from,
        )?;
        Ok(Self {
            call,
            operands,
            out,
        })
    }

    fn transposed(&self, step: &Step, adjoints: Layer) -> Result<Self, Error> {
        let spans = [&self.out, &self.operands[0]].map(|(_, span)| (adjoints, span.clone()));
        self.derived(step, 0, Direction::Reverse, spans)
    }

    fn linearized(&self, step: &Step, side: usize) -> Result<Self, Error> {
        let tangent = |(layer, span): &Span| match layer {
            Layer::Value => (Layer::Tangent, span.clone()),
            _ => (Layer::Second, span.clone()),
        };
        self.derived(
            step,
            side,
            Direction::Forward,
            [&self.operands[side], &self.out].map(tangent),
        )
    }
}

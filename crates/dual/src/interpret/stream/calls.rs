//! Streaming derivatives through a user's closures.

use std::ops::Range;

use smallvec::SmallVec;

use super::flow::{Flow, add};
use super::{Layer, Streamed};
use crate::derive::{Direction, call};
use crate::ir::{Kind, Step};
use crate::kernel::custom;
use crate::math::{Error, Format};
use crate::op::custom::{Call, VectorPrimitive};

type Span = (Layer, Range<usize>);

/// A call of a user's closure on spans of the layers.
pub(super) struct Invocation {
    call: Call,
    operands: SmallVec<[Span; 3]>,
    out: Span,
}

fn primitive_of(step: &Step) -> &VectorPrimitive {
    match &step.kind {
        Kind::Call(primitive, _) => primitive,
        _ => unreachable!("only calls come whole"),
    }
}

impl Invocation {
    pub fn of(step: &Step) -> Self {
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

    pub fn transposed(&self, step: &Step, adjoints: Layer) -> Result<Self, Error> {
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

impl<T: Format, N: Streamed, P> Flow<'_, T, N, P> {
    /// Makes the calls for the tangent of one.
    pub fn linearized(&self, step: &Step, invocation: &Invocation) -> Result<(), Error> {
        (0..invocation.operands.len())
            .try_for_each(|side| self.invoke(step, &invocation.linearized(step, side)?))
    }

    /// Makes a call, unless an operand is all structural zeros.
    pub fn invoke(&self, step: &Step, invocation: &Invocation) -> Result<(), Error> {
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

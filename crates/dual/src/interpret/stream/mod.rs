//! Derivatives of a recording, evaluated term by term and never stored as a program.
//!
//! Emitting a derivative takes more time and memory than the recording did. Here the same rules
//! run in numbers instead of symbols, and second order is the reverse pass in jets.

mod calls;
mod flow;

use std::cell::Cell;

use self::flow::Flow;
use super::Wide;
use crate::derive::chain::Calculus;
use crate::derive::masks::Masked;
use crate::derive::{Matrix, Request};
use crate::ir::stretch::Instruction;
use crate::ir::{Program, Step, View};
use crate::math::{Error, Format};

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

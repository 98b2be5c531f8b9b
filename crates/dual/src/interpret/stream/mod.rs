//! Derivatives of a recording, evaluated term by term and never stored as a program.
//!
//! Emitting a derivative takes more time and memory than the recording did. Here the same rules
//! run in numbers instead of symbols, and second order is the reverse pass in jets.

mod flow;
mod loops;
mod whole;

use std::cell::{Cell, RefCell};

use self::flow::StreamSweep;
use self::whole::Rules;
use super::{Backend, Wide};
use crate::derive::chain::Calculus;
use crate::derive::draft::Care;
use crate::derive::masks::{Masked, Masks};
use crate::derive::{CurvatureMatrix, Request};
use crate::ir::{Program, Step, View};
use crate::math::{Error, Format};

/// A number that a derivative can be streamed in.
pub(crate) trait Streamed: Calculus {
    const CARE: Care;

    /// The sum of no terms.
    fn nothing() -> Self;
    /// `None` for a structural zero.
    fn get(self) -> Option<f64>;

    fn masks<'a, T: Format>(program: &Program, values: &'a [T]) -> Masks<'a, T> {
        match Self::CARE {
            Care::Plain => Masks::unused(values),
            Care::Masked => Masks::new(program, values),
        }
    }
}

impl Streamed for Wide {
    const CARE: Care = Care::Plain;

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
    const CARE: Care = Care::Masked;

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
struct Layers<N>([Vec<N>; 4]);

/// All the memory that a request uses.
pub(crate) struct Derivatives<N> {
    layers: Layers<N>,
    rules: Rules,
}

impl<N> Default for Derivatives<N> {
    fn default() -> Self {
        Self {
            layers: Layers::default(),
            rules: Rules::default(),
        }
    }
}

impl<N> Default for Layers<N> {
    fn default() -> Self {
        Self(Default::default())
    }
}

/// The memory of streamed derivatives.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Stream(pub(super) Derivatives<Wide>);

impl Stream {
    pub(crate) fn bytes(&self) -> usize {
        let entries: usize = self.0.layers.0.iter().map(Vec::capacity).sum();
        entries * size_of::<f64>() + self.0.rules.bytes()
    }

    /// How much more memory a request would take.
    #[inline]
    pub(crate) fn growth<T>(&self, program: &Program, request: Request<T>) -> usize {
        let lack = |&layer: &Layer| {
            program
                .slots
                .saturating_sub(self.0.layers.0[layer as usize].capacity())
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
        Request::Jvp(_) => &[Layer::Tangent],
        Request::Vjp(_) => &[Layer::Adjoint],
        Request::Curvature(..) => &[Layer::Tangent, Layer::Adjoint, Layer::Second],
    }
}

impl<N: Streamed> Layers<N> {
    #[inline(always)]
    fn reset(&mut self, layers: impl Iterator<Item = Layer>, slots: usize) {
        for layer in layers {
            let layer = &mut self.0[layer as usize];
            layer.clear();
            layer.reserve_exact(slots);
            layer.resize(slots, N::nothing());
        }
    }

    #[inline(always)]
    fn flow<'a, 'r, T>(
        &'a mut self,
        values: &'a [T],
        masks: &'a Masks<'a, T>,
        rules: &'a RefCell<&'r mut Rules>,
    ) -> StreamSweep<'a, 'r, T, N> {
        let layers = self.0.each_mut();
        StreamSweep {
            layers: layers.map(|layer| Cell::from_mut(&mut layer[..]).as_slice_of_cells()),
            values,
            masks,
            rules,
        }
    }
}

impl<N: Streamed> Derivatives<N> {
    pub fn tangent(&self, slot: usize) -> Option<f64> {
        self.layers.0[Layer::Tangent as usize][slot].get()
    }

    #[inline]
    pub fn read<T: Format>(&self, program: &Program, request: Request<T>, out: &mut [T]) -> bool {
        let layer = &self.layers.0[layers_for(request)[layers_for(request).len() - 1] as usize];
        let mut is_finite = true;
        let mut write = |(out, entry): (&mut T, &N)| {
            *out = T::narrowed(entry.get().unwrap_or(0.0));
            is_finite &= out.is_finite();
        };
        match request {
            Request::Jvp(_) => out
                .iter_mut()
                .zip(program.outputs().slots().map(|slot| &layer[slot]))
                .for_each(write),
            _ => out.iter_mut().zip(layer).for_each(&mut write),
        }
        is_finite
    }

    #[inline(always)]
    pub fn run<T: Backend>(
        &mut self,
        program: &Program,
        values: &[T],
        request: Request<T>,
        masks: &Masks<T>,
    ) -> Result<(), Error> {
        (self.layers).reset(layers_for(request).iter().copied(), program.slots);
        let rules = RefCell::new(&mut self.rules);
        let flow = (self.layers).flow(&values[..program.slots], masks, &rules);
        let steps = &program.steps[..];
        let (inputs, outputs, one) = (
            &View::dense(program.inputs()),
            program.outputs(),
            [T::one()],
        );
        match request {
            Request::Jvp(v) => {
                flow.seed(Layer::Tangent, inputs, v);
                flow.push_forward(steps)
            }
            Request::Vjp(u) => {
                flow.seed(Layer::Adjoint, outputs, u.unwrap_or(&one));
                flow.pull_back(steps, Layer::Adjoint)
            }
            Request::Curvature(matrix, v) => {
                let is_held = |step: &Step| matrix == CurvatureMatrix::GaussNewton && step.in_model;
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

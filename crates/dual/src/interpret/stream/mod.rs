//! Derivatives of a recording, evaluated term by term and never stored as a program.
//!
//! Emitting a derivative takes more time and memory than the recording did. Here the same rules
//! run in numbers instead of symbols, and second order is the reverse pass in jets.

// Each module imports only from those above it.
mod layers;

mod rules;

mod terms;

mod sweep;

mod whole;

mod loops;

use std::cell::RefCell;

use self::layers::{Layer, Layers, Streamed, Wide};
use self::rules::Rules;
use super::machine::Backend;
use crate::derive::masks::{Masked, Masks};
use crate::derive::{CurvatureMatrix, Request};
use crate::ir::{Program, Recording, Step, View};
use crate::math::{Error, Format};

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

/// The memory of streamed derivatives.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Stream(Derivatives<Wide>);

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

    /// Whether it has memory that is too short for a program.
    pub(crate) fn is_outgrown(&self, program: &Program) -> bool {
        (self.0.layers.0.iter()).any(|layer| (1..program.slots).contains(&layer.capacity()))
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
        program: &Recording,
        values: &[T],
        request: Request<T>,
        masks: &Masks<T>,
    ) -> Result<(), Error> {
        (self.layers).reset(layers_for(request).iter().copied(), program.slots);
        let rules = RefCell::new(&mut self.rules);
        let sweep = (self.layers).sweep(&values[..program.slots], masks, &rules);
        let steps = program.recorded_steps();
        let inputs = &View::dense(program.inputs());
        let outputs = program.outputs();
        let one = [T::one()];
        match request {
            Request::Jvp(v) => {
                sweep.seed(Layer::Tangent, inputs, v);
                sweep.push_forward(steps)
            }
            Request::Vjp(u) => {
                sweep.seed(Layer::Adjoint, outputs, u.unwrap_or(&one));
                sweep.pull_back(steps, Layer::Adjoint)
            }
            Request::Curvature(matrix, v) => {
                let is_held = |step: &Step| matrix == CurvatureMatrix::GaussNewton && step.in_model;
                let (held, moving) = steps.split_at(steps.as_slice().partition_point(is_held));
                sweep.seed(Layer::Tangent, inputs, v);
                sweep.push_forward(steps)?;
                sweep.seed(Layer::Adjoint, outputs, &one);
                sweep.pull_back_jets(moving)?;
                // With its slopes held still, a pass is its own linearization.
                sweep.pull_back(held, Layer::Second)
            }
        }
    }
}

/// The stream, compiled in this crate for each format, as [`Backend`] is.
pub trait StreamBackend: Backend {
    /// Streams a derivative of a recording that has these values.
    fn stream(
        stream: &mut Stream,
        program: &Recording,
        values: &[Self],
        request: Request<Self>,
    ) -> Result<(), Error>;

    /// As [`stream`](Self::stream), with only the terms that are structurally present, and written
    /// to `out`.
    fn stream_masked(
        program: &Recording,
        values: &[Self],
        request: Request<Self>,
        out: &mut [Self],
    ) -> Result<(), Error>;
}

macro_rules! backend {
    ($float:ty) => {
        impl StreamBackend for $float {
            #[inline(never)]
            fn stream(
                stream: &mut Stream,
                program: &Recording,
                values: &[Self],
                request: Request<Self>,
            ) -> Result<(), Error> {
                stream
                    .0
                    .run(program, values, request, &Masks::unused(values))
            }

            #[inline(never)]
            fn stream_masked(
                program: &Recording,
                values: &[Self],
                request: Request<Self>,
                out: &mut [Self],
            ) -> Result<(), Error> {
                masked(&Masks::new(program, values), program, values, request)?
                    .read(program, request, out);
                Ok(())
            }
        }
    };
}

backend!(f64);
backend!(f32);

/// The derivatives of every slot of a recording, from the terms that `masks` leaves.
pub(crate) fn masked<T: Backend>(
    masks: &Masks<T>,
    program: &Recording,
    values: &[T],
    request: Request<T>,
) -> Result<Derivatives<Masked>, Error> {
    let mut layers = Derivatives::default();
    layers.run(program, values, request, masks)?;
    Ok(layers)
}

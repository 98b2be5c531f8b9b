//! The portable back end. It evaluates what it is given, and has no rule of calculus.
//!
//! A [`Machine`] runs an [`Executable`]. A [`Stream`] takes the terms of a derivative as the chain
//! rule makes them, so that a recording that is used only a few times needs no second program.

mod executable;
mod loops;
mod lower;
mod machine;
mod memory;
mod pass;
mod ready;
#[cfg(feature = "linalg")]
mod root;
pub(crate) mod routine;
mod rows;
mod scalars;
mod select;
mod shared;
mod stream;
mod tiled;
mod tiles;

use std::cell::Cell;

pub use executable::Executable;
pub(crate) use executable::Selections;
pub(crate) use lower::WARM_RUNS;
pub use machine::{Extent, Machine};
pub use stream::Stream;

use self::lower::Workspace;
use crate::derive::Request;
use crate::derive::masks::{Masked, Masks};
use crate::ir::Program;
use crate::kernel::{Cells, Element};
use crate::math::Error;
use crate::op::{Op, Plain, Tally};

/// Why a run stopped early.
#[derive(Debug)]
pub enum Halt {
    /// A comparison came out differently: the closure takes another path at this point.
    Guard,
    Error(Box<Error>),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(Box::new(error))
    }
}

impl Halt {
    /// For runs that check no guards.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Error(error) => *error,
            Self::Guard => unreachable!("guards are checked only when asked for"),
        }
    }
}

/// What the steps of one run share.
struct Frame<'a, T> {
    memory: Cells<'a, T>,
    scratch: Cells<'a, T>,
    /// The running sum for each output of a map, and for each shared one of a loop.
    totals: Cells<'a, f64>,
    tally: &'a Cell<Tally>,
    workspace: &'a Cell<Option<Box<Workspace<T>>>>,
    /// How often these steps will have run when the call ends.
    runs: usize,
    is_guarded: bool,
    holds_choices: bool,
}

impl<T> Frame<'_, T> {
    #[inline(always)]
    fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace<T>) -> R) -> R {
        let mut workspace = self.workspace.take().unwrap_or_default();
        let result = work(&mut workspace);
        self.workspace.set(Some(workspace));
        result
    }

    #[cold]
    fn note_ties(&self, op: Op, ties: u32, that_hold: u32) {
        self.tally.set(self.tally.get().with(op, ties, that_hold));
    }
}

/// The back end, compiled in this crate for each format. Left generic, every crate that uses one
/// would compile all the kernels again, and at its own optimisation level.
pub trait Backend: Element {
    fn run(
        machine: &mut Machine<Self>,
        executable: &Executable,
        extent: Extent,
    ) -> Result<(), Halt>;

    /// Streams a derivative of a recording that has these values.
    fn stream(
        stream: &mut Stream,
        program: &Program,
        values: &[Self],
        request: Request<Self>,
    ) -> Result<(), Error>;

    /// The same with only the terms that are structurally present, and written to `out`.
    fn stream_masked(
        program: &Program,
        values: &[Self],
        request: Request<Self>,
        out: &mut [Self],
    ) -> Result<(), Error>;
}

macro_rules! backend {
    ($float:ty) => {
        impl Backend for $float {
            #[inline(never)]
            fn run(
                machine: &mut Machine<Self>,
                executable: &Executable,
                extent: Extent,
            ) -> Result<(), Halt> {
                machine.execute(executable, extent)
            }

            #[inline(never)]
            fn stream(
                stream: &mut Stream,
                program: &Program,
                values: &[Self],
                request: Request<Self>,
            ) -> Result<(), Error> {
                stream
                    .0
                    .run(program, values, request, &Masks::unused(values))
            }

            #[inline(never)]
            fn stream_masked(
                program: &Program,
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
    program: &Program,
    values: &[T],
    request: Request<T>,
) -> Result<stream::Derivatives<Masked>, Error> {
    let mut layers = stream::Derivatives::default();
    layers.run(program, values, request, masks)?;
    Ok(layers)
}

/// Streamed derivatives are in `f64` for either format, which keeps their long sums accurate.
type Wide = Plain<f64>;

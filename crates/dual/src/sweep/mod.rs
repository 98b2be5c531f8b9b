//! Running a program: values and tangents forward, adjoints and their tangents in reverse.
//!
//! The sweeps here use plain IEEE arithmetic. When a result is not finite, [`careful`] repeats
//! the work and tells structural zeros from accidental ones.

mod blame;
pub(crate) mod careful;
pub(crate) mod memory;
pub(crate) mod scalar;
mod standing;
pub(crate) mod terms;

use std::ops::Range;

use self::memory::Planes;
use crate::tape::program::{Program, Step};
use crate::{Error, Precision};

/// What a forward sweep computes. Tangents alone reuse the values of an earlier sweep.
#[derive(Clone, Copy, Debug)]
pub struct Forward {
    pub value: bool,
    pub tangent: bool,
    /// False where the program is already known to be the right one for the point.
    pub guarded: bool,
}

impl Forward {
    pub const VALUE: Self = Self {
        value: true,
        tangent: false,
        guarded: false,
    };
    pub const TANGENT: Self = Self {
        value: false,
        tangent: true,
        guarded: false,
    };
}

/// What a reverse sweep computes. The two together are the reverse sweep in dual numbers; the
/// second alone reuses the adjoints of an earlier sweep.
#[derive(Clone, Copy, Debug)]
pub struct Reverse {
    pub adjoint: bool,
    pub second: bool,
}

impl Reverse {
    pub const ADJOINT: Self = Self {
        adjoint: true,
        second: false,
    };
}

/// Why a sweep stopped early.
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
    /// For sweeps that check no guards.
    pub fn into_error(self) -> Error {
        match self {
            Self::Error(error) => *error,
            Self::Guard => unreachable!("guards are checked only when asked for"),
        }
    }
}

/// The sweeps, compiled in this crate for each format. Left generic, every crate that uses one
/// would compile all the kernels again, and at its own optimisation level.
pub trait Compiled: Sized {
    fn sweep_forward(program: &Program, planes: Planes<Self>, sweep: Forward) -> Result<(), Halt>;
    fn sweep_reverse(
        program: &Program,
        steps: Range<usize>,
        planes: Planes<Self>,
        sweep: Reverse,
    ) -> Result<(), Error>;
}

macro_rules! compiled {
    ($float:ty) => {
        impl Compiled for $float {
            #[inline(never)]
            fn sweep_forward(
                program: &Program,
                planes: Planes<Self>,
                sweep: Forward,
            ) -> Result<(), Halt> {
                forward(program, planes, sweep)
            }

            #[inline(never)]
            fn sweep_reverse(
                program: &Program,
                steps: Range<usize>,
                planes: Planes<Self>,
                sweep: Reverse,
            ) -> Result<(), Error> {
                reverse(program, steps, planes, sweep)
            }
        }
    };
}

compiled!(f64);
compiled!(f32);

fn forward<T: Precision>(program: &Program, planes: Planes<T>, sweep: Forward) -> Result<(), Halt> {
    program.steps.iter().try_for_each(|step| match step {
        Step::Scalars(range) => {
            scalar::forward(&program.instructions[range.clone()], planes, sweep)
        }
        Step::Block(block) => block.forward(planes, sweep),
    })
}

fn reverse<T: Precision>(
    program: &Program,
    steps: Range<usize>,
    planes: Planes<T>,
    sweep: Reverse,
) -> Result<(), Error> {
    for step in program.steps[steps].iter().rev() {
        match step {
            Step::Scalars(range) => {
                scalar::reverse(&program.instructions[range.clone()], planes, sweep)
            }
            Step::Block(block) => block.reverse(planes, sweep).map_err(Halt::into_error)?,
        }
    }
    Ok(())
}

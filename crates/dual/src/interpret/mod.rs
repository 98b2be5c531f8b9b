//! The portable back end. It evaluates what it is given, and has no rule of calculus.
//!
//! A [`Machine`] runs an [`Executable`]. A [`Stream`] takes the terms of a derivative as the chain
//! rule makes them, so that a recording that is used only a few times needs no second program.

// Each module imports only from those above it.
mod memory;

mod lazy;

mod ties;

mod trajectories;

mod frame;

mod threads;

mod scalars;

mod block_kernels;

mod products;

mod whole;

mod map;

mod loops;

#[cfg(feature = "linalg")]
mod root;

mod executable;

mod machine;

pub(crate) mod routine;

mod stream;

pub(crate) use executable::SharedCode;
pub use executable::{Executable, Runnable};
pub use frame::Halt;
pub(crate) use lazy::WARM_RUNS;
pub use machine::{Backend, Extent, Machine};
pub(crate) use stream::masked;
pub use stream::{Stream, StreamBackend};
pub(crate) use ties::{Tie, TieLog};

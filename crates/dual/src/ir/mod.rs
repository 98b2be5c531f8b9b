//! The one program type, which closures are traced into and which every transform takes and gives.
//!
//! A [`Program`] is a list of [`Step`]s over numbered slots. Each step lists what it reads and
//! writes as [`View`]s, so most passes need not know what kind it is.
//!
//! A slot holds the sum of what is written to it, and all its writes come before its first read.
//! Linearizing keeps that true, and so does transposing, which swaps reads and writes.

mod allowance;
pub(crate) mod block;
pub(crate) mod body;
pub(crate) mod builder;
pub(crate) mod extract;
pub(crate) mod fingerprint;
mod grid;
pub(crate) mod instruction;
#[cfg_attr(not(feature = "linalg"), allow(dead_code))]
pub(crate) mod linalg;
pub(crate) mod lookup;
pub(crate) mod loops;
pub(crate) mod packed;
mod print;
mod program;
pub(crate) mod recipe;
mod recording;
mod slots;
mod sparsity;
mod step;
pub(crate) mod terms;
mod verify;
mod view;
pub(crate) mod while_loop;

pub(crate) use allowance::Allowance;
pub(crate) use grid::Grid;
pub use program::Program;
pub(crate) use program::{LINE, MOVABLE, aligned};
pub(crate) use recording::RecordedSteps;
pub use recording::Recording;
pub(crate) use slots::{Slots, merged};
pub(crate) use sparsity::Sparsity;
pub(crate) use step::{Input, Kind, Output, Step, Write};
pub(crate) use view::{Pattern, Run, View};

/// The address of one number.
pub(crate) type Slot = u32;

/// With fewer lanes than this, scalar instructions are faster than a map.
pub(crate) const FEWEST_LANES: usize = 12;

//! Running a loop: its trips one by one, or a tile of them as a map or as one native kernel.

// Each module imports only from those above it.
mod operands;

mod rows;

mod parallel;

mod kernel;

mod compiled;

mod batches;

mod run;

pub(super) mod while_loop;

pub(super) use compiled::{CompiledLoop, LoopBody, LoopSignature};
pub(super) use run::{chosen_body, run};

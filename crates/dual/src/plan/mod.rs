//! Rewriting a recording so that its loops run as vectors.
//!
//! A loop leaves one copy of its body on the tape for each pass. [`forest`] cuts the live
//! instructions into expression trees, and gives each a shape and a level, the length of the
//! longest chain of trees that it waits for. Trees of one shape and level cannot depend on each
//! other, so [`emit`] turns each such group into one kernel with a lane for each tree. What is
//! left over goes to [`scalars`]. All run in time linear in the tape, up to sorting.

mod emit;
mod forest;
mod scalars;

use crate::tape::program::Program;
use crate::tape::recorder::Tag;

/// A program with the results of `recorded`, or `None` if it would need too many slots.
pub(crate) fn plan(recorded: &Program) -> Option<Program> {
    let planned = emit::emit(recorded, &forest::Forest::of(recorded));
    (planned.slots <= Tag::SLOTS).then_some(planned)
}

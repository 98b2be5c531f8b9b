//! SLP (superword-level parallelism) vectorization: like expressions become the lanes of a map.
//!
//! A loop leaves one copy of its body on the tape for each pass. [`forest`] cuts the live
//! instructions into expression trees, and gives each a shape and a level, the length of the
//! longest chain of trees that it waits for. Trees of one shape and level cannot depend on each
//! other, so [`emit`] turns each such group into one map with a lane for each tree. [`defer`] makes
//! the groups larger. What is left over goes to [`links`]. All run in time linear in the tape, up
//! to sorting.

mod defer;
mod emit;
mod forest;
mod links;

pub(super) use self::forest::op_of;
use crate::ir::{Program, terms};

/// A program with the results of `recorded`. Its arrays stay in their slots.
pub(crate) fn vectorize(recorded: &Program) -> Program {
    emit::emit(recorded, &forest::Forest::of(recorded)).verified("group")
}

/// The most memory that [`vectorize`] takes, its result included.
pub(crate) fn bytes_to_vectorize(recorded: &Program) -> usize {
    let (instructions, _) = terms::count(recorded);
    88 * instructions + 24 * (recorded.slots - recorded.one as usize) + 1024 * recorded.steps.len()
}

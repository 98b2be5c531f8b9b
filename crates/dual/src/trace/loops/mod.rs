//! Loops whose closure is traced once for each path through it, and not once for each trip.

mod conditional;
mod counted;
mod paths;

pub use conditional::iterate_while;
#[cfg(feature = "linalg")]
pub(super) use conditional::{TripOutcome, WhileLoop};
pub use counted::iterate;
#[cfg(feature = "linalg")]
pub(super) use counted::scan;

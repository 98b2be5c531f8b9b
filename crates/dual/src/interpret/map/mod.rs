//! Running a map: passes over tiles of lanes, interpreted or joined into native kernels.

// Each module imports only from those above it.
mod pass;

mod select;

mod lower;

mod tiles;

mod parallel;

mod compiled;

pub(super) use compiled::CompiledMap;
pub(super) use pass::TILE;
pub(super) use select::MapSignature;
pub(super) use tiles::{stride, totals};

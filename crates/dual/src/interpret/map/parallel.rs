//! Running the tiles of a large map on threads. The result has the bits that one thread gives.

use std::cell::Cell;

use super::pass::{Pass, Passes, TILE};
use super::tiles::{TileSums, Tiles, add_to_total, stride};
use crate::interpret::frame::{Frame, Halt, Workspace};
use crate::interpret::threads::{Lent, in_jobs};
use crate::ir::Step;
use crate::math::Format;

/// What a formula costs, in passes.
const FORMULA: usize = 8;

/// The work of a lane, or 0 if the tiles must run in order.
pub(super) fn lane_work(passes: &Passes, overlaps: &[bool]) -> usize {
    let work = |pass: &Pass| match pass {
        Pass::Scatter { .. } | Pass::Check { .. } => None,
        Pass::Evaluate { .. } => Some(FORMULA),
        _ => Some(1),
    };
    let total: Option<usize> = passes.list.iter().map(work).sum();
    total.filter(|_| !overlaps.contains(&true)).unwrap_or(0)
}

/// The map must have some [`lane_work`].
#[cold]
pub(super) fn run<T: Format>(
    frame: &Frame<T>,
    step: &Step,
    passes: &Passes,
    lanes: usize,
    threads: usize,
) -> Result<(), Halt> {
    let summed = passes.list.iter().filter_map(|pass| match *pass {
        Pass::Reduce { output, .. } | Pass::Total { output, .. } => Some(output),
        _ => None,
    });
    let tiles = lanes.div_ceil(TILE);
    let outputs = step.outputs.len();
    let sums = vec![Cell::new(T::zero()); tiles * outputs];
    #[allow(unsafe_code)]
    // SAFETY: each tile has one thread and its own row of `sums`. A map with some `lane_work` writes
    // only a tile's own lanes of outputs that do not overlap, and no output shares a slot with an input.
    let lent = unsafe { [Lent::new(frame.memory), Lent::new(&sums[..])] };
    in_jobs(tiles, threads, |tiles| {
        let Workspace { numbers, room, .. } = &mut Workspace::default();
        numbers.grow_to(passes.spare + passes.tiles * stride(lanes));
        let own = Tiles {
            memory: lent[0].cells(),
            scratch: numbers.cells(),
            sums: TileSums::ByTile(lent[1].cells()),
            step,
            lanes,
        };
        let outcome = own.run(passes, tiles, room);
        debug_assert!(outcome.is_ok(), "it has no checks");
    });
    for output in summed {
        for tile in 0..tiles {
            let ends = [tile == 0, tile == tiles - 1];
            add_to_total(
                frame,
                step,
                output,
                sums[tile * outputs + output].get(),
                ends,
            );
        }
    }
    Ok(())
}

//! Choosing how to run a map: interpreted or in kernels, on one thread or several.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::lower::lower;
use super::parallel;
use super::pass::{Pass, Passes, TILE};
use super::select::{MapSignature, select};
use super::tiles::{TileSums, Tiles, stride};
use crate::interpret::frame::{Frame, Halt, Workspace};
use crate::interpret::lazy::{Lazy, WARM_RUNS};
use crate::interpret::threads::threads_for;
use crate::ir::Step;
use crate::ir::body::Body;
use crate::kernel::Cells;
use crate::math::Format;
use crate::native::Room;

/// Compiling a body takes about as long as its kernel saves on this many lanes. Starting a pass counts
/// as some more.
const LANES_TO_PAY: usize = 1 << 16;
const LANES_TO_START: usize = 32;

/// The ways to run a body.
#[derive(Debug)]
pub(in crate::interpret) struct CompiledMap {
    passes: Passes,
    overlaps: Vec<bool>,
    lane_work: usize,
    lowered: Lazy<Passes>,
    /// The lanes of all the steps that share it.
    lanes: AtomicUsize,
    /// Whether it is compiled once warm, paid for or not.
    is_favoured: bool,
}

impl CompiledMap {
    pub fn new(body: &Body, signature: &MapSignature, is_favoured: bool) -> Self {
        let passes = select(body, signature);
        Self {
            lane_work: parallel::lane_work(&passes, &signature.overlaps),
            passes,
            overlaps: signature.overlaps.clone(),
            lowered: Lazy::default(),
            lanes: AtomicUsize::new(0),
            is_favoured,
        }
    }

    pub fn tiles(&self) -> usize {
        self.passes.tiles
    }

    pub fn lane_work(&self) -> usize {
        self.lane_work
    }

    pub fn serve(&self, step: &Step) {
        (self.lanes).fetch_add(step.lanes() + LANES_TO_START, Ordering::Relaxed);
    }

    fn has_sums(&self) -> bool {
        (self.passes.list.iter()).any(|pass| matches!(pass, Pass::Reduce { .. }))
    }

    #[inline(always)]
    fn lowered<T: Format>(&self, runs: usize) -> Option<&Passes> {
        let is_due = (self.is_favoured && runs >= WARM_RUNS)
            || runs.saturating_mul(self.lanes.load(Ordering::Relaxed)) >= LANES_TO_PAY;
        (self.lowered).get::<T>(is_due, || lower::<T>(&self.passes, &self.overlaps))
    }

    /// Runs the first `lanes` of a map.
    pub fn run<T: Format>(&self, frame: &Frame<T>, step: &Step, lanes: usize) -> Result<(), Halt> {
        // A kernel has only plain partial sums.
        let needs_interpreter = frame.compensates && self.has_sums();
        let lowered = self.lowered::<T>(frame.runs).filter(|_| !needs_interpreter);
        let threads = threads_for(lanes.div_ceil(TILE), lanes.saturating_mul(self.lane_work));
        if threads > 1 && !needs_interpreter {
            return parallel::run(frame, step, lowered.unwrap_or(&self.passes), lanes, threads);
        }
        let run = |passes, scratch: Cells<T>, room: &mut Room| {
            let tiles = Tiles {
                memory: frame.memory,
                scratch,
                sums: TileSums::InOrder(frame),
                step,
                lanes,
            };
            tiles.run(passes, 0..lanes.div_ceil(TILE), room)
        };
        let Some(passes) = lowered else {
            return run(&self.passes, frame.scratch, &mut Room::default());
        };
        frame.with_workspace(|Workspace { numbers, room, .. }| {
            numbers.grow_to(passes.spare + passes.tiles * stride(lanes));
            run(passes, numbers.cells(), room)
        })
    }
}

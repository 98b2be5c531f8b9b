//! What the steps of one run share, and how a run ends early.

use std::cell::Cell;

use super::memory::Memory;
use super::ties::TieLog;
use super::trajectories::Trajectories;
use crate::ir::{Program, Step};
use crate::kernel::Cells;
use crate::math::{Error, Format};
use crate::native::Room;
use crate::op::{Op, Tally};

/// Why a run stopped early.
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
    /// The error of a run that checks no guards, and so can halt for nothing else.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Error(error) => *error,
            Self::Guard => unreachable!("guards are checked only when asked for"),
        }
    }
}

/// The memory and the settings that a step runs with.
pub(super) struct Frame<'a, T> {
    pub memory: Cells<'a, T>,
    pub scratch: Cells<'a, T>,
    /// The running sum for each output of a map, and for each shared output of a loop.
    pub totals: Cells<'a, f64>,
    pub tally: &'a Cell<Tally>,
    /// Only in a run that lists or follows ties.
    pub log: Option<&'a Cell<Option<Box<TieLog>>>>,
    pub workspace: &'a Cell<Option<Box<Workspace<T>>>>,
    /// How often these steps will have run when the call ends.
    pub runs: usize,
    /// Whether maps take their sums in order, and put back what rounding loses.
    pub compensates: bool,
    /// Whether a guard that fails ends the run.
    pub is_guarded: bool,
    /// Whether each trip of a loop takes the body that it took in the last run.
    pub holds_choices: bool,
}

/// How many entries of a frame's `scratch` and `totals` some steps use.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    pub scratch: usize,
    pub totals: usize,
}

impl Needs {
    /// Enough for both, if they run one after the other.
    pub fn max(self, other: Self) -> Self {
        Self {
            scratch: self.scratch.max(other.scratch),
            totals: self.totals.max(other.totals),
        }
    }
}

impl<T> Frame<'_, T> {
    #[inline(always)]
    pub fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace<T>) -> R) -> R {
        let mut workspace = self.workspace.take().unwrap_or_default();
        let result = work(&mut workspace);
        self.workspace.set(Some(workspace));
        result
    }

    /// Runs a loop or a root, whose result then stands for the ties within it.
    #[inline(always)]
    pub fn within<R>(&self, step: &Step, work: impl FnOnce() -> R) -> R {
        let mut outer = None;
        self.with_log(|log| {
            let slot = step.outputs.iter().find(|it| it.view.lanes > 0);
            outer = log.enclosing;
            log.enclosing = outer.or(slot.map(|it| it.view.start));
        });
        let result = work();
        self.with_log(|log| log.enclosing = outer);
        result
    }

    #[inline(always)]
    pub fn with_log(&self, work: impl FnOnce(&mut TieLog)) {
        if let Some(cell) = self.log {
            let mut log = cell.take();
            log.as_deref_mut().map(work);
            cell.set(log);
        }
    }
}

#[cold]
pub(super) fn note_tie<T: Format>(
    tally: &Cell<Tally>,
    (op, slot): (Op, usize),
    [a, b, outcome]: [T; 3],
) {
    let mut counted = tally.get();
    counted.note(op, T::widened(a), T::widened(b), !outcome.is_zero());
    counted.note_place(op, slot);
    tally.set(counted);
}

/// The memory that kernels work in. It grows as they are compiled.
#[derive(Debug)]
pub(super) struct Workspace<T> {
    pub numbers: Memory<T>,
    pub totals: Vec<f64>,
    pub room: Room,
    pub trajectories: Trajectories<T>,
}

impl<T> Default for Workspace<T> {
    fn default() -> Self {
        Self {
            numbers: Memory::default(),
            totals: Vec::new(),
            room: Room::default(),
            trajectories: Trajectories::default(),
        }
    }
}

pub(super) fn load_constants<T: Format>(memory: Cells<T>, program: &Program) {
    let write = |start: usize, values: &[f64]| {
        for (slot, &it) in memory[start..].iter().zip(values) {
            slot.set(T::narrowed(it));
        }
    };
    write(program.one as usize, &[1.0, -0.0]);
    for &(slot, value) in program.scalar_constants.iter() {
        memory[slot as usize].set(T::narrowed(value));
    }
    for (start, values) in program.array_constants.iter() {
        write(*start, values);
    }
}

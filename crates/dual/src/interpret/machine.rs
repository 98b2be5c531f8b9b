//! The memory that programs run in.

use std::cell::Cell;

use super::executable::Runnable;
use super::frame::{Frame, Halt, Workspace, load_constants};
use super::memory::Memory;
use super::scalars::Bound;
use super::ties::TieLog;
use crate::ir::Program;
use crate::ir::instruction::Instruction;
use crate::kernel::Element;
use crate::kernel::loops::copy_slice;
use crate::op::Tally;

#[derive(Debug)]
pub struct Machine<T> {
    /// A number for each slot.
    pub(crate) memory: Memory<T>,
    scratch: Memory<T>,
    totals: Vec<f64>,
    workspace: Option<Box<Workspace<T>>>,
    /// How often the program that it holds has run, which says what is worth compiling.
    pub(crate) runs: usize,
    /// Whether maps take their sums in order, and put back what rounding loses.
    pub(crate) compensates: bool,
    /// The ties met since the inputs were set.
    tally: Tally,
    pub(crate) log: Option<Box<TieLog>>,
}

impl<T> Default for Machine<T> {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            scratch: Memory::default(),
            totals: Vec::new(),
            workspace: None,
            runs: 0,
            compensates: false,
            tally: Tally::default(),
            log: None,
        }
    }
}

/// Which steps of an executable to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All, until a guard fails.
    Guarded,
    /// All, where the program is known to be the right one for the point.
    Trusted,
    /// All, and each trip of a loop takes the body that it took in the last run.
    Held,
    /// The last, which was just recorded.
    Newest,
}

impl<T: Backend> Machine<T> {
    pub(crate) fn bytes(&self) -> usize {
        self.memory.bytes()
            + self.scratch.bytes()
            + (self.workspace.as_ref()).map_or(0, |it| it.numbers.bytes() + it.trajectories.bytes())
            + size_of_val(&self.totals[..])
    }

    /// How much more memory a run would take besides its slots.
    pub(crate) fn lack<'a>(&self, code: impl Into<Runnable<'a>>) -> usize {
        let needs = code.into().needs();
        size_of::<T>() * needs.scratch.saturating_sub(self.scratch.len())
            + size_of::<f64>() * needs.totals.saturating_sub(self.totals.len())
    }

    /// Goes back to an earlier count of ties.
    pub(crate) fn set_tally(&mut self, tally: Tally) {
        self.tally = tally;
    }

    #[inline]
    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }

    #[inline]
    pub(crate) fn write(&mut self, start: usize, values: &[T]) {
        copy_slice(&mut self.memory[start..][..values.len()], values);
    }

    #[inline]
    pub(crate) fn write_constants(&mut self, start: usize, values: &[f64]) {
        for (slot, &value) in self.memory[start..].iter_mut().zip(values) {
            *slot = T::narrowed(value);
        }
    }

    /// Makes room for a program and writes its constants.
    pub(crate) fn load(&mut self, program: &Program) {
        self.memory.grow_to(program.slots);
        load_constants(self.memory.cells(), program);
    }

    #[inline]
    pub(crate) fn set_inputs(&mut self, program: &Program, x: &[T]) {
        self.tally = Tally::default();
        if let Some(workspace) = &mut self.workspace {
            workspace.trajectories.clear();
        }
        self.write(program.inputs().start, x);
    }

    /// Loads a program with its inputs and data.
    pub(crate) fn start(&mut self, program: &Program, x: &[T], data: &[T]) {
        self.load(program);
        self.write(program.data().start, data);
        self.set_inputs(program, x);
    }

    #[inline]
    pub(crate) fn run<'a>(
        &mut self,
        code: impl Into<Runnable<'a>>,
        extent: Extent,
    ) -> Result<(), Halt> {
        T::run(self, code.into(), extent)
    }

    /// Runs one instruction as it is recorded, and returns its result.
    #[inline(always)]
    pub(crate) fn step(&mut self, at: &Instruction) -> T {
        let at = Bound::new(self.memory.cells(), at);
        let tally = Cell::from_mut(&mut self.tally);
        // It is not a guard yet, so it cannot fail.
        let _ = at.evaluate(
            #[inline(always)]
            |result| {
                at.tally(tally, result);
                Ok(())
            },
        );
        at.out().get()
    }
}

impl<T: Element> Machine<T> {
    #[inline(always)]
    fn execute(&mut self, code: Runnable, extent: Extent) -> Result<(), Halt> {
        let needs = code.needs();
        self.scratch.grow_to(needs.scratch);
        if self.totals.len() < needs.totals {
            self.totals.resize(needs.totals, 0.0);
        }
        let first = match extent {
            Extent::Newest => code.program.steps.len() - 1,
            _ => 0,
        };
        let frame = Frame {
            memory: self.memory.cells(),
            scratch: self.scratch.cells(),
            totals: Cell::from_mut(&mut self.totals[..]).as_slice_of_cells(),
            tally: Cell::from_mut(&mut self.tally),
            log: self.log.is_some().then(|| Cell::from_mut(&mut self.log)),
            workspace: Cell::from_mut(&mut self.workspace),
            runs: self.runs.saturating_add(1),
            compensates: self.compensates,
            is_guarded: extent == Extent::Guarded,
            holds_choices: extent == Extent::Held,
        };
        code.run_from(first, &frame)
    }
}

/// The interpreter, compiled in this crate for each format. Left generic, every crate that uses one
/// would compile all the kernels again, and at its own optimisation level.
pub trait Backend: Element {
    fn run(machine: &mut Machine<Self>, code: Runnable, extent: Extent) -> Result<(), Halt>;
}

macro_rules! backend {
    ($float:ty) => {
        impl Backend for $float {
            #[inline(never)]
            fn run(
                machine: &mut Machine<Self>,
                code: Runnable,
                extent: Extent,
            ) -> Result<(), Halt> {
                machine.execute(code, extent)
            }
        }
    };
}
backend!(f64);
backend!(f32);

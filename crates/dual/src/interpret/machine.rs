//! The memory that programs run in, and the loop over their steps.

use std::cell::Cell;

use super::executable::Action;
use super::lower::Workspace;
use super::memory::Memory;
use super::scalars::Bound;
use super::{Backend, Executable, Frame, Halt, loops, scalars};
use crate::ir::block::Instruction;
use crate::ir::{Kind, Program, Step, Write};
use crate::kernel::gemm::{Onto, multiply};
use crate::kernel::loops::{accumulate, copy_slice, fill};
use crate::kernel::{Cells, Element, custom, softmax};
use crate::math::{Error, Format};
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
    /// The ties met since the inputs were set.
    tally: Tally,
}

impl<T> Default for Machine<T> {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            scratch: Memory::default(),
            totals: Vec::new(),
            workspace: None,
            runs: 0,
            tally: Tally::default(),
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
            + self.workspace.as_ref().map_or(0, |it| it.numbers.bytes())
            + size_of_val(&self.totals[..])
    }

    /// How much more memory a run would take besides its slots.
    pub(crate) fn lack(&self, executable: &Executable) -> usize {
        size_of::<T>() * executable.scratch.saturating_sub(self.scratch.len())
            + size_of::<f64>() * executable.totals.saturating_sub(self.totals.len())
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
        self.write(program.inputs().start, x);
    }

    /// Loads a program with its inputs and data.
    pub(crate) fn start(&mut self, program: &Program, x: &[T], data: &[T]) {
        self.load(program);
        self.write(program.data().start, data);
        self.set_inputs(program, x);
    }

    #[inline]
    pub(crate) fn run(&mut self, executable: &Executable, extent: Extent) -> Result<(), Halt> {
        T::run(self, executable, extent)
    }

    /// Runs one instruction as it is recorded, and returns its result.
    #[inline(always)]
    pub(crate) fn step(&mut self, at: &Instruction) -> T {
        let (at, tally) = (
            Bound::new(self.memory.cells(), at),
            Cell::from_mut(&mut self.tally),
        );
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
    pub(super) fn execute(&mut self, executable: &Executable, extent: Extent) -> Result<(), Halt> {
        self.scratch.grow_to(executable.scratch);
        if self.totals.len() < executable.totals {
            self.totals.resize(executable.totals, 0.0);
        }
        let first = match extent {
            Extent::Newest => executable.actions.len() - 1,
            _ => 0,
        };
        let frame = Frame {
            memory: self.memory.cells(),
            scratch: self.scratch.cells(),
            totals: Cell::from_mut(&mut self.totals[..]).as_slice_of_cells(),
            tally: Cell::from_mut(&mut self.tally),
            workspace: Cell::from_mut(&mut self.workspace),
            runs: self.runs.saturating_add(1),
            is_guarded: extent == Extent::Guarded,
            holds_choices: extent == Extent::Held,
        };
        run_steps(&frame, executable, first)
    }
}

pub(super) fn load_constants<T: Format>(memory: Cells<T>, program: &Program) {
    let write = |start: usize, values: &[f64]| {
        (memory[start..].iter().zip(values)).for_each(|(slot, &it)| slot.set(T::narrowed(it)));
    };
    write(program.one as usize, &[1.0, -0.0]);
    for &(slot, value) in program.scalar_constants.iter() {
        memory[slot as usize].set(T::narrowed(value));
    }
    (program.array_constants.iter()).for_each(|(start, values)| write(*start, values));
}

#[inline(never)]
pub(super) fn run_body<T: Element>(frame: &Frame<T>, body: &Executable) -> Result<(), Halt> {
    run_steps(frame, body, 0)
}

#[inline(always)]
fn run_steps<T: Element>(
    frame: &Frame<T>,
    executable: &Executable,
    first: usize,
) -> Result<(), Halt> {
    let (steps, program) = (&executable.program.steps, &executable.program);
    let kernels = executable.blocks.get::<T>(program, frame.runs);
    for (index, (step, action)) in steps
        .iter()
        .zip(&executable.actions)
        .enumerate()
        .skip(first)
    {
        match (action, &step.kind) {
            (Action::Tiles(tiled), _) => tiled.run(frame, step, step.lanes())?,
            (_, Kind::Scalars(block)) if !kernels.is_empty() => match &kernels[index] {
                Some(kernel) => kernel.run(frame)?,
                None => scalars::run(frame, block)?,
            },
            (Action::Alone, Kind::Scalars(block)) => scalars::run(frame, block)?,
            (Action::Product(product), _) if product.run(frame, step) => {}
            (Action::Alone | Action::Product(_), _) => run_kernel(frame, step)?,
            (Action::WithPrevious, Kind::Scalars(block)) => {
                if let Kind::Scalars(previous) = &steps[index - 1].kind {
                    scalars::run_together(frame, [previous, block])?;
                }
            }
            (Action::Trips(ready), Kind::Loop(it)) => loops::run(frame, step, it, ready)?,
            #[cfg(feature = "linalg")]
            (Action::Search([residuals, jacobian]), _) => {
                super::root::run(frame, step, [residuals, jacobian])?
            }
            (Action::WithNext | Action::WithPrevious | Action::Trips(_), _) => {}
        }
    }
    Ok(())
}

#[inline(never)]
fn run_kernel<T: Element>(frame: &Frame<T>, step: &Step) -> Result<(), Error> {
    let memory = frame.memory;
    let input = |index: usize| &memory[step.inputs[index].view.span()];
    let output = |index: usize| &memory[step.outputs[index].view.span()];
    let is_added = step.outputs[0].write == Write::Add;
    match &step.kind {
        Kind::Matmul(shapes) => {
            let onto = match step.inputs.len() {
                3 => Onto::Row(input(2)),
                _ if is_added => Onto::Result,
                _ => Onto::Nothing,
            };
            let [a, b, out] = step.matrices(shapes);
            multiply((memory, out), (memory, a), (memory, b), onto);
        }
        Kind::RowMaximum => {
            softmax::row_maxima(input(0), output(0));
            if step.inputs.len() > 1 {
                softmax::mark_classes(input(1), output(1))?;
            }
        }
        Kind::Call(primitive, call) => {
            let entries = |index| {
                input(index)
                    .iter()
                    .map(|entry| T::widened(entry.get()))
                    .collect()
            };
            let receive = |slot: usize, result| match is_added {
                true => accumulate(&memory[slot], T::narrowed(result)),
                false => memory[slot].set(T::narrowed(result)),
            };
            let operands = (0..step.inputs.len()).map(entries);
            custom::call(
                primitive,
                *call,
                operands,
                step.outputs[0].view.span(),
                receive,
            )?;
        }
        #[cfg(feature = "linalg")]
        Kind::Linalg(it) => crate::kernel::linalg::run(memory, step, it),
        Kind::Zero => (0..step.outputs.len()).for_each(|index| fill(output(index), T::zero())),
        _ => unreachable!("the rest are interpreted"),
    }
    Ok(())
}

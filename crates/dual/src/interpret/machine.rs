//! The memory that programs run in, and the loop over their steps.

use std::cell::Cell;

use super::executable::Action;
use super::memory::Memory;
use super::scalars::Bound;
use super::{Backend, Executable, Frame, Halt, scalars, tiles};
use crate::ir::stretch::Instruction;
use crate::ir::{Kind, Program, Step, Write};
use crate::kernel::gemm::{Onto, multiply};
use crate::kernel::loops::{accumulate, fill};
use crate::kernel::{Element, custom, peaks};
use crate::math::Error;
use crate::op::Tally;

#[derive(Debug)]
pub struct Machine<T> {
    /// A number for each slot.
    pub(crate) memory: Memory<T>,
    scratch: Memory<T>,
    totals: Vec<f64>,
    /// The ties met since the inputs were set.
    tally: Tally,
}

impl<T> Default for Machine<T> {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            scratch: Memory::default(),
            totals: Vec::new(),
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
    /// The last, which was just recorded.
    Newest,
}

impl<T: Backend> Machine<T> {
    pub(crate) fn bytes(&self) -> usize {
        self.memory.bytes() + self.scratch.bytes()
    }

    #[inline]
    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }

    #[inline]
    pub(crate) fn write(&mut self, start: usize, values: &[T]) {
        self.memory[start..][..values.len()].copy_from_slice(values);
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
        self.write_constants(program.one as usize, &[1.0, -0.0]);
        let memory = &mut self.memory[..];
        for &(slot, value) in program.scalar_constants.iter() {
            memory[slot as usize] = T::narrowed(value);
        }
        for (start, values) in &program.array_constants {
            self.write_constants(*start, values);
        }
    }

    #[inline]
    pub(crate) fn set_inputs(&mut self, x: &[T]) {
        self.tally = Tally::default();
        self.write(0, x);
    }

    /// Loads a program with its inputs and data.
    pub(crate) fn start(&mut self, program: &Program, x: &[T], data: &[T]) {
        self.load(program);
        self.write(program.data().start, data);
        self.set_inputs(x);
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
        let _ = at.evaluate(|result| {
            at.tally(tally, result);
            Ok(())
        });
        at.out().get()
    }
}

impl<T: Element> Machine<T> {
    #[inline]
    fn frame(&mut self, is_guarded: bool) -> Frame<'_, T> {
        Frame {
            memory: self.memory.cells(),
            scratch: self.scratch.cells(),
            totals: Cell::from_mut(&mut self.totals[..]).as_slice_of_cells(),
            tally: Cell::from_mut(&mut self.tally),
            is_guarded,
        }
    }

    #[inline(always)]
    pub(super) fn execute(&mut self, executable: &Executable, extent: Extent) -> Result<(), Halt> {
        self.scratch.grow_to(executable.scratch);
        if self.totals.len() < executable.widest {
            self.totals.resize(executable.widest, 0.0);
        }
        let (frame, steps) = (
            self.frame(extent == Extent::Guarded),
            &executable.program.steps,
        );
        let first = if extent == Extent::Newest {
            steps.len() - 1
        } else {
            0
        };
        for (index, (step, action)) in steps
            .iter()
            .zip(&executable.actions)
            .enumerate()
            .skip(first)
        {
            match (action, &step.kind) {
                (Action::Tiles(passes), _) => tiles::run(&frame, step, passes)?,
                (Action::Alone, Kind::Scalars(stretch)) => scalars::run(&frame, stretch)?,
                (Action::Alone, _) => run_kernel(&frame, step)?,
                (Action::WithPrevious, Kind::Scalars(stretch)) => {
                    if let Kind::Scalars(previous) = &steps[index - 1].kind {
                        scalars::run_together(&frame, [previous, stretch])?;
                    }
                }
                (Action::WithNext | Action::WithPrevious, _) => {}
            }
        }
        Ok(())
    }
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
        Kind::Peaks => {
            peaks::row_maxima(input(0), output(0));
            if step.inputs.len() > 1 {
                peaks::mark_classes(input(1), output(1))?;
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
        Kind::Zero => (0..step.outputs.len()).for_each(|index| fill(output(index), T::zero())),
        Kind::Scalars(_) | Kind::Map(_) => unreachable!("these are interpreted"),
    }
    Ok(())
}

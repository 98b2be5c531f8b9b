//! Programs with memory of their own, for those who look at a loop one trip at a time.

use super::executable::Executable;
use super::frame::Halt;
use super::loops::chosen_body;
use super::machine::{Backend, Extent, Machine};
use crate::ir::loops::{Loop, Offsets, Role};
use crate::ir::{Program, Recording, Step};
use crate::list::CollectVec;
use crate::math::Error;

pub(crate) struct Routine<T, P = Program> {
    executable: Executable<P>,
    machine: Machine<T>,
}

impl<T: Backend, P: AsRef<Program>> Routine<T, P> {
    pub fn new(executable: Executable<P>) -> Self {
        let mut machine = Machine::default();
        machine.load(executable.program.as_ref());
        Self {
            executable,
            machine,
        }
    }

    pub fn program(&self) -> &P {
        &self.executable.program
    }

    pub fn values(&self) -> &[T] {
        &self.machine.memory
    }

    pub fn set(&mut self, argument: usize, entries: impl IntoIterator<Item = T>) {
        let slots =
            &mut self.machine.memory[self.executable.program.as_ref().arguments[argument].clone()];
        for (slot, entry) in slots.iter_mut().zip(entries) {
            *slot = entry;
        }
    }

    pub fn run(&mut self, extent: Extent) -> Result<(), Halt> {
        self.machine.runs += 1;
        self.machine.run(&self.executable, extent)
    }

    pub fn result(&self, index: usize) -> impl Iterator<Item = T> {
        (self.program().as_ref().results[index].slots()).map(|slot| self.machine.memory[slot])
    }
}

/// A loop that has run, with its bodies as they were recorded, so that all their values show.
pub(crate) struct LoopReplay<'a, T> {
    pub step: &'a Step,
    pub it: &'a Loop,
    values: &'a [T],
    offsets: Vec<Offsets>,
    routines: Vec<Option<Routine<T, Recording>>>,
}

/// A number for each entry of a loop's state, by the index of its input. Other inputs have none.
pub(crate) type LoopState<N> = Vec<Vec<N>>;

/// A trip that has just run again.
pub(crate) struct Trip<'a, T> {
    pub body: usize,
    pub routine: &'a Routine<T, Recording>,
    row: usize,
    trips: &'a LoopReplay<'a, T>,
}

impl<'a, T: Backend> LoopReplay<'a, T> {
    pub fn new(step: &'a Step, it: &'a Loop, values: &'a [T]) -> Self {
        Self {
            offsets: it.offsets(),
            routines: it.bodies.programs.iter().map(|_| None).collect_vec(),
            step,
            it,
            values,
        }
    }

    /// The state, with `entry` of each slot of its inputs.
    pub fn state<N>(&self, entry: impl Fn(usize, usize) -> N) -> LoopState<N> {
        let of_input = |(index, role): (usize, &Role)| {
            let slots = self.step.inputs[index]
                .view
                .span()
                .filter(|_| role.is_state());
            slots.map(|slot| entry(index, slot)).collect_vec()
        };
        self.it
            .inputs
            .iter()
            .enumerate()
            .map(of_input)
            .collect_vec()
    }

    pub fn first_state(&self) -> LoopState<T> {
        self.state(|_, slot| self.values[slot])
    }

    /// Runs a trip from the state before it, which becomes the state after.
    pub fn run(&mut self, trip: usize, state: &mut LoopState<T>) -> Result<Trip<'_, T>, Error> {
        let step = self.step;
        let it = self.it;
        let row = self.it.row(trip);
        let choices = if it.chooses {
            step.outputs.get(it.outputs.len()).map(|it| &it.view)
        } else {
            step.inputs.get(it.inputs.len()).map(|it| &it.view)
        };
        let choice = choices.map_or(T::zero(), |view| self.values[view.start + row]);
        let body = chosen_body(choice, self.routines.len());
        let program = &it.bodies.programs[body];
        let is_new = self.routines[body].is_none();
        let routine = (self.routines[body])
            .get_or_insert_with(|| Routine::new(Executable::new(program.clone())));
        for (index, role) in it.inputs.iter().enumerate() {
            let width = program.arguments[index].len();
            let first = role.start(row, width, self.offsets[body].inputs[index]);
            match role {
                Role::State => routine.set(index, state[index].iter().copied()),
                Role::Table(values, _) => {
                    routine.set(index, values[first..].iter().map(|&it| T::narrowed(it)));
                }
                Role::Shared if !is_new => {}
                Role::Shared | Role::Rows => {
                    let entries = &self.values[step.inputs[index].view.start + first..];
                    routine.set(index, entries.iter().copied());
                }
            }
        }
        routine.run(Extent::Trusted).map_err(Halt::into_error)?;
        for (input, output) in it.states() {
            for (to, it) in state[input].iter_mut().zip(routine.result(output)) {
                *to = it;
            }
        }
        Ok(Trip {
            routine: self.routines[body].as_ref().expect("it has just run"),
            trips: self,
            body,
            row,
        })
    }
}

impl<T: Backend> Trip<'_, T> {
    /// The slots outside the loop that an argument came from.
    pub fn input(&self, index: usize) -> std::ops::RangeFrom<usize> {
        let trips = self.trips;
        let width = self.routine.program().arguments[index].len();
        let offset = trips.offsets[self.body].inputs[index];
        trips.step.inputs[index].view.start
            + trips.it.inputs[index].start(self.row, width, offset)..
    }

    /// The slots outside the loop that a result went to.
    pub fn output(&self, index: usize) -> std::ops::RangeFrom<usize> {
        let trips = self.trips;
        let width = self.routine.program().results[index].lanes;
        let offset = trips.offsets[self.body].outputs[index];
        trips.step.outputs[index].view.start
            + trips.it.outputs[index].start(self.row, width, offset)..
    }
}

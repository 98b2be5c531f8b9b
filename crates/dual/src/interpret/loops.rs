//! Running the bodies of a loop, each in a part of the scratch memory.

use std::cell::Cell;

use super::machine::{load_constants, run_body};
use super::{Executable, Frame, Halt};
use crate::ir::loops::{Loop, Offsets, Role};
use crate::ir::{LINE, Program, Slot, Step, View};
use crate::kernel::{Cells, Element};
use crate::math::Format;
use crate::op::Tally;

/// The bodies of a loop, planned.
#[derive(Debug)]
pub(super) struct Ready {
    bodies: Vec<Body>,
    /// The scratch that holds the slots of all of them.
    slots: usize,
    /// What the loop needs of a machine, its bodies' needs included.
    pub scratch: usize,
    pub totals: usize,
    /// The totals of its own shared outputs, which come first.
    own_totals: usize,
}

#[derive(Debug)]
struct Body {
    executable: Executable,
    start: usize,
    results: Vec<Vec<Slot>>,
    offsets: Offsets,
}

impl Ready {
    pub fn new(it: &Loop) -> Self {
        let mut slots = 0;
        let plan = |(program, offsets): (&Program, Offsets)| {
            let (executable, start) = (Executable::planned(program), slots);
            slots += executable.program.slots.next_multiple_of(LINE);
            let list = |view: &View| view.slots().map(|slot| slot as Slot).collect();
            Body {
                results: executable.program.results.iter().map(list).collect(),
                executable,
                start,
                offsets,
            }
        };
        let programs = it.bodies.programs.iter();
        let bodies: Vec<Body> = programs.zip(it.offsets()).map(plan).collect();
        let most = |need: fn(&Executable) -> usize| {
            let needs = bodies.iter().map(|body| need(&body.executable));
            needs.max().unwrap_or(0)
        };
        let lengths = it.output_lengths().into_iter().zip(&it.outputs);
        let shared = lengths.filter(|(_, role)| matches!(role, Role::Shared));
        let own_totals = shared.map(|(len, _)| len).sum();
        Self {
            scratch: slots + most(|it| it.scratch),
            totals: own_totals + most(|it| it.totals),
            own_totals,
            slots,
            bodies,
        }
    }

    #[inline(always)]
    fn memory<'a, T>(&self, frame: &Frame<'a, T>, body: usize) -> Cells<'a, T> {
        let body = &self.bodies[body];
        &frame.scratch[body.start..][..body.executable.program.slots]
    }

    #[inline(always)]
    fn run_body<T: Element>(
        &self,
        frame: &Frame<T>,
        body: usize,
        is_guarded: bool,
    ) -> Result<(), Halt> {
        let inner = Frame {
            memory: self.memory(frame, body),
            scratch: &frame.scratch[self.slots..],
            totals: &frame.totals[self.own_totals..],
            tally: frame.tally,
            is_guarded,
            holds_choices: false,
        };
        run_body(&inner, &self.bodies[body].executable)
    }

    /// Runs the only body on these arguments, and passes on its first result.
    #[cfg(feature = "linalg")]
    pub fn call<T: Element>(
        &self,
        frame: &Frame<T>,
        arguments: &[Cells<T>],
        result: &mut [f64],
    ) -> Result<(), Halt> {
        let (memory, body) = (self.memory(frame, 0), &self.bodies[0]);
        load_constants(memory, &body.executable.program);
        for (span, argument) in body.executable.program.arguments.iter().zip(arguments) {
            copy(&memory[span.clone()], argument);
        }
        self.run_body(frame, 0, frame.is_guarded)?;
        for (entry, &slot) in result.iter_mut().zip(&body.results[0]) {
            *entry = T::widened(memory[slot as usize].get());
        }
        Ok(())
    }
}

#[inline(always)]
fn copy<T: Copy>(to: Cells<T>, from: Cells<T>) {
    (to.iter().zip(from)).for_each(|(to, from)| to.set(from.get()));
}

/// One run of a loop. Its state lives in the slots of its outputs.
struct Running<'a, T> {
    frame: &'a Frame<'a, T>,
    step: &'a Step,
    it: &'a Loop,
    ready: &'a Ready,
}

#[inline(never)]
pub(super) fn run<T: Element>(
    frame: &Frame<T>,
    step: &Step,
    it: &Loop,
    ready: &Ready,
) -> Result<(), Halt> {
    // A derivative meets the ties of the value again, and must not count them.
    let unheard = Cell::new(Tally::default());
    let frame = &Frame {
        tally: if it.chooses { frame.tally } else { &unheard },
        is_guarded: frame.is_guarded && it.chooses,
        ..*frame
    };
    let running = Running {
        frame,
        step,
        it,
        ready,
    };
    running.start();
    let choices = match it.chooses {
        true => step.outputs.get(it.outputs.len()).map(|it| &it.view),
        false => step.inputs.get(it.inputs.len()).map(|it| &it.view),
    };
    let choices = choices.map(|view| &frame.memory[view.span()]);
    for row in (0..it.trips).map(|trip| it.row(trip)) {
        let body = match choices {
            Some(choices) => running.choose(row, &choices[row])?,
            None => running.attempt(0, row, frame.is_guarded).map(|()| 0)?,
        };
        running.deliver(body, row);
    }
    running.finish();
    Ok(())
}

/// The body that a slot names. Before the first run it may hold anything.
pub(super) fn chosen_body<T: Format>(choice: T, bodies: usize) -> usize {
    (T::widened(choice) as usize).min(bodies - 1)
}

impl<T: Element> Running<'_, T> {
    #[inline(always)]
    fn input(&self, index: usize) -> Cells<'_, T> {
        &self.frame.memory[self.step.inputs[index].view.span()]
    }

    #[inline(always)]
    fn output(&self, index: usize) -> Cells<'_, T> {
        &self.frame.memory[self.step.outputs[index].view.span()]
    }

    /// Writes what is the same for all trips.
    fn start(&self) {
        for (number, body) in self.ready.bodies.iter().enumerate() {
            let (memory, program) = (
                self.ready.memory(self.frame, number),
                &body.executable.program,
            );
            load_constants(memory, program);
            for (index, span) in program.arguments.iter().enumerate() {
                if matches!(self.it.inputs[index], Role::Shared) {
                    let part = &self.input(index)[body.offsets.inputs[index]..];
                    copy(&memory[span.clone()], part);
                }
            }
        }
        (self.it.states()).for_each(|(input, out)| copy(self.output(out), self.input(input)));
        (self.frame.totals[..self.ready.own_totals].iter()).for_each(|total| total.set(-0.0));
    }

    /// Runs the body whose guards pass, starting with the one that the row took last time.
    #[inline(always)]
    fn choose(&self, row: usize, choice: &Cell<T>) -> Result<usize, Halt> {
        let (frame, count) = (self.frame, self.ready.bodies.len());
        let last = chosen_body(choice.get(), count);
        if self.it.chooses && !frame.holds_choices {
            let tally = frame.tally.get();
            for body in (last..count).chain(0..last) {
                match self.attempt(body, row, true) {
                    Err(Halt::Guard) => frame.tally.set(tally),
                    outcome => {
                        choice.set(T::narrowed(body as f64));
                        return outcome.map(|()| body);
                    }
                }
            }
            if frame.is_guarded {
                return Err(Halt::Guard);
            }
            choice.set(T::narrowed(last as f64));
        }
        self.attempt(last, row, false).map(|()| last)
    }

    #[inline(always)]
    fn attempt(&self, body: usize, row: usize, is_guarded: bool) -> Result<(), Halt> {
        let (memory, mut state) = (self.ready.memory(self.frame, body), 0);
        let arguments = &self.ready.bodies[body].executable.program.arguments;
        for (index, (span, role)) in arguments.iter().zip(&self.it.inputs).enumerate() {
            let (to, first) = (&memory[span.clone()], role.start(row, span.len(), 0));
            match role {
                Role::Shared => {}
                Role::Rows => copy(to, &self.input(index)[first..]),
                Role::Table(values, _) => (to.iter().zip(&values[first..]))
                    .for_each(|(to, &value)| to.set(T::narrowed(value))),
                Role::State => {
                    while !self.it.outputs[state].is_state() {
                        state += 1;
                    }
                    copy(to, self.output(state));
                    state += 1;
                }
            }
        }
        self.ready.run_body(self.frame, body, is_guarded)
    }

    #[inline(always)]
    fn deliver(&self, body: usize, row: usize) {
        let (memory, body) = (
            self.ready.memory(self.frame, body),
            &self.ready.bodies[body],
        );
        let mut totals = self.frame.totals;
        for (index, (slots, role)) in body.results.iter().zip(&self.it.outputs).enumerate() {
            let first = role.start(row, slots.len(), body.offsets.outputs[index]);
            let values = slots.iter().map(|&slot| memory[slot as usize].get());
            if matches!(role, Role::Shared) {
                // In `f64`, so that many trips lose nothing in `f32`.
                (totals[first..].iter().zip(values))
                    .for_each(|(total, value)| total.set(total.get() + T::widened(value)));
                totals = &totals[self.step.outputs[index].view.lanes..];
            } else {
                (self.output(index)[first..].iter().zip(values)).for_each(|(to, it)| to.set(it));
            }
        }
    }

    fn finish(&self) {
        let roles = self.it.outputs.iter().enumerate();
        let shared = roles.filter(|(_, role)| matches!(role, Role::Shared));
        let slots = shared.flat_map(|(index, _)| self.output(index));
        (slots.zip(self.frame.totals)).for_each(|(to, total)| to.set(T::narrowed(total.get())));
    }
}

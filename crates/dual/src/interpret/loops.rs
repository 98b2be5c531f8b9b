//! Running the bodies of a loop, each in a part of the scratch memory.

use std::cell::Cell;
use std::ops::Range;

use super::lower::{Lazy, WARM_RUNS, trips};
use super::machine::{load_constants, run_body};
use super::pass::TILE;
use super::rows::Columns;
use super::{Executable, Frame, Halt};
use crate::ir::loops::{Loop, Offsets, Role};
use crate::ir::{FEWEST_LANES, Kind, LINE, Program, Slot, Step, View, terms};
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element};
use crate::math::Format;
use crate::native::Kernel;
use crate::op::Tally;
use crate::optimize::flatten::can_flatten;

/// A body stays scalar, so that its loop can be one kernel, unless each map of its plan would take
/// the place of this many instructions.
const INSTRUCTIONS_A_MAP: usize = 64;
/// Compiling a loop takes about as long as interpreting this many trips.
const TRIPS_TO_PAY: usize = 512;

/// The bodies of a loop, planned.
#[derive(Debug)]
pub(super) struct Ready {
    bodies: Vec<Body>,
    shortcut: Shortcut,
    /// The scratch that holds the slots of all of them.
    slots: usize,
    /// What the loop needs of a machine, its bodies' needs included.
    pub scratch: usize,
    pub totals: usize,
    /// By output, where its totals start if it is shared, and then where all end. They come first.
    first_totals: Vec<usize>,
}

/// How to run many trips at once. Those that are in doubt still run one by one.
#[derive(Debug)]
enum Shortcut {
    None,
    Columns(Box<Columns>),
    Kernel(Lazy<Kernel>),
}

/// All that making a loop ready depends on, besides its bodies.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Form {
    is_long: bool,
    is_reversed: bool,
    chooses: bool,
    roles: Vec<std::mem::Discriminant<Role>>,
}

impl Form {
    pub fn of(it: &Loop) -> Self {
        let roles = it.inputs.iter().chain(&it.outputs);
        Self {
            is_long: it.trips >= FEWEST_LANES,
            is_reversed: it.is_reversed,
            chooses: it.chooses,
            roles: roles.map(std::mem::discriminant).collect(),
        }
    }
}

#[derive(Debug)]
struct Body {
    executable: Executable,
    start: usize,
    results: Vec<Vec<Slot>>,
    offsets: Offsets,
}

fn count_maps(executable: &Executable) -> usize {
    let steps = executable.program.steps.iter();
    steps
        .filter(|it| !matches!(it.kind, Kind::Scalars(_)))
        .count()
}

/// The ways to run each body, and all the trips.
fn plan(it: &Loop) -> (Vec<Executable>, Shortcut) {
    let programs = &it.bodies.programs;
    let mut plans: Vec<Executable> = programs.iter().map(Executable::planned).collect();
    if !Form::of(it).is_long || !can_flatten(it) {
        return (plans, Shortcut::None);
    }
    if it.states().next().is_none() {
        return (plans, Shortcut::Columns(Box::new(Columns::new(it))));
    }
    let needs_maps = |(program, plan): (&Program, &Executable)| {
        let [before, after] = [program, &plan.program].map(|it| terms::count(it).0);
        count_maps(plan) > 0 && before.saturating_sub(after) > INSTRUCTIONS_A_MAP * count_maps(plan)
    };
    if programs.iter().zip(&plans).any(needs_maps) {
        return (plans, Shortcut::None);
    }
    // A map rounds in its own way, and the kernel must give the bits of a single trip.
    for (program, plan) in programs.iter().zip(&mut plans) {
        if count_maps(plan) > 0 {
            *plan = Executable::new(program.clone());
        }
    }
    (plans, Shortcut::Kernel(Lazy::default()))
}

impl Ready {
    pub fn new(it: &Loop) -> Self {
        let ((plans, shortcut), mut slots) = (plan(it), 0);
        let place = |(executable, offsets): (Executable, Offsets)| {
            let start = slots;
            slots += executable.program.slots.next_multiple_of(LINE);
            let list = |view: &View| view.slots().map(|slot| slot as Slot).collect();
            Body {
                results: executable.program.results.iter().map(list).collect(),
                executable,
                start,
                offsets,
            }
        };
        let bodies: Vec<Body> = plans.into_iter().zip(it.offsets()).map(place).collect();
        let (mut scratch, mut totals) = match &shortcut {
            Shortcut::Columns(columns) => (columns.scratch(), columns.totals()),
            _ => (0, 0),
        };
        for Body { executable, .. } in &bodies {
            (scratch, totals) = (
                scratch.max(executable.scratch),
                totals.max(executable.totals),
            );
        }
        let mut first_totals = vec![0];
        for (len, role) in it.output_lengths().into_iter().zip(&it.outputs) {
            let own = if matches!(role, Role::Shared) { len } else { 0 };
            first_totals.push(first_totals[first_totals.len() - 1] + own);
        }
        Self {
            scratch: slots + scratch,
            totals: first_totals[it.outputs.len()] + totals,
            first_totals,
            shortcut,
            slots,
            bodies,
        }
    }

    #[inline(always)]
    fn own_totals(&self) -> usize {
        self.first_totals[self.first_totals.len() - 1]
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
        trips: usize,
    ) -> Result<(), Halt> {
        let inner = Frame {
            memory: self.memory(frame, body),
            scratch: &frame.scratch[self.slots..],
            totals: &frame.totals[self.own_totals()..],
            runs: frame.runs.saturating_mul(trips),
            is_guarded,
            holds_choices: false,
            ..*frame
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
        self.run_body(frame, 0, frame.is_guarded, 1)?;
        for (entry, &slot) in result.iter_mut().zip(&body.results[0]) {
            *entry = T::widened(memory[slot as usize].get());
        }
        Ok(())
    }
}

/// One run of a loop. Its state lives in the slots of its outputs.
pub(super) struct Running<'a, T> {
    pub frame: &'a Frame<'a, T>,
    step: &'a Step,
    pub it: &'a Loop,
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
    for first in (0..it.trips).step_by(TILE) {
        let trips = first..it.trips.min(first + TILE);
        let [one_end, other_end] = [trips.start, trips.end - 1].map(|trip| it.row(trip));
        if !running.take_shortcut(one_end.min(other_end)..one_end.max(other_end) + 1)? {
            running.one_by_one(trips)?;
        }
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
    pub fn input(&self, index: usize) -> Cells<'_, T> {
        &self.frame.memory[self.step.inputs[index].view.span()]
    }

    #[inline(always)]
    pub fn output(&self, index: usize) -> Cells<'_, T> {
        &self.frame.memory[self.step.outputs[index].view.span()]
    }

    pub fn choices(&self) -> Option<Cells<'_, T>> {
        let (step, it) = (self.step, self.it);
        let view = match it.chooses {
            true => &step.outputs.get(it.outputs.len())?.view,
            false => &step.inputs.get(it.inputs.len())?.view,
        };
        Some(&self.frame.memory[view.span()])
    }

    /// The sums so far of a shared output. They are in `f64`, so that many trips lose nothing in `f32`.
    #[inline(always)]
    pub fn totals(&self, index: usize) -> Cells<'_, f64> {
        &self.frame.totals[self.ready.first_totals[index]..self.ready.first_totals[index + 1]]
    }

    pub fn own_totals(&self) -> Cells<'_, f64> {
        &self.frame.totals[..self.ready.own_totals()]
    }

    /// The scratch that holds no body's slots.
    pub fn spare_scratch(&self) -> Cells<'_, T> {
        &self.frame.scratch[self.ready.slots..]
    }

    /// Runs the trips with these rows at once if it can, and says whether it did.
    fn take_shortcut(&self, rows: Range<usize>) -> Result<bool, Halt> {
        let (frame, it) = (self.frame, self.it);
        match &self.ready.shortcut {
            _ if frame.holds_choices && it.chooses && it.has_choices() => Ok(false),
            Shortcut::None => Ok(false),
            Shortcut::Columns(columns) => self.run_columns(columns, rows),
            Shortcut::Kernel(kernel) => {
                let is_due =
                    frame.runs >= WARM_RUNS || frame.runs.saturating_mul(it.trips) >= TRIPS_TO_PAY;
                let kernel = kernel.get::<T>(is_due, || trips::lower::<T>(it));
                Ok(kernel.is_some_and(|kernel| {
                    frame.with_workspace(|workspace| self.run_kernel(kernel, rows, workspace))
                }))
            }
        }
    }

    fn one_by_one(&self, trips: Range<usize>) -> Result<(), Halt> {
        let choices = self.choices();
        for row in trips.map(|trip| self.it.row(trip)) {
            let body = match choices {
                Some(choices) => self.choose(row, &choices[row])?,
                None => self.attempt(0, row, self.frame.is_guarded).map(|()| 0)?,
            };
            self.deliver(body, row);
        }
        Ok(())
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
        self.own_totals().iter().for_each(|total| total.set(-0.0));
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
        (self.ready).run_body(self.frame, body, is_guarded, self.it.trips)
    }

    #[inline(always)]
    fn deliver(&self, body: usize, row: usize) {
        let (memory, body) = (
            self.ready.memory(self.frame, body),
            &self.ready.bodies[body],
        );
        for (index, (slots, role)) in body.results.iter().zip(&self.it.outputs).enumerate() {
            let first = role.start(row, slots.len(), body.offsets.outputs[index]);
            let values = slots.iter().map(|&slot| memory[slot as usize].get());
            if matches!(role, Role::Shared) {
                (self.totals(index)[first..].iter().zip(values))
                    .for_each(|(total, value)| total.set(total.get() + T::widened(value)));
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

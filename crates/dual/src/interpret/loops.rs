//! Running the trips of a loop.

use std::cell::Cell;
use std::ops::Range;

use super::lower::{WARM_RUNS, trips};
use super::machine::load_constants;
use super::pass::TILE;
use super::ready::{CompiledLoop, Shortcut};
use super::{Frame, Halt};
use crate::ir::Step;
use crate::ir::loops::{Loop, Role};
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element};
use crate::math::Format;
use crate::op::Tally;

/// Compiling a loop takes about as long as interpreting this many trips.
const TRIPS_TO_PAY: usize = 512;

/// One run of a loop. Its state lives in the slots of its outputs.
pub(super) struct Running<'a, T> {
    pub frame: &'a Frame<'a, T>,
    pub step: &'a Step,
    pub it: &'a Loop,
    pub ready: &'a CompiledLoop,
}

#[inline(never)]
pub(super) fn run<T: Element>(
    frame: &Frame<T>,
    step: &Step,
    it: &Loop,
    ready: &CompiledLoop,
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
    let mut tiles = 0..it.trips.div_ceil(TILE);
    match &ready.shortcut {
        _ if frame.holds_choices && it.chooses && it.has_choices() => {
            tiles.try_for_each(|tile| running.one_by_one(tile))
        }
        Shortcut::Columns(columns) if columns.threads(it) > 1 => running.share_tiles(columns),
        _ => tiles.try_for_each(|tile| match running.take_shortcut(running.rows(tile)) {
            true => Ok(()),
            false => running.one_by_one(tile),
        }),
    }?;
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
    fn take_shortcut(&self, rows: Range<usize>) -> bool {
        let (frame, it) = (self.frame, self.it);
        match &self.ready.shortcut {
            Shortcut::None => false,
            Shortcut::Columns(columns) => {
                let sums = self.run_columns(columns, rows);
                sums.inspect(|sums| self.add_sums(columns, sums)).is_some()
            }
            Shortcut::Kernel(kernel) => {
                let is_due =
                    frame.runs >= WARM_RUNS || frame.runs.saturating_mul(it.trips) >= TRIPS_TO_PAY;
                let kernel = kernel.get::<T>(is_due, || trips::lower::<T>(it));
                kernel.is_some_and(|kernel| {
                    frame.with_workspace(|workspace| self.run_kernel(kernel, rows, workspace))
                })
            }
        }
    }

    fn trips(&self, tile: usize) -> Range<usize> {
        tile * TILE..self.it.trips.min((tile + 1) * TILE)
    }

    pub fn rows(&self, tile: usize) -> Range<usize> {
        let trips = self.trips(tile);
        let [one_end, other_end] = [trips.start, trips.end - 1].map(|trip| self.it.row(trip));
        one_end.min(other_end)..one_end.max(other_end) + 1
    }

    pub fn one_by_one(&self, tile: usize) -> Result<(), Halt> {
        let choices = self.choices();
        for row in self.trips(tile).map(|trip| self.it.row(trip)) {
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

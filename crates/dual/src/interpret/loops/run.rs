//! Running the trips of a loop.

use std::cell::Cell;
use std::ops::Range;

use super::compiled::{Batching, CompiledLoop, LoopBody};
use super::kernel;
use super::operands::LoopOperands;
use super::parallel::LoopParts;
use super::rows::Columns;
use crate::interpret::frame::{Frame, Halt};
use crate::interpret::lazy::WARM_RUNS;
use crate::interpret::map::TILE;
use crate::ir::Step;
use crate::ir::loops::{Loop, Role};
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element};
use crate::math::Format;
use crate::op::Tally;

/// Compiling a loop takes about as long as interpreting this many trips.
const TRIPS_TO_PAY: usize = 512;

/// One run of a loop.
struct RunningLoop<'a, T, B> {
    operands: LoopOperands<'a, T>,
    compiled: &'a CompiledLoop<B>,
}

#[inline(never)]
pub(in crate::interpret) fn run<T: Element, B: LoopBody>(
    frame: &Frame<T>,
    step: &Step,
    it: &Loop,
    compiled: &CompiledLoop<B>,
) -> Result<(), Halt> {
    // A derivative meets the ties of the value again, and must not count them.
    let unheard = Cell::new(Tally::default());
    let frame = &Frame {
        tally: if it.chooses { frame.tally } else { &unheard },
        log: frame.log.filter(|_| step.has_effects()),
        is_guarded: frame.is_guarded && it.chooses,
        ..*frame
    };
    let operands = LoopOperands {
        frame,
        step,
        it,
        first_totals: &compiled.first_totals,
        body_slots: compiled.slots,
    };
    let running = RunningLoop { operands, compiled };
    running.start();
    let mut tiles = 0..it.trips.div_ceil(TILE);
    match &compiled.batching {
        _ if frame.log.is_some() || (frame.holds_choices && it.chooses && it.has_choices()) => {
            tiles.try_for_each(|tile| running.one_by_one(tile))
        }
        // With no state the order is free, so the rows that fill no batch come last.
        Batching::Arrays => (running.operands.run_batches(compiled))
            .and_then(|done| running.each_of(done..it.trips, |row| row)),
        Batching::Columns(columns) if columns.threads(it) > 1 => running.share_tiles(columns),
        _ => tiles.try_for_each(|tile| {
            if running.run_tile(running.operands.rows(tile)) {
                Ok(())
            } else {
                running.one_by_one(tile)
            }
        }),
    }?;
    running.finish();
    Ok(())
}

/// The body that a slot names. Before the first run it may hold anything.
pub(in crate::interpret) fn chosen_body<T: Format>(choice: T, bodies: usize) -> usize {
    (T::widened(choice) as usize).min(bodies - 1)
}

/// Runs the first of `count` bodies whose guards pass, starting at `last`, and returns its number.
/// If none does and the run is trusted, it is `last`.
#[inline(always)]
pub(super) fn choose<T: Element>(
    frame: &Frame<T>,
    (mut last, count): (usize, usize),
    mut attempt: impl FnMut(&Frame<T>, usize, bool) -> Result<(), Halt>,
) -> Result<usize, Halt> {
    let tally = frame.tally.get();
    // A log must hear only of the body that is chosen.
    let trying = &Frame {
        log: None,
        ..*frame
    };
    let mut has_passed = false;
    for body in (last..count).chain(0..last) {
        match attempt(trying, body, true) {
            Err(Halt::Guard) => frame.tally.set(tally),
            outcome if frame.log.is_none() => return outcome.map(|()| body),
            _ => {
                (last, has_passed) = (body, true);
                break;
            }
        }
    }
    if frame.is_guarded && !has_passed {
        return Err(Halt::Guard);
    }
    attempt(frame, last, false).map(|()| last)
}

impl<T: Element, B: LoopBody> RunningLoop<'_, T, B> {
    /// Runs the trips with these rows at once if it can, and says whether it did.
    fn run_tile(&self, rows: Range<usize>) -> bool {
        let (frame, it) = (self.operands.frame, self.operands.it);
        match &self.compiled.batching {
            Batching::None | Batching::Arrays => false,
            Batching::Columns(columns) => {
                let sums = self.operands.run_columns(columns, rows);
                sums.inspect(|sums| self.operands.add_sums(columns, sums))
                    .is_some()
            }
            Batching::Kernel(kernel) => {
                let is_due =
                    frame.runs >= WARM_RUNS || frame.runs.saturating_mul(it.trips) >= TRIPS_TO_PAY;
                let kernel = kernel.get::<T>(is_due, || kernel::lower::<T>(it));
                kernel.is_some_and(|kernel| {
                    frame.with_workspace(|workspace| {
                        self.operands.run_kernel(kernel, rows, workspace)
                    })
                })
            }
        }
    }

    /// Runs a map's tiles on threads, and those in doubt one by one.
    fn share_tiles(&self, columns: &Columns) -> Result<(), Halt> {
        let it = self.operands.it;
        let parts = LoopParts {
            count: it.trips.div_ceil(TILE),
            sums: columns.singles,
            threads: columns.threads(it),
            needs: self.compiled.needs,
        };
        let attempt = |own: &LoopOperands<T>, tile: usize, _: bool, sums: Cells<T>| {
            let found = own.run_columns(columns, own.rows(tile));
            found.inspect(|found| copy(sums, found)).is_some()
        };
        self.operands
            .share(parts, &attempt, &|tile, sums| match sums {
                Some(sums) => {
                    self.operands.add_sums(columns, sums);
                    Ok(())
                }
                None => self.one_by_one(tile),
            })
    }

    fn one_by_one(&self, tile: usize) -> Result<(), Halt> {
        self.each_of(self.operands.trips(tile), |trip| self.operands.it.row(trip))
    }

    #[inline(always)]
    fn each_of(&self, trips: Range<usize>, row_of: impl Fn(usize) -> usize) -> Result<(), Halt> {
        let choices = self.operands.choices();
        for row in trips.map(row_of) {
            let body = match choices {
                Some(choices) => self.choose(row, &choices[row])?,
                None => self
                    .attempt(self.operands.frame, 0, row, self.operands.frame.is_guarded)
                    .map(|()| 0)?,
            };
            self.deliver(body, row);
        }
        Ok(())
    }

    /// Writes what is the same for all trips.
    fn start(&self) {
        let LoopOperands {
            frame, step, it, ..
        } = self.operands;
        for body in 0..self.compiled.bodies.len() {
            self.compiled.load(frame, step, it, body);
        }
        for (input, out) in self.operands.it.states() {
            copy(self.operands.output(out), self.operands.input(input));
        }
        for total in self.operands.own_totals().iter() {
            total.set(-0.0);
        }
    }

    /// Runs the body whose guards pass, starting with the one that the row took last time.
    #[inline(always)]
    fn choose(&self, row: usize, choice: &Cell<T>) -> Result<usize, Halt> {
        let frame = self.operands.frame;
        let count = self.compiled.bodies.len();
        let last = chosen_body(choice.get(), count);
        if !self.operands.it.chooses || frame.holds_choices {
            return self.attempt(frame, last, row, false).map(|()| last);
        }
        let body = choose(frame, (last, count), |frame, body, is_guarded| {
            self.attempt(frame, body, row, is_guarded)
        })?;
        choice.set(T::narrowed(body as f64));
        Ok(body)
    }

    #[inline(always)]
    fn attempt(
        &self,
        frame: &Frame<T>,
        body: usize,
        row: usize,
        is_guarded: bool,
    ) -> Result<(), Halt> {
        let memory = self.compiled.memory(self.operands.frame, body);
        let mut state = 0;
        let arguments = &self.compiled.bodies[body].code.program().arguments;
        for (index, (span, role)) in arguments.iter().zip(&self.operands.it.inputs).enumerate() {
            let to = &memory[span.clone()];
            let first = role.start(row, span.len(), 0);
            match role {
                Role::Shared => {}
                Role::Rows => copy(to, &self.operands.input(index)[first..]),
                Role::Table(values, _) => (to.iter().zip(&values[first..]))
                    .for_each(|(to, &value)| to.set(T::narrowed(value))),
                Role::State => {
                    while !self.operands.it.outputs[state].is_state() {
                        state += 1;
                    }
                    copy(to, self.operands.output(state));
                    state += 1;
                }
            }
        }
        (self.compiled).run_body(frame, body, is_guarded, self.operands.it.trips)
    }

    #[inline(always)]
    fn deliver(&self, body: usize, row: usize) {
        let memory = self.compiled.memory(self.operands.frame, body);
        let body = &self.compiled.bodies[body];
        for (index, (slots, role)) in body
            .results
            .iter()
            .zip(&self.operands.it.outputs)
            .enumerate()
        {
            let first = role.start(row, slots.len(), body.offsets.outputs[index]);
            let values = slots.iter().map(|&slot| memory[slot as usize].get());
            if matches!(role, Role::Shared) {
                for (total, value) in self.operands.totals(index)[first..].iter().zip(values) {
                    total.set(total.get() + T::widened(value));
                }
            } else {
                for (to, it) in self.operands.output(index)[first..].iter().zip(values) {
                    to.set(it);
                }
            }
        }
    }

    fn finish(&self) {
        let roles = self.operands.it.outputs.iter().enumerate();
        let shared = roles.filter(|(_, role)| matches!(role, Role::Shared));
        let slots = shared.flat_map(|(index, _)| self.operands.output(index));
        for (to, total) in slots.zip(self.operands.frame.totals) {
            to.set(T::narrowed(total.get()));
        }
    }
}

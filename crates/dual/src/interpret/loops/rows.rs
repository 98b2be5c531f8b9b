//! A loop with no state and an if-converted body, run as a map with a lane for each trip.

use std::ops::Range;

use super::operands::LoopOperands;
use crate::interpret::frame::{Frame, Needs};
use crate::interpret::map::{CompiledMap, MapSignature, TILE, stride};
use crate::interpret::threads::threads_for;
use crate::ir::loops::{Loop, Role};
use crate::ir::{Kind, LINE, Step, View, Write};
use crate::kernel::loops::{accumulate, every};
use crate::kernel::simd::prefetch;
use crate::kernel::{Cells, Element};
use crate::list::CollectVec;
use crate::optimize::if_convert::{IfConverted, TripPort, if_convert};

/// The map reads and writes a part of the scratch, where each entry of a row has a column.
#[derive(Debug)]
pub(super) struct Columns {
    converted: IfConverted,
    step: Step,
    compiled: CompiledMap,
    /// The first slots, which hold what is shared by the lanes or summed over them.
    pub singles: usize,
    slots: usize,
}

impl Columns {
    pub fn new(it: &Loop) -> Self {
        let converted = if_convert(it);
        let is_column = |roles: &[Role], port: &TripPort| match port.role(roles) {
            Some(role) => !matches!(role, Role::Shared),
            None => *port == TripPort::Choice,
        };
        let inputs = converted
            .inputs
            .iter()
            .map(|port| is_column(&it.inputs, port));
        let outputs = converted
            .outputs
            .iter()
            .map(|port| is_column(&it.outputs, port));
        let is_column: Vec<bool> = inputs.chain(outputs).collect_vec();
        let mut single = 0;
        let mut slots = is_column.len().next_multiple_of(LINE);
        let mut views = is_column.into_iter().map(|is_column| {
            if is_column {
                // A line apart, so that they do not all fall in the same sets of the cache.
                slots += TILE + LINE;
                View::dense(slots - TILE..slots)
            } else {
                single += 1;
                View::uniform(single - 1, TILE)
            }
        });
        let inputs = (views.by_ref().take(converted.inputs.len())).map(|view| view.read(false));
        let inputs = inputs.collect_vec();
        let outputs = views.map(|view| view.written(Write::Set)).collect_vec();
        let step = Step::new(Kind::Map(converted.body.clone()), inputs, outputs);
        let slots = slots + converted.prologue.room().next_multiple_of(LINE);
        Self {
            compiled: CompiledMap::new(&converted.body, &MapSignature::of(&step), true),
            converted,
            step,
            singles: single,
            slots,
        }
    }

    pub fn needs(&self) -> Needs {
        Needs {
            scratch: self.slots + self.compiled.tiles() * stride(TILE),
            totals: self.step.outputs.len(),
        }
    }

    /// Fetching or storing a column counts as a pass.
    pub fn threads(&self, it: &Loop) -> usize {
        let columns = self.step.views().count() - self.singles;
        let work = it.trips.saturating_mul(self.compiled.lane_work() + columns);
        threads_for(it.trips.div_ceil(TILE), work)
    }
}

impl<T: Element> LoopOperands<'_, T> {
    /// Runs the trips with these rows, which fit in a tile, and returns what [`Self::add_sums`] takes.
    /// If one is in doubt, it writes nothing.
    pub(super) fn run_columns(
        &self,
        columns: &Columns,
        rows: Range<usize>,
    ) -> Option<Cells<'_, T>> {
        let it = self.it;
        let first = &self.it.bodies.programs[0];
        let len = rows.len();
        let (memory, scratch) = self.spare_scratch().split_at(columns.slots);
        let own = |view: &View| &memory[view.start..][..view.extent.min(len)];
        let prologue = &columns.converted.prologue;
        let hoisted = self.run_prologue(prologue, &memory[columns.slots - prologue.room()..]);
        let choices = || &self.choices().expect("it has several paths")[rows.clone()];
        for (port, input) in columns.converted.inputs.iter().zip(&columns.step.inputs) {
            let column = own(&input.view);
            match *port {
                TripPort::Entry { operand, offset } => {
                    let role = &it.inputs[operand];
                    let width = first.arguments[operand].len();
                    let start = role.start(rows.start, width, 0) + offset;
                    // Each column sends for its share of the next tile, which arrives during this one's work.
                    let next = if it.is_reversed {
                        rows.start.checked_sub(TILE)
                    } else {
                        Some(rows.end)
                    };
                    let ahead = (next.filter(|_| width > 1 && !matches!(role, Role::Shared)))
                        .map_or(0..0, |row| {
                            let first = role.start(row, width, 0) + offset * TILE;
                            first..first + TILE
                        });
                    match role {
                        Role::Table(values, _) => {
                            prefetch(values.get(ahead).unwrap_or_default());
                            every(column, &values[start..], width, |to, &it| {
                                to.set(T::narrowed(it))
                            });
                        }
                        _ => {
                            let entries = self.input(operand);
                            prefetch(entries.get(ahead).unwrap_or_default());
                            every(column, &entries[start..], width, |to, it| to.set(it.get()));
                        }
                    }
                }
                TripPort::Choice => every(column, choices(), 1, |to, it| to.set(it.get())),
                TripPort::Hoisted(index) => column[0].set(hoisted[index].get()),
                _ => column[0].set(T::epsilon()),
            }
        }
        let inner = Frame {
            memory,
            scratch,
            totals: &self.frame.totals[self.own_totals().len()..],
            runs: self.frame.runs.saturating_mul(it.trips.div_ceil(TILE)),
            ..*self.frame
        };
        columns.compiled.run(&inner, &columns.step, len).ok()?;

        let outputs = columns.converted.outputs.iter().zip(&columns.step.outputs);
        let outputs = outputs.map(|(port, output)| (*port, own(&output.view)));
        if (outputs.clone())
            .any(|(port, doubt)| port == TripPort::Doubt && !doubt[0].get().is_zero())
        {
            return None;
        }
        for (port, column) in outputs {
            match port {
                TripPort::Entry { operand, offset }
                    if !matches!(it.outputs[operand], Role::Shared) =>
                {
                    let width = first.results[operand].lanes;
                    let entries = &self.output(operand)[rows.start * width + offset..];
                    every(column, entries, width, |it, to| to.set(it.get()));
                }
                TripPort::Choice => every(column, choices(), 1, |it, to| to.set(it.get())),
                _ => {}
            }
        }
        Some(&memory[..columns.singles])
    }

    pub(super) fn add_sums(&self, columns: &Columns, sums: Cells<T>) {
        for (port, output) in columns.converted.outputs.iter().zip(&columns.step.outputs) {
            if let TripPort::Entry { operand, offset } = *port
                && matches!(self.it.outputs[operand], Role::Shared)
            {
                let sum = T::widened(sums[output.view.start].get());
                accumulate(&self.totals(operand)[offset], sum);
            }
        }
    }
}

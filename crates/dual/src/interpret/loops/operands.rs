//! Where the operands of a running loop are.

use std::ops::Range;

use crate::interpret::frame::Frame;
use crate::interpret::map::TILE;
use crate::ir::Step;
use crate::ir::body::Node;
use crate::ir::loops::Loop;
use crate::kernel::Cells;
use crate::list::MapEach;
use crate::math::Format;
use crate::optimize::if_convert::{Prologue, TripPort};

/// The memory of one run of a loop. The state lives in the slots of the loop's outputs.
pub(super) struct LoopOperands<'a, T> {
    pub frame: &'a Frame<'a, T>,
    pub step: &'a Step,
    pub it: &'a Loop,
    /// Where each shared output's totals start in the frame, and then where they all end.
    pub first_totals: &'a [usize],
    /// How much of the frame's scratch holds the slots of the loop's bodies.
    pub body_slots: usize,
}

impl<T> LoopOperands<'_, T> {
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
        let view = if it.chooses {
            &step.outputs.get(it.outputs.len())?.view
        } else {
            &step.inputs.get(it.inputs.len())?.view
        };
        Some(&self.frame.memory[view.span()])
    }

    /// The sums so far of a shared output. They are in `f64`, so that many trips lose nothing in `f32`.
    #[inline(always)]
    pub fn totals(&self, index: usize) -> Cells<'_, f64> {
        &self.frame.totals[self.first_totals[index]..self.first_totals[index + 1]]
    }

    pub fn own_totals(&self) -> Cells<'_, f64> {
        &self.frame.totals[..self.first_totals[self.first_totals.len() - 1]]
    }

    /// The scratch that holds no body's slots.
    pub fn spare_scratch(&self) -> Cells<'_, T> {
        &self.frame.scratch[self.body_slots..]
    }

    /// Computes what the trips share. `nodes` must have [room](Prologue::room) for it.
    pub fn run_prologue<'n>(
        &self,
        Prologue { body, inputs }: &Prologue,
        nodes: Cells<'n, T>,
    ) -> Cells<'n, T>
    where
        T: Format,
    {
        for (node, value) in body.nodes.iter().zip(nodes) {
            value.set(match *node {
                Node::Literal(bits) => T::narrowed(f64::from_bits(bits)),
                Node::Apply(formula, ids) => {
                    formula.look_up(ids.map_each(|id| nodes[id as usize].get()))
                }
                Node::Input(index) => match inputs[index] {
                    TripPort::Entry { operand, offset } => self.input(operand)[offset].get(),
                    _ => T::epsilon(),
                },
            });
        }
        let outputs = &nodes[body.nodes.len()..][..body.outputs.len()];
        for (output, &id) in outputs.iter().zip(&body.outputs) {
            output.set(nodes[id as usize].get());
        }
        outputs
    }

    pub fn trips(&self, tile: usize) -> Range<usize> {
        tile * TILE..self.it.trips.min((tile + 1) * TILE)
    }

    pub fn rows(&self, tile: usize) -> Range<usize> {
        let trips = self.trips(tile);
        let [one_end, other_end] = [trips.start, trips.end - 1].map_each(|trip| self.it.row(trip));
        one_end.min(other_end)..one_end.max(other_end) + 1
    }
}

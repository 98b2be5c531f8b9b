//! One kernel for all the trips of a loop with an if-converted body.

use std::cell::Cell;
use std::ops::Range;

use super::operands::LoopOperands;
use crate::interpret::frame::Workspace;
use crate::ir::body::Node;
use crate::ir::loops::{Bodies, Loop, Role};
use crate::kernel::Element;
use crate::kernel::loops::copy;
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::math::Format;
use crate::native::{self, Access, Address, Form, Graph, Kernel, Span, Value};
use crate::optimize::for_kernel;
use crate::optimize::if_convert::{Prologue, TripPort, if_convert};

/// Its areas are the loop's inputs, its outputs, the choices, the doubt and what is hoisted. The state
/// is only in the outputs.
#[derive(Debug)]
pub(super) struct LoopKernel {
    kernel: Kernel,
    prologue: Prologue,
}

pub(super) fn lower<T: Format>(it: &Loop) -> Option<LoopKernel> {
    let converted = if_convert(&Loop {
        bodies: Bodies::new(
            it.bodies
                .programs
                .iter()
                .map(|body| for_kernel(it, body))
                .collect_vec(),
        ),
        ..it.clone()
    });
    let graph = Graph::<T>::new(Form::Scalar);
    let first = &it.bodies.programs[0];
    let rows = |width| Access::Rows {
        width,
        is_reversed: it.is_reversed,
    };
    for (role, span) in it.inputs.iter().zip(&first.arguments) {
        match role {
            Role::State | Role::Shared => graph.area(Access::Fixed, false),
            _ => graph.area(rows(span.len()), matches!(role, Role::Table(..))),
        };
    }
    for (role, view) in it.outputs.iter().zip(&first.results) {
        match role {
            Role::State | Role::Shared => graph.area(Access::Carried, !role.is_state()),
            _ => graph.area(rows(view.lanes), false),
        };
    }
    let [choice, doubt, hoisted] =
        [rows(1), Access::Fixed, Access::Fixed].map_each(|access| Address {
            area: graph.area(access, false),
            offset: 0,
        });
    let of_output = |index: usize, offset| Address {
        area: it.inputs.len() + index,
        offset,
    };

    let mut values: Vec<Value<T>> = Vec::with_capacity(converted.body.nodes.len());
    // Each is written as soon as it is known, but the state must first have been read.
    let is_state =
        |port| matches!(port, TripPort::Entry { operand, .. } if it.outputs[operand].is_state());
    let mut writes: Vec<_> = converted
        .body
        .outputs
        .iter()
        .zip(converted.outputs)
        .collect_vec();
    let turn = |&(&node, port): &_| {
        if is_state(port) {
            converted.body.nodes.len()
        } else {
            node as usize + 1
        }
    };
    sort_by_key(&mut writes, |write| turn(write) as u64);
    let mut writes = writes.into_iter().peekable();
    for node in &converted.body.nodes {
        values.push(match *node {
            Node::Literal(bits) => graph.constant(f64::from_bits(bits)),
            Node::Apply(formula, ids) => {
                native::evaluate(formula, ids.map_each(|id| values[id as usize]))
            }
            Node::Input(index) => match converted.inputs[index] {
                TripPort::Entry { operand, offset } => {
                    graph.load(match it.states().find(|state| state.0 == operand) {
                        Some((_, output)) => of_output(output, offset),
                        None => Address {
                            area: operand,
                            offset,
                        },
                    })
                }
                TripPort::Choice => graph.load(choice),
                TripPort::Hoisted(offset) => graph.load(Address { offset, ..hoisted }),
                _ => graph.constant(T::widened(T::epsilon())),
            },
        });
        while let Some((&node, port)) = writes.next_if(|write| turn(write) == values.len()) {
            let value = values[node as usize];
            match port {
                TripPort::Entry { operand, offset } => match it.outputs[operand] {
                    Role::Shared => graph.accumulate(of_output(operand, offset), value),
                    _ => graph.store(of_output(operand, offset), value),
                },
                TripPort::Choice => graph.store(choice, value),
                _ => graph.accumulate(doubt, value),
            }
        }
    }
    Some(LoopKernel {
        kernel: Kernel::compile(graph)?,
        prologue: converted.prologue,
    })
}

impl<T: Element> LoopOperands<'_, T> {
    /// Runs the trips with these rows, or undoes them and returns false if one was in doubt.
    pub(super) fn run_kernel(
        &self,
        LoopKernel { kernel, prologue }: &LoopKernel,
        rows: Range<usize>,
        workspace: &mut Workspace<T>,
    ) -> bool {
        let it = self.it;
        let first = &self.it.bodies.programs[0];
        let Workspace {
            numbers,
            totals,
            room,
            ..
        } = workspace;
        let choices = self.choices().map_or(&[][..], |all| &all[rows.clone()]);
        let spoiled = || (it.states().map(|(_, output)| self.output(output))).chain([choices]);
        let can_doubt = it.chooses && it.bodies.has_effects;
        let saved: usize = spoiled().filter(|_| can_doubt).map(<[_]>::len).sum();
        numbers.grow_to(saved + prologue.room());
        let (saved, spare) = numbers.cells().split_at(saved);
        let hoisted = self.run_prologue(prologue, spare);
        if can_doubt {
            for (to, it) in saved.iter().zip(spoiled().flatten()) {
                to.set(it.get());
            }
            totals.clear();
            totals.extend(self.own_totals().iter().map(Cell::get));
        }
        let doubt = [Cell::new(T::zero())];
        kernel.run(room, rows.len(), |area| {
            if let Some(role) = it.inputs.get(area) {
                let start = role.start(rows.start, first.arguments[area].len(), 0);
                return match role {
                    Role::Table(values, _) => Span::Table(&values[start..]),
                    _ => Span::Own(&self.input(area)[start..]),
                };
            }
            let index = area - it.inputs.len();
            match it.outputs.get(index) {
                Some(Role::Shared) => Span::Wide(self.totals(index)),
                Some(role) => {
                    let start = role.start(rows.start, first.results[index].lanes, 0);
                    Span::Own(&self.output(index)[start..])
                }
                None if index == it.outputs.len() => Span::Own(choices),
                None if index == it.outputs.len() + 1 => Span::Own(&doubt),
                None => Span::Own(hoisted),
            }
        });
        if doubt[0].get().is_zero() {
            return true;
        }
        for (to, it) in spoiled().flatten().zip(saved) {
            to.set(it.get());
        }
        copy(
            self.own_totals(),
            Cell::from_mut(&mut totals[..]).as_slice_of_cells(),
        );
        false
    }
}

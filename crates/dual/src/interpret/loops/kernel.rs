//! Kernels for the trips of a loop with an if-converted body: one, or one for each phase of its fission.

use std::cell::Cell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::operands::LoopOperands;
use crate::interpret::frame::Workspace;
use crate::interpret::memory::LINE_BYTES;
use crate::ir::body::{Node, NodeId};
use crate::ir::loops::{Bodies, Loop, Role};
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element};
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::math::Format;
use crate::native::{self, Access, Address, Form, Graph, Kernel, Room, Span, Value};
use crate::optimize::fission::{Fission, PHASES, is_in_vectors};
use crate::optimize::for_kernel;
use crate::optimize::if_convert::{IfConverted, Prologue, TripPort, if_convert};

/// The areas of each kernel are the loop's inputs, its outputs, the choices, the doubt, what is hoisted
/// and the columns. The state is only in the outputs.
#[derive(Debug)]
pub(super) struct LoopKernel {
    phases: Vec<(Form, Kernel)>,
    columns: usize,
    prologue: Prologue,
}

/// A column between phases is one cache line, so that all of them stay in the nearest cache.
fn column_len<T>() -> usize {
    LINE_BYTES / size_of::<T>()
}

pub(super) fn lower<T: Format>(it: &Loop) -> Option<LoopKernel> {
    let bodies = it.bodies.programs.iter().map(|body| for_kernel(it, body));
    let converted = if_convert(&Loop {
        bodies: Bodies::new(bodies.collect_vec()),
        ..it.clone()
    });
    let mut is_inline = FxHashMap::default();
    let fission = Fission::of(it, &converted, &mut |formula| {
        *(is_inline.entry(formula)).or_insert_with(|| native::is_inline(formula, Form::Scalar))
    });
    let mut phases = Vec::new();
    for phase in 0..PHASES {
        let form = if is_in_vectors(phase) {
            Form::Vector
        } else {
            Form::Scalar
        };
        let graph = Graph::<T>::new(form);
        PhaseWriter::new(&graph, form, it, (&converted, &fission), phase).write();
        if graph.has_stores() {
            phases.push((form, Kernel::compile(graph)?));
        }
    }
    Some(LoopKernel {
        phases,
        columns: fission.column_count,
        prologue: converted.prologue,
    })
}

struct PhaseWriter<'g, T> {
    graph: &'g Graph<T>,
    it: &'g Loop,
    converted: &'g IfConverted,
    fission: &'g Fission,
    phase: usize,
    /// The areas of the choices, the doubt, what is hoisted and the columns.
    last_areas: [usize; 4],
    values: Vec<Option<Value<'g, T>>>,
}

impl<'g, T: Format> PhaseWriter<'g, T> {
    fn new(
        graph: &'g Graph<T>,
        form: Form,
        it: &'g Loop,
        (converted, fission): (&'g IfConverted, &'g Fission),
        phase: usize,
    ) -> Self {
        let first = &it.bodies.programs[0];
        let rows = |width| Access::Rows {
            width,
            is_reversed: it.is_reversed && form == Form::Scalar,
        };
        // Vectors meet only what is shared, and the columns.
        let area = |access, is_wide| match form {
            Form::Scalar => graph.area(access, is_wide),
            Form::Vector => graph.area(Access::Fixed, false),
        };
        for (role, span) in it.inputs.iter().zip(&first.arguments) {
            match role {
                Role::State | Role::Shared => area(Access::Fixed, false),
                _ => area(rows(span.len()), matches!(role, Role::Table(..))),
            };
        }
        for (role, view) in it.outputs.iter().zip(&first.results) {
            match role {
                Role::State | Role::Shared => area(Access::Carried, !role.is_state()),
                _ => area(rows(view.lanes), false),
            };
        }
        let [choices, doubt, hoisted] =
            [rows(1), Access::Fixed, Access::Fixed].map_each(|access| area(access, false));
        Self {
            last_areas: [choices, doubt, hoisted, graph.area(rows(1), false)],
            values: vec![None; converted.body.nodes.len()],
            graph,
            it,
            converted,
            fission,
            phase,
        }
    }

    fn of_output(&self, index: usize, offset: usize) -> Address {
        let area = self.it.inputs.len() + index;
        Address { area, offset }
    }

    fn column(&self, id: NodeId) -> Option<Address> {
        Some(Address {
            area: self.last_areas[3],
            offset: self.fission.column(id)? * column_len::<T>(),
        })
    }

    fn input(&self, port: TripPort) -> Value<'g, T> {
        let [choices, _, hoisted, _] = self.last_areas;
        let (area, offset) = match port {
            TripPort::Entry { operand, offset } => {
                match self.it.states().find(|state| state.0 == operand) {
                    Some((_, output)) => return self.graph.load(self.of_output(output, offset)),
                    None => (operand, offset),
                }
            }
            TripPort::Choice => (choices, 0),
            TripPort::Hoisted(offset) => (hoisted, offset),
            _ => return self.graph.constant(T::widened(T::epsilon())),
        };
        self.graph.load(Address { area, offset })
    }

    fn value(&mut self, id: NodeId) -> Value<'g, T> {
        if let Some(value) = self.values[id as usize] {
            return value;
        }
        let value = match self.converted.body.nodes[id as usize] {
            _ if !self.fission.is_at_hand(id, self.phase) => {
                (self.graph).load(self.column(id).expect("another phase has left it"))
            }
            Node::Literal(bits) => self.graph.constant(f64::from_bits(bits)),
            Node::Input(index) => self.input(self.converted.inputs[index]),
            Node::Apply(formula, ids) => {
                native::evaluate(formula, ids.map_each(|id| self.value(id)))
            }
        };
        *self.values[id as usize].insert(value)
    }

    fn write(mut self) {
        let (graph, it, body) = (self.graph, self.it, &self.converted.body);
        let [choice, doubt, ..] = self.last_areas.map_each(|area| Address { area, offset: 0 });
        // Each is written as soon as it is known, but the state must first have been read.
        let turn = |&output: &usize| match self.converted.outputs[output].role(&it.outputs) {
            Some(Role::State) => body.nodes.len() as NodeId - 1,
            _ => body.outputs[output],
        };
        let own = (0..body.outputs.len()).filter(|&it| self.fission.outputs[it] == self.phase);
        let mut writes = own.map(|output| (turn(&output), output)).collect_vec();
        sort_by_key(&mut writes, |write| write.0.into());
        let mut writes = writes.into_iter().peekable();
        for id in 0..body.nodes.len() as NodeId {
            if self.fission.phase(id) == self.phase {
                let value = self.value(id);
                self.column(id)
                    .inspect(|&column| graph.store(column, value));
            }
            while let Some((_, output)) = writes.next_if(|write| write.0 == id) {
                let value = self.value(body.outputs[output]);
                match self.converted.outputs[output] {
                    TripPort::Entry { operand, offset } => match it.outputs[operand] {
                        Role::Shared => graph.accumulate(self.of_output(operand, offset), value),
                        _ => graph.store(self.of_output(operand, offset), value),
                    },
                    TripPort::Choice => graph.store(choice, value),
                    _ => graph.accumulate(doubt, value),
                }
            }
        }
    }
}

impl<T: Element> LoopOperands<'_, T> {
    /// Runs the trips with these rows, or undoes them and returns false if one was in doubt.
    pub(super) fn run_kernel(
        &self,
        kernel: &LoopKernel,
        rows: Range<usize>,
        workspace: &mut Workspace<T>,
    ) -> bool {
        let it = self.it;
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
        let columns = kernel.columns * column_len::<T>();
        numbers.grow_to(columns + saved + kernel.prologue.room());
        let (columns, rest) = numbers.cells().split_at(columns);
        let (saved, spare) = rest.split_at(saved);
        let hoisted = self.run_prologue(&kernel.prologue, spare);
        if can_doubt {
            for (to, it) in saved.iter().zip(spoiled().flatten()) {
                to.set(it.get());
            }
            totals.clear();
            totals.extend(self.own_totals().iter().map(Cell::get));
        }
        let doubt = [Cell::new(T::zero())];
        let len = if columns.is_empty() {
            rows.len()
        } else {
            column_len::<T>()
        };
        let batches = rows.len().div_ceil(len);
        for batch in 0..batches {
            let first = len
                * if it.is_reversed {
                    batches - 1 - batch
                } else {
                    batch
                };
            let own = rows.start + first..rows.end.min(rows.start + first + len);
            let last_areas = [
                choices.get(first..).unwrap_or_default(),
                &doubt,
                hoisted,
                columns,
            ];
            for phase in &kernel.phases {
                self.run_phase(phase, own.clone(), last_areas, room);
            }
        }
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

    #[inline(always)]
    fn run_phase(
        &self,
        (form, kernel): &(Form, Kernel),
        rows: Range<usize>,
        last_areas: [Cells<T>; 4],
        room: &mut Room,
    ) {
        let (it, first) = (self.it, &self.it.bodies.programs[0]);
        kernel.run(room, rows.len(), |area| {
            if let Some(role) = it.inputs.get(area) {
                let start = role.start(rows.start, first.arguments[area].len(), 0);
                return match role {
                    Role::Table(..) if *form == Form::Vector => Span::Own(&[]),
                    Role::Table(values, _) => Span::Table(&values[start..]),
                    _ => Span::Own(&self.input(area)[start..]),
                };
            }
            let index = area - it.inputs.len();
            match it.outputs.get(index) {
                None => Span::Own(last_areas[index - it.outputs.len()]),
                Some(_) if *form == Form::Vector => Span::Own(&[]),
                Some(Role::Shared) => Span::Wide(self.totals(index)),
                Some(role) => {
                    let start = role.start(rows.start, first.results[index].lanes, 0);
                    Span::Own(&self.output(index)[start..])
                }
            }
        });
    }
}

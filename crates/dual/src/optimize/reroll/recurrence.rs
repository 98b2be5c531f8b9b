//! Writing the part of a loop that must run trip by trip.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::FoundLoop;
use super::emit::{EmittedLoop, RerollEmitter, ResultSlots, value_of};
use super::listing::Source;
use super::partition::Phase;
use super::template::{Lagged, TripOperand};
use crate::ir::loops::{Bodies, Loop, Role};
use crate::ir::{Input, Kind, Pattern, Program, Recording, Slot, Step, View, Write};
use crate::list::CollectVec;
use crate::op::Op;

impl RerollEmitter<'_> {
    /// The input's numbers in consecutive slots of one array, copied there if need be.
    fn dense(&mut self, input: Input) -> Input {
        let span = input.view.span();
        let lanes = input.view.lanes;
        let array = (self.arrays).get(self.arrays.partition_point(|it| it.end <= span.start));
        if array.is_some_and(|array| array.start <= span.start && span.end <= array.end)
            && input.view.slots().eq(span.clone())
        {
            return View::dense(span).read(input.active);
        }
        debug_assert!(matches!(input.view.pattern, Pattern::Listed(_)));
        let copy = View::dense(self.array(lanes));
        let active = input.active;
        self.push(Step::operation(
            Op::Copy,
            vec![input],
            copy.clone().written(Write::Set),
        ));
        copy.read(active)
    }

    pub(super) fn recurrence(&mut self, trips: &mut EmittedLoop) {
        let FoundLoop {
            template,
            partition,
            ..
        } = trips.found;
        let state = partition.state();
        let newer = |it: &Lagged| it.newer();
        let is_active = |it: Lagged| template.body[it.position].0.active != 0;

        // Each operand from outside, in the order met, and whether any read of it is active.
        let mut outside = Vec::new();
        let mut activity = FxHashMap::default();
        let reads = partition.recurrence().flat_map(|position| {
            let (at, operands) = &template.body[position];
            (0..operands.len()).map(|side| (template.canonical(operands[side]), at.is_active(side)))
        });
        let passed_on = state
            .iter()
            .map(newer)
            .map(|it| (TripOperand::Inner(it), is_active(it)));
        for (operand, active) in reads.chain(passed_on) {
            if !matches!(operand, TripOperand::Inner(it) if partition.maker(it) == Some(Phase::Recurrence))
            {
                *activity.entry(operand).or_insert_with(|| {
                    outside.push(operand);
                    false
                }) |= active;
            }
        }
        let mut constants = Vec::new();
        let mut shared = [Vec::new(), Vec::new()];
        let mut rows = Vec::new();
        for operand in outside {
            match operand {
                TripOperand::Outer(number) if template.columns[number].is_uniform => {
                    let source = template.sources(self.listing, number).next();
                    let source = source.expect("there is a trip");
                    if template.columns[number].is_constant {
                        constants.push((operand, value_of(source)))
                    } else {
                        shared[usize::from(activity[&operand])].push((operand, source))
                    }
                }
                _ => rows.push(operand),
            }
        }

        // The loop's inputs, with the operand that each entry of an argument stands for.
        let first = state.iter().map(|&it| {
            (
                TripOperand::Inner(it),
                Source::Slot(template.before(self.listing, it)),
            )
        });
        let [passive, active] = shared;
        let lists = [
            (
                Role::State,
                first.collect_vec(),
                state.iter().any(|&it| is_active(it)),
            ),
            (Role::Shared, active, true),
            (Role::Shared, passive, false),
        ];
        let (mut roles_in, mut inputs, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (role, entries, active) in lists.into_iter().filter(|list| !list.1.is_empty()) {
            let (operands, sources): (Vec<TripOperand>, Vec<Source>) = entries.into_iter().unzip();
            let view = View::listing(sources.into_iter().map(|it| self.place(it)).collect_vec());
            inputs.push(self.dense(view.read(active)));
            roles_in.push(role);
            arguments.push(operands);
        }
        for operand in rows {
            let view = self.view(trips, operand);
            inputs.push(self.dense(view.read(activity[&operand])));
            roles_in.push(Role::Rows);
            arguments.push(vec![operand]);
        }

        let mut body = Program::taking(&arguments.iter().map(Vec::len).collect_vec());
        let mut slots: FxHashMap<TripOperand, Slot> = FxHashMap::default();
        for (operands, span) in arguments.into_iter().zip(&body.arguments) {
            slots.extend(operands.into_iter().zip(span.start as Slot..));
        }
        for (operand, value) in constants {
            let slot = body.allocate(1).start as Slot;
            Arc::make_mut(&mut body.scalar_constants).push((slot, value));
            slots.insert(operand, slot);
        }
        partition.push_trip(template, &mut body, &mut slots);

        let slot = |it: Lagged| slots[&TripOperand::Inner(it)];
        let last = self.array(state.len());
        body.results = vec![View::listing(
            state.iter().map(newer).map(slot).collect_vec(),
        )];
        let mut roles_out = vec![Role::State];
        let mut outputs = vec![View::dense(last.clone())];
        for &column in
            (trips.columns.iter()).filter(|&&it| partition.maker(it) == Some(Phase::Recurrence))
        {
            body.results.push(View::listing(vec![slot(column)]));
            roles_out.push(Role::Rows);
            outputs.push(trips.views[&TripOperand::Inner(column)].clone());
        }
        for (entry, start) in state.iter().zip(last).filter(|(entry, _)| entry.lag == 1) {
            if let place @ ResultSlots::Nowhere = &mut trips.places[entry.position] {
                *place = ResultSlots::Latest(start);
            }
        }
        let it = Loop {
            trips: template.trips,
            is_reversed: false,
            bodies: Bodies::new(vec![Recording::new(body, "reroll")]),
            inputs: roles_in,
            outputs: roles_out,
            chooses: true,
        };
        let outputs = outputs.into_iter().map(|view| view.written(Write::Set));
        self.push(Step::new(
            Kind::Loop(Arc::new(it)),
            inputs,
            outputs.collect_vec(),
        ));
    }
}

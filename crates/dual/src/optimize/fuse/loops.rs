//! Joining a loop that has no state with what follows it: the sum of its rows, or a second loop.

use std::ops::Range;
use std::sync::Arc;

use super::across::LONG;
use crate::ir::body::Body;
use crate::ir::extract::relocated;
use crate::ir::loops::{Bodies, Loop, Role};
use crate::ir::{Kind, Pattern, Program, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;
use crate::optimize::if_convert::can_if_convert;

/// The most sums that are tried for fusion, since each try looks at all the steps that follow.
const MOST_SUMS: usize = 16;

/// The loop of a step, if it runs as a map.
fn of_rows(step: &Step) -> Option<&Loop> {
    let Kind::Loop(it) = &step.kind else {
        return None;
    };
    (it.trips >= LONG && it.states().next().is_none() && can_if_convert(it)).then_some(it)
}

fn reads(step: &Step, span: &Range<usize>) -> bool {
    match &step.kind {
        Kind::Scalars(block) => (block.instructions().iter())
            .any(|at| at.operands.iter().any(|&it| span.contains(&(it as usize)))),
        _ => step.inputs.iter().any(|input| touches(&input.view, span)),
    }
}

fn touches(view: &View, span: &Range<usize>) -> bool {
    match view.pattern {
        Pattern::Listed(_) => view.slots().any(|slot| span.contains(&slot)),
        _ => !view.is_apart_from(&View::dense(span.clone())),
    }
}

/// The program with each loop adding up the rows that are needed only for their sum.
pub(crate) fn sum_in_loops(mut program: Program) -> Program {
    let is_sum = |step: &Step| {
        matches!(&step.kind, Kind::Map(body) if *body == Body::of(Op::Copy))
            && step.outputs[0].view.pattern == Pattern::Uniform
    };
    let pairs = program.steps.windows(2).enumerate();
    let pairs = pairs.filter(|(_, pair)| of_rows(&pair[0]).is_some() && is_sum(&pair[1]));
    let firsts: Vec<usize> = pairs.map(|(index, _)| index).take(MOST_SUMS).collect_vec();
    for first in firsts {
        let [step, sum, rest @ ..] = &program.steps[first..] else {
            unreachable!("it starts a pair");
        };
        let mut it = of_rows(step).expect("it was found").clone();
        let rows = &sum.inputs[0].view;
        let is_summed = |&index: &usize| {
            matches!(it.outputs[index], Role::Rows) && step.outputs[index].view == *rows
        };
        let is_read = rest.iter().any(|step| reads(step, &rows.span()))
            || (program.results.iter()).any(|view| touches(view, &rows.span()));
        let Some(index) = (0..it.outputs.len()).find(is_summed).filter(|_| !is_read) else {
            continue;
        };
        it.outputs[index] = Role::Shared;
        let parts = View::dense(program.allocate(it.output_lengths()[index]));
        let sum = &mut program.steps[first + 1];
        (sum.outputs[0].view.lanes, sum.inputs[0].view) = (parts.lanes, parts.clone());
        let step = &mut program.steps[first];
        (step.kind, step.outputs[index]) = (Kind::Loop(Arc::new(it)), parts.written(Write::Set));
    }
    program.verified("sum_in_loops")
}

/// Whether `later` takes the paths that `earlier` chose, and needs nothing else of it.
pub(super) fn can_follow(earlier: &Step, later: &Step) -> bool {
    let (Some(first), Some(second)) = (of_rows(earlier), of_rows(later)) else {
        return false;
    };
    let (operands, choices) = later.inputs.split_at(second.inputs.len());
    let chosen = earlier.outputs[first.outputs.len()..].iter();
    let is_apart = |view: &View| earlier.outputs.iter().all(|it| it.view.is_apart_from(view));
    (first.trips, first.chooses, second.chooses) == (second.trips, true, false)
        && !second.bodies.has_effects
        && chosen
            .map(|it| &it.view)
            .eq(choices.iter().map(|it| &it.view))
        && operands.iter().all(|input| is_apart(&input.view))
        && later.outputs.iter().all(|output| is_apart(&output.view))
}

/// One loop for two that [`can_follow`] each other. What both compute is merged when it is
/// if-converted.
pub(super) fn joined(earlier: &Step, later: &Step) -> Step {
    let [first, second] = [earlier, later].map_each(|step| of_rows(step).expect("it can follow"));
    let pairs = || first.bodies.programs.iter().zip(&second.bodies.programs);
    let is_twin = |old: usize, new: usize| {
        let is_same_role = match (&first.inputs[old], &second.inputs[new]) {
            (Role::Table(a, i), Role::Table(b, j)) => Arc::ptr_eq(a, b) && i == j,
            (Role::Rows, Role::Rows) | (Role::Shared, Role::Shared) => true,
            _ => false,
        };
        is_same_role
            && earlier.inputs[old].view == later.inputs[new].view
            && pairs().all(|(a, b)| a.arguments[old].len() == b.arguments[new].len())
    };
    let twins: Vec<Option<usize>> = (0..second.inputs.len())
        .map(|new| (0..first.inputs.len()).find(|&old| is_twin(old, new)))
        .collect_vec();
    let mut it = first.clone();
    let mut step = earlier.clone();
    for new in (0..twins.len()).filter(|&new| twins[new].is_none()) {
        it.inputs.push(second.inputs[new].clone());
        step.inputs.push(later.inputs[new].clone());
    }
    (step.outputs).splice(it.outputs.len()..it.outputs.len(), later.outputs.clone());
    it.outputs.extend_from_slice(&second.outputs);
    it.bodies = Bodies::new(pairs().map(|(a, b)| in_turn(a, b, &twins)).collect_vec());
    step.kind = Kind::Loop(Arc::new(it));
    step
}

/// One body after another. The second reads the first's arguments where it has `twins` among them.
fn in_turn(first: &Recording, second: &Recording, twins: &[Option<usize>]) -> Recording {
    let mut places: Vec<Slot> = (first.slots as Slot..).take(second.slots).collect_vec();
    places[second.one as usize..][..2].copy_from_slice(&[first.one, first.one + 1]);
    let mut both = first.to_program();
    both.slots += second.slots;
    for (span, twin) in second.arguments.iter().zip(twins) {
        match twin {
            Some(old) => (places[span.clone()].iter_mut())
                .zip(first.arguments[*old].clone())
                .for_each(|(place, slot)| *place = slot as Slot),
            None => (both.arguments).push(first.slots + span.start..first.slots + span.end),
        }
    }
    let moved = |slot: Slot| places[slot as usize];
    (both.steps).extend(second.steps.iter().filter_map(|it| relocated(it, moved)));
    let listed = |view: &View| View::listing(view.slots().map(|slot| places[slot]).collect_vec());
    both.results.extend(second.results.iter().map(listed));
    let scalars = second.scalar_constants.iter();
    Arc::make_mut(&mut both.scalar_constants).extend(scalars.map(|&(at, it)| (moved(at), it)));
    let arrays = second.array_constants.iter();
    (both.array_constants).extend(arrays.map(|(at, it)| (first.slots + at, it.clone())));
    Recording::new(both, "fuse_across")
}

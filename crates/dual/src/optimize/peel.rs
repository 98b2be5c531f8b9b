//! Taking the odd lanes off the ends of a map, so that the rest can be read in place.
//!
//! The boundary of a grid often has the operations of its inside, with operands from elsewhere. One
//! such lane makes a whole view scattered.

use std::ops::Range;

use crate::ir::{Kind, Pattern, Program, Slot, Step, View, Write};

/// Up to this many lanes at either end become a map each, if enough are left to pay for those.
const MOST_PEELED: usize = 3;
const FEWEST_LEFT: usize = 256;

pub(crate) fn peel(mut program: Program) -> Program {
    for step in std::mem::take(&mut program.steps) {
        let Some(inside) = inside(&step) else {
            program.steps.push(step);
            continue;
        };
        let odd = (0..inside.start).chain(inside.end..step.lanes());
        let parts = [inside].into_iter().chain(odd.map(|lane| lane..lane + 1));
        for (number, lanes) in parts.enumerate() {
            let mut part = step.clone();
            for output in part.outputs.iter_mut().filter(|_| number > 0) {
                if output.view.pattern != Pattern::Dense {
                    output.write = Write::Add;
                }
            }
            for view in part.views_mut() {
                *view = some_lanes(view, &lanes);
            }
            program.steps.push(part);
        }
    }
    program.verified("peel")
}

/// The lanes of a map in which more of its inputs would be dense, if only a few are not.
fn inside(step: &Step) -> Option<Range<usize>> {
    let is_plain = |view: &View| matches!(view.pattern, Pattern::Dense | Pattern::Uniform);
    if !matches!(step.kind, Kind::Map(_))
        || step.lanes() < FEWEST_LEFT + 2 * MOST_PEELED
        || !step.outputs.iter().all(|output| is_plain(&output.view))
    {
        return None;
    }
    let lanes = step.lanes();
    let insides = step.inputs.iter().filter_map(|input| {
        let Pattern::Runs(runs) = &input.view.pattern else {
            return None;
        };
        let run = runs
            .iter()
            .find(|run| run.len > lanes / 2 && run.step <= 1)?;
        // The run before may have taken the first of its lanes for its own second.
        let slot = |lane: usize| input.view.slot(lane);
        let has_more = run.lane > 0 && slot(run.lane - 1) + run.step == slot(run.lane);
        let own = run.lane - usize::from(has_more)..run.lane + run.len;
        (own.start <= MOST_PEELED && lanes - own.end <= MOST_PEELED).then_some(own)
    });
    insides.reduce(|all, own| all.start.max(own.start)..all.end.min(own.end))
}

fn some_lanes(view: &View, lanes: &Range<usize>) -> View {
    match view.pattern {
        Pattern::Dense => View::dense(view.start + lanes.start..view.start + lanes.end),
        Pattern::Uniform => View::uniform(view.start, lanes.len()),
        _ => View::of_slots(lanes.clone().map(|lane| view.slot(lane) as Slot).collect()),
    }
}

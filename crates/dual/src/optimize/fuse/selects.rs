//! Joining each side of a select to the map that chooses it. Only within one map can a condition keep
//! the NaN of a losing side out of the derivatives.

use super::{can_follow, joined};
use crate::ir::body::Node;
use crate::ir::{Kind, Step};
use crate::list::CollectVec;
use crate::op::Op;

/// How many steps before its select a side may begin. It also ends a chain of selects, which would
/// otherwise grow into one map.
const LONGEST_SIDE: usize = 128;

pub(super) fn join_sides(steps: Vec<Step>) -> Vec<Step> {
    let mut done: Vec<Step> = Vec::with_capacity(steps.len());
    for step in steps {
        let (end, is_select) = (done.len(), selects(&step));
        done.push(step);
        if !is_select {
            continue;
        }
        let mut first = end;
        for index in (end.saturating_sub(LONGEST_SIDE)..end).rev() {
            if can_join(&done[index], &done[index + 1..first], &done[first..]) {
                done[index..first].rotate_left(1);
                first -= 1;
            }
        }
        let side = done.drain(first..).collect_vec();
        done.push(joined(side));
    }
    done
}

fn selects(step: &Step) -> bool {
    let is_select = |node: &Node| matches!(node, Node::Apply(it, _) if *it == Op::Keep.into());
    matches!(&step.kind, Kind::Map(body) if step.is_active() && body.nodes.iter().any(is_select))
}

/// Whether a step feeds some maps lane by lane, and can wait for the steps `between`.
fn can_join(step: &Step, between: &[Step], maps: &[Step]) -> bool {
    let outputs = || step.outputs.iter().map(|output| &output.view);
    let mut inputs = maps.iter().flat_map(|map| &map.inputs);
    let can_pass = |other: &Step| {
        !(step.has_effects() && other.can_fail())
            && (other.views()).all(|view| outputs().all(|own| own.is_apart_from(view)))
    };
    inputs.any(|input| input.active && outputs().any(|own| *own == input.view))
        && step.outputs.len() <= LONGEST_SIDE
        && (maps.iter()).all(|map| map.in_model == step.in_model && can_follow(step, map))
        && between.iter().all(can_pass)
}

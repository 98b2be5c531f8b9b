//! Loop-invariant code motion: what is the same in every lane or trip is computed once.

use std::sync::Arc;

use super::cost::{self, DIVISION, LANES_AT_ONCE, STEP};
use crate::ir::body::{Body, Node, NodeId};
use crate::ir::{Input, Kind, Pattern, Program, Step, View, Write};
use crate::list::CollectVec;
use crate::op::Op;

/// A body in two parts.
#[derive(Debug)]
pub(crate) struct Hoisted {
    pub once: Body,
    /// The old input behind each of its own.
    pub inputs_once: Vec<usize>,
    pub rest: Body,
    pub inputs: Vec<InputOfRest>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum InputOfRest {
    Old(usize),
    /// An output of the part that runs once.
    Hoisted(usize),
}

/// Takes out each expression of `is_invariant` inputs that costs `least` or more. Nodes that are
/// `pinned` stay.
fn split(
    body: &Body,
    is_invariant: &dyn Fn(usize) -> bool,
    pinned: &[bool],
    least: usize,
) -> Option<Hoisted> {
    // Only an invariant node has a cost.
    let mut costs: Vec<Option<usize>> = Vec::with_capacity(body.nodes.len());
    let mut is_needed = vec![false; body.nodes.len()];
    for (node, &is_pinned) in body.nodes.iter().zip(pinned) {
        costs.push(match *node {
            Node::Input(index) => is_invariant(index).then_some(0),
            Node::Literal(_) => Some(0),
            Node::Apply(formula, ids) => {
                let own = (!is_pinned).then(|| cost::of_formula(formula));
                let add = |sum: Option<usize>, &id: &NodeId| {
                    Some(sum?.saturating_add(costs[id as usize]?))
                };
                let total = ids[..formula.arity()].iter().fold(own, add);
                for id in ids {
                    is_needed[id as usize] |= total.is_none();
                }
                total
            }
        });
    }
    for &id in &body.outputs {
        is_needed[id as usize] = true;
    }
    let is_hoisted = |id: NodeId| is_needed[id as usize] && costs[id as usize] >= Some(least);
    let hoisted = (0..body.nodes.len() as NodeId)
        .filter(|&id| is_hoisted(id))
        .collect_vec();
    if hoisted.is_empty() {
        return None;
    }
    let (once, sources_once) = Body::extract(&body.nodes, &hoisted, &[], &|_| false);
    let (rest, sources) = Body::extract(&body.nodes, &body.outputs, &body.checks, &is_hoisted);
    let old_input = |id: NodeId| match body.nodes[id as usize] {
        Node::Input(index) => index,
        _ => unreachable!("it is neither hoisted nor computed"),
    };
    let input = |id: NodeId| match hoisted.binary_search(&id) {
        Ok(index) => InputOfRest::Hoisted(index),
        Err(_) => InputOfRest::Old(old_input(id)),
    };
    Some(Hoisted {
        once,
        inputs_once: sources_once.into_iter().map(old_input).collect_vec(),
        rest,
        inputs: sources.into_iter().map(input).collect_vec(),
    })
}

/// Splits a body that has no checks, and will not be differentiated.
pub(super) fn from_trip(body: &Body, is_invariant: &dyn Fn(usize) -> bool) -> Option<Hoisted> {
    split(
        body,
        is_invariant,
        &vec![false; body.nodes.len()],
        2 * DIVISION,
    )
}

/// Checks stay where they are, and so do the sides of a select, whose gates work only within a map.
fn pinned(body: &Body) -> Vec<bool> {
    let mut pinned = vec![false; body.nodes.len()];
    for (id, node) in body.nodes.iter().enumerate().rev() {
        match *node {
            Node::Apply(_, ids) if pinned[id] => {
                ids.iter().for_each(|&it| pinned[it as usize] = true)
            }
            Node::Apply(formula, ids) if formula.op == Op::Keep => pinned[ids[0] as usize] = true,
            _ => {}
        }
    }
    for check in &body.checks {
        pinned[check.node as usize] = true;
    }
    pinned
}

/// Whether a derivative flows to each output of a body.
fn active_outputs(body: &Body, inputs: &[Input]) -> Vec<bool> {
    let mut active: Vec<bool> = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        active.push(match *node {
            Node::Input(index) => inputs[index].active,
            Node::Literal(_) => false,
            Node::Apply(formula, ids) => (0..formula.arity())
                .any(|side| formula.varies_with(side) && active[ids[side] as usize]),
        });
    }
    body.outputs
        .iter()
        .map(|&id| active[id as usize])
        .collect_vec()
}

/// The program with the invariants of each long map in a map of one lane before it.
pub(crate) fn hoist(mut program: Program) -> Program {
    for step in std::mem::take(&mut program.steps) {
        let is_uniform = |index: usize| step.inputs[index].view.pattern == Pattern::Uniform;
        let hoisted = match &step.kind {
            Kind::Map(body)
                if step.lanes() > LANES_AT_ONCE && (0..step.inputs.len()).any(is_uniform) =>
            {
                let least = (2 * STEP * LANES_AT_ONCE / step.lanes()).max(DIVISION);
                split(body, &is_uniform, &pinned(body), least)
            }
            _ => None,
        };
        let Some(Hoisted {
            once,
            inputs_once,
            rest,
            inputs,
        }) = hoisted
        else {
            program.steps.push(step);
            continue;
        };
        let single = |index: usize| {
            View::dense(step.inputs[index].view.span()).read(step.inputs[index].active)
        };
        let inputs_once = inputs_once.into_iter().map(single).collect_vec();
        let (active, slots) = (
            active_outputs(&once, &inputs_once),
            program.allocate(once.outputs.len()),
        );
        let input = |input: InputOfRest| match input {
            InputOfRest::Old(index) => step.inputs[index].clone(),
            InputOfRest::Hoisted(index) => {
                View::uniform(slots.start + index, step.lanes()).read(active[index])
            }
        };
        let inputs = inputs.into_iter().map(input).collect_vec();
        let outputs = slots.map(|slot| View::dense(slot..slot + 1).written(Write::Set));
        for (body, inputs, outputs) in [
            (once, inputs_once, outputs.collect_vec()),
            (rest, inputs, step.outputs),
        ] {
            program.steps.push(Step {
                in_model: step.in_model,
                ..Step::new(Kind::Map(Arc::new(body)), inputs, outputs)
            });
        }
    }
    program.verified("hoist")
}

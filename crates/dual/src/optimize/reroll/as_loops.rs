//! A rerolled program as a recording, with a loop for each map that has more than one primitive.
//!
//! Masks apply only to recordings. This one takes memory for each trip, where the closure's own would
//! take it for each operation.

use std::sync::Arc;

use crate::ir::block::BlockBuilder;
use crate::ir::body::{Body, Node};
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::loops::{Bodies, Loop, Role};
use crate::ir::{Input, Kind, Pattern, Program, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;

/// It has no guards, so it serves only a point where the rerolled program has passed its own.
pub(crate) fn as_loops(rerolled: &Program) -> Recording {
    let mut program = rerolled.without_steps();
    for step in &rerolled.steps {
        let first = program.steps.len();
        match &step.kind {
            Kind::Map(body) if !is_primitive(body) => push_loop(step, body, &mut program),
            _ => program.steps.push(step.clone()),
        }
        for new in &mut program.steps[first..] {
            new.in_model = step.in_model;
        }
    }
    Recording::new(program, "as_loops")
}

fn is_primitive(body: &Arc<Body>) -> bool {
    (body.last_formula()).is_some_and(|it| it.arity() <= 2 && *body == Body::of(it.op))
}

/// A slot that every lane reads or adds to is shared, and any other operand has a row for each.
fn operand_of(view: &View) -> (Role, View) {
    match view.pattern {
        Pattern::Uniform => (Role::Shared, View::dense(view.span())),
        _ => (Role::Rows, view.clone()),
    }
}

fn push_loop(step: &Step, body: &Body, program: &mut Program) {
    if step.outputs.is_empty() {
        return;
    }
    let mut dense = |input: &Input| {
        let (role, mut view) = operand_of(&input.view);
        if view.pattern != Pattern::Dense {
            view = View::dense(program.allocate(view.lanes));
            let gathered = view.clone().written(Write::Set);
            (program.steps).push(Step::operation(Op::Copy, vec![input.clone()], gathered));
        }
        (role, view.read(input.active))
    };
    let (input_roles, inputs) = step.inputs.iter().map(&mut dense).unzip();
    let outputs = step.outputs.iter().map(|it| operand_of(&it.view));
    let (output_roles, outputs) = outputs.map(|it| (it.0, it.1.written(Write::Set))).unzip();
    let it = Loop {
        trips: step.lanes(),
        is_reversed: false,
        bodies: Bodies::new(vec![one_lane(step, body)]),
        inputs: input_roles,
        outputs: output_roles,
        chooses: false,
    };
    (program.steps).push(Step::new(Kind::Loop(Arc::new(it)), inputs, outputs));
}

fn one_lane(step: &Step, body: &Body) -> Recording {
    let mut program = Program::taking(&vec![1; step.inputs.len()]);
    let mut block = BlockBuilder::default();
    let mut nodes: Vec<Operand> = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        let mut new_slot = || program.allocate(1).start as Slot;
        nodes.push(match *node {
            Node::Input(index) => (index as Slot, step.inputs[index].active),
            Node::Literal(bits) => {
                let slot = new_slot();
                Arc::make_mut(&mut program.scalar_constants).push((slot, f64::from_bits(bits)));
                (slot, false)
            }
            Node::Apply(formula, ids) => {
                let at =
                    Instruction::new(formula, new_slot(), ids.map_each(|id| nodes[id as usize]));
                block.push(at);
                (at.out, at.active != 0)
            }
        });
    }
    program.steps.extend(block.finish());
    let result = |&id: &u32| View::listing(vec![nodes[id as usize].0]);
    program.results = body.outputs.iter().map(result).collect_vec();
    Recording::new(program, "as_loops")
}

//! Dropping from a recording whatever its results do not need, guards included.

use crate::ir::block::BlockBuilder;
use crate::ir::{Kind, Recording, View};

pub(super) fn pruned(recording: Recording) -> Recording {
    let mut program = recording.into_program();
    let mut is_live = vec![false; program.slots];
    for slot in program.results.iter().flat_map(View::slots) {
        is_live[slot] = true;
    }
    for step in std::mem::take(&mut program.steps).into_iter().rev() {
        if let Kind::Scalars(block) = &step.kind {
            let instructions = block.instructions();
            let mut open_block = BlockBuilder::default();
            for at in instructions.iter().rev() {
                if is_live[at.out as usize] {
                    for &slot in at.operands.iter() {
                        is_live[slot as usize] = true;
                    }
                }
            }
            let live = instructions.iter().filter(|at| is_live[at.out as usize]);
            for &at in live {
                open_block.push(at);
            }
            program.steps.extend(open_block.finish());
        } else if (step.outputs.iter()).any(|output| is_live[output.view.span()].contains(&true)) {
            let read = step.inputs.iter().flat_map(|input| input.view.touched());
            for slot in read {
                is_live[slot] = true;
            }
            program.steps.push(step);
        }
    }
    program.steps.reverse();
    Recording::new(program, "prune")
}

//! The scalar body of a loop, in the operations that suit a kernel. Single trips run it too, so that
//! their bits agree with the kernel's.

use crate::ir::block::BlockBuilder;
use crate::ir::instruction::Instruction;
use crate::ir::loops::Loop;
use crate::ir::{Recording, Step, View};
use crate::list::CollectVec;
use crate::op::Op;

/// Sines become inline, and a slope times an adjoint is fused with the one sum that reads it. A
/// closure's own products round as they are written.
pub(crate) fn for_kernel(it: &Loop, body: &Recording) -> Recording {
    let mut instructions = (body.steps.iter().flat_map(Step::instructions))
        .map(|&at| Some(at))
        .collect_vec();
    let mut reads = vec![0_usize; body.slots];
    for at in instructions.iter().flatten() {
        at.operands[..at.formula.arity()]
            .iter()
            .for_each(|&slot| reads[slot as usize] += 1);
    }
    body.results
        .iter()
        .flat_map(View::slots)
        .for_each(|slot| reads[slot] += 2);

    // The state of a reversed loop is adjoints, since it reads the values from rows.
    let mut is_adjoint = vec![false; body.slots];
    for (input, _) in it.states().filter(|_| it.is_reversed) {
        is_adjoint[body.arguments[input].clone()].fill(true);
    }
    let mut terms: Vec<Option<usize>> = vec![None; body.slots];
    for index in 0..instructions.len() {
        let mut at = instructions[index].expect("only earlier ones are taken");
        is_adjoint[at.out as usize] = at.operands[..at.formula.arity()]
            .iter()
            .any(|&it| is_adjoint[it as usize]);
        let term = |side: usize| Some((terms[at.operands[side] as usize]?, at.operand(1 - side)));
        match at.formula.op {
            Op::Sin => at.formula.op = Op::InlineSin,
            Op::Cos => at.formula.op = Op::InlineCos,
            Op::Mul if is_adjoint[at.out as usize] && reads[at.out as usize] == 1 => {
                terms[at.out as usize] = Some(index)
            }
            Op::Add => {
                if let Some((term, rest)) = term(1).or_else(|| term(0)) {
                    let term = instructions[term].take().expect("it has one reader");
                    at = Instruction::new(
                        Op::MulAdd,
                        at.out,
                        [term.operand(0), term.operand(1), rest],
                    );
                }
            }
            _ => {}
        }
        instructions[index] = Some(at);
    }
    let (mut program, mut block) = (body.without_steps(), BlockBuilder::default());
    for at in instructions.into_iter().flatten() {
        block.push(at);
        if block.is_full() {
            program.steps.extend(block.finish());
        }
    }
    program.steps.extend(block.finish());
    Recording::new(program, "for_kernel")
}

//! The derivative of a call of a user's closure is a call of another.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Direction;
use super::shadows::Shadows;
use crate::ir::{Kind, Step, Write};
use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// The call that carries `derivative` between one operand of a call and its result, with its
/// operands.
pub(crate) fn rule<P: Clone>(
    primitive: &VectorPrimitive,
    (call, operands): (Call, &[P]),
    side: usize,
    direction: Direction,
    derivative: P,
) -> Result<(Call, SmallVec<[P; 3]>), Error> {
    // Derivatives are symmetric in their vectors, so only the weights u have a place of their own.
    let mut operands: SmallVec<[P; 3]> = operands.into();
    let is_weighed = call == Call::Back;
    let is_transposed = direction == Direction::Reverse && (!is_weighed || side == 1);
    if side > 0 {
        operands.remove(side);
    }
    operands.insert(if is_weighed && side != 1 { 2 } else { 1 }, derivative);
    if operands.len() > primitive.highest_order() + 1 {
        return Err(primitive.missing());
    }
    Ok((
        if is_weighed != is_transposed {
            Call::Back
        } else {
            Call::Along
        },
        operands,
    ))
}

/// Adds the calls that carry shadows through one.
pub(super) fn carry(
    step: &Step,
    primitive: &Arc<VectorPrimitive>,
    call: Call,
    direction: Direction,
    shadows: &Shadows,
    steps: &mut Vec<Step>,
) -> Result<(), Error> {
    let out = &step.outputs[0].view;
    for (side, input) in step.inputs.iter().enumerate() {
        let (Some(of_input), Some(of_output)) = (shadows.of_input(input), shadows.of(out)) else {
            continue;
        };
        let (source, target) = match direction {
            Direction::Forward => (of_input.read(true), of_output),
            Direction::Reverse => (of_output.read(shadows.varies(out.span())), of_input),
        };
        let (call, inputs) = rule(primitive, (call, &step.inputs), side, direction, source)?;
        steps.push(Step::new(
            Kind::Call(primitive.clone(), call),
            inputs.into_vec(),
            vec![target.written(Write::Add)],
        ));
    }
    Ok(())
}

//! The derivative of a call of a user's closure is a call of another.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Direction;
use super::shadows::Shadows;
use crate::ir::{Kind, Step, Write};
use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// The call that carries `derivative` between one operand of a call and its result, with its
/// operands. Users give no closure past second order.
pub(crate) fn rule<P: Clone>(
    primitive: &VectorPrimitive,
    (call, operands): (Call, &[P]),
    side: usize,
    direction: Direction,
    derivative: P,
) -> Result<(Call, SmallVec<[P; 3]>), Error> {
    use Call::{Along, Jvp, Second, Value, Vjp};
    /// The index that stands for the incoming derivative, after those of the operands.
    const D: usize = 3;
    let (call, chosen): (Call, &[usize]) = match (call, side, direction) {
        (Value, _, Direction::Forward)
        | (Jvp, 1, Direction::Forward)
        | (Vjp, 1, Direction::Reverse) => (Jvp, &[0, D]),
        (Value, _, Direction::Reverse)
        | (Jvp, 1, Direction::Reverse)
        | (Vjp, 1, Direction::Forward) => (Vjp, &[0, D]),
        (Vjp, 0, _) | (Second, 2, _) => (Second, &[0, 1, D]),
        (Jvp, 0, Direction::Reverse) | (Along, 2, Direction::Reverse) => (Second, &[0, D, 1]),
        (Second, 1, Direction::Forward) | (Along, 1, Direction::Reverse) => (Second, &[0, D, 2]),
        (Jvp, 0, Direction::Forward) | (Along, 2, Direction::Forward) => (Along, &[0, 1, D]),
        (Second, 1, Direction::Reverse) | (Along, 1, Direction::Forward) => (Along, &[0, 2, D]),
        _ => return Err(primitive.missing()),
    };
    let operand = |&index: &usize| operands.get(index).unwrap_or(&derivative).clone();
    Ok((call, chosen.iter().map(operand).collect()))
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

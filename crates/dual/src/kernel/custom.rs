//! Calling a user's closure, which takes and gives `f64`s.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// Arguments of up to this many entries need no allocation.
pub(crate) type Argument = SmallVec<[f64; 32]>;

/// Calls a closure with up to three operands, and passes each slot of `out` its result.
pub(crate) fn call(
    primitive: &VectorPrimitive,
    call: Call,
    operands: impl Iterator<Item = Argument>,
    out: Range<usize>,
    mut receive: impl FnMut(usize, f64),
) -> Result<(), Error> {
    let mut arguments: [Argument; 3] = Default::default();
    arguments
        .iter_mut()
        .zip(operands)
        .for_each(|(argument, operand)| *argument = operand);
    let mut results: Argument = smallvec![0.0; out.len()];
    primitive.evaluate(
        call,
        arguments.each_ref().map(|entries| &entries[..]),
        &mut results,
    )?;
    out.zip(&results)
        .for_each(|(slot, &result)| receive(slot, result));
    Ok(())
}

//! Calling a user's closure, which takes and gives `f64`s.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// Arguments of up to this many entries need no allocation.
pub(crate) type Argument = SmallVec<[f64; 32]>;

/// Calls a closure, and passes each slot of `out` its result.
pub(crate) fn call(
    primitive: &VectorPrimitive,
    call: Call,
    operands: impl Iterator<Item = Argument>,
    out: Range<usize>,
    mut receive: impl FnMut(usize, f64),
) -> Result<(), Error> {
    let arguments: SmallVec<[Argument; 3]> = operands.collect();
    let arguments: SmallVec<[&[f64]; 3]> = arguments.iter().map(|it| &it[..]).collect();
    let mut results: Argument = smallvec![0.0; out.len()];
    primitive.evaluate(call, &arguments, &mut results)?;
    out.zip(&results)
        .for_each(|(slot, &result)| receive(slot, result));
    Ok(())
}

//! A call of a user-defined primitive.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::loops::Cells;
use crate::sweep::memory::{Plane, Planes, accumulate};
use crate::sweep::{Forward, Reverse};
use crate::{Error, Precision, VectorPrimitive};

/// Users' closures take `f64`. Arguments of up to this many entries need no allocation.
type Buffer = SmallVec<[f64; 32]>;

#[derive(Clone, Debug)]
pub(crate) struct Custom {
    pub primitive: VectorPrimitive,
    pub input: usize,
    pub active: bool,
    pub out: usize,
}

fn widened<T: Precision>(cells: Cells<T>) -> Buffer {
    cells.iter().map(|cell| cell.get().widen()).collect()
}

/// Writes or adds to `target` what `compute` puts in a buffer of zeros.
fn receive<T: Precision>(target: Cells<T>, add: bool, compute: impl FnOnce(&mut [f64])) {
    let mut buffer: Buffer = smallvec![0.0; target.len()];
    compute(&mut buffer);
    for (cell, &entry) in target.iter().zip(&buffer) {
        if add {
            accumulate(cell, T::constant(entry));
        } else {
            cell.set(T::constant(entry));
        }
    }
}

impl Custom {
    pub fn inputs(&self) -> Range<usize> {
        self.input..self.input + self.primitive.inputs
    }

    pub fn outputs(&self) -> Range<usize> {
        self.out..self.out + self.primitive.outputs
    }

    pub(super) fn forward<T: Precision>(
        &self,
        planes: Planes<T>,
        sweep: Forward,
    ) -> Result<(), Error> {
        let x = widened(&planes[Plane::Value][self.inputs()]);
        if sweep.value {
            receive(&planes[Plane::Value][self.outputs()], false, |y| {
                self.primitive.evaluate(&x, y)
            });
        }
        if sweep.tangent && self.active {
            let (forward, _) = self.primitive.first_order()?;
            let v = widened(&planes[Plane::Tangent][self.inputs()]);
            receive(&planes[Plane::Tangent][self.outputs()], false, |out| {
                forward(&x, &v, out)
            });
        }
        Ok(())
    }

    pub(super) fn reverse<T: Precision>(
        &self,
        planes: Planes<T>,
        sweep: Reverse,
    ) -> Result<(), Error> {
        if !self.active {
            return Ok(());
        }
        let x = widened(&planes[Plane::Value][self.inputs()]);
        let (_, backward) = self.primitive.first_order()?;
        let adjoint = widened(&planes[Plane::Adjoint][self.outputs()]);
        if sweep.adjoint {
            receive(&planes[Plane::Adjoint][self.inputs()], true, |out| {
                backward(&x, &adjoint, out)
            });
        }
        if sweep.second {
            let product = self.primitive.second_order()?;
            let (second, v) = (
                widened(&planes[Plane::Second][self.outputs()]),
                widened(&planes[Plane::Tangent][self.inputs()]),
            );
            let target = &planes[Plane::Second][self.inputs()];
            receive(target, true, |out| backward(&x, &second, out));
            receive(target, true, |out| product(&x, &adjoint, &v, out));
        }
        Ok(())
    }
}

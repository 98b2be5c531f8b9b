//! The numbers that sweeps read and write, one plane for each quantity.

use std::cell::Cell;
use std::ops::Index;

use aligned_vec::{AVec, ConstAlign};

use crate::Precision;
use crate::primitive::{Op, Tally};
use crate::tape::program::{Program, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    Value,
    /// The derivative of a function in its first operand, kept so that no sweep computes it twice.
    Slope,
    Tangent,
    Adjoint,
    /// The tangent of the adjoint, where a second-order product ends up.
    Second,
    /// Tiles for a kernel's intermediate results. Not indexed by slot.
    Scratch,
}

/// Planes are sized on first use, so a user of gradients alone pays for no tangents.
#[derive(Debug)]
pub struct Memory<T> {
    planes: [AVec<T, ConstAlign<64>>; 6],
    /// The ties met since the inputs were set.
    tally: Tally,
}

impl<T> Default for Memory<T> {
    fn default() -> Self {
        Self {
            planes: std::array::from_fn(|_| AVec::new(64)),
            tally: Tally::default(),
        }
    }
}

impl<T: Precision> Memory<T> {
    pub(crate) fn entry_bytes(&self) -> usize {
        size_of::<T>()
    }

    #[inline]
    pub(crate) fn plane(&self, plane: Plane) -> &[T] {
        &self.planes[plane as usize]
    }

    #[inline]
    pub(crate) fn plane_mut(&mut self, plane: Plane) -> &mut [T] {
        &mut self.planes[plane as usize]
    }

    #[inline]
    pub(crate) fn reserve(&mut self, plane: Plane, len: usize) {
        let plane = &mut self.planes[plane as usize];
        if plane.len() < len {
            plane.reserve_exact(len - plane.len());
            plane.resize(len, T::zero());
        }
    }

    pub(crate) fn reserve_values(&mut self, slots: usize) {
        self.reserve(Plane::Value, slots);
        self.reserve(Plane::Slope, slots);
    }

    pub(crate) fn reserve_scratch(&mut self, len: usize) {
        self.reserve(Plane::Scratch, len);
    }

    #[inline]
    pub(crate) fn write_constants(&mut self, start: usize, values: &[f64]) {
        for (slot, &value) in self.plane_mut(Plane::Value)[start..].iter_mut().zip(values) {
            *slot = T::constant(value);
        }
    }

    /// Makes room for a program and writes its constants.
    pub(crate) fn load(&mut self, program: &Program) {
        self.reserve_values(program.slots);
        for step in &program.steps {
            if let Step::Block(block) = step {
                self.reserve_scratch(block.scratch());
            }
        }
        let values = self.plane_mut(Plane::Value);
        for &(slot, value) in &program.scalar_constants {
            values[slot as usize] = T::constant(value);
        }
        for (start, values) in &program.array_constants {
            self.write_constants(*start, values);
        }
    }

    pub(crate) fn set_inputs(&mut self, x: &[T]) {
        self.tally = Tally::default();
        self.plane_mut(Plane::Value)[..x.len()].copy_from_slice(x);
    }

    #[inline]
    pub(crate) fn tally(&self) -> Tally {
        self.tally
    }

    pub(crate) fn set_data(&mut self, program: &Program, data: &[T]) {
        self.plane_mut(Plane::Value)[program.data.clone()].copy_from_slice(data);
    }

    /// Zeroes a plane wherever a reverse sweep will add to it.
    pub(crate) fn clear(&mut self, plane: Plane, program: &Program) {
        self.reserve(plane, program.slots);
        let plane = self.plane_mut(plane);
        for range in program.accumulators() {
            plane[range].fill(T::zero());
        }
    }

    #[inline]
    pub(crate) fn planes(&mut self) -> Planes<'_, T> {
        Planes {
            planes: (self.planes.each_mut())
                .map(|plane| Cell::from_mut(&mut plane[..]).as_slice_of_cells()),
            tally: Cell::from_mut(&mut self.tally),
        }
    }
}

/// Shared views of all planes. Cells let one operation read and write the same plane safely.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct Planes<'a, T> {
    planes: [&'a [Cell<T>]; 6],
    tally: &'a Cell<Tally>,
}

impl<T> Planes<'_, T> {
    #[cold]
    pub(crate) fn note_ties(&self, op: Op, ties: u32, that_hold: u32) {
        self.tally.set(self.tally.get().with(op, ties, that_hold));
    }

    /// A view in which a first-order reverse sweep carries the second-order plane along. That is
    /// the J' of a Gauss-Newton product.
    pub fn with_second_as_adjoint(mut self) -> Self {
        self.planes[Plane::Adjoint as usize] = self.planes[Plane::Second as usize];
        self
    }
}

impl<T> Index<Plane> for Planes<'_, T> {
    type Output = [Cell<T>];

    #[inline(always)]
    fn index(&self, plane: Plane) -> &[Cell<T>] {
        self.planes[plane as usize]
    }
}

/// `cell += amount`.
#[inline(always)]
pub(crate) fn accumulate<T: Precision>(cell: &Cell<T>, amount: T) {
    cell.set(cell.get() + amount);
}

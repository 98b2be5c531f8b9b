//! The states that loops with no fixed count have passed through, kept for their derivatives.
//!
//! They are found by the loop's inputs, on which alone they depend. So a derivative that finds none
//! runs the loop again, and gets the same bits.

use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::derive::draft::MOST_KEPT;
use crate::ir::fingerprint::Digest;
use crate::kernel::Cells;
use crate::math::Format;

/// A loop's id, with its inputs.
pub(super) type RunInputs<'a, T> = (u64, [Cells<'a, T>; 3]);

#[derive(Debug)]
pub(super) struct Trajectories<T> {
    /// The inputs of each run, and then its rows.
    numbers: Vec<T>,
    places: FxHashMap<(u64, u64), Range<usize>>,
    spare_buffers: Vec<Vec<T>>,
}

impl<T> Default for Trajectories<T> {
    fn default() -> Self {
        Self {
            numbers: Vec::new(),
            places: FxHashMap::default(),
            spare_buffers: Vec::new(),
        }
    }
}

fn entries<T: Format>((_, inputs): RunInputs<T>) -> impl Iterator<Item = T> {
    inputs.into_iter().flatten().map(|it| it.get())
}

fn key<T: Format>(origin: RunInputs<T>) -> (u64, u64) {
    let mut digest = Digest::default();
    entries(origin).for_each(|it| digest.write_u64(T::widened(it).to_bits()));
    (origin.0, digest.finish())
}

impl<T: Format> Trajectories<T> {
    #[inline]
    pub fn clear(&mut self) {
        if !self.numbers.is_empty() {
            self.numbers.clear();
            self.places.clear();
        }
    }

    /// How many more numbers of rows it would take from a run with these inputs.
    pub fn room(&self, origin: RunInputs<T>) -> usize {
        let inputs: usize = origin.1.iter().map(|it| it.len()).sum();
        MOST_KEPT.saturating_sub(self.numbers.len() + inputs)
    }

    pub fn insert(&mut self, origin: RunInputs<T>, rows: &[T]) {
        let numbers = &mut self.numbers;
        self.places.entry(key(origin)).or_insert_with(|| {
            let start = numbers.len();
            (origin.1.iter()).for_each(|input| numbers.extend(input.iter().map(|it| it.get())));
            numbers.extend_from_slice(rows);
            start..numbers.len()
        });
    }

    pub fn find(&self, origin: RunInputs<T>) -> Option<&[T]> {
        let mut kept = self.numbers[self.places.get(&key(origin))?.clone()].iter();
        let bits = |it: T| T::widened(it).to_bits();
        let is_same = entries(origin).all(|it| kept.next().map(|&it| bits(it)) == Some(bits(it)));
        is_same.then_some(kept.as_slice())
    }

    /// Empty lists, which have the memory of those that were given back.
    pub fn buffers<const N: usize>(&mut self) -> [Vec<T>; N] {
        std::array::from_fn(|_| self.spare_buffers.pop().unwrap_or_default())
    }

    pub fn give_back<const N: usize>(&mut self, buffers: [Vec<T>; N]) {
        for mut buffer in buffers.into_iter().rev() {
            buffer.clear();
            self.spare_buffers.push(buffer);
        }
    }

    pub fn bytes(&self) -> usize {
        let spare: usize = self.spare_buffers.iter().map(Vec::capacity).sum();
        size_of::<T>() * (self.numbers.capacity() + spare)
    }
}

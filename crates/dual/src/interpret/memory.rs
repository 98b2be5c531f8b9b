//! Numbers that start on a cache line.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use crate::kernel::Cells;
use crate::math::Format;

pub(super) const LINE_BYTES: usize = 64;

/// The slots of a run. They are aligned by an offset, since the allocator can grow a block in place
/// only if the block has no alignment of its own.
#[derive(Debug)]
pub(crate) struct Memory<T> {
    entries: Vec<T>,
    offset: usize,
}

impl<T> Default for Memory<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            offset: 0,
        }
    }
}

impl<T: Format> Memory<T> {
    /// Keeps the contents that fit, and no more memory than they need.
    pub fn resize(&mut self, len: usize) {
        self.set_capacity(len);
        self.fill_to(len);
    }

    /// Keeps the contents that fit. Memory past them is not touched, so the system need not map it.
    pub fn set_capacity(&mut self, capacity: usize) {
        let kept = self.len().min(capacity);
        let room = capacity + LINE_BYTES / size_of::<T>();
        self.entries.truncate(self.offset + kept);
        self.entries.shrink_to(room);
        self.entries.reserve_exact(room - self.entries.len());
        let offset = self.entries.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        if offset != self.offset {
            (self.entries).resize(offset.max(self.offset) + kept, T::zero());
            (self.entries).copy_within(self.offset..self.offset + kept, offset);
        }
        self.entries.truncate(offset + kept);
        self.offset = offset;
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity() - self.offset
    }

    /// Adds zeros, within the capacity.
    pub fn fill_to(&mut self, len: usize) {
        assert!((self.len()..=self.capacity()).contains(&len));
        self.entries.resize(self.offset + len, T::zero());
    }

    #[inline]
    pub fn grow_to(&mut self, len: usize) {
        if self.capacity() < len {
            self.resize(len);
        } else if self.len() < len {
            self.fill_to(len);
        }
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<T>()
    }

    #[inline(always)]
    pub fn cells(&mut self) -> Cells<'_, T> {
        Cell::from_mut(&mut self[..]).as_slice_of_cells()
    }
}

impl<T> Deref for Memory<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.entries[self.offset..]
    }
}

impl<T> DerefMut for Memory<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.entries[self.offset..]
    }
}

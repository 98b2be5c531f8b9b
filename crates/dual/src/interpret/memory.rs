//! Numbers that start on a cache line.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use crate::kernel::Cells;
use crate::math::Format;

const LINE_BYTES: usize = 64;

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
    /// Keeps the contents that fit.
    pub fn resize(&mut self, len: usize) {
        let kept = self.len().min(len);
        let room = len + LINE_BYTES / size_of::<T>();
        self.entries.truncate(self.offset + kept);
        self.entries.shrink_to(room);
        self.entries.reserve_exact(room - self.entries.len());
        let offset = self.entries.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        self.entries.resize(room, T::zero());
        if offset != self.offset {
            self.entries
                .copy_within(self.offset..self.offset + kept, offset);
        }
        self.entries.truncate(offset + len);
        self.offset = offset;
    }

    #[inline]
    pub fn grow_to(&mut self, len: usize) {
        if self.len() < len {
            self.resize(len);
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

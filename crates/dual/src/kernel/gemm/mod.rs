//! Matrix products between grids of slots. Large ones share their work through rayon.
#![allow(unsafe_code)]

mod long;
mod panels;
mod tiles;
mod vectors;

use std::ops::Range;

pub use vectors::Element;

use self::tiles::{Dots, RegisterTiles};
use super::loops::map;
use super::{Cells, simd, threads};
use crate::ir::Grid;

/// Up to this many entries, the right factor stays in cache and is not worth packing.
const SMALL_FACTOR: usize = 1 << 14;
/// The least number of multiplications that repays waking another thread.
const WORK_PER_THREAD: usize = 1 << 20;
const STRIPS_A_THREAD: usize = 4;

/// A matrix within a memory.
type MemoryGrid<'a, T> = (Cells<'a, T>, Grid);

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Onto<'a, T> {
    Nothing,
    /// What the result's slots already hold.
    Result,
    /// This row, in every row of a dense result.
    Row(Cells<'a, T>),
}

#[derive(Clone, Copy, Debug)]
struct Raw<T> {
    start: *mut T,
    rows: usize,
    columns: usize,
    row_step: usize,
    column_step: usize,
}

impl<T> Raw<T> {
    /// Panics unless the grid lies within the memory. It must not be empty.
    #[inline(always)]
    fn new((memory, grid): MemoryGrid<T>) -> Self {
        let Grid {
            rows,
            columns,
            row_step,
            column_step,
            ..
        } = grid;
        let cells = &memory[grid.start..=grid.at(rows - 1, columns - 1)];
        Self {
            start: cells.as_ptr().cast::<T>().cast_mut(),
            rows,
            columns,
            row_step,
            column_step,
        }
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *mut T {
        self.start
            .wrapping_add(row * self.row_step + column * self.column_step)
    }

    #[inline(always)]
    fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Self {
            start: self.at(rows.start, columns.start),
            rows: rows.len(),
            columns: columns.len(),
            ..self
        }
    }

    #[inline(always)]
    fn transposed(self) -> Self {
        Self {
            start: self.start,
            rows: self.columns,
            columns: self.rows,
            row_step: self.column_step,
            column_step: self.row_step,
        }
    }

    #[inline(always)]
    fn has_contiguous_rows(&self) -> bool {
        self.column_step == 1 || self.columns == 1
    }
}

/// `out = base + a b`. Whoever holds one may read all four matrices and write `out`: the shapes
/// agree, all lie within their memory, and `out` shares no slot with the factors.
#[derive(Clone, Copy, Debug)]
struct Task<T> {
    out: Raw<T>,
    a: Raw<T>,
    b: Raw<T>,
    /// Either `out` itself, or a row with a row step of zero.
    base: Option<Raw<T>>,
}

// SAFETY: threads share the factors read-only and take disjoint parts of the result, while the
// owner of the memory waits for them.
unsafe impl<T: Sync> Sync for Task<T> {}

impl<T: Element> Task<T> {
    #[inline(always)]
    fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let inner = 0..self.a.columns;
        let of_result = |matrix: Raw<T>| matrix.part(rows.clone(), columns.clone());
        Self {
            out: of_result(self.out),
            a: self.a.part(rows.clone(), inner.clone()),
            b: self.b.part(inner, columns.clone()),
            base: self.base.map(of_result),
        }
    }

    #[inline(always)]
    fn transposed(&self) -> Self {
        Self {
            out: self.out.transposed(),
            a: self.b.transposed(),
            b: self.a.transposed(),
            base: self.base.map(Raw::transposed),
        }
    }

    fn run(&self) {
        let Self { out, a, b, .. } = self;
        let is_vector = out.rows == 1 || out.columns == 1;
        if !out.has_contiguous_rows() {
            match out.rows {
                1 => self.transposed().run(),
                _ => (0..out.columns).for_each(|it| self.part(0..out.rows, it..it + 1).run()),
            }
        } else if is_vector && a.column_step == 1 && b.row_step == 1 && a.columns > 2 {
            simd::dispatch(Dots(&match out.columns {
                1 => *self,
                _ => self.transposed(),
            }));
        } else if b.has_contiguous_rows() && (is_vector || b.rows * b.columns <= SMALL_FACTOR) {
            RegisterTiles {
                task: self,
                adds_base_last: false,
            }
            .run();
        } else {
            panels::multiply(self);
        }
    }

    /// Splits the result into strips, several for each thread so that one which starts late only does
    /// less. They depend only on the pool's size, so results repeat.
    fn run_in_parallel(&self, work: usize) {
        let (rows, columns) = (self.out.rows, self.out.columns);
        let threads = rayon_core::current_num_threads().min(work / WORK_PER_THREAD);
        // Strips of rows would each copy the whole right factor.
        let by_columns = columns >= rows || columns >= 128 * threads;
        let (side, strips, unit) = match by_columns {
            _ if threads == 1 => return self.run(),
            true => (columns, STRIPS_A_THREAD * threads, 64),
            false => (rows, threads, 12),
        };
        let share = side.div_ceil(strips).next_multiple_of(unit);
        threads::for_each(side.div_ceil(share), threads, |index| {
            let strip = index * share..side.min((index + 1) * share);
            if by_columns {
                self.part(0..rows, strip)
            } else {
                self.part(strip, 0..columns)
            }
            .run();
        });
    }
}

/// `out = onto + a b`. The slots of `out` must be distinct and apart from all others given.
#[inline]
pub(crate) fn multiply<T: Element>(
    out: MemoryGrid<T>,
    a: MemoryGrid<T>,
    b: MemoryGrid<T>,
    onto: Onto<T>,
) {
    if size_of::<T>() < size_of::<f64>() && a.1.columns > 2 * long::LONGEST_SUM && out.1.len() > 0 {
        long::multiply(out, a, b, onto);
    } else {
        multiply_at_once(out, a, b, onto);
    }
}

#[inline]
fn multiply_at_once<T: Element>(
    out: MemoryGrid<T>,
    a: MemoryGrid<T>,
    b: MemoryGrid<T>,
    onto: Onto<T>,
) {
    assert!(out.1.rows == a.1.rows && out.1.columns == b.1.columns && a.1.columns == b.1.rows);
    let work = out.1.len().saturating_mul(a.1.columns);
    if work == 0 {
        return start_from(out, onto);
    }
    let result = Raw::new(out);
    let base = match onto {
        Onto::Nothing => None,
        Onto::Result => Some(result),
        Onto::Row(row) => {
            assert!(out.1.column_step == 1);
            Some(Raw::new((
                row,
                Grid {
                    start: 0,
                    row_step: 0,
                    ..out.1
                },
            )))
        }
    };
    // The memory is cells, borrowed by this thread alone, and a step's result never shares a slot
    // with its operands.
    let task = Task {
        out: result,
        a: Raw::new(a),
        b: Raw::new(b),
        base,
    };
    // Vectors run along the result's rows, so turn it if its columns are the contiguous side.
    let lies_by_columns = result.row_step == 1 && (result.columns == 1 || result.column_step != 1);
    let task = if lies_by_columns && !matches!(onto, Onto::Row(_)) {
        task.transposed()
    } else {
        task
    };
    if work < 2 * WORK_PER_THREAD {
        task.run()
    } else {
        task.run_in_parallel(work)
    }
}

/// The result where there is no product to add.
fn start_from<T: Element>((memory, grid): MemoryGrid<T>, onto: Onto<T>) {
    match onto {
        Onto::Result => {}
        Onto::Nothing => grid.slots().for_each(|slot| memory[slot].set(T::zero())),
        Onto::Row(source) => (0..grid.rows).for_each(|row| {
            map(
                &memory[grid.at(row, 0)..][..grid.columns],
                [source],
                |[entry]| entry,
            )
        }),
    }
}

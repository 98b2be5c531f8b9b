//! Matrix products between grids of slots, through GEMM libraries and, when large, rayon.
#![allow(unsafe_code)]

use std::ops::Range;

use rayon::prelude::*;

use super::loops::Cells;
use crate::Precision;
use crate::tape::layout::Grid;

/// Up to this many multiplications, packing the operands costs more than it saves.
const SMALL: usize = 1 << 16;
/// The least work that repays waking another thread.
const WORK_PER_THREAD: usize = 1 << 20;

/// A matrix within a plane.
pub(super) type View<'a, T> = (Cells<'a, T>, Grid);

/// A matrix as the libraries take it.
#[derive(Clone, Copy, Debug)]
pub struct Raw<T> {
    start: *mut T,
    rows: usize,
    columns: usize,
    row_step: isize,
    column_step: isize,
}

// SAFETY: threads share the factors read-only and write disjoint parts of the result, while the
// owner of the planes waits for them.
unsafe impl<T: Sync> Sync for Raw<T> {}

impl<T> Raw<T> {
    /// Panics unless the grid lies within the plane. It must not be empty.
    #[inline(always)]
    fn new((plane, grid): View<T>) -> Self {
        let cells = &plane[grid.start..=grid.at(grid.rows - 1, grid.columns - 1)];
        Self {
            start: cells.as_ptr().cast::<T>().cast_mut(),
            rows: grid.rows,
            columns: grid.columns,
            row_step: grid.row_step as isize,
            column_step: grid.column_step as isize,
        }
    }

    fn rows(self, rows: Range<usize>) -> Self {
        Self {
            start: self
                .start
                .wrapping_offset(rows.start as isize * self.row_step),
            rows: rows.len(),
            ..self
        }
    }

    fn columns(self, columns: Range<usize>) -> Self {
        let start = self
            .start
            .wrapping_offset(columns.start as isize * self.column_step);
        Self {
            start,
            columns: columns.len(),
            ..self
        }
    }
}

/// The library for small matrices, which has an entry point for each format.
pub trait SmallGemm: Sized {
    /// # Safety
    /// As for [`serial`].
    unsafe fn small_gemm(out: Raw<Self>, a: Raw<Self>, b: Raw<Self>, keep: Self);
}

macro_rules! small_gemm {
    ($float:ty, $execute:ident) => {
        impl SmallGemm for $float {
            #[inline(always)]
            unsafe fn small_gemm(out: Raw<Self>, a: Raw<Self>, b: Raw<Self>, keep: Self) {
                // SAFETY: the caller's promise is what the library asks for.
                unsafe {
                    nano_gemm::planless::$execute(
                        out.rows,
                        out.columns,
                        a.columns,
                        out.start,
                        out.row_step,
                        out.column_step,
                        a.start,
                        a.row_step,
                        a.column_step,
                        b.start,
                        b.row_step,
                        b.column_step,
                        keep,
                        1.0,
                        false,
                        false,
                    );
                }
            }
        }
    };
}

small_gemm!(f64, execute_f64);
small_gemm!(f32, execute_f32);

/// # Safety
/// The shapes must agree, all three matrices must be valid, and nothing else may touch `out`.
#[inline]
unsafe fn serial<T: Precision>(out: Raw<T>, a: Raw<T>, b: Raw<T>, accumulate: bool) {
    let keep = if accumulate { T::one() } else { T::zero() };
    let is_matrix_vector = out.rows.min(out.columns) == 1;
    // SAFETY: the caller's promise is what both libraries ask for, and `T` is f32 or f64.
    unsafe {
        if out.rows * out.columns * a.columns <= SMALL && !is_matrix_vector {
            T::small_gemm(out, a, b, keep);
        } else {
            gemm::gemm(
                out.rows,
                out.columns,
                a.columns,
                out.start,
                out.column_step,
                out.row_step,
                accumulate,
                a.start,
                a.column_step,
                a.row_step,
                b.start,
                b.column_step,
                b.row_step,
                keep,
                T::one(),
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}

/// `out = a b`, or `out += a b`. The slots of `out` must be distinct and apart from the factors'.
#[inline]
pub(super) fn multiply<T: Precision>(out: View<T>, a: View<T>, b: View<T>, accumulate: bool) {
    assert!(out.1.rows == a.1.rows && out.1.columns == b.1.columns && a.1.columns == b.1.rows);
    let work = out.1.len().saturating_mul(a.1.columns);
    if work == 0 {
        if !accumulate {
            out.1.slots().for_each(|slot| out.0[slot].set(T::zero()));
        }
        return;
    }
    let (out, a, b) = (Raw::new(out), Raw::new(a), Raw::new(b));
    if work < 2 * WORK_PER_THREAD {
        // SAFETY: shapes and bounds were checked above. The planes are cells, borrowed by this
        // thread alone, and a step's result never shares a slot of a plane with its operands.
        unsafe { serial(out, a, b, accumulate) };
    } else {
        in_parallel(out, a, b, accumulate, work);
    }
}

/// Splits the result along its longer side. The split depends only on the pool's size, so
/// results repeat exactly.
fn in_parallel<T: Precision>(out: Raw<T>, a: Raw<T>, b: Raw<T>, accumulate: bool, work: usize) {
    let side = out.rows.max(out.columns);
    let threads = rayon::current_num_threads().min(work / WORK_PER_THREAD);
    let share = side.div_ceil(threads).next_multiple_of(16);
    let (out, a, b) = (&out, &a, &b);
    (0..side.div_ceil(share)).into_par_iter().for_each(|index| {
        let part = index * share..side.min((index + 1) * share);
        let (out, a, b) = if out.rows == side {
            (out.rows(part.clone()), a.rows(part), *b)
        } else {
            (out.columns(part.clone()), *a, b.columns(part))
        };
        // SAFETY: as in `multiply`, and the parts of `out` are disjoint.
        unsafe { serial(out, a, b, accumulate) };
    });
}

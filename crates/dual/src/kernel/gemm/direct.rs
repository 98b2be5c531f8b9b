//! Products computed straight from memory, a tile of registers at a time.
//!
//! For small and thin matrices, a GEMM library spends longer on planning and packing than on
//! multiplying.

use std::mem::MaybeUninit;

use pulp::{Simd, WithSimd};

use super::{Raw, Task};
use crate::kernel::simd;
use crate::math::Format;

/// Rows of the right factor that are gathered at a time, if they are not contiguous.
const DEPTH: usize = 64;
/// Four of the widest vectors.
const PANEL_BYTES: usize = 256;

/// A format, with its SIMD vectors.
pub trait Element: Format {
    type Vector<S: Simd>: Copy;
    type Mask<S: Simd>: Copy;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn multiply_add<S: Simd>(
        simd: S,
        factors: [Self::Vector<S>; 2],
        addend: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
    fn first_lanes<S: Simd>(simd: S, count: usize) -> Self::Mask<S>;
    /// # Safety
    /// The lanes in the mask must be readable. The others come back as zeros.
    unsafe fn load<S: Simd>(
        simd: S,
        mask: Option<Self::Mask<S>>,
        from: *const Self,
    ) -> Self::Vector<S>;
    /// # Safety
    /// The lanes in the mask must be writable.
    unsafe fn store<S: Simd>(
        simd: S,
        mask: Option<Self::Mask<S>>,
        to: *mut Self,
        vector: Self::Vector<S>,
    );
}

macro_rules! vectors {
    (
        $float:ty, $vector:ident, $mask:ident:
        $splat:ident $mul_add:ident $sum:ident $between:ident $load:ident $store:ident
    ) => {
        impl Element for $float {
            type Vector<S: Simd> = S::$vector;
            type Mask<S: Simd> = S::$mask;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(
                simd: S,
                [a, b]: [S::$vector; 2],
                addend: S::$vector,
            ) -> S::$vector {
                simd.$mul_add(a, b, addend)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$sum(vector)
            }

            #[inline(always)]
            fn first_lanes<S: Simd>(simd: S, count: usize) -> S::$mask {
                simd.$between(0, count as _).mask()
            }

            #[inline(always)]
            unsafe fn load<S: Simd>(
                simd: S,
                mask: Option<S::$mask>,
                from: *const Self,
            ) -> S::$vector {
                // SAFETY: the caller's promise.
                unsafe {
                    match mask {
                        Some(mask) => simd.$load(mask.into(), from),
                        None => from.cast::<S::$vector>().read_unaligned(),
                    }
                }
            }

            #[inline(always)]
            unsafe fn store<S: Simd>(
                simd: S,
                mask: Option<S::$mask>,
                to: *mut Self,
                vector: S::$vector,
            ) {
                // SAFETY: the caller's promise.
                unsafe {
                    match mask {
                        Some(mask) => simd.$store(mask.into(), to, vector),
                        None => to.cast::<S::$vector>().write_unaligned(vector),
                    }
                }
            }
        }
    };
}

vectors!(f64, f64s, m64s: splat_f64s mul_add_e_f64s reduce_sum_f64s
    mask_between_m64s mask_load_ptr_f64s mask_store_ptr_f64s);
vectors!(f32, f32s, m32s: splat_f32s mul_add_e_f32s reduce_sum_f32s
    mask_between_m32s mask_load_ptr_f32s mask_store_ptr_f32s);

const fn lanes<T: Element, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The rows of the task's result must be contiguous.
pub(super) fn multiply<T: Element>(task: &Task<T>) {
    let Task { out, a, b, .. } = task;
    if (out.rows == 1 || out.columns == 1) && a.column_step == 1 && b.row_step == 1 && a.columns > 2
    {
        simd::dispatch(Dots(&if out.columns == 1 {
            *task
        } else {
            task.transposed()
        }));
    } else if b.has_contiguous_rows() {
        simd::dispatch(Tiles(task));
    } else {
        through_buffer(task);
    }
}

/// Gathers the right factor into contiguous rows, a panel at a time.
#[inline(never)]
fn through_buffer<T: Element>(task: &Task<T>) {
    #[repr(align(64))]
    struct Buffer(
        #[expect(dead_code, reason = "it is used through a pointer")] [u8; DEPTH * PANEL_BYTES],
    );
    let (mut buffer, widest) = (
        MaybeUninit::<Buffer>::uninit(),
        PANEL_BYTES / size_of::<T>(),
    );
    for first_row in (0..task.b.rows).step_by(DEPTH) {
        for first_column in (0..task.out.columns).step_by(widest) {
            let whole = task.part(
                0..task.out.rows,
                first_column..task.out.columns.min(first_column + widest),
            );
            let inner = first_row..whole.b.rows.min(first_row + DEPTH);
            let source = whole.b.part(inner.clone(), 0..whole.b.columns);
            let b = Raw {
                start: buffer.as_mut_ptr().cast::<T>(),
                row_step: widest,
                column_step: 1,
                ..source
            };
            for column in 0..b.columns {
                for row in 0..b.rows {
                    // SAFETY: the source is part of a factor, and a panel fits in the buffer.
                    unsafe { b.at(row, column).write(source.at(row, column).read()) };
                }
            }
            let base = if first_row == 0 {
                whole.base
            } else {
                Some(whole.out)
            };
            simd::dispatch(Tiles(&Task {
                out: whole.out,
                a: whole.a.part(0..whole.a.rows, inner),
                b,
                base,
            }));
        }
    }
}

/// A task whose result, base and right factor have contiguous rows.
struct Tiles<'a, T>(&'a Task<T>);

impl<T: Element> WithSimd for Tiles<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (lanes, most_vectors) = (lanes::<T, S>(), if S::REGISTER_COUNT >= 32 { 4 } else { 2 });
        let mut column = 0;
        while column < self.0.out.columns {
            let width = (self.0.out.columns - column).min(most_vectors * lanes);
            let last = T::first_lanes(simd, (width - 1) % lanes + 1);
            match width.div_ceil(lanes) {
                1 => self.panel::<S, 1>(simd, column, last),
                3 if most_vectors > 2 => self.panel::<S, 3>(simd, column, last),
                4 if most_vectors > 2 => self.panel::<S, 4>(simd, column, last),
                _ => self.panel::<S, 2>(simd, column, last),
            }
            column += width;
        }
    }
}

impl<T: Element> Tiles<'_, T> {
    /// All rows of `WIDTH` vectors of columns, the `last` of which may be partial.
    #[inline(always)]
    fn panel<S: Simd, const WIDTH: usize>(&self, simd: S, column: usize, last: T::Mask<S>) {
        let mut row = 0;
        while row < self.0.out.rows {
            row += match self.0.out.rows - row {
                1 => self.tile::<S, 1, WIDTH>(simd, row, column, last),
                2 | 3 => self.tile::<S, 2, WIDTH>(simd, row, column, last),
                4 | 5 | 8 => self.tile::<S, 4, WIDTH>(simd, row, column, last),
                _ => self.tile::<S, 6, WIDTH>(simd, row, column, last),
            };
        }
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant ranges unroll into registers"
    )]
    fn tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
        last: T::Mask<S>,
    ) -> usize {
        let (Task { out, a, b, base }, lanes) = (self.0, lanes::<T, S>());
        let mask = |vector: usize| (vector + 1 == WIDTH).then_some(last);
        let place = |matrix: &Raw<T>, row: usize, vector: usize| {
            matrix
                .start
                .wrapping_add(row * matrix.row_step + column + vector * lanes)
        };
        let mut sums = [[T::splat(simd, T::neg_zero()); WIDTH]; HEIGHT];
        // SAFETY: the tile's rows and masked columns lie within the task's matrices.
        unsafe {
            if let Some(base) = base {
                for i in 0..HEIGHT {
                    for j in 0..WIDTH {
                        sums[i][j] = T::load(simd, mask(j), place(base, row + i, j));
                    }
                }
            }
            for inner in 0..a.columns {
                let mut right = sums[0];
                for j in 0..WIDTH {
                    right[j] = T::load(simd, mask(j), place(b, inner, j));
                }
                for i in 0..HEIGHT {
                    let left = T::splat(simd, a.at(row + i, inner).read());
                    for j in 0..WIDTH {
                        sums[i][j] = T::multiply_add(simd, [left, right[j]], sums[i][j]);
                    }
                }
            }
            for i in 0..HEIGHT {
                for j in 0..WIDTH {
                    T::store(simd, mask(j), place(out, row + i, j), sums[i][j]);
                }
            }
        }
        HEIGHT
    }
}

/// A task with one column, whose factors are both contiguous along the sum.
struct Dots<'a, T>(&'a Task<T>);

impl<T: Element> WithSimd for Dots<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (rows, last) = (
            self.0.out.rows,
            T::first_lanes(simd, (self.0.a.columns - 1) % lanes::<T, S>() + 1),
        );
        for row in (0..rows - rows % 4).step_by(4) {
            self.rows::<S, 4>(simd, row, last);
        }
        for row in rows - rows % 4..rows {
            self.rows::<S, 1>(simd, row, last);
        }
    }
}

impl<T: Element> Dots<'_, T> {
    #[inline(always)]
    fn rows<S: Simd, const HEIGHT: usize>(&self, simd: S, first: usize, last: T::Mask<S>) {
        let (Task { out, a, b, base }, lanes) = (self.0, lanes::<T, S>());
        let (mut sums, whole) = (
            [T::splat(simd, T::zero()); HEIGHT],
            (a.columns - 1) / lanes * lanes,
        );
        // SAFETY: the rows and the masked columns lie within the task's matrices.
        unsafe {
            macro_rules! add_vector {
                ($inner:expr, $mask:expr) => {
                    let right = T::load(simd, $mask, b.start.add($inner));
                    for (row, sum) in (first..).zip(&mut sums) {
                        *sum = T::multiply_add(
                            simd,
                            [T::load(simd, $mask, a.at(row, 0).add($inner)), right],
                            *sum,
                        );
                    }
                };
            }
            for inner in (0..whole).step_by(lanes) {
                add_vector!(inner, None);
            }
            add_vector!(whole, Some(last));
            for (row, sum) in (first..).zip(sums) {
                out.at(row, 0).write(
                    base.map_or(T::zero(), |base| base.at(row, 0).read()) + T::total(simd, sum),
                );
            }
        }
    }
}

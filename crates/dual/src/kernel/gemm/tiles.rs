//! The innermost loops of a product, a tile of registers at a time.

use pulp::{Simd, WithSimd};

use super::vectors::{Element, lanes};
use super::{Raw, Task};
use crate::kernel::simd::dispatch;

/// A task whose result, base and right factor have contiguous rows.
pub(super) struct RegisterTiles<'a, T> {
    pub task: &'a Task<T>,
    /// Whether the base is the result, and joins the finished sum. A long sum then rounds in blocks.
    pub adds_base_last: bool,
}

impl<T: Element> RegisterTiles<'_, T> {
    #[inline(never)]
    pub fn run(self) {
        dispatch(self);
    }
}

impl<T: Element> WithSimd for RegisterTiles<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (lanes, most_vectors) = (lanes::<T, S>(), if S::REGISTER_COUNT >= 32 { 4 } else { 2 });
        let mut column = 0;
        while column < self.task.out.columns {
            let width = (self.task.out.columns - column).min(most_vectors * lanes);
            let last = T::first_lanes(simd, (width - 1) % lanes + 1);
            let is_whole = width == most_vectors * lanes;
            match width.div_ceil(lanes) {
                1 => self.panel::<S, 1>(simd, column, last, false),
                3 if const { S::REGISTER_COUNT >= 32 } => {
                    self.panel::<S, 3>(simd, column, last, false)
                }
                4 if const { S::REGISTER_COUNT >= 32 } => {
                    self.panel::<S, 4>(simd, column, last, is_whole)
                }
                _ => self.panel::<S, 2>(simd, column, last, is_whole),
            }
            column += width;
        }
    }
}

impl<T: Element> RegisterTiles<'_, T> {
    /// Computes all rows of `WIDTH` vectors of columns, the `last` of which may be partial.
    #[inline(always)]
    fn panel<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        column: usize,
        last: T::Mask<S>,
        is_whole: bool,
    ) {
        let mut row = 0;
        let last = Some(last);
        while row < self.task.out.rows {
            row += match self.task.out.rows - row {
                1 => self.tile::<S, 1, WIDTH>(simd, row, column, last),
                2 | 3 => self.tile::<S, 2, WIDTH>(simd, row, column, last),
                4 | 5 | 8 => self.tile::<S, 4, WIDTH>(simd, row, column, last),
                // Nearly all of a large product is here, and some processors mask slowly.
                _ if const { WIDTH == if S::REGISTER_COUNT >= 32 { 4 } else { 2 } } && is_whole => {
                    self.tile::<S, 6, WIDTH>(simd, row, column, None)
                }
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
        last: Option<T::Mask<S>>,
    ) -> usize {
        let (Task { out, a, b, base }, lanes) = (self.task, lanes::<T, S>());
        let mask = |vector: usize| if vector + 1 == WIDTH { last } else { None };
        let place = |matrix: &Raw<T>, row: usize, vector: usize| {
            matrix
                .start
                .wrapping_add(row * matrix.row_step + column + vector * lanes)
        };
        let mut sums = [[T::splat(simd, T::neg_zero()); WIDTH]; HEIGHT];
        // SAFETY: the tile's rows and masked columns lie within the task's matrices.
        unsafe {
            if let (Some(base), false) = (base, self.adds_base_last) {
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
            if self.adds_base_last {
                for i in 0..HEIGHT {
                    for j in 0..WIDTH {
                        let base = T::load(simd, mask(j), place(out, row + i, j));
                        sums[i][j] = T::add_vectors(simd, base, sums[i][j]);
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
pub(super) struct Dots<'a, T>(pub &'a Task<T>);

impl<T: Element> WithSimd for Dots<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let rows = self.0.out.rows;
        let last = T::first_lanes(simd, (self.0.a.columns - 1) % lanes::<T, S>() + 1);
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
        let mut sums = [T::splat(simd, T::zero()); HEIGHT];
        let whole = (a.columns - 1) / lanes * lanes;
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

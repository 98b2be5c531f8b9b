//! Householder QR of a tall matrix that arrives a few rows at a time.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, Mat, MatRef, Par};

use super::dense::{Clock, matrix};
use super::vector::{add_scaled, dot, norm};
use crate::Error;
use crate::status::Halt;

/// Columns that are reflected one by one, before the rest are updated by matrix products.
const PANEL: usize = 32;
/// Rows that are gathered before they are folded in.
const BLOCK: usize = 256;

/// R and z such that |J d + r|² and |R d + z|² differ by a constant, for the rows of J and r so far.
///
/// faer's own QR wants all rows at once, and skips columns that it judges dependent by a threshold
/// far above what a fit in plain powers of x needs.
pub(crate) struct Triangle {
    /// R, with z as one more column.
    factor: Mat<f64>,
    block: Mat<f64>,
    waiting: usize,
}

impl Triangle {
    pub fn new(columns: usize) -> Result<Self, Error> {
        Self::starting_from(matrix(columns, columns + 1, |_, _| 0.0)?)
    }

    /// Continues from an upper triangle with z beside it.
    pub fn starting_from(factor: Mat<f64>) -> Result<Self, Error> {
        Ok(Self {
            block: matrix(BLOCK, factor.ncols(), |_, _| 0.0)?,
            factor,
            waiting: 0,
        })
    }

    /// Takes a row of J, followed by its residual.
    pub fn push(&mut self, row: impl Iterator<Item = f64>, clock: &mut Clock) -> Result<(), Halt> {
        for (column, entry) in row.enumerate() {
            self.block[(self.waiting, column)] = entry;
        }
        self.waiting += 1;
        if self.waiting == BLOCK {
            self.fold(clock)?;
        }
        Ok(())
    }

    /// R, with z as one more column.
    pub fn finish(mut self, clock: &mut Clock) -> Result<Mat<f64>, Halt> {
        self.fold(clock)?;
        Ok(self.factor)
    }

    fn fold(&mut self, clock: &mut Clock) -> Result<(), Halt> {
        let rows = std::mem::take(&mut self.waiting);
        let columns = self.factor.nrows();
        let is_needed = |&column: &usize| {
            let entries = &self.block.col_as_slice(column)[..rows];
            entries.iter().any(|&entry| entry != 0.0)
        };
        let start = (0..columns).find(is_needed).unwrap_or(columns);
        for first in (start..columns).step_by(PANEL) {
            clock()?;
            // The last panel takes z with it, so a narrow matrix needs no products.
            let end = (first + PANEL).min(columns);
            let reach = if end == columns { end + 1 } else { end };
            let mut weights = Vec::with_capacity(PANEL);
            for column in first..end {
                let (done, rest) = self.block.as_mut().split_at_col_mut(column + 1);
                let tail = &mut entries(done.col_mut(column))[..rows];
                let weight = reflector(&mut self.factor[(column, column)], tail);
                for (later, target) in (column + 1..reach).zip(rest.col_iter_mut()) {
                    let head = &mut self.factor[(column, later)];
                    reflect(weight, tail, head, &mut entries(target)[..rows]);
                }
                weights.push(weight);
            }
            if end < columns {
                self.reflect_trailing(rows, first, &weights)?;
            }
        }
        Ok(())
    }

    /// Applies a panel's reflections to the columns after it, as I − V T V' with T⁻¹ from V'V.
    fn reflect_trailing(
        &mut self,
        rows: usize,
        first: usize,
        weights: &[f64],
    ) -> Result<(), Error> {
        let width = weights.len();
        let end = first + weights.len();
        let (panel, mut trailing) = self.block.get_mut(..rows, first..).split_at_col_mut(width);
        let (tails, mut heads): (MatRef<f64>, _) =
            (panel.rb(), self.factor.get_mut(first..end, end..));
        let mut overlaps = matrix(width, width, |_, _| 0.0)?;
        matmul(
            &mut overlaps,
            Accum::Replace,
            tails.transpose(),
            tails,
            1.0,
            Par::Seq,
        );
        for (index, weight) in weights.iter().enumerate() {
            overlaps[(index, index)] = weight.recip();
        }
        let mut shares = matrix(width, heads.ncols(), |row, column| heads[(row, column)])?;
        matmul(
            &mut shares,
            Accum::Add,
            tails.transpose(),
            trailing.rb(),
            1.0,
            Par::Seq,
        );
        solve_lower_triangular_in_place(overlaps.as_ref(), shares.as_mut(), Par::Seq);
        heads -= &shares;
        matmul(
            trailing.rb_mut(),
            Accum::Add,
            tails,
            &shares,
            -1.0,
            Par::Seq,
        );
        Ok(())
    }
}

pub(super) fn entries(column: ColMut<'_, f64>) -> &mut [f64] {
    column
        .try_as_col_major_mut()
        .expect("matrices are stored by columns")
        .as_slice_mut()
}

/// Makes the reflection I − τ (1, v)(1, v)' that takes (head, tail) to (±length, 0). It leaves that
/// length in `head` and v in `tail`, and returns τ.
pub(super) fn reflector(head: &mut f64, tail: &mut [f64]) -> f64 {
    let length = -head.hypot(norm(tail)).copysign(*head);
    let gap = *head - length;
    *head = length;
    if gap == 0.0 {
        return 2.0;
    }
    tail.iter_mut().for_each(|entry| *entry /= gap);
    -gap / length
}

pub(super) fn reflect(weight: f64, v: &[f64], head: &mut f64, tail: &mut [f64]) {
    let share = weight * (*head + dot(v, tail));
    *head -= share;
    add_scaled(tail, -share, v);
}

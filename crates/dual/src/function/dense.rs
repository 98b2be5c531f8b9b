//! Dense Jacobians and Hessians, from products with the columns of the identity.

use std::ops::ControlFlow;

use super::Precision;
use super::compiled::Goal;
use super::engine::Engine;
use crate::derive::{CurvatureMatrix, Request};
use crate::math::Error;
use crate::math::matrix::Matrix;
use crate::trace::watch::Kinks;

const MOST_ENTRIES: usize = 1 << 30;
/// A block of rows may have this many entries, or four for each slot of the tape if that is more.
const LEAST_BLOCK: usize = 1 << 21;

/// Takes some outputs, and their rows of the Jacobian one after another.
pub(super) type TakeRows<'a, T> = dyn FnMut(&[T], &[T]) -> ControlFlow<()> + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Product {
    Forward,
    Transposed,
    Hessian,
}

impl<T: Precision> Engine<'_, T> {
    pub fn hessian(&mut self, x: &[T]) -> Result<Matrix<T>, Error> {
        self.tapes.mark_kinks(Kinks::Everywhere);
        self.matrix(Product::Hessian, x, x.len())
    }

    /// By rows or by columns, whichever there are fewer of.
    pub fn jacobian(&mut self, x: &[T]) -> Result<Matrix<T>, Error> {
        self.go_to(x, Goal::Slopes)?;
        let rows = self.tapes.outputs().len();
        self.matrix(
            if rows < x.len() {
                Product::Transposed
            } else {
                Product::Forward
            },
            x,
            rows,
        )
    }

    /// The Jacobian in blocks of rows, none of which takes much more memory than the tape does.
    /// Between sweeps `take` gets an empty block, as a chance to stop.
    pub fn jacobian_rows(&mut self, x: &[T], take: &mut TakeRows<T>) -> Result<(), Error> {
        self.go_to(x, Goal::Slopes)?;
        let values: Vec<T> = self.tapes.outputs().collect();
        let (rows, columns) = (values.len(), x.len());
        let (mut unit, mut line) = (
            vec![T::zero(); rows.min(columns)],
            vec![T::zero(); rows.max(columns)],
        );
        if rows < columns {
            for (row, value) in values.iter().enumerate() {
                unit[row] = T::one();
                self.derive(Request::Vjp(Some(&unit)), x, &mut line)?;
                unit[row] = T::zero();
                if take(&[*value], &line).is_break() {
                    break;
                }
            }
            return Ok(());
        }
        let height = LEAST_BLOCK.max(4 * self.tapes.tapes[0].primal().slots) / columns.max(1);
        let height = height.min(rows).max(1);
        let mut block = zeros(height, columns)?;
        for (first, values) in (0..).step_by(height).zip(values.chunks(height)) {
            for column in 0..columns {
                unit[column] = T::one();
                self.derive(Request::Jvp(&unit), x, &mut line)?;
                unit[column] = T::zero();
                for (row, &entry) in block.chunks_mut(columns).zip(&line[first..]) {
                    row[column] = entry;
                }
                if take(&[], &[]).is_break() {
                    return Ok(());
                }
            }
            if take(values, &block[..values.len() * columns]).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn matrix(&mut self, product: Product, x: &[T], rows: usize) -> Result<Matrix<T>, Error> {
        let columns = x.len();
        if rows.saturating_mul(columns) > MOST_ENTRIES {
            return Err(Error::MatrixTooLarge { rows, columns });
        }
        self.go_to(x, Goal::Slopes)?;
        let mut matrix = zeros(rows, columns)?;
        // Product number `line` gives a row of a transposed Jacobian, and otherwise a column.
        let (lines, len, line_step, entry_step) = match product {
            Product::Transposed => (rows, columns, columns, 1),
            _ => (columns, rows, 1, columns),
        };
        self.tapes.expect_passes(lines);
        let (mut unit, mut result) = (vec![T::zero(); lines], vec![T::zero(); len]);
        for line in 0..lines {
            unit[line] = T::one();
            match product {
                Product::Forward => self.derive(Request::Jvp(&unit), x, &mut result)?,
                Product::Transposed => self.derive(Request::Vjp(Some(&unit)), x, &mut result)?,
                Product::Hessian => self.derive(
                    Request::Curvature(CurvatureMatrix::Hessian, &unit),
                    x,
                    &mut result,
                )?,
            }
            unit[line] = T::zero();
            for (index, &entry) in result.iter().enumerate() {
                matrix[line * line_step + index * entry_step] = entry;
            }
        }
        Ok(Matrix::new(rows, columns, matrix))
    }
}

fn zeros<T: Precision>(rows: usize, columns: usize) -> Result<Vec<T>, Error> {
    let mut entries = Vec::new();
    entries
        .try_reserve_exact(rows * columns)
        .map_err(|_| Error::OutOfMemory { rows, columns })?;
    entries.resize(rows * columns, T::zero());
    Ok(entries)
}

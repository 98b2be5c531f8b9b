//! Factorizations, by faer. They work in `f64` for either format, on the calling thread.

mod adjugate;
mod exponential;
mod lu;
mod scaling;
mod sparse;
mod spectral;
mod system;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatRef, Par};

use self::lu::Lu;
pub(super) use self::sparse::{Factors, Orderings};
pub(super) use self::system::orderings_of;
pub(crate) use self::system::solve_system;
use super::Cells;
use crate::ir::linalg::{Linalg, MatrixPart, Operation};
use crate::ir::{Grid, Input, Step};
use crate::math::Format;

/// Fills the outputs of a step. Where a matrix has no such factors, they are all NaN.
pub(crate) fn run<T: Format>(memory: Cells<T>, step: &Step, it: &Linalg) {
    let load = |(shape, input): (&Grid, &Input)| {
        let cells = &memory[input.view.span()];
        let entry = |row, column| T::widened(cells[shape.at(row, column)].get());
        Mat::from_fn(shape.rows, shape.columns, entry)
    };
    let inputs = it.shapes.iter().zip(&step.inputs).map(load).collect();
    let results = evaluate(it.operation, inputs, T::widened(T::epsilon()));
    for (index, output) in step.outputs.iter().enumerate() {
        let cells = &memory[output.view.span()];
        let Some(result) = results.as_ref().map(|results| &results[index]) else {
            cells.iter().for_each(|cell| cell.set(T::nan()));
            continue;
        };
        for (cells, row) in cells.chunks(result.ncols().max(1)).zip(result.row_iter()) {
            (cells.iter().zip(row.iter())).for_each(|(cell, &entry)| cell.set(T::narrowed(entry)));
        }
    }
}

/// `epsilon` is that of the format which the inputs were rounded to.
#[inline(never)]
fn evaluate(operation: Operation, inputs: Vec<Mat<f64>>, epsilon: f64) -> Option<Vec<Mat<f64>>> {
    let mut inputs = inputs.into_iter();
    let (a, mut others): (_, Vec<_>) = (inputs.next()?, inputs.collect());
    let scalar = |value: f64| Mat::full(1, 1, value);
    let regular = |a| Some(Lu::new(a)).filter(|lu| !lu.is_singular(epsilon));
    let result = match operation {
        Operation::Cholesky => cholesky(a)?,
        Operation::Solve(part) => {
            let mut right = others.pop()?;
            match part {
                MatrixPart::Lower => {
                    solve_lower_triangular_in_place(a.as_ref(), right.as_mut(), Par::Seq)
                }
                MatrixPart::Upper => {
                    solve_upper_triangular_in_place(a.as_ref(), right.as_mut(), Par::Seq)
                }
                MatrixPart::Whole | MatrixPart::Half => right = regular(a)?.solve(right.as_ref()),
            }
            right
        }
        Operation::Inverse => {
            let identity = Mat::identity(a.nrows(), a.nrows());
            regular(a)?.solve(identity.as_ref())
        }
        Operation::Determinant => scalar(Lu::new(a).determinant().value()),
        Operation::LnDeterminant => {
            scalar(regular(a).map_or(f64::NEG_INFINITY, |it| it.determinant().ln()))
        }
        Operation::Adjugate => adjugate::adjugate(finite(a)?, &others),
        Operation::Exponential => exponential::exponential(finite(a)?, &others),
        Operation::Eigen => return spectral::eigen(finite(take(a, MatrixPart::Lower))?, epsilon),
        Operation::Singular => return spectral::singular(finite(a)?, epsilon),
        Operation::Take(part) => take(a, part),
        Operation::Ties => spectral::ties([&a, &others[0]], [&others[1], &others[2]]),
    };
    Some(vec![result])
}

fn finite(matrix: Mat<f64>) -> Option<Mat<f64>> {
    matrix.is_all_finite().then_some(matrix)
}

fn take(mut matrix: Mat<f64>, part: MatrixPart) -> Mat<f64> {
    for index in 0..matrix.ncols() {
        let column = matrix.col_as_slice_mut(index);
        match part {
            MatrixPart::Whole => {}
            MatrixPart::Upper => column[index + 1..].fill(0.0),
            MatrixPart::Lower | MatrixPart::Half => column[..index].fill(0.0),
        }
        if part == MatrixPart::Half {
            column[index] *= 0.5;
        }
    }
    matrix
}

fn cholesky(mut a: Mat<f64>) -> Option<Mat<f64>> {
    let need = cholesky_in_place_scratch::<f64>(a.nrows(), Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(
        a.as_mut(),
        Default::default(),
        Par::Seq,
        stack,
        Default::default(),
    )
    .ok()?;
    finite(take(a, MatrixPart::Lower))
}

/// faer's operator would ask the global setting for threads, which a program may have disabled.
fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    matmul(out.as_mut(), Accum::Replace, a, b, 1.0, Par::Seq);
    out
}

//! Steps of linear algebra.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::{Grid, Sparsity};
use crate::list::CollectVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// X in A X = B, for a part of A.
    Solve(MatrixPart),
    Inverse,
    Determinant,
    LnDeterminant,
    /// The adjugate of the first input, or with more inputs its derivative along each of them in
    /// turn. `Exponential` takes its inputs in the same way.
    Adjugate,
    Exponential,
    /// The eigenvalues in ascending order and a column for each, read from the lower triangle. The
    /// last output, here and of `Singular`, is how far rounding may have moved each value.
    Eigen,
    /// The singular values in descending order, U and V, of a matrix that is not wide.
    Singular,
    /// A part of a matrix, among zeros.
    Take(MatrixPart),
    /// 1 where an entry of a column is too near an entry of a row to tell apart, given a column
    /// and a row of their noise. It is flat.
    Ties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MatrixPart {
    Whole,
    Lower,
    Upper,
    /// The lower triangle with half the diagonal. With its transpose it makes a symmetric matrix.
    Half,
}

/// An operation, with the shape of each input counted from the start of its view. Those views are
/// dense, by rows or by columns, and the outputs are dense by rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Linalg {
    pub operation: Operation,
    pub shapes: Vec<Grid>,
}

impl MatrixPart {
    pub fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            Self::Whole | Self::Half => self,
        }
    }
}

impl Linalg {
    pub fn new(operation: Operation, inputs: impl Iterator<Item = Grid>) -> Self {
        Self {
            operation,
            shapes: inputs.map(|grid| Grid { start: 0, ..grid }).collect_vec(),
        }
    }

    /// The rows and columns of each output.
    pub fn results(&self) -> Vec<(usize, usize)> {
        let first = self.shapes[0];
        let last = self.shapes[self.shapes.len() - 1];
        let (rows, columns) = (first.rows, first.columns);
        match self.operation {
            Operation::Determinant | Operation::LnDeterminant => vec![(1, 1)],
            Operation::Eigen => vec![(rows, 1), (rows, rows), (rows, 1)],
            Operation::Singular => vec![
                (columns, 1),
                (rows, columns),
                (columns, columns),
                (columns, 1),
            ],
            _ => vec![(rows, last.columns)],
        }
    }

    /// The method that a user called.
    pub fn name(&self) -> &'static str {
        match self.operation {
            Operation::Cholesky => "cholesky",
            Operation::Solve(MatrixPart::Lower) => "solve_lower",
            Operation::Solve(MatrixPart::Upper) => "solve_upper",
            Operation::Solve(_) => "solve",
            Operation::Inverse => "inverse",
            Operation::Determinant => "determinant",
            Operation::LnDeterminant => "ln_determinant",
            Operation::Adjugate => "adjugate",
            Operation::Exponential => "matrix_exp",
            Operation::Eigen => "symmetric_eigen",
            Operation::Singular => "singular_values",
            Operation::Take(_) => "triangle",
            Operation::Ties => "ties",
        }
    }
}

/// A square matrix with a fixed pattern. A step that solves with it takes its entries and a right side.
#[derive(Debug)]
pub(crate) struct LinearSystem {
    /// By columns, which is the order of the entries.
    pub pattern: Arc<Sparsity>,
    /// What the kernel keeps between solves, so that a derivative uses the factors of the value.
    pub solver: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl LinearSystem {
    pub fn new(pattern: Arc<Sparsity>) -> Arc<Self> {
        let solver = OnceLock::new();
        Arc::new(Self { pattern, solver })
    }

    /// One owner's share of the memory of the pattern.
    pub fn bytes(self: &Arc<Self>) -> usize {
        self.pattern.bytes().div_ceil(Arc::strong_count(self))
    }
}

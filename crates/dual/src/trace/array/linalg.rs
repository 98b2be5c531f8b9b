//! Factorizations and solves.

use std::sync::Arc;

use num_traits::Float;

use super::{Array, misfit};
use crate::ir::Kind;
use crate::ir::linalg::{Linalg, MatrixPart, Operation};
use crate::kernel::simd::require_factorizations;
use crate::list::CollectVec;
use crate::op::Op;
use crate::trace::Var;
use crate::trace::current::with_recorder;

/// A factorization and the rule of its derivative hold about this many copies of the operands.
const WORKING_COPIES: usize = 8;

/// Linear algebra, with the `linalg` feature. Each call is one step of the tape, with a rule of its
/// own at every order. It computes in `f64` in either precision.
///
/// A matrix that has no such result gives NaN or infinities, from which a line search backs off.
///
/// ```
/// use dual::{Array, Function};
///
/// let mut f = Function::new(|x| Array::new(2, 2, x).ln_determinant());
/// assert_eq!(f.gradient(&[4.0, 2.0, 2.0, 2.0])?, [0.5, -0.5, -0.5, 1.0]);
/// # Ok::<(), dual::Error>(())
/// ```
impl Array {
    /// The lower triangular L with L L' = `self`, of which only the lower triangle is read. It is all
    /// NaN unless that is positive definite.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        self.square("cholesky").factored(Operation::Cholesky, &[])[0]
    }

    /// X with `self` X = `right`, by elimination with row exchanges. It is NaN if rounding the entries
    /// of `self` could make that singular.
    #[track_caller]
    pub fn solve(self, right: Self) -> Self {
        self.solved("solve", MatrixPart::Whole, right)
    }

    /// Like [`solve`](Self::solve), with only the lower triangle of `self`.
    #[track_caller]
    pub fn solve_lower(self, right: Self) -> Self {
        self.solved("solve_lower", MatrixPart::Lower, right)
    }

    /// Like [`solve`](Self::solve), with only the upper triangle of `self`.
    #[track_caller]
    pub fn solve_upper(self, right: Self) -> Self {
        self.solved("solve_upper", MatrixPart::Upper, right)
    }

    /// The inverse matrix.
    #[track_caller]
    pub fn inverse(self) -> Self {
        self.square("inverse").factored(Operation::Inverse, &[])[0]
    }

    /// The determinant. Its derivatives are right at a singular matrix too.
    #[must_use]
    #[track_caller]
    pub fn determinant(self) -> Var {
        self.square("determinant")
            .factored(Operation::Determinant, &[])[0]
            .get(0, 0)
    }

    /// The logarithm of the determinant, with no overflow. It is NaN if that is negative, and -∞ if
    /// it is zero to rounding.
    #[must_use]
    #[track_caller]
    pub fn ln_determinant(self) -> Var {
        (self.square("ln_determinant")).factored(Operation::LnDeterminant, &[])[0].get(0, 0)
    }

    /// A column of the eigenvalues in ascending order, and a matrix with a unit eigenvector in each
    /// column. Only the lower triangle is read.
    ///
    /// Where eigenvalues repeat, derivatives are right for whatever does not depend on the choice
    /// among their vectors, such as a sum over the eigenvalues. Such a point is a special one.
    #[track_caller]
    pub fn symmetric_eigen(self) -> (Self, Self) {
        let results = self
            .square("symmetric_eigen")
            .factored(Operation::Eigen, &[]);
        results[0].watch_for_ties(results[2]);
        (results[0], results[1])
    }

    /// The eigenvalues of [`symmetric_eigen`](Self::symmetric_eigen).
    #[track_caller]
    pub fn symmetric_eigenvalues(self) -> Self {
        self.symmetric_eigen().0
    }

    /// A column of the singular values in descending order, as many as the shorter side is long.
    #[track_caller]
    pub fn singular_values(self) -> Self {
        let tall = if self.rows() < self.columns() {
            self.transpose()
        } else {
            self
        };
        let results = tall.factored(Operation::Singular, &[]);
        // A singular value of zero is tied with its own negative.
        let [values, noise] = [0, 3].map(|it| Self::concat_rows(&[results[it], 0.0.into()]));
        values.watch_for_ties(noise);
        results[0]
    }

    /// The matrix exponential. [`exp`](Self::exp) is the elementwise one.
    #[track_caller]
    pub fn matrix_exp(self) -> Self {
        self.square("matrix_exp")
            .factored(Operation::Exponential, &[])[0]
    }

    /// A column of the entries on the diagonal of a square matrix. It costs nothing on replay.
    #[track_caller]
    pub fn diagonal(self) -> Self {
        Self {
            grid: self.square("diagonal").grid.diagonal(),
            ..self
        }
    }

    #[track_caller]
    fn square(self, method: &str) -> Self {
        if self.rows() != self.columns() {
            misfit(format!(
                "`{method}` needs a square matrix, not a {} one",
                self.shape()
            ));
        }
        self
    }

    #[track_caller]
    fn solved(self, method: &str, part: MatrixPart, right: Self) -> Self {
        if self.square(method).rows() != right.rows() {
            misfit(format!(
                "`{method}` with a {} matrix cannot take a {} right side",
                self.shape(),
                right.shape()
            ));
        }
        self.factored(Operation::Solve(part), &[right])[0]
    }

    #[track_caller]
    fn factored(self, operation: Operation, others: &[Self]) -> Vec<Self> {
        let solid = |array: &Self| {
            if array.grid.is_solid() {
                array.placed()
            } else {
                array.dense().placed()
            }
        };
        let inputs: Vec<Self> = [self].iter().chain(others).map(solid).collect_vec();
        let entries: usize = inputs.iter().map(|input| input.len()).sum();
        let bytes = WORKING_COPIES * size_of::<f64>() * entries;
        Self::record(&[], |recorder| {
            require_factorizations().and_then(|()| recorder.require(bytes))
        });
        let linalg = Linalg::new(operation, inputs.iter().map(|input| input.grid));
        let shapes = linalg.results();
        Self::whole(Kind::Linalg(Arc::new(linalg)), &inputs, &shapes, |_, _| {})
    }

    /// Compares the neighbours in a sorted column. The rules take tied values to stay together, so a
    /// point where they could part is thin, and its derivatives are limits.
    #[track_caller]
    fn watch_for_ties(self, noise: Self) {
        if self.active && self.rows() > 1 {
            let [lower, lower_noise] = [self, noise].map(|it| it.slice(..self.rows() - 1, ..));
            let [upper, upper_noise] = [self, noise].map(|it| it.slice(1.., ..));
            let others = [upper.transpose(), lower_noise, upper_noise.transpose()];
            let ties = lower.factored(Operation::Ties, &others)[0].diagonal();
            // Dividing by a gap this small loses most digits too.
            let [a, b] = [lower.detach(), upper.detach()];
            let is_close = (a - b)
                .abs()
                .at_most(Var::epsilon().powf(0.6) * (a.abs() + b.abs()));
            let parted = (ties + is_close).select(lower, upper);
            for (lower, upper) in lower.to_vec().into_iter().zip(parted.to_vec()) {
                _ = lower == upper;
            }
            if with_recorder(|recorder| Ok(recorder.trace.kinks.meet(Op::NearKink)[0])) {
                _ = lower.binary(Op::NearKink, upper);
            }
        }
    }
}

//! Matrix products, reductions and losses.

use super::{Array, misfit, operation};
use crate::ir::{Grid, Kind, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;
use crate::trace::Var;

/// Products and reductions. A `row_` reduction gives a column with one entry for each row, and a
/// `column_` reduction gives a row, so that either broadcasts against the array that it came from.
impl Array {
    /// The matrix product. Use [`transpose`](Self::transpose) on either side at no cost.
    pub fn matmul(self, other: Self) -> Self {
        self.product_with(other, None)
    }

    /// `self.matmul(weights) + bias` as one step, with an entry of `bias` for each column.
    pub fn affine(self, weights: Self, bias: Self) -> Self {
        if bias.len() != weights.columns() {
            misfit(format!(
                "{} weights need {} biases, not {}",
                weights.shape(),
                weights.columns(),
                bias.len()
            ));
        }
        self.product_with(weights, Some(bias.dense()))
    }

    /// The sum of all entries.
    #[must_use]
    pub fn sum(self) -> Var {
        if self.is_empty() {
            return Var::constant(0.0);
        }
        self.added_up(Op::Copy, &[self], 1).get(0, 0)
    }

    /// The mean of all entries.
    #[must_use]
    pub fn mean(self) -> Var {
        self.sum() / self.len() as f64
    }

    /// The product of all entries.
    #[must_use]
    pub fn product(self) -> Var {
        self.flat().row_products().get(0, 0)
    }

    /// The sum of the products of corresponding entries of two vectors, or of two matrices of one
    /// shape.
    #[must_use]
    pub fn dot(self, other: Self) -> Var {
        (self * self.shaped_like(other)).sum()
    }

    /// The sum of the squares of all entries.
    #[must_use]
    pub fn squared_norm(self) -> Var {
        self.unary(Op::Square).sum()
    }

    /// The sum of the squared differences from `targets`, which pair up as in [`dot`](Self::dot).
    #[must_use]
    pub fn squared_error(self, targets: Self) -> Var {
        (self - self.shaped_like(targets)).squared_norm()
    }

    /// ln Σ e^x over all entries, with no overflow.
    #[must_use]
    pub fn logsumexp(self) -> Var {
        self.flat().row_logsumexps().get(0, 0)
    }

    /// The sum of each row.
    pub fn row_sums(self) -> Self {
        self.matmul(Self::filled(self.columns(), 1.0))
    }

    /// The product of each row.
    pub fn row_products(self) -> Self {
        self.halving(Op::Mul, 1.0)
    }

    /// The largest entry of each row, ignoring NaN.
    pub fn row_maxima(self) -> Self {
        self.halving(Op::Max, f64::NEG_INFINITY)
    }

    /// The smallest entry of each row, ignoring NaN.
    pub fn row_minima(self) -> Self {
        self.halving(Op::Min, f64::INFINITY)
    }

    /// ln Σ e^x over each row, with no overflow.
    pub fn row_logsumexps(self) -> Self {
        if self.columns() == 0 {
            Self::filled(self.rows(), f64::NEG_INFINITY)
        } else {
            self.normalizers(None)
        }
    }

    /// The sum of each column.
    pub fn column_sums(self) -> Self {
        self.transpose().row_sums().transpose()
    }

    /// The product of each column.
    pub fn column_products(self) -> Self {
        self.transpose().row_products().transpose()
    }

    /// The largest entry of each column, ignoring NaN.
    pub fn column_maxima(self) -> Self {
        self.transpose().row_maxima().transpose()
    }

    /// The smallest entry of each column, ignoring NaN.
    pub fn column_minima(self) -> Self {
        self.transpose().row_minima().transpose()
    }

    /// ln Σ e^x over each column, with no overflow.
    pub fn column_logsumexps(self) -> Self {
        self.transpose().row_logsumexps().transpose()
    }

    /// Each row of logits as probabilities.
    pub fn softmax(self) -> Self {
        // A huge normaliser is too coarse to give probabilities, but will do as a shift.
        let shifted = self - self.detach().row_logsumexps().unary(Op::FiniteOrZero);
        (shifted - shifted.row_logsumexps()).exp()
    }

    /// For each row of logits, -ln of the softmax probability of its class.
    ///
    /// `labels` holds a class index for each row. Pass them as a function's data, and one recording
    /// serves every batch. An index out of range gives [`Error::Label`](crate::Error::Label).
    pub fn softmax_cross_entropy(self, labels: Self) -> Self {
        if labels.len() != self.rows() || self.columns() == 0 {
            misfit(format!(
                "{} logits need a class or more and one label for each row, not {}",
                self.shape(),
                labels.len()
            ));
        }
        self.normalizers(Some(labels.dense()))
    }

    fn flat(self) -> Self {
        self.reshape(1, self.len())
    }

    /// A constant column.
    fn filled(rows: usize, value: f64) -> Self {
        Self::record(&[], |recorder| {
            recorder.require(rows.saturating_mul(size_of::<f64>()))
        });
        Self::column(&vec![value; rows])
    }

    /// `other` in this array's shape. Nothing broadcasts, so a row and a column can't make a table.
    fn shaped_like(self, other: Self) -> Self {
        let is_vector = |array: Self| array.rows() == 1 || array.columns() == 1;
        let comparable = self.rows() == other.rows() || (is_vector(self) && is_vector(other));
        if self.len() != other.len() || !comparable {
            misfit(format!(
                "the entries of a {} array and a {} array do not pair up",
                self.shape(),
                other.shape()
            ));
        }
        if self.rows() == other.rows() {
            other
        } else {
            other.transpose()
        }
    }

    fn product_with(self, other: Self, bias: Option<Self>) -> Self {
        if self.columns() != other.rows() {
            misfit(format!(
                "cannot multiply a {} matrix by a {} matrix",
                self.shape(),
                other.shape()
            ));
        }
        let operands = [self, other, bias.unwrap_or(self)].map_each(Self::placed);
        let active = operands.iter().any(|operand| operand.active);
        Self::push(
            &operands,
            (self.rows(), other.columns()),
            active,
            |_, out| {
                let factors =
                    [operands[0], operands[1]].map_each(|factor| (factor.place(), factor.active));
                Ok(Step::matmul(
                    factors,
                    bias.map(|_| operands[2].input()),
                    out,
                    Write::Set,
                ))
            },
        )
    }

    /// Combines the halves of each row until one column is left.
    fn halving(mut self, op: Op, empty: f64) -> Self {
        if self.columns() == 0 {
            return Self::filled(self.rows(), empty);
        }
        while self.columns() > 1 {
            let half = self.columns() / 2;
            let combined = self
                .slice(.., ..half)
                .binary(op, self.slice(.., half..2 * half));
            let odd = self.slice(.., 2 * half..);
            self = if odd.columns() == 0 {
                combined
            } else {
                Self::concat_columns(&[combined, odd])
            };
        }
        self
    }

    /// A column of `count` sums, each over an equal share of the entries of `op(operands)`. The
    /// operands have this array's shape, and only the first may be active.
    fn added_up(self, op: Op, operands: &[Self], count: usize) -> Self {
        let operands: Vec<Self> = operands
            .iter()
            .map(|operand| operand.placed())
            .collect_vec();
        Self::push(&operands, (count, 1), self.active, |_, out| {
            let shares = Grid {
                columns: self.len() / count,
                row_step: 1,
                column_step: 0,
                ..out
            };
            Ok(operation(
                op,
                operands.iter().map(|operand| operand.input()).collect_vec(),
                View::of_grid(shares),
            ))
        })
    }

    /// The largest entry of each row, and with labels a 1 at the class of each row.
    fn maxima_and_marks(self, labels: Option<Self>) -> (Self, Option<Self>) {
        let operands = [self, labels.unwrap_or(self)];
        let mut marks = None;
        let maxima = Self::push(&operands, (self.rows(), 1), false, |recorder, out| {
            let inputs = [self]
                .into_iter()
                .chain(labels)
                .map(|array| View::around(array.place()).read(false));
            if labels.is_some() {
                marks = Some(Grid {
                    start: recorder.array_slots(self.len())?.start,
                    ..self.grid
                });
            }
            let outputs = [out]
                .into_iter()
                .chain(marks)
                .map(|grid| View::around(grid).written(Write::Set));
            Ok(Step::new(
                Kind::RowMaximum,
                inputs.collect_vec(),
                outputs.collect_vec(),
            ))
        });
        (maxima, marks.map(|grid| Self { grid, ..maxima }))
    }

    /// ln Σ e^x over each row, less the entry at the row's label if there are labels.
    fn normalizers(self, labels: Option<Self>) -> Self {
        let logits = self.dense().placed();
        let labels = labels.map(Self::placed);
        let (maxima, marks) = logits.maxima_and_marks(labels);
        let shifted = logits.binary(Op::Gap, maxima);
        let totals = shifted.added_up(Op::Copy, &[shifted.exp()], self.rows());
        match marks.map(|marks| shifted.added_up(Op::Keep, &[shifted, marks], self.rows())) {
            Some(labelled) => totals.ln() - labelled,
            None => totals.ln() + maxima,
        }
    }
}

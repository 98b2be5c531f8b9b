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
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.product_with(other, None)
    }

    /// `self.matmul(weights) + bias` as one step, with an entry of `bias` for each column.
    #[track_caller]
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
    #[track_caller]
    pub fn dot(self, other: Self) -> Var {
        (self * self.shaped_like(other)).sum()
    }

    /// The sum of the squares of all entries.
    #[must_use]
    pub fn squared_norm(self) -> Var {
        self.unary(Op::Square).sum()
    }

    /// The sum of the squared differences from `other`, whose entries pair up as in [`dot`](Self::dot).
    #[must_use]
    #[track_caller]
    pub fn squared_distance(self, other: Self) -> Var {
        (self - self.shaped_like(other)).squared_norm()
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
            let logits = Logits::new(self, None);
            logits.normalizers + logits.largest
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
        if self.is_empty() {
            return self;
        }
        let logits = Logits::new(self, None);
        (logits.relative - logits.normalizers).exp()
    }

    /// For each row of logits, -ln of the softmax probability of its class.
    ///
    /// `labels` holds a class index for each row. Pass them as a function's data, and one recording
    /// serves every batch. An index out of range gives [`Error::Label`](crate::Error::Label).
    #[track_caller]
    pub fn softmax_cross_entropy(self, labels: Self) -> Self {
        if labels.len() != self.rows() || self.columns() == 0 {
            misfit(format!(
                "{} logits need a class or more and one label for each row, not {}",
                self.shape(),
                labels.len()
            ));
        }
        let logits = Logits::new(self, Some(labels.dense()));
        match logits.classes {
            Some(classes) => logits.normalizers - logits.relative.sum_where(classes),
            None => logits.normalizers,
        }
    }

    #[track_caller]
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
    #[track_caller]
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

    #[track_caller]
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
    #[track_caller]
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

    /// A column of the sums of each row's entries that a mask keeps.
    fn sum_where(self, mask: Self) -> Self {
        self.added_up(Op::Keep, &[self, mask], self.rows())
    }

    /// A mask of all but the largest entry of each row, and with labels one of the class of each row.
    fn rest_and_classes(self, labels: Option<Self>) -> (Self, Option<Self>) {
        let operands = [self, labels.unwrap_or(self)];
        let mut classes = None;
        let rest = Self::push(
            &operands,
            (self.rows(), self.columns()),
            false,
            |recorder, out| {
                let inputs = [self]
                    .into_iter()
                    .chain(labels)
                    .map(|array| View::around(array.place()).read(false));
                if labels.is_some() {
                    classes = Some(Grid {
                        start: recorder.array_slots(self.len())?.start,
                        ..out
                    });
                }
                let outputs = [out]
                    .into_iter()
                    .chain(classes)
                    .map(|grid| View::around(grid).written(Write::Set));
                Ok(Step::new(
                    Kind::RowMaximum(self.columns()),
                    inputs.collect_vec(),
                    outputs.collect_vec(),
                ))
            },
        );
        (rest, classes.map(|grid| Self { grid, ..rest }))
    }
}

/// Rows of logits, relative to the largest in each. That one's own term is the constant 1, so no
/// derivative is a difference of two numbers near 1.
struct Logits {
    largest: Array,
    relative: Array,
    /// ln Σ e^x over each row of `relative`.
    normalizers: Array,
    classes: Option<Array>,
}

impl Logits {
    #[track_caller]
    fn new(logits: Array, labels: Option<Array>) -> Self {
        let logits = logits.dense().placed();
        let (rest, classes) = logits.rest_and_classes(labels.map(Array::placed));
        let largest = logits.sum_where(1.0 - rest);
        let relative = logits.binary(Op::Gap, largest).binary(Op::Keep, rest);
        Self {
            normalizers: relative.exp().sum_where(rest).ln_1p(),
            largest,
            relative,
            classes,
        }
    }
}

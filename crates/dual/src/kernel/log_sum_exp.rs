//! The log-sum-exp of each row, and with labels its softmax cross-entropy.

use std::cell::Cell;

use super::loops::Cells;
use super::rules;
use crate::primitive::Op;
use crate::sweep::memory::{Plane, Planes, accumulate};
use crate::sweep::{Forward, Reverse};
use crate::tape::layout::Grid;
use crate::{Error, Precision};

#[derive(Clone, Debug)]
pub(crate) struct LogSumExp {
    /// Dense, and not empty.
    pub logits: Grid,
    pub active: bool,
    /// One slot for each row. They are operands, so a new batch needs no new recording.
    pub labels: Option<usize>,
    /// Slots shaped like the logits: softmax probabilities as values, and the result's slopes.
    pub weights: usize,
    /// One slot for each row.
    pub out: usize,
}

impl LogSumExp {
    /// The slots of the logit and the weight of each entry in a row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (columns, logits, weights) = (self.logits.columns, self.logits.start, self.weights);
        (row * columns..(row + 1) * columns).map(move |entry| (logits + entry, weights + entry))
    }

    #[inline(always)]
    fn row_of<'a, T>(&self, plane: Cells<'a, T>, start: usize, row: usize) -> Cells<'a, T> {
        &plane[start + row * self.logits.columns..][..self.logits.columns]
    }

    pub(super) fn forward<T: Precision>(
        &self,
        planes: Planes<T>,
        sweep: Forward,
    ) -> Result<(), Error> {
        if sweep.value {
            self.evaluate(&planes[Plane::Value], &planes[Plane::Slope])?;
        }
        if sweep.tangent && self.active {
            let tangents = &planes[Plane::Tangent];
            for row in 0..self.logits.rows {
                let slopes = self.row_of(&planes[Plane::Slope], self.weights, row);
                tangents[self.out + row]
                    .set(dot(slopes, self.row_of(tangents, self.logits.start, row)));
            }
        }
        Ok(())
    }

    fn label<T: Precision>(&self, values: Cells<T>, row: usize) -> Result<Option<usize>, Error> {
        let Some(labels) = self.labels else {
            return Ok(None);
        };
        let (label, classes) = (values[labels + row].get().widen(), self.logits.columns);
        let class = label as u32;
        if f64::from(class) == label && (class as usize) < classes {
            Ok(Some(class as usize))
        } else {
            Err(Error::Label {
                row,
                label,
                classes,
            })
        }
    }

    /// The exponentials and logarithms each run as one vector, since rows are often short. Until
    /// the end, the slope plane is scratch.
    fn evaluate<T: Precision>(&self, values: Cells<T>, slopes: Cells<T>) -> Result<(), Error> {
        let Grid { start, rows, .. } = self.logits;
        let (results, offsets) = (&values[self.out..][..rows], &slopes[self.out..][..rows]);
        for (row, offset) in offsets.iter().enumerate() {
            let (logits, shifted) = (
                self.row_of(values, start, row),
                self.row_of(slopes, self.weights, row),
            );
            let largest = logits
                .iter()
                .map(Cell::get)
                .fold(T::neg_infinity(), |a, b| if b > a { b } else { a });
            for (shifted, logit) in shifted.iter().zip(logits) {
                // Equal infinities tie, where their difference would be NaN.
                shifted.set(if logit.get() == largest {
                    T::zero()
                } else {
                    logit.get() - largest
                });
            }
            offset.set(
                self.label(values, row)?
                    .map_or(largest, |label| -shifted[label].get()),
            );
        }
        let weights = self.weights..self.weights + self.logits.len();
        let shifted = &slopes[weights.clone()];
        rules::evaluate(Op::Exp, &values[weights], None, shifted, shifted);
        for (row, result) in results.iter().enumerate() {
            let (weights, slopes) = (
                self.row_of(values, self.weights, row),
                self.row_of(slopes, self.weights, row),
            );
            let total: T = weights.iter().map(Cell::get).sum();
            let share = total.recip();
            for (weight, slope) in weights.iter().zip(slopes) {
                weight.set(weight.get() * share);
                slope.set(weight.get());
            }
            if let Some(label) = self.label(values, row)? {
                accumulate(&slopes[label], -T::one());
            }
            result.set(total);
        }
        rules::evaluate(Op::Ln, results, None, results, results);
        for (result, offset) in results.iter().zip(offsets) {
            accumulate(result, offset.get());
        }
        Ok(())
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        if !self.active {
            return;
        }
        let (adjoints, seconds) = (&planes[Plane::Adjoint], &planes[Plane::Second]);
        for row in 0..self.logits.rows {
            let slopes = self.row_of(&planes[Plane::Slope], self.weights, row);
            let adjoint = adjoints[self.out + row].get();
            if sweep.adjoint {
                for (logit, slope) in self
                    .row_of(adjoints, self.logits.start, row)
                    .iter()
                    .zip(slopes)
                {
                    accumulate(logit, adjoint * slope.get());
                }
            }
            if sweep.second {
                let weights = self.row_of(&planes[Plane::Value], self.weights, row);
                let tangents = self.row_of(&planes[Plane::Tangent], self.logits.start, row);
                let (second, mean) = (seconds[self.out + row].get(), dot(weights, tangents));
                let logits = self.row_of(seconds, self.logits.start, row);
                for (((logit, slope), weight), tangent) in
                    logits.iter().zip(slopes).zip(weights).zip(tangents)
                {
                    accumulate(
                        logit,
                        second * slope.get() + adjoint * weight.get() * (tangent.get() - mean),
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn dot<T: Precision>(x: Cells<T>, y: Cells<T>) -> T {
    x.iter().zip(y).map(|(x, y)| x.get() * y.get()).sum()
}

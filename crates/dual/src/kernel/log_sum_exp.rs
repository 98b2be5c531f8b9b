//! The log-sum-exp of each row, and with labels its softmax cross-entropy.

use std::cell::Cell;

use super::loops::{Cells, map};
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
    /// A spare slot for each row follows them.
    pub weights: usize,
    /// One slot for each row.
    pub out: usize,
}

/// Short rows get code of their own length, since setting up a loop costs more than they do.
macro_rules! with_width {
    ($block:expr, |$rows:ident| $work:expr) => {
        with_width!($block, $rows, $work, 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($block:expr, $rows:ident, $work:expr, $($width:literal)*) => {
        match $block.logits.columns {
            $($width => {
                let $rows = Rows::<$width>($block);
                $work
            })*
            _ => {
                let $rows = Rows::<0>($block);
                $work
            }
        }
    };
}

impl LogSumExp {
    /// The slots of the logit and the weight of each entry in a row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (columns, logits, weights) = (self.logits.columns, self.logits.start, self.weights);
        (row * columns..(row + 1) * columns).map(move |entry| (logits + entry, weights + entry))
    }

    pub(super) fn forward<T: Precision>(
        &self,
        planes: Planes<T>,
        sweep: Forward,
    ) -> Result<(), Error> {
        with_width!(self, |rows| rows.forward(planes, sweep))
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        if self.active {
            with_width!(self, |rows| rows.reverse(planes, sweep));
        }
    }
}

/// The block with rows of `WIDTH` entries, or of any number if that is 0.
struct Rows<'a, const WIDTH: usize>(&'a LogSumExp);

impl<const WIDTH: usize> Rows<'_, WIDTH> {
    #[inline(always)]
    fn width(&self) -> usize {
        if WIDTH == 0 {
            self.0.logits.columns
        } else {
            WIDTH
        }
    }

    #[inline(always)]
    fn row<'a, T>(&self, plane: Cells<'a, T>, start: usize, row: usize) -> Cells<'a, T> {
        &plane[start + row * self.width()..][..self.width()]
    }

    fn forward<T: Precision>(&self, planes: Planes<T>, sweep: Forward) -> Result<(), Error> {
        let LogSumExp {
            logits,
            active,
            weights,
            out,
            ..
        } = *self.0;
        if sweep.value {
            self.evaluate(&planes[Plane::Value], &planes[Plane::Slope])?;
        }
        if sweep.tangent && active {
            let tangents = &planes[Plane::Tangent];
            for row in 0..logits.rows {
                tangents[out + row].set(dot(
                    self.row(&planes[Plane::Slope], weights, row),
                    self.row(tangents, logits.start, row),
                ));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn label<T: Precision>(&self, values: Cells<T>, row: usize) -> Result<Option<usize>, Error> {
        let Some(labels) = self.0.labels else {
            return Ok(None);
        };
        let (label, classes) = (values[labels + row].get().widen(), self.width());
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
        let LogSumExp {
            logits: grid,
            weights: first_weight,
            out,
            ..
        } = *self.0;
        let (results, offsets) = (&values[out..][..grid.rows], &slopes[out..][..grid.rows]);
        // Apart from the results, since a loop that works in place does not vectorise.
        let totals = &slopes[first_weight + grid.len()..][..grid.rows];
        for (row, offset) in offsets.iter().enumerate() {
            let (logits, shifted) = (
                self.row(values, grid.start, row),
                self.row(slopes, first_weight, row),
            );
            let largest = logits
                .iter()
                .map(Cell::get)
                .fold(T::neg_infinity(), |a, b| if b > a { b } else { a });
            if largest.is_finite() {
                map(shifted, [logits], |[logit]| logit - largest);
            } else {
                // Equal infinities tie, where their difference would be NaN.
                map(shifted, [logits], |[logit]| {
                    if logit == largest {
                        T::zero()
                    } else {
                        logit - largest
                    }
                });
            }
            offset.set(
                self.label(values, row)?
                    .map_or(largest, |label| -shifted[label].get()),
            );
        }
        let shifted = &slopes[first_weight..][..grid.len()];
        rules::evaluate(
            Op::Exp,
            &values[first_weight..][..grid.len()],
            None,
            shifted,
            shifted,
        );
        for (row, total) in totals.iter().enumerate() {
            let (weights, slopes) = (
                self.row(values, first_weight, row),
                self.row(slopes, first_weight, row),
            );
            total.set(weights.iter().map(Cell::get).sum());
            let share = total.get().recip();
            for (weight, slope) in weights.iter().zip(slopes) {
                let probability = weight.get() * share;
                weight.set(probability);
                slope.set(probability);
            }
            if let Some(label) = self.label(values, row)? {
                accumulate(&slopes[label], -T::one());
            }
        }
        rules::evaluate(Op::Ln, results, None, totals, totals);
        map(results, [results, offsets], |[logarithm, offset]| {
            logarithm + offset
        });
        Ok(())
    }

    fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        let LogSumExp {
            logits: grid,
            weights: first_weight,
            out,
            ..
        } = *self.0;
        let (adjoints, seconds) = (&planes[Plane::Adjoint], &planes[Plane::Second]);
        for row in 0..grid.rows {
            let (slopes, adjoint) = (
                self.row(&planes[Plane::Slope], first_weight, row),
                adjoints[out + row].get(),
            );
            if sweep.adjoint {
                let logits = self.row(adjoints, grid.start, row);
                map(logits, [logits, slopes], |[total, slope]| {
                    total + adjoint * slope
                });
            }
            if sweep.second {
                let (weights, tangents) = (
                    self.row(&planes[Plane::Value], first_weight, row),
                    self.row(&planes[Plane::Tangent], grid.start, row),
                );
                let (second, mean, logits) = (
                    seconds[out + row].get(),
                    dot(weights, tangents),
                    self.row(seconds, grid.start, row),
                );
                map(
                    logits,
                    [logits, slopes, weights, tangents],
                    |[total, slope, weight, tangent]| {
                        total + (second * slope + adjoint * weight * (tangent - mean))
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn dot<T: Precision>(x: Cells<T>, y: Cells<T>) -> T {
    x.iter().zip(y).map(|(x, y)| x.get() * y.get()).sum()
}

//! The matrix product, with an optional row added to every row of the result.

use std::cell::Cell;

use super::gemm::{Onto, multiply, start_from};
use super::loops::Cells;
use crate::Precision;
use crate::sweep::memory::{Plane, Planes};
use crate::sweep::{Forward, Reverse};
use crate::tape::layout::Grid;

/// Consecutive slots, one for each column of the result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bias {
    pub start: usize,
    pub active: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Matmul {
    /// Dense, and not empty.
    pub out: Grid,
    pub factors: [Grid; 2],
    pub active: [bool; 2],
    pub bias: Option<Bias>,
}

impl Matmul {
    pub(super) fn forward<T: Precision>(&self, planes: Planes<T>, sweep: Forward) {
        let ([a, b], values) = (self.factors, &planes[Plane::Value]);
        if sweep.value {
            multiply(
                (values, self.out),
                (values, a),
                (values, b),
                self.bias
                    .map_or(Onto::Nothing, |bias| self.bias_in(bias, values)),
            );
        }
        if sweep.tangent {
            let tangents = &planes[Plane::Tangent];
            let mut onto = self
                .bias
                .filter(|bias| bias.active)
                .map(|bias| self.bias_in(bias, tangents));
            for (side, left, right) in [(0, tangents, values), (1, values, tangents)] {
                if self.active[side] {
                    multiply(
                        (tangents, self.out),
                        (left, a),
                        (right, b),
                        onto.replace(Onto::Result).unwrap_or(Onto::Nothing),
                    );
                }
            }
            start_from((tangents, self.out), onto.unwrap_or(Onto::Result));
        }
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        let (values, adjoints) = (&planes[Plane::Value], &planes[Plane::Adjoint]);
        if sweep.adjoint {
            self.pull_back(adjoints, adjoints, values);
            self.collect(adjoints);
        }
        if sweep.second {
            let seconds = &planes[Plane::Second];
            self.pull_back(seconds, seconds, values);
            self.collect(seconds);
            if self.active == [true; 2] {
                self.pull_back(seconds, adjoints, &planes[Plane::Tangent]);
            }
        }
    }

    /// Adds to each active factor, in `target`, the result's `weights` times the other factor.
    #[inline]
    fn pull_back<T: Precision>(&self, target: Cells<T>, weights: Cells<T>, factors: Cells<T>) {
        let [a, b] = self.factors;
        if self.active[0] {
            multiply(
                (target, a),
                (weights, self.out),
                (factors, b.transposed()),
                Onto::Result,
            );
        }
        if self.active[1] {
            multiply(
                (target, b),
                (factors, a.transposed()),
                (weights, self.out),
                Onto::Result,
            );
        }
    }

    fn bias_in<'a, T>(&self, bias: Bias, plane: Cells<'a, T>) -> Onto<'a, T> {
        Onto::Row(&plane[bias.start..][..self.out.columns])
    }

    /// Adds every row of the result to an active bias, as a product with a row of ones.
    fn collect<T: Precision>(&self, plane: Cells<T>) {
        let Some(bias) = self.bias.filter(|bias| bias.active) else {
            return;
        };
        let ones = Grid {
            start: 0,
            rows: 1,
            columns: self.out.rows,
            row_step: 0,
            column_step: 0,
        };
        multiply(
            (plane, Grid::dense(bias.start, 1, self.out.columns)),
            (&[Cell::new(T::one())], ones),
            (plane, self.out),
            Onto::Result,
        );
    }
}

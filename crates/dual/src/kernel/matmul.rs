//! The matrix product, with an optional row added to every row of the result.

use super::gemm::multiply;
use super::loops::{Cells, map};
use super::simd::vectorized;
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
            if let Some(bias) = self.bias {
                self.spread(bias, values);
            }
            multiply(
                (values, self.out),
                (values, a),
                (values, b),
                self.bias.is_some(),
            );
        }
        if sweep.tangent {
            let tangents = &planes[Plane::Tangent];
            let mut started = false;
            if let Some(bias) = self.bias.filter(|bias| bias.active) {
                self.spread(bias, tangents);
                started = true;
            }
            if self.active[0] {
                multiply((tangents, self.out), (tangents, a), (values, b), started);
                started = true;
            }
            if self.active[1] {
                multiply((tangents, self.out), (values, a), (tangents, b), started);
            }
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
                true,
            );
        }
        if self.active[1] {
            multiply(
                (target, b),
                (factors, a.transposed()),
                (weights, self.out),
                true,
            );
        }
    }

    #[inline(always)]
    fn rows<'a, T>(&self, plane: Cells<'a, T>) -> impl Iterator<Item = Cells<'a, T>> + use<'a, T> {
        let Grid {
            start,
            rows,
            columns,
            ..
        } = self.out;
        (0..rows).map(move |row| &plane[start + row * columns..][..columns])
    }

    /// Copies the bias into every row of the result.
    fn spread<T: Precision>(&self, bias: Bias, plane: Cells<T>) {
        let bias = &plane[bias.start..][..self.out.columns];
        vectorized(
            #[inline(always)]
            || {
                for row in self.rows(plane) {
                    map(row, [bias], |[bias]| bias);
                }
            },
        );
    }

    /// Adds every row of the result to an active bias.
    fn collect<T: Precision>(&self, plane: Cells<T>) {
        let Some(bias) = self.bias.filter(|bias| bias.active) else {
            return;
        };
        let bias = &plane[bias.start..][..self.out.columns];
        vectorized(
            #[inline(always)]
            || {
                for row in self.rows(plane) {
                    map(bias, [bias, row], |[total, entry]| total + entry);
                }
            },
        );
    }
}

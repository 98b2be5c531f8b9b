//! The rows or the columns of a tile: the covariance of its gradients there, and a basis that follows it.

use crate::Scalar;
use crate::linalg::small::orthonormalize;
use crate::linalg::vector::{all_finite, flushed};
use crate::matmul::{Small, multiply};

/// No direction counts for more than the inverse of this.
const DAMPING: f64 = 1e-4;

#[derive(Clone, Debug)]
pub(super) struct Side<T> {
    pub size: usize,
    /// A row for each of its vectors. It is empty if the side keeps to the axes.
    pub basis: Vec<T>,
    /// The gradients' covariance, in the side's basis.
    pub covariance: Vec<T>,
}

/// Buffers whose contents matter only within a call.
#[derive(Clone, Debug)]
pub(super) struct Bench<T> {
    pub matrices: [Vec<T>; 3],
    pub weights: [Vec<T>; 2],
    order: Vec<usize>,
}

impl<T: Scalar> Bench<T> {
    pub fn new(len: usize) -> Self {
        Self {
            matrices: std::array::from_fn(|_| vec![T::zero(); len]),
            weights: Default::default(),
            order: Vec::new(),
        }
    }
}

impl<T: Scalar> Side<T> {
    pub fn new(size: usize, has_basis: bool) -> Self {
        let len = if has_basis { size * size } else { 0 };
        let entry = |index: usize| {
            if index.is_multiple_of(size + 1) {
                T::one()
            } else {
                T::zero()
            }
        };
        Self {
            size,
            basis: (0..len).map(entry).collect(),
            covariance: vec![T::zero(); len],
        }
    }

    #[inline]
    pub fn basis(&self) -> Option<Small<'_, T>> {
        (!self.basis.is_empty()).then(|| Small::new(&self.basis, [self.size; 2]))
    }

    fn diagonal(&self) -> impl Iterator<Item = T> {
        self.covariance.iter().step_by(self.size + 1).copied()
    }

    fn mean_variance(&self) -> T {
        self.diagonal().fold(T::zero(), |sum, it| sum + it) / T::narrowed(self.size as f64)
    }

    /// How much each direction counts for in the other side's covariance: less where gradients are
    /// large, so that neither side repeats what the other has found.
    pub fn write_weights(&self, weights: &mut Vec<T>) {
        let mean = self.mean_variance();
        let damping = T::narrowed(DAMPING);
        weights.clear();
        if mean > T::min_positive_value() {
            weights.extend(
                self.diagonal()
                    .map(|it| (it.abs() / mean + damping).recip()),
            );
        }
        weights.resize(self.size, T::one());
    }

    #[inline(always)]
    pub fn learn(&mut self, sample: &[T], share: T) {
        for (mean, &new) in self.covariance.iter_mut().zip(sample) {
            *mean = flushed(*mean + share * (new - *mean));
        }
    }

    /// Turns the basis by a step of orthogonal iteration. The first of the bench's matrices then has the
    /// new vectors in terms of the old. False if there was nothing to go by.
    #[inline(always)]
    pub fn turn(&mut self, bench: &mut Bench<T>) -> bool {
        let size = self.size;
        let len = self.basis.len();
        let mean = self.mean_variance();
        if !mean.gt(&(T::min_positive_value() / T::epsilon())) {
            return false;
        }
        let [turn, rows, new] = bench.matrices.each_mut().map(|it| &mut it[..len]);
        let variance = |index: usize| self.covariance[index * (size + 1)].widened();
        bench.order.clear();
        bench.order.extend(0..size);
        (bench.order)
            .sort_unstable_by(|&a, &b| variance(b).total_cmp(&variance(a)).then(a.cmp(&b)));
        for (row, &index) in turn.chunks_mut(size).zip(&bench.order) {
            let own = &self.covariance[index * size..];
            row.iter_mut()
                .zip(own)
                .for_each(|(entry, &it)| *entry = it / mean);
            // A direction with no variance then stays as it is, and does not follow rounding.
            row[index] += T::narrowed(64.0 * size as f64) * T::epsilon();
        }
        let shape = [size; 2];
        multiply(new, Small::new(turn, shape), Small::new(&self.basis, shape));
        orthonormalize(new, size, rows);
        if !all_finite(new) {
            return false;
        }
        multiply(
            turn,
            Small::new(new, shape),
            Small::new(&self.basis, shape).transposed_if(true),
        );
        self.basis.copy_from_slice(new);
        let turn = Small::new(turn, shape);
        multiply(rows, turn, Small::new(&self.covariance, shape));
        multiply(
            &mut self.covariance,
            Small::new(rows, shape),
            turn.transposed_if(true),
        );
        true
    }
}

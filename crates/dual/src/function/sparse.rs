//! Sparse Jacobians and Hessians, from one product for each colour of their patterns.

use std::sync::Arc;

use super::Precision;
use super::compiled::Goal;
use super::engine::{Engine, arguments};
use super::runner::Vector;
use crate::derive::draft::Segment;
use crate::derive::sparsity::{Colouring, Pick, dependence, second_dependence};
use crate::derive::{CurvatureMatrix, Direction, Request};
use crate::ir::Sparsity;
use crate::list::CollectVec;
use crate::math::Error;
use crate::trace::watch::Kinks;

/// A matrix in compressed columns.
///
/// It holds each entry that the function's operations can make other than zero, even where that
/// entry happens to be zero. So its pattern stays the same while the closure takes the same path.
///
/// ```
/// let mut f = dual::VectorFunction::new(|x| vec![x[0] * x[2], 3.0 * x[1]]);
/// let jacobian = f.sparse_jacobian(&[2.0, 1.0, 5.0])?;
/// assert_eq!(jacobian.column_starts(), [0, 1, 2, 3]);
/// assert_eq!(jacobian.row_indices(), [0, 1, 0]);
/// assert_eq!(jacobian.values(), [5.0, 3.0, 2.0]);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SparseMatrix<T = f64> {
    pattern: Arc<Sparsity>,
    values: Vec<T>,
}

impl<T: Copy> SparseMatrix<T> {
    /// The number of rows.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.pattern.width
    }

    /// The number of columns.
    #[must_use]
    pub fn columns(&self) -> usize {
        self.pattern.lines()
    }

    /// Where each column starts among the stored entries, and then their number.
    #[must_use]
    pub fn column_starts(&self) -> &[usize] {
        &self.pattern.starts
    }

    /// The row of each stored entry, ascending within a column.
    #[must_use]
    pub fn row_indices(&self) -> &[usize] {
        &self.pattern.indices
    }

    /// The value of each stored entry.
    #[must_use]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The row, column and value of each stored entry, column by column.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let entries = self.pattern.entries().zip(&self.values);
        entries.map(|((column, row), &value)| (row, column, value))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Jacobian,
    Hessian,
}

impl Order {
    fn colouring(self, rows: Sparsity) -> Arc<Colouring> {
        Arc::new(match self {
            Self::Jacobian => Colouring::of_jacobian(&rows),
            Self::Hessian => Colouring::of_hessian(rows),
        })
    }
}

impl<T: Precision> Engine<'_, T> {
    pub fn compute_sparse(&mut self, order: Order, x: &[T]) -> Result<SparseMatrix<T>, Error> {
        if order == Order::Hessian {
            self.tapes.mark_kinks(Kinks::Everywhere);
        }
        loop {
            let own = self.colouring(order, x)?;
            let colouring = self
                .widened_colouring(&own, order, x)
                .unwrap_or(own.clone());
            let values = self.entries(&colouring, order, x)?;
            // A plan that came on the way may have rounded a comparison onto another path.
            if Arc::ptr_eq(&own, &self.colouring(order, x)?) {
                let pattern = colouring.pattern.clone();
                return Ok(SparseMatrix { pattern, values });
            }
        }
    }

    /// That of the path at x, which keeps it.
    fn colouring(&mut self, order: Order, x: &[T]) -> Result<Arc<Colouring>, Error> {
        self.tapes.rerolls_online = false;
        self.go_to(x, Goal::Slopes)?;
        self.tapes.unroll(arguments(x, &self.data)?)?;
        if let Some(known) = &self.tapes.tapes[0].colouring {
            return Ok(known.clone());
        }
        let (program, room) = (
            self.tapes.recorded(),
            self.tapes.left(arguments(x, &self.data)?),
        );
        let colouring = order.colouring(match order {
            Order::Hessian => second_dependence(program, room)?,
            Order::Jacobian => {
                let outputs: Vec<usize> = program.outputs().slots().collect_vec();
                dependence(&Segment::of(program), program.inputs(), &outputs, room)?
            }
        });
        Ok(self.tapes.tapes[0].colouring.insert(colouring).clone())
    }

    /// At a special point the limits have the entries of the paths beside it too.
    fn widened_colouring(
        &mut self,
        own: &Colouring,
        order: Order,
        x: &[T],
    ) -> Option<Arc<Colouring>> {
        let beside = self.beside_if_thin(x, |neighbour, x| neighbour.colouring(order, x).ok())?;
        let shape = |pattern: &Sparsity| (pattern.lines(), pattern.width);
        let patterns = beside.iter().flatten().map(|it| &*it.pattern);
        let columns = (patterns.filter(|it| shape(it) == shape(&own.pattern)))
            .fold((*own.pattern).clone(), |all, pattern| all.union(pattern));
        (columns != *own.pattern).then(|| order.colouring(columns.transposed()))
    }

    fn entries(&mut self, colouring: &Colouring, order: Order, x: &[T]) -> Result<Vec<T>, Error> {
        let pattern = &colouring.pattern;
        let (rows, columns) = (pattern.width, pattern.lines());
        let mut values = vec![T::zero(); pattern.indices.len()];
        let (mut seed, mut image) = (Vec::new(), Vec::new());
        for product in &colouring.products {
            let request = |seed| match (order, product.direction) {
                (Order::Hessian, _) => Request::Curvature(CurvatureMatrix::Hessian, seed),
                (_, Direction::Forward) => Request::Jvp(seed),
                (_, Direction::Reverse) => Request::Vjp(Some(seed)),
            };
            let (ones, at) = (Vector::Ones(&product.seeds), arguments(x, &self.data)?);
            let quick = (self.tapes).product_in_place(Goal::of(request(&[])), ones, at)?;
            if !quick.is_some_and(|image| pick(&product.picks, image, &mut values)) {
                let [from, to] = product.direction.ends(columns, rows);
                seed.resize(from, T::zero());
                image.resize(to, T::zero());
                ones.write(&mut seed);
                self.derive(request(&seed), x, &mut image)?;
                pick(&product.picks, &image, &mut values);
            }
        }
        Ok(values)
    }
}

/// Copies entries of a product, whose zeros have no sign, and says whether all are finite.
fn pick<T: Precision>(picks: &[Pick], image: &[T], values: &mut [T]) -> bool {
    picks.iter().fold(true, |is_finite, pick| {
        let entry = image[pick.from as usize];
        values[pick.entry as usize] = entry + T::zero();
        is_finite & (entry.abs() < T::infinity())
    })
}

//! Functions from many numbers to many.

use std::sync::Arc;

use super::compiled::Goal;
use super::dense::TakeRows;
use super::engine::Engine;
use super::explain::NonFinite;
use super::purity::Question;
use super::scalar::filled;
use super::sparse::{Order, SparseMatrix};
use super::tapes::Boxed;
use super::{Planning, Precision, common_methods, fail};
use crate::derive::Request;
use crate::math::Error;
use crate::math::error::expect_length;
use crate::math::matrix::Matrix;
use crate::trace::{Array, Var};

/// A closure with several outputs, with its Jacobian J and the products J v and J' u.
///
/// It records and replays as a [`Function`](crate::Function) does.
///
/// ```
/// use dual::VectorFunction;
///
/// let mut f = VectorFunction::new(|x| vec![x[0] * x[1], x[0] + x[1], x[1]]);
/// assert_eq!(f.jacobian(&[2.0, 3.0])?, [3.0, 2.0, 1.0, 1.0, 0.0, 1.0]);
/// assert_eq!(f.jacobian_product(&[2.0, 3.0], &[1.0, 0.0])?, [3.0, 1.0, 0.0]);
/// assert_eq!(f.transposed_product(&[2.0, 3.0], &[1.0, 0.0, 0.0])?, [3.0, 2.0]);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Debug)]
pub struct VectorFunction<'a, T = f64> {
    engine: Engine<'a, T>,
}

impl<'a> VectorFunction<'a> {
    /// The function that `closure` computes.
    pub fn new(closure: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a) -> Self {
        Self::of(false, Box::new(move |x, _| closure(x)))
    }

    /// Like [`new`](Self::new) for a closure that can fail, which gives [`Error::Closure`].
    pub fn try_new<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        closure: impl Fn(&[Var]) -> Result<Vec<Var>, E> + Send + Sync + 'a,
    ) -> Self {
        Self::new(move |x| closure(x).unwrap_or_else(|error| fail(error)))
    }

    /// A function of `x` and of data, which [`set_data`](Self::set_data) provides.
    pub fn new_with_data(closure: impl Fn(&[Var], &[Var]) -> Vec<Var> + Send + Sync + 'a) -> Self {
        Self::of(true, Box::new(closure))
    }

    /// Like [`new_with_data`](Self::new_with_data), with the inputs and the data each as one row.
    /// The outputs are the entries of the result, row by row.
    pub fn over_arrays(closure: impl Fn(Array, Array) -> Array + Send + Sync + 'a) -> Self {
        Self {
            engine: Engine::new(
                Arc::new(move |x, data| closure(x, data).to_vec()),
                true,
                None,
            ),
        }
    }

    fn of(takes_data: bool, closure: Boxed<'a, Vec<Var>>) -> Self {
        let closure = move |x: Array, data: Array| closure(&x.to_vec(), &data.to_vec());
        Self {
            engine: Engine::new(Arc::new(closure), takes_data, None),
        }
    }
}

impl<'a, T: Precision> VectorFunction<'a, T> {
    common_methods!(VectorFunction);

    /// The outputs at `x`.
    pub fn value(&mut self, x: &[T]) -> Result<Vec<T>, Error> {
        self.engine.evaluate(x)?;
        Ok(self.engine.tapes.outputs().collect())
    }

    /// Writes the outputs at `x` to `out`.
    pub fn value_into(&mut self, x: &[T], out: &mut [T]) -> Result<(), Error> {
        self.engine.evaluate(x)?;
        let values = self.engine.tapes.outputs();
        expect_length("out", out.len(), values.len())?;
        for (out, value) in out.iter_mut().zip(values) {
            *out = value;
        }
        Ok(())
    }

    /// J v, with an entry for each output.
    pub fn jacobian_product(&mut self, x: &[T], v: &[T]) -> Result<Vec<T>, Error> {
        self.engine.begin(Question::Other).go_to(x, Goal::Slopes)?;
        let outputs = self.engine.tapes.outputs().len();
        filled(outputs, |out| self.engine.derive(Request::Jvp(v), x, out))
    }

    /// Writes J v to `out`.
    pub fn jacobian_product_into(&mut self, x: &[T], v: &[T], out: &mut [T]) -> Result<(), Error> {
        self.engine
            .begin(Question::Other)
            .derive(Request::Jvp(v), x, out)
    }

    /// J' u, with an entry for each input.
    pub fn transposed_product(&mut self, x: &[T], u: &[T]) -> Result<Vec<T>, Error> {
        filled(x.len(), |out| self.transposed_product_into(x, u, out))
    }

    /// Writes J' u to `out`.
    pub fn transposed_product_into(
        &mut self,
        x: &[T],
        u: &[T],
        out: &mut [T],
    ) -> Result<(), Error> {
        self.engine
            .begin(Question::Other)
            .derive(Request::Vjp(Some(u)), x, out)
    }

    /// The dense Jacobian at `x`, with a row for each output.
    ///
    /// # Errors
    /// [`Error::MatrixTooLarge`] beyond 2^30 entries, or [`Error::OutOfMemory`].
    pub fn jacobian(&mut self, x: &[T]) -> Result<Matrix<T>, Error> {
        self.engine.begin(Question::Matrix).jacobian(x)
    }

    /// The Jacobian at `x`. It costs a product for each group of columns that share no row, and a few
    /// dense rows add one each. The pattern is worked out once for a path.
    pub fn sparse_jacobian(&mut self, x: &[T]) -> Result<SparseMatrix<T>, Error> {
        self.engine
            .begin(Question::Matrix)
            .sparse(Order::Jacobian, x)
    }

    /// Why an output or the Jacobian at `x` is infinite or NaN, or `None` if all are finite. It
    /// records the closure again.
    pub fn explain_non_finite(&self, x: &[T]) -> Result<Option<NonFinite>, Error> {
        self.engine.explain_non_finite(x, 1)
    }

    /// Passes the outputs to `take` in blocks, with their rows of the Jacobian. It serves `curvet`'s
    /// fits, and is not public API.
    #[doc(hidden)]
    pub fn jacobian_rows(&mut self, x: &[T], take: &mut TakeRows<T>) -> Result<(), Error> {
        self.engine.begin(Question::Other).jacobian_rows(x, take)
    }
}

/// A clone shares what that of a [`Function`](crate::Function) does.
impl<T: Precision> Clone for VectorFunction<'_, T> {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.clone(),
        }
    }
}

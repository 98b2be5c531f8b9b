//! Functions from many numbers to one.

use std::ops::{Add, Sub};
use std::sync::Arc;

use super::engine::Engine;
use super::explain::NonFinite;
use super::purity::Question;
use super::sparse::{Order, SparseMatrix};
use super::tapes::Boxed;
use super::{Planning, Precision, common_methods, fail};
use crate::derive::{CurvatureMatrix, Request};
use crate::math::Error;
use crate::math::matrix::Matrix;
use crate::trace::composite::squared_norm;
use crate::trace::current::with_recorder;
use crate::trace::recorder::Recorder;
use crate::trace::{Array, Var};

/// An objective written as a closure, with its exact gradient and second-order products.
///
/// The first call records the closure and later ones replay the tape, each in time and memory
/// proportional to one evaluation. Where a comparison comes out differently, it records again.
/// A product at the point of the last call reuses that call's work, and once warm the `_into`
/// methods allocate only for a result that is not finite, for work on threads, and for a check.
///
/// Every method that takes a point can fail with what the closure ran into: see [`Error`].
///
/// ```
/// use dual::Function;
///
/// let mut f = Function::new(|x| x[0] * x[1].exp());
/// assert_eq!(f.gradient(&[2.0, 0.0])?, [1.0, 2.0]);
/// assert_eq!(f.hessian_product(&[2.0, 0.0], &[0.0, 1.0])?, [1.0, 2.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// A tape holds what the closure captured when it was recorded, so the closure is run again now and
/// then as a [check](Self::confirm). If it has changed, it runs on every call from then on. Numbers that
/// change between calls are best passed as [data](Self::new_with_data). A captured `Cell` does not compile:
///
/// ```compile_fail,E0277
/// let scale = std::cell::Cell::new(1.0);
/// dual::Function::new(|x| scale.get() * x[0]);
/// ```
#[derive(Debug)]
pub struct Function<'a, T = f64> {
    pub(super) engine: Engine<'a, T>,
}

impl<'a> Function<'a> {
    /// The function that `objective` computes.
    pub fn new(objective: impl Fn(&[Var]) -> Var + Send + Sync + 'a) -> Self {
        Self::whole(false, Box::new(move |x, _| objective(x)))
    }

    /// Like [`new`](Self::new) for a closure that can fail, which gives [`Error::Closure`].
    ///
    /// ```
    /// let mut f = dual::Function::try_new(|x| if x[0] > 0.0 { Ok(x[0].ln()) } else { Err("not positive") });
    /// assert_eq!(f.gradient(&[2.0])?, [0.5]);
    /// assert!(f.gradient(&[-2.0]).is_err());
    /// # Ok::<(), dual::Error>(())
    /// ```
    pub fn try_new<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        objective: impl Fn(&[Var]) -> Result<Var, E> + Send + Sync + 'a,
    ) -> Self {
        Self::new(move |x| objective(x).unwrap_or_else(|error| fail(error)))
    }

    /// A function of `x` and of data, which [`set_data`](Self::set_data) provides and which gets
    /// no derivative.
    ///
    /// ```
    /// let mut f = dual::Function::new_with_data(|x, data| data[0] * x[0] * x[0]);
    /// for scale in [1.0, 5.0] {
    ///     f.set_data(&[scale])?;
    ///     assert_eq!(f.gradient(&[1.0])?, [2.0 * scale]);
    /// }
    /// assert_eq!(f.recordings(), 1);
    /// # Ok::<(), dual::Error>(())
    /// ```
    pub fn new_with_data(objective: impl Fn(&[Var], &[Var]) -> Var + Send + Sync + 'a) -> Self {
        Self::whole(true, Box::new(objective))
    }

    /// `loss(model(x))`, which also has the Gauss-Newton matrix G = J' H J, where J is the model's
    /// Jacobian and H the loss's Hessian. For a convex loss, G is positive semidefinite.
    ///
    /// ```
    /// let mut f = dual::Function::composed(|w| vec![w[0] * w[1]], |z| 0.5 * z[0] * z[0]);
    /// assert_eq!(f.gauss_newton_product(&[2.0, 3.0], &[1.0, 0.0])?, [9.0, 6.0]);
    /// # Ok::<(), dual::Error>(())
    /// ```
    pub fn composed(
        model: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a,
        loss: impl Fn(&[Var]) -> Var + Send + Sync + 'a,
    ) -> Self {
        Self::in_two_parts(
            false,
            Var::detach,
            move |x, _| model(&x.to_vec()),
            move |z, _| loss(z),
        )
    }

    /// Like [`composed`](Self::composed), with the data as both closures' second argument.
    pub fn composed_with_data(
        model: impl Fn(&[Var], &[Var]) -> Vec<Var> + Send + Sync + 'a,
        loss: impl Fn(&[Var], &[Var]) -> Var + Send + Sync + 'a,
    ) -> Self {
        Self::in_two_parts(
            true,
            Var::detach,
            move |x, data| model(&x.to_vec(), &data.to_vec()),
            move |z, data| loss(z, &data.to_vec()),
        )
    }

    /// Like [`composed_with_data`](Self::composed_with_data), with the inputs and the data each as
    /// one row. It suits millions of either, since no `Var` is made for an entry.
    ///
    /// ```
    /// let mut f = dual::Function::composed_over_arrays(
    ///     |w, _| vec![w.exp()],
    ///     |z, targets| z[0].squared_distance(targets),
    /// );
    /// f.set_data(&[0.0, 2.0])?;
    /// assert_eq!(f.gradient(&[0.0, 0.0])?, [2.0, -2.0]);
    /// # Ok::<(), dual::Error>(())
    /// ```
    pub fn composed_over_arrays(
        model: impl Fn(Array, Array) -> Vec<Array> + Send + Sync + 'a,
        loss: impl Fn(&[Array], Array) -> Var + Send + Sync + 'a,
    ) -> Self {
        Self::in_two_parts(true, Array::detach, model, loss)
    }

    /// Half the sum of the squares of the residuals. Its Gauss-Newton matrix is J' J, and
    /// Levenberg-Marquardt gets J itself.
    ///
    /// ```
    /// let mut f = dual::Function::least_squares(|b| vec![b[0] - 3.0, b[0] + 1.0]);
    /// assert_eq!(f.value(&[1.0])?, 4.0);
    /// # Ok::<(), dual::Error>(())
    /// ```
    pub fn least_squares(residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync + 'a) -> Self {
        Self::sum_of_squares(false, move |x, _| residuals(&x.to_vec()))
    }

    /// Like [`least_squares`](Self::least_squares), with the data as the second argument.
    pub fn least_squares_with_data(
        residuals: impl Fn(&[Var], &[Var]) -> Vec<Var> + Send + Sync + 'a,
    ) -> Self {
        Self::sum_of_squares(true, move |x, data| residuals(&x.to_vec(), &data.to_vec()))
    }

    fn sum_of_squares(
        takes_data: bool,
        residuals: impl Fn(Array, Array) -> Vec<Var> + Send + Sync + 'a,
    ) -> Self {
        let residuals = Arc::new(residuals);
        let model = residuals.clone();
        let mut function = Self::in_two_parts(
            takes_data,
            Var::detach,
            move |x, data| model(x, data),
            |r, _| 0.5 * squared_norm(r),
        );
        function.engine.residuals = Some(Box::new(Engine::new(residuals, takes_data, None)));
        function
    }

    fn whole(takes_data: bool, objective: Boxed<'a, Var>) -> Self {
        let closure = move |x: Array, data: Array| vec![objective(&x.to_vec(), &data.to_vec())];
        Self {
            engine: Engine::new(Arc::new(closure), takes_data, None),
        }
    }

    fn in_two_parts<Z: Copy + Add<Output = Z> + Sub<Output = Z> + 'a>(
        takes_data: bool,
        detach: fn(Z) -> Z,
        model: impl Fn(Array, Array) -> Vec<Z> + Send + Sync + 'a,
        loss: impl Fn(&[Z], Array) -> Var + Send + Sync + 'a,
    ) -> Self {
        let (model, loss) = (Arc::new(model), Arc::new(loss));
        let parts = (model.clone(), loss.clone());
        let split = move |both: Array, data| {
            let ((model, loss), half) = (&parts, both.len() / 2);
            let (here, there) = (
                model(both.slice(.., ..half), data),
                model(both.slice(.., half..).detach(), data),
            );
            let moved: Vec<Z> = here
                .into_iter()
                .zip(there)
                .map(|(here, there)| here - detach(here) + there)
                .collect();
            vec![loss(&moved, data)]
        };
        let closure = move |x, data| {
            let outputs = model(x, data);
            with_recorder(Recorder::cut);
            vec![loss(&outputs, data)]
        };
        Self {
            engine: Engine::new(Arc::new(closure), takes_data, Some(Arc::new(split))),
        }
    }
}

impl<'a, T: Precision> Function<'a, T> {
    common_methods!(Function);

    /// f(x).
    pub fn value(&mut self, x: &[T]) -> Result<T, Error> {
        self.engine.evaluate(x)?;
        Ok(self.engine.first_output())
    }

    /// The gradient at `x`.
    pub fn gradient(&mut self, x: &[T]) -> Result<Vec<T>, Error> {
        filled(x.len(), |out| self.gradient_into(x, out).map(drop))
    }

    /// Writes the gradient at `x` to `out`, and returns f(x).
    pub fn gradient_into(&mut self, x: &[T], out: &mut [T]) -> Result<T, Error> {
        self.engine
            .begin(Question::Gradient)
            .derive(Request::Vjp(None), x, out)?;
        Ok(self.engine.first_output())
    }

    /// The Hessian at `x` times `v`.
    pub fn hessian_product(&mut self, x: &[T], v: &[T]) -> Result<Vec<T>, Error> {
        filled(x.len(), |out| self.hessian_product_into(x, v, out))
    }

    /// Writes the Hessian at `x` times `v` to `out`. The gradient at `x` is then free.
    pub fn hessian_product_into(&mut self, x: &[T], v: &[T], out: &mut [T]) -> Result<(), Error> {
        self.engine.begin(Question::Other).derive(
            Request::Curvature(CurvatureMatrix::Hessian, v),
            x,
            out,
        )
    }

    /// The Gauss-Newton matrix at `x` times `v`.
    ///
    /// # Errors
    /// [`Error::NotComposed`] unless the function has a model and a loss.
    pub fn gauss_newton_product(&mut self, x: &[T], v: &[T]) -> Result<Vec<T>, Error> {
        filled(x.len(), |out| self.gauss_newton_product_into(x, v, out))
    }

    /// Writes the Gauss-Newton matrix at `x` times `v` to `out`.
    ///
    /// # Errors
    /// [`Error::NotComposed`] unless the function has a model and a loss.
    pub fn gauss_newton_product_into(
        &mut self,
        x: &[T],
        v: &[T],
        out: &mut [T],
    ) -> Result<(), Error> {
        self.engine.begin(Question::Other).derive(
            Request::Curvature(CurvatureMatrix::GaussNewton, v),
            x,
            out,
        )
    }

    /// The dense Hessian at `x`, row by row.
    ///
    /// # Errors
    /// [`Error::MatrixTooLarge`] beyond 32,768 inputs, or [`Error::OutOfMemory`].
    pub fn hessian(&mut self, x: &[T]) -> Result<Matrix<T>, Error> {
        self.engine.begin(Question::Matrix).hessian(x)
    }

    /// The Hessian at `x`, with both triangles. It costs a product for each group of columns that
    /// share no row, and a few dense rows add one each. The pattern is worked out once for a path.
    pub fn sparse_hessian(&mut self, x: &[T]) -> Result<SparseMatrix<T>, Error> {
        self.engine
            .begin(Question::Matrix)
            .sparse(Order::Hessian, x)
    }

    /// Why the value, the gradient or the Hessian at `x` is infinite or NaN, or `None` if all are
    /// finite. It records the closure again.
    pub fn explain_non_finite(&self, x: &[T]) -> Result<Option<NonFinite>, Error> {
        self.engine.explain_non_finite(x, 2)
    }

    /// The function through which G is checked: see [`Engine::split`].
    pub(crate) fn split(&self) -> Result<Self, Error> {
        let mut split = Self {
            engine: self.engine.with_precision(),
        };
        split.engine.tapes.closure = split.engine.split.take().ok_or(Error::NotComposed)?;
        Ok(split)
    }
}

/// A clone shares the closure and the tapes so far, with all that has been compiled from them. It copies
/// the data. The first few clones [check](Function::confirm) the closure on their first call, and later
/// ones take turns, so a clone for each point or thread is cheap.
impl<T: Precision> Clone for Function<'_, T> {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.clone(),
        }
    }
}

/// A new vector that `fill` has written.
pub(super) fn filled<T: Precision>(
    len: usize,
    fill: impl FnOnce(&mut [T]) -> Result<(), Error>,
) -> Result<Vec<T>, Error> {
    let mut out = vec![T::zero(); len];
    fill(&mut out).map(|()| out)
}

/// For `curvet`'s trainer, and not part of the API.
#[doc(hidden)]
impl<T: Precision> Function<'_, T> {
    /// Two copies whose results do not depend on their earlier calls: one that never plans, and unless
    /// this one never does, one that plans each path at once.
    #[must_use]
    pub fn reproducible(self) -> (Self, Option<Self>) {
        let may_plan = self.engine.tapes.settings.planning != super::Planning::Never;
        let mut plain = self.with_planning(super::Planning::Never);
        plain.engine.tapes.settings.is_reproducible = true;
        let planned = may_plan.then(|| plain.clone().with_planning(super::Planning::Eager));
        (plain, planned)
    }

    /// A digest of how the branches went in the last call.
    #[must_use]
    pub fn path(&self) -> u64 {
        let latest = self.engine.tapes.tapes.first();
        latest.map_or(0, |tape| std::hash::Hasher::finish(&tape.path))
    }
}

//! What an optimizer sees of a problem.

pub(crate) mod bounds;
pub(crate) mod entries;
pub(crate) mod evaluator;

use std::ops::ControlFlow;

use num_traits::Zero;

use crate::{Entries, Error, Scalar};

/// A function to minimize, with its gradient.
///
/// An `Err` ends the step or the run. A value that is not finite does not: a line search backs
/// away from it.
#[diagnostic::on_unimplemented(
    note = "wrap closures with `sam::from_gradient` or `sam::from_closures`; a `dual::Function` needs dual's `sam` feature"
)]
pub trait Objective {
    /// The format of points and values.
    type Scalar: Scalar;

    /// Overwrites `gradient` with the gradient at `x`, and returns f(x).
    fn gradient_into(
        &mut self,
        x: &[Self::Scalar],
        gradient: &mut [Self::Scalar],
    ) -> Result<Self::Scalar, Error>;

    /// f(x). The default allocates a gradient and discards it.
    fn value(&mut self, x: &[Self::Scalar]) -> Result<Self::Scalar, Error> {
        self.gradient_into(x, &mut vec![Self::Scalar::zero(); x.len()])
    }

    /// Checks that whatever the problem remembers of f still holds at `x`. The default does nothing.
    ///
    /// A [`Minimizer`](crate::Minimizer) calls this at its start and at its answer, so that neither
    /// rests on a stale result. A wrapper should pass it on.
    fn confirm(&mut self, x: &[Self::Scalar]) -> Result<(), Error> {
        let _ = x;
        Ok(())
    }

    /// Hears whether curvature products will follow the next gradients, at their points. A problem
    /// can then keep what they share. The default does nothing, and a wrapper should pass it on.
    fn expect_products(&mut self, will_follow: bool) {
        let _ = will_follow;
    }

    /// Hears the lower and upper bounds of a run at its start, and `None` at its end. A problem that
    /// looks at points of its own should stay within them. The default does nothing, and a wrapper
    /// should pass it on.
    fn expect_within(&mut self, bounds: Option<[&[Self::Scalar]; 2]>) {
        let _ = bounds;
    }

    /// The variables that f is known not to read at `x`. That spares a run the evaluations that tell
    /// them from variables on a plateau. The default knows of none.
    fn unused_variables(&mut self, x: &[Self::Scalar]) -> Vec<usize> {
        let _ = x;
        Vec::new()
    }

    /// Why the value or the gradient at `x` is not finite, if the problem can tell. It goes into the
    /// text of a [`Solution`](crate::Solution). A wrapper should pass it on.
    fn explain_non_finite(&mut self, x: &[Self::Scalar]) -> Option<String> {
        let _ = x;
        None
    }

    /// Whether `wish` holds for any of the processes that share this problem.
    ///
    /// A [`Minimizer`](crate::Minimizer) asks this before it obeys a clock or an observer, so that
    /// they all stop together. A wrapper should pass the question on.
    fn any_process(&mut self, wish: bool) -> Result<bool, Error> {
        Ok(wish)
    }

    /// Where to keep the order of a sparse factorization for later runs. It is not public API.
    #[cfg(feature = "dense")]
    #[doc(hidden)]
    fn kept_order(&self) -> Option<crate::KeptOrder> {
        None
    }

    /// This problem again, if it is also a [`Curvature`]: return `Some(self)`.
    ///
    /// Methods that need only gradients then use its products to decide when to stop, which is
    /// cheaper and sharper than differences of gradients.
    fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = Self::Scalar>> {
        None
    }
}

/// An [`Objective`] with products by a symmetric curvature matrix C: its Hessian, or a stand-in
/// such as the Gauss-Newton matrix.
#[diagnostic::on_unimplemented(
    message = "this method needs curvature products, and `{Self}` has none",
    note = "use `sam::from_closures`, or a method that needs only gradients, such as `Lbfgs` or `Adam`"
)]
pub trait Curvature: Objective {
    /// Overwrites `product` with C at `x` times `v`.
    fn curvature_product_into(
        &mut self,
        x: &[Self::Scalar],
        v: &[Self::Scalar],
        product: &mut [Self::Scalar],
    ) -> Result<(), Error>;

    /// Overwrites `gradient` with the gradient at `x` and `product` with C times `v`, and returns f(x).
    ///
    /// The default asks for one and then the other. Override it where they can share work.
    fn gradient_and_product_into(
        &mut self,
        x: &[Self::Scalar],
        v: &[Self::Scalar],
        gradient: &mut [Self::Scalar],
        product: &mut [Self::Scalar],
    ) -> Result<Self::Scalar, Error> {
        self.expect_products(true);
        let value = self.gradient_into(x, gradient)?;
        self.curvature_product_into(x, v, product).map(|()| value)
    }

    /// For a least-squares problem, whose gradient is J'r and whose C is J'J: passes the residuals
    /// r and their Jacobian J at `x` to `take`, and returns true. The default returns false.
    ///
    /// `LevenbergMarquardt` then factors J itself, which keeps twice the digits that C does. Each
    /// call of `take` gets some residuals, and their rows of J one after another. It may get none,
    /// which gives the run a chance to stop. Return as soon as it answers `Break`.
    ///
    /// ```
    /// use sam::{Curvature, Error, Objective, TakeRows};
    ///
    /// /// The residuals x − y, for each y.
    /// struct Mean(Vec<f64>);
    ///
    /// impl Objective for Mean {
    ///     type Scalar = f64;
    ///
    ///     fn gradient_into(&mut self, x: &[f64], g: &mut [f64]) -> Result<f64, Error> {
    ///         g[0] = self.0.iter().map(|y| x[0] - y).sum();
    ///         Ok(self.0.iter().map(|y| 0.5 * (x[0] - y).powi(2)).sum())
    ///     }
    /// }
    ///
    /// impl Curvature for Mean {
    ///     fn curvature_product_into(&mut self, _: &[f64], v: &[f64], cv: &mut [f64]) -> Result<(), Error> {
    ///         cv[0] = self.0.len() as f64 * v[0];
    ///         Ok(())
    ///     }
    ///
    ///     fn jacobian_rows(&mut self, x: &[f64], take: &mut TakeRows) -> Result<bool, Error> {
    ///         let _ = self.0.iter().try_for_each(|y| take(&[x[0] - y], &[1.0]));
    ///         Ok(true)
    ///     }
    /// }
    ///
    /// let mean = sam::minimize(&mut Mean(vec![1.0, 2.0]), &[0.0], sam::LevenbergMarquardt::default())?;
    /// assert!((mean.x()[0] - 1.5).abs() < 1e-12 && mean.products() == 0);
    /// # Ok::<(), Error>(())
    /// ```
    fn jacobian_rows(
        &mut self,
        x: &[Self::Scalar],
        take: &mut TakeRows<Self::Scalar>,
    ) -> Result<bool, Error> {
        let _ = (x, take);
        Ok(false)
    }

    /// For a least-squares problem with a sparse Jacobian: fills the empty `residuals` and `jacobian`
    /// at `x`, and returns true. The default returns false.
    ///
    /// With more than 200 variables, `LevenbergMarquardt` and `Newton` then use sparse factors.
    fn jacobian_entries(
        &mut self,
        x: &[Self::Scalar],
        residuals: &mut Vec<Self::Scalar>,
        jacobian: &mut Entries<Self::Scalar>,
    ) -> Result<bool, Error> {
        let _ = (x, residuals, jacobian);
        Ok(false)
    }

    /// For any problem whose C is sparse: fills the empty `curvature` at `x`, and returns true.
    /// Entries above the diagonal are ignored.
    fn curvature_entries(
        &mut self,
        x: &[Self::Scalar],
        curvature: &mut Entries<Self::Scalar>,
    ) -> Result<bool, Error> {
        let _ = (x, curvature);
        Ok(false)
    }
}

/// What [`Curvature::jacobian_rows`] passes residuals to, with their rows of the Jacobian.
pub type TakeRows<'a, T = f64> = dyn FnMut(&[T], &[T]) -> ControlFlow<()> + 'a;

macro_rules! through_pointer {
    ($pointer:ty) => {
        impl<P: Objective + ?Sized> Objective for $pointer {
            type Scalar = P::Scalar;

            fn gradient_into(
                &mut self,
                x: &[P::Scalar],
                gradient: &mut [P::Scalar],
            ) -> Result<P::Scalar, Error> {
                (**self).gradient_into(x, gradient)
            }

            fn value(&mut self, x: &[P::Scalar]) -> Result<P::Scalar, Error> {
                (**self).value(x)
            }

            fn confirm(&mut self, x: &[P::Scalar]) -> Result<(), Error> {
                (**self).confirm(x)
            }

            fn expect_products(&mut self, will_follow: bool) {
                (**self).expect_products(will_follow);
            }

            fn expect_within(&mut self, bounds: Option<[&[P::Scalar]; 2]>) {
                (**self).expect_within(bounds);
            }

            fn explain_non_finite(&mut self, x: &[P::Scalar]) -> Option<String> {
                (**self).explain_non_finite(x)
            }

            fn unused_variables(&mut self, x: &[P::Scalar]) -> Vec<usize> {
                (**self).unused_variables(x)
            }

            fn any_process(&mut self, wish: bool) -> Result<bool, Error> {
                (**self).any_process(wish)
            }

            fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = P::Scalar>> {
                (**self).as_curvature()
            }
        }

        impl<P: Curvature + ?Sized> Curvature for $pointer {
            fn curvature_product_into(
                &mut self,
                x: &[P::Scalar],
                v: &[P::Scalar],
                product: &mut [P::Scalar],
            ) -> Result<(), Error> {
                (**self).curvature_product_into(x, v, product)
            }

            fn gradient_and_product_into(
                &mut self,
                x: &[P::Scalar],
                v: &[P::Scalar],
                gradient: &mut [P::Scalar],
                product: &mut [P::Scalar],
            ) -> Result<P::Scalar, Error> {
                (**self).gradient_and_product_into(x, v, gradient, product)
            }

            fn jacobian_rows(
                &mut self,
                x: &[P::Scalar],
                take: &mut TakeRows<P::Scalar>,
            ) -> Result<bool, Error> {
                (**self).jacobian_rows(x, take)
            }

            fn jacobian_entries(
                &mut self,
                x: &[P::Scalar],
                residuals: &mut Vec<P::Scalar>,
                jacobian: &mut Entries<P::Scalar>,
            ) -> Result<bool, Error> {
                (**self).jacobian_entries(x, residuals, jacobian)
            }

            fn curvature_entries(
                &mut self,
                x: &[P::Scalar],
                curvature: &mut Entries<P::Scalar>,
            ) -> Result<bool, Error> {
                (**self).curvature_entries(x, curvature)
            }
        }
    };
}

through_pointer!(&mut P);
through_pointer!(Box<P>);

/// A problem from `gradient(x, out)`, which returns f(x), and `product(x, v, out)` for C v. Each
/// finds `out` filled with zeros. The [crate's example](crate) shows it.
pub fn from_closures<T: Scalar>(
    gradient: impl FnMut(&[T], &mut [T]) -> T,
    product: impl FnMut(&[T], &[T], &mut [T]),
) -> impl Curvature<Scalar = T> {
    WithProduct {
        objective: from_gradient(gradient),
        product,
    }
}

/// A problem from `gradient(x, out)`, which finds `out` filled with zeros and returns f(x).
///
/// ```
/// let mut parabola = sam::from_gradient(|x: &[f64], g: &mut [f64]| {
///     g[0] = 2.0 * (x[0] - 3.0);
///     (x[0] - 3.0).powi(2)
/// });
/// let solution = sam::minimize(&mut parabola, &[0.0], sam::Lbfgs::default())?;
/// assert!((solution.x()[0] - 3.0).abs() < 1e-9);
/// # Ok::<(), sam::Error>(())
/// ```
///
/// A method that needs curvature does not compile against it:
///
/// ```compile_fail,E0277
/// let mut flat = sam::from_gradient(|_: &[f64], _: &mut [f64]| 0.0);
/// sam::minimize(&mut flat, &[0.0], sam::NewtonCg::default());
/// ```
pub fn from_gradient<T: Scalar>(
    gradient: impl FnMut(&[T], &mut [T]) -> T,
) -> impl Objective<Scalar = T> {
    FromGradient {
        gradient,
        discarded: Vec::new(),
    }
}

struct FromGradient<T, G> {
    gradient: G,
    /// Takes the gradient when only the value is wanted.
    discarded: Vec<T>,
}

impl<T: Scalar, G: FnMut(&[T], &mut [T]) -> T> Objective for FromGradient<T, G> {
    type Scalar = T;

    fn gradient_into(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, Error> {
        gradient.fill(T::zero());
        Ok((self.gradient)(x, gradient))
    }

    fn value(&mut self, x: &[T]) -> Result<T, Error> {
        self.discarded.clear();
        self.discarded.resize(x.len(), T::zero());
        Ok((self.gradient)(x, &mut self.discarded))
    }
}

struct WithProduct<P, C> {
    objective: P,
    product: C,
}

impl<T: Scalar, P: Objective<Scalar = T>, C: FnMut(&[T], &[T], &mut [T])> Objective
    for WithProduct<P, C>
{
    type Scalar = T;

    fn gradient_into(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, Error> {
        self.objective.gradient_into(x, gradient)
    }

    fn value(&mut self, x: &[T]) -> Result<T, Error> {
        self.objective.value(x)
    }

    fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = T>> {
        Some(self)
    }
}

impl<T: Scalar, P: Objective<Scalar = T>, C: FnMut(&[T], &[T], &mut [T])> Curvature
    for WithProduct<P, C>
{
    fn curvature_product_into(&mut self, x: &[T], v: &[T], product: &mut [T]) -> Result<(), Error> {
        product.fill(T::zero());
        (self.product)(x, v, product);
        Ok(())
    }
}

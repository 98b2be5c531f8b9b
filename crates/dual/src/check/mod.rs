//! Testing derivatives against finite differences.
//!
//! Each check tries steps from the last digits of x upward, keeps the one with the least error,
//! and measures that error as it goes. A derivative is a [mismatch](Verdict::Mismatch) only if it
//! is off by more than ten times that error, so there is no step or tolerance to choose. Each
//! direction takes some dozens of evaluations: a product has one direction, and a gradient one for each
//! input. Points where the function fails or is not finite are left out.
//!
//! ```
//! use dual::{Function, check};
//!
//! let f = Function::new(|x| x[0].sin() * x[1].exp());
//! let report = check::gradient(&f, &[1.0, 2.0])?;
//! assert!(report.agrees(), "{report}");
//! # Ok::<(), dual::Error>(())
//! ```

pub mod by_hand;
mod difference;
#[cfg(feature = "proptest")]
mod property;
mod report;

#[cfg(feature = "proptest")]
pub use self::property::{Counterexample, directions, points, property};
pub use self::report::{Report, Verdict};
use crate::function::Precision;
use crate::function::scalar::Function;
use crate::math::Error;

/// Checks the gradient of `f` at `x` against differences of its values.
///
/// # Errors
/// Those of [`Function::gradient`].
pub fn gradient<T: Precision>(f: &Function<T>, x: &[T]) -> Result<Report, Error> {
    let mut f = f.clone();
    let claimed = f.gradient(x)?;
    by_hand::gradient(|x| f.value(x).unwrap_or(T::nan()), x, &claimed)
}

/// Checks H v at `x` against differences of gradients.
///
/// ```
/// let f = dual::Function::new(|x| x[0].powi(3) * x[1]);
/// assert!(dual::check::hessian_product(&f, &[1.0, 2.0], &[0.5, -1.0])?.agrees());
/// # Ok::<(), dual::Error>(())
/// ```
///
/// # Errors
/// Those of [`Function::hessian_product`].
pub fn hessian_product<T: Precision>(f: &Function<T>, x: &[T], v: &[T]) -> Result<Report, Error> {
    let mut f = f.clone();
    let claimed = f.hessian_product(x, v)?;
    by_hand::hessian_product(
        |x| f.gradient(x).unwrap_or_else(|_| vec![T::nan(); x.len()]),
        x,
        v,
        &claimed,
    )
}

/// Checks G v at `x` against differences of the loss's gradient, pulled back through the model's
/// Jacobian at `x`.
///
/// ```
/// let f = dual::Function::least_squares(|b| vec![b[0] * b[1] - 1.0, b[0].exp()]);
/// assert!(dual::check::gauss_newton_product(&f, &[1.0, 2.0], &[0.5, -1.0])?.agrees());
/// # Ok::<(), dual::Error>(())
/// ```
///
/// # Errors
/// Those of [`Function::gauss_newton_product`].
pub fn gauss_newton_product<T: Precision>(
    f: &Function<T>,
    x: &[T],
    v: &[T],
) -> Result<Report, Error> {
    let claimed = f.clone().gauss_newton_product(x, v)?;
    let mut split = f.split()?;
    let pulled_back = |moved: &[T]| {
        let mut gradient = split.gradient(&[x, moved].concat()).unwrap_or_default();
        gradient.resize(x.len(), T::nan());
        gradient
    };
    by_hand::hessian_product(pulled_back, x, v, &claimed)
}

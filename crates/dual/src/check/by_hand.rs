//! The same checks for derivatives that were written by hand. Each takes plain closures and the
//! `claimed` result, and fails only if a length is wrong.

use super::difference::{Slope, slopes};
use super::report::Report;
use crate::function::Precision;
use crate::math::Error;
use crate::math::error::expect_length;

/// Checks a gradient against differences of `value`.
///
/// ```
/// use dual::check::{Verdict, by_hand};
///
/// let report = by_hand::gradient(|x| x[0] * x[1], &[2.0, 3.0], &[3.0, 2.001])?;
/// assert_eq!((report.verdict(), report.coordinate()), (Verdict::Mismatch, 1));
/// # Ok::<(), dual::Error>(())
/// ```
pub fn gradient<T: Precision>(
    mut value: impl FnMut(&[T]) -> T,
    x: &[T],
    claimed: &[T],
) -> Result<Report, Error> {
    expect_length("claimed", claimed.len(), x.len())?;
    let along_axis = |axis: usize| {
        Ok(slopes(
            |x| vec![value(x)],
            x,
            &unit(x.len(), axis),
            &claimed[axis..=axis],
        )?[0])
    };
    let estimates: Vec<Slope> = (0..x.len()).map(along_axis).collect::<Result<_, Error>>()?;
    Ok(Report::comparing(claimed, &estimates, x))
}

/// Checks H v against differences of `gradient`. Given any other vector function, it checks J v.
///
/// ```
/// let gradient = |x: &[f64]| vec![3.0 * x[0] * x[0]];
/// assert!(dual::check::by_hand::hessian_product(gradient, &[2.0], &[1.0], &[12.0])?.agrees());
/// # Ok::<(), dual::Error>(())
/// ```
pub fn hessian_product<T: Precision>(
    gradient: impl FnMut(&[T]) -> Vec<T>,
    x: &[T],
    v: &[T],
    claimed: &[T],
) -> Result<Report, Error> {
    expect_length("v", v.len(), x.len())?;
    let variables = if claimed.len() == x.len() { x } else { &[] };
    Ok(Report::comparing(
        claimed,
        &slopes(gradient, x, v, claimed)?,
        variables,
    ))
}

/// Checks G v against differences of the `model` and of the gradient of the loss in its outputs.
///
/// ```
/// let (model, loss_gradient) = (|w: &[f64]| vec![w[0] * w[1]], |z: &[f64]| vec![z[0] - 1.0]);
/// let (w, v, product) = ([2.0, 3.0], [1.0, 0.0], [9.0, 6.0]);
/// let report = dual::check::by_hand::gauss_newton_product(model, loss_gradient, &w, &v, &product)?;
/// assert!(report.agrees());
/// # Ok::<(), dual::Error>(())
/// ```
pub fn gauss_newton_product<T: Precision>(
    mut model: impl FnMut(&[T]) -> Vec<T>,
    mut loss_gradient: impl FnMut(&[T]) -> Vec<T>,
    x: &[T],
    v: &[T],
    claimed: &[T],
) -> Result<Report, Error> {
    expect_length("v", v.len(), x.len())?;
    expect_length("claimed", claimed.len(), x.len())?;
    let outputs = model(x);
    expect_length(
        "loss_gradient",
        loss_gradient(&outputs).len(),
        outputs.len(),
    )?;
    let unclaimed = vec![T::nan(); outputs.len()];
    let bent = slopes(|x| loss_gradient(&model(x)), x, v, &unclaimed)?;
    let entry = |axis| {
        Ok(Slope::dot(
            &slopes(&mut model, x, &unit(x.len(), axis), &unclaimed)?,
            &bent,
        ))
    };
    let estimates: Vec<Slope> = (0..x.len()).map(entry).collect::<Result<_, Error>>()?;
    Ok(Report::comparing(claimed, &estimates, x))
}

fn unit<T: Precision>(len: usize, axis: usize) -> Vec<T> {
    let mut unit = vec![T::zero(); len];
    unit[axis] = T::one();
    unit
}

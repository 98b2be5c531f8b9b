//! What the interior-point method sees of a problem.

use crate::{Entries, Error};

/// An objective f and constraints c, with their first and second derivatives.
///
/// Each call finds its slices filled with zeros and its entries empty. An `Err` ends the run. A number
/// that is not finite does not: the line search backs away from it.
pub trait ConstrainedProblem {
    /// Writes c(x), and returns f(x).
    fn values_into(&mut self, x: &[f64], constraints: &mut [f64]) -> Result<f64, Error>;

    /// Writes the gradient of f, and the Jacobian of c with a row for each constraint.
    fn gradient_and_jacobian_into(
        &mut self,
        x: &[f64],
        gradient: &mut [f64],
        jacobian: &mut Entries,
    ) -> Result<(), Error>;

    /// Writes the Hessian of `weight` f + `multipliers`·c. Entries above the diagonal are ignored.
    fn hessian_into(
        &mut self,
        x: &[f64],
        weight: f64,
        multipliers: &[f64],
        hessian: &mut Entries,
    ) -> Result<(), Error>;

    /// Checks that whatever the problem remembers still holds at the answer `x`, as
    /// [`Objective::confirm`](crate::Objective::confirm) does. The default does nothing.
    fn confirm(&mut self, x: &[f64]) -> Result<(), Error> {
        let _ = x;
        Ok(())
    }

    /// Hears the bounds of a run, as [`Objective::expect_within`](crate::Objective::expect_within) does.
    fn expect_within(&mut self, bounds: Option<[&[f64]; 2]>) {
        let _ = bounds;
    }

    /// Why a value or a slope at `x` is not finite, if the problem can tell.
    fn explain_non_finite(&mut self, x: &[f64]) -> Option<String> {
        let _ = x;
        None
    }
}

/// A [`ConstrainedProblem`] from a closure for each of its methods.
/// [`InteriorPoint`](crate::InteriorPoint) has an example.
pub fn from_constraints(
    values: impl FnMut(&[f64], &mut [f64]) -> f64,
    slopes: impl FnMut(&[f64], &mut [f64], &mut Entries),
    hessian: impl FnMut(&[f64], f64, &[f64], &mut Entries),
) -> impl ConstrainedProblem {
    Closures(values, slopes, hessian)
}

struct Closures<V, S, H>(V, S, H);

impl<V, S, H> ConstrainedProblem for Closures<V, S, H>
where
    V: FnMut(&[f64], &mut [f64]) -> f64,
    S: FnMut(&[f64], &mut [f64], &mut Entries),
    H: FnMut(&[f64], f64, &[f64], &mut Entries),
{
    fn values_into(&mut self, x: &[f64], constraints: &mut [f64]) -> Result<f64, Error> {
        Ok(self.0(x, constraints))
    }

    fn gradient_and_jacobian_into(
        &mut self,
        x: &[f64],
        gradient: &mut [f64],
        jacobian: &mut Entries,
    ) -> Result<(), Error> {
        self.1(x, gradient, jacobian);
        Ok(())
    }

    fn hessian_into(
        &mut self,
        x: &[f64],
        weight: f64,
        multipliers: &[f64],
        hessian: &mut Entries,
    ) -> Result<(), Error> {
        self.2(x, weight, multipliers, hessian);
        Ok(())
    }
}

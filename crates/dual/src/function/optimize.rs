//! Functions as problems for the optimizers.

use sam::{Curvature, Entries, Objective, Scalar, TakeRows};

use super::compiled::Goal;
use super::purity::Question;
use super::scalar::Function;
use super::sparse::{Order, SparseMatrix};
use super::{Demand, Precision};
use crate::derive::Request;
use crate::ir::terms::{self, Piece};
use crate::math::Error;

impl From<Error> for sam::Error {
    fn from(error: Error) -> Self {
        Self::problem(error)
    }
}

impl From<sam::Error> for Error {
    fn from(error: sam::Error) -> Self {
        Self::Other(error.into())
    }
}

/// A [`Function`] that offers optimizers its Gauss-Newton matrix in place of its Hessian.
#[derive(Debug)]
pub struct GaussNewton<'f, 'a, T = f64>(&'f mut Function<'a, T>);

impl<'a, T: Precision> Function<'a, T> {
    /// This function as a problem whose curvature is G. By itself, a function offers H.
    ///
    /// ```
    /// let mut f = dual::Function::least_squares(|b| vec![b[0].exp() - 2.0]);
    /// let solution = sam::minimize(&mut f.gauss_newton()?, &[0.0], sam::NewtonCg::default())?;
    /// assert!((solution.x()[0] - 2.0_f64.ln()).abs() < 1e-9);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotComposed`] unless the function has a model and a loss.
    pub fn gauss_newton(&mut self) -> Result<GaussNewton<'_, 'a, T>, Error> {
        if self.engine.split.is_some() {
            Ok(GaussNewton(self))
        } else {
            Err(Error::NotComposed)
        }
    }

    fn trial_gradient(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, sam::Error> {
        let Err(error) = self.engine.derive(Request::Vjp(None), x, gradient) else {
            return Ok(self.engine.first_output());
        };
        let value = self.failed_trial(error)?;
        gradient.fill(value);
        Ok(value)
    }

    /// A step too far may leave the region where equations have a solution, and NaN makes an optimizer
    /// back off. If no point has had one, the cause is worth more.
    fn failed_trial(&self, error: Error) -> Result<T, sam::Error> {
        match error {
            _ if error.is_unsolved() && self.engine.tapes.has_succeeded => Ok(T::nan()),
            _ => Err(sam::Error::problem(error)),
        }
    }
}

/// Hands over a matrix, unless its pattern was too large to be called sparse.
fn offer<T: Copy>(
    matrix: Result<SparseMatrix<T>, Error>,
    entries: &mut Entries<T>,
) -> Result<bool, sam::Error> {
    match matrix {
        Err(Error::RecordingLimit { .. }) => Ok(false),
        Err(error) => Err(sam::Error::problem(error)),
        Ok(matrix) => {
            entries.reserve_exact(matrix.values().len());
            entries.extend(matrix.entries());
            Ok(true)
        }
    }
}

impl<T: Precision> GaussNewton<'_, '_, T> {
    /// Sets the function's data, as [`Function::set_data`] does.
    pub fn set_data(&mut self, data: &[T]) -> Result<(), Error> {
        self.0.set_data(data)
    }
}

impl<T: Precision + Scalar> Objective for Function<'_, T> {
    type Scalar = T;

    fn gradient_into(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, sam::Error> {
        self.engine.begin(Question::Other);
        self.trial_gradient(x, gradient)
    }

    fn value(&mut self, x: &[T]) -> Result<T, sam::Error> {
        match self.engine.begin(Question::Other).go_to(x, Goal::Values) {
            Ok(()) => Ok(self.engine.first_output()),
            Err(error) => self.failed_trial(error),
        }
    }

    fn confirm(&mut self, x: &[T]) -> Result<(), sam::Error> {
        Function::confirm(self, x).map_err(sam::Error::problem)
    }

    fn expect_within(&mut self, bounds: Option<[&[T]; 2]>) {
        Function::expect_within(self, bounds);
    }

    fn explain_non_finite(&mut self, x: &[T]) -> Option<String> {
        Some(self.engine.explain_non_finite(x, 1).ok()??.to_string())
    }

    fn unused_variables(&mut self, x: &[T]) -> Vec<usize> {
        let is_there = self
            .engine
            .begin(Question::Other)
            .go_to(x, Goal::Values)
            .is_ok();
        let known = is_there
            .then(|| &self.engine.tapes.tapes[0])
            .filter(|tape| !tape.is_rolled());
        let Some(program) = known.map(|tape| tape.recorded()) else {
            return Vec::new();
        };
        let mut is_read = vec![false; program.slots];
        terms::visit::<true>(program.recorded_steps(), |piece| match piece {
            Piece::Term(term) => (0..term.formula.arity())
                .for_each(|side| is_read[term.operands[side] as usize] = true),
            Piece::Whole(step) => step
                .inputs
                .iter()
                .for_each(|it| is_read[it.view.span()].fill(true)),
        });
        program
            .results
            .iter()
            .for_each(|it| is_read[it.span()].fill(true));
        program.inputs().filter(|&slot| !is_read[slot]).collect()
    }

    fn expect_products(&mut self, will_follow: bool) {
        self.expect(if will_follow {
            Demand::SecondOrder
        } else {
            Demand::OneCall
        });
    }

    fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = T>> {
        Some(self)
    }
}

impl<T: Precision + Scalar> Curvature for Function<'_, T> {
    fn curvature_product_into(
        &mut self,
        x: &[T],
        v: &[T],
        product: &mut [T],
    ) -> Result<(), sam::Error> {
        self.hessian_product_into(x, v, product)
            .map_err(sam::Error::problem)
    }

    fn curvature_entries(
        &mut self,
        x: &[T],
        curvature: &mut Entries<T>,
    ) -> Result<bool, sam::Error> {
        offer(
            self.engine.begin(Question::Other).sparse(Order::Hessian, x),
            curvature,
        )
    }

    /// H v comes first, since it leaves the gradient behind.
    fn gradient_and_product_into(
        &mut self,
        x: &[T],
        v: &[T],
        gradient: &mut [T],
        product: &mut [T],
    ) -> Result<T, sam::Error> {
        self.curvature_product_into(x, v, product)?;
        self.trial_gradient(x, gradient)
    }
}

impl<T: Precision + Scalar> Objective for GaussNewton<'_, '_, T> {
    type Scalar = T;

    fn gradient_into(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, sam::Error> {
        Objective::gradient_into(self.0, x, gradient)
    }

    fn value(&mut self, x: &[T]) -> Result<T, sam::Error> {
        Objective::value(self.0, x)
    }

    fn confirm(&mut self, x: &[T]) -> Result<(), sam::Error> {
        Objective::confirm(self.0, x)
    }

    fn expect_within(&mut self, bounds: Option<[&[T]; 2]>) {
        self.0.expect_within(bounds);
    }

    fn explain_non_finite(&mut self, x: &[T]) -> Option<String> {
        Objective::explain_non_finite(self.0, x)
    }

    fn unused_variables(&mut self, x: &[T]) -> Vec<usize> {
        self.0.unused_variables(x)
    }

    fn expect_products(&mut self, will_follow: bool) {
        self.0.expect_products(will_follow);
    }

    fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = T>> {
        Some(self)
    }
}

impl<T: Precision + Scalar> Curvature for GaussNewton<'_, '_, T> {
    fn curvature_product_into(
        &mut self,
        x: &[T],
        v: &[T],
        product: &mut [T],
    ) -> Result<(), sam::Error> {
        self.0
            .gauss_newton_product_into(x, v, product)
            .map_err(sam::Error::problem)
    }

    fn jacobian_entries(
        &mut self,
        x: &[T],
        residuals: &mut Vec<T>,
        jacobian: &mut Entries<T>,
    ) -> Result<bool, sam::Error> {
        let Some(engine) = self.0.engine.residuals() else {
            return Ok(false);
        };
        let is_given = offer(engine.sparse(Order::Jacobian, x), jacobian)?;
        if is_given {
            residuals.extend(engine.tapes.outputs());
        }
        Ok(is_given)
    }

    fn jacobian_rows(&mut self, x: &[T], take: &mut TakeRows<T>) -> Result<bool, sam::Error> {
        let residuals = self.0.engine.residuals();
        let outcome = residuals.map(|residuals| residuals.jacobian_rows(x, take));
        Ok(outcome.transpose().map_err(sam::Error::problem)?.is_some())
    }
}

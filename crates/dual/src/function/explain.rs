//! Telling a user where an infinity or NaN came from.

use std::fmt;
use std::panic::Location;

use super::Precision;
use super::blame::Inquiry;
use super::compiled::Goal;
use super::engine::{Engine, arguments};
use crate::derive::{CurvatureMatrix, Request};
use crate::interpret::{Extent, Halt, Machine};
use crate::list::CollectVec;
use crate::math::Error;
use crate::special::irregular;

/// The operation that first made a value or derivative infinite or NaN.
///
/// ```
/// let f = dual::Function::new(|x| 3.0 * (x[0] - 1.0).sqrt());
/// let cause = f.explain_non_finite(&[1.0])?.expect("the slope is infinite");
/// assert!(cause.to_string().starts_with("the first derivative of sqrt(0.0) is not finite, at"));
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NonFinite {
    /// 0 if a value is at fault, and otherwise the order of the derivative.
    pub order: usize,
    /// The name of the method or primitive, such as `ln` or `div`.
    pub operation: String,
    /// The values of its operands.
    pub operands: Vec<f64>,
    /// The call, if it was an operator or an elementwise method that was called directly.
    pub location: Option<&'static Location<'static>>,
}

impl fmt::Display for NonFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        let part =
            ["the value", "the first derivative", "the second derivative"][self.order.min(2)];
        let shown: Vec<String> = self
            .operands
            .iter()
            .take(SHOWN)
            .map(|x| format!("{x:?}"))
            .collect_vec();
        let more = if self.operands.len() > SHOWN {
            ", ..."
        } else {
            ""
        };
        write!(
            f,
            "{part} of {}({}{more}) is not finite",
            self.operation,
            shown.join(", ")
        )?;
        self.location
            .map_or(Ok(()), |location| write!(f, ", at {location}"))
    }
}

/// Whether a call came from this crate or from the standard library, and so says nothing to a user.
pub(super) fn is_internal(location: &Location) -> bool {
    let own_folder = &file!()[..file!().len() - "function/explain.rs".len()];
    location.file().starts_with(own_folder) || location.file().contains("library/core/src")
}

/// A direction in which no terms cancel.
fn mixture<T: Precision>(len: usize) -> Vec<T> {
    (0..len)
        .map(|index| T::narrow(irregular(0, index)))
        .collect_vec()
}

impl<T: Precision> Engine<'_, T> {
    /// Looks at the values, and then at derivatives up to `highest_order`.
    pub fn explain_non_finite(
        &self,
        x: &[T],
        highest_order: usize,
    ) -> Result<Option<NonFinite>, Error> {
        let mut traced = self.with_precision::<T>();
        traced.refresh();
        traced.set_domain(self.surroundings.scout.domain.clone());
        traced.tapes.settings.keeps_locations = true;
        traced.tapes.settings.planning = super::Planning::Never;
        let Some(order) = traced.first_bad_order(x, highest_order)? else {
            return Ok(None);
        };
        let (trace, at, mut machine) = (
            traced.tapes.trace(),
            arguments(x, &traced.data)?,
            Machine::default(),
        );
        let program = &trace.executable.program;
        machine.start(program, at.x, at.data);
        machine
            .run(&trace.executable, Extent::Trusted)
            .map_err(Halt::into_error)?;
        let inquiry = Inquiry {
            program,
            values: &machine.memory,
        };
        let culprit = match order {
            0 => inquiry.blame_value(),
            _ => inquiry.blame_derivative(order, &mixture(x.len()))?,
        };
        let Some(culprit) = culprit else {
            let outputs = program.outputs().slots().map(|slot| inquiry.value(slot));
            let operands = outputs
                .filter(|output| !output.is_finite())
                .take(1)
                .collect_vec();
            return Ok(Some(NonFinite {
                order,
                operation: "return".into(),
                operands,
                location: None,
            }));
        };
        let mut calls = trace.locations.iter().flatten();
        Ok(Some(NonFinite {
            order,
            operands: culprit
                .operands
                .iter()
                .map(|&slot| inquiry.value(slot))
                .collect_vec(),
            location: (calls.rfind(|&&(first, _)| first <= culprit.out))
                .map(|&(_, location)| location)
                .filter(|location| !is_internal(location)),
            operation: culprit.operation,
        }))
    }

    fn first_bad_order(&mut self, x: &[T], highest_order: usize) -> Result<Option<usize>, Error> {
        self.go_to(x, Goal::Values)?;
        let values: Vec<T> = self.tapes.outputs().collect_vec();
        if !values.iter().all(|value| value.is_finite()) {
            return Ok(Some(0));
        }
        let (v, u) = (mixture(x.len()), mixture(values.len()));
        let requests = [
            (1, Request::Vjp(Some(&u)), x.len()),
            (1, Request::Jvp(&v), values.len()),
            (2, Request::Curvature(CurvatureMatrix::Hessian, &v), x.len()),
        ];
        for (order, request, len) in requests
            .into_iter()
            .filter(|request| request.0 <= highest_order)
        {
            let mut out = vec![T::zero(); len];
            match self.derive(request, x, &mut out) {
                Err(Error::MissingDerivative { .. }) if order == 2 => break,
                outcome => outcome?,
            }
            if !out.iter().all(|entry| entry.is_finite()) {
                return Ok(Some(order));
            }
        }
        Ok(None)
    }
}

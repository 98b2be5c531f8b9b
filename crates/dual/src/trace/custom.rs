//! Applying a user-defined primitive to any kind of number.

use std::panic::Location;

use super::current::fail;
use super::real::Real;
use crate::math::Error;
use crate::op::custom::{ScalarPrimitive, VectorPrimitive};

impl ScalarPrimitive {
    /// The primitive at `x`.
    ///
    /// # Panics
    /// As [`VectorPrimitive::apply`] does.
    #[must_use]
    pub fn apply<T: Real>(&self, x: T) -> T {
        self.0.apply(&[x])[0]
    }
}

impl VectorPrimitive {
    /// The primitive at `x`.
    ///
    /// # Panics
    /// If `x` has the wrong length, or nested [`Dual`](crate::Dual)s need an order that was not
    /// supplied. Inside a [`Function`](crate::Function) these are errors instead.
    #[must_use]
    #[track_caller]
    pub fn apply<T: Real>(&self, x: &[T]) -> Vec<T> {
        if x.len() != self.inputs {
            fail(Error::shape(
                &format!(
                    "the primitive `{}` takes {} inputs but was given {}",
                    self.name,
                    self.inputs,
                    x.len()
                ),
                Location::caller(),
            ));
        }
        T::apply_custom(self, x)
    }
}

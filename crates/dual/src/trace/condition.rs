//! Choosing between two results without a branch.

use std::ops::{BitAnd, BitOr, Not};

use super::{Real, Var};
use crate::op::Op;

/// The outcome of [`above`](Real::above) or a like comparison, kept as a number so that a tape
/// can replay it either way. Combine conditions with `&`, `|` and `!`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Condition<T = Var>(T);

impl<T: Real> Condition<T> {
    pub(crate) fn of(comparison: Op, a: T, b: T) -> Self {
        Self(T::apply_op(comparison, a, b))
    }
}

impl<T: Real> From<bool> for Condition<T> {
    fn from(holds: bool) -> Self {
        Self(T::constant(f64::from(holds)))
    }
}

impl<T: Real> Not for Condition<T> {
    type Output = Self;
    fn not(self) -> Self {
        Self(T::one() - self.0)
    }
}

impl<T: Real> BitAnd for Condition<T> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

impl<T: Real> BitOr for Condition<T> {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

/// `then` where the condition holds and `otherwise` elsewhere. An infinity or NaN on the losing
/// side reaches neither the value nor any derivative.
///
/// With a [`Condition`], one recording serves both outcomes. A `bool` works too, like an `if`.
///
/// ```
/// use dual::{Function, select};
///
/// let mut f = Function::new(|x| select(x[0].above(0.0), x[0].sqrt(), x[0] * x[0]));
/// assert_eq!(f.gradient(&[4.0])?, [0.25]);
/// assert_eq!(f.gradient(&[-2.0])?, [-4.0]);
/// # Ok::<(), dual::Error>(())
/// ```
#[must_use]
pub fn select<T: Real>(condition: impl Into<Condition<T>>, then: T, otherwise: T) -> T {
    let condition = condition.into();
    match T::as_literal(condition.0) {
        Some(0.0) => otherwise,
        Some(_) => then,
        None => {
            T::apply_op(Op::Keep, then, condition.0)
                + T::apply_op(Op::Keep, otherwise, (!condition).0)
        }
    }
}

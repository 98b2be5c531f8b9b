//! Choosing between two results without a branch.

use std::ops::{BitAnd, BitOr, Not};

use super::real::Accepts;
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

    /// 1 where it holds, and otherwise 0.
    pub(crate) fn number(self) -> T {
        self.0
    }

    pub(crate) fn choose(self, then: T, otherwise: T) -> T {
        match T::as_literal(self.0) {
            Some(0.0) => otherwise,
            Some(_) => then,
            None => {
                T::apply_op(Op::Keep, then, self.0) + T::apply_op(Op::Keep, otherwise, (!self).0)
            }
        }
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
/// Either side may be a plain `f64`.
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
pub fn select<C: Selector<A, B>, A, B>(condition: C, then: A, otherwise: B) -> C::Number {
    condition.select(then, otherwise)
}

/// What [`select`] can choose by, between arguments of these two types.
pub trait Selector<A, B> {
    /// The kind of number that it gives.
    type Number;

    #[doc(hidden)]
    fn select(self, then: A, otherwise: B) -> Self::Number;
}

impl<T: Real + Accepts<A> + Accepts<B>, A, B> Selector<A, B> for Condition<T> {
    type Number = T;

    fn select(self, then: A, otherwise: B) -> T {
        self.choose(T::accept(then), T::accept(otherwise))
    }
}

impl<T: Real> Selector<T, T> for bool {
    type Number = T;

    fn select(self, then: T, otherwise: T) -> T {
        if self { then } else { otherwise }
    }
}

/// A `bool` says nothing of the kind of number, so one of the arguments must.
macro_rules! with_one_plain_argument {
    ($then:ty, $otherwise:ty) => {
        impl Selector<$then, $otherwise> for bool {
            type Number = Var;

            fn select(self, then: $then, otherwise: $otherwise) -> Var {
                if self {
                    Var::accept(then)
                } else {
                    Var::accept(otherwise)
                }
            }
        }
    };
}

with_one_plain_argument!(Var, f64);
with_one_plain_argument!(f64, Var);

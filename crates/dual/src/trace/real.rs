//! The trait that plain floats, dual numbers and tape variables share.

use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use num_traits::{Float, FloatConst, FromPrimitive, NumAssign};

use super::condition::Condition;
use super::incomplete;
use super::methods::with_special_functions;
use crate::list::MapEach;
use crate::math::elementary::Library;
use crate::math::incomplete::Incomplete;
use crate::op::custom::{Call, VectorPrimitive};
use crate::op::structure::{Inspect, Quality};
use crate::op::{Number, Op, Partial, Plain};

/// How a number applies the table of primitives. Unnameable outside, which seals [`Real`].
pub trait Primitives: Copy {
    /// Whether this is `f64`.
    const IS_PLAIN: bool = false;
    /// Whether the innermost number is on a tape, so that a look at its value needs a guard.
    const IS_TAPED: bool = false;

    fn from_literal(value: f64) -> Self;
    fn apply_op(op: Op, a: Self, b: Self) -> Self;
    /// `a b + c`, rounded once.
    fn apply_fused(a: Self, b: Self, c: Self) -> Self;
    /// A partial of `op` at (a, b), where its value is y.
    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self;
    /// The same partial, if it [comes in two factors](Op::has_factors).
    fn factors_of(op: Op, partial: Partial, point: [Self; 3]) -> [Self; 2];
    fn apply_custom(primitive: &VectorPrimitive, x: &[Self]) -> Vec<Self>;
    /// The product with no look at any value. A dual number has only its `kept_marks`.
    #[inline(always)]
    fn unchecked_product(a: Self, b: Self, _kept_marks: usize) -> Self {
        Self::apply_op(Op::Mul, a, b)
    }
    /// A copy, field by field. A rare call that is given the number itself keeps it out of registers.
    #[inline(always)]
    fn rebuilt(number: Self) -> Self {
        number
    }
    /// Of the tangents at all levels of nesting, so that one look finds any NaN.
    #[inline(always)]
    fn sum_of_tangents(_: Self) -> f64 {
        -0.0
    }
    /// The innermost value. No guard is recorded, so on a tape no result may depend on it.
    fn peek(number: Self) -> f64;
    /// Whether the number has no derivative at any level of nesting.
    fn is_passive(number: Self) -> bool;
    /// The value, if it is the same on every replay and has no derivative.
    fn as_literal(number: Self) -> Option<f64>;
}

/// A number as the table's formulas and tests see it.
#[derive(Clone, Copy)]
pub(crate) struct Lifted<T>(pub T);

impl<T: Real> Lifted<T> {
    /// A partial from the table, computed in `T` so that it has derivatives of its own.
    #[inline(never)]
    pub fn partial(op: Op, partial: Partial, point: [T; 3]) -> T {
        op.partial(partial, point.map_each(Self)).0
    }

    #[inline(never)]
    pub fn factors(op: Op, partial: Partial, [a, b, y]: [T; 3]) -> [T; 2] {
        let da = T::partial_of(op, Partial::A, a, b, y);
        op.factors(partial, [a, b, da].map_each(Self))
            .map_each(|it| it.0)
    }
}

impl<T: Real> Number for Lifted<T> {
    fn constant(value: f64) -> Self {
        Self(T::constant(value))
    }

    #[inline(never)]
    fn apply(op: Op, [a, b, ..]: [Self; 4]) -> Self {
        Self(T::apply_op(op, a.0, b.0))
    }
}

/// Asks of the value alone: by a guard on a tape, and otherwise of a plain float.
impl<T: Real> Inspect for Lifted<T> {
    #[inline(always)]
    fn is(self, quality: Quality) -> bool {
        let largest = || T::peek(T::max_value());
        if T::IS_TAPED {
            quality.is_had_by(self.0.detach(), largest)
        } else {
            quality.is_had_by(T::peek(self.0), largest)
        }
    }
}

/// What can stand for a [`Real`] as an argument: one of its own kind, or a plain `f64`.
pub trait Accepts<A> {
    /// The argument as this kind of number.
    fn accept(argument: A) -> Self;
}

impl<T: Primitives> Accepts<T> for T {
    #[inline(always)]
    fn accept(argument: T) -> T {
        argument
    }
}

macro_rules! special_functions {
    ([$($name:ident $op:ident $doc:literal),*] [$($shaped:ident($($shape:ident),*) $kind:ident $shaped_doc:literal),*]) => {
        $(
            #[doc = $doc]
            #[must_use]
            #[track_caller]
            fn $name(self) -> Self {
                let x = if Op::$op == Op::BesselI0e { self.abs() } else { self };
                Self::apply_op(Op::$op, x, Self::zero())
            }
        )*
        $(
            #[doc = $shaped_doc]
            #[must_use]
            #[track_caller]
            fn $shaped(self $(, $shape: impl IntoReal<Self>)*) -> Self {
                incomplete::apply(Incomplete::$kind, &[self $(, $shape.into_real())*])
            }
        )*
    };
}

/// An argument that a [`Real`] [accepts](Accepts).
pub trait IntoReal<T> {
    /// The argument as that kind of number.
    fn into_real(self) -> T;
}

impl<A, T: Accepts<A>> IntoReal<T> for A {
    fn into_real(self) -> T {
        T::accept(self)
    }
}

/// A number that Curvet can differentiate through: `f64`, [`Var`](crate::Var), or a [`Dual`](crate::Dual)
/// of any of these. Sealed.
///
/// Code generic over `num_traits::Float` differentiates as it is. `Real` adds a plain `f64` on the
/// right of an operator or a comparison, and stable forms of functions that overflow or cancel when
/// spelled out.
///
/// ```
/// use dual::{Dual, Real};
///
/// fn log_loss<T: Real>(margin: T) -> T {
///     (margin * -1.0).softplus()
/// }
/// assert_eq!(log_loss(Dual::new(-800.0, 1.0)).tangent(), -1.0);
/// ```
pub trait Real:
    Float
    + FloatConst
    + FromPrimitive
    + NumAssign
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + Rem<f64, Output = Self>
    + AddAssign<f64>
    + SubAssign<f64>
    + MulAssign<f64>
    + DivAssign<f64>
    + RemAssign<f64>
    + PartialOrd<f64>
    + Accepts<Self>
    + Accepts<f64>
    + Sum
    + Product
    + Default
    + Debug
    + Display
    + Send
    + Sync
    + 'static
    + Primitives
{
    /// A number with no derivative.
    #[inline(always)]
    #[must_use]
    fn constant(value: f64) -> Self {
        Self::from_literal(value)
    }

    /// The same value with its derivative cut off.
    #[must_use]
    fn detach(self) -> Self {
        Self::apply_op(Op::Detach, self, self)
    }

    /// 1 / (1 + e^-x), accurate in both tails.
    #[must_use]
    fn sigmoid(self) -> Self {
        Self::apply_op(Op::Sigmoid, self, self)
    }

    /// ln(1 + e^x), accurate in both tails.
    #[must_use]
    #[track_caller]
    fn softplus(self) -> Self {
        Self::apply_op(Op::Softplus, self, self)
    }

    /// max(x, 0), except that NaN stays NaN.
    #[must_use]
    fn relu(self) -> Self {
        Self::apply_op(Op::Relu, self, self)
    }

    /// The error function.
    #[must_use]
    fn erf(self) -> Self {
        Self::apply_op(Op::Erf, self, self)
    }

    /// 1 - erf x, accurate for large x.
    #[must_use]
    fn erfc(self) -> Self {
        Self::apply_op(Op::Erfc, self, self)
    }

    /// ln |Γ(x)|.
    #[must_use]
    #[track_caller]
    fn ln_gamma(self) -> Self {
        Self::apply_op(Op::LnGamma, self, self)
    }

    with_special_functions!(special_functions);

    /// x ln y, which is 0 where x is, whatever y.
    #[must_use]
    #[track_caller]
    fn x_ln_y(self, y: impl IntoReal<Self>) -> Self {
        Self::apply_op(Op::XLnY, self, y.into_real())
    }

    /// `self > other`, for [`select`](crate::select).
    fn above<A>(self, other: A) -> Condition<Self>
    where
        Self: Accepts<A>,
    {
        Condition::of(Op::Less, Self::accept(other), self)
    }

    /// `self < other`, for [`select`](crate::select).
    fn below<A>(self, other: A) -> Condition<Self>
    where
        Self: Accepts<A>,
    {
        Condition::of(Op::Less, self, Self::accept(other))
    }

    /// `self >= other`, for [`select`](crate::select).
    fn at_least<A>(self, other: A) -> Condition<Self>
    where
        Self: Accepts<A>,
    {
        Condition::of(Op::LessOrEqual, Self::accept(other), self)
    }

    /// `self <= other`, for [`select`](crate::select).
    fn at_most<A>(self, other: A) -> Condition<Self>
    where
        Self: Accepts<A>,
    {
        Condition::of(Op::LessOrEqual, self, Self::accept(other))
    }

    /// `self == other`, for [`select`](crate::select).
    fn equals<A>(self, other: A) -> Condition<Self>
    where
        Self: Accepts<A>,
    {
        Condition::of(Op::Equal, self, Self::accept(other))
    }
}

impl Real for f64 {}

impl Primitives for f64 {
    const IS_PLAIN: bool = true;

    #[inline(always)]
    fn from_literal(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn apply_op(op: Op, a: Self, b: Self) -> Self {
        op.value::<Self, Library>([a, b, a, a])
    }

    #[inline(always)]
    fn apply_fused(a: Self, b: Self, c: Self) -> Self {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self {
        op.partial(
            partial,
            [<Plain<Self>>::new(a), Plain::new(b), Plain::new(y)],
        )
        .0
    }

    #[inline(always)]
    fn factors_of(op: Op, partial: Partial, [a, b, y]: [Self; 3]) -> [Self; 2] {
        let point = [a, b, Self::partial_of(op, Partial::A, a, b, y)];
        op.factors(partial, point.map_each(<Plain<Self>>::new))
            .map_each(|it| it.0)
    }

    fn apply_custom(primitive: &VectorPrimitive, x: &[Self]) -> Vec<Self> {
        let mut y = vec![0.0; primitive.outputs];
        primitive
            .evaluate(Call::Value, &[x], &mut y)
            .expect("every primitive has a value");
        y
    }

    #[inline(always)]
    fn peek(number: Self) -> f64 {
        number
    }

    #[inline(always)]
    fn is_passive(_: Self) -> bool {
        true
    }

    #[inline(always)]
    fn as_literal(number: Self) -> Option<f64> {
        Some(number)
    }
}

//! What the table's partials are written in.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::structure::{Inspect, Quality};
use super::{Entry, Op, entries};
use crate::math::Format;
use crate::math::elementary::{Elementary, Library};

/// Anything that primitives apply to. Applying one may compute a number, or add to a program.
pub(crate) trait Number: Copy {
    fn constant(value: f64) -> Self;
    /// Operands past the operation's arity are ignored.
    fn apply(op: Op, operands: [Self; 4]) -> Self;

    /// As `apply`, for an operation that is known when compiling, which need not look at the whole
    /// table.
    #[inline(always)]
    fn apply_entry<It: Entry>(operands: [Self; 4]) -> Self {
        Self::apply(It::OP, operands)
    }

    #[inline(always)]
    fn binary(op: Op, a: Self, b: Self) -> Self {
        Self::apply(op, [a, b, a, a])
    }
}

/// A float that takes its elementary functions from `M`.
pub(crate) struct Plain<T, M = Library>(pub T, PhantomData<M>);

impl<T, M> Plain<T, M> {
    #[inline(always)]
    pub fn new(x: T) -> Self {
        Self(x, PhantomData)
    }
}

impl<T: Copy, M> Copy for Plain<T, M> {}

impl<T: Copy, M> Clone for Plain<T, M> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Format, M: Elementary<T>> Number for Plain<T, M> {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self::new(T::narrowed(value))
    }

    #[inline(always)]
    fn apply(op: Op, [a, b, c, d]: [Self; 4]) -> Self {
        Self::new(op.value::<T, M>([a.0, b.0, c.0, d.0]))
    }

    #[inline(always)]
    fn apply_entry<It: Entry>([a, b, c, d]: [Self; 4]) -> Self {
        Self::new(It::value::<T, M>([a.0, b.0, c.0, d.0]))
    }
}

impl<T: Format> Inspect for Plain<T> {
    #[inline(always)]
    fn is(self, quality: Quality) -> bool {
        quality.is_had_by(self.0, || T::widened(T::max_value()))
    }
}

/// A number with operators and methods, so that formulas read as mathematics.
#[derive(Clone, Copy)]
pub(super) struct Expr<N>(pub N);

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*) => {
        $(
            #[inline(always)]
            pub fn $unary(self) -> Self {
                Self(N::apply_entry::<entries::$unary_op>([self.0; 4]))
            }
        )*
        $(
            #[inline(always)]
            pub fn $binary(self, other: Self) -> Self {
                Self(N::apply_entry::<entries::$binary_op>([self.0, other.0, self.0, self.0]))
            }
        )*
    };
}

impl<N: Number> Expr<N> {
    #[inline(always)]
    pub fn constant(value: f64) -> Self {
        Self(N::constant(value))
    }

    #[inline(always)]
    pub fn each([a, b, c, d]: [N; 4]) -> [Self; 4] {
        [Self(a), Self(b), Self(c), Self(d)]
    }

    methods! {
        unary: abs Abs, recip Recip, sqrt Sqrt, exp Exp, ln Ln, sin Sin, cos Cos, sinh Sinh, cosh Cosh,
            tanh Tanh, sigmoid Sigmoid, round Round, signum Signum, sign Sign, fold Fold, decay Decay,
            floor Floor, finite_or_zero FiniteOrZero;
        binary: pow Pow, pow_fixed PowFixed, hypot Hypot, cosine Cosine, polygamma Polygamma,
            ln_normal_cdf LnNormalCdf, exprel Exprel, sinc Sinc, bessel_i0e BesselI0e,
            gap Gap, fade Fade, within Within, step Step, share Share, less Less, keep Keep,
            at_most LessOrEqual, min Min
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<N: Number> $op for Expr<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(N::apply_entry::<entries::$op>([self.0, other.0, self.0, self.0]))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<N: Number> Neg for Expr<N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(N::apply_entry::<entries::Neg>([self.0; 4]))
    }
}

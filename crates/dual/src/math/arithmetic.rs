//! The operations that the polynomials are written in, so that one text serves both back ends.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::Simd;

use super::Format;

/// A question about two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Less,
    LessOrEqual,
    Equal,
    /// Either is NaN.
    Unordered,
}

/// A number with no branches. It may be a float, or a value in code that is being written.
pub(crate) trait Arithmetic:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Format: Format;

    /// A constant that can be combined with this number.
    fn constant(self, value: f64) -> Self;
    /// `self * factor + term`, which may round once or twice.
    fn multiply_add(self, factor: Self, term: Self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// The first of the `outcomes` if this and `other` pass the test, and otherwise the second.
    fn choose(self, test: Test, other: Self, outcomes: [Self; 2]) -> Self;
    /// As [`Format::power_of_two`].
    fn power_of_two(self) -> Self;
    /// As [`Format::split_exponent`].
    fn split_exponent(self) -> (Self, Self);
}

/// A float in a loop that is compiled for one SIMD level.
#[derive(Clone, Copy)]
pub(super) struct Lane<T, Level>(pub T, PhantomData<Level>);

impl<T, Level> Lane<T, Level> {
    #[inline(always)]
    pub fn new(x: T) -> Self {
        Self(x, PhantomData)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<T: Format, Level> $op for Lane<T, Level> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::new(self.0.$method(other.0))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Format, Level> Neg for Lane<T, Level> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::new(-self.0)
    }
}

impl<T: Format, Level: Simd> Arithmetic for Lane<T, Level> {
    type Format = T;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::new(T::narrowed(value))
    }

    #[inline(always)]
    fn multiply_add(self, factor: Self, term: Self) -> Self {
        // The baseline has no fused instruction, so there `mul_add` is a slow library call.
        if Level::IS_SCALAR {
            self * factor + term
        } else {
            Self::new(self.0.mul_add(factor.0, term.0))
        }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::new(self.0.abs())
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self::new(self.0.copysign(sign.0))
    }

    #[inline(always)]
    fn choose(self, test: Test, other: Self, [passed, failed]: [Self; 2]) -> Self {
        let passes = match test {
            Test::Less => self.0 < other.0,
            Test::LessOrEqual => self.0 <= other.0,
            Test::Equal => self.0 == other.0,
            Test::Unordered => self.0.is_nan() | other.0.is_nan(),
        };
        if passes { passed } else { failed }
    }

    #[inline(always)]
    fn power_of_two(self) -> Self {
        Self::new(T::power_of_two(self.0))
    }

    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let (fraction, exponent) = T::split_exponent(self.0);
        (Self::new(fraction), Self::new(exponent))
    }
}

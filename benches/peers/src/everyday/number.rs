//! What the workloads use of a number, so that one text serves plain floats, Curvet and the simple tape.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use dual::{Real, Var};

pub trait Number:
    Copy
    + PartialOrd
    + Sum
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    fn constant(value: f64) -> Self;
    fn max(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn powi(self, exponent: i32) -> Self;
    fn recip(self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn ln_gamma(self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;

    fn zero() -> Self {
        Self::constant(0.0)
    }

    fn one() -> Self {
        Self::constant(1.0)
    }

    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }
}

macro_rules! own_methods {
    ($number:ty) => {
        impl Number for $number {
            #[inline(always)]
            fn constant(value: f64) -> Self {
                Real::constant(value)
            }

            #[inline(always)]
            fn ln_gamma(self) -> Self {
                Real::ln_gamma(self)
            }

            own_methods!($number: max(other: Self) min(other: Self) powi(exponent: i32));
            own_methods!($number: recip() sqrt() exp() ln() ln_1p() sin() cos());
        }
    };
    ($number:ty: $($method:ident($($name:ident: $type:ty)?))*) => {$(
        #[inline(always)]
        fn $method(self $(, $name: $type)?) -> Self {
            <$number>::$method(self $(, $name)?)
        }
    )*};
}

own_methods!(f64);
own_methods!(Var);

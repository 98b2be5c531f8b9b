//! `RealField` for `Var` and `Dual`, so that nalgebra's algorithms can be differentiated.

// All that the macro needs where it is called.
pub(crate) use approx::{AbsDiffEq, RelativeEq, UlpsEq};
pub(crate) use num_traits::{Float, FloatConst, Signed};
pub(crate) use simba::scalar::{ComplexField, Field, RealField, SubsetOf};
pub(crate) use simba::simd::{PrimitiveSimdValue, SimdValue};

use super::Real;
use super::condition::select;

/// Trait methods, each with one expression for a body.
macro_rules! define {
    ($($name:ident($($parameters:tt)*) -> $output:ty = $body:expr;)*) => {$(
        #[inline]
        #[track_caller]
        fn $name($($parameters)*) -> $output {
            $body
        }
    )*};
}

macro_rules! inherent {
    ($($name:ident)*) => {
        define!($($name(self) -> Self = Self::$name(self);)*);
    };
}

macro_rules! constants {
    ($($name:ident $constant:ident),*) => {
        define!($($name() -> Self = Self::$constant();)*);
    };
}

/// The matrix exponential converts norms to choose its method. That drops a derivative, so it is
/// allowed only where the result will be checked.
macro_rules! superset_of {
    ([$($generics:tt)*] $number:ty, $float:ty) => {
        impl<$($generics)*> SubsetOf<$number> for $float {
            define! {
                to_superset(&self) -> $number = <$number>::constant(f64::from(*self));
                is_in_subset(number: &$number) -> bool = number.converted().is_some();
                from_superset_unchecked(number: &$number) -> Self =
                    number.converted().expect("the cast would drop a derivative: `detach` first") as $float;
            }
        }
    };
}

macro_rules! real_field {
    ([$($generics:tt)*] $number:ty) => { const _: () = {
        use $crate::trace::nalgebra::*;

        superset_of!([$($generics)*] $number, f64);
        superset_of!([$($generics)*] $number, f32);

        impl<$($generics)*> SubsetOf<Self> for $number {
            define! {
                to_superset(&self) -> Self = *self;
                is_in_subset(_: &Self) -> bool = true;
                from_superset_unchecked(number: &Self) -> Self = *number;
            }
        }

        // The trait declares two methods unsafe. With one lane, neither does anything that is.
        #[allow(unsafe_code)]
        impl<$($generics)*> SimdValue for $number {
            const LANES: usize = 1;
            type Element = Self;
            type SimdBool = bool;

            define! {
                splat(number: Self) -> Self = number;
                extract(&self, _: usize) -> Self = *self;
                select(self, condition: bool, other: Self) -> Self = if condition { self } else { other };
            }

            fn replace(&mut self, _: usize, number: Self) {
                *self = number;
            }

            unsafe fn extract_unchecked(&self, lane: usize) -> Self {
                self.extract(lane)
            }

            unsafe fn replace_unchecked(&mut self, lane: usize, number: Self) {
                self.replace(lane, number);
            }
        }

        impl<$($generics)*> PrimitiveSimdValue for $number {}
        impl<$($generics)*> Field for $number {}

        impl<$($generics)*> Signed for $number {
            define! {
                abs(&self) -> Self = Self::abs(*self);
                abs_sub(&self, other: &Self) -> Self = Float::abs_sub(*self, *other);
                signum(&self) -> Self = Self::signum(*self);
                is_positive(&self) -> bool = Self::is_sign_positive(*self);
                is_negative(&self) -> bool = Self::is_sign_negative(*self);
            }
        }

        impl<$($generics)*> AbsDiffEq for $number {
            type Epsilon = Self;

            define! {
                default_epsilon() -> Self = Self::epsilon();
                abs_diff_eq(&self, other: &Self, epsilon: Self) -> bool = (self - other).abs() <= epsilon;
            }
        }

        impl<$($generics)*> RelativeEq for $number {
            define!(default_max_relative() -> Self = Self::epsilon(););

            fn relative_eq(&self, other: &Self, epsilon: Self, max_relative: Self) -> bool {
                let allowed = epsilon.max(max_relative * Self::abs(*self).max(Self::abs(*other)));
                self == other || ((self - other).is_finite() && self.abs_diff_eq(other, allowed))
            }
        }

        impl<$($generics)*> UlpsEq for $number {
            define! {
                default_max_ulps() -> u32 = 4;
                ulps_eq(&self, other: &Self, epsilon: Self, max_ulps: u32) -> bool =
                    self.relative_eq(other, epsilon, Self::epsilon() * f64::from(max_ulps));
            }
        }

        impl<$($generics)*> ComplexField for $number {
            type RealField = Self;

            inherent!(
                floor ceil round trunc fract abs signum recip sqrt cbrt exp exp2 exp_m1 ln ln_1p log2
                log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
            );
            define! {
                from_real(number: Self) -> Self = number;
                real(self) -> Self = self;
                imaginary(self) -> Self = Self::constant(0.0);
                conjugate(self) -> Self = self;
                modulus(self) -> Self = self.abs();
                modulus_squared(self) -> Self = self * self;
                norm1(self) -> Self = self.abs();
                argument(self) -> Self = if self >= 0.0 { Self::constant(0.0) } else { Self::PI() };
                scale(self, factor: Self) -> Self = self * factor;
                unscale(self, factor: Self) -> Self = self / factor;
                mul_add(self, factor: Self, term: Self) -> Self = Self::mul_add(self, factor, term);
                hypot(self, other: Self) -> Self = Self::hypot(self, other);
                sin_cos(self) -> (Self, Self) = Self::sin_cos(self);
                log(self, base: Self) -> Self = Self::log(self, base);
                powi(self, n: i32) -> Self = Self::powi(self, n);
                powf(self, exponent: Self) -> Self = Self::powf(self, exponent);
                powc(self, exponent: Self) -> Self = Self::powf(self, exponent);
                is_finite(&self) -> bool = Self::is_finite(*self);
                try_sqrt(self) -> Option<Self> = (self >= 0.0).then(|| self.sqrt());
                // The two factors must multiply to x in their slopes too, or a reflection about a
                // zero pivot would lose its derivative.
                to_exp(self) -> (Self, Self) = {
                    // Adding zero turns -0 into +0, whose sign is 1 for a plain float.
                    let sign = (self + 0.0).signum();
                    (self * sign, sign)
                };
                to_polar(self) -> (Self, Self) = (self.abs(), self.argument());
                sinc(self) -> Self = Self::sinc(self);
                sinhc(self) -> Self = sinh_over_x(self);
            }
        }

        impl<$($generics)*> RealField for $number {
            constants!(
                pi PI, two_pi TAU, frac_pi_2 FRAC_PI_2, frac_pi_3 FRAC_PI_3, frac_pi_4 FRAC_PI_4,
                frac_pi_6 FRAC_PI_6, frac_pi_8 FRAC_PI_8, frac_1_pi FRAC_1_PI, frac_2_pi FRAC_2_PI,
                frac_2_sqrt_pi FRAC_2_SQRT_PI, e E, log2_e LOG2_E, log10_e LOG10_E, ln_2 LN_2, ln_10 LN_10
            );
            define! {
                is_sign_positive(&self) -> bool = Self::is_sign_positive(*self);
                is_sign_negative(&self) -> bool = Self::is_sign_negative(*self);
                copysign(self, sign: Self) -> Self = Self::copysign(self, sign);
                max(self, other: Self) -> Self = Self::max(self, other);
                min(self, other: Self) -> Self = Self::min(self, other);
                clamp(self, low: Self, high: Self) -> Self = Self::clamp(self, low, high);
                atan2(self, other: Self) -> Self = Self::atan2(self, other);
                min_value() -> Option<Self> = Some(Float::min_value());
                max_value() -> Option<Self> = Some(Float::max_value());
            }
        }
    }; };
}

pub(crate) use {constants, define, inherent, real_field, superset_of};

/// Near zero the quotient's derivatives cancel, so the series takes over.
pub(crate) fn sinh_over_x<T: Real>(x: T) -> T {
    let series = (1..=7).rev().fold(T::one(), |sum, k| {
        T::one() + sum * x * x / f64::from(2 * k * (2 * k + 1))
    });
    select(x.abs().below(0.5), series, x.sinh() / x)
}

//! The methods of `Var` and `Dual`, inherent so that they need no import, and `Float` over them.

// All that the macro needs where it is called.
pub(crate) use std::cmp::Ordering;
pub(crate) use std::num::FpCategory;

pub(crate) use num_traits::{
    Float, FloatConst, FromPrimitive, Num, NumCast, One, ToPrimitive, Zero,
};

pub(crate) use super::composite;
pub(crate) use super::condition::Condition;

/// Calls `$then!` with the functions of one number: first those of `Float`, then those of `Real`.
macro_rules! with_unary_functions {
    ($then:ident!($($arguments:tt)*)) => {
        $then!($($arguments)* [
            abs Abs "|x|, with slope 0 at 0.",
            signum Signum "The sign, as 1 or -1.",
            floor Floor "The largest whole number not above x.",
            ceil Ceil "The smallest whole number not below x.",
            round Round "The nearest whole number, with halves away from zero.",
            trunc Trunc "The whole part.",
            recip Recip "1 / x.",
            sqrt Sqrt "The square root.",
            cbrt Cbrt "The cube root.",
            exp Exp "e^x.",
            exp2 Exp2 "2^x.",
            exp_m1 ExpM1 "e^x - 1, accurate near 0.",
            ln Ln "The natural logarithm.",
            ln_1p Ln1p "ln(1 + x), accurate near 0.",
            log2 Log2 "The logarithm to base 2.",
            log10 Log10 "The logarithm to base 10.",
            sin Sin "The sine.",
            cos Cos "The cosine.",
            tan Tan "The tangent.",
            asin Asin "The inverse sine.",
            acos Acos "The inverse cosine.",
            atan Atan "The inverse tangent.",
            sinh Sinh "The hyperbolic sine.",
            cosh Cosh "The hyperbolic cosine.",
            tanh Tanh "The hyperbolic tangent.",
            asinh Asinh "The inverse hyperbolic sine.",
            acosh Acosh "The inverse hyperbolic cosine.",
            atanh Atanh "The inverse hyperbolic tangent."
        ] [
            detach Detach "The same value with its derivative cut off.",
            sigmoid Sigmoid "1 / (1 + e^-x), accurate in both tails.",
            softplus Softplus "ln(1 + e^x), accurate in both tails.",
            relu Relu "max(x, 0), except that NaN stays NaN. The slope at 0 is a half.",
            erf Erf "The error function.",
            erfc Erfc "1 - erf x, accurate for large x.",
            ln_gamma LnGamma "ln |Γ(x)|."
        ]);
    };
}
pub(crate) use with_unary_functions;

/// Calls `$then!` with the special functions: those that the table has at every order, and those of
/// several arguments.
macro_rules! with_special_functions {
    ($then:ident) => {
        $then!([
            ln_normal_cdf LnNormalCdf "ln Φ(x), the logarithm of the standard normal distribution function, accurate in both tails.",
            digamma Polygamma "The derivative of ln Γ(x).",
            exprel Exprel "(e^x - 1) / x, which is 1 at 0.",
            sinc Sinc "sin x / x, which is 1 at 0.",
            bessel_i0e BesselI0e "e^-|x| I₀(x), the scaled modified Bessel function of order 0."
        ] [
            gamma_p(shape) GammaP "P(shape, x), the share of a gamma distribution below x. NaN unless x ≥ 0 and 0 < shape ≤ 1e10.",
            gamma_q(shape) GammaQ "1 - [`gamma_p`](Self::gamma_p), accurate for large x.",
            beta_inc(a, b) Beta "I_x(a, b), the share of a beta distribution below x. NaN unless 0 ≤ x ≤ 1, and 0 < a, b ≤ 1e10."
        ]);
    };
}
pub(crate) use with_special_functions;

macro_rules! inherent_special {
    ([$($name:ident $op:ident $doc:literal),*] [$($shaped:ident($($shape:ident),*) $kind:ident $shaped_doc:literal),*]) => {
        $(
            #[doc = $doc]
            #[must_use]
            #[track_caller]
            pub fn $name(self) -> Self {
                Real::$name(self)
            }
        )*
        $(
            #[doc = $shaped_doc]
            #[must_use]
            #[track_caller]
            pub fn $shaped(self $(, $shape: impl Into<Self>)*) -> Self {
                Real::$shaped(self $(, Into::<Self>::into($shape))*)
            }
        )*
    };
}

macro_rules! inherent_unary {
    ($([$($name:ident $op:ident $doc:literal),*])*) => {$($(
        #[doc = $doc]
        #[inline]
        #[must_use]
        #[track_caller]
        pub fn $name(self) -> Self {
            Self::apply_op(Op::$op, self, self)
        }
    )*)*};
}

macro_rules! inherent_binary {
    ($($name:ident $op:ident $doc:literal),*) => {$(
        #[doc = $doc]
        #[inline]
        #[must_use]
        #[track_caller]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            Self::apply_op(Op::$op, self, other.into())
        }
    )*};
}

macro_rules! inherent_conditions {
    ($($name:ident $relation:literal),*) => {$(
        #[doc = concat!("`self ", $relation, " other`, for [`select`](crate::select).")]
        pub fn $name(self, other: impl Into<Self>) -> Condition<Self> {
            Real::$name::<Self>(self, other.into())
        }
    )*};
}

macro_rules! forward_unary {
    ([$($name:ident $op:ident $doc:literal),*] $not_in_float:tt) => {
        forward!($($name() -> Self),*);
    };
}

/// Trait methods that call the inherent method of the same name.
macro_rules! forward {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $output:ty),*) => {$(
        #[inline]
        #[track_caller]
        fn $name(self $(, $argument: $kind)*) -> $output {
            Self::$name(self $(, $argument)*)
        }
    )*};
}

macro_rules! constants {
    ($($name:ident: $value:expr),*) => {$(
        fn $name() -> Self {
            $value
        }
    )*};
}

macro_rules! mathematical_constants {
    ($($name:ident)*) => {
        constants!($($name: Self::constant(std::f64::consts::$name)),*);
    };
}

macro_rules! methods {
    ([$($generics:tt)*] $number:ty) => { const _: () = {
        use $crate::trace::methods::*;

        impl<$($generics)*> $number {
            with_unary_functions!(inherent_unary!());
            with_special_functions!(inherent_special);
            inherent_binary!(
                x_ln_y XLnY "x ln y, which is 0 where x is, whatever y.",
                max Max "The larger, ignoring a NaN. A tie splits the slope in half.",
                min Min "The smaller, ignoring a NaN. A tie splits the slope in half.",
                hypot Hypot "√(x² + other²), without overflow.",
                atan2 Atan2 "The angle of the point (other, self)."
            );
            inherent_conditions!(above ">", below "<", at_least ">=", at_most "<=", equals "==");

            /// x^n.
            #[inline]
            #[must_use]
            #[track_caller]
            pub fn powi(self, n: i32) -> Self {
                composite::powi(self, n)
            }

            /// x^exponent.
            #[must_use]
            #[track_caller]
            pub fn powf(self, exponent: impl Into<Self>) -> Self {
                composite::powf(self, exponent.into())
            }

            /// The logarithm to the given base.
            #[must_use]
            #[track_caller]
            pub fn log(self, base: impl Into<Self>) -> Self {
                self.ln() / base.into().ln()
            }

            /// x held between two bounds. NaN stays NaN, and crossed bounds give `high`.
            #[must_use]
            pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
                Self::apply_op(Op::AtMost, Self::apply_op(Op::AtLeast, self, low.into()), high.into())
            }

            /// x * factor + term, rounded once.
            #[must_use]
            #[track_caller]
            pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
                Self::apply_fused(self, factor.into(), term.into())
            }

            /// The size of x with the sign of `sign`.
            #[must_use]
            pub fn copysign(self, sign: impl Into<Self>) -> Self {
                let sign_of = |x: Self| 1.0 - 2.0 * Self::apply_op(Op::SignBit, x, x);
                self * (sign_of(self) * sign_of(sign.into()))
            }

            /// The least remainder that is not negative.
            #[must_use]
            #[track_caller]
            pub fn rem_euclid(self, divisor: impl Into<Self>) -> Self {
                let divisor = divisor.into();
                let remainder = self % divisor;
                remainder.below(0.0).choose(remainder + divisor.abs(), remainder)
            }

            /// The whole quotient that goes with [`rem_euclid`](Self::rem_euclid).
            #[must_use]
            #[track_caller]
            pub fn div_euclid(self, divisor: impl Into<Self>) -> Self {
                let divisor = divisor.into();
                let quotient = (self / divisor).trunc();
                (self % divisor).below(0.0).choose(quotient - divisor.signum(), quotient)
            }

            /// The order of `f64::total_cmp`, for sorting, except that NaNs of one sign are equal.
            #[must_use]
            #[track_caller]
            pub fn total_cmp(&self, other: &Self) -> Ordering {
                let rank = |x: &Self| {
                    let size = if x.is_nan() { 2 } else { 1 };
                    if x.is_sign_negative() { -size } else { size }
                };
                match self.partial_cmp(other) {
                    Some(order) if order.is_ne() || *self != 0.0 => order,
                    _ => rank(self).cmp(&rank(other)),
                }
            }

            /// The fractional part.
            #[must_use]
            pub fn fract(self) -> Self {
                self - self.trunc()
            }

            /// The sine and the cosine.
            #[must_use]
            pub fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }

            /// Radians as degrees.
            #[must_use]
            pub fn to_degrees(self) -> Self {
                self * 1.0_f64.to_degrees()
            }

            /// Degrees as radians.
            #[must_use]
            pub fn to_radians(self) -> Self {
                self * 1.0_f64.to_radians()
            }

            /// Whether the value is NaN.
            #[must_use]
            #[track_caller]
            pub fn is_nan(self) -> bool {
                let still = self.detach();
                self.noting_fallback(!Self::holds(Op::Equal, still, still))
            }

            /// Ties a branch that a 0 / 0 may have caused, so that the point is looked at.
            #[inline]
            #[track_caller]
            fn noting_fallback(self, is_taken: bool) -> bool {
                if is_taken && !Self::is_passive(self) {
                    Self::holds(Op::Equal, self - self, Self::constant(0.0));
                }
                is_taken
            }

            /// Whether the value is plus or minus infinity.
            #[must_use]
            #[track_caller]
            pub fn is_infinite(self) -> bool {
                self.noting_fallback(self.detach().abs() == f64::INFINITY)
            }

            /// Whether the value is neither infinite nor NaN.
            #[must_use]
            #[track_caller]
            pub fn is_finite(self) -> bool {
                let is_finite = self.detach().abs() < f64::INFINITY;
                !self.noting_fallback(!is_finite)
            }

            /// Whether the value's sign bit is set.
            #[must_use]
            #[track_caller]
            pub fn is_sign_negative(self) -> bool {
                Self::holds(Op::SignBit, self, self)
            }

            /// Whether the value's sign bit is clear.
            #[must_use]
            #[track_caller]
            pub fn is_sign_positive(self) -> bool {
                !self.is_sign_negative()
            }
        }

        impl<$($generics)*> Float for $number {
            with_unary_functions!(forward_unary!());
            forward!(
                fract() -> Self, to_degrees() -> Self, to_radians() -> Self, sin_cos() -> (Self, Self),
                max(other: Self) -> Self, min(other: Self) -> Self, hypot(other: Self) -> Self,
                atan2(other: Self) -> Self, copysign(sign: Self) -> Self, log(base: Self) -> Self,
                powi(n: i32) -> Self, powf(exponent: Self) -> Self,
                clamp(low: Self, high: Self) -> Self, mul_add(factor: Self, term: Self) -> Self,
                is_nan() -> bool, is_infinite() -> bool, is_finite() -> bool,
                is_sign_negative() -> bool, is_sign_positive() -> bool
            );
            constants!(
                nan: Self::constant(f64::NAN),
                infinity: Self::constant(f64::INFINITY),
                neg_infinity: Self::constant(f64::NEG_INFINITY),
                neg_zero: Self::constant(-0.0),
                epsilon: Self::limit(f64::EPSILON, f32::EPSILON),
                min_positive_value: Self::limit(f64::MIN_POSITIVE, f32::MIN_POSITIVE),
                min_value: Self::limit(f64::MIN, f32::MIN),
                max_value: Self::limit(f64::MAX, f32::MAX)
            );

            fn abs_sub(self, other: Self) -> Self {
                (self - other).relu()
            }

            fn is_normal(self) -> bool {
                self.category() == FpCategory::Normal
            }

            fn classify(self) -> FpCategory {
                self.category()
            }

            fn integer_decode(self) -> (u64, i16, i8) {
                self.decoded()
            }
        }

        impl<$($generics)*> FloatConst for $number {
            mathematical_constants!(
                E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4
                FRAC_PI_6 FRAC_PI_8 LN_10 LN_2 LOG10_E LOG2_E PI SQRT_2
            );
        }

        impl<$($generics)*> Zero for $number {
            constants!(zero: Self::constant(0.0));

            #[inline]
            #[track_caller]
            fn is_zero(&self) -> bool {
                *self == 0.0
            }
        }

        impl<$($generics)*> One for $number {
            constants!(one: Self::constant(1.0));

            fn is_one(&self) -> bool {
                *self == 1.0
            }
        }

        impl<$($generics)*> Num for $number {
            type FromStrRadixErr = num_traits::ParseFloatError;

            fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
                f64::from_str_radix(text, radix).map(Self::constant)
            }
        }

        impl<$($generics)*> NumCast for $number {
            fn from<N: ToPrimitive>(number: N) -> Option<Self> {
                number.to_f64().map(Self::constant)
            }
        }

        impl<$($generics)*> FromPrimitive for $number {
            fn from_i64(n: i64) -> Option<Self> {
                Self::from_f64(n as f64)
            }

            fn from_u64(n: u64) -> Option<Self> {
                Self::from_f64(n as f64)
            }

            fn from_i128(n: i128) -> Option<Self> {
                Self::from_f64(n as f64)
            }

            fn from_u128(n: u128) -> Option<Self> {
                Self::from_f64(n as f64)
            }

            fn from_f64(value: f64) -> Option<Self> {
                Some(Self::constant(value))
            }
        }
    }; };
}

pub(crate) use {
    constants, forward, forward_unary, inherent_binary, inherent_conditions, inherent_special,
    inherent_unary, mathematical_constants, methods,
};

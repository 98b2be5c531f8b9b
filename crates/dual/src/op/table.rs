//! The one table of primitives, from which every derivative in the crate comes.
//!
//! An entry gives the value y of its operands, and then the partials that are not identically
//! zero. These may use y, and second partials may use `da`, the partial in a.
//!
//! A value is only ever computed in plain floats, and may branch. A partial is written in other
//! entries and has no branch, so it runs in any [`Number`], and can itself be differentiated.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::number::{Expr, Number};
use super::values::{cosine, gap, is_absent, logistic, softplus_excess, step};
use crate::math::Format;
use crate::math::elementary::Elementary;
use crate::math::families::{bessel_i0e, exprel, ln_normal_cdf, sinc};
use crate::math::gamma::polygamma;
use crate::math::sines::inline_sin_cos;

/// A derivative of a primitive with respect to its operands, which are a, b, c and d.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Partial {
    A,
    B,
    C,
    D,
    Aa,
    Ab,
    Bb,
}

/// One entry as a type. Code that is compiled for each entry then never has the others to cut away.
pub(crate) trait Entry {
    const OP: Op;

    fn value<T: Format, M: Elementary<T>>(operands: [T; 4]) -> T;

    /// Zero where it has no such partial.
    fn formula<N: Number>(partial: Partial, operands: [N; 4], y: N, da: N) -> N;
}

macro_rules! table {
    (|$y:ident, $da:ident, $k:ident, $math:ident| plain { $($plain:tt)* } curved { $($curved:tt)* }) => {
        table!(@entries $y $da $k $math $($plain)* $($curved)*);
        table!(@formulas plain_formula $($plain)*);
        table!(@formulas curved_formula $($curved)*);
        table!(@plain $($plain)*);
    };
    (@plain $($op:ident $operands:tt $entry:tt)*) => {
        impl Op {
            /// Whether the slopes are so plain that derivatives write them out.
            #[inline(always)]
            pub(crate) const fn has_plain_slopes(self) -> bool {
                matches!(self, $(Op::$op)|*)
            }
        }
    };
    (
        @entries $y:ident $da:ident $k:ident $math:ident
        $($op:ident($($operand:ident),*) { value: $value:expr $(, $partial:ident: $formula:expr)* $(,)? })*
    ) => {
        /// A primitive operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($op,)*
        }

        #[allow(unused_variables, clippy::match_single_binding, reason = "entries differ")]
        pub(crate) mod entries {
            use super::*;

            $(
                pub(crate) struct $op;

                impl Entry for $op {
                    const OP: Op = Op::$op;

                    #[inline(always)]
                    fn value<T: Format, $math: Elementary<T>>(operands: [T; 4]) -> T {
                        let ($k, [$($operand,)* ..]) = (T::narrowed, operands);
                        $value
                    }

                    #[cfg_attr(optimized, inline(always))]
                    fn formula<N: Number>(partial: Partial, operands: [N; 4], y: N, da: N) -> N {
                        let ($y, $da, $k) = (Expr(y), Expr(da), Expr::<N>::constant);
                        let [$($operand,)* ..] = Expr::each(operands);
                        match partial {
                            $(Partial::$partial => ($formula).0,)*
                            _ => N::constant(0.0),
                        }
                    }
                }
            )*
        }

        impl Op {
            pub(crate) const ALL: &[Op] = &[$(Op::$op),*];

            #[cfg_attr(optimized, inline(always))]
            pub(crate) fn value<T: Format, $math: Elementary<T>>(self, operands: [T; 4]) -> T {
                match self {
                    $(Op::$op => entries::$op::value::<T, $math>(operands),)*
                }
            }

            #[inline(always)]
            pub(crate) const fn arity(self) -> usize {
                const ARITY: &[u8] = &[$([$(stringify!($operand)),*].len() as u8),*];
                ARITY[self as usize] as usize
            }

            /// False where a partial is zero everywhere.
            #[inline(always)]
            pub(crate) const fn has(self, partial: Partial) -> bool {
                const PRESENT: &[u8] = &[$(0 $(| 1 << Partial::$partial as u8)*),*];
                PRESENT[self as usize] & 1 << partial as u8 != 0
            }
        }
    };
    (@formulas $name:ident $($op:ident $operands:tt $entry:tt)*) => {
        impl Op {
            /// One partial from this part of the table, or zero where it has none.
            #[cfg_attr(optimized, inline(always))]
            pub(crate) fn $name<N: Number>(self, partial: Partial, operands: [N; 4], y: N, da: N) -> N {
                match self {
                    $(Op::$op => entries::$op::formula(partial, operands, y, da),)*
                    _ => N::constant(0.0),
                }
            }
        }
    };
}

table! {
    |y, da, k, M|

    plain {
        // The forms that sequential arithmetic is packed into. They round three times.
        SumOfProducts(a, b, c, d) { value: a * b + c * d, A: b, B: a, C: d, D: c }
        DifferenceOfProducts(a, b, c, d) { value: a * b - c * d, A: b, B: a, C: -d, D: -c }
        NegatedProducts(a, b, c, d) { value: -(a * b + c * d), A: -b, B: -a, C: -d, D: -c }

        Add(a, b) { value: a + b, A: k(1.0), B: k(1.0) }
        Sub(a, b) { value: a - b, A: k(1.0), B: k(-1.0) }
        Mul(a, b) { value: a * b, A: b, B: a, Ab: k(1.0) }
        Neg(a) { value: -a, A: k(-1.0) }
        Square(a) { value: a * a, A: a + a, Aa: k(2.0) }
        Copy(a) { value: a, A: k(1.0) }
        MulAdd(a, b, c) { value: a.mul_add(b, c), A: b, B: a, C: k(1.0) }
        // Steps of a long sum. An instruction names a third slot, for what rounding has lost so far.
        CompensatedAdd(a, b) { value: a + b, A: k(1.0), B: k(1.0) }
        CompensatedSub(a, b) { value: a - b, A: k(1.0), B: k(-1.0) }
        // A slope times a derivative. A back end may take the factors of these in any order.
        Scale(a, b) { value: a * b, A: b, B: a }

        Exp(a) { value: M::exp(a), A: y, Aa: y }
        // Half of a select, with b 0 or 1. Adding -0 changes no number, not even a zero's sign.
        Keep(a, b) { value: if b == k(0.0) { k(-0.0) } else { a }, A: b }
        // A difference in which equal infinities tie.
        Gap(a, b) { value: gap(a, b), A: k(1.0), B: k(-1.0) }
        // A product whose first factor vanishes faster than the second grows.
        Fade(a, b) { value: if a == k(0.0) { k(0.0) } else { a * b }, A: b, B: a, Ab: k(1.0) }
        // A slope times a derivative that may be absent, which -0 stands for.
        Carry(a, b) { value: if is_absent(b) { b } else { a * b + k(0.0) }, A: b, B: a, Ab: k(1.0) }
        // NaN if the margin b is negative: outside its domain a function has no slope either.
        Within(a, b) { value: if b < k(0.0) { T::nan() } else { a }, A: k(1.0) }
    }

    curved {
        // Dividing twice, since b * b leaves the range long before the results do.
        Div(a, b) { value: a / b, A: b.recip(), B: -y / b, Ab: -da / b, Bb: k(2.0) * (y / b / b) }
        Rem(a, b) { value: a % b, A: k(1.0), B: ((y - a) / b).round() }
        Recip(a) { value: a.recip(), A: -y * y, Aa: k(-2.0) * y * da }
        Cube(a) { value: a * a * a, A: k(3.0) * a * a, Aa: k(6.0) * a }
        // Adding zero turns -0 into +0, the only side that has a limit.
        Sqrt(a) { value: a.sqrt(), A: k(0.5) / (y + k(0.0)), Aa: k(-0.5) * da / (a + k(0.0)) }
        Cbrt(a) { value: a.cbrt(), A: (k(3.0) * y * y).recip(), Aa: k(-2.0 / 3.0) * da / a }
        // An exponent with no derivative: ln a must not leak in for a negative base.
        PowFixed(a, b) {
            value: a.powf(b),
            A: b.fade(a.pow_fixed(b - k(1.0))),
            Aa: (b * (b - k(1.0))).fade(a.pow_fixed(b - k(2.0))),
        }
        Pow(a, b) {
            value: a.powf(b),
            A: b.fade(a.pow(b - k(1.0))),
            B: y.fade(a.ln()).within(a),
            Aa: (b * (b - k(1.0))).fade(a.pow(b - k(2.0))),
            Ab: a.pow(b - k(1.0)).fade(k(1.0) + b * a.ln()),
            Bb: y.fade(a.ln()).fade(a.ln()).within(a),
        }

        Exp2(a) { value: a.exp2(), A: k(LN_2) * y, Aa: k(LN_2) * da }
        ExpM1(a) { value: a.exp_m1(), A: a.exp(), Aa: da }
        Ln(a) { value: M::ln(a), A: (a + k(0.0)).within(a).recip(), Aa: -da * da }
        Ln1p(a) { value: M::ln_1p(a), A: (k(1.0) + a).within(k(1.0) + a).recip(), Aa: -da * da }
        Log2(a) { value: a.log2(), A: k(1.0 / LN_2) / (a + k(0.0)).within(a), Aa: -da / (a + k(0.0)) }
        Log10(a) { value: a.log10(), A: k(1.0 / LN_10) / (a + k(0.0)).within(a), Aa: -da / (a + k(0.0)) }

        Sin(a) { value: M::sin(a), A: a.cos(), Aa: -y }
        Cos(a) { value: M::cos(a), A: -a.sin(), Aa: -y }
        // The same in the body of a loop, where a call would empty all the registers.
        InlineSin(a) { value: inline_sin_cos(a)[0], A: a.cos(), Aa: -y }
        InlineCos(a) { value: inline_sin_cos(a)[1], A: -a.sin(), Aa: -y }
        Tan(a) { value: a.tan(), A: k(1.0) + y * y, Aa: k(2.0) * y * da }
        // (1 - a)(1 + a) keeps the digits that 1 - a^2 cancels near the ends.
        Asin(a) { value: a.asin(), A: ((k(1.0) - a) * (k(1.0) + a)).sqrt().recip(), Aa: a * da * da * da }
        Acos(a) { value: a.acos(), A: -((k(1.0) - a) * (k(1.0) + a)).sqrt().recip(), Aa: a * da * da * da }
        Atan(a) { value: a.atan(), A: (k(1.0) + a * a).recip(), Aa: k(-2.0) * da.fade(a) * da }
        Sinh(a) { value: a.sinh(), A: a.cosh(), Aa: y }
        Cosh(a) { value: a.cosh(), A: a.sinh(), Aa: y }
        // The slope is e^-2|a| (1 + |y|)^2, without the cancellation in 1 - y^2.
        Tanh(a) {
            value: M::tanh(a),
            A: { let rise = k(1.0) - y.fold(); (a + a).decay() * rise * rise },
            Aa: k(-2.0) * y * da,
        }
        Asinh(a) {
            value: k(libm::asinh(T::widened(a))),
            A: a.hypot(k(1.0)).recip(),
            Aa: -da.fade(a) * da * da,
        }
        Acosh(a) {
            value: if a < k(0.0) { T::nan() } else { k(libm::acosh(T::widened(a))) },
            A: (a - k(1.0)).sqrt().recip() / (a + k(1.0)).sqrt(),
            Aa: -da.fade(a) * da * da,
        }
        Atanh(a) {
            value: k(libm::atanh(T::widened(a))),
            A: ((k(1.0) - a) * (k(1.0) + a)).within(k(1.0) + a.fold()).recip(),
            Aa: k(2.0) * a * da * da,
        }

        // Written in the cosine and sine of the point's direction, so that nothing is squared first.
        Hypot(a, b) {
            value: a.hypot(b),
            A: a.cosine(b),
            B: b.cosine(a),
            Aa: { let sine = b.cosine(a); sine / y * sine },
            Ab: -da / y * b.cosine(a),
            Bb: da / y * da,
        }
        Atan2(a, b) {
            value: a.atan2(b),
            A: b.cosine(a) / a.hypot(b),
            B: -a.cosine(b) / a.hypot(b),
            Aa: k(-2.0) * a.cosine(b) * da / a.hypot(b),
            Ab: {
let r = a.hypot(b);
let half_a = k(0.5) * a;
let half_b = k(0.5) * b;
                (k(4.0) / r).fade((half_a - half_b) / r * ((half_a + half_b) / r)) / r
            },
            Bb: k(2.0) * a.cosine(b) * da / a.hypot(b),
        }
        // a / hypot(a, b).
        Cosine(a, b) {
            value: cosine(a, b),
            A: { let sine = b.cosine(a); sine / a.hypot(b) * sine },
            B: -y / a.hypot(b) * b.cosine(a),
            Aa: k(-3.0) * y * da / a.hypot(b),
            Ab: { let r = a.hypot(b); b.cosine(a) * (k(3.0) * y * y - k(1.0)) / r / r },
            Bb: { let r = a.hypot(b); y * (k(2.0) - k(3.0) * y * y) / r / r },
        }

        // A slope of s(a) s(-a) has none of the cancellation in s (1 - s).
        Sigmoid(a) { value: logistic::<T, M>(a), A: y * (-a).sigmoid(), Aa: -da * (k(0.5) * a).tanh() }
        Softplus(a) {
            value: (if a > k(0.0) { a } else { k(0.0) }) + softplus_excess::<T, M>(a),
            A: a.sigmoid(),
            Aa: da * (-a).sigmoid(),
        }
        LogAddExp(a, b) {
            value: (if a > b { a } else { b }) + softplus_excess::<T, M>(gap(a, b)),
            A: a.gap(b).sigmoid(),
            B: b.gap(a).sigmoid(),
            Aa: da * b.gap(a).sigmoid(),
            Ab: -da * b.gap(a).sigmoid(),
            Bb: da * b.gap(a).sigmoid(),
        }
        Erf(a) {
            value: M::erf(a),
            A: k(FRAC_2_SQRT_PI) * (-a * a).exp(),
            Aa: k(-2.0) * da.fade(a),
        }
        Erfc(a) {
            value: M::erfc(a),
            A: k(-FRAC_2_SQRT_PI) * (-a * a).exp(),
            Aa: k(-2.0) * da.fade(a),
        }
        LnGamma(a) { value: k(libm::lgamma(T::widened(a))), A: a.polygamma(k(0.0)), Aa: a.polygamma(k(1.0)) }
        XLnY(a, b) {
            value: if a == k(0.0) && !b.is_nan() { a } else { a * M::ln(b) },
            A: b.ln(),
            B: a.fade((b + k(0.0)).within(b).recip()),
            Ab: (b + k(0.0)).within(b).recip(),
            Bb: { let recip = (b + k(0.0)).within(b).recip(); -a.fade(recip).fade(recip) },
        }
        // Derivatives of the whole order b.
        LnNormalCdf(a, b) {
            value: k(ln_normal_cdf(T::widened(b) as u32, T::widened(a))),
            A: a.ln_normal_cdf(b + k(1.0)),
            Aa: a.ln_normal_cdf(b + k(2.0)),
        }
        Exprel(a, b) {
            value: k(exprel(T::widened(b) as u32, T::widened(a))),
            A: a.exprel(b + k(1.0)),
            Aa: a.exprel(b + k(2.0)),
        }
        Sinc(a, b) {
            value: k(sinc(T::widened(b) as u32, T::widened(a))),
            A: a.sinc(b + k(1.0)),
            Aa: a.sinc(b + k(2.0)),
        }
        BesselI0e(a, b) {
            value: k(bessel_i0e(T::widened(b) as u32, T::widened(a))),
            A: a.bessel_i0e(b + k(1.0)),
            Aa: a.bessel_i0e(b + k(2.0)),
        }
        Polygamma(a, b) {
            value: k(polygamma(T::widened(b) as u32, T::widened(a))),
            A: a.polygamma(b + k(1.0)),
            Aa: a.polygamma(b + k(2.0)),
        }

        // Kinks: the slope is the mean of the two sides.
        Abs(a) { value: a.abs(), A: a.sign() }
        Relu(a) { value: if a < k(0.0) { k(0.0) } else { a }, A: a.step(k(0.0)) }
        Max(a, b) { value: a.max(b), A: a.share(b), B: k(1.0) - a.share(b) }
        Min(a, b) { value: a.min(b), A: (-a).share(-b), B: k(1.0) - (-a).share(-b) }
        // The halves of a clamp, which keeps a NaN where `max` and `min` drop it.
        AtLeast(a, b) { value: if a < b { b } else { a }, A: a.step(b), B: k(1.0) - a.step(b) }
        AtMost(a, b) { value: if a > b { b } else { a }, A: b.step(a), B: k(1.0) - b.step(a) }
        // -|a| and e^-|a|. At zero they take the side of its sign, so that a smooth function that is
        // written in them meets no kink.
        Fold(a) { value: -a.abs(), A: -a.signum() }
        Decay(a) { value: M::exp_of_negative(-a.abs()), A: -a.signum() * y, Aa: y }

        // Flat: their results carry no derivative.
        Detach(a) { value: a }
        FiniteOrZero(a) { value: if a.is_finite() { a } else { k(0.0) } }
        Floor(a) { value: a.floor() }
        Ceil(a) { value: a.ceil() }
        Round(a) { value: a.round() }
        Trunc(a) { value: a.trunc() }
        Signum(a) { value: a.signum() }
        Sign(a) { value: if a == k(0.0) { k(0.0) } else { a.signum() } }
        SignBit(a) { value: k(f64::from(a.is_sign_negative())) }
        Step(a, b) { value: step(a, b) }
        // The part of a in `a.max(b)`, where a NaN loses.
        Share(a, b) { value: if a.is_nan() & !b.is_nan() { k(0.0) } else { step(a, b) } }
        Less(a, b) { value: if a < b { k(1.0) } else { k(0.0) } }
        LessOrEqual(a, b) { value: if a <= b { k(1.0) } else { k(0.0) } }
        Equal(a, b) { value: if a == b { k(1.0) } else { k(0.0) } }
        // The same for operands that move with x. Back ends tally the ties of all from here on.
        NearLess(a, b) { value: if a < b { k(1.0) } else { k(0.0) } }
        NearLessOrEqual(a, b) { value: if a <= b { k(1.0) } else { k(0.0) } }
        ExactLess(a, b) { value: if a < b { k(1.0) } else { k(0.0) } }
        ExactLessOrEqual(a, b) { value: if a <= b { k(1.0) } else { k(0.0) } }
        MutualLess(a, b) { value: if a < b { k(1.0) } else { k(0.0) } }
        MutualLessOrEqual(a, b) { value: if a <= b { k(1.0) } else { k(0.0) } }
        ExactEqual(a, b) { value: if a == b { k(1.0) } else { k(0.0) } }
        // Markers of the sides of an `abs` or a `max`, and of neighbouring eigenvalues.
        Kink(a, b) { value: if a == b { k(1.0) } else { k(0.0) } }
        NearKink(a, b) { value: if a == b { k(1.0) } else { k(0.0) } }
    }
}

impl Op {
    /// One partial of an operation on at most two operands, at the point [a, b, y, da].
    #[inline(always)]
    pub(crate) fn formula<N: Number>(self, partial: Partial, point: [N; 4]) -> N {
        if self.has_plain_slopes() {
            self.plain_formula(partial, point, point[2], point[3])
        } else {
            self.curved_formula(partial, point, point[2], point[3])
        }
    }

    /// One partial at (a, b), where the value is y.
    #[inline(always)]
    pub(crate) fn partial<N: Number>(self, partial: Partial, [a, b, y]: [N; 3]) -> N {
        let da = match partial {
            Partial::A | Partial::B => y, // unread
            _ => self.formula(Partial::A, [a, b, y, y]),
        };
        self.formula(partial, [a, b, y, da])
    }

    /// Whether this only adds, multiplies or changes signs, and so makes no poles.
    #[inline(always)]
    pub(crate) const fn is_arithmetic(self) -> bool {
        self as u8 <= Op::Scale as u8
    }

    /// Whether this only compares and chooses, which a kernel does with no call.
    pub(crate) const fn is_piecewise_linear(self) -> bool {
        matches!(self, Op::Keep | Op::Gap | Op::Fade | Op::Carry | Op::Within)
            || (self as u8 >= Op::Abs as u8 && !matches!(self, Op::Decay))
    }
}

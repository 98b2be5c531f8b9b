//! The one table of primitives, which `Dual`, the scalar sweeps and the array kernels all read.
//!
//! Every primitive is y = op(a, b); unary ones ignore b. An entry gives the value and then the
//! partials that are not identically zero. They may use y, and second partials may use `da`.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::elementary::{Elementary, Library};
use super::formulas::{
    bell, direction, fading, folded, gap, logistic, max_share, power_log_slope, power_slope,
    tanh_slope, within,
};
use super::gamma::{digamma, trigamma};
use crate::{Precision, Real};

/// A derivative of a primitive with respect to its operands a and b.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partial {
    A,
    B,
    Aa,
    Ab,
    Bb,
}

macro_rules! table {
    (
        |$a:ident, $b:ident, $y:ident, $da:ident, $c:ident, $math:ident|
        $($op:ident { value: $value:expr $(, $partial:ident: $formula:expr)* $(,)? })*
    ) => {
        /// A primitive operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($op,)*
        }

        impl Op {
            #[inline(always)]
            pub(crate) fn value<T: Precision, $math: Elementary<T>>(self, $a: T, $b: T) -> T {
                let $c = T::constant;
                match self {
                    $(Op::$op => $value,)*
                }
            }

            /// One partial derivative, or zero where the table has none.
            #[inline(always)]
            pub(crate) fn formula<T: Real, $math: Elementary<T>>(
                self,
                partial: Partial,
                [$a, $b, $y, $da]: [T; 4],
            ) -> T {
                let $c = T::constant;
                match (self, partial) {
                    $($((Op::$op, Partial::$partial) => $formula,)*)*
                    _ => T::zero(),
                }
            }

            /// False where a partial is zero everywhere.
            #[inline(always)]
            pub(crate) const fn has(self, partial: Partial) -> bool {
                const PRESENT: &[u8] = &[$(0 $(| 1 << Partial::$partial as u8)*),*];
                PRESENT[self as usize] & 1 << partial as u8 != 0
            }
        }
    };
}

table! {
    |a, b, y, da, c, M|

    Add { value: a + b, A: c(1.0), B: c(1.0) }
    Sub { value: a - b, A: c(1.0), B: c(-1.0) }
    Mul { value: a * b, A: b, B: a, Ab: c(1.0) }
    Neg { value: -a, A: c(-1.0) }
    Square { value: a * a, A: a + a, Aa: c(2.0) }
    Copy { value: a, A: c(1.0) }

    // Dividing twice, since b * b leaves the range long before the results do.
    Div { value: a / b, A: b.recip(), B: -y / b, Ab: -da / b, Bb: c(2.0) * (y / b / b) }
    Rem { value: a % b, A: c(1.0), B: ((y - a) / b).round() }
    Recip { value: a.recip(), A: -y * y, Aa: c(-2.0) * y * da }
    Cube { value: a * a * a, A: c(3.0) * a * a, Aa: c(6.0) * a }
    // Adding zero turns -0 into +0, the only side that has a limit.
    Sqrt { value: a.sqrt(), A: c(0.5) / (y + c(0.0)), Aa: c(-0.5) * da / (a + c(0.0)) }
    Cbrt { value: a.cbrt(), A: (c(3.0) * y * y).recip(), Aa: c(-2.0 / 3.0) * da / a }
    // An exponent with no derivative: ln a must not leak in for a negative base.
    PowFixed {
        value: a.powf(b),
        A: power_slope(b, a, b - c(1.0)),
        Aa: power_slope(b * (b - c(1.0)), a, b - c(2.0)),
    }
    Pow {
        value: a.powf(b),
        A: power_slope(b, a, b - c(1.0)),
        B: power_log_slope(y, a),
        Aa: power_slope(b * (b - c(1.0)), a, b - c(2.0)),
        Ab: fading(a.powf(b - c(1.0)), c(1.0) + b * a.ln()),
        Bb: power_log_slope(power_log_slope(y, a), a),
    }

    Exp { value: M::exp(a), A: y, Aa: y }
    Exp2 { value: a.exp2(), A: c(LN_2) * y, Aa: c(LN_2) * da }
    ExpM1 { value: a.exp_m1(), A: M::exp(a), Aa: da }
    Ln { value: M::ln(a), A: within(a, a + c(0.0)).recip(), Aa: -da * da }
    Ln1p { value: M::ln_1p(a), A: within(c(1.0) + a, c(1.0) + a).recip(), Aa: -da * da }
    Log2 { value: a.log2(), A: c(1.0 / LN_2) / within(a, a + c(0.0)), Aa: -da / (a + c(0.0)) }
    Log10 { value: a.log10(), A: c(1.0 / LN_10) / within(a, a + c(0.0)), Aa: -da / (a + c(0.0)) }

    Sin { value: M::sin(a), A: M::cos(a), Aa: -y }
    Cos { value: M::cos(a), A: -M::sin(a), Aa: -y }
    Tan { value: a.tan(), A: c(1.0) + y * y, Aa: c(2.0) * y * da }
    // (1 - a)(1 + a) keeps the digits that 1 - a^2 cancels near the ends.
    Asin { value: a.asin(), A: ((c(1.0) - a) * (c(1.0) + a)).sqrt().recip(), Aa: a * da * da * da }
    Acos { value: a.acos(), A: -((c(1.0) - a) * (c(1.0) + a)).sqrt().recip(), Aa: a * da * da * da }
    Atan { value: a.atan(), A: (c(1.0) + a * a).recip(), Aa: c(-2.0) * fading(da, a) * da }
    Sinh { value: a.sinh(), A: a.cosh(), Aa: y }
    Cosh { value: a.cosh(), A: a.sinh(), Aa: y }
    Tanh { value: M::tanh(a), A: tanh_slope::<T, M>(a, y), Aa: c(-2.0) * y * da }
    Asinh {
        value: c(libm::asinh(a.widen())),
        A: a.hypot(c(1.0)).recip(),
        Aa: -fading(da, a) * da * da,
    }
    Acosh {
        value: within(a, c(libm::acosh(a.widen()))),
        A: (a - c(1.0)).sqrt().recip() / (a + c(1.0)).sqrt(),
        Aa: -fading(da, a) * da * da,
    }
    Atanh {
        value: c(libm::atanh(a.widen())),
        A: within(c(1.0) - a.abs(), (c(1.0) - a) * (c(1.0) + a)).recip(),
        Aa: c(2.0) * a * da * da,
    }

    // Written in the cosine and sine of the point's direction, so that nothing is squared first.
    Hypot {
        value: a.hypot(b),
        A: direction(a, b, y).0,
        B: direction(a, b, y).1,
        Aa: { let (_, other) = direction(a, b, y); other / y * other },
        Ab: -da / y * direction(a, b, y).1,
        Bb: da / y * da,
    }
    Atan2 {
        value: a.atan2(b),
        A: { let r = a.hypot(b); direction(a, b, r).1 / r },
        B: { let r = a.hypot(b); -direction(a, b, r).0 / r },
        Aa: { let r = a.hypot(b); c(-2.0) * direction(a, b, r).0 * da / r },
        Ab: {
            let (r, half_a, half_b) = (a.hypot(b), c(0.5) * a, c(0.5) * b);
            fading(c(4.0) / r, (half_a - half_b) / r * ((half_a + half_b) / r)) / r
        },
        Bb: { let r = a.hypot(b); c(2.0) * direction(a, b, r).0 * da / r },
    }

    Sigmoid {
        value: logistic::<T, M>(a),
        A: bell::<T, M>(a),
        Aa: -da * M::tanh(c(0.5) * a),
    }
    Softplus {
        value: (if a > c(0.0) { a } else { c(0.0) }) + M::ln_1p_of_fraction(M::exp_of_negative(folded(a))),
        A: logistic::<T, M>(a),
        Aa: bell::<T, M>(a),
    }
    LogAddExp {
        value: (if a > b { a } else { b }) + M::ln_1p_of_fraction(M::exp_of_negative(folded(gap(a, b)))),
        A: logistic::<T, M>(gap(a, b)),
        B: logistic::<T, M>(gap(b, a)),
        Aa: bell::<T, M>(gap(a, b)),
        Ab: -bell::<T, M>(gap(a, b)),
        Bb: bell::<T, M>(gap(a, b)),
    }
    Erf {
        value: c(libm::erf(a.widen())),
        A: c(FRAC_2_SQRT_PI) * M::exp(-a * a),
        Aa: c(-2.0) * fading(da, a),
    }
    Erfc {
        value: c(libm::erfc(a.widen())),
        A: c(-FRAC_2_SQRT_PI) * M::exp(-a * a),
        Aa: c(-2.0) * fading(da, a),
    }
    LnGamma { value: c(libm::lgamma(a.widen())), A: digamma(a), Aa: trigamma(a) }

    // Kinks: the slope is the mean of the two sides.
    Abs { value: a.abs(), A: if a == c(0.0) { c(0.0) } else { a.signum() } }
    Relu { value: if a < c(0.0) { c(0.0) } else { a }, A: max_share(a, c(0.0), a.is_nan()) }
    Max { value: a.max(b), A: max_share(a, b, b.is_nan()), B: max_share(b, a, !b.is_nan()) }
    Min { value: a.min(b), A: max_share(b, a, b.is_nan()), B: max_share(a, b, !b.is_nan()) }
    // The halves of a clamp, which keeps a NaN where `max` and `min` drop it.
    AtLeast { value: if a < b { b } else { a }, A: max_share(a, b, true), B: max_share(b, a, false) }
    AtMost { value: if a > b { b } else { a }, A: max_share(b, a, true), B: max_share(a, b, false) }
    // Half of a select, with b 0 or 1. Adding -0 changes no number, not even a zero's sign.
    Keep { value: if b == c(0.0) { c(-0.0) } else { a }, A: b }

    // Flat: their results carry no derivative.
    Detach { value: a }
    FiniteOrZero { value: if a.is_finite() { a } else { c(0.0) } }
    Floor { value: a.floor() }
    Ceil { value: a.ceil() }
    Round { value: a.round() }
    Trunc { value: a.trunc() }
    Signum { value: a.signum() }
    SignBit { value: c(f64::from(a.is_sign_negative())) }
    Less { value: if a < b { c(1.0) } else { c(0.0) } }
    LessOrEqual { value: if a <= b { c(1.0) } else { c(0.0) } }
    Equal { value: if a == b { c(1.0) } else { c(0.0) } }
    // The same for operands that move with x. Sweeps tally their near or exact ties.
    NearLess { value: if a < b { c(1.0) } else { c(0.0) } }
    NearLessOrEqual { value: if a <= b { c(1.0) } else { c(0.0) } }
    ExactLess { value: if a < b { c(1.0) } else { c(0.0) } }
    ExactLessOrEqual { value: if a <= b { c(1.0) } else { c(0.0) } }
    ExactEqual { value: if a == b { c(1.0) } else { c(0.0) } }
}

impl Op {
    /// One partial derivative at a point where the value is `y`.
    #[inline(always)]
    pub(crate) fn partial<T: Real>(self, partial: Partial, a: T, b: T, y: T) -> T {
        let da = match partial {
            Partial::A | Partial::B => y, // unread
            _ => T::partial_of(self, Partial::A, a, b, y),
        };
        self.formula::<T, Library>(partial, [a, b, y, da])
    }

    /// Whether the sweeps write the operation out, rather than keep its slope from the table.
    #[inline(always)]
    pub(crate) const fn is_arithmetic(self) -> bool {
        matches!(
            self,
            Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Square | Op::Copy
        )
    }
}

//! The functions without branches, on floats in a loop that vectorises.

use std::marker::PhantomData;

use pulp::Simd;

use super::arithmetic::Lane;
use super::elementary::Elementary;
use super::polynomial::{self, shifted_sine};
use super::{Format, approximations};

/// The polynomials in floats, for one SIMD level.
pub(crate) struct Polynomial<Level>(PhantomData<Level>);

macro_rules! in_lanes {
    ($($function:ident)*) => {$(
        #[inline(always)]
        fn $function(x: T) -> T {
            polynomial::$function(Lane::<T, Level>::new(x)).0
        }
    )*};
}

macro_rules! in_wide_lanes {
    ($($function:ident)*) => {$(
        #[inline(always)]
        fn $function(x: T) -> T {
            T::narrowed(approximations::$function(Lane::<f64, Level>::new(T::widened(x))).0)
        }
    )*};
}

impl<T: Format, Level: Simd> Elementary<T> for Polynomial<Level> {
    in_wide_lanes!(erf erfc ln_gamma digamma trigamma);
    in_lanes!(exp exp_of_negative ln ln_1p ln_1p_of_fraction tanh);

    #[inline(always)]
    fn sin(x: T) -> T {
        T::narrowed(shifted_sine(Lane::<f64, Level>::new(T::widened(x)), 0.0).0)
    }

    #[inline(always)]
    fn cos(x: T) -> T {
        T::narrowed(shifted_sine(Lane::<f64, Level>::new(T::widened(x)), 0.5).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::gamma::polygamma;
    use crate::math::polynomial::LARGEST_ANGLE;
    use crate::math::sines::inline_sin_cos;

    /// Every exponent with many fractions and both signs, a fine grid near zero, and the specials.
    fn whole_range() -> impl Iterator<Item = f64> {
        let spread =
            (0..400_000_u64).map(|i| f64::from_bits(i.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
        let single =
            (0..400_000_u32).map(|i| f64::from(f32::from_bits(i.wrapping_mul(0x9E37_79B9))));
        let grid = (-400_000..400_000).map(|i| f64::from(i) * 1.9e-3);
        let special = [
            0.0,
            -0.0,
            1.0,
            -1.0,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        let quarter_turns = (0..600_000).map(|i| f64::from(i) * std::f64::consts::FRAC_PI_2);
        spread
            .chain(single)
            .chain(quarter_turns)
            .chain(grid)
            .chain(special)
    }

    /// Within three epsilons, relative.
    fn assert_accurate<T: Format>(
        name: &str,
        ours: fn(T) -> T,
        oracle: fn(f64) -> f64,
        in_domain: fn(f64) -> bool,
    ) {
        for x in whole_range().filter(|&x| in_domain(x)).map(T::narrowed) {
            let found = ours(x);
            let expected = T::narrowed(oracle(T::widened(x)));
            let close = if expected.is_finite() {
                (found - expected).abs()
                    <= T::narrowed(3.0) * T::epsilon() * expected.abs().max(T::min_positive_value())
            } else {
                found == expected || (found.is_nan() && expected.is_nan())
            };
            assert!(close, "{name}({x:?}) is {found:?}, not {expected:?}");
        }
    }

    fn assert_all_accurate<T: Format, M: Elementary<T>>() {
        let fraction = |x: f64| (0.0..=1.0).contains(&x);
        assert_accurate("exp", M::exp, f64::exp, |_| true);
        assert_accurate("exp_of_negative", M::exp_of_negative, f64::exp, |x| {
            !x.gt(&0.0)
        });
        assert_accurate("ln", M::ln, f64::ln, |_| true);
        assert_accurate("ln_1p", M::ln_1p, f64::ln_1p, |_| true);
        assert_accurate(
            "ln_1p_of_fraction",
            M::ln_1p_of_fraction,
            f64::ln_1p,
            fraction,
        );
        assert_accurate("tanh", M::tanh, f64::tanh, |_| true);
        assert_accurate("sin", M::sin, f64::sin, |x| !x.abs().gt(&LARGEST_ANGLE));
        assert_accurate("cos", M::cos, f64::cos, |x| !x.abs().gt(&LARGEST_ANGLE));
    }

    #[test]
    fn sines_for_loops_match_the_standard_library() {
        assert_accurate::<f64>("sin", |x| inline_sin_cos(x)[0], f64::sin, |_| true);
        assert_accurate::<f64>("cos", |x| inline_sin_cos(x)[1], f64::cos, |_| true);
        assert_eq!(
            inline_sin_cos(-0.0).map(f64::to_bits),
            [-0.0, 1.0].map(f64::to_bits)
        );
    }

    fn assert_special_functions_accurate<M: Elementary<f64>>() {
        for x in whole_range() {
            // The digamma function has a root, near which neither way keeps relative digits.
            let assert_near = |name: &str, found: f64, expected: f64, least_size: f64| {
                let is_same = found == expected || (found.is_nan() && expected.is_nan());
                let is_near = (found - expected).abs()
                    <= 16.0 * f64::EPSILON * expected.abs().max(least_size);
                assert!(
                    is_same || is_near,
                    "{name}({x:e}) is {found:e}, not {expected:e}"
                );
            };
            assert_near("erf", M::erf(x), libm::erf(x), f64::MIN_POSITIVE);
            assert_near("erfc", M::erfc(x), libm::erfc(x), f64::MIN_POSITIVE);
            if !x.lt(&0.0) {
                assert_near("ln_gamma", M::ln_gamma(x), libm::lgamma(x), 0.0);
                assert_near("digamma", M::digamma(x), polygamma(0, x), 1.0);
                assert_near(
                    "trigamma",
                    M::trigamma(x),
                    polygamma(1, x),
                    f64::MIN_POSITIVE,
                );
            }
        }
    }

    #[test]
    fn special_functions_match_their_scalar_forms_over_the_whole_range() {
        assert_special_functions_accurate::<Polynomial<pulp::Scalar512b>>();
        assert_special_functions_accurate::<Polynomial<pulp::Scalar>>();
    }

    #[test]
    fn polynomials_match_the_standard_library_over_the_whole_range() {
        // Any level with vectors fuses.
        type Fused = pulp::Scalar512b;
        const { assert!(!Fused::IS_SCALAR) };
        assert_all_accurate::<f64, Polynomial<Fused>>();
        assert_all_accurate::<f64, Polynomial<pulp::Scalar>>();
        assert_all_accurate::<f32, Polynomial<Fused>>();
        assert_all_accurate::<f32, Polynomial<pulp::Scalar>>();
    }
}

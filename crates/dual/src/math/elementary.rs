//! The functions that the table takes from either the standard library or from polynomials.

use super::Format;
use super::gamma::polygamma;

/// A source of the functions that dominate array kernels. The defaults are the library's.
pub(crate) trait Elementary<T: Format> {
    #[inline]
    fn exp(x: T) -> T {
        x.exp()
    }

    /// e^x, for x ≤ 0 only.
    #[inline]
    fn exp_of_negative(x: T) -> T {
        x.exp()
    }

    #[inline]
    fn ln(x: T) -> T {
        x.ln()
    }

    #[inline]
    fn ln_1p(x: T) -> T {
        x.ln_1p()
    }

    /// ln(1 + x), for x in [0, 1] only.
    #[inline]
    fn ln_1p_of_fraction(x: T) -> T {
        x.ln_1p()
    }

    #[inline]
    fn tanh(x: T) -> T {
        x.tanh()
    }

    #[inline]
    fn sin(x: T) -> T {
        x.sin()
    }

    #[inline]
    fn cos(x: T) -> T {
        x.cos()
    }

    #[inline]
    fn erf(x: T) -> T {
        T::narrowed(libm::erf(T::widened(x)))
    }

    #[inline]
    fn erfc(x: T) -> T {
        T::narrowed(libm::erfc(T::widened(x)))
    }

    /// For x ≥ 0 only, like the next two.
    fn ln_gamma(x: T) -> T {
        T::narrowed(libm::lgamma(T::widened(x)))
    }

    fn digamma(x: T) -> T {
        T::narrowed(polygamma(0, T::widened(x)))
    }

    fn trigamma(x: T) -> T {
        T::narrowed(polygamma(1, T::widened(x)))
    }
}

pub(crate) struct Library;

impl<T: Format> Elementary<T> for Library {}

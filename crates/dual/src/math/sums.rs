//! Addition that keeps what rounding loses.

use super::Format;

/// Knuth's TwoSum: the rounded sum, and its error. That is 0 if the sum is not finite.
#[inline(always)]
pub(crate) fn two_sum<T: Format>(a: T, b: T) -> [T; 2] {
    let sum = a + b;
    let taken = sum - a;
    let lost = (a - (sum - taken)) + (b - taken);
    [sum, if lost.is_finite() { lost } else { T::zero() }]
}

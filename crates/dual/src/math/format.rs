//! The two binary floating-point formats that programs run in.

use std::fmt::Debug;

use num_traits::{Float, NumAssign};

/// `f64` or `f32`. Users can see this through `Precision`, so nothing here takes `self`: it might
/// shadow a method of theirs.
pub trait Format: Float + NumAssign + Debug + Send + Sync + bytemuck::Pod {
    /// 1 and -1.
    const SIGNS: &[Self; 2];
    /// Bits after the binary point.
    const FRACTION_BITS: u32;
    /// Beyond plus or minus this, exp is infinite or zero.
    const EXP_RANGE: f64;

    /// The nearest number of this format.
    fn narrowed(x: f64) -> Self;
    fn widened(x: Self) -> f64;
    /// 2^n for a whole n in the normal range.
    fn power_of_two(n: Self) -> Self;
    /// (m, n) with x = m 2^n and m in [√½, √2), for a positive normal number.
    fn split_exponent(x: Self) -> (Self, Self);
}

macro_rules! format_of {
    ($float:ident, $exp_range:expr) => {
        impl Format for $float {
            const SIGNS: &[Self; 2] = &[1.0, -1.0];
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const EXP_RANGE: f64 = $exp_range;

            #[inline(always)]
            fn narrowed(x: f64) -> Self {
                x as $float
            }

            #[inline(always)]
            fn widened(x: Self) -> f64 {
                x.into()
            }

            #[inline(always)]
            fn power_of_two(n: Self) -> Self {
                // Adding 2^FRACTION_BITS leaves a small whole number in the lowest bits.
                let biased = n + ($float::EPSILON.recip() + ($float::MAX_EXP - 1) as $float);
                $float::from_bits(biased.to_bits() << Self::FRACTION_BITS)
            }

            #[inline(always)]
            fn split_exponent(x: Self) -> (Self, Self) {
                let lowest = std::$float::consts::FRAC_1_SQRT_2.to_bits();
                let bits = x.to_bits().wrapping_add($float::to_bits(1.0) - lowest);
                let fraction = bits & ((1 << Self::FRACTION_BITS) - 1);
                let carrier = $float::EPSILON.recip();
                let exponent = $float::from_bits(bits >> Self::FRACTION_BITS | carrier.to_bits());
                let bias = ($float::MAX_EXP - 1) as $float;
                (
                    $float::from_bits(fraction + lowest),
                    exponent - (carrier + bias),
                )
            }
        }
    };
}

format_of!(f64, 750.0);
format_of!(f32, 110.0);

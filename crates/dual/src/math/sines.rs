//! Sine and cosine together, short enough to stand in the body of a loop. No operation is fused, so
//! every processor and back end gives the same bits.

use std::f64::consts::FRAC_2_PI;

use pulp::Scalar;

use super::Format;
use super::arithmetic::{Arithmetic, Lane, Test};
use super::polynomial::{LARGEST_ANGLE, PI_IN_PIECES, nearest};

// Chebyshev fits in r² on |r| ≤ π/4: of (sin r - r) / r³, and of (cos r - 1 + r²/2) / r⁴.
const SINE: [f64; 6] = [
    -0.16666666666666666,
    0.008333333333330946,
    -0.0001984126983675497,
    2.755731610068303e-06,
    -2.5051131455427943e-08,
    1.5918101230273893e-10,
];
const COSINE: [f64; 6] = [
    0.041666666666666664,
    -0.0013888888888887395,
    2.4801587298763433e-05,
    -2.7557317270560326e-07,
    2.0876146024689743e-09,
    -1.1382614868556182e-11,
];

/// For `f64`, up to [`LARGEST_ANGLE`].
#[inline(always)]
pub(crate) fn sin_cos<A: Arithmetic>(x: A) -> [A; 2] {
    let k = |value| x.constant(value);
    let quarters = nearest(x * k(FRAC_2_PI));
    let r = PI_IN_PIECES
        .iter()
        .fold(x, |rest, piece| rest - quarters * k(0.5 * piece));
    let (z, zz) = (r * r, r * r * (r * r));
    let series = |[a, b, c, d, e, f]: [f64; 6]| {
        (k(a) + k(b) * z) + zz * ((k(c) + k(d) * z) + zz * (k(e) + k(f) * z))
    };
    let sine = r + r * z * series(SINE);
    let cosine = k(1.0) - (k(0.5) * z - zz * series(COSINE));
    // The cosine and the sine of the whole quarters, which are 0, 1 or -1.
    let turn = quarters - k(4.0) * nearest(quarters * k(0.25));
    let (along, across) = (k(1.0) - turn.abs(), turn * (k(2.0) - turn.abs()));
    [
        x.choose(Test::Equal, k(0.0), [x, along * sine + across * cosine]),
        along * cosine - across * sine,
    ]
}

/// Whether [`sin_cos`] serves a format. The library is as quick in `f32`.
pub(crate) const fn is_inline<T>() -> bool {
    size_of::<T>() == size_of::<f64>()
}

#[inline(always)]
pub(crate) fn inline_sin_cos<T: Format>(x: T) -> [T; 2] {
    if !is_inline::<T>() || x.abs() > T::narrowed(LARGEST_ANGLE) {
        return [x.sin(), x.cos()];
    }
    let [sine, cosine] = sin_cos(Lane::<T, Scalar>::new(x));
    [sine.0, cosine.0]
}

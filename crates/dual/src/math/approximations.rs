//! ln Γ, its first two derivatives and the error functions without branches, so that they vectorise.
//! They need `f64`, and are within 16 ulp. The coefficients are Chebyshev fits, lowest first.

use super::arithmetic::Arithmetic;
use super::arithmetic::Test::Less;
use super::polynomial::{exp_of_negative, ln, nearest, series};

/// From here up, Stirling's series serves.
const LARGE: f64 = 7.49;

// Of ln Γ(2 + t) / t, ψ(2 + t) and ψ'(2 + t), for |t| ≤ 1/2.
const LN_GAMMA_NEAR_TWO: [f64; 18] = [
    0.42278433509846713,
    0.3224670334241132,
    -0.06735230105319563,
    0.02058080842778338,
    -0.007385551028935545,
    0.002890510330865901,
    -0.0011927539009983087,
    0.0005096695196526673,
    -0.00022315497746292723,
    9.945761692157133e-05,
    -4.4923727564247656e-05,
    2.050601970174762e-05,
    -9.45628851510172e-06,
    4.3828545383846665e-06,
    -1.9743106888421067e-06,
    9.242852225162277e-07,
    -5.811277768921246e-07,
    2.7475390051909663e-07,
];
const DIGAMMA_NEAR_TWO: [f64; 20] = [
    0.42278433509846713,
    0.6449340668482264,
    -0.20205690315959524,
    0.08232323371113867,
    -0.036927755143244,
    0.01734306198438618,
    -0.008349277388351162,
    0.004077356201158327,
    -0.0020083926597339397,
    0.000994575044648632,
    -0.0004941910706674096,
    0.0002460877865122942,
    -0.00012269116296546469,
    6.123704338305966e-05,
    -3.0710978704203905e-05,
    1.53436270842166e-05,
    -7.231701017698152e-06,
    3.6145567803015683e-06,
    -2.627891771944428e-06,
    1.3137798782020037e-06,
];
const TRIGAMMA_NEAR_TWO: [f64; 20] = [
    0.6449340668482264,
    -0.4041138063191886,
    0.24696970113342492,
    -0.14771102057348512,
    0.08671530992088246,
    -0.050095664290823884,
    0.02854149345518065,
    -0.016067142645048507,
    0.008951174350854995,
    -0.004941885099890781,
    0.0027069787513159206,
    -0.0014725741194905589,
    0.0007959861621577748,
    -0.0004281099703345975,
    0.00023055746751652744,
    -0.0001228876081377562,
    6.053288443233376e-05,
    -3.206599762481864e-05,
    2.582341726561106e-05,
    -1.3567477895832047e-05,
];
// Of the rest of Stirling's series and of its derivatives, in 1 / x².
const LN_GAMMA_TAIL: [f64; 6] = [
    0.08333333333333326,
    -0.002777777777454999,
    0.0007936505812275741,
    -0.0005951866662811899,
    0.0008360631749951028,
    -0.0016202231163316356,
];
const DIGAMMA_TAIL: [f64; 6] = [
    0.08333333333333233,
    -0.008333333329274956,
    0.003968251295213849,
    -0.004166018405712513,
    0.007503828941060778,
    -0.017306377462956914,
];
const TRIGAMMA_TAIL: [f64; 8] = [
    0.16666666666666666,
    -0.03333333333326614,
    0.02380952372987612,
    -0.03333329716340063,
    0.07574944402690179,
    -0.2521074229555653,
    1.0958755913391327,
    -4.327636471913836,
];
// Of erf x / x in x² ≤ 1, and of (1 + 2x) e^x² erfc x in (x - 4) / (x + 4), for x up to 28.
#[allow(clippy::approx_constant, reason = "it is fitted")]
const ERF_NEAR_ZERO: [f64; 12] = [
    1.1283791670955126,
    -0.37612638903183543,
    0.11283791670945006,
    -0.02686617064323777,
    0.0052239776071164225,
    -0.0008548325975389692,
    0.00012055294904839707,
    -1.492473690741966e-05,
    1.6447424703317362e-06,
    -1.6208483801871705e-07,
    1.3720064546777686e-08,
    -7.795898827002142e-10,
];
const SCALED_ERFC: [f64; 24] = [
    1.2329951186255526,
    -0.13962111684056253,
    0.015379652102619558,
    0.06809705425469323,
    -0.10103906603629459,
    0.09373283499833023,
    -0.0663303658124095,
    0.03716751553777026,
    -0.01619773405599449,
    0.005031969975753176,
    -0.0007577732973669146,
    -0.00019925668432389153,
    0.00015062169704678355,
    -2.439924428312988e-05,
    -1.1222046316669005e-05,
    5.709784760966506e-06,
    2.9377854943443786e-07,
    -8.254699744871162e-07,
    7.471952780500971e-08,
    1.1005996198640057e-07,
    -1.799947545903142e-08,
    -1.4091982822555755e-08,
    1.868487385473519e-09,
    1.263782858042137e-09,
];

/// A positive x as n + t, from which Γ(x + 1) = x Γ(x) leads to Γ(2 + t).
struct Reduced<A> {
    x: A,
    whole: A,
    t: A,
}

impl<A: Arithmetic<Format = f64>> Reduced<A> {
    #[inline(always)]
    fn new(x: A) -> Self {
        let small = x.constant(LARGE).choose(Less, x, [x.constant(LARGE), x]);
        let whole = nearest(small);
        Self {
            x,
            whole,
            t: small - whole,
        }
    }

    /// k + t and 1 if the way to 2 + t passes it, and otherwise 1 and 0.
    #[inline(always)]
    fn factor(&self, k: f64) -> [A; 2] {
        let [zero, one, whole] = [self.x.constant(0.0), self.x.constant(1.0), self.whole];
        let [low, high] = if k < 2.0 {
            [whole, zero.constant(k + 0.5)]
        } else {
            [zero.constant(k), whole]
        };
        let factor = if k == 0.0 {
            self.x
        } else {
            self.t + zero.constant(k)
        };
        [
            low.choose(Less, high, [factor, one]),
            low.choose(Less, high, [one, zero]),
        ]
    }

    /// The sum of the factors' reciprocals, or of their squares, as a fraction.
    #[inline(always)]
    fn reciprocals(&self, are_squared: bool) -> [A; 2] {
        let [mut above, mut below] = [self.x.constant(0.0), self.x.constant(1.0)];
        for k in 0..7 {
            let [factor, count] = self.factor(f64::from(k));
            let factor = if are_squared { factor * factor } else { factor };
            (above, below) = (above.multiply_add(factor, below * count), below * factor);
        }
        [above, below]
    }

    /// The term, negated if the way to 2 + t leads up.
    #[inline(always)]
    fn signed(&self, term: A) -> A {
        self.whole.choose(Less, term.constant(2.0), [-term, term])
    }

    #[inline(always)]
    fn if_large(&self, large: A, small: A) -> A {
        self.x.constant(LARGE).choose(Less, self.x, [large, small])
    }
}

/// For x ≥ 0, like the next two.
#[inline(always)]
pub(super) fn ln_gamma<A: Arithmetic<Format = f64>>(x: A) -> A {
    let (k, it) = (|value| x.constant(value), Reduced::new(x));
    let mut product = k(1.0);
    for index in 0..7 {
        product = product * it.factor(f64::from(index))[0];
    }
    let (log, w) = (ln(it.if_large(x, product)), k(1.0) / x);
    // That is ln √(2π) - 1/2.
    let tail = w.multiply_add(series(w * w, &LN_GAMMA_TAIL), k(0.418_938_533_204_672_7));
    let large = (x - k(0.5)).multiply_add(log - k(1.0), tail);
    it.if_large(
        large,
        it.t.multiply_add(series(it.t, &LN_GAMMA_NEAR_TWO), it.signed(log)),
    )
}

#[inline(always)]
pub(super) fn digamma<A: Arithmetic<Format = f64>>(x: A) -> A {
    let (k, it) = (|value| x.constant(value), Reduced::new(x));
    let [above, below] = it.reciprocals(false);
    let w = it.if_large(k(1.0), above) / it.if_large(x, below);
    let large = ln(x) - w * w.multiply_add(series(w * w, &DIGAMMA_TAIL), k(0.5));
    it.if_large(large, series(it.t, &DIGAMMA_NEAR_TWO) + it.signed(w))
}

#[inline(always)]
pub(super) fn trigamma<A: Arithmetic<Format = f64>>(x: A) -> A {
    let (k, it) = (|value| x.constant(value), Reduced::new(x));
    let [above, below] = it.reciprocals(true);
    let w = it.if_large(k(1.0), above) / it.if_large(x, below);
    let large = (w * w).multiply_add(w.multiply_add(series(w * w, &TRIGAMMA_TAIL), k(0.5)), w);
    it.if_large(large, series(it.t, &TRIGAMMA_NEAR_TWO) - it.signed(w))
}

/// erfc |x|.
#[inline(always)]
fn upper_tail<A: Arithmetic<Format = f64>>(x: A) -> A {
    const SHORT: f64 = (1 << 20) as f64;
    let k = |value| x.constant(value);
    let x = k(28.0).choose(Less, x.abs(), [k(28.0), x.abs()]);
    let scaled = series((x - k(4.0)) / (x + k(4.0)), &SCALED_ERFC) / (k(1.0) + x + x);
    // The head's square is exact, and the exponential of the rest is near 1.
    let head = nearest(x * k(SHORT)) * k(1.0 / SHORT);
    let rest = (head - x) * (head + x);
    let excess = rest * series(rest, &[1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0]);
    scaled.multiply_add(excess, scaled) * exp_of_negative(-(head * head))
}

#[inline(always)]
pub(super) fn erf<A: Arithmetic<Format = f64>>(x: A) -> A {
    let one = x.constant(1.0);
    x.abs().choose(
        Less,
        one,
        [
            x * series(x * x, &ERF_NEAR_ZERO),
            (one - upper_tail(x)).copysign(x),
        ],
    )
}

#[inline(always)]
pub(super) fn erfc<A: Arithmetic<Format = f64>>(x: A) -> A {
    let (k, tail) = (|value| x.constant(value), upper_tail(x));
    let outer = x.choose(Less, k(0.0), [k(2.0) - tail, tail]);
    x.abs().choose(
        Less,
        k(0.5),
        [k(1.0) - x * series(x * x, &ERF_NEAR_ZERO), outer],
    )
}

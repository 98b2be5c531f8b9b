//! The regularized incomplete gamma and beta functions, with derivatives in every argument.
//!
//! Those in the shapes have no closed form, so the series and continued fractions run in hyperdual numbers
//! until every coefficient has converged.

use std::f64::consts::TAU;

use super::gamma::{BERNOULLI, polygamma};
use super::hyperdual::Hyperdual;

/// The most vectors that a derivative can be taken along.
pub(crate) const HIGHEST_ORDER: usize = 6;
/// The terms grow as the root of a shape, so a larger one gives NaN.
const LARGEST_SHAPE: f64 = 1e10;
const MOST_TERMS: u32 = 2_000_000;
/// From this shape up, Stirling's series is exact.
const STIRLING_FROM: f64 = 10.0;

/// A function of x, and then of its shapes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Incomplete {
    GammaP,
    GammaQ,
    Beta,
}

impl Incomplete {
    /// The derivative along each of the vectors in turn. With none, it is the value.
    pub fn along(self, point: &[f64], vectors: &[&[f64]]) -> f64 {
        let (x, shapes) = (point[0], &point[1..]);
        let end = if self == Self::Beta {
            1.0
        } else {
            f64::INFINITY
        };
        if !((0.0..=end).contains(&x) && shapes.iter().all(|&it| 0.0 < it && it <= LARGEST_SHAPE)) {
            return f64::NAN;
        } else if x == 0.0 || x == end {
            return self.at_an_end(point, vectors);
        }
        match vectors.len() {
            0 => self.inside::<1>(point, vectors),
            1 => self.inside::<2>(point, vectors),
            2 => self.inside::<4>(point, vectors),
            3 => self.inside::<8>(point, vectors),
            _ => self.inside::<{ 1 << HIGHEST_ORDER }>(point, vectors),
        }
    }

    /// There the function goes as a power of the distance, whose exponent is one of the shapes.
    fn at_an_end(self, point: &[f64], vectors: &[&[f64]]) -> f64 {
        let (is_start, is_upper_tail) = (point[0] == 0.0, self == Self::GammaQ);
        let (exponent, slope) = match (self, is_start) {
            (Self::Beta, true) => (point[1], point[2]),
            (Self::Beta, false) => (point[2], point[1]),
            (_, true) => (point[1], if is_upper_tail { -1.0 } else { 1.0 }),
            (_, false) => (f64::INFINITY, 0.0),
        };
        let moves = vectors.iter().filter(|it| it[0] != 0.0).count();
        match vectors {
            [] => f64::from(is_start == is_upper_tail),
            _ if exponent > moves as f64 => 0.0,
            [only] if exponent == 1.0 => slope * only[0],
            [only] => slope * only[0] * f64::INFINITY,
            _ => f64::NAN,
        }
    }

    fn inside<const N: usize>(self, point: &[f64], vectors: &[&[f64]]) -> f64 {
        let argument = |at: usize| Hyperdual::<N>::new(point[at], vectors.iter().map(|it| it[at]));
        let (x, a) = (argument(0), argument(1));
        let result = match self {
            Self::GammaP => gamma_tails(x, a)[0],
            Self::GammaQ => gamma_tails(x, a)[1],
            Self::Beta => {
                let (y, b) = (-x + 1.0, argument(2));
                if point[0] * (point[1] + point[2] + 2.0) < point[1] + 1.0 {
                    beta_tail([x, y], [a, b])
                } else {
                    -beta_tail([y, x], [b, a]) + 1.0
                }
            }
        };
        result.derivative(vectors.len())
    }
}

/// ln Γ(1 + a), with the digits of a small a.
fn ln_factorial<const N: usize>(a: Hyperdual<N>) -> Hyperdual<N> {
    let rounded = a.value() + 1.0;
    (a + 1.0).ln_gamma() + polygamma(0, rounded) * (a.value() - (rounded - 1.0))
}

/// xᵃ e⁻ˣ / Γ(1 + a). For a large a its logarithms would cancel, so it is in Loader's (2000) form.
fn poisson_term<const N: usize>(x: Hyperdual<N>, a: Hyperdual<N>) -> Hyperdual<N> {
    if a.value() < STIRLING_FROM {
        let decay = (-x - ln_factorial(a)).exp();
        return if decay.value() == 0.0 {
            decay
        } else {
            x.pow(a) * decay
        };
    }
    let (excess, recip) = ((x - a) / a, Hyperdual::from(1.0) / a);
    let ln_ratio = if excess.value().abs() < 0.5 {
        excess.ln_1p()
    } else {
        x.ln() - a.ln()
    };
    let coefficient = |at: usize| BERNOULLI[at] / ((2 * at + 2) * (2 * at + 1)) as f64;
    let horner = |sum: Hyperdual<N>, at: usize| sum * recip * recip + coefficient(at);
    let correction = (0..BERNOULLI.len()).rev().fold(0.0.into(), horner) * recip;
    (a * ln_ratio - (x - a) - (a * TAU).ln() * 0.5 - correction).exp()
}

/// Adds terms from the first on until they change nothing.
fn series<const N: usize>(
    mut sum: Hyperdual<N>,
    mut term: impl FnMut(f64) -> Hyperdual<N>,
) -> Hyperdual<N> {
    for index in 1..MOST_TERMS {
        let term = term(index.into());
        sum = sum + term;
        if term.is_lost_in(sum) {
            return sum;
        }
    }
    sum * f64::NAN
}

/// 1 / (first + a₁ / (b₁ + a₂ / (b₂ + …))), by Steed's method. Its steps are products, which fall to zero
/// with no floor of rounding.
fn continued_fraction<const N: usize>(
    first: Hyperdual<N>,
    pair: impl Fn(f64) -> [Hyperdual<N>; 2],
) -> Hyperdual<N> {
    let one = Hyperdual::from(1.0);
    let (mut ratio, mut step) = (one / first, one / first);
    series(step, |index| {
        let [a, b] = pair(index);
        let scaled = a * ratio;
        ratio = one / (b + scaled);
        step = -(scaled * ratio) * step;
        step
    })
}

/// P and Q. The smaller is computed, and the other is its complement.
fn gamma_tails<const N: usize>(x: Hyperdual<N>, a: Hyperdual<N>) -> [Hyperdual<N>; 2] {
    let one = Hyperdual::from(1.0);
    let (front, mut term) = (poisson_term(x, a), one);
    if x.value() >= a.value() + 1.0 {
        if front.value() == 0.0 {
            return [one, 0.0.into()];
        }
        let pair = |n: f64| [(a - n) * n, x - a + (2.0 * n + 1.0)];
        let upper = a * front * continued_fraction(x - a + 1.0, pair);
        return [one - upper, upper];
    } else if a.value() < 0.01 {
        // Nearly all of the mass is below x, however small that is.
        let ln_front = a * x.ln() - ln_factorial(a);
        let rest = series(0.0.into(), |n| {
            term = term * x * -n.recip();
            term / (a + n)
        }) * a;
        return [
            ln_front.exp() * (rest + 1.0),
            -ln_front.exp_m1() - ln_front.exp() * rest,
        ];
    }
    let lower = front
        * series(one, |n| {
            term = term * x / (a + n);
            term
        });
    [lower, one - lower]
}

/// I_x(a, b) below the mean, where y = 1 - x. The fraction is that of DiDonato and Morris (1992), which
/// keeps the digits of whichever of the two is small.
fn beta_tail<const N: usize>([x, y]: [Hyperdual<N>; 2], [a, b]: [Hyperdual<N>; 2]) -> Hyperdual<N> {
    let sum = a + b;
    // xᵃ yᵇ / (a B(a, b)).
    let front =
        poisson_term(sum * x, a) * poisson_term(sum * y, b) / poisson_term(sum, sum) * (b / sum);
    let lead = a * y - b * x + 1.0;
    let pair = |m: f64| {
        let below = a + (2.0 * m - 1.0);
        let shared = (b - m) * x * m / below;
        // The first numerator has a factor of a, which is divided out with that of the first denominator.
        let own = if m == 1.0 {
            Hyperdual::from(1.0)
        } else {
            a + (m - 1.0)
        };
        [
            own * (sum + (m - 1.0)) * x * shared / below,
            shared + m + (a + m) * (lead + (y + 1.0) * m) / (below + 2.0),
        ]
    };
    front * continued_fraction(lead / (a + 1.0), pair)
}

//! GradBench's `particle` and `saddle`, which optimize over a function that takes derivatives, in
//! Curvet's dual numbers and in a textbook's.

use std::hint::black_box;
use std::iter::Sum;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::walk::Walk;
use super::{figure, median, race, ratio};

/// A value and a tangent, with no care for infinities or ties.
#[derive(Clone, Copy)]
struct Textbook<T>(T, T);

trait Scalar:
    Copy
    + PartialOrd
    + Sum
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn constant(value: f64) -> Self;
    fn sqrt(self) -> Self;
    fn recip(self) -> Self;
}

impl Scalar for f64 {
    fn constant(value: f64) -> Self {
        value
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }

    fn recip(self) -> Self {
        self.recip()
    }
}

impl<T: Scalar> Scalar for Textbook<T> {
    fn constant(value: f64) -> Self {
        Self(T::constant(value), T::constant(0.0))
    }

    fn sqrt(self) -> Self {
        let root = self.0.sqrt();
        Self(root, self.1 / (root + root))
    }

    fn recip(self) -> Self {
        let recip = self.0.recip();
        Self(recip, -self.1 * recip * recip)
    }
}

impl<T> Textbook<T> {
    fn new(value: T, tangent: T) -> Self {
        Self(value, tangent)
    }

    fn tangent(self) -> T {
        self.1
    }
}

macro_rules! operators {
    ($($op:ident $method:ident |$a:ident, $b:ident| $tangent:expr;)*) => {$(
        impl<T: Scalar> $op for Textbook<T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                let ($a, $b) = (self, other);
                Self($a.0.$method($b.0), $tangent)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.1.add(b.1);
    Sub sub |a, b| a.1.sub(b.1);
    Mul mul |a, b| a.1.mul(b.0).add(a.0.mul(b.1));
    Div div |a, b| a.1.sub(a.0.div(b.0).mul(b.1)).div(b.0);
}

impl<T: Scalar> Neg for Textbook<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl<T: Scalar> Sum for Textbook<T> {
    #[inline(always)]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(Add::add).unwrap_or(Self::constant(0.0))
    }
}

impl<T: Scalar> PartialEq for Textbook<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Scalar> PartialOrd for Textbook<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

/// The two solves, in a module that has a `Real` and a `Dual`.
macro_rules! solves {
    () => {
        use std::array::from_fn;

        /// Descent with a rate that doubles after ten good steps and halves after a bad one.
        fn descend<T: Real, const N: usize>(
            mut x: [T; N],
            value: impl Fn([T; N]) -> T,
            gradient: impl Fn([T; N]) -> [T; N],
        ) -> [T; N] {
            let length = |v: [T; N]| v.iter().map(|&it| it * it).sum::<T>().sqrt();
            let (mut f, mut g, small) = (value(x), gradient(x), T::constant(1e-5));
            let (mut rate, mut streak) = (1e-5, 0);
            while length(g) > small {
                if streak == 10 {
                    (rate, streak) = (2.0 * rate, 0);
                    continue;
                }
                let next: [T; N] = from_fn(|i| x[i] - T::constant(rate) * g[i]);
                if length(from_fn(|i| x[i] - next[i])) <= small {
                    break;
                }
                match value(next) {
                    lower if lower < f => {
                        (x, f, g, streak) = (next, lower, gradient(next), streak + 1)
                    }
                    _ => (rate, streak) = (rate / 2.0, 0),
                }
            }
            x
        }

        fn fixed<T: Real>(x: T) -> Dual<T> {
            Dual::new(x, T::constant(0.0))
        }

        fn slopes<T: Real>(f: impl Fn([Dual<T>; 2]) -> Dual<T>, [a, b]: [T; 2]) -> [T; 2] {
            let moving = |x| Dual::new(x, T::constant(1.0));
            [
                f([moving(a), fixed(b)]).tangent(),
                f([fixed(a), moving(b)]).tangent(),
            ]
        }

        fn potential<T: Real>(w: T, p: [T; 2]) -> T {
            let ten = T::constant(10.0);
            let pull = |y: T| {
                ((p[0] - ten) * (p[0] - ten) + (p[1] - y) * (p[1] - y))
                    .sqrt()
                    .recip()
            };
            pull(ten - w) + pull(T::constant(0.0))
        }

        fn flight<T: Real>(w: T) -> T {
            let (mut p, mut v) = ([0.0, 8.0].map(T::constant), [0.75, 0.0].map(T::constant));
            let dt = T::constant(0.1);
            loop {
                let g = slopes(|p| potential(fixed(w), p), p);
                p = [p[0] + dt * v[0], p[1] + dt * v[1]];
                if p[1] <= T::constant(0.0) {
                    let miss = p[0] - p[1] / v[1] * v[0];
                    return miss * miss;
                }
                v = [v[0] - dt * g[0], v[1] - dt * g[1]];
            }
        }

        fn payoff<T: Real>(x: [T; 2], y: [T; 2]) -> T {
            x[0] * x[0] + x[1] * x[1] - (y[0] * y[0] + y[1] * y[1])
        }

        fn best<T: Real>(x: [T; 2]) -> T {
            let slope = |y| slopes(|y| -payoff(x.map(fixed), y), y);
            payoff(x, descend([T::constant(1.0); 2], |y| -payoff(x, y), slope))
        }

        pub fn particle(start: f64) -> f64 {
            descend(
                [start],
                |w| flight(w[0]),
                |w| [flight(Dual::new(w[0], 1.0)).tangent()],
            )[0]
        }

        pub fn saddle(start: f64) -> f64 {
            descend([start; 2], best, |x| slopes(best, x))[0]
        }
    };
}

mod ours {
    use dual::{Dual, Real};
    solves!();
}

mod textbook {
    use super::{Scalar as Real, Textbook as Dual};
    solves!();
}

pub fn print_all() {
    type Solve = fn(f64) -> f64;
    let rows: [(&str, [Solve; 2], f64, f64); 2] = [
        (
            "particle",
            [ours::particle, textbook::particle],
            0.0,
            0.207_191_874_648_611_6,
        ),
        (
            "saddle",
            [ours::saddle, textbook::saddle],
            1.0,
            8.246_324_826_140_356e-6,
        ),
    ];
    println!("\n| solve | `Dual`, ms | over a textbook dual number |\n|---|--:|--:|");
    for (name, solves, start, answer) in rows {
        assert!(
            solves
                .iter()
                .all(|solve| (solve(start) / answer - 1.0).abs() < 1e-6)
        );
        let [ours, textbook] = race(
            &Walk::new(&[start], None),
            solves.map(|solve| {
                Box::new(move |_: &[f64]| _ = black_box(solve(black_box(start)))) as _
            }),
        );
        let over = ratio(&ours, &textbook);
        println!(
            "| {name} | {} | {} |",
            figure(1e3 * median(ours)),
            figure(over)
        );
    }
}

//! The likelihood of a Kalman filter with two sensors.

use std::array::from_fn;

use dual::{Array, Var};

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, Respelled, figure, in_plain_values};

pub struct Kalman<const N: usize> {
    seen: Vec<[f64; 2]>,
}

fn product<T: Number, const A: usize, const B: usize, const C: usize>(
    a: &[[T; B]; A],
    b: &[[T; C]; B],
) -> [[T; C]; A] {
    let mut out = [[T::zero(); C]; A];
    for i in 0..A {
        for j in 0..C {
            for k in 0..B {
                out[i][j] += a[i][k] * b[k][j];
            }
        }
    }
    out
}

fn transposed<T: Number, const A: usize, const B: usize>(a: &[[T; B]; A]) -> [[T; A]; B] {
    from_fn(|j| from_fn(|i| a[i][j]))
}

struct System<T, const N: usize> {
    step: [[T; N]; N],
    view: [[T; N]; 2],
    drift: [T; N],
    noise: [T; 2],
}

struct Belief<T, const N: usize> {
    mean: [[T; 1]; N],
    spread: [[T; N]; N],
    total: T,
}

impl<T: Number, const N: usize> System<T, N> {
    #[inline(always)]
    fn of(x: &[T]) -> (Self, Belief<T, N>) {
        let system = Self {
            step: from_fn(|i| from_fn(|j| x[N * i + j])),
            view: from_fn(|i| from_fn(|j| x[N * (N + i) + j])),
            drift: from_fn(|i| x[N * (N + 2) + i].exp()),
            noise: from_fn(|i| x[N * (N + 3) + i].exp()),
        };
        let prior = Belief {
            mean: [[T::zero()]; N],
            spread: from_fn(|i| from_fn(|j| T::constant(f64::from(i == j)))),
            total: T::zero(),
        };
        (system, prior)
    }

    #[inline(always)]
    fn update(
        &self,
        Belief {
            mean,
            spread,
            total,
        }: &mut Belief<T, N>,
        seen: [T; 2],
    ) {
        let Self { step, view, .. } = self;
        *mean = product(step, mean);
        *spread = product(&product(step, spread), &transposed(step));
        (0..N).for_each(|i| spread[i][i] += self.drift[i]);
        let cross = product(spread, &transposed(view));
        let mut s = product(view, &cross);
        (0..2).for_each(|i| s[i][i] += self.noise[i]);
        let det = s[0][0] * s[1][1] - s[0][1] * s[1][0];
        let inverse = [
            [s[1][1] / det, -s[0][1] / det],
            [-s[1][0] / det, s[0][0] / det],
        ];
        let forecast = product(view, mean);
        let miss: [[T; 1]; 2] = from_fn(|i| [seen[i] - forecast[i][0]]);
        *total += det.ln() + product(&transposed(&miss), &product(&inverse, &miss))[0][0];
        let gain = product(&cross, &inverse);
        let (shift, shrink) = (product(&gain, &miss), product(&gain, &transposed(&cross)));
        for i in 0..N {
            mean[i][0] += shift[i][0];
            (0..N).for_each(|j| spread[i][j] -= shrink[i][j]);
        }
    }
}

impl<const N: usize> Model for Kalman<N> {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (system, mut belief) = System::<T, N>::of(x);
        for seen in &self.seen {
            system.update(&mut belief, seen.map(T::constant));
        }
        T::constant(0.5) * belief.total
    }
}

fn by_fold_rows<const N: usize>(model: &Kalman<N>, x: &[Var]) -> Var {
    let flat = |it: Belief<Var, N>| {
        [
            &[it.total],
            it.mean.as_flattened(),
            it.spread.as_flattened(),
        ]
        .concat()
    };
    let (system, prior) = System::of(x);
    let seen = Array::new(model.seen.len(), 2, model.seen.as_flattened());
    let last = seen.fold_rows(&flat(prior), |state, row| {
        let mut belief = Belief {
            total: state[0],
            mean: from_fn(|i| [state[1 + i]]),
            spread: from_fn(|i| from_fn(|j| state[1 + N * (1 + i) + j])),
        };
        system.update(&mut belief, [row[0], row[1]]);
        flat(belief)
    });
    0.5 * last[0]
}

fn of_width<const N: usize>(draw: &mut Draw) -> (Kalman<N>, Walk) {
    let seen = (0..1000)
        .map(|t| [0.05, 0.13].map(|rate| (rate * f64::from(t)).sin() + 0.3 * draw.normal()))
        .collect();
    let step: Vec<f64> = (0..N * N)
        .map(|i| 0.6 * f64::from(i % (N + 1) == 0) + 0.1 * draw.normal())
        .collect();
    let start = [step, draw.normals(2 * N, 0.7), vec![-2.0; N + 2]].concat();
    (Kalman { seen }, Walk::new(&start, None))
}

pub fn case(draw: &mut Draw) -> (Kalman<4>, Walk) {
    of_width(draw)
}

pub fn print_widths() {
    fn print<const N: usize>() {
        let (model, walk) = of_width::<N>(&mut Draw(2));
        let plain_loop = in_plain_values(&model, &walk);
        let folded = Respelled(model, by_fold_rows).in_plain_values(&walk);
        println!("| {N} | {} | {} |", figure(plain_loop), figure(folded));
    }
    println!("\n| states of a Kalman filter | a plain loop | `fold_rows` |\n|---|--:|--:|");
    let rows = [
        print::<2>, print::<3>, print::<4>, print::<5>, print::<6>, print::<7>, print::<8>,
    ];
    rows.into_iter().for_each(|print| print());
}

//! Four workloads of other kinds, which the passes were checked against.

use std::f64::consts::PI;

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, print_head, print_row};

/// The likelihood of a hidden Markov model with Gaussian emissions, by the scaled forward algorithm.
struct Markov(Vec<f64>);

const STATES: usize = 6;

impl Model for Markov {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (means, logits) = x.split_at(STATES);
        let mut moves: Vec<T> = logits.iter().map(|it| it.exp()).collect();
        for row in moves.chunks_mut(STATES) {
            let total: T = row.iter().copied().sum();
            row.iter_mut().for_each(|it| *it /= total);
        }
        let (mut belief, mut total) = ([T::constant(1.0 / STATES as f64); STATES], T::zero());
        for &seen in &self.0 {
            let joint: [T; STATES] = std::array::from_fn(|to| {
                let prior: T = (0..STATES)
                    .map(|from| belief[from] * moves[STATES * from + to])
                    .sum();
                prior * (T::constant(-0.5) * (T::constant(seen) - means[to]).powi(2)).exp()
            });
            let evidence: T = joint.into_iter().sum();
            belief = joint.map(|it| it / evidence);
            total += evidence.ln();
        }
        total
    }
}

/// The cost of entropic transport between two clouds in the plane, by Sinkhorn's iteration.
struct Transport(Vec<f64>);

impl Model for Transport {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, n) = (T::constant, x.len() / 2);
        let mut costs = Vec::with_capacity(n * n);
        for p in x.chunks(2) {
            costs.extend(
                self.0
                    .chunks(2)
                    .map(|q| (p[0] - c(q[0])).powi(2) + (p[1] - c(q[1])).powi(2)),
            );
        }
        let kernel: Vec<T> = costs.iter().map(|&it| (-it).exp()).collect();
        let (mut u, mut v) = (vec![T::one(); n], vec![T::one(); n]);
        for _ in 0..20 {
            for i in 0..n {
                u[i] = (0..n).map(|j| kernel[n * i + j] * v[j]).sum::<T>().recip();
            }
            for j in 0..n {
                v[j] = (0..n).map(|i| kernel[n * i + j] * u[i]).sum::<T>().recip();
            }
        }
        (0..n * n)
            .map(|at| u[at / n] * kernel[at] * v[at % n] * costs[at])
            .sum()
    }
}

/// The misfit of a signal's power spectrum, by a radix-2 Fourier transform.
struct Spectrum {
    turns: Vec<(f64, f64)>,
    powers: Vec<f64>,
}

impl Model for Spectrum {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, n) = (T::constant, x.len());
        let reversed = |i: usize| i.reverse_bits() >> (usize::BITS - n.ilog2());
        let mut z: Vec<[T; 2]> = (0..n).map(|i| [x[reversed(i)], T::zero()]).collect();
        for half in (0..n.ilog2()).map(|level| 1 << level) {
            for first in (0..n).step_by(2 * half) {
                for k in 0..half {
                    let (sin, cos) = self.turns[k * n / (2 * half)];
                    let (a, b) = (z[first + k], z[first + k + half]);
                    let turned = [b[0] * c(cos) + b[1] * c(sin), b[1] * c(cos) - b[0] * c(sin)];
                    z[first + k] = [a[0] + turned[0], a[1] + turned[1]];
                    z[first + k + half] = [a[0] - turned[0], a[1] - turned[1]];
                }
            }
        }
        let miss = |(z, &power): (&[T; 2], &f64)| (z[0] * z[0] + z[1] * z[1] - c(power)).powi(2);
        z.iter().zip(&self.powers).map(miss).sum()
    }
}

/// Cox's partial likelihood, with the subjects from the last to leave to the first.
struct Survival(Vec<(Vec<f64>, bool)>);

impl Model for Survival {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (mut at_risk, mut total) = (T::zero(), T::zero());
        for (features, has_event) in &self.0 {
            let score: T = x
                .iter()
                .zip(features)
                .map(|(&x, &it)| x * T::constant(it))
                .sum();
            at_risk += score.exp();
            if *has_event {
                total += score - at_risk.ln();
            }
        }
        total
    }
}

pub fn print_all() {
    let draw = &mut Draw(21);
    let walk = |draw: &mut Draw, len, spread| Walk::new(&draw.normals(len, spread), None);
    print_head();
    let markov = Markov(draw.normals(2000, 1.5));
    print_row("markov", (markov, walk(draw, STATES * (STATES + 1), 1.0)));
    print_row(
        "transport",
        (Transport(draw.normals(80, 1.0)), walk(draw, 80, 1.0)),
    );
    let spectrum = Spectrum {
        turns: (0..1024)
            .map(|k| (PI * f64::from(k) / 1024.0).sin_cos())
            .collect(),
        powers: (0..2048).map(|_| draw.between(0.0, 4000.0)).collect(),
    };
    print_row("spectrum", (spectrum, walk(draw, 2048, 1.0)));
    let subjects = (0..3000).map(|_| (draw.normals(14, 1.0), draw.below(10) < 7));
    let survival = Survival(subjects.collect());
    print_row("survival", (survival, walk(draw, 14, 0.2)));
}

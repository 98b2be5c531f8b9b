//! Very long loops, with the explicit calls and without.

use dual::{Array, Function, Real, Var, iterate};

use super::{Row, assert_slope};
use crate::workloads::{constant, scattered};

fn race(row: &Row, calls: usize, x: &[f64], plain: impl Fn(&[f64]) -> f64, mut f: Function) {
    row.race(x, calls - 1, &plain, |x| f.gradient(x).unwrap());
    let slope = f.gradient(x).unwrap().iter().sum();
    assert_slope(plain, x, &vec![1.0; x.len()], slope, 1e-6);
}

/// Lotka and Volterra's equations over 30 units of time.
pub fn runge_kutta(row: &Row) {
    const STEPS: usize = 3_000_000;
    fn step<T: Real>(p: &[T], state: [T; 2]) -> [T; 2] {
        let rates = |[prey, hunters]: [T; 2]| {
            let meetings = prey * hunters;
            [
                p[0] * prey - p[1] * meetings,
                p[3] * meetings - p[2] * hunters,
            ]
        };
        let ahead = |rates: [T; 2], share: f64| {
            [0, 1].map(|i| state[i] + constant::<T>(share * 30.0 / STEPS as f64) * rates[i])
        };
        let first = rates(state);
        let second = rates(ahead(first, 0.5));
        let third = rates(ahead(second, 0.5));
        let fourth = rates(ahead(third, 1.0));
        let sum = |i: usize| first[i] + constant::<T>(2.0) * (second[i] + third[i]) + fourth[i];
        ahead([0, 1].map(sum), 1.0 / 6.0)
    }
    let start = [2.0, 1.0];
    race(
        row,
        3,
        &[1.1, 0.9, 1.0, 0.8],
        |p| (0..STEPS).fold(start, |state, _| step(p, state))[0],
        Function::new(|p| {
            iterate(STEPS, &start.map(Var::from), |s| {
                step(p, [s[0], s[1]]).to_vec()
            })[0]
        }),
    );
}

/// The likelihood of a level that decays and is seen through noise, by Kalman's filter.
pub fn filter(row: &Row) {
    fn step<T: Real>(p: &[T], [level, variance, total]: [T; 3], seen: T) -> [T; 3] {
        let (level, variance) = (p[0] * level, p[0] * p[0] * variance + p[1]);
        let (miss, spread) = (seen - level, variance + p[2]);
        let gain = variance / spread;
        [
            level + gain * miss,
            variance - gain * variance,
            total + spread.ln() + miss * miss / spread,
        ]
    }
    let (seen, start) = (scattered(4_000_000, 0), [0.0, 1.0, 0.0]);
    let rolled = |p: &[Var]| {
        let step = |s: &[Var], row: &[Var]| step(p, [s[0], s[1], s[2]], row[0]).to_vec();
        Array::column(&seen).fold_rows(&start.map(Var::from), step)[2]
    };
    race(
        row,
        3,
        &[0.9, 0.1, 0.5],
        |p| seen.iter().fold(start, |state, &seen| step(p, state, seen))[2],
        Function::new(rolled),
    );
}

/// Huber's loss of a linear model, on rows of three features and a target.
pub fn rows(row: &Row) {
    fn loss<T: Real>(w: &[T], row: &[T]) -> T {
        let size = (w[0] * row[0] + w[1] * row[1] + w[2] * row[2] + w[3] - row[3]).abs();
        let half = constant::<T>(0.5);
        if size < T::one() {
            half * size * size
        } else {
            size - half
        }
    }
    let samples = scattered(8_000_000, 0);
    let rolled = |w: &[Var]| {
        Array::new(2_000_000, 4, &samples)
            .map_rows(|row| vec![loss(w, row)])
            .sum()
    };
    race(
        row,
        3,
        &[0.5, -0.3, 0.8, 0.1],
        |w| samples.chunks(4).map(|row| loss(w, row)).sum(),
        Function::new(rolled),
    );
}

/// The logistic loss of a million samples of one feature, as a plain loop.
pub fn plain_rows(row: &Row) {
    fn loss<T: Real>(w: &[T], samples: &[f64]) -> T {
        let margin = |row: &[f64]| constant::<T>(row[1].signum()) * (w[0] * row[0] + w[1]);
        samples.chunks(2).map(|row| margin(row).exp().ln_1p()).sum()
    }
    let samples = scattered(2_000_000, 0);
    let f = Function::new(|w| loss(w, &samples));
    race(row, 100, &[0.5, -0.3], |w| loss(w, &samples), f);
}

/// A million steps of a damped pendulum, as a plain loop.
pub fn plain_steps(row: &Row) {
    fn last_angle<T: Real>(p: &[T]) -> T {
        let (mut angle, mut speed, step) = (p[2], T::zero(), constant::<T>(1e-5));
        for _ in 0..1_000_000 {
            speed -= step * (p[0] * angle.sin() + p[1] * speed);
            angle += step * speed;
        }
        angle
    }
    race(
        row,
        100,
        &[1.0, 0.1, 0.5],
        last_angle,
        Function::new(last_angle),
    );
}

//! Marginal likelihoods. Their plain values use nalgebra, and models.py checks them against JAX.

use dual::{Array, Function, Real, Var, gradient_of, hessian_of, root};
use nalgebra::{DMatrix, DVector};

use super::Row;
use crate::workloads::{constant, scattered};

/// Enough calls for the tape to be planned.
const WARM_UP: usize = 70;

fn race(row: &Row, x: &[f64], plain: impl Fn(&[f64]) -> f64, mut f: Function) {
    row.race(x, WARM_UP, &plain, |x| f.gradient(x).unwrap());
    let value = f.value(x).unwrap();
    assert!((value - plain(x)).abs() <= 1e-10 * value.abs());
    row.save("point", x);
    row.save("answer", &[vec![value], f.gradient(x).unwrap()].concat());
}

/// Every entry, from the logarithms of an amplitude, a length and a noise.
fn covariance<T: Real>(p: &[T], places: &[f64]) -> Vec<T> {
    let [amplitude, length, noise] = [p[0], p[1], p[2]].map(T::exp);
    let mut entries = Vec::with_capacity(places.len().pow(2));
    for (i, a) in places.iter().enumerate() {
        for (j, b) in places.iter().enumerate() {
            let distance = constant::<T>(a - b) / length;
            let entry = amplitude * amplitude * (constant::<T>(-0.5) * distance * distance).exp();
            entries.push(if i == j { entry + noise * noise } else { entry });
        }
    }
    entries
}

pub fn gaussian_process(row: &Row) {
    const N: usize = 1000;
    let places: Vec<f64> = scattered(N, 0).iter().map(|it| 5.0 * it).collect();
    let seen: Vec<f64> = (places.iter().zip(scattered(N, 1)))
        .map(|(x, noise)| x.sin() + 0.2 * noise)
        .collect();
    row.save("data", &[&places[..], &seen].concat());
    let plain = |p: &[f64]| {
        let lower = DMatrix::from_vec(N, N, covariance(p, &places))
            .cholesky()
            .unwrap()
            .unpack_dirty();
        let white = lower.solve_lower_triangular(&DVector::from_column_slice(&seen));
        0.5 * white.unwrap().norm_squared() + lower.diagonal().map(f64::ln).sum()
    };
    let recorded = |p: &[Var]| {
        let lower = Array::new(N, N, &covariance(p, &places)).cholesky();
        0.5 * lower.solve_lower(Array::column(&seen)).squared_norm() + lower.diagonal().ln().sum()
    };
    race(row, &[0.1, 0.3, -1.5], plain, Function::new(recorded));
}

/// Poisson counts with a slope, an intercept and a normal effect for each group, which is integrated out.
pub fn laplace(row: &Row) {
    const GROUPS: usize = 200;
    const COUNTS: usize = 20;
    let (features, effects) = (scattered(GROUPS * COUNTS, 0), scattered(GROUPS, 1));
    let count = |(at, noise): (usize, f64)| {
        let rate = (1.0 + 0.5 * features[at] + 0.7 * effects[at / COUNTS]).exp();
        (rate + noise * rate.sqrt()).round().max(0.0)
    };
    let counts: Vec<f64> = scattered(GROUPS * COUNTS, 2)
        .into_iter()
        .enumerate()
        .map(count)
        .collect();
    row.save("data", &[&features[..], &counts].concat());

    fn joint<T: Real>(p: &[T], u: &[T], features: &[f64], counts: &[f64]) -> T {
        let spread = p[2].exp();
        let mut total: T = (u
            .iter()
            .map(|&u| constant::<T>(0.5) * (u / spread).powi(2) + p[2]))
        .sum();
        for (at, (&feature, &count)) in features.iter().zip(counts).enumerate() {
            let level = p[0] + p[1] * feature + u[at / COUNTS];
            total += level.exp() - constant::<T>(count) * level;
        }
        total
    }
    // Newton's method with a dense Hessian, whose entries and gradient are worked out by hand.
    let plain = |p: &[f64]| {
        let (mut u, precision) = (DVector::zeros(GROUPS), (-2.0 * p[2]).exp());
        loop {
            let (mut gradient, mut hessian) = (
                &u * precision,
                DMatrix::identity(GROUPS, GROUPS) * precision,
            );
            for (at, (feature, count)) in features.iter().zip(&counts).enumerate() {
                let group = at / COUNTS;
                let rate = f64::exp(p[0] + p[1] * feature + u[group]);
                gradient[group] += rate - count;
                hessian[(group, group)] += rate;
            }
            let factor = hessian.cholesky().unwrap();
            let step = factor.solve(&gradient);
            if step.amax() < 1e-12 {
                return joint(p, u.as_slice(), &features, &counts) + 0.5 * factor.ln_determinant();
            }
            u -= step;
        }
    };
    let recorded = |p: &[Var]| {
        let joint = |u: &[Var]| joint(p, u, &features, &counts);
        let mode = root(|u| gradient_of(joint, u), &[Var::constant(0.0); GROUPS]);
        joint(&mode) + 0.5 * hessian_of(joint, &mode).ln_determinant()
    };
    race(row, &[0.9, 0.4, -0.5], plain, Function::new(recorded));
}

//! Ties that are no shortcut. The oracle is the path as it is written, in bare dual numbers.

use std::sync::atomic::{AtomicUsize, Ordering};

use dual::{Dual, Function, Planning, Real, forward, select};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Outcome, assert_close};

const LIMITERS: usize = 7;

fn limited<T: Real>(limiter: usize, a: T, b: T) -> T {
    let (k, zero) = (T::constant, T::zero());
    match limiter {
        0 if a * b <= zero => zero,
        0 if a.abs() < b.abs() => a,
        0 => b,
        1 if a * b > zero => k(2.0) * a * b / (a + b),
        1 => zero,
        2 => select(
            (a * b).above(zero),
            select(a.abs().below(b.abs()), a, b),
            zero,
        ),
        3 if a > zero && b > zero => a.min(b),
        3 if a < zero && b < zero => a.max(b),
        3 => zero,
        4 => a.min(b).max(zero) + a.max(b).min(zero),
        5 if a + b > zero => a,
        5 => b,
        _ if a.abs() > b.abs() => b,
        _ => a,
    }
}

fn advected<T: Real>(limiter: usize, steps: usize, x: &[T]) -> T {
    let (k, n, mut q) = (T::constant, x.len(), x.to_vec());
    for _ in 0..steps {
        let slope = |i: usize| limited(limiter, q[i] - q[(i + n - 1) % n], q[(i + 1) % n] - q[i]);
        let flux: Vec<T> = (0..n)
            .map(|i| k(0.4) * (q[i] + k(0.3) * slope(i)))
            .collect();
        (0..n).for_each(|i| q[i] -= flux[i] - flux[(i + n - 1) % n]);
    }
    let misfit = |(i, &q): (usize, &T)| (q - k((0.3 * i as f64).sin())).powi(2);
    q.iter().enumerate().map(misfit).sum()
}

fn as_written(f: impl Fn(&[Dual]) -> Dual, x: &[f64]) -> Vec<f64> {
    let variables =
        |axis: usize| (0..x.len()).map(move |at| Dual::new(x[at], f64::from(at == axis)));
    (0..x.len())
        .map(|axis| f(&variables(axis).collect::<Vec<_>>()).tangent())
        .collect()
}

fn pulse(n: usize, background: f64, centre: f64, sharpness: f64) -> Vec<f64> {
    let height = |i: usize| (-((i as f64 / n as f64 - centre) * sharpness).powi(2)).exp();
    (0..n).map(|i| background + height(i)).collect()
}

#[test]
fn a_limiter_on_a_background_never_runs_the_closure_elsewhere() -> Outcome {
    for (limiter, (n, sharpness)) in [0, 1, 2, 4, 5, 6]
        .into_iter()
        .flat_map(|it| [(it, (16, 9.0)), (it, (200, 30.0))])
    {
        let x = pulse(n, 1.0, 0.41, sharpness);
        let mut f = Function::new(|x| advected(limiter, 2, x));
        assert_close(
            &f.gradient(&x)?,
            &as_written(|x| advected(limiter, 2, x), &x),
            1e-9,
        );
        assert_eq!((limiter, n, f.recordings()), (limiter, n, 1));
    }
    Ok(())
}

#[test]
fn limiters_keep_their_slopes_on_any_background() -> Outcome {
    let mut faults = Vec::new();
    for seed in 0..600_usize {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed as u64);
        let (limiter, steps) = (rng.random_range(0..LIMITERS), rng.random_range(1..4));
        let background = [0.0, 1.0, 300.0, 101_325.0][rng.random_range(0..4)];
        let offset = [0.0, 1e3, 1e9][rng.random_range(0..3)];
        let x = pulse(
            rng.random_range(8..40),
            background,
            rng.random(),
            rng.random_range(3.0..30.0),
        );
        let expected = as_written(|x| advected(limiter, steps, x), &x);
        let planning = [Planning::Never, Planning::Eager][seed % 2];
        let mut f = Function::new(|x| offset + advected(limiter, steps, x)).with_planning(planning);
        let by_duals = forward::gradient(|x| offset + advected(limiter, steps, x), &x);
        for (mode, found) in [f.gradient(&x)?, by_duals].into_iter().enumerate() {
            let is_near =
                |(a, b): &(&f64, &f64)| crate::is_near(**a, **b, 1e-9 + 1e-12 * background);
            let wrong = found
                .iter()
                .zip(&expected)
                .filter(|it| !is_near(it))
                .collect::<Vec<_>>();
            if !wrong.is_empty() {
                faults.push(format!(
                    "seed {seed}, mode {mode}, limiter {limiter} on {background}: {wrong:?}"
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn a_dead_zone_is_flat_in_any_units() -> Outcome {
    fn dead<T: Real>(x: T, unit: f64, width: T) -> T {
        let x = x / T::constant(unit);
        T::constant(1e3) + if x.abs() < width { T::zero() } else { x }
    }
    for unit in [1.0, 2.0_f64.powi(60), 2.0_f64.powi(-60)] {
        let mut fixed = Function::new(|x| dead(x[0], unit, 0.01.into()));
        assert_eq!(fixed.gradient(&[0.0])?, [0.0]);
        assert_eq!(
            forward::derivative(|x| dead(x, unit, 0.01.into()), 0.0),
            0.0
        );
        let mut moving = Function::new(|x| dead(x[0], unit, x[1]));
        assert_eq!(moving.gradient(&[0.0, 1e-4])?, [0.0; 2]);
        assert_eq!(
            forward::gradient(|x| dead(x[0], unit, x[1]), &[0.0, 1e-4]),
            [0.0; 2]
        );
    }
    Ok(())
}

#[test]
fn true_kinks_keep_their_second_derivatives() -> Outcome {
    let mut lasso =
        Function::new(|x| (x[0] + x[1] - 1.0).powi(2) + x[0].abs() + x[1].relu().powi(2));
    assert_eq!(lasso.hessian(&[0.0, 0.0])?, [2.0, 2.0, 2.0, 2.5]);
    let mut product = Function::new(|x| x[0].abs() * x[1].abs());
    assert_eq!(product.hessian(&[0.0, 0.0])?, [0.0; 4]);
    assert_eq!(lasso.limits_taken() + product.limits_taken(), 0);
    Ok(())
}

#[test]
fn a_crowd_of_harmless_ties_is_examined_once() -> Outcome {
    let runs = AtomicUsize::new(0);
    let mut f = Function::new(|x| {
        runs.fetch_add(1, Ordering::Relaxed);
        advected(0, 2, x)
    })
    .assume_pure();
    let mut runs_at = |centre: f64| -> Result<usize, dual::Error> {
        let x: Vec<f64> = pulse(200, 0.0, centre, 30.0)
            .iter()
            .map(|q| (q - 0.01).max(0.0))
            .collect();
        assert_close(
            &f.gradient(&x)?,
            &as_written(|x| advected(0, 2, x), &x),
            1e-9,
        );
        Ok(runs.swap(0, Ordering::Relaxed))
    };
    runs_at(0.3)?;
    for step in 1..10 {
        assert_eq!(runs_at(0.3 + 0.031 * f64::from(step))?, 1);
    }
    Ok(())
}

//! Gradients through differential equations. simulations.py takes the same with diffrax, CVODES and SciPy.

#[path = "../../../../examples/common/conduction.rs"]
mod conduction;
mod plain;

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use curvet::prelude::*;
use serde_json::{Value, json};

use crate::{HEAP, seconds_a_call};

const ROUNDS: usize = 5;

fn robertson<T: Real>(k: &[T], [a, b, c]: [T; 3]) -> [T; 3] {
    let (made, paired, undone) = (k[0] * a, k[1] * b * b, k[2] * b * c);
    [undone - made, made - paired - undone, paired]
}

fn predators<T: Real>(k: &[T], [prey, hunters]: [T; 2]) -> [T; 2] {
    [
        prey * (k[0] - k[1] * hunters),
        hunters * (k[3] * prey - k[2]),
    ]
}

/// The best seconds of each call, which take turns.
fn by_turns<const N: usize>(mut call: impl FnMut(usize, usize)) -> [f64; N] {
    (0..ROUNDS).fold([f64::MAX; N], |best, _| {
        std::array::from_fn(|which| best[which].min(seconds_a_call(|turn| call(which, turn))))
    })
}

/// The loss is the sum of the squared logarithms of the states, and each constant is `k` times e^x.
fn equation<const N: usize>(
    (k, start, times): (&[f64], [f64; N], &[f64]),
    rates: fn(&[Var], [Var; N]) -> [Var; N],
    by_hand: impl Fn(&[f64]) -> Vec<[f64; N]>,
) -> Value {
    let mut f = Function::new(|x| {
        let k = Vec::from_iter(k.iter().zip(x).map(|(k, x)| k * x.exp()));
        let rates = |_: Var, y: &[Var]| rates(&k, y.try_into().unwrap()).to_vec();
        Ode::default()
            .solve(rates, &start, times)
            .slice(1.., ..)
            .ln()
            .squared_norm()
    });
    let plain = |x: &[f64]| {
        let k = Vec::from_iter(k.iter().zip(x).map(|(k, x)| k * x.exp()));
        by_hand(&k)
            .iter()
            .flatten()
            .map(|it| it.ln().powi(2))
            .sum::<f64>()
    };
    let (origin, began) = (vec![0.0; k.len()], Instant::now());
    let gradient = f.gradient(&origin).unwrap();
    let first = began.elapsed().as_secs_f64();
    assert!((f.value(&origin).unwrap() / plain(&origin) - 1.0).abs() < 1e-6);
    let seconds: [f64; 3] = by_turns(|which, turn| {
        let x = vec![0.01 * (turn as f64).sin(); k.len()];
        match which {
            0 => _ = black_box(plain(&x)),
            1 => _ = f.value(&x).unwrap(),
            _ => _ = f.gradient(&x).unwrap(),
        }
    });
    assert_eq!(f.recordings(), 1);
    json!({"k": k, "start": start[..], "times": times, "gradient": gradient, "first": first, "seconds": seconds})
}

/// The loss is the sum of the squared temperatures, and each conductivity is e^x.
fn poisson(side: usize) -> Value {
    let (cells, before) = (side * side, HEAP.current_usage());
    HEAP.reset_peak_usage();
    let heat = vec![1.0 / cells as f64; cells];
    let mut f = Function::new(|x| {
        squared_norm(&conduction::temperatures(
            side,
            &Array::row(x).exp().to_vec(),
            &heat,
        ))
    });
    let mut x = Vec::from_iter((0..cells).map(|cell| (cell as f64).sin()));
    let began = Instant::now();
    let gradient = f.gradient(&x).unwrap();
    let first = began.elapsed().as_secs_f64();
    let mut call = |which: usize, _| {
        x[0] += 1e-6;
        match which {
            0 => _ = f.value(&x).unwrap(),
            _ => _ = f.gradient(&x).unwrap(),
        }
    };
    (0..80).for_each(|turn| call(1, turn));
    let seconds: [f64; 2] = by_turns(call);
    let peak = HEAP.peak_usage() - before;
    json!({"side": side, "gradient": gradient, "first": first, "seconds": seconds, "peak": peak})
}

pub fn save_all(folder: &Path) -> std::io::Result<()> {
    let (start, times) = ([1.0, 0.0, 0.0], [0.0, 0.4, 4.0, 40.0, 4e2, 4e3, 4e4]);
    let stiff = equation((&[0.04, 3e7, 1e4], start, &times), robertson, |k| {
        let jacobian = |[_, b, c]: [f64; 3]| {
            let (paired, by_b, by_c) = (2.0 * k[1] * b, k[2] * c, k[2] * b);
            [
                [-k[0], by_b, by_c],
                [k[0], -paired - by_b, -by_c],
                [0.0, paired, 0.0],
            ]
        };
        plain::solve(|y| robertson(k, y), jacobian, start, &times)
    });
    let (start, times) = ([8.0, 1.5], Vec::from_iter((0..=15).map(f64::from)));
    let easy = equation((&[1.1, 0.4, 0.9, 0.25], start, &times), predators, |k| {
        let jacobian = |[prey, hunters]: [f64; 2]| {
            [
                [k[0] - k[1] * hunters, -k[1] * prey],
                [k[3] * hunters, k[3] * prey - k[2]],
            ]
        };
        plain::solve(|y| predators(k, y), jacobian, start, &times)
    });
    let rows =
        json!({"robertson": stiff, "predators": easy, "poisson": [poisson(64), poisson(256)]});
    std::fs::write(folder.join("simulations.json"), rows.to_string())
}

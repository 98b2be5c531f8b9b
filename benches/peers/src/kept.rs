//! Solvers that are kept, against the same set up afresh. kept.py runs IPOPT on the same controller.

#[path = "../../../examples/common/steering.rs"]
mod steering;

use std::path::Path;
use std::time::Instant;

use curvet::prelude::*;
use serde_json::{Value, json};

use crate::solvers::{generator, normal};

const HORIZON: usize = 33;
const SOLVES: u32 = 100;
/// Each time is that of the best of so many rounds.
const ROUNDS: u32 = 3;

fn timed<R>(seconds: &mut f64, work: impl FnOnce() -> R) -> R {
    let began = Instant::now();
    let result = work();
    *seconds += began.elapsed().as_secs_f64() / f64::from(SOLVES);
    result
}

/// Both start from the rest of the last plan, and take turns.
fn control(kept: &mut Constrained, now: &Data) -> Value {
    let mut state = steering::START;
    now.set(&state);
    let first = steering::coasting(HORIZON, state);
    let mut last = kept.minimize(&first).unwrap();
    let mut solves = vec![json!({"state": state, "start": first, "value": last.value()})];
    let (mut seconds, mut steps) = ([0.0; 2], [0.0; 2]);
    for _ in 0..SOLVES {
        let start;
        (state, start) = steering::follow(last.x(), state);
        now.set(&state);
        last = timed(&mut seconds[0], || {
            kept.warm_start(&last).minimize(&start).unwrap()
        });
        let fresh = timed(&mut seconds[1], || {
            steering::plan(HORIZON, now).minimize(&start).unwrap()
        });
        for (steps, solution) in steps.iter_mut().zip([&last, &fresh]) {
            assert!(solution.converged(), "{solution}");
            *steps += solution.iterations() as f64 / f64::from(SOLVES);
        }
        solves.push(json!({"state": state, "start": start, "value": last.value()}));
    }
    json!({"seconds": seconds, "steps": steps, "solves": solves})
}

/// A peak on a floor, from 50 new samples each time.
fn peaks() -> Vec<[f64; 2]> {
    fn peak<T: Real>(b: &[T], t: u8) -> T {
        b[0] * (-((b[1] - f64::from(t)) / b[2]).powi(2)).exp() + b[3]
    }
    let (seen, mut generator, start) = (Data::default(), generator(0), [1.0, 22.0, 8.0, 0.0]);
    let residuals = |b: &[Var]| {
        seen.get()
            .iter()
            .zip(0..)
            .map(|(y, t)| peak(b, t) - y)
            .collect()
    };
    let (mut kept, mut rounds) = (
        Fitter::default().prepare(residuals),
        vec![[0.0; 2]; ROUNDS as usize],
    );
    for turn in 0..ROUNDS * SOLVES {
        let seconds = &mut rounds[(turn / SOLVES) as usize];
        let sample = |t| peak(&[2.0, 25.0, 5.0, 0.5], t) + 0.05 * normal(&mut generator);
        let samples: Vec<f64> = (0..50).map(sample).collect();
        seen.set(&samples);
        let again = timed(&mut seconds[0], || kept.fit(&start).unwrap());
        // With no `Data`, as a single fit would be written.
        let plain = |b: &[Var]| {
            samples
                .iter()
                .zip(0..)
                .map(|(y, t)| peak(b, t) - y)
                .collect()
        };
        let fresh = timed(&mut seconds[1], || fit(plain, &start).unwrap());
        assert!((again.sum_of_squares() / fresh.sum_of_squares() - 1.0).abs() < 1e-9);
    }
    rounds
}

pub fn save_all(folder: &Path) -> std::io::Result<()> {
    let now = Data::default();
    let mut kept = steering::plan(HORIZON, &now);
    let rounds: Vec<Value> = (0..ROUNDS).map(|_| control(&mut kept, &now)).collect();
    let rows = json!({"control": rounds, "peaks": peaks()});
    std::fs::write(folder.join("kept.json"), rows.to_string())
}

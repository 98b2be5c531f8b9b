//! Large fits and constrained problems, from closure to solution. solvers.py runs the peers on the same.
#![allow(dead_code, reason = "the examples and tests use more of the problems")]

#[path = "../../../examples/common/bundle.rs"]
mod bundle;
#[path = "../../../examples/common/poses.rs"]
mod poses;
#[path = "../../../tests/suite/published/registers.rs"]
mod registers;
#[path = "../../../examples/common/swing.rs"]
mod swing;

use std::path::Path;
use std::time::Instant;

use curvet::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::HEAP;

pub fn generator(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(!seed)
}

pub fn normal(generator: &mut Xoshiro256PlusPlus) -> f64 {
    generator.sample(rand_distr::StandardNormal)
}

/// The best of three whole runs, each of which gives its value and its steps.
fn measured(name: &str, problem: Value, run: impl Fn() -> (f64, u64)) -> Value {
    HEAP.reset_peak_usage();
    let (held, mut seconds, mut outcome) = (HEAP.current_usage_as_mb(), f64::MAX, (0.0, 0));
    for _ in 0..3 {
        let began = Instant::now();
        outcome = run();
        seconds = seconds.min(began.elapsed().as_secs_f64());
    }
    let memory = HEAP.peak_usage_as_mb() - held;
    json!({"name": name, "problem": problem, "seconds": seconds, "value": outcome.0, "steps": outcome.1, "memory": memory})
}

fn least_squares(
    residuals: impl Fn(&[Var]) -> Vec<Var> + Send + Sync,
    start: &[f64],
) -> (f64, u64) {
    let mut f = Function::least_squares(residuals);
    let solution = minimize(
        &mut f.gauss_newton().unwrap(),
        start,
        LevenbergMarquardt::default(),
    )
    .unwrap();
    assert!(solution.converged(), "{solution}");
    (solution.value(), solution.iterations())
}

fn constrained(mut problem: Constrained, start: &[f64]) -> (f64, u64) {
    let solution = problem.minimize(start).unwrap();
    assert!(solution.converged(), "{solution}");
    (solution.value(), solution.iterations())
}

pub fn save_all(folder: &Path) -> std::io::Result<()> {
    let mut rows = Vec::new();
    for count in [2000, 20_000] {
        let graph = poses::Graph::new(count, 0);
        let (start, edges) = (graph.odometry(), graph.edges.iter());
        let edges: Vec<_> = edges.map(|it| (it.from, it.to, it.seen)).collect();
        let problem =
            json!({"kind": "poses", "start": start, "edges": edges, "noise": poses::NOISE});
        let run = || least_squares(|x| graph.residuals(x), &start);
        rows.push(measured(
            &format!("pose graph, {count} poses"),
            problem,
            run,
        ));
    }

    let bundle = bundle::Bundle::new(50, 8000, 0);
    let problem = json!({"kind": "bundle", "start": bundle.start, "cameras": bundle.cameras, "sightings": bundle.sightings});
    let run = || least_squares(|x| bundle.residuals(x), &bundle.start);
    rows.push(measured("bundle adjustment", problem, run));

    let (intervals, force) = (400, 9.0);
    let problem = json!({"kind": "swing", "intervals": intervals, "force": force});
    rows.push(measured("cart-pole", problem, || {
        let (problem, start) = swing::swing_up(intervals, force);
        constrained(problem, &start)
    }));

    if let Some(data) = std::env::var_os("CURVET_TEST_DATA") {
        let path = Path::new(&data).join("constrained.jsonl");
        let problems = registers::Problem::all(&std::fs::read(&path)?)?;
        for it in problems.iter().filter(|it| it.start.len() > 50) {
            let problem = json!({"kind": "registers", "path": path, "name": it.name});
            rows.push(measured(&it.name, problem, || {
                constrained(it.constrained(), &it.start)
            }));
        }
    }
    std::fs::write(folder.join("solvers.json"), Value::from(rows).to_string())
}

//! Whole models: long loops, linear algebra, nested derivatives and sparse matrices, each against
//! the same model in plain floats.

pub mod field;
mod loops;
mod sparse;
mod statistics;

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use crate::HEAP;

type Model = fn(&Row);

pub const ROWS: &[(&str, Model)] = &[
    ("runge-kutta", loops::runge_kutta),
    ("filter", loops::filter),
    ("rows", loops::rows),
    ("plain-rows", loops::plain_rows),
    ("plain-steps", loops::plain_steps),
    ("gaussian-process", statistics::gaussian_process),
    ("laplace", statistics::laplace),
    ("sparse-jacobian", sparse::bundle_adjustment),
    ("sparse-hessian", sparse::rosenbrock),
];

/// Prints the rows whose names hold one of the `filters`, or all. The inputs and results that
/// models.py and field.py check go into `folder`.
pub fn print_all(rows: &[(&str, Model)], folder: &Path, filters: &[String]) {
    println!(
        "\n| model | plain value, ms | derivative, ms | in plain values | first call, ms | early calls, in plain values | peak MiB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (name, run) in rows {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            HEAP.reset_peak_usage();
            run(&Row { name, folder });
        }
    }
}

pub struct Row<'a> {
    name: &'a str,
    folder: &'a Path,
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// To three digits.
fn milliseconds(seconds: f64) -> String {
    let decimals = (2.0 - (1e3 * seconds).log10().floor()).max(0.0) as usize;
    format!("{:.decimals$}", 1e3 * seconds)
}

impl Row<'_> {
    /// Times the two by turns, after `warm_up` calls. Calls alternate between x and a point nearby.
    /// The memory is the whole heap's, with the model's own data.
    fn race<A, B>(
        &self,
        x: &[f64],
        warm_up: usize,
        plain: impl Fn(&[f64]) -> A,
        mut derivative: impl FnMut(&[f64]) -> B,
    ) {
        let points = [x.to_vec(), x.iter().map(|x| x * 1.0001).collect()];
        let mut call = |turn: usize| seconds(|| drop(black_box(derivative(&points[turn % 2]))));
        let first = call(0);
        let early = (first + (1..=warm_up).map(&mut call).sum::<f64>()) / (1 + warm_up) as f64;
        let peak = HEAP.peak_usage_as_mb();
        let (mut value, mut steady, began) = (f64::MAX, f64::MAX, Instant::now());
        for turn in (1..).take_while(|&turn| turn <= 4 || began.elapsed().as_secs() < 2) {
            steady = steady.min(call(warm_up + turn));
            for _ in 0..2 {
                value = value.min(seconds(|| drop(black_box(plain(black_box(x))))));
            }
        }
        let [plain, derivative, first] = [value, steady, first].map(milliseconds);
        println!(
            "| {} | {plain} | {derivative} | {:.1} | {first} | {:.1} over {} | {peak:.0} |",
            self.name,
            steady / value,
            early / value,
            1 + warm_up
        );
        self.save("plain", &[value]);
    }

    fn save(&self, part: &str, entries: &[f64]) {
        let bytes: Vec<u8> = entries.iter().flat_map(|it| it.to_ne_bytes()).collect();
        let path = self.folder.join(format!("{}.{part}", self.name));
        std::fs::write(path, bytes).expect("the folder can be written to");
    }
}

/// Checks the slope along a direction against a central difference of the plain function.
fn assert_slope(plain: impl Fn(&[f64]) -> f64, x: &[f64], v: &[f64], slope: f64, step: f64) {
    let at = |step: f64| {
        plain(
            &x.iter()
                .zip(v)
                .map(|(x, v)| x + step * v)
                .collect::<Vec<_>>(),
        )
    };
    let difference = (at(step) - at(-step)) / (2.0 * step);
    assert!(
        (slope - difference).abs() <= 1e-4 * difference.abs(),
        "{slope} is not {difference}"
    );
}

//! Factorizations with uneven factors from a small start, and full-batch fits of fast oscillations.

use rand::RngExt;

use crate::custom::{Definition, layer, squared_error, table, two_hidden_layers};
use crate::structured::normals;
use crate::tasks::{Instance, Task};
use common::{Generator, Outcome, generator, normal};

pub const TASKS: [Task; 8] = [
    Task {
        name: "uneven factors, short",
        steps: 1500,
        instance: |seed| entries(seed, [1.0, 0.4, 1e-3, 1e-3]),
    },
    Task {
        name: "uneven factors",
        steps: 4000,
        instance: |seed| entries(seed, [10.0, 0.2, 1e-3, 0.02]),
    },
    Task {
        name: "uneven factors, noisier",
        steps: 4000,
        instance: |seed| entries(seed, [3.0, 0.2, 1e-2, 0.1]),
    },
    Task {
        name: "large factors",
        steps: 3000,
        instance: |seed| entries(seed, [100.0, 0.3, 1e-2, 0.1]),
    },
    Task {
        name: "low-rank map",
        steps: 3000,
        instance: low_rank_map,
    },
    Task {
        name: "fast sine, full batch",
        steps: 3000,
        instance: |seed| wave(seed, |x| (20.0 * x).sin(), two_layers()),
    },
    Task {
        name: "two tones, full batch",
        steps: 3000,
        instance: |seed| {
            wave(
                seed,
                |x| (4.0 * x).sin() + 0.5 * (28.0 * x).sin(),
                two_layers(),
            )
        },
    },
    Task {
        name: "sine, one layer",
        steps: 4000,
        instance: |seed| wave(seed, |x| (12.0 * x).sin(), one_layer()),
    },
];

/// Entries of a 40 x 30 matrix of rank 5, whose parts fall from the size `largest` by `ratio` each.
fn entries(seed: u64, [largest, ratio, noise, start]: [f64; 4]) -> Outcome<Box<dyn Instance>> {
    let factors = normals(5 * 70, &mut generator(!seed));
    let row = move |index: usize, noise: f64| -> Vec<f64> {
        let (row, column) = (index / 30, 40 + index % 30);
        let term = |it: usize| {
            largest * ratio.powi(it as i32) * factors[5 * row + it] * factors[5 * column + it]
        };
        let marks = (0..70).map(|it| f64::from(it == row || it == column));
        marks
            .chain([(0..5).map(term).sum::<f64>() + noise])
            .collect()
    };
    let definition = Definition {
        shapes: &[(40, 5), (30, 5)],
        width: 71,
        model: |w, rows| {
            (rows.slice(.., ..40).matmul(w[0]) * rows.slice(.., 40..70).matmul(w[1])).row_sums()
        },
        cost: squared_error,
    };
    let held_out = (0..1200).flat_map(|index| row(index, 0.0)).collect();
    let batch = move |it: &mut Generator| {
        table(32, it, |it| {
            row(it.random_range(0..1200), noise * normal(it))
        })
    };
    definition.scaled_instance(start, seed, batch, (held_out, squared_error))
}

/// Two linear layers learn a map of rank 4, whose singular values fall by a factor of 4 each.
fn low_rank_map(seed: u64) -> Outcome<Box<dyn Instance>> {
    let factors = normals(4 * 32, &mut generator(!seed));
    let row = move |noise: f64, generator: &mut Generator| {
        let mut row = normals(20, generator);
        let code = [0, 1, 2, 3].map(|it| {
            0.25_f64.powi(it as i32)
                * (0..20)
                    .map(|at| row[at] * factors[4 * at + it])
                    .sum::<f64>()
        });
        row.extend((20..32).map(|at| {
            noise * normal(generator)
                + (0..4)
                    .map(|it| code[it] * factors[4 * at + it])
                    .sum::<f64>()
        }));
        row
    };
    let definition = Definition {
        shapes: &[(20, 4), (4, 12)],
        width: 32,
        model: |w, rows| rows.slice(.., ..20).matmul(w[0]).matmul(w[1]),
        cost: squared_error,
    };
    let held_out = table(1000, &mut generator(seed + 99), |it| row(0.0, it));
    definition.scaled_instance(
        0.01,
        seed,
        move |it| table(16, it, |it| row(3e-3, it)),
        (held_out, squared_error),
    )
}

fn two_layers() -> Definition {
    Definition {
        shapes: &[(2, 32), (33, 32), (33, 1)],
        width: 2,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..1)),
        cost: squared_error,
    }
}

fn one_layer() -> Definition {
    Definition {
        shapes: &[(2, 48), (49, 1)],
        width: 2,
        model: |w, rows| layer(layer(rows.slice(.., ..1), w[0]).tanh(), w[1]),
        cost: squared_error,
    }
}

/// A curve from -1 to 1, seen at 128 points and scored between them.
fn wave(seed: u64, curve: fn(f64) -> f64, definition: Definition) -> Outcome<Box<dyn Instance>> {
    let points = |count: usize, offset: f64| -> Vec<f64> {
        let places = (0..count).map(|index| (index as f64 + offset) / 63.5 - 1.0);
        places.flat_map(|it| [it, curve(it)]).collect()
    };
    let seen = points(128, 0.0);
    definition.instance(
        seed,
        move |_| seen.clone(),
        (points(127, 0.5), squared_error),
    )
}

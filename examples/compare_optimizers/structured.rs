//! Six models with a structure of their own, on which changes to AutoSoap are watched.

use curvet::prelude::*;
use rand::RngExt;

use crate::custom::{Cost, Definition, layer, squared_error, table, two_hidden_layers};
use crate::tasks::{Instance, Task};
use common::{Generator, Outcome, generator, normal};

pub const TASKS: [Task; 6] = [
    Task {
        name: "convolution",
        steps: 3000,
        instance: convolution,
    },
    Task {
        name: "gated filter",
        steps: 3000,
        instance: gated_filter,
    },
    Task {
        name: "residual blocks",
        steps: 3000,
        instance: residual_blocks,
    },
    Task {
        name: "counts",
        steps: 4000,
        instance: counts,
    },
    Task {
        name: "flow",
        steps: 3000,
        instance: flow,
    },
    Task {
        name: "experts",
        steps: 4000,
        instance: experts,
    },
];

/// A row ends in its target, which has this much noise in the batches of 32, and none when it is scored.
pub fn regression(
    definition: Definition,
    seed: u64,
    noise: f64,
    row: fn(&mut Generator) -> Vec<f64>,
) -> Outcome<Box<dyn Instance>> {
    let noisy = move |generator: &mut Generator| {
        let mut row = row(generator);
        let last = row.len() - 1;
        row[last] += noise * normal(generator);
        row
    };
    let held_out = table(2000, &mut generator(!seed), row);
    definition.instance(
        seed,
        move |it| table(32, it, noisy),
        (held_out, squared_error),
    )
}

pub fn normals(count: usize, generator: &mut Generator) -> Vec<f64> {
    (0..count).map(|_| normal(generator)).collect()
}

pub fn with_target(mut row: Vec<f64>, target: fn(&[f64]) -> f64) -> Vec<f64> {
    row.push(target(&row));
    row
}

/// Twelve ReLU filters of width 3 slide over a signal, and must measure how rough it is.
fn convolution(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(4, 12), (13, 1)],
        width: 13,
        model: |w, rows| {
            let at = |place: usize| layer(rows.slice(.., place..place + 3), w[0]).relu();
            layer(
                (1..10).fold(at(0), |sum, place| sum + at(place)) / 10.0,
                w[1],
            )
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.1, |generator| {
        with_target(normals(12, generator), |signal| {
            let roughness =
                |it: &[f64]| (it[0] - 2.0 * it[1] + it[2]).abs() + (it[2] - it[0]).tanh();
            signal.windows(3).map(roughness).sum::<f64>() / 10.0
        })
    })
}

/// A gated unit follows a level that rises quickly and falls slowly, over eight steps.
fn gated_filter(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(2, 10), (10, 10), (10, 10), (1, 10), (11, 1)],
        width: 9,
        model: |w, rows| {
            let input = |time: usize| rows.slice(.., time..=time);
            let last = (1..8).fold(layer(input(0), w[0]).tanh(), |state, time| {
                let gate = (input(time).matmul(w[3]) + state.matmul(w[2])).sigmoid();
                state + gate * ((layer(input(time), w[0]) + state.matmul(w[1])).tanh() - state)
            });
            layer(last, w[4])
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.05, |generator| {
        with_target(normals(8, generator), |signal| {
            signal.iter().fold(0.0, |level, &it| {
                level + (it - level) * if it > level { 0.7 } else { 0.1 }
            })
        })
    })
}

/// Three ReLU blocks, each normalised and added to its input.
fn residual_blocks(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[
            (6, 16),
            (17, 16),
            (17, 16),
            (17, 16),
            (17, 16),
            (17, 16),
            (17, 16),
            (17, 1),
        ],
        width: 6,
        model: |w, rows| {
            let last = w[1..7]
                .chunks(2)
                .fold(layer(rows.slice(.., ..5), w[0]), |stream, block| {
                    let normalised = stream / ((stream * stream).row_sums() / 16.0 + 1e-6).sqrt();
                    stream + layer(layer(normalised, block[0]).relu(), block[1])
                });
            layer(last, w[7])
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.1, |generator| {
        with_target(normals(5, generator), |x| {
            (x[0] * x[1]).tanh() + 0.5 * x[2].hypot(x[3]) * x[4].cos()
        })
    })
}

/// The log rate of Poisson counts, from inputs of very different sizes.
fn counts(seed: u64) -> Outcome<Box<dyn Instance>> {
    // The inputs, a count, and the true log rate.
    let row = |generator: &mut Generator| {
        let x = normals(3, generator);
        let log_rate = 1.0 + x[0].sin() + 0.8 * (x[1] * x[2]).tanh();
        let count =
            generator.sample(rand_distr::Poisson::new(log_rate.exp()).expect("it is positive"));
        vec![0.1 * x[0], x[1], 3.0 * x[2] + 2.0, count, log_rate]
    };
    let definition = Definition {
        shapes: &[(4, 16), (17, 16), (17, 1)],
        width: 5,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..3)),
        cost: |outputs, rows| (outputs.exp() - rows.slice(.., 3..4) * outputs).mean(),
    };
    let divergence: Cost = |outputs, rows| {
        let truth = rows.slice(.., 4..);
        (outputs.exp() - truth.exp() * (outputs - truth + 1.0)).mean()
    };
    let held_out = table(4000, &mut generator(!seed), row);
    definition.instance(seed, move |it| table(32, it, row), (held_out, divergence))
}

/// A network is the right side of an equation of motion, seen only through the place after six steps.
fn flow(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(3, 24), (25, 2)],
        width: 3,
        model: |w, rows| {
            let step = |state: Array, _| state + 0.25 * layer(layer(state, w[0]).tanh(), w[1]);
            (0..6).fold(rows.slice(.., ..2), step).slice(.., ..1)
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.02, |generator| {
        let start = (0..2).map(|_| generator.random_range(-2.0..2.0)).collect();
        with_target(start, |start| {
            let step = |[angle, speed]: [f64; 2], _| {
                [
                    angle + 0.25 * speed,
                    speed - 0.25 * (2.0 * angle.sin() + 0.2 * speed),
                ]
            };
            (0..6).fold([start[0], start[1]], step)[0]
        })
    })
}

/// A softmax gate blends eight linear experts.
fn experts(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(7, 8), (7, 8)],
        width: 7,
        model: |w, rows| {
            let inputs = rows.slice(.., ..6);
            (layer(inputs, w[0]).softmax() * layer(inputs, w[1])).row_sums()
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.1, |generator| {
        with_target(normals(6, generator), |x| {
            let odds = [3.0 * x[0], 3.0 * x[1], x[2] - x[0], 0.0].map(f64::exp);
            let answers = [x[3] + 1.0, x[4] - x[3], 2.0 * x[5], x[2] - 1.0];
            odds.iter()
                .zip(answers)
                .map(|(odds, it)| odds * it)
                .sum::<f64>()
                / odds.iter().sum::<f64>()
        })
    })
}

//! Six tasks that played no part in choosing any optimizer's rules or constants.

use curvet::prelude::*;
use rand::RngExt;

use crate::custom::{Cost, Definition, layer, squared_error, table, two_hidden_layers};
use crate::structured::{normals, regression, with_target};
use crate::tasks::{Instance, Task};
use common::{Generator, Outcome, generator, normal};

pub const TASKS: [Task; 6] = [
    Task {
        name: "autoencoder",
        steps: 3000,
        instance: autoencoder,
    },
    Task {
        name: "three-way tensor",
        steps: 4000,
        instance: tensor,
    },
    Task {
        name: "set pooling",
        steps: 3000,
        instance: set_pooling,
    },
    Task {
        name: "soft labels",
        steps: 3000,
        instance: soft_labels,
    },
    Task {
        name: "ripples, full batch",
        steps: 3000,
        instance: ripples,
    },
    Task {
        name: "gated units",
        steps: 3000,
        instance: gated_units,
    },
];

/// Points of a bent sheet in six dimensions pass through a code of two numbers.
fn autoencoder(seed: u64) -> Outcome<Box<dyn Instance>> {
    let row = |generator: &mut Generator| {
        let [a, b]: [f64; 2] = [(); 2].map(|()| generator.random_range(-1.0..1.0));
        vec![
            a + 0.3 * b,
            (2.0 * b).sin(),
            a * b,
            a * a - b,
            (a - b).tanh(),
            0.5 * (2.0 * a).cos(),
        ]
    };
    let definition = Definition {
        shapes: &[(7, 16), (17, 2), (3, 24), (25, 6)],
        width: 6,
        model: |w, rows| {
            layer(
                layer(layer(layer(rows, w[0]).tanh(), w[1]), w[2]).tanh(),
                w[3],
            )
        },
        cost: squared_error,
    };
    let held_out = table(2000, &mut generator(!seed), row);
    definition.instance(
        seed,
        move |it| table(32, it, row),
        (held_out, squared_error),
    )
}

/// Noisy entries of a 12 x 12 x 12 table of rank 3, fitted with rank 5 from a start of a third the usual size.
fn tensor(seed: u64) -> Outcome<Box<dyn Instance>> {
    let factors = normals(3 * 36, &mut generator(!seed));
    let row = move |index: usize, noise: f64| -> Vec<f64> {
        let places = [index / 144, 12 + index / 12 % 12, 24 + index % 12];
        let term = |it: usize| {
            places
                .iter()
                .map(|place| factors[3 * place + it])
                .product::<f64>()
                / (1.0 + it as f64)
        };
        let marks = (0..36).map(|it| f64::from(places.contains(&it)));
        marks
            .chain([(0..3).map(term).sum::<f64>() + noise])
            .collect()
    };
    let definition = Definition {
        shapes: &[(12, 5), (12, 5), (12, 5)],
        width: 37,
        model: |w, rows| {
            let factor = |way: usize| rows.slice(.., 12 * way..12 * way + 12).matmul(w[way]);
            (factor(0) * factor(1) * factor(2)).row_sums()
        },
        cost: squared_error,
    };
    let held_out = (0..1728).flat_map(|index| row(index, 0.0)).collect();
    let batch = move |it: &mut Generator| {
        table(32, it, |it| {
            row(it.random_range(0..1728), 0.03 * normal(it))
        })
    };
    definition.scaled_instance(0.3, seed, batch, (held_out, squared_error))
}

/// The same layer sees each of five points, and their mean must tell how spread out they are.
fn set_pooling(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(3, 20), (21, 20), (21, 1)],
        width: 11,
        model: |w, rows| {
            let seen =
                |point: usize| layer(rows.slice(.., 2 * point..2 * point + 2), w[0]).softplus();
            layer(
                layer((1..5).fold(seen(0), |sum, it| sum + seen(it)) / 5.0, w[1]).tanh(),
                w[2],
            )
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.05, |generator| {
        with_target(normals(10, generator), |points| {
            let mean = |of: &dyn Fn(&[f64]) -> f64| points.chunks(2).map(of).sum::<f64>() / 5.0;
            (mean(&|it| it[0] * it[0] + it[1] * it[1])
                - mean(&|it| it[0]).powi(2)
                - mean(&|it| it[1]).powi(2))
            .sqrt()
        })
    })
}

/// A yes or no whose odds are a wavy function of four inputs.
fn soft_labels(seed: u64) -> Outcome<Box<dyn Instance>> {
    // The inputs, an answer, and the true logarithm of the odds.
    let row = |generator: &mut Generator| {
        let mut x = normals(4, generator);
        let logit = 2.0 * (x[0] + x[1]).sin() + x[2] * x[3].tanh() - 0.5;
        x.extend([
            f64::from(generator.random_bool(Real::sigmoid(logit))),
            logit,
        ]);
        x
    };
    let definition = Definition {
        shapes: &[(5, 20), (21, 20), (21, 1)],
        width: 6,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..4)),
        cost: |logits, rows| (logits.softplus() - rows.slice(.., 4..5) * logits).mean(),
    };
    let divergence: Cost = |logits, rows| {
        let truth = rows.slice(.., 5..);
        (logits.softplus() - truth.softplus() - truth.sigmoid() * (logits - truth)).mean()
    };
    let held_out = table(4000, &mut generator(!seed), row);
    definition.instance(seed, move |it| table(64, it, row), (held_out, divergence))
}

/// Rings around a point, seen on a grid of 14 x 14 and scored between its lines.
fn ripples(seed: u64) -> Outcome<Box<dyn Instance>> {
    let points = |count: usize, offset: f64| -> Vec<f64> {
        let place = |index: usize| (index as f64 + offset) / 6.5 - 1.0;
        let point = |index: usize| {
            let (x, y) = (place(index / count), place(index % count));
            [x, y, (5.0 * (x - 0.2).hypot(y)).cos()]
        };
        (0..count * count).flat_map(point).collect()
    };
    let definition = Definition {
        shapes: &[(3, 20), (21, 20), (21, 1)],
        width: 3,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..2)),
        cost: squared_error,
    };
    let seen = points(14, 0.0);
    definition.instance(
        seed,
        move |_| seen.clone(),
        (points(13, 0.5), squared_error),
    )
}

/// Two layers in which one half of the units gates the other.
fn gated_units(seed: u64) -> Outcome<Box<dyn Instance>> {
    let definition = Definition {
        shapes: &[(7, 24), (13, 24), (13, 1)],
        width: 7,
        model: |w, rows| {
            let gated = |units: Array| units.slice(.., ..12) * units.slice(.., 12..).sigmoid();
            layer(
                gated(layer(gated(layer(rows.slice(.., ..6), w[0])), w[1])),
                w[2],
            )
        },
        cost: squared_error,
    };
    regression(definition, seed, 0.1, |generator| {
        with_target(normals(6, generator), |x| {
            x[0] * (x[1] - x[2]).tanh() + (0.3 * x[3] * x[4]).atan() + 0.5 * (-x[5] * x[5]).exp()
        })
    })
}

//! Six more tasks that AutoSoap's constants were chosen on, but not AutoSam's.

use curvet::prelude::*;
use rand::RngExt;

use crate::custom::{Cost, Definition, layer, squared_error, table, two_hidden_layers};
use crate::tasks::{Instance, Task};
use common::{Generator, Outcome, generator, normal};

pub const TASKS: [Task; 6] = [
    Task {
        name: "recurrence",
        steps: 3000,
        instance: recurrence,
    },
    Task {
        name: "attention",
        steps: 3000,
        instance: attention,
    },
    Task {
        name: "chirp, full batch",
        steps: 3000,
        instance: chirp,
    },
    Task {
        name: "word pairs",
        steps: 4000,
        instance: word_pairs,
    },
    Task {
        name: "density",
        steps: 5000,
        instance: density,
    },
    Task {
        name: "matrix completion",
        steps: 4000,
        instance: completion,
    },
];

/// An Elman network reads ten values, and must give the sum of the two that are marked.
fn recurrence(seed: u64) -> Outcome<Box<dyn Instance>> {
    let row = |noise: f64, generator: &mut Generator| {
        let marked = [generator.random_range(0..5), generator.random_range(5..10)];
        let step = |time: usize| {
            [
                generator.random_range(-1.0..1.0),
                f64::from(marked.contains(&time)),
            ]
        };
        let mut row: Vec<f64> = (0..10).flat_map(step).collect();
        row.push(row[2 * marked[0]] + row[2 * marked[1]] + noise * normal(generator));
        row
    };
    let definition = Definition {
        shapes: &[(3, 16), (16, 16), (17, 1)],
        width: 21,
        model: |w, rows| {
            let input = |time: usize| layer(rows.slice(.., 2 * time..2 * time + 2), w[0]);
            let last = (1..10).fold(input(0).tanh(), |state, time| {
                (input(time) + state.matmul(w[1])).tanh()
            });
            layer(last, w[2])
        },
        cost: squared_error,
    };
    let held_out = table(2000, &mut generator(!seed), |it| row(0.0, it));
    definition.instance(
        seed,
        move |it| table(16, it, |it| row(0.05, it)),
        (held_out, squared_error),
    )
}

/// One head looks among five keys for the one that a turned query matches, and gives its value.
fn attention(seed: u64) -> Outcome<Box<dyn Instance>> {
    let row = |noise: f64, generator: &mut Generator| {
        let mut row: Vec<f64> = (0..6 * 6).map(|_| normal(generator)).collect();
        let token = |index: usize| &row[6 * index..][..6];
        let affinity = |index: usize| {
            (0..4)
                .map(|it| token(5)[(it + 1) % 4] * token(index)[it])
                .sum::<f64>()
        };
        let shares: Vec<f64> = (0..5).map(|index| affinity(index).exp()).collect();
        let total: f64 = shares.iter().sum();
        let mean =
            |entry: usize| (0..5).map(|it| shares[it] * token(it)[entry]).sum::<f64>() / total;
        let targets = [mean(4) + mean(5), mean(4) - 0.5 * mean(0)];
        row.extend(targets.map(|it| it + noise * normal(generator)));
        row
    };
    let definition = Definition {
        shapes: &[(6, 8), (6, 8), (6, 8), (9, 2)],
        width: 38,
        model: |w, rows| {
            let token = |index: usize| rows.slice(.., 6 * index..6 * index + 6);
            let query = token(5).matmul(w[0]);
            let affinities = [0, 1, 2, 3, 4].map(|it| (token(it).matmul(w[1]) * query).row_sums());
            let shares = Array::concat_columns(&affinities).softmax();
            let part = |it: usize| shares.slice(.., it..=it) * token(it).matmul(w[2]);
            layer((1..5).fold(part(0), |sum, it| sum + part(it)), w[3])
        },
        cost: squared_error,
    };
    let held_out = table(2000, &mut generator(!seed), |it| row(0.0, it));
    definition.instance(
        seed,
        move |it| table(16, it, |it| row(0.1, it)),
        (held_out, squared_error),
    )
}

/// A wave that quickens, from the same 100 exact points at every step, and scored between them.
fn chirp(seed: u64) -> Outcome<Box<dyn Instance>> {
    let points = |count: usize, offset: f64| -> Vec<f64> {
        let places = (0..count).map(|index| (index as f64 + offset) / 99.0);
        places
            .flat_map(|it| [4.0 * it - 2.0, (25.0 * it * it).sin()])
            .collect()
    };
    let definition = Definition {
        shapes: &[(2, 24), (25, 24), (25, 1)],
        width: 2,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..1)),
        cost: squared_error,
    };
    let seen = points(100, 0.0);
    definition.instance(
        seed,
        move |_| seen.clone(),
        (points(99, 0.5), squared_error),
    )
}

/// The next of 40 words, whose frequencies follow Zipf's law, through an embedding of 8.
fn word_pairs(seed: u64) -> Outcome<Box<dyn Instance>> {
    const WORDS: usize = 40;
    let mut generator = generator(!seed);
    let [before, after] = [(); 2].map(|()| table(4 * WORDS, &mut generator, |it| vec![normal(it)]));
    let normalised = |weights: Vec<f64>| -> Vec<f64> {
        let total: f64 = weights.iter().sum();
        weights.into_iter().map(|it| it / total).collect()
    };
    let frequencies = normalised((1..=WORDS).map(|rank| 1.0 / rank as f64).collect());
    let odds = |word: usize, next: usize| {
        let affinity: f64 = (0..4)
            .map(|it| before[4 * word + it] * after[4 * next + it])
            .sum();
        frequencies[next] * (0.7 * affinity).exp()
    };
    let chances: Vec<Vec<f64>> = (0..WORDS)
        .map(|word| normalised((0..WORDS).map(|next| odds(word, next)).collect()))
        .collect();
    let marked = |word: usize| (0..WORDS).map(move |it| f64::from(it == word));
    // A row has a word, and then the weight of each next word.
    let exact = |word: usize| marked(word).chain(chances[word].iter().copied());
    let mut held_out: Vec<f64> = (0..WORDS).flat_map(exact).collect();
    for (row, frequency) in held_out.chunks_mut(2 * WORDS).zip(&frequencies) {
        row[WORDS..].iter_mut().for_each(|it| *it *= frequency);
    }
    let draw = |chances: &[f64], generator: &mut Generator| {
        let mut left: f64 = generator.random();
        let is_reached = |chance: &f64| {
            left -= chance;
            left < 0.0
        };
        chances.iter().position(is_reached).unwrap_or(0)
    };
    let row = move |generator: &mut Generator| {
        let word = draw(&frequencies, generator);
        marked(word)
            .chain(marked(draw(&chances[word], generator)))
            .collect()
    };
    let definition = Definition {
        shapes: &[(WORDS, 8), (9, WORDS)],
        width: 2 * WORDS,
        model: |w, rows| layer(rows.slice(.., ..WORDS).matmul(w[0]), w[1]),
        cost: |logits, rows| {
            (logits.row_logsumexps() - logits).dot(rows.slice(.., WORDS..)) / rows.rows() as f64
        },
    };
    let divergence: Cost = |logits, rows| {
        let joint = rows.slice(.., WORDS..);
        ((joint / joint.row_sums()).ln() + logits.row_logsumexps() - logits).dot(joint)
    };
    definition.instance(seed, move |it| table(32, it, &row), (held_out, divergence))
}

/// The mean and the spread of a Gaussian, both of which vary with two inputs. The loss is negative.
fn density(seed: u64) -> Outcome<Box<dyn Instance>> {
    // The inputs, a sample, and the true mean and log spread.
    let row = |generator: &mut Generator| {
        let [a, b]: [f64; 2] = [(); 2].map(|()| generator.random_range(-2.0..2.0));
        let (mean, log_spread) = (a.tanh() * b + 0.3 * a * a, -2.5 + 0.5 * b - 0.2 * a * a);
        vec![
            a,
            b,
            mean + log_spread.exp() * normal(generator),
            mean,
            log_spread,
        ]
    };
    fn column(table: Array, index: usize) -> Array {
        table.slice(.., index..=index)
    }
    let definition = Definition {
        shapes: &[(3, 20), (21, 20), (21, 2)],
        width: 5,
        model: |w, rows| two_hidden_layers(w, rows.slice(.., ..2)),
        cost: |outputs, rows| {
            let misses = (column(outputs, 0) - column(rows, 2)) / column(outputs, 1).exp();
            (0.5 * misses * misses + column(outputs, 1)).mean()
        },
    };
    let divergence: Cost = |outputs, rows| {
        let misses = (column(outputs, 0) - column(rows, 3)) / column(outputs, 1).exp();
        let excess = column(outputs, 1) - column(rows, 4);
        (excess + 0.5 * ((-2.0 * excess).exp() + misses * misses - 1.0)).mean()
    };
    let held_out = table(4000, &mut generator(!seed), row);
    definition.instance(seed, move |it| table(32, it, row), (held_out, divergence))
}

/// A 30 by 20 matrix of rank 4, with singular values far apart, from noisy entries drawn at random.
fn completion(seed: u64) -> Outcome<Box<dyn Instance>> {
    let factors = table(4 * 50, &mut generator(!seed), |it| vec![normal(it)]);
    let row = move |index: usize, noise: f64| -> Vec<f64> {
        let (row, column) = (index / 20, 30 + index % 20);
        let term = |it: usize| {
            3.0 * 0.3_f64.powi(it as i32) * factors[4 * row + it] * factors[4 * column + it]
        };
        let marks = (0..50).map(|it| f64::from(it == row || it == column));
        marks
            .chain([(0..4).map(term).sum::<f64>() + noise])
            .collect()
    };
    let definition = Definition {
        shapes: &[(30, 4), (20, 4)],
        width: 51,
        model: |w, rows| {
            (rows.slice(.., ..30).matmul(w[0]) * rows.slice(.., 30..50).matmul(w[1])).row_sums()
        },
        cost: squared_error,
    };
    let held_out = (0..600).flat_map(|index| row(index, 0.0)).collect();
    let batch = move |it: &mut Generator| {
        table(32, it, |it| row(it.random_range(0..600), 0.1 * normal(it)))
    };
    definition.instance(seed, batch, (held_out, squared_error))
}

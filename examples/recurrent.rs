//! Trains a recurrent network of its own making to add the two marked numbers of a sequence.

use std::ops::ControlFlow;
use std::process::ExitCode;

use clap::Parser;
use common::optimizer::Choice;
use common::{Generator, generator, normal};
use curvet::prelude::*;
use rand::RngExt;

/// Trains a recurrent network to add the two marked numbers of a sequence.
#[derive(Parser)]
struct Arguments {
    /// `auto-soap`, or `adam:RATE` for Adam with cosine decay
    #[arg(long, default_value = "auto-soap")]
    optimizer: Choice,
}

const LENGTH: usize = 12;
const UNITS: usize = 16;
const EPOCHS: u64 = 32;
const SAMPLES: usize = 4000;

#[derive(Parameters)]
struct Layer<T, const N: usize> {
    /// A row for each input.
    matrix: Vec<[T; N]>,
    bias: [T; N],
}

#[derive(Parameters)]
struct Recurrent<T> {
    /// It sees a number, its mark and the state.
    cell: Layer<T, UNITS>,
    readout: Layer<T, 1>,
}

impl<const N: usize> Layer<f64, N> {
    fn random(inputs: usize, generator: &mut Generator) -> Self {
        let row = |_| std::array::from_fn(|_| 0.2 * normal(generator));
        Self {
            matrix: (0..inputs).map(row).collect(),
            bias: [0.0; N],
        }
    }
}

impl<const N: usize> Layer<Var, N> {
    fn apply(&self, inputs: Array) -> Array {
        inputs.affine(
            Array::new(self.matrix.len(), N, self.matrix.as_flattened()),
            Array::row(&self.bias),
        )
    }
}

impl Recurrent<Var> {
    fn sums(&self, sequences: Array) -> Array {
        let rest = Array::new(
            sequences.rows(),
            UNITS,
            &vec![0.0; sequences.rows() * UNITS],
        );
        let next = |state, time: usize| {
            let seen = Array::concat_columns(&[sequences.slice(.., 2 * time..2 * time + 2), state]);
            self.cell.apply(seen).tanh()
        };
        self.readout.apply((0..LENGTH).fold(rest, next))
    }
}

/// Each sequence has a mark in each half.
fn sequences(count: usize, generator: &mut Generator) -> (Vec<f64>, Vec<f64>) {
    let (mut inputs, mut sums) = (Vec::new(), vec![0.0; count]);
    for sum in &mut sums {
        let marks = [0, LENGTH / 2].map(|half| half + generator.random_range(0..LENGTH / 2));
        for time in 0..LENGTH {
            let (number, mark) = (
                generator.random_range(-1.0..1.0),
                f64::from(marks.contains(&time)),
            );
            inputs.extend([number, mark]);
            *sum += mark * number;
        }
    }
    (inputs, sums)
}

fn main() -> ExitCode {
    let Arguments { optimizer } = Arguments::parse();
    common::run(|| {
        let mut generator = generator(0);
        let (train, test) = (
            sequences(SAMPLES, &mut generator),
            sequences(1000, &mut generator),
        );
        let start = Recurrent {
            cell: Layer::random(2 + UNITS, &mut generator),
            readout: Layer::random(UNITS, &mut generator),
        };
        let model = Predictor::new(
            (2 * LENGTH, 1),
            Loss::squared_error(),
            |weights, inputs, _| start.with(weights).sums(inputs),
        )?;
        let optimizer = optimizer.optimizer(&start.shapes(), EPOCHS * SAMPLES.div_ceil(32) as u64);
        let mut trainer = Trainer::for_model(model, &start.to_vec(), optimizer)?
            .held_out(&test.0, &test.1)
            .report_every(500)
            .patience(3)
            .observer(|progress| {
                println!("{progress}");
                ControlFlow::Continue(())
            });
        let ending = trainer.run_epochs(&train.0, &train.1, EPOCHS)?;
        let guess = test.1.iter().map(|sum| 0.5 * sum * sum).sum::<f64>() / test.1.len() as f64;
        println!("{ending:?}. Always saying 0 would have a loss of {guess:.4}.");
        Ok(())
    })
}

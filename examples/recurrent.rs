//! Trains a recurrent network of its own making to add the two marked numbers of a sequence.

use std::ops::ControlFlow;
use std::process::ExitCode;

use common::{Generator, generator, normal};
use curvet::prelude::*;
use rand::RngExt;

const LENGTH: usize = 12;
const UNITS: usize = 16;
/// The cell sees a number, its mark and the state, and the readout the last state. Both have a bias row.
const SHAPES: [(usize, usize); 2] = [(2 + UNITS + 1, UNITS), (UNITS + 1, 1)];
const CELL_LEN: usize = SHAPES[0].0 * SHAPES[0].1;
const INPUTS: usize = 2 * LENGTH;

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

fn samples(data: Array) -> Array {
    data.reshape(data.len() / (INPUTS + 1), INPUTS + 1)
}

fn predictions(weights: Array, samples: Array) -> Array {
    let cell = weights.slice(.., ..CELL_LEN).reshape(SHAPES[0].0, UNITS);
    let readout = weights.slice(.., CELL_LEN..).reshape(UNITS + 1, 1);
    let (of_input, of_state, bias) = (
        cell.slice(..2, ..),
        cell.slice(2..2 + UNITS, ..),
        cell.slice(2 + UNITS.., ..),
    );
    let drive = |time: usize| {
        samples
            .slice(.., 2 * time..2 * time + 2)
            .affine(of_input, bias)
    };
    let state = (1..LENGTH).fold(drive(0).tanh(), |state, time| {
        (drive(time) + state.matmul(of_state)).tanh()
    });
    state.affine(readout.slice(..UNITS, ..), readout.slice(UNITS.., ..))
}

fn main() -> ExitCode {
    common::run(|| {
        let mut generator = generator(0);
        let (train, test) = (
            sequences(4000, &mut generator),
            sequences(1000, &mut generator),
        );
        let loss = Function::composed_over_arrays(
            |weights, data| vec![predictions(weights, samples(data))],
            |outputs, data| {
                outputs[0].squared_error(samples(data).slice(.., INPUTS..))
                    / outputs[0].rows() as f64
            },
        );
        let start: Vec<f64> = (0..CELL_LEN + UNITS + 1)
            .map(|_| 0.2 * normal(&mut generator))
            .collect();
        let mut trainer = Trainer::for_function(loss, &start, (INPUTS, 1), AutoSoap::new(&SHAPES))?
            .held_out(&test.0, &test.1)
            .report_every(500)
            .patience(3)
            .observer(|progress| {
                println!("{progress}");
                ControlFlow::Continue(())
            });
        let ending = trainer.run_epochs(&train.0, &train.1, 32)?;
        let guess = test.1.iter().map(|sum| sum * sum).sum::<f64>() / test.1.len() as f64;
        println!("{ending:?}. Always saying 0 would have a loss of {guess:.4}.");
        Ok(())
    })
}

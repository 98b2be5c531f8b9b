//! Classifies handwritten digits. `data/README.md` has their credit.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::digits::{self, PIXELS};
use common::optimizer::Choice;
use curvet::prelude::*;

const EPOCHS: u64 = 50;

/// Trains a digit classifier, and fits an extreme learning machine beside it.
#[derive(Parser)]
struct Arguments {
    /// Seeds the first weights and the shuffling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// `auto-soap`, or `adam:RATE` for Adam with cosine decay
    #[arg(long, default_value = "auto-soap")]
    optimizer: Choice,
    /// Saves the trained network here, as safetensors
    #[arg(long)]
    save: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Arguments {
        seed,
        optimizer,
        save,
    } = Arguments::parse();
    common::run(|| {
        let (pixels, labels) = digits::load()?;
        let rows = |range: std::ops::Range<usize>| {
            (
                &pixels[range.start * PIXELS..range.end * PIXELS],
                &labels[range],
            )
        };
        let (train, validation, both, test) = (
            rows(0..1147),
            rows(1147..1347),
            rows(0..1347),
            rows(1347..labels.len()),
        );

        let network =
            Mlp::new(&[PIXELS, 32, 10], Activation::Tanh)?.initialized(Init::Glorot, seed)?;
        let optimizer = optimizer.optimizer(
            &network.shapes(),
            EPOCHS * train.1.len().div_ceil(32) as u64,
        );
        let mut trainer =
            Trainer::new(network, Loss::cross_entropy().weight_decay(1e-4), optimizer)?
                .seed(seed)
                .held_out(validation.0, validation.1)
                .patience(5)
                .observer(|progress| {
                    println!("{progress}");
                    ControlFlow::Continue(())
                });
        trainer.run_epochs(train.0, train.1, EPOCHS)?;
        let network = trainer.network();
        if let Some(path) = save {
            network.save(path)?;
        }

        let machine = ExtremeLearningMachine::new(&[PIXELS, 500, 10])
            .seed(seed)
            .fit(both.0, both.1)?;
        for (name, network) in [
            ("extreme learning machine", machine),
            ("trained network", network),
        ] {
            println!(
                "{name}: test accuracy {:.1}%",
                100.0 * network.score(test.0, test.1)?.accuracy.unwrap_or_default()
            );
        }
        Ok(())
    })
}

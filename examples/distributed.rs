//! Trains one digit classifier on several MPI ranks, each with a shard of the samples.
//!
//! ```sh
//! cargo build --release --features mpi --example distributed
//! mpirun -n 2 target/release/examples/distributed
//! ```

use std::process::ExitCode;

use common::digits::{self, PIXELS};
use curvet::prelude::*;
use mpi::traits::Communicator;

const TRAINING_ROWS: usize = 1347;

fn main() -> ExitCode {
    // Large products use other threads, but only this one calls MPI.
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    let world = universe.world();
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    common::run(|| {
        let mut network = Mlp::new(&[PIXELS, 32, 10], Activation::Tanh)?;
        // Summed losses add up across ranks, and so does the decay.
        let loss = BatchLoss::new(
            &network,
            Loss::cross_entropy()
                .summed()
                .weight_decay(0.3 / ranks as f64),
        )?;
        let mut problem = sam::Distributed::new(loss, &world);

        let (pixels, labels) = digits::load()?;
        let (first, end) = (
            TRAINING_ROWS * rank / ranks,
            TRAINING_ROWS * (rank + 1) / ranks,
        );
        problem.update(|loss| {
            loss.set_batch(&pixels[first * PIXELS..end * PIXELS], &labels[first..end])
        })?;

        let solution = Minimizer::default().max_iterations(200).minimize(
            &mut problem,
            network.weights(),
            Lbfgs::default(),
        )?;
        network.weights_mut().copy_from_slice(solution.x());
        let accuracy = network
            .score(&pixels[TRAINING_ROWS * PIXELS..], &labels[TRAINING_ROWS..])?
            .accuracy
            .unwrap_or_default();
        println!(
            "rank {rank} of {ranks}, rows {first}..{end}: loss {:.6}, test accuracy {:.1}%",
            solution.value(),
            100.0 * accuracy
        );
        Ok(())
    })
}

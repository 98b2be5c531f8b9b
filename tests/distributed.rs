//! Two MPI ranks against one process. Run plainly, this starts itself under `mpirun`.

use std::ops::{ControlFlow, Range};
use std::process::Command;
use std::time::Duration;

use curvet::prelude::*;
use curvet::sam::Distributed;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 40;

fn main() -> Outcome {
    if std::env::args().any(|argument| argument == "--as-rank") {
        // Large products use other threads, but only this one calls MPI.
        let (universe, _) =
            mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
        ranks_match_one_process(&universe.world())?;
        trouble_on_one_rank_ends_all(&universe.world())?;
        return Ok(());
    }
    let options = [
        "-n",
        "2",
        "--oversubscribe",
        "--allow-run-as-root",
        "--timeout",
        "120",
    ];
    assert!(
        Command::new("mpirun")
            .args(options)
            .arg(std::env::current_exe()?)
            .arg("--as-rank")
            .status()?
            .success()
    );
    println!("two ranks match one process");
    Ok(())
}

fn network() -> Mlp {
    Mlp::new(&[2, 5, 3], Activation::Tanh).unwrap()
}

fn shard(rows: Range<usize>) -> Outcome<BatchLoss> {
    let inputs: Vec<f64> = rows
        .clone()
        .flat_map(|row| [(row as f64).sin(), (3.0 * row as f64).cos()])
        .collect();
    let mut loss = BatchLoss::new(&network(), Loss::cross_entropy().summed())?;
    loss.set_batch(&inputs, &rows.map(|row| row % 3).collect::<Vec<_>>())?;
    Ok(loss)
}

/// The weights after short runs of SAM, AutoSam, L-BFGS and Newton-CG.
fn train(problem: &mut impl Curvature<Scalar = f64>) -> Outcome<Vec<f64>> {
    let start = network().weights().to_vec();
    let (mut by_sam, mut by_auto, mut sam, mut auto) = (
        start.clone(),
        start.clone(),
        Sam::new(0.01),
        AutoSam::default(),
    );
    for _ in 0..30 {
        sam.step(problem, &mut by_sam)?;
        auto.step(problem, &mut by_auto)?;
    }
    let by_lbfgs =
        Minimizer::default()
            .max_iterations(12)
            .minimize(problem, &start, Lbfgs::default())?;
    let by_newton =
        Minimizer::default()
            .max_iterations(2)
            .minimize(problem, &start, NewtonCg::default())?;
    Ok([&by_sam, &by_auto, by_lbfgs.x(), by_newton.x()].concat())
}

fn ranks_match_one_process(world: &SimpleCommunicator) -> Outcome {
    let alone = train(&mut shard(0..ROWS)?)?;
    for split in [ROWS / 2, 3] {
        let rows = if world.rank() == 0 {
            0..split
        } else {
            split..ROWS
        };
        let together = train(&mut Distributed::new(shard(rows)?, world))?;
        let gap = alone
            .iter()
            .zip(&together)
            .fold(0.0, |gap, (a, b)| (a - b).abs().max(gap));
        assert!(gap < 1e-10, "split at {split}, the weights differ by {gap}");
    }
    Ok(())
}

fn trouble_on_one_rank_ends_all(world: &SimpleCommunicator) -> Outcome {
    let is_second = world.rank() == 1;
    let bowl = || Function::new(|x| (x[0] - 5.0).powi(4));
    let message = |problem: Function, start: f64| {
        minimize(
            &mut Distributed::new(problem, world),
            &[start],
            Lbfgs::default(),
        )
        .unwrap_err()
        .to_string()
    };

    let failing = Function::try_new(|x| {
        if is_second && x[0] > 1.0 {
            Err("too far")
        } else {
            Ok((x[0] - 5.0).powi(4))
        }
    });
    assert_eq!(message(failing, 0.0), "rank 1: the closure failed: too far");
    assert!(message(bowl(), f64::from(is_second)).contains("out of step"));
    let mut wide = Distributed::new(Function::new(dual::squared_norm), world);
    let constant = [f64::from(is_second); 128];
    let outcome = minimize(&mut wide, &constant, Lbfgs::default());
    assert!(outcome.unwrap_err().to_string().contains("out of step"));
    drop(wide);

    let mut problem = Distributed::new(shard(0..5)?, world);
    let refused = problem.update(|loss| loss.set_batch(&[0.0, 0.0], &[7 * usize::from(is_second)]));
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .starts_with("rank 1: the label of row 0 is 7")
    );
    drop(problem);

    if is_second {
        drop(Distributed::new(bowl(), world));
    } else {
        assert!(message(bowl(), 0.0).starts_with("rank 1: it left the run early"));
    }

    let stop_here = |_: sam::Iterate| {
        if is_second {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let budget = Duration::from_secs(if is_second { 0 } else { 100 });
    for (minimizer, status) in [
        (Minimizer::default().observer(stop_here), Status::Stopped),
        (Minimizer::default().max_time(budget), Status::OutOfBudget),
    ] {
        assert_eq!(
            minimizer
                .minimize(
                    &mut Distributed::new(bowl(), world),
                    &[0.0],
                    Lbfgs::default()
                )?
                .status(),
            status
        );
    }
    Ok(())
}

//! A program that is run again goes on from its checkpoint, and replaces no other.

use std::fs;
use std::ops::ControlFlow;

use curvet::prelude::*;

use crate::files::{INPUTS, LABELS, released, small_network};
use crate::lost_work::{plain_trainer, steps_in};
use crate::{Outcome, assert_fails, normals};

#[test]
fn the_same_program_goes_on_to_the_same_weights() -> Outcome {
    let (folder, other) = (tempfile::tempdir()?, normals(10, 1));
    let batch = |seed| (normals(10, seed), LABELS);
    // It is stopped after so many steps, in any of its phases.
    let program = |path: &str, stop: u64| -> Outcome<Vec<f64>> {
        let stops = move |progress: curvet::Progress| {
            if progress.steps == stop {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut trainer = plain_trainer()?
            .batch_size(2)
            .report_every(1)
            .observer(stops)
            .checkpoint(folder.path().join(path));
        for phase in 0..4 {
            let ending = match phase {
                0 => trainer.run_epochs(&INPUTS, &LABELS, 2)?,
                1 => trainer.run_stream((0..4).map(batch))?,
                2 => trainer.run_stream((4..7).map(batch))?,
                _ => trainer.run_epochs(&other[..8], &LABELS[..4], 5)?,
            };
            if ending != curvet::Ending::Finished {
                break;
            }
        }
        Ok(trainer.weights().to_vec())
    };
    let whole = program("whole", 0)?;
    for stop in [2, 8, 11, 14] {
        assert_ne!(program("broken", stop)?, whole);
    }
    assert_eq!(
        [program("broken", 0)?, program("broken", 0)?],
        [whole.clone(), whole]
    );
    Ok(())
}

#[test]
fn a_shorter_run_keeps_the_longer_one() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    let trainer = || Outcome::Ok(plain_trainer()?.checkpoint(file.path()));
    trainer()?.run_epochs(&INPUTS, &LABELS, 100)?;
    trainer()?.run_epochs(&INPUTS, &LABELS, 1)?;
    trainer()?.run_epochs(&INPUTS, &LABELS, 0)?;
    trainer()?.run_stream([(INPUTS, LABELS); 0])?;
    assert_eq!(steps_in(file.path())?, 100);
    trainer()?.start_over().run_epochs(&INPUTS, &LABELS, 1)?;
    assert_eq!(steps_in(file.path())?, 1);
    Ok(())
}

#[test]
fn another_run_or_another_file_is_left_as_it_is() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    let refused = |trainer: Trainer, inputs: &[f64], phrase: &str| -> Outcome {
        let before = fs::read(&path)?;
        assert_fails(
            trainer.checkpoint(&path).run_epochs(inputs, &LABELS, 9),
            phrase,
        );
        assert_eq!(fs::read(&path)?, before);
        Ok(())
    };
    plain_trainer()?
        .checkpoint(&path)
        .run_epochs(&INPUTS, &LABELS, 3)?;
    let moved = Trainer::new(
        small_network()?.initialized(Init::He, 1)?,
        Loss::cross_entropy(),
        Adam::new(0.01),
    )?;
    refused(moved, &INPUTS, "holds 3 steps of a run")?;
    refused(plain_trainer()?, &normals(10, 0), "`start_over`")?;
    refused(plain_trainer()?.seed(1), &INPUTS, "its `seed` is 0")?;
    fs::copy(released("checkpoint-1.safetensors"), &path)?;
    refused(plain_trainer()?, &INPUTS, "call `resume`")?;
    small_network()?.save(&path)?;
    refused(plain_trainer()?, &INPUTS, "it holds a Curvet network")?;
    fs::write(&path, "notes, and not a checkpoint")?;
    refused(plain_trainer()?, &INPUTS, "not safetensors")
}

#[test]
fn a_file_that_another_run_has_since_written_is_not_replaced() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    let mut slow = plain_trainer()?.checkpoint(&path).observer(|_| {
        let mut quick = plain_trainer().unwrap().checkpoint(&path);
        quick.run_epochs(&INPUTS, &LABELS, 50).unwrap();
        ControlFlow::Continue(())
    });
    assert_fails(slow.run_epochs(&INPUTS, &LABELS, 5), "holds 50 steps");
    assert_eq!(
        (steps_in(&path)?, curvet::saved_optimizer(&path)?),
        (50, "adam".into())
    );
    Ok(())
}

#[test]
fn a_function_in_plain_loops_resumes_bit_for_bit() -> Outcome {
    type Curve = fn(&[Var], Var) -> Var;
    let smooth: Curve = |w, x| {
        w.chunks(3)
            .map(|it| it[0] * (it[1] * x + it[2]).tanh())
            .sum()
    };
    let kinked: Curve = |w, x| {
        w.chunks(3)
            .map(|it| it[0] * (it[1] * x + it[2]).abs())
            .sum()
    };
    let branching: Curve = |w, x| {
        if x > 2.2 {
            w[0]
        } else {
            w.chunks(3)
                .map(|it| it[0] * (it[1] * x + it[2]).sin())
                .sum()
        }
    };
    let (folder, inputs, start) = (tempfile::tempdir()?, normals(150, 0), normals(24, 1));
    let (path, targets) = (
        folder.path().join("run"),
        Vec::from_iter(inputs.iter().map(|x| x.sin())),
    );
    for (curve, needs_products) in [smooth, kinked, branching]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let trainer = || {
            let loss = Function::new_with_data(move |w, data| {
                data.chunks(2)
                    .map(|row| (curve(w, row[0]) - row[1]).powi(2))
                    .sum::<Var>()
                    / data.len() as f64
            });
            let optimizer: crate::online::Boxed = match needs_products {
                true => Box::new(AutoSam::default()),
                false => Box::new(AutoSoap::new(&[(8, 3)])),
            };
            Trainer::for_function(loss, &start, (1, 1), optimizer)
        };
        let mut whole = trainer()?;
        whole.run_epochs(&inputs, &targets, 60)?;
        for epochs in [3, 25, 41, 60] {
            let mut part = trainer()?;
            if epochs > 3 {
                part.resume(&path)?;
            }
            part.run_epochs(&inputs, &targets, epochs)?;
            part.save(&path)?;
            assert_eq!(part.weights() == whole.weights(), epochs == 60);
        }
    }
    Ok(())
}

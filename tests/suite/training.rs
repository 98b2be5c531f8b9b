//! The training loop.

use std::ops::ControlFlow;

use curvet::Ending;
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails};
use common::{generator, regions};

/// With one-hot inputs, a weight's change counts the visits to its sample, over the batch size.
fn visits(seed: u64, steps: u64) -> Outcome<Vec<f64>> {
    let inputs: Vec<f64> = (0..49).map(|entry| f64::from(entry % 8 == 0)).collect();
    let network = Mlp::from_weights(&[7, 1], Activation::Identity, vec![0.0; 8])?;
    let mut trainer = Trainer::new(
        network,
        Loss::squared_error().summed(),
        GradientDescent::new(1e-12),
    )?
    .batch_size(3)
    .seed(seed);
    trainer = trainer
        .report_every(steps)
        .observer(|_| ControlFlow::Break(()));
    assert_eq!(
        trainer.run_epochs(&inputs, &[1e12; 7], 100)?,
        Ending::Stopped
    );
    Ok(trainer.network().weights()[..7]
        .iter()
        .map(|count| count.round())
        .collect())
}

#[test]
fn an_epoch_visits_each_sample_once_in_a_seeded_order() -> Outcome {
    assert_eq!([visits(0, 3)?, visits(5, 6)?], [[1.0; 7], [2.0; 7]]);
    assert_eq!(visits(0, 1)?.iter().sum::<f64>(), 3.0);
    assert_eq!(visits(0, 1)?, visits(0, 1)?);
    assert_ne!(visits(0, 1)?, visits(1, 1)?);
    assert_ne!(
        visits(0, 4)?
            .iter()
            .map(|count| count - 1.0)
            .collect::<Vec<_>>(),
        visits(0, 1)?
    );
    Ok(())
}

#[test]
fn early_stopping_keeps_the_best_report() -> Outcome {
    let (few, held_out) = (
        regions::samples(30, 0.0, &mut generator(0)),
        regions::samples(300, 0.0, &mut generator(1)),
    );
    let mut reports = Vec::new();
    let mut trainer = Trainer::new(regions::network(0)?, Loss::cross_entropy(), Adam::new(0.03))?
        .held_out(&held_out.0, &held_out.1)
        .patience(4)
        .observer(|progress| {
            reports.push(progress);
            ControlFlow::Continue(())
        });
    assert_eq!(trainer.run_epochs(&few.0, &few.1, 5000)?, Ending::EarlyStop);
    let kept = trainer.network().score(&held_out.0, &held_out.1)?;
    drop(trainer);
    assert_eq!(reports[reports.len() - 5].held_out, Some(kept));
    assert!(
        reports
            .iter()
            .all(|report| report.held_out.unwrap().loss >= kept.loss)
    );
    assert_close(
        &[reports[0].training_loss],
        &[regions::network(0)?.score(&few.0, &few.1)?.loss],
        1e-12,
    );
    Ok(())
}

#[test]
fn an_endless_stream_ends_by_the_optimizer_s_rule() -> Outcome {
    let network = Mlp::new(&[1, 1], Activation::Identity)?.with_precision::<f32>();
    let mut trainer = Trainer::new(
        network,
        Loss::squared_error(),
        Sam::new(0.2).tolerance(1e-6),
    )?;
    assert_eq!(
        trainer.run_stream(
            (0_u16..)
                .map(|step| f32::from(step).sin())
                .map(|x| ([x], [2.0 * x]))
        )?,
        Ending::Converged
    );
    assert!((trainer.network().weights()[0] - 2.0).abs() < 1e-3);
    Ok(())
}

#[test]
fn bad_settings_and_samples_are_refused_before_any_step() -> Outcome {
    let trainer = || {
        Trainer::new(
            regions::network(0)?,
            Loss::cross_entropy(),
            AutoSam::default(),
        )
    };
    let (inputs, mut labels) = regions::samples(100, 0.0, &mut generator(0));
    assert_fails(
        trainer()?.batch_size(0).run_epochs(&inputs, &labels, 1),
        "batch size is 0",
    );
    assert_fails(
        trainer()?.patience(2).run_epochs(&inputs, &labels, 1),
        "needs `held_out`",
    );
    assert_fails(
        trainer()?
            .held_out(&[], &[])
            .run_epochs(&inputs, &labels, 1),
        "in the held-out samples, the batch is empty",
    );

    let mut paused = trainer()?
        .report_every(1)
        .observer(|_| ControlFlow::Break(()));
    paused.run_epochs(&inputs, &labels, 1)?;
    assert_fails(
        paused.run_epochs(&inputs[2..], &labels[1..], 1),
        "an epoch of 100 samples is under way",
    );
    labels[99] = 4;
    assert_fails(
        paused.run_epochs(&inputs, &labels, 1),
        "the label of row 99 is 4",
    );
    assert_eq!(paused.steps(), 1);
    Ok(())
}

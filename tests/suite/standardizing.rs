//! Networks that take and give numbers in any units.

use curvet::dual::Precision;
use curvet::nn::Target;
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

fn assert_learns_prices<T: Precision + sam::Scalar + Target<T>>() -> Outcome {
    let draws = normals(600, 0);
    // An area, a year and a column that never changes; then a price and a tiny rate.
    let input = |it: &[f64]| [1500.0 + 400.0 * it[0], 1990.0 + 10.0 * it[1], 0.1];
    let target = |it: &[f64]| [3e5 + 5e4 * (it[0] + it[1].tanh()), 1e-6 * it[1]];
    let inputs: Vec<T> = draws.chunks(2).flat_map(input).map(T::narrow).collect();
    let targets: Vec<T> = draws.chunks(2).flat_map(target).map(T::narrow).collect();
    let network = Mlp::new(&[3, 8, 2], Activation::Tanh)?.with_precision::<T>();
    let optimizer = AutoSoap::new(&network.shapes());
    let mut trainer = Trainer::new(
        network.standardized(&inputs, &targets)?,
        Loss::squared_error(),
        optimizer,
    )?;
    trainer.run_epochs(&inputs, &targets, 100)?;
    let found = trainer
        .network()
        .predict(&input(&[0.5, -1.0]).map(T::narrow))?;
    for (found, expected) in found.into_iter().zip(target(&[0.5, -1.0])) {
        assert_close(&[found.widen()], &[expected], 0.02);
    }
    Ok(())
}

#[test]
fn a_tanh_network_learns_raw_prices() -> Outcome {
    assert_learns_prices::<f64>()?;
    assert_learns_prices::<f32>()
}

#[test]
fn it_equals_standardizing_by_hand() -> Outcome {
    let bare = Mlp::new(&[2, 3, 1], Activation::Tanh)?.initialized(Init::Uniform(1.0), 1)?;
    for unit in [1.0, 1e-200, 1e200] {
        let inputs = [10.0 * unit, 7.0, 30.0 * unit, 7.0];
        let network = bare.clone().standardized(&inputs, &[100.0, 108.0])?;
        let output = bare.predict(&[2.0, 1.0])?[0];
        assert_close(
            &network.predict(&[40.0 * unit, 8.0])?,
            &[104.0 + 4.0 * output],
            1e-14,
        );

        let mut loss = BatchLoss::new(&network, Loss::squared_error())?;
        loss.set_batch(&[40.0 * unit, 8.0], &[116.0])?;
        let expected = 0.5 * (output - 3.0).powi(2);
        assert_close(
            &[loss.function().value(network.weights())?],
            &[expected],
            1e-13,
        );
        assert_close(
            &[network.score(&[40.0 * unit, 8.0], &[116.0])?.loss],
            &[16.0 * expected],
            1e-13,
        );
        assert_fails(
            BatchLoss::new(&network, Loss::cross_entropy()),
            "standardized for numeric targets",
        );
        assert_eq!(
            serde_json::from_str::<Mlp>(&serde_json::to_string(&network)?)?,
            network
        );
    }
    let classifier = Mlp::new(&[1, 2], Activation::Tanh)?;
    let standardized = classifier.clone().standardized(&[10.0, 30.0], &[0, 1])?;
    assert_eq!(
        standardized
            .with_precision::<f32>()
            .probabilities(&[40.0])?,
        classifier.with_precision::<f32>().probabilities(&[2.0])?
    );
    assert_fails(
        bare.standardized(&[0.0, f64::NAN], &[1.0]),
        "row 0 of `inputs`",
    );
    Ok(())
}

#[cfg(feature = "safetensors")]
#[test]
fn a_checkpoint_brings_its_means_and_scales() -> Outcome {
    use crate::files::{INPUTS, released, small_network, standardized_trainer};

    let (path, network) = (released("checkpoint-2.safetensors"), small_network()?);
    let optimizer = AutoSoap::new(&network.shapes());
    let bare = Trainer::new(
        network,
        Loss::squared_error().weight_decay(0.001),
        optimizer,
    )?
    .batch_size(2);
    let mut trainers = [bare, standardized_trainer()?];
    for trainer in &mut trainers {
        trainer.resume(&path)?;
        trainer.run_epochs(&INPUTS, &INPUTS, 5)?;
    }
    assert_eq!(trainers[0].network(), trainers[1].network());
    Ok(())
}

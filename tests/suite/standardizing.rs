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
        let output = bare.predict(&[2.0, 1.0 / 7.0])?[0];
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

fn prices(areas: f64, money: f64) -> [Vec<f64>; 2] {
    let sizes = || (0..160).map(|it| f64::from(40 + it * 61 % 160));
    [
        sizes().map(|it| areas * it).collect(),
        sizes().map(|it| money * it.sqrt()).collect(),
    ]
}

fn fresh() -> Outcome<Trainer<'static, curvet::NetworkModel<f64, f64>>> {
    let network = Mlp::new(&[1, 8, 1], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    Ok(Trainer::new(network, Loss::squared_error(), optimizer)?)
}

#[test]
fn a_fresh_network_learns_in_any_units() -> Outcome {
    for (areas, money) in [(1.0, 3e4), (1e-9, 0.1), (0.01, 1e-7), (1e6, 0.1)] {
        let ([inputs, targets], mut by_epochs, mut by_stream) =
            (prices(areas, money), fresh()?, fresh()?);
        by_epochs.run_epochs(&inputs, &targets, 100)?;
        by_stream.run_stream(inputs.chunks(1).zip(targets.chunks(1)).cycle().take(3000))?;
        assert_eq!(by_stream.steps(), 3000);
        for trainer in [by_epochs, by_stream] {
            assert_close(
                &trainer.network().predict(&[49.0 * areas, 196.0 * areas])?,
                &[7.0 * money, 14.0 * money],
                0.02,
            );
        }
    }
    Ok(())
}

#[test]
fn samples_near_one_and_a_network_that_has_learned_are_left_alone() -> Outcome {
    let ([inputs, targets], [mut usual, bare]) = (prices(0.01, 0.1), [fresh()?, fresh()?]);
    let mut bare = bare.without_standardizing();
    usual.run_epochs(&inputs, &targets, 3)?;
    bare.run_epochs(&inputs, &targets, 3)?;
    assert_eq!(usual.network(), bare.network());

    let ([inputs, targets], learned) = (
        prices(1.0, 1.0),
        Mlp::from_weights(&[1, 1, 1], Activation::Relu, vec![0.05, 4.7, 1.0, 0.0])?,
    );
    let mut tuning = Trainer::new(
        learned.clone(),
        Loss::squared_error(),
        GradientDescent::new(1e-9),
    )?;
    tuning.run_epochs(&inputs, &targets, 1)?;
    assert_close(
        &tuning.network().predict(&[50.0])?,
        &learned.predict(&[50.0])?,
        1e-4,
    );
    Ok(())
}

#[test]
fn a_column_that_is_constant_but_for_rounding_is_constant() -> Outcome {
    for unit in [1.0, 1e-30, 1e30] {
        let network = Mlp::from_weights(&[1, 1], Activation::Tanh, vec![1.0, 0.0])?;
        let network =
            network.standardized(&[0.3, 0.1 + 0.2, 0.3].map(|it| it * unit), &[0.0, 1.0, 2.0])?;
        assert_close(&network.predict(&[0.31 * unit])?, &[1.0], 0.05);
    }
    Ok(())
}

#[test]
fn weights_that_are_no_numbers_have_no_score() -> Outcome {
    let network = Mlp::from_weights(&[1, 2], Activation::Tanh, vec![f64::NAN; 4])?;
    assert_fails(network.score(&[1.0], &[0]), "an output for row 0 is NaN");
    assert_fails(network.classify(&[1.0]), "a weight is not finite");
    assert_fails(
        Trainer::new(network, Loss::cross_entropy(), Adam::new(0.1)),
        "weight 0 is NaN",
    );
    Ok(())
}

//! Models of one's own that predict, are scored and draw random numbers.

use std::ops::ControlFlow;

use curvet::prelude::*;
use curvet::{Batch, Model, Noise};

use crate::{Outcome, assert_close, assert_fails, normals};

#[test]
fn a_predictor_trains_and_scores_as_the_network_that_it_equals() -> Outcome {
    let (inputs, network) = (normals(90, 0), Mlp::new(&[2, 3], Activation::Identity)?);
    let labels = Vec::from_iter(
        inputs
            .chunks(2)
            .map(|it| usize::from(it[0] > 0.0) + usize::from(it[1] > 1.0)),
    );
    let model = Predictor::new((2, 3), Loss::cross_entropy(), |w, inputs, _| {
        inputs.affine(Array::new(2, 3, &w[..6]), Array::row(&w[6..]))
    })?;
    let mut own = Trainer::for_model(model, network.weights(), Sam::new(0.1))?;
    let mut usual = Trainer::new(network, Loss::cross_entropy(), Sam::new(0.1))?;
    own.run_epochs(&inputs, &labels, 100)?;
    usual.run_epochs(&inputs, &labels, 100)?;
    assert_close(
        &own.predict(&inputs)?,
        &usual.network().predict(&inputs)?,
        1e-10,
    );
    assert_eq!(own.classify(&inputs)?, usual.network().classify(&inputs)?);
    assert_eq!(
        own.score(&inputs, &labels)?.accuracy,
        usual.score(&inputs, &labels)?.accuracy
    );
    Ok(())
}

type Disturbed = fn(Array, &mut Noise) -> Array;

/// Fits y = x through disturbed inputs of 1.
fn shrinking(
    disturbed: Disturbed,
    seed: u64,
) -> Outcome<Trainer<'static, Predictor<'static, f64, f64>>> {
    let model = Predictor::new((1, 1), Loss::squared_error(), move |w, inputs, noise| {
        w[0] * disturbed(inputs, noise)
    })?;
    Ok(Trainer::for_model(model, &[0.0], AutoSoap::new(&[(1, 1)]))?.seed(seed))
}

/// Noise of variance v shrinks the slope to 1 / (1 + v).
#[test]
fn noise_has_its_law_in_training_and_is_off_in_scoring() -> Outcome {
    let kinds: [(Disturbed, f64); 3] = [
        (|x, noise| noise.dropout(x, 0.25), 1.0 / 3.0),
        (|x, noise| x + noise.normal(x.rows(), 1), 1.0),
        (|x, noise| x * 2.0 * noise.uniform(x.rows(), 1), 1.0 / 3.0),
    ];
    for (disturbed, variance) in kinds {
        let mut trainer = shrinking(disturbed, 0)?;
        trainer.run_epochs(&[1.0; 100], &[1.0; 100], 500)?;
        let slope = trainer.weights()[0];
        assert_close(&[slope], &[1.0 / (1.0 + variance)], 0.03);
        assert_eq!(trainer.predict(&[2.0; 3])?, [2.0 * slope; 3]);
        assert_close(
            &[trainer.score(&[1.0; 9], &[1.0; 9])?.loss],
            &[0.5 * (1.0 - slope).powi(2)],
            1e-14,
        );
    }
    Ok(())
}

#[cfg(feature = "safetensors")]
#[test]
fn the_draws_follow_from_the_seed_and_the_step() -> Outcome {
    let folder = tempfile::tempdir()?;
    let run = |seed: u64, name: &str, epochs: u64| -> Outcome<f64> {
        let mut trainer = shrinking(|x, noise| noise.dropout(x, 0.5), seed)?
            .report_every(999)
            .checkpoint(folder.path().join(name));
        trainer.run_epochs(&[1.0; 70], &[1.0; 70], epochs)?;
        Ok(trainer.weights()[0])
    };
    let whole = run(0, "whole", 70)?;
    assert!(run(0, "broken", 40)? != whole && run(1, "other", 70)? != whole);
    assert_eq!(run(0, "broken", 70)?, whole);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Outcome {
    let fails = |disturbed: Disturbed, phrase| {
        shrinking(disturbed, 0)
            .map(|mut it| assert_fails(it.run_epochs(&[1.0; 3], &[1.0; 3], 1), phrase))
    };
    fails(|x, noise| noise.dropout(x, 1.0), "the rate of dropout is 1")?;
    fails(
        |x, _| x.transpose(),
        "a 1 x 3 array for 3 samples of 1 outputs",
    )?;
    assert_fails(
        shrinking(|x, _| x, 0)?.run_epochs(&[1.0], &[f64::NAN], 1),
        "row 0 of `targets`",
    );
    Ok(())
}

/// The mean of its inputs, scored by its distance from the first held-out one.
struct Mean(Function<'static>);

impl Model for Mean {
    type Scalar = f64;
    type Target = f64;

    fn check_batch(&self, batch: Batch<Self>) -> Result<usize, curvet::Error> {
        Ok(batch.inputs.len())
    }

    fn loss(
        &mut self,
        _: &[f64],
        batch: Batch<Self>,
        _: u64,
    ) -> Result<&mut dyn Curvature<Scalar = f64>, curvet::Error> {
        self.0.set_data(batch.inputs)?;
        Ok(&mut self.0)
    }

    fn score(
        &mut self,
        weights: &[f64],
        batch: Batch<Self>,
        _: usize,
    ) -> Result<nn::Score, curvet::Error> {
        Ok(nn::Score::new((weights[0] - batch.inputs[0]).abs(), None))
    }
}

#[test]
fn a_model_can_be_written_from_scratch() -> Outcome {
    let stop = |it: curvet::Progress| {
        if it.held_out.unwrap().loss < 1e-9 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let model = Mean(Function::new_with_data(|w, data| {
        data.iter().map(|it| (w[0] - it).powi(2)).sum()
    }));
    let mut trainer = Trainer::for_model(model, &[0.0], GradientDescent::new(0.1))?
        .held_out(&[3.0], &[])
        .observer(stop);
    assert_eq!(
        trainer.run_epochs(&[1.0, 5.0], &[], 500)?,
        curvet::Ending::Stopped
    );
    Ok(())
}

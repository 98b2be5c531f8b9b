//! The training loop on a user's own function.

use std::ops::ControlFlow;

use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

/// The loss of an `Mlp` with one input and one output.
pub fn line() -> Function<'static> {
    let errors = |w: &[Var], data: &[Var]| {
        let root = ((data.len() / 2) as f64).sqrt();
        (data
            .chunks(2)
            .map(|row| (w[0] * row[0] + w[1] - row[1]) / root))
        .collect()
    };
    Function::least_squares_with_data(errors)
}

#[test]
fn a_function_trains_as_the_network_that_it_equals() -> Outcome {
    let (inputs, targets, test) = (normals(23, 0), normals(23, 1), normals(22, 2));
    macro_rules! reports {
        ($trainer:expr) => {{
            let mut seen = Vec::new();
            let mut trainer = ($trainer?.batch_size(5).seed(4).patience(2))
                .held_out(&test[..11], &test[11..])
                .observer(|progress| {
                    seen.extend([progress.training_loss, progress.held_out.unwrap().loss]);
                    ControlFlow::Continue(())
                });
            assert_eq!(
                trainer.run_epochs(&inputs, &targets, 500)?,
                curvet::Ending::EarlyStop
            );
            let weights = trainer.weights().to_vec();
            drop(trainer);
            [seen, weights].concat()
        }};
    }
    let network = Mlp::from_weights(&[1, 1], Activation::Identity, vec![2.0, -1.0])?;
    assert_close(
        &reports!(Trainer::for_function(
            line(),
            &[2.0, -1.0],
            (1, 1),
            Sam::new(0.05)
        )),
        &reports!(Trainer::new(network, Loss::squared_error(), Sam::new(0.05))),
        1e-12,
    );
    Ok(())
}

#[test]
fn samples_need_no_targets_and_the_function_no_residuals() -> Outcome {
    let surprise = Function::new_with_data(|w, data| {
        let terms = data
            .iter()
            .map(|x| w[1] + 0.5 * ((x - w[0]) / w[1].exp()).powi(2));
        terms.sum::<Var>() / data.len() as f64
    });
    let mut trainer = Trainer::for_function(surprise, &[0.0; 2], (1, 0), AutoSam::default())?;
    trainer.run_epochs(&[1.0, 5.0], &[], 1000)?;
    assert_close(trainer.weights(), &[3.0, 2.0_f64.ln()], 1e-4);
    Ok(())
}

#[cfg(feature = "safetensors")]
#[test]
fn a_function_s_run_resumes_bit_for_bit() -> Outcome {
    let (folder, inputs, targets) = (tempfile::tempdir()?, normals(90, 0), normals(90, 1));
    let path = folder.path().join("run");
    let trainer = || Trainer::for_function(line(), &[0.0; 2], (1, 1), AutoSoap::new(&[(1, 2)]));
    let (mut unbroken, mut resumed) = (trainer()?, trainer()?);
    unbroken.run_epochs(&inputs, &targets, 100)?;
    trainer()?
        .checkpoint(&path)
        .run_epochs(&inputs, &targets, 13)?;
    resumed.resume(&path)?;
    resumed.run_epochs(&inputs, &targets, 100)?;
    assert_eq!(resumed.weights(), unbroken.weights());
    let mut wider = Trainer::for_function(line(), &[0.0; 3], (1, 1), AutoSoap::new(&[(1, 3)]))?;
    assert_fails(wider.resume(&path), "its `weight_count` is 2");
    Ok(())
}

#[test]
fn what_does_not_fit_is_named() -> Outcome {
    let trainer =
        |f, weights: &[f64], widths| Trainer::for_function(f, weights, widths, Adam::new(0.1));
    assert_fails(
        trainer(Function::new(|w| w[0]), &[0.0], (1, 1)),
        "takes no data",
    );
    assert_fails(trainer(line(), &[0.0, f64::NAN], (1, 1)), "weight 1 is NaN");
    assert_fails(trainer(line(), &[0.0; 2], (0, 1)), "0 inputs");
    let mut good = trainer(line(), &[0.0; 2], (1, 1))?;
    assert_fails(
        good.run_epochs(&[0.0; 3], &[0.0; 2], 1),
        "3 inputs and 2 targets are not whole samples of 1 and 1",
    );
    assert_fails(good.run_stream([([0.0; 0], [0.0; 0])]), "empty");
    assert_fails(good.run_stream([([f64::NAN], [0.0])]), "not finite");
    assert_eq!((good.steps(), good.weights()), (0, &[0.0; 2][..]));
    Ok(())
}

#[test]
fn a_held_out_loss_that_is_no_number_does_not_end_a_run_as_done() -> Outcome {
    for bad in [f64::NAN, f64::INFINITY] {
        let inputs = [bad, 1.0];
        let trainer = Trainer::for_function(line(), &[0.1; 2], (1, 1), Adam::new(0.1))?;
        assert_fails(
            trainer
                .held_out(&inputs, &[1.0, 2.0])
                .patience(3)
                .run_epochs(&[1.0], &[2.0], 500),
            "the held-out loss is",
        );
    }
    Ok(())
}

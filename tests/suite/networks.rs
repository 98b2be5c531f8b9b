//! Networks against a forward pass in plain loops, and the extreme learning machine.

use curvet::dual::{forward, logsumexp};
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};
use common::{digits, median};

const SIZES: [usize; 4] = [3, 5, 4, 2];
const ROWS: usize = 7;

/// The outputs for one sample, and the sum of the squared weights without the biases.
fn by_loops<T: Real>(activation: Activation, mut weights: &[T], sample: &[f64]) -> (Vec<T>, T) {
    let (mut units, mut squares): (Vec<T>, _) =
        (sample.iter().map(|&x| T::constant(x)).collect(), T::zero());
    for (depth, &width) in SIZES[1..].iter().enumerate() {
        let activate = |x: T| match activation {
            _ if depth == 0 => x,
            Activation::Tanh => x.tanh(),
            Activation::Sigmoid => (T::one() + (-x).exp()).recip(),
            Activation::Relu => x.max(T::zero()),
            Activation::Softplus => x.exp().ln_1p(),
            _ => x,
        };
        let (matrix, bias) = (
            weights.split_off(..units.len() * width).unwrap(),
            weights.split_off(..width).unwrap(),
        );
        units = (0..width)
            .map(|out| {
                bias[out]
                    + units
                        .iter()
                        .zip(matrix.chunks(width))
                        .map(|(&x, row)| activate(x) * row[out])
                        .sum::<T>()
            })
            .collect();
        squares += matrix.iter().map(|&w| w * w).sum::<T>();
    }
    (units, squares)
}

#[test]
fn predictions_losses_and_derivatives_match_plain_loops() -> Outcome {
    let (inputs, targets, labels) = (
        normals(3 * ROWS, 1),
        normals(2 * ROWS, 2),
        [0, 1, 1, 0, 1, 0, 0],
    );
    for activation in [
        Activation::Tanh,
        Activation::Sigmoid,
        Activation::Relu,
        Activation::Softplus,
        Activation::Identity,
    ] {
        let network = Mlp::new(&SIZES, activation)?.initialized(Init::Uniform(1.0), 3)?;
        let (w, v) = (network.weights(), normals(network.weights().len(), 4));
        let outputs: Vec<Vec<f64>> = inputs
            .chunks(3)
            .map(|sample| by_loops(activation, w, sample).0)
            .collect();
        assert_close(&network.predict(&inputs)?, &outputs.concat(), 1e-13);
        let probabilities: Vec<f64> = outputs
            .iter()
            .flat_map(|z| [(z[0] - z[1]).sigmoid(), (z[1] - z[0]).sigmoid()])
            .collect();
        assert_close(&network.probabilities(&inputs)?, &probabilities, 1e-13);

        let mut classifier =
            BatchLoss::new(&network, Loss::cross_entropy().summed().weight_decay(0.3))?;
        classifier.set_batch(&inputs, &labels)?;
        let penalised = |w: &[Dual]| {
            let losses = inputs
                .chunks(3)
                .map(|sample| by_loops(activation, w, sample).0)
                .zip(labels)
                .map(|(z, label)| logsumexp(&z) - z[label]);
            losses.sum::<Dual>() + 0.15 * by_loops(activation, w, &inputs[..3]).1
        };
        assert_close(
            &classifier.function().gradient(w)?,
            &forward::gradient(penalised, w),
            1e-12,
        );

        let mut regressor = BatchLoss::new(&network, Loss::squared_error())?;
        regressor.set_batch(&inputs, &targets)?;
        let mean = outputs
            .concat()
            .iter()
            .zip(&targets)
            .map(|(z, target)| 0.5 * (z - target).powi(2))
            .sum::<f64>()
            / ROWS as f64;
        assert_close(
            &[regressor.value(w)?, network.score(&inputs, &targets)?.loss],
            &[mean; 2],
            1e-13,
        );

        for f in [classifier.function(), regressor.function()] {
            for report in [
                check::gradient(f, w)?,
                check::hessian_product(f, w, &v)?,
                check::gauss_newton_product(f, w, &v)?,
            ] {
                assert!(report.agrees(), "{activation}: {report}");
            }
        }
    }
    Ok(())
}

#[test]
fn initialisers_have_their_variances_and_follow_their_seeds() -> Outcome {
    let drawn = |init, seed| Mlp::new(&[300, 100], Activation::Tanh)?.initialized(init, seed);
    for (init, variance) in [
        (Init::Uniform(0.3), 0.03),
        (Init::Glorot, 2.0 / 400.0),
        (Init::He, 2.0 / 300.0),
    ] {
        assert_close(
            &[dual::squared_norm(&drawn(init, 1)?.weights()[..30_000]) / 30_000.0],
            &[variance],
            0.03,
        );
        assert!(drawn(init, 1)? == drawn(init, 1)? && drawn(init, 1)? != drawn(init, 2)?);
    }
    assert_fails(drawn(Init::Uniform(f64::NAN), 0), "bound is NaN");
    Ok(())
}

#[test]
fn bad_shapes_and_batches_are_named_and_change_nothing() -> Outcome {
    assert_fails(Mlp::new(&[3], Activation::Tanh), "at least");
    assert_fails(Mlp::new(&[3, 0, 2], Activation::Tanh), "from 1 to");
    assert_fails(Mlp::new(&[1 << 20, 1 << 20], Activation::Tanh), "2^30");
    assert_fails(
        Mlp::from_weights(&[2, 1], Activation::Tanh, vec![0.0; 4]),
        "have 3 weights, not 4",
    );

    let network = Mlp::new(&[2, 3], Activation::Tanh)?;
    assert_fails(
        BatchLoss::new(&network, Loss::cross_entropy().weight_decay(-1.0)),
        "weight decay is -1",
    );
    let mut loss = BatchLoss::new(&network, Loss::cross_entropy())?;
    loss.set_batch(&[1.0, 2.0], &[2])?;
    let before = loss.value(network.weights())?;
    assert_fails(loss.set_batch(&[], &[]), "empty");
    assert_fails(loss.set_batch(&[1.0, 2.0, 3.0], &[0]), "rows of 2");
    assert_fails(
        loss.set_batch(&[1.0, 2.0], &[0, 1]),
        "1 rows of inputs need 1",
    );
    assert_fails(
        loss.set_batch(&[0.0; 4], &[0, 3]),
        "the label of row 1 is 3, but the network has only 3 classes",
    );
    assert_fails(
        loss.set_batch(&[0.0, 0.0, 0.0, f64::NAN], &[0, 0]),
        "row 1 of `inputs` holds NaN",
    );
    assert_fails(loss.value(&[0.0; 10]), "have 9 weights, not 10");
    assert_eq!(loss.value(network.weights())?, before);
    assert_eq!(network.predict(&[])?, [0.0; 0]);
    Ok(())
}

#[test]
fn an_extreme_learning_machine_reads_digits() -> Outcome {
    let (pixels, labels) = digits::load()?;
    let (train, test) = pixels.split_at(1347 * digits::PIXELS);
    let accuracy = |seed| {
        ExtremeLearningMachine::new(&[64, 500, 10])
            .seed(seed)
            .fit(train, &labels[..1347])?
            .score(test, &labels[1347..])
    };
    let accuracies: Vec<f64> = (0..9)
        .map(|seed| accuracy(seed).map(|score| score.accuracy.unwrap()))
        .collect::<Result<_, _>>()?;
    println!("median accuracy {}", median(accuracies.clone()));
    assert!(median(accuracies.clone()) >= 0.95, "{accuracies:?}");
    Ok(())
}

#[test]
fn its_output_layer_is_the_least_squares_solution_in_any_units() -> Outcome {
    let times: Vec<f64> = (0..60).map(|step| 2e6 + 100.0 * f64::from(step)).collect();
    let targets: Vec<f64> = (0..60).map(|step| (0.1 * f64::from(step)).sin()).collect();
    let machine = ExtremeLearningMachine::new(&[1, 30, 1]);
    assert!(machine.fit(&times, &targets)?.score(&times, &targets)?.loss < 1e-9);

    // With a ridge, the penalised loss is stationary in the output layer.
    let network = machine.ridge(0.5).fit(&times, &targets)?;
    let mut loss = BatchLoss::new(&network, Loss::squared_error().summed().weight_decay(0.5))?;
    loss.set_batch(&times, &targets)?;
    assert!(
        loss.function().gradient(network.weights())?[60..]
            .iter()
            .all(|slope| slope.abs() < 1e-9)
    );
    Ok(())
}

#[test]
fn it_is_safe_when_rank_deficient() -> Outcome {
    let machine = ExtremeLearningMachine::new(&[2, 50, 1]);
    let (inputs, targets) = ([0.0, 7.0, 1.0, 7.0, 1.0, 7.0], [5.0, 1.0, 3.0]);
    assert_close(
        &machine.fit(&inputs, &targets)?.predict(&inputs)?,
        &[5.0, 2.0, 2.0],
        1e-10,
    );
    assert_close(
        &machine.fit(&[0.3; 6], &targets)?.predict(&[0.3, 0.3])?,
        &[3.0],
        1e-10,
    );
    let single = machine.fit(&inputs.map(|x| x as f32), &[5.0_f32, 1.0, 3.0])?;
    assert!(single.weights().iter().all(|weight| weight.abs() < 10.0));
    Ok(())
}

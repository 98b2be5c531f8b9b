//! AutoSoap needs no tuning, whatever the loss's units and the matrices' shapes.

use curvet::dual::Precision;
use curvet::prelude::*;
use curvet::sam::from_gradient;

use crate::{Outcome, assert_close, assert_fails, normals};
use common::{generator, median, regions};

fn estimate_after<T: Precision + sam::Scalar>(
    steps: usize,
    mut f: Function<T>,
    start: &[f64],
) -> Outcome<Vec<f64>> {
    let mut w: Vec<T> = start.iter().map(|&x| T::narrow(x)).collect();
    let mut optimizer = AutoSoap::new(&[(1, w.len())]);
    (0..steps).try_for_each(|_| optimizer.step(&mut f, &mut w).map(drop))?;
    Ok(optimizer.estimate(&w).iter().map(|x| x.widen()).collect())
}

/// Holds in both precisions, and whatever the units and the zero of f.
#[track_caller]
fn assert_ends(objective: fn(&[Var]) -> Var, start: &[f64], is_right: fn(&[f64]) -> bool) {
    for (scale, offset) in [(1.0, 0.0), (1.0, -50.0), (1e-20, 0.0), (1e20, 1e25)] {
        let f = Function::new(|x| scale * objective(x) + offset);
        for end in [
            estimate_after(3000, f.clone().with_precision::<f32>(), start),
            estimate_after(3000, f, start),
        ] {
            assert!(
                end.as_ref().is_ok_and(|end| is_right(end)),
                "at scale {scale} and offset {offset}: {end:?}"
            );
        }
    }
}

#[test]
fn a_curved_valley() {
    assert_ends(crate::awkward_problems::rosenbrock, &[-1.2, 1.0], |x| {
        (x[0] - 1.0).abs() < 0.01
    });
}

#[test]
fn zero_curvature() {
    assert_ends(|x| (1.0 - x[0]).relu(), &[-20.0], |x| x[0] >= 1.0);
    assert_ends(
        |x| (x[0] - 3.0).abs() + (x[1] + 1.0).abs(),
        &[0.0; 2],
        |x| (x[0] - 3.0).abs() + (x[1] + 1.0).abs() < 0.05,
    );
}

#[test]
fn a_slope_without_end_is_an_error_before_the_weights_overflow() {
    let mut slope = Function::new(|x| x[0]).with_precision::<f32>();
    let (mut optimizer, mut w) = (AutoSoap::new(&[(1, 1)]), [0.0]);
    assert_fails(
        (0..100_000).try_for_each(|_| optimizer.step(&mut slope, &mut w).map(drop)),
        "diverged",
    );
    assert!((f32::MIN..-1e9).contains(&w[0]));
}

#[test]
fn negative_curvature() {
    assert_ends(|x| x[0].cos(), &[0.1], |x| x[0].cos() < -0.9999);
}

#[test]
fn a_minimum_far_from_the_start() {
    let log_cosh = |x: &[Var]| x.iter().map(|&x| dual::logsumexp(&[x, -x])).sum();
    assert_ends(log_cosh, &[1000.0, 3.0, -500.0], |x| {
        x.iter().all(|x| x.abs() < 0.01)
    });
    assert_ends(
        |x| (x[0] - 1e4).powi(2),
        &[0.0],
        |x| (x[0] - 1e4).abs() < 1.0,
    );
}

#[test]
fn a_zero_gradient_leaves_the_weights_alone_until_there_is_one() -> Outcome {
    let mut f = Function::new_with_data(|w, target| (w[0] - target[0]).powi(2));
    let (mut optimizer, mut w) = (AutoSoap::new(&[(1, 1)]), [1.0]);
    for target in [1.0, 3.0] {
        f.set_data(&[target])?;
        (0..500).try_for_each(|_| optimizer.step(&mut f, &mut w).map(drop))?;
        assert_close(optimizer.estimate(&w), &[target], 1e-4);
    }
    Ok(())
}

/// Whole, split into blocks, too thin for a basis, and empty. The first two are shared among threads.
#[test]
#[ignore = "slow"]
fn matrices_of_any_shape_reach_a_minimum_on_any_number_of_threads() -> Outcome {
    let shapes = [(3000, 9), (130, 200), (1, 2000), (0, 5), (1, 1)];
    let len = shapes.iter().map(|(rows, columns)| rows * columns).sum();
    let goal: Vec<f32> = normals(len, 0).into_iter().map(|it| it as f32).collect();
    let run = || -> Result<Vec<f32>, sam::Error> {
        let mut bowl = from_gradient(|w: &[f32], g: &mut [f32]| {
            (g.iter_mut().zip(w).zip(&goal)).for_each(|((g, w), goal)| *g = w - goal);
            g.iter().map(|g| 0.5 * g * g).sum()
        });
        let (mut optimizer, mut w) = (AutoSoap::new(&shapes), vec![0.0; len]);
        (0..800).try_for_each(|_| optimizer.step(&mut bowl, &mut w).map(drop))?;
        let stored: usize = optimizer.state().vectors.values().map(Vec::len).sum();
        assert!(stored < 16 * len, "{stored} numbers for {len} weights");
        Ok(optimizer.estimate(&w).to_vec())
    };
    let on = |threads| {
        Outcome::Ok(
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()?
                .install(run)?,
        )
    };
    let found = on(1)?;
    let worst = (found.iter().zip(&goal)).fold(0.0, |worst, (w, goal)| (w - goal).abs().max(worst));
    assert!(worst < 0.05, "{worst}");
    assert!(found == on(3)?);
    Ok(())
}

#[test]
fn it_beats_the_paper_s_annealing_on_four_regions_in_a_fifth_of_the_steps() -> Outcome {
    let (inputs, labels) = regions::held_out(0.0);
    let loss = |seed| -> Outcome<f64> {
        let (network, mut generator) = (regions::network(seed)?, generator(seed));
        let optimizer = AutoSoap::new(&network.shapes());
        let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?;
        trainer.run_stream(
            (0..regions::STEPS / 5).map(|_| regions::samples(regions::BATCH, 0.0, &mut generator)),
        )?;
        Ok(trainer.network().score(&inputs, &labels)?.loss)
    };
    let losses: Vec<f64> = (0..5).map(loss).collect::<Outcome<_>>()?;
    assert!(median(losses.clone()) < 0.117, "{losses:?}");
    Ok(())
}

#[test]
fn weights_or_a_state_of_other_shapes_are_refused() -> Outcome {
    let mut f = Function::new(|w| w.iter().map(|w| w * w).sum());
    let mut optimizer = AutoSoap::new(&[(2, 3)]);
    assert_fails(optimizer.step(&mut f, &mut [1.0; 5]), "5");
    optimizer.step(&mut f, &mut [1.0; 6])?;
    assert_fails(
        AutoSoap::new(&[(3, 2)]).restore(&optimizer.state()),
        "other shapes",
    );
    Ok(())
}

/// The way to it is a long and narrow valley, across which the best step is tiny.
#[test]
fn a_fast_oscillation_is_fitted_on_a_full_batch() -> Outcome {
    let inputs = Vec::from_iter((0..64).map(|index| f64::from(index) / 31.5 - 1.0));
    let targets = Vec::from_iter(inputs.iter().map(|x| (16.0 * x).sin()));
    let network = Mlp::new(&[1, 24, 24, 1], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    let mut trainer = Trainer::new(network, Loss::squared_error(), optimizer)?.batch_size(64);
    trainer.run_epochs(&inputs, &targets, 2000)?;
    assert!(trainer.score(&inputs, &targets)?.loss < 1e-3);
    Ok(())
}

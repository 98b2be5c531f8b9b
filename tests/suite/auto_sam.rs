//! AutoSam needs no tuning, and survives problems that give it little to go on.

use curvet::prelude::*;
use rayon::prelude::*;

use crate::{Outcome, assert_close};
use common::{generator, median, regions};

fn average_after<T: dual::Precision + sam::Scalar>(
    steps: usize,
    mut f: Function<T>,
    start: &[f64],
) -> Outcome<Vec<f64>> {
    let (mut optimizer, mut w): (_, Vec<T>) = (
        AutoSam::default(),
        start.iter().map(|&x| T::narrow(x)).collect(),
    );
    (0..steps).try_for_each(|_| optimizer.step(&mut f, &mut w).map(drop))?;
    Ok(optimizer.average().iter().map(|x| x.widen()).collect())
}

/// Holds in both precisions and whatever the units of f.
#[track_caller]
fn assert_ends(objective: fn(&[Var]) -> Var, start: &[f64], is_right: fn(&[f64]) -> bool) {
    for scale in [1e-6, 1.0, 1e6] {
        let f = Function::new(|x| scale * objective(x));
        for average in [
            average_after(2000, f.clone().with_precision::<f32>(), start),
            average_after(2000, f, start),
        ] {
            assert!(
                average.as_ref().is_ok_and(|average| is_right(average)),
                "at scale {scale}: {average:?}"
            );
        }
    }
}

#[test]
fn a_zero_gradient_leaves_the_weights_alone_until_there_is_one() -> Outcome {
    let mut f = Function::new_with_data(|w, target| (w[0] - target[0]).powi(2));
    let (mut optimizer, mut w) = (AutoSam::default(), [1.0]);
    for target in [1.0, 3.0] {
        f.set_data(&[target])?;
        (0..300).try_for_each(|_| optimizer.step(&mut f, &mut w).map(drop))?;
        assert_close(optimizer.average(), &[target], 1e-4);
    }
    Ok(())
}

#[test]
fn zero_curvature() {
    assert_ends(|x| x[0], &[0.0], |x| (-1e9..-1.0).contains(&x[0]));
    assert_ends(
        |x| (x[0] - 3.0).abs() + (x[1] + 1.0).abs(),
        &[0.0, 0.0],
        |x| (x[0] - 3.0).abs() + (x[1] + 1.0).abs() < 0.05,
    );
    assert_ends(
        |x| (1.0 - x[0]).relu(),
        &[-20.0],
        |x| (1.0..1e3).contains(&x[0]),
    );
}

#[test]
fn negative_curvature() {
    assert_ends(
        |x| x[0].powi(4) / 4.0 - x[0] * x[0] / 2.0 + x[1] * x[1],
        &[0.01, 0.5],
        |x| (x[0].abs() - 1.0).abs() + x[1].abs() < 1e-3,
    );
    assert_ends(|x| x[0].cos(), &[0.1], |x| x[0].cos() < -0.9999);
}

#[test]
fn log_cosh_from_far_away() {
    let log_cosh = |x: &[Var]| x.iter().map(|&x| dual::logsumexp(&[x, -x])).sum();
    for start in [&[5.0][..], &[30.0, -20.0], &[1000.0, 3.0, -500.0]] {
        assert_ends(log_cosh, start, |x| x.iter().all(|x| x.abs() < 0.01));
    }
}

#[test]
fn separable_data() {
    assert_ends(
        |w| (-w[0] - w[1]).softplus() + (w[1] - 2.0 * w[0]).softplus(),
        &[0.0, 0.0],
        |w| (w[0] + w[1]).min(2.0 * w[0] - w[1]) > 9.0 && w[0] < 1e6,
    );
}

#[test]
fn a_start_whose_gradient_is_far_larger_than_later_ones() {
    assert_ends(
        |x| x[0].exp() - 2.0 * x[0],
        &[60.0],
        |x| (x[0] - 2.0_f64.ln()).abs() < 1e-3,
    );
    assert_ends(crate::awkward_problems::rosenbrock, &[-1.2, 1.0], |x| {
        (x[0] - 1.0).abs() < 0.02
    });
}

#[test]
fn it_beats_the_paper_s_annealing_on_four_regions_in_a_fifth_of_the_steps() -> Outcome {
    let (inputs, labels) = regions::held_out(0.0);
    let loss = |seed| -> Outcome<f64> {
        let (mut trainer, mut generator) = (
            Trainer::new(
                regions::network(seed)?,
                Loss::cross_entropy(),
                AutoSam::default(),
            )?,
            generator(seed),
        );
        trainer.run_stream(
            (0..regions::STEPS / 5).map(|_| regions::samples(regions::BATCH, 0.0, &mut generator)),
        )?;
        Ok(trainer.network().score(&inputs, &labels)?.loss)
    };
    let losses: Vec<f64> = (0..9).into_par_iter().map(loss).collect::<Outcome<_>>()?;
    assert!(
        median(losses.clone()) < 0.125 && losses.iter().all(|&loss| loss < 0.3),
        "{losses:?}"
    );
    Ok(())
}

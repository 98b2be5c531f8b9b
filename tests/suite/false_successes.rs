//! Fits that tempt a solver to stop at a wrong point. The least sums are from mpmath and MINPACK.

use curvet::prelude::*;
use rand::RngExt;

use crate::methods::Method;
use crate::samples::{Samples, decay, grid, noise, peak};
use crate::{Outcome, assert_close, assert_fails};
use common::generator;

#[track_caller]
fn assert_fits_or_fails(samples: &Samples, start: &[f64], most: f64) {
    if let Ok(fit) = samples.fit(start) {
        assert!(
            fit.sum_of_squares() <= 1.002 * most,
            "from {start:?}: {fit}"
        );
    }
}

/// With a free offset, no stationary point is worse than the mean.
fn scatter_about_the_mean(samples: &Samples) -> f64 {
    let values = || samples.points.iter().map(|point| point.1);
    let mean = values().sum::<f64>() / samples.points.len() as f64;
    values().map(|y| (y - mean).powi(2)).sum()
}

#[test]
fn a_start_at_which_one_term_is_huge() {
    for (spacing, start) in [(2.0, [1.0, 1.0, 1.0]), (0.5, [5.0, 10.0, 20.0])] {
        let samples = Samples::of(decay, &grid(0.0, spacing, 40), &[3.2, -0.075, 22.3], 0.02);
        assert_fits_or_fails(&samples, &start, scatter_about_the_mean(&samples));
    }
}

#[test]
#[ignore = "slow"]
fn no_method_calls_a_steep_start_solved_above_the_mean() {
    let mut faults = Vec::new();
    for seed in 0..crate::cases(40) {
        let mut generator = generator(seed);
        let mut size = |low: f64, high: f64| 10_f64.powf(generator.random_range(low..high));
        let (spacing, count) = (size(-1.0, 0.5), 30);
        let truth = [
            size(-1.0, 2.0),
            -size(-1.5, -0.5) / spacing,
            size(-1.0, 2.0),
        ];
        let start = [size(-1.0, 1.0), size(-0.5, 1.0) / spacing, size(-1.0, 1.0)];
        let samples = Samples::of(decay, &grid(0.0, spacing, count), &truth, 0.02);
        let most = 0.5 * 1.002 * scatter_about_the_mean(&samples);
        let mut f = Function::least_squares(|b| samples.residuals(b));
        for method in Method::defaults() {
            for run in [Method::run_on, Method::run_bare] {
                let solution = run(
                    method,
                    Minimizer::default().max_iterations(1500),
                    &mut f,
                    &start,
                );
                if solution.converged() && solution.value() > most {
                    faults.push(format!("seed {seed}, {method:?}, mean {most}: {solution}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn nearly_parallel_columns() {
    Samples::polynomial(1.7e9, 0.001, 1).assert_fits(&[1.0; 2], 0.1374167);
    Samples::polynomial(4.1559153e9, 190.0, 1).assert_fits(&[0.0; 2], 0.1374169);
    Samples::polynomial(0.0, 1.0, 12).assert_fits(&[1.0; 13], 0.1130851);
    Samples::polynomial(1990.0, 1.0, 4).assert_fits(&[1.0; 5], 0.1358682);
}

#[test]
fn every_method_finds_a_line_through_timestamps() {
    let samples = Samples::polynomial(1.7e9, 0.01, 1);
    let mut f = Function::new(|b| samples.residuals(b).iter().map(|r| r * r).sum());
    for method in Method::all() {
        let solution = method.run_on(Minimizer::default(), &mut f, &[0.0; 2]);
        assert!(
            solution.converged() && solution.value() <= 0.1376,
            "{method:?}: {solution}"
        );
        let solution = method.run_bare(Minimizer::default(), &mut f, &[0.0; 2]);
        assert!(
            !solution.converged() || solution.value() <= 0.1376,
            "{method:?}: {solution}"
        );
    }
}

#[test]
fn columns_that_differ_in_the_sixth_digit() -> Outcome {
    let residual = |b: &[Var], t: f64| {
        let s = if t > 5.0 { t + 1e-6 } else { t };
        b[0] + b[1] * t + b[2] * s - (1.0 + 2.0 * t + 3.0 * s)
    };
    let plane = fit(
        |b| (1..=10).map(|t| residual(b, t.into())).collect(),
        &[0.0; 3],
    )?;
    assert_close(plane.parameters(), &[1.0, 2.0, 3.0], 3e-8);
    Ok(())
}

#[test]
fn a_start_at_which_the_jacobian_is_zero() {
    let bell = |b: &[Var], x: f64| (-(b[0] * x).powi(2)).exp();
    Samples::of(bell, &grid(0.0, 0.1, 20), &[0.8], 0.01).assert_fits(&[0.0], 9.9901432e-4);
    let saturating = |b: &[Var], x: f64| b[0] * (1.0 - (-b[1] * x).exp());
    let samples = Samples::of(saturating, &grid(0.0, 0.5, 20), &[3.0, 0.4], 0.0);
    samples.assert_fits(&[0.0, 0.0], 1e-25);
}

#[test]
fn two_terms_that_start_out_equal_are_parted() {
    let pair = |b: &[Var], x: f64| (-b[0] * x).exp() + (-b[1] * x).exp();
    Samples::of(pair, &grid(0.0, 0.2, 20), &[0.3, 2.0], 0.0).assert_fits(&[1.0, 1.0], 1e-25);
}

#[test]
fn a_peak_that_starts_out_of_sight_is_an_error_that_names_a_parameter() {
    let samples = Samples::of(peak, &grid(0.0, 0.1, 20), &[1.0, 1.0, 0.3], 0.01);
    let fitter = Fitter::default().names(&["height", "centre", "width"]);
    assert_fails(
        fitter.fit(|b| samples.residuals(b), &[1.0, -1e6, 1e-3]),
        "no longer respond to height",
    );
}

#[test]
fn a_dose_of_zero_in_a_four_parameter_logistic() {
    let response = |b: &[Var], x: f64| b[0] + (b[1] - b[0]) / (1.0 + (b[2] / x).powf(b[3]));
    let doses = [0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];
    Samples::of(response, &doses, &[2.0, 100.0, 3.0, 1.2], 1.0)
        .assert_fits(&[0.0, 90.0, 1.0, 1.0], 3.1105047);
}

#[test]
fn tiny_parameters_and_samples() {
    let growth = |b: &[Var], x: f64| b[0] * (b[1] * x / 4e-10).exp();
    Samples::of(growth, &grid(0.1, 0.25, 20), &[1e-11, 3e-10], 1e-13)
        .assert_fits(&[1e-9, 4e-10], 9.390033e-26);
    Samples::of(peak, &grid(1.0, 0.01, 100), &[1.2e-15, 1.4, 0.11], 1e-17)
        .assert_fits(&[1.0, 0.0, 1.0], 5.0149514e-33);
    Samples::of(
        peak,
        &grid(0.0, 0.085 / 99.0, 100),
        &[1.0, 0.0425, 0.01343],
        0.05,
    )
    .assert_fits(&[1.0, 0.0, 0.7], 0.12305202);
}

#[test]
fn a_minimum_near_the_edge_of_the_domain() {
    let power = |b: &[Var], x: f64| b[0] + b[1] * (x + b[2]).powf(4.0 / 3.0);
    Samples::of(power, &grid(0.0, 0.5, 20), &[1.0, 0.5, 0.01], 0.02)
        .assert_fits(&[2.0, 1.0, 0.1], 3.8926838e-3);
}

/// On the corners of two nested rectangles, u² and v² are proportional.
#[test]
fn only_the_redundant_terms_of_a_surface_are_undetermined() -> Outcome {
    for scale in [1.0, 100.0, 1e-3] {
        let corners = [1.0, 1e-4]
            .into_iter()
            .flat_map(|r| [(r, r), (r, -r), (-r, r), (-r, -r)]);
        let points: Vec<(f64, f64)> = corners
            .chain([(0.0, 0.0)])
            .map(|(u, v)| (15.7 * scale * u, 9.4 * scale * v))
            .collect();
        let residual = |b: &[Var], index: usize| {
            let (u, v) = points[index];
            let surface = b[0] + b[1] * u + b[2] * v + b[3] * u * u + b[4] * v * v + b[5] * u * v;
            surface - (3.0 + (u / scale).powi(2) + noise(index))
        };
        let fit = fit(
            |b| (0..9).map(|index| residual(b, index)).collect(),
            &[1.0; 6],
        )?;
        assert_eq!(
            (fit.undetermined(), fit.degrees_of_freedom()),
            (vec![3, 4], 4)
        );
    }
    Ok(())
}

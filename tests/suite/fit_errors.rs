//! Standard errors and intervals with outliers, at extreme sizes, and in large fits.

use curvet::prelude::*;

use crate::samples::{Samples, noise};
use crate::{Outcome, assert_close, assert_fails, normals};
use common::poses::Graph;

fn line(b: &[Var], y: impl Fn(usize) -> f64, count: usize) -> Vec<Var> {
    (0..count)
        .map(|i| b[0] + b[1] * i as f64 - if i == 9 { 1e6 } else { y(i) })
        .collect()
}

/// The figures are from `RLM` of statsmodels 0.15, with the covariance H2 and the scale held at 0.4.
#[test]
fn a_robust_line_agrees_with_statsmodels() -> Outcome {
    let huber = Fitter::default().loss(RobustLoss::Huber(0.4));
    let fitted = huber.fit(
        |b| line(b, |i| 0.5 * i as f64 + 0.5 * noise(i), 25),
        &[0.0; 2],
    )?;
    assert_close(fitted.parameters(), &[-0.0588141, 0.49543269], 1e-6);
    assert_close(fitted.standard_errors(), &[0.18147452, 0.01262352], 1e-6);
    Ok(())
}

#[test]
fn a_robust_error_is_the_scatter_of_its_estimate() -> Outcome {
    for loss in [RobustLoss::Huber, RobustLoss::SoftL1, RobustLoss::Cauchy].map(|it| it(1.0)) {
        let (mut squares, mut stated) = (0.0, 0.0);
        for seed in 0..200 {
            let draws = normals(40, seed);
            let fitted = Fitter::default().loss(loss).fit(
                |b| line(b, |i| 0.5 * i as f64 + 0.7 * draws[i], 40),
                &[0.0, 0.45],
            )?;
            squares += (fitted.parameters()[1] - 0.5).powi(2) / 200.0;
            stated += fitted.standard_error(1) / 200.0;
        }
        assert_close(&[stated], &[squares.sqrt()], 0.2);
    }
    Ok(())
}

/// The quantiles are SciPy's.
#[test]
fn intervals_have_the_quantiles_of_students_t() -> Outcome {
    for (freedom, quantiles) in [
        (1, [1.0, 12.706204736, 636619.77228]),
        (30, [0.68275569332, 2.0422724563, 6.1190756203]),
        (1999, [0.67461249892, 1.9611514202, 4.9069300320]),
        (2000, [0.67461243753, 1.9611508261, 4.9069223654]),
        (87_817, [0.67449254391, 1.9599909987, 4.8919856377]),
    ] {
        let mean = fit(
            |b| (0..=freedom).map(|i| b[0] - f64::from(i % 2)).collect(),
            &[0.0],
        )?;
        for (level, quantile) in [0.5, 0.95, 0.999999].into_iter().zip(quantiles) {
            let interval = mean.confidence_intervals(level)?[0];
            assert_close(
                &[(interval.upper - interval.estimate) / mean.standard_error(0)],
                &[quantile],
                1e-8,
            );
        }
    }
    Ok(())
}

#[test]
fn residuals_whose_squares_are_out_of_range() -> Outcome {
    let samples = [(0.0, 0.1), (1.0, 0.9), (2.0, 2.1), (3.0, 2.9)];
    for unit in [1e-200, 1e200] {
        let residuals = |b: &[Var]| {
            samples
                .iter()
                .map(|(x, y)| (b[0] + b[1] * x - y) * unit)
                .collect()
        };
        let fitted = fit(residuals, &[5.0; 2])?;
        assert_close(fitted.parameters(), &[0.06, 0.96], 1e-9);
        assert_close(
            fitted.standard_errors(),
            &[0.0112_f64.sqrt(), 0.0032_f64.sqrt()],
            1e-9,
        );
        let known = Fitter::default()
            .measurement_errors(&[1.0; 4])
            .fit(residuals, &[5.0; 2])?;
        assert_close(&[known.standard_error(1) * unit], &[0.2_f64.sqrt()], 1e-9);
    }
    Ok(())
}

/// Here rounding blurs the computed sum by 1%, so the parameters are judged in exact arithmetic.
#[test]
fn a_parabola_through_timestamps_is_at_its_least() -> Outcome {
    use num_rational::BigRational;
    use num_traits::ToPrimitive;
    let exact = |value: f64| BigRational::from_float(value).unwrap();
    for first in [1.7e9, 1.71e9, 1.72e9, 1.73e9] {
        let samples = Samples::polynomial(first, 60.0, 2);
        // Measured from the first time, with the same rounding of each square, nothing cancels.
        let shifted = |b: &[Var], (t, y): (f64, f64)| {
            b[0] + b[1] * (t - first) + b[2] * ((t - first).powi(2) - t.mul_add(t, -t * t)) - y
        };
        let least = fit(
            |b| samples.points.iter().map(|&it| shifted(b, it)).collect(),
            &[0.0; 3],
        )?;
        for start in [0.0, 1.0] {
            let b: Vec<_> = samples
                .fit(&[start; 3])?
                .parameters()
                .iter()
                .map(|&it| exact(it))
                .collect();
            let residual =
                |&(t, y): &(f64, f64)| &b[0] + &b[1] * exact(t) + &b[2] * exact(t * t) - exact(y);
            let sum: f64 = samples
                .points
                .iter()
                .map(|it| residual(it).to_f64().unwrap().powi(2))
                .sum();
            assert_close(&[sum], &[least.sum_of_squares()], 2e-3);
        }
    }
    Ok(())
}

#[test]
fn quintics_in_one_sparse_fit_have_the_errors_of_their_own() -> Outcome {
    let own = |group: usize| Samples::polynomial(273.0 + group as f64, 1.0, 5);
    let groups: Vec<Samples> = (0..35).map(own).collect();
    let all = fit(
        |b| {
            b.chunks(6)
                .zip(&groups)
                .flat_map(|(b, it)| it.residuals(b))
                .collect()
        },
        &[1.0; 210],
    )?;
    // With each constant split in two, those alone are undetermined.
    let joined = |b: &[Var]| [&[b[0] + b[1]], &b[2..]].concat();
    let split = fit(
        |b| {
            b.chunks(7)
                .zip(&groups)
                .flat_map(|(b, it)| it.residuals(&joined(b)))
                .collect()
        },
        &[1.0; 245],
    )?;
    assert_eq!(
        [all.degrees_of_freedom(), split.degrees_of_freedom()],
        [35 * 24; 2]
    );
    assert_eq!(
        split.undetermined(),
        Vec::from_iter((0..245).filter(|it| it % 7 < 2))
    );
    let last = groups[34].fit(&[1.0; 6])?;
    for (at, &error) in last.standard_errors().iter().enumerate().skip(1) {
        let found = [
            all.standard_error(204 + at),
            all.standard_errors()[204 + at],
            split.standard_errors()[239 + at],
        ];
        assert_close(&found, &[error; 3], 1e-4);
    }
    Ok(())
}

#[test]
fn a_cantilever_takes_few_steps() -> Outcome {
    let bends = |u: &[Var]| {
        let at = |i: usize| if i < 2 { Var::constant(0.0) } else { u[i - 2] };
        (0..4000)
            .map(|i| 1.6e7 * (at(i + 2) - 2.0 * at(i + 1) + at(i)) - 2.0)
            .chain([Var::constant(1.0)])
            .collect()
    };
    let beam = Fitter::default()
        .max_iterations(20)
        .fit(bends, &[0.0; 4000])?;
    // The tip is the sum of k times each bend.
    assert_close(&beam.parameters()[3999..], &[4000.0 * 4001.0 / 1.6e7], 1e-8);
    assert_close(
        &beam.standard_errors()[3999..],
        &[(4000.0 * 4001.0 * 8001.0 / 6.0_f64).sqrt() / 1.6e7],
        1e-6,
    );
    Ok(())
}

#[test]
fn false_closures_of_a_pose_graph_lose_their_pull_at_once() -> Outcome {
    let (mut graph, mut values) = (Graph::new(700, 11), Vec::new());
    (graph.edges.iter_mut().rev().step_by(7).take(10)).for_each(|edge| edge.seen[0] += 5.0);
    let fitted = Fitter::default()
        .loss(RobustLoss::Cauchy(1.0))
        .observer(|it| {
            values.push(2.0 * it.value);
            std::ops::ControlFlow::Continue(())
        })
        .fit(|x| graph.residuals(x), &graph.odometry())?;
    assert!(values[12] < 1.05 * fitted.sum_of_squares(), "{values:?}");
    Ok(())
}

#[test]
fn a_covariance_that_is_too_large_is_an_error() -> Outcome {
    let ring = fit(
        |b| {
            (0..b.len())
                .flat_map(|i| [b[i] - noise(i), b[i] - b[(i + 1) % b.len()]])
                .collect()
        },
        &vec![0.0; 10_001],
    )?;
    assert_fails(ring.covariance(), "at most 10000 parameters");
    // The inverse of a long band of -1, 3, -1 has 1 / √5 on its diagonal.
    let variance = ring.sum_of_squares() / 10_001.0 / 5.0_f64.sqrt();
    assert_close(ring.standard_errors(), &vec![variance.sqrt(); 10_001], 1e-9);
    Ok(())
}

#[test]
fn a_failed_fit_names_the_parameter_that_ran_off() {
    let fitter = Fitter::default()
        .names(&["offset", "rate"])
        .max_iterations(25);
    assert_fails(
        fitter.fit(|b| vec![b[0] - 1.0, b[1].recip()], &[0.0, -1.0]),
        "by rate",
    );
}

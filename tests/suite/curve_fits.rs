//! `fit` against the closed forms of linear regression.

use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

#[test]
fn a_line_has_the_textbook_covariance() -> Outcome {
    let points: Vec<(f64, f64)> = normals(20, 0)
        .iter()
        .zip(0..)
        .map(|(noise, x)| (f64::from(x), 3.0 + 0.5 * f64::from(x) + noise))
        .collect();
    let line = fit(
        |b| points.iter().map(|(x, y)| b[0] + b[1] * x - y).collect(),
        &[0.0, 0.0],
    )?;

    let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(x, y)| term(x, y)).sum::<f64>();
    let (mean_x, mean_y) = (sum(&|x, _| x) / 20.0, sum(&|_, y| y) / 20.0);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let slope = sum(&|x, y| (x - mean_x) * y) / spread;
    let variance = sum(&|x, y| (y - mean_y - slope * (x - mean_x)).powi(2)) / 18.0;
    let covariance = [spread / 20.0 + mean_x * mean_x, -mean_x, -mean_x, 1.0]
        .map(|entry| entry * variance / spread);
    assert_close(line.parameters(), &[mean_y - slope * mean_x, slope], 1e-10);
    assert_close(line.covariance()?, &covariance, 1e-10);
    assert_close(
        line.standard_errors(),
        &[covariance[0].sqrt(), covariance[3].sqrt()],
        1e-10,
    );
    assert_close(
        &[line.sum_of_squares() / line.degrees_of_freedom() as f64],
        &[variance],
        1e-10,
    );
    Ok(())
}

#[test]
fn undetermined_parameters_have_infinite_errors() -> Outcome {
    let noise = normals(10, 1);
    let redundant = fit(
        |b| {
            noise
                .iter()
                .zip(0..)
                .map(|(y, x)| b[0] * b[1] * f64::from(x) + b[2] - y)
                .collect()
        },
        &[1.0, 1.0, 0.0, 5.0],
    )?;
    let finite: Vec<bool> = redundant
        .standard_errors()
        .iter()
        .map(|error| error.is_finite())
        .collect();
    assert_eq!(
        (finite, redundant.degrees_of_freedom()),
        (vec![false, false, true, false], 8)
    );
    assert_eq!(
        fit(|b| vec![b[0] - 1.0], &[0.0])?.standard_errors(),
        [f64::INFINITY]
    );
    assert_eq!(fit(|_| vec![], &[2.0])?.standard_errors(), [f64::INFINITY]);
    Ok(())
}

#[test]
fn a_fit_that_does_not_converge_is_an_error() {
    assert_fails(fit(|b| vec![b[0].ln(), b[0]], &[-1.0]), "non-finite start");
}

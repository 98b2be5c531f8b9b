//! `Fitter`'s settings and results. The expected figures are from SciPy 1.17's `curve_fit`, with the
//! exact Jacobian and its tolerances at 1e-15.

use std::ops::ControlFlow;

use curvet::prelude::*;
use curvet::{Error, Fit};

use crate::samples::{Samples, decay, grid, noise};
use crate::{Outcome, assert_close, assert_fails};

const INF: f64 = f64::INFINITY;
const START: [f64; 3] = [1.0, -1.0, 0.1];

fn samples() -> Samples {
    Samples::of(decay, &grid(0.0, 0.25, 25), &[2.5, -1.3, 0.5], 0.05)
}

fn fit_clean(fitter: Fitter) -> Result<Fit, Error> {
    let samples = samples();
    fitter.fit(|b| samples.residuals(b), &START)
}

fn fit_with_outliers(fitter: Fitter) -> Result<Fit, Error> {
    let mut samples = samples();
    samples.points[7].1 += 2.0;
    samples.points[18].1 -= 1.0;
    fitter.fit(|b| samples.residuals(b), &START)
}

fn error_bars() -> Vec<f64> {
    grid(0.02, 0.0025, 25)
}

#[track_caller]
fn assert_agrees(fit: &Fit, parameters: [f64; 3], errors: [f64; 3]) {
    assert_close(fit.parameters(), &parameters, 2e-8);
    assert_close(fit.standard_errors(), &errors, 1e-6);
}

#[test]
fn a_bounded_fit_agrees_with_scipy() -> Outcome {
    let fit = fit_clean(Fitter::default().bounds(&[0.0, -5.0, 0.0], &[10.0, 0.0, 0.45]))?;
    assert_agrees(
        &fit,
        [2.50721771, -1.21807965, 0.45],
        [0.04022278, 0.03924167, 0.01373149],
    );
    assert_eq!((fit.parameters()[2], fit.at_bounds()), (0.45, vec![2]));
    assert_eq!(fit.confidence_intervals(0.95)?[2].upper, 0.45);
    assert!(fit.to_string().contains("(at a bound)"));
    Ok(())
}

#[test]
fn a_weighted_fit_agrees_with_scipy() -> Outcome {
    let fit = fit_clean(Fitter::default().measurement_errors(&error_bars()))?;
    assert_agrees(
        &fit,
        [2.48940316, -1.26882839, 0.48182499],
        [0.02220518, 0.0290241, 0.01612958],
    );
    let height = fit.confidence_intervals(0.95)?[0];
    assert_close(
        &[height.upper - height.estimate],
        &[1.959964 * 0.02220518],
        1e-6,
    );
    Ok(())
}

/// The errors are Huber's formula in NumPy, at SciPy's parameters.
#[test]
fn robust_fits_agree_with_scipy() -> Outcome {
    let fit = |loss| fit_with_outliers(Fitter::default().loss(loss));
    assert_agrees(
        &fit(RobustLoss::Huber(0.1))?,
        [2.48035519, -1.24901259, 0.482892699],
        [0.04370865, 0.04512411, 0.01507237],
    );
    assert_agrees(
        &fit(RobustLoss::SoftL1(0.1))?,
        [2.47933284, -1.24421465, 0.480661356],
        [0.04698905, 0.04819631, 0.01669039],
    );
    assert_agrees(
        &fit(RobustLoss::Cauchy(0.1))?,
        [2.48161921, -1.27598438, 0.486652439],
        [0.03633761, 0.03610002, 0.01264955],
    );
    Ok(())
}

#[test]
fn bounds_weights_and_a_loss_together_agree_with_scipy() -> Outcome {
    let fitter = Fitter::default()
        .bounds(&[0.0, -1.2, 0.0], &[10.0, 0.0, 1.0])
        .measurement_errors(&error_bars())
        .loss(RobustLoss::SoftL1(2.0));
    assert_agrees(
        &fit_with_outliers(fitter)?,
        [2.48686562, -1.2, 0.460640699],
        [0.02576477, 0.03379923, 0.01915246],
    );
    Ok(())
}

#[test]
fn a_fixed_parameter_is_as_good_as_a_constant() -> Outcome {
    let samples = samples();
    for fitter in [
        Fitter::default().fixed(&[2]),
        Fitter::default().bounds(&[-INF, -INF, 0.5], &[INF, INF, 0.5]),
    ] {
        let fit = fitter
            .names(&["height", "rate", "floor"])
            .fit(|b| samples.residuals(b), &[1.0, -1.0, 0.5])?;
        assert_agrees(
            &fit,
            [2.48403851, -1.30723528, 0.5],
            [0.03293004, 0.02861408, 0.0],
        );
        assert_eq!(
            (fit.degrees_of_freedom(), fit.index_of("rate")),
            (23, Some(1))
        );
        assert!(fit.at_bounds().is_empty() && fit.undetermined().is_empty());
        assert!(fit.to_string().contains("floor = 5.000000e-1 (fixed)"));
    }
    Ok(())
}

#[test]
fn correlations_and_a_band_agree_with_scipy() -> Outcome {
    let fit = fit_clean(Fitter::default())?;
    let (ab, ac, bc) = (-0.38316036, -0.15769253, -0.57592368);
    assert_close(
        &fit.correlations()?,
        &[1.0, ab, ac, ab, 1.0, bc, ac, bc, 1.0],
        1e-7,
    );
    let band = fit.band(0.95, |b| vec![decay(b, 0.5), decay(b, 10.0)])?;
    for (interval, (middle, margin)) in band
        .iter()
        .zip([(1.79748617, 0.0346081), (0.48736995, 0.02241614)])
    {
        let found = [interval.lower, interval.estimate, interval.upper];
        assert_close(&found, &[middle - margin, middle, middle + margin], 1e-7);
    }
    Ok(())
}

#[test]
fn intervals_use_students_t() -> Outcome {
    let quantiles = [
        (1, 0.95, 12.7062047362),
        (2, 0.6827, 1.32131546245),
        (5, 0.999, 6.86882662588),
        (998, 0.95, 1.96234384622),
        (49_998, 0.99, 2.57592764197),
        (199_998, 0.95, 1.95997584609),
    ];
    for (freedom, level, quantile) in quantiles {
        let mean = fit(
            |b| (0..=freedom).map(|index| b[0] - noise(index)).collect(),
            &[0.0],
        )?;
        let interval = mean.confidence_intervals(level)?[0];
        assert_close(
            &[interval.upper - interval.estimate],
            &[quantile * mean.standard_errors()[0]],
            1e-8,
        );
    }
    Ok(())
}

#[test]
fn a_band_is_finite_wherever_the_data_determine_the_prediction() -> Outcome {
    let line = |slope: Var| {
        (0..10_u8)
            .map(|x| slope * f64::from(x) - noise(x.into()))
            .collect()
    };
    let (plain, redundant) = (
        fit(|b| line(b[0]), &[1.0])?,
        fit(|b| line(b[0] + b[1]), &[1.0; 2])?,
    );
    let (expected, band) = (
        plain.confidence_intervals(0.9)?[0],
        redundant.band(0.9, |b| vec![b[0] + b[1], b[0]])?,
    );
    assert_close(
        &[band[0].lower, band[0].upper],
        &[expected.lower, expected.upper],
        1e-9,
    );
    assert_eq!((band[1].upper, redundant.undetermined()), (INF, vec![0, 1]));
    Ok(())
}

#[test]
fn errors_when_a_parameter_or_the_scatter_is_zero() -> Outcome {
    let xs = grid(-1.0, 2.0 / 19.0, 20);
    let even = fit(
        |b| {
            xs.iter()
                .map(|x| b[0] + b[1] * x * x - (1.0 + 1e-3 * x * x * x))
                .collect()
        },
        &[1.0; 2],
    )?;
    assert_close(even.standard_errors(), &[1.5482e-4, 3.1375e-4], 3e-5);
    let exact = fit(
        |b| {
            [0.0, 1.0, 2.0]
                .iter()
                .map(|x| b[0] + b[1] * x - x)
                .collect()
        },
        &[1.0, 0.0],
    )?;
    assert!(exact.standard_errors().iter().all(|&error| error < 1e-14));
    Ok(())
}

#[test]
fn bad_settings_name_the_entry() -> Outcome {
    let (named, mut bars) = (
        || Fitter::default().names(&["height", "rate", "floor"]),
        error_bars(),
    );
    bars[4] = 0.0;
    let refusals = [
        (
            named().bounds(&[0.0, 2.0, 0.0], &[1.0; 3]),
            "bounds of rate are 2 and 1",
        ),
        (
            named().bounds(&[0.0; 3], &[1.0, 1.0, f64::NAN]),
            "bounds of floor are 0 and NaN",
        ),
        (
            named().bounds(&[0.0; 2], &[1.0; 3]),
            "2 lower bounds, but the start has 3",
        ),
        (
            named().bounds(&[0.0; 3], &[1.0; 3]).fixed(&[1]),
            "rate is fixed at -1",
        ),
        (named().fixed(&[3]), "parameter 3 is fixed"),
        (named().names(&["a", "b"]), "2 names"),
        (
            named().names(&["a", "b", "a"]),
            "two parameters are named a",
        ),
        (
            named().measurement_errors(&bars),
            "measurement error 4 is 0",
        ),
        (
            named().measurement_errors(&[1.0; 24]),
            "24 measurement errors, but 25 residuals",
        ),
        (
            named().loss(RobustLoss::Huber(-1.0)),
            "scale of the loss is -1",
        ),
    ];
    for (fitter, phrase) in refusals {
        assert_fails(fit_clean(fitter), phrase);
    }
    assert_fails(
        fit_clean(named())?.confidence_intervals(95.0),
        "confidence level is 95",
    );
    Ok(())
}

#[test]
fn a_failed_fit_names_its_cause() {
    assert_fails(
        fit(|b| vec![b[0].ln()], &[-1.0]),
        "ln(-1.0) is not finite, at tests",
    );
    let named = || Fitter::default().names(&["width"]);
    assert_fails(
        named().fit(|b| vec![b[0], b[0].ln()], &[-1.0]),
        "residual 1 is NaN",
    );
    assert_fails(
        named().fit(|b| vec![b[0], b[0].sqrt() - 1.0], &[0.0]),
        "slope of residual 1 in width is inf",
    );
    assert_fails(
        named().fit(|b| vec![b[0]], &[f64::NAN]),
        "width starts at NaN",
    );
    assert_fails(
        named().fit(|b| vec![(b[0] - 0.3).abs() + 0.1 * b[0] + 1.0], &[2.0]),
        "kink",
    );
    assert_fails(
        fit_clean(Fitter::default().max_iterations(1)),
        "budget ran out",
    );
    assert_fails(
        fit_clean(Fitter::default().max_evaluations(2)),
        "budget ran out",
    );
    assert_fails(
        fit_clean(Fitter::default().max_time(std::time::Duration::ZERO)),
        "budget ran out",
    );
}

#[test]
fn an_observer_can_end_a_fit_and_keep_its_point() {
    let mut last = Vec::new();
    let outcome = fit_clean(Fitter::default().observer(|iterate| {
        last = iterate.x.to_vec();
        if iterate.iteration < 2 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }));
    let Err(Error::NotConverged(solution)) = outcome else {
        panic!("{outcome:?}")
    };
    assert_eq!(
        (solution.status(), solution.x()),
        (Status::Stopped, &last[..])
    );
}

//! Maximum likelihood. The figures are from statsmodels 0.15, by Newton's method on the same samples.

use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails};

const INF: f64 = f64::INFINITY;

#[test]
fn a_likelihood_with_errors() -> Outcome {
    let density = |p: &[Var], y: f64| -p[1].ln() - 0.5 * ((y - p[0]) / p[1]).powi(2);
    let normal = Fitter::default()
        .bounds(&[f64::NEG_INFINITY, 0.0], &[f64::INFINITY; 2])
        .maximum_likelihood(
            |p| [1.0, 2.0, 3.0, 6.0].map(|y| density(p, y)).iter().sum(),
            &[0.0, 1.0],
        )?;
    assert_close(normal.parameters(), &[3.0, 3.5f64.sqrt()], 1e-7);
    assert_close(
        normal.standard_errors(),
        &[3.5f64 / 4.0, 3.5 / 8.0].map(f64::sqrt),
        1e-7,
    );
    Ok(())
}

/// Two features in unlike units, and a number between 0 and 1 to draw the outcome with.
fn samples() -> impl Iterator<Item = ([f64; 2], f64)> {
    let uniform = |whole: u32| f64::from(whole % 1009) / 1009.0;
    (0..400).map(move |i| {
        let features = [uniform(i * 7919) * 2.0 - 1.0, 1000.0 * uniform(i * i * 31)];
        (features, uniform((i * i + i) * 577))
    })
}

fn linear<T: Real>(b: &[T], x: [f64; 2]) -> T {
    b[0] + b[1] * x[0] + b[2] * x[1]
}

#[track_caller]
fn assert_digits(found: &[f64], expected: &[f64]) {
    let ratios: Vec<f64> = found.iter().zip(expected).map(|(a, b)| a / b).collect();
    assert_close(&ratios, &vec![1.0; expected.len()], 1e-7);
}

#[test]
fn a_logistic_regression_agrees_with_statsmodels() -> Outcome {
    let term = |b: &[Var], (x, draw): ([f64; 2], f64)| {
        let is_one = draw < linear(&[0.5, 1.5, -0.002], x).sigmoid();
        -(linear(b, x) * if is_one { -1.0 } else { 1.0 }).softplus()
    };
    let fit = Fitter::default()
        .maximum_likelihood(|b| samples().map(|it| term(b, it)).sum(), &[0.0; 3])?;
    assert_digits(
        fit.parameters(),
        &[0.26574280770, 1.7038889334, -1.5640386825e-3],
    );
    assert_digits(
        fit.standard_errors(),
        &[0.22889578361, 0.21874843067, 4.1668374129e-4],
    );
    assert_digits(&[fit.log_likelihood().unwrap()], &[-226.268829984852]);
    for interval in [
        fit.confidence_intervals(0.95)?[1],
        fit.band(0.95, |b| vec![b[1]])?[0],
    ] {
        assert_digits(
            &[interval.lower, interval.upper],
            &[1.2751498876, 2.1326279791],
        );
    }
    Ok(())
}

#[test]
fn a_negative_binomial_agrees_with_statsmodels() -> Outcome {
    let term = |b: &[Var], (x, draw): ([f64; 2], f64)| {
        let count = (-(1.0 - draw).ln() * linear(&[1.0, 0.8, 0.001], x).exp()).floor();
        let (size, log_odds) = (b[3].recip(), linear(b, x) + b[3].ln());
        (size + count).ln_gamma() - size.ln_gamma() - Real::ln_gamma(count + 1.0) + count * log_odds
            - (size + count) * log_odds.softplus()
    };
    for start in [[0.0, 0.0, 0.0, 1.0], [3.0, -2.0, 0.01, 0.01]] {
        let fit = Fitter::default()
            .bounds(&[-INF, -INF, -INF, 0.0], &[INF; 4])
            .maximum_likelihood(|b| samples().map(|it| term(b, it)).sum(), &start)?;
        assert_digits(
            fit.parameters(),
            &[0.75203096014, 0.84110002303, 1.2189301590e-3, 1.1777429631],
        );
        assert_digits(
            fit.standard_errors(),
            &[0.12767246676, 0.11173246130, 2.1790208736e-4, 0.10942854325],
        );
        assert_digits(&[fit.log_likelihood().unwrap()], &[-996.193595968482]);
    }
    Ok(())
}

#[test]
fn fixed_bounded_and_undetermined_parameters_are_marked() -> Outcome {
    let fit = Fitter::default()
        .names(&["free", "fixed", "bounded", "one", "other"])
        .fixed(&[1])
        .bounds(&[-INF, -INF, 0.0, -INF, -INF], &[INF; 5])
        .maximum_likelihood(
            |p| -2.0 * (p[0] - p[1]).powi(2) - (p[2] + 1.0).powi(2) - (p[3] + p[4] - 1.0).powi(2),
            &[0.0, 3.0, 1.0, 0.0, 0.0],
        )?;
    assert_close(&fit.parameters()[..3], &[3.0, 3.0, 0.0], 1e-9);
    assert_close(&fit.standard_errors()[..2], &[0.5, 0.0], 1e-9);
    assert_eq!((fit.at_bounds(), fit.undetermined()), (vec![2], vec![3, 4]));
    assert!(fit.to_string().contains("log likelihood"), "{fit}");
    Ok(())
}

#[test]
fn a_likelihood_with_no_maximum_is_an_error() {
    let fit = |f: fn(&[Var]) -> Var| {
        Fitter::default()
            .names(&["slope"])
            .maximum_likelihood(f, &[0.5])
    };
    // Classes that a line separates, a sign that was forgotten, and a start that cannot have happened.
    assert_fails(
        fit(|b| -(-b[0]).softplus() - (-2.0 * b[0]).softplus()),
        "slope",
    );
    assert_fails(fit(|b| (b[0] - 1.0).powi(2)), "likelihood");
    assert_fails(fit(|b| (b[0] - 1.0).ln()), "ln");
    let fitter = Fitter::default;
    let refuses = |fitter: Fitter, name| {
        assert_fails(fitter.maximum_likelihood(|b| -b[0] * b[0], &[1.0]), name)
    };
    refuses(fitter().loss(RobustLoss::Huber(1.0)), "`loss`");
    refuses(fitter().block_size(2), "`block_size`");
    refuses(fitter().measurement_errors(&[1.0]), "`measurement_errors`");
}

#[test]
fn a_likelihood_that_rises_for_ever_is_no_fit() {
    let sign = |is_one: bool| if is_one { -1.0 } else { 1.0 };
    type Term<'a> = &'a (dyn Fn(&[Var], [f64; 2], f64) -> Var + Sync);
    let fit = |term: Term| {
        let sum = |b: &[Var]| {
            samples()
                .map(|(x, draw)| -term(b, x, draw).softplus())
                .sum()
        };
        Fitter::default().maximum_likelihood(sum, &[0.0; 3])
    };
    assert_fails(
        fit(&|b, x, _| linear(b, x) * sign(x[0] > 0.1)),
        "no maximum",
    );
    // Only one group is all ones: the others' effects are measured from it.
    let grouped = |b: &[Var], x: [f64; 2], draw: f64| match x[1] < 100.0 {
        true => (b[0] + b[2] * x[0]) * sign(true),
        false => (b[0] + b[1] + b[2] * x[0]) * sign(draw < 0.4),
    };
    assert_fails(fit(&grouped), "no maximum");
    let one_sample = Fitter::default()
        .bounds(&[-INF, 0.0], &[INF; 2])
        .maximum_likelihood(
            |b| -b[1].ln() - 0.5 * ((b[0] - 1.0) / b[1]).powi(2),
            &[0.0, 1.0],
        );
    assert_fails(one_sample, "likelihood");
}

#[test]
fn a_maximum_is_found_from_near_and_far_and_beside_a_bound() -> Outcome {
    for (events, exposure) in [(1.0, 1.0), (3.0, 1e12), (1e9, 1e-3)] {
        let rate: f64 = events / exposure;
        for start in [1e-3, 0.999, 1.0, 1.0 + 1e-9, 1e3].map(|it| it * rate) {
            for upper in [INF, 1e3 * rate, 1.0001 * rate] {
                let fit = Fitter::default()
                    .bounds(&[0.0], &[upper])
                    .maximum_likelihood(|p| events * p[0].ln() - exposure * p[0], &[start])?;
                assert_digits(
                    &[fit.parameters()[0], fit.standard_error(0)],
                    &[rate, rate / events.sqrt()],
                );
            }
        }
    }
    Ok(())
}

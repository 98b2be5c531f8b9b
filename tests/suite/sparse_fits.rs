//! Levenberg-Marquardt, Newton and fits with sparse factors, against the same with dense ones.

use allocation_counter::measure;
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};
use common::bundle::{self, Bundle};
use common::poses::Graph;

const INF: f64 = f64::INFINITY;

/// The same residuals, each of which seems to depend on every parameter.
fn smeared(residuals: Vec<Var>, x: &[Var]) -> Vec<Var> {
    let faint = 1e-100 * x.iter().sum::<Var>();
    residuals.into_iter().map(|it| it + faint).collect()
}

#[test]
fn a_sparse_fit_is_the_dense_one() -> Outcome {
    let mut graph = Graph::new(90, 0);
    graph.edges.last_mut().unwrap().seen[0] += 1.0;
    let (start, count) = (graph.odometry(), 3 * (graph.edges.len() + 1));
    let (mut lower, mut upper) = (vec![-INF; 270], vec![INF; 270]);
    for index in (30..270).step_by(27) {
        (lower[index], upper[index + 1]) =
            (graph.truth[index] + 0.05, graph.truth[index + 1] - 0.02);
    }
    let errors: Vec<f64> = (0..count).map(|it| 1.0 + (it % 3) as f64).collect();
    let fitters = || {
        let robust = Fitter::default()
            .loss(RobustLoss::SoftL1(1.0))
            .measurement_errors(&errors);
        [
            Fitter::default(),
            robust.fixed(&[100, 101]),
            Fitter::default().bounds(&lower, &upper),
        ]
    };
    for (sparse, dense) in fitters().into_iter().zip(fitters()) {
        let sparse = sparse.fit(|x| graph.residuals(x), &start)?;
        let dense = dense.fit(|x| smeared(graph.residuals(x), x), &start)?;
        assert!(sparse.to_string().contains("and 250 more") && !dense.to_string().contains("more"));
        assert_close(sparse.parameters(), dense.parameters(), 1e-7);
        assert_eq!(sparse.at_bounds(), dense.at_bounds());
        assert_eq!(sparse.degrees_of_freedom(), dense.degrees_of_freedom());
        let some = [269, 100, 4];
        assert_close(
            &sparse.covariance_of(&some)?,
            &dense.covariance_of(&some)?,
            1e-6,
        );
        assert_close(
            &[sparse.standard_error(200)],
            &[dense.standard_errors()[200]],
            1e-6,
        );
        let copy = sparse.clone();
        assert_close(sparse.standard_errors(), dense.standard_errors(), 1e-6);
        assert_close(sparse.covariance()?, dense.covariance()?, 1e-6);
        assert_eq!(copy, sparse);
        let [own, other] = [&sparse, &dense].map(|it| it.band(0.9, |x| vec![x[267].hypot(x[268])]));
        assert_close(&[own?[0].upper], &[other?[0].upper], 1e-6);
        assert_fails(
            sparse.covariance_of(&[270]),
            "parameter 270 was asked for, but the fit has 270",
        );
    }
    Ok(())
}

#[test]
fn a_free_gauge_is_undetermined_and_the_rest_is_not() -> Outcome {
    let bundle = Bundle::new(5, 70, 0);
    let sparse = fit(|x| bundle.residuals(x), &bundle.start)?;
    let dense = fit(|x| smeared(bundle.residuals(x), x), &bundle.start)?;
    assert_close(&[sparse.sum_of_squares()], &[dense.sum_of_squares()], 1e-10);
    // Three shifts, three turns and a scale are free. Each camera's lens is not.
    assert_eq!(sparse.degrees_of_freedom(), 2 * 280 - 255 + 7);
    assert_eq!(
        sparse.undetermined(),
        (0..255)
            .filter(|it| *it >= 45 || it % 9 < 6)
            .collect::<Vec<_>>()
    );
    assert_close(
        &[sparse.standard_error(6)],
        &[dense.standard_error(6)],
        1e-5,
    );
    assert_eq!(sparse.standard_error(0), INF);
    Ok(())
}

#[test]
fn a_pose_graph_of_twenty_thousand_converges() -> Outcome {
    let (graph, mut outcome) = (Graph::new(20_000, 1), None);
    let fitter = Fitter::default().max_iterations(30);
    let used = measure(|| outcome = Some(fitter.fit(|x| graph.residuals(x), &graph.odometry())));
    let fitted = outcome.unwrap()?;
    assert!(used.bytes_max < 500 << 20);
    assert_close(
        &[fitted.sum_of_squares()],
        &[fitted.degrees_of_freedom() as f64],
        0.04,
    );
    for index in [30_000, 59_998] {
        assert!(
            (fitted.parameters()[index] - graph.truth[index]).abs()
                < 4.0 * fitted.standard_error(index)
        );
    }
    assert_fails(
        fitted.covariance_of(&Vec::from_iter(0..20_000)),
        "at most 10000 parameters",
    );
    Ok(())
}

#[test]
fn a_bundle_adjustment_reaches_its_noise() -> Outcome {
    let bundle = Bundle::new(50, 8000, 1);
    let mut f = Function::least_squares(|x| bundle.residuals(x));
    let solution = minimize(
        &mut f.gauss_newton()?,
        &bundle.start,
        LevenbergMarquardt::default(),
    )?;
    assert!(solution.converged(), "{solution}");
    let freedom = (64_000 - bundle.start.len() + 7) as f64;
    assert_close(
        &[(2.0 * solution.value() / freedom).sqrt()],
        &[bundle::NOISE],
        0.015,
    );
    Ok(())
}

/// Second differences over 12,000 points have a J'J whose condition is past 1e15.
#[test]
fn a_long_beam_keeps_the_digits_of_its_jacobian() -> Outcome {
    let truth = normals(12_000, 0);
    let bends = |x: &[Var]| -> Vec<Var> {
        let off: Vec<Var> = x.iter().zip(&truth).map(|(x, truth)| x - truth).collect();
        off.windows(3)
            .map(|it| it[0] - 2.0 * it[1] + it[2])
            .chain([off[0], off[1]])
            .collect()
    };
    assert_close(fit(bends, &vec![0.0; 12_000])?.parameters(), &truth, 1e-6);
    Ok(())
}

#[test]
fn a_residual_of_all_the_parameters_does_not_fill_the_matrix() -> Outcome {
    let truth = normals(30_000, 0);
    let steps = |x: &[Var]| -> Vec<Var> {
        let off: Vec<Var> = x.iter().zip(&truth).map(|(x, truth)| x - truth).collect();
        off.windows(2)
            .map(|it| (it[1] - it[0]).sinh())
            .chain([off.iter().sum()])
            .collect()
    };
    assert_close(fit(steps, &vec![0.0; 30_000])?.parameters(), &truth, 1e-9);
    Ok(())
}

#[test]
fn newton_uses_a_sparse_hessian_in_either_precision() -> Outcome {
    // Wells at ±1 that are weakly tied, from a start where each curves downward.
    let wells = |x: &[Var]| {
        let ties: Var = x.windows(2).map(|it| 0.01 * (it[1] - it[0]).powi(2)).sum();
        ties + x.iter().map(|&x| (x * x - 1.0).powi(2)).sum::<Var>()
    };
    let start: Vec<f64> = normals(20_000, 0)
        .iter()
        .map(|it| 0.2 + 0.02 * it)
        .collect();
    let solution = minimize(&mut Function::new(wells), &start, Newton::default())?;
    assert!(
        solution.converged() && solution.products() < 1000,
        "{solution}"
    );
    assert_close(solution.x(), &vec![1.0; 20_000], 1e-8);

    let mut single = Function::new(wells).with_precision::<f32>();
    let capped = Minimizer::default().bounds(&[0.0; 500], &[[0.5, 2.0]; 250].concat());
    let solution = capped.minimize(&mut single, &[0.3; 500], LevenbergMarquardt::default())?;
    assert!(
        solution.converged() && solution.products() < 200,
        "{solution}"
    );
    assert!(solution.x()[100] == 0.5 && (solution.x()[101] - 0.9975).abs() < 1e-3);
    Ok(())
}

#[test]
fn a_large_dense_problem_is_still_refused() {
    let mut f = Function::new(|x| x.iter().sum::<Var>().powi(2));
    assert_fails(
        minimize(&mut f, &vec![1.0; 20_000], Newton::default()),
        "at most 10000 variables",
    );
}

#[test]
fn a_large_fit_does_not_end_on_a_saddle_or_lose_its_diagnosis() -> Outcome {
    let squares = fit(|x| x.iter().map(|x| x * x - 4.0).collect(), &[0.0; 300])?;
    assert!(squares.sum_of_squares() < 1e-20);
    let mut start = vec![1.0; 3000];
    start[1234] = -1.0;
    assert_fails(
        fit(|x| x.iter().map(|x| x.ln()).collect(), &start),
        "residual 1234 is NaN",
    );
    Ok(())
}

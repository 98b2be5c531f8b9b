//! A robust loss on blocks of residuals.

use common::poses::Graph;
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

#[test]
fn a_robust_loss_for_each_block() -> Outcome {
    let points = [[0.0, 0.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0], [30.0, 40.0]];
    let centre = Fitter::default()
        .loss(RobustLoss::Huber(1.0))
        .block_size(2)
        .fit(
            |c| {
                points
                    .iter()
                    .flat_map(|p| [c[0] - p[0], c[1] - p[1]])
                    .collect()
            },
            &[5.0, 5.0],
        )?;
    assert_close(centre.parameters(), &[0.15, 0.2], 1e-7);
    Ok(())
}

#[test]
fn turning_the_plane_turns_the_centre_and_its_covariance() -> Outcome {
    let mut points = normals(80, 0);
    points[..10].iter_mut().for_each(|it| *it *= 30.0);
    let turned = |p: &[f64]| [0.6 * p[0] - 0.8 * p[1], 0.8 * p[0] + 0.6 * p[1]];
    let centre = |points: &[f64]| {
        let fitter = Fitter::default()
            .loss(RobustLoss::Cauchy(2.0))
            .block_size(2);
        fitter.fit(
            |c| {
                points
                    .iter()
                    .zip(c.iter().cycle())
                    .map(|(p, c)| c - p)
                    .collect()
            },
            &[0.0; 2],
        )
    };
    let plain = centre(&points)?;
    let other = centre(&Vec::from_iter(points.chunks(2).flat_map(turned)))?;
    assert_close(other.parameters(), &turned(plain.parameters()), 1e-6);
    let trace = |fit: &Fit| fit.standard_errors().iter().map(|it| it * it).sum::<f64>();
    assert_close(&[trace(&other)], &[trace(&plain)], 1e-6);

    let loss = |c: &[Var], p: &[f64]| (squared_norm(&[c[0] - p[0], c[1] - p[1]]) / 4.0).ln_1p();
    let mut written_out = Function::new(|c| points.chunks(2).map(|p| loss(c, p)).sum());
    assert_close(
        plain.parameters(),
        minimize(&mut written_out, &[0.0; 2], Newton::default())?.x(),
        1e-6,
    );
    Ok(())
}

#[test]
fn a_pose_graph_with_false_closures_converges_within_40_steps() -> Outcome {
    for seed in 0..crate::cases(3) {
        let mut graph = Graph::new(500, seed);
        let start = graph.odometry();
        let clean = fit(|x| graph.residuals(x), &start)?;
        graph.add_false_closures(0.05, seed);
        let mut steps = 0;
        let robust = Fitter::default()
            .loss(RobustLoss::Cauchy(2.385))
            .block_size(3)
            .observer(|it| {
                steps = it.iteration;
                std::ops::ControlFlow::Continue(())
            })
            .fit(|x| graph.residuals(x), &start)?;
        let miss = |x: &[f64]| {
            x.iter()
                .zip(&graph.truth)
                .map(|(a, b)| (a - b).powi(2))
                .sum::<f64>()
                .sqrt()
        };
        let [robust, clean] = [robust, clean].map(|it| miss(it.parameters()));
        assert!(
            steps <= 40 && robust < 1.2 * clean,
            "{seed}: {steps} steps, {robust} for {clean}"
        );
    }
    Ok(())
}

#[test]
fn blocks_must_divide_the_residuals() {
    let fit = |size| {
        Fitter::default()
            .loss(RobustLoss::Huber(1.0))
            .block_size(size)
            .fit(|b| vec![b[0]; 5], &[1.0])
    };
    assert_fails(fit(2), "block_size");
    assert_fails(fit(0), "block_size");
}

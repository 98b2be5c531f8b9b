//! Minima within bounds, by every method.

use curvet::prelude::*;
use curvet::sam::from_closures;
use rand::RngExt;

use crate::awkward_problems::rosenbrock;
use crate::methods::Method;
use crate::{Outcome, assert_close, assert_fails, normals};
use common::generator;

const INF: f64 = f64::INFINITY;

/// f is strictly convex, and its slope at the chosen best point presses on the active bounds alone.
#[test]
fn random_boxes_end_exactly_on_their_active_bounds() {
    for seed in 0..crate::cases(40) {
        let (generator, count) = (&mut generator(seed), [2, 5, 12, 120][seed as usize % 4]);
        let (matrix, best) = (normals(2 * count * count, seed), normals(count, !seed));
        let (mut lower, mut upper, mut pull) =
            (vec![-INF; count], vec![INF; count], vec![0.0; count]);
        for (index, &x) in best.iter().enumerate() {
            let (gap, force) = (
                generator.random_range(0.01..2.0),
                generator.random_range(0.1..5.0),
            );
            (lower[index], upper[index], pull[index]) = match generator.random_range(0..6) {
                0 => (x, INF, force),
                1 => (x - gap, x, -force),
                2 => (x, x, force - 2.0),
                3 => (x - gap, x + force, 0.0),
                4 => (x - gap, INF, 0.0),
                _ => (-INF, INF, 0.0),
            };
        }
        let mut f = Function::new(|x| {
            let offsets: Vec<Var> = x.iter().zip(&best).map(|(x, best)| x - best).collect();
            let dot = |row: &[f64]| offsets.iter().zip(row).map(|(x, a)| x * a).sum::<Var>();
            matrix
                .chunks(count)
                .map(|row| dot(row).cosh().ln() + 0.1 * dot(row).powi(2))
                .sum::<Var>()
                + dot(&pull)
        });
        let mut g = f.clone();
        let assert_within =
            |x: &[f64]| assert!((0..count).all(|i| lower[i] <= x[i] && x[i] <= upper[i]));
        let mut guarded = from_closures(
            |x: &[f64], gradient: &mut [f64]| {
                assert_within(x);
                f.gradient_into(x, gradient).unwrap()
            },
            |x, v, product| {
                assert_within(x);
                g.hessian_product_into(x, v, product).unwrap();
            },
        );
        for method in Method::all().take(if count < 100 { usize::MAX } else { 7 }) {
            let minimizer = Minimizer::default().bounds(&lower, &upper);
            let solution = method
                .run(minimizer, &mut guarded, &normals(count, seed + 1))
                .unwrap();
            assert!(solution.converged(), "seed {seed}, {method:?}: {solution}");
            assert_close(solution.x(), &best, 1e-6);
            assert!(
                (0..count).all(|i| pull[i] == 0.0 || solution.x()[i] == best[i]),
                "seed {seed}, {method:?}"
            );
        }
    }
}

#[test]
fn a_curved_valley_cut_by_a_bound() {
    for method in Method::all() {
        for run in [Method::run_on, Method::run_bare] {
            let minimizer = Minimizer::default().bounds(&[-2.0, -INF], &[0.5, INF]);
            let solution = run(
                method,
                minimizer,
                &mut Function::new(rosenbrock),
                &[-1.2, 1.0],
            );
            assert!(
                solution.converged() && solution.x()[0] == 0.5,
                "{method:?}: {solution}"
            );
            assert_close(solution.x(), &[0.5, 0.25], 1e-8);
        }
    }
}

#[test]
fn a_slope_without_curvature_ends_in_a_corner() {
    for method in Method::all() {
        let minimizer = Minimizer::default().bounds(&[-0.1, -3e7], &[0.7, 1e-9]);
        let solution = method.run_on(
            minimizer,
            &mut Function::new(|x| 1e-3 * x[1] - x[0]),
            &[0.0; 2],
        );
        assert!(
            solution.converged() && solution.x() == [0.7, -3e7],
            "{method:?}: {solution}"
        );
    }
}

#[test]
fn a_start_beyond_the_edge_of_the_domain_is_moved_inside_it() {
    for method in Method::all() {
        let minimizer = Minimizer::default().bounds(&[0.0], &[INF]);
        let solution = method.run_on(
            minimizer,
            &mut Function::new(|x| 4.0 * x[0] - x[0].ln()),
            &[-3.0],
        );
        assert!(solution.converged(), "{method:?}: {solution}");
        assert_close(solution.x(), &[0.25], 1e-8);
    }
}

#[test]
fn a_bound_in_f32_is_met_exactly() -> Outcome {
    let mut f = Function::new(rosenbrock).with_precision::<f32>();
    let minimizer = Minimizer::default().bounds(&[-2.0, -2.0], &[0.3, 2.0]);
    let solution = minimizer.minimize(&mut f, &[-1.2, 1.0], Lbfgs::default())?;
    assert!(solution.converged() && solution.x()[0] == 0.3, "{solution}");
    Ok(())
}

#[test]
fn thousands_of_bounds_are_met_in_a_few_steps() -> Outcome {
    let targets = normals(5000, 0);
    let mut f = Function::new(|x| {
        let roughness: Var = x.windows(2).map(|pair| (pair[0] - pair[1]).powi(2)).sum();
        roughness
            + x.iter()
                .zip(&targets)
                .map(|(x, target)| (x - target).powi(2))
                .sum::<Var>()
    });
    let search = LineSearch::default();
    for method in [Method::Lbfgs(search), Method::NewtonCg(search)] {
        let solution = method.run_on(
            Minimizer::default().bounds(&[0.0; 5000], &[INF; 5000]),
            &mut f,
            &[1.0; 5000],
        );
        let is_optimal =
            |(&x, &slope): (&f64, &f64)| slope.abs() < 1e-6 || (x == 0.0 && slope > 0.0);
        assert!(
            solution.converged() && solution.evaluations() < 150,
            "{method:?}: {solution}"
        );
        assert!(solution.x().iter().zip(solution.gradient()).all(is_optimal));
    }
    Ok(())
}

#[test]
fn bad_bounds_name_the_entry() {
    let refusals: [(&[f64], &[f64], &str); 4] = [
        (&[0.0, 2.0], &[1.0, 1.0], "bounds of x[1] are 2 and 1"),
        (
            &[f64::NAN, 0.0],
            &[1.0, 1.0],
            "bounds of x[0] are NaN and 1",
        ),
        (
            &[0.0, INF],
            &[1.0, INF],
            "x[1] are inf and inf: no finite value",
        ),
        (&[0.0, 0.0], &[1.0], "1 upper bounds, but the start has 2"),
    ];
    for (lower, upper, phrase) in refusals {
        let minimizer = Minimizer::default().bounds(lower, upper);
        assert_fails(
            minimizer.minimize(&mut Function::new(rosenbrock), &[0.0; 2], Lbfgs::default()),
            phrase,
        );
    }
}

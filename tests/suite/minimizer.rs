//! The batch methods' textbook properties, their driver, and Lanczos.

use std::ops::ControlFlow;

use curvet::prelude::*;
use curvet::sam::from_closures;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::awkward_problems::rosenbrock;
use crate::methods::Method;
use crate::{Outcome, assert_close, assert_fails, normals};

/// (x - 1)'A(x - 1) / 2, where A has these eigenvalues along the axes' reflections in a random plane.
fn quadratic(eigenvalues: Vec<f64>, seed: u64) -> Function<'static> {
    let normal = normals(eigenvalues.len(), seed);
    Function::new(move |x| {
        let along = 2.0
            * x.iter()
                .zip(&normal)
                .map(|(x, n)| (x - 1.0) * n)
                .sum::<Var>()
            / dual::squared_norm(&normal);
        x.iter()
            .zip(&normal)
            .zip(&eigenvalues)
            .map(|((x, n), value)| 0.5 * value * (x - 1.0 - along * n).powi(2))
            .sum()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn exact_searches_finish_a_quadratic_in_n_steps_and_newton_in_one(
        eigenvalues in prop::collection::vec(1.0..10.0, 1..10),
        seed: u64,
    ) {
        let (n, exact) = (eigenvalues.len(), LineSearch::Parabolic);
        let (mut f, start) = (quadratic(eigenvalues, seed), normals(n, !seed));
        for (method, steps) in [
            (Method::ConjugateGradient(exact), n),
            (Method::Bfgs(exact), n),
            (Method::Newton(exact), 1),
            (Method::Newton(LineSearch::default()), 1),
        ] {
            let solution = method.run_on(
                Minimizer::default().max_iterations(steps as u64),
                &mut f,
                &start,
            );
            prop_assert!(
                solution.x().iter().all(|x| (x - 1.0).abs() < 1e-7),
                "{:?}: {}",
                method,
                solution
            );
        }
    }

    #[test]
    fn lanczos_finds_both_ends_of_a_spectrum(
        eigenvalues in prop::collection::vec(-5.0..50.0, 1..60),
        seed: u64,
    ) {
        let ends =
            [f64::min, f64::max].map(|pick| eigenvalues.iter().copied().reduce(pick).unwrap());
        let x = vec![0.0; eigenvalues.len()];
        let spectrum = Lanczos::default().spectrum(&mut quadratic(eigenvalues, seed), &x)?;
        assert_close(&[spectrum.smallest(), spectrum.largest()], &ends, 1e-6);
        prop_assert!(
            spectrum.converged() && spectrum.condition_number().is_finite() == (ends[0] > 0.0)
        );
    }
}

#[test]
fn lanczos_on_a_matrix_too_large_to_keep_a_basis_for() -> Outcome {
    let eigenvalues = (0..5000)
        .map(|index| 2.0 + f64::from(index) / 5000.0)
        .chain([0.5, 40.0])
        .collect();
    let spectrum = Lanczos::default().spectrum(&mut quadratic(eigenvalues, 0), &[0.0; 5002])?;
    assert_close(&[spectrum.condition_number()], &[80.0], 1e-6);
    assert!(spectrum.products() < 50);
    Ok(())
}

#[test]
fn an_observer_sees_the_path_and_can_stop_the_run() {
    for method in Method::defaults() {
        let mut values = Vec::new();
        let observer = |iterate: sam::Iterate| {
            values.push(iterate.value);
            if iterate.iteration == 4 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let solution = method.run_on(
            Minimizer::default().observer(observer),
            &mut Function::new(rosenbrock),
            &[-1.2, 1.0],
        );
        assert_eq!(
            (solution.status(), values.len(), values[4]),
            (Status::Stopped, 5, solution.value())
        );
        assert!(values.is_sorted_by(|earlier, later| earlier > later));
    }
}

#[test]
fn the_reported_costs_are_the_calls_made() -> Outcome {
    for method in Method::defaults() {
        let (mut f, mut products_of, mut counts) =
            (Function::new(rosenbrock), Function::new(rosenbrock), (0, 0));
        let gradient = |x: &[f64], g: &mut [f64]| {
            counts.0 += 1;
            f.gradient_into(x, g).unwrap()
        };
        let product = |x: &[f64], v: &[f64], cv: &mut [f64]| {
            counts.1 += 1;
            products_of.hessian_product_into(x, v, cv).unwrap();
        };
        let solution = method.run(
            Minimizer::default(),
            &mut from_closures(gradient, product),
            &[-1.2, 1.0],
        )?;
        assert_eq!((solution.evaluations(), solution.products()), counts);
    }
    Ok(())
}

#[test]
fn single_precision_converges_to_its_own_limit() -> Outcome {
    for method in Method::defaults().filter(|method| !matches!(method, Method::SteepestDescent(_)))
    {
        let solution = method.run(
            Minimizer::default(),
            &mut Function::new(rosenbrock).with_precision::<f32>(),
            &[-1.2, 1.0],
        )?;
        assert!(
            solution.converged() && (solution.x()[0] - 1.0).abs() < 1e-3,
            "{method:?}: {solution}"
        );
    }
    Ok(())
}

#[test]
fn bad_settings_sizes_and_problems_are_errors() {
    let mut f = Function::try_new(|x| {
        if x[0] < 3.0 {
            Ok(-x[0])
        } else {
            Err("off the map")
        }
    });
    assert_fails(minimize(&mut f, &[1.0], Lbfgs::default()), "off the map");
    assert_fails(
        Minimizer::default()
            .tolerance(f64::NAN)
            .minimize(&mut f, &[1.0], Bfgs::default()),
        "tolerance is NaN",
    );
    assert_fails(
        minimize(&mut f, &[1.0], Lbfgs::default().memory(0)),
        "memory is 0",
    );
    let large = vec![0.0; 100_000];
    assert_fails(minimize(&mut f, &large, Bfgs::default()), "Lbfgs");
    // Products alone show no sparsity.
    let mut dense = sam::from_closures(
        |x: &[f64], g: &mut [f64]| {
            g.fill(1.0);
            x.iter().sum()
        },
        |_, _, cv| cv.fill(0.0),
    );
    assert_fails(minimize(&mut dense, &large, Newton::default()), "NewtonCg");
    assert_fails(
        minimize(&mut dense, &large, LevenbergMarquardt::default()),
        "NewtonCg",
    );
    for method in Method::defaults() {
        assert!(
            method
                .run_on(
                    Minimizer::default(),
                    &mut Function::new(|_| 1.0.into()),
                    &[]
                )
                .converged()
        );
    }
}

#[test]
fn a_million_variables_in_linear_memory() {
    const N: usize = 1_000_000;
    let start = [-1.2, 1.0].repeat(N / 2);
    for method in [Method::Lbfgs, Method::NewtonCg].map(|method| method(LineSearch::default())) {
        let used = allocation_counter::measure(|| {
            let mut f = Function::new(|x| {
                let pairs = Array::new(N / 2, 2, x);
                let (a, b) = (pairs.slice(.., ..1), pairs.slice(.., 1..));
                (1.0 - a).squared_norm() + 100.0 * (b - a * a).squared_norm()
            });
            let solution = method.run_on(Minimizer::default(), &mut f, &start);
            assert!(
                solution.converged() && solution.x().iter().all(|x| (x - 1.0).abs() < 1e-8),
                "{method:?}: {solution}"
            );
        });
        assert!(used.bytes_max < 70 * 8 * N as u64, "{method:?}: {used:?}");
    }
}

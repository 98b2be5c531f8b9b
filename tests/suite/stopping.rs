//! Runs that reach a minimum must say so, and soon.

use std::time::Duration;

use curvet::prelude::*;
use curvet::sam::{Criterion, from_closures};
use num_traits::ToPrimitive;

use crate::methods::Method;
use crate::samples::{Samples, grid, noise, peak};
use crate::{Outcome, assert_close, normals};

/// Every method that does not crawl converges, with or without products for its tests.
#[track_caller]
fn assert_all_converge(mut f: Function, start: &[f64], is_right: impl Fn(&sam::Solution) -> bool) {
    let mut faults = Vec::new();
    for method in Method::defaults().filter(|method| !matches!(method, Method::SteepestDescent(_)))
    {
        for run in [Method::run_on, Method::run_bare] {
            let solution = run(method, Minimizer::default(), &mut f, start);
            if !(solution.converged() && is_right(&solution)) {
                faults.push(format!("{method:?}: {solution}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The point, up to signs and to six digits.
fn at(point: &[f64]) -> impl Fn(&sam::Solution) -> bool {
    move |solution| {
        solution
            .x()
            .iter()
            .zip(point)
            .all(|(x, p)| (x.abs() - p).abs() <= 1e-6 * p)
    }
}

#[test]
fn newton_stops_on_a_quadratic_as_it_arrives() -> Outcome {
    for count in [1, 10, 60, 300] {
        let mut f = Function::new(|x| {
            let wells = x
                .iter()
                .zip(1..)
                .map(|(x, k)| f64::from(k) * (x - 1.0).powi(2));
            wells.sum::<Var>() + x.iter().sum::<Var>().powi(2)
        });
        let solution = minimize(&mut f, &normals(count, 0), Newton::default())?;
        assert_eq!((solution.converged(), solution.evaluations()), (true, 2));
    }
    Ok(())
}

#[test]
fn only_a_converged_run_has_a_criterion() -> Outcome {
    let mut bowl = Function::new(|x| x[0] * x[0]);
    let level = minimize(&mut bowl, &[0.0], Bfgs::default())?;
    assert_eq!(level.criterion(), Some(Criterion::ZeroGradient));
    assert!(level.to_string().contains("the gradient is zero"));
    let spent =
        Minimizer::default()
            .max_iterations(0)
            .minimize(&mut bowl, &[1.0], Bfgs::default())?;
    assert_eq!(spent.criterion(), None);
    Ok(())
}

#[test]
fn a_non_finite_start_says_what_is_at_fault() -> Outcome {
    let mut f = Function::new(|x| x[0] + x[1].sqrt());
    for (start, phrase) in [
        ([1.0, -1.0], "f is NaN"),
        ([1.0, 0.0], "entry 1 of the gradient is inf"),
        ([f64::NAN, 1.0], "x[0] is NaN"),
    ] {
        let solution = minimize(&mut f, &start, Lbfgs::default())?;
        assert!(solution.to_string().contains(phrase), "{solution}");
    }
    Ok(())
}

/// At the minimum, terms of size 1 cancel to f = 0.
#[test]
fn an_arrowhead_sum_that_cancels_to_zero() {
    for count in [10, 100, 500] {
        let f = Function::new(|x| {
            let (last, rest) = x.split_last().unwrap();
            rest.iter()
                .map(|x| (x * x + last * last).powi(2) - 4.0 * x + 3.0)
                .sum()
        });
        assert_all_converge(f, &vec![1.0; count], |solution| {
            solution.value().abs() < 1e-11
        });
    }
}

#[test]
fn minima_at_awkward_values_and_sizes() {
    let sunken = |x: &[Var]| {
        x.iter()
            .zip(1..)
            .map(|(x, k)| f64::from(k) * (x - 1.0).powi(2))
            .sum::<Var>()
            - 0.1
    };
    assert_all_converge(Function::new(sunken), &[0.0; 60], at(&[1.0; 60]));

    let faint = Samples::of(peak, &grid(1.0, 0.01, 100), &[1.2e-8, 1.4, 0.11], 0.0);
    let f = Function::composed(|b| faint.residuals(b), dual::squared_norm);
    assert_all_converge(f, &[1.5e-8, 1.6, 0.2], at(&[1.2e-8, 1.4, 0.11]));

    let weibull = Function::new(|b| {
        let lives = (0..20).map(|i| 1e6 * (-(1.0 - (f64::from(i) + 0.5) / 20.0).ln()).sqrt());
        let density =
            |t: f64| (b[0] / b[1]).ln() + (b[0] - 1.0) * (t / b[1]).ln() - (t / b[1]).powf(b[0]);
        -lives.map(density).sum::<Var>()
    });
    assert_all_converge(weibull, &[1.0, 1.0], at(&[2.06922423222, 998184.271399]));
}

#[test]
fn redundant_parameters_with_a_misfit_left_over() {
    let term =
        |slope: Var, index: u8| (0.1 * slope * f64::from(index)).exp() - 2.0 - noise(index.into());
    let least = fit(|b| (0..12).map(|index| term(b[0], index)).collect(), &[1.0]).unwrap();
    let slopes: [fn(&[Var]) -> Var; 3] = [|b| b[0] * b[1], |b| b[0] + 3.0 * b[1], |b| b[0] / b[1]];
    for slope in slopes {
        let f = Function::least_squares(|b| (0..12).map(|index| term(slope(b), index)).collect());
        assert_all_converge(f, &[1.3, 0.7], |solution| {
            2.0 * solution.value() < least.sum_of_squares() + 1e-10
        });
    }
}

#[test]
fn a_run_that_grazes_a_saddle_goes_on() {
    let wells = Function::new(|x| {
        let (u, v) = (x[0] - 3.0, x[1] - 2.0);
        5.0 + u.powi(4) / 4.0 - u * u / 2.0 + v * v / 2.0
    });
    assert_all_converge(wells, &[3.0 + 1e-14, 0.0], |solution| {
        solution.value() < 4.750001
    });
}

/// Predators and prey at each time, by Bogacki and Shampine's pair. The step lengths are plain
/// numbers, so f moves with them and its gradient does not.
fn populations(b: &[Var], times: &[f64], tolerance: f64) -> Vec<Var> {
    let rate = |[u, v]: [Var; 2]| [b[0] * u - b[1] * u * v, b[2] * u * v - b[3] * v];
    let (mut state, mut now, mut length) = ([1.0, 1.0].map(Var::constant), 0.0, 0.1_f64);
    let (mut path, mut steps) = (Vec::new(), 0);
    for &time in times {
        while now < time && steps < 20_000 {
            let h = length.min(time - now);
            let along = |parts: &[(f64, [Var; 2])]| {
                [0, 1].map(|i| parts.iter().map(|(share, k)| h * share * k[i]).sum::<Var>())
            };
            let after = |step: [Var; 2]| [state[0] + step[0], state[1] + step[1]];
            let k1 = rate(state);
            let k2 = rate(after(along(&[(0.5, k1)])));
            let k3 = rate(after(along(&[(0.75, k2)])));
            let next = after(along(&[(2.0 / 9.0, k1), (1.0 / 3.0, k2), (4.0 / 9.0, k3)]));
            let error = along(&[
                (-5.0 / 72.0, k1),
                (1.0 / 12.0, k2),
                (1.0 / 9.0, k3),
                (-0.125, rate(next)),
            ]);
            let excess = error[0].hypot(error[1]).detach().to_f64().unwrap() / tolerance;
            if excess <= 1.0 {
                (state, now) = (next, now + h);
            }
            (length, steps) = (h * (0.9 / excess.cbrt()).clamp(0.2, 5.0), steps + 1);
        }
        path.extend(state);
    }
    path
}

#[test]
#[ignore = "slow"]
fn a_fit_through_an_adaptive_solver_converges() -> Outcome {
    let (truth, times) = ([1.5, 1.0, 1.0, 3.0], grid(0.25, 0.25, 16));
    let clean = VectorFunction::new(|b| populations(b, &times, 1e-9)).value(&truth)?;
    for (seed, tolerance) in (0..crate::cases(12)).zip([1e-3, 1e-4, 1e-6, 1e-8].iter().cycle()) {
        let (noise_size, draws) = (
            [0.0, 1e-3, 0.05][seed as usize % 3],
            normals(clean.len(), seed),
        );
        let residuals = |b: &[Var], tolerance: f64| -> Vec<Var> {
            let seen = clean.iter().zip(&draws).map(|(y, z)| y + noise_size * z);
            populations(b, &times, tolerance)
                .iter()
                .zip(seen)
                .map(|(model, y)| model - y)
                .collect()
        };
        let start: Vec<f64> = truth
            .iter()
            .zip(normals(4, !seed))
            .map(|(b, z)| b * (1.0 + 0.03 * z))
            .collect();
        let rough = fit(|b| residuals(b, *tolerance), &start)
            .map_err(|error| format!("seed {seed}: {error}"))?;
        let sharp = fit(|b| residuals(b, 1e-9), &start)?;
        assert_close(rough.parameters(), sharp.parameters(), 100.0 * tolerance);
        if *tolerance >= 1e-6 {
            let f = Function::least_squares(|b| residuals(b, *tolerance));
            let is_near = |(x, b): (&f64, &f64)| (x - b).abs() < 300.0 * tolerance;
            assert_all_converge(f, &start, |solution| {
                solution.x().iter().zip(sharp.parameters()).all(is_near)
            });
        }
    }
    Ok(())
}

/// The product that uses up the time must be the last.
#[test]
fn the_clock_is_checked_between_products() {
    let (budget, search) = (Duration::from_millis(20), LineSearch::default());
    for method in [
        Method::Newton(search),
        Method::NewtonCg(search),
        Method::LevenbergMarquardt,
    ] {
        let bend = |v: &[f64], out: &mut [f64]| {
            (1..)
                .zip(out)
                .zip(v)
                .for_each(|((k, out), v)| *out = f64::from(k * k) * v)
        };
        let mut slow = from_closures(
            |x: &[f64], gradient: &mut [f64]| {
                bend(x, gradient);
                0.5 * x.iter().zip(gradient).map(|(x, g)| x * *g).sum::<f64>()
            },
            |_, v, product| {
                std::thread::sleep(budget);
                bend(v, product);
            },
        );
        let solution = method
            .run(Minimizer::default().max_time(budget), &mut slow, &[1.0; 50])
            .unwrap();
        assert!(
            solution.status() == Status::OutOfBudget && solution.products() <= 1,
            "{method:?}: {solution}"
        );
    }
}

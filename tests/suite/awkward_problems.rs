//! Problems on which optimizers are known to crash, hang or claim a false success.

use std::f64::consts::LN_2;

use curvet::prelude::*;
use curvet::sam::{Solution, from_closures};

use crate::methods::Method;
use crate::{Outcome, assert_close, assert_fails};
use common::{generator, normal};

pub fn rosenbrock(x: &[Var]) -> Var {
    (1.0 - x[0]).powi(2) + 100.0 * (x[1] - x[0] * x[0]).powi(2)
}

const VALLEY_START: [f64; 2] = [-1.2, 1.0];

fn is_near(solution: &Solution, x: &[f64], tolerance: f64) -> bool {
    solution.x().iter().zip(x).all(|(found, expected)| {
        (found - expected).abs()
            <= tolerance
                * if *expected == 0.0 {
                    1.0
                } else {
                    expected.abs()
                }
    })
}

/// Every method must end at a finite point no worse than the start, with the right outcome.
#[track_caller]
fn assert_all(
    minimizer: fn() -> Minimizer<'static>,
    mut f: Function,
    start: &[f64],
    is_right: impl Fn(Method, &Solution) -> bool,
) {
    let mut faults = Vec::new();
    for method in Method::all() {
        let solution = method.run_on(minimizer(), &mut f, start);
        let is_sound = solution.x().iter().all(|x| x.is_finite())
            && solution.value() == f.value(solution.x()).unwrap()
            && solution.value() <= f.value(start).unwrap();
        if !(is_sound && is_right(method, &solution)) {
            faults.push(format!("{method:?}: {solution}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Steepest descent may run out of steps in a narrow valley, and says so.
#[track_caller]
fn assert_all_find(f: Function, start: &[f64], x: &[f64]) {
    assert_all(Minimizer::default, f, start, |method, solution| {
        (solution.converged() && is_near(solution, x, 1e-6))
            || (matches!(method, Method::SteepestDescent(_))
                && solution.status() == Status::OutOfBudget
                && is_near(solution, x, 0.1))
    });
}

type Tamper = fn(f64) -> f64;

/// The bowl x² + 3y², with its value and gradient tampered with.
fn tampered(value: Tamper, gradient: Tamper) -> impl Curvature<Scalar = f64> {
    let slope = move |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[2.0 * x[0], 6.0 * x[1]].map(gradient));
        value(x[0] * x[0] + 3.0 * x[1] * x[1])
    };
    from_closures(slope, |_, v, cv| {
        cv.copy_from_slice(&[2.0 * v[0], 6.0 * v[1]])
    })
}

#[test]
fn a_start_at_the_optimum_costs_one_evaluation() {
    let bowl = Function::new(|x| x[0] * x[0] + 3.0 * x[1] * x[1]);
    assert_all(Minimizer::default, bowl, &[0.0, 0.0], |_, solution| {
        solution.converged() && (solution.iterations(), solution.evaluations()) == (0, 1)
    });
}

#[test]
fn a_step_out_of_the_domain_is_shortened() {
    assert_all_find(Function::new(|x| 100.0 * x[0] - x[0].ln()), &[0.5], &[0.01]);
    assert_all_find(
        Function::least_squares(|a| vec![a[0].ln() + 3.0]),
        &[4.0],
        &[(-3.0_f64).exp()],
    );
}

#[test]
fn a_gradient_whose_square_overflows() {
    assert_all_find(
        Function::new(|x| x[0].exp() - 2.0 * x[0]),
        &[400.0],
        &[LN_2],
    );
}

#[test]
fn a_non_finite_start_is_reported() {
    let starts: [[Tamper; 2]; 3] = [
        [|_| f64::INFINITY, |_| 0.0],
        [|_| f64::NAN, |_| 0.0],
        [|f| f, |_| f64::NAN],
    ];
    for method in Method::all() {
        for [value, gradient] in starts {
            let solution = method
                .run(
                    Minimizer::default(),
                    &mut tampered(value, gradient),
                    &[1.0, 1.0],
                )
                .unwrap();
            assert_eq!(
                (solution.status(), solution.x()),
                (Status::NonFiniteStart, &[1.0, 1.0][..])
            );
        }
    }
}

#[test]
fn the_tip_of_a_cone_has_no_gradient() {
    let cone = Function::new(|x| (x[0] * x[0] + x[1] * x[1]).sqrt());
    assert_all(Minimizer::default, cone, &[1.0, 0.0], |_, solution| {
        matches!(solution.status(), Status::Converged | Status::Stalled) && solution.value() < 1e-6
    });
}

#[test]
fn negative_curvature_leads_away_from_a_saddle_even_if_the_path_is_on_it() {
    let wells = Function::new(|x| x[0].powi(4) / 4.0 - x[0] * x[0] / 2.0 + x[1] * x[1] / 2.0);
    assert_all(
        Minimizer::default,
        wells.clone(),
        &[0.1, 0.01],
        |_, solution| solution.converged() && (solution.value() + 0.25).abs() < 1e-14,
    );
    assert_all(Minimizer::default, wells, &[0.0, 1.0], |_, solution| {
        solution.converged() && (solution.value() + 0.25).abs() < 1e-14
    });
}

#[test]
fn an_unbounded_problem_never_converges() {
    for f in [
        Function::new(|x| x[1] * x[1] - x[0]),
        Function::new(|x| x[1] * x[1] - x[0].exp()),
        Function::new(|x| -x[1] * x[1] - x[0]),
    ] {
        assert_all(Minimizer::default, f, &[0.0, 1.0], |_, solution| {
            matches!(solution.status(), Status::Unbounded | Status::OutOfBudget)
        });
    }
}

#[test]
fn the_units_of_f_and_of_x_do_not_matter() {
    for scale in [1e-200, 1e-12, 1.0, 1e12, 1e200] {
        assert_all_find(
            Function::new(|x| scale * rosenbrock(x)),
            &VALLEY_START,
            &[1.0, 1.0],
        );
    }
    for unit in [1e-30, 1e30] {
        assert_all_find(
            Function::new(|x| rosenbrock(&[x[0] / unit, x[1] / unit])),
            &VALLEY_START.map(|x| x * unit),
            &[unit; 2],
        );
    }
}

#[test]
fn a_large_offset_costs_only_the_digits_that_it_hides() {
    assert_all(
        Minimizer::default,
        Function::new(|x| 1e9 + rosenbrock(x)),
        &VALLEY_START,
        |_, solution| is_near(solution, &[1.0, 1.0], 2e-2),
    );
}

#[test]
fn a_minimum_far_from_the_origin_is_found_to_more_than_the_tolerance() {
    let (far, is_solved) = (1.7e9, |_, solution: &Solution| {
        solution.converged() && solution.value() < 1e-8
    });
    let quartic = Function::new(|x| (x[0] - far - 0.5).powi(2) + 100.0 * (x[1] - far).powi(4));
    assert_all(Minimizer::default, quartic, &[far, far + 3.0], is_solved);
    let bump = |time: Var| (-time * time).exp();
    let peak = Function::least_squares(|b| {
        (-5..5)
            .map(|step| Var::constant(0.5 * f64::from(step)))
            .map(|t| b[0] * bump(t + far - b[1]) - 2.0 * bump(t))
            .collect()
    });
    assert_all(Minimizer::default, peak, &[1.5, far + 0.4], is_solved);
}

#[test]
fn a_start_at_an_earlier_solution_converges() {
    let mut f = Function::least_squares(|b| {
        (0..9)
            .map(f64::from)
            .map(|t| b[0] * (-b[1] * t).exp() + b[2] - (1.0 + t).recip())
            .collect()
    });
    let solved = Method::LevenbergMarquardt.run_on(Minimizer::default(), &mut f, &[1.0, 1.0, 0.0]);
    for miss in [0.0, 1e-12, 1e-8, 1e-4] {
        let start: Vec<f64> = solved.x().iter().map(|x| x * (1.0 + miss)).collect();
        assert_all_find(f.clone(), &start, solved.x());
    }
}

#[test]
fn badly_scaled_variables() {
    let brown = Function::new(|x| {
        (x[0] - 1e6).powi(2) + (x[1] - 2e-6).powi(2) + (x[0] * x[1] - 2.0).powi(2)
    });
    assert_all_find(brown, &[1.0, 1.0], &[1e6, 2e-6]);
}

#[test]
fn a_wrong_gradient_is_suspected() {
    for method in Method::all() {
        let solution = method
            .run(
                Minimizer::default(),
                &mut tampered(|f| f, |g| -g),
                &[1.0, 1.0],
            )
            .unwrap();
        assert!(
            solution.x() == [1.0, 1.0] && solution.to_string().contains("check the gradient"),
            "{method:?}: {solution}"
        );
    }
}

#[test]
fn an_infimum_that_is_not_attained() {
    let separable = Function::new(|x| (-x[0]).softplus() + (-2.0 * x[0]).softplus());
    assert_all(Minimizer::default, separable, &[0.0], |_, solution| {
        solution.value() < 1e-4 && solution.status() != Status::Unbounded
    });
}

#[test]
fn a_zero_tolerance_still_stops() {
    let exact = || Minimizer::default().tolerance(0.0).max_iterations(200_000);
    assert_all(
        exact,
        Function::new(rosenbrock),
        &VALLEY_START,
        |_, solution| solution.converged() && is_near(solution, &[1.0, 1.0], 1e-12),
    );
}

#[test]
fn a_spent_budget_is_reported() {
    let f = Function::new(rosenbrock);
    let is_spent = |solution: &Solution| solution.status() == Status::OutOfBudget;
    assert_all(
        || Minimizer::default().max_iterations(3),
        f.clone(),
        &VALLEY_START,
        |_, solution| is_spent(solution) && solution.iterations() == 3,
    );
    assert_all(
        || Minimizer::default().max_evaluations(7),
        f.clone(),
        &VALLEY_START,
        |_, solution| is_spent(solution) && solution.evaluations() == 7,
    );
    assert_all(
        || Minimizer::default().max_time(std::time::Duration::ZERO),
        f,
        &VALLEY_START,
        |_, solution| is_spent(solution),
    );
}

#[test]
fn a_noisy_objective_ends_near_its_mean_minimum() {
    let noisy = |seed| {
        let mut generator = generator(seed);
        let slope = move |v: &[f64], g: &mut [f64]| {
            g.iter_mut()
                .zip(v)
                .for_each(|(g, v)| *g = v - 1.0 - 0.1 * normal(&mut generator));
            0.5 * (g[0] * g[0] + g[1] * g[1])
        };
        from_closures(slope, |_, v, cv| cv.copy_from_slice(v))
    };
    for method in Method::all() {
        let solution = method
            .run(Minimizer::default(), &mut noisy(0), &[5.0, -3.0])
            .unwrap();
        assert!(
            is_near(&solution, &[1.0, 1.0], 0.3),
            "{method:?}: {solution}"
        );
    }
    let (mut problem, mut w, mut automatic) = (noisy(0), [5.0, -3.0], AutoSam::default());
    (0..200).for_each(|_| _ = automatic.step(&mut problem, &mut w).unwrap());
    crate::assert_close(automatic.average(), &[1.0, 1.0], 0.3);
}

#[test]
fn residuals_that_leave_parameters_undetermined() {
    let is_solved = |_, solution: &Solution| solution.converged() && solution.value() < 1e-16;
    assert_all(
        Minimizer::default,
        Function::least_squares(|b| (0..4).map(|t| (b[0] + b[1] - 2.0) * f64::from(t)).collect()),
        &[0.0, 0.0],
        is_solved,
    );
    assert_all(
        Minimizer::default,
        Function::least_squares(|b| vec![b[0] * b[0] + b[1] * b[1] - 1.0]),
        &[2.0, 1.0],
        is_solved,
    );
}

#[test]
fn unstable_momentum_is_an_error_that_keeps_the_last_weights() {
    let (mut f, mut optimizer, mut w) = (
        Function::new(|x| 50.0 * x[0] * x[0]),
        Momentum::heavy_ball(0.1, 0.9),
        [1.0],
    );
    crate::assert_fails(
        (0..10_000).try_for_each(|_| optimizer.step(&mut f, &mut w).map(drop)),
        "diverged",
    );
    assert!(w[0].is_finite() && w[0].abs() > 1e100);
}

#[test]
fn a_step_past_the_last_root_is_taken_back() -> Outcome {
    // √p, as a root. The first step from 0.5 goes to a negative p, where there is none.
    let mut f = Function::new(|p| {
        let u = dual::root(|u| vec![u[0] * u[0] - p[0]], &[Var::constant(1.0)])[0];
        100.0 * (u - 0.1).powi(2)
    });
    assert_fails(minimize(&mut f, &[-1.0], Lbfgs::default()), "root");
    let solution = minimize(&mut f, &[0.5], Lbfgs::default())?;
    assert!(solution.converged());
    assert_close(solution.x(), &[0.01], 1e-6);
    Ok(())
}

//! Stationary points that are no minima, and minima that are hard to call, for every batch method.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use curvet::prelude::*;
use curvet::sam::Solution;

use crate::methods::Method;
use crate::samples::noise;
use crate::{Outcome, assert_close, assert_fails};

const INF: f64 = f64::INFINITY;

fn k(value: f64) -> Var {
    Var::constant(value)
}

/// Every method that does not crawl, with and without products, and with the variables in three units.
#[track_caller]
fn assert_all(
    f: impl Fn(&[Var]) -> Var + Sync,
    start: &[f64],
    box_: Option<[f64; 2]>,
    holds: impl Fn(&Solution) -> bool,
) {
    let mut faults = Vec::new();
    for unit in [0, 60, -60].map(|power| 2.0_f64.powi(power)) {
        let mut f = Function::new(|x| f(&x.iter().map(|x| x / unit).collect::<Vec<_>>()));
        let start: Vec<f64> = start.iter().map(|x| x * unit).collect();
        for method in Method::defaults().filter(|it| !matches!(it, Method::SteepestDescent(_))) {
            for (run, name) in [Method::run_on, Method::run_bare]
                .into_iter()
                .zip(["", ", bare"])
            {
                let minimizer = box_.map_or_else(Minimizer::default, |[low, high]| {
                    Minimizer::default().bounds(
                        &vec![low * unit; start.len()],
                        &vec![high * unit; start.len()],
                    )
                });
                let solution = run(method, minimizer, &mut f, &start);
                if !holds(&solution) {
                    faults.push(format!("{method:?}{name} in {unit:e}: {solution}"));
                }
            }
        }
    }
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

fn reaches(least: f64) -> impl Fn(&Solution) -> bool {
    move |solution| solution.converged() && (solution.value() - least).abs() <= 1e-8
}

fn is_honest(least: f64) -> impl Fn(&Solution) -> bool {
    move |solution| !solution.converged() || solution.value() <= least + 1e-8
}

fn x_ln_x(x: Var) -> Var {
    if x == 0.0 { k(0.0) } else { x * x.ln() }
}

#[test]
fn a_factorization_from_zeros() {
    assert_all(
        |x| (x[0] * x[1] - 3.0).powi(2),
        &[0.0; 2],
        None,
        reaches(0.0),
    );
}

#[test]
fn a_saddle_in_200_variables() {
    let wells = |x: &[Var]| {
        x.chunks(2)
            .map(|p| (p[0] - 1.0).powi(2) + (p[1] * p[1] - 1.0).powi(2))
            .sum()
    };
    assert_all(wells, &[0.0; 200], None, reaches(0.0));
}

#[test]
fn entropy_with_a_guard_at_its_bound() {
    let f = |p: &[Var]| (0..3).map(|i| x_ln_x(p[i]) + (0.5 + i as f64) * p[i]).sum();
    let least = -(1..4).map(|i| (-0.5 - f64::from(i)).exp()).sum::<f64>();
    assert_all(f, &[1.0; 3], Some([0.0, 10.0]), reaches(least));
}

#[test]
fn a_plateau_far_from_a_well() {
    let well = |x: &[Var]| -(-(x[0] - 50.0).powi(2)).exp();
    assert_all(well, &[0.0], None, is_honest(-1.0));
    assert_all(well, &[1.0], None, reaches(-1.0));
    assert_all(
        |x| -(-(x[0] - 1e6).powi(2)).exp(),
        &[0.0],
        None,
        |it| it.status() == Status::Flat,
    );
}

#[test]
fn a_wide_band_in_the_box_cox_transform() {
    let misfit = |b: &[Var]| {
        let transform = |x: f64| {
            if b[1].abs() < 1e-4 {
                k(x.ln())
            } else {
                (k(x).powf(b[1]) - 1.0) / b[1]
            }
        };
        (1..=20)
            .map(f64::from)
            .map(|x| (b[0] * transform(x) - 4.0 * (x.sqrt() - 1.0)).powi(2))
            .sum()
    };
    assert_all(misfit, &[1.0, 0.0], None, reaches(0.0));
}

#[test]
fn a_bisection_has_no_slope() {
    let root = |square: Var| {
        let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
            middle if middle * middle < square => (middle, high),
            middle => (low, middle),
        };
        k((0..60).fold((0.0, 10.0), halve).0)
    };
    assert_all(|p| (root(p[0]) - 3.0).powi(2), &[2.0], None, is_honest(0.0));
}

#[test]
fn a_variable_that_is_never_used_is_no_fault() {
    assert_all(
        |x| (x[1] - 2.0).powi(2) + 1.0,
        &[0.0, 0.5, 3.0],
        None,
        reaches(1.0),
    );
    assert_all(|x| x[0] + 1.0, &[1.0, 1.0], Some([0.0, 2.0]), reaches(1.0));
}

#[test]
fn a_cone_of_ripples_in_polar_coordinates() {
    let polar = |x: &[Var]| {
        let (r, angle) = ((x[0] * x[0] + x[1] * x[1]).sqrt(), x[1].atan2(x[0]));
        r * r / (1.0 + r * r) * (1.0 + r * (1.5 - 0.5 * (r - angle).cos()))
    };
    assert_all(polar, &[10.0; 2], None, reaches(0.0));
}

#[test]
fn a_minimum_where_f_vanishes_as_a_high_power() {
    let f = |x: &[Var]| {
        let [a, b, c] = [x[0], x[1], x[2]];
        (a * a + b.powi(3) - c.powi(4)).powi(2)
            + (2.0 * a * b * c).powi(2)
            + (2.0 * a * b - 3.0 * b * c + a * c).powi(2)
    };
    assert_all(f, &[10.0; 3], None, reaches(0.0));
}

#[test]
fn an_endless_fall_under_ripples() {
    let f = |x: &[Var]| {
        x.iter().sum::<Var>()
            + (1..49)
                .map(|i| 0.5 * (2.0 * x[i] - x[49] - x[0]).cos())
                .sum::<Var>()
    };
    let start: Vec<f64> = (1..=50).map(|i| f64::from(i) / 51.0).collect();
    assert_all(f, &start, None, |it| !it.converged());
    let newton = minimize(&mut Function::new(f), &start, Newton::default()).unwrap();
    assert_eq!(newton.status(), Status::Unbounded);
}

/// A polynomial on these samples, beside many variables that are easy. Its minimum is 0.
fn valley(easy: usize, terms: usize, sample: fn(f64) -> (f64, f64)) -> Outcome {
    let mut f = Function::new(|b| {
        let (rest, curve) = b.split_at(easy);
        let residual = |(x, y): (f64, f64)| {
            curve
                .iter()
                .zip(0..)
                .map(|(b, k)| b * x.powi(k))
                .sum::<Var>()
                - y
        };
        let misfit: Var = (0..30).map(|i| residual(sample(i.into())).powi(2)).sum();
        let pulls: Var = rest
            .iter()
            .zip(1..)
            .map(|(b, i)| f64::from(i) * (b - 1.0).powi(2))
            .sum();
        misfit
            + pulls
            + rest
                .windows(2)
                .map(|it| (it[0] - it[1]).powi(2))
                .sum::<Var>()
    });
    let solution = minimize(&mut f, &vec![0.0; easy + terms], NewtonCg::default())?;
    assert!(
        !solution.converged() || solution.value() < 1e-3,
        "{solution}"
    );
    Ok(())
}

#[test]
fn a_narrow_valley_among_1200_variables() -> Outcome {
    valley(1200, 2, |i| (1.7e12 + 100.0 * i, 20.0 + 0.2 * i))
}

fn exprel(x: Var) -> Var {
    if x == 0.0 { k(1.0) } else { x.exp_m1() / x }
}

#[test]
fn a_closure_never_runs_outside_the_bounds() -> Outcome {
    let outside = AtomicUsize::new(0);
    let watched = |x: &[Var]| {
        outside.fetch_add(
            usize::from(x[0].detach() < 0.0 || x[1].detach() > 0.0),
            Relaxed,
        );
        exprel(x[0]) + exprel(-2.0 * x[1])
    };
    let (lower, upper, mut f) = ([0.0, -1.0], [1.0, 0.0], Function::new(watched));
    for method in Method::defaults() {
        let solution = method.run_on(
            Minimizer::default().bounds(&lower, &upper),
            &mut f,
            &[0.5, -0.5],
        );
        assert!(
            solution.converged() && solution.x() == [0.0; 2],
            "{solution}"
        );
        assert_close(solution.gradient(), &[0.5, -1.0], 1e-6);
    }
    Fitter::default()
        .bounds(&lower, &upper)
        .fit(|x| vec![watched(x), x[0], x[1]], &[0.0; 2])?;
    assert!(
        Constrained::new(watched)
            .bounds(&lower, &upper)
            .minimize(&[0.0; 2])?
            .converged()
    );
    assert_eq!(outside.load(Relaxed), 0);
    // The bounds end with the run.
    assert_close(&f.gradient(&[0.0; 2])?, &[0.5, -1.0], 1e-6);
    assert!(outside.load(Relaxed) > 0);
    Ok(())
}

#[test]
fn a_fit_leaves_a_guarded_bound_and_fails_on_a_plateau() -> Outcome {
    let absorbed = |rate: Var, t: f64| {
        if rate > 0.0 {
            (1.0 - (-rate * t).exp()) / rate
        } else {
            k(t)
        }
    };
    let residual = |b: &[Var], t: f64| b[0] * absorbed(b[1], t) - 7.5 * (1.0 - (-0.4 * t).exp());
    let positive = Fitter::default().bounds(&[0.0; 2], &[INF; 2]);
    let fitted = positive.fit(
        |b| (1..10).map(|t| residual(b, t.into())).collect(),
        &[1.0, 0.0],
    )?;
    assert_close(fitted.parameters(), &[3.0, 0.4], 1e-8);

    let residual = |b: &[Var], x: f64| {
        b[0] * (-((x - b[1]) / b[2]).powi(2)).exp() + b[3] - 0.5 - (-(x - 604.0).powi(2)).exp()
    };
    if let Ok(peak) = fit(
        |b| {
            (0..100)
                .map(|i| residual(b, 600.0 + 0.1 * f64::from(i)))
                .collect()
        },
        &[1.0; 4],
    ) {
        assert!(peak.sum_of_squares() < 1e-6, "{peak}");
    }
    Ok(())
}

#[test]
fn a_non_finite_start_names_its_operation_and_line() -> Outcome {
    let solution = minimize(
        &mut Function::new(|x| x[0] + x[1].sqrt()),
        &[1.0, -1.0],
        Lbfgs::default(),
    )?;
    assert_fails(Err::<(), _>(solution), "sqrt(-1.0) is not finite, at ");
    Ok(())
}

/// The cases from here on were written after the rules were settled.
mod kept_aside {
    use super::*;

    #[test]
    fn a_maximum() {
        assert_all(
            |x| x[0].cos() + x[1].cos(),
            &[0.0; 2],
            None,
            |it| it.converged() && it.value() < -1.9999,
        );
    }

    #[test]
    fn a_saddle_with_no_curvature_on_one_axis() {
        assert_all(
            |x| x[0] * x[1] + x[1] * x[1] + x[0].powi(4),
            &[0.0; 2],
            None,
            reaches(-1.0 / 64.0),
        );
    }

    #[test]
    fn a_product_of_three_from_zeros() {
        assert_all(
            |x| (x[0] * x[1] * x[2] + 2.0).powi(2),
            &[0.0; 3],
            None,
            reaches(0.0),
        );
    }

    #[test]
    fn an_inflection() {
        assert_all(
            |x| x[0].powi(3) + x[0].powi(4),
            &[0.0],
            None,
            reaches(-27.0 / 256.0),
        );
    }

    #[test]
    fn two_charges_that_start_together() {
        let f = |x: &[Var]| (x[0] + x[1] - 4.0).powi(2) + ((x[0] - x[1]).powi(2) - 1.0).powi(2);
        assert_all(f, &[1.0; 2], None, reaches(0.0));
    }

    #[test]
    fn one_saddle_among_1500_variables() {
        let f = |x: &[Var]| {
            (x[0] * x[0] - 1.0).powi(2)
                + x[1..]
                    .iter()
                    .zip(0..)
                    .map(|(x, i)| (2.0 + noise(i)) * (x - 1.0).powi(2))
                    .sum::<Var>()
        };
        for method in [Method::Lbfgs, Method::NewtonCg].map(|it| it(LineSearch::default())) {
            for run in [Method::run_on, Method::run_bare] {
                let solution = run(
                    method,
                    Minimizer::default(),
                    &mut Function::new(f),
                    &[0.0; 1500],
                );
                assert!(reaches(0.0)(&solution), "{solution}");
            }
        }
    }

    #[test]
    fn a_maximum_at_which_the_jacobian_has_full_rank() -> Outcome {
        let fitted = fit(|b| vec![b[0], b[0] * b[0] - 2.5], &[0.0])?;
        assert_close(&[fitted.sum_of_squares()], &[2.25], 1e-10);
        Ok(())
    }

    #[test]
    fn an_absolute_value_at_a_bound() {
        assert_all(
            |x| 0.5 * x[0] - x[0].abs() + x[0] * x[0],
            &[0.0],
            Some([0.0, 5.0]),
            reaches(-0.0625),
        );
    }

    #[test]
    fn a_well_beside_a_bowl() {
        let f = |x: &[Var]| (x[0] - 1.0).powi(2) + 1.0 - (-(x[1] - 30.0).powi(2)).exp();
        for start in [1.0, 15.0, 70.0] {
            assert_all(f, &[0.5, start], None, is_honest(0.0));
        }
    }

    #[test]
    fn a_saturated_sigmoid() {
        assert_all(
            |x| (x[0].tanh() - 0.5).powi(2),
            &[800.0],
            None,
            reaches(0.0),
        );
    }

    #[test]
    fn a_dead_zone_that_is_the_minimum() {
        assert_all(
            |x| (x[0].abs() - 1.0).max(0.0).powi(2) + 2.0,
            &[0.3],
            None,
            reaches(2.0),
        );
    }

    #[test]
    fn a_rectifier_that_starts_dead() {
        assert_all(|x| (x[0].relu() - 2.0).powi(2), &[-3.0], None, reaches(0.0));
    }

    #[test]
    fn a_parabola_through_years_among_3000_variables() -> Outcome {
        valley(3000, 3, |i| (2e5 + i, 1.0 + 0.3 * i - 0.01 * i * i))
    }
}

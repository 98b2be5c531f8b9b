//! The interior-point method, on problems with known answers and on awkward ones.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use curvet::prelude::*;
use curvet::sam::{ConstrainedSolution, InteriorPoint};
use rand::RngExt;

use common::{generator, swing};

use crate::{Outcome, assert_close, assert_fails, cases, normals};

const INF: f64 = f64::INFINITY;

#[track_caller]
fn assert_at(solution: &ConstrainedSolution, x: &[f64]) {
    assert!(
        solution.converged() && solution.violation() <= 1e-7,
        "{solution}"
    );
    assert_close(solution.x(), x, 1e-6);
}

fn bowl<'a>() -> Constrained<'a> {
    Constrained::new(|x| (x[0] - 2.0).powi(2) + (x[1] - 1.0).powi(2))
}

/// The nearest point to (2, 1) in the unit disc.
fn disc<'a>(units: [f64; 2]) -> Constrained<'a> {
    let distance = move |x: &[Var]| units[0] * ((x[0] - 2.0).powi(2) + (x[1] - 1.0).powi(2));
    let radius = move |x: &[Var]| vec![units[1] * (x[0] * x[0] + x[1] * x[1])];
    Constrained::new(distance).subject_to(radius, &[-INF], &[units[1]])
}

#[test]
fn multipliers_are_the_slopes_of_the_minimum() -> Outcome {
    let solve = |[sum, product, floor, fixed]: [f64; 4]| {
        Constrained::new(|x| x[0].exp() + x[1] * x[1] + x[2].powi(2) + x[3] * x[0])
            .bounds(&[-INF, -INF, floor, fixed], &[INF, INF, 9.0, fixed])
            .subject_to(
                |x| vec![x[0] + x[1] + x[2], x[0]],
                &[sum, -INF],
                &[sum, INF],
            )
            .subject_to(|x| vec![x[1] * x[1] * x[3]], &[-5.0], &[product])
            .minimize(&[0.0; 4])
    };
    let limits = [4.0, 0.3, 3.0, 2.0];
    let solution = solve(limits)?;
    assert!(solution.converged() && solution.x()[3] == 2.0, "{solution}");
    let (own, of_bounds) = (solution.multipliers(), solution.bound_multipliers());
    let mut slopes = Vec::new();
    for index in 0..4 {
        let [mut above, mut below] = [limits; 2];
        (above[index], below[index]) = (limits[index] + 1e-4, limits[index] - 1e-4);
        slopes.push((solve(below)?.value() - solve(above)?.value()) / 2e-4);
    }
    assert_close(&[own[0], own[2], of_bounds[2], of_bounds[3]], &slopes, 1e-4);
    assert!(own[1].abs() < 1e-9 && own[2] > 0.1 && of_bounds[2] < -0.1);
    assert_close(&solution.constraints()[..2], &[4.0, solution.x()[0]], 1e-8);
    Ok(())
}

/// Each problem is built around its answer, with constraints that are active, idle, equal and repeated.
#[test]
fn random_convex_problems_reach_their_known_minima() -> Outcome {
    for seed in 0..cases(150) {
        let mut generator = generator(seed);
        let (n, m) = (generator.random_range(1..40), generator.random_range(0..50));
        let (answer, centre) = (normals(n, seed), normals(n, seed + 1000));
        let mut by_columns = normals(m * n, seed + 2000);
        for it in &mut by_columns {
            *it *=
                f64::from(generator.random_bool(0.3)) * 10_f64.powi(generator.random_range(-1..2));
        }
        let mut rows = faer::Mat::from_fn(m, n, |row, column| by_columns[column * m + row]);
        for row in (7..m).step_by(7) {
            (0..n).for_each(|it| rows[(row, it)] = rows[(row - 1, it)] + rows[(row - 2, it)]);
        }
        let at_answer = |row| (0..n).map(|it| rows[(row, it)] * answer[it]).sum();
        let (levels, mut pull): (Vec<f64>, _) = ((0..m).map(at_answer).collect(), vec![0.0; n]);
        let (mut lower, mut upper) = (Vec::new(), Vec::new());
        for (row, &level) in levels.iter().enumerate() {
            let force = generator.random_range(0.1..2.0);
            let (low, high, multiplier) = match generator.random_range(0..5) {
                0 => (level, level, force - 1.0),
                1 => (level, INF, -force),
                2 => (level - force, level, force),
                _ => (level - 1.0, level + force, 0.0),
            };
            lower.push(low);
            upper.push(high);
            (0..n).for_each(|it| pull[it] += multiplier * rows[(row, it)]);
        }
        let objective = |x: &[Var]| {
            let term = |i: usize| {
                (x[i] - centre[i]).cosh() - ((answer[i] - centre[i]).sinh() + pull[i]) * x[i]
            };
            (0..n).map(term).sum()
        };
        let level = |x: &[Var], row: usize| -> Var {
            let entries = (0..n).filter(|&it| rows[(row, it)] != 0.0);
            entries.map(|it| rows[(row, it)] * x[it]).sum()
        };
        let solution = Constrained::new(objective)
            .subject_to(
                |x| (0..m).map(|row| level(x, row)).collect(),
                &lower,
                &upper,
            )
            .minimize(&normals(n, seed + 3000))?;
        assert!(solution.converged(), "seed {seed}: {solution}");
        assert_close(solution.x(), &answer, 1e-4);
    }
    Ok(())
}

#[test]
fn units_do_not_move_the_answer() -> Outcome {
    let nearest = [2.0, 1.0].map(|it| it / 5_f64.sqrt());
    for units in [1e-12, 1e-5, 1.0, 1e5, 1e12]
        .into_iter()
        .flat_map(|f| [1e-12, 1.0, 1e12].map(|c| [f, c]))
    {
        let solution = disc(units).minimize(&[3.0, -4.0])?;
        assert!(solution.converged(), "{units:?}: {solution}");
        assert_close(solution.x(), &nearest, 1e-6);
    }
    Ok(())
}

#[test]
fn a_plateau_at_the_start_is_not_taken_for_small_units() -> Outcome {
    let dip = Constrained::new(|x| -(-(x[0] - 2.0).powi(2) - (x[1] - 1.0).powi(2)).exp());
    let solution = dip
        .subject_to(|x| vec![x[0] + x[1]], &[1.0], &[1.0])
        .minimize(&[9.0, -8.0])?;
    assert_at(&solution, &[1.0, 0.0]);
    Ok(())
}

#[test]
fn redundant_constraints_do_no_harm() -> Outcome {
    let line = |x: &[Var]| {
        vec![
            x[0] + x[1],
            2.0 * (x[0] + x[1]),
            (x[0] + x[1]).powi(3),
            x[0] * 0.0,
        ]
    };
    let levels = [1.0, 2.0, 1.0, 0.0];
    assert_at(
        &bowl()
            .subject_to(line, &levels, &levels)
            .minimize(&[5.0, 3.0])?,
        &[1.0, 0.0],
    );

    let mut pinched = bowl().subject_to(|x| vec![x[0] + x[1]; 2], &[1.0, -INF], &[INF, 1.0]);
    assert_at(&pinched.minimize(&[5.0, 3.0])?, &[1.0, 0.0]);

    let mut cornered =
        bowl()
            .bounds(&[0.5; 2], &[INF; 2])
            .subject_to(|x| vec![x[0] + x[1]], &[1.0], &[1.0]);
    assert_at(&cornered.minimize(&[5.0, 3.0])?, &[0.5, 0.5]);
    Ok(())
}

#[test]
fn inconsistent_constraints_are_infeasible() -> Outcome {
    let circles = |x: &[Var]| {
        [0.0, 3.0]
            .map(|at| (x[0] - at).powi(2) + x[1] * x[1])
            .to_vec()
    };
    let problems = [
        bowl().subject_to(|x| vec![x[0] + x[1]; 2], &[1.0, 2.0], &[1.0, 2.0]),
        bowl().subject_to(circles, &[-INF; 2], &[1.0; 2]),
        bowl().subject_to(|x| vec![x[0] * x[0] + x[1] * x[1]], &[-1.0], &[-1.0]),
        bowl()
            .bounds(&[0.0; 2], &[1.0; 2])
            .subject_to(|x| vec![x[0] + x[1]], &[3.0], &[INF]),
        bowl()
            .bounds(&[1.0; 2], &[1.0; 2])
            .subject_to(|x| vec![x[0] + x[1]], &[3.0], &[3.0]),
        bowl().subject_to(|_| vec![Var::constant(1.0)], &[2.0], &[4.0]),
    ];
    for mut problem in problems {
        let solution = problem.minimize(&[0.3, 0.7])?;
        assert!(
            solution.status() == Status::Infeasible && solution.violation() >= 0.5,
            "{solution}"
        );
        assert!(solution.iterations() < 200, "{solution}");
    }
    Ok(())
}

#[test]
fn a_start_where_the_violation_is_level_is_not_infeasible() -> Outcome {
    let on_circle = Constrained::new(|x| x[0] * x[0] + 2.0 * x[1] * x[1]);
    let solution = on_circle
        .subject_to(|x| vec![x[0] * x[0] + x[1] * x[1]], &[1.0], &[1.0])
        .minimize(&[0.0; 2])?;
    assert!(
        solution.converged() && (solution.value() - 1.0).abs() < 1e-7,
        "{solution}"
    );
    Ok(())
}

/// Wächter and Biegler's example, on which a line search alone sticks at an infeasible point.
#[test]
fn restoration_gets_past_the_walls() -> Outcome {
    let solution = Constrained::new(|x| x[0])
        .bounds(&[-INF, 0.0, 0.0], &[INF; 3])
        .subject_to(
            |x| vec![x[0] * x[0] - x[1], x[0] - x[2]],
            &[1.0, 0.5],
            &[1.0, 0.5],
        )
        .minimize(&[-2.0, 3.0, 1.0])?;
    let is_honest = solution.status() == Status::Infeasible && (solution.x()[0] + 1.0).abs() < 1e-3;
    assert!(
        is_honest || (solution.converged() && (solution.value() - 1.0).abs() < 1e-7),
        "{solution}"
    );
    Ok(())
}

/// Full steps raise both the objective and the violation here, unless they are corrected.
#[test]
fn curved_constraints_do_not_slow_the_end() -> Outcome {
    let radius = |x: &[Var]| x[0] * x[0] + x[1] * x[1];
    let solution = Constrained::new(|x| 2.0 * (radius(x) - 1.0) - x[0])
        .subject_to(|x| vec![radius(x)], &[1.0], &[1.0])
        .minimize(&[0.1_f64.cos(), 0.1_f64.sin()])?;
    assert_at(&solution, &[1.0, 0.0]);
    assert!(solution.iterations() <= 4, "{solution}");
    Ok(())
}

#[test]
fn endless_falls_are_unbounded() -> Outcome {
    let problems = [
        Constrained::new(|x| -x[0] - x[1]).subject_to(|x| vec![x[0] - x[1]], &[1.0], &[1.0]),
        Constrained::new(|x| -x[0] * x[1]).bounds(&[0.0; 2], &[INF; 2]),
        Constrained::new(|x| x[1] * x[1] - x[0].ln()).bounds(&[0.0, -INF], &[INF; 2]),
        Constrained::new(|x| -x[1]).subject_to(|x| vec![x[0] * x[0] - x[1]], &[0.0], &[INF]),
    ];
    for mut problem in problems {
        let solution = problem.minimize(&[1.0, 1.0])?;
        assert_eq!(solution.status(), Status::Unbounded, "{solution}");
    }
    Ok(())
}

#[test]
fn a_search_backs_away_from_nan_and_stays_within_the_bounds() -> Outcome {
    let solution = Constrained::new(|x| x[0] - x[0].ln() + x[1])
        .subject_to(|x| vec![x[1].sqrt()], &[0.5], &[INF])
        .minimize(&[30.0, 40.0])?;
    assert_at(&solution, &[1.0, 0.25]);

    let has_strayed = AtomicBool::new(false);
    let mut problem = sam::from_constraints(
        |x, _| {
            has_strayed.fetch_or(x[0] <= 1e6 || x[1] != 0.0, Ordering::Relaxed);
            1e9 * x[0] + x[1].sqrt()
        },
        |x, gradient, _| gradient.copy_from_slice(&[1e9, 0.5 / x[1].sqrt()]),
        |_, _, _, hessian| hessian.push((1, 1, f64::NAN)),
    );
    let mut method = InteriorPoint::default().bounds(&[1e6, 0.0], &[INF, 0.0]);
    assert_at(&method.minimize(&mut problem, &[-5.0, 3.0])?, &[1e6, 0.0]);
    assert!(!has_strayed.load(Ordering::Relaxed));
    Ok(())
}

#[test]
fn a_bad_start_or_a_wrong_slope_is_named() -> Outcome {
    let solution = bowl()
        .subject_to(|x| vec![x[0], x[1].ln()], &[0.0; 2], &[1.0; 2])
        .minimize(&[1.0, -1.0])?;
    assert!(
        solution
            .to_string()
            .starts_with("non-finite start (constraint 1 is NaN: the value of ln(-1.0)"),
        "{solution}"
    );
    let solution = bowl().minimize(&[f64::NAN, 0.0])?;
    assert!(
        solution
            .to_string()
            .starts_with("non-finite start (x[0] is NaN)"),
        "{solution}"
    );

    let mut wrong = sam::from_constraints(
        |x, _| x[0] * x[0],
        |x, g, _| g[0] = -x[0].exp() - 1.0,
        |_, _, _, _| {},
    );
    let solution = InteriorPoint::default().minimize(&mut wrong, &[1.0])?;
    assert_eq!(solution.status(), Status::Stalled, "{solution}");
    Ok(())
}

#[test]
fn problems_with_nothing_to_choose() -> Outcome {
    assert!(
        Constrained::new(|_| Var::constant(1.0))
            .minimize(&[])?
            .converged()
    );
    assert_at(&bowl().minimize(&[0.0; 2])?, &[2.0, 1.0]);
    let fixed = bowl().bounds(&[1.0; 2], &[1.0; 2]);
    let solution = fixed
        .subject_to(|x| vec![x[0] + x[1], x[0]], &[2.0, 0.0], &[2.0, 5.0])
        .minimize(&[0.0; 2])?;
    assert_at(&solution, &[1.0, 1.0]);
    Ok(())
}

#[test]
fn budgets_and_the_observer_end_a_run() -> Outcome {
    let (start, mut seen) = ([3.0, -4.0], Vec::new());
    let solution = disc([1.0; 2])
        .observer(|iterate| {
            seen.push((iterate.iteration, iterate.value, iterate.violation));
            if iterate.iteration == 2 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
        .minimize(&start)?;
    assert_eq!(
        (solution.status(), seen.len(), seen[0]),
        (Status::Stopped, 3, (0, 26.0, 24.0))
    );
    assert_eq!(seen[2], (2, solution.value(), solution.violation()));

    let cost = |mut problem: Constrained| {
        let solution = problem.minimize(&start).unwrap();
        assert_eq!(solution.status(), Status::OutOfBudget);
        (solution.iterations(), solution.evaluations())
    };
    assert_eq!(cost(disc([1.0; 2]).max_iterations(2)).0, 2);
    assert_eq!(cost(disc([1.0; 2]).max_evaluations(3)).1, 3);
    assert_eq!(cost(disc([1.0; 2]).max_time(Duration::ZERO)), (0, 1));
    Ok(())
}

#[test]
fn bad_settings_are_refused() {
    let (start, sum) = ([0.0; 2], |x: &[Var]| vec![x[0] + x[1]]);
    let mut twice = bowl()
        .subject_to(sum, &[0.0], &[1.0])
        .subject_to(sum, &[0.0; 2], &[1.0; 2]);
    assert_fails(
        twice.minimize(&start),
        "call 2 of `subject_to` has 1 constraints, but 2 lower",
    );
    assert_fails(
        bowl().subject_to(sum, &[0.0], &[]).minimize(&start),
        "1 lower limits, but 0 upper",
    );
    assert_fails(
        bowl().subject_to(sum, &[2.0], &[1.0]).minimize(&start),
        "constraint 0 are 2 and 1",
    );
    assert_fails(
        bowl().bounds(&[0.0], &[1.0]).minimize(&start),
        "the start has 2 entries",
    );
    assert_fails(bowl().tolerance(0.0).minimize(&start), "tolerance is 0");
    let mut stray = sam::from_constraints(
        |_, _| 0.0,
        |_, _, jacobian| jacobian.push((0, 1, 1.0)),
        |_, _, _, _| {},
    );
    assert_fails(
        InteriorPoint::default().minimize(&mut stray, &start),
        "entry at (0, 1), but it is 0 x 2",
    );
}

#[test]
fn factors_that_would_not_fit_are_refused() {
    const N: usize = 120_000;
    let mut tangle = sam::from_constraints(
        |x, _| x[0],
        |_, gradient, _| gradient[0] = 1.0,
        |_, _, _, hessian| {
            let mut generator = generator(0);
            hessian.extend((1..3 * N).map(|it| (it % N, generator.random_range(0..=it % N), 1.0)));
            hessian.extend((1..3 * N).map(|it| (generator.random_range(it % N..N), it % N, 1.0)));
        },
    );
    assert_fails(
        InteriorPoint::default().minimize(&mut tangle, &vec![0.0; N]),
        "too many variables are coupled",
    );
}

#[test]
fn a_pole_swings_up_within_its_force() -> Outcome {
    let (mut problem, start) = swing::swing_up(60, 9.0);
    let solution = problem.minimize(&start)?;
    assert!(solution.converged(), "{solution}");
    let forces: Vec<f64> = solution
        .x()
        .chunks(swing::KNOT)
        .take(60)
        .map(|it| it[4])
        .collect();
    let end = (forces.iter()).fold([0.0; 4], |state, &force| {
        swing::advance(state, force, swing::DURATION / 60.0)
    });
    assert_close(&end, &[1.0, std::f64::consts::PI, 0.0, 0.0], 1e-4);
    let most = forces.iter().fold(0.0, |most, it| it.abs().max(most));
    assert!((8.999..=9.0).contains(&most));

    let (mut problem, start) = swing::swing_up(60, 2.0);
    assert_eq!(problem.minimize(&start)?.status(), Status::Infeasible);
    Ok(())
}

//! The interior-point method in any units, on degenerate problems, and at points that are no minima.

use curvet::prelude::*;
use curvet::sam::ConstrainedSolution;
use rand::RngExt;

use crate::samples::noise;
use crate::{Outcome, assert_close, assert_fails, cases, normals};
use common::generator;

const INF: f64 = f64::INFINITY;

#[track_caller]
fn assert_reaches(mut problem: Constrained, start: &[f64], least: f64) {
    let solution = problem.minimize(start).unwrap();
    assert!(
        solution.converged() && (solution.value() - least).abs() <= 1e-7 * least.abs().max(1.0),
        "{solution}"
    );
}

fn dot(a: &[f64], x: &[Var]) -> Var {
    a.iter()
        .zip(x)
        .filter(|it| *it.0 != 0.0)
        .map(|(a, x)| x * a)
        .sum()
}

/// A convex problem that is built around its answer, with linear rows and one ball.
struct Convex {
    answer: Vec<f64>,
    start: Vec<f64>,
    pull: Vec<f64>,
    rows: Vec<Vec<f64>>,
    bounds: [Vec<f64>; 2],
    limits: [Vec<f64>; 2],
}

impl Convex {
    fn new(seed: u64, is_feasible: bool) -> Self {
        let mut generator = generator(seed);
        let n = generator.random_range(2..8);
        let answer: Vec<f64> = normals(n, seed)
            .iter()
            .map(|it| it * f64::from(generator.random_bool(0.8)))
            .collect();
        let mut rows: Vec<Vec<f64>> = (1..generator.random_range(2..=n as u64))
            .map(|row| normals(n, seed + 1000 * row))
            .collect();
        let (mut pull, mut bounds, mut limits) = (vec![0.0; n], [vec![], vec![]], [vec![], vec![]]);
        let mut around = |level: f64, sides: &mut [Vec<f64>; 2], kinds: std::ops::Range<u8>| {
            let force = generator.random_range(0.2..2.0);
            let (low, high, multiplier) = match generator.random_range(kinds) {
                0 => (level, level, force - 1.0),
                1 => (level, INF, -force),
                2 => (level - force, level, force),
                3 => (level - 1.0, level + force, 0.0),
                _ => (-INF, INF, 0.0),
            };
            sides[0].push(low);
            sides[1].push(high);
            multiplier
        };
        for row in &rows {
            let multiplier = around(
                row.iter().zip(&answer).map(|(a, x)| a * x).sum(),
                &mut limits,
                0..4,
            );
            (0..n).for_each(|at| pull[at] += multiplier * row[at]);
        }
        (0..n).for_each(|at| pull[at] += around(answer[at], &mut bounds, 1..7));
        if !is_feasible {
            rows.push(rows[0].clone());
            limits[1].push(limits[0][0] - 0.5);
            limits[0].push(-INF);
        }
        limits[0].push(-INF);
        limits[1].push(answer.iter().map(|x| x * x).sum::<f64>() + 1.0);
        let start = if seed.is_multiple_of(2) {
            vec![0.0; n]
        } else {
            normals(n, !seed)
        };
        Self {
            answer,
            start,
            pull,
            rows,
            bounds,
            limits,
        }
    }

    /// `units` has those of the variables, of the constraints, and of f.
    fn solve(&self, units: &[f64]) -> ConstrainedSolution {
        let (of_x, of_rows) = units.split_at(self.answer.len());
        let times = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>();
        let plain = |x: &[Var]| {
            x.iter()
                .zip(of_x)
                .map(|(x, unit)| x / unit)
                .collect::<Vec<_>>()
        };
        let objective = |x: &[Var]| {
            let x = plain(x);
            let wells: Var = x
                .iter()
                .zip(&self.answer)
                .map(|(x, at)| (x - at).cosh())
                .sum();
            (wells - dot(&self.pull, &x)) * units[units.len() - 1]
        };
        let constraints = |x: &[Var]| {
            let x = plain(x);
            let levels = self
                .rows
                .iter()
                .map(|row| dot(row, &x))
                .chain([dual::squared_norm(&x)]);
            levels
                .zip(of_rows)
                .map(|(level, unit)| level * unit)
                .collect()
        };
        Constrained::new(objective)
            .bounds(&times(&self.bounds[0], of_x), &times(&self.bounds[1], of_x))
            .subject_to(
                constraints,
                &times(&self.limits[0], of_rows),
                &times(&self.limits[1], of_rows),
            )
            .minimize(&times(&self.start, of_x))
            .unwrap()
    }
}

#[test]
fn no_unit_changes_an_answer_or_a_verdict() {
    let mut faults = Vec::new();
    for seed in 0..cases(40) {
        let is_feasible = seed % 5 != 4;
        let (problem, mut generator) = (Convex::new(seed, is_feasible), generator(!seed));
        let count = problem.answer.len() + problem.limits[0].len() + 1;
        let singly = (0..count).flat_map(|at| {
            [60, -60].map(|power| (0..count).map(|it| power * i32::from(it == at)).collect())
        });
        let variables = [60, -60].map(|power| {
            (0..count)
                .map(|it| power * i32::from(it < problem.answer.len()))
                .collect()
        });
        let together = (0..3).map(|_| {
            (0..count)
                .map(|_| generator.random_range(-60..=60))
                .collect()
        });
        for powers in singly
            .chain(variables)
            .chain(together)
            .chain([vec![0; count]])
        {
            let units: Vec<f64> = powers.iter().map(|&power| 2.0_f64.powi(power)).collect();
            let solution = problem.solve(&units);
            let is_near =
                |at: usize| (solution.x()[at] / units[at] - problem.answer[at]).abs() < 1e-5;
            let is_right = match is_feasible {
                true => solution.converged() && (0..problem.answer.len()).all(is_near),
                false => solution.status() == Status::Infeasible,
            };
            if !is_right {
                faults.push(format!(
                    "seed {seed} in {powers:?}: {:?}, {solution}",
                    problem.answer
                ));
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

/// Some equations sum variables to zero, so the feasible set has no inside. The least cost is by duality.
#[test]
fn equations_may_pin_variables_to_their_bounds() -> Outcome {
    for seed in 0..cases(150) {
        let mut generator = generator(seed);
        let (n, m) = (generator.random_range(4..14), generator.random_range(2..6));
        let mut draw =
            |range: std::ops::Range<i32>| f64::from(generator.random_range(range).max(0));
        let answer: Vec<f64> = (0..n).map(|at| draw(-2..5) * f64::from(at > 1)).collect();
        let mut row = |index: usize| -> Vec<f64> {
            let entry = |at: usize| {
                if index == 0 {
                    (1.0 + draw(0..2)) * f64::from(answer[at] == 0.0 && at % 3 < 2)
                } else {
                    draw(0..5) - 1.0
                }
            };
            (0..n).map(entry).collect()
        };
        let rows: Vec<Vec<f64>> = (0..m).map(&mut row).collect();
        let prices: Vec<f64> = (0..m).map(|_| draw(0..5) - 2.0).collect();
        let mut cost = |at: usize| {
            (0..m).map(|row| prices[row] * rows[row][at]).sum::<f64>()
                + draw(1..4) * f64::from(answer[at] == 0.0)
        };
        let costs: Vec<f64> = (0..n).map(&mut cost).collect();
        let level = |row: &[f64]| row.iter().zip(&answer).map(|(a, x)| a * x).sum::<f64>();
        let sums: Vec<f64> = rows.iter().map(|row| level(row)).collect();
        let solution = Constrained::new(|x| dot(&costs, x))
            .bounds(&vec![0.0; n], &vec![INF; n])
            .subject_to(
                |x| rows.iter().map(|row| dot(row, x)).collect(),
                &sums,
                &sums,
            )
            .minimize(&vec![0.0; n])?;
        let is_right = solution.converged() && (solution.value() - level(&costs)).abs() < 1e-6;
        assert!(
            is_right && solution.x().iter().all(|&x| x > 0.0),
            "seed {seed}: {solution} for {}",
            level(&costs)
        );
    }
    Ok(())
}

#[test]
fn variables_far_from_their_starts() -> Outcome {
    let billions = Constrained::new(|x| (x[0] / 1e9 - 3.0).powi(2) + (x[1] / 1e9 - 4.0).powi(2));
    assert_reaches(
        billions.subject_to(|x| vec![x[0] - x[1]], &[0.0], &[0.0]),
        &[1.0; 2],
        0.5,
    );
    let nanomolar = Constrained::new(|x| (1e9 * x[0] - 3.0).powi(2) + (1e9 * x[1] - 3.0).powi(2));
    assert_reaches(
        nanomolar.subject_to(|x| vec![x[0] + x[1]], &[2e-9], &[2e-9]),
        &[3e-9; 2],
        8.0,
    );
    let steep = Constrained::new(|x| 1e8 * x[0] + 0.5 * x[0] * x[0]);
    assert_reaches(
        steep.subject_to(|x| vec![x[0]], &[0.0], &[INF]),
        &[1.0],
        0.0,
    );
    let capacitance = Constrained::new(|c| (1.6e-10 / c[0] - 1.0).powi(2));
    assert_reaches(
        capacitance.subject_to(|c| vec![c[0]], &[1e-12], &[1e-10]),
        &[1e-11],
        0.36,
    );
    for start in [0.0, 1.0] {
        let mut contradictory = Constrained::new(|x| 1e9 * x[0]).subject_to(
            |x| vec![x[0]; 2],
            &[5e-9, -INF],
            &[INF, 1e-9],
        );
        assert_eq!(
            contradictory.minimize(&[start])?.status(),
            Status::Infeasible
        );
    }
    Ok(())
}

#[test]
fn a_line_through_timestamps_is_found_or_not_claimed() -> Outcome {
    for (first, spacing) in [(1.7e9, 1.0), (1.7e9, 60.0), (1.7e12, 100.0), (2e3, 0.001)] {
        let misfit = |b: &[Var]| {
            (0..30)
                .map(f64::from)
                .map(|i| (b[0] + b[1] * (first + spacing * i) - 20.0 - 0.2 * i).powi(2))
                .sum()
        };
        let solution = Constrained::new(misfit)
            .subject_to(|b| vec![b[1]], &[-1e3], &[1e3])
            .minimize(&[0.0; 2])?;
        assert!(
            !solution.converged() || solution.value() < 1e-3,
            "{solution}"
        );
    }
    Ok(())
}

#[test]
fn maxima_are_left_for_minima() {
    let circle =
        Constrained::new(|x| x[0]).subject_to(|x| vec![dual::squared_norm(x)], &[1.0], &[1.0]);
    assert_reaches(circle, &[2.0, 0.0], -1.0);
    let budget = Constrained::new(|x| -dual::squared_norm(x)).bounds(&[0.0; 2], &[100.0; 2]);
    assert_reaches(
        budget.subject_to(|x| vec![x[0] + x[1]], &[-INF], &[10.0]),
        &[2.0; 2],
        -100.0,
    );
    let misfit = |x: &[Var], [a, b]: [f64; 2]| {
        ((a * x[0] + b * x[1]).powi(2) - (a + 2.0 * b).powi(2)).powi(2)
    };
    let phases = Constrained::new(|x| (0..8).map(|i| misfit(x, [noise(i), noise(i + 9)])).sum());
    assert_reaches(phases, &[0.0; 2], 0.0);
}

#[test]
fn a_budget_over_many_variables() {
    let variances: Vec<f64> = (0..5000).map(|i| 2.0 + noise(i)).collect();
    let solution = Constrained::new(|w| w.iter().zip(&variances).map(|(w, v)| v * w * w).sum())
        .bounds(&[0.0; 5000], &[1.0; 5000])
        .subject_to(|w| vec![w.iter().sum()], &[1.0], &[1.0])
        .minimize(&[2e-4; 5000])
        .unwrap();
    assert!(solution.converged(), "{solution}");
    assert_close(
        &[solution.value()],
        &[variances.iter().map(|it| it.recip()).sum::<f64>().recip()],
        1e-8,
    );
}

#[test]
fn a_nan_is_traced_to_its_constraint_and_line() -> Outcome {
    let mut problem = Constrained::new(|x| x[0] + x[1]).subject_to(
        |x| vec![x[0] - x[1], x[0].hypot(x[1])],
        &[-INF; 2],
        &[1.0; 2],
    );
    let text = problem.minimize(&[0.0; 2])?.to_string();
    assert!(
        [
            "slope of constraint 1 in x[0]",
            "hypot(0.0, 0.0)",
            "constrained_minima.rs"
        ]
        .iter()
        .all(|it| text.contains(it)),
        "{text}"
    );
    Ok(())
}

#[test]
#[ignore = "slow"]
fn advice_on_a_dense_hessian_fits_the_caller() {
    let mut ball = Constrained::new(|x| x[0]).subject_to(
        |x| vec![dual::squared_norm(x).sqrt()],
        &[-INF],
        &[1.0],
    );
    assert_fails(
        ball.minimize(&vec![1e-3; 20_000]),
        "a squared norm in place of a norm",
    );
}

/// The cases from here on were written after the rules were settled.
mod kept_aside {
    use super::*;

    #[test]
    fn a_saddle_on_a_sphere() {
        let form = Constrained::new(|x| x[0] * x[0] + 2.0 * x[1] * x[1] + 3.0 * x[2] * x[2]);
        assert_reaches(
            form.subject_to(|x| vec![dual::squared_norm(x)], &[1.0], &[1.0]),
            &[0.0, 0.5, 0.5],
            1.0,
        );
    }

    #[test]
    fn the_top_of_a_box() {
        assert_reaches(
            Constrained::new(|x| -dual::squared_norm(x)).bounds(&[-1.0; 5], &[1.0; 5]),
            &[0.0; 5],
            -5.0,
        );
    }

    #[test]
    fn a_bilinear_saddle() {
        let product = Constrained::new(|x| x[0] * x[1]).subject_to(
            |x| vec![dual::squared_norm(x)],
            &[-INF],
            &[2.0],
        );
        assert_reaches(product, &[0.0; 2], -1.0);
    }

    #[test]
    fn an_inflection() {
        assert_reaches(
            Constrained::new(|x| x[0].powi(3) + x[0].powi(4)),
            &[1.0],
            -27.0 / 256.0,
        );
    }

    #[test]
    fn a_plateau() -> Outcome {
        let solution = Constrained::new(|x| -(-(x[0] - 1e6).powi(2)).exp()).minimize(&[1.0])?;
        assert_eq!(solution.status(), Status::Flat);
        assert_reaches(
            Constrained::new(|x| (x[0].relu() - 2.0).powi(2) + x[1] * x[1]),
            &[-3.0, 1.0],
            0.0,
        );
        Ok(())
    }

    #[test]
    fn an_offset_in_f_and_in_x() -> Outcome {
        let raised = Constrained::new(|x| 1e12 + (x[0] - 2.0).powi(2) + x[1])
            .bounds(&[0.0; 2], &[5.0; 2])
            .minimize(&[1.0; 2])?;
        assert!(
            raised.converged() && (raised.x()[0] - 2.0).abs() < 1e-6 && raised.x()[1] < 1e-6,
            "{raised}"
        );
        let late = Constrained::new(|t| t[0] - 1.7e9)
            .subject_to(|t| vec![t[0]], &[1.7e9], &[INF])
            .minimize(&[1.8e9])?;
        assert!(late.converged() && late.value().abs() < 1e-3, "{late}");
        Ok(())
    }

    #[test]
    fn a_wild_start() {
        let f = Constrained::new(|x| (x[0] - 1.0).powi(4) + x[0] * x[0] + (x[1] - 1.0).cosh());
        assert_reaches(
            f.subject_to(|x| vec![x[0] + x[1]], &[-INF], &[1e9]),
            &[1e6, 100.0],
            1.289_273_423_937_778,
        );
    }

    #[test]
    fn only_feasibility() {
        let nothing = Constrained::new(|_| Var::constant(0.0)).bounds(&[0.0; 3], &[INF; 3]);
        assert_reaches(
            nothing.subject_to(
                |x| vec![x[0] * x[1] + x[2], x[0] - x[1]],
                &[2.0, 1.0],
                &[2.0, INF],
            ),
            &[0.0; 3],
            0.0,
        );
    }

    #[test]
    fn pinned_at_upper_bounds_by_a_curve() {
        let f = Constrained::new(|x| x[0] + 2.0 * x[1] + (x[2] - 3.0).powi(2))
            .bounds(&[0.0; 3], &[1.0, 2.0, 9.0]);
        assert_reaches(
            f.subject_to(|x| vec![x[0] * x[1]], &[2.0], &[2.0]),
            &[0.5; 3],
            5.0,
        );
    }

    #[test]
    fn entropy_from_its_bounds() {
        let entropy =
            Constrained::new(|p| p.iter().map(|p| p * p.ln()).sum()).bounds(&[0.0; 4], &[INF; 4]);
        assert_reaches(
            entropy.subject_to(|p| vec![p.iter().sum()], &[1.0], &[1.0]),
            &[0.0; 4],
            -(4.0_f64.ln()),
        );
    }
}

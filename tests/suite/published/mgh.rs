//! The 35 problems of Moré, Garbow and Hillstrom.

use std::ops::ControlFlow;

use curvet::prelude::*;
use serde::Deserialize;

use super::mgh_residuals::residuals;
use crate::methods::Method;
use crate::{Outcome, assert_close, normals};
use common::median;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Observations {
    y: Vec<f64>,
    u: Vec<f64>,
}

#[derive(Deserialize)]
struct Problem {
    no: u32,
    name: String,
    m: usize,
    start: Vec<f64>,
    data: Observations,
    f_start: f64,
    grad_start: Vec<f64>,
    hess_times_ones_start: Vec<f64>,
    f_published: f64,
    f_other: Vec<f64>,
    x_reached: Vec<f64>,
}

impl Problem {
    fn function(&self) -> Function<'_> {
        Function::composed(
            |x| residuals(self.no, self.m, &self.data.y, &self.data.u, x),
            dual::squared_norm,
        )
    }

    fn is_minimum(&self, value: f64) -> bool {
        value < 1e-10
            || self
                .f_other
                .iter()
                .chain([&self.f_published])
                .any(|known| (value - known).abs() <= 1e-5 * known)
    }
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn derivatives_match_the_reference_and_raise_no_alarm() -> Outcome {
    for problem in super::load::<Vec<Problem>>("mgh.json")? {
        let (mut f, start) = (problem.function(), &problem.start);
        assert_close(&[f.value(start)?], &[problem.f_start], 1e-12);
        assert_close(&f.gradient(start)?, &problem.grad_start, 1e-11);
        assert_close(
            &f.hessian_product(start, &vec![1.0; start.len()])?,
            &problem.hess_times_ones_start,
            1e-11,
        );
        let far: Vec<f64> = start.iter().map(|x| 10.0 * x).collect();
        for (seed, x) in (0..).zip([start, &problem.x_reached, &far]) {
            let v = normals(x.len(), seed);
            for report in [
                check::gradient(&f, x)?,
                check::hessian_product(&f, x, &v)?,
                check::gauss_newton_product(&f, x, &v)?,
            ] {
                assert!(
                    report.agrees() || (seed > 0 && report.verdict() != check::Verdict::Mismatch),
                    "{} at {x:?}: {report}",
                    problem.name
                );
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn default_settings_solve_them() -> Outcome {
    let problems: Vec<Problem> = super::load("mgh.json")?;
    let targets = [
        (35, 12.0),
        (35, 33.0),
        (35, 31.0),
        (35, f64::MAX),
        (35, f64::MAX),
        (34, 52.0),
        (31, f64::MAX),
    ];
    let mut table = String::from(
        "\n| method | solved | median evaluations to the target | to stop | median ratio | missed |\n|---|--:|--:|--:|--:|---|\n",
    );
    let mut is_met = true;
    for (method, (least_solved, most_evaluations)) in Method::defaults().zip(targets) {
        let (mut to_target, mut to_stop, mut missed) = (Vec::new(), Vec::new(), Vec::new());
        for problem in &problems {
            let mut reached = None;
            let note_arrival = |iterate: sam::Iterate| {
                reached = reached.or(problem
                    .is_minimum(iterate.value)
                    .then_some(iterate.evaluations as f64));
                ControlFlow::Continue(())
            };
            let solution = method.run_on(
                Minimizer::default().observer(note_arrival),
                &mut problem.function(),
                &problem.start,
            );
            if problem.is_minimum(solution.value()) {
                to_target.extend(reached);
                to_stop.push(solution.evaluations() as f64);
                if solution.status() == Status::Stalled {
                    is_met = false;
                    missed.push(format!("{} (stalled on it)", problem.name));
                }
            } else {
                // Another stationary point is an honest result, but a slope is not.
                let polished = Method::LevenbergMarquardt.run_on(
                    Minimizer::default(),
                    &mut problem.function(),
                    solution.x(),
                );
                is_met &=
                    !solution.converged() || polished.value() > (1.0 - 1e-6) * solution.value();
                missed.push(format!("{} ({:?})", problem.name, solution.status()));
            }
        }
        let ratios = median(
            to_stop
                .iter()
                .zip(&to_target)
                .map(|(stop, target)| stop / target),
        );
        let (solved, evaluations, stop) = (to_target.len(), median(to_target), median(to_stop));
        let has_products = matches!(
            method,
            Method::LevenbergMarquardt | Method::Newton(_) | Method::NewtonCg(_)
        );
        is_met &= ratios.max(stop / evaluations) <= if has_products { 1.5 } else { 2.0 };
        table += &format!(
            "| {method:?} | {solved} | {evaluations} | {stop} | {ratios:.2} | {} |\n",
            missed.join(", ")
        );
        is_met &= solved >= least_solved && evaluations <= most_evaluations;
    }
    println!("{table}");
    assert!(is_met);
    Ok(())
}

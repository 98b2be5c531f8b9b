//! Problems that are solved again with new `Data`, against the same set up afresh.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use common::steering::{self, START};
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

const INF: f64 = f64::INFINITY;

#[test]
fn data_that_any_closure_can_capture() -> Outcome {
    let seen = Data::new(&[1.0, 3.0]);
    let residuals = |b: &[Var]| Vec::from_iter(seen.get().iter().map(|y| b[0] - y));
    let mut f = Function::least_squares(residuals);
    let mut mean = Fitter::default().prepare(residuals);
    for (samples, want) in [([1.0, 3.0], 2.0), ([4.0, 8.0], 6.0)] {
        seen.set(&samples);
        assert_eq!(f.gradient(&[0.0])?, [-2.0 * want]);
        assert_close(mean.fit(&[0.0])?.parameters(), &[want], 1e-8);
    }
    assert_eq!(f.recordings(), 1);
    Ok(())
}

#[test]
fn a_constrained_problem_is_solved_again() -> Outcome {
    let target = Data::new(&[3.0, 4.0]);
    let mut nearest = Constrained::new(|p| {
        p.iter()
            .zip(target.get())
            .map(|(p, t)| (p - t).powi(2))
            .sum()
    })
    .subject_to(
        |p| vec![dual::squared_norm(p)],
        &[f64::NEG_INFINITY],
        &[1.0],
    );
    let first = nearest.minimize(&[0.0, 0.0])?;
    target.set(&[3.0, 4.1]);
    let second = nearest.warm_start(&first).minimize(first.x())?;
    assert_close(second.x(), &[3.0, 4.1].map(|t| t / 3f64.hypot(4.1)), 1e-7);
    assert!(second.converged() && second.iterations() < first.iterations());
    Ok(())
}

#[test]
fn a_controller_gets_the_plans_of_fresh_solves_in_fewer_steps() -> Outcome {
    const HORIZON: usize = 20;
    let (now, mut state) = (Data::new(&START), START);
    let mut kept = steering::plan(HORIZON, &now);
    let mut last = kept.minimize(&steering::coasting(HORIZON, START))?;
    let mut steps = [0; 2];
    for _ in 0..30 {
        let start;
        (state, start) = steering::follow(last.x(), state);
        now.set(&state);
        last = kept.warm_start(&last).minimize(&start)?;
        let fresh = steering::plan(HORIZON, &now).minimize(&start)?;
        assert!(last.converged() && fresh.converged(), "{last} {fresh}");
        assert_close(last.x(), fresh.x(), 1e-5);
        steps = [steps[0] + last.iterations(), steps[1] + fresh.iterations()];
    }
    assert!(10 * steps[0] <= 7 * steps[1], "{steps:?}");
    Ok(())
}

/// The nearest point to `target` on the simplex, by sorting.
fn projection(target: &[f64]) -> Vec<f64> {
    let mut sorted = target.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let level = |count: usize| (sorted[..count].iter().sum::<f64>() - 1.0) / count as f64;
    let level = (1..=sorted.len()).map(level).fold(-INF, f64::max);
    target.iter().map(|it| (it - level).max(0.0)).collect()
}

#[test]
fn a_warm_start_does_no_harm_however_much_has_changed() -> Outcome {
    const N: usize = 12;
    for (unit, change) in [
        (1.0, 0.0),
        (1.0, 1e-6),
        (1e-9, 0.1),
        (1e9, 0.1),
        (1.0, 3.0),
        (1.0, 1e3),
    ] {
        let (target, mut centre) = (Data::new(&[0.0; N]), normals(N, 0));
        let distance = |x: &[Var]| {
            (x.iter().zip(target.get()))
                .map(|(x, t)| (x / unit - t).powi(2))
                .sum()
        };
        let mut nearest = Constrained::new(distance)
            .bounds(&[0.0; N], &[INF; N])
            .subject_to(|x| vec![x.iter().sum()], &[unit], &[unit]);
        target.set(&centre);
        let mut last = nearest.minimize(&[unit; N])?;
        for seed in 1..10 {
            (centre.iter_mut().zip(normals(N, seed))).for_each(|(it, by)| *it += change * by);
            target.set(&centre);
            let cold = nearest.minimize(last.x())?.iterations();
            last = nearest.warm_start(&last).minimize(last.x())?;
            assert!(
                last.converged() && last.iterations() <= cold + 15,
                "{last} for {cold}"
            );
            let found: Vec<f64> = last.x().iter().map(|it| it / unit).collect();
            assert_close(&found, &projection(&centre), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_kept_problem_reports_when_it_has_no_answer_and_recovers() -> Outcome {
    let least = Data::new(&[0.5]);
    let mut problem = Constrained::new(|x| x[0] * x[0])
        .bounds(&[0.0], &[1.0])
        .subject_to(|x| vec![x[0] - least.at(0)], &[0.0], &[INF]);
    let first = problem.minimize(&[0.9])?;
    least.set(&[2.0]);
    let second = problem.warm_start(&first).minimize(first.x())?;
    assert_eq!(second.status(), Status::Infeasible);
    least.set(&[]);
    assert_fails(problem.minimize(&[0.9]), file!());
    least.set(&[0.25]);
    assert_close(
        problem.warm_start(&second).minimize(second.x())?.x(),
        &[0.25],
        1e-7,
    );

    let other = Constrained::new(squared_norm).minimize(&[1.0; 2])?;
    assert_fails(problem.warm_start(&other).minimize(&[0.9]), "warm_start");
    assert!(problem.minimize(&[0.9])?.converged());
    Ok(())
}

#[test]
fn kept_solvers_see_a_change_that_is_not_in_a_data() -> Outcome {
    let target = Mutex::new(1.0);
    let miss = |x: &[Var]| x[0] - *target.lock().unwrap();
    let mut problem = Constrained::new(|x| miss(x).powi(2)).bounds(&[0.0], &[9.0]);
    let mut mean = Fitter::default().prepare(|b| vec![miss(b) + 1.0, miss(b) - 1.0]);
    for expected in [1.0, 1.0, 4.0, 2.0] {
        *target.lock().unwrap() = expected;
        assert_close(problem.minimize(&[5.0])?.x(), &[expected], 1e-7);
        assert_close(mean.fit(&[5.0])?.parameters(), &[expected], 1e-7);
    }
    Ok(())
}

#[test]
fn a_prepared_fit_is_the_fresh_one_with_few_runs_of_its_closure() -> Outcome {
    let (seen, runs) = (Data::default(), AtomicUsize::new(0));
    let residuals = |b: &[Var]| {
        runs.fetch_add(1, Relaxed);
        let miss = |(y, t): (Var, u8)| b[0] * (-b[1] * f64::from(t)).exp() + b[2] - y;
        seen.get().into_iter().zip(0..).map(miss).collect()
    };
    let fitter = || Fitter::default().loss(RobustLoss::Huber(0.02)).fixed(&[2]);
    let (mut kept, mut kept_runs) = (fitter().prepare(residuals), 0);
    for seed in 0..20 {
        let noise = normals(if seed < 10 { 30 } else { 17 }, seed);
        let sample = |(noise, t): (&f64, u8)| 3.0 * (-0.2 * f64::from(t)).exp() + 0.02 * noise;
        seen.set(&Vec::from_iter(noise.iter().zip(0..).map(sample)));
        let fresh = fitter().fit(residuals, &[1.0, 1.0, 0.0])?;
        runs.store(0, Relaxed);
        let again = kept.fit(&[1.0, 1.0, 0.0])?;
        kept_runs += runs.load(Relaxed);
        assert_close(again.parameters(), fresh.parameters(), 1e-7);
        assert_close(again.standard_errors(), fresh.standard_errors(), 1e-6);
        assert_eq!(again.degrees_of_freedom(), noise.len() - 2);
    }
    assert!(kept_runs <= 60, "{kept_runs}");
    assert_fails(kept.fit(&[1.0]), "the start has 1");
    Ok(())
}

//! Closures that use rayon, called from rayon's own jobs. A thread that waits runs other jobs.

use std::panic::catch_unwind;

use dual::{Array, Dual, Error, Function, Var, forward};
use rayon::prelude::*;

use crate::{Outcome, assert_close};

fn in_pool(jobs: i32, job: impl Fn(i32) + Sync) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build();
    (pool.unwrap()).install(|| (0..jobs).into_par_iter().for_each(&job));
}

/// It takes long enough for another thread to steal work.
fn slowly(value: f64) -> f64 {
    std::thread::yield_now();
    value
}

#[test]
fn independent_forward_calls_are_not_nested() {
    in_pool(300, |job| {
        let rates = || (job..job + 32).into_par_iter().map(f64::from);
        let total = |x: Dual| rates().map(|rate| (x * slowly(rate)).sin()).sum();
        let slope = f64::from(32 * job + 496);
        assert_eq!(forward::derivative(total, 0.0), slope);
        assert_eq!(forward::gradient(|x| total(x[0]), &[0.0]), [slope]);
    });
}

#[test]
fn nested_forward_calls_are_still_refused_in_a_job() {
    in_pool(1, |_| {
        let inner = |x: Dual| forward::derivative(|y: Dual| x * y, 1.0);
        assert!(catch_unwind(|| forward::derivative(|x| x * inner(x), 2.0)).is_err());
    });
}

#[test]
fn a_shortcut_in_a_job_does_not_give_its_own_slope() {
    let term = |rate: Dual, time: f64| match rate == 0.0 {
        true => Dual::constant(time),
        false => (rate * time).exp_m1() / rate,
    };
    let total = |x: &[Dual]| [1.0, 2.0, 3.0].par_iter().map(|&t| term(x[0], t)).sum();
    let slope = forward::gradient(total, &[0.0])[0];
    assert!(slope.is_nan() || (slope - 7.0).abs() < 1e-5, "{slope}");
}

#[test]
fn a_variable_on_another_thread_is_an_error() {
    let terms: [fn(Var) -> Var; 3] = [
        |x| x * x,
        |x| if x > 0.0 { x } else { -x },
        |x| Array::from(x).sum(),
    ];
    for term in terms {
        let mut f = Function::new(|x| x.par_iter().map(|&x| term(x)).sum());
        assert!(matches!(f.value(&[1.0; 64]), Err(Error::ForeignVariable)));
    }
}

#[test]
fn a_failure_in_a_job_comes_back_to_its_function() {
    let checked = |&sample: &f64| match sample < 0.0 {
        true => dual::fail("a negative sample"),
        false => sample,
    };
    let mut f = Function::new(|x| x[0] * [1.0, -1.0, 2.0].par_iter().map(checked).sum::<f64>());
    assert!(matches!(f.value(&[1.0]), Err(Error::Closure(_))));
}

#[test]
fn a_failure_never_crosses_to_another_recording() {
    let data = [1.0; 32];
    in_pool(400, |job| {
        if job % 2 == 0 {
            let term = |x: Var, datum: f64| if x > 0.0 { x * slowly(datum) } else { x };
            let mut misused = Function::new(|x| data.par_iter().map(|&it| term(x[0], it)).sum());
            match misused.gradient(&[1.0]) {
                Err(Error::ForeignVariable) => {}
                outcome => assert_eq!(outcome.unwrap(), [32.0]),
            }
        } else {
            let total = || data.par_iter().map(|&it| slowly(it)).sum::<f64>();
            let mut sound = Function::new(|x| x[0] * x[0] * total());
            assert_eq!(sound.gradient(&[1.0]).unwrap(), [64.0]);
        }
    });
}

#[test]
fn clones_on_threads_share_one_plan() -> Outcome {
    let waves = |x: &[Var]| (0..500).map(|i| (x[0] * f64::from(i)).sin()).sum();
    let mut f = Function::new(waves).with_planning(dual::Planning::Eager);
    f.gradient(&[0.1])?;
    f.gradient(&[0.2])?;
    in_pool(50, |job| {
        let (mut own, x) = (f.clone(), 0.01 * f64::from(job));
        let slope = (0..500).map(f64::from).map(|i| i * (x * i).cos()).sum();
        assert_close(&own.gradient(&[x]).unwrap(), &[slope], 1e-9);
        assert_eq!(own.recordings(), 0);
        assert!(own.report().to_string().contains("tier: planned"));
    });
    Ok(())
}

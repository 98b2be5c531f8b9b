//! Closures that read something which changes. A result is fresh, or there is an error.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dual::{Array, Error, Function, Planning, Var, VectorFunction, iterate};
use sam::{Lbfgs, NewtonCg, minimize};

use crate::{Outcome, assert_close, scattered};

/// w |x|², whose slope is 2 w x.
fn weighted(weight: &AtomicUsize) -> Function<'_> {
    Function::new(|x| x.iter().map(|x| weight.load(Relaxed) as f64 * x * x).sum())
}

#[test]
fn a_closure_that_always_differs_runs_on_every_call() -> Outcome {
    for planning in [Planning::Automatic, Planning::Eager, Planning::Never] {
        let runs = AtomicUsize::new(0);
        let draw = || runs.fetch_add(1, Relaxed) as f64 + 1.0;
        let mut f = Function::new(|x| draw() * x.iter().sum::<Var>()).with_planning(planning);
        for call in 0..100 {
            let slopes = f.gradient(&scattered(50, call / 2))?;
            assert_eq!(slopes, [runs.load(Relaxed) as f64; 50]);
        }
        assert!(f.report().is_impure());
        // One run was the check, and is no recording.
        assert_eq!((runs.load(Relaxed), f.recordings()), (101, 100));
    }
    Ok(())
}

#[test]
fn a_change_after_the_first_call_is_followed() -> Outcome {
    let weight = AtomicUsize::new(1);
    let mut f = weighted(&weight);
    assert_eq!(f.gradient(&[1.0])?, [2.0]);
    weight.store(5, Relaxed);
    assert_eq!(f.gradient(&[2.0])?, [20.0]);
    Ok(())
}

#[test]
fn a_change_that_leaves_the_value_alone_is_followed() -> Outcome {
    let weight = AtomicUsize::new(1);
    let mut f = VectorFunction::new(|x| vec![weight.load(Relaxed) as f64 * x[0]]);
    assert_eq!(f.jacobian(&[0.0])?, [1.0]);
    weight.store(3, Relaxed);
    assert_eq!(f.jacobian(&[0.0])?, [3.0]);
    Ok(())
}

#[test]
fn a_late_change_is_an_error_once_and_then_right() -> Outcome {
    let weight = AtomicUsize::new(1);
    let mut f = weighted(&weight);
    for call in 0..300 {
        f.gradient(&scattered(40, call))?;
    }
    weight.store(2, Relaxed);
    let (began, mut call) = (Instant::now(), 0);
    let error = loop {
        call += 1;
        match f.gradient(&scattered(40, call)) {
            Ok(_) => assert!(began.elapsed() < Duration::from_secs(60), "no check came"),
            Err(error) => break error,
        }
    };
    assert!(matches!(error, Error::Impure) && error.to_string().contains("`Data`"));
    for new in 2..5 {
        weight.store(new, Relaxed);
        assert_eq!(f.gradient(&[1.0])?, [2.0 * new as f64]);
    }
    Ok(())
}

#[test]
fn each_solve_sees_the_weight_of_its_time() -> Outcome {
    for is_newton in [false, true] {
        let (weight, mut x) = (Mutex::new(1.0), vec![0.0]);
        let penalty = |x: Var| *weight.lock().unwrap() * (x - 1.0).powi(2);
        let mut f = Function::new(|x| x[0] * x[0] + penalty(x[0]));
        for new in [10.0, 100.0, 1e3, 1e4] {
            *weight.lock().unwrap() = new;
            let solution = match is_newton {
                true => minimize(&mut f, &x, NewtonCg::default())?,
                false => minimize(&mut f, &x, Lbfgs::default())?,
            };
            x = solution.x().to_vec();
            assert_close(&x, &[new / (new + 1.0)], 1e-7);
        }
    }
    Ok(())
}

#[test]
fn a_change_during_a_solve_is_no_success() {
    let target = AtomicUsize::new(1);
    let mut f = Function::new(|x| (x[0] - target.load(Relaxed) as f64).cosh());
    let solver = sam::Minimizer::default().observer(|it| {
        if it.iteration == 3 {
            target.store(2, Relaxed);
        }
        std::ops::ControlFlow::Continue(())
    });
    let error = solver.minimize(&mut f, &[5.0], Lbfgs::default());
    assert!(error.unwrap_err().to_string().contains("has changed"));
}

#[test]
fn a_clone_does_not_trust_what_it_shares() -> Outcome {
    let weight = AtomicUsize::new(1);
    let mut f = weighted(&weight).with_planning(Planning::Eager);
    for call in 0..5 {
        f.gradient(&scattered(40, call))?;
    }
    let mut same = f.clone();
    assert_eq!((same.gradient(&[1.0; 40])?[0], same.recordings()), (2.0, 0));
    weight.store(4, Relaxed);
    assert_eq!(f.clone().gradient(&[1.0; 40])?[0], 8.0);
    Ok(())
}

#[test]
fn brief_clones_share_their_checks() -> Outcome {
    let (weight, runs) = (AtomicUsize::new(1), AtomicUsize::new(0));
    let mut f = Function::new(|x| {
        runs.fetch_add(1, Relaxed);
        weight.load(Relaxed) as f64 * x[0]
    });
    f.gradient(&[0.0])?;
    for _ in 0..2000 {
        assert_eq!(f.clone().gradient(&[1.0])?, [1.0]);
    }
    assert!(runs.load(Relaxed) < 1000);
    weight.store(2, Relaxed);
    let began = Instant::now();
    while !matches!(f.clone().gradient(&[1.0]), Err(Error::Impure)) {
        assert!(began.elapsed() < Duration::from_secs(60), "no check came");
    }
    assert_eq!(f.clone().gradient(&[1.0])?, [2.0]);
    Ok(())
}

#[test]
fn a_check_changes_no_bit_of_a_result() -> Outcome {
    let long = |x: &[Var]| {
        (0..300_000)
            .map(|i| (x[0] * f64::from(i % 97)).sin() * x[1])
            .sum()
    };
    let [mut checked, mut unchecked] =
        [(); 2].map(|()| Function::new(long).with_recording_limit(1 << 29));
    for call in 0..4 {
        let (x, v) = (scattered(2, call), [1.0, -0.5]);
        assert_eq!(checked.value(&x)?, unchecked.value(&x)?);
        checked.confirm(&x)?;
        assert_eq!(checked.gradient(&x)?, unchecked.gradient(&x)?);
        checked.confirm(&x)?;
        assert_eq!(
            checked.hessian_product(&x, &v)?,
            unchecked.hessian_product(&x, &v)?
        );
    }
    Ok(())
}

#[test]
fn a_reset_after_each_change_keeps_the_tapes_in_use() -> Outcome {
    let weight = AtomicUsize::new(0);
    let mut f = weighted(&weight);
    for new in 1..4 {
        weight.store(new, Relaxed);
        f.reset();
        for x in 1..200 {
            assert_eq!(f.gradient(&[x as f64])?, [(2 * new * x) as f64]);
        }
    }
    assert_eq!((f.recordings(), f.report().is_impure()), (3, false));
    Ok(())
}

#[test]
fn a_closure_that_is_vouched_for_runs_once() -> Outcome {
    let runs = AtomicUsize::new(0);
    let counted = Function::new(|x| {
        runs.fetch_add(1, Relaxed);
        (x[0] - 2.0).cosh()
    });
    let mut f = counted.assume_pure();
    assert!(minimize(&mut f, &[0.0], Lbfgs::default())?.converged());
    for call in 0..1000 {
        f.value(&[f64::from(call / 2) / 100.0])?;
    }
    assert_eq!(runs.load(Relaxed), 1);
    Ok(())
}

#[test]
fn a_body_that_counts_its_trips_is_refused() {
    let trips = AtomicUsize::new(0);
    let next = || (trips.fetch_add(1, Relaxed) % 4) as f64;
    let ones = || Array::column(&[1.0; 4]);
    let loops = [
        Function::new(|w| ones().map_rows(|row| vec![w[0] * row[0] - next()]).sum()),
        Function::new(|w| ones().fold_rows(w, |s, row| vec![s[0] * row[0] + next()])[0]),
        Function::new(|w| iterate(4, w, |s| vec![s[0] * next()])[0]),
    ];
    for mut f in loops {
        assert!(matches!(f.gradient(&[0.5]), Err(Error::ImpureBody)));
    }
}

#[test]
fn text_is_a_conversion() -> Outcome {
    let parsed = |x: Var| x.to_string().parse::<f64>().unwrap();
    let mut f = Function::new(|x| x[0] + parsed(x[0]).ceil());
    assert_eq!([f.value(&[0.5])?, f.value(&[0.0])?], [1.5, 0.0]);

    let mut lost = Function::new(|x| x[0] * parsed(x[0]));
    assert!(matches!(
        lost.gradient(&[2.0]),
        Err(Error::DroppedDerivative)
    ));

    let log = Mutex::new(String::new());
    let mut logged = Function::new(|x| {
        *log.lock().unwrap() = format!("{:?}", x[0]);
        x[0].powi(3)
    });
    assert_eq!(
        [logged.gradient(&[2.0])?, logged.gradient(&[3.0])?],
        [[12.0], [27.0]]
    );
    Ok(())
}

//! The recording limit bounds all that a function allocates, in every tier.

use allocation_counter::measure;
use dual::{Array, Error, Function, Planning, Var};

use crate::assert_close;

fn pendulum(x: &[Var]) -> Var {
    let (mut angle, mut speed) = (x[0], x[1]);
    for step in 0..4000 {
        speed -= 1e-3 * (x[2] * angle.sin() + f64::from(step) * 1e-4 * speed);
        angle += 1e-3 * speed;
    }
    angle
}

fn rows(x: &[Var]) -> Var {
    let misfit = |row: i32| {
        (x[0] * (x[1] * f64::from(row) * 1e-4).exp() - x[2])
            .abs()
            .powi(3)
    };
    (0..6000).map(misfit).sum()
}

fn branches(x: &[Var]) -> Var {
    if x[0] > 1.015 { pendulum(x) } else { rows(x) }
}

fn arrays(x: &[Var]) -> Var {
    let start = Array::row(&[0.5; 2000]) * x[0];
    (0..20)
        .fold(start, |row, _| (row * x[1] + x[2]).tanh())
        .sum()
        * rows(&[x[0], x[0], 0.5 * x[0]]).cbrt()
}

/// Its derivative needs masks.
fn edge(x: &[Var]) -> Var {
    rows(x) + 0.0 * (x[0] - x[0].detach()).sqrt()
}

#[test]
fn every_call_fits_in_the_limit_or_says_so() {
    const SUNDRIES: usize = 1 << 17;
    let points = [
        [1.0, 0.5, 2.0],
        [1.01, 0.5, 2.0],
        [1.02, 0.4, 2.0],
        [1.03, 0.4, 2.0],
    ];
    let answers =
        |f: &mut Function, x: &[f64; 3]| [f.gradient(x), f.hessian_product(x, &[1.0, -1.0, 0.5])];
    for closure in [pendulum, rows, branches, arrays, edge] {
        let expected = points.map(|x| answers(&mut Function::new(closure), &x).map(Result::unwrap));
        let mut outcomes = Vec::new();
        for limit in (0..20).map(|step| (4e5 * 1.25_f64.powi(step)) as usize) {
            let mut found = Vec::with_capacity(4);
            let used = measure(|| {
                let mut f = Function::new(closure)
                    .with_planning(Planning::Eager)
                    .with_recording_limit(limit);
                found.extend(points.iter().map(|x| answers(&mut f, x)));
            });
            assert!(
                used.bytes_max as usize <= limit + SUNDRIES,
                "{} bytes for a limit of {limit}",
                used.bytes_max
            );
            let mut is_whole = true;
            for (found, expected) in found.iter().flatten().zip(expected.iter().flatten()) {
                match found {
                    Ok(found) => assert_close(found, expected, 1e-9),
                    Err(error) => assert!(
                        matches!(error, Error::RecordingLimit { bytes, .. } if *bytes == limit)
                    ),
                }
                is_whole &= found.is_ok();
            }
            outcomes.push(is_whole);
        }
        // More memory never hurts, so a plan that would not fit was skipped.
        assert!(
            outcomes.is_sorted() && !outcomes[0] && outcomes[19],
            "{outcomes:?}"
        );
    }
}

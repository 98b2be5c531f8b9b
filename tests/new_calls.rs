//! The fixed calls for bounds, as a user writes them.

use curvet::prelude::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;
const INF: f64 = f64::INFINITY;

fn near(got: &[f64], want: &[f64], tolerance: f64) {
    let agrees = |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * want.abs().max(1.0);
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(agrees),
        "{got:?} is not {want:?}"
    );
}

#[test]
fn bounds_on_a_minimum() -> Outcome {
    let mut f = Function::new(|x| (x[0] + 1.0).powi(2) + (x[1] - x[0] - 1.0).powi(2));
    let driver = Minimizer::default().bounds(&[0.0, -INF], &[INF, INF]);
    let solution = driver.minimize(&mut f, &[3.0, 3.0], Lbfgs::default())?;
    assert!(solution.converged() && solution.x()[0] == 0.0);
    near(solution.x(), &[0.0, 1.0], 1e-7);
    Ok(())
}

#[test]
fn bounds_on_a_fit() -> Outcome {
    let seen = [2.0, 1.25, 0.7, 0.4, 0.2, 0.08];
    let residuals = |b: &[Var]| -> Vec<Var> {
        let misfit = |(t, y): (u8, f64)| b[0] * (-b[1] * f64::from(t)).exp() + b[2] - y;
        (0..).zip(seen).map(misfit).collect()
    };
    let fitter = Fitter::default().bounds(&[-INF, -INF, 0.0], &[INF; 3]);
    let decay = fitter.fit(residuals, &[1.0, 1.0, 0.1])?;
    near(decay.parameters(), &[2.029462, 0.5365214, 0.0], 1e-6);
    Ok(())
}

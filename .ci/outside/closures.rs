//! The optimizers alone, on derivatives written by hand.

use sam::{AutoSam, Lbfgs, NewtonCg};

fn main() -> Result<(), sam::Error> {
    let mut bowl = sam::from_closures(
        |x: &[f64], gradient: &mut [f64]| {
            gradient.copy_from_slice(&[x[0] - 1.0, 100.0 * x[1]]);
            0.5 * (x[0] - 1.0).powi(2) + 50.0 * x[1] * x[1]
        },
        |_, v, product| product.copy_from_slice(&[v[0], 100.0 * v[1]]),
    );
    for solution in [
        sam::minimize(&mut bowl, &[5.0, 5.0], Lbfgs::default())?,
        sam::minimize(&mut bowl, &[5.0, 5.0], NewtonCg::default())?,
    ] {
        assert!(solution.converged() && solution.value() < 1e-16);
    }

    let (mut optimizer, mut w) = (AutoSam::default(), [5.0, 5.0]);
    for _ in 0..2000 {
        optimizer.step(&mut bowl, &mut w)?;
    }
    assert!((w[0] - 1.0).abs() < 1e-3, "{w:?}");

    println!("minimized closures");
    Ok(())
}

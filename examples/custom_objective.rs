//! Defines an objective, checks its derivatives, and prints a gradient and a Hessian product.

use curvet::prelude::*;

/// The energy of a hanging chain of springs, whose beads are at (x, y) pairs between fixed ends.
fn energy(beads: &[Var]) -> Var {
    let ends = [0.0, 0.0, 3.0, 0.0].map(Var::constant);
    let chain = [&ends[..2], beads, &ends[2..]].concat();
    let stretch = |link: &[Var]| (link[2] - link[0]).hypot(link[3] - link[1]) - 1.0;
    let springs: Var = chain
        .windows(4)
        .step_by(2)
        .map(|link| 20.0 * stretch(link).powi(2))
        .sum();
    springs + 9.81 * beads.iter().skip(1).step_by(2).sum::<Var>()
}

fn main() -> Result<(), curvet::Error> {
    let mut f = Function::new(energy);
    let (x, v) = ([1.0, -0.5, 2.0, -0.4], [0.0, 1.0, 0.0, 0.0]);

    for report in [
        check::gradient(&f, &x)?,
        check::hessian_product(&f, &x, &v)?,
    ] {
        assert!(report.agrees(), "{report}");
        println!("check: {report}");
    }
    println!("gradient: {:.4?}", f.gradient(&x)?);
    println!("H v:      {:.4?}", f.hessian_product(&x, &v)?);
    println!("{}", minimize(&mut f, &x, NewtonCg::default())?);
    Ok(())
}

//! Property-tests an objective in one line, and shows a fault being shrunk to a simple point.
//!
//! Your own crate needs curvet's `proptest` feature for this.

use curvet::dual::ScalarPrimitive;
use curvet::prelude::*;

/// A robust line fit through a hand-written Huber function with this slope.
fn objective(slope: fn(f64) -> f64) -> Function<'static> {
    let huber = ScalarPrimitive::new(
        "huber",
        |r| {
            if r.abs() < 1.0 {
                0.5 * r * r
            } else {
                r.abs() - 0.5
            }
        },
        slope,
    );
    Function::new(move |b| {
        [(0.0, 0.1), (1.0, 0.3)]
            .iter()
            .map(|(x, y)| huber.apply(b[0] + b[1] * x - y))
            .sum()
    })
}

fn main() -> Result<(), check::Counterexample> {
    check::property(
        &objective(|r| r.clamp(-1.0, 1.0)),
        check::points(2, -5.0..5.0),
    )?;
    println!("The right slope passes.");

    let one_sided = check::property(&objective(|r| r.min(1.0)), check::points(2, -5.0..5.0));
    println!(
        "A slope that is clamped on one side only fails {}",
        one_sided.expect_err("the fault is found")
    );
    Ok(())
}

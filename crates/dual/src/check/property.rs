//! Checking derivatives at many random points, with proptest.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestError, TestRng, TestRunner};

use super::Verdict;
use crate::function::scalar::Function;
use crate::math::Error;

/// Points with `len` coordinates in `range`. A quarter of the coordinates are whole numbers, where
/// zeros and ties hide. They shrink towards whole numbers near zero.
///
/// # Panics
/// If the range is empty or not finite.
pub fn points(len: usize, range: Range<f64>) -> impl Strategy<Value = Vec<f64>> {
    assert!(
        range.start < range.end && (range.end - range.start).is_finite(),
        "the range {range:?} is empty or not finite"
    );
    let coordinate =
        (proptest::bool::weighted(0.75), range.clone()).prop_map(move |(is_fractional, x)| {
            if is_fractional || !range.contains(&x.round()) {
                x
            } else {
                x.round() + 0.0
            }
        });
    proptest::collection::vec(coordinate, len)
}

/// Directions with `len` entries from -1 to 1, some of them exactly zero.
pub fn directions(len: usize) -> impl Strategy<Value = Vec<f64>> {
    points(len, -1.0..1.0)
}

/// Why [`property`] failed. Both of its formats print as a sentence.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Counterexample {
    point: Vec<f64>,
    message: String,
}

impl Counterexample {
    /// The simplest failing point found. It is empty if no point could be judged at all.
    #[must_use]
    pub fn point(&self) -> &[f64] {
        &self.point
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Checks the gradient of `f`, and whichever of H v and G v it has, at 256 seeded points.
/// proptest's `PROPTEST_CASES` variable changes the count.
///
/// ```
/// use dual::{Function, check};
///
/// let f = Function::new(|x| x[0].sin() * x[1].abs());
/// check::property(&f, check::points(2, -3.0..3.0))?;
/// # Ok::<(), check::Counterexample>(())
/// ```
///
/// # Errors
/// A mismatch or an error of `f`, shrunk to a simple point. Kinks and inconclusive points pass, as
/// long as the gradient agrees somewhere.
pub fn property(
    f: &Function,
    points: impl Strategy<Value = Vec<f64>>,
) -> Result<(), Counterexample> {
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let has_agreed = Cell::new(false);
    // The direction is not shrunk, since a zero one would hide every fault.
    let cases = (points, any::<u64>().no_shrink());
    let outcome = runner.run(&cases, |(x, seed)| {
        let v: Vec<f64> = (1..=x.len())
            .map(|index| (index as f64 * (seed >> 40) as f64).cos())
            .collect();
        let checks = [
            ("gradient".to_owned(), super::gradient(f, &x)),
            (
                format!("Hessian product with {v:?}"),
                super::hessian_product(f, &x, &v),
            ),
            (
                format!("Gauss-Newton product with {v:?}"),
                super::gauss_newton_product(f, &x, &v),
            ),
        ];
        has_agreed.set(has_agreed.get() || checks[0].1.as_ref().is_ok_and(super::Report::agrees));
        for (what, outcome) in checks {
            match outcome {
                Ok(report) if report.verdict() == Verdict::Mismatch => {
                    return Err(TestCaseError::fail(format!("{what}: {report}")));
                }
                Ok(_) | Err(Error::NotComposed | Error::MissingDerivative { .. }) => {}
                Err(error) => return Err(TestCaseError::fail(format!("{what}: {error}"))),
            }
        }
        Ok(())
    });
    let (point, message) = match outcome {
        Ok(()) if has_agreed.get() => return Ok(()),
        Ok(()) => (
            Vec::new(),
            "no point could be judged: the function is not finite and smooth at any".into(),
        ),
        Err(TestError::Abort(reason)) => {
            (Vec::new(), format!("no point could be judged: {reason}"))
        }
        Err(TestError::Fail(reason, (x, _))) => (x.clone(), format!("at {x:?}, {reason}")),
    };
    Err(Counterexample { point, message })
}

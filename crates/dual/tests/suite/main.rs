//! The crate as its users see it. One binary, since each would link the kernels again.
//!
//! The cross-checks against other libraries take long to build, and need `--all-features`.

#[cfg(feature = "argmin")]
mod argmin_solvers;
mod arrays;
mod awkward_points;
mod awkward_programs;
mod batches;
mod checker;
mod custom_primitives;
mod data;
#[cfg(feature = "nalgebra")]
mod decompositions;
mod harmless_ties;
mod infinities;
#[cfg(feature = "nalgebra")]
mod large_products;
mod laws;
#[cfg(all(feature = "nalgebra", feature = "ndarray"))]
mod libraries;
mod linear_algebra;
mod linear_systems;
mod long_loops;
mod loops;
mod losing_sides;
mod matrix_scales;
#[cfg(feature = "nalgebra")]
mod matrix_shortcuts;
mod memory_limit;
mod modes;
mod nested;
mod no_harm;
mod odes;
mod plans;
mod primitives;
mod products;
mod purity;
mod random;
mod reports;
mod resources;
mod roots;
mod rounding;
mod sparse;
mod special_functions;
mod special_points;
mod spellings;
mod tables;
mod tails;
mod textbook_shortcuts;
mod threads;
mod twins;
mod units;
mod while_loops;
mod wide_loops;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Within `tolerance` of the largest expected entry.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let size = expected
        .iter()
        .fold(0.0, |size, entry| entry.abs().max(size));
    let is_close = |(found, expected): (&f64, &f64)| {
        found == expected || (found - expected).abs() <= tolerance * size
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "found {found:?}, expected {expected:?}"
    );
}

/// Within `tolerance` of the expected number, or of 1 if that is larger.
fn is_near(found: f64, expected: f64, tolerance: f64) -> bool {
    (found - expected).abs() <= tolerance * expected.abs().max(1.0)
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let agrees = |(&found, &expected): (&f64, &f64)| is_near(found, expected, tolerance);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agrees),
        "found {found:?}, expected {expected:?}"
    );
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

/// Numbers in (-1, 1) with no pattern.
fn scattered(len: usize, seed: u32) -> Vec<f64> {
    (0..len)
        .map(|index| (index as f64 * index as f64 * 0.731 + f64::from(seed) + 0.4).sin())
        .collect()
}

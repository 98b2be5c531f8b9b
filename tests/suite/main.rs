//! The crates together, as their users see them.

mod auto_sam;
mod auto_soap;
mod awkward_problems;
mod bounds;
mod constrained_minima;
mod constraints;
mod curve_fits;
mod false_successes;
#[cfg(feature = "safetensors")]
mod files;
mod fit_errors;
mod fitter;
mod generic_code;
mod kept_solvers;
mod likelihoods;
mod linear_fits;
#[cfg(feature = "safetensors")]
mod lost_work;
mod methods;
mod minimizer;
mod networks;
mod online;
mod own_models;
mod paper;
mod parameters;
mod predictors;
mod processors;
mod published;
#[cfg(feature = "safetensors")]
mod pytorch;
#[cfg(feature = "safetensors")]
mod reruns;
mod robust_blocks;
mod samples;
mod sparse_fits;
mod standardizing;
mod stopping;
mod structure;
mod training;
mod way_down;

use common::Outcome;

/// Within `tolerance` of the largest expected entry.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let allowed = tolerance
        * expected
            .iter()
            .fold(0.0, |size, entry| entry.abs().max(size));
    assert!(
        found.len() == expected.len()
            && found
                .iter()
                .zip(expected)
                .all(|(a, b)| (a - b).abs() <= allowed),
        "found {found:?}, expected {expected:?}"
    );
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, impl ToString>, phrase: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

fn normals(len: usize, seed: u64) -> Vec<f64> {
    let mut generator = common::generator(seed);
    (0..len).map(|_| common::normal(&mut generator)).collect()
}

/// How many random cases a test tries. `CURVET_CASES` multiplies it, for a longer search.
fn cases(usual: u64) -> u64 {
    usual
        * std::env::var("CURVET_CASES").map_or(1, |factor| factor.parse().expect("a whole number"))
}

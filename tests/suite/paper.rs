//! The SAM paper's qualitative claims, on short seeded runs.

use crate::Outcome;
use common::bowl::Experiment;
use common::regions::{STEPS, annealing, median_curve};

/// The mean log10 height and the log10 mean height of the bowl, at the best gain.
fn best_depths(experiment: &Experiment, lambda: f64) -> Outcome<[f64; 2]> {
    let outcomes: Vec<[f64; 2]> = (1..=20)
        .map(|step| experiment.outcome(f64::from(step) / 20.0, lambda))
        .collect::<Result<_, _>>()?;
    Ok([1, 0].map(|part| {
        outcomes
            .iter()
            .map(|outcome| outcome[part])
            .fold(f64::MAX, f64::min)
    }))
}

#[test]
fn on_the_bowl_a_middling_lambda_beats_both_ends_once_batches_are_large() -> Outcome {
    for (batch, expected) in [(10, [-7.0, -22.9, -4.9]), (50, [-7.0, -25.3, -5.5])] {
        let experiment = Experiment::new(batch, 0.05)?;
        for (lambda, expected) in [0.0, 0.6, 1.0].into_iter().zip(expected) {
            let [depth, _] = best_depths(&experiment, lambda)?;
            assert!(
                (depth - expected).abs() < 0.6,
                "batch {batch}, lambda {lambda}: {depth}"
            );
        }
    }
    Ok(())
}

#[test]
fn at_batch_one_full_momentum_is_far_worse_than_none() -> Outcome {
    let experiment = Experiment::new(1, 0.05)?;
    let (plain, full) = (
        best_depths(&experiment, 0.0)?,
        best_depths(&experiment, 1.0)?,
    );
    assert!(
        plain[0] < full[0] - 2.0 && plain[1] < full[1] - 2.0,
        "{plain:?} {full:?}"
    );
    Ok(())
}

#[test]
fn on_four_regions_momentum_starts_fast_and_ends_high_and_annealing_gets_both() -> Outcome {
    let curve = |schedule| {
        median_curve(&schedule, 5, &[1000, STEPS]).map(|curve| (curve[0][0], curve[1][0]))
    };
    let (plain, high, annealed) = (curve(0.0.into())?, curve(0.8.into())?, curve(annealing())?);
    assert!(
        high.0 < 0.8 * plain.0 && high.1 > 1.2 * plain.1,
        "{plain:?} {high:?}"
    );
    assert!(
        annealed.0 < 0.8 * plain.0 && annealed.1 <= 0.14 && annealed.1 < plain.1,
        "{plain:?} {annealed:?}"
    );
    assert!(median_curve(&1.0.into(), 5, &[1000])?[0][0] > 1.0);
    Ok(())
}

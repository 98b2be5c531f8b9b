//! Whatever factorizes gives the right answer, or names the processor that cannot run it.
//!
//! `.ci/platforms` runs this on an emulated processor with AVX2 but no FMA.

use curvet::dual::root;
use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails, normals};

/// Large enough for the blocked kernels of each factorization.
const SIDE: usize = 40;

fn lacks_fma() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[track_caller]
fn assert_ones_or_refusal(outcome: Result<Vec<f64>, impl std::fmt::Display>) {
    if lacks_fma() {
        assert_fails(outcome, "AVX2 but no FMA");
    } else {
        let found = outcome.unwrap_or_else(|error| panic!("{error}"));
        assert_close(&found, &vec![1.0; found.len().max(1)], 1e-6);
    }
}

/// Each has every variable in it, and all vanish at ones.
fn residuals(x: &[Var]) -> Vec<Var> {
    let mean = x.iter().sum::<Var>() / x.len() as f64;
    x.iter().map(|x| 3.0 * x - mean - 2.0).collect()
}

#[test]
fn factorizations_are_right_or_refused() {
    let start = [0.0; SIDE];
    let mut f = Function::least_squares(residuals);
    assert_ones_or_refusal(minimize(&mut f, &start, Newton::default()).map(|it| it.x().to_vec()));
    let damped = minimize(&mut f, &start, LevenbergMarquardt::default());
    assert_ones_or_refusal(damped.map(|it| it.x().to_vec()));
    assert_ones_or_refusal(fit(residuals, &start).map(|it| it.parameters().to_vec()));
    let mut constrained = Constrained::new(|x| x[0]).subject_to(residuals, &start, &start);
    assert_ones_or_refusal(constrained.minimize(&start).map(|it| it.x().to_vec()));

    assert_ones_or_refusal(VectorFunction::new(|guess| root(residuals, guess)).value(&start));
    let mut solve = VectorFunction::new(|entries| {
        let matrix = Array::new(SIDE, SIDE, entries);
        matrix.solve(matrix.row_sums()).to_vec()
    });
    assert_ones_or_refusal(solve.value(&normals(SIDE * SIDE, 0)));

    let inputs = normals(2 * SIDE, 1);
    let machine = ExtremeLearningMachine::new(&[2, SIDE, 1]).fit(&inputs, &[1.0; SIDE]);
    assert_ones_or_refusal(machine.and_then(|network| network.predict(&inputs)));
}

#[test]
fn derivatives_and_training_need_no_fma() -> Outcome {
    let mut f = Function::least_squares(residuals);
    let solution = minimize(&mut f, &[0.0; SIDE], Lbfgs::default())?;
    assert_close(solution.x(), &[1.0; SIDE], 1e-6);

    let (inputs, labels) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
    let network = Mlp::new(&[2, 8, 2], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?;
    trainer.run_epochs(&inputs, &labels, 200)?;
    assert_eq!(trainer.network().classify(&inputs)?, labels);
    Ok(())
}

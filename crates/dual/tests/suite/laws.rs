//! What gradients and curvature products must obey, on a small network written in scalars.

use dual::{Function, Real, Var, VectorFunction, check, forward, logsumexp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_close, dot};

const WEIGHTS: usize = 9;

fn model<T: Real>(w: &[T]) -> Vec<T> {
    let hidden = [(w[0] + w[1] * w[2]).tanh(), (w[1] - w[2]).sigmoid()];
    w[3..]
        .chunks(2)
        .map(|row| row[0] * hidden[0] + row[1] * hidden[1])
        .collect()
}

fn convex_loss<T: Real>(z: &[T]) -> T {
    logsumexp(z) - z[0] + z[2].powi(4)
}

/// Recorded at a point of its own, so that the tests exercise replay.
fn network() -> Function<'static> {
    let mut f = Function::composed(model::<Var>, convex_loss);
    f.value(&[0.1; WEIGHTS]).unwrap();
    f
}

fn weights() -> impl Strategy<Value = Vec<f64>> {
    check::points(WEIGHTS, -2.0..2.0)
}

/// Fixed steps and no code of the crate's own checker.
fn central_difference(f: impl Fn(&[f64]) -> Vec<f64>, x: &[f64], v: &[f64]) -> Vec<f64> {
    let at = |step: f64| {
        f(&x.iter()
            .zip(v)
            .map(|(x, v)| x + step * v)
            .collect::<Vec<_>>())
    };
    at(1e-5)
        .iter()
        .zip(at(-1e-5))
        .map(|(ahead, behind)| (ahead - behind) / 2e-5)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_gradient_is_the_slope_of_the_value(w in weights(), v in check::directions(WEIGHTS)) {
        let slope = central_difference(|w| vec![convex_loss(&model(w))], &w, &v)[0];
        prop_assert!(
            (dot(&network().gradient(&w)?, &v) - slope).abs() < 1e-6 * (1.0 + slope.abs())
        );
    }

    #[test]
    fn the_hessian_product_is_the_slope_of_the_gradient(
        w in weights(),
        v in check::directions(WEIGHTS),
    ) {
        let slope =
            central_difference(|w| forward::gradient(|w| convex_loss(&model(w)), w), &w, &v);
        assert_close(&network().hessian_product(&w, &v)?, &slope, 1e-6);
    }

    #[test]
    fn the_gauss_newton_product_is_the_explicit_one(
        w in weights(),
        v in check::directions(WEIGHTS),
    ) {
        let jacobian: Vec<Vec<f64>> = (0..3)
            .map(|output| forward::gradient(|w| model(w)[output], &w))
            .collect();
        let pushed: Vec<f64> = jacobian.iter().map(|row| dot(row, &v)).collect();
        let bent: Vec<f64> = forward::hessian(convex_loss, &model(&w))
            .chunks(3)
            .map(|row| dot(row, &pushed))
            .collect();
        let pulled: Vec<f64> = (0..WEIGHTS)
            .map(|column| {
                jacobian
                    .iter()
                    .zip(&bent)
                    .map(|(row, bent)| row[column] * bent)
                    .sum()
            })
            .collect();
        assert_close(&network().gauss_newton_product(&w, &v)?, &pulled, 1e-11);

        let mut outputs = VectorFunction::new(model);
        assert_close(&outputs.jacobian(&w)?, &jacobian.concat(), 1e-13);
        assert_close(&outputs.jacobian_product(&w, &v)?, &pushed, 1e-12);
        assert_close(&outputs.transposed_product(&w, &bent)?, &pulled, 1e-12);
    }

    #[test]
    fn both_matrices_are_symmetric(
        w in weights(),
        u in check::directions(WEIGHTS),
        v in check::directions(WEIGHTS),
    ) {
        let mut f = network();
        for product in [Function::hessian_product, Function::gauss_newton_product] {
            let (forth, back) = (
                dot(&u, &product(&mut f, &w, &v)?),
                dot(&v, &product(&mut f, &w, &u)?),
            );
            prop_assert!((forth - back).abs() < 1e-11 * (1.0 + forth.abs()));
        }
    }

    #[test]
    fn the_gauss_newton_matrix_of_a_convex_loss_is_positive_semidefinite(
        w in weights(),
        v in check::directions(WEIGHTS),
    ) {
        prop_assert!(dot(&v, &network().gauss_newton_product(&w, &v)?) >= -1e-14);
    }

    /// Calls share cached sweeps, so their order must not matter.
    #[test]
    fn any_order_of_calls_gives_the_results_of_a_new_function(
        calls in prop::collection::vec((0..4, 0..2_usize, 0..2_usize), 100),
    ) {
        let (vectors, mut f) = (
            [1, 2].map(|seed| crate::scattered(WEIGHTS, seed)),
            network(),
        );
        for (kind, w, v) in calls {
            let call = |f: &mut Function| match kind {
                0 => f.value(&vectors[w]).map(|value| vec![value]),
                1 => f.gradient(&vectors[w]),
                2 => f.hessian_product(&vectors[w], &vectors[v]),
                _ => f.gauss_newton_product(&vectors[w], &vectors[v]),
            };
            assert_close(&call(&mut f)?, &call(&mut network())?, 1e-13);
        }
    }
}

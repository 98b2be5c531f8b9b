//! The online methods: their updates, their refusals and their state.

use curvet::prelude::*;
use curvet::sam::{from_closures, from_gradient};

use crate::{Outcome, assert_close, assert_fails};
use common::bowl::Bowl;
use common::{generator, regions};

pub type Boxed<T = f64> = Box<dyn Optimizer<Scalar = T> + Send>;

pub fn every_optimizer<T: sam::Scalar>(shapes: &[(usize, usize)]) -> [Boxed<T>; 7] {
    [
        Box::new(
            Sam::new(0.02)
                .forgetting(Schedule::logistic(0.9, 20.0, 5.0))
                .tolerance(0.0),
        ),
        Box::new(AutoSam::default()),
        Box::new(AutoSoap::new(shapes)),
        Box::new(GradientDescent::new(0.02)),
        Box::new(Momentum::heavy_ball(0.02, 0.8)),
        Box::new(Momentum::nesterov(0.02, 0.8)),
        Box::new(Adam::new(Schedule::cosine(0.02, 1000))),
    ]
}

fn after(steps: usize, mut optimizer: impl Optimizer<Scalar = f64>) -> Outcome<[f64; 2]> {
    let mut w = [1.0, 0.0];
    (0..steps).try_for_each(|_| optimizer.step(&mut Bowl::exact(), &mut w).map(drop))?;
    Ok(w)
}

#[test]
fn sam_has_the_iterates_of_an_independent_implementation() -> Outcome {
    let largest = 9.12 + (2.56_f64.powi(2) + 7.52_f64.powi(2)).sqrt();
    let sam = Sam::new(largest.recip()).forgetting(0.5);
    assert_close(
        &after(2, sam.clone())?,
        &[0.551_915_178_542_747, -0.395_133_295_476_085_94],
        1e-14,
    );
    assert_close(
        &after(10, sam)?,
        &[0.160_604_372_849_678_27, -0.114_981_681_206_015_78],
        1e-14,
    );
    Ok(())
}

/// With g and C held fixed, (λ C + (1 - λ)/μ I) v tends to -ρ g: the paper's eq. (6).
#[test]
fn the_velocity_settles_at_the_paper_s_fixed_point() -> Outcome {
    let (g, mu) = ([0.3, -2.0], 0.05);
    for (lambda, rho) in [(0.0, 1.0), (0.58, 0.4), (0.9, 1.0), (1.0, 0.7)] {
        let constant_slope = |_: &[f64], out: &mut [f64]| {
            out.copy_from_slice(&g);
            0.0
        };
        let mut problem = from_closures(constant_slope, |_, v, cv| {
            cv.copy_from_slice(&Bowl::exact().times(v))
        });
        let (mut sam, mut w) = (Sam::new(mu).gain(rho).forgetting(lambda), [0.0; 2]);
        (0..1000).try_for_each(|_| sam.step(&mut problem, &mut w).map(drop))?;
        let (v, cv) = (sam.velocity(), Bowl::exact().times(sam.velocity()));
        assert_close(
            &[0, 1].map(|i| lambda * cv[i] + (1.0 - lambda) / mu * v[i]),
            &g.map(|g| -rho * g),
            1e-12,
        );
    }
    Ok(())
}

#[test]
fn on_a_quadratic_sam_is_nesterov_and_without_memory_it_is_descent() -> Outcome {
    assert_close(
        &after(20, Sam::new(0.05).forgetting(0.7))?,
        &after(20, Momentum::nesterov(0.05, 0.7))?,
        1e-12,
    );
    assert_close(
        &after(20, Sam::new(0.05).forgetting(0.0))?,
        &after(20, GradientDescent::new(0.05))?,
        1e-14,
    );
    Ok(())
}

#[test]
fn adam_and_heavy_ball_follow_their_formulas() -> Outcome {
    let (mut by_adam, mut mean, mut square, mut by_ball, mut velocity) =
        ([1.0, 0.0], [0.0; 2], [0.0; 2], [1.0, 0.0], [0.0; 2]);
    for step in 1..=15 {
        let slopes = [by_adam, by_ball].map(|w| Bowl::exact().times(&w));
        let rate = 0.05 * (1.0 + (std::f64::consts::PI * f64::from(step - 1) / 20.0).cos());
        for i in 0..2 {
            (mean[i], square[i]) = (
                0.9 * mean[i] + 0.1 * slopes[0][i],
                0.999 * square[i] + 0.001 * slopes[0][i].powi(2),
            );
            by_adam[i] -= rate * mean[i]
                / (1.0 - 0.9_f64.powi(step))
                / ((square[i] / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8);
            velocity[i] = 0.6 * velocity[i] - 0.05 * slopes[1][i];
            by_ball[i] += velocity[i];
        }
    }
    assert_close(
        &after(15, Adam::new(Schedule::cosine(0.1, 20)))?,
        &by_adam,
        1e-12,
    );
    assert_close(
        &after(15, Momentum::heavy_ball(0.05, 0.6))?,
        &by_ball,
        1e-12,
    );
    Ok(())
}

#[test]
fn the_stopping_rule_waits_until_steps_stop_changing_f() -> Outcome {
    let (mut sam, mut w, mut generator, mut steps) =
        (Sam::new(0.05).tolerance(1e-6), [1.0, 0.0], generator(0), 0);
    while !sam.has_converged() && steps < 10_000 {
        sam.step(&mut Bowl::sampled(10, &mut generator), &mut w)?;
        steps += 1;
    }
    assert!((20..10_000).contains(&steps) && Bowl::exact().height(&w) < 1e-6);
    Ok(())
}

#[test]
fn settings_out_of_range_are_named() {
    assert_fails(
        after(1, Sam::new(0.1).forgetting(1.5)),
        "lambda is 1.5, but it must be in [0, 1]",
    );
    assert_fails(
        after(
            3,
            Sam::new(0.1).forgetting(Schedule::from_fn(|step| 0.1 - step as f64)),
        ),
        "lambda is -0.9",
    );
    assert_fails(after(1, Sam::new(0.1).gain(0.0)), "rho is 0");
    for rate in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let outcomes = [
            after(1, Sam::new(rate)),
            after(1, GradientDescent::new(rate)),
            after(1, Momentum::nesterov(rate, 0.5)),
            after(1, Adam::new(Schedule::cosine(rate, 9))),
        ];
        outcomes
            .into_iter()
            .for_each(|outcome| assert_fails(outcome, "rate"));
    }
}

/// Whichever call of the problem goes wrong, the step leaves no trace.
#[test]
fn a_failed_step_changes_nothing() -> Outcome {
    struct Faulty {
        calls_left: i32,
        is_loud: bool,
    }
    impl Faulty {
        fn factor(&mut self) -> Result<f64, sam::Error> {
            self.calls_left -= 1;
            match (self.calls_left < 0, self.is_loud) {
                (true, true) => Err(sam::Error::problem("broken")),
                (true, false) => Ok(f64::NAN),
                _ => Ok(1.0),
            }
        }
    }
    impl Objective for Faulty {
        type Scalar = f64;
        fn gradient_into(&mut self, w: &[f64], g: &mut [f64]) -> Result<f64, sam::Error> {
            Ok(self.factor()? * Bowl::exact().gradient_into(w, g)?)
        }
    }
    impl Curvature for Faulty {
        fn curvature_product_into(
            &mut self,
            w: &[f64],
            v: &[f64],
            cv: &mut [f64],
        ) -> Result<(), sam::Error> {
            let factor = self.factor()?;
            Bowl::exact().curvature_product_into(w, &[factor * v[0], v[1]], cv)
        }
    }
    for mut optimizer in every_optimizer(&[(1, 2)]) {
        let (mut w, mut failures) = ([1.0, 0.0], 0);
        for attempt in 0..200 {
            let before = (w, optimizer.state());
            if optimizer
                .step(
                    &mut Faulty {
                        calls_left: attempt % 5,
                        is_loud: attempt % 2 == 0,
                    },
                    &mut w,
                )
                .is_err()
            {
                assert_eq!((w, optimizer.state()), before);
                failures += 1;
            }
        }
        assert!((40..200).contains(&failures));
    }
    Ok(())
}

#[test]
fn a_change_of_length_is_refused() -> Outcome {
    let (mut flat, mut optimizer) = (
        from_gradient(|_: &[f64], _: &mut [f64]| 0.0),
        Adam::new(0.1),
    );
    optimizer.step(&mut flat, &mut [0.0; 2])?;
    assert_fails(
        optimizer.step(&mut flat, &mut [0.0; 3]),
        "`w` has 3 entries but the optimizer's state has 2",
    );
    Ok(())
}

#[test]
fn a_warm_training_step_allocates_nothing() -> Outcome {
    let batches = [10, 10, 7].map(|rows| regions::samples(rows, 0.0, &mut generator(rows as u64)));
    for mut optimizer in every_optimizer(&regions::network(0)?.shapes()) {
        let mut network = regions::network(0)?;
        let mut loss = BatchLoss::new(&network, Loss::cross_entropy().weight_decay(1e-3))?;
        let mut train = || {
            for (inputs, labels) in batches.iter().cycle().take(100) {
                loss.set_batch(inputs, labels).unwrap();
                optimizer.step(&mut loss, network.weights_mut()).unwrap();
            }
        };
        train();
        assert_eq!(allocation_counter::measure(train).count_total, 0);
    }
    Ok(())
}

/// The second weight gets a gradient on the first batch only, as a ReLU unit does that then dies.
fn assert_no_subnormals(mut optimizer: impl Optimizer<Scalar = f32>) -> Outcome {
    let mut f = Function::new_with_data(|w, d| (w[0] - d[0]).powi(2) + d[1] * w[1] * w[1])
        .with_precision::<f32>();
    let mut w = [1.0, 1.0];
    for step in 0..3000 {
        f.set_data(&[crate::samples::noise(step) as f32, f32::from(step == 0)])?;
        optimizer.step(&mut f, &mut w)?;
        for (name, vector) in &optimizer.state().vectors {
            assert!(
                !vector.iter().any(|x| x.is_subnormal()),
                "at step {step} the {name} is {vector:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_dead_weight_leaves_no_subnormal_in_the_state() -> Outcome {
    assert_no_subnormals(Adam::new(0.01))?;
    assert_no_subnormals(AutoSam::default())?;
    assert_no_subnormals(AutoSoap::new(&[(1, 2)]))?;
    assert_no_subnormals(Sam::new(0.01).forgetting(0.9))?;
    assert_no_subnormals(Momentum::heavy_ball(0.01, 0.9))?;
    assert_no_subnormals(Momentum::nesterov(0.01, 0.9))
}

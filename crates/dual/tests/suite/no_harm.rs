//! A plan, a limit or a hint never changes a right answer.

use dual::{Array, Demand, Dual, Function, Planning, Real, Var, forward, root};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Outcome, assert_close, assert_near, scattered};

fn assert_plan_agrees(
    recorded: impl Fn(&[Var]) -> Var + Send + Sync,
    twin: impl Fn(&[Dual]) -> Dual,
    start: &[f64],
) -> Outcome {
    let mut f = Function::new(recorded).with_planning(Planning::Eager);
    for call in 0..3 {
        let x: Vec<f64> = start.iter().map(|x| x + 1e-3 * f64::from(call)).collect();
        assert_near(&f.gradient(&x)?, &forward::gradient(&twin, &x), 1e-9);
    }
    Ok(())
}

#[test]
fn a_loop_that_is_not_rerolled_reads_the_constants_of_one_that_is() -> Outcome {
    fn smoothers<T: Real>(p: &[T]) -> T {
        let series = || scattered(100, 0).into_iter().map(T::constant);
        let misfit: T = series().map(|y| (p[0] - y).powi(2)).sum();
        let level = |rate: T| series().fold(T::zero(), |level, y| level + rate * (y - level));
        (p[1..].iter()).fold(misfit, |loss, &rate| loss + level(rate).powi(2))
    }
    fn long_then_prefix<T: Real>(p: &[T]) -> T {
        let days = |count| (0..count).map(|day: i32| T::constant(f64::from(day % 7)));
        let waves: T = days(400_000).map(|day| (p[0] * day).sin()).sum();
        let running = days(400).scan(T::zero(), |total, day| {
            *total += p[1] * day;
            Some(*total)
        });
        let totals: Vec<T> = running.collect();
        waves + totals[100] * totals[399]
    }
    assert_plan_agrees(smoothers, smoothers, &[0.3; 13])?;
    assert_plan_agrees(long_then_prefix, long_then_prefix, &[0.3, 0.2])
}

#[test]
fn an_empty_array_may_be_made_in_a_plain_loop() -> Outcome {
    fn model<T: Real>(x: &[T], extra: impl Fn() -> T) -> T {
        let term = |sample: f64| (x[0] * T::constant(sample) + x[1] + extra()).tanh();
        scattered(100, 0).into_iter().map(term).sum()
    }
    assert_plan_agrees(
        |x| model(x, || Array::row(&x[2..]).dot(Array::row::<f64>(&[]))),
        |x| model(x, || Dual::constant(0.0)),
        &[0.3, 0.4],
    )
}

#[test]
fn a_sum_that_cancels_keeps_its_digits_in_a_plan() -> Outcome {
    for (size, terms) in [(1e15, 2000), (1e12, 30_000), (3e14, 700)] {
        let weight = |index: i32| if index % 2 == 0 { size + 1.0 } else { -size };
        let mut f = Function::new(|x| (0..terms).map(|index| x[0] * weight(index)).sum());
        let total = f64::from(terms / 2);
        for _ in 0..100 {
            assert_close(
                &[f.value(&[1.0])?, f.gradient(&[1.0])?[0]],
                &[total; 2],
                1e-12,
            );
            assert_close(&f.gradient(&[2.0])?, &[total], 1e-12);
        }
        assert!(f.report().to_string().contains("tier: planned"));
    }
    Ok(())
}

#[test]
fn vectors_keep_the_sign_of_zero() -> Outcome {
    let odd: [fn(Array) -> Array; 6] = [
        Array::ln_1p,
        Array::exp_m1,
        Array::sin,
        Array::tanh,
        Array::sqrt,
        Array::atan,
    ];
    for function in odd {
        let mut f = Function::new(|x| function(Array::row(x)).signum().sum());
        for zero in [-0.0, 0.0_f64].repeat(40) {
            assert_eq!(f.value(&[zero; 1200])?, 1200.0 * zero.signum());
        }
    }
    Ok(())
}

#[test]
fn no_rows_still_have_their_width() -> Outcome {
    let mapped = || Array::new::<f64>(0, 2, &[]).map_rows(|row| vec![row[0].exp(), row[1]]);
    let mut f = Function::new(|w| w[0] + mapped().matmul(Array::column(w)).sum());
    assert_eq!(f.gradient(&[1.0, 2.0])?, [1.0, 0.0]);
    Ok(())
}

#[test]
fn nested_roots_are_charged_only_what_they_take() -> Outcome {
    fn nested(depth: usize, p: Var) -> Var {
        if depth == 0 {
            return p;
        }
        let residual = |u: &[Var]| vec![2.0 * u[0] - nested(depth - 1, p + 0.1 * u[0])];
        root(residual, &[Var::constant(0.0)])[0]
    }
    // Each level is linear: u = s (p + u / 10) / 2, where s is the slope of the level within.
    let slope = (0..6).fold(1.0, |within, _| within / (2.0 - 0.1 * within));
    assert_close(
        &Function::new(|x| nested(6, x[0])).gradient(&[1.0])?,
        &[slope],
        1e-10,
    );
    Ok(())
}

#[test]
fn one_odd_row_does_not_need_the_whole_recording() -> Outcome {
    const ROWS: usize = 400_000;
    let times = || (0..ROWS).map(|row| row as f64 / ROWS as f64);
    // At a time of 0 the quotient is infinite, and the term is still a constant.
    let term = |b: Var, time: f64| b / (1.0 + b / time) * 3.0 * b - 0.5;
    let slope = |time: f64| 3.0 * time * (1.0 + 2.0 * time) / (1.0 + time).powi(2);
    let f = Function::new(|b| times().map(|time| term(b[0], time)).sum());
    let mut f = f.with_recording_limit(64 << 20);
    assert_close(&f.gradient(&[1.0])?, &[times().map(slope).sum()], 1e-10);
    assert_eq!((f.recordings(), f.report().masked_derivatives()), (1, 1));
    Ok(())
}

#[test]
fn any_calls_are_right_whatever_was_expected() -> Outcome {
    fn waves<T: Real>(x: &[T]) -> T {
        let wave = |time: f64| (x[0] * T::constant(time) + x[1]).sin() * x[2];
        scattered(3000, 0).into_iter().map(wave).sum()
    }
    let points = [[0.7, -0.4, 0.9], [0.6, -0.3, 1.1]];
    let truths = points.map(|x| {
        (
            waves(&x),
            forward::gradient(waves, &x),
            forward::hessian(waves, &x),
        )
    });
    for seed in 0..8 {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut below = |end: usize| generator.random_range(0..end);
        let (mut f, mut at) = (Function::new(waves), 0);
        for _ in 0..200 {
            let (x, (value, gradient, hessian)) = (&points[at], &truths[at]);
            match below(6) {
                0 => assert_close(&[f.value(x)?], &[*value], 1e-11),
                1 | 2 => assert_close(&f.gradient(x)?, gradient, 1e-11),
                3 => assert_close(
                    &f.hessian_product(x, &[1.0, 0.0, 0.0])?,
                    &hessian[..3],
                    1e-11,
                ),
                4 => f.expect([Demand::OneCall, Demand::FirstOrder, Demand::SecondOrder][below(3)]),
                _ => at = 1 - at,
            }
        }
    }
    Ok(())
}

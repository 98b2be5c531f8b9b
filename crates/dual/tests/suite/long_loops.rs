//! Plain loops so long that they are rolled as they are traced, and loops that run with their reverse.

use allocation_counter::measure;
use dual::{Array, Dual, Error, Function, Planning, Real, Var, VectorFunction};

use crate::{Outcome, assert_close, assert_near, dot, scattered};

/// Less than a recording of two million operations takes.
const LIMIT: usize = 64 << 20;
const POINTS: [[f64; 3]; 2] = [[0.7, -0.4, 0.9], [0.6, -0.3, 1.1]];
const V: [f64; 3] = [1.0, 0.5, -2.0];

fn sample(row: usize) -> f64 {
    (row * 7919 % 1009) as f64 / 1009.0 - 0.5
}

/// The value, and the first and second derivatives along `V`.
fn jet(forward: impl Fn(&[Dual<Dual>]) -> Dual<Dual>, x: &[f64]) -> [f64; 3] {
    let moving = |(&x, v): (&f64, f64)| Dual::new(Dual::new(x, v), Dual::new(v, 0.0));
    let jet = forward(&x.iter().zip(V).map(moving).collect::<Vec<_>>());
    [
        jet.value().value(),
        jet.value().tangent(),
        jet.tangent().tangent(),
    ]
}

fn assert_agrees(f: &mut Function, forward: impl Fn(&[Dual<Dual>]) -> Dual<Dual>) -> Outcome {
    for x in POINTS {
        let found = [
            dot(&V, &f.gradient(&x)?),
            f.value(&x)?,
            dot(&V, &f.hessian_product(&x, &V)?),
        ];
        let [value, slope, curvature] = jet(&forward, &x);
        assert_near(&found, &[slope, value, curvature], 1e-9);
    }
    Ok(())
}

fn residual<T: Real>(x: &[T], row: usize) -> T {
    let t = T::constant(sample(row));
    let wave = (1..6).fold(t, |u, _| (u * x[0] + x[1]).mul_add(T::constant(0.5), t));
    wave.tanh() * x[2] - sample(row + 1)
}

fn rows<T: Real>(x: &[T]) -> T {
    // The term comes first, where a long sum is recorded with its total first.
    (0..110_000).fold(T::zero(), |total, row| residual(x, row).powi(2) + total)
}

/// A lower limit has long loops rerolled sooner. This one still holds the whole recording.
fn eager_to_reroll<'a>(closure: impl Fn(&[Var]) -> Var + Send + Sync + 'a) -> Function<'a> {
    Function::new(closure).with_recording_limit(1 << 29)
}

/// Under [`LIMIT`], so it must not be recorded whole, nor more than once.
fn assert_rolls(
    recorded: impl Fn(&[Var]) -> Var + Send + Sync,
    forward: impl Fn(&[Dual<Dual>]) -> Dual<Dual>,
) -> Outcome {
    let mut whole = Function::new(&recorded).with_planning(Planning::Never);
    whole = whole.with_recording_limit(LIMIT);
    let refusal = whole.gradient(&POINTS[0]);
    assert!(matches!(refusal, Err(Error::RecordingLimit { .. })));

    let (mut f, mut outcome) = (Function::new(&recorded).with_recording_limit(LIMIT), Ok(()));
    let used = measure(|| outcome = assert_agrees(&mut f, forward));
    assert!(used.bytes_max <= LIMIT as u64, "{}", used.bytes_max);
    outcome.map(|()| assert_eq!(f.recordings(), 1))
}

#[test]
fn rows_that_are_mostly_constants_roll_too() -> Outcome {
    fn weighted<T: Real>(x: &[T]) -> T {
        let term = |row: usize| (x[0] * sample(row) + x[1] * sample(row + 5)).sin();
        (0..500_000).map(term).sum()
    }
    assert_rolls(weighted, weighted)
}

#[test]
fn rows_take_the_memory_of_their_data() -> Outcome {
    assert_rolls(rows, rows)
}

#[test]
fn a_sequence_ends_by_its_own_test_and_its_past_is_read() -> Outcome {
    fn swing<T: Real>(x: &[T]) -> T {
        let (mut angle, mut speed, mut time) = (x[2], T::zero(), x[0] * 0.0);
        let mut seen = Vec::new();
        for step in 0.. {
            for _ in 0..8 {
                speed -= T::constant(1e-5) * (x[0] * angle.sin() - x[1] * speed);
                angle += T::constant(1e-5) * speed;
            }
            seen.extend((step % 9973 == 5).then_some(angle));
            time += T::one();
            if time > T::constant(40_000.5) {
                break;
            }
        }
        seen.into_iter().sum::<T>() * speed
    }
    assert_rolls(swing, swing)
}

#[test]
fn wide_state_is_rolled_when_memory_is_short() -> Outcome {
    fn ring<T: Real>(x: &[T]) -> T {
        let mut u: Vec<T> = (0..14).map(|i| x[2] * sample(i)).collect();
        for _ in 0..12_000 {
            let pull = |i: usize| (0..6).fold(u[(i + 1) % 14], |p, _| p * x[0] + x[1]);
            u = (0..14)
                .map(|i| u[i] + T::constant(1e-4) * pull(i))
                .collect();
        }
        u.iter().map(|&u| u * u).sum()
    }
    assert_rolls(ring, ring)
}

#[test]
fn loops_read_each_other_and_their_columns_change_late() -> Outcome {
    fn stages<T: Real>(x: &[T]) -> T {
        let first: Vec<T> = (0..60_000).map(|row| residual(x, row)).collect();
        let mean = first.iter().map(|&r| r * T::constant(1e-4)).sum::<T>();
        let term = |row: usize| {
            // Uniform, constant and a twin for a long time, and then not.
            let scale = if row < 50_000 { x[0] } else { x[1] };
            let shift = if row == 55_000 {
                mean
            } else {
                T::constant(sample(row))
            };
            let other = first[if row < 45_000 { row } else { 7 }];
            let own = (first[row] - mean) * scale + shift;
            (0..6).fold(own, |u, _| (u * 0.5 + other).sin())
        };
        (0..60_000).map(term).sum()
    }
    assert_rolls(stages, stages)
}

#[test]
fn residuals_go_on_into_arrays() -> Outcome {
    let residuals = |x: &[Var]| (0..110_000).map(|row| residual(x, row)).collect();
    let mut f = Function::least_squares(residuals).with_recording_limit(LIMIT);
    let mut whole = Function::least_squares(residuals).with_planning(Planning::Never);
    let mut each = VectorFunction::new(residuals).with_recording_limit(LIMIT);
    for x in POINTS {
        assert_close(&f.gradient(&x)?, &whole.gradient(&x)?, 1e-10);
        let product = whole.gauss_newton_product(&x, &V)?;
        assert_close(&f.gauss_newton_product(&x, &V)?, &product, 1e-10);
        let expected: Vec<f64> = (0..110_000).map(|row| residual(&x, row)).collect();
        assert_close(&each.value(&x)?, &expected, 1e-12);
    }
    Ok(())
}

#[test]
fn a_branch_that_changes_late_is_noticed() -> Outcome {
    fn hinge<T: Real>(x: &[T]) -> T {
        let term = |row: usize| match x[0] * T::constant(row as f64) < T::constant(100_000.25) {
            true => (x[1] * sample(row) + x[2]).exp(),
            false => x[2] * x[2],
        };
        (0..150_000).map(term).sum()
    }
    let mut f = Function::new(hinge);
    assert_agrees(&mut f, hinge)?;
    assert_eq!(f.recordings(), 2);
    Ok(())
}

fn short<T: Real>(x: &[T]) -> T {
    (0..20_000).map(|row| residual(x, row)).sum()
}

#[test]
fn what_needs_every_operation_records_again() -> Outcome {
    let (x, slopes) = (
        POINTS[0],
        Function::new(short).with_planning(Planning::Never),
    );
    let expected = slopes.clone().gradient(&x)?;

    let mut masked = eager_to_reroll(|x| short(x) + 0.0 * (x[0] - x[0].detach()).sqrt());
    assert_close(&masked.gradient(&x)?, &expected, 1e-10);

    let shortcut = |u: Var| {
        if u == 0.0 {
            Var::constant(0.0)
        } else {
            u.sin()
        }
    };
    let mut special = eager_to_reroll(|p| short(p) + 1e4 * shortcut(p[1] - x[1]));
    let limit = [expected[0], expected[1] + 1e4, expected[2]];
    assert_close(&special.gradient(&x)?, &limit, 1e-5);

    let mut captured = eager_to_reroll(|x| {
        let total = short(x);
        dual::iterate(3, &[Var::constant(0.0)], |s| vec![s[0] + total / 3.0])[0]
    });
    assert_close(&captured.gradient(&x)?, &expected, 1e-10);

    let mut sparse = eager_to_reroll(short);
    sparse.gradient(&x)?;
    let hessian = slopes.clone().hessian(&x)?;
    // The function is linear in its last input.
    assert_close(sparse.sparse_hessian(&x)?.values(), &hessian[..8], 1e-10);
    assert_eq!([masked, captured, sparse].map(|f| f.recordings()), [2; 3]);
    Ok(())
}

#[test]
fn past_the_limit_a_singular_point_is_no_error() -> Outcome {
    let f = Function::new(|x| rows(x) + (x[0] * x[0] - 0.25).sqrt());
    let mut f = f.with_recording_limit(LIMIT);
    assert!(f.gradient(&[0.1, 0.0, 1.0])?[0].is_nan());
    let slopes = f.gradient(&[0.5, 0.0, 1.0])?;
    assert!(slopes[0] == f64::INFINITY && slopes[1..].iter().all(|it| it.is_finite()));
    assert!(f.gradient(&POINTS[0])?.iter().all(|it| it.is_finite()));
    Ok(())
}

#[test]
fn a_loop_with_no_end_meets_the_limit() {
    let f = Function::new(|x| {
        let mut u = x[0];
        while u > 0.0 {
            u += 1.0;
        }
        u
    });
    let refusal = f.with_recording_limit(LIMIT).value(&[1.0]);
    assert!(matches!(refusal, Err(Error::RecordingLimit { .. })));
}

#[test]
fn a_fused_gradient_leaves_nothing_stale() -> Outcome {
    fn huber<T: Real>(x: &[T], row: &[T]) -> T {
        let size = (x[0] * row[0] + x[1] * row[1] + x[2]).abs();
        if size < T::one() {
            size * size
        } else {
            size + size - T::one()
        }
    }
    fn plain<T: Real>(x: &[T], samples: &[f64]) -> T {
        let losses = samples
            .chunks(2)
            .map(|row| huber(x, &[T::constant(row[0]), T::constant(row[1])]));
        losses.sum::<T>() / 3000.0 + x[0] * x[1]
    }
    let samples = scattered(6000, 0);
    let explicit = |x: &[Var]| {
        let rows = Array::new(3000, 2, &samples);
        rows.map_rows(|row| vec![huber(x, row)]).mean() + x[0] * x[1]
    };
    fn smooth<T: Real>(x: &[T]) -> T {
        (0..2000).map(|row| residual(x, row)).sum::<T>() * 0.5 + x[2].exp()
    }
    fn bent<T: Real>(x: &[T]) -> T {
        smooth(x).sin() * x[0]
    }
    type Forward<'a> = &'a dyn Fn(&[Dual<Dual>]) -> Dual<Dual>;
    let cases: [(Function, Forward); 3] = [
        (Function::new(explicit), &|x| plain(x, &samples)),
        (Function::new(smooth), &smooth),
        (Function::new(bent), &bent),
    ];
    for (f, forward) in cases {
        let mut f = f.with_planning(Planning::Eager);
        for (turn, x) in POINTS.iter().cycle().take(14).enumerate() {
            if turn == 5 {
                assert_agrees(&mut f, forward)?;
            }
            let found = [
                dot(&V, &f.gradient(x)?),
                f.value(x)?,
                dot(&V, &f.gradient(x)?),
            ];
            let [value, slope, _] = jet(forward, x);
            assert_near(&found, &[slope, value, slope], 1e-10);
        }
        assert_agrees(&mut f, forward)?;
    }
    Ok(())
}

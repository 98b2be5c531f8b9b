//! Loops that are traced once, against the same loops written out.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use dual::{Array, Error, Function, ScalarPrimitive, Var, iterate, select};
use num_traits::ToPrimitive;

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close, assert_near, scattered};

const ONE: Var = Var::constant(1.0);

fn constants(values: &[f64]) -> Vec<Var> {
    values.iter().map(|&value| value.into()).collect()
}

fn pendulum(state: &[Var], x: &[Var], push: Var) -> Vec<Var> {
    let speed = state[1] + 1e-3 * (push - x[0] * state[0].sin() - x[1] * state[1]);
    vec![state[0] + 1e-3 * speed, speed]
}

#[test]
#[ignore = "slow"]
fn a_loop_too_long_to_keep_its_states_has_every_derivative() {
    // So wide that a few trips pass the budget, and with rows that fill no whole block.
    const WIDTH: usize = 6000;
    let table = scattered(WIDTH, 0);
    let step = |state: &[Var], row: &[Var], x: &[Var]| {
        let gain = if row[0] > 0.0 {
            row[0] * x[1]
        } else {
            row[0].sin()
        };
        let next = Array::row(state) * x[0].cos() + (Array::row(state) * gain).sin() * 0.05;
        next.to_vec()
    };
    let start = |x: &[Var]| (Array::row(&table) * x[1]).to_vec();
    let rows = |x: &[Var]| -> Vec<Var> { scattered(95, 1).iter().map(|it| it * x[2]).collect() };
    let ends = |state: Vec<Var>| vec![Array::row(&state).powi(2).mean(), state[7]];
    assert_twins(
        &|x| ends(Array::column(&rows(x)).fold_rows(&start(x), |state, row| step(state, row, x))),
        &|x| {
            ends(
                rows(x)
                    .iter()
                    .fold(start(x), |state, &row| step(&state, &[row], x)),
            )
        },
        &[&[0.1, 0.7, -0.9]],
        1e-11,
    );
}

#[test]
fn a_long_filter_over_a_table_keeps_few_states() -> Outcome {
    let pushes = scattered(300_007, 0);
    let step = |state: &[Var], push: Var, x: &[Var]| match push > 0.5 {
        true => pendulum(state, x, push * x[1]),
        false => pendulum(state, x, push),
    };
    let start = [ONE, 0.0.into()];
    let rolled =
        Function::new(|x| Array::column(&pushes).fold_rows(&start, |s, row| step(s, row[0], x))[0]);
    let mut rolled = rolled.with_recording_limit(12 << 20);
    let mut plain = Function::new(|x| {
        pushes
            .iter()
            .fold(start.to_vec(), |s, &it| step(&s, it.into(), x))[0]
    });
    let (x, v) = ([1.1, 0.01], [0.3, -0.4]);
    assert_close(&rolled.gradient(&x)?, &plain.gradient(&x)?, 1e-9);
    let mut rolled = rolled.with_recording_limit(20 << 20);
    assert_close(
        &rolled.hessian_product(&x, &v)?,
        &plain.hessian_product(&x, &v)?,
        1e-9,
    );
    Ok(())
}

#[test]
fn a_scan_gives_every_state() {
    let times = scattered(40, 0);
    assert_twins(
        &|x| {
            Array::column(&times)
                .scan_rows(&x[2..], |s, row| pendulum(s, x, row[0]))
                .to_vec()
        },
        &|x| {
            let mut states = vec![x[2..].to_vec()];
            (times.iter())
                .for_each(|&it| states.push(pendulum(&states[states.len() - 1], x, it.into())));
            states[1..].concat()
        },
        &[&[1.0, 0.2, 0.5, -0.3], &[2.0, 0.1, 0.0, 0.4]],
        1e-13,
    );
}

#[test]
fn rows_change_sides_with_no_new_recording() -> Outcome {
    let (samples, calls) = (scattered(5000, 0), AtomicUsize::new(0));
    let hinge = |miss: Var| if miss > 0.0 { miss * miss } else { -miss };
    let mut f = Function::new(|w| {
        let loss = |row: &[Var]| {
            calls.fetch_add(1, Ordering::Relaxed);
            vec![hinge(row[0] - w[0])]
        };
        Array::column(&samples).map_rows(loss).sum()
    });
    for w in [0.0, 0.3, -0.7, 5.0, -5.0] {
        let slope = |&it: &f64| if it > w { 2.0 * (w - it) } else { 1.0 };
        assert_close(
            &f.gradient(&[w])?,
            &[samples.iter().map(slope).sum()],
            1e-12,
        );
    }
    // The recording and its check each trace two paths, and the first of them three times more.
    assert_eq!((f.recordings(), calls.load(Ordering::Relaxed)), (1, 10));
    Ok(())
}

#[test]
fn an_arm_that_no_row_takes_never_runs() -> Outcome {
    let mut f = Function::new(|w| {
        let checked = |row: &[Var]| match row[0] * w[0] > 0.0 {
            true => vec![(row[0] * w[0]).ln()],
            false => dual::fail("not positive"),
        };
        Array::column(&[1.0, 2.0]).map_rows(checked).sum()
    });
    assert_eq!(f.gradient(&[4.0])?, [0.5]);
    assert!(matches!(f.gradient(&[-4.0]), Err(Error::Closure(_))));
    assert_eq!(f.gradient(&[2.0])?, [1.0]);
    Ok(())
}

#[test]
fn rows_may_be_data_and_may_index_and_loop() -> Outcome {
    let loss = |w: &[Var], row: &[Var]| {
        let mut size = w[row[0].to_usize().unwrap()] * row[1];
        while size.abs() > 0.1 {
            size = 0.5 * size.sin();
        }
        size
    };
    let mut rolled = Function::new_with_data(|w, data| {
        Array::new(data.len() / 2, 2, data)
            .map_rows(|row| vec![loss(w, row)])
            .sum()
    });
    let mut plain = Function::new_with_data(|w, data| data.chunks(2).map(|row| loss(w, row)).sum());
    for seed in 0..3 {
        let rows = (0..).zip(scattered(600, seed));
        let data: Vec<f64> = rows
            .flat_map(|(i, it)| [f64::from(i * (seed + 1) % 41), it])
            .collect();
        let w = scattered(41, seed + 5);
        rolled.set_data(&data)?;
        plain.set_data(&data)?;
        assert_close(&rolled.gradient(&w)?, &plain.gradient(&w)?, 1e-13);
        assert_close(
            &rolled.hessian_product(&w, &w)?,
            &plain.hessian_product(&w, &w)?,
            1e-13,
        );
    }
    Ok(())
}

#[test]
fn a_body_captures_arrays_and_calls_primitives() {
    let (table, cube) = (
        scattered(5000, 0),
        ScalarPrimitive::new("cube", |x| x.powi(3), |x| 3.0 * x * x),
    );
    let cube = cube.with_second_order(|x| 6.0 * x);
    let step = |state: &[Var], weights: Array, table: Array| {
        let next =
            (weights.transpose().matmul(Array::column(state)) + table.slice(3..5, ..)).tanh();
        vec![
            cube.apply(next.get(0, 0)) + weights.get(1, 0),
            next.get(1, 0) * table.mean(),
        ]
    };
    let parts = |x: &[Var]| (Array::new(2, 2, x).sin(), Array::column(&table));
    assert_twins(
        &|x| {
            let (weights, table) = parts(x);
            [
                iterate(4, &x[..2], |state| step(state, weights, table)),
                vec![table.sum()],
            ]
            .concat()
        },
        &|x| {
            let (weights, table) = parts(x);
            [
                (0..4).fold(x[..2].to_vec(), |state, _| step(&state, weights, table)),
                vec![table.sum()],
            ]
            .concat()
        },
        &[&[0.3, -0.2, 0.9, 0.5], &[0.1, 0.2, -0.4, 0.6]],
        1e-13,
    );
}

#[test]
fn structural_zeros_absorb_infinities_in_a_body() {
    let doses = [0.0, 0.5, -2.0, 900.0];
    let term = |x: &[Var], dose: Var| {
        let response = x[0] / (1.0 + (x[1] / dose.abs()).powf(x[0]));
        response
            + select(dose.above(0.0), (dose * x[1]).sqrt(), x[0]).ln_1p()
            + x[0] / (1.0 + (dose * x[1]).exp())
    };
    let point: &[&[f64]] = &[&[1.5, 2.0]];
    let plain = |x: &[Var]| vec![doses.iter().map(|&dose| term(x, dose.into())).sum()];
    let rows = || Array::column(&doses);
    assert_twins(
        &|x| vec![rows().map_rows(|row| vec![term(x, row[0])]).sum()],
        &plain,
        point,
        1e-13,
    );
    let fold = |x: &[Var]| rows().fold_rows(&[0.0], |sum, row| vec![sum[0] + term(x, row[0])]);
    assert_twins(&fold, &plain, point, 1e-13);

    let mut f = Function::new(|x| iterate(1, x, |s| vec![s[0].sqrt() * s[0].sqrt()])[0]);
    assert!(f.gradient(&[0.0]).unwrap()[0].is_nan());
    let cause = f.explain_non_finite(&[0.0]).unwrap().unwrap();
    assert_eq!((cause.order, &*cause.operation), (1, "sqrt"));
}

#[test]
fn a_shortcut_in_a_body_gets_its_limit_and_a_kink_its_branch() -> Outcome {
    let ratio = |z: Var| if z == 0.0 { ONE } else { z.exp_m1() / z };
    let mut f = Function::new(|x| {
        let inner = |row: &[Var]| iterate(1, &[row[0] * x[0]], |z| vec![ratio(z[0])]);
        Array::column(&[1.0, 0.0, 3.0]).map_rows(inner).sum()
    });
    assert_close(&f.gradient(&[0.0])?, &[2.0], 1e-6);
    assert_close(&f.hessian(&[0.0])?, &[10.0 / 3.0], 1e-4);

    let mut f = Function::new(|x| iterate(2, &[ONE], |_| vec![ratio(x[0])])[0]);
    assert_close(&f.gradient(&[0.0])?, &[0.5], 1e-6);

    let mut f = Function::new(|x| {
        let hinge = |z: Var| if z > 0.0 { z * z } else { -z };
        Array::column(&[1.0, -2.5])
            .map_rows(|row| vec![hinge(row[0] * x[0])])
            .sum()
    });
    f.value(&[1.0])?;
    assert_eq!((f.gradient(&[0.0])?, f.limits_taken()), (vec![1.5], 0));
    Ok(())
}

#[test]
fn many_rows_add_up_accurately_in_single_precision() -> Outcome {
    let rows = vec![0.1; 300_000];
    let f = Function::new(|w| {
        Array::column(&rows)
            .map_rows(|row| vec![row[0] * w[0]])
            .sum()
    });
    let slope = f.with_precision::<f32>().gradient(&[1.0])?[0];
    assert_close(&[slope.into()], &[30_000.0], 1e-6);
    Ok(())
}

#[test]
fn threads_change_no_bit_of_many_rows() {
    const WEIGHTS: usize = 16;
    // A zero ties at the branch, which sends its tile through the trips one by one.
    let point = |seed| {
        let mut x = scattered(WEIGHTS + 200_001, seed);
        (x[WEIGHTS..].iter_mut().step_by(49_999)).for_each(|it| *it = 0.0);
        x
    };
    let answers = [1, 2, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut f = Function::new(|x| {
                let (w, samples) = x.split_at(WEIGHTS);
                let term = |row: &[Var]| {
                    let series = w.iter().rev().fold(ONE, |sum, w| sum * row[0] + w);
                    vec![if row[0] > 0.0 { series } else { row[0] * w[0] }]
                };
                Array::column(samples).map_rows(term).sum()
            });
            f.value(&point(2)).unwrap();
            let gradient = f.gradient(&point(1)).unwrap();
            assert_eq!(f.recordings(), 1);
            (gradient, f.hessian_product(&point(3), &point(4)).unwrap())
        })
    });
    assert!(answers[1] == answers[0] && answers[2] == answers[0]);

    let x = point(1);
    let (w, mut slopes) = (&x[..WEIGHTS], vec![0.0; x.len()]);
    for (index, &sample) in x.iter().enumerate().skip(WEIGHTS) {
        if sample <= 0.0 {
            (slopes[0], slopes[index]) = (slopes[0] + sample, w[0]);
            continue;
        }
        for (power, w) in (0..).zip(w.iter().chain(&[1.0])) {
            slopes[index] += f64::from(power) * w * sample.powi(power - 1);
        }
        (slopes.iter_mut().zip(0..WEIGHTS as i32))
            .for_each(|(it, power)| *it += sample.powi(power));
    }
    assert_near(&answers[0].0, &slopes, 1e-11);
}

#[test]
fn empty_loops_are_no_special_case() -> Outcome {
    let mut f = Function::new(|x| {
        let none = Array::new::<f64>(0, 2, &[]);
        assert_eq!(none.map_rows(|row| row.to_vec()).rows(), 0);
        assert_eq!(none.scan_rows(x, |s, _| s.to_vec()).columns(), 1);
        assert_eq!(Array::column(x).map_rows(|_| Vec::new()).rows(), 1);
        assert!(iterate(5, &[0.0; 0], |_| Vec::new()).is_empty());
        let blank = Array::new::<f64>(3, 0, &[]).map_rows(|_| vec![x[0]]);
        none.fold_rows(x, |_, _| unreachable!())[0] + blank.sum()
    });
    assert_eq!(f.gradient(&[2.0])?, [4.0]);
    assert_eq!(
        iterate(3, &constants(&[1.0]), |s| vec![s[0] * 2.0]),
        constants(&[8.0])
    );
    Ok(())
}

#[test]
fn lengths_that_change_are_named() {
    let grows = |s: &[Var]| {
        if s[0] > 3.0 {
            vec![s[0]; 3]
        } else {
            vec![s[0] + 1.0, s[1]]
        }
    };
    assert_eq!(
        complaint(|x| iterate(9, x, grows)[0]),
        "step 3 of a loop took a state of 2 numbers and gave one of 3"
    );
    let ragged = |row: &[Var]| vec![row[0]; if row[0] > 1.5 { 2 } else { 1 }];
    assert_eq!(
        complaint(|x| Array::column(x).map_rows(ragged).sum()),
        "row 0 of a loop gave 1 numbers, but row 1 gave 2"
    );
}

#[test]
fn a_variable_cannot_leave_its_body() {
    let leak = |x: &[Var]| {
        let kept = Mutex::new(ONE);
        let keep = |s: &[Var]| {
            *kept.lock().unwrap() = s[0] * s[1];
            s.to_vec()
        };
        iterate(3, x, keep)[0] + kept.into_inner().unwrap()
    };
    assert_eq!(complaint(leak), Error::ForeignVariable.to_string());
}

#[test]
fn a_path_for_every_row_meets_the_limit() {
    let rows = scattered(100_000, 0);
    let pinned = |row: &[Var], w: Var| vec![w * row[0].to_f64().unwrap()];
    let f = Function::new(|w| Array::column(&rows).map_rows(|row| pinned(row, w[0])).sum());
    let outcome = f.with_recording_limit(4 << 20).value(&[1.0]);
    assert!(matches!(outcome, Err(Error::RecordingLimit { .. })));
}

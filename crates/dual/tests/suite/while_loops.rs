//! Loops until a condition, against the plain `while` that each stands for.

use std::sync::atomic::{AtomicUsize, Ordering};

use dual::{
    Array, Data, Error, Function, Planning, Var, gradient_of, hessian_of, iterate_while, root,
    select,
};

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close};

type Step<'a> = &'a dyn Fn(&[Var]) -> Vec<Var>;

/// Steps until the first entry passes a limit, in either spelling.
fn until(is_plain: bool, limit: Var, start: &[Var], step: Step) -> Vec<Var> {
    if !is_plain {
        return iterate_while(1000, start, |s| s[0].below(limit), step);
    }
    let mut state = start.to_vec();
    while state[0] < limit {
        state = step(&state);
    }
    state
}

fn walk(is_plain: bool, x: &[Var]) -> Vec<Var> {
    until(is_plain, x[2], &[x[0], x[1], 0.5.into()], &|s| {
        let pull = if s[1] > 0.2 {
            -0.3 * s[1] * x[0]
        } else {
            0.4 * x[1].cos()
        };
        vec![
            s[0] + 0.3 + 0.1 * (s[1] * x[1]).sin(),
            s[1] + pull,
            (s[2] * s[1]).cos(),
        ]
    })
}

/// From no trip to a dozen.
const POINTS: [&[f64]; 4] = [
    &[0.7, 0.4, 0.1],
    &[0.3, -0.6, 1.3],
    &[0.6, 0.9, 4.1],
    &[0.2, 0.3, 0.35],
];

#[test]
fn every_mode_agrees_with_the_plain_loop() {
    assert_twins(&|x| walk(false, x), &|x| walk(true, x), &POINTS, 1e-12);
}

#[test]
fn inner_derivatives_take_it_to_fourth_order() {
    let nested = |is_plain: bool, x: &[Var]| {
        let scalar = |u: &[Var]| {
            walk(is_plain, &[u[0], u[1] * x[0], x[2]])
                .into_iter()
                .product()
        };
        [
            gradient_of(scalar, &x[..2]),
            hessian_of(scalar, &x[..2]).to_vec(),
        ]
        .concat()
    };
    assert_twins(&|x| nested(false, x), &|x| nested(true, x), &POINTS, 1e-11);
}

#[test]
fn it_nests_in_rows_in_roots_and_in_itself() {
    let nests = |is_plain: bool, x: &[Var]| {
        let rows =
            Array::column(&[0.4, 1.7, 0.9]).map_rows(|row| walk(is_plain, &[x[0], x[1], row[0]]));
        let twice = until(is_plain, x[2], &x[..2], &|s| {
            let inner = walk(is_plain, &[s[0], s[1], s[0] + 0.75]);
            vec![inner[0], 0.5 * inner[2]]
        });
        let found = root(
            |u| vec![4.0 * u[0] - walk(is_plain, &[x[0], x[1], x[2]])[2] * u[0].cos()],
            &[0.0],
        );
        [rows.to_vec(), twice, found].concat()
    };
    assert_twins(&|x| nests(false, x), &|x| nests(true, x), &POINTS, 1e-11);
}

#[test]
fn one_recording_serves_every_count() -> Outcome {
    let (traces, limit) = (AtomicUsize::new(0), Data::new(&[0.0]));
    let mut f = Function::new(|x| {
        let limit = limit.get()[0];
        iterate_while(
            usize::MAX,
            &[0.0, 0.0],
            |s| s[0].below(limit),
            |s| {
                traces.fetch_add(1, Ordering::Relaxed);
                vec![s[0] + 1.0, s[1] + (x[0] * s[0]).sin()]
            },
        )[1]
    });
    // The longest passes several checkpoints.
    for count in [0, 3, 1, 500, 400_000, 2] {
        limit.set(&[f64::from(count) - 0.5]);
        let sum = |term: fn(f64) -> f64| (0..count).map(|it| term(it.into())).sum::<f64>();
        assert_close(&f.gradient(&[0.5])?, &[sum(|k| k * (0.5 * k).cos())], 1e-9);
        assert_close(
            &f.hessian(&[0.5])?,
            &[sum(|k| -k * k * (0.5 * k).sin())],
            1e-9,
        );
    }
    assert_eq!(f.recordings(), 1);
    assert!(traces.load(Ordering::Relaxed) < 100);
    Ok(())
}

#[test]
fn memory_follows_the_trips_and_not_the_max_trips() {
    let mut f = Function::new(|x| {
        iterate_while(
            1 << 30,
            x,
            |s| s[0].below(9.0),
            |s| s.iter().map(|it| it * 2.0).collect(),
        )[1]
    });
    let used = allocation_counter::measure(|| assert_eq!(f.gradient(&[1.0; 50]).unwrap()[1], 16.0));
    assert!(used.bytes_max < 1 << 20, "{used:?}");
}

#[test]
fn passing_the_max_trips_is_an_error() -> Outcome {
    for planning in [Planning::Never, Planning::Eager] {
        let doubling =
            |x: &[Var]| iterate_while(4, &x[..1], |s| s[0].below(16.0), |s| vec![2.0 * s[0]])[0];
        let mut f = Function::new(doubling).with_planning(planning);
        assert_eq!(f.gradient(&[1.5])?, [16.0]);
        let error = f.gradient(&[0.75]).unwrap_err();
        assert!(
            matches!(error, Error::EndlessLoop { trips: 4, .. })
                && error.to_string().contains(file!())
        );
        assert_eq!(f.gradient(&[5.0])?, [4.0]);
    }
    assert_eq!(
        complaint(|x| iterate_while(9, x, |s| s[0].below(5.0), |s| vec![s[0]])[0]),
        "a step of a loop took a state of 2 numbers and gave one of 1"
    );
    Ok(())
}

#[test]
fn a_plain_comparison_and_plain_numbers_work_too() -> Outcome {
    let mut f =
        Function::new(|x| iterate_while(50, &[1.0], |s| s[0] < 100.0, |s| vec![s[0] * x[0]])[0]);
    assert_eq!(
        [
            f.gradient(&[3.0])?,
            f.gradient(&[5.0])?,
            f.gradient(&[200.0])?
        ],
        [[405.0], [75.0], [1.0]]
    );
    assert_eq!(
        iterate_while(50, &[1.0], |s| s[0].below(100.0), |s| vec![s[0] * 3.0])[0],
        243.0
    );
    Ok(())
}

#[test]
fn a_step_that_is_never_due_may_be_one_that_fails() -> Outcome {
    let mut f = Function::new(|x| {
        let table = Array::column(&[1.0, 2.0]);
        iterate_while(
            9,
            x,
            |s| s[0].below(2.0),
            |s| vec![s[0] + table.row_at(s[0].floor()).sum()],
        )[0]
    });
    assert_eq!(
        [f.value(&[7.5])?, f.value(&[0.5])?, f.value(&[2.5])?],
        [7.5, 3.5, 2.5]
    );
    Ok(())
}

/// The start is the root itself, so the loop takes no trip and its own slope is 0.
#[test]
fn an_iteration_that_starts_at_its_answer_has_the_slope_of_the_answer() -> Outcome {
    let mut f = Function::new(|x| {
        let miss = |s: &[Var]| s[0] * s[0] - x[0];
        iterate_while(
            50,
            &[2.0],
            |s| miss(s).abs().above(1e-14),
            |s| vec![s[0] - 0.5 * miss(s) / s[0]],
        )[0]
    });
    for x in [4.0_f64, 9.0, 4.0, 3.0] {
        assert_close(&f.gradient(&[x])?, &[0.5 / x.sqrt()], 1e-7);
    }
    Ok(())
}

#[test]
fn a_losing_side_and_an_unused_infinity_spoil_nothing() -> Outcome {
    let mut f = Function::new(|x| {
        iterate_while(
            9,
            &[x[0], x[1]],
            |s| s[0].below(1.2),
            |s| {
                vec![
                    s[0] + select(s[0].above(0.0), s[0].sqrt(), 1.5),
                    s[1].sqrt(),
                ]
            },
        )[0]
    });
    assert_eq!(f.gradient(&[-0.5, 0.0])?, [1.5, 0.0]);
    Ok(())
}

//! Tables read at a variable, against a search with plain branches.

use dual::{Array, Data, Function, Planning, Var, gradient_of, interpolate};

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close};

fn searched(x: Var, knots: &[Var], values: &[Var]) -> Var {
    match knots.iter().position(|&knot| x < knot) {
        Some(0) => values[0],
        None => values[values.len() - 1],
        Some(high) => {
            let share = (x - knots[high - 1]) / (knots[high] - knots[high - 1]);
            (1.0 - share) * values[high - 1] + share * values[high]
        }
    }
}

const POINTS: [&[f64]; 5] = [
    &[0.3, 1.2, 0.4],
    &[1.9, 0.8, -1.0],
    &[-2.0, 1.5, 0.7],
    &[5.5, 0.6, 0.2],
    &[2.7, 1.1, 0.9],
];

fn readings(is_twin: bool, x: &[Var]) -> Vec<Var> {
    let read = |at: Var, knots: &[Var], values: &[Var]| match is_twin {
        true => searched(at, knots, values),
        false => interpolate(at, knots, values),
    };
    let knots = [0.0.into(), x[1], 2.0.into(), 2.0 + x[1] * x[1]];
    let (values, fixed) = (
        [x[2], x[1] * x[2], 0.5.into(), x[2].exp()],
        [0.0, 1.0, 2.5, 4.0].map(Var::constant),
    );
    let in_rows = Array::column(&[0.15, 1.05, 2.23])
        .map_rows(|row| vec![read(row[0] + 0.1 * x[0], &knots, &values)]);
    let slopes = gradient_of(
        |u| read(u[0], &fixed, &[u[1], u[1] * u[1], x[1], u[1].sin()]).powi(2),
        &[x[0], x[2]],
    );
    let each = [
        read(x[0], &knots, &values),
        read(x[0], &fixed, &values),
        read(x[0], &knots, &fixed),
        read(1.7.into(), &fixed, &values),
        read(x[0], &knots[..1], &values[..1]),
    ];
    [&each[..], &in_rows.to_vec(), &slopes].concat()
}

#[test]
fn interpolation_agrees_with_a_search_in_every_mode() {
    assert_twins(
        &|x| readings(false, x),
        &|x| readings(true, x),
        &POINTS,
        1e-13,
    );
}

#[test]
fn a_row_agrees_with_a_cast_in_every_mode() {
    let row = |is_twin: bool, x: &[Var]| {
        let table = Array::new(
            2,
            3,
            &[x[1], x[2] * x[1], 2.0.into(), x[0].sin(), x[2], x[1].exp()],
        )
        .transpose();
        let pick = |index: Var| match (0..3).find(|&it| is_twin && index == f64::from(it)) {
            Some(index) => table.slice(index as usize..=index as usize, ..).to_vec(),
            None => table.row_at(index).to_vec(),
        };
        let index = x[0].clamp(0.5, 2.5).floor();
        let in_rows = Array::column(&[0.0, 2.0]).fold_rows(&x[1..], |s, row| {
            let picked = pick((row[0] - index).abs());
            vec![s[1] * picked[0], s[0] + picked[1]]
        });
        [pick(index), pick(1.0.into()), in_rows].concat()
    };
    assert_twins(&|x| row(false, x), &|x| row(true, x), &POINTS, 1e-13);
}

#[test]
fn knots_have_their_values_and_the_mean_slope_in_any_units() -> Outcome {
    for (unit, height) in [
        (1.0, 1.0),
        (2.0_f64.powi(60), 2.0_f64.powi(-60)),
        (2.0_f64.powi(-60), 1.0),
    ] {
        let (knots, values) = (
            [0.0, 1.0, 3.0].map(|it| it * unit),
            [0.1, 3.1, 4.1].map(|it| it * height),
        );
        let mut f = Function::new(|x| interpolate(x[0], &knots, &values));
        for (index, slope) in [1.5, 1.75, 0.25].into_iter().enumerate() {
            assert_eq!(f.value(&knots[index..=index])?, values[index]);
            assert_close(
                &f.gradient(&knots[index..=index])?,
                &[slope * height / unit],
                1e-14,
            );
        }
        assert_eq!(
            [f.value(&[f64::NEG_INFINITY])?, f.value(&[f64::INFINITY])?],
            [values[0], values[2]]
        );
        assert!(f.value(&[f64::NAN])?.is_nan());
        assert_eq!(f.recordings(), 1);
    }
    Ok(())
}

#[test]
fn entries_that_are_not_read_spoil_nothing() -> Outcome {
    for planning in [Planning::Never, Planning::Eager] {
        let roots =
            |x: &[Var]| interpolate(x[0], &[0.0, 1.0, 2.0], &[x[1].sqrt(), x[2], (-x[2]).ln()]);
        let mut f = Function::new(roots).with_planning(planning);
        for _ in 0..2 {
            assert_eq!(f.value(&[0.75, 4.0, 6.0])?, 5.0);
            assert_eq!(f.gradient(&[0.75, 4.0, 6.0])?, [4.0, 0.0625, 0.75]);
            assert_eq!(f.gradient(&[-1.0, 4.0, 6.0])?, [0.0, 0.25, 0.0]);
        }
    }
    Ok(())
}

#[test]
fn a_table_that_is_read_many_times_is_stored_once() -> Outcome {
    let knots = Vec::from_iter((0..2000).map(f64::from));
    let squares = Data::new(&Vec::from_iter(knots.iter().map(|it| it * it)));
    let total = |x: &[Var]| {
        let squares = squares.get();
        (0..500)
            .map(|it| interpolate(x[0] + f64::from(it), &knots, &squares))
            .sum()
    };
    let mut f = Function::new(total).with_recording_limit(6 << 20);
    assert_eq!(
        [f.gradient(&[0.25])?, f.gradient(&[1.5])?],
        [[250_000.0], [251_000.0]]
    );
    squares.set(&knots);
    assert_eq!((f.gradient(&[7.5])?, f.recordings()), (vec![500.0], 1));
    Ok(())
}

#[test]
fn bad_tables_are_errors_on_replay_too() -> Outcome {
    let order = "the knots of `interpolate` must be finite and ascend, but";
    assert_eq!(
        complaint(|x| interpolate(x[0], &[0.0, 2.0, 1.0], &[0.0; 3])),
        format!("{order} knot 2 is 1, after 2")
    );
    assert_eq!(
        complaint(|x| interpolate(0.5, &[1.0, 1.0], x)),
        format!("{order} knot 1 is 1, after 1")
    );
    assert_eq!(
        complaint(|x| interpolate(x[0], &[0.0, f64::NAN], x)),
        format!("{order} knot 1 is NaN")
    );
    assert!(complaint(|x| interpolate(x[0], &[0.0], x)).ends_with("has 1 knots and 2 values"));
    let knots = Data::new(&[0.0, 1.0, 2.0, 3.0]);
    let mut f = Function::new(|x| {
        interpolate(x[0], &knots.get(), &[1.0, 2.0, 3.0, 4.0])
            + Array::new(2, 1, x).row_at(x[1]).sum()
    });
    assert_eq!(f.value(&[0.5, 1.0])?, 2.5);
    for index in [2.0, -1.0, 0.5, f64::NAN] {
        let message = f.value(&[0.5, index]).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("a 2 x 1 array has no row {index},")),
            "{message}"
        );
    }
    knots.set(&[0.0, 1.0, 4.0, 3.0]);
    assert!(
        f.gradient(&[0.5, 1.0])
            .unwrap_err()
            .to_string()
            .starts_with(order)
    );
    Ok(())
}

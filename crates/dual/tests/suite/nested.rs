//! Derivatives inside an objective, against closed forms.

use dual::{
    Array, Error, Function, ScalarPrimitive, Var, VectorFunction, gradient_of, hessian_of, iterate,
    jacobian_of, select,
};

use crate::twins::assert_twins;
use crate::{Outcome, assert_close, assert_near, scattered};

fn slope(f: impl Fn(Var) -> Var, at: Var) -> Var {
    gradient_of(|u| f(u[0]), &[at])[0]
}

fn repeated(order: usize, f: &dyn Fn(Var) -> Var, at: Var) -> Var {
    match order {
        0 => f(at),
        _ => slope(|u| repeated(order - 1, f, u), at),
    }
}

#[test]
fn levels_are_never_confused() {
    let points: &[&[f64]] = &[&[0.0, 1.0], &[2.0, -3.0]];
    let nests = |x: &[Var]| {
        vec![
            slope(|a| a * slope(|b| a + b, 1.0.into()), x[0]),
            slope(|a| a * slope(|b| a * b, a), x[0]),
            slope(|y| x[0] * y, x[1]),
            slope(|y| x[0] * y * y, x[0]),
            slope(|_| x[0], x[0]),
            slope(|y| y.detach() * y, x[1]).detach(),
        ]
    };
    let by_hand = |x: &[Var]| {
        vec![
            1.0.into(),
            2.0 * x[0],
            x[0],
            2.0 * x[0] * x[0],
            0.0.into(),
            x[1].detach(),
        ]
    };
    assert_twins(&nests, &by_hand, points, 1e-15);
}

#[test]
fn derivatives_nest_six_deep() {
    assert_twins(
        &|x| vec![repeated(6, &|u| (x[1] * u).sin() + (u + 3.0).ln(), x[0])],
        &|x| vec![-x[1].powi(6) * (x[1] * x[0]).sin() - 120.0 / (x[0] + 3.0).powi(6)],
        &[&[0.4, 1.1], &[-0.2, 0.7]],
        1e-12,
    );
}

#[test]
fn a_network_has_its_slope_in_its_inputs() {
    let parts = |x: &[Var]| (Array::new(2, 20, &x[..40]), Array::column(&x[40..]));
    let inputs = scattered(30, 3);
    assert_twins(
        &|x| {
            let (first, second) = parts(x);
            let at: Vec<Var> = inputs.iter().map(|&it| it.into()).collect();
            gradient_of(
                |u| {
                    Array::new(15, 2, u)
                        .matmul(first)
                        .tanh()
                        .matmul(second)
                        .sum()
                },
                &at,
            )
        },
        &|x| {
            let (first, second) = parts(x);
            let hidden = Array::new(15, 2, &inputs).matmul(first).tanh();
            ((1.0 - hidden * hidden) * second.transpose())
                .matmul(first.transpose())
                .to_vec()
        },
        &[&scattered(60, 0)],
        1e-13,
    );
}

#[test]
fn an_arrowhead_hessian_takes_few_sweeps() -> Outcome {
    let n = 400;
    let f = VectorFunction::new(|x| {
        let mixed = |u: &[Var]| u[1..].iter().map(|it| (it * u[0]).powi(2) + it.exp()).sum();
        hessian_of(mixed, x).to_vec()
    });
    // A sweep for each column would take a hundred times this.
    let (x, mut f) = (scattered(n, 0), f.with_recording_limit(12 << 20));
    let entry = |at: usize| match (at / n, at % n) {
        (0, 0) => x[1..].iter().map(|it| 2.0 * it * it).sum(),
        (0, i) | (i, 0) => 4.0 * x[0] * x[i],
        (i, j) => f64::from(i == j) * (2.0 * x[0] * x[0] + x[i].exp()),
    };
    assert_close(
        &f.value(&x)?,
        &(0..n * n).map(entry).collect::<Vec<_>>(),
        1e-14,
    );
    Ok(())
}

#[test]
fn the_losing_side_of_a_choice_spoils_nothing() {
    let rooted = |u: Var| select(u.above(0.0), u.sqrt(), u * u);
    let bend = |u: Var| {
        if u > 0.0 {
            -0.25 * u.powf(-1.5)
        } else {
            2.0.into()
        }
    };
    let points: &[&[f64]] = &[&[2.0, 0.5], &[-1.0, 0.5], &[3.0, -2.0]];
    let by_hand = |x: &[Var]| vec![bend(x[0]), 0.0.into(), 0.0.into(), bend(x[1])];
    let in_arrays = |u: &[Var]| {
        let u = Array::row(u);
        u.above(0.0).select(u.sqrt(), u * u).sum()
    };
    let in_a_loop = |u: &[Var]| Array::column(u).map_rows(|row| vec![rooted(row[0])]).sum();
    assert_twins(
        &|x| hessian_of(|u| rooted(u[0]) + rooted(u[1]), x).to_vec(),
        &by_hand,
        points,
        1e-13,
    );
    assert_twins(
        &|x| hessian_of(in_arrays, x).to_vec(),
        &by_hand,
        points,
        1e-13,
    );
    assert_twins(
        &|x| hessian_of(in_a_loop, x).to_vec(),
        &by_hand,
        points,
        1e-13,
    );

    let mut f = Function::new(|x| slope(|u| u.sqrt() * u.sqrt(), x[0]));
    assert!(f.value(&[0.0]).unwrap().is_nan());
}

#[test]
fn a_shortcut_gets_its_limit_and_a_kink_its_branch() -> Outcome {
    let ratio = |z: Var| if z == 0.0 { 1.0.into() } else { z.exp_m1() / z };
    let zero = Var::constant(0.0);
    let mut f = Function::new(|p| slope(|u| ratio(p[0] * u), zero));
    for p in [0.0, 3.0, 200.0, -1.0] {
        assert_near(&[f.value(&[p])?], &[0.5 * p], 1e-5);
    }
    assert_near(&f.gradient(&[3.0])?, &[0.5], 1e-5);

    let mut f = Function::new(|p| hessian_of(|u| ratio(u[0]), p).sum());
    f.value(&[1.0])?;
    assert_near(&[f.value(&[0.0])?], &[1.0 / 3.0], 1e-5);

    let size = |z: Var| {
        if z > 0.0 {
            z
        } else if z < 0.0 {
            -z
        } else {
            0.25 * z
        }
    };
    assert_eq!(Function::new(|p| slope(size, p[0])).value(&[0.0])?, 0.25);
    Ok(())
}

#[test]
fn branches_and_data_are_followed_on_replay() -> Outcome {
    let mut f = Function::new_with_data(|x, data| {
        slope(
            |u| {
                if u > data[0] {
                    data[1] * u.powi(3)
                } else {
                    u * u
                }
            },
            x[0],
        )
    });
    for (data, x, expected) in [
        ([0.0, 2.0], 1.0, 12.0),
        ([0.0, 1.0], 2.0, 12.0),
        ([5.0, 1.0], 2.0, 2.0),
    ] {
        f.set_data(&data)?;
        assert_eq!(f.gradient(&[x])?, [expected]);
    }
    assert_eq!(f.recordings(), 2);
    Ok(())
}

#[test]
fn a_long_loop_inside_is_differentiated_as_a_loop() -> Outcome {
    let steps = 600_000;
    let growth = |u: &[Var]| {
        iterate(steps, &[1.0], |s| {
            vec![s[0] + s[0] * u[0] * u[1] / steps as f64]
        })[0]
    };
    let f = Function::new(|x| gradient_of(growth, x)[0]);
    let e = 1.0_f64.exp();
    assert_close(
        &f.with_recording_limit(1 << 20).gradient(&[0.5, 2.0])?,
        &[4.0 * e, 2.0 * e],
        1e-5,
    );
    Ok(())
}

#[test]
fn a_primitive_gives_two_orders_and_then_an_error() -> Outcome {
    let sine = ScalarPrimitive::new("sine", f64::sin, f64::cos).with_second_order(|x| -x.sin());
    let mut f = Function::new(|x| slope(|u| sine.apply(u), x[0]));
    assert_eq!(f.gradient(&[1.0])?, [-1.0_f64.sin()]);
    assert!(matches!(
        f.hessian(&[1.0]),
        Err(Error::MissingDerivative { .. })
    ));

    let x = [0.3, 0.8];
    let mut f = VectorFunction::new(|x| hessian_of(|u| sine.apply(u[0] * u[1]), x).to_vec());
    assert_close(
        &f.value(&x)?,
        &Function::new(|u| (u[0] * u[1]).sin()).hessian(&x)?,
        1e-15,
    );
    assert_eq!(
        Function::new(|x| hessian_of(|u| sine.apply(u[0]), x).sum()).value(&[1.0])?,
        -1.0_f64.sin()
    );
    Ok(())
}

#[test]
fn shapes_may_be_empty() -> Outcome {
    let mut f = Function::new(|x| {
        let shape = |it: Array| (it.rows(), it.columns());
        assert_eq!(shape(jacobian_of(|_| Vec::new(), x)), (0, 1));
        assert_eq!(shape(jacobian_of(|_| vec![x[0]], &[])), (1, 0));
        jacobian_of(|u| vec![u[0], u[0], 2.0.into()], x).sum() * x[0]
    });
    assert_eq!(f.gradient(&[1.0])?, [2.0]);
    Ok(())
}

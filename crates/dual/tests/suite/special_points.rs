//! Shortcuts for single points, whose own slopes are wrong. The expected values are Taylor series.

use std::f64::consts::{E, LN_2};
use std::sync::atomic::{AtomicBool, Ordering};

use dual::{Array, Dual, Function, Planning, Var, VectorFunction, forward, select};
use num_traits::{Float, One, Zero};

use crate::{Outcome, assert_close, assert_near};

/// In every mode, on a new, a replayed and a planned tape, and in both precisions.
#[track_caller]
pub fn assert_limits(
    f: impl Fn(&[Var]) -> Var + Send + Sync,
    x: &[f64],
    gradient: &[f64],
    hessian: &[f64],
) {
    let (n, ones) = (x.len(), vec![1.0; x.len()]);
    for (planning, copies) in [(Planning::Never, 1), (Planning::Eager, 19)] {
        let mut summed = Function::new(|x| x.chunks(n).map(&f).sum()).with_planning(planning);
        for _ in 0..2 {
            assert_near(
                &summed.gradient(&x.repeat(copies)).unwrap(),
                &gradient.repeat(copies),
                1e-6,
            );
            summed.value(&vec![0.37; n * copies]).unwrap();
        }
    }
    let mut vector = VectorFunction::new(|x| vec![f(x), x[0]]);
    assert_near(&vector.jacobian(x).unwrap()[..n], gradient, 1e-6);
    assert_near(
        &vector.jacobian_product(x, &ones).unwrap(),
        &[gradient.iter().sum(), 1.0],
        1e-6,
    );
    assert_near(
        &vector.transposed_product(x, &[1.0, 0.0]).unwrap(),
        gradient,
        1e-6,
    );
    let flat = Function::least_squares(|x| vec![f(x)])
        .gauss_newton_product(x, &ones)
        .unwrap();
    assert_near(
        &flat,
        &gradient
            .iter()
            .map(|g| g * gradient.iter().sum::<f64>())
            .collect::<Vec<_>>(),
        1e-4,
    );
    let narrowed: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    let single = Function::new(&f)
        .with_precision::<f32>()
        .gradient(&narrowed)
        .unwrap();
    assert_near(
        &single.into_iter().map(f64::from).collect::<Vec<_>>(),
        gradient,
        1e-5,
    );
    if !hessian.is_empty() {
        assert_near(&Function::new(&f).hessian(x).unwrap(), hessian, 1e-4);
    }
}

fn box_cox<T: Float>(x: T) -> T {
    let ln_2 = T::from(LN_2).unwrap();
    if x.is_zero() {
        ln_2
    } else {
        (x * ln_2).exp_m1() / x
    }
}

#[test]
fn a_limit_in_any_spelling() {
    let spellings: [fn(Var) -> Var; 8] = [
        box_cox,
        |x| {
            if x == 0.0 {
                LN_2.into()
            } else {
                (Var::constant(2.0).powf(x) - 1.0) / x
            }
        },
        |x| {
            if x.abs() < 1e-8 {
                LN_2.into()
            } else {
                (x * LN_2).exp_m1() / x
            }
        },
        |x| {
            if x * x > 1e-12 {
                (x * LN_2).exp_m1() / x
            } else {
                LN_2.into()
            }
        },
        |x| match x.partial_cmp(&0.0).is_some_and(|order| order.is_eq()) || (x >= 0.0 && 0.0 >= x) {
            true => LN_2.into(),
            false => (x * LN_2).exp_m1() / x,
        },
        |x| {
            if (-1e-9..=1e-9).contains(&x) {
                LN_2.into()
            } else {
                (x * LN_2).exp_m1() / x
            }
        },
        |x| select(x.equals(0.0), LN_2, (x * LN_2).exp_m1() / x),
        |x| {
            let x = Array::from(x);
            x.equals(0.0).select(LN_2, (x * LN_2).exp_m1() / x).sum()
        },
    ];
    for spelling in spellings {
        assert_limits(
            |x| spelling(x[0]),
            &[0.0],
            &[LN_2.powi(2) / 2.0],
            &[LN_2.powi(3) / 3.0],
        );
    }
}

/// The formula is taken, and its slope would be all rounding.
#[test]
fn a_zero_that_rounding_has_missed() {
    assert_limits(
        |x| box_cox(x[0]),
        &[0.1 + 0.2 - 0.3],
        &[LN_2.powi(2) / 2.0],
        &[LN_2.powi(3) / 3.0],
    );
}

#[test]
fn the_unit_and_the_place_of_a_special_point_do_not_matter() -> Outcome {
    for (unit, place) in [
        (1e-9, 0.0),
        (1e-4, 0.0),
        (1e6, 0.0),
        (1.0, 1.7e6),
        (1e-9, 3e-9),
        (1e12, 1e12),
    ] {
        let mut f = Function::new(|x| {
            let u = (x[0] - place) / unit;
            x[1] * if u == 0.0 {
                1.0.into()
            } else {
                (u.exp() - 1.0) / u
            }
        });
        let gradient = f.gradient(&[place, 3e-7])?;
        assert_close(&[gradient[0] * unit], &[1.5e-7], 1e-6);
        assert_eq!(gradient[1], 1.0);
    }
    Ok(())
}

#[test]
fn two_rates_that_are_equal() {
    let chain = |k: &[Var]| {
        if k[0] == k[1] {
            (-k[0]).exp()
        } else {
            ((-k[0]).exp() - (-k[1]).exp()) / (k[1] - k[0])
        }
    };
    assert_limits(
        chain,
        &[1.0, 1.0],
        &[-0.5 / E; 2],
        &[2.0, 1.0, 1.0, 2.0].map(|h| h / 6.0 / E),
    );
}

#[test]
fn one_shortcut_hidden_behind_another() {
    let hidden = |x: &[Var]| {
        if x[0] == 0.0 {
            0.0.into()
        } else {
            x[0] * box_cox(x[1])
        }
    };
    let cross = LN_2 * LN_2 / 2.0;
    assert_limits(hidden, &[0.0, 0.0], &[LN_2, 0.0], &[0.0, cross, cross, 0.0]);
}

#[test]
fn a_loop_that_starts_at_its_steady_state() {
    let steady_state = |p: &[Var]| {
        let mut u = Var::constant(1.0);
        while (p[0] - u).abs() > 1e-13 {
            u += 0.5 * (p[0] - u);
        }
        u
    };
    assert_limits(steady_state, &[1.0], &[1.0], &[0.0]);
}

#[test]
fn a_limit_at_the_edge_of_the_domain_is_taken_from_inside() {
    let sinc = |x: &[Var]| {
        if x[0] == 0.0 {
            1.0.into()
        } else {
            x[0].sqrt().sin() / x[0].sqrt()
        }
    };
    assert_limits(sinc, &[0.0], &[-1.0 / 6.0], &[]);
    let refusing = |x: &[Var]| {
        if x[0] < 0.0 {
            dual::fail("negative")
        } else {
            box_cox(x[0])
        }
    };
    assert_limits(refusing, &[0.0], &[LN_2 * LN_2 / 2.0], &[]);
}

#[test]
fn a_shortcut_that_is_right_stays_exact_and_one_that_is_not_is_counted() -> Outcome {
    let mut series = Function::new(|x| {
        if x[0] == 0.0 {
            1.0 + 0.5 * x[0]
        } else {
            x[0].exp_m1() / x[0]
        }
    });
    assert_eq!(
        (series.gradient(&[0.0])?, series.limits_taken()),
        (vec![0.5], 0)
    );
    assert_near(&series.hessian(&[0.0])?, &[1.0 / 3.0], 1e-6);
    series.gradient(&[0.1])?;
    assert_eq!(series.limits_taken(), 1);
    let mut even = Function::new(|x| {
        if x[0] == 0.0 {
            0.5.into()
        } else {
            (1.0 - x[0].cos()) / (x[0] * x[0])
        }
    });
    assert_eq!(even.gradient(&[0.0])?, [0.0]);
    Ok(())
}

#[test]
fn a_kink_or_a_jump_keeps_the_slope_of_the_branch_taken() -> Outcome {
    type Case = (fn(&[Var]) -> Var, [f64; 2]);
    let cases: [Case; 6] = [
        (|x| if x[0] > 0.0 { 3.0 * x[0] } else { x[0] }, [1.0, 0.0]),
        (
            |x| {
                if x[0] == 0.0 {
                    2.5 * x[0]
                } else {
                    2.0 * x[0] + x[0].abs()
                }
            },
            [2.5, 0.0],
        ),
        (
            |x| if x[0] == 0.0 { 7.0 + x[0] } else { 2.0 * x[0] },
            [1.0, 0.0],
        ),
        (
            |x| {
                if x[0].hypot(x[1]) == 0.0 {
                    0.0.into()
                } else {
                    x[0].hypot(x[1])
                }
            },
            [0.0; 2],
        ),
        (
            |x| {
                if x[0].is_zero() {
                    0.0.into()
                } else {
                    x[0] * x[0].ln()
                }
            },
            [0.0; 2],
        ),
        (
            |x| {
                if x[0].hypot(x[1]) == 0.0 {
                    0.0.into()
                } else {
                    x[0] * x[1] * x[1] / dual::squared_norm(x)
                }
            },
            [0.0; 2],
        ),
    ];
    for (case, gradient) in cases {
        let mut f = Function::new(case);
        assert_eq!(
            (f.gradient(&[0.0; 2])?, f.limits_taken()),
            (gradient.to_vec(), 0)
        );
    }
    Ok(())
}

#[test]
fn a_penalty_with_a_kink_hides_no_shortcut() -> Outcome {
    let mut f = Function::new(|x| box_cox(x[0]) + 0.1 * x[0].abs());
    assert_near(&f.gradient(&[0.0])?, &[LN_2 * LN_2 / 2.0], 1e-6);
    Ok(())
}

#[test]
fn ordinary_ties_never_run_the_closure_elsewhere() -> Outcome {
    let has_strayed = AtomicBool::new(false);
    let mut boxed = Function::new(|x| {
        has_strayed.fetch_or(x[0] < 0.0 || x[1] > 1.0, Ordering::Relaxed);
        x[0] * x[1] + if 0.0 * x[0] == 0.0 { x[0] } else { x[1] }
    });
    assert_eq!(
        (boxed.gradient(&[0.0, 1.0])?, boxed.recordings()),
        (vec![2.0, 0.0], 1)
    );
    assert!(!has_strayed.load(Ordering::Relaxed));

    let mut tiny = Function::new(|x| {
        if (x[0] - x[1]).abs() < 1e-9 {
            1e9 * (x[0] - x[1])
        } else {
            0.0.into()
        }
    });
    assert_eq!(
        (tiny.gradient(&[2.5e-9, 2e-9])?, tiny.recordings()),
        (vec![1e9, -1e9], 1)
    );
    Ok(())
}

#[test]
fn neighbours_follow_new_data() -> Outcome {
    let mut f = Function::new_with_data(|x, data| data[0] * box_cox(x[0]));
    for scale in [1.0, 5.0] {
        f.set_data(&[scale])?;
        assert_near(&f.gradient(&[0.0])?, &[scale * LN_2 * LN_2 / 2.0], 1e-7);
    }
    Ok(())
}

#[test]
fn zero_and_one_are_judged_by_value() -> Outcome {
    assert!(Dual::new(0.0, 1.0).is_zero() && Dual::new(1.0, 1.0).is_one());
    let entropy = |p: &[Var]| {
        p.iter()
            .filter(|p| !p.is_zero())
            .map(|p| -p * p.ln())
            .sum::<Var>()
            .detach()
    };
    let mut f = Function::new(entropy);
    assert_eq!(
        (f.value(&[0.5, 0.5, 0.0])?, f.gradient(&[0.5, 0.5, 0.0])?),
        (LN_2, vec![0.0; 3])
    );
    assert_close(&[f.value(&[0.5, 0.25, 0.25])?], &[1.5 * LN_2], 1e-15);
    Ok(())
}

#[test]
fn forward_mode_takes_limits_where_it_can_run_the_closure_again() {
    assert_near(
        &forward::gradient(|x| box_cox(x[0]), &[0.0]),
        &[LN_2.powi(2) / 2.0],
        1e-7,
    );
    assert_near(
        &forward::hessian(|x| box_cox(x[0]), &[0.0]),
        &[LN_2.powi(3) / 3.0],
        1e-5,
    );
    assert_eq!(
        forward::gradient(|x| if x[0] > 0.0 { 3.0 * x[0] } else { x[0] }, &[0.0]),
        [1.0]
    );
    assert_near(
        &[
            forward::derivative(box_cox, 0.0),
            forward::second_derivative(box_cox, 0.0),
        ],
        &[LN_2.powi(2) / 2.0, LN_2.powi(3) / 3.0],
        1e-6,
    );
}

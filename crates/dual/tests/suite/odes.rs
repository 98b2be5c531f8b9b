//! Differential equations, against their closed forms.

use std::f64::consts::PI;

use dual::{
    Array, Data, Error, Function, Ode, OdeMethod, Planning, Var, VectorFunction, gradient_of,
    interpolate, root, select, solve_linear,
};

use crate::twins::{answers, assert_answers, complaint};
use crate::{Outcome, assert_close};

const METHODS: [OdeMethod; 3] = [
    OdeMethod::Automatic,
    OdeMethod::Explicit,
    OdeMethod::Implicit,
];

/// Each entry within `tolerance` of its own size.
#[track_caller]
fn assert_digits(found: &[f64], expected: &[f64], tolerance: f64) {
    let agrees =
        |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance * expected.abs();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agrees),
        "found {found:?}, expected {expected:?}"
    );
}

/// Logistic growth, and a decay that is forced. The first and the last time are variables.
fn growth(ode: Ode, x: &[Var]) -> Vec<Var> {
    let rates = |time: Var, y: &[Var]| vec![x[0] * y[0] * (1.0 - y[0]), time.cos() - x[1] * y[1]];
    ode.solve(
        rates,
        &[x[2], 0.0.into()],
        &[x[3], 1.0.into(), 1.0.into(), 2.0 + x[0]],
    )
    .to_vec()
}

fn exact_growth(x: &[Var]) -> Vec<Var> {
    let forced = |time: Var| (x[1] * time.cos() + time.sin()) / (1.0 + x[1] * x[1]);
    let state = |time: Var| {
        let logistic = 1.0 / (1.0 + (1.0 / x[2] - 1.0) * (-x[0] * (time - x[3])).exp());
        [
            logistic,
            forced(time) - forced(x[3]) * (-x[1] * (time - x[3])).exp(),
        ]
    };
    [x[3], 1.0.into(), 1.0.into(), 2.0 + x[0]]
        .map(state)
        .concat()
}

const POINTS: [&[f64]; 2] = [&[0.7, 0.4, 0.2, 0.1], &[1.3, 2.5, 0.6, -0.4]];

#[test]
fn each_method_agrees_with_a_closed_form_in_every_mode() -> Outcome {
    let expected = answers::<f64>(&exact_growth, &POINTS, Planning::Never)?;
    for method in METHODS {
        let ode = Ode::default().method(method);
        let found = answers::<f64>(&|x| growth(ode, x), &POINTS, Planning::Automatic)?;
        found
            .iter()
            .zip(&expected)
            .for_each(|(found, expected)| assert_close(found, expected, 2e-5));
        assert_answers(&|x| growth(ode, x), &POINTS, &expected, 2e-3);
    }
    Ok(())
}

#[test]
fn each_method_has_its_order() -> Outcome {
    for (method, order) in [(OdeMethod::Explicit, 5.0), (OdeMethod::Implicit, 4.0)] {
        let error = |size: f64| {
            let ode = Ode::default()
                .method(method)
                .tolerance(1e6)
                .max_step_size(size);
            let mut f = Function::new(|x| {
                ode.solve(|time, y| vec![y[0] * time.cos()], x, &[0.0, 2.0])
                    .get(1, 0)
            });
            f.value(&[1.0]).map(|it| (it - 2.0_f64.sin().exp()).abs())
        };
        let found = (error(0.04)? / error(0.02)?).log2();
        assert!((found - order).abs() < 0.3, "{method:?} has order {found}");
    }
    Ok(())
}

/// A decays to B, and B to C, at rates in any units of each and of time.
fn chain(k: &[Var], [a, b, c, second]: [f64; 4]) -> Vec<Var> {
    let rates = |_: Var, y: &[Var]| {
        let (first, next) = (k[0] * y[0] / (a * second), k[1] * y[1] / (b * second));
        vec![-first * a, (first - next) * b, next * c]
    };
    let states = Ode::default().solve(rates, &[a, 0.0, 0.0], &[0.0, 0.01 * second, 20.0 * second]);
    (states.slice(1.., ..) / Array::row(&[a, b, c])).to_vec()
}

fn exact_chain(k: &[Var]) -> Vec<Var> {
    let state = |time: f64| {
        let a = (-k[0] * time).exp();
        let b = k[0] / (k[1] - k[0]) * (a - (-k[1] * time).exp());
        [a, b, -(-k[0] * time).exp_m1() - b]
    };
    [0.01, 20.0].map(state).concat()
}

#[test]
fn stiff_and_easy_rates_share_one_recording() -> Outcome {
    let logs = |states: Vec<Var>| states.iter().map(|it| it.ln()).sum::<Var>();
    let mut f = Function::new(|q| logs(chain(&[q[0].exp(), q[1].exp()], [1.0; 4])));
    let mut exact = Function::new(|q| logs(exact_chain(&[q[0].exp(), q[1].exp()])));
    for q in [[0.0, 1.0], [0.1, 9.0], [-1.0, 25.0], [-2.0, -1.0]] {
        assert_digits(&[f.value(&q)?], &[exact.value(&q)?], 1e-7);
        assert_close(&f.gradient(&q)?, &exact.gradient(&q)?, 1e-6);
        assert_close(&f.hessian(&q)?, &exact.hessian(&q)?, 1e-5);
    }
    assert_eq!(f.recordings(), 1);
    Ok(())
}

#[test]
fn units_change_no_bit() -> Outcome {
    for k in [[1.0, 3.0], [1.0, 1e7]] {
        let run = |units: [f64; 4]| {
            let mut f = VectorFunction::new(move |k| chain(k, units));
            Ok::<_, Error>((f.value(&k)?, f.transposed_product(&k, &[1.0; 6])?))
        };
        let plain = run([1.0; 4])?;
        for (index, power) in (0..4).flat_map(|index| [(index, 60), (index, -60)]) {
            let mut units = [1.0; 4];
            units[index] = 2.0_f64.powi(power);
            assert_eq!(run(units)?, plain);
        }
    }
    Ok(())
}

/// The slope is a difference of SciPy's LSODA at a tolerance of 3e-13.
#[test]
fn a_derivative_survives_sudden_transitions() -> Outcome {
    let mut f = Function::new(|p| van_der_pol(p, 2000.0));
    assert_digits(&[f.value(&[1e3])?], &[1.706167732], 1e-7);
    assert_digits(&f.gradient(&[1e3])?, &[1.784794e-3], 2e-5);
    Ok(())
}

/// The state never moves, so its own error would allow any step.
#[test]
fn derivatives_are_resolved_at_a_state_of_rest() -> Outcome {
    for method in METHODS {
        let ode = Ode::default().method(method);
        let spring = |_: Var, y: &[Var]| vec![y[1], -400.0 * y[0]];
        let mut swing = Function::new(|x| ode.solve(spring, x, &[0.0, 5.0]).get(1, 0));
        assert_close(
            &swing.gradient(&[0.0, 0.0])?,
            &[100.0_f64.cos(), 100.0_f64.sin() / 20.0],
            1e-4,
        );

        let mut shaken = Function::new(|p| {
            ode.solve(
                |t, y| vec![p[0] * (60.0 * t).cos() - y[0]],
                &[1.0],
                &[0.0, 5.0],
            )
            .get(1, 0)
        });
        let response = (300.0_f64.cos() + 60.0 * 300.0_f64.sin() - (-5.0_f64).exp()) / 3601.0;
        assert_digits(&shaken.gradient(&[0.0])?, &[response], 1e-4);

        let mut steady = Function::new(|p| {
            ode.solve(|_, y| vec![p[0] - p[1] * y[0]], &[2.0], &[0.0, 0.01, 9.0])
                .sum()
        });
        let risen = (2.0 - (-1.0_f64).exp()) / 100.0;
        assert_digits(
            &steady.gradient(&[200.0, 100.0])?,
            &[risen, -2.0 * risen],
            1e-5,
        );
    }
    Ok(())
}

#[test]
fn entries_that_rise_from_zero_as_high_powers_keep_their_digits() -> Outcome {
    for (method, n) in METHODS.into_iter().zip([30, 9, 9]) {
        // A dose passes through n compartments, so that the last holds a term of Poisson's law.
        let mut f = Function::new(|k| {
            let rates = |_: Var, y: &[Var]| {
                Vec::from_iter(
                    (0..n).map(|at| k[0] * if at == 0 { -y[0] } else { y[at - 1] - y[at] }),
                )
            };
            let start = Vec::from_iter((0..n).map(|at| f64::from(at == 0)));
            Ode::default()
                .method(method)
                .max_steps(8000)
                .solve(rates, &start, &[0.0, 2.0])
                .get(1, n - 1)
                .ln()
        });
        let order = n as f64 - 1.0;
        let ln_factorial: f64 = (1..n).map(|it| (it as f64).ln()).sum();
        assert_close(
            &[f.value(&[1.5])?],
            &[order * 3.0_f64.ln() - 3.0 - ln_factorial],
            1e-6,
        );
        assert_close(&f.gradient(&[1.5])?, &[order / 1.5 - 2.0], 1e-6);
    }
    Ok(())
}

#[test]
fn an_absolute_tolerance_spares_the_tail_of_a_front() -> Outcome {
    let held = |ode: Ode| {
        let rates = |_: Var, y: &[Var]| {
            Vec::from_iter((0..40).map(|at| if at == 0 { -y[0] } else { y[at - 1] - y[at] }))
        };
        let start = |dose: Var| Vec::from_iter((0..40).map(|at| dose * f64::from(at == 0)));
        Function::new(|x| {
            ode.max_steps(200)
                .solve(rates, &start(x[0]), &[0.0, 2.0])
                .get(1, 2)
        })
        .gradient(&[1.0])
    };
    assert!(held(Ode::default()).is_err());
    assert_digits(
        &held(Ode::default().absolute_tolerance(1e-12))?,
        &[2.0 * (-2.0_f64).exp()],
        1e-6,
    );
    Ok(())
}

/// The middle of the rod stays at zero but for rounding, and the larger one is solved sparse.
#[test]
fn a_rod_cools_at_the_rate_of_its_mode() -> Outcome {
    for n in [9_usize, 99] {
        let cells = n as f64 + 1.0;
        let mut f = Function::new(|k| {
            let rates = |_: Var, y: &[Var]| {
                let at = |index: usize| y.get(index).copied().unwrap_or_default();
                Vec::from_iter((0..n).map(|i| {
                    k[0] * cells * cells * (at(i.wrapping_sub(1)) - 2.0 * y[i] + at(i + 1))
                }))
            };
            let mode = Vec::from_iter((1..=n).map(|i| (2.0 * PI * i as f64 / cells).sin()));
            (Ode::default()
                .max_steps(2000)
                .solve(rates, &mode, &[0.0, 0.1])
                .get(1, 1)
                / mode[1])
                .ln()
        });
        let rate = -0.4 * (cells * (PI / cells).sin()).powi(2);
        assert_digits(
            &[f.value(&[1.5])?, f.gradient(&[1.5])?[0]],
            &[1.5 * rate, rate],
            1e-6,
        );
        assert!(f.hessian(&[1.5])?[0].abs() < 1e-4);
    }
    Ok(())
}

#[test]
fn a_jump_at_a_fixed_time_is_crossed() -> Outcome {
    let on = Data::new(&[0.0]);
    for method in METHODS {
        let mut f = Function::new(|p| {
            let on = on.get()[0];
            let rates = |time: Var, y: &[Var]| {
                vec![select(time.above(on), p[0], 0.0) - y[0], y[0].max(0.1)]
            };
            Ode::default()
                .method(method)
                .solve(rates, &[0.0, 0.0], &[0.0, 2.0, 5.0])
                .get(2, 0)
        });
        for moment in [1.3, 0.0, 2.0, 4.9] {
            on.set(&[moment]);
            assert_digits(&f.gradient(&[3.0])?, &[1.0 - (moment - 5.0).exp()], 1e-6);
        }
    }
    Ok(())
}

#[test]
fn a_jump_that_moves_is_an_error_but_a_kink_is_not() -> Outcome {
    type Switch = fn(Var, Var, Var) -> Var;
    let solve = |rate: Switch| {
        Function::new(move |p| {
            Ode::default()
                .solve(|t, y| vec![rate(t, y[0], p[0])], &[0.0], &[0.0, 3.0])
                .get(1, 0)
        })
        .gradient(&[1.0])
    };
    let jumps: [Switch; 4] = [
        |t, _, p| select(t.above(p), 1.0, 0.0),
        |t, _, p| if t > p { 1.0.into() } else { 2.0.into() },
        |_, y, p| select(y.below(1.0), p, 0.5),
        |t, _, p| (t / p).floor(),
    ];
    for jump in jumps {
        let outcome = solve(jump);
        assert!(
            matches!(outcome, Err(Error::Integration { time, reason, .. }) if (time - 1.0).abs() < 1e-3 && reason.contains("jump")),
            "{outcome:?}"
        );
    }
    assert_digits(
        &solve(|t, _, p| select(t.above(p), t - p, 0.0))?,
        &[-2.0],
        1e-5,
    );
    assert_digits(
        &solve(|_, y, p| if y < 1.0 { p } else { p * y })?,
        &[3.0 * 2.0_f64.exp()],
        1e-4,
    );
    Ok(())
}

#[test]
fn a_blow_up_gives_its_time_and_an_optimizer_backs_off() -> Outcome {
    let last = |p: &[Var]| {
        Ode::default()
            .solve(|_, y| vec![p[0] * y[0] * y[0]], &[1.0], &[0.0, 1.0])
            .get(1, 0)
    };
    let (mut f, mut single) = (
        Function::new(last),
        Function::new(last).with_precision::<f32>(),
    );
    assert_digits(&f.gradient(&[0.5])?, &[4.0], 1e-6);
    for outcome in [f.value(&[4.0]), single.value(&[4.0]).map(f64::from)] {
        assert!(
            matches!(outcome, Err(Error::Integration { time, .. }) if (time - 0.25).abs() < 1e-4),
            "{outcome:?}"
        );
    }
    let poles: [fn(Var) -> Var; 3] = [
        |t| 1.0 / (2.0 - t * t),
        |t| (2.0 - t * t).powi(-2),
        |t| (2.0 - t * t).sqrt(),
    ];
    for pole in poles {
        let outcome = Function::new(|x| {
            Ode::default()
                .solve(|t, _| vec![pole(t)], x, &[0.0, 2.0])
                .sum()
        })
        .value(&[1.0]);
        assert!(
            matches!(outcome, Err(Error::Integration { time, .. }) if (time - 2.0_f64.sqrt()).abs() < 1e-4),
            "{outcome:?}"
        );
    }
    let mut miss = Function::new(|p| (last(p) - 10.0).powi(2));
    assert_digits(
        sam::minimize(&mut miss, &[0.5], sam::Lbfgs::default())?.x(),
        &[0.9],
        1e-6,
    );
    Ok(())
}

#[test]
fn it_works_inside_and_around_the_other_calls() -> Outcome {
    let decayed = |rate: Var, time: Var| {
        let rates = |_: Var, y: &[Var]| vec![-solve_linear(|u| vec![u[0] / rate], y)[0]];
        Ode::default()
            .solve(rates, &[1.0], &[0.0.into(), time])
            .get(1, 0)
    };
    let mut f = VectorFunction::new(|x| {
        let half_life = root(|t| vec![decayed(x[0], t[0]) - 0.5], &[1.0]);
        let each = Array::column(&[0.5, -1.0]).map_rows(|row| vec![decayed(x[0], row[0])]);
        let ramp = |t: Var, _: &[Var]| {
            vec![interpolate(
                t,
                &[0.0, 1.0, 3.0],
                &[x[0], x[0] * x[0], 0.0.into()],
            )]
        };
        let area = Ode::default().solve(ramp, &[0.0], &[0.0, 3.0]).get(1, 0);
        [
            half_life,
            each.to_vec(),
            gradient_of(|k| decayed(k[0], 2.0.into()), x),
            vec![area],
        ]
        .concat()
    });
    let mut exact = VectorFunction::new(|x| {
        let k = x[0];
        vec![
            2.0_f64.ln() / k,
            (-0.5 * k).exp(),
            k.exp(),
            -2.0 * (-2.0 * k).exp(),
            0.5 * k + 1.5 * k * k,
        ]
    });
    assert_digits(&f.value(&[0.8])?, &exact.value(&[0.8])?, 1e-6);
    assert_digits(&f.jacobian(&[0.8])?, &exact.jacobian(&[0.8])?, 1e-5);
    Ok(())
}

#[test]
fn bad_input_is_named() {
    let with = |ode: Ode, times: &[f64]| {
        complaint(|x| ode.solve(|_, y| vec![y[1], -y[0]], x, times).sum())
    };
    let (ode, order) = (
        Ode::default(),
        "the times of `Ode` must be finite and go one way, but",
    );
    assert_eq!(with(ode, &[0.0, 2.0, 1.0]), format!("{order} time 2 is 1"));
    assert_eq!(
        with(ode, &[0.0, 1.0, f64::NAN]),
        format!("{order} time 2 is NaN")
    );
    assert_eq!(
        with(ode.tolerance(-1.0), &[0.0, 1.0]),
        "the `tolerance` of `Ode` must be positive, but is -1"
    );
    assert!(with(ode.max_steps(5), &[0.0, 1.0]).contains("`max_steps`"));
    assert_eq!(
        complaint(|x| ode.solve(|_, y| vec![y[0]], x, &[0.0, 1.0]).sum()),
        "the closure of `Ode` gave 1 rates for a state of 2 numbers"
    );
}

fn last_of(rates: impl Fn(Var, &[Var]) -> Vec<Var>, start: &[Var], end: f64) -> Var {
    Ode::default().solve(rates, start, &[0.0, end]).get(1, 0)
}

fn orbit(p: &[Var], end: f64) -> Var {
    let rates = |_: Var, y: &[Var]| {
        let pull = -(y[0] * y[0] + y[1] * y[1]).powf(-1.5);
        vec![y[2], y[3], pull * y[0], pull * y[1]]
    };
    let speed = ((1.0 + p[0]) / (1.0 - p[0])).sqrt();
    last_of(rates, &[1.0 - p[0], 0.0.into(), 0.0.into(), speed], end)
}

fn reactions(p: &[Var], end: f64) -> Var {
    let rates = |_: Var, y: &[Var]| {
        let (made, paired, undone) = (p[0] * y[0], 3e7 * y[1] * y[1], 1e4 * y[1] * y[2]);
        vec![undone - made, made - paired - undone, paired]
    };
    last_of(rates, &[1.0, 0.0, 0.0].map(Var::constant), end)
}

fn van_der_pol(p: &[Var], end: f64) -> Var {
    let rates = |_: Var, y: &[Var]| vec![y[1], p[0] * (1.0 - y[0] * y[0]) * y[1] - y[0]];
    last_of(rates, &[2.0, 0.0].map(Var::constant), end)
}

#[test]
fn single_precision_keeps_the_digits_of_hard_problems() -> Outcome {
    type Problem = fn(&[Var], f64) -> Var;
    // After whole orbits the body is back at 1 - e. Late on, Robertson's first entry is 1e8 / (3e7 k² t).
    let late = 1e8 / (3e7 * 0.04 * 0.04 * 1e11);
    let problems: [(Problem, f32, f64, [f64; 2]); 3] = [
        (orbit, 0.875, 6.0 * PI, [0.125, -1.0]),
        (reactions, 0.04, 1e11, [late, -2.0 * late / 0.04]),
        (van_der_pol, 1e3, 2000.0, [1.706167732, 1.784794e-3]),
    ];
    for (problem, p, end, [value, slope]) in problems {
        let mut f = Function::new(|p| problem(p, end)).with_precision::<f32>();
        let mut outputs = VectorFunction::new(|p| vec![problem(p, end)]).with_precision::<f32>();
        let mut gradient = [0.0];
        let values = [
            f.gradient_into(&[p], &mut gradient)?,
            outputs.value(&[p])?[0],
        ];
        let slopes = [
            gradient[0],
            outputs.jacobian(&[p])?[0],
            outputs.sparse_jacobian(&[p])?.values()[0],
        ];
        assert_digits(&values.map(f64::from), &[value; 2], 1e-4);
        assert_digits(&slopes.map(f64::from), &[slope; 3], 1e-4);
    }
    Ok(())
}

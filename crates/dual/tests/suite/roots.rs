//! Roots: their derivatives against closed forms, and the search on systems that defeat plain Newton.

use dual::{Error, Function, Precision, ScalarPrimitive, Var, VectorFunction, gradient_of, root};

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close, assert_near};

type System = fn(&[Var]) -> Vec<Var>;

fn solved<T: Precision>(
    system: impl Fn(&[Var]) -> Vec<Var> + Sync,
    guess: &[f64],
) -> Result<Vec<f64>, Error> {
    let guess: Vec<T> = guess.iter().map(|&it| T::narrow(it)).collect();
    let solution = VectorFunction::new(|guess| root(&system, guess))
        .with_precision()
        .value(&guess)?;
    Ok(solution.into_iter().map(T::widen).collect())
}

#[test]
fn a_root_has_the_derivatives_of_its_closed_form() {
    let polar = |p: &[Var]| {
        let misses = |u: &[Var]| vec![u[0] * u[1].cos() - p[0], u[0] * u[1].sin() - p[1]];
        root(misses, &[p[0] + 1.0, 0.1.into()])
    };
    let closed = |p: &[Var]| vec![p[0].hypot(p[1]), p[1].atan2(p[0])];
    let points: &[&[f64]] = &[&[1.0, 0.5], &[0.7, -0.9]];
    assert_twins(&polar, &closed, points, 1e-13);

    let bent = |f: &dyn Fn(&[Var]) -> Vec<Var>, p: &[Var]| {
        gradient_of(|p| gradient_of(|p| f(p)[0] * f(p)[1], p)[1], p)
    };
    assert_twins(&|p| bent(&polar, p), &|p| bent(&closed, p), points, 1e-11);
}

#[test]
fn equations_may_branch_and_call_primitives() -> Outcome {
    let exp = ScalarPrimitive::new("exp", f64::exp, f64::exp).with_second_order(f64::exp);
    let ramp = |u: Var| if u > 0.0 { exp.apply(u) - 1.0 } else { 2.0 * u };
    let inverse = |p: &[Var]| root(|u| vec![ramp(u[0]) - p[0]], &[-1.0]);
    let closed = |p: &[Var]| vec![if p[0] > 0.0 { p[0].ln_1p() } else { 0.5 * p[0] }];
    assert_twins(&inverse, &closed, &[&[-3.0], &[2.0], &[-0.5]], 1e-13);

    let mut f =
        Function::new_with_data(|p, data| root(|u| vec![ramp(u[0]) - p[0] * data[0]], &[-1.0])[0]);
    for scale in [1.0, -1.0, 3.0] {
        f.set_data(&[scale])?;
        assert_near(
            &f.gradient(&[1.0])?,
            &[if scale > 0.0 {
                scale / (1.0 + scale)
            } else {
                -0.5
            }],
            1e-14,
        );
    }
    assert_eq!(f.recordings(), 1);
    Ok(())
}

#[test]
fn hard_systems_are_solved() -> Outcome {
    let cases: [(System, &[f64], &[f64]); 12] = [
        // Whole steps go further and further out, or leave the domain.
        (|u| vec![(u[0] - 1.0).atan()], &[30.0], &[1.0]),
        (
            |u| vec![u[0].ln() + 3.0],
            &[10.0],
            &[0.049_787_068_367_863_944],
        ),
        (
            |u| vec![u[0].exp() - 2.0],
            &[-12.0],
            &[std::f64::consts::LN_2],
        ),
        (
            |u| vec![u[0].exp() - 2.0],
            &[60.0],
            &[std::f64::consts::LN_2],
        ),
        // The slope at the guess is zero, or infinite.
        (|u| vec![u[0].powi(3) - 8.0], &[0.0], &[2.0]),
        (|u| vec![u[0].sqrt() - 3.0], &[0.0], &[9.0]),
        (
            |u| vec![u[0] * u[1] - 6.0, u[0] - 2.0],
            &[0.0, 0.0],
            &[2.0, 3.0],
        ),
        (
            |u| vec![10.0 * (u[1] - u[0] * u[0]), 1.0 - u[0]],
            &[-12.0, 10.0],
            &[1.0, 1.0],
        ),
        // Powell's badly scaled system.
        (
            |u| {
                vec![
                    1e4 * u[0] * u[1] - 1.0,
                    (-u[0]).exp() + (-u[1]).exp() - 1.0001,
                ]
            },
            &[0.0, 1.0],
            &[1.098_159_329_699_805e-5, 9.106_146_739_866_5],
        ),
        (
            |u| vec![u[0] * u[0] - 1e-24, u[1].powi(3) - 1e18],
            &[1.0, 1.0],
            &[1e-12, 1e6],
        ),
        (|u| vec![(u[0] - 1.0).powi(2)], &[3.0], &[1.0]),
        (|u| vec![u[0] - 5.0], &[5.0], &[5.0]),
    ];
    for (system, guess, expected) in cases {
        for (found, tolerance) in [
            (solved::<f64>(system, guess)?, 1e-10),
            (solved::<f32>(system, guess)?, 2e-3),
        ] {
            (found.iter().zip(expected)).for_each(|(&a, &b)| assert_close(&[a], &[b], tolerance));
        }
    }
    // Roots at zero, where no step is small next to the unknown.
    let at_zero: [System; 3] = [
        |u| vec![u[0] * u[0]],
        |u| vec![(u[0] + 0.3).exp() - 0.3_f64.exp() + 1e-17],
        |u| vec![u[0].sin() + u[0].powi(3)],
    ];
    for system in at_zero {
        assert_near(&solved::<f64>(system, &[0.7])?, &[0.0], 1e-15);
    }
    Ok(())
}

/// Where an equation that rises or falls throughout changes its sign.
fn bisected(system: System, [mut low, mut high]: [f64; 2]) -> f64 {
    let is_positive = |u: f64| system(&[u.into()])[0] > 0.0;
    for _ in 0..400 {
        let middle = 0.5 * (low + high);
        if is_positive(middle) == is_positive(low) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

#[test]
fn monotone_equations_are_solved_from_far_away() -> Outcome {
    let cases: [(System, &[f64], [f64; 2]); 6] = [
        // A diode behind a resistor, and a solar module far past its open circuit.
        (
            |u| vec![1e-14 * (u[0] / 0.02585).exp_m1() - (12.0 - u[0]) / 1e3],
            &[12.0, 24.0, 0.0, -5.0],
            [0.0, 1.0],
        ),
        (
            |u| {
                vec![
                    9.0 - 1e-10 * ((400.0 + 0.3 * u[0]) / 1.6).exp_m1()
                        - (400.0 + 0.3 * u[0]) / 300.0
                        - u[0],
                ]
            },
            &[0.0],
            [-5e3, 10.0],
        ),
        (
            |u| vec![(1.0 + u[0]).powi(360) - 6.0],
            &[1.0, 0.0],
            [0.0, 1.0],
        ),
        (
            |u| vec![108.0 * u[0].powi(5) - 1e-97],
            &[1.0, 1e-40],
            [0.0, 1.0],
        ),
        (
            |u| vec![0.05e12 * u[0] + (1e12 * u[0]).atan() - 0.5],
            &[1e-11],
            [0.0, 1.0],
        ),
        (
            |u| vec![u[0] + 3.0 * (100.0 * u[0]).tanh() - 1.0],
            &[1.0, -7.0],
            [0.0, 1.0],
        ),
    ];
    for (system, guesses, bracket) in cases {
        for &guess in guesses {
            let expected = bisected(system, bracket);
            assert_close(&solved::<f64>(system, &[guess])?, &[expected], 1e-11);
            // Another unknown, however large, is no measure for this one.
            let beside = |u: &[Var]| vec![system(u)[0], u[1] / 1e16 - 1.0];
            assert_close(
                &solved::<f64>(beside, &[guess, 1e16])?[..1],
                &[expected],
                1e-11,
            );
        }
    }
    Ok(())
}

#[test]
fn what_only_looks_like_a_root_is_not_returned() {
    let cases: [(System, f64); 7] = [
        (|u| vec![u[0].tan() - u[0]], 1.5 * std::f64::consts::PI),
        (|u| vec![(u[0] - 1.0).recip() + 1.0], 1.0 + f64::EPSILON),
        (|u| vec![(u[0] - 1.0) * (-u[0] * u[0]).exp()], 30.0),
        (
            |u| vec![(u[0] - 31.0) * (-(u[0] - 30.0).powi(2)).exp()],
            0.0,
        ),
        (|u| vec![u[0] - 3e-9 + 1e-9 * (u[0] - 3e-9).signum()], 1e-9),
        (|u| vec![u[0].exp_m1() + 0.002 * u[0].signum()], 0.5),
        (
            |u| vec![u[0] + 3.0 * u[0].sin() - 9.0],
            0.5 * std::f64::consts::PI,
        ),
    ];
    for (index, (system, guess)) in cases.into_iter().enumerate() {
        if let Ok(found) = solved::<f64>(system, &[guess]) {
            let at = |share: f64| system(&[(found[0] + share * (1.0 + found[0].abs())).into()])[0];
            let is_root = at(0.0).abs() < 1e-12 && at(1e-5) * at(-1e-5) < 0.0;
            assert!(is_root, "{index}: {found:?}");
        }
    }
}

#[test]
fn a_root_is_found_under_the_noise_of_larger_terms() -> Outcome {
    let cases: [(System, f64, f64); 3] = [
        (|u| vec![(1e8 + u[0]) - 1e8 - 0.3], 0.3, 3e-8),
        (|u| vec![(1.0 + u[0]) - 1.0 - 1e-10], 1e-10, 1e-15),
        (|u| vec![u[0].exp() - 1.0 - 1e-20], 0.0, 1e-15),
    ];
    for (system, expected, noise) in cases {
        assert_near(&solved::<f64>(system, &[0.0])?, &[expected], noise);
        // Its noise does not hide the progress of an equation that has far to go.
        let beside = |u: &[Var]| vec![system(u)[0], u[1].exp() - 1e-30];
        assert_near(
            &solved::<f64>(beside, &[0.0, 1.0])?,
            &[expected, 1e-30_f64.ln()],
            noise,
        );
    }
    Ok(())
}

#[test]
fn a_search_that_fails_is_an_error() {
    let hopeless: [System; 9] = [
        |u| vec![u[0] * u[0] + 1.0],
        |u| vec![u[0] * u[0] + 1e-12],
        |u| vec![u[0].exp()],
        |u| vec![u[0].recip()],
        |u| vec![u[0].cbrt().powi(2) + 1.0],
        |u| vec![u[0] + u[0].signum()],
        |u| vec![(-(0.01 * u[0]).powi(2)).exp()],
        |u| vec![(-u[0]).ln()],
        |_| vec![1.0.into()],
    ];
    for (index, system) in hopeless.into_iter().enumerate() {
        for outcome in [solved::<f64>(system, &[0.7]), solved::<f32>(system, &[0.7])] {
            assert!(
                matches!(outcome, Err(Error::NoRoot { .. })),
                "{index}: {outcome:?}"
            );
        }
    }
    let mut f = Function::new(|p| root(|u| vec![u[0] * u[0] - p[0]], &[1.0])[0]);
    assert_eq!(f.gradient(&[4.0]).unwrap(), [0.25]);
    assert!(
        f.gradient(&[-4.0])
            .unwrap_err()
            .to_string()
            .starts_with("`root` found no solution")
    );
    assert_eq!(f.gradient(&[1.0]).unwrap(), [0.5]);
}

#[test]
fn the_equations_must_match_the_unknowns() {
    assert_eq!(
        complaint(|x| root(|u| vec![u[0]], x)[0]),
        "`root` has 1 equations for 2 unknowns"
    );
    let mut f = Function::new(|x| x[0] * root(|_| Vec::new(), &[0.0; 0]).len() as f64);
    assert_eq!(f.gradient(&[1.0]).unwrap(), [0.0]);
}

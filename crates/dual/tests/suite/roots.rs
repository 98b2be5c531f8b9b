//! Roots: their derivatives against closed forms, and the search on systems that defeat plain Newton.

use dual::{Error, Function, Precision, ScalarPrimitive, Var, VectorFunction, gradient_of, root};

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close, assert_near};

type System = fn(&[Var]) -> Vec<Var>;

fn solved<T: Precision>(
    system: impl Fn(&[Var]) -> Vec<Var> + Sync,
    guess: &[f64],
) -> Result<Vec<f64>, Error> {
    let guess: Vec<T> = guess.iter().map(|&it| T::constant(it)).collect();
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
    let inverse = |p: &[Var]| root(|u| vec![ramp(u[0]) - p[0]], &[(-1.0).into()]);
    let closed = |p: &[Var]| vec![if p[0] > 0.0 { p[0].ln_1p() } else { 0.5 * p[0] }];
    assert_twins(&inverse, &closed, &[&[-3.0], &[2.0], &[-0.5]], 1e-13);

    let mut f = Function::new_with_data(|p, data| {
        root(|u| vec![ramp(u[0]) - p[0] * data[0]], &[(-1.0).into()])[0]
    });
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
    let mut f = Function::new(|p| root(|u| vec![u[0] * u[0] - p[0]], &[1.0.into()])[0]);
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
    let mut f = Function::new(|x| x[0] * root(|_| Vec::new(), &[]).len() as f64);
    assert_eq!(f.gradient(&[1.0]).unwrap(), [0.0]);
}

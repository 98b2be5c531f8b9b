//! `solve_linear` and sparse roots, against dense elimination and solutions that are known.

use dual::{
    Array, Data, Error, Function, Planning, Var, VectorFunction, gradient_of, hessian_of, iterate,
    root, solve_linear,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::twins::{assert_twins, complaint};
use crate::{Outcome, assert_close, scattered};

type Apply<'a> = &'a dyn Fn(&[Var]) -> Vec<Var>;

/// The twin builds the matrix from unit vectors, and solves it dense.
fn solve(is_twin: bool, apply: Apply, right: &[Var]) -> Vec<Var> {
    if !is_twin {
        return solve_linear(apply, right);
    }
    let n = right.len();
    let image = |axis: usize| {
        Array::column(&apply(&Vec::from_iter(
            (0..n).map(|it| Var::constant(f64::from(it == axis))),
        )))
    };
    let matrix = Array::concat_columns(&Vec::from_iter((0..n).map(|axis| image(axis) - image(n))));
    matrix.solve(Array::column(right) - image(n)).to_vec()
}

/// Diffusion, drift and decay on a ring.
fn ring(u: &[Var], [diffusion, drift, decay]: [Var; 3]) -> Vec<Var> {
    let n = u.len();
    let conductance = |face: usize| diffusion * (1.0 + 0.5 * ((face % n) as f64).sin());
    let entry = |at: usize| {
        let (left, right) = (u[(at + n - 1) % n], u[(at + 1) % n]);
        conductance(at) * (u[at] - left)
            + conductance(at + 1) * (u[at] - right)
            + drift * (right - left)
            + decay * u[at]
    };
    (0..n).map(entry).collect()
}

const POINTS: [&[f64]; 2] = [&[0.7, 0.4, 1.1], &[1.3, -0.6, 0.8]];

fn source(n: usize, x: &[Var]) -> Vec<Var> {
    scattered(n, 3)
        .iter()
        .map(|it| it * x[1] + 0.2 * x[0])
        .collect()
}

#[test]
fn each_factorization_agrees_with_elimination_in_every_mode() {
    let zero = Var::constant(0.0);
    for (n, kind) in [
        (3, 0),
        (30, 0),
        (30, 1),
        (30, 2),
        (30, 3),
        (30, 4),
        (26, 5),
        (36, 6),
    ] {
        let solution = |is_twin: bool, x: &[Var]| {
            let apply = |u: &[Var]| match kind {
                0 => ring(u, [x[0], x[1], x[2]]),
                1 => ring(u, [x[0], zero, x[2]]),
                2 => ring(u, [-x[0], zero, -x[2]]),
                // Symmetric, with a positive diagonal, and indefinite.
                3 => Vec::from_iter((0..n).map(|at| 0.1 * x[2] * u[at] + x[0] * u[n - 1 - at])),
                // No diagonal, and a constant term.
                4 => Vec::from_iter(
                    (0..n).map(|at| 3.0 * x[0] * u[(at + 1) % n] - u[(at + 7) % n] / x[2] + x[1]),
                ),
                6 => Vec::from_iter((0..n).map(|at| {
                    x[0] * u[at]
                        + (0..n)
                            .map(|it| (x[1] * (at * it) as f64).sin() / 40.0 * u[it])
                            .sum::<Var>()
                })),
                _ => (Array::new(n, n, &scattered(n * n, 1)).matmul(Array::column(u)) * x[1]
                    + 9.0 * x[0] * Array::column(u))
                .to_vec(),
            };
            solve(is_twin, &apply, &source(n, x))
        };
        assert_twins(
            &|x| solution(false, x),
            &|x| solution(true, x),
            &POINTS,
            1e-11,
        );
    }
}

#[test]
fn it_works_inside_and_around_the_other_calls() {
    let nests = |is_twin: bool, x: &[Var]| {
        let apply = |u: &[Var]| ring(u, [x[0], x[1], x[2] + 1.0]);
        let stepped = iterate(3, &source(5, x), |u| solve(is_twin, &apply, u));
        let energy = |p: &[Var]| {
            dual::squared_norm(&solve(
                is_twin,
                &|u| ring(u, [p[0], p[1] * x[1], x[2]]),
                &source(4, x),
            ))
        };
        let by_rows = |u: &[Var]| {
            Array::column(u)
                .scan_rows(&[0.0], |s, row| vec![x[1] * s[0] + x[0] * row[0]])
                .to_vec()
        };
        let forces =
            |u: &[Var]| gradient_of(|u| x[0] * (u[0] - u[1]).powi(2) + x[2] * u[1] * u[1], u);
        [
            stepped,
            hessian_of(energy, &x[..2]).to_vec(),
            solve(is_twin, &by_rows, &source(4, x)),
            solve(is_twin, &forces, &x[..2]),
            solve(is_twin, &|u| solve(is_twin, &apply, u), &source(3, x)),
        ]
        .concat()
    };
    assert_twins(&|x| nests(false, x), &|x| nests(true, x), &POINTS, 1e-10);
}

#[test]
fn data_and_branches_on_coefficients_are_followed() -> Outcome {
    let load = Data::new(&[1.0, 2.0]);
    let mut f = Function::new(|k| {
        let stiffness = if k[0] > 0.0 { k[0] } else { -2.0 * k[0] };
        solve_linear(|u| vec![stiffness * u[0], u[1] - u[0]], &load.get())[1]
    });
    assert_eq!(
        [f.gradient(&[2.0])?, f.gradient(&[-1.0])?],
        [[-0.25], [0.5]]
    );
    load.set(&[4.0, 0.0]);
    assert_eq!((f.gradient(&[2.0])?, f.recordings()), (vec![-1.0], 2));
    Ok(())
}

#[test]
fn a_closure_that_is_not_linear_is_an_error_or_right() -> Outcome {
    let bends: [fn(Var) -> Var; 6] = [
        |u| u * u + u,
        |u| u.abs() + 2.0 * u,
        |u| u + u.powi(3),
        Var::sqrt,
        |u| u + u.floor(),
        |u| if u > 0.0 { u } else { 2.0 * u },
    ];
    for bend in bends {
        let outcome = Function::new(|x| solve_linear(|u| vec![bend(u[0])], x)[0]).value(&[2.0]);
        assert!(matches!(outcome, Err(Error::NotLinear(_))), "{outcome:?}");
    }
    // It is linear where it is recorded, and only there.
    let mut f = Function::new(|p| solve_linear(|u| vec![u[0] + p[0] * u[0].powi(3)], &[2.0])[0]);
    assert_eq!(f.gradient(&[0.0])?, [-8.0]);
    assert!(
        f.value(&[1.0])
            .ok()
            .is_none_or(|it| (it - 1.0).abs() < 1e-14)
    );
    assert_eq!(
        complaint(|x| solve_linear(|u| vec![u[0]], x)[0]),
        "the closure of `solve_linear` gave 1 numbers for a right side of 2"
    );
    Ok(())
}

#[test]
fn a_singular_system_is_an_error_on_replay_too() -> Outcome {
    for (n, drift, planning) in [
        (2, 0.0, Planning::Never),
        (7, 0.3, Planning::Eager),
        (500, 0.0, Planning::Never),
        (500, 0.3, Planning::Eager),
    ] {
        // With no decay, a constant can be added to any solution. This right side has one.
        let right = Vec::from_iter((0..n).map(|it| f64::from(it == 0) - f64::from(it == 1)));
        let mean = |k: &[Var]| solve_linear(|u| ring(u, [k[0], drift.into(), k[1]]), &right)[0];
        let mut f = Function::new(mean).with_planning(planning);
        let mut single = f.clone().with_precision::<f32>();
        for _ in 0..2 {
            assert!(matches!(f.gradient(&[0.7, 0.0]), Err(Error::Singular(_))));
            assert!(matches!(single.value(&[0.7, 0.0]), Err(Error::Singular(_))));
            assert!(f.value(&[0.7, 1e-11])?.is_finite() && single.value(&[0.7, 1e-4])?.is_finite());
        }
        assert!(f.value(&[f64::NAN, 1.0])?.is_nan());
    }
    for n in [3, 40] {
        let lacking = |x: &[Var]| {
            solve_linear(
                |u| Vec::from_iter((0..n).map(|it| x[0] * u[it / 2])),
                &vec![1.0; n],
            )[0]
        };
        assert!(matches!(
            Function::new(lacking).value(&[1.0]),
            Err(Error::Singular(_))
        ));
    }
    Ok(())
}

/// Its inverse has entries of 2^99, and yet every digit of the solution is known.
#[test]
fn growth_is_not_taken_for_singularity() -> Outcome {
    let doubling = |u: &[Var], rate: Var| {
        Vec::from_iter((0..100).map(|at| {
            if at == 0 {
                u[0]
            } else {
                u[at] - rate * u[at - 1]
            }
        }))
    };
    let first = Vec::from_iter((0..100).map(|at| f64::from(at == 0)));
    let mut f = Function::new(|x| solve_linear(|u| doubling(u, x[0]), &first)[99]);
    assert_close(&f.gradient(&[2.0])?, &[99.0 * 2.0_f64.powi(98)], 1e-13);
    Ok(())
}

#[test]
fn units_of_unknowns_and_equations_change_nothing() -> Outcome {
    for seed in 0..120 {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (n, share) = (
            [4, 20, 60, 200][seed as usize % 4],
            [0.1, 1.0][seed as usize / 4 % 2],
        );
        let mut unit = |_| {
            2.0_f64.powi(generator.random_range(-60..=60) * i32::from(generator.random_bool(share)))
        };
        let [of_unknowns, of_equations] = [(); 2].map(|()| Vec::from_iter((0..n).map(&mut unit)));
        let solution = |x: &[Var], [columns, rows]: [&[f64]; 2]| {
            let times = |entries: &[Var], units: &[f64]| {
                Vec::from_iter(entries.iter().zip(units).map(|(it, unit)| it * unit))
            };
            let apply = |u: &[Var]| times(&ring(&times(u, columns), [x[0], x[1], x[2]]), rows);
            times(&solve_linear(apply, &times(&source(n, x), rows)), columns)
        };
        let ones = vec![1.0; n];
        let mut plain = VectorFunction::new(|x| solution(x, [&ones, &ones]));
        let mut scaled = VectorFunction::new(|x| solution(x, [&of_unknowns, &of_equations]));
        let x = [0.7, [0.0, 2.0, 0.3][seed as usize % 3], 0.05];
        assert_close(&scaled.value(&x)?, &plain.value(&x)?, 1e-11);
        assert_close(
            &scaled.transposed_product(&x, &ones)?,
            &plain.transposed_product(&x, &ones)?,
            1e-10,
        );
        assert!(
            matches!(scaled.value(&[x[0], x[1], 0.0]), Err(Error::Singular(_))),
            "seed {seed}"
        );
    }
    Ok(())
}

/// Dense, its Jacobian would take 3 GB.
#[test]
fn a_sparse_root_is_solved_sparse() -> Outcome {
    const N: usize = 20_000;
    let mut f = Function::new(|p| {
        let misses = |u: &[Var]| {
            Vec::from_iter((0..N).map(|at| {
                2.0 * u[at] - u[(at + 1) % N] - u[(at + N - 1) % N] + u[at].powi(3) - p[0]
            }))
        };
        root(misses, &[1.0; N])[N / 2]
    });
    assert_close(&[f.value(&[8.0])?], &[2.0], 1e-14);
    assert_close(&f.gradient(&[8.0])?, &[1.0 / 12.0], 1e-13);
    assert_close(&f.hessian(&[8.0])?, &[-1.0 / 144.0], 1e-12);
    Ok(())
}

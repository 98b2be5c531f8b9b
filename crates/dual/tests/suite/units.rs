//! The law of units: a power of two on a variable, an equation or a matrix changes no digit that matters,
//! and no verdict.

use dual::{Array, Error, Function, Var, VectorFunction, root};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Outcome, assert_close};

type System = fn(&[Var]) -> Vec<Var>;

/// Each is 1 or 2^±60, or something between.
fn units(generator: &mut Xoshiro256PlusPlus, len: usize) -> Vec<f64> {
    let mut power = |_| match generator.random_range(0..4) {
        0 => 0,
        1 => 60,
        2 => -60,
        _ => generator.random_range(-60..60),
    };
    (0..len).map(|index| 2.0_f64.powi(power(index))).collect()
}

fn entries(generator: &mut Xoshiro256PlusPlus, len: usize) -> Vec<f64> {
    (0..len)
        .map(|_| generator.random_range(-1.0..1.0))
        .collect()
}

fn times(entries: &[Var], units: &[f64]) -> Vec<Var> {
    entries
        .iter()
        .zip(units)
        .map(|(it, unit)| it * unit)
        .collect()
}

fn over(entries: &[Var], units: &[f64]) -> Vec<Var> {
    entries
        .iter()
        .zip(units)
        .map(|(it, unit)| it / unit)
        .collect()
}

/// The root in the system's own units, with its slope in a shift of the first equation.
fn solved_in(
    system: System,
    guess: &[f64],
    [unknowns, equations]: [&[f64]; 2],
) -> Result<Vec<f64>, Error> {
    let guess: Vec<Var> = guess.iter().map(|&it| it.into()).collect();
    let mut f = VectorFunction::new(|shift| {
        let shifted = |u: &[Var]| {
            let mut residuals = system(&over(u, unknowns));
            residuals[0] += shift[0];
            times(&residuals, equations)
        };
        over(&root(shifted, &times(&guess, unknowns)), unknowns)
    });
    Ok([f.value(&[0.0])?, f.jacobian(&[0.0])?.into()].concat())
}

#[test]
fn a_root_and_its_refusal_are_the_same_in_any_units() {
    let systems: [(System, &[f64]); 10] = [
        (|u| vec![0.05 * u[0] + u[0].atan() - 0.5], &[10.0]),
        (|u| vec![u[0].powi(3) - 8.0], &[0.0]),
        (|u| vec![(1e8 + u[0]) - 1e8 - 0.3], &[0.0]),
        (
            |u| vec![u[0].exp() - 2.0, u[1] - u[0] * u[0]],
            &[200.0, 0.0],
        ),
        (
            |u| vec![u[0] + 3.0 * (100.0 * u[0]).tanh() - 1.0, u[1] - 1.0],
            &[1.0, 1.0],
        ),
        (
            |u| vec![10.0 * (u[1] - u[0] * u[0]), 1.0 - u[0]],
            &[-12.0, 10.0],
        ),
        (
            |u| vec![u[0] + u[1] - 1.0, u[1].sin() + u[2], u[2].exp() - u[0]],
            &[0.0; 3],
        ),
        (|u| vec![u[0] - 3.0 + (u[0] - 3.0).signum()], &[3.5]),
        (|u| vec![u[0] * u[0] + 1e-3, u[1] - 2.0], &[1.0, 1.0]),
        (|u| vec![(-u[0] * u[0]).exp()], &[1.0]),
    ];
    let generator = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    for (index, (system, guess)) in systems.into_iter().enumerate() {
        let ones = vec![1.0; guess.len()];
        let expected = solved_in(system, guess, [&ones; 2]);
        assert_eq!(expected.is_ok(), index < 7, "{index}: {expected:?}");
        for _ in 0..12 {
            let [unknowns, equations] = [(); 2].map(|()| units(generator, guess.len()));
            match (solved_in(system, guess, [&unknowns, &equations]), &expected) {
                // That root is a double one, and has no slope.
                (Ok(found), _) if index == 6 => {
                    assert_close(&found[..3], &[1.0, 0.0, 0.0], 1e-7);
                    assert!(found[3..].iter().all(|slope| slope.is_nan()));
                }
                (Ok(found), Ok(expected)) => assert_close(&found, expected, 1e-7),
                (Err(Error::NoRoot { .. }), Err(_)) => {}
                (found, _) => panic!("{index} in {unknowns:?}, {equations:?}: {found:?}"),
            }
        }
    }
}

/// The matrix with its rows and its columns multiplied by these.
fn scaled(matrix: Array, [rows, columns]: [&[f64]; 2]) -> Array {
    matrix * Array::column(rows) * Array::row(columns)
}

fn inverses(units: &[f64]) -> Vec<f64> {
    units.iter().map(|unit| unit.recip()).collect()
}

#[test]
fn matrix_functions_are_the_same_in_any_units() -> Outcome {
    const N: usize = 4;
    /// Each takes a matrix to other units, and its result back.
    type Operation = fn(Array, &[f64], &[f64]) -> Array;
    fn positive(a: Array) -> Array {
        a.matmul(a.transpose())
            + Array::new(
                N,
                N,
                &[0, 1, 2, 3]
                    .map(|row| [0, 1, 2, 3].map(|it| f64::from(it == row)))
                    .concat(),
            )
    }
    let operations: [(&str, Operation); 8] = [
        ("inverse", |a, r, c| {
            scaled(scaled(a, [r, c]).inverse(), [c, r])
        }),
        ("solve", |a, r, c| {
            scaled(a, [r, c]).solve(Array::column(r)) * Array::column(c)
        }),
        ("determinant", |a, r, c| {
            (scaled(a, [r, c]).determinant() / r.iter().chain(c).product::<f64>()).into()
        }),
        ("ln_determinant", |a, r, _| {
            (scaled(positive(a), [r, r]).ln_determinant() - 2.0 * r.iter().product::<f64>().ln())
                .into()
        }),
        ("cholesky", |a, r, _| {
            scaled(positive(a), [r, r]).cholesky() / Array::column(r)
        }),
        ("matrix_exp", |a, r, _| {
            scaled(scaled(a, [r, &inverses(r)]).matrix_exp(), [&inverses(r), r])
        }),
        ("symmetric_eigen", |a, r, _| {
            let (values, vectors) = (a * r[0]).symmetric_eigen();
            Array::concat_columns(&[values / r[0], vectors])
        }),
        ("singular_values", |a, r, _| {
            (a * r[0]).singular_values() / r[0]
        }),
    ];
    for seed in 0..12 {
        let generator = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let [x, v, weights] = [N * N, N * N, N * N + N].map(|len| entries(generator, len));
        let [rows, columns] = [(); 2].map(|()| units(generator, N));
        for (name, operation) in operations {
            let answers = |rows: &[f64], columns: &[f64]| {
                let mut f = Function::new(|x| {
                    let result = operation(Array::new(N, N, x), rows, columns).to_vec();
                    times(&result, &weights).into_iter().sum()
                });
                Ok::<_, Error>(
                    [
                        vec![f.value(&x)?],
                        f.gradient(&x)?,
                        f.hessian_product(&x, &v)?,
                    ]
                    .concat(),
                )
            };
            println!("{name}, seed {seed}");
            assert_close(
                &answers(&rows, &columns)?,
                &answers(&[1.0; N], &[1.0; N])?,
                1e-10,
            );
        }
    }
    Ok(())
}

#[test]
fn a_matrix_is_singular_or_not_in_any_units() -> Outcome {
    for seed in 0..200 {
        let generator = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let n = generator.random_range(2..30);
        let [rows, columns] = [(); 2].map(|()| units(generator, n));
        let x = entries(generator, 2 * n * n);
        for rank in [n - 1, n] {
            let mut f = Function::new(|x| {
                let [left, right] = [0, n * n].map(|start| &x[start..][..n * rank]);
                let a = Array::new(n, rank, left).matmul(Array::new(rank, n, right));
                scaled(a, [&rows, &columns])
                    .solve(Array::column(&rows))
                    .get(0, 0)
            });
            assert_eq!(f.value(&x)?.is_finite(), rank == n, "seed {seed}");
        }
    }
    Ok(())
}

//! Factorizations, against textbook algorithms in scalar operations and against nalgebra.

use dual::{Array, Function, Var, VectorFunction, gradient_of, hessian_of};
#[cfg(feature = "nalgebra")]
use nalgebra::DMatrix;

use crate::twins::{Closure, assert_twins, complaint, plain};
use crate::{Outcome, assert_close, scattered};

fn square(x: &[Var]) -> Array {
    Array::new(x.len().isqrt(), x.len().isqrt(), x)
}

/// Positive definite in either triangle, and not symmetric.
fn dominant(n: usize, seed: u32) -> Vec<f64> {
    let entry = |(at, it): (usize, f64)| {
        it + if at % (n + 1) == 0 {
            n as f64 + 1.0
        } else {
            0.0
        }
    };
    scattered(n * n, seed)
        .into_iter()
        .enumerate()
        .map(entry)
        .collect()
}

/// Σ λ³ of the symmetric matrix, and Σ σ⁴, each with its twin.
const SPECTRAL_SUMS: [[&Closure; 2]; 2] = [
    [
        &|x| vec![square(x).symmetric_eigenvalues().powi(3).sum()],
        &|x| {
            let s = plain::symmetric(x);
            vec![plain::trace(&plain::product(&s, &plain::product(&s, &s)))]
        },
    ],
    [&|x| vec![square(x).singular_values().powi(4).sum()], &|x| {
        let gram = plain::product(x, &plain::transposed(x));
        vec![plain::trace(&plain::product(&gram, &gram))]
    }],
];

/// The square of the symmetric matrix, by way of its eigenvectors.
const SQUARES: [&Closure; 2] = [
    &|x| {
        let (values, vectors) = square(x).symmetric_eigen();
        (vectors * values.powi(2).transpose())
            .matmul(vectors.transpose())
            .to_vec()
    },
    &|x| plain::product(&plain::symmetric(x), &plain::symmetric(x)),
];

fn twins() -> Vec<[&'static Closure<'static>; 2]> {
    fn right(x: &[Var]) -> Vec<Var> {
        x.iter().map(|it| it.sin()).collect()
    }
    let own: [[&Closure; 2]; 8] = [
        [&|x| square(x).cholesky().to_vec(), &|x| plain::cholesky(x)],
        [&|x| square(x).solve(square(&right(x))).to_vec(), &|x| {
            plain::product(&plain::inverse(x), &right(x))
        }],
        [
            &|x| {
                square(x)
                    .solve_lower(square(&right(x)).transpose())
                    .to_vec()
            },
            &|x| {
                plain::product(
                    &plain::inverse(&plain::lower(x)),
                    &plain::transposed(&right(x)),
                )
            },
        ],
        [
            &|x| square(x).transpose().solve_upper(square(x)).to_vec(),
            &|x| plain::product(&plain::inverse(&plain::transposed(&plain::lower(x))), x),
        ],
        [&|x| square(x).inverse().to_vec(), &|x| plain::inverse(x)],
        [&|x| vec![square(x).determinant()], &|x| {
            vec![plain::determinant(x)]
        }],
        [&|x| vec![square(x).ln_determinant()], &|x| {
            vec![plain::determinant(x).ln()]
        }],
        [&|x| square(x).matrix_exp().to_vec(), &|x| {
            plain::exponential(x)
        }],
    ];
    [&own[..], &SPECTRAL_SUMS, &[SQUARES]].concat()
}

#[test]
fn each_operation_has_the_derivatives_of_its_twin() {
    for [closure, twin] in twins() {
        for n in [1, 3] {
            assert_twins(closure, twin, &[&dominant(n, 0), &dominant(n, 1)], 1e-11);
        }
    }
}

#[test]
fn each_operation_has_fourth_derivatives() {
    let bent = |closure: &Closure, x: &[Var]| {
        let total = |u: &[Var]| closure(u).iter().map(|it| (0.1 * it).sin()).sum();
        let slope = |u: &[Var]| {
            gradient_of(total, u)
                .iter()
                .zip(u)
                .map(|(a, b)| a * b)
                .sum()
        };
        gradient_of(slope, x)
    };
    for [closure, twin] in twins() {
        assert_twins(
            &|x| bent(closure, x),
            &|x| bent(twin, x),
            &[&[1.3, 0.2, -0.4, 0.7]],
            1e-9,
        );
    }
}

#[test]
fn a_determinant_is_right_at_every_rank() {
    let points: [&[f64]; 5] = [
        &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0],
        &[1.0, 2.0, 3.0, 2.0, 4.0, 6.0, -1.0, -2.0, -3.0],
        &[0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 1.0, 0.0],
        &[0.0, 1.0, 2.0, 0.0, 3.0, 1.0, 0.0, 1.0, 1.0],
        &[0.0; 9],
    ];
    let (own, twin) = (|x: &[Var]| square(x).determinant(), plain::determinant);
    assert_twins(&|x| vec![own(x)], &|x| vec![twin(x)], &points, 1e-13);
    assert_twins(
        &|x| hessian_of(own, x).to_vec(),
        &|x| hessian_of(twin, x).to_vec(),
        &points,
        1e-13,
    );
}

#[test]
fn sums_over_a_spectrum_are_right_where_it_repeats() -> Outcome {
    let points = [
        [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        [2.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0, 1.0, 2.0],
        [1.0, 0.0, 0.0, 0.0, 1.0 + 1e-12, 0.0, 0.0, 0.0, 3.0],
        [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    ];
    for ([closure, twin], x) in SPECTRAL_SUMS.iter().flat_map(|it| points.map(|x| (it, x))) {
        let [mut f, mut g] = [closure, twin].map(|it| Function::new(|x| it(x)[0]));
        f.value(&dominant(3, 0))?;
        assert_close(&f.gradient(&x)?, &g.gradient(&x)?, 1e-13);
        assert_close(&f.hessian(&x)?, &g.hessian(&x)?, 1e-8);

        let [mut f, mut g] =
            [closure, twin].map(|it| VectorFunction::new(|x| hessian_of(|u| it(u)[0], x).to_vec()));
        assert_close(&f.value(&x)?, &g.value(&x)?, 1e-8);
    }
    for x in points {
        let [mut f, mut g] = SQUARES.map(VectorFunction::new);
        assert_close(&f.jacobian(&x)?, &g.jacobian(&x)?, 1e-8);
    }
    // These stay repeated wherever the point goes.
    let family = |x: &[Var]| -> Vec<Var> {
        (0..9)
            .map(|at| x[1].sin() + x[0] * x[0] * f64::from(at % 4 == 0))
            .collect()
    };
    for [closure, twin] in SPECTRAL_SUMS.into_iter().chain([SQUARES]) {
        assert_twins(
            &|x| closure(&family(x)),
            &|x| twin(&family(x)),
            &[&[0.8, 0.3]],
            1e-12,
        );
    }
    Ok(())
}

#[test]
fn singular_values_take_any_shape_and_rank() -> Outcome {
    for (rows, columns) in [(4, 2), (2, 4), (1, 8)] {
        let matrix = |x: &[Var]| Array::new(rows, columns, x);
        let own = |x: &[Var]| vec![matrix(x).singular_values().powi(4).sum()];
        let twin = |x: &[Var]| vec![matrix(x).matmul(matrix(x).transpose()).squared_norm()];
        assert_twins(&own, &twin, &[&scattered(8, 0)], 1e-12);
        let nested = |f: &Closure, x: &[Var]| gradient_of(|u| f(u)[0], x);
        assert_twins(
            &|x| nested(&own, x),
            &|x| nested(&twin, x),
            &[&scattered(8, 0)],
            1e-11,
        );

        let mut f = Function::new(|x| matrix(x).singular_values().squared_norm());
        let v = scattered(8, 1);
        assert_close(
            &f.hessian_product(&[1.0; 8], &v)?,
            &v.iter().map(|it| 2.0 * it).collect::<Vec<_>>(),
            1e-8,
        );
    }
    Ok(())
}

#[cfg(feature = "nalgebra")]
#[test]
fn large_matrices_agree_with_nalgebra() -> Outcome {
    let (n, x) = (150, dominant(150, 0));
    let (a, sorted) = (DMatrix::from_row_slice(n, n, &x), |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        all
    });
    let value = |closure: fn(Array) -> Array| {
        VectorFunction::new(|x| closure(square(x)).to_vec()).value(&x)
    };
    let by_rows = |matrix: DMatrix<f64>| matrix.transpose().as_slice().to_vec();
    assert_close(
        &value(|a| a.cholesky())?,
        &by_rows(a.clone().cholesky().unwrap().l()),
        1e-13,
    );
    assert_close(
        &value(|a| (a / 9.0).matrix_exp())?,
        &by_rows((&a / 9.0).exp()),
        1e-12,
    );
    assert_close(
        &value(|a| a.symmetric_eigenvalues())?,
        &sorted(a.symmetric_eigenvalues().as_slice().to_vec()),
        1e-13,
    );
    assert_close(
        &value(|a| a.singular_values())?,
        a.singular_values().as_slice(),
        1e-13,
    );

    // The determinant itself would overflow.
    let mut f = Function::new(|x| square(x).ln_determinant());
    let scaled = (&a / 150.0).determinant().ln() + 150.0 * 150.0_f64.ln();
    assert_close(&[f.value(&x)?], &[scaled], 1e-13);
    assert_close(&f.gradient(&x)?, a.try_inverse().unwrap().as_slice(), 1e-13);
    Ok(())
}

#[test]
fn a_matrix_with_no_result_gives_nan_and_says_why() -> Outcome {
    let mut f = Function::new(|x| square(x).cholesky().get(0, 0));
    for x in [
        [1.0, 0.0, 2.0, 1.0],
        [1.0, 0.0, 1.0, 1.0],
        [1.0, 0.0, 0.0, f64::NAN],
    ] {
        assert!(f.value(&x)?.is_nan() && f.gradient(&x)?[0].is_nan());
    }
    let cause = f.explain_non_finite(&[1.0, 0.0, 2.0, 1.0])?.unwrap();
    assert_eq!(
        (&*cause.operation, cause.location.unwrap().file()),
        ("cholesky", file!())
    );
    assert_eq!(f.value(&[4.0, f64::NAN, 0.0, 1.0])?, 2.0);

    for [closure, _] in twins() {
        for bad in [f64::NAN, f64::INFINITY] {
            let values = VectorFunction::new(closure).value(&[bad, 1.0, bad, 3.0])?;
            assert!(values.iter().any(|it| !it.is_finite()), "{values:?}");
        }
    }
    assert!(
        Function::new(|x| square(x).ln_determinant())
            .value(&[0.0, 1.0, 1.0, 0.0])?
            .is_nan()
    );
    assert!(
        !Function::new(|x| square(x).inverse().sum())
            .value(&[1.0; 4])?
            .is_finite()
    );

    let mut unused = Function::new(|x| (square(x).cholesky(), x[0] * x[3]).1);
    assert_eq!(
        unused.gradient(&[-1.0, 0.0, 0.0, 2.0])?,
        [2.0, 0.0, 0.0, -1.0]
    );
    Ok(())
}

#[test]
fn empty_and_sliced_matrices_work() {
    let own = |x: &[Var]| {
        let (empty, corner) = (square(&[]), square(x).slice(1.., 1..));
        assert!(empty.cholesky().is_empty() && empty.symmetric_eigenvalues().is_empty());
        assert!(empty.matrix_exp().is_empty() && empty.singular_values().is_empty());
        vec![
            empty.determinant() + empty.ln_determinant(),
            corner.determinant(),
            corner.diagonal().sum(),
        ]
    };
    let twin = |x: &[Var]| vec![1.0.into(), x[4] * x[8] - x[5] * x[7], x[4] + x[8]];
    assert_twins(&own, &twin, &[&dominant(3, 0)], 1e-14);
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    assert_eq!(
        complaint(|x| Array::row(x).cholesky().sum()),
        "`cholesky` needs a square matrix, not a 1 x 2 one"
    );
    assert_eq!(
        complaint(|x| square(&x[..1]).solve(Array::column(x)).sum()),
        "`solve` with a 1 x 1 matrix cannot take a 2 x 1 right side"
    );
}

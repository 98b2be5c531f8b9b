//! Matrices whose entries or modes are far apart in size.

use dual::{Array, Function, Var, VectorFunction};

use crate::{Outcome, assert_close};

fn square(entries: &[Var]) -> Array {
    Array::new(entries.len().isqrt(), entries.len().isqrt(), entries)
}

fn k(value: f64) -> Var {
    Var::constant(value)
}

#[track_caller]
fn assert_each(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (&found, &expected) in found.iter().zip(expected) {
        assert_close(&[found], &[expected], tolerance);
    }
}

#[test]
fn a_slow_decay_survives_a_fast_one() -> Outcome {
    for fast in [1e3, 1.3e15, 1e17, 1e100] {
        let mut parent = Function::new(|r| {
            square(&[-r[0], k(0.0), r[0], k(-fast)])
                .matrix_exp()
                .get(0, 0)
        });
        let left = (-0.155_f64).exp();
        let x = [0.155];
        let found = [
            parent.value(&x)?,
            parent.gradient(&x)?[0],
            parent.hessian(&x)?[0],
        ];
        assert_each(&found, &[left, -left, left], 1e-12);

        // Two states swap quickly, and one of them leaks. The matrix has no triangular form.
        let mut leak = Function::new(|r| {
            let rates = [
                -r[0],
                k(1.0),
                k(0.0),
                r[0],
                k(-fast - 1.0),
                k(0.0),
                k(0.0),
                k(fast),
                k(0.0),
            ];
            square(&rates).matrix_exp().get(0, 0)
        });
        if fast > 1e15 {
            assert_each(
                &[leak.value(&x)?, leak.gradient(&x)?[0]],
                &[left, -left],
                1e-12,
            );
        }
    }
    Ok(())
}

#[test]
fn an_oscillator_is_right_at_any_frequency() -> Outcome {
    // x(1) for x'' + 0.2 x' + w² x = 0, from rest at 1.
    let closed = |w: &[Var]| {
        let turn = (w[0] * w[0] - 0.01).sqrt();
        (-0.1_f64).exp() * (turn.cos() + 0.1 * turn.sin() / turn)
    };
    let mut closed = Function::new(closed);
    for hertz in [1.0, 1e6, 1e15, 1e-15] {
        let mut f = Function::new(|w| {
            let rates = square(&[k(0.0), k(1.0), -(w[0] * hertz).powi(2), k(-0.2 * hertz)]);
            (rates / hertz).matrix_exp().get(0, 0)
        });
        assert_close(&[f.value(&[1.0])?], &[closed.value(&[1.0])?], 1e-14);
        assert_close(&f.gradient(&[1.0])?, &closed.gradient(&[1.0])?, 1e-13);
    }
    Ok(())
}

#[test]
fn an_exponential_keeps_tiny_and_lopsided_entries() -> Outcome {
    let mut f = VectorFunction::new(|x| square(x).matrix_exp().to_vec());
    let e = std::f64::consts::E;
    assert_each(
        &f.value(&[1.0, 1e17, 0.0, -1.0])?,
        &[e, 1e17 * 1.0_f64.sinh(), 0.0, e.recip()],
        1e-14,
    );
    let [tiny, tinier] = [-50.0, -300.0].map(f64::exp);
    assert_each(
        &f.value(&[-50.0, 0.0, 1.0, -300.0])?,
        &[tiny, 0.0, tiny / 250.0, tinier],
        1e-12,
    );
    Ok(())
}

#[test]
fn small_eigenvalues_are_not_tied_beside_a_stiff_one() -> Outcome {
    let spectral = |a: Array, function: fn(Array) -> Array| {
        let (values, vectors) = a.symmetric_eigen();
        (vectors * function(values).transpose()).matmul(vectors.transpose())
    };
    let block = |[a, b, c]: [Var; 3], stiff: f64| {
        square(&[k(stiff), k(0.0), k(0.0), k(0.0), a, b, k(0.0), b, c])
    };
    let mut rebuilt =
        Function::new(|u| spectral(block([k(1e-3), u[0], k(2e-3)], 1e12), |it| it).get(2, 1));
    assert_close(&rebuilt.gradient(&[1e-4])?, &[1.0], 1e-12);

    let inverse =
        Function::new(|x| spectral(block([x[0], x[1], x[2]], 1e6), Array::recip).get(2, 1));
    let slopes = inverse.with_precision::<f32>().gradient(&[1.0, 0.0, 1.0])?;
    assert_close(
        &slopes.into_iter().map(f64::from).collect::<Vec<_>>(),
        &[0.0, -1.0, 0.0],
        1e-4,
    );
    Ok(())
}

#[test]
fn singular_values_of_low_rank_descend() -> Outcome {
    for n in [128, 131, 144] {
        let star = |at: usize| f64::from((at / n == 0) != at.is_multiple_of(n));
        let repeated = |at: usize| (((3 * (at / n) + at % n % 3).pow(2)) as f64).sin();
        let mut f = VectorFunction::new(|x| square(x).singular_values().to_vec());
        let values = f.value(&(0..n * n).map(star).collect::<Vec<_>>())?;
        assert_close(&values[..2], &[(n as f64 - 1.0).sqrt(); 2], 1e-12);
        let values = f.value(&(0..n * n).map(repeated).collect::<Vec<_>>())?;
        assert!(values.is_sorted_by(|a, b| a >= b) && values[2] > 1.0 && values[3] < 1e-9);
    }
    Ok(())
}

#[test]
fn only_a_matrix_that_is_singular_to_rounding_has_no_inverse() -> Outcome {
    let mut solve = Function::new(|x| square(x).inverse().get(0, 0));
    let mut logarithm = Function::new(|x| square(x).ln_determinant());
    let digits = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
    for x in [digits, digits.map(|it| it / 10.0)] {
        assert!(solve.value(&x)?.is_nan());
        assert_eq!(logarithm.value(&x)?, f64::NEG_INFINITY);
    }
    // Hilbert's matrix has a condition of 1e13, and n² in the corner of its inverse.
    let hilbert: Vec<f64> = (0..100)
        .map(|at| 1.0 / f64::from(1 + at / 10 + at % 10))
        .collect();
    assert_close(&[solve.value(&hilbert)?], &[100.0], 1e-3);
    Ok(())
}

#[test]
fn a_subnormal_pivot_is_no_zero() -> Outcome {
    let mut determinant = Function::new(|x| square(x).determinant());
    assert_close(
        &[determinant.value(&[4e-310, 1.0, 1e-310, 1.0])?],
        &[3e-310],
        1e-10,
    );
    let mut logarithm = Function::new(|x| square(x).ln_determinant());
    let expected = 5.0_f64.ln() - 620.0 * 10.0_f64.ln();
    assert_close(
        &[logarithm.value(&[2e-310, 1e-310, 1e-310, 3e-310])?],
        &[expected],
        1e-12,
    );
    Ok(())
}

/// The sum of the squared eigenvalues of `offset + [a b; b -a]`, less the offset, is 2 a² + 2 b².
fn spread(offset: f64, x: &[Var]) -> Var {
    let matrix = square(&[offset + x[0], x[1], x[1], offset - x[0]]);
    (matrix.symmetric_eigenvalues() - offset).squared_norm()
}

#[test]
fn a_hessian_is_right_at_every_gap_between_eigenvalues() -> Outcome {
    for power in 0..=16 {
        let gap = 0.1_f64.powi(power);
        let found = Function::new(|x| spread(1.0, x)).hessian(&[0.6 * gap, 0.8 * gap])?;
        assert_close(&found, &[4.0, 0.0, 0.0, 4.0], 1e-4);
    }
    Ok(())
}

#[test]
fn an_offset_does_not_hide_the_turning_of_eigenvectors() -> Outcome {
    // The first vector of [1 b; b -1] has the product of its entries equal to -b / 2, to first order.
    let turned = |offset: f64| {
        Function::new(move |x| {
            let matrix = square(&[k(offset + 1.0), x[0], x[0], k(offset - 1.0)]);
            let vectors = matrix.symmetric_eigen().1;
            vectors.get(0, 0) * vectors.get(1, 0)
        })
    };
    for offset in [0.0, 1e6, 1e10, 1e12] {
        assert_close(&turned(offset).gradient(&[0.0])?, &[-0.5], 1e-6);
    }
    let single = turned(1e4).with_precision::<f32>().gradient(&[0.0])?;
    assert_close(&[f64::from(single[0])], &[-0.5], 1e-4);
    Ok(())
}

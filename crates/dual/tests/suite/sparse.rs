//! Sparse Jacobians and Hessians, against dense ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dual::{Array, Error, Function, ScalarPrimitive, SparseMatrix, Var, VectorFunction, iterate};

use crate::twins::Closure;
use crate::{Outcome, assert_close, scattered};

fn dense(matrix: &SparseMatrix) -> Vec<f64> {
    let mut entries = vec![0.0; matrix.rows() * matrix.columns()];
    for (column, ends) in matrix.column_starts().windows(2).enumerate() {
        let rows = &matrix.row_indices()[ends[0]..ends[1]];
        assert!(rows.is_sorted_by(|a, b| a < b));
        for (row, &value) in rows.iter().zip(&matrix.values()[ends[0]..]) {
            entries[row * matrix.columns() + column] = value;
        }
    }
    entries
}

#[test]
fn patterns_hold_every_entry_and_no_more() -> Outcome {
    fn smoothed(u: &[Var]) -> Vec<Var> {
        (0..u.len())
            .map(|i| u[i].sin() * u[(i + 1) % u.len()])
            .collect()
    }
    let closures: [&Closure; 9] = [
        &|x| x.windows(3).map(|w| w[0] * w[2].exp()).collect(),
        &|x| {
            x.iter()
                .map(|it| it * x[0].sin())
                .chain([x.iter().map(|it| it.cos()).sum()])
                .collect()
        },
        &|x| vec![x[3], 2.0.into(), x[3], x[5].floor() + x[6].powi(2)],
        &|x| {
            Array::new(6, 4, x)
                .matmul(Array::new(4, 2, &scattered(8, 0)))
                .tanh()
                .to_vec()
        },
        &|x| Array::new(6, 4, x).transpose().sin().row_sums().to_vec(),
        &|x| {
            Array::new(8, 3, x)
                .map_rows(|row| vec![row[0] * row[1], row[2].exp() * x[0]])
                .to_vec()
        },
        &|x| {
            Array::column(x)
                .scan_rows(&[0.5; 2], |s, row| vec![row[0].sin(), s[0] * row[0]])
                .to_vec()
        },
        &|x| iterate(3, x, smoothed),
        &|x| {
            iterate(40, &x[..4], |s| {
                smoothed(s).iter().map(|it| it + x[9]).collect()
            })
        },
    ];
    let x = scattered(24, 1);
    for (index, closure) in closures.into_iter().enumerate() {
        let mut f = VectorFunction::new(closure);
        let mut g = Function::new(|x| closure(x).iter().map(|it| (it + 0.3).powi(3)).sum());
        for (sparse, expected) in [
            (f.sparse_jacobian(&x)?, f.jacobian(&x)?),
            (g.sparse_hessian(&x)?, g.hessian(&x)?),
        ] {
            assert_close(&dense(&sparse), &expected, 1e-13);
            assert_eq!(
                sparse.values().len(),
                expected.iter().filter(|it| **it != 0.0).count(),
                "{index}"
            );
        }
        let hessian = dense(&g.sparse_hessian(&x)?);
        assert!((0..24 * 24).all(|at| hessian[at] == hessian[at % 24 * 24 + at / 24]));
    }
    Ok(())
}

#[test]
fn dense_rows_and_columns_cost_a_product_each() -> Outcome {
    let (n, products) = (30_000, Arc::new(AtomicUsize::new(0)));
    let counter = products.clone();
    let count = move |_| f64::from(counter.fetch_add(1, Ordering::Relaxed) < usize::MAX);
    let counted = ScalarPrimitive::new("counted", |x| x, count).with_second_order(|_| 0.0);
    let x = scattered(n, 0);

    let mut f = VectorFunction::new(|x| {
        let shared = counted.apply(x[0]);
        let mean = x.iter().sum::<Var>() / n as f64;
        let spread = x.iter().map(|it| (it - mean).powi(2)).sum::<Var>();
        let running = x
            .iter()
            .fold(shared, |most, it| 0.5 * most.sin() + 0.1 * most + it);
        x[1..]
            .iter()
            .map(|it| it * shared)
            .chain([spread, running])
            .collect()
    });
    let jacobian = f.sparse_jacobian(&x)?;
    assert_eq!(jacobian.values().len(), 4 * n - 2);
    let expected = |(row, column, _)| if column == 0 { x[row + 1] } else { x[0] };
    assert!(
        jacobian
            .entries()
            .all(|it| it.0 >= n - 1 || it.2 == expected(it))
    );
    assert!(products.swap(0, Ordering::Relaxed) <= 4);

    let mut f = Function::new(|x| {
        let shared = counted.apply(x[0]) + x[1];
        x[2..].iter().map(|it| it * it * shared).sum()
    });
    let hessian = f.sparse_hessian(&x)?;
    let expected = |(row, column, _): (usize, usize, f64)| match (row.min(column), row.max(column))
    {
        (0 | 1, 0 | 1) => 0.0,
        (0 | 1, other) => 2.0 * x[other],
        _ => 2.0 * (x[0] + x[1]),
    };
    assert!(hessian.values().len() <= 5 * n && hessian.entries().all(|it| it.2 == expected(it)));
    assert!(products.load(Ordering::Relaxed) <= 12);
    Ok(())
}

#[test]
fn many_outputs_of_one_long_history_are_quick() -> Outcome {
    let (shared, steps) = (40, 20_000);
    let mut f = VectorFunction::new(|x| {
        let mut state = Var::constant(0.0);
        let step = |index: usize| {
            state = (state + x[index % shared]).sin();
            state + x[shared + index]
        };
        (0..steps).map(step).collect()
    });
    let jacobian = f.sparse_jacobian(&scattered(shared + steps, 0))?;
    assert_eq!(
        jacobian.values().len(),
        steps * (shared + 1) - shared * (shared - 1) / 2
    );
    Ok(())
}

#[test]
fn the_pattern_follows_the_path_and_not_the_values() -> Outcome {
    let mut f = VectorFunction::new_with_data(|x, data| {
        vec![
            if x[0] > 0.0 {
                data[0] * x[1]
            } else {
                x[2].sqrt()
            },
            x[0],
        ]
    });
    f.set_data(&[0.0])?;
    let first = f.sparse_jacobian(&[1.0; 3])?;
    assert_eq!(
        first.entries().collect::<Vec<_>>(),
        [(1, 0, 1.0), (0, 1, 0.0)]
    );
    let other = f.sparse_jacobian(&[-1.0, 1.0, 0.0])?;
    assert_eq!(
        other.entries().collect::<Vec<_>>(),
        [(1, 0, 1.0), (0, 2, f64::INFINITY)]
    );
    f.set_data(&[2.0])?;
    let again = f.sparse_jacobian(&[2.0; 3])?;
    assert_eq!(again.values(), [1.0, 2.0]);
    assert!(std::ptr::eq(first.row_indices(), again.row_indices()));
    Ok(())
}

#[test]
fn a_shortcut_has_the_entries_of_its_limit() -> Outcome {
    let ratio = |z: Var| if z == 0.0 { 1.0.into() } else { z.exp_m1() / z };
    let mut f = VectorFunction::new(|x| vec![ratio(x[0] - x[1]) + x[2], x[0]]);
    assert_close(
        &dense(&f.sparse_jacobian(&[1.0; 3])?),
        &[0.5, -0.5, 1.0, 1.0, 0.0, 0.0],
        1e-6,
    );
    let mut f = Function::new(|x| ratio(x[0]) * x[1]);
    assert_close(
        &dense(&f.sparse_hessian(&[0.0, 3.0])?),
        &[1.0, 0.5, 0.5, 0.0],
        1e-4,
    );
    Ok(())
}

#[test]
fn a_pattern_past_the_limit_is_refused() -> Outcome {
    let f = Function::new(|x| x.iter().sum::<Var>().powi(2));
    let outcome = f
        .with_recording_limit(64 << 20)
        .sparse_hessian(&vec![1.0; 100_000]);
    assert!(matches!(outcome, Err(Error::RecordingLimit { .. })));
    let none = Function::new(|_| 1.0.into()).sparse_hessian(&[])?;
    assert_eq!((none.rows(), none.column_starts()), (0, &[0][..]));
    Ok(())
}

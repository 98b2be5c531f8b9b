//! Array nodes against their spelling in scalars.

use std::f64::consts::LN_2;

use dual::{Array, Error, Function, Planning, Var, logsumexp};

use crate::{Outcome, assert_close, assert_near, scattered};

type Rows = Vec<Vec<Var>>;

fn transposed(rows: &Rows) -> Rows {
    (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column]).collect())
        .collect()
}

fn product(a: &Rows, b: &Rows) -> Rows {
    let columns = transposed(b);
    a.iter()
        .map(|row| {
            columns
                .iter()
                .map(|column| row.iter().zip(column).map(|(a, b)| a * b).sum())
                .collect()
        })
        .collect()
}

fn each_row(rows: &Rows, reduce: impl Fn(&[Var]) -> Var) -> Vec<Var> {
    rows.iter().map(|row| reduce(row)).collect()
}

/// Compares two spellings of a function of a matrix, at shapes for every kernel's paths.
#[track_caller]
fn assert_same(arrays: impl Fn(Array) -> Array + Sync, scalars: impl Fn(&Rows) -> Vec<Var> + Sync) {
    let finish = |outputs: &[Var]| {
        outputs
            .iter()
            .zip(scattered(outputs.len(), 9))
            .map(|(z, weight)| (0.1 * z + weight).powi(2))
            .sum()
    };
    for (rows, columns) in [(1, 1), (1, 7), (5, 1), (3, 4), (10, 10), (37, 53)] {
        let [first, x, v] = [1, 2, 3].map(|seed| scattered(rows * columns, seed));
        let results = |mut f: Function| {
            f.value(&first).unwrap();
            [
                vec![f.value(&x).unwrap()],
                f.gauss_newton_product(&x, &v).unwrap(),
                f.gradient(&x).unwrap(),
                f.hessian_product(&x, &v).unwrap(),
            ]
        };
        let spelled = Function::composed(
            |x| scalars(&x.chunks(columns).map(<[Var]>::to_vec).collect()),
            finish,
        );
        let nodes = Function::composed(|x| arrays(Array::new(rows, columns, x)).to_vec(), finish);
        let expected = results(spelled.clone().with_planning(Planning::Never));
        for f in [
            nodes.clone(),
            nodes.with_planning(Planning::Eager),
            spelled.with_planning(Planning::Eager),
        ] {
            for (found, expected) in results(f).iter().zip(&expected) {
                // The softmax of one entry is constant, and its spelling has slopes of rounding noise.
                if expected.iter().all(|it| it.abs() < 1e-16) {
                    assert_near(found, expected, 1e-16);
                } else {
                    assert_close(found, expected, 1e-12);
                }
            }
        }
    }
}

#[test]
fn products_with_transposes_and_biases() {
    assert_same(
        |a| a.matmul(a.transpose()),
        |a| product(a, &transposed(a)).concat(),
    );
    assert_same(
        |a| a.transpose().matmul(a.exp()),
        |a| {
            product(
                &transposed(a),
                &a.iter()
                    .map(|row| row.iter().map(|x| x.exp()).collect())
                    .collect(),
            )
            .concat()
        },
    );
    assert_same(
        |a| a.matmul(a.slice(..1, ..).transpose()),
        |a| product(a, &transposed(&a[..1].to_vec())).concat(),
    );
    assert_same(
        |a| a.slice(.., ..1).transpose().matmul(a),
        |a| product(&transposed(a)[..1].to_vec(), a).concat(),
    );
    assert_same(
        |a| a.transpose().affine(a, a.slice(..1, ..)),
        |a| {
            product(&transposed(a), a)
                .iter()
                .flat_map(|row| row.iter().zip(&a[0]).map(|(z, bias)| z + bias))
                .collect()
        },
    );
}

#[test]
fn broadcast_arithmetic() {
    assert_same(
        |a| (a + a.slice(..1, ..)) * a.slice(.., ..1) / (2.0 + a.get(0, 0)) - 1.0,
        |a| {
            a.iter()
                .flat_map(|row| {
                    row.iter()
                        .zip(&a[0])
                        .map(|(x, top)| (x + top) * row[0] / (2.0 + a[0][0]) - 1.0)
                })
                .collect()
        },
    );
}

#[test]
fn reductions_of_rows_columns_and_wholes() {
    type Reductions = (fn(Array) -> Array, fn(Array) -> Array, fn(&[Var]) -> Var);
    let cases: [Reductions; 5] = [
        (Array::row_sums, Array::column_sums, |x| x.iter().sum()),
        (Array::row_products, Array::column_products, |x| {
            x.iter().product()
        }),
        (Array::row_maxima, Array::column_maxima, |x| {
            x.iter().copied().reduce(Var::max).unwrap()
        }),
        (Array::row_minima, Array::column_minima, |x| {
            x.iter().copied().reduce(Var::min).unwrap()
        }),
        (Array::row_logsumexps, Array::column_logsumexps, logsumexp),
    ];
    for (of_rows, of_columns, reduce) in cases {
        assert_same(of_rows, |a| each_row(a, reduce));
        assert_same(of_columns, |a| each_row(&transposed(a), reduce));
    }
    assert_same(
        |a| {
            Array::row(&[
                a.sum(),
                a.mean(),
                a.logsumexp(),
                a.dot(a.sin()),
                a.squared_distance(a.cos()),
            ])
        },
        |a| {
            let all = a.concat();
            let sum = |term: fn(Var) -> Var| all.iter().copied().map(term).sum::<Var>();
            vec![
                sum(|x| x),
                sum(|x| x) / all.len() as f64,
                sum(Var::exp).ln(),
                sum(|x| x * x.sin()),
                sum(|x| (x - x.cos()).powi(2)),
            ]
        },
    );
}

#[test]
fn softmax_and_cross_entropy() {
    let probabilities = |row: &Vec<Var>| -> Vec<Var> {
        row.iter()
            .map(|x| x.exp() / row.iter().map(|x| x.exp()).sum::<Var>())
            .collect()
    };
    assert_same(Array::softmax, |a| {
        a.iter().flat_map(probabilities).collect()
    });
    assert_same(
        |a| {
            a.softmax_cross_entropy(Array::row(
                &(0..a.rows())
                    .map(|row| (row % a.columns()) as f64)
                    .collect::<Vec<_>>(),
            ))
        },
        |a| {
            a.iter()
                .enumerate()
                .map(|(index, row)| -probabilities(row)[index % row.len()].ln())
                .collect()
        },
    );
}

#[test]
fn rearranging() {
    assert_same(
        |a| a.transpose().reshape(1, a.len()),
        |a| transposed(a).concat(),
    );
    assert_same(
        |a| Array::concat_rows(&[a, a.gather_rows(&[a.rows() - 1, 0, 0])]),
        |a| [a.concat(), a[a.len() - 1].clone(), a[0].repeat(2)].concat(),
    );
    assert_same(
        |a| Array::concat_columns(&[a.slice(.., 1..), -a]),
        |a| {
            a.iter()
                .flat_map(|row| row[1..].iter().copied().chain(row.iter().map(|x| -x)))
                .collect()
        },
    );
}

#[test]
fn repeated_indices_add_up() -> Outcome {
    let mut f = Function::new(|x| {
        Array::row(x)
            .gather(&[0, 0, 1])
            .dot(Array::row(&[1.0, 2.0, 4.0]))
    });
    assert_eq!(f.gradient(&[5.0, 6.0])?, [3.0, 4.0]);
    Ok(())
}

#[test]
fn labels_are_data_and_are_checked() -> Outcome {
    let mut f = Function::new_with_data(|x, label| {
        Array::row(x).softmax_cross_entropy(Array::row(label)).sum()
    });
    let logits = [f64::NEG_INFINITY, 0.0, 0.0];
    for bad in [3.0, -1.0, 0.5, f64::NAN] {
        f.set_data(&[1.0])?;
        assert_eq!(
            (f.value(&logits)?, f.gradient(&logits)?),
            (LN_2, vec![0.0, -0.5, 0.5])
        );
        f.set_data(&[bad])?;
        assert!(matches!(
            f.value(&logits),
            Err(Error::Label {
                row: 0,
                classes: 3,
                ..
            })
        ));
    }
    assert_eq!(f.recordings(), 1);
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let message = |misuse: fn(Array) -> Array| {
        let mut f = Function::new(|x| misuse(Array::new(2, 3, x)).sum());
        crate::twins::without_its_line(f.value(&[0.0; 6]).unwrap_err())
    };
    assert_eq!(
        message(|a| a.matmul(a)),
        "cannot multiply a 2 x 3 matrix by a 2 x 3 matrix"
    );
    assert_eq!(
        message(|a| a + a.transpose()),
        "a 2 x 3 array and a 3 x 2 array do not broadcast to one shape"
    );
    assert_eq!(
        message(|a| a.reshape(4, 2)),
        "6 entries do not fill a 4 x 2 array"
    );
    assert_eq!(
        message(|a| a.slice(.., 2..5)),
        "a 2 x 3 array has no columns 2..5"
    );
    assert_eq!(
        message(|a| a.gather(&[6])),
        "index 6 is out of range: there are only 6 to gather from"
    );
}

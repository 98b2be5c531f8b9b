//! `map_rows` over a closure that has arrays, which runs many rows at once.

use dual::{Array, Function, Var, gradient_of, hessian_of, select};

use crate::{Outcome, assert_close, scattered};

type Body = fn(&[Var], &[Var]) -> Vec<Var>;

fn network(x: &[Var], point: &[Var]) -> Var {
    let hidden = Array::row(point)
        .affine(Array::new(2, 6, &x[..12]), Array::row(&x[12..18]))
        .tanh();
    let top = Array::new(5, 6, &x[18..48])
        .matmul(hidden.transpose())
        .sigmoid();
    top.dot(Array::column(&x[48..53]))
}

const BODIES: [Body; 7] = [
    |x, row| vec![network(x, row), x[0].exp(), Var::constant(2.0)],
    |x, row| gradient_of(|point| network(x, point), row),
    |x, row| hessian_of(|point| network(x, point), row).to_vec(),
    |x, row| {
        let mixed = Array::new(2, 2, &[row[0], x[0], x[1] * row[1], Var::constant(0.5)]);
        mixed
            .matmul(mixed.transpose())
            .affine(Array::new(2, 3, &x[..6]), Array::row(&[row[0], x[1], x[2]]))
            .row_sums()
            .to_vec()
    },
    |x, row| {
        let shared = Array::new(3, 3, &x[..9])
            .matmul(Array::new(3, 3, &x[9..18]))
            .exp();
        let both = Array::concat_rows(&[shared, Array::row(&x[..3]) * row[0]]);
        both.slice(1.., ..2)
            .matmul(Array::column(row))
            .gather(&[2, 0, 2])
            .to_vec()
    },
    |x, row| match row[0] < 50.0 {
        true => (Array::row(&x[..4]) * row[1]).abs().column_sums().to_vec(),
        false => x[..4].to_vec(),
    },
    |x, row| vec![(Array::new(2, 2, &x[..4]) + Array::row(row)).logsumexp()],
];

#[test]
fn batches_agree_with_a_plain_loop() -> Outcome {
    const ROWS: usize = 75;
    let (table, v) = (scattered(2 * ROWS, 3), scattered(53 + 2 * ROWS, 9));
    for (body, is_table) in BODIES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let rows = |x: &[Var]| match is_table {
            true => Array::new(ROWS, 2, &table),
            false => Array::new(ROWS, 2, &x[53..]),
        };
        let total = |entries: Vec<Var>| -> Var {
            (entries.iter().zip(1..))
                .map(|(it, index)| it.sin() / f64::from(index).sqrt())
                .sum()
        };
        let mut batched = Function::new(|x| total(rows(x).map_rows(|row| body(x, row)).to_vec()));
        let mut plain = Function::new(|x| {
            total(
                rows(x)
                    .to_vec()
                    .chunks(2)
                    .flat_map(|row| body(x, row))
                    .collect(),
            )
        });
        for seed in 0..3 {
            let mut x = scattered(v.len(), seed);
            // One row then takes another path.
            x[53 + 2 * 40] += if seed == 2 { 60.0 } else { 0.0 };
            assert_close(&[batched.value(&x)?], &[plain.value(&x)?], 1e-11);
            assert_close(&batched.gradient(&x)?, &plain.gradient(&x)?, 1e-11);
            assert_close(
                &batched.hessian_product(&x, &v)?,
                &plain.hessian_product(&x, &v)?,
                1e-11,
            );
        }
    }
    Ok(())
}

#[test]
fn threads_change_no_bit_of_many_batches() -> Outcome {
    const ROWS: usize = 9001;
    let body = |x: &[Var], row: &[Var]| {
        let hidden = Array::row(row).matmul(Array::new(2, 40, &x[..80])).tanh();
        let top = hidden.matmul(Array::new(40, 40, &x[80..1680])).sin().sum();
        // A row of zero takes a shortcut, and one past 50 another path.
        let ratio = select(row[0].equals(0.0), 1.0, row[0].exp_m1() / row[0]);
        if row[1] < 50.0 {
            top * ratio
        } else {
            top * top
        }
    };
    let point = |seed, change: (usize, f64)| {
        let mut x = scattered(1680 + 2 * ROWS, seed);
        x[1680 + change.0] = change.1;
        x
    };
    let points = [
        point(1, (0, 0.5)),
        point(2, (8000, 0.0)),
        point(3, (12_001, 60.0)),
    ];
    let answers = [1, 2, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut f = Function::new(|x| {
                Array::new(ROWS, 2, &x[1680..])
                    .map_rows(|row| vec![body(x, row)])
                    .sum()
            });
            points.each_ref().map(|x| f.gradient(x).unwrap())
        })
    });
    assert!(answers[1] == answers[0] && answers[2] == answers[0]);
    for (x, (gradient, row)) in points.iter().zip(answers[1].iter().zip([8999, 4000, 6000])) {
        let own = 1680 + 2 * row..1682 + 2 * row;
        let alone = [&x[..1680], &x[own.clone()]].concat();
        let expected = Function::new(|x| body(x, &x[1680..])).gradient(&alone)?;
        assert_close(&gradient[own], &expected[1680..], 1e-5);
    }
    Ok(())
}

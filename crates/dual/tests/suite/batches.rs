//! `map_rows` over a closure that has arrays, which runs many rows at once.

use dual::{Array, Function, Var, gradient_of, hessian_of};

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

//! The rules of linear algebra. Each is written in steps that have rules, so any order follows.

use super::Block;
use super::rules::Passage;
use crate::derive::Direction;
use crate::ir::linalg::Operation;
use crate::ir::linalg::Part::{Half, Lower, Upper};

pub(super) fn carry(mut passage: Passage, operation: Operation) {
    let (a, y) = (passage.inputs[0], passage.outputs[0]);
    match operation {
        Operation::Cholesky => passage.linear(
            0,
            |da| y.matmul(y.solve(Lower, y.solve(Lower, symmetric(da)).t()).take(Half)),
            |dy| {
                let inner = y.t().matmul(dy).take(Half);
                onto_lower(y.t().solve(Upper, y.t().solve(Upper, inner).t()))
            },
        ),
        Operation::Solve(part) => {
            let b = passage.inputs[1];
            if passage.direction == Direction::Forward {
                let through_a = passage.ledger.get(a).map(|da| -da.take(part).matmul(y));
                if let Some(right) = sum_of(passage.ledger.get(b), through_a) {
                    passage.give(y, || a.solve(part, right));
                }
            } else if let Some(dy) = passage.ledger.get(y) {
                let db = a.t().solve(part.transposed(), dy);
                passage.give(b, || db);
                passage.give(a, || (-db).matmul(y.t()).take(part));
            }
        }
        Operation::Inverse => passage.linear(
            0,
            |da| -y.matmul(da).matmul(y),
            |dy| -y.t().matmul(dy).matmul(y.t()),
        ),
        Operation::Determinant | Operation::LnDeterminant => {
            let gradient = || match operation {
                Operation::Determinant => a.t().apply(Operation::Adjugate, &[]),
                _ => a.t().apply(Operation::Inverse, &[]),
            };
            passage.linear(0, |da| inner_product(gradient(), da), |dy| gradient() * dy);
        }
        // Each is the transposed gradient of a scalar, so its derivatives are symmetric in all their
        // directions, and an adjoint is one more.
        Operation::Adjugate | Operation::Exponential => {
            for side in 0..passage.inputs.len() {
                let directions = passage.inputs.iter().enumerate().skip(1);
                let others: Vec<Block> = (directions.filter(|&(index, _)| index != side))
                    .map(|(_, &direction)| direction)
                    .collect();
                let along = |new| a.apply(operation, &[&others[..], &[new]].concat());
                passage.linear(side, along, |dy| along(dy.t()).t());
            }
        }
        Operation::Eigen => through_eigen(passage),
        Operation::Singular => through_singular(passage),
        Operation::Take(part) => passage.linear(0, |da| da.take(part), |dy| dy.take(part)),
        Operation::Ties => {}
    }
}

fn sum_of<'d>(a: Option<Block<'d>>, b: Option<Block<'d>>) -> Option<Block<'d>> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

/// The symmetric matrix with this lower triangle.
fn symmetric(matrix: Block) -> Block {
    let half = matrix.take(Half);
    half + half.t()
}

/// The transpose of [`symmetric`].
fn onto_lower(matrix: Block) -> Block {
    (matrix + matrix.t()).take(Half)
}

fn inner_product<'d>(a: Block<'d>, b: Block<'d>) -> Block<'d> {
    let flat = |it: Block<'d>| it.shaped(it.grid).entries(0, it.grid.len());
    flat(a).matmul(flat(b).t())
}

/// 1 / (row - column), and 0 where the two are tied. The vectors of tied values can turn freely
/// among themselves, so this takes them not to. If x can part them, the point is a special one.
fn inverse_gaps<'d>(column: Block<'d>, row: Block<'d>) -> Block<'d> {
    let ties = column.apply(Operation::Ties, &[row]);
    (ties.one() - ties) / (row - column + ties)
}

fn through_eigen(mut passage: Passage) {
    let (a, values, vectors) = (passage.inputs[0], passage.outputs[0], passage.outputs[1]);
    let turning = |turn| vectors.matmul(inverse_gaps(values, values.t()) * turn);
    if passage.direction == Direction::Forward {
        if let Some(da) = passage.ledger.get(a) {
            let change = vectors.t().matmul(symmetric(da)).matmul(vectors);
            passage.give(values, || change.diagonal());
            passage.give(vectors, || turning(change));
        }
        return;
    }
    let through_values = passage.ledger.get(values).map(|it| vectors * it.t());
    let through_vectors = (passage.ledger.get(vectors)).map(|it| turning(vectors.t().matmul(it)));
    if let Some(left) = sum_of(through_values, through_vectors) {
        passage.give(a, || onto_lower(left.matmul(vectors.t())));
    }
}

fn through_singular<'d>(mut passage: Passage<'_, 'd>) {
    let (a, &[values, u, v]) = (passage.inputs[0], &passage.outputs[..]) else {
        unreachable!("it has three outputs");
    };
    // How the symmetric and the skew part of U' dA V turn the vectors.
    let weights = || {
        let doubled = values + values;
        [doubled, -doubled].map(|column| inverse_gaps(column, doubled.t()))
    };
    let inverses = || inverse_gaps(a.draft.zeros(1), values.t());
    if passage.direction == Direction::Forward {
        let Some(image) = passage.ledger.get(a).map(|da| da.matmul(v)) else {
            return;
        };
        let change = u.t().matmul(image);
        passage.give(values, || change.diagonal());
        if passage.ledger.wants(u) || passage.ledger.wants(v) {
            let [apart, together] = weights();
            let (even, odd) = (
                apart * (change + change.t()),
                together * (change - change.t()),
            );
            let outside = || (image - u.matmul(change)) * inverses();
            passage.give(u, || u.matmul(even + odd) + outside());
            passage.give(v, || v.matmul(even - odd));
        }
        return;
    }
    let turned = |turn: Block<'d>, is_left: bool| {
        let [apart, together] = weights();
        let (even, odd) = (apart * turn, together * if is_left { turn } else { -turn });
        u.matmul(even + even.t() + odd - odd.t())
    };
    let through_values = passage.ledger.get(values).map(|it| u * it.t());
    let through_u = passage.ledger.get(u).map(|du| {
        let turn = u.t().matmul(du);
        turned(turn, true) + (du - u.matmul(turn)) * inverses()
    });
    let through_v = (passage.ledger.get(v)).map(|dv| turned(v.t().matmul(dv), false));
    if let Some(left) = sum_of(through_values, sum_of(through_u, through_v)) {
        passage.give(a, || left.matmul(v.t()));
    }
}

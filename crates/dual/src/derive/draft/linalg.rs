//! The rules of linear algebra. Each is written in steps that have rules, so any order follows.

use std::sync::Arc;

use super::DraftMatrix;
use super::rules::RuleContext;
use crate::derive::Direction;
use crate::ir::linalg::MatrixPart::{Half, Lower, Upper};
use crate::ir::linalg::{LinearSystem, Operation};
use crate::ir::{Slot, View};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;

pub(super) fn carry(mut context: RuleContext, operation: Operation) {
    let (a, y) = (context.inputs[0], context.outputs[0]);
    match operation {
        Operation::Cholesky => context.linear(
            0,
            |da| y.matmul(y.solve(Lower, y.solve(Lower, symmetric(da)).t()).take(Half)),
            |dy| {
                let inner = y.t().matmul(dy).take(Half);
                onto_lower(y.t().solve(Upper, y.t().solve(Upper, inner).t()))
            },
        ),
        Operation::Solve(part) => {
            let b = context.inputs[1];
            if context.direction == Direction::Forward {
                let through_a = context
                    .derivatives
                    .get(a)
                    .map(|da| -da.take(part).matmul(y));
                if let Some(right) = sum_of(context.derivatives.get(b), through_a) {
                    context.give(y, || a.solve(part, right));
                }
            } else if let Some(dy) = context.derivatives.get(y) {
                let db = a.t().solve(part.transposed(), dy);
                context.give(b, || db);
                context.give(a, || (-db).matmul(y.t()).take(part));
            }
        }
        Operation::Inverse => context.linear(
            0,
            |da| -y.matmul(da).matmul(y),
            |dy| -y.t().matmul(dy).matmul(y.t()),
        ),
        Operation::Determinant | Operation::LnDeterminant => {
            let gradient = || match operation {
                Operation::Determinant => a.t().apply(Operation::Adjugate, &[]),
                _ => a.t().apply(Operation::Inverse, &[]),
            };
            context.linear(0, |da| inner_product(gradient(), da), |dy| gradient() * dy);
        }
        // Each is the transposed gradient of a scalar, so its derivatives are symmetric in all their
        // directions, and an adjoint is one more.
        Operation::Adjugate | Operation::Exponential => {
            for side in 0..context.inputs.len() {
                let directions = context.inputs.iter().enumerate().skip(1);
                let others: Vec<DraftMatrix> = (directions.filter(|&(index, _)| index != side))
                    .map(|(_, &direction)| direction)
                    .collect_vec();
                let along = |new| a.apply(operation, &[&others[..], &[new]].concat());
                context.linear(side, along, |dy| along(dy.t()).t());
            }
        }
        Operation::Eigen => through_eigen(context),
        Operation::Singular => through_singular(context),
        Operation::Take(part) => context.linear(0, |da| da.take(part), |dy| dy.take(part)),
        Operation::Ties => {}
    }
}

/// As for a dense matrix, with each product taken over the entries of the pattern.
pub(super) fn through_solve(
    mut context: RuleContext,
    system: &Arc<LinearSystem>,
    is_transposed: bool,
) {
    let (a, b, y) = (context.inputs[0], context.inputs[1], context.outputs[0]);
    let draft = a.draft;
    // The entry of a vector at the row, or the column, of each entry of the matrix.
    let spread = |vector: DraftMatrix, is_by_row: bool| {
        let slot = |(column, row)| {
            let index = if is_by_row == is_transposed {
                column
            } else {
                row
            };
            (vector.grid.start + index) as Slot
        };
        View::of_slots(system.pattern.entries().map(slot).collect_vec())
    };
    let read = |vector, is_by_row| spread(vector, is_by_row).read(vector.active);
    if context.direction == Direction::Forward {
        let through_a = context.derivatives.get(a).map(|da| {
            let terms = draft.map(Op::Mul, vec![da.input(), read(y, false)]);
            -terms.summed(y.grid.len(), |sums| spread(sums, true))
        });
        if let Some(right) = sum_of(context.derivatives.get(b), through_a) {
            context.give(y, || a.solve_sparse(system, is_transposed, right));
        }
    } else if let Some(dy) = context.derivatives.get(y) {
        let db = a.solve_sparse(system, !is_transposed, dy);
        context.give(b, || db);
        context.give(a, || {
            draft.map(Op::Mul, vec![read(-db, true), read(y, false)])
        });
    }
}

fn sum_of<'d>(a: Option<DraftMatrix<'d>>, b: Option<DraftMatrix<'d>>) -> Option<DraftMatrix<'d>> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

/// The symmetric matrix with this lower triangle.
fn symmetric(matrix: DraftMatrix) -> DraftMatrix {
    let half = matrix.take(Half);
    half + half.t()
}

/// The transpose of [`symmetric`].
fn onto_lower(matrix: DraftMatrix) -> DraftMatrix {
    (matrix + matrix.t()).take(Half)
}

fn inner_product<'d>(a: DraftMatrix<'d>, b: DraftMatrix<'d>) -> DraftMatrix<'d> {
    let flat = |it: DraftMatrix<'d>| it.shaped(it.grid).entries(0, it.grid.len());
    flat(a).matmul(flat(b).t())
}

/// 1 / (row - column), and 0 where the two are tied. The vectors of tied values can turn freely
/// among themselves, so this takes them not to. If x can part them, the point is a special one.
fn inverse_gaps<'d>(
    [column, row]: [DraftMatrix<'d>; 2],
    noises: [DraftMatrix<'d>; 2],
) -> DraftMatrix<'d> {
    let ties = column.apply(Operation::Ties, &[row, noises[0], noises[1]]);
    (ties.one() - ties) / (row - column + ties)
}

fn through_eigen(mut context: RuleContext) {
    let (a, values, vectors) = (context.inputs[0], context.outputs[0], context.outputs[1]);
    let noise = context.outputs[2];
    let turning =
        |turn| vectors.matmul(inverse_gaps([values, values.t()], [noise, noise.t()]) * turn);
    if context.direction == Direction::Forward {
        if let Some(da) = context.derivatives.get(a) {
            let change = vectors.t().matmul(symmetric(da)).matmul(vectors);
            context.give(values, || change.diagonal());
            context.give(vectors, || turning(change));
        }
        return;
    }
    let through_values = context.derivatives.get(values).map(|it| vectors * it.t());
    let through_vectors =
        (context.derivatives.get(vectors)).map(|it| turning(vectors.t().matmul(it)));
    if let Some(left) = sum_of(through_values, through_vectors) {
        context.give(a, || onto_lower(left.matmul(vectors.t())));
    }
}

fn through_singular<'d>(mut context: RuleContext<'_, 'd>) {
    let (a, &[values, u, v, noise]) = (context.inputs[0], &context.outputs[..]) else {
        unreachable!("it has four outputs");
    };
    // How the symmetric and the skew part of U' dA V turn the vectors.
    let weights = || {
        let (doubled, noise) = (values + values, noise + noise);
        [doubled, -doubled]
            .map_each(|column| inverse_gaps([column, doubled.t()], [noise, noise.t()]))
    };
    let inverses = || {
        let zero = a.draft.zeros(1);
        inverse_gaps([zero, values.t()], [zero, noise.t()])
    };
    if context.direction == Direction::Forward {
        let Some(image) = context.derivatives.get(a).map(|da| da.matmul(v)) else {
            return;
        };
        let change = u.t().matmul(image);
        context.give(values, || change.diagonal());
        if context.derivatives.wants(u) || context.derivatives.wants(v) {
            let [apart, together] = weights();
            let even = apart * (change + change.t());
            let odd = together * (change - change.t());
            let outside = || (image - u.matmul(change)) * inverses();
            context.give(u, || u.matmul(even + odd) + outside());
            context.give(v, || v.matmul(even - odd));
        }
        return;
    }
    let turned = |turn: DraftMatrix<'d>, is_left: bool| {
        let [apart, together] = weights();
        let even = apart * turn;
        let odd = together * if is_left { turn } else { -turn };
        u.matmul(even + even.t() + odd - odd.t())
    };
    let through_values = context.derivatives.get(values).map(|it| u * it.t());
    let through_u = context.derivatives.get(u).map(|du| {
        let turn = u.t().matmul(du);
        turned(turn, true) + (du - u.matmul(turn)) * inverses()
    });
    let through_v = (context.derivatives.get(v)).map(|dv| turned(v.t().matmul(dv), false));
    if let Some(left) = sum_of(through_values, sum_of(through_u, through_v)) {
        context.give(a, || left.matmul(v.t()));
    }
}

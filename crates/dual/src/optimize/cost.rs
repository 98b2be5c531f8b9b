//! What work costs, in additions of a scalar kernel. The sweeps of `benches/run everyday cliffs filters`
//! show where these decide.

use crate::ir::body::Node;
use crate::ir::{Kind, Pattern, Program, Run, Step, View};
use crate::op::{Formula, Op};

/// Starting a map, or any other step on arrays.
pub(super) const STEP: usize = 200;
/// Vectors do an operation for about this many lanes at the price of one.
pub(super) const LANES_AT_ONCE: usize = 6;
/// A division or a square root.
pub(super) const DIVISION: usize = 4;
const CALL: usize = 40;

pub(super) fn of_formula(formula: Formula) -> usize {
    match formula.op {
        Op::SumOfProducts | Op::DifferenceOfProducts | Op::NegatedProducts | Op::Cube => 2,
        op if op.is_arithmetic() => 1,
        Op::Div | Op::Recip | Op::Sqrt => DIVISION,
        op if op.is_piecewise_linear() => 2,
        _ => CALL,
    }
}

fn of_view(view: &View) -> usize {
    let of_run = |run: &Run| {
        STEP / 8
            + if run.step > 1 {
                2 * run.len
            } else {
                run.len / 2
            }
    };
    match &view.pattern {
        Pattern::Uniform | Pattern::Within => 0,
        Pattern::Dense => view.lanes / 4,
        Pattern::Runs(runs) => runs.iter().map(of_run).sum(),
        _ => STEP / 8 + 2 * view.lanes,
    }
}

fn of_step(step: &Step) -> usize {
    let of_node = |node: &Node| match *node {
        Node::Apply(formula, _) => of_formula(formula),
        _ => 0,
    };
    let work = match &step.kind {
        Kind::Scalars(block) => {
            return block
                .instructions()
                .iter()
                .map(|at| of_formula(at.formula))
                .sum();
        }
        Kind::Map(body) => step.lanes() * body.nodes.iter().map(of_node).sum::<usize>(),
        _ => 0,
    };
    STEP + work / LANES_AT_ONCE + step.views().map(of_view).sum::<usize>()
}

/// Whether the plan of a loop's scalar body is quicker than one kernel of that body would be.
pub(crate) fn maps_pay(body: &Program, plan: &Program) -> bool {
    let cost = |program: &Program| program.steps.iter().map(of_step).sum::<usize>();
    !plan.steps.iter().all(Step::is_block) && cost(plan) < cost(body)
}

//! The solution u of F(u, p) = 0 moves as -J⁻¹ ∂F/∂p, where J is ∂F/∂u at the solution.

use super::loops::DraftLoop;
use super::prune::pruned;
use super::rules::RuleContext;
use super::{Care, Draft, Jacobian, Segment};
use crate::derive::Direction;
use crate::ir::linalg::LinearSystem;
use crate::ir::loops::{Bodies, Loop, Role, Root};
use crate::ir::{Allowance, Grid, Kind, Program, Recording};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;

/// The search for a root of equations that take one of these paths. Each is a program of the
/// unknowns, of what it captures that is active, and of the rest.
pub(crate) fn search(paths: Vec<Recording>, allowance: Allowance) -> Result<Root, Error> {
    let unknowns = paths[0].arguments[0].len();
    let captured = |index: usize| paths.iter().map(|path| path.arguments[index].len()).sum();
    let program = Program::taking(&[unknowns, captured(1), captured(2)]);
    let mut call = Loop::once(Bodies::new(paths), true);
    (call.inputs[0], call.outputs[0]) = (Role::Rows, Role::Rows);

    let draft = Draft::new(program.clone(), Care::Plain, allowance);
    let inputs = [0, 1, 2]
        .map_each(|index| draft.matrix(Grid::of_span(program.arguments[index].clone()), index < 2));
    let shapes: Vec<_> = call
        .output_lengths()
        .iter()
        .map(|&len| (1, len))
        .collect_vec();
    let result = draft.whole(Kind::Loop(call.into()), &inputs, shapes)[0];
    let result = result.input().view;
    let residuals = draft.finish(vec![result])?;

    // Newton's method has no second try, so its slopes always take care.
    let draft = Draft::new(residuals.to_program(), Care::Masked, allowance);
    let outputs: Vec<usize> = residuals.outputs().slots().collect_vec();
    let plan = Jacobian::new(
        Segment::of(&residuals),
        residuals.inputs(),
        &outputs,
        allowance,
    )?;
    let entries = plan.entries(&draft)?.into_iter();
    let entries = draft
        .listed(entries.map(|it| it.unwrap_or(draft.nothing())))
        .view;
    Ok(Root {
        jacobian: Bodies::new(vec![pruned(draft.finish(vec![entries])?)]),
        system: LinearSystem::new(plan.pattern().clone()),
        residuals: Bodies::new(vec![residuals]),
    })
}

pub(super) fn carry(mut context: RuleContext, root: &Root) -> Result<(), Error> {
    let (solution, shared) = (context.outputs[0], context.inputs[1]);
    let [from, to] = context.direction.ends(shared, solution);
    let Some(derivative) = context
        .derivatives
        .get(from)
        .filter(|_| context.derivatives.wants(to))
    else {
        return Ok(());
    };
    let [residuals, jacobian] = [&root.residuals, &root.jacobian].map_each(|bodies| {
        let inputs = vec![solution, shared, context.inputs[2]];
        DraftLoop::new(Loop::once(bodies.clone(), false), inputs)
    });
    let jacobian = jacobian.emit()[0];
    let term = match context.direction {
        Direction::Forward => residuals.forward(&[None, Some(derivative), None], &[true])?[0]
            .map(|change| -jacobian.solve_sparse(&root.system, false, change)),
        Direction::Reverse => {
            let weights = -jacobian.solve_sparse(&root.system, true, derivative);
            residuals.reverse(&[Some(weights.present())], &[false, true, false])?[1]
        }
    };
    if let Some(term) = term {
        context.give(to, || term);
    }
    Ok(())
}

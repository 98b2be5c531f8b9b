//! The rules of the steps that take matrices, for every way of keeping derivatives.

use std::sync::Arc;

use super::{Draft, DraftMatrix, linalg, loops, while_loop};
use crate::derive::{Direction, call};
use crate::ir::lookup::Lookup;
use crate::ir::{Grid, Kind, Step};
use crate::list::CollectVec;
use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// Where the derivatives of a step's operands are kept.
pub(crate) trait DerivativeStore<'d> {
    /// The derivative of a matrix, in its shape, unless it has none.
    fn get(&mut self, of: DraftMatrix) -> Option<DraftMatrix<'d>>;
    fn wants(&self, of: DraftMatrix) -> bool;
    fn add(&mut self, of: DraftMatrix, term: DraftMatrix<'d>);
}

/// A step on its way through a rule.
pub(super) struct RuleContext<'a, 'd> {
    pub inputs: Vec<DraftMatrix<'d>>,
    pub outputs: Vec<DraftMatrix<'d>>,
    pub direction: Direction,
    pub derivatives: &'a mut dyn DerivativeStore<'d>,
}

impl<'d> RuleContext<'_, 'd> {
    /// Adds to the derivative of a matrix, if that is wanted.
    pub fn give(&mut self, to: DraftMatrix, term: impl FnOnce() -> DraftMatrix<'d>) {
        if self.derivatives.wants(to) {
            self.derivatives.add(to, term().present());
        }
    }

    /// A linear map from the derivative of one input to that of the first output, and its transpose.
    pub fn linear(
        &mut self,
        input: usize,
        forward: impl FnOnce(DraftMatrix<'d>) -> DraftMatrix<'d>,
        reverse: impl FnOnce(DraftMatrix<'d>) -> DraftMatrix<'d>,
    ) {
        let [from, to] = self.direction.ends(self.inputs[input], self.outputs[0]);
        if self.derivatives.wants(to)
            && let Some(derivative) = self.derivatives.get(from)
        {
            match self.direction {
                Direction::Forward => self.give(to, || forward(derivative)),
                Direction::Reverse => self.give(to, || reverse(derivative)),
            }
        }
    }
}

/// Adds the steps that carry derivatives through one that is neither scalars nor a map.
pub(crate) fn carry<'d>(
    draft: &'d Draft,
    step: &Step,
    direction: Direction,
    derivatives: &mut dyn DerivativeStore<'d>,
) -> Result<(), Error> {
    if !step.is_active() {
        return Ok(());
    }
    let [inputs, outputs] = step.grids();
    let inputs = inputs.into_iter().zip(&step.inputs);
    let context = RuleContext {
        inputs: inputs
            .map(|(grid, it)| draft.matrix(grid, it.active))
            .collect_vec(),
        outputs: outputs
            .iter()
            .map(|&grid| draft.matrix(grid, true))
            .collect_vec(),
        direction,
        derivatives,
    };
    match &step.kind {
        Kind::Matmul(_) => through_product(context),
        Kind::Call(primitive, call) => through_call(context, primitive, *call)?,
        Kind::Linalg(it) => linalg::carry(context, it.operation),
        Kind::Solve(system, is_transposed) => {
            linalg::through_solve(context, system, *is_transposed)
        }
        Kind::Lookup(it) => through_lookup(context, *it),
        Kind::Loop(it) => loops::carry(context, it)?,
        Kind::While(it) => while_loop::carry(context, it)?,
        #[cfg(feature = "linalg")]
        Kind::Root(root) => super::root::carry(context, root)?,
        _ => {}
    }
    Ok(())
}

fn through_product(mut context: RuleContext) {
    let (a, b, out) = (context.inputs[0], context.inputs[1], context.outputs[0]);
    context.linear(0, |da| da.matmul(b), |dy| dy.matmul(b.t()));
    context.linear(1, |db| a.matmul(db), |dy| a.t().matmul(dy));
    if context.inputs.len() > 2 {
        // The bias is the product of a column of ones and its row.
        let ones = out.one().with(out.one().grid.broadcast(out.grid.rows, 1));
        context.linear(2, |row| ones.matmul(row), |dy| ones.t().matmul(dy));
    }
}

fn through_lookup(context: RuleContext, it: Lookup) {
    let (direction, key) = (context.direction, &context.inputs[..2]);
    for (&input, &output) in context.inputs[2..].iter().zip(&context.outputs) {
        let [from, to] = direction.ends(input, output);
        if context.derivatives.wants(to)
            && let Some(derivative) = context.derivatives.get(from)
        {
            let kind = Kind::Lookup(direction.ends(it, it.transposed())[0]);
            let shape = [(1, to.grid.len())];
            // It only copies, so what is absent stays so.
            let term = to.draft.whole(kind, &[key[0], key[1], derivative], shape)[0];
            context.derivatives.add(to, term);
        }
    }
}

fn through_call(
    mut context: RuleContext,
    primitive: &Arc<VectorPrimitive>,
    call: Call,
) -> Result<(), Error> {
    for side in 0..context.inputs.len() {
        let [from, to] = context
            .direction
            .ends(context.inputs[side], context.outputs[0]);
        if context.derivatives.wants(to)
            && let Some(derivative) = context.derivatives.get(from)
        {
            let of_step = (call, &context.inputs[..]);
            let (call, operands) =
                call::rule(primitive, of_step, side, context.direction, derivative)?;
            let kind = Kind::Call(primitive.clone(), call);
            let Grid { columns, .. } = to.grid;
            context.give(to, || to.draft.whole(kind, &operands, [(1, columns)])[0]);
        }
    }
    Ok(())
}

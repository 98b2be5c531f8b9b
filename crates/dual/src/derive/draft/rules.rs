//! The rules of the steps that take matrices, for every way of keeping derivatives.

use std::sync::Arc;

use super::{Block, Draft, linalg, loops};
use crate::derive::{Direction, call};
use crate::ir::{Grid, Kind, Step};
use crate::math::Error;
use crate::op::custom::{Call, VectorPrimitive};

/// Where the derivatives of a step's operands are kept.
pub(crate) trait Ledger<'d> {
    /// The derivative of a matrix, in its shape, unless it has none.
    fn get(&mut self, of: Block) -> Option<Block<'d>>;
    fn wants(&self, of: Block) -> bool;
    fn add(&mut self, of: Block, term: Block<'d>);
}

/// A step on its way through a rule.
pub(super) struct Passage<'a, 'd> {
    pub inputs: Vec<Block<'d>>,
    pub outputs: Vec<Block<'d>>,
    pub direction: Direction,
    pub ledger: &'a mut dyn Ledger<'d>,
}

impl<'d> Passage<'_, 'd> {
    /// Adds to the derivative of a matrix, if that is wanted.
    pub fn give(&mut self, to: Block, term: impl FnOnce() -> Block<'d>) {
        if self.ledger.wants(to) {
            self.ledger.add(to, term().present());
        }
    }

    /// A linear map from the derivative of one input to that of the first output, and its transpose.
    pub fn linear(
        &mut self,
        input: usize,
        forward: impl FnOnce(Block<'d>) -> Block<'d>,
        reverse: impl FnOnce(Block<'d>) -> Block<'d>,
    ) {
        let [from, to] = self.direction.ends(self.inputs[input], self.outputs[0]);
        if self.ledger.wants(to)
            && let Some(derivative) = self.ledger.get(from)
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
    ledger: &mut dyn Ledger<'d>,
) -> Result<(), Error> {
    if !step.is_active() {
        return Ok(());
    }
    let [inputs, outputs] = step.grids();
    let inputs = inputs.into_iter().zip(&step.inputs);
    let passage = Passage {
        inputs: inputs
            .map(|(grid, it)| draft.block(grid, it.active))
            .collect(),
        outputs: outputs
            .iter()
            .map(|&grid| draft.block(grid, true))
            .collect(),
        direction,
        ledger,
    };
    match &step.kind {
        Kind::Matmul(_) => through_product(passage),
        Kind::Call(primitive, call) => through_call(passage, primitive, *call)?,
        Kind::Linalg(it) => linalg::carry(passage, it.operation),
        Kind::Loop(it) => loops::carry(passage, it)?,
        #[cfg(feature = "linalg")]
        Kind::Root(root) => super::root::carry(passage, root)?,
        _ => {}
    }
    Ok(())
}

fn through_product(mut passage: Passage) {
    let (a, b, out) = (passage.inputs[0], passage.inputs[1], passage.outputs[0]);
    passage.linear(0, |da| da.matmul(b), |dy| dy.matmul(b.t()));
    passage.linear(1, |db| a.matmul(db), |dy| a.t().matmul(dy));
    if passage.inputs.len() > 2 {
        // The bias is the product of a column of ones and its row.
        let ones = out.one().with(out.one().grid.broadcast(out.grid.rows, 1));
        passage.linear(2, |row| ones.matmul(row), |dy| ones.t().matmul(dy));
    }
}

fn through_call(
    mut passage: Passage,
    primitive: &Arc<VectorPrimitive>,
    call: Call,
) -> Result<(), Error> {
    for side in 0..passage.inputs.len() {
        let [from, to] = passage
            .direction
            .ends(passage.inputs[side], passage.outputs[0]);
        if passage.ledger.wants(to)
            && let Some(derivative) = passage.ledger.get(from)
        {
            let of_step = (call, &passage.inputs[..]);
            let (call, operands) =
                call::rule(primitive, of_step, side, passage.direction, derivative)?;
            let (kind, Grid { columns, .. }) = (Kind::Call(primitive.clone(), call), to.grid);
            passage.give(to, || to.draft.whole(kind, &operands, [(1, columns)])[0]);
        }
    }
    Ok(())
}

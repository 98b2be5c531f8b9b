//! A whole Jacobian, from as few sweeps as its pattern allows.

use std::ops::Range;
use std::sync::Arc;

use super::{Draft, Segment, Sweep};
use crate::derive::Direction;
use crate::derive::sparsity::{Colouring, dependence};
use crate::ir::instruction::Operand;
use crate::ir::{Allowance, Sparsity};
use crate::list::CollectVec;
use crate::math::Error;

const MANY_ROWS: usize = 32;

pub(crate) struct Jacobian<'s> {
    segment: Segment<'s>,
    inputs: Vec<usize>,
    outputs: &'s [usize],
    colouring: Colouring,
}

impl<'s> Jacobian<'s> {
    pub fn new(
        segment: Segment<'s>,
        inputs: Range<usize>,
        outputs: &'s [usize],
        allowance: Allowance,
    ) -> Result<Self, Error> {
        let rows = dependence(&segment, inputs.clone(), outputs, allowance)?;
        let mut colouring = Colouring::of_jacobian(&rows);
        // A reverse sweep visits only its own row's terms, where a tangent passes down every long sum.
        if outputs.len() >= MANY_ROWS && outputs.len() <= 2 * colouring.products.len() {
            colouring = Colouring::of_rows(&rows);
        }
        Ok(Self {
            colouring,
            inputs: inputs.collect_vec(),
            segment,
            outputs,
        })
    }

    /// The entries that are not always zero, by columns.
    pub fn pattern(&self) -> &Arc<Sparsity> {
        &self.colouring.pattern
    }

    /// Each entry of the pattern, unless it turns out to have no term.
    pub fn entries(&self, draft: &Draft) -> Result<Vec<Option<Operand>>, Error> {
        let mut found = vec![None; self.pattern().indices.len()];
        for direction in [Direction::Forward, Direction::Reverse] {
            let [from, to] = direction.ends(&self.inputs[..], self.outputs);
            let products = self.colouring.products.iter();
            let mut products = products.filter(|it| it.direction == direction).peekable();
            if products.peek().is_none() {
                continue;
            }
            let picks = products.clone().flat_map(|product| &product.picks);
            let wanted = picks.map(|pick| to[pick.from as usize]);
            let mut sweep = Sweep::new(draft, self.segment.clone(), direction, wanted)?;
            for product in products {
                sweep.clear();
                for &seed in &product.seeds {
                    sweep.seed(from[seed as usize], draft.one());
                }
                sweep.run()?;
                for pick in &product.picks {
                    found[pick.entry as usize] = sweep.derivative(to[pick.from as usize]);
                }
            }
        }
        Ok(found)
    }
}

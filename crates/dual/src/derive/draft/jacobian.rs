//! A whole Jacobian, from as few sweeps as its pattern allows.

use std::ops::Range;

use super::{Draft, Segment, Sweep};
use crate::derive::Direction;
use crate::derive::sparsity::{Colouring, dependence};
use crate::ir::Allowance;
use crate::ir::instruction::Operand;
use crate::list::CollectVec;
use crate::math::Error;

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
        /// An entry is held four times: as an operand, as a variable, in a list and as a value.
        const BYTES_AN_ENTRY: usize = 40;
        let entries = inputs.len().saturating_mul(outputs.len());
        allowance.less(entries.saturating_mul(BYTES_AN_ENTRY))?;
        let rows = dependence(&segment, inputs.clone(), outputs, allowance)?;
        Ok(Self {
            colouring: Colouring::of_jacobian(&rows),
            inputs: inputs.collect_vec(),
            segment,
            outputs,
        })
    }

    /// The entries that are not always zero, in a dense matrix with a row for each output.
    pub fn entries(&self, draft: &Draft) -> Result<Vec<Option<Operand>>, Error> {
        let pattern = &self.colouring.pattern;
        let columns = self.inputs.len();
        let mut found = vec![None; pattern.indices.len()];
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
        let mut entries = vec![None; self.outputs.len() * columns];
        for ((column, row), entry) in pattern.entries().zip(found) {
            entries[row * columns + column] = entry;
        }
        Ok(entries)
    }
}

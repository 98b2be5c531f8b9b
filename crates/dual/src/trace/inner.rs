//! A part of the recording that has inputs of its own, and the derivatives that can be added after it.

use std::ops::Range;
use std::sync::Arc;

use super::Var;
use super::current::with_recorder;
use super::real::Primitives;
use super::recorder::Mark;
use crate::derive::draft::{Care, Jacobian};
use crate::ir::Sparsity;
use crate::list::CollectVec;

/// What a closure has recorded from its own copies of some inputs.
pub(super) struct InnerPath {
    pub marks: [Mark; 2],
    inputs: usize,
    pub outputs: Vec<Var>,
    pub slots: Vec<usize>,
}

/// The entries of a Jacobian that are not always zero, and their pattern by columns.
pub(super) type InnerJacobian = (Arc<Sparsity>, Vec<Var>);

impl InnerPath {
    pub fn of(f: &mut dyn FnMut(&[Var]) -> Vec<Var>, at: &[Var]) -> Self {
        let (first, inputs) = with_recorder(|recorder| recorder.variables(at));
        let outputs = f(&inputs);
        with_recorder(|recorder| {
            let slots = recorder.operands(&outputs)?.into_iter();
            Ok(Self {
                slots: slots.map(|(slot, _)| slot as usize).collect_vec(),
                marks: [first, recorder.mark()?],
                inputs: at.len(),
                outputs,
            })
        })
    }

    pub fn inputs(&self) -> Range<usize> {
        self.marks[0].slots..self.marks[0].slots + self.inputs
    }

    /// Records the Jacobian. Nothing may have been recorded since the path.
    pub fn jacobian_with(&self, care: Care) -> InnerJacobian {
        with_recorder(|recorder| {
            let segment = recorder.segment(self.marks);
            let draft = recorder.draft(care)?;
            let plan = Jacobian::new(segment, self.inputs(), &self.slots, recorder.left()?)?;
            let (pattern, entries) = (plan.pattern().clone(), plan.entries(&draft)?);
            recorder.adopt(draft)?;
            let var = |(slot, active)| recorder.var_at(slot as usize, active);
            let entries = entries
                .into_iter()
                .map(|it| it.map_or(Var::constant(0.0), var));
            Ok((pattern, entries.collect_vec()))
        })
    }

    /// Records the Jacobian: in plain arithmetic under a guard that it is finite, and otherwise
    /// with masks.
    pub fn jacobian(&self) -> InnerJacobian {
        let plain = self.jacobian_with(Care::Plain);
        let recorded = (plain.1.iter()).filter(|entry| Var::as_literal(**entry).is_none());
        if recorded.sum::<Var>().detach().is_finite() {
            return plain;
        }
        with_recorder(|recorder| {
            recorder.rewind(self.marks[1]);
            Ok(())
        });
        self.jacobian_with(Care::Masked)
    }
}

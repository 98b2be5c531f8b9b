//! A program that is ready to run.

use std::sync::Arc;

use super::pass::Passes;
use super::select::{Signature, select};
use super::tiles::stride;
use crate::ir::recipe::Memo;
use crate::ir::{Kind, Program, Step};

/// A program with no movable slots, and the passes for each of its maps.
#[derive(Clone, Debug)]
pub struct Executable {
    pub(crate) program: Program,
    /// One for each map, in order.
    pub(super) passes: Vec<Arc<Passes>>,
    pub(super) scratch: usize,
    /// The most outputs that a map has.
    pub(super) widest: usize,
}

/// The passes chosen so far, for the maps of one executable to share.
#[derive(Default)]
pub(crate) struct Selections(Memo<Signature, Arc<Passes>>);

impl Executable {
    pub(crate) fn new(mut program: Program) -> Self {
        let (steps, mut selections) = (std::mem::take(&mut program.steps), Selections::default());
        let mut executable = Self {
            program,
            passes: Vec::new(),
            scratch: 0,
            widest: 0,
        };
        steps
            .iter()
            .for_each(|step| executable.prepare(step, &mut selections));
        executable.program.steps = steps;
        executable
    }

    pub(crate) fn push(&mut self, step: Step, selections: &mut Selections) {
        self.prepare(&step, selections);
        self.program.steps.push(step);
    }

    fn prepare(&mut self, step: &Step, selections: &mut Selections) {
        if let Kind::Map(body) = &step.kind {
            let make = |body: &_, signature: &_| Arc::new(select(body, signature));
            let passes = selections.0.get(body, Signature::of(step), make);
            self.scratch = self.scratch.max(passes.tiles * stride(step.lanes()));
            self.widest = self.widest.max(step.outputs.len());
            self.passes.push(passes.clone());
        }
    }
}

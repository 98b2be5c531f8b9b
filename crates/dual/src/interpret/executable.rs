//! A program that is ready to run.

use std::sync::Arc;

use super::pass::Passes;
use super::select::{Signature, select};
use super::tiles::stride;
use crate::ir::recipe::Memo;
use crate::ir::{Kind, Program, Step, View};

/// A program with no movable slots, and how to run each of its steps.
#[derive(Clone, Debug)]
pub struct Executable {
    pub(crate) program: Program,
    pub(super) actions: Vec<Action>,
    pub(super) scratch: usize,
    /// The most outputs that a map has.
    pub(super) widest: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Alone,
    Tiles(Arc<Passes>),
    /// The first and the second of two stretches that run by turns.
    WithNext,
    WithPrevious,
}

/// The passes chosen so far, for the maps of one executable to share.
#[derive(Default)]
pub(crate) struct Selections(Memo<Signature, Arc<Passes>>);

impl Executable {
    pub(crate) fn new(mut program: Program) -> Self {
        let (steps, mut selections) = (std::mem::take(&mut program.steps), Selections::default());
        let mut executable = Self {
            program,
            actions: Vec::with_capacity(steps.len()),
            scratch: 0,
            widest: 0,
        };
        steps
            .iter()
            .for_each(|step| executable.prepare(step, &mut selections));
        for (index, pair) in steps.windows(2).enumerate() {
            if matches!(executable.actions[index], Action::Alone)
                && can_run_together(&pair[0], &pair[1])
            {
                (executable.actions[index], executable.actions[index + 1]) =
                    (Action::WithNext, Action::WithPrevious);
            }
        }
        executable.program.steps = steps;
        executable
    }

    pub(crate) fn push(&mut self, step: Step, selections: &mut Selections) {
        self.prepare(&step, selections);
        self.program.steps.push(step);
    }

    fn prepare(&mut self, step: &Step, selections: &mut Selections) {
        let Kind::Map(body) = &step.kind else {
            return self.actions.push(Action::Alone);
        };
        let make = |body: &_, signature: &_| Arc::new(select(body, signature));
        let passes = selections.0.get(body, Signature::of(step), make);
        self.scratch = self.scratch.max(passes.tiles * stride(step.lanes()));
        self.widest = self.widest.max(step.outputs.len());
        self.actions.push(Action::Tiles(passes.clone()));
    }
}

/// Whether these are stretches of which neither needs or disturbs the other. Checks stay in order.
fn can_run_together(first: &Step, second: &Step) -> bool {
    let leaves_alone = |writer: &Step, other: &Step| {
        let is_untouched = |view: &View| other.views().all(|other| view.is_apart_from(other));
        writer
            .outputs
            .iter()
            .all(|output| is_untouched(&output.view))
    };
    matches!(
        (&first.kind, &second.kind),
        (Kind::Scalars(_), Kind::Scalars(_))
    ) && !first.has_effects()
        && leaves_alone(first, second)
        && leaves_alone(second, first)
}

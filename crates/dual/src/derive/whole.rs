//! Carrying shadows through a step whose rule is drafted.

use super::Direction;
use super::draft::rules::{self, DerivativeStore};
use super::draft::{self, Care, Draft, DraftMatrix};
use super::shadows::Shadows;
use crate::ir::loops::Loop;
use crate::ir::{Allowance, Grid, Program, Step, View, Write};
use crate::math::Error;
use crate::op::Op;

struct Shadowed<'d> {
    draft: &'d Draft,
    shadows: &'d Shadows,
}

impl<'d> Shadowed<'d> {
    fn shadow(&self, of: DraftMatrix) -> Option<DraftMatrix<'d>> {
        let view = View::around(of.grid);
        let start = self.shadows.of(&view).filter(|_| of.active)?.start;
        let varies = self.shadows.varies(view.span());
        Some(self.draft.matrix(Grid { start, ..of.grid }, varies))
    }
}

impl<'d> DerivativeStore<'d> for Shadowed<'d> {
    fn get(&mut self, of: DraftMatrix) -> Option<DraftMatrix<'d>> {
        self.shadow(of)
    }

    fn wants(&self, of: DraftMatrix) -> bool {
        self.shadow(of).is_some()
    }

    fn add(&mut self, of: DraftMatrix, term: DraftMatrix<'d>) {
        if let Some(shadow) = self.shadow(of) {
            let sum = shadow.input().view.written(Write::Add);
            (self.draft).push(Step::operation(Op::Copy, vec![term.input()], sum));
        }
    }
}

/// Adds a loop to a program, with the states that its reverse needs where it can keep them.
pub(super) fn keep_states(step: &Step, it: &Loop, program: &mut Program) -> Result<(), Error> {
    let first = program.steps.len();
    let taken = std::mem::replace(program, Program::taking(&[]));
    let draft = Draft::new(taken, Care::Plain, Allowance::UNLIMITED);
    if !draft::keep_states(&draft, step, it)? {
        draft.push(step.clone());
    }
    *program = draft.finish_with_arrays()?.0;
    for new in program.steps[first..].iter_mut() {
        new.in_model = step.in_model;
    }
    Ok(())
}

pub(super) fn carry(
    step: &Step,
    direction: Direction,
    shadows: &Shadows,
    program: &mut Program,
) -> Result<(), Error> {
    let taken = std::mem::replace(program, Program::taking(&[]));
    // Whoever compiles a program checks its size before it takes any memory for values.
    let draft = Draft::new(taken, Care::Plain, Allowance::UNLIMITED);
    let mut derivatives = Shadowed {
        draft: &draft,
        shadows,
    };
    rules::carry(&draft, step, direction, &mut derivatives)?;
    *program = draft.finish_with_arrays()?.0;
    Ok(())
}

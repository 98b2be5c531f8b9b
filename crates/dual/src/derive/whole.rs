//! Carrying shadows through a step whose rule is drafted.

use super::Direction;
use super::draft::rules::{self, Ledger};
use super::draft::{Block, Care, Draft};
use super::shadows::Shadows;
use crate::ir::{Allowance, Grid, Program, Step, View, Write};
use crate::math::Error;
use crate::op::Op;

struct Shadowed<'d> {
    draft: &'d Draft,
    shadows: &'d Shadows,
}

impl<'d> Shadowed<'d> {
    fn shadow(&self, of: Block) -> Option<Block<'d>> {
        let view = View::around(of.grid);
        let start = self.shadows.of(&view).filter(|_| of.active)?.start;
        let varies = self.shadows.varies(view.span());
        Some(self.draft.block(Grid { start, ..of.grid }, varies))
    }
}

impl<'d> Ledger<'d> for Shadowed<'d> {
    fn get(&mut self, of: Block) -> Option<Block<'d>> {
        self.shadow(of)
    }

    fn wants(&self, of: Block) -> bool {
        self.shadow(of).is_some()
    }

    fn add(&mut self, of: Block, term: Block<'d>) {
        if let Some(shadow) = self.shadow(of) {
            let sum = shadow.input().view.written(Write::Add);
            (self.draft).push(Step::operation(Op::Copy, vec![term.input()], sum));
        }
    }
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
    let mut ledger = Shadowed {
        draft: &draft,
        shadows,
    };
    rules::carry(&draft, step, direction, &mut ledger)?;
    *program = draft.finish_with_arrays()?.0;
    Ok(())
}

//! The watched comparisons of a run, those in the bodies of its loops included.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::attempt;
use crate::interpret::routine::{LoopReplay, Routine};
use crate::interpret::{Backend, Executable, Extent};
use crate::ir::terms::{self, Piece};
use crate::ir::{Kind, Recording, Step};
use crate::list::MapEach;
use crate::op::Op;

#[derive(Clone, Copy)]
pub(super) struct Comparison<T> {
    /// The same in every run that takes the same path to it.
    pub id: u64,
    pub op: Op,
    /// The two sides, and the outcome.
    pub point: [T; 3],
    /// Slots that depend on all that the sides do.
    pub sources: [usize; 2],
    pub is_in_a_loop: bool,
}

type ComparisonVisitor<'a, T> = dyn FnMut(Comparison<T>) + 'a;
type BodyVisitor<'a, T> = dyn FnMut([usize; 2], &Routine<T, Recording>) + 'a;

pub(super) fn visit<T: Backend>(
    program: &Recording,
    values: &[T],
    visitor: &mut ComparisonVisitor<T>,
) {
    let mut count = 0;
    terms::visit::<false>(program.recorded_steps(), |piece| match piece {
        Piece::Term(term) if term.formula.op.is_watched() => {
            count += 1;
            visitor(Comparison {
                id: count,
                op: term.formula.op,
                point: term.point(values),
                sources: [0, 1].map_each(|side| term.operands[side] as usize),
                is_in_a_loop: false,
            });
        }
        Piece::Whole(step) if step.has_effects() => {
            count += 1;
            let mut in_body = |trip: [usize; 2], body: &Routine<T, Recording>| {
                visit(body.program(), body.values(), &mut |inner| {
                    visitor(Comparison {
                        id: FxBuildHasher.hash_one((count, trip, inner.id)),
                        sources: [piece.results().start; 2],
                        is_in_a_loop: true,
                        ..inner
                    });
                });
            };
            attempt(|| rerun(step, values, &mut in_body));
        }
        _ => {}
    });
}

/// Passes on each body that a step ran, with the numbers of its trip and of its path.
fn rerun<T: Backend>(step: &Step, values: &[T], receive: &mut BodyVisitor<T>) -> Option<()> {
    match &step.kind {
        Kind::Loop(it) => {
            let mut trips = LoopReplay::new(step, it, values);
            let mut state = trips.first_state();
            for number in 0..it.trips {
                let trip = trips.run(number, &mut state).ok()?;
                receive([number, trip.body], trip.routine);
            }
        }
        Kind::Root(root) => {
            let mut routine = Routine::new(Executable::new(root.residuals.programs[0].clone()));
            let views = [
                &step.outputs[0].view,
                &step.inputs[1].view,
                &step.inputs[2].view,
            ];
            for (index, view) in views.into_iter().enumerate() {
                routine.set(index, values[view.span()].iter().copied());
            }
            routine.run(Extent::Trusted).ok()?;
            receive([0; 2], &routine);
        }
        _ => {}
    }
    Some(())
}

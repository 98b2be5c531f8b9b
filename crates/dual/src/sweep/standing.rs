//! Which numbers stay fixed as x moves, at a point where some are infinite or nearly so.

use super::memory::{Memory, Plane};
use super::terms::{self, Piece, Term};
use crate::Precision;
use crate::primitive::structure::is_huge;
use crate::primitive::{Op, Partial};
use crate::tape::program::Program;

/// A slot takes the highest standing among its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Fixed,
    /// It moves, and is huge by way of an exponential.
    Grown,
    Moving,
    /// A sum with a fixed infinity among its terms.
    Swamped,
}

/// The standing of each slot. It is empty where no value is huge, and activity says it all.
pub(crate) struct Standings(Vec<Standing>);

impl Standings {
    pub fn of<T: Precision>(program: &Program, memory: &Memory<T>) -> Self {
        let values = &memory.plane(Plane::Value)[..program.slots];
        if !values
            .iter()
            .fold(false, |found, &value| found | is_huge(value))
        {
            return Self(Vec::new());
        }
        let mut standings = Self(vec![Standing::Fixed; program.slots]);
        standings.0[..program.inputs].fill(Standing::Moving);
        for step in &program.steps {
            terms::visit(program, step, false, |piece| match piece {
                Piece::Term(term) => {
                    let standing = standings.of_term(memory, term);
                    standings.0[term.out] = standings.0[term.out].max(standing);
                }
                _ => piece.visit_flows(|operands, results| {
                    if operands.into_iter().any(|slot| standings.moves(slot)) {
                        standings.0[results].fill(Standing::Moving);
                    }
                }),
            });
        }
        standings
    }

    fn moves(&self, slot: usize) -> bool {
        matches!(self.0[slot], Standing::Grown | Standing::Moving)
    }

    fn of_term<T: Precision>(&self, memory: &Memory<T>, term: Term) -> Standing {
        let [a, b, y] = term.point(memory);
        let flows = [0, 1].map(|side| self.slope(memory, term, side).is_some());
        if flows == [false; 2] {
            return if y.is_infinite() {
                Standing::Swamped
            } else {
                Standing::Fixed
            };
        }
        let grown =
            [0, 1].map(|side| flows[side] && self.0[term.operands[side]] == Standing::Grown);
        let is_pole = |side: usize| flows[side] && !grown[side] && is_huge([a, b][side]);
        let has_grown = grown.contains(&true) || term.op.is_exponential(b);
        match is_huge(y) {
            true if has_grown && !is_pole(0) && !is_pole(1) => Standing::Grown,
            // A modest term does not change how a huge sum came about.
            false
                if matches!(term.op, Op::Copy | Op::Neg | Op::Mul)
                    && is_huge(memory.plane(Plane::Value)[term.out]) =>
            {
                Standing::Grown
            }
            _ => Standing::Moving,
        }
    }

    /// The slope in one operand, or `None` if the term does not depend on it here.
    #[inline]
    pub fn slope<T: Precision>(&self, memory: &Memory<T>, term: Term, side: usize) -> Option<T> {
        let (partial, operand) = ([Partial::A, Partial::B][side], term.operands[side]);
        let slope = term.active[side].then(|| term.partial(memory, partial))?;
        let (point, mut other_is_fixed) = (term.point(memory), !term.active[1 - side]);
        if !self.0.is_empty() {
            let is_flattened = self.0[operand] == Standing::Grown
                && term.op.flattens(point[side], point[2], slope);
            if is_flattened || !self.moves(operand) || self.0[term.out] == Standing::Swamped {
                return None;
            }
            other_is_fixed |= !self.moves(term.operands[1 - side]);
            if other_is_fixed && term.op.is_pinned(partial, point) {
                return None;
            }
        }
        (!term
            .op
            .ignores(partial, point[1 - side], other_is_fixed, slope))
        .then_some(slope)
    }
}

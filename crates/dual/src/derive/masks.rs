//! Which terms of a derivative are structurally present at a point.
//!
//! A term that is absent stays so beside an infinite slope, where IEEE's zero would give NaN. So an
//! untaken branch, an unused result or a zero entry of a direction spoils nothing, while
//! `sqrt(x) * sqrt(x)` at 0 stays NaN. [`Masks`] takes terms out of a recording, and the usual rules
//! then run in [`Masked`] numbers, which keep track of what is left.

use super::chain::Calculus;
use crate::ir::Recording;
use crate::ir::instruction::Instruction;
use crate::ir::terms::{self, Piece};
use crate::list::MapEach;
use crate::math::Format;
use crate::math::elementary::Library;
use crate::op::structure::{Inspect, Quality};
use crate::op::{Entry, Formula, Number, Op, Partial, Plain};

/// A number, or `None` for a structural zero.
pub(crate) type Masked = Option<f64>;

impl Number for Masked {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Some(value)
    }

    #[inline(never)]
    fn apply(op: Op, [a, b, c, d]: [Self; 4]) -> Self {
        match (op, a, b) {
            (Op::Add, None, only) | (Op::Add, only, None) => only,
            _ => Some(Formula::from(op).look_up([a?, b?, c?, d?])),
        }
    }

    #[inline(always)]
    fn apply_entry<It: Entry>([a, b, c, d]: [Self; 4]) -> Self {
        match (It::OP, a, b) {
            (Op::Add, None, only) | (Op::Add, only, None) => only,
            _ => Some(It::value::<f64, Library>([a?, b?, c?, d?])),
        }
    }
}

impl Calculus for Masked {
    #[inline]
    fn partial(op: Op, partial: Partial, [a, b, y, da]: [Self; 4]) -> Self {
        Some(op.with(partial).look_up([a?, b?, y?, da?]))
    }
}

fn is_huge<T: Format>(x: T) -> bool {
    <Plain<T>>::new(x).is(Quality::Huge)
}

/// A slot takes the highest standing among its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Fixed,
    /// A value that depends on the inputs, and is huge by way of an exponential.
    Grown,
    Moving,
    /// A sum with a fixed infinity among its terms.
    Swamped,
}

/// The values of a recording at one point, and what follows from them.
pub(crate) struct Masks<'a, T> {
    values: &'a [T],
    /// Each slot's standing. The list is empty where no value is huge, since activity then says it
    /// all.
    standings: Vec<Standing>,
}

impl<'a, T: Format> Masks<'a, T> {
    /// Masks for a pass that will take out no term.
    pub fn unused(values: &'a [T]) -> Self {
        let standings = Vec::new();
        Self { values, standings }
    }

    pub fn new(program: &Recording, values: &'a [T]) -> Self {
        let values = &values[..program.slots];
        let mut masks = Self::unused(values);
        if !values
            .iter()
            .fold(false, |found, &value| found | is_huge(value))
        {
            return masks;
        }
        masks.standings = vec![Standing::Fixed; program.slots];
        for span in &program.arguments {
            masks.standings[span.clone()].fill(Standing::Moving);
        }
        terms::visit::<false>(program.recorded_steps(), |piece| match piece {
            Piece::Term(term) => {
                let standing = masks.standing(&term);
                let out = term.out as usize;
                masks.standings[out] = masks.standings[out].max(standing);
            }
            Piece::Whole(_) => piece.visit_active(|operands| {
                if operands.into_iter().any(|slot| masks.moves(slot)) {
                    masks.standings[piece.results()].fill(Standing::Moving);
                }
            }),
        });
        masks
    }

    /// The term with only those operands active that it depends on here.
    pub fn prune(&self, term: Instruction) -> Instruction {
        let bit = |side| u8::from(self.slope(&term, side).is_some()) << side;
        Instruction {
            active: bit(0) | bit(1),
            ..term
        }
    }

    fn moves(&self, slot: usize) -> bool {
        matches!(self.standings[slot], Standing::Grown | Standing::Moving)
    }

    fn standing(&self, term: &Instruction) -> Standing {
        let [a, b, y] = term.point(self.values);
        let op = term.formula.op;
        let flows = [0, 1].map_each(|side| self.slope(term, side).is_some());
        if flows == [false; 2] {
            return if y.is_infinite() {
                Standing::Swamped
            } else {
                Standing::Fixed
            };
        }
        let has_grown =
            |side: usize| self.standings[term.operands[side] as usize] == Standing::Grown;
        let grown = [0, 1].map_each(|side| flows[side] && has_grown(side));
        let is_pole = |side: usize| flows[side] && !grown[side] && is_huge([a, b][side]);
        let has_grown = grown.contains(&true) || op.is_exponential(<Plain<T>>::new(b));
        match is_huge(y) {
            true if has_grown && !is_pole(0) && !is_pole(1) => Standing::Grown,
            // A modest term does not change how a huge sum came about.
            false if is_huge(self.values[term.out as usize]) => Standing::Grown,
            _ => Standing::Moving,
        }
    }

    /// One partial of a term, whether or not it counts.
    pub fn partial(&self, term: &Instruction, partial: Partial) -> T {
        let [a, b, y] = term.point(self.values);
        let op = term.formula.op;
        let da = op.with(Partial::A).look_up([a, b, y, y]);
        match partial {
            Partial::A => da,
            _ => op.with(partial).look_up([a, b, y, da]),
        }
    }

    /// The slope in one operand, or `None` if the term does not depend on it here.
    pub fn slope(&self, term: &Instruction, side: usize) -> Option<T> {
        let op = term.formula.op;
        let partial = [Partial::A, Partial::B][side];
        let [operand, other] = [side, 1 - side].map_each(|side| term.operands[side] as usize);
        let slope = <Plain<T>>::new(term.is_active(side).then(|| self.partial(term, partial))?);
        let point = term.point(self.values).map_each(Plain::new);
        let mut other_is_fixed = !term.is_active(1 - side);
        if !self.standings.is_empty() {
            let is_flattened = self.standings[operand] == Standing::Grown
                && op.flattens(point[side], point[2], slope);
            if is_flattened
                || !self.moves(operand)
                || self.standings[term.out as usize] == Standing::Swamped
            {
                return None;
            }
            other_is_fixed |= !self.moves(other);
            if other_is_fixed && op.is_pinned(partial, point) {
                return None;
            }
        }
        (!op.ignores(partial, point[1 - side], other_is_fixed, slope)).then_some(slope.0)
    }
}

//! Tangents that the solver takes for its own use. They carry no derivative themselves.

use num_traits::Float;

use crate::derive::Direction;
use crate::derive::draft::{Care, Sweep};
use crate::ir::FEWEST_LANES;
use crate::ir::instruction::Instruction;
use crate::ir::terms::{self, Piece};
use crate::list::CollectVec;
use crate::op::Op;
use crate::special::irregular;
use crate::trace::condition::select;
use crate::trace::current::with_recorder;
use crate::trace::inner::InnerPath;
use crate::trace::real::Primitives;
use crate::trace::{Array, Var};

/// The number with no derivative, or 0 if it is not finite.
pub(super) fn finite(x: Var) -> Var {
    Var::apply_op(Op::FiniteOrZero, x, x)
}

/// A change of each number by about its own size. A zero has none, and what it would set moving shows
/// nowhere in the state, so its change is made to outweigh the others.
pub(super) fn disturbance(numbers: &[Var], seed: u32) -> Vec<Var> {
    let of_zero = Var::epsilon().powi(-2);
    let weights = (0..numbers.len())
        .map(|index| irregular(seed, index))
        .collect_vec();
    if numbers.len() >= FEWEST_LANES {
        let sizes = Array::row(numbers).passive();
        return ((sizes.abs() + of_zero * sizes.equals(0.0)) * Array::row(&weights)).to_vec();
    }
    let entry = |(x, weight): (Var, f64)| weight * select(x.equals(0.0), of_zero, x.abs());
    numbers
        .iter()
        .map(|it| it.detach())
        .zip(weights)
        .map(entry)
        .collect_vec()
}

impl InnerPath {
    /// The slots outside it that a derivative flows in from, and the operations in it that can jump.
    fn survey(&self) -> (Vec<usize>, Vec<Instruction>) {
        with_recorder(|recorder| {
            let segment = recorder.segment(self.marks);
            let (mut captured, mut switches) = (Vec::new(), Vec::new());
            terms::visit::<false>(segment.steps, |piece| {
                piece.visit_active(|slots| {
                    captured.extend(slots.filter(|&it| it < segment.slots.start))
                });
                if let Piece::Term(term) = piece {
                    let op = term.formula.op;
                    let is_rounding = matches!(op, Op::Floor | Op::Ceil | Op::Round | Op::Trunc);
                    if is_rounding || (op.is_watched() && !op.is_kink() && op != Op::Atan2) {
                        switches.push(term);
                    }
                }
            });
            Ok((captured, switches))
        })
    }

    /// The tangent of each slot that is wanted and has one, as the first inputs move along `direction`
    /// and the captured slots are disturbed.
    fn tangents(
        &self,
        direction: &[Var],
        mut captured: Vec<usize>,
        wanted: &[usize],
    ) -> Vec<Option<Var>> {
        captured.sort_unstable();
        captured.dedup();
        let values = with_recorder(|recorder| {
            captured.retain(|&slot| !recorder.is_constant(slot));
            Ok(captured
                .iter()
                .map(|&it| recorder.var_at(it, false))
                .collect_vec())
        });
        let seeds = [direction, &disturbance(&values, 0)].concat();
        with_recorder(|recorder| {
            let mut seeds = recorder.operands(&seeds)?.into_iter();
            recorder.mark()?;
            let (segment, draft) = (recorder.segment(self.marks), recorder.draft(Care::Plain)?);
            let mut sweep =
                Sweep::new(&draft, segment, Direction::Forward, wanted.iter().copied())?;
            (self.inputs().take(direction.len()).zip(&mut seeds))
                .for_each(|(slot, seed)| sweep.seed(slot, seed));
            (captured.iter().zip(seeds)).for_each(|(&slot, seed)| sweep.seed_capture(slot, seed));
            sweep.run()?;
            let tangents = wanted
                .iter()
                .map(|&slot| sweep.derivative(slot))
                .collect_vec();
            drop(sweep);
            recorder.adopt(draft)?;
            Ok(tangents
                .iter()
                .map(|it| it.map(|it| recorder.var_at(it.0 as usize, false)))
                .collect_vec())
        })
    }

    /// How the outputs move with the first inputs, and if it `disturbs` them, with the captured variables.
    /// A slope that is not finite counts as 0.
    pub(super) fn slopes(&self, direction: &[Var], disturbs: bool) -> Vec<Var> {
        let captured = if disturbs {
            self.survey().0
        } else {
            Vec::new()
        };
        let tangents = self.tangents(direction, captured, &self.slots).into_iter();
        tangents
            .map(|it| it.map_or(Var::constant(0.0), finite))
            .collect_vec()
    }

    /// A number that changes when a comparison or a rounding does, among those whose sides move with the
    /// inputs or the captured variables. It is `None` if there are none.
    pub(super) fn switch_setting(&self, direction: &[Var]) -> Option<Var> {
        let (mut captured, switches) = self.survey();
        let sides = |it: &Instruction| [it.operands[0] as usize, it.operands[1] as usize];
        let wanted = switches.iter().flat_map(sides).collect_vec();
        switches.first()?;
        // A comparison does not say which of its sides is the variable.
        let compared = switches
            .iter()
            .filter(|it| it.formula.op.is_watched())
            .flat_map(sides);
        captured.extend(compared.filter(|&slot| slot < self.inputs().start));
        let tangents = self.tangents(direction, captured, &wanted);
        let term = |(index, (switch, sides)): (usize, (&Instruction, &[Option<Var>]))| {
            let speed = sides
                .iter()
                .flatten()
                .map(|it| it.abs())
                .reduce(|a, b| a + b)?;
            let outcome = with_recorder(|recorder| Ok(recorder.var_at(switch.out as usize, false)));
            Some(select(
                speed.equals(0.0),
                0.0,
                irregular(0, index) * outcome,
            ))
        };
        (switches
            .iter()
            .zip(tangents.chunks(2))
            .enumerate()
            .filter_map(term))
        .reduce(|a, b| a + b)
    }
}

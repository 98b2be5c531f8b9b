//! The linear part of scalar instructions, two terms to a link: `out += a b ± c d`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Direction;
use super::gates::ScalarGates;
use super::shadows::Shadows;
use crate::ir::block::{BasicBlock, Location, SavedPartial, SavedPartials};
use crate::ir::instruction::{Effect, Instruction, Operand};
use crate::ir::{Kind, MOVABLE, Program, Slot, Step, View, Write, terms};
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::op::Op;

/// A slope times a derivative.
#[derive(Clone, Copy)]
struct LinkTerm {
    factors: [Operand; 2],
    is_negated: bool,
}

/// With fewer instructions than this, tracking each shadow's first write saves less than it costs.
const FEWEST_WORTH_TRACKING: usize = 32;

/// The links of one run of one transform.
pub(super) struct Links {
    one: Slot,
    list: Vec<Instruction>,
    /// Each slot's odd term, held back until another joins it or the slot is read.
    waiting: FxHashMap<Slot, LinkTerm>,
    /// Whether anything has been written to each shadow so far, from `first_shadow` on. A slot past
    /// the end counts as written.
    is_written: Vec<bool>,
    first_shadow: usize,
    gates: ScalarGates,
}

impl Links {
    /// No links yet. The shadows are the slots that `derived` has beyond those of `program`.
    pub fn new(program: &Program, derived: &Program, gates: ScalarGates) -> Self {
        let is_tracked = terms::count(program).0 >= FEWEST_WORTH_TRACKING;
        let mut links = Self {
            one: program.one,
            list: Vec::new(),
            waiting: FxHashMap::default(),
            is_written: vec![
                false;
                if is_tracked {
                    derived.slots - program.slots
                } else {
                    0
                }
            ],
            first_shadow: program.slots,
            gates,
        };
        for span in derived.arguments.iter() {
            links.note_all(span.clone());
        }
        links
    }

    /// Notes a write to a slot, and says whether it is the first.
    fn note(&mut self, slot: usize) -> bool {
        let flag = self
            .is_written
            .get_mut(slot.wrapping_sub(self.first_shadow));
        flag.is_some_and(|flag| !std::mem::replace(flag, true))
    }

    fn note_all(&mut self, slots: impl Iterator<Item = usize>) {
        for slot in slots {
            self.note(slot);
        }
    }

    /// Notes what other kinds of step write.
    pub fn note_steps(&mut self, steps: &[Step]) {
        for step in steps
            .iter()
            .filter(|step| !matches!(step.kind, Kind::Scalars(_)))
        {
            for view in step.outputs.iter().map(|output| &output.view) {
                match view.lanes {
                    _ if self.is_written.is_empty()
                        || !(self.first_shadow..MOVABLE).contains(&view.start) => {}
                    1.. if !view.is_solid() => self.note_all(view.slots()),
                    _ => self.note_all(view.span()),
                }
            }
        }
    }

    fn push(&mut self, out: Slot, first: LinkTerm, second: LinkTerm) {
        let (op, [a, b], [c, d]) = match (first.is_negated, second.is_negated) {
            (false, false) => (Op::SumOfProducts, first.factors, second.factors),
            (false, true) => (Op::DifferenceOfProducts, first.factors, second.factors),
            (true, false) => (Op::DifferenceOfProducts, second.factors, first.factors),
            (true, true) => (Op::NegatedProducts, first.factors, second.factors),
        };
        let effect = if self.note(out as usize) {
            Effect::Set
        } else {
            Effect::Add
        };
        self.list.push(Instruction {
            effect,
            ..Instruction::new(op, out, [a, b, c, d])
        });
    }

    fn push_alone(&mut self, out: Slot, term: LinkTerm) {
        // A derivative that is zero has no sign, so this adds +0.
        let nothing = LinkTerm {
            factors: [(self.one + 1, false); 2],
            is_negated: false,
        };
        self.push(out, term, nothing);
    }

    fn add(&mut self, out: Slot, term: LinkTerm) {
        match self.waiting.remove(&out) {
            Some(earlier) => self.push(out, term, earlier),
            None => _ = self.waiting.insert(out, term),
        }
    }

    /// An operation that is no link, in a new slot.
    fn temporary(&mut self, op: Op, operands: [Operand; 2], program: &mut Program) -> Operand {
        let at = Instruction::new(op, program.allocate(1).start as Slot, operands);
        self.list.push(at);
        (at.out, at.active != 0)
    }

    /// The term where a condition holds. Elsewhere it is nothing, even if it was NaN.
    fn kept(&mut self, term: LinkTerm, condition: Slot, program: &mut Program) -> LinkTerm {
        let product = match term.factors {
            [(slope, _), derivative] if slope == self.one => derivative,
            factors => self.temporary(Op::Mul, factors, program),
        };
        let kept = self.temporary(Op::Keep, [product, (condition, false)], program);
        let factors = [(self.one, false), kept];
        LinkTerm { factors, ..term }
    }

    /// The derivative in a slot that has all its terms, and whether to negate it. If this is its
    /// `only_read` and it merely copies another, the slot is never written.
    fn read(&mut self, slot: Operand, only_read: bool) -> (Operand, bool) {
        if let Some(term) = self.waiting.remove(&slot.0) {
            let is_alone = self
                .is_written
                .get((slot.0 as usize).wrapping_sub(self.first_shadow))
                == Some(&false);
            if only_read && is_alone && term.factors[0].0 == self.one {
                return (term.factors[1], term.is_negated);
            }
            self.push_alone(slot.0, term);
        }
        (slot, false)
    }

    /// The basic block that carries shadows through one whose partials are saved.
    pub fn carry(
        &mut self,
        step: &Step,
        block: &BasicBlock,
        classes: &[SavedPartials],
        direction: Direction,
        shadows: &Shadows,
        program: &mut Program,
    ) -> Option<Step> {
        let (one, first_temporary) = (self.one, program.slots);
        let turned = |index: usize, len: usize| {
            if direction == Direction::Forward {
                index
            } else {
                len - 1 - index
            }
        };
        let shadow = |slot: Slot| {
            let slot = slot as usize;
            Some((
                shadows.of_slot(slot)? as Slot,
                shadows.varies(slot..slot + 1),
            ))
        };
        let has_one_writer_each = step.outputs.iter().all(|output| output.write == Write::Set);
        let instructions = block.instructions();
        let mut seen = vec![0; classes.len()];
        for at in
            (0..instructions.len()).map(|index| &instructions[turned(index, instructions.len())])
        {
            let is_like =
                |class: &SavedPartials| (class.formula, class.active) == (at.formula, at.active);
            let Some(class) = classes.iter().position(is_like) else {
                continue;
            };
            let lane = turned(seen[class], classes[class].count);
            seen[class] += 1;
            let Some(result) = shadow(at.out).filter(|_| self.gates.of_slot(at.out).is_some())
            else {
                continue;
            };
            let is_select = at.formula == Op::Keep.into();
            let adjoint =
                (direction == Direction::Reverse).then(|| self.read(result, has_one_writer_each));
            // Lower slots are mostly ready sooner, so their terms go first and the last link waits least.
            let sides = sides_by_slot(at);
            for (side, slope) in sides
                .into_iter()
                .filter_map(|side| Some((side, classes[class].sides[side]?)))
            {
                let Some(operand) = shadow(at.operands[side]) else {
                    continue;
                };
                let ((derivative, is_negated), target) = match adjoint {
                    Some(adjoint) => (adjoint, operand),
                    None => (self.read(operand, false), result),
                };
                let factor = |saved: SavedPartial| {
                    let slot = match saved.location {
                        _ if is_select => one,
                        Location::One => one,
                        Location::Operand(side) => at.operands[side],
                        Location::Result => at.out,
                        Location::Stored(start) => (start + lane) as Slot,
                    };
                    (slot, saved.active)
                };
                let mut term = LinkTerm {
                    factors: [factor(slope), derivative],
                    is_negated: is_negated != slope.is_negated,
                };
                if let Some(first) = classes[class].first_factors[side] {
                    term.factors[1] = self.temporary(Op::Mul, [factor(first), derivative], program);
                    term.is_negated ^= first.is_negated;
                }
                if direction == Direction::Reverse {
                    let mut gate = self.gates.below(at);
                    while Some(gate) != self.gates.of_slot(at.operands[side]) {
                        let (parent, condition) = self.gates.tree.split(gate);
                        (gate, term) = (parent, self.kept(term, condition, program));
                    }
                } else if is_select {
                    term = self.kept(term, at.operands[1], program);
                }
                self.add(target.0, term);
            }
        }
        let mut rest: Vec<(Slot, LinkTerm)> =
            std::mem::take(&mut self.waiting).into_iter().collect_vec();
        sort_by_key(&mut rest, |&(out, _)| out.into());
        for (out, term) in rest {
            self.push_alone(out, term);
        }
        let links = self.list.drain(..).as_slice().to_vec();
        let neutrals = self.one as usize..self.one as usize + 2;
        let borders = zones(
            step,
            classes,
            shadows,
            [neutrals, first_temporary..program.slots],
        );
        (!links.is_empty()).then(|| declared(links, borders))
    }
}

/// The sides of an instruction in the order of their slots, and of their numbers where those are equal.
fn sides_by_slot(at: &Instruction) -> [usize; 4] {
    let mut sides = [0, 1, 2, 3];
    for next in [1, 2, 1, 3, 2, 1] {
        if at.operands[sides[next]] < at.operands[sides[next - 1]] {
            sides.swap(next, next - 1);
        }
    }
    sides
}

/// The slots at which the links' operands pass from one kind of buffer to another, in order.
fn zones(
    step: &Step,
    classes: &[SavedPartials],
    shadows: &Shadows,
    others: [Range<usize>; 2],
) -> Vec<usize> {
    let views = step
        .views()
        .flat_map(|view| [Some(view.span()), shadows.of(view).as_ref().map(View::span)]);
    let stored = classes.iter().flat_map(|class| {
        (class.sides.into_iter().chain(class.first_factors)).map(|slope| match slope?.location {
            Location::Stored(start) => Some(start..start + class.count),
            _ => None,
        })
    });
    let spans = views.chain(stored).flatten().chain(others);
    let mut borders: Vec<usize> = spans.flat_map(|span| [span.start, span.end]).collect_vec();
    borders.sort_unstable();
    borders.dedup();
    borders
}

/// The step for these links, with a view around what they touch in each zone.
fn declared(links: Vec<Instruction>, borders: Vec<usize>) -> Step {
    type Hull = Option<(Range<usize>, bool)>;
    let include = |hulls: &mut [Hull], (slot, active): Operand| {
        let slot = slot as usize;
        let hull = &mut hulls[borders.partition_point(|&border| border <= slot)];
        let (span, is_active) = hull.get_or_insert((slot..slot, false));
        (*span, *is_active) = (
            span.start.min(slot)..span.end.max(slot + 1),
            *is_active | active,
        );
    };
    let [mut reads, mut writes] = [(); 2].map_each(|()| vec![None; borders.len() + 1]);
    for link in &links {
        for side in 0..4 {
            include(&mut reads, link.operand(side));
        }
        include(&mut writes, (link.out, true));
    }
    let writes = writes.into_iter().flatten().map(|(span, _)| span);
    BasicBlock::step(links, Write::Add, reads.into_iter().flatten(), writes)
}

//! The linear part of scalar instructions, two terms to a link: `out += a b ± c d`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Direction;
use super::shadows::Shadows;
use crate::ir::stretch::{Instruction, KeptSlopes, Location, Operand, Stretch};
use crate::ir::{Slot, Step, View, Write};

/// A slope times a derivative.
#[derive(Clone, Copy)]
struct Term {
    factors: [Operand; 2],
    is_negated: bool,
}

/// Holds back each slot's odd term until another joins it, or the slot is read.
struct Links {
    links: Vec<Instruction>,
    waiting: FxHashMap<Slot, Term>,
    nothing: Term,
}

impl Links {
    fn push(&mut self, out: Slot, added: Term, other: Term) {
        self.links.push(Instruction::link(
            out,
            added.factors,
            other.factors,
            other.is_negated,
        ));
    }

    fn push_alone(&mut self, out: Slot, term: Term) {
        match term.is_negated {
            true => self.push(out, self.nothing, term),
            false => self.push(out, term, self.nothing),
        }
    }

    fn add(&mut self, out: Slot, term: Term) {
        match self.waiting.remove(&out) {
            Some(earlier) if !term.is_negated => self.push(out, term, earlier),
            Some(earlier) if !earlier.is_negated => self.push(out, earlier, term),
            earlier => {
                earlier
                    .into_iter()
                    .for_each(|earlier| self.push_alone(out, earlier));
                self.waiting.insert(out, term);
            }
        }
    }

    fn settle(&mut self, out: Slot) {
        if let Some(term) = self.waiting.remove(&out) {
            self.push_alone(out, term);
        }
    }

    fn finish(mut self) -> Vec<Instruction> {
        let mut rest: Vec<(Slot, Term)> = self.waiting.drain().collect();
        rest.sort_unstable_by_key(|&(out, _)| out);
        rest.into_iter()
            .for_each(|(out, term)| self.push_alone(out, term));
        self.links
    }
}

/// The stretch that carries shadows through one whose slopes are kept.
pub(super) fn carry(
    step: &Step,
    stretch: &Stretch,
    direction: Direction,
    shadows: &Shadows,
    one: Slot,
) -> Option<Step> {
    let classes = stretch.slopes.as_deref().expect("its slopes were kept");
    let mut links = Links {
        links: Vec::with_capacity(stretch.instructions.len()),
        waiting: FxHashMap::default(),
        nothing: Term {
            factors: [(one, false), (one + 1, false)],
            is_negated: false,
        },
    };
    let turned = |index: usize, len: usize| {
        if direction == Direction::Forward {
            index
        } else {
            len - 1 - index
        }
    };
    let (instructions, mut seen) = (&stretch.instructions, vec![0; classes.len()]);
    for at in (0..instructions.len()).map(|index| &instructions[turned(index, instructions.len())])
    {
        let is_like = |class: &KeptSlopes| (class.formula, class.active) == (at.formula, at.active);
        let Some(class) = classes.iter().position(is_like) else {
            continue;
        };
        let lane = turned(seen[class], classes[class].count);
        seen[class] += 1;
        for (side, slope) in (0..4).filter_map(|side| Some((side, classes[class].sides[side]?))) {
            let [from, to] = match direction {
                Direction::Forward => [at.operands[side] as usize, at.out as usize],
                Direction::Reverse => [at.out as usize, at.operands[side] as usize],
            };
            let (Some(source), Some(target)) = (shadows.of_slot(from), shadows.of_slot(to)) else {
                continue;
            };
            let slot = match slope.location {
                Location::One => one,
                Location::Operand(side) => at.operands[side],
                Location::Result => at.out,
                Location::Stored(start) => (start + lane) as Slot,
            };
            let factors = [
                (slot, slope.active),
                (source as Slot, shadows.varies(from..from + 1)),
            ];
            links.settle(source as Slot);
            links.add(
                target as Slot,
                Term {
                    factors,
                    is_negated: slope.is_negated,
                },
            );
        }
    }
    let links = links.finish();
    (!links.is_empty()).then(|| declared(links, zones(step, classes, shadows, one)))
}

/// The slots at which the links' operands pass from one kind of buffer to another, in order.
fn zones(step: &Step, classes: &[KeptSlopes], shadows: &Shadows, one: Slot) -> Vec<usize> {
    let views = step
        .views()
        .flat_map(|view| [Some(view.span()), shadows.of(view).as_ref().map(View::span)]);
    let stored = classes.iter().flat_map(|class| {
        class.sides.map(|slope| match slope?.location {
            Location::Stored(start) => Some(start..start + class.count),
            _ => None,
        })
    });
    let neutrals = one as usize..one as usize + 2;
    let spans = views.chain(stored).flatten().chain([neutrals]);
    let mut borders: Vec<usize> = spans.flat_map(|span| [span.start, span.end]).collect();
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
    let [mut reads, mut writes] = [(); 2].map(|()| vec![None; borders.len() + 1]);
    for link in &links {
        (0..4).for_each(|side| include(&mut reads, link.operand(side)));
        include(&mut writes, (link.out, true));
    }
    let writes = writes.into_iter().flatten().map(|(span, _)| span);
    Stretch::step(links, Write::Add, reads.into_iter().flatten(), writes)
}

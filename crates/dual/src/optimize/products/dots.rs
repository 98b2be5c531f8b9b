//! The dot products among the scalar instructions of a recording.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{FEWEST_LANES, Kind, Pattern, Recording, Slot, View, terms};
use crate::list::CollectVec;
use crate::op::Op;
use crate::optimize::slp::op_of;

/// The number of a list of slots. Equal lists have one.
pub(super) type VectorId = u32;

const NONE: u32 = u32::MAX;
/// In the origin of a slot, added to the index of a scalar constant.
const CONSTANT: u32 = 1 << 31;

/// `bias ± Σ a b`.
pub(super) struct Dot {
    /// The index of its last instruction.
    pub root: usize,
    pub vectors: [VectorId; 2],
    pub bias: Option<Operand>,
    pub is_subtracted: bool,
}

pub(super) struct SlotVector {
    pub slots: Rc<[Slot]>,
    pub active: bool,
    pub is_constant: bool,
}

pub(super) struct DotProducts<'a> {
    pub recorded: &'a Recording,
    pub instructions: Vec<&'a Instruction>,
    /// The stretches of instructions with no other step among them, each with the steps that hold it.
    pub runs: Vec<[Range<usize>; 2]>,
    pub list: Vec<Dot>,
    pub vectors: Vec<SlotVector>,
    /// For each instruction, the dot product that it is part of.
    owners: Vec<u32>,
    origins: Vec<u32>,
    /// How often each slot is read, up to 2.
    reads: Vec<u8>,
}

/// One step of a chain: `before ± a b`.
struct Link {
    before: Operand,
    factors: [Operand; 2],
    /// The index of the multiplication, which may be that of the step.
    product: usize,
    is_subtracted: bool,
}

fn factors(product: &Instruction) -> [Operand; 2] {
    [
        product.operand(0),
        product.operand(usize::from(product.formula.op != Op::Square)),
    ]
}

impl<'a> DotProducts<'a> {
    pub fn of(recorded: &'a Recording) -> Self {
        let mut dots = Self {
            recorded,
            instructions: Vec::with_capacity(terms::count(recorded).0),
            runs: Vec::new(),
            list: Vec::new(),
            vectors: Vec::new(),
            owners: Vec::new(),
            origins: vec![NONE; recorded.slots],
            reads: vec![0; recorded.slots],
        };
        dots.list_instructions();
        dots.owners = vec![NONE; dots.instructions.len()];
        let mut known = Known::default();
        for [run, _] in dots.runs.clone() {
            dots.find(run, &mut known);
        }
        dots
    }

    fn list_instructions(&mut self) {
        let recorded = self.recorded;
        for (origin, &(slot, _)) in (CONSTANT..).zip(recorded.scalar_constants.iter()) {
            self.origins[slot as usize] = origin;
        }
        for (number, step) in recorded.steps.iter().enumerate() {
            let Kind::Scalars(block) = &step.kind else {
                step.inputs
                    .iter()
                    .for_each(|input| self.note_view(&input.view));
                continue;
            };
            let first = self.instructions.len();
            for at in block.instructions() {
                self.origins[at.out as usize] = self.instructions.len() as u32;
                self.instructions.push(at);
                for &slot in &at.operands[..at.formula.arity()] {
                    self.reads[slot as usize] = (self.reads[slot as usize] + 1).min(2);
                }
            }
            let end = self.instructions.len();
            match self.runs.last_mut() {
                Some([run, steps])
                    if steps.end == number
                        && recorded.steps[number - 1].in_model == step.in_model =>
                {
                    (run.end, steps.end) = (end, number + 1);
                }
                _ => self.runs.push([first..end, number..number + 1]),
            }
        }
        for view in &recorded.results {
            view.slots().for_each(|slot| self.reads[slot] = 2);
        }
    }

    /// Scalars come to other steps only in lists, or alone.
    fn note_view(&mut self, view: &View) {
        match view.pattern {
            Pattern::Listed(_) => view.slots().for_each(|slot| self.reads[slot] = 2),
            _ if view.extent > 0 => self.reads[view.start] = 2,
            _ => {}
        }
    }

    /// The index of the instruction that writes a slot.
    #[inline]
    pub fn writer(&self, slot: Slot) -> Option<usize> {
        let origin = self.origins[slot as usize];
        (origin < CONSTANT).then_some(origin as usize)
    }

    #[inline]
    pub fn constant(&self, slot: Slot) -> Option<f64> {
        let origin = self.origins[slot as usize];
        (CONSTANT..NONE)
            .contains(&origin)
            .then(|| self.recorded.scalar_constants[(origin - CONSTANT) as usize].1)
    }

    /// The dot product that an instruction is part of.
    #[inline]
    pub fn owner(&self, index: usize) -> Option<usize> {
        Some(self.owners[index])
            .filter(|&it| it != NONE)
            .map(|it| it as usize)
    }

    /// The instruction from `first` on that writes a slot, if that is read only once.
    #[inline]
    fn private(&self, slot: Slot, first: usize) -> Option<usize> {
        self.writer(slot)
            .filter(|&index| index >= first && self.reads[slot as usize] == 1)
    }

    #[inline]
    fn product(&self, slot: Slot, first: usize) -> Option<usize> {
        let is_product = |&index: &usize| {
            matches!(
                self.instructions[index].formula.op,
                Op::Mul | Op::Scale | Op::Square
            )
        };
        self.private(slot, first).filter(is_product)
    }

    #[inline]
    fn link(&self, index: usize, first: usize) -> Option<Link> {
        let at = self.instructions[index];
        let with_term = |side: usize, is_subtracted| {
            let product = self.product(at.operands[side], first)?;
            let factors = factors(self.instructions[product]);
            Some(Link {
                before: at.operand(1 - side),
                factors,
                product,
                is_subtracted,
            })
        };
        match op_of(at) {
            Op::Add => with_term(1, false).or_else(|| with_term(0, false)),
            Op::Sub => with_term(1, true),
            Op::MulAdd => Some(Link {
                before: at.operand(2),
                factors: factors(at),
                product: index,
                is_subtracted: false,
            }),
            _ => None,
        }
    }

    /// Follows each chain back from its end.
    fn find(&mut self, run: Range<usize>, known: &mut Known) {
        let (mut members, mut sides) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut is_seen = vec![false; run.len()];
        for root in run.clone().rev() {
            let Some(last) = self
                .link(root, run.start)
                .filter(|_| !is_seen[root - run.start])
            else {
                continue;
            };
            let (is_subtracted, mut bias) = (last.is_subtracted, None);
            let mut next = Some((root, last));
            members.clear();
            sides.iter_mut().for_each(Vec::clear);
            let mut note = |[a, b]: [Operand; 2]| {
                sides[0].push(a);
                sides[1].push(b);
            };
            while let Some((index, link)) = next.take() {
                is_seen[index - run.start] = true;
                members.extend([index, link.product]);
                note(link.factors);
                bias = Some(link.before);
                let earlier = self.private(link.before.0, run.start);
                next = earlier
                    .and_then(|it| Some((it, self.link(it, run.start)?)))
                    .filter(|it| it.1.is_subtracted == is_subtracted);
            }
            if let Some(product) = bias
                .and_then(|it| self.product(it.0, run.start))
                .filter(|_| !is_subtracted)
            {
                members.push(product);
                note(factors(self.instructions[product]));
                bias = None;
            }
            if sides[0].len() >= FEWEST_LANES {
                for &member in &members {
                    self.owners[member] = self.list.len() as u32;
                }
                let vectors = [self.vector(&sides[0], known), self.vector(&sides[1], known)];
                self.list.push(Dot {
                    root,
                    vectors,
                    bias,
                    is_subtracted,
                });
            }
        }
    }

    /// The vector of these entries, which come last first.
    fn vector(&mut self, entries: &[Operand], known: &mut Known) -> VectorId {
        known.slots.clear();
        let mut is_constant = true;
        for &(slot, _) in entries.iter().rev() {
            let constant = self.constant(slot);
            is_constant &= constant.is_some();
            known.slots.push(constant.map_or(slot, |it| {
                *known.constants.entry(it.to_bits()).or_insert(slot)
            }));
        }
        let active = entries.iter().any(|it| it.1);
        if let Some(&id) = known.vectors.get(&known.slots[..]) {
            self.vectors[id as usize].active |= active;
            return id;
        }
        let (slots, id): (Rc<[Slot]>, _) = (known.slots[..].into(), self.vectors.len() as VectorId);
        known.vectors.insert(slots.clone(), id);
        self.vectors.push(SlotVector {
            slots,
            active,
            is_constant,
        });
        id
    }

    pub fn slots(&self, vector: VectorId) -> &[Slot] {
        &self.vectors[vector as usize].slots
    }

    pub fn terms(&self) -> usize {
        self.list
            .iter()
            .map(|dot| self.slots(dot.vectors[0]).len())
            .sum()
    }

    /// The stage of each instruction. They count on from run to run. A dot product is computed at
    /// the end of the stage before its root's.
    pub fn stages(&self) -> Vec<u32> {
        let (mut stages, mut highest) = (Vec::<u32>::with_capacity(self.instructions.len()), 0);
        for [run, _] in &self.runs {
            let lowest = highest + 1;
            for index in run.clone() {
                let at = self.instructions[index];
                let writers = at.operands[..at.formula.arity()]
                    .iter()
                    .filter_map(|&it| self.writer(it));
                let is_root = self
                    .owner(index)
                    .is_some_and(|dot| self.list[dot].root == index);
                let stage =
                    writers.fold(lowest, |stage, it| stage.max(stages[it])) + u32::from(is_root);
                highest = highest.max(stage);
                stages.push(stage);
            }
        }
        stages
    }

    /// Gives the instructions of all other dot products back.
    pub fn keep_only<'k>(&mut self, kept: impl Iterator<Item = &'k usize>) {
        let mut is_kept = self.list.iter().map(|_| false).collect_vec();
        kept.for_each(|&dot| is_kept[dot] = true);
        for owner in self.owners.iter_mut().filter(|it| **it != NONE) {
            if !is_kept[*owner as usize] {
                *owner = NONE;
            }
        }
    }
}

#[derive(Default)]
struct Known {
    vectors: FxHashMap<Rc<[Slot]>, VectorId>,
    /// One slot for each constant, by its bits.
    constants: FxHashMap<u64, Slot>,
    slots: Vec<Slot>,
}

//! Cutting a recording into expression trees and long sums.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::kernel::Block;
use crate::primitive::Op;
use crate::tape::Slot;
use crate::tape::program::{Instruction, Program, Step};

/// Larger trees are cut up. This also bounds the depth of the recursion that walks one.
const LARGEST_TREE: u32 = 200;
/// Sums with more terms always run along their terms. Shorter ones do so only if they have more
/// terms than there are sums like them; otherwise those sums become the lanes.
const LONGEST_SUM_IN_A_TREE: u32 = 64;
const SHORTEST_SUM_BLOCK: u32 = 12;

/// What writes a slot.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    /// The caller or a block, at this level. The slot does not move.
    Pinned(u32),
    /// An entry of the recording's scalar constants.
    Constant(u32),
    Instruction(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Dead,
    /// Read by just one instruction, whose tree it belongs to.
    Branch,
    /// The top of a tree.
    Root,
    /// A partial result of a long sum.
    InSum,
    /// The last addition of a long sum.
    SumRoot,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub role: Role,
    /// Whether the instruction continues a chain too long for a tree.
    in_long_chain: bool,
    pub level: u32,
    /// Equal for trees that differ only in the slots of their leaves.
    pub shape: u32,
    /// For a term that only a long sum reads: that sum's number, doubled, plus 1 if it subtracts.
    pub sum: Option<NonZeroU32>,
    /// Instructions in the tree; while sums are being found, terms in the sum.
    size: u32,
}

pub(super) struct Forest<'a> {
    recorded: &'a Program,
    /// By slot, from the end of the data on.
    origins: Vec<Origin>,
    /// By instruction.
    pub facts: Vec<Facts>,
    /// The recording's blocks with their levels.
    pub blocks: Vec<(u32, &'a Block)>,
    /// The loss has the levels from this one up.
    pub first_loss_level: u32,
}

/// The shapes of leaves, and of a second operand that repeats the first.
const VARIABLE: u32 = 0;
const CONSTANT: u32 = 1;
const REPEATED: u32 = 2;

/// The distinct operands of an instruction.
pub(super) fn operands(instruction: &Instruction) -> impl Iterator<Item = Slot> + use<> {
    [instruction.a, instruction.b]
        .into_iter()
        .take(if instruction.a == instruction.b { 1 } else { 2 })
}

impl<'a> Forest<'a> {
    pub fn of(recorded: &'a Program) -> Self {
        let first = recorded.data.end;
        let mut origins = vec![Origin::Pinned(0); recorded.slots - first];
        for (index, &(slot, _)) in recorded.scalar_constants.iter().enumerate() {
            origins[slot as usize - first] = Origin::Constant(index as u32);
        }
        for (index, instruction) in recorded.instructions.iter().enumerate() {
            origins[instruction.out as usize - first] = Origin::Instruction(index as u32);
        }
        let unknown = Facts {
            role: Role::Dead,
            in_long_chain: false,
            level: 0,
            shape: 0,
            sum: None,
            size: 0,
        };
        let facts = vec![unknown; recorded.instructions.len()];
        let mut forest = Self {
            recorded,
            origins,
            facts,
            blocks: Vec::new(),
            first_loss_level: 0,
        };
        forest.count_readers();
        forest.find_long_sums();
        forest.measure_trees();
        forest
    }

    #[inline]
    pub fn origin(&self, slot: Slot) -> Origin {
        (slot as usize)
            .checked_sub(self.recorded.data.end)
            .map_or(Origin::Pinned(0), |index| self.origins[index])
    }

    /// The instruction that writes `slot`, if it has this role.
    #[inline]
    pub fn writer_with(&self, slot: Slot, role: Role) -> Option<usize> {
        match self.origin(slot) {
            Origin::Instruction(index) if self.facts[index as usize].role == role => {
                Some(index as usize)
            }
            _ => None,
        }
    }

    /// Notes one more reader of a slot. One that is not `in_reach` can't take it into its tree.
    #[inline]
    fn note_reader(&mut self, slot: Slot, in_reach: impl Fn(usize) -> bool) {
        if let Origin::Instruction(index) = self.origin(slot) {
            let role = &mut self.facts[index as usize].role;
            *role = if *role == Role::Dead && in_reach(index as usize) {
                Role::Branch
            } else {
                Role::Root
            };
        }
    }

    fn count_readers(&mut self) {
        let recorded = self.recorded;
        for &slot in &recorded.outputs {
            self.note_reader(slot, |_| false);
        }
        let first_in_loss =
            recorded.steps[recorded.model_steps..]
                .iter()
                .find_map(|step| match step {
                    Step::Scalars(range) => Some(range.start),
                    Step::Block(_) => None,
                });
        let in_loss = |index: usize| first_in_loss.is_some_and(|first| index >= first);
        for step in recorded.steps.iter().rev() {
            match step {
                Step::Block(block) => {
                    block.visit_operands(|slot| self.note_reader(slot as Slot, |_| false))
                }
                Step::Scalars(range) => {
                    for index in range.clone().rev() {
                        let instruction = &recorded.instructions[index];
                        if instruction.expected.is_some() {
                            self.facts[index].role = Role::Root;
                        }
                        if self.facts[index].role != Role::Dead {
                            for slot in operands(instruction) {
                                self.note_reader(slot, |writer| in_loss(writer) == in_loss(index));
                            }
                        }
                    }
                }
            }
        }
    }

    fn find_long_sums(&mut self) {
        let instructions = &self.recorded.instructions;
        let is_addition = |at: &Instruction| matches!(at.op, Op::Add | Op::Sub) && at.a != at.b;
        let mut continued = vec![false; instructions.len()];
        for (index, instruction) in instructions.iter().enumerate() {
            if is_addition(instruction) && self.facts[index].role != Role::Dead {
                for slot in operands(instruction) {
                    let partial_sum = self
                        .writer_with(slot, Role::Branch)
                        .filter(|&writer| is_addition(&instructions[writer]));
                    self.facts[index].size += partial_sum.map_or(1, |writer| {
                        continued[writer] = true;
                        self.facts[writer].size
                    });
                }
            }
        }
        let mut sums_of_length = [0; LONGEST_SUM_IN_A_TREE as usize + 1];
        for (facts, _) in self
            .facts
            .iter()
            .zip(&continued)
            .filter(|(_, continued)| !**continued)
        {
            if let Some(count) = sums_of_length.get_mut(facts.size as usize) {
                *count += 1;
            }
        }
        let mut sums = 0;
        for (index, instruction) in instructions.iter().enumerate().rev() {
            let terms = self.facts[index].size;
            let outnumbers = |&alike: &u32| terms >= SHORTEST_SUM_BLOCK && terms > alike;
            if !continued[index] && sums_of_length.get(terms as usize).is_none_or(outnumbers) {
                (self.facts[index].role, sums) = (Role::SumRoot, sums + 1);
            }
            if matches!(self.facts[index].role, Role::SumRoot | Role::InSum) {
                let own = self.facts[index]
                    .sum
                    .filter(|_| self.facts[index].role == Role::InSum)
                    .map_or(2 * sums, NonZeroU32::get);
                for (slot, is_negated) in [
                    (instruction.a, false),
                    (instruction.b, instruction.op == Op::Sub),
                ] {
                    if let Some(writer) = self.writer_with(slot, Role::Branch) {
                        self.facts[writer].sum = NonZeroU32::new(own ^ u32::from(is_negated));
                        self.facts[writer].role = if continued[writer] {
                            Role::InSum
                        } else {
                            Role::Root
                        };
                    }
                }
            }
        }
    }

    /// The lowest level at which a reader of `slot` can run.
    #[inline]
    fn level_after(&self, slot: Slot) -> u32 {
        match self.origin(slot) {
            Origin::Pinned(level) => level + 1,
            Origin::Constant(_) => 1,
            Origin::Instruction(index) => {
                let facts = &self.facts[index as usize];
                facts.level + u32::from(matches!(facts.role, Role::Root | Role::SumRoot))
            }
        }
    }

    fn measure_trees(&mut self) {
        let recorded = self.recorded;
        let mut shapes = FxHashMap::default();
        let (mut highest, mut highest_guard) = (0, 0);
        self.first_loss_level = u32::MAX;
        let mut lowest = 0;
        for (position, step) in recorded.steps.iter().enumerate() {
            if position == recorded.model_steps {
                lowest = highest + 1;
                self.first_loss_level = lowest;
            }
            match step {
                Step::Scalars(range) => {
                    for index in range.clone() {
                        let level = self.measure(index, lowest, &mut shapes);
                        highest = highest.max(level);
                        if recorded.instructions[index].expected.is_some() {
                            highest_guard = highest_guard.max(level);
                        }
                    }
                }
                Step::Block(block) => {
                    // The closure's branches may be what keeps a block from failing.
                    let mut level = lowest.max(if block.can_fail() {
                        highest_guard + 1
                    } else {
                        1
                    });
                    block.visit_operands(|slot| level = level.max(self.level_after(slot as Slot)));
                    let outputs = block.outputs();
                    self.origins[outputs.start - recorded.data.end..][..outputs.len()]
                        .fill(Origin::Pinned(level));
                    self.blocks.push((level, block));
                    highest = highest.max(level);
                }
            }
        }
    }

    /// Finds the size, shape and level of the tree under one instruction, and returns the level.
    fn measure(
        &mut self,
        index: usize,
        lowest: u32,
        shapes: &mut FxHashMap<(Op, u8, u32, u32), u32>,
    ) -> u32 {
        let instruction = &self.recorded.instructions[index];
        let mut facts = Facts {
            size: 1,
            ..self.facts[index]
        };
        if facts.role == Role::Dead {
            return 0;
        }
        let branches =
            [instruction.a, instruction.b].map(|slot| self.writer_with(slot, Role::Branch));
        for &branch in branches
            .iter()
            .take(operands(instruction).count())
            .flatten()
        {
            facts.size += self.facts[branch].size;
            facts.in_long_chain |= self.facts[branch].in_long_chain;
        }
        // In a running product or maximum, this frees each term to join the others like it.
        if facts.size > LARGEST_TREE || facts.in_long_chain {
            (facts.size, facts.in_long_chain) = (1, true);
            branches
                .into_iter()
                .flatten()
                .for_each(|branch| self.facts[branch].role = Role::Root);
        }
        facts.level = lowest
            .max(self.level_after(instruction.a))
            .max(self.level_after(instruction.b));
        if matches!(facts.role, Role::Branch | Role::Root) {
            let shape_of = |slot| match (self.writer_with(slot, Role::Branch), self.origin(slot)) {
                (Some(branch), _) => self.facts[branch].shape,
                (_, Origin::Constant(_)) => CONSTANT,
                _ => VARIABLE,
            };
            let second = if instruction.a == instruction.b {
                REPEATED
            } else {
                shape_of(instruction.b)
            };
            let [active_a, active_b] = instruction.active.map(u8::from);
            let flags = active_a
                | active_b << 1
                | instruction
                    .expected
                    .map_or(0, |outcome| 4 << u8::from(outcome));
            let unused = REPEATED + 1 + shapes.len() as u32;
            facts.shape = *shapes
                .entry((instruction.op, flags, shape_of(instruction.a), second))
                .or_insert(unused);
        }
        self.facts[index] = facts;
        facts.level
    }
}

//! Cutting a recording into expression trees and long sums.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use crate::ir::instruction::Instruction;
use crate::ir::{Kind, Pattern, Program, Slot, Step, View, terms};
use crate::list::MapEach;
use crate::op::Op;

/// Larger trees are cut up. This also bounds the depth of the recursion that walks one.
const LARGEST_TREE: u32 = 200;
/// Sums with more terms always run along their terms. Shorter ones do so only if they have more
/// terms than there are sums like them; otherwise those sums become the lanes.
const LONGEST_SUM_IN_A_TREE: u32 = 64;
const SHORTEST_LONG_SUM: u32 = 12;

/// What writes a slot.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    /// The caller or an array step, at this level. The slot does not move.
    Pinned(u32),
    /// An entry of the recording's scalar constants.
    Constant(u32),
    Instruction(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TreeRole {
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
    pub role: TreeRole,
    /// Whether the instruction continues a chain too long for a tree.
    in_long_chain: bool,
    pub level: u32,
    /// The tree's shape, which is equal for trees that differ only in the slots of their leaves.
    pub shape: u32,
    /// For a term that only a long sum reads: that sum's number, doubled, plus 1 if it subtracts.
    pub sum: Option<NonZeroU32>,
    /// Instructions in the tree; while sums are being found, terms in the sum.
    size: u32,
}

pub(super) struct Forest<'a> {
    recorded: &'a Program,
    /// The instructions of all the basic blocks, in order.
    pub instructions: Vec<&'a Instruction>,
    /// Where each slot's value comes from, for the slots after the data.
    origins: Vec<Origin>,
    first_slot: usize,
    /// What is known of each instruction.
    pub facts: Vec<Facts>,
    /// The recording's array steps with their levels.
    pub arrays: Vec<(u32, &'a Step)>,
    /// The loss has the levels from this one up.
    pub first_loss_level: u32,
}

/// The shapes of leaves, and of operands that repeat the first or the second.
const VARIABLE: u32 = 0;
const CONSTANT: u32 = 1;
const REPEATED: [u32; 2] = [2, 3];
const FIRST_TREE: u32 = 4;

/// An operation, its activity and expected outcome, and the shapes of its operands.
type TreeShape = (Op, u8, Option<bool>, [u32; 3]);

/// An instruction's operation. A plan has its own way to keep long sums accurate.
#[inline]
pub(in crate::optimize) fn op_of(instruction: &Instruction) -> Op {
    match instruction.formula.op {
        Op::CompensatedAdd => Op::Add,
        Op::CompensatedSub => Op::Sub,
        op => op,
    }
}

/// The earlier operand that this one repeats.
#[inline]
pub(super) fn repeats(instruction: &Instruction, side: usize) -> Option<usize> {
    (0..side).find(|&earlier| instruction.operands[earlier] == instruction.operands[side])
}

/// The distinct operands of an instruction.
#[inline]
pub(super) fn operands(instruction: &Instruction) -> impl Iterator<Item = Slot> {
    let sides =
        (0..instruction.formula.op.arity()).filter(|&side| repeats(instruction, side).is_none());
    sides.map(|side| instruction.operands[side])
}

/// At least one slot of each array or scalar that an array step reads. Scalars come only in lists, or as
/// the same slot in every lane.
pub(super) fn sources(step: &Step) -> impl Iterator<Item = Slot> {
    // Several steps may have written a factor, but each then wrote to its first row or column.
    let factors = match &step.kind {
        Kind::Matmul(shapes) => step.matrices(shapes)[..2].to_vec(),
        _ => Vec::new(),
    };
    let edges = factors
        .into_iter()
        .filter(|it| it.len() > 0)
        .flat_map(|it| {
            let first_column = (0..it.rows).map(move |row| it.at(row, 0) as Slot);
            first_column.chain((0..it.columns).map(move |column| it.at(0, column) as Slot))
        });
    edges.chain(step.inputs.iter().flat_map(|input| {
        let view = &input.view;
        let is_listed = matches!(input.view.pattern, Pattern::Listed(_));
        let count = if is_listed {
            view.lanes
        } else {
            view.extent.min(1)
        };
        (0..count).map(move |lane| if is_listed { view.slot(lane) } else { view.start } as Slot)
    }))
}

impl<'a> Forest<'a> {
    pub fn of(recorded: &'a Program) -> Self {
        let first = recorded.one as usize;
        let mut origins = vec![Origin::Pinned(0); recorded.slots - first];
        for (index, &(slot, _)) in recorded.scalar_constants.iter().enumerate() {
            origins[slot as usize - first] = Origin::Constant(index as u32);
        }
        let mut instructions: Vec<&Instruction> = Vec::with_capacity(terms::count(recorded).0);
        instructions.extend(recorded.steps.iter().flat_map(Step::instructions));
        for (index, instruction) in instructions.iter().enumerate() {
            origins[instruction.out as usize - first] = Origin::Instruction(index as u32);
        }
        let unknown = Facts {
            role: TreeRole::Dead,
            in_long_chain: false,
            level: 0,
            shape: 0,
            sum: None,
            size: 0,
        };
        let facts = vec![unknown; instructions.len()];
        let mut forest = Self {
            recorded,
            instructions,
            origins,
            first_slot: first,
            facts,
            arrays: Vec::new(),
            first_loss_level: 0,
        };
        forest.count_readers();
        forest.find_long_sums();
        forest.measure_trees();
        forest.defer();
        forest
    }

    #[inline]
    pub fn origin(&self, slot: Slot) -> Origin {
        (slot as usize)
            .checked_sub(self.first_slot)
            .map_or(Origin::Pinned(0), |index| self.origins[index])
    }

    /// The instruction that writes `slot`, if it has this role.
    #[inline]
    pub fn writer_with(&self, slot: Slot, role: TreeRole) -> Option<usize> {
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
            *role = if *role == TreeRole::Dead && in_reach(index as usize) {
                TreeRole::Branch
            } else {
                TreeRole::Root
            };
        }
    }

    fn count_readers(&mut self) {
        let recorded = self.recorded;
        for slot in recorded.results.iter().flat_map(View::slots) {
            self.note_reader(slot as Slot, |_| false);
        }
        let model = recorded.steps.iter().filter(|step| step.in_model);
        let first_in_loss: usize = model.map(|step| step.instructions().len()).sum();
        let in_loss = |index: usize| index >= first_in_loss;
        let mut index = self.instructions.len();
        for step in recorded.steps.iter().rev() {
            if !matches!(step.kind, Kind::Scalars(_)) {
                for slot in sources(step) {
                    self.note_reader(slot, |_| false);
                }
            }
            for instruction in step.instructions().iter().rev() {
                index -= 1;
                let is_marker =
                    instruction.is_checked() && self.facts[index].role == TreeRole::Dead;
                if is_marker || instruction.expected().is_some() {
                    self.facts[index].role = TreeRole::Root;
                }
                if self.facts[index].role != TreeRole::Dead {
                    for slot in operands(instruction) {
                        self.note_reader(slot, |writer| in_loss(writer) == in_loss(index));
                    }
                }
            }
        }
    }

    fn find_long_sums(&mut self) {
        let instructions = &self.instructions;
        let is_addition = |at: &Instruction| {
            matches!(op_of(at), Op::Add | Op::Sub) && at.operands[0] != at.operands[1]
        };
        let mut continued = vec![false; instructions.len()];
        for (index, instruction) in instructions.iter().enumerate() {
            if is_addition(instruction) && self.facts[index].role != TreeRole::Dead {
                for slot in operands(instruction) {
                    let partial_sum = self
                        .writer_with(slot, TreeRole::Branch)
                        .filter(|&writer| is_addition(instructions[writer]));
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
            let outnumbers = |&alike: &u32| terms >= SHORTEST_LONG_SUM && terms > alike;
            if !continued[index] && sums_of_length.get(terms as usize).is_none_or(outnumbers) {
                (self.facts[index].role, sums) = (TreeRole::SumRoot, sums + 1);
            }
            if matches!(self.facts[index].role, TreeRole::SumRoot | TreeRole::InSum) {
                let own = self.facts[index]
                    .sum
                    .filter(|_| self.facts[index].role == TreeRole::InSum)
                    .map_or(2 * sums, NonZeroU32::get);
                for (slot, is_negated) in [
                    (instruction.operands[0], false),
                    (instruction.operands[1], op_of(instruction) == Op::Sub),
                ] {
                    if let Some(writer) = self.writer_with(slot, TreeRole::Branch) {
                        self.facts[writer].sum = NonZeroU32::new(own ^ u32::from(is_negated));
                        self.facts[writer].role = if continued[writer] {
                            TreeRole::InSum
                        } else {
                            TreeRole::Root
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
                facts.level + u32::from(matches!(facts.role, TreeRole::Root | TreeRole::SumRoot))
            }
        }
    }

    fn measure_trees(&mut self) {
        let mut shapes = FxHashMap::default();
        let (mut lowest, mut highest, mut highest_guard, mut index) = (0, 0, 0, 0);
        self.first_loss_level = u32::MAX;
        for step in &self.recorded.steps {
            if !step.in_model && self.first_loss_level == u32::MAX {
                lowest = highest + 1;
                self.first_loss_level = lowest;
            }
            for instruction in step.instructions() {
                let level = self.measure(index, lowest, &mut shapes);
                (index, highest) = (index + 1, highest.max(level));
                if instruction.expected().is_some() {
                    highest_guard = highest_guard.max(level);
                }
            }
            if !matches!(step.kind, Kind::Scalars(_)) {
                // The closure's branches may be what keeps a step from failing.
                let earliest = lowest.max(if step.can_fail() {
                    highest_guard + 1
                } else {
                    1
                });
                let level =
                    sources(step).fold(earliest, |level, slot| level.max(self.level_after(slot)));
                for view in step.outputs.iter().map(|output| &output.view) {
                    let start = view.start.saturating_sub(self.first_slot);
                    self.origins[start..][..view.extent].fill(Origin::Pinned(level));
                }
                self.arrays.push((level, step));
                highest = highest.max(level);
                if step.has_effects() {
                    highest_guard = highest_guard.max(level);
                }
            }
        }
    }

    /// Finds the size, shape and level of the tree under one instruction, and returns the level.
    fn measure(
        &mut self,
        index: usize,
        lowest: u32,
        shapes: &mut FxHashMap<TreeShape, u32>,
    ) -> u32 {
        let instruction = self.instructions[index];
        let mut facts = Facts {
            size: 1,
            ..self.facts[index]
        };
        if facts.role == TreeRole::Dead {
            return 0;
        }
        for branch in
            operands(instruction).filter_map(|slot| self.writer_with(slot, TreeRole::Branch))
        {
            facts.size += self.facts[branch].size;
            facts.in_long_chain |= self.facts[branch].in_long_chain;
        }
        // In a running product or maximum, this frees each term to join the others like it.
        if facts.size > LARGEST_TREE || facts.in_long_chain {
            (facts.size, facts.in_long_chain) = (1, true);
            for slot in operands(instruction) {
                if let Some(branch) = self.writer_with(slot, TreeRole::Branch) {
                    self.facts[branch].role = TreeRole::Root;
                }
            }
        }
        facts.level =
            operands(instruction).fold(lowest, |level, slot| level.max(self.level_after(slot)));
        if matches!(facts.role, TreeRole::Branch | TreeRole::Root) {
            let shape_of = |side: usize| {
                let slot = instruction.operands[side];
                match (
                    repeats(instruction, side),
                    self.writer_with(slot, TreeRole::Branch),
                    self.origin(slot),
                ) {
                    _ if side >= instruction.formula.op.arity() => VARIABLE,
                    (Some(earlier), ..) => REPEATED[earlier],
                    (_, Some(branch), _) => self.facts[branch].shape,
                    (.., Origin::Constant(_)) => CONSTANT,
                    _ => VARIABLE,
                }
            };
            let shape = (
                op_of(instruction),
                instruction.active,
                instruction.expected(),
                [0, 1, 2].map_each(shape_of),
            );
            let unused = FIRST_TREE + shapes.len() as u32;
            facts.shape = *shapes.entry(shape).or_insert(unused);
        }
        self.facts[index] = facts;
        facts.level
    }
}

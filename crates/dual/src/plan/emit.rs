//! Writing out the planned program, level by level.

use rustc_hash::FxHashMap;

use super::forest::{Forest, Origin, Role, operands};
use super::scalars::Neutrals;
use crate::kernel::Block;
use crate::kernel::elementwise::{Kernel, Leaf};
use crate::kernel::lowering::Node;
use crate::kernel::sum::{Addends, Sum};
use crate::primitive::Op;
use crate::tape::Slot;
use crate::tape::layout::Layout;
use crate::tape::program::{Program, Step, aligned};

/// With fewer lanes than this, the interpreter is faster than a kernel.
const FEWEST_LANES: usize = 12;
/// In place of a new slot, for a term that its kernel has added to another.
const ALREADY_ADDED: Slot = Slot::MAX;

pub(super) struct Emitter<'a> {
    pub recorded: &'a Program,
    pub forest: &'a Forest<'a>,
    pub program: Program,
    /// The new slot of each instruction that has been emitted.
    pub moved: Vec<Slot>,
    /// Scalar instructions that wait for the next block, so that their runs can span levels.
    pub queued: Vec<u32>,
    pub neutrals: Neutrals,
    /// One slot for each distinct scalar constant, by its bits.
    constants: FxHashMap<u64, Slot>,
}

pub(super) fn emit(recorded: &Program, forest: &Forest) -> Program {
    let program = Program {
        inputs: recorded.inputs,
        data: recorded.data.clone(),
        slots: recorded.pinned.last().map_or(0, |range| range.end),
        array_constants: recorded.array_constants.clone(),
        passive: recorded.passive.clone(),
        ..Program::default()
    };
    let moved = vec![0; recorded.instructions.len()];
    let mut emitter = Emitter {
        recorded,
        forest,
        program,
        moved,
        queued: Vec::new(),
        neutrals: Neutrals::default(),
        constants: FxHashMap::default(),
    };

    let mut roots: Vec<u32> = (0..forest.facts.len() as u32).collect();
    roots.retain(|&index| {
        matches!(
            forest.facts[index as usize].role,
            Role::Root | Role::SumRoot
        )
    });
    let facts = |index: &u32| forest.facts[*index as usize];
    // Stable, so that lanes keep the order of the loop that made them. Sums have shape 0.
    roots.sort_by_key(|index| (facts(index).level, facts(index).shape));
    let mut blocks = forest.blocks.clone();
    blocks.sort_by_key(|&(level, _)| level);

    let mut levels = roots
        .chunk_by(|a, b| facts(a).level == facts(b).level)
        .peekable();
    let mut blocks = blocks.into_iter().peekable();
    loop {
        let next_levels = [
            levels.peek().map(|roots| facts(&roots[0]).level),
            blocks.peek().map(|block| block.0),
        ];
        let Some(level) = next_levels.into_iter().flatten().min() else {
            break;
        };
        while let Some((_, block)) = blocks.next_if(|block| block.0 == level) {
            emitter.recorded_block(block);
        }
        if let Some(roots) = levels.next_if(|roots| facts(&roots[0]).level == level) {
            emitter.level(roots);
        }
        let is_model_done =
            |next: Option<u32>| next.is_none_or(|next| next >= forest.first_loss_level);
        if level < forest.first_loss_level
            && is_model_done(levels.peek().map(|roots| facts(&roots[0]).level))
            && is_model_done(blocks.peek().map(|block| block.0))
        {
            emitter.flush_scalars();
            emitter.program.cut();
        }
    }
    emitter.flush_scalars();
    emitter.program.outputs = recorded
        .outputs
        .iter()
        .map(|&slot| emitter.locate(slot))
        .collect();
    emitter.program
}

impl Emitter<'_> {
    pub(super) fn allocate(&mut self, len: usize) -> usize {
        let start = aligned(self.program.slots, len);
        self.program.slots = start + len;
        start
    }

    /// Slots whose adjoints no one reads.
    fn allocate_passive(&mut self, len: usize) -> usize {
        let from = self.program.slots;
        let start = self.allocate(len);
        match self.program.passive.last_mut() {
            Some(last) if last.end == from => last.end = start + len,
            _ => self.program.passive.push(start..start + len),
        }
        start
    }

    fn constant_at(&self, slot: Slot) -> Option<f64> {
        match self.forest.origin(slot) {
            Origin::Constant(index) => Some(self.recorded.scalar_constants[index as usize].1),
            _ => None,
        }
    }

    /// Where a slot of the recording is in the new program.
    #[inline]
    pub(super) fn locate(&mut self, slot: Slot) -> Slot {
        match self.forest.origin(slot) {
            Origin::Pinned(_) => slot,
            Origin::Instruction(index) => self.moved[index as usize],
            Origin::Constant(index) => {
                let value = self.recorded.scalar_constants[index as usize].1;
                self.constants
                    .get(&value.to_bits())
                    .copied()
                    .unwrap_or_else(|| {
                        let slot = self.new_constant(value);
                        self.constants.insert(value.to_bits(), slot);
                        slot
                    })
            }
        }
    }

    pub(super) fn new_constant(&mut self, value: f64) -> Slot {
        let slot = self.allocate(1) as Slot;
        self.program.scalar_constants.push((slot, value));
        slot
    }

    pub(super) fn push_block(&mut self, block: Block) {
        self.program.steps.push(Step::Block(Box::new(block)));
    }

    fn recorded_block(&mut self, block: &Block) {
        self.flush_scalars();
        let mut block = block.clone();
        if let Block::Elementwise(kernel) = &mut block {
            for leaf in &mut kernel.leaves {
                if let Layout::Listed(slots) = &mut leaf.layout {
                    slots.iter_mut().for_each(|slot| *slot = self.locate(*slot));
                }
            }
        }
        self.push_block(block);
    }

    /// Emits the roots of one level, sorted by shape: blocks first, so that the scalars adjoin.
    fn level(&mut self, roots: &[u32]) {
        let facts = &self.forest.facts;
        let groups = roots.chunk_by(|&a, &b| facts[a as usize].shape == facts[b as usize].shape);
        let is_sum = |group: &[u32]| facts[group[0] as usize].role == Role::SumRoot;
        for group in groups.clone() {
            if is_sum(group) {
                group.iter().for_each(|&root| self.sum(root as usize));
            } else if group.len() >= FEWEST_LANES {
                self.kernel(group);
            }
        }
        for &root in groups
            .filter(|group| !is_sum(group) && group.len() < FEWEST_LANES)
            .flatten()
        {
            self.queue_tree(root as usize);
        }
    }

    fn sum(&mut self, root: usize) {
        self.flush_scalars();
        let mut terms: Vec<(bool, bool, Slot)> = Vec::new();
        let mut pending = vec![(root, false)];
        while let Some((index, negated)) = pending.pop() {
            let at = self.recorded.instructions[index];
            for (slot, negated, active) in [
                (at.b, negated != (at.op == Op::Sub), at.active[1]),
                (at.a, negated, at.active[0]),
            ] {
                match self.forest.writer_with(slot, Role::InSum) {
                    Some(partial_sum) => pending.push((partial_sum, negated)),
                    None => terms.push((negated, active, self.locate(slot))),
                }
            }
        }
        terms.retain(|term| term.2 != ALREADY_ADDED);
        terms.sort_unstable();
        let addends = terms.chunk_by(|a, b| (a.0, a.1, a.2 + 1) == *b).map(|run| {
            let (negated, active, start) = run[0];
            Addends {
                slots: start as usize..start as usize + run.len(),
                negated,
                active,
            }
        });
        let sum = Sum {
            addends: addends.collect(),
            out: self.allocate(1),
        };
        self.moved[root] = sum.out as Slot;
        self.push_block(Block::Sum(sum));
    }

    fn kernel(&mut self, roots: &[u32]) {
        self.flush_scalars();
        let (mut nodes, mut leaves) = (Vec::new(), Vec::new());
        self.describe(roots, &mut nodes, &mut leaves);
        // Terms of one sum are added up as they are made, and never stored.
        let sum_of = |root: &u32| self.forest.facts[*root as usize].sum;
        let is_summed = sum_of(&roots[0]).is_some()
            && roots.iter().all(|root| sum_of(root) == sum_of(&roots[0]));
        let (lanes, out) = (
            roots.len(),
            self.allocate(if is_summed { 1 } else { roots.len() }),
        );
        for (&root, slot) in roots.iter().zip(out..) {
            self.moved[root as usize] = if is_summed && slot > out {
                ALREADY_ADDED
            } else {
                slot as Slot
            };
        }
        let mut kernel = Kernel::new(&nodes, leaves, lanes, out, is_summed, || {
            self.allocate_passive(lanes)
        });
        kernel.expected = self.recorded.instructions[roots[0] as usize].expected;
        self.push_block(Block::Elementwise(kernel));
    }

    /// Adds the nodes of like-shaped trees, one for each lane, and returns the index of the top.
    fn describe(&mut self, lanes: &[u32], nodes: &mut Vec<Node>, leaves: &mut Vec<Leaf>) -> usize {
        let instructions = &self.recorded.instructions;
        let first = instructions[lanes[0] as usize];
        let mut children = [0; 2];
        for (side, slot) in operands(&first).enumerate() {
            let operand =
                |&lane: &u32| [instructions[lane as usize].a, instructions[lane as usize].b][side];
            let mut slots: Vec<Slot> = lanes.iter().map(operand).collect();
            let child = if self.forest.writer_with(slot, Role::Branch).is_some() {
                for slot in &mut slots {
                    *slot = self
                        .forest
                        .writer_with(*slot, Role::Branch)
                        .expect("the shapes are equal") as u32;
                }
                self.describe(&slots, nodes, leaves)
            } else {
                let active = first.active[side] || (first.a == first.b && first.active[1]);
                leaves.push(Leaf {
                    layout: self.layout(slots),
                    active,
                });
                nodes.push(Node::Leaf(leaves.len() - 1));
                nodes.len() - 1
            };
            children[side..].fill(child);
        }
        nodes.push(Node::Apply(first.op, children));
        nodes.len() - 1
    }

    /// The layout of a leaf with these recorded slots. Constants that differ are packed together.
    fn layout(&mut self, mut slots: Vec<Slot>) -> Layout {
        if let Some(values) = slots
            .iter()
            .map(|&slot| self.constant_at(slot))
            .collect::<Option<Vec<f64>>>()
        {
            if values
                .iter()
                .all(|value| value.to_bits() == values[0].to_bits())
            {
                return Layout::Uniform(self.locate(slots[0]) as usize);
            }
            let start = self.allocate_passive(values.len());
            self.program.array_constants.push((start, values));
            return Layout::Dense(start);
        }
        slots.iter_mut().for_each(|slot| *slot = self.locate(*slot));
        Layout::of_slots(&slots)
    }
}

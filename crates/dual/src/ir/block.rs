//! Scalar instructions, which run one after another.

use std::ops::Range;
use std::sync::Arc;

use super::view::shared_bytes;
use super::{Kind, LINE, Slot, Step, View, Write};
use crate::list::{CollectVec, sort_by_key};
use crate::op::{Formula, Op};

/// `out = formula(operands)`. Operands past the formula's arity repeat the first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub formula: Formula,
    /// A bit for each operand that a derivative flows in through.
    pub active: u8,
    pub effect: Effect,
    pub out: Slot,
    pub operands: [Slot; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Set,
    /// The result is added to the slot. Only for arithmetic, whose partials do not need its result.
    Add,
    /// Sets the outcome of a comparison, which must be the one that was recorded.
    Guard(bool),
}

/// A slot, and whether it is active.
pub(crate) type Operand = (Slot, bool);

impl Instruction {
    #[inline(always)]
    pub fn new<const N: usize>(
        formula: impl Into<Formula>,
        out: Slot,
        given: [Operand; N],
    ) -> Self {
        let formula = formula.into();
        let mut operands = [given[0].0; 4];
        let mut active = 0;
        for side in 0..N {
            operands[side] = given[side].0;
            active |= u8::from(given[side].1 & formula.varies_with(side)) << side;
        }
        Self {
            formula,
            active,
            effect: Effect::Set,
            out,
            operands,
        }
    }

    /// `a b + c d`, or with `is_difference` `a b - c d`.
    pub fn link(
        out: Slot,
        [a, b]: [Operand; 2],
        [c, d]: [Operand; 2],
        is_difference: bool,
    ) -> Self {
        let op = if is_difference {
            Op::DifferenceOfProducts
        } else {
            Op::SumOfProducts
        };
        Self::new(op, out, [a, b, c, d])
    }

    #[inline(always)]
    pub fn expected(&self) -> Option<bool> {
        match self.effect {
            Effect::Guard(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn write(&self) -> Write {
        if self.effect == Effect::Add {
            Write::Add
        } else {
            Write::Set
        }
    }

    /// Whether it is a guard, or a comparison whose ties are tallied.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.expected().is_some() | (self.formula.op.is_watched() & self.formula.partial.is_none())
    }

    /// The end of the slots that it names.
    #[inline(always)]
    pub fn reach(&self) -> usize {
        let [a, b, c, d] = self.operands;
        a.max(b).max(c.max(d)).max(self.out) as usize + 1
    }

    #[inline(always)]
    pub fn is_active(&self, side: usize) -> bool {
        self.active >> side & 1 == 1
    }

    #[inline(always)]
    pub fn operand(&self, side: usize) -> Operand {
        (self.operands[side], self.is_active(side))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BasicBlock {
    instructions: Arc<Vec<Instruction>>,
    /// One past the highest slot that the instructions name. Unsafe code relies on it, so neither
    /// field can be changed.
    reach: usize,
    /// Whether any instruction is checked.
    pub has_checks: bool,
    /// Where later steps leave the partials of these instructions, once a derivative has asked.
    pub partials: Option<Arc<[SavedPartials]>>,
}

/// The partials of all the instructions of a basic block that have one formula and one activity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SavedPartials {
    pub formula: Formula,
    pub active: u8,
    pub count: usize,
    /// Where the partial in each active operand is saved.
    pub sides: [Option<SavedPartial>; 4],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SavedPartial {
    pub location: Location,
    pub is_negated: bool,
    pub active: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Location {
    One,
    Operand(usize),
    Result,
    /// Consecutive slots from this one, one for each instruction in turn.
    Stored(usize),
}

impl BasicBlock {
    /// A basic block holds at most this many instructions of a closure, so no list grows by
    /// doubling for long, and no transform holds much at a time.
    pub const LONGEST: usize = 1 << 10;

    #[inline(always)]
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    #[inline(always)]
    pub fn reach(&self) -> usize {
        self.reach
    }

    pub fn bytes(&self) -> usize {
        shared_bytes(&self.instructions)
    }

    /// The same instructions, whose partials are saved here.
    pub fn with_partials(&self, partials: Vec<SavedPartials>) -> Self {
        Self {
            partials: Some(partials.into()),
            ..self.clone()
        }
    }

    /// The step for instructions that stay within these spans. Each read says if it is active.
    pub fn step(
        instructions: Vec<Instruction>,
        write: Write,
        reads: impl IntoIterator<Item = (Range<usize>, bool)>,
        writes: impl IntoIterator<Item = Range<usize>>,
    ) -> Step {
        let mut open_block = BlockBuilder::default();
        for at in instructions.iter() {
            open_block.measure(at);
        }
        open_block.instructions = instructions;
        let inputs = reads
            .into_iter()
            .map(|(span, active)| View::within(span).read(active));
        let outputs = writes
            .into_iter()
            .map(|span| View::within(span).written(write));
        Step::new(
            open_block.into_kind(),
            inputs.collect_vec(),
            outputs.collect_vec(),
        )
    }
}

impl Step {
    /// The step of a [`BlockBuilder`], with views around just what it reads. Derivatives then need no
    /// slots for the arrays that lie between.
    pub fn narrowed(self) -> Self {
        const MOST_VIEWS: usize = 24;
        let (Kind::Scalars(block), own) = (&self.kind, self.outputs[0].view.span()) else {
            return self;
        };
        let operands =
            (block.instructions().iter()).flat_map(|at| (0..4).map(|side| at.operand(side)));
        let mut earlier: Vec<Operand> = operands
            .filter(|it| (it.0 as usize) < own.start)
            .collect_vec();
        sort_by_key(&mut earlier, |&(slot, active)| {
            u64::from(slot) << 1 | u64::from(active)
        });
        earlier.dedup();
        let mut reads: Vec<_> = (earlier.into_iter())
            .map(|(slot, active)| (slot as usize..slot as usize + 1, active))
            .collect_vec();
        let mut gap = LINE;
        while gap == LINE || reads.len() > MOST_VIEWS {
            reads.dedup_by(|(span, active), (last, is_active)| {
                let is_near = span.start <= last.end + gap;
                if is_near {
                    (last.end, *is_active) = (span.end, *is_active | *active);
                }
                is_near
            });
            gap *= 4;
        }
        let reads = reads.into_iter().chain([(own, true)]);
        let inputs = reads
            .map(|(span, active)| View::within(span).read(active))
            .collect_vec();
        Self { inputs, ..self }
    }
}

/// Collects instructions that each fill a new and higher slot, as a closure's do.
#[derive(Debug)]
pub(crate) struct BlockBuilder {
    instructions: Vec<Instruction>,
    lowest: Slot,
    reach: usize,
    has_checks: bool,
}

impl Default for BlockBuilder {
    fn default() -> Self {
        Self {
            instructions: Vec::new(),
            lowest: Slot::MAX,
            reach: 0,
            has_checks: false,
        }
    }
}

impl BlockBuilder {
    #[inline(always)]
    fn measure(&mut self, at: &Instruction) {
        let [a, b, c, d] = at.operands;
        self.lowest = self.lowest.min(a.min(b).min(c.min(d)));
        self.reach = self.reach.max(at.reach());
        self.has_checks |= at.is_checked();
    }

    #[inline(always)]
    pub fn push(&mut self, instruction: Instruction) {
        self.measure(&instruction);
        self.instructions.push(instruction);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.instructions.len() >= BasicBlock::LONGEST
    }

    fn into_kind(mut self) -> Kind {
        self.instructions.shrink_to_fit();
        Kind::Scalars(BasicBlock {
            instructions: Arc::new(self.instructions),
            reach: self.reach,
            has_checks: self.has_checks,
            partials: None,
        })
    }

    /// The step for the instructions so far, if there are any.
    pub fn finish(&mut self) -> Option<Step> {
        let written =
            View::within(self.instructions.first()?.out as usize..self.reach).written(Write::Set);
        let read = View::within(self.lowest as usize..self.reach).read(true);
        let instructions = Vec::with_capacity(if self.is_full() {
            BasicBlock::LONGEST
        } else {
            0
        });
        let done = std::mem::replace(
            self,
            Self {
                instructions,
                ..Self::default()
            },
        );
        Some(Step::new(done.into_kind(), vec![read], vec![written]))
    }
}

//! Scalar instructions, which run one after another.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Slot, Step, View, Write};
use crate::op::{Formula, Op};

/// `out = formula(operands)`. Operands past the formula's arity repeat the first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub formula: Formula,
    /// A bit for each operand that a derivative flows in through.
    pub active: u8,
    /// For a guard, the outcome that this comparison had when it was recorded.
    pub expected: Option<bool>,
    pub out: Slot,
    pub operands: [Slot; 4],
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
        let (mut operands, mut active) = ([given[0].0; 4], 0);
        for side in 0..N {
            operands[side] = given[side].0;
            active |= u8::from(given[side].1 & formula.varies_with(side)) << side;
        }
        Self {
            formula,
            active,
            expected: None,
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
    pub fn is_active(&self, side: usize) -> bool {
        self.active >> side & 1 == 1
    }

    #[inline(always)]
    pub fn operand(&self, side: usize) -> Operand {
        (self.operands[side], self.is_active(side))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Stretch {
    pub instructions: Arc<Vec<Instruction>>,
    pub write: Write,
    /// Whether any instruction is a guard, or a comparison whose ties are tallied.
    pub has_checks: bool,
    /// Where later steps leave the slopes of these instructions, once a derivative has asked.
    pub slopes: Option<Arc<[KeptSlopes]>>,
}

/// The slopes of all the instructions of a stretch that have one formula and one activity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeptSlopes {
    pub formula: Formula,
    pub active: u8,
    pub count: usize,
    /// For each active operand.
    pub sides: [Option<KeptSlope>; 4],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KeptSlope {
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

impl Stretch {
    /// A stretch holds at most this many instructions of a closure, so no list grows by doubling
    /// for long, and no transform holds much at a time.
    pub const LONGEST: usize = 1 << 12;

    /// The step for instructions that stay within these spans. Each read says if it is active.
    pub fn step(
        mut instructions: Vec<Instruction>,
        write: Write,
        reads: impl IntoIterator<Item = (Range<usize>, bool)>,
        writes: impl IntoIterator<Item = Range<usize>>,
    ) -> Step {
        instructions.shrink_to_fit();
        let stretch = Self {
            instructions: Arc::new(instructions),
            write,
            has_checks: false,
            slopes: None,
        };
        let inputs = reads
            .into_iter()
            .map(|(span, active)| View::within(span).read(active));
        let outputs = writes
            .into_iter()
            .map(|span| View::within(span).written(write));
        Step::new(Kind::Scalars(stretch), inputs.collect(), outputs.collect())
    }
}

/// Collects instructions that each fill a new and higher slot, as a closure's do.
#[derive(Debug, Default)]
pub(crate) struct Sequence {
    instructions: Vec<Instruction>,
    /// The complement of the lowest operand, so that the default is no operand at all.
    depth: Slot,
    has_checks: bool,
}

impl Sequence {
    #[inline(always)]
    pub fn push(&mut self, instruction: Instruction) {
        let [a, b, c, d] = instruction.operands;
        self.depth = self.depth.max(!a.min(b).min(c.min(d)));
        self.has_checks |= instruction.expected.is_some() | instruction.formula.op.is_watched();
        self.instructions.push(instruction);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.instructions.len() >= Stretch::LONGEST
    }

    /// The step for the instructions so far, if there are any.
    pub fn finish(&mut self) -> Option<Step> {
        let written =
            self.instructions.first()?.out as usize..self.instructions.last()?.out as usize + 1;
        let next = Vec::with_capacity(if self.is_full() { Stretch::LONGEST } else { 0 });
        let done = std::mem::replace(
            self,
            Self {
                instructions: next,
                ..Self::default()
            },
        );
        let read = (!done.depth as usize..written.end, true);
        let mut step = Stretch::step(done.instructions, Write::Set, [read], [written]);
        if let Kind::Scalars(stretch) = &mut step.kind {
            stretch.has_checks = done.has_checks;
        }
        Some(step)
    }
}

//! Scalar instructions, which run one after another.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::instruction::{Instruction, Operand};
use super::packed::{Packed, Word};
use super::{Kind, LINE, Slot, Step, View, Write};
use crate::list::{CollectVec, sort_by_key};
use crate::op::Formula;

/// A block's instructions. Those of a closure are unpacked when something first needs that.
#[derive(Debug)]
struct Code {
    instructions: OnceLock<Vec<Instruction>>,
    packed: Option<Packed>,
}

impl Code {
    #[inline(always)]
    fn instructions(&self) -> &[Instruction] {
        self.instructions.get().unwrap_or_else(|| self.unpack())
    }

    #[cold]
    fn unpack(&self) -> &Vec<Instruction> {
        self.instructions.get_or_init(|| {
            let packed = self.packed.as_ref().expect("it has one form or the other");
            let mut list = Vec::with_capacity(packed.count());
            list.extend(packed.instructions());
            list
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BasicBlock {
    code: Arc<Code>,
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
    /// Where a partial comes in two factors, the one that is applied before it.
    pub first_factors: [Option<SavedPartial>; 4],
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
    /// A basic block holds at most this many slots of a closure, so no list grows by
    /// doubling for long, and no transform holds much at a time.
    pub const LONGEST: usize = 1 << 10;

    #[inline(always)]
    pub fn instructions(&self) -> &[Instruction] {
        self.code.instructions()
    }

    #[inline(always)]
    pub fn packed(&self) -> Option<&Packed> {
        self.code.packed.as_ref()
    }

    /// How many instructions it has.
    pub fn count(&self) -> usize {
        self.packed()
            .map_or_else(|| self.instructions().len(), Packed::count)
    }

    #[inline(always)]
    pub fn reach(&self) -> usize {
        self.reach
    }

    /// Its share of the memory that it will hold once it is unpacked.
    pub fn bytes(&self) -> usize {
        let whole = size_of::<Code>()
            + self.count() * size_of::<Instruction>()
            + self.packed().map_or(0, Packed::bytes);
        whole.div_ceil(Arc::strong_count(&self.code))
    }

    /// The memory of a full block that nothing else shares, to be filled again.
    pub fn into_spare(self) -> Option<Vec<Word>> {
        Self::spare(Arc::into_inner(self.code)?.packed?)
    }

    fn spare(packed: Packed) -> Option<Vec<Word>> {
        Some(packed.into_words()).filter(|words| words.capacity() == Self::LONGEST)
    }

    /// The step for what a closure wrote, which must end in an instruction. Unless it `stays_packed`,
    /// the memory of the words may come back.
    pub fn recorded(
        packed: Packed,
        has_checks: bool,
        stays_packed: bool,
    ) -> (Step, Option<Vec<Word>>) {
        let first = packed.instructions().next().expect("it has an instruction");
        let reach = packed.slots().end;
        // Only a block among arrays gains by an exact bound, and such blocks are seldom long.
        let lowest = if packed.words().len() > Self::LONGEST / 2 {
            0
        } else {
            packed.lowest_read()
        };
        let mut code = Code {
            instructions: OnceLock::new(),
            packed: Some(packed),
        };
        if !stays_packed {
            code.instructions();
        }
        let spare = code.packed.take_if(|_| !stays_packed).and_then(Self::spare);
        let kind = Kind::Scalars(Self {
            code: Arc::new(code),
            reach,
            has_checks,
            partials: None,
        });
        let read = View::within(lowest as usize..reach).read(true);
        let written = View::within(first.out as usize..reach).written(Write::Set);
        (Step::new(kind, vec![read], vec![written]), spare)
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
            code: Arc::new(Code {
                instructions: self.instructions.into(),
                packed: None,
            }),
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

//! The scalar instructions of a recording in one list, with what writes each slot.

use std::ops::Range;

use super::online::Tail;
use crate::ir::instruction::Instruction;
use crate::ir::{Kind, Recording, Slot, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Instruction(usize),
    /// The bits of a scalar constant.
    Constant(u64),
    /// A slot of an argument or an array, or of an instruction that is not in the list.
    Slot(Slot),
    /// The number of an elided loop, and the index of one of the operations left out.
    Elided(u32, u32),
}

/// A slot that stands for a [`Source::Elided`].
#[derive(Clone, Copy)]
pub(crate) struct Import {
    pub slot: Slot,
    pub number: u32,
    pub index: u32,
}

/// Tags of an origin: `CONSTANT` or `IMPORT` plus an index, or `ARRAY`.
const CONSTANT: u32 = 2 << 30;
const IMPORT: u32 = 3 << 30;
const ARRAY: u32 = u32::MAX;

pub(super) struct Listing<'a> {
    pub recorded: &'a Recording,
    /// The scalar instructions, less those that start the carry of a long sum, since a plan keeps
    /// sums in its own way.
    pub instructions: Vec<&'a Instruction>,
    /// The parts of the list that have no array between their instructions.
    pub runs: Vec<Range<usize>>,
    constants: &'a [(Slot, f64)],
    imports: &'a [Import],
    /// Where each slot's value comes from, for the slots from `first` on.
    origins: Vec<u32>,
    first: Slot,
}

impl<'a> Listing<'a> {
    pub fn of(recorded: &'a Recording, imports: &'a [Import]) -> Self {
        let (steps, constants) = (&recorded.steps, &recorded.scalar_constants);
        Self::new(recorded, steps, recorded.one, constants, imports)
    }

    /// Lists the steps from `first_step` on.
    pub fn of_tail(tail: Tail<'a>, first_step: usize) -> Self {
        let recorded = tail.recorded;
        let steps = &tail.recorded.steps[first_step..];
        let first = (steps.first()).map_or(recorded.slots, |step| step.outputs[0].view.start);
        let imports = &tail.elided.imports;
        Self::new(recorded, steps, first as Slot, tail.constants, imports)
    }

    fn new(
        recorded: &'a Recording,
        steps: &'a [Step],
        first_slot: Slot,
        constants: &'a [(Slot, f64)],
        imports: &'a [Import],
    ) -> Self {
        let first = first_slot as usize;
        let mut origins = vec![ARRAY; recorded.slots - first];
        let of_constants = (CONSTANT..).zip(constants.iter().map(|it| it.0));
        let of_imports = (IMPORT..).zip(imports.iter().map(|it| it.slot));
        for (origin, slot) in (of_constants.chain(of_imports)).filter(|it| it.1 >= first_slot) {
            origins[slot as usize - first] = origin;
        }
        let len = |step: &Step| match &step.kind {
            Kind::Scalars(block) => block.instructions().len(),
            _ => 0,
        };
        let mut instructions: Vec<&Instruction> = Vec::with_capacity(steps.iter().map(len).sum());
        let (mut runs, mut last): (Vec<Range<usize>>, Option<(Slot, bool)>) = (Vec::new(), None);
        for step in steps {
            let Kind::Scalars(block) = &step.kind else {
                last = None;
                continue;
            };
            // Whatever takes slots for an array ends a basic block.
            let start = block.instructions()[0].out;
            let is_adjoining = last.is_some_and(|(end, in_model)| {
                let between = &origins[end as usize - first..start as usize - first];
                in_model == step.in_model && !between.contains(&ARRAY)
            });
            if !is_adjoining {
                runs.push(instructions.len()..instructions.len());
            }
            let run = runs.last_mut().expect("the first block starts one");
            for at in block.instructions() {
                if at.is_compensated() && instructions.len() > run.start {
                    instructions.pop_if(|earlier| earlier.out == at.operands[2]);
                }
                origins[at.out as usize - first] = instructions.len() as u32;
                instructions.push(at);
            }
            run.end = instructions.len();
            last = Some((instructions[run.end - 1].out + 1, step.in_model));
        }
        Self {
            recorded,
            instructions,
            runs,
            constants,
            imports,
            origins,
            first: first_slot,
        }
    }

    #[inline(always)]
    pub fn source(&self, slot: Slot) -> Source {
        match self.origins.get(slot.wrapping_sub(self.first) as usize) {
            None if (self.recorded.one..self.first).contains(&slot) => self.earlier(slot),
            None | Some(&ARRAY) => Source::Slot(slot),
            Some(&origin @ IMPORT..) => self.import((origin - IMPORT) as usize),
            Some(&origin @ CONSTANT..) => self.constant((origin - CONSTANT) as usize),
            Some(&index) => Source::Instruction(index as usize),
        }
    }

    #[inline(always)]
    fn constant(&self, index: usize) -> Source {
        Source::Constant(self.constants[index].1.to_bits())
    }

    #[inline(always)]
    fn import(&self, index: usize) -> Source {
        Source::Elided(self.imports[index].number, self.imports[index].index)
    }

    /// A slot from before a tail, where constants and imports are in order.
    fn earlier(&self, slot: Slot) -> Source {
        let constant = self.constants.binary_search_by_key(&slot, |it| it.0);
        (constant.map(|index| self.constant(index)))
            .or_else(|_| {
                (self.imports.binary_search_by_key(&slot, |it| it.slot)).map(|it| self.import(it))
            })
            .unwrap_or(Source::Slot(slot))
    }

    /// The slots of some instructions of one run, and of the constants among them.
    pub fn slots(&self, span: Range<usize>) -> Range<Slot> {
        self.instructions[span.start].out..self.instructions[span.end - 1].out + 1
    }
}

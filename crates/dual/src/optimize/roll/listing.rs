//! The scalar instructions of a recording in one list, with what writes each slot.

use std::ops::Range;

use crate::ir::stretch::Instruction;
use crate::ir::{Kind, Program, Slot, terms};
use crate::op::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Instruction(usize),
    /// The bits of a scalar constant.
    Constant(u64),
    /// A slot of an argument or an array.
    Array(Slot),
}

/// Among the origins, this and its sum with an index mark a constant, and the last value an array.
const CONSTANT: u32 = 1 << 31;
const ARRAY: u32 = u32::MAX;

pub(super) struct Listing<'a> {
    pub recorded: &'a Program,
    /// Without those that start the carry of a long sum, since a plan keeps sums in its own way.
    pub instructions: Vec<&'a Instruction>,
    /// The parts of the list that have nothing between their instructions but scalar constants.
    pub runs: Vec<Range<usize>>,
    /// By slot, from the end of the arguments on.
    origins: Vec<u32>,
}

impl<'a> Listing<'a> {
    pub fn of(recorded: &'a Program) -> Self {
        let first = recorded.one as usize;
        let mut origins = vec![ARRAY; recorded.slots - first];
        for (origin, &(slot, _)) in (CONSTANT..).zip(recorded.scalar_constants.iter()) {
            origins[slot as usize - first] = origin;
        }
        let mut instructions: Vec<&Instruction> = Vec::with_capacity(terms::count(recorded).0);
        let (mut runs, mut last): (Vec<Range<usize>>, Option<(Slot, bool)>) = (Vec::new(), None);
        for step in &recorded.steps {
            let Kind::Scalars(stretch) = &step.kind else {
                last = None;
                continue;
            };
            // Whatever takes slots for an array ends a stretch.
            let start = stretch.instructions()[0].out;
            let is_adjoining = last.is_some_and(|(end, in_model)| {
                let between = &origins[end as usize - first..start as usize - first];
                in_model == step.in_model && !between.contains(&ARRAY)
            });
            if !is_adjoining {
                runs.push(instructions.len()..instructions.len());
            }
            let run = runs.last_mut().expect("the first stretch starts one");
            for at in stretch.instructions() {
                if matches!(at.formula.op, Op::Accrue | Op::Deduct)
                    && instructions.len() > run.start
                {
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
            origins,
        }
    }

    #[inline(always)]
    pub fn source(&self, slot: Slot) -> Source {
        match self
            .origins
            .get(slot.wrapping_sub(self.recorded.one) as usize)
        {
            None | Some(&ARRAY) => Source::Array(slot),
            Some(&origin @ CONSTANT..) => {
                let (_, value) = self.recorded.scalar_constants[(origin - CONSTANT) as usize];
                Source::Constant(value.to_bits())
            }
            Some(&index) => Source::Instruction(index as usize),
        }
    }

    /// The slots of some instructions of one run, and of the constants among them.
    pub fn slots(&self, span: Range<usize>) -> Range<Slot> {
        self.instructions[span.start].out..self.instructions[span.end - 1].out + 1
    }
}

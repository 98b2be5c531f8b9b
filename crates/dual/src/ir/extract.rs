//! Making a program of its own from the newest part of a recording.

use std::ops::Range;
use std::sync::Arc;

use super::block::BlockBuilder;
use super::instruction::Instruction;
use super::{Kind, LINE, Pattern, Program, Recording, Slot, Step, View, merged};
use crate::list::{CollectVec, MapEach};

/// A part of a recording, with the slots that the whole gave it.
pub(crate) struct Excerpt {
    /// The excerpt's first slot. Any lower one that it reads is captured.
    pub first: usize,
    /// The excerpt's steps and constants, the end of its slots, and the arguments among them.
    pub part: Program,
    /// The slots of each result, and whether each is active.
    pub results: Vec<Vec<(Slot, bool)>>,
}

/// A program whose last two arguments are what it captures: the active slots, and the others.
#[derive(Clone)]
pub(crate) struct Extracted {
    pub program: Recording,
    pub captures: [Vec<Slot>; 2],
}

impl Excerpt {
    /// The spans that are captured, in order, each with 1 if it is active.
    fn captured(&self) -> Vec<(Range<usize>, u8)> {
        let mut spans = Vec::new();
        let mut note = |span: Range<usize>, active: bool| {
            if span.start < self.first {
                spans.push((span, u8::from(active)));
            }
        };
        let one = |slot: usize| slot..slot + 1;
        for step in &self.part.steps {
            if let Kind::Scalars(block) = &step.kind {
                // The side of a comparison may part from the other, which makes a special point.
                for (at, side) in (block.instructions().iter())
                    .flat_map(|at| (0..at.formula.arity()).map(move |side| (at, side)))
                {
                    let active = at.is_active(side) || at.formula.op.is_watched();
                    note(one(at.operands[side] as usize), active);
                }
                continue;
            }
            for input in &step.inputs {
                match input.view.pattern {
                    Pattern::Listed(_) => {
                        for slot in input.view.slots() {
                            note(one(slot), input.active);
                        }
                    }
                    _ => note(input.view.span(), input.active),
                }
            }
        }
        for &(slot, active) in self.results.iter().flatten() {
            note(one(slot as usize), active);
        }
        merged(spans)
    }

    pub fn extract(self) -> Extracted {
        let spans = self.captured();
        let mut captures = [Vec::new(), Vec::new()];
        let is_active = |(_, flag): &&(Range<usize>, u8)| *flag != 0;
        let active: usize = spans.iter().filter(is_active).map(|it| it.0.len()).sum();
        let mut starts = Vec::with_capacity(spans.len());
        for (span, flag) in &spans {
            let list = &mut captures[usize::from(*flag == 0)];
            starts.push(list.len() + if *flag == 0 { active } else { 0 });
            list.extend(span.clone().map(|slot| slot as Slot));
        }
        let mut program = Program::taking(&[active, captures[1].len()]);
        // Arrays keep their places in a cache line.
        let passive_start = program.arguments[1].start;
        let own_start = program.slots + self.first.wrapping_sub(program.slots) % LINE;
        let moved = |slot: usize| match slot.checked_sub(self.first) {
            Some(offset) => own_start + offset,
            None => {
                let index = spans.partition_point(|(span, _)| span.end <= slot);
                let place = starts[index] + (slot - spans[index].0.start);
                match place.checked_sub(active) {
                    Some(offset) => passive_start + offset,
                    None => place,
                }
            }
        };
        let moved_span = |span: &Range<usize>| moved(span.start)..moved(span.start) + span.len();
        let moved_slot = |slot: Slot| moved(slot as usize) as Slot;

        let part = &self.part;
        program.slots = moved(part.slots);
        (program.arguments).splice(0..0, part.arguments.iter().map(moved_span));
        program.steps = (part.steps.iter())
            .filter_map(|step| relocated(step, moved_slot))
            .collect_vec();
        let listed = |result: &Vec<(Slot, bool)>| {
            View::listing(
                result
                    .iter()
                    .map(|&(slot, _)| moved_slot(slot))
                    .collect_vec(),
            )
        };
        program.results = self.results.iter().map(listed).collect_vec();
        let scalars = part.scalar_constants.iter();
        program.scalar_constants = Arc::new(
            scalars
                .map(|&(at, value)| (moved_slot(at), value))
                .collect_vec(),
        );
        program.array_constants = (part.array_constants.iter())
            .map(|(start, values)| (moved(*start), values.clone()))
            .collect_vec();
        Extracted {
            program: Recording::new(program, "extract"),
            captures,
        }
    }
}

/// The step with its slots moved. Views that are not lists move whole.
pub(crate) fn relocated(step: &Step, moved: impl Fn(Slot) -> Slot) -> Option<Step> {
    if let Kind::Scalars(block) = &step.kind {
        let mut open_block = BlockBuilder::default();
        for at in block.instructions() {
            open_block.push(Instruction {
                out: moved(at.out),
                operands: at.operands.map_each(&moved),
                ..*at
            });
        }
        return open_block.finish();
    }
    let mut step = Step::new(step.kind.clone(), step.inputs.clone(), step.outputs.clone());
    let inputs = step.inputs.len();
    for (index, view) in step.views_mut().enumerate() {
        match view.pattern {
            _ if view.extent == 0 => {}
            Pattern::Listed(_) if index < inputs => {
                *view = View::listing(view.slots().map(|slot| moved(slot as Slot)).collect_vec());
            }
            _ => view.start = moved(view.start as Slot) as usize,
        }
    }
    Some(step)
}

//! Parts of a recording: those that are taken back, cut out as a body, or added by a draft.

use std::ops::Range;
use std::sync::Arc;

use super::constants::RecentConstants;
use super::{AnyMachine, Recorder, fresh_id};
use crate::derive::draft::{Care, Draft, Segment};
use crate::ir::extract::{Excerpt, Extracted};
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{Program, Slot};
use crate::math::Error;
use crate::op::{Op, Tally};
use crate::trace::Var;
use crate::trace::tag::Tag;

/// How far a recording had got.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub slots: usize,
    steps: usize,
    pub branches: usize,
    scalar_constants: usize,
    array_constants: usize,
    arrays: usize,
    tables: usize,
    shared_rows: usize,
    bytes_used: usize,
    pub tally: Tally,
    id: u32,
    depth: usize,
}

impl Recorder {
    pub fn mark(&mut self) -> Result<Mark, Error> {
        self.forbid_rerolling()?;
        self.end_block()?;
        self.has_marks = true;
        Ok(Mark {
            slots: self.program().slots,
            steps: self.program().steps.len(),
            branches: self.branches.len(),
            scalar_constants: self.scalar_constants.len(),
            array_constants: self.program().array_constants.len(),
            arrays: self.arrays.len(),
            tables: self.tables.own.len(),
            shared_rows: self.shared_rows.len(),
            bytes_used: self.bytes_used,
            tally: self.tally(),
            id: self.id,
            depth: self.enclosing.len(),
        })
    }

    pub fn tally(&self) -> Tally {
        in_precision!(&self.machine, |machine| machine.tally())
    }

    /// Takes back everything since a mark.
    pub fn rewind(&mut self, mark: Mark) {
        self.open_block.clear();
        self.branches.truncate(mark.branches);
        self.trace.executable.truncate(mark.steps);
        self.program_mut().set_slots(mark.slots);
        (self.program_mut().array_constants_mut()).truncate(mark.array_constants);
        self.scalar_constants.truncate(mark.scalar_constants);
        self.recent_constants = RecentConstants::NONE;
        self.arrays.truncate(mark.arrays);
        self.tables.rewind(mark.tables, mark.slots);
        self.shared_rows.truncate(mark.shared_rows);
        self.sums.rewind(mark.slots);
        self.enclosing.truncate(mark.depth);
        if let Some(locations) = &mut self.trace.locations {
            locations.retain(|&(first, _)| first < mark.slots);
        }
        (self.id, self.bytes_used) = (mark.id, mark.bytes_used);
        in_precision!(&mut self.machine, |machine| machine.set_tally(mark.tally));
    }

    pub fn is_in_a_body(&self) -> bool {
        !self.enclosing.is_empty()
    }

    /// Starts the body of a loop, which a rewind ends. Its variables have an id of their own, so
    /// that one which outlives it is refused.
    pub fn enter_body(&mut self) {
        let id = fresh_id(|id| self.can_read(id));
        self.enclosing.push(std::mem::replace(&mut self.id, id));
        self.recent_constants = RecentConstants::NONE;
    }

    /// An argument of a body, which has these values for now.
    pub fn argument(
        &mut self,
        values: &[f64],
        active: bool,
    ) -> Result<(Range<usize>, Vec<Var>), Error> {
        let span = self.array_slots(values.len())?;
        self.write(span.start, values);
        let vars = span.clone().map(|slot| self.var_at(slot, active));
        Ok((span, vars.collect()))
    }

    pub fn write(&mut self, start: usize, values: &[f64]) {
        in_precision!(&mut self.machine, |machine| machine
            .write_constants(start, values));
    }

    /// Copies of some variables in consecutive slots, which count as active whatever they copy.
    /// The mark is before their slots and after their steps, so they are the inputs of what follows.
    pub fn variables(&mut self, originals: &[Var]) -> Result<(Mark, Vec<Var>), Error> {
        let operands = self.operands(originals)?;
        for original in originals {
            self.sums.read(original.tag);
        }
        let slots = self.mark()?.slots;
        let copy = |operand: Operand| {
            let out = self.scalar_slot()?;
            let copy = self.push_instruction(Instruction::new(Op::Copy, out, [operand]), false)?;
            let tag = Tag::new(self.id, out, true);
            Ok(Var { tag, ..copy })
        };
        let copies = operands
            .into_iter()
            .map(copy)
            .collect::<Result<_, Error>>()?;
        Ok((
            Mark {
                slots,
                ..self.mark()?
            },
            copies,
        ))
    }

    pub fn operands(&mut self, vars: &[Var]) -> Result<Vec<Operand>, Error> {
        vars.iter().map(|&var| self.operand(var)).collect()
    }

    /// The program of everything since a mark.
    pub fn extract(
        &mut self,
        mark: Mark,
        arguments: Vec<Range<usize>>,
        results: &[&[Var]],
    ) -> Result<Extracted, Error> {
        let results = results.iter().map(|vars| self.operands(vars));
        let results = results.collect::<Result<_, _>>()?;
        self.end_block()?;
        let whole = self.program();
        let part = Program {
            steps: whole.steps[mark.steps..].to_vec(),
            arguments,
            scalar_constants: Arc::new(self.scalar_constants[mark.scalar_constants..].to_vec()),
            array_constants: whole.array_constants[mark.array_constants..].to_vec(),
            slots: whole.slots,
            ..Program::taking(&[])
        };
        let first = mark.slots;
        Ok(Excerpt {
            first,
            part,
            results,
        }
        .extract())
    }

    /// The steps between two marks.
    pub fn segment(&self, [first, last]: [Mark; 2]) -> Segment<'_> {
        Segment {
            steps: self
                .program()
                .recorded_steps()
                .part(first.steps..last.steps),
            slots: first.slots..last.slots,
        }
    }

    /// A draft that goes on from here. Nothing may be recorded until it is [adopted](Self::adopt).
    pub fn draft(&self, care: Care) -> Result<Draft, Error> {
        let program = Program {
            slots: self.program().slots,
            one: self.program().one,
            ..Program::taking(&[])
        };
        Ok(Draft::new(program, care, self.left()?))
    }

    /// Records and evaluates the steps of a draft.
    pub fn adopt(&mut self, draft: Draft) -> Result<(), Error> {
        let (program, arrays) = draft.finish_with_arrays()?;
        self.extend_to(program.slots)?;
        self.spend(2 * (size_of_val(&arrays[..]) + size_of_val(&program.scalar_constants[..])))?;
        self.arrays.extend(arrays);
        for &(slot, value) in program.scalar_constants.iter() {
            self.scalar_constants.push((slot, value));
            self.write(slot as usize, &[value]);
        }
        for (start, values) in program.array_constants {
            self.write(start, &values);
            self.program_mut()
                .array_constants_mut()
                .push((start, values));
        }
        (program.steps.into_iter()).try_for_each(|step| self.push(step))
    }

    /// Whether a slot holds a lone constant, which a list of variables may have among its entries.
    #[cfg(feature = "linalg")]
    pub fn is_constant(&self, slot: usize) -> bool {
        let is_fixed = slot.wrapping_sub(self.program().one as usize) < 2;
        is_fixed
            || (self
                .scalar_constants
                .binary_search_by_key(&slot, |it| it.0 as usize))
            .is_ok()
    }

    pub fn values<'a>(&'a self, slots: &'a [Slot]) -> impl Iterator<Item = f64> + 'a {
        (slots.iter()).map(|&slot| self.var_at(slot as usize, false).value)
    }
}

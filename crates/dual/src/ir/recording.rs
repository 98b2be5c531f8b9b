//! The dialect of programs that a closure can write.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::body::Body;
use super::{Program, Slot, Step, View};
use crate::op::Formula;

/// A program of nothing but primitives, one to an instruction or a map, each of which sets its own
/// slots. It has no links, partials, sums into slots or movable slots, which only transforms make.
///
/// Whatever reads a program term by term takes one of these: drafts, masks, the stream, sparsity
/// and rerolling. [`Program::verify_dialect`] has the rules.
#[derive(Clone, Debug)]
pub struct Recording(Program);

/// Consecutive steps of a [`Recording`].
#[derive(Clone, Copy)]
pub(crate) struct RecordedSteps<'a>(&'a [Step]);

impl Recording {
    /// Wraps what `pass` made. In debug builds, panics with the program's text if it is no
    /// recording.
    pub(crate) fn new(program: Program, pass: &str) -> Self {
        program.expect_recording(pass);
        Self(program)
    }

    pub(crate) fn to_program(&self) -> Program {
        self.0.clone()
    }

    pub(crate) fn into_program(self) -> Program {
        self.0
    }

    #[inline(always)]
    pub(crate) fn recorded_steps(&self) -> RecordedSteps<'_> {
        RecordedSteps(&self.0.steps)
    }
}

/// The recorder builds its recording in place, and [`finish`](Self::finish) verifies the result.
impl Recording {
    pub(crate) fn push(&mut self, step: Step) {
        self.0.steps.push(step);
    }

    pub(crate) fn truncate(&mut self, steps: usize) {
        self.0.steps.truncate(steps);
    }

    #[inline(always)]
    pub(crate) fn set_slots(&mut self, slots: usize) {
        self.0.slots = slots;
    }

    pub(crate) fn array_constants_mut(&mut self) -> &mut Vec<(usize, Arc<Vec<f64>>)> {
        &mut self.0.array_constants
    }

    /// Marks the steps so far as the model of a composed function.
    pub(crate) fn end_model(&mut self) {
        for step in &mut self.0.steps {
            step.in_model = true;
        }
    }

    pub(crate) fn finish(&mut self, outputs: View, scalar_constants: Vec<(Slot, f64)>) {
        self.0.results = vec![outputs];
        self.0.scalar_constants = Arc::new(scalar_constants);
        self.0.expect_recording("trace");
    }
}

impl Deref for Recording {
    type Target = Program;

    #[inline(always)]
    fn deref(&self) -> &Program {
        &self.0
    }
}

impl AsRef<Program> for Recording {
    #[inline(always)]
    fn as_ref(&self) -> &Program {
        self
    }
}

impl AsRef<Program> for Program {
    #[inline(always)]
    fn as_ref(&self) -> &Program {
        self
    }
}

impl<'a> RecordedSteps<'a> {
    #[inline(always)]
    pub fn as_slice(self) -> &'a [Step] {
        self.0
    }

    pub fn part(self, steps: Range<usize>) -> Self {
        Self(&self.0[steps])
    }

    #[inline(always)]
    pub fn split_at(self, step: usize) -> (Self, Self) {
        let (before, after) = self.0.split_at(step);
        (Self(before), Self(after))
    }

    /// The one primitive that a map among these steps applies.
    pub fn formula_of(self, map: &Body) -> Formula {
        (map.last_formula()).expect("the verifier allows a recording no other map")
    }
}

//! A hash of all that a closure wrote, to tell whether a second run wrote the same.

use std::hash::{Hash, Hasher};

use super::instruction::Instruction;
use super::loops::{Bodies, Role};
use super::{Kind, Program, Step, View};

/// FxHash lets changes of two signs cancel, as a mask of plus and minus ones has. This rotates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Digest {
    pub fn write_floats(&mut self, values: &[f64]) {
        for value in values {
            self.write_u64(value.to_bits());
        }
    }
}

impl Hasher for Digest {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ 1;
    }

    #[inline(always)]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }
}

/// It does not depend on where basic blocks end, or on whether they are added before the other steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    /// One for each word of an instruction, so that their multiplications overlap.
    instructions: [Digest; 3],
    pub rest: Digest,
}

impl Fingerprint {
    pub fn of(program: &Program) -> Self {
        Self::default().with(program)
    }

    #[must_use]
    pub fn with(mut self, program: &Program) -> Self {
        for step in &program.steps {
            self.add_step(step);
        }
        for (_, value) in program.scalar_constants.iter() {
            self.rest.write_u64(value.to_bits());
        }
        for (_, values) in &program.array_constants {
            self.rest.write_floats(values);
        }
        for view in &program.results {
            self.add_view(view);
        }
        self
    }

    pub fn add_step(&mut self, step: &Step) {
        match &step.kind {
            Kind::Scalars(block) => {
                let add = |at: Instruction| {
                    for (digest, word) in self.instructions.iter_mut().zip(at.words()) {
                        digest.write_u64(word);
                    }
                };
                return match block.packed() {
                    Some(packed) => packed.instructions().for_each(add),
                    None => block.instructions().iter().copied().for_each(add),
                };
            }
            Kind::Map(body) => body.last_formula().hash(&mut self.rest),
            Kind::Matmul(grids) => grids.hash(&mut self.rest),
            Kind::Call(primitive, _) => primitive.name.hash(&mut self.rest),
            Kind::Linalg(it) => it.hash(&mut self.rest),
            Kind::Loop(it) => {
                self.rest.write_usize(it.trips);
                self.add_bodies(&it.bodies);
                for role in &it.inputs {
                    if let Role::Table(values, first) = role {
                        self.rest.write_usize(*first);
                        self.rest.write_floats(values);
                    }
                }
            }
            Kind::While(it) => {
                self.rest.write_usize(it.max_trips);
                self.add_bodies(&it.primal.bodies);
            }
            Kind::Solve(system, is_transposed) => {
                (&system.pattern, is_transposed).hash(&mut self.rest);
            }
            Kind::Lookup(it) => it.hash(&mut self.rest),
            Kind::Root(root) => self.add_bodies(&root.residuals),
            Kind::RowMaximum(_) | Kind::Zero => {}
        }
        for view in step.views() {
            self.add_view(view);
        }
    }

    fn add_bodies(&mut self, bodies: &Bodies) {
        for body in &bodies.programs {
            let own = Self::of(body);
            for digest in own.instructions.into_iter().chain([own.rest]) {
                self.rest.write_u64(digest.0);
            }
        }
    }

    fn add_view(&mut self, view: &View) {
        (view.start, view.lanes, &view.pattern).hash(&mut self.rest);
    }
}

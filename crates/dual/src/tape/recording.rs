//! A program under construction, evaluated as it grows so that the closure can see its values.

use std::sync::atomic::{AtomicU32, Ordering};

use super::Slot;
use super::program::{Instruction, Program, Step, aligned};
use super::recorder::Tag;
use crate::kernel::Block;
use crate::primitive::{Op, Partial};
use crate::sweep::memory::{Memory, Plane};
use crate::sweep::{Forward, Halt, scalar};
use crate::{Error, Precision, Var};

/// The memory of a recording, in whichever precision its function runs.
#[derive(Debug)]
pub enum AnyMemory {
    Double(Memory<f64>),
    Single(Memory<f32>),
}

/// Moves memory in and out of a recording, which has no type parameter because `Var` has none.
pub trait Recordable: Sized {
    fn erase(memory: Memory<Self>) -> AnyMemory;
    fn restore(memory: AnyMemory) -> Option<Memory<Self>>;
}

macro_rules! recordable {
    ($float:ty, $variant:ident) => {
        impl Recordable for $float {
            fn erase(memory: Memory<Self>) -> AnyMemory {
                AnyMemory::$variant(memory)
            }

            fn restore(memory: AnyMemory) -> Option<Memory<Self>> {
                match memory {
                    AnyMemory::$variant(memory) => Some(memory),
                    _ => None,
                }
            }
        }
    };
}

recordable!(f64, Double);
recordable!(f32, Single);

macro_rules! in_precision {
    ($any:expr, |$memory:ident| $body:expr) => {
        match $any {
            AnyMemory::Double($memory) => $body,
            AnyMemory::Single($memory) => $body,
        }
    };
}

pub(crate) struct Recording {
    pub id: u32,
    pub program: Program,
    pub memory: AnyMemory,
    /// The first error. It outlives the unwinding that reports it, which a closure might catch.
    pub failure: Option<Error>,
    byte_limit: usize,
    bytes_used: usize,
    /// How many slots the planes have room for.
    room: usize,
}

/// An estimate of what a block holds besides its slots and lists of indices.
const BLOCK_BYTES: usize = 1024;

impl Recording {
    /// A recording at the point `x`, which goes into the first slots with `data` after it.
    pub fn new<T: Precision>(
        mut memory: Memory<T>,
        x: &[T],
        data: &[T],
        byte_limit: usize,
    ) -> Result<Self, Error> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        // Ids come round again after 2^32 recordings; a stale variable is refused by all between.
        let mut id = 0;
        while id < Tag::FIRST_RECORDING {
            id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        }

        let data_start = aligned(x.len(), data.len());
        let slots = data_start + data.len();
        if slots > Tag::SLOTS {
            return Err(Error::TapeFull);
        }
        let program = Program {
            inputs: x.len(),
            data: data_start..slots,
            slots,
            passive: vec![x.len()..slots; 1],
            pinned: vec![0..x.len(), data_start..slots],
            ..Program::default()
        };
        memory.reserve_values(slots);
        memory.set_inputs(x);
        memory.set_data(&program, data);
        let memory = T::erase(memory);
        Ok(Self {
            id,
            program,
            memory,
            failure: None,
            byte_limit,
            bytes_used: 0,
            room: slots,
        })
    }

    /// Counts memory against the limit, before it is taken.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes_used = self.bytes_used.saturating_add(bytes);
        if self.bytes_used > self.byte_limit {
            return Err(Error::RecordingLimit {
                bytes: self.byte_limit,
            });
        }
        Ok(())
    }

    /// Takes the slots up to `end`.
    #[inline]
    fn extend_to(&mut self, end: usize) -> Result<(), Error> {
        if end > self.room {
            self.grow(end)?;
        }
        self.program.slots = end;
        Ok(())
    }

    #[cold]
    fn grow(&mut self, end: usize) -> Result<(), Error> {
        if end > Tag::SLOTS {
            return Err(Error::TapeFull);
        }
        self.room = (end + 64 + (end - self.program.data.end) / 2).min(Tag::SLOTS);
        in_precision!(&mut self.memory, |memory| memory.reserve_values(self.room));
        Ok(())
    }

    #[inline]
    fn scalar_slot(&mut self) -> Result<Slot, Error> {
        self.spend(size_of::<Instruction>() + 2 * size_of::<f64>())?;
        let slot = self.program.slots;
        self.extend_to(slot + 1)?;
        Ok(slot as Slot)
    }

    /// Slots for an array of `len` entries.
    pub fn array_slots(&mut self, len: usize, active: bool) -> Result<usize, Error> {
        // An array is not the work of the last scalar operation.
        self.program
            .note_location(self.program.slots, std::panic::Location::caller());
        let entry = in_precision!(&self.memory, |memory| memory.entry_bytes());
        self.spend(len.saturating_mul(2 * entry).saturating_add(BLOCK_BYTES))?;
        let start = aligned(self.program.slots, len);
        self.extend_to(start.saturating_add(len))?;
        self.program.pinned.push(start..start + len);
        if !active {
            self.program.passive.push(start..start + len);
        }
        Ok(start)
    }

    pub fn array_constant(&mut self, values: Vec<f64>) -> Result<usize, Error> {
        self.spend(size_of_val(&values[..]))?;
        let start = self.array_slots(values.len(), false)?;
        in_precision!(&mut self.memory, |memory| memory
            .write_constants(start, &values));
        self.program.array_constants.push((start, values));
        Ok(start)
    }

    /// The slot of a variable of this recording, or a new one for a constant.
    #[inline(always)]
    pub fn slot_of(&mut self, var: Var) -> Result<Slot, Error> {
        if var.tag.recording() == self.id {
            return Ok(var.tag.slot());
        }
        self.new_constant(var)
    }

    #[inline(never)]
    fn new_constant(&mut self, var: Var) -> Result<Slot, Error> {
        if var.tag != Tag::CONSTANT {
            return Err(Error::ForeignVariable);
        }
        let slot = self.scalar_slot()?;
        self.program.scalar_constants.push((slot, var.value));
        in_precision!(&mut self.memory, |memory| memory
            .write_constants(slot as usize, &[var.value]));
        Ok(slot)
    }

    #[inline]
    pub fn var_at(&self, slot: usize, active: bool) -> Var {
        let value = in_precision!(&self.memory, |memory| memory.plane(Plane::Value)[slot]
            .widen());
        Var {
            value,
            tag: Tag::new(self.id, slot as Slot, active),
        }
    }

    /// Records and evaluates one scalar operation, as a guard if `is_guard`.
    #[inline]
    pub fn apply(&mut self, op: Op, a: Var, b: Var, is_guard: bool) -> Result<Var, Error> {
        let active = [
            a.tag.is_active() && op.has(Partial::A),
            b.tag.is_active() && op.has(Partial::B),
        ];
        let (a, b) = (self.slot_of(a)?, self.slot_of(b)?);
        let out = self.scalar_slot()?;
        let mut instruction = match op {
            Op::Mul if a == b => Instruction {
                op: Op::Square,
                active: [active[0], false],
                expected: None,
                out,
                a,
                b,
            },
            _ => Instruction {
                op,
                active,
                expected: None,
                out,
                a,
                b,
            },
        };
        let value = in_precision!(&mut self.memory, |memory| scalar::evaluate(
            instruction,
            memory
        )
        .widen());
        instruction.expected = is_guard.then_some(value != 0.0);
        self.program.push_instruction(instruction);
        Ok(Var {
            value,
            tag: Tag::new(self.id, out, active[0] || active[1]),
        })
    }

    /// Records and evaluates one array operation.
    pub fn push_block(&mut self, block: Block) -> Result<(), Error> {
        let outcome = in_precision!(&mut self.memory, |memory| {
            memory.reserve_scratch(block.scratch());
            block.forward(memory.planes(), Forward::VALUE)
        });
        if let Err(Halt::Error(error)) = outcome {
            return Err(*error);
        }
        self.program.steps.push(Step::Block(Box::new(block)));
        Ok(())
    }
}

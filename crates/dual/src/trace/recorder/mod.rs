//! A program under construction, evaluated as it grows so that the closure can see its values.

use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use super::Var;
use super::current::Tag;
use super::sums::LongSums;
use super::tables::{Table, Tables};
use crate::interpret::{Executable, Extent, Halt, Machine, SharedCode, StreamBackend};
use crate::ir::block::BlockBuilder;
use crate::ir::{Allowance, Program, Recording, Slot, Step, View, aligned};
use crate::math::{Error, Format};

/// The machine of a recording, in whichever precision its function runs.
#[derive(Debug)]
pub enum AnyMachine {
    Double(Machine<f64>),
    Single(Machine<f32>),
}

/// Moves a machine in and out of a recording, which has no type parameter because `Var` has none.
pub trait Recordable: StreamBackend {
    fn erase(machine: Machine<Self>) -> AnyMachine;
    fn restore(machine: AnyMachine) -> Option<Machine<Self>>;
}

macro_rules! recordable {
    ($float:ty, $variant:ident) => {
        impl Recordable for $float {
            fn erase(machine: Machine<Self>) -> AnyMachine {
                AnyMachine::$variant(machine)
            }

            fn restore(machine: AnyMachine) -> Option<Machine<Self>> {
                match machine {
                    AnyMachine::$variant(machine) => Some(machine),
                    _ => None,
                }
            }
        }
    };
}

recordable!(f64, Double);
recordable!(f32, Single);

macro_rules! in_precision {
    ($any:expr, |$machine:ident| $body:expr) => {
        match $any {
            AnyMachine::Double($machine) => $body,
            AnyMachine::Single($machine) => $body,
        }
    };
}

mod parts;
mod rerolling;
mod scalars;

pub(crate) use parts::Mark;
use rerolling::OnlineRerolling;
pub(crate) use rerolling::ScalarCall;

/// Ids come round again after 2^32 recordings; a stale variable is refused by all between.
fn fresh_id() -> u32 {
    static NEXT_ID: AtomicU32 = AtomicU32::new(0);
    let mut id = 0;
    while id < Tag::FIRST_RECORDING {
        id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    }
    id
}

/// A closure's path at one point.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub executable: Executable<Recording>,
    /// Whether the closure turned a number with a derivative into a plain float.
    pub has_conversions: bool,
    /// The recording's large constants, for the next recording to share.
    pub tables: Vec<Weak<Vec<f64>>>,
    /// Each call with the first slot that it could write, if they were asked for.
    pub locations: Option<Vec<(usize, &'static Location<'static>)>>,
}

/// A constant that is used again finds its slot among this many.
const RECENT_CONSTANTS: usize = 32;

pub(crate) struct Recorder {
    pub id: u32,
    /// The ids of the recordings that this one may capture from, if it is the body of a loop.
    enclosing: Vec<u32>,
    pub tables: Tables,
    pub trace: Trace,
    pub machine: AnyMachine,
    /// The first error. It outlives the unwinding that reports it, which a closure might catch.
    pub failure: Option<Error>,
    /// The error of a scalar operation, on its way to being a failure.
    pub refusal: Option<Error>,
    pub rerolling: OnlineRerolling,
    open_block: BlockBuilder,
    shared_code: SharedCode,
    sums: LongSums,
    scalar_constants: Vec<(Slot, f64)>,
    /// A cache of constants' slots, indexed by a hash of their bits. Slot 0 is never a constant's,
    /// and marks a gap.
    recent_constants: [(u64, Slot); RECENT_CONSTANTS],
    /// The spans of the arrays, ascending. A plan moves every other slot, but not these.
    arrays: Vec<Range<usize>>,
    allowance: Allowance,
    /// The memory that the recording takes, without the machine's.
    bytes_used: usize,
    /// How many slots the machine has room for.
    room: usize,
}

impl Recorder {
    /// A recording at the point `x`, which goes into the first slots with `data` after it.
    pub fn new<T: Recordable>(
        mut machine: Machine<T>,
        x: &[T],
        data: &[T],
        allowance: Allowance,
    ) -> Result<Self, Error> {
        let program = Program::new(x.len(), data.len());
        if program.slots > Tag::SLOTS {
            return Err(Error::TapeFull);
        }
        machine.start(&program, x, data);
        Ok(Self {
            id: fresh_id(),
            enclosing: Vec::new(),
            tables: Tables::default(),
            arrays: program.arguments.clone(),
            trace: Trace {
                executable: Executable::new(Recording::new(program, "trace")),
                has_conversions: false,
                tables: Vec::new(),
                locations: None,
            },
            room: machine.memory.len().min(Tag::SLOTS),
            machine: T::erase(machine),
            failure: None,
            refusal: None,
            rerolling: OnlineRerolling::default(),
            open_block: BlockBuilder::default(),
            shared_code: SharedCode::default(),
            sums: LongSums::default(),
            scalar_constants: Vec::new(),
            recent_constants: [(0, 0); RECENT_CONSTANTS],
            allowance,
            bytes_used: 0,
        })
    }

    #[inline(always)]
    pub fn program(&self) -> &Recording {
        &self.trace.executable.program
    }

    #[inline(always)]
    fn program_mut(&mut self) -> &mut Recording {
        &mut self.trace.executable.program
    }

    /// The memory that is left.
    pub fn left(&self) -> Result<Allowance, Error> {
        let machine = in_precision!(&self.machine, |machine| machine.bytes());
        (self.allowance).less(self.bytes_used + machine + LongSums::BYTES_A_SLOT * self.room)
    }

    /// Checks that this much more memory is within the limit.
    pub fn require(&self, bytes: usize) -> Result<(), Error> {
        self.left()?.less(bytes).map(drop)
    }

    /// Counts memory that the recording keeps.
    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.require(bytes).map(|()| self.bytes_used += bytes)
    }

    /// A list of this size is about to double, and for a moment will have its old memory too.
    fn spend_on_doubling(&mut self, bytes: usize) -> Result<(), Error> {
        self.require(2 * bytes)?;
        self.spend(bytes)
    }

    /// Takes the slots up to `end`.
    #[inline(always)]
    fn extend_to(&mut self, end: usize) -> Result<(), Error> {
        if end > self.room {
            self.grow(end)?;
        }
        self.program_mut().set_slots(end);
        Ok(())
    }

    /// An allocator may hold the old memory beside the new for a moment, so all the new must fit.
    #[cold]
    fn grow(&mut self, end: usize) -> Result<(), Error> {
        let entry = match self.machine {
            AnyMachine::Double(_) => size_of::<f64>(),
            AnyMachine::Single(_) => size_of::<f32>(),
        };
        let most = self.left().map_or(0, |left| left.bytes) / (entry + LongSums::BYTES_A_SLOT);
        if end > most {
            return Err(self.allowance.exceeded());
        } else if end > Tag::SLOTS {
            return Err(Error::TapeFull);
        }
        self.room = (end + 64 + (end - self.program().data().end) / 2)
            .min(most)
            .min(Tag::SLOTS);
        in_precision!(&mut self.machine, |machine| machine
            .memory
            .resize(self.room));
        Ok(())
    }

    #[inline(always)]
    fn scalar_slot(&mut self) -> Result<Slot, Error> {
        let slot = self.program().slots;
        self.extend_to(slot + 1)?;
        Ok(slot as Slot)
    }

    /// The slots from `first` on are the work of this call, unless a later one claims them.
    pub fn note_location(&mut self, first: usize, location: &'static Location) {
        if let Some(locations) = &mut self.trace.locations {
            locations.push((first, location));
        }
    }

    /// Slots for an array of `len` entries.
    pub fn array_slots(&mut self, len: usize) -> Result<Range<usize>, Error> {
        self.stop_rerolling()?;
        // An array is not the work of the last scalar operation.
        self.note_location(self.program().slots, Location::caller());
        self.end_block()?;
        self.spend(2 * size_of::<Range<usize>>())?;
        let start = aligned(self.program().slots, len);
        self.extend_to(start.saturating_add(len))?;
        self.arrays.push(start..start + len);
        Ok(start..start + len)
    }

    /// Whether these slots all lie in one array.
    pub fn is_in_an_array(&self, slots: Range<usize>) -> bool {
        let index = self.arrays.partition_point(|span| span.end <= slots.start);
        self.arrays
            .get(index)
            .is_some_and(|span| span.start <= slots.start && slots.end <= span.end)
    }

    pub fn array_constant(&mut self, values: Vec<f64>) -> Result<usize, Error> {
        self.spend(size_of_val(&values[..]))?;
        self.place(Arc::new(values))
    }

    fn place(&mut self, values: Arc<Vec<f64>>) -> Result<usize, Error> {
        self.spend(4 * size_of::<Vec<f64>>())?;
        let start = self.array_slots(values.len())?.start;
        self.write(start, &values);
        self.program_mut()
            .array_constants_mut()
            .push((start, values));
        Ok(start)
    }

    /// The number of a new table.
    pub fn table(
        &mut self,
        entries: impl ExactSizeIterator<Item = f64> + Clone,
    ) -> Result<u32, Error> {
        let values = match self.tables.twin(entries.clone()) {
            Some(twin) => twin,
            None => {
                self.spend(entries.len() * size_of::<f64>())?;
                Arc::new(entries.collect())
            }
        };
        self.tables.own.push(Table {
            values,
            start: None,
        });
        Ok(self.tables.own.len() as u32 - 1)
    }

    /// The first slot of a table, which gets slots if it has none.
    pub fn place_table(&mut self, table: u32) -> Result<usize, Error> {
        let start = match &self.tables.own[table as usize] {
            Table {
                start: Some(start), ..
            } => *start,
            Table { values, .. } => self.place(values.clone())?,
        };
        Ok(*self.tables.own[table as usize].start.insert(start))
    }

    /// Whether variables with this id are valid here.
    #[inline]
    pub fn knows(&self, id: u32) -> bool {
        id == self.id || self.enclosing.contains(&id)
    }

    #[inline]
    pub fn var_at(&self, slot: usize, active: bool) -> Var {
        let value = in_precision!(&self.machine, |machine| Format::widened(
            machine.memory[slot]
        ));
        Var {
            value,
            tag: Tag::new(self.id, slot as Slot, active),
        }
    }

    #[inline(never)]
    fn end_block(&mut self) -> Result<(), Error> {
        self.open_block
            .finish()
            .map_or(Ok(()), |step| self.append(step))
    }

    fn append(&mut self, step: Step) -> Result<(), Error> {
        self.spend(step.bytes())?;
        self.trace.executable.push(step, &mut self.shared_code);
        Ok(())
    }

    /// Records and evaluates one array operation, whose results have their slots.
    pub fn push(&mut self, step: Step) -> Result<(), Error> {
        self.append(step)?;
        let executable = &self.trace.executable;
        self.require(in_precision!(&self.machine, |machine| machine.lack(executable)))?;
        in_precision!(&mut self.machine, |machine| machine
            .run(&self.trace.executable, Extent::Newest))
        .map_err(Halt::into_error)
    }

    /// Ends the model: later steps are the loss.
    pub fn cut(&mut self) -> Result<(), Error> {
        self.stop_rerolling()?;
        self.end_block()?;
        self.program_mut().end_model();
        Ok(())
    }

    pub fn finish(&mut self, outputs: &[Var]) -> Result<(), Error> {
        self.stop_rerolling()?;
        let slots = outputs.iter().map(|&output| self.slot_of(output));
        let outputs = View::of_slots(slots.collect::<Result<_, _>>()?);
        self.end_block()?;
        let constants = std::mem::take(&mut self.scalar_constants);
        self.trace.tables = self.tables.handles();
        self.program_mut().finish(outputs, constants);
        Ok(())
    }
}

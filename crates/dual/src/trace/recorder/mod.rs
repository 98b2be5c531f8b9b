//! A program under construction, evaluated as it grows so that the closure can see its values.

use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use super::Var;
use super::data::DataPlaces;
use super::interpolate::SharedRows;
use super::sums::LongSums;
use super::tables::{Table, Tables};
use super::tag::Tag;
use crate::interpret::{Executable, Extent, Halt, Machine, SharedCode, StreamBackend};
use crate::ir::block::BasicBlock;
use crate::ir::fingerprint::Fingerprint;
use crate::ir::packed::Word;
use crate::ir::{Allowance, Kind, Program, Recording, Slot, Step, View, aligned};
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
use crate::trace::watch::KinkWatch;

mod block;
mod constants;
mod parts;
mod rerolling;
mod scalars;
mod window;

use block::OpenBlock;
use constants::RecentConstants;
pub(crate) use parts::Mark;
use rerolling::OnlineRerolling;
pub(crate) use rerolling::ScalarCall;
use window::Window;

/// Ids come round again after 2^24 recordings; a stale variable is refused by all between.
fn fresh_id(is_taken: impl Fn(u32) -> bool) -> u32 {
    static NEXT_ID: AtomicU32 = AtomicU32::new(0);
    loop {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed) % Tag::RECORDINGS.end;
        if Tag::RECORDINGS.contains(&id) && !is_taken(id) {
            return id;
        }
    }
}

/// A closure's path at one point.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub executable: Executable<Recording>,
    /// Whether the closure turned a number with a derivative into a plain float.
    pub has_conversions: bool,
    /// Whether it does something that single precision has too few digits for.
    pub needs_double: bool,
    /// Whether an inner derivative met ties, so that some constants depend on the point.
    pub has_inner_ties: bool,
    pub kinks: KinkWatch,
    /// The lines of the scalar operations that were tied, and how many such operations there were.
    pub tied_lines: (Vec<&'static Location<'static>>, u32),
    /// Whether a long sum has cancelled nearly to nothing, so that the order of its terms matters.
    pub has_cancelling_sum: bool,
    /// After how many operations the recorder was to look for a loop.
    pub first_look: usize,
    /// The recording's large constants, for the next recording to share.
    pub tables: Vec<Weak<Vec<f64>>>,
    /// Each call with the first slot that it could write, if they were asked for.
    pub locations: Option<Vec<(usize, &'static Location<'static>)>>,
}

/// A guard, with the line that it came from.
#[derive(Clone, Copy)]
pub(crate) struct Branch {
    pub location: &'static Location<'static>,
    pub outcome: bool,
}

/// The memory of recordings that are no longer needed, for the next to use.
#[derive(Default)]
pub(crate) struct Spares {
    blocks: Vec<Vec<Word>>,
    pub branches: Vec<Branch>,
}

impl Spares {
    pub fn take_from(&mut self, trace: Trace) {
        for step in trace.executable.program.into_program().steps {
            if let Kind::Scalars(block) = step.kind {
                self.blocks.extend(block.into_spare());
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.blocks.len() * BasicBlock::LONGEST * size_of::<Word>()
            + self.branches.capacity() * size_of::<Branch>()
    }
}

pub(crate) struct Recorder {
    window: Window,
    pub id: u32,
    /// The ids of the recordings that this one may capture from, if it is the body of a loop.
    enclosing: Vec<u32>,
    pub tables: Tables,
    pub(super) shared_rows: SharedRows,
    pub data_places: DataPlaces,
    pub trace: Trace,
    pub machine: AnyMachine,
    /// The first error. It outlives the unwinding that reports it, which a closure might catch.
    pub failure: Option<Error>,
    /// The guards so far, less those of bodies and of elided trips.
    pub branches: Vec<Branch>,
    /// In a run that only checks the closure: what its basic blocks have left, as each was discarded.
    pub discarded: Option<Fingerprint>,
    /// Whether some part of the recording may be read again, so that nothing can be discarded.
    has_marks: bool,
    pub rerolling: OnlineRerolling,
    open_block: OpenBlock,
    shared_code: SharedCode,
    sums: LongSums,
    scalar_constants: Vec<(Slot, f64)>,
    recent_constants: RecentConstants,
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
        Allowance::ask_system(size_of::<T>() * program.slots.saturating_sub(machine.memory.len()))?;
        machine.start(&program, x, data);
        Ok(Self {
            id: fresh_id(|_| false),
            enclosing: Vec::new(),
            tables: Tables::default(),
            shared_rows: SharedRows::default(),
            data_places: DataPlaces::default(),
            arrays: program.arguments.clone(),
            trace: Trace {
                executable: Executable::new(Recording::new(program, "trace")),
                has_conversions: false,
                needs_double: false,
                has_inner_ties: false,
                kinks: KinkWatch::default(),
                tied_lines: Default::default(),
                has_cancelling_sum: false,
                first_look: 0,
                tables: Vec::new(),
                locations: None,
            },
            room: machine.memory.len().min(Tag::SLOTS),
            machine: T::erase(machine),
            failure: None,
            branches: Vec::new(),
            discarded: None,
            has_marks: false,
            window: Window::CLOSED,
            rerolling: OnlineRerolling::default(),
            open_block: OpenBlock::default(),
            shared_code: SharedCode::default(),
            sums: LongSums::default(),
            scalar_constants: Vec::new(),
            recent_constants: RecentConstants::NONE,
            allowance,
            bytes_used: 0,
        })
    }

    /// Takes memory to fill before any is allocated. The allowance must have left it out.
    pub fn reuse(&mut self, spares: Spares) {
        self.open_block.spares = spares.blocks;
        self.branches = spares.branches;
        self.branches.clear();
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
        (self.allowance).less(self.bytes_used + machine)
    }

    /// Checks that this much more memory is within the limit.
    pub fn require(&self, bytes: usize) -> Result<(), Error> {
        self.left()?.less(bytes).map(drop)
    }

    /// Counts memory that the recording keeps.
    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        const STRIDE: usize = 1 << 22;
        let left = self.left()?.less(bytes)?;
        let before = self.bytes_used;
        self.bytes_used += bytes;
        // A recording grows by many small allocations, so it asks ahead for all those of a stride.
        if before / STRIDE != self.bytes_used / STRIDE && self.open_block.spares.len() <= 1 {
            Allowance::ask_system(2 * bytes + left.bytes.min(2 * STRIDE))?;
        }
        Ok(())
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

    #[cold]
    fn grow(&mut self, end: usize) -> Result<(), Error> {
        /// Slots are zeroed this many at a time, so that they are in the cache when they are filled.
        const AHEAD: usize = 1 << 12;
        let mut capacity = in_precision!(&self.machine, |machine| machine.memory.capacity());
        if end > capacity.min(Tag::SLOTS) {
            capacity = self.next_capacity(end)?;
            in_precision!(&mut self.machine, |machine| machine
                .memory
                .set_capacity(capacity));
        }
        self.room = (end + AHEAD).min(capacity.min(Tag::SLOTS));
        in_precision!(&mut self.machine, |machine| machine
            .memory
            .grow_to(self.room));
        Ok(())
    }

    /// An allocator may hold the old memory beside the new for a moment, so all the new must fit.
    fn next_capacity(&self, end: usize) -> Result<usize, Error> {
        let entry = match self.machine {
            AnyMachine::Double(_) => size_of::<f64>(),
            AnyMachine::Single(_) => size_of::<f32>(),
        };
        let most = self.left().map_or(0, |left| left.bytes) / entry;
        if end > most {
            return Err(self.allowance.exceeded());
        } else if end > Tag::SLOTS {
            return Err(Error::TapeFull);
        }
        // Far from the limit, fewer copies are worth more than the memory.
        let recorded = end - self.program().data().end;
        let is_short = recorded < most / 256 && end - self.program().slots == 1;
        let slack = if is_short { recorded } else { recorded / 2 };
        let capacity = (end + 256 + slack).min(most.min(Tag::SLOTS));
        Allowance::ask_system(capacity * entry).map(|()| capacity)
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
        // A block that is packed may come to hold both forms, which only a short recording can afford.
        let stays_packed = self.bytes_used < self.allowance.limit / 16;
        let Some(step) = self.open_block.finish(stays_packed) else {
            return Ok(());
        };
        let Some(fingerprint) = self.discarded.as_mut().filter(|_| !self.has_marks) else {
            return self.append(step);
        };
        fingerprint.add_step(&step);
        if let Kind::Scalars(block) = step.kind {
            self.open_block.spares.extend(block.into_spare());
        }
        // It takes no memory, but a loop that has come to have no end must still meet the limit.
        self.spend(BasicBlock::LONGEST.min(step.outputs[0].view.extent))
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

    /// Whether a slot holds the constant of an array that is a lone zero.
    pub fn is_literal_zero(&self, slot: usize) -> bool {
        let mut latest = self.program().array_constants.iter().rev().take(4);
        latest.any(|(start, values)| *start == slot && values[..] == [0.0])
    }

    /// Ends the model: later steps are the loss.
    pub fn cut(&mut self) -> Result<(), Error> {
        self.stop_rerolling()?;
        self.end_block()?;
        self.program_mut().end_model();
        self.trace.kinks.is_in_the_loss = true;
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

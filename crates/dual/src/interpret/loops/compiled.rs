//! The bodies of a loop, each planned and given a part of the scratch memory.

use super::kernel::LoopKernel;
use super::rows::Columns;
use crate::interpret::frame::{Frame, Halt, Needs, load_constants};
use crate::interpret::lazy::Lazy;
use crate::ir::loops::{Loop, Offsets, Role};
use crate::ir::{FEWEST_LANES, LINE, Program, Recording, Slot, Step, View};
use crate::kernel::loops::copy;
use crate::kernel::{Cells, Element};
use crate::list::CollectVec;
use crate::native;
use crate::optimize::batch::{BATCH, batched};
use crate::optimize::cost::maps_pay;
use crate::optimize::if_convert::can_if_convert;
use crate::optimize::{for_kernel, optional};

/// What a loop needs of a body that is ready to run. An executable holds loops and is a loop's body
/// in turn, and this keeps that recursion out of the imports.
pub(in crate::interpret) trait LoopBody: Sized + Sync {
    /// The recording, made as quick as it can be.
    fn planned(recording: &Recording) -> Self;
    /// The program, operation for operation.
    fn unplanned(program: Program) -> Self;
    fn program(&self) -> &Program;
    fn needs(&self) -> Needs;
    fn run<T: Element>(&self, frame: &Frame<T>) -> Result<(), Halt>;
}

/// A loop that is ready to run.
#[derive(Debug)]
pub(in crate::interpret) struct CompiledLoop<B> {
    pub(super) bodies: Vec<CompiledBody<B>>,
    pub(super) batching: Batching,
    /// How much scratch holds the slots of all the bodies.
    pub(super) slots: usize,
    /// What the loop needs of a frame, its bodies' needs included.
    pub needs: Needs,
    /// Where each shared output's totals start, and then where they all end. The bodies' own totals
    /// come after them.
    pub(super) first_totals: Vec<usize>,
}

/// How to run a tile of trips at once. A tile with a trip in doubt still runs one by one.
#[derive(Debug)]
pub(super) enum Batching {
    None,
    Columns(Box<Columns>),
    /// One more body does a [batch](crate::optimize::batch) of trips.
    Arrays,
    Kernel(Box<Lazy<LoopKernel>>),
}

/// The cache key of a compiled loop: all that it depends on, besides its bodies.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::interpret) struct LoopSignature {
    is_long: bool,
    fills_a_batch: bool,
    is_reversed: bool,
    chooses: bool,
    roles: Vec<std::mem::Discriminant<Role>>,
}

impl LoopSignature {
    pub fn of(it: &Loop) -> Self {
        let roles = it.inputs.iter().chain(&it.outputs);
        Self {
            is_long: it.trips >= FEWEST_LANES,
            fills_a_batch: it.trips >= BATCH,
            is_reversed: it.is_reversed,
            chooses: it.chooses,
            roles: roles.map(std::mem::discriminant).collect_vec(),
        }
    }
}

#[derive(Debug)]
pub(super) struct CompiledBody<B> {
    pub code: B,
    /// Where its slots start in the scratch.
    start: usize,
    pub results: Vec<Vec<Slot>>,
    pub offsets: Offsets,
}

/// How to run each body, and how to run many trips at once.
fn plan<B: LoopBody>(it: &Loop) -> (Vec<B>, Batching) {
    let (recordings, signature) = (&it.bodies.programs, LoopSignature::of(it));
    let planned = || recordings.iter().map(B::planned).collect_vec();
    if !signature.is_long || !can_if_convert(it) {
        let mut plans = planned();
        if signature.fills_a_batch
            && let Some(Some(batched)) = optional(|| batched(it))
        {
            plans.push(B::unplanned(batched));
            return (plans, Batching::Arrays);
        }
        return (plans, Batching::None);
    }
    if it.states().next().is_none() {
        return (planned(), Batching::Columns(Box::new(Columns::new(it))));
    }
    let mut scalar = Vec::new();
    for recording in recordings {
        let recording = match native::is_available() {
            true => for_kernel(it, recording),
            false => recording.clone(),
        };
        let plan = B::planned(&recording);
        if maps_pay(&recording, plan.program()) {
            return (planned(), Batching::None);
        }
        // A map rounds in its own way, and the kernel must give the bits of a single trip.
        scalar.push(match plan.program().steps.iter().all(Step::is_block) {
            true => plan,
            false => B::unplanned(recording.into_program()),
        });
    }
    (scalar, Batching::Kernel(Box::default()))
}

impl<B: LoopBody> CompiledLoop<B> {
    pub fn new(it: &Loop) -> Self {
        let (plans, batching) = plan::<B>(it);
        let mut inner = match &batching {
            Batching::Columns(columns) => columns.needs(),
            _ => Needs::default(),
        };
        let mut bodies = Vec::with_capacity(plans.len());
        let mut slots = 0;
        // A batch has the offsets of the one path that it runs.
        for (code, offsets) in plans.into_iter().zip(it.offsets().into_iter().cycle()) {
            let start = slots;
            slots += code.program().slots.next_multiple_of(LINE);
            inner = inner.max(code.needs());
            let list = |view: &View| view.slots().map(|slot| slot as Slot).collect_vec();
            bodies.push(CompiledBody {
                results: code.program().results.iter().map(list).collect_vec(),
                code,
                start,
                offsets,
            });
        }
        let mut first_totals = vec![0];
        for (len, role) in it.output_lengths().into_iter().zip(&it.outputs) {
            let own = if matches!(role, Role::Shared) { len } else { 0 };
            first_totals.push(first_totals[first_totals.len() - 1] + own);
        }
        Self {
            needs: Needs {
                scratch: slots + inner.scratch,
                totals: first_totals[it.outputs.len()] + inner.totals,
            },
            first_totals,
            batching,
            slots,
            bodies,
        }
    }

    #[inline(always)]
    pub(super) fn own_totals(&self) -> usize {
        self.first_totals[self.first_totals.len() - 1]
    }

    #[inline(always)]
    pub fn memory<'a, T>(&self, frame: &Frame<'a, T>, body: usize) -> Cells<'a, T> {
        let body = &self.bodies[body];
        &frame.scratch[body.start..][..body.code.program().slots]
    }

    /// Writes what is the same for all trips of a body.
    pub(super) fn load<T: Element>(&self, frame: &Frame<T>, step: &Step, it: &Loop, body: usize) {
        let (memory, body) = (self.memory(frame, body), &self.bodies[body]);
        load_constants(memory, body.code.program());
        for (index, span) in body.code.program().arguments.iter().enumerate() {
            if matches!(it.inputs[index], Role::Shared) {
                let input = &frame.memory[step.inputs[index].view.span()];
                copy(&memory[span.clone()], &input[body.offsets.inputs[index]..]);
            }
        }
    }

    #[inline(always)]
    pub fn run_body<T: Element>(
        &self,
        frame: &Frame<T>,
        body: usize,
        is_guarded: bool,
        trips: usize,
    ) -> Result<(), Halt> {
        let inner = Frame {
            memory: self.memory(frame, body),
            scratch: &frame.scratch[self.slots..],
            totals: &frame.totals[self.own_totals()..],
            runs: frame.runs.saturating_mul(trips),
            is_guarded,
            holds_choices: false,
            ..*frame
        };
        self.bodies[body].code.run(&inner)
    }

    /// Runs the only body on these arguments, and passes on its first result.
    #[cfg(feature = "linalg")]
    pub fn call<T: Element>(
        &self,
        frame: &Frame<T>,
        arguments: &[Cells<T>],
        result: &mut [f64],
    ) -> Result<(), Halt> {
        let memory = self.memory(frame, 0);
        let body = &self.bodies[0];
        load_constants(memory, body.code.program());
        for (span, argument) in body.code.program().arguments.iter().zip(arguments) {
            copy(&memory[span.clone()], argument);
        }
        self.run_body(frame, 0, frame.is_guarded, 1)?;
        for (entry, &slot) in result.iter_mut().zip(&body.results[0]) {
            *entry = T::widened(memory[slot as usize].get());
        }
        Ok(())
    }
}

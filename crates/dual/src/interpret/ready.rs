//! The bodies of a loop, each planned and given a part of the scratch memory.

use super::lower::Lazy;
use super::machine::run_body;
use super::rows::Columns;
use super::{Executable, Frame, Halt};
use crate::ir::loops::{Loop, Offsets, Role};
use crate::ir::{FEWEST_LANES, Kind, LINE, Program, Slot, View, terms};
use crate::kernel::{Cells, Element};
use crate::native::Kernel;
use crate::optimize::if_convert::can_if_convert;

/// A body stays scalar, so that its loop can be one kernel, unless each map of its plan would take
/// the place of this many instructions.
const INSTRUCTIONS_A_MAP: usize = 64;

/// The bodies of a loop, planned.
#[derive(Debug)]
pub(super) struct CompiledLoop {
    pub bodies: Vec<CompiledBody>,
    pub shortcut: Shortcut,
    /// The scratch that holds the slots of all of them.
    pub slots: usize,
    /// What the loop needs of a machine, its bodies' needs included.
    pub scratch: usize,
    pub totals: usize,
    /// By output, where its totals start if it is shared, and then where all end. They come first.
    pub first_totals: Vec<usize>,
}

/// How to run many trips at once. Those that are in doubt still run one by one.
#[derive(Debug)]
pub(super) enum Shortcut {
    None,
    Columns(Box<Columns>),
    Kernel(Lazy<Kernel>),
}

/// All that making a loop ready depends on, besides its bodies.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct LoopSignature {
    is_long: bool,
    is_reversed: bool,
    chooses: bool,
    roles: Vec<std::mem::Discriminant<Role>>,
}

impl LoopSignature {
    pub fn of(it: &Loop) -> Self {
        let roles = it.inputs.iter().chain(&it.outputs);
        Self {
            is_long: it.trips >= FEWEST_LANES,
            is_reversed: it.is_reversed,
            chooses: it.chooses,
            roles: roles.map(std::mem::discriminant).collect(),
        }
    }
}

#[derive(Debug)]
pub(super) struct CompiledBody {
    pub executable: Executable,
    start: usize,
    pub results: Vec<Vec<Slot>>,
    pub offsets: Offsets,
}

fn count_maps(executable: &Executable) -> usize {
    let steps = executable.program.steps.iter();
    steps
        .filter(|it| !matches!(it.kind, Kind::Scalars(_)))
        .count()
}

/// The ways to run each body, and all the trips.
fn plan(it: &Loop) -> (Vec<Executable>, Shortcut) {
    let programs = &it.bodies.programs;
    let mut plans: Vec<Executable> = programs.iter().map(Executable::planned).collect();
    if !LoopSignature::of(it).is_long || !can_if_convert(it) {
        return (plans, Shortcut::None);
    }
    if it.states().next().is_none() {
        return (plans, Shortcut::Columns(Box::new(Columns::new(it))));
    }
    let needs_maps = |(program, plan): (&Program, &Executable)| {
        let [before, after] = [program, &plan.program].map(|it| terms::count(it).0);
        count_maps(plan) > 0 && before.saturating_sub(after) > INSTRUCTIONS_A_MAP * count_maps(plan)
    };
    if programs.iter().zip(&plans).any(needs_maps) {
        return (plans, Shortcut::None);
    }
    // A map rounds in its own way, and the kernel must give the bits of a single trip.
    for (program, plan) in programs.iter().zip(&mut plans) {
        if count_maps(plan) > 0 {
            *plan = Executable::new(program.clone());
        }
    }
    (plans, Shortcut::Kernel(Lazy::default()))
}

impl CompiledLoop {
    pub fn new(it: &Loop) -> Self {
        let ((plans, shortcut), mut slots) = (plan(it), 0);
        let place = |(executable, offsets): (Executable, Offsets)| {
            let start = slots;
            slots += executable.program.slots.next_multiple_of(LINE);
            let list = |view: &View| view.slots().map(|slot| slot as Slot).collect();
            CompiledBody {
                results: executable.program.results.iter().map(list).collect(),
                executable,
                start,
                offsets,
            }
        };
        let bodies: Vec<CompiledBody> = plans.into_iter().zip(it.offsets()).map(place).collect();
        let (mut scratch, mut totals) = match &shortcut {
            Shortcut::Columns(columns) => (columns.scratch(), columns.totals()),
            _ => (0, 0),
        };
        for CompiledBody { executable, .. } in &bodies {
            (scratch, totals) = (
                scratch.max(executable.scratch),
                totals.max(executable.totals),
            );
        }
        let mut first_totals = vec![0];
        for (len, role) in it.output_lengths().into_iter().zip(&it.outputs) {
            let own = if matches!(role, Role::Shared) { len } else { 0 };
            first_totals.push(first_totals[first_totals.len() - 1] + own);
        }
        Self {
            scratch: slots + scratch,
            totals: first_totals[it.outputs.len()] + totals,
            first_totals,
            shortcut,
            slots,
            bodies,
        }
    }

    #[inline(always)]
    pub fn own_totals(&self) -> usize {
        self.first_totals[self.first_totals.len() - 1]
    }

    #[inline(always)]
    pub fn memory<'a, T>(&self, frame: &Frame<'a, T>, body: usize) -> Cells<'a, T> {
        let body = &self.bodies[body];
        &frame.scratch[body.start..][..body.executable.program.slots]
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
        run_body(&inner, &self.bodies[body].executable)
    }

    /// Runs the only body on these arguments, and passes on its first result.
    #[cfg(feature = "linalg")]
    pub fn call<T: Element>(
        &self,
        frame: &Frame<T>,
        arguments: &[Cells<T>],
        result: &mut [f64],
    ) -> Result<(), Halt> {
        let (memory, body) = (self.memory(frame, 0), &self.bodies[0]);
        super::machine::load_constants(memory, &body.executable.program);
        for (span, argument) in body.executable.program.arguments.iter().zip(arguments) {
            crate::kernel::loops::copy(&memory[span.clone()], argument);
        }
        self.run_body(frame, 0, frame.is_guarded, 1)?;
        for (entry, &slot) in result.iter_mut().zip(&body.results[0]) {
            *entry = T::widened(memory[slot as usize].get());
        }
        Ok(())
    }
}

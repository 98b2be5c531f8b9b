//! One path of a closure, and the choice of how to run it.

use std::sync::Arc;

use super::Planning;
use super::compiled::Compiled;
use crate::derive::sparsity::Colouring;
use crate::interpret::{Executable, WARM_RUNS};
use crate::ir::fingerprint::{Digest, Fingerprint};
use crate::ir::{Program, Recording, terms};
use crate::native;
use crate::optimize::hoist::hoist;
use crate::optimize::reroll::{Coverage, ElidedLoops, FoundLoops, bytes_to_reroll};
use crate::optimize::slp::vectorize;
use crate::optimize::{pack_strides, peel, products};
use crate::trace::recorder::Trace;

/// What planning costs, in passes over one operation: for each that is grouped, for each that is
/// rolled, for each in the body of a loop, and for any plan.
const COST_TO_VECTORIZE: usize = 64;
const COST_TO_REROLL: usize = 12;
const COST_OF_A_BODY: usize = 1000;
const COST_OF_A_PLAN: usize = 40_000;
/// What recording an operation costs, in the same unit.
const COST_TO_RECORD: u32 = 4;
/// Below this many operations a plan has nothing to gain.
const LEAST_WORTH_PLANNING: usize = 32;
/// Streaming this many terms of arrays costs less than compiling their derivatives.
const FEW_TERMS: usize = 128;

/// Where a tape's derivatives come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tier {
    /// The recording, term by term. It takes the least memory, and no time to prepare.
    Streamed,
    /// Programs derived from the recording, where its arrays outweigh its scalars.
    Recorded,
    /// Programs derived from the recording once its loops are maps.
    Planned,
}

pub(super) struct Tape {
    pub trace: Trace,
    /// The loops that the trace leaves out, until they are planned.
    elided: ElidedLoops,
    /// How many operations it has, if the trace left some out. Such a tape is only a plan.
    pub rolled_operations: Option<usize>,
    /// What the plan of such a tape came from, for masks to read.
    pub rerolled: Option<Program>,
    pub tier: Tier,
    /// Made on first use.
    pub compiled: Option<Box<Compiled>>,
    /// That of its sparse Jacobian or Hessian, once one has been asked for.
    pub colouring: Option<Arc<Colouring>>,
    pub passes: u32,
    /// The passes after which a plan will be weighed, or `None` if it has had its chance.
    patience: Option<u32>,
    pub is_short_of_memory: bool,
    /// How many derivatives in a row its programs have got wrong for want of masks.
    pub masked_in_a_row: u32,
    /// The way that its branches went.
    pub path: Digest,
    fingerprint: Option<Fingerprint>,
    /// Whether the closure must be checked against it before it next answers a call.
    pub is_in_doubt: bool,
    pub has_served_unchecked: bool,
}

fn is_mostly_scalar(scalars: usize, array_terms: usize) -> bool {
    array_terms <= 2 * scalars + FEW_TERMS
}

/// The fingerprint of a run, given that of the basic blocks which it has discarded.
pub(super) fn fingerprint_of(
    discarded: Fingerprint,
    trace: &Trace,
    elided: &ElidedLoops,
) -> Fingerprint {
    let mut fingerprint = discarded.with(&trace.executable.program);
    elided.add_to(&mut fingerprint.rest);
    fingerprint
}

/// Whether a pure closure writes just this recording at every point where its guards pass. The paths
/// of an explicit loop are only those that were met, in the order that they were.
pub(super) fn is_canonical(trace: &Trace) -> bool {
    !trace.has_inner_ties && !trace.executable.program.has_choices()
}

impl Tape {
    pub fn new(trace: Trace, elided: ElidedLoops, path: Digest) -> Self {
        let (scalars, array_terms) = terms::count(&trace.executable.program);
        let (tier, plannable) = if is_mostly_scalar(scalars, array_terms) {
            (Tier::Streamed, scalars + array_terms)
        } else {
            (Tier::Recorded, scalars)
        };
        Self {
            // A plan will take the place of such a recording.
            fingerprint: (elided.count() > 0)
                .then(|| fingerprint_of(Fingerprint::default(), &trace, &elided)),
            is_short_of_memory: false,
            masked_in_a_row: 0,
            is_in_doubt: false,
            has_served_unchecked: false,
            path,
            trace,
            rolled_operations: (elided.count() > 0).then(|| scalars + elided.operations()),
            elided,
            rerolled: None,
            tier,
            compiled: None,
            colouring: None,
            passes: 0,
            patience: Some(match plannable {
                ..LEAST_WORTH_PLANNING => u32::MAX,
                // At best, all of it rolls.
                _ => COST_TO_VECTORIZE.min(COST_TO_REROLL + COST_OF_A_PLAN / scalars.max(1)) as u32,
            }),
        }
    }

    /// A tape for a clone of the function, which shares all that has been compiled.
    pub fn shared(&self) -> Self {
        Self {
            trace: self.trace.clone(),
            elided: ElidedLoops::default(),
            rerolled: self.rerolled.clone(),
            compiled: self.compiled.clone(),
            colouring: self.colouring.clone(),
            ..*self
        }
    }

    pub fn fingerprint(&mut self) -> Fingerprint {
        *(self.fingerprint).get_or_insert_with(|| Fingerprint::of(&self.trace.executable.program))
    }

    pub fn may_be_planned(&self) -> bool {
        self.patience.is_some_and(|patience| patience < u32::MAX)
    }

    #[inline]
    pub fn is_rolled(&self) -> bool {
        self.rolled_operations.is_some()
    }

    /// Its trace, with every operation.
    #[inline]
    pub fn whole(&self) -> &Trace {
        assert!(
            !self.is_rolled(),
            "it is unrolled before its terms are read"
        );
        &self.trace
    }

    #[inline]
    pub fn recorded(&self) -> &Recording {
        &self.trace.executable.program
    }

    /// The program whose slots the values are in.
    #[inline]
    pub fn primal(&self) -> &Program {
        self.compiled
            .as_deref()
            .map_or(self.recorded(), Compiled::primal)
    }

    pub fn bytes(&self) -> usize {
        self.recorded().bytes()
            + self.elided.bytes()
            + self.rerolled.as_ref().map_or(0, Program::bytes)
            + self.compiled.as_deref().map_or(0, Compiled::bytes)
            + self.colouring.as_deref().map_or(0, Colouring::bytes)
    }

    #[inline]
    pub fn is_due(&self, planning: Planning) -> bool {
        self.patience.is_some_and(|patience| match planning {
            Planning::Automatic => self.passes >= patience && patience < u32::MAX,
            Planning::Eager => true,
            Planning::Never => false,
        })
    }

    /// How often the tape has run, for whoever compiles. One that was worth a plan counts as warm.
    #[inline]
    pub fn runs(&self) -> usize {
        let least = if self.tier == Tier::Planned {
            WARM_RUNS
        } else {
            0
        };
        least.max(self.passes as usize)
    }

    pub fn bytes_to_reroll(&self) -> usize {
        bytes_to_reroll(self.recorded(), &self.elided)
    }

    /// The recording with its products recognised and its loops rolled, as far as `room` allows. That is the memory
    /// beyond what rerolling takes, or `None` if even that is lacking. Unless `is_forced`, it is
    /// an error if the passes so far have cost less than planning would, and then says how many will
    /// have.
    pub fn reroll(&mut self, is_forced: bool, room: Option<usize>) -> Result<Option<Program>, u32> {
        let (recorded, mut elided) = (
            &self.trace.executable.program,
            std::mem::take(&mut self.elided),
        );
        let (left_out, has_kernels) = (elided.operations(), native::is_available());
        // A product does not put back what rounding loses.
        let may_have_products = elided.count() == 0
            && !self.trace.has_cancelling_sum
            && room >= Some(products::bytes_to_recognise(recorded));
        let (condensed, replaced) = may_have_products
            .then(|| products::recognise(recorded))
            .flatten()
            .unzip();
        let recorded = condensed.as_ref().unwrap_or(recorded);
        let survey = room.map(|_| FoundLoops::of(recorded, &mut elided, has_kernels));
        let passes = match survey.as_ref().map(FoundLoops::coverage) {
            Some(Coverage {
                rolled,
                bodies,
                left,
            }) if rolled > 0 || replaced.is_some() => {
                let rolled = rolled + replaced.unwrap_or(0);
                let cost =
                    COST_TO_VECTORIZE * left + COST_TO_REROLL * rolled + COST_OF_A_BODY * bodies;
                COST_TO_VECTORIZE.min((cost + COST_OF_A_PLAN) / (rolled + left + left_out)) as u32
            }
            _ => COST_TO_VECTORIZE as u32,
        };
        // A second survey would cost more than waiting a little saves, and a second recording more still.
        let spared = if left_out > 0 { COST_TO_RECORD } else { 0 };
        match is_forced || self.passes.saturating_add(COST_TO_REROLL as u32 + spared) >= passes {
            true => Ok(
                (survey.and_then(FoundLoops::reroll)).or(condensed.map(Recording::into_program))
            ),
            false => Err(passes),
        }
    }

    pub fn wait_for(&mut self, passes: u32) {
        self.patience = Some(passes);
    }

    pub fn plan(&mut self, rolled: Option<Program>) {
        self.compiled = None;
        if self.is_rolled() {
            let (inputs, data) = (self.recorded().inputs(), self.recorded().data());
            let empty = Program::new(inputs.len(), data.len());
            self.trace.executable = Executable::new(Recording::new(empty, "plan"));
        }
        let grouped = vectorize(rolled.as_ref().unwrap_or(self.recorded()));
        self.rerolled = rolled.filter(|_| self.is_rolled());
        (self.compiled, self.tier) = (
            Some(Box::new(Compiled::new(
                peel(pack_strides(hoist(grouped))),
                true,
            ))),
            Tier::Planned,
        );
    }

    pub fn forgo_planning(&mut self) {
        self.patience = None;
    }

    /// Whether it has a plan, and a recording that is quick to stream.
    #[cold]
    pub fn is_worth_streaming(&self) -> bool {
        let (scalars, array_terms) = terms::count(self.recorded());
        self.tier == Tier::Planned && !self.is_rolled() && is_mostly_scalar(scalars, array_terms)
    }

    /// Gives up its plan for much longer than it has run so far.
    pub fn postpone_plan(&mut self) {
        self.fall_back();
        self.masked_in_a_row = 0;
        self.wait_for(self.passes.saturating_mul(16).clamp(1 << 12, u32::MAX - 1));
    }

    /// Gives up on programs that would not fit in memory, or could not be made.
    pub fn fall_back(&mut self) {
        (self.compiled, self.tier) = (None, Tier::Streamed);
        self.forgo_planning();
    }
}

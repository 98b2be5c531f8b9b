//! One path of a closure, and the choice of how to run it.

use std::sync::Arc;

use super::Planning;
use super::compiled::Compiled;
use crate::derive::sparsity::Colouring;
use crate::interpret::{Executable, WARM_RUNS};
use crate::ir::{Program, Recording, terms};
use crate::native;
use crate::optimize::peel;
use crate::optimize::reroll::{Coverage, ElidedLoops, FoundLoops, bytes_to_reroll};
use crate::optimize::slp::vectorize;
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
    pub tier: Tier,
    /// Made on first use.
    pub compiled: Option<Box<Compiled>>,
    /// That of its sparse Jacobian or Hessian, once one has been asked for.
    pub colouring: Option<Arc<Colouring>>,
    pub passes: u32,
    /// The passes after which a plan will be weighed, or `None` if it has had its chance.
    patience: Option<u32>,
}

impl Tape {
    pub fn new(trace: Trace, elided: ElidedLoops) -> Self {
        let (scalars, array_terms) = terms::count(&trace.executable.program);
        let (tier, plannable) = match array_terms <= 2 * scalars + FEW_TERMS {
            true => (Tier::Streamed, scalars + array_terms),
            false => (Tier::Recorded, scalars),
        };
        Self {
            trace,
            rolled_operations: (elided.count() > 0).then(|| scalars + elided.operations()),
            elided,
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

    /// The recording with its loops rolled, if it has any and `can_reroll`. Unless `is_forced`, it is
    /// an error if the passes so far have cost less than planning would, and then says how many will
    /// have.
    pub fn reroll(&mut self, is_forced: bool, can_reroll: bool) -> Result<Option<Program>, u32> {
        let (recorded, mut elided) = (
            &self.trace.executable.program,
            std::mem::take(&mut self.elided),
        );
        let (left_out, has_kernels) = (elided.operations(), native::is_available());
        let survey = can_reroll.then(|| FoundLoops::of(recorded, &mut elided, has_kernels));
        let passes = match survey.as_ref().map(FoundLoops::coverage) {
            Some(Coverage {
                rolled: rolled @ 1..,
                bodies,
                left,
            }) => {
                let cost =
                    COST_TO_VECTORIZE * left + COST_TO_REROLL * rolled + COST_OF_A_BODY * bodies;
                COST_TO_VECTORIZE.min((cost + COST_OF_A_PLAN) / (rolled + left + left_out)) as u32
            }
            _ => COST_TO_VECTORIZE as u32,
        };
        // A second survey would cost more than waiting a little saves, and a second recording more still.
        let spared = if left_out > 0 { COST_TO_RECORD } else { 0 };
        match is_forced || self.passes.saturating_add(COST_TO_REROLL as u32 + spared) >= passes {
            true => Ok(survey.and_then(FoundLoops::reroll)),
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
        drop(rolled);
        (self.compiled, self.tier) = (
            Some(Box::new(Compiled::new(peel(grouped), true))),
            Tier::Planned,
        );
    }

    pub fn forgo_planning(&mut self) {
        self.patience = None;
    }

    /// Gives up on programs that would not fit in memory.
    pub fn fall_back(&mut self) {
        (self.compiled, self.tier) = (None, Tier::Streamed);
        self.forgo_planning();
    }
}

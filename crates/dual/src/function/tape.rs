//! One path of a closure, and the choice of how to run it.

use std::sync::Arc;

use super::Planning;
use super::compiled::Compiled;
use crate::derive::sparsity::Colouring;
use crate::interpret::WARM_RUNS;
use crate::ir::{Program, terms};
use crate::optimize::group::{bytes_to_group, group};
use crate::trace::recording::Trace;

/// Planning a tape costs about as much as this many passes over it.
const PASSES_BEFORE_PLANNING: u32 = 64;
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
    pub tier: Tier,
    /// Made on first use.
    pub compiled: Option<Box<Compiled>>,
    /// That of its sparse Jacobian or Hessian, once one has been asked for.
    pub colouring: Option<Arc<Colouring>>,
    pub passes: u32,
    /// How many operations a plan could speed up, or `None` if it has had its chance.
    plannable: Option<usize>,
}

impl Tape {
    pub fn new(trace: Trace) -> Self {
        let (scalars, array_terms) = terms::count(&trace.executable.program);
        let (tier, plannable) = match array_terms <= 2 * scalars + FEW_TERMS {
            true => (Tier::Streamed, scalars + array_terms),
            false => (Tier::Recorded, scalars),
        };
        Self {
            trace,
            tier,
            compiled: None,
            colouring: None,
            passes: 0,
            plannable: Some(plannable),
        }
    }

    #[inline]
    pub fn recorded(&self) -> &Program {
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
            + self.compiled.as_deref().map_or(0, Compiled::bytes)
            + self.colouring.as_deref().map_or(0, Colouring::bytes)
    }

    #[inline]
    pub fn is_due(&self, planning: Planning) -> bool {
        self.plannable.is_some_and(|size| match planning {
            Planning::Automatic => {
                self.passes >= PASSES_BEFORE_PLANNING && size >= LEAST_WORTH_PLANNING
            }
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

    pub fn bytes_to_plan(&self) -> usize {
        bytes_to_group(self.recorded())
    }

    pub fn plan(&mut self) {
        self.compiled = None;
        self.compiled = Some(Box::new(Compiled::new(group(self.recorded()))));
        self.tier = Tier::Planned;
        self.forgo_planning();
    }

    pub fn forgo_planning(&mut self) {
        self.plannable = None;
    }

    /// Gives up on programs that would not fit in memory.
    pub fn fall_back(&mut self) {
        (self.compiled, self.tier) = (None, Tier::Streamed);
        self.forgo_planning();
    }
}

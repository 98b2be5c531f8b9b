//! The programs derived from one path, each made when a call first needs it.

use std::ops::Range;

use super::cache::{Cache, Item, Start};
use crate::derive::{self, CurvatureMatrix, Request};
use crate::interpret::Executable;
use crate::ir::body::Body;
use crate::ir::{Kind, MOVABLE, Pattern, Program, Slot, Step, View, Write, terms};
use crate::list::CollectVec;
use crate::math::Error;
use crate::op::Op;
use crate::optimize::{clear_sums, fuse, fuse_across, share_buffers, slice, sum_in_loops};

/// What a run is to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Values,
    Slopes,
    Jvp,
    Vjp,
    Hessian,
    GaussNewton,
    /// A gradient that no product will follow. Each long loop is joined with its reverse, and
    /// nothing is stored between them.
    LoneGradient,
}

impl Goal {
    /// The goal whose program this one runs.
    #[inline]
    pub fn unfused(self) -> Self {
        if self == Self::LoneGradient {
            Self::Vjp
        } else {
            self
        }
    }

    pub fn of<T>(request: Request<T>) -> Self {
        match request {
            Request::Jvp(_) => Self::Jvp,
            Request::Vjp(_) => Self::Vjp,
            Request::Curvature(CurvatureMatrix::Hessian, _) => Self::Hessian,
            Request::Curvature(CurvatureMatrix::GaussNewton, _) => Self::GaussNewton,
        }
    }
}

/// A transform may take this many times the memory of all the programs so far.
const GROWTH: usize = 4;

/// Each program keeps the slots of the one that it came from, so what is known at a point is always
/// the slots below some bound.
#[derive(Clone)]
pub(super) struct Compiled {
    /// By goal.
    programs: [Option<Program>; 6],
    /// By goal, the slots of its answer.
    answers: [Range<usize>; 6],
    /// Whether the adjoints stay in memory, for second-order products to read.
    keeps_adjoints: bool,
    /// False once there has been no loop to join with its reverse, or if the arithmetic must never change.
    can_fuse: bool,
    /// By goal, and by start.
    executables: [[Option<Box<Executable>>; 4]; 7],
}

impl Compiled {
    /// If `may_reorder`, sums may round in other ways than the program's own.
    pub fn new(mut program: Program, may_reorder: bool) -> Self {
        if may_reorder {
            program = sum_in_loops(program);
        }
        let outputs = program.outputs().clone();
        if outputs.pattern != Pattern::Dense {
            let gathered = View::dense(program.allocate(outputs.lanes));
            let (from, to) = (outputs.read(true), gathered.clone().written(Write::Set));
            program.steps.push(Step::new(
                Kind::Map(Body::of(Op::Copy)),
                vec![from],
                vec![to],
            ));
            program.results = vec![gathered];
        }
        let outputs = program.outputs().span();
        let mut programs = [const { None }; 6];
        programs[Goal::Values as usize] = Some(slice(&fuse(program), 0, &[outputs]));
        Self {
            programs,
            answers: Default::default(),
            keeps_adjoints: false,
            can_fuse: may_reorder,
            executables: Default::default(),
        }
    }

    #[inline]
    pub fn primal(&self) -> &Program {
        self.made(Goal::Values)
    }

    #[inline]
    fn made(&self, goal: Goal) -> &Program {
        self.programs[goal as usize]
            .as_ref()
            .expect("it was made for an earlier run")
    }

    /// Where a run toward this goal has left its derivative.
    #[inline]
    pub fn answer(&self, goal: Goal) -> Range<usize> {
        self.answers[goal.unfused() as usize].clone()
    }

    pub fn bytes(&self) -> usize {
        let executables = self
            .executables
            .iter()
            .flatten()
            .flatten()
            .map(|executable| &executable.program);
        self.programs
            .iter()
            .flatten()
            .chain(executables)
            .map(Program::bytes)
            .sum()
    }

    /// The goal whose executable serves this one from `start`.
    #[inline]
    fn served_by(&self, goal: Goal, start: Start) -> Goal {
        if self.can_fuse && start == Start::Point {
            goal
        } else {
            goal.unfused()
        }
    }

    /// Notes what a run has left in memory.
    #[inline]
    pub fn commit(&self, goal: Goal, start: Start, has_own_seed: bool, cache: &mut Cache) {
        match self.served_by(goal, start) {
            Goal::Values => cache.commit(Item::Values),
            Goal::LoneGradient => cache.commit(Item::Gradient),
            Goal::Vjp | Goal::Hessian if !has_own_seed => {
                cache.commit(Item::Slopes);
                cache.commit(Item::Gradient);
                if self.keeps_adjoints {
                    cache.commit(Item::Adjoints);
                }
            }
            _ => cache.commit(Item::Slopes),
        }
    }

    #[inline]
    pub fn executable(&self, goal: Goal, start: Start) -> Option<&Executable> {
        self.executables[self.served_by(goal, start) as usize][start as usize].as_deref()
    }

    /// Makes the executable for a goal, or returns false if that might take more than `room`.
    pub fn prepare(&mut self, goal: Goal, start: Start, room: usize) -> Result<bool, Error> {
        if matches!(goal, Goal::Hessian | Goal::GaussNewton) && !self.keeps_adjoints {
            self.keeps_adjoints = true;
            let has_shared_slots = |back: &Program| back.movable_end > MOVABLE;
            self.programs[Goal::Vjp as usize].take_if(|back| has_shared_slots(back));
            self.executables[Goal::Vjp as usize] = Default::default();
        }
        let ceiling = self.bytes().saturating_add(room);
        if !self.derive(goal.unfused(), ceiling)? {
            return Ok(false);
        }
        let mut program = self.remainder(goal.unfused(), start);
        let is_fused = self.served_by(goal, start) == Goal::LoneGradient;
        if is_fused {
            let answers: Vec<_> = program.results.iter().map(View::span).collect_vec();
            match fuse_across(&program) {
                Some(fused) => program = slice(&fused, 0, &answers),
                None => self.can_fuse = false,
            }
        }
        let goal = self.served_by(goal, start);
        let executable = Executable::new(share_buffers(program));
        if executable.program.slots > Slot::MAX as usize {
            return Err(Error::TapeFull);
        }
        self.executables[goal as usize][start as usize] = Some(Box::new(executable));
        self.discard_spares(goal, start);
        Ok(true)
    }

    /// What is left of the program for a goal after `start`, and what later runs will build on.
    fn remainder(&self, goal: Goal, start: Start) -> Program {
        let (program, slots_of) = (self.made(goal), |goal| self.made(goal).slots);
        let known = match start {
            Start::Values => slots_of(Goal::Values),
            Start::Slopes => slots_of(Goal::Slopes),
            Start::Adjoints => slots_of(Goal::Vjp),
            Start::Point => 0,
        };
        let settled = slots_of(if goal == Goal::Values {
            goal
        } else {
            Goal::Slopes
        });
        let keeps_gradient = self.keeps_adjoints && matches!(goal, Goal::Vjp | Goal::Hessian);
        let lasting = if keeps_gradient {
            slots_of(Goal::Vjp)
        } else {
            settled
        };
        // After H v the gradient is free, so it too is a result that the caller may read.
        let (answer, others) = program.results.split_last().expect("a program has results");
        let kept = others.iter().filter(|result| result.start < lasting);
        let results: Vec<_> = kept.chain([answer]).map(View::span).collect_vec();
        let wanted: Vec<_> = results
            .iter()
            .cloned()
            .chain(std::iter::once(0..lasting))
            .collect_vec();
        clear_sums(slice(program, known, &wanted), settled.max(known), &results)
    }

    /// Frees what is quick to make again, and unlikely to be needed.
    fn discard_spares(&mut self, goal: Goal, start: Start) {
        if start != Start::Values {
            // These mostly run once, just after the recording.
            for by_start in self.executables.iter_mut() {
                by_start[Start::Values as usize] = None;
            }
        }
        // Nothing derives from these. One that has many instructions stays, so that its slices share them.
        if matches!(goal, Goal::Jvp | Goal::Hessian | Goal::GaussNewton) {
            self.programs[goal as usize]
                .take_if(|program| terms::count(program).0 < 16 * program.steps.len());
        }
    }

    /// Makes the whole program for a goal, and those that it comes from, within `ceiling` bytes.
    fn derive(&mut self, goal: Goal, ceiling: usize) -> Result<bool, Error> {
        let source = match goal {
            _ if self.programs[goal as usize].is_some() => return Ok(true),
            Goal::Values | Goal::Slopes => Goal::Values,
            Goal::Jvp | Goal::Vjp | Goal::LoneGradient => Goal::Slopes,
            Goal::Hessian | Goal::GaussNewton => Goal::Vjp,
        };
        if !self.derive(source, ceiling)? || self.bytes().saturating_mul(1 + GROWTH) > ceiling {
            return Ok(false);
        }
        let source = self.made(source);
        let program = match goal {
            Goal::Values | Goal::Slopes => derive::save_partials(source)?,
            Goal::Vjp | Goal::LoneGradient => derive::transpose(source, self.keeps_adjoints)?,
            Goal::Jvp | Goal::Hessian => derive::linearize(source, |_| 0)?,
            Goal::GaussNewton => {
                let primal = self.made(Goal::Slopes).slots;
                let carries_adjoints = |step: &Step| {
                    step.outputs
                        .iter()
                        .any(|output| output.view.start >= primal)
                };
                derive::linearize(source, |step| {
                    if step.in_model && carries_adjoints(step) {
                        primal
                    } else {
                        0
                    }
                })?
            }
        };
        self.answers[goal as usize] = program.results[program.results.len() - 1].span();
        self.programs[goal as usize] = Some(program);
        Ok(true)
    }
}

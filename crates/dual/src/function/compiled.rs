//! The programs derived from one path, each made when a call first needs it.

use std::ops::Range;

use crate::derive::{self, CurvatureMatrix, Request};
use crate::interpret::Executable;
use crate::ir::body::Body;
use crate::ir::{Kind, MOVABLE, Pattern, Program, Slot, Step, View, Write, terms};
use crate::list::CollectVec;
use crate::math::Error;
use crate::op::Op;
use crate::optimize::{clear_sums, fuse, fuse_across, share_buffers, slice, sum_in_loops};

/// What the memory holds for the current tape and point. Each stage includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Nothing,
    Constants,
    Data,
    Inputs,
    /// The outputs, and by exception the gradient too, from a run that stored nothing else.
    Answers,
    Values,
    Slopes,
    Gradient,
}

impl Progress {
    /// Among the stages that a run can start from.
    #[inline]
    fn index(self) -> usize {
        (self as usize).saturating_sub(Self::Answers as usize)
    }

    #[inline]
    pub fn has_gradient(self) -> bool {
        matches!(self, Self::Answers | Self::Gradient)
    }

    /// What is left once the slots of all derivatives have gone.
    pub fn without_derivatives(self) -> Self {
        match self {
            Self::Answers => Self::Inputs,
            _ => self.min(Self::Values),
        }
    }
}

/// What a run is to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Values,
    Slopes,
    Jvp,
    Vjp,
    Hessian,
    GaussNewton,
}

impl Goal {
    pub fn of<T>(request: Request<T>) -> Self {
        match request {
            Request::Jvp(_) => Self::Jvp,
            Request::Vjp(_) => Self::Vjp,
            Request::Curvature(CurvatureMatrix::Hessian, _) => Self::Hessian,
            Request::Curvature(CurvatureMatrix::GaussNewton, _) => Self::GaussNewton,
        }
    }
}

/// A second way to the gradient at a new point, which joins each long loop with its reverse and stores
/// nothing between them. It serves while no other derivative builds on the gradient's work.
struct Fusion {
    /// False once it has found nothing to join, or if the arithmetic must never change.
    is_possible: bool,
    is_on: bool,
    /// Gradients in a row, with no other derivative between them.
    lone_gradients: u8,
    /// The way that is not in use.
    other: Option<Box<Executable>>,
}

/// A map is fused with its derivative after this many gradients in a row.
const LONE_GRADIENTS: u8 = 4;

/// A transform may take this many times the memory of all the programs so far.
const GROWTH: usize = 4;

/// Each program keeps the slots of the one that it came from, so what is known at a point is always
/// the slots below some bound.
pub(super) struct Compiled {
    /// By goal.
    programs: [Option<Program>; 6],
    /// By goal, the slots of its answer.
    answers: [Range<usize>; 6],
    /// Whether the adjoints stay in memory, for second-order products to read.
    keeps_adjoints: bool,
    fusion: Fusion,
    /// By goal, and by the progress that it starts from: inputs, values, slopes or gradient.
    executables: [[Option<Box<Executable>>; 4]; 6],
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
            fusion: Fusion {
                is_possible: may_reorder,
                is_on: may_reorder,
                lone_gradients: LONE_GRADIENTS,
                other: None,
            },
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
        self.answers[goal as usize].clone()
    }

    pub fn bytes(&self) -> usize {
        let executables = self
            .executables
            .iter()
            .flatten()
            .chain([&self.fusion.other])
            .flatten()
            .map(|executable| &executable.program);
        self.programs
            .iter()
            .flatten()
            .chain(executables)
            .map(Program::bytes)
            .sum()
    }

    /// How much of `progress` a run toward this goal can build on, and so leaves as it is.
    #[inline]
    pub fn start(&self, goal: Goal, progress: Progress) -> Progress {
        let is_lasting = match goal {
            Goal::Hessian | Goal::GaussNewton => self.keeps_adjoints,
            _ => goal != Goal::Jvp,
        };
        if is_lasting {
            progress
        } else {
            progress.min(Progress::Slopes)
        }
    }

    /// Whether a run leaves only the [answers](Progress::Answers).
    #[inline]
    pub fn is_fused(&self, goal: Goal, start: Progress) -> bool {
        self.fusion.is_on && (goal, start) == (Goal::Vjp, Progress::Inputs)
    }

    /// Hears that a derivative is about to be taken, and whether it is the gradient.
    #[inline]
    pub fn note_derivative(&mut self, is_gradient: bool) {
        let fusion = &mut self.fusion;
        if fusion.is_possible {
            fusion.lone_gradients = if is_gradient {
                fusion.lone_gradients.saturating_add(1)
            } else {
                0
            };
            if fusion.is_on != (fusion.lone_gradients >= LONE_GRADIENTS) {
                fusion.is_on ^= true;
                let own = &mut self.executables[Goal::Vjp as usize][Progress::Inputs.index()];
                std::mem::swap(own, &mut fusion.other);
            }
        }
    }

    #[inline]
    pub fn executable(&self, goal: Goal, start: Progress) -> Option<&Executable> {
        self.executables[goal as usize][start.index()].as_deref()
    }

    /// Makes the executable for a goal, or returns false if that might take more than `room`.
    pub fn prepare(&mut self, goal: Goal, start: Progress, room: usize) -> Result<bool, Error> {
        if matches!(goal, Goal::Hessian | Goal::GaussNewton) && !self.keeps_adjoints {
            self.keeps_adjoints = true;
            self.fusion.other = None;
            let has_shared_slots = |back: &Program| back.movable_end > MOVABLE;
            self.programs[Goal::Vjp as usize].take_if(|back| has_shared_slots(back));
            self.executables[Goal::Vjp as usize] = Default::default();
        }
        let ceiling = self.bytes().saturating_add(room);
        if !self.derive(goal, ceiling)? {
            return Ok(false);
        }
        let mut program = self.remainder(goal, start);
        if self.is_fused(goal, start) {
            let answers: Vec<_> = program.results.iter().map(View::span).collect_vec();
            match fuse_across(&program) {
                Some(fused) => program = slice(&fused, 0, &answers),
                None => (self.fusion.is_possible, self.fusion.is_on) = (false, false),
            }
        }
        if !self.fusion.is_possible {
            self.fusion.other = None;
        }
        let executable = Executable::new(share_buffers(program));
        if executable.program.slots > Slot::MAX as usize {
            return Err(Error::TapeFull);
        }
        self.executables[goal as usize][start.index()] = Some(Box::new(executable));
        self.discard_spares(goal, start);
        Ok(true)
    }

    /// What is left of the program for a goal after `start`, and what later runs will build on.
    fn remainder(&self, goal: Goal, start: Progress) -> Program {
        let (program, slots_of) = (self.made(goal), |goal| self.made(goal).slots);
        let known = match start {
            Progress::Values => slots_of(Goal::Values),
            Progress::Slopes => slots_of(Goal::Slopes),
            Progress::Gradient => slots_of(Goal::Vjp),
            _ => 0,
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
    fn discard_spares(&mut self, goal: Goal, start: Progress) {
        if start != Progress::Values {
            // These mostly run once, just after the recording.
            for by_start in self.executables.iter_mut() {
                by_start[Progress::Values.index()] = None;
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
            Goal::Jvp | Goal::Vjp => Goal::Slopes,
            Goal::Hessian | Goal::GaussNewton => Goal::Vjp,
        };
        if !self.derive(source, ceiling)? || self.bytes().saturating_mul(1 + GROWTH) > ceiling {
            return Ok(false);
        }
        let source = self.made(source);
        let program = match goal {
            Goal::Values | Goal::Slopes => derive::save_partials(source)?,
            Goal::Vjp => derive::transpose(source, self.keeps_adjoints)?,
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

//! A program that is ready to run, and the loop over its steps.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::block_kernels::BlockKernels;
use super::frame::{Frame, Halt, Needs};
use super::loops::while_loop::{self, CompiledWhile};
use super::loops::{self, CompiledLoop, LoopBody, LoopSignature};
use super::map::{CompiledMap, MapSignature, stride, totals};
use super::products::{ProductShape, SmallProduct};
use super::{scalars, whole};
use crate::ir::loops::{Bodies, Loop};
use crate::ir::recipe::Memo;
use crate::ir::{Kind, Program, Recording, Step, View};
use crate::kernel::Element;
use crate::list::{CollectVec, MapEach};
use crate::optimize::slp::vectorize;
use crate::optimize::{fuse, optional, slice};

/// This many of a program's map bodies, and of its small products, get kernels as soon as the
/// program is warm. Other bodies wait until their kernels pay.
const FAVOURED_BODIES: usize = 48;

/// A program with no movable slots, and how to run each of its steps. `P` is [`Program`], or
/// [`Recording`] for one that can also be read term by term.
#[derive(Clone, Debug)]
pub struct Executable<P = Program> {
    pub(crate) program: P,
    actions: Actions,
}

/// An executable of either kind, as a machine takes it.
#[derive(Clone, Copy, Debug)]
pub struct Runnable<'a> {
    pub(crate) program: &'a Program,
    actions: &'a Actions,
}

#[derive(Clone, Debug)]
struct Actions {
    /// The action of each step.
    list: Vec<Action>,
    block_kernels: Arc<BlockKernels>,
    needs: Needs,
}

/// How to run one step.
#[derive(Clone, Debug)]
enum Action {
    /// The step needs no preparation.
    Direct,
    Map(Arc<CompiledMap>),
    Product(Arc<SmallProduct>),
    Loop(SharedLoop),
    While(Box<CompiledWhile<Executable>>),
    /// The residuals and the Jacobian of a root.
    #[cfg(feature = "linalg")]
    Root([SharedLoop; 2]),
    /// The first and the second of two basic blocks whose instructions are interleaved.
    WithNext,
    WithPrevious,
}

type SharedLoop = Arc<CompiledLoop<Executable>>;

/// What has been compiled so far, for the steps of one executable to share.
#[derive(Default)]
pub(crate) struct SharedCode {
    maps: Memo<MapSignature, Arc<CompiledMap>>,
    bodies: usize,
    products: FxHashMap<ProductShape, Arc<SmallProduct>>,
    /// The compiled loops, keyed by the address of their bodies. Each entry holds its bodies, so
    /// that no others get that address.
    loops: FxHashMap<(usize, LoopSignature), (Arc<Bodies>, SharedLoop)>,
}

impl<P: AsRef<Program>> Executable<P> {
    pub(crate) fn new(program: P) -> Self {
        let actions = Actions::of(program.as_ref());
        Self { program, actions }
    }
}

impl Executable {
    /// A recording made as quick as it can be, with its arguments where they were.
    pub(crate) fn planned(recording: &Recording) -> Self {
        let planned = optional(|| {
            let program = fuse(vectorize(recording));
            let results: Vec<_> = program.results.iter().map(View::span).collect_vec();
            Self::new(slice(&program, 0, &results))
        });
        planned.unwrap_or_else(|| Self::new(recording.to_program()))
    }
}

impl Executable<Recording> {
    pub(crate) fn push(&mut self, step: Step, shared: &mut SharedCode) {
        self.actions.push(&step, shared);
        self.program.push(step);
    }

    pub(crate) fn truncate(&mut self, steps: usize) {
        self.actions.list.truncate(steps);
        self.program.truncate(steps);
    }
}

impl LoopBody for Executable {
    fn planned(recording: &Recording) -> Self {
        Self::planned(recording)
    }

    fn unplanned(program: Program) -> Self {
        Self::new(program)
    }

    #[inline(always)]
    fn program(&self) -> &Program {
        &self.program
    }

    fn needs(&self) -> Needs {
        self.actions.needs
    }

    #[inline(never)]
    fn run<T: Element>(&self, frame: &Frame<T>) -> Result<(), Halt> {
        Runnable::from(self).run_from(0, frame)
    }
}

impl<'a, P: AsRef<Program>> From<&'a Executable<P>> for Runnable<'a> {
    #[inline(always)]
    fn from(executable: &'a Executable<P>) -> Self {
        Self {
            program: executable.program.as_ref(),
            actions: &executable.actions,
        }
    }
}

impl Runnable<'_> {
    #[inline(always)]
    pub(super) fn needs(self) -> Needs {
        self.actions.needs
    }

    /// Runs the steps from number `first` on.
    #[inline(always)]
    pub(super) fn run_from<T: Element>(self, first: usize, frame: &Frame<T>) -> Result<(), Halt> {
        let steps = &self.program.steps;
        let kernels = self
            .actions
            .block_kernels
            .get::<T>(self.program, frame.runs);
        let mut next = first;
        while let (Some(step), Some(action)) = (steps.get(next), self.actions.list.get(next)) {
            let index = next;
            if let Some(Some(kernel)) = kernels.get(index) {
                kernel.run(frame)?;
                next += kernel.steps;
                continue;
            }
            next += 1;
            match (action, &step.kind) {
                (Action::Map(map), _) => map.run(frame, step, step.lanes())?,
                (_, Kind::Scalars(block)) if !kernels.is_empty() => scalars::run(frame, block)?,
                (Action::Direct, Kind::Scalars(block)) => scalars::run(frame, block)?,
                (Action::Product(product), _) if product.run(frame, step) => {}
                (Action::Direct | Action::Product(_), _) => whole::run(frame, step)?,
                (Action::WithPrevious, Kind::Scalars(block)) => {
                    if let Kind::Scalars(previous) = &steps[index - 1].kind {
                        scalars::run_together(frame, [previous, block])?;
                    }
                }
                (Action::Loop(compiled), Kind::Loop(it)) => {
                    frame.within(step, || loops::run(frame, step, it, compiled))?
                }
                (Action::While(compiled), Kind::While(it)) => {
                    frame.within(step, || while_loop::run(frame, step, it, compiled))?
                }
                #[cfg(feature = "linalg")]
                (Action::Root([residuals, jacobian]), Kind::Root(root)) => frame
                    .within(step, || {
                        super::root::run(frame, step, &root.system, [residuals, jacobian])
                    })?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Actions {
    fn of(program: &Program) -> Self {
        let mut shared = SharedCode::default();
        let mut actions = Self {
            list: Vec::with_capacity(program.steps.len()),
            block_kernels: Arc::new(BlockKernels::new(program)),
            needs: Needs::default(),
        };
        for step in &program.steps {
            actions.push(step, &mut shared);
        }
        for (index, pair) in program.steps.windows(2).enumerate() {
            if matches!(actions.list[index], Action::Direct) && can_run_together(&pair[0], &pair[1])
            {
                actions.list[index] = Action::WithNext;
                actions.list[index + 1] = Action::WithPrevious;
            }
        }
        actions
    }

    fn push(&mut self, step: &Step, shared: &mut SharedCode) {
        let action = match &step.kind {
            Kind::Map(body) => {
                let map = shared
                    .maps
                    .get(body, MapSignature::of(step), |body, signature| {
                        shared.bodies += 1;
                        let is_favoured = shared.bodies <= FAVOURED_BODIES;
                        Arc::new(CompiledMap::new(body, signature, is_favoured))
                    });
                map.serve(step);
                self.needs = self.needs.max(Needs {
                    scratch: map.tiles() * stride(step.lanes()),
                    totals: totals(step),
                });
                Action::Map(map.clone())
            }
            Kind::Matmul(grids) => match ProductShape::of(step, **grids) {
                Some(shape) if shared.products.len() < FAVOURED_BODIES => {
                    let make = || Arc::new(SmallProduct::new(shape));
                    Action::Product(shared.products.entry(shape).or_insert_with(make).clone())
                }
                _ => Action::Direct,
            },
            Kind::Loop(it) => Action::Loop(self.compile_loop(it, shared)),
            Kind::While(it) => Action::While(Box::new(
                (it.passes()).map_each(|pass| Some(self.compile_loop(pass?, shared))),
            )),
            #[cfg(feature = "linalg")]
            Kind::Root(root) => {
                Action::Root([&root.residuals, &root.jacobian].map_each(|bodies| {
                    self.compile_loop(&Loop::once(bodies.clone(), false), shared)
                }))
            }
            _ => Action::Direct,
        };
        self.list.push(action);
    }

    fn compile_loop(&mut self, it: &Loop, shared: &mut SharedCode) -> SharedLoop {
        let key = (Arc::as_ptr(&it.bodies).addr(), LoopSignature::of(it));
        let make = || (it.bodies.clone(), Arc::new(CompiledLoop::new(it)));
        let (_, compiled) = shared.loops.entry(key).or_insert_with(make);
        self.needs = self.needs.max(compiled.needs);
        compiled.clone()
    }
}

/// Whether these are basic blocks of which neither needs or disturbs the other. Checks stay in
/// order.
fn can_run_together(first: &Step, second: &Step) -> bool {
    let leaves_alone = |writer: &Step, other: &Step| {
        let is_untouched = |view: &View| other.views().all(|other| view.is_apart_from(other));
        writer
            .outputs
            .iter()
            .all(|output| is_untouched(&output.view))
    };
    matches!(
        (&first.kind, &second.kind),
        (Kind::Scalars(_), Kind::Scalars(_))
    ) && !first.has_effects()
        && leaves_alone(first, second)
        && leaves_alone(second, first)
}

//! A program that is ready to run.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lower::blocks::BlockKernels;
use super::lower::products::{ProductShape, SmallProduct};
use super::ready::{CompiledLoop, LoopSignature};
use super::select::MapSignature;
use super::tiled::CompiledMap;
use super::tiles::stride;
use crate::ir::loops::{Bodies, Loop};
use crate::ir::recipe::Memo;
use crate::ir::{Kind, Program, Step, View};
use crate::optimize::slp::vectorize;
use crate::optimize::{fuse, slice};

/// So many of a program's bodies are compiled once it is warm. The rest wait until they pay.
const FAVOURED_BODIES: usize = 48;

/// A program with no movable slots, and how to run each of its steps.
#[derive(Clone, Debug)]
pub struct Executable {
    pub(crate) program: Program,
    pub(super) actions: Vec<Action>,
    pub(super) blocks: Arc<BlockKernels>,
    pub(super) scratch: usize,
    /// The most running sums that a step keeps.
    pub(super) totals: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Alone,
    Tiles(Arc<CompiledMap>),
    Product(Arc<SmallProduct>),
    Trips(Arc<CompiledLoop>),
    /// The residuals and the Jacobian of a root.
    #[cfg(feature = "linalg")]
    Search([Arc<CompiledLoop>; 2]),
    /// The first and the second of two stretches that run by turns.
    WithNext,
    WithPrevious,
}

/// What has been made ready so far, for the steps of one executable to share.
#[derive(Default)]
pub(crate) struct Selections {
    maps: Memo<MapSignature, Arc<CompiledMap>>,
    bodies: usize,
    products: FxHashMap<ProductShape, Arc<SmallProduct>>,
    /// By address, which each entry keeps taken.
    loops: FxHashMap<(usize, LoopSignature), (Arc<Bodies>, Arc<CompiledLoop>)>,
}

impl Executable {
    pub(crate) fn new(mut program: Program) -> Self {
        let blocks = Arc::new(BlockKernels::new(&program));
        let (steps, mut selections) = (std::mem::take(&mut program.steps), Selections::default());
        let mut executable = Self {
            program,
            blocks,
            actions: Vec::with_capacity(steps.len()),
            scratch: 0,
            totals: 0,
        };
        steps
            .iter()
            .for_each(|step| executable.prepare(step, &mut selections));
        for (index, pair) in steps.windows(2).enumerate() {
            if matches!(executable.actions[index], Action::Alone)
                && can_run_together(&pair[0], &pair[1])
            {
                (executable.actions[index], executable.actions[index + 1]) =
                    (Action::WithNext, Action::WithPrevious);
            }
        }
        executable.program.steps = steps;
        executable
    }

    /// A recording made as quick as it can be, with its arguments where they were.
    pub(crate) fn planned(recorded: &Program) -> Self {
        let program = fuse(vectorize(recorded));
        let results: Vec<_> = program.results.iter().map(View::span).collect();
        Self::new(slice(&program, 0, &results))
    }

    pub(crate) fn push(&mut self, step: Step, selections: &mut Selections) {
        self.prepare(&step, selections);
        self.program.steps.push(step);
    }

    pub(crate) fn truncate(&mut self, steps: usize) {
        self.actions.truncate(steps);
        self.program.steps.truncate(steps);
    }

    fn prepare(&mut self, step: &Step, selections: &mut Selections) {
        let action = match &step.kind {
            Kind::Map(body) => {
                let tiled = selections
                    .maps
                    .get(body, MapSignature::of(step), |body, signature| {
                        selections.bodies += 1;
                        Arc::new(CompiledMap::new(
                            body,
                            signature,
                            selections.bodies <= FAVOURED_BODIES,
                        ))
                    });
                tiled.serve(step);
                self.require(tiled.tiles() * stride(step.lanes()), step.outputs.len());
                Action::Tiles(tiled.clone())
            }
            Kind::Matmul(grids) => match ProductShape::of(step, **grids) {
                Some(shape) if selections.products.len() < FAVOURED_BODIES => {
                    let make = || Arc::new(SmallProduct::new(shape));
                    Action::Product(
                        selections
                            .products
                            .entry(shape)
                            .or_insert_with(make)
                            .clone(),
                    )
                }
                _ => Action::Alone,
            },
            Kind::Loop(it) => Action::Trips(self.ready(it, selections)),
            #[cfg(feature = "linalg")]
            Kind::Root(root) => Action::Search(
                [&root.residuals, &root.jacobian]
                    .map(|bodies| self.ready(&Loop::once(bodies.clone(), false), selections)),
            ),
            _ => Action::Alone,
        };
        self.actions.push(action);
    }

    fn ready(&mut self, it: &Loop, selections: &mut Selections) -> Arc<CompiledLoop> {
        let (_, ready) = (selections
            .loops
            .entry((Arc::as_ptr(&it.bodies).addr(), LoopSignature::of(it))))
        .or_insert_with(|| (it.bodies.clone(), Arc::new(CompiledLoop::new(it))));
        self.require(ready.scratch, ready.totals);
        ready.clone()
    }

    fn require(&mut self, scratch: usize, totals: usize) {
        (self.scratch, self.totals) = (self.scratch.max(scratch), self.totals.max(totals));
    }
}

/// Whether these are stretches of which neither needs or disturbs the other. Checks stay in order.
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

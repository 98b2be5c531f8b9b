//! The steps of a program.

use std::sync::Arc;

use super::block::BasicBlock;
use super::body::Body;
use super::instruction::Instruction;
use super::linalg::{Linalg, LinearSystem, Operation};
use super::lookup::Lookup;
use super::loops::{Loop, Root};
use super::while_loop::While;
use super::{Grid, Pattern, View};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;
use crate::op::custom::{Call, VectorPrimitive};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub kind: Kind,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// Whether it belongs to the model of a composed function, and not to the loss.
    pub in_model: bool,
    /// Whether it only saves partials of the basic block before it.
    pub saves_partials: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Scalar instructions, one after another. The views only bound the slots that they name.
    Scalars(BasicBlock),
    /// One body for each lane of the views. Lanes that share an output slot add up in it.
    Map(Arc<Body>),
    /// The product of the first two inputs. A third is added to every row. These are the shapes of
    /// the factors and the result, each counted from the start of its view.
    Matmul(Box<[Grid; 3]>),
    /// In each row of the first input, which has this length, 0 at the largest entry among ones. A second
    /// input gives a class for each row, and a second output marks it with 1 among zeros. None carries
    /// a derivative.
    RowMaximum(usize),
    /// A user's closure.
    Call(Arc<VectorPrimitive>, Call),
    Linalg(Arc<Linalg>),
    /// Solves with a matrix, or if the flag is set with its transpose.
    #[cfg_attr(not(feature = "linalg"), allow(dead_code))]
    Solve(Arc<LinearSystem>, bool),
    Lookup(Lookup),
    Loop(Arc<Loop>),
    While(Arc<While>),
    #[cfg_attr(not(feature = "linalg"), allow(dead_code))]
    Root(Arc<Root>),
    Zero,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub view: View,
    /// Whether any of it varies with what the program is differentiated by.
    pub active: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub view: View,
    pub write: Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    /// The first write to these slots.
    Set,
    Add,
}

impl View {
    pub fn read(self, active: bool) -> Input {
        Input { view: self, active }
    }

    pub fn written(self, write: Write) -> Output {
        Output { view: self, write }
    }
}

impl Step {
    pub fn new(kind: Kind, inputs: Vec<Input>, outputs: Vec<Output>) -> Self {
        Self {
            kind,
            inputs,
            outputs,
            in_model: false,
            saves_partials: false,
        }
    }

    /// A product of matrices, each with whether it is active.
    pub fn matmul(
        factors: [(Grid, bool); 2],
        bias: Option<Input>,
        out: Grid,
        write: Write,
    ) -> Self {
        let shapes = [factors[0].0, factors[1].0, out].map_each(|grid| Grid { start: 0, ..grid });
        let inputs = factors.map_each(|(grid, active)| View::around(grid).read(active));
        Self::new(
            Kind::Matmul(Box::new(shapes)),
            inputs.into_iter().chain(bias).collect_vec(),
            vec![View::around(out).written(write)],
        )
    }

    /// The factors and the result of a product with these shapes.
    #[inline]
    pub fn matrices(&self, shapes: &[Grid; 3]) -> [Grid; 3] {
        let at = |shape: Grid, view: &View| Grid {
            start: view.start,
            ..shape
        };
        [
            at(shapes[0], &self.inputs[0].view),
            at(shapes[1], &self.inputs[1].view),
            at(shapes[2], &self.outputs[0].view),
        ]
    }

    /// The number of lanes of a map.
    #[inline]
    pub fn lanes(&self) -> usize {
        match self.inputs.first() {
            Some(input) => input.view.lanes,
            None => self.outputs[0].view.lanes,
        }
    }

    pub fn is_block(&self) -> bool {
        matches!(self.kind, Kind::Scalars(_))
    }

    /// Those of a basic block. Any other step has none.
    #[inline]
    pub fn instructions(&self) -> &[Instruction] {
        match &self.kind {
            Kind::Scalars(block) => block.instructions(),
            _ => &[],
        }
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        let inputs = self.inputs.iter().map(|input| &input.view);
        inputs.chain(self.outputs.iter().map(|output| &output.view))
    }

    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let inputs = self.inputs.iter_mut().map(|input| &mut input.view);
        inputs.chain(self.outputs.iter_mut().map(|output| &mut output.view))
    }

    /// Whether some operands make the step fail, or run a user's code.
    pub fn can_fail(&self) -> bool {
        match &self.kind {
            Kind::Call(..) | Kind::Root(_) => true,
            Kind::Loop(it) => it.bodies.can_fail,
            Kind::While(it) => it.primal.bodies.can_fail,
            Kind::RowMaximum(_) => self.inputs.len() > 1,
            _ => false,
        }
    }

    /// Whether the step must run even if nothing reads its results.
    pub fn has_effects(&self) -> bool {
        match &self.kind {
            Kind::Scalars(block) => block.has_checks,
            Kind::Map(body) => !body.checks.is_empty(),
            Kind::Call(_, call) => *call == Call::Value,
            Kind::Loop(it) => it.chooses && it.bodies.has_effects,
            Kind::While(it) => it.is_primal() && it.primal.bodies.has_effects,
            _ => self.can_fail(),
        }
    }

    /// Whether a step of a recording holds for only one path.
    pub fn has_guards(&self) -> bool {
        match &self.kind {
            Kind::Scalars(block) => (block.instructions().iter()).any(|at| at.expected().is_some()),
            Kind::Loop(it) => it.bodies.has_guards,
            Kind::While(it) => it.primal.bodies.has_guards,
            Kind::Root(root) => root.residuals.has_guards,
            _ => false,
        }
    }

    pub fn has_choices(&self) -> bool {
        match &self.kind {
            Kind::Loop(it) => it.bodies.has_choices,
            Kind::While(it) => it.primal.bodies.has_choices,
            Kind::Root(root) => root.residuals.has_choices,
            _ => false,
        }
    }

    /// Whether a derivative flows through the step to its outputs.
    pub fn is_active(&self) -> bool {
        let is_flat = matches!(&self.kind, Kind::Linalg(it) if it.operation == Operation::Ties);
        !is_flat && self.inputs.iter().any(|input| input.active)
    }

    /// The inputs and the outputs as matrices, for a step that is neither scalars nor a map.
    pub fn grids(&self) -> [Vec<Grid>; 2] {
        let row = |view: &View| Grid::of_span(view.span());
        let mut inputs: Vec<Grid> = self.inputs.iter().map(|it| row(&it.view)).collect_vec();
        let mut outputs: Vec<Grid> = self.outputs.iter().map(|it| row(&it.view)).collect_vec();
        match &self.kind {
            Kind::Matmul(shapes) => [inputs[0], inputs[1], outputs[0]] = self.matrices(shapes),
            Kind::Linalg(it) => {
                for (grid, &shape) in inputs.iter_mut().zip(&it.shapes) {
                    *grid = Grid {
                        start: grid.start,
                        ..shape
                    };
                }
                for (grid, (rows, columns)) in outputs.iter_mut().zip(it.results()) {
                    *grid = Grid::dense(grid.start, rows, columns);
                }
            }
            _ => {}
        }
        [inputs, outputs]
    }

    /// The step of this kind that fills dense outputs from dense inputs.
    pub fn whole(
        kind: Kind,
        inputs: impl IntoIterator<Item = (Grid, bool)>,
        outputs: impl IntoIterator<Item = Grid>,
    ) -> Self {
        let inputs = (inputs.into_iter()).map(|(grid, active)| View::around(grid).read(active));
        let outputs = (outputs.into_iter()).map(|grid| View::around(grid).written(Write::Set));
        Self::new(kind, inputs.collect_vec(), outputs.collect_vec())
    }

    /// The map that applies `op` to its operands.
    pub fn operation(op: Op, inputs: Vec<Input>, out: Output) -> Self {
        Self::new(Kind::Map(Body::of(op)), inputs, vec![out])
    }

    /// The memory that the step holds, with its share of what it holds with others.
    pub fn bytes(&self) -> usize {
        /// An estimate for a body, its kernel, and what the allocator adds.
        const SUNDRIES: usize = 256;
        let own = match &self.kind {
            Kind::Scalars(block) => block.bytes(),
            Kind::Loop(it) => it.bytes(),
            Kind::While(it) => it.bytes(),
            Kind::Solve(system, _) => system.bytes(),
            Kind::Root(root) => {
                root.residuals.bytes() + root.jacobian.bytes() + root.system.bytes()
            }
            _ => 0,
        };
        let operands = self.views().map(|view| size_of::<Input>() + view.bytes());
        2 * size_of::<Self>() + SUNDRIES + own + operands.sum::<usize>()
    }
}

impl Output {
    /// Whether a later step can read back, lane by lane, just what was computed.
    pub fn is_loadable(&self) -> bool {
        self.write == Write::Set && self.view.pattern == Pattern::Dense
    }
}

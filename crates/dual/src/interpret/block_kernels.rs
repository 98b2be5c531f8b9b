//! A kernel for each run of basic blocks of scalar instructions, with the tiny maps between them.

use super::frame::{Frame, Halt};
use super::lazy::{Lazy, WARM_RUNS};
use super::scalars::Bound;
use crate::ir::body::{Body, Node};
use crate::ir::instruction::{Effect, Instruction};
use crate::ir::{Kind, Output, Pattern, Program, Slot, Step, View, Write, terms};
use crate::list::{CollectVec, MapEach};
use crate::math::Format;
use crate::math::arithmetic::{Arithmetic, Test};
use crate::native::{self, Access, Address, Form, Graph, Kernel, Span, Value};
use crate::op::{Formula, Op};

/// Fewer instructions than this are done before a kernel has started.
const SHORTEST: usize = 8;
/// Neighbouring steps share a kernel up to this many instructions, so a short function has only one.
const LONGEST_RUN: usize = 1024;
/// A map of up to this many nodes in all is done, lane by lane, before its passes would have started.
const LARGEST_MAP: usize = 64;

/// The kernels for the basic blocks of one program, by step.
#[derive(Debug)]
pub(super) struct BlockKernels {
    runs_to_wait: usize,
    kernels: Lazy<Vec<Option<Lowered>>>,
}

#[derive(Debug)]
pub(super) struct Lowered {
    kernel: Kernel,
    checks: Vec<Instruction>,
    /// How many steps it does.
    pub steps: usize,
}

impl BlockKernels {
    pub fn new(program: &Program) -> Self {
        // An instruction takes as long to compile as to interpret a few hundred times. Code that is
        // too long for the cache is no quicker to run.
        let maps = (program.steps.iter()).filter(|it| matches!(it.kind, Kind::Map(_)));
        let in_tiny_maps: usize = maps.map(size).filter(|&it| it <= LARGEST_MAP).sum();
        let runs_to_wait = match terms::count(program).0 + in_tiny_maps {
            SHORTEST..4096 => WARM_RUNS,
            4096..131_072 => 8 * WARM_RUNS,
            _ => usize::MAX,
        };
        Self {
            runs_to_wait,
            kernels: Lazy::default(),
        }
    }

    /// The kernels by step, or an empty list until the program has run often enough to compile
    /// them.
    #[inline(always)]
    pub fn get<T: Format>(&self, program: &Program, runs: usize) -> &[Option<Lowered>] {
        let make = || {
            let mut kernels = Vec::with_capacity(program.steps.len());
            while let rest @ [first, later @ ..] = &program.steps[kernels.len()..] {
                let mut total = size(first);
                let fits = |step: &&Step| {
                    total = total.saturating_add(size(step));
                    total <= LONGEST_RUN
                };
                let steps = &rest[..=later.iter().take_while(fits).count()];
                kernels.push(lower::<T>(steps, program.one));
                kernels.extend(steps[1..].iter().map(|_| None));
            }
            Some(kernels)
        };
        let kernels = self.kernels.get::<T>(runs >= self.runs_to_wait, make);
        kernels.map_or(&[], Vec::as_slice)
    }
}

/// How many instructions a kernel would have for a step, if it can do that step at all.
fn size(step: &Step) -> usize {
    match &step.kind {
        Kind::Scalars(block) => block.count(),
        Kind::Zero => step.outputs.iter().map(|it| it.view.lanes).sum(),
        Kind::Map(body) if is_tiny_and_plain(step, body) => step.lanes() * body.nodes.len(),
        _ => usize::MAX,
    }
}

/// Only if each lane rounds as scalars do, and has slots of its own.
fn is_tiny_and_plain(step: &Step, body: &Body) -> bool {
    let is_plain = |node: &Node| match *node {
        // A map doubles by a factor, which may come first in a product.
        Node::Apply(Formula { op: Op::Add, .. }, [a, b, ..]) if a == b => false,
        Node::Apply(Formula { op, partial }, _) => {
            partial.is_none()
                && matches!(
                    op,
                    Op::Copy | Op::Neg | Op::Add | Op::Sub | Op::Mul | Op::Square | Op::Div
                )
        }
        _ => true,
    };
    let is_own = |(index, output): (usize, &Output)| {
        let mut earlier = step.outputs[..index].iter();
        output.view.pattern == Pattern::Dense
            && earlier.all(|it| it.view.is_apart_from(&output.view))
    };
    step.lanes().saturating_mul(body.nodes.len()) <= LARGEST_MAP
        && body.checks.is_empty()
        && body.nodes.iter().all(is_plain)
        && step.outputs.iter().enumerate().all(is_own)
}

fn lower_map<T: Format>(graph: &Graph<T>, area: usize, step: &Step, body: &Body) {
    for lane in 0..step.lanes() {
        let place = |view: &View| Address {
            area,
            offset: view.slot(lane),
        };
        let mut values: Vec<Value<T>> = Vec::with_capacity(body.nodes.len());
        for node in &body.nodes {
            values.push(match *node {
                Node::Literal(bits) => graph.constant(f64::from_bits(bits)),
                Node::Input(index) => graph.load(place(&step.inputs[index].view)),
                Node::Apply(formula, ids) => {
                    native::evaluate(formula, ids.map_each(|id| values[id as usize]))
                }
            });
        }
        for (output, &id) in step.outputs.iter().zip(&body.outputs) {
            match output.write {
                Write::Add => graph.accumulate(place(&output.view), values[id as usize]),
                Write::Set => graph.store(place(&output.view), values[id as usize]),
            }
        }
    }
}

fn lower<T: Format>(steps: &[Step], one: Slot) -> Option<Lowered> {
    // Maps alone get none, since a program may have any number of them.
    if steps.iter().flat_map(Step::instructions).count() < SHORTEST {
        return None;
    }
    let graph = Graph::<T>::new(Form::Scalar);
    let area = graph.area(Access::Fixed, false);
    let place = |slot: Slot| Address {
        area,
        offset: slot as usize,
    };
    let read = |slot: Slot| match slot.checked_sub(one) {
        Some(0) => graph.constant(1.0),
        Some(1) => graph.constant(-0.0),
        _ => graph.load(place(slot)),
    };
    let apply = |at: &Instruction| {
        let operands @ [total, term, lost, _] = at.operands.map_each(read);
        let result = match at.formula.op {
            op @ (Op::CompensatedAdd | Op::CompensatedSub) => {
                let term = if op == Op::CompensatedAdd {
                    term
                } else {
                    -term
                } + lost;
                let sum = total + term;
                let zero = graph.constant(0.0);
                let taken = sum - total;
                let lost = (total - (sum - taken)) + (term - taken);
                let infinity = graph.constant(f64::INFINITY);
                let lost = lost.abs().choose(Test::Less, infinity, [lost, zero]);
                graph.store(place(at.operands[2]), lost);
                sum
            }
            _ => native::evaluate(at.formula, operands),
        };
        match at.effect {
            Effect::Add => graph.accumulate(place(at.out), result),
            _ => graph.store(place(at.out), result),
        }
    };
    for step in steps {
        step.instructions().iter().for_each(apply);
        if let Kind::Map(body) = &step.kind {
            lower_map(&graph, area, step, body);
        }
        let zeroed = step
            .outputs
            .iter()
            .filter(|_| matches!(step.kind, Kind::Zero));
        for slot in zeroed.flat_map(|it| it.view.span()) {
            graph.store(place(slot as Slot), graph.constant(0.0));
        }
    }
    let checks = steps
        .iter()
        .flat_map(Step::instructions)
        .filter(|at| at.is_checked());
    Some(Lowered {
        steps: steps.len(),
        checks: checks.copied().collect_vec(),
        kernel: Kernel::compile(graph)?,
    })
}

impl Lowered {
    /// Arithmetic cannot fail, so the checks can wait until all of it is done.
    #[inline(never)]
    pub fn run<T: Format>(&self, frame: &Frame<T>) -> Result<(), Halt> {
        frame.with_workspace(|it| {
            self.kernel
                .run(&mut it.room, 1, |_| Span::Own(frame.memory))
        });
        self.checks.iter().try_for_each(|at| {
            let at = Bound::new(frame.memory, at);
            at.check(frame, at.out().get())
        })
    }
}

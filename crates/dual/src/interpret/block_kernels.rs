//! A kernel for each basic block of scalar instructions.

use super::frame::{Frame, Halt};
use super::lazy::{Lazy, WARM_RUNS};
use super::scalars::Bound;
use crate::ir::block::BasicBlock;
use crate::ir::instruction::{Effect, Instruction};
use crate::ir::{Kind, Program, Slot, terms};
use crate::list::{CollectVec, MapEach};
use crate::math::Format;
use crate::math::arithmetic::{Arithmetic, Test};
use crate::native::{self, Access, Address, Form, Graph, Kernel, Span};
use crate::op::Op;

/// Fewer instructions than this are done before a kernel has started.
const SHORTEST: usize = 8;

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
}

impl BlockKernels {
    pub fn new(program: &Program) -> Self {
        // An instruction takes as long to compile as to interpret a few hundred times. Code that is
        // too long for the cache is no quicker to run.
        let runs_to_wait = match terms::count(program).0 {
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
            let kernels = program.steps.iter().map(|step| match &step.kind {
                Kind::Scalars(block) => lower::<T>(block, program.one),
                _ => None,
            });
            Some(kernels.collect_vec())
        };
        let kernels = self.kernels.get::<T>(runs >= self.runs_to_wait, make);
        kernels.map_or(&[], Vec::as_slice)
    }
}

fn lower<T: Format>(block: &BasicBlock, one: Slot) -> Option<Lowered> {
    if block.instructions().len() < SHORTEST {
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
    for at in block.instructions() {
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
    }
    let checks = block.instructions().iter().filter(|at| at.is_checked());
    Some(Lowered {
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

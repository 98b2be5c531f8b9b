//! Array operations: single steps of a program that work on many slots at once.

pub(crate) mod chain;
pub(crate) mod custom;
pub(crate) mod elementwise;
pub(crate) mod gemm;
pub(crate) mod log_sum_exp;
pub(crate) mod loops;
pub(crate) mod lowering;
pub(crate) mod matmul;
mod pass;
mod rules;
pub(crate) mod simd;
pub(crate) mod sum;
pub(crate) mod threads;

use std::ops::Range;

use self::chain::Chain;
use self::custom::Custom;
use self::elementwise::Kernel;
use self::log_sum_exp::LogSumExp;
use self::matmul::Matmul;
use self::sum::Sum;
use crate::Precision;
use crate::sweep::memory::Planes;
use crate::sweep::{Forward, Halt, Reverse};

#[derive(Clone, Debug)]
pub(crate) enum Block {
    Elementwise(Kernel),
    Sum(Sum),
    Matmul(Matmul),
    LogSumExp(LogSumExp),
    Custom(Custom),
    Chain(Chain),
}

impl Block {
    pub fn forward<T: Precision>(&self, planes: Planes<T>, sweep: Forward) -> Result<(), Halt> {
        match self {
            Self::Elementwise(kernel) => kernel.forward(planes, sweep)?,
            Self::Sum(sum) => sum.forward(planes, sweep),
            Self::Matmul(product) => product.forward(planes, sweep),
            Self::LogSumExp(rows) => rows.forward(planes, sweep)?,
            Self::Custom(call) => call.forward(planes, sweep)?,
            Self::Chain(chain) => chain.forward(planes, sweep),
        }
        Ok(())
    }

    pub fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) -> Result<(), Halt> {
        match self {
            Self::Elementwise(kernel) => kernel.reverse(planes, sweep),
            Self::Sum(sum) => sum.reverse(planes, sweep),
            Self::Matmul(product) => product.reverse(planes, sweep),
            Self::LogSumExp(rows) => rows.reverse(planes, sweep),
            Self::Custom(call) => call.reverse(planes, sweep)?,
            Self::Chain(chain) => chain.reverse(planes, sweep),
        }
        Ok(())
    }

    /// How much of the scratch plane the block needs.
    pub fn scratch(&self) -> usize {
        match self {
            Self::Elementwise(kernel) => kernel.scratch,
            _ => 0,
        }
    }

    /// Whether some operands make the block fail, or run a user's code.
    pub fn can_fail(&self) -> bool {
        matches!(
            self,
            Self::Custom(_)
                | Self::LogSumExp(LogSumExp {
                    labels: Some(_),
                    ..
                })
        )
    }

    /// The slots that later steps may read.
    pub fn outputs(&self) -> Range<usize> {
        match self {
            Self::Elementwise(kernel) => kernel.out..kernel.out + kernel.lanes,
            Self::Sum(sum) => sum.out..sum.out + 1,
            Self::Matmul(product) => product.out.start..product.out.start + product.out.len(),
            Self::LogSumExp(rows) => rows.out..rows.out + rows.logits.rows,
            Self::Custom(call) => call.outputs(),
            Self::Chain(chain) => chain.outputs(),
        }
    }

    /// Visits at least one slot of each array or scalar that a recorded block reads.
    pub fn visit_operands(&self, visit: impl FnMut(usize)) {
        match self {
            Self::Elementwise(kernel) => kernel.operand_slots().for_each(visit),
            Self::Sum(sum) => sum
                .addends
                .iter()
                .map(|addends| addends.slots.start)
                .for_each(visit),
            Self::Matmul(product) => {
                let factors = product.factors.into_iter().filter(|grid| grid.len() > 0);
                factors
                    .map(|grid| grid.start)
                    .chain(product.bias.map(|bias| bias.start))
                    .for_each(visit);
            }
            Self::LogSumExp(rows) => rows
                .labels
                .into_iter()
                .chain([rows.logits.start])
                .for_each(visit),
            Self::Custom(call) => call.inputs().take(1).for_each(visit),
            Self::Chain(_) => unreachable!("only plans have chains"),
        }
    }
}

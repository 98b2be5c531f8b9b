//! Running the steps that are one call of a kernel.

use super::frame::Frame;
use crate::ir::{Kind, Step, Write};
use crate::kernel::gemm::{Onto, multiply};
use crate::kernel::loops::{accumulate, fill};
use crate::kernel::{Element, custom, softmax};
use crate::math::Error;

#[inline(never)]
pub(super) fn run<T: Element>(frame: &Frame<T>, step: &Step) -> Result<(), Error> {
    let memory = frame.memory;
    let input = |index: usize| &memory[step.inputs[index].view.span()];
    let output = |index: usize| &memory[step.outputs[index].view.span()];
    let is_added = step.outputs[0].write == Write::Add;
    match &step.kind {
        Kind::Matmul(shapes) => {
            let onto = match step.inputs.len() {
                3 => Onto::Row(input(2)),
                _ if is_added => Onto::Result,
                _ => Onto::Nothing,
            };
            let [a, b, out] = step.matrices(shapes);
            multiply((memory, out), (memory, a), (memory, b), onto);
        }
        &Kind::RowMaximum(columns) => {
            softmax::mark_the_rest(input(0), columns, output(0));
            if step.inputs.len() > 1 {
                softmax::mark_classes(input(1), output(1))?;
            }
        }
        Kind::Call(primitive, call) => {
            let entries = |index| {
                input(index)
                    .iter()
                    .map(|entry| T::widened(entry.get()))
                    .collect()
            };
            let receive = |slot: usize, result| {
                if is_added {
                    accumulate(&memory[slot], T::narrowed(result))
                } else {
                    memory[slot].set(T::narrowed(result))
                }
            };
            let operands = (0..step.inputs.len()).map(entries);
            custom::call(
                primitive,
                *call,
                operands,
                step.outputs[0].view.span(),
                receive,
            )?;
        }
        #[cfg(feature = "linalg")]
        Kind::Linalg(it) => crate::kernel::linalg::run(memory, step, it),
        #[cfg(feature = "linalg")]
        Kind::Solve(system, is_transposed) => {
            let operands = [input(0), input(1), output(0)];
            crate::kernel::linalg::solve_system(system, *is_transposed, operands)?;
        }
        Kind::Lookup(it) => {
            // Only a transposed one can meet a slot twice, or miss one.
            let is_set = |index: usize| step.outputs[index].write == Write::Set;
            for index in (0..step.outputs.len()).filter(|&index| it.is_transposed && is_set(index))
            {
                fill(output(index), T::neg_zero());
            }
            let value = |slot: usize| T::widened(memory[slot].get());
            it.visit(step, value, |input, from, to| {
                match !it.is_transposed && is_set(input - 2) {
                    true => memory[to].set(memory[from].get()),
                    false => accumulate(&memory[to], memory[from].get()),
                }
            });
        }
        Kind::Zero => (0..step.outputs.len()).for_each(|index| fill(output(index), T::zero())),
        _ => unreachable!("the rest are interpreted"),
    }
    Ok(())
}

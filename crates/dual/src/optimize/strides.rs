//! Packing the slots that a long map reads again and again at a stride, such as one coordinate of
//! each point in a sum over pairs. Its runs are then contiguous.

use std::sync::Arc;

use crate::ir::{Grid, Kind, Pattern, Program, Run, Step, View, Write};
use crate::list::CollectVec;
use crate::op::Op;

/// A copy pays if the map reads each of its entries this often.
const FEWEST_READS: usize = 8;

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

pub(crate) fn pack_strides(mut program: Program) -> Program {
    for mut step in std::mem::take(&mut program.steps) {
        let (is_map, in_model) = (matches!(step.kind, Kind::Map(_)), step.in_model);
        for input in step.inputs.iter_mut().filter(|_| is_map) {
            let Pattern::Runs(runs) = &input.view.pattern else {
                continue;
            };
            let moving = || runs.iter().filter(|run| run.len > 1 && run.step > 0);
            let offsets = runs
                .iter()
                .map(|run| run.start)
                .chain(moving().map(|run| run.step));
            let stride = offsets.fold(0, greatest_common_divisor);
            let len = input.view.extent.div_ceil(stride.max(1));
            let gaining: usize = moving()
                .filter(|run| run.step == stride)
                .map(|run| run.len)
                .sum();
            // A slot that the map does not read may not have been written yet.
            if stride < 2 || gaining < FEWEST_READS * len || !reads_all(&input.view, stride, len) {
                continue;
            }
            let packed = View::dense(program.allocate(len));
            let spaced = View::of_grid(Grid {
                row_step: stride,
                ..Grid::dense(input.view.start, len, 1)
            });
            let copy = Step::operation(
                Op::Copy,
                vec![spaced.read(input.active)],
                packed.clone().written(Write::Set),
            );
            program.steps.push(Step { in_model, ..copy });
            let shrunk = |run: &Run| Run {
                start: run.start / stride,
                step: run.step / stride,
                ..*run
            };
            let pattern = Pattern::Runs(Arc::new(runs.iter().map(shrunk).collect_vec()));
            input.view = View {
                pattern,
                lanes: input.view.lanes,
                ..packed
            };
        }
        program.steps.push(step);
    }
    program.verified("pack_strides")
}

fn reads_all(view: &View, stride: usize, len: usize) -> bool {
    let mut is_read = vec![false; len];
    view.slots()
        .for_each(|slot| is_read[(slot - view.start) / stride] = true);
    !is_read.contains(&false)
}

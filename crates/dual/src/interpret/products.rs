//! Kernels for matrix products so small that choosing a loop for them takes as long as the work.

use super::frame::Frame;
use super::lazy::{Lazy, WARM_RUNS};
use crate::ir::{Grid, Step, Write};
use crate::list::{CollectVec, MapEach};
use crate::math::Format;
use crate::math::arithmetic::Arithmetic;
use crate::native::{Access, Address, Form, Graph, Kernel, Span};

const MOST_MULTIPLICATIONS: usize = 4096;
/// The kernel has an instruction for each entry of the left factor.
const LARGEST_LEFT: usize = 512;
/// How many rows of the result are in registers at a time.
const HEIGHT: usize = 12;

/// A product with a lane for each column of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ProductShape {
    grids: [Grid; 3],
    has_bias: bool,
    is_added: bool,
}

impl ProductShape {
    /// `None` unless a kernel would be quicker. A product with a vector adds in another order.
    pub fn of(step: &Step, grids @ [a, b, out]: [Grid; 3]) -> Option<Self> {
        let is_small =
            (1..=LARGEST_LEFT).contains(&a.len()) && a.len() * b.columns <= MOST_MULTIPLICATIONS;
        (is_small && out.rows > 1 && out.columns > 1 && out.column_step == 1).then_some(Self {
            grids,
            has_bias: step.inputs.len() == 3,
            is_added: step.outputs[0].write == Write::Add,
        })
    }

    /// The kernel of a small product. Its areas are the factors, the result and the bias. The right
    /// factor has contiguous rows.
    fn lower<T: Format>(self) -> Option<Kernel> {
        let [a, b, out] = self.grids;
        let graph = Graph::<T>::new(Form::Vector);
        let [left, right, result, bias] =
            [Access::Fixed, Access::LANES, Access::LANES, Access::LANES]
                .map_each(|access| graph.area(access, false));
        let load = |area, offset| graph.load(Address { area, offset });
        let row_step = if b.column_step == 1 {
            b.row_step
        } else {
            b.columns
        };
        for first in (0..out.rows).step_by(HEIGHT) {
            let rows = first..out.rows.min(first + HEIGHT);
            let base = |row| match (self.has_bias, self.is_added) {
                (true, _) => load(bias, 0),
                (_, true) => load(result, out.at(row, 0)),
                _ => graph.constant(-0.0),
            };
            let mut sums: Vec<_> = rows.clone().map(base).collect_vec();
            for inner in 0..a.columns {
                for (row, sum) in rows.clone().zip(&mut sums) {
                    *sum = load(left, a.at(row, inner))
                        .multiply_add(load(right, inner * row_step), *sum);
                }
            }
            for (row, sum) in rows.zip(sums) {
                graph.store(
                    Address {
                        area: result,
                        offset: out.at(row, 0),
                    },
                    sum,
                );
            }
        }
        Kernel::compile(graph)
    }
}

#[derive(Debug)]
pub(super) struct SmallProduct {
    shape: ProductShape,
    kernel: Lazy<Kernel>,
}

impl SmallProduct {
    pub fn new(shape: ProductShape) -> Self {
        Self {
            shape,
            kernel: Lazy::default(),
        }
    }

    /// Returns false, having done nothing, until it has a kernel.
    #[inline(never)]
    pub fn run<T: Format>(&self, frame: &Frame<T>, step: &Step) -> bool {
        let Some(kernel) =
            (self.kernel).get::<T>(frame.runs >= WARM_RUNS, || self.shape.lower::<T>())
        else {
            return false;
        };
        let [_, b, out] = self.shape.grids;
        let memory = frame.memory;
        let input = |index: usize| {
            step.inputs
                .get(index)
                .map_or(&[][..], |it| &memory[it.view.span()])
        };
        frame.with_workspace(|workspace| {
            let mut right = input(1);
            if b.column_step != 1 {
                workspace.numbers.grow_to(b.len());
                for (row, entries) in workspace.numbers[..b.len()]
                    .chunks_exact_mut(b.columns)
                    .enumerate()
                {
                    for (column, it) in entries.iter_mut().enumerate() {
                        *it = right[b.at(row, column)].get();
                    }
                }
                right = workspace.numbers.cells();
            }
            let spans = [
                input(0),
                right,
                &memory[step.outputs[0].view.span()],
                input(2),
            ];
            kernel.run(&mut workspace.room, out.columns, |area| {
                Span::Own(spans[area])
            });
        });
        true
    }
}

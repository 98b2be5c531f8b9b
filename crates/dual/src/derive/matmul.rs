//! The product rule, for matrices.

use super::Direction;
use super::shadows::Shadows;
use crate::ir::{Grid, Slot, Step, View, Write};

/// Adds the products that carry shadows through `out = a b + bias`.
pub(super) fn carry(
    step: &Step,
    shapes: &[Grid; 3],
    direction: Direction,
    shadows: &Shadows,
    one: Slot,
    steps: &mut Vec<Step>,
) {
    let [a, b, out] = step.matrices(shapes);
    let at = |shape: Grid, view: View| Grid {
        start: view.start,
        ..shape
    };
    let Some(d_out) = shadows.of(&step.outputs[0].view).map(|view| at(out, view)) else {
        return;
    };
    let shadow = |index: usize, shape| Some(at(shape, shadows.of_input(step.inputs.get(index)?)?));
    let d_a = shadow(0, a);
    let d_b = shadow(1, b);
    let d_bias = shadow(2, Grid::dense(0, 1, out.columns));
    let (a, b) = ((a, step.inputs[0].active), (b, step.inputs[1].active));
    // The bias is the product of a column of ones and its row.
    let ones = (
        Grid {
            start: one as usize,
            rows: out.rows,
            columns: 1,
            row_step: 0,
            column_step: 0,
        },
        false,
    );
    match direction {
        Direction::Forward => {
            let mut products = [
                d_a.map(|d_a| [(d_a, true), b]),
                d_b.map(|d_b| [a, (d_b, true)]),
            ];
            let mut bias = d_bias.map(|row| View::around(row).read(true));
            if products.iter().all(Option::is_none) {
                products[0] = bias.take().and(d_bias).map(|row| [ones, (row, true)]);
            }
            let mut write = step.outputs[0].write;
            for factors in products.into_iter().flatten() {
                steps.push(Step::matmul(factors, bias.take(), d_out, write));
                write = Write::Add;
            }
        }
        Direction::Reverse => {
            let d_out = (d_out, shadows.varies(step.outputs[0].view.span()));
            let turned = |(grid, active): (Grid, bool)| (grid.transposed(), active);
            let products = [
                (d_a, [d_out, turned(b)]),
                (d_b, [turned(a), d_out]),
                (d_bias, [turned(ones), d_out]),
            ];
            steps.extend(products.into_iter().filter_map(|(target, factors)| {
                Some(Step::matmul(factors, None, target?, Write::Add))
            }));
        }
    }
}

//! Products in `f32` whose sums are long. Each part of a sum is short, and the parts add up in `f64`.

use std::cell::Cell;

use super::{Element, MemoryGrid, Onto, multiply_at_once, start_from};
use crate::ir::Grid;

/// A sum of this many terms keeps four or five digits at worst.
pub(super) const LONGEST_SUM: usize = 1 << 11;
/// How many entries of the result are worked on at a time.
const BAND: usize = 1 << 18;

#[inline(never)]
pub(super) fn multiply<T: Element>(
    out: MemoryGrid<T>,
    a: MemoryGrid<T>,
    b: MemoryGrid<T>,
    onto: Onto<T>,
) {
    start_from(out, onto);
    let (inner, columns) = (a.1.columns, out.1.columns);
    let height = (BAND / columns).clamp(1, out.1.rows);
    let part = vec![Cell::new(T::zero()); height * columns];
    let mut totals = vec![0.0; part.len()];
    let block = |grid: Grid, [row, column]: [usize; 2], [rows, columns]: [usize; 2]| Grid {
        start: grid.at(row, column),
        rows,
        columns,
        ..grid
    };
    for top in (0..out.1.rows).step_by(height) {
        let rows = height.min(out.1.rows - top);
        totals.fill(0.0);
        for first in (0..inner).step_by(LONGEST_SUM) {
            let len = LONGEST_SUM.min(inner - first);
            multiply_at_once(
                (&part, Grid::dense(0, rows, columns)),
                (a.0, block(a.1, [top, first], [rows, len])),
                (b.0, block(b.1, [first, 0], [len, columns])),
                Onto::Nothing,
            );
            for (total, part) in totals.iter_mut().zip(&part) {
                *total += T::widened(part.get());
            }
        }
        for (slot, total) in block(out.1, [top, 0], [rows, columns]).slots().zip(&totals) {
            out.0[slot].set(T::narrowed(T::widened(out.0[slot].get()) + total));
        }
    }
}

//! Products whose right factor is copied, a panel at a time, to where it stays in the cache.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::tiles::RegisterTiles;
use super::{Element, Raw, Task};

/// The most rows of a panel, and the bytes in each: four of the widest vectors.
const DEPTH: usize = 256;
const PANEL_BYTES: usize = 256;
/// The bytes of the left factor that stay in the second-level cache while the panels go by.
const LEFT_BYTES: usize = 1 << 19;
/// For a result of at most `FEW_ROWS` rows, the right factor is read in place, `STREAMS` rows at a
/// time.
const FEW_ROWS: usize = 36;
const STREAMS: usize = 32;

#[repr(align(64))]
struct Buffer(
    #[expect(dead_code, reason = "it is used through a pointer")] [u8; DEPTH * PANEL_BYTES],
);

/// Nearly equal parts of `0..len`, each of at most `most`, and all but the last a multiple of `unit`.
fn blocks(len: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    assert!(most.is_multiple_of(unit));
    let size = if len <= most {
        most
    } else {
        len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
    };
    (0..len)
        .step_by(size)
        .map(move |first| first..len.min(first + size))
}

/// The rows of the task's result must be contiguous.
#[inline(never)]
pub(super) fn multiply<T: Element>(task: &Task<T>) {
    let mut buffer = MaybeUninit::<Buffer>::uninit();
    let width = PANEL_BYTES / size_of::<T>();
    let height = LEFT_BYTES / (DEPTH * size_of::<T>()) / 12 * 12;
    // Few rows do not repay the copy. Their time is in fetching the factor, and the processor
    // follows only so many streams.
    let is_in_place = task.b.has_contiguous_rows() && task.out.rows <= FEW_ROWS;
    let (depth, width) = if is_in_place {
        (STREAMS, task.out.columns)
    } else {
        (DEPTH, width)
    };
    for rows in blocks(task.out.rows, height, 12) {
        for inner in blocks(task.b.rows, depth, 16) {
            for columns in blocks(task.out.columns, width, width) {
                let whole = task.part(rows.clone(), columns);
                let a = whole.a.part(0..whole.a.rows, inner.clone());
                let mut b = whole.b.part(inner.clone(), 0..whole.b.columns);
                if !is_in_place {
                    let panel = Raw {
                        start: buffer.as_mut_ptr().cast::<T>(),
                        row_step: width,
                        column_step: 1,
                        ..b
                    };
                    // SAFETY: the source is part of a factor, and a panel fits in the buffer.
                    unsafe { pack(panel, b) };
                    b = panel;
                }
                RegisterTiles {
                    task: &Task { a, b, ..whole },
                    adds_base_last: inner.start > 0,
                }
                .run();
            }
        }
    }
}

/// # Safety
/// The two have one shape and share no entry, and the rows of `panel` are contiguous.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant ranges unroll into shuffles"
)]
unsafe fn pack<T: Element>(panel: Raw<T>, source: Raw<T>) {
    const SIDE: usize = 4;
    let (rows, columns) = (panel.rows, panel.columns);
    // SAFETY: every place is within the shape.
    unsafe {
        if source.column_step == 1 {
            for row in 0..rows {
                (panel.at(row, 0)).copy_from_nonoverlapping(source.at(row, 0), columns);
            }
            return;
        }
        let turned = if source.row_step == 1 {
            [rows / SIDE * SIDE, columns / SIDE * SIDE]
        } else {
            [0, 0]
        };
        for column in (0..turned[1]).step_by(SIDE) {
            for row in (0..turned[0]).step_by(SIDE) {
                let line = |i| source.at(row, column + i).cast::<[T; SIDE]>().read();
                let square = [line(0), line(1), line(2), line(3)];
                for i in 0..SIDE {
                    let across = [square[0][i], square[1][i], square[2][i], square[3][i]];
                    panel.at(row + i, column).cast::<[T; SIDE]>().write(across);
                }
            }
        }
        for column in 0..columns {
            for row in if column < turned[1] { turned[0] } else { 0 }..rows {
                panel.at(row, column).write(source.at(row, column).read());
            }
        }
    }
}

//! The plain loops that kernels are made of, written for the compiler to vectorise.

use std::cell::Cell;

use super::simd::vectorized;
use crate::Precision;
use crate::sweep::memory::accumulate;
use crate::tape::layout::{Layout, Run};

pub(crate) type Cells<'a, T> = &'a [Cell<T>];

/// `out[i] = entry(inputs[..][i])`. The output may be one of the inputs.
#[inline(always)]
pub(crate) fn map<T: Copy, const N: usize>(
    out: Cells<T>,
    inputs: [Cells<T>; N],
    entry: impl Fn([T; N]) -> T,
) {
    let mut inputs = inputs;
    for input in &mut inputs {
        *input = &input[..out.len()];
    }
    for (index, out) in out.iter().enumerate() {
        out.set(entry(std::array::from_fn(|operand| {
            inputs[operand][index].get()
        })));
    }
}

/// Enough independent partial sums to fill the widest vectors. It is the same at every SIMD
/// level, and so are the results.
const PARTIAL_SUMS: usize = 16;

/// The sum over i of `entry(x[i], y[i])`.
#[inline(always)]
fn reduce<T: Precision>(x: Cells<T>, y: Cells<T>, entry: impl Fn(T, T) -> T) -> T {
    let (x_chunks, x_rest) = x.as_chunks::<PARTIAL_SUMS>();
    let (y_chunks, y_rest) = y[..x.len()].as_chunks::<PARTIAL_SUMS>();
    let mut total = T::neg_zero();
    if !x_chunks.is_empty() {
        let mut sums = [T::neg_zero(); PARTIAL_SUMS];
        for (x, y) in x_chunks.iter().zip(y_chunks) {
            for lane in 0..PARTIAL_SUMS {
                sums[lane] += entry(x[lane].get(), y[lane].get());
            }
        }
        total = fold_halves(&sums);
    }
    x_rest
        .iter()
        .zip(y_rest)
        .fold(total, |total, (x, y)| total + entry(x.get(), y.get()))
}

/// Out of line, so that its shuffles do not shape the vectors of the loop before it.
#[inline(never)]
fn fold_halves<T: Precision>(sums: &[T; PARTIAL_SUMS]) -> T {
    let quarter: [T; 4] = std::array::from_fn(|lane| {
        (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12])
    });
    (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
}

#[inline(always)]
pub(crate) fn sum<T: Precision>(x: Cells<T>) -> T {
    reduce(x, x, |x, _| x)
}

#[inline(always)]
pub(crate) fn dot<T: Precision>(x: Cells<T>, y: Cells<T>) -> T {
    reduce(x, y, |x, y| x * y)
}

/// The parts of `runs` within a tile of `len` lanes from `first`, with lanes counted in the tile.
#[inline(always)]
fn clipped(runs: &[Run], first: usize, len: usize) -> impl Iterator<Item = Run> {
    let from = runs.partition_point(|run| run.lane + run.len <= first);
    runs[from..]
        .iter()
        .take_while(move |run| run.lane < first + len)
        .map(move |run| {
            let (start, end) = (run.lane.max(first), (run.lane + run.len).min(first + len));
            Run {
                lane: start - first,
                len: end - start,
                start: run.start + (start - run.lane) * run.step,
                step: run.step,
            }
        })
}

/// Fetches a tile of an operand, from its lane `first` on.
#[inline(always)]
pub(crate) fn gather<T: Precision>(tile: Cells<T>, plane: Cells<T>, layout: &Layout, first: usize) {
    match layout {
        Layout::Runs(runs) => {
            for run in clipped(runs, first, tile.len()) {
                let (lanes, source) = (&tile[run.lane..][..run.len], &plane[run.start..]);
                match run.step {
                    0 => {
                        let value = source[0].get();
                        map(lanes, [], |[]| value);
                    }
                    1 => map(lanes, [source], |[x]| x),
                    step => {
                        (0..run.len).for_each(|lane| lanes[lane].set(source[lane * step].get()))
                    }
                }
            }
        }
        Layout::Listed(slots) => {
            for (lane, &slot) in tile.iter().zip(&slots[first..]) {
                lane.set(plane[slot as usize].get());
            }
        }
        Layout::Dense(_) | Layout::Uniform(_) => unreachable!("these are read in place"),
    }
}

/// The transpose of [`gather`]: adds `scale` times a tile to the slots that it came from.
#[inline(always)]
pub(crate) fn scatter<T: Precision>(
    tile: Cells<T>,
    scale: T,
    plane: Cells<T>,
    layout: &Layout,
    first: usize,
) {
    match layout {
        Layout::Runs(runs) => {
            for run in clipped(runs, first, tile.len()) {
                let (lanes, target) = (&tile[run.lane..][..run.len], &plane[run.start..]);
                match run.step {
                    0 => accumulate(&target[0], scale * sum(lanes)),
                    1 => map(&target[..run.len], [target, lanes], |[total, x]| {
                        total + scale * x
                    }),
                    step => (0..run.len).for_each(|lane| {
                        accumulate(&target[lane * step], scale * lanes[lane].get())
                    }),
                }
            }
        }
        Layout::Listed(slots) => {
            for (lane, &slot) in tile.iter().zip(&slots[first..]) {
                accumulate(&plane[slot as usize], scale * lane.get());
            }
        }
        Layout::Dense(_) | Layout::Uniform(_) => unreachable!("these are updated in place"),
    }
}

/// Copies `source` to `target`, and says whether every entry is finite.
pub(crate) fn copy_checked<T: Precision>(target: &mut [T], source: &[T]) -> bool {
    vectorized(
        #[inline(always)]
        || {
            let mut finite = true;
            for (target, &source) in target.iter_mut().zip(source) {
                *target = source;
                finite &= source.abs() < T::infinity();
            }
            finite
        },
    )
}

/// Whether two slices hold the same bits. Unlike `==`, it tells 0 from -0 and accepts NaN.
pub(crate) fn same_bits<T: Precision>(x: &[T], y: &[T]) -> bool {
    bytemuck::cast_slice::<T, u8>(x) == bytemuck::cast_slice::<T, u8>(y)
}

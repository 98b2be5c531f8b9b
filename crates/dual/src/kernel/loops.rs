//! The plain loops that kernels are made of, written for the compiler to vectorise.

use std::cell::Cell;

use super::simd::vectorized;
use super::{Cells, threads};
use crate::ir::{Pattern, Run, Slot, View};
use crate::math::Format;
use crate::math::sums::two_sum;

/// `cell += amount`.
#[inline(always)]
pub(crate) fn accumulate<T: Format>(cell: &Cell<T>, amount: T) {
    cell.set(cell.get() + amount);
}

#[inline(always)]
pub(crate) fn fill<T: Copy>(out: Cells<T>, value: T) {
    out.iter().for_each(|out| out.set(value));
}

/// Copies as many entries as both have.
#[inline(always)]
pub(crate) fn copy<T: Copy>(to: Cells<T>, from: Cells<T>) {
    (to.iter().zip(from)).for_each(|(to, from)| to.set(from.get()));
}

/// `out[i] = entry(inputs[..][i])`. The output may be one of the inputs.
#[inline(always)]
pub(crate) fn map<T: Format, const N: usize>(
    out: Cells<T>,
    inputs: [Cells<T>; N],
    entry: impl Fn([T; N]) -> T,
) {
    let inputs = shortened(inputs, out.len());
    for (index, out) in out.iter().enumerate() {
        out.set(entry(read(inputs, index)));
    }
}

/// `out[i] += entry(inputs[..][i])`.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "with an iterator the loop keeps a bounds check, and stays scalar"
)]
pub(crate) fn add_map<T: Format, const N: usize>(
    out: Cells<T>,
    inputs: [Cells<T>; N],
    entry: impl Fn([T; N]) -> T,
) {
    let inputs = shortened(inputs, out.len());
    for lane in 0..out.len() {
        out[lane].set(entry(read(inputs, lane)) + out[lane].get());
    }
}

/// The first `len` of each, which rids a loop of its bounds checks.
#[inline(always)]
pub(super) fn shortened<T, const N: usize>(mut all: [Cells<T>; N], len: usize) -> [Cells<T>; N] {
    for cells in &mut all {
        *cells = &cells[..len];
    }
    all
}

/// One entry of each. `array::map` would say the same, in ten times the code to compile.
#[inline(always)]
pub(super) fn read<T: Format, const N: usize>(all: [Cells<T>; N], lane: usize) -> [T; N] {
    let mut entries = [T::zero(); N];
    for index in 0..N {
        entries[index] = all[index][lane].get();
    }
    entries
}

/// Enough independent partial sums to fill the widest vectors. It is the same at every SIMD
/// level, and so are the results.
pub(crate) const PARTIAL_SUMS: usize = 16;

/// The sum over i of `entry(x[i], y[i])`. Term i goes to partial sum i modulo their number.
#[inline(always)]
fn reduce<T: Format>(x: Cells<T>, y: Cells<T>, entry: impl Fn(T, T) -> T) -> T {
    if x.len() < PARTIAL_SUMS {
        (x.iter().zip(y)).fold(T::neg_zero(), |sum, (x, y)| sum + entry(x.get(), y.get()))
    } else {
        reduce_in_parts(x, &y[..x.len()], &entry)
    }
}

/// A function of its own, since among other loops the compiler leaves this one scalar.
#[inline(never)]
fn reduce_in_parts<T: Format>(x: Cells<T>, y: Cells<T>, entry: &impl Fn(T, T) -> T) -> T {
    vectorized(
        #[inline(always)]
        || {
            let [(x, x_rest), (y, y_rest)] = [x, y].map(<[_]>::as_chunks::<PARTIAL_SUMS>);
            let mut sums = [T::neg_zero(); PARTIAL_SUMS];
            for (x, y) in x.iter().zip(y) {
                for lane in 0..PARTIAL_SUMS {
                    sums[lane] += entry(x[lane].get(), y[lane].get());
                }
            }
            let mut ends = sums;
            for ((sum, x), y) in ends.iter_mut().zip(x_rest).zip(y_rest) {
                *sum += entry(x.get(), y.get());
            }
            fold_halves(&ends)
        },
    )
}

/// What [`sum`] gives for this many terms, from their partial sums.
#[inline(always)]
pub(crate) fn sum_of_parts<T: Format>(parts: Cells<T>, terms: usize) -> T {
    if terms < PARTIAL_SUMS {
        sum(&parts[..terms])
    } else {
        fold_halves(&std::array::from_fn(|lane| parts[lane].get()))
    }
}

/// Out of line, so that its shuffles do not shape the vectors of the loop before it.
#[inline(never)]
fn fold_halves<T: Format>(sums: &[T; PARTIAL_SUMS]) -> T {
    let quarter: [T; 4] = std::array::from_fn(|lane| {
        (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12])
    });
    (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
}

#[inline(always)]
pub(crate) fn sum<T: Format>(x: Cells<T>) -> T {
    reduce(x, x, |x, _| x)
}

#[inline(always)]
pub(crate) fn dot<T: Format>(x: Cells<T>, y: Cells<T>) -> T {
    reduce(x, y, |x, y| x * y)
}

/// [`dot`], or with no `y` [`sum`], as accurate as in twice the precision. It is Ogita, Rump and
/// Oishi's Sum2.
#[inline(never)]
pub(crate) fn compensated_dot<T: Format>(x: Cells<T>, y: Option<Cells<T>>) -> T {
    let (mut total, mut lost) = (T::neg_zero(), T::neg_zero());
    for (lane, x) in x.iter().enumerate() {
        let term = x.get() * y.map_or(T::one(), |y| y[lane].get());
        let [sum, error] = two_sum(total, term);
        (total, lost) = (sum, lost + error);
    }
    if lost.is_zero() { total } else { total + lost }
}

/// Where a tile starts among the lanes of a view.
#[derive(Clone, Copy)]
pub(crate) struct TileStart<'a> {
    pub lane: usize,
    /// The run that the tile before began in. It may hold anything, and only spares a search.
    pub last_run: &'a Cell<usize>,
}

/// The parts of `runs` within a tile of `len` lanes, with lanes counted in the tile.
#[inline(always)]
fn clipped(runs: &[Run], start: TileStart, len: usize) -> impl Iterator<Item = Run> {
    let (first, mut from) = (start.lane, start.last_run.get());
    let is_before = |run: &Run| run.lane + run.len <= first;
    if runs
        .get(from)
        .is_some_and(|run| run.lane <= first && first - run.lane <= 4 * len.max(run.len))
    {
        from += runs[from..].iter().take_while(|run| is_before(run)).count();
    } else {
        from = runs.partition_point(is_before);
    }
    start.last_run.set(from);
    runs[from..]
        .iter()
        .take_while(move |run| run.lane < first + len)
        .map(move |run| {
            let start = run.lane.max(first);
            let end = (run.lane + run.len).min(first + len);
            Run {
                lane: start - first,
                len: end - start,
                start: run.start + (start - run.lane) * run.step,
                step: run.step,
            }
        })
}

/// `out[i] = entry(out[i], x[i])`, a vector at a time. On a short run, the compiler's own loop would
/// leave most lanes to its scalar remainder.
#[inline(always)]
fn update_run<T: Format>(out: Cells<T>, x: Cells<T>, entry: impl Fn(T, T) -> T) {
    const LANES: usize = 8;
    let ((vectors, rest), x) = (
        out.as_chunks::<LANES>(),
        x[..out.len()].as_chunks::<LANES>(),
    );
    for (out, x) in vectors.iter().zip(x.0) {
        let mut entries = [T::zero(); LANES];
        for lane in 0..LANES {
            entries[lane] = entry(out[lane].get(), x[lane].get());
        }
        for lane in 0..LANES {
            out[lane].set(entries[lane]);
        }
        // Otherwise the compiler may vectorise across these vectors, with gathers and scatters.
        std::hint::black_box(());
    }
    for (out, x) in rest.iter().zip(x.1) {
        out.set(entry(out.get(), x.get()));
    }
}

/// Rows up to this long get code of their own length, since setting up a loop costs more than they do.
const SHORT_ROW: usize = 10;

/// Calls `visit` with each slot of a repeating view that a tile reaches, and its lanes in the tile.
#[inline(always)]
fn repeats<T>(
    tile: Cells<T>,
    slots: Cells<T>,
    times: usize,
    first: usize,
    visit: impl Fn(&Cell<T>, Cells<T>),
) {
    let (head, rest) = tile.split_at(tile.len().min(times - first % times));
    for (slot, row) in slots[first / times..]
        .iter()
        .zip([head].into_iter().chain(rest.chunks(times)))
    {
        visit(slot, row);
    }
}

/// [`repeats`] for short rows, which need no wide vectors.
#[inline(never)]
fn short_repeats<T>(
    tile: Cells<T>,
    slots: Cells<T>,
    times: usize,
    first: usize,
    visit: impl Fn(&Cell<T>, Cells<T>),
) {
    let row = first / times;
    let done = first % times;
    let (head, tile) = tile.split_at(if done == 0 {
        0
    } else {
        tile.len().min(times - done)
    });
    let ends = slots;
    let slots = &slots[row + usize::from(done > 0)..];
    macro_rules! whole_rows {
        ($($len:literal)*) => {
            match times {
                $($len => {
                    let (rows, tail) = tile.as_chunks::<$len>();
                    slots.iter().zip(rows).for_each(|(slot, row)| visit(slot, row));
                    (rows.len(), tail)
                })*
                _ => unreachable!("the row is not short"),
            }
        };
    }
    let (whole, tail) = whole_rows!(2 3 4 5 6 7 8 9 10);
    for (slot, part) in [(ends.get(row), head), (slots.get(whole), tail)] {
        if let Some(slot) = slot.filter(|_| !part.is_empty()) {
            visit(slot, part);
        }
    }
}

/// Visits each lane with its slot, `step` apart. This and [`listed`] gain nothing from vectors, and
/// among other loops their counters would not stay in registers.
#[inline(never)]
fn strided<A, B>(lanes: &[A], slots: &[B], step: usize, visit: impl Fn(&A, &B)) {
    let mut lanes = lanes;
    let mut slots = slots;
    while let ([a, b, c, d, later @ ..], true) = (lanes, slots.len() / 4 >= step) {
        let (four, rest) = slots.split_at(4 * step);
        for (index, lane) in [a, b, c, d].into_iter().enumerate() {
            visit(lane, &four[index * step]);
        }
        (lanes, slots) = (later, rest);
    }
    (0..lanes.len()).for_each(|lane| visit(&lanes[lane], &slots[lane * step]));
}

/// Visits each lane with an entry, `step` apart.
#[inline(always)]
pub(crate) fn every<A, B>(lanes: &[A], entries: &[B], step: usize, visit: impl Fn(&A, &B)) {
    match step {
        1 => vectorized(
            #[inline(always)]
            || (lanes.iter().zip(entries)).for_each(|(lane, entry)| visit(lane, entry)),
        ),
        _ => strided(lanes, entries, step, visit),
    }
}

#[inline(never)]
fn listed<T>(
    lanes: Cells<T>,
    slots: Cells<T>,
    offsets: &[Slot],
    visit: impl Fn(&Cell<T>, &Cell<T>),
) {
    let visit_all = |lanes: Cells<T>, offsets: &[Slot]| {
        for (lane, &offset) in lanes.iter().zip(offsets) {
            visit(lane, &slots[offset as usize]);
        }
    };
    let (fours, rest) = lanes.as_chunks::<4>();
    let offsets = offsets[..lanes.len()].as_chunks::<4>();
    fours
        .iter()
        .zip(offsets.0)
        .for_each(|(four, offsets)| visit_all(four, offsets));
    visit_all(rest, offsets.1);
}

/// Fetches a tile of a view.
#[inline(always)]
pub(crate) fn gather<T: Format>(tile: Cells<T>, memory: Cells<T>, view: &View, start: TileStart) {
    let (span, first) = (&memory[view.span()], start.lane);
    match &view.pattern {
        &Pattern::Repeated(times @ ..=SHORT_ROW) => {
            short_repeats(tile, span, times, first, |slot, lanes| {
                fill(lanes, slot.get())
            })
        }
        &Pattern::Repeated(times) => {
            repeats(
                tile,
                span,
                times,
                first,
                #[inline(always)]
                |slot, lanes| fill(lanes, slot.get()),
            );
        }
        Pattern::Runs(runs) => {
            for run in clipped(runs, start, tile.len()) {
                let lanes = &tile[run.lane..][..run.len];
                let source = &span[run.start..];
                match run.step {
                    0 => fill(lanes, source[0].get()),
                    1 => update_run(lanes, source, |_, x| x),
                    step => strided(lanes, source, step, |lane, slot| lane.set(slot.get())),
                }
            }
        }
        Pattern::Listed(offsets) => {
            listed(tile, span, &offsets[first..], |lane, slot| {
                lane.set(slot.get())
            });
        }
        Pattern::Dense | Pattern::Uniform | Pattern::Within => {
            unreachable!("these are read in place")
        }
    }
}

/// The transpose of [`gather`]: adds `scale` times a tile to the slots of a view.
#[inline(always)]
pub(crate) fn scatter<T: Format>(
    tile: Cells<T>,
    scale: T,
    memory: Cells<T>,
    view: &View,
    start: TileStart,
) {
    let (span, first) = (&memory[view.span()], start.lane);
    let add = move |lane: &Cell<T>, slot: &Cell<T>| accumulate(slot, scale * lane.get());
    match &view.pattern {
        &Pattern::Repeated(times @ ..=SHORT_ROW) => {
            short_repeats(tile, span, times, first, |slot, lanes| {
                accumulate(
                    slot,
                    scale
                        * lanes
                            .iter()
                            .fold(T::neg_zero(), |sum, lane| sum + lane.get()),
                );
            })
        }
        &Pattern::Repeated(times) => {
            repeats(
                tile,
                span,
                times,
                first,
                #[inline(always)]
                |slot, lanes| accumulate(slot, scale * sum(lanes)),
            );
        }
        Pattern::Runs(runs) => {
            for run in clipped(runs, start, tile.len()) {
                let lanes = &tile[run.lane..][..run.len];
                let target = &span[run.start..];
                match run.step {
                    0 => accumulate(&target[0], scale * sum(lanes)),
                    1 => update_run(&target[..run.len], lanes, |total, x| total + scale * x),
                    step => strided(lanes, target, step, add),
                }
            }
        }
        Pattern::Listed(offsets) => listed(tile, span, &offsets[first..], add),
        Pattern::Dense | Pattern::Uniform | Pattern::Within => {
            unreachable!("these are updated in place")
        }
    }
}

/// As [`scatter`], onto a total in `f64` for each slot of the view's span.
#[inline(never)]
pub(crate) fn scatter_widened<T: Format>(
    tile: Cells<T>,
    scale: T,
    totals: Cells<f64>,
    view: &View,
    start: TileStart,
) {
    let add =
        |lane: &Cell<T>, offset: usize| accumulate(&totals[offset], T::widened(scale * lane.get()));
    if let Pattern::Runs(runs) = &view.pattern {
        for run in clipped(runs, start, tile.len()) {
            let lanes = tile[run.lane..][..run.len].iter().enumerate();
            lanes.for_each(|(index, lane)| add(lane, run.start + index * run.step));
        }
    } else {
        (start.lane..)
            .zip(tile)
            .for_each(|(index, lane)| add(lane, view.slot(index) - view.start));
    }
}

/// Copies a derivative, whose zeros have no sign, and says whether every entry is finite.
#[inline]
pub(crate) fn copy_checked<T: Format>(target: &mut [T], source: &[T]) -> bool {
    threads::all_parts(target, source, |target, source| {
        vectorized(
            #[inline(always)]
            || {
                let mut finite = true;
                for (target, &source) in target.iter_mut().zip(source) {
                    *target = source + T::zero();
                    finite &= source.abs() < T::infinity();
                }
                finite
            },
        )
    })
}

#[inline]
pub(crate) fn copy_slice<T: Format>(target: &mut [T], source: &[T]) {
    assert_eq!(target.len(), source.len());
    threads::all_parts(target, source, |target, source| {
        target.copy_from_slice(source);
        true
    });
}

/// Whether two slices hold the same bits. Unlike `==`, it tells 0 from -0 and accepts NaN.
pub(crate) fn same_bits<T: Format>(x: &[T], y: &[T]) -> bool {
    bytemuck::cast_slice::<T, u8>(x) == bytemuck::cast_slice::<T, u8>(y)
}

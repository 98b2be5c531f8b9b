//! Running a map's passes, a cache-sized tile of lanes at a time.

use std::cell::Cell;
use std::ops::Range;

use super::lower::SPARE_AREAS;
use super::pass::{KernelCall, Monomial, Pass, Passes, TILE, TileRef};
use crate::interpret::frame::{Frame, Halt};
use crate::ir::{LINE, Output, Pattern, Step, Write};
use crate::kernel::loops::{self, PARTIAL_SUMS, TileStart, add_map, map};
use crate::kernel::simd::vectorized;
use crate::kernel::{Cells, formulas};
use crate::math::Format;
use crate::native::{Room, Span};
use crate::op::Op;

/// How far apart the tiles of scratch lie for a map of these lanes. The extra line keeps them from
/// all falling in the same sets of the cache.
#[inline(always)]
pub(in crate::interpret) fn stride(lanes: usize) -> usize {
    lanes.next_multiple_of(LINE).min(TILE + LINE)
}

/// How many totals a map keeps in `f64`: one for each output, and then those of its crowded slots.
pub(in crate::interpret) fn totals(step: &Step) -> usize {
    step.outputs.len() + step.outputs.iter().map(crowded_slots).sum::<usize>()
}

/// The slots of an output, if so many lanes are scattered to them that `f32` would lose digits.
#[inline(always)]
fn crowded_slots(Output { view, .. }: &Output) -> usize {
    const MANY: usize = 1 << 12;
    let is_scattered = match view.pattern {
        Pattern::Repeated(times) => times > MANY,
        Pattern::Runs(_) | Pattern::Listed(_) => view.lanes > MANY.max(2 * view.extent),
        _ => false,
    };
    if is_scattered { view.extent } else { 0 }
}

/// One thread's view of a map.
pub(super) struct Tiles<'a, 'f, T> {
    pub memory: Cells<'a, T>,
    pub scratch: Cells<'a, T>,
    pub sums: TileSums<'a, 'f, T>,
    pub step: &'a Step,
    pub lanes: usize,
}

/// Where the sum of each tile goes.
pub(super) enum TileSums<'a, 'f, T> {
    /// To the totals of the frame, which also hears of guards and ties.
    InOrder(&'a Frame<'f, T>),
    /// To a row for each tile, with an entry for each output.
    ByTile(Cells<'a, T>),
}

impl<T: Format> Tiles<'_, '_, T> {
    #[inline(never)]
    pub fn run(&self, passes: &Passes, numbers: Range<usize>, room: &mut Room) -> Result<(), Halt> {
        let (spare, scratch) = self.scratch.split_at(passes.spare);
        let last_runs = [const { Cell::new(0) }; 16];
        vectorized(
            #[inline(always)]
            || {
                for first in numbers.map(|number| number * TILE) {
                    let tile = Tile {
                        memory: self.memory,
                        sums: &self.sums,
                        step: self.step,
                        spare,
                        scratch,
                        first,
                        len: TILE.min(self.lanes - first),
                        is_last: self.lanes - first <= TILE,
                        stride: stride(self.lanes),
                    };
                    for (index, pass) in passes.list.iter().enumerate() {
                        tile.run(pass, &last_runs[index % last_runs.len()], room)?;
                    }
                }
                Ok(())
            },
        )
    }
}

/// The tiles' sums are added up in `f64`, so that many of them lose nothing in `f32`.
#[inline(always)]
pub(super) fn add_to_total<T: Format>(
    frame: &Frame<T>,
    step: &Step,
    output: usize,
    sum: T,
    [is_first, is_last]: [bool; 2],
) {
    let running = &frame.totals[output];
    let output = &step.outputs[output];
    running.set(if is_first { -0.0 } else { running.get() } + T::widened(sum));
    if is_last {
        let slot = &frame.memory[output.view.start];
        let base = match output.write {
            Write::Add => slot.get(),
            Write::Set => T::neg_zero(),
        };
        slot.set(base + T::narrowed(running.get()));
    }
}

struct Tile<'a, 'f, T> {
    memory: Cells<'a, T>,
    sums: &'a TileSums<'a, 'f, T>,
    step: &'a Step,
    spare: Cells<'a, T>,
    scratch: Cells<'a, T>,
    first: usize,
    len: usize,
    is_last: bool,
    stride: usize,
}

impl<'a, T: Format> Tile<'a, '_, T> {
    #[inline(always)]
    fn lanes(&self, place: TileRef) -> Cells<'a, T> {
        let (cells, start) = match place {
            TileRef::Scratch(tile) => (self.scratch, tile as usize * self.stride),
            TileRef::Input(index) => (
                self.memory,
                self.step.inputs[index as usize].view.start + self.first,
            ),
            TileRef::Output(index) => (
                self.memory,
                self.step.outputs[index as usize].view.start + self.first,
            ),
        };
        &cells[start..][..self.len]
    }

    #[inline(always)]
    fn vectors(&self, product: &Monomial) -> (Option<Cells<'a, T>>, Option<Cells<'a, T>>) {
        match product.vectors {
            [Some(x), Some(y)] => (Some(self.lanes(x)), Some(self.lanes(y))),
            [Some(x), None] => (Some(self.lanes(x)), None),
            _ => (None, None),
        }
    }

    #[inline(always)]
    fn factor(&self, product: &Monomial) -> T {
        let scale = T::narrowed(product.scale);
        let value = |input: u32| self.memory[self.step.inputs[input as usize].view.start].get();
        match product.uniforms {
            [Some(a), Some(b)] => scale * value(a) * value(b),
            [Some(a), None] => scale * value(a),
            _ => scale,
        }
    }

    #[inline(always)]
    fn run(&self, pass: &Pass, last_run: &Cell<usize>, room: &mut Room) -> Result<(), Halt> {
        let (memory, step) = (self.memory, self.step);
        let start = TileStart {
            lane: self.first,
            last_run,
        };
        match *pass {
            Pass::Combine {
                out,
                ref terms,
                is_added,
            } => self.combine(self.lanes(out), terms, is_added),
            Pass::Reduce {
                output,
                ref product,
            } => {
                let compensates = matches!(self.sums, TileSums::InOrder(it) if it.compensates);
                let sum = match self.vectors(product) {
                    (Some(x), y) if compensates => loops::compensated_dot(x, y),
                    (Some(x), Some(y)) => loops::dot(x, y),
                    (Some(x), None) => loops::sum(x),
                    _ => T::narrowed(self.len as f64),
                };
                self.add_to_total(output, self.factor(product) * sum);
            }
            Pass::Native {
                ref segment,
                ref places,
            } => self.run_kernel(segment, places, room),
            Pass::Total {
                output,
                ref product,
                parts,
            } => {
                let sum = loops::sum_of_parts(&self.spare[parts..], self.len);
                self.add_to_total(output, self.factor(product) * sum);
            }
            Pass::Gather { out, input } => {
                loops::gather(self.lanes(out), memory, &step.inputs[input].view, start)
            }
            Pass::Scatter {
                output,
                ref product,
            } => {
                let (earlier, output) = (&step.outputs[..output], &step.outputs[output]);
                let tile = product.vectors[0].expect("it is a vector");
                if output.write == Write::Set && self.first == 0 {
                    loops::fill(&memory[output.view.span()], T::neg_zero());
                }
                if size_of::<T>() < size_of::<f64>() && crowded_slots(output) > 0 {
                    self.scatter_widened(
                        self.lanes(tile),
                        self.factor(product),
                        (earlier, output),
                        start,
                    );
                    return Ok(());
                }
                loops::scatter(
                    self.lanes(tile),
                    self.factor(product),
                    memory,
                    &output.view,
                    start,
                );
            }
            Pass::Evaluate {
                formula,
                out,
                partial,
                operands: [a, b, c, d],
            } => {
                let (out, a, b) = (self.lanes(out), self.lanes(a), self.lanes(b));
                match partial {
                    Some(partial) => formulas::evaluate_with_partial(
                        formula.op,
                        [out, self.lanes(partial)],
                        [a, b],
                    ),
                    None => formulas::evaluate(formula, out, [a, b, self.lanes(c), self.lanes(d)]),
                }
            }
            Pass::Check {
                op,
                expected,
                places: [outcomes, a, b],
            } => {
                let (outcomes, TileSums::InOrder(frame)) = (self.lanes(outcomes), self.sums) else {
                    unreachable!("checks run in order");
                };
                if let Some(expected) = expected.filter(|_| frame.is_guarded)
                    && outcomes.iter().fold(false, |failed, lane| {
                        failed | (lane.get().is_zero() == expected)
                    })
                {
                    return Err(Halt::Guard);
                }
                if op.is_watched() {
                    self.tally_ties(frame, op, [outcomes, self.lanes(a), self.lanes(b)]);
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn scatter_widened(
        &self,
        tile: Cells<T>,
        scale: T,
        (earlier, output): (&[Output], &Output),
        start: TileStart,
    ) {
        let TileSums::InOrder(frame) = self.sums else {
            unreachable!("scatters run in order");
        };
        let first = self.step.outputs.len() + earlier.iter().map(crowded_slots).sum::<usize>();
        let totals = &frame.totals[first..][..output.view.extent];
        if self.first == 0 {
            loops::fill(totals, -0.0);
        }
        loops::scatter_widened(tile, scale, totals, &output.view, start);
        if self.is_last {
            for (slot, total) in self.memory[output.view.span()].iter().zip(totals) {
                loops::accumulate(slot, T::narrowed(total.get()));
            }
        }
    }

    #[inline(always)]
    fn combine(&self, out: Cells<T>, [first, second]: &[Monomial; 2], is_added: bool) {
        let (j, k) = (self.factor(first), self.factor(second));
        macro_rules! each_lane {
            ($($vector:ident)* => $sum:expr) => {
                if is_added {
                    add_map(out, [$($vector),*], |[$($vector),*]| $sum)
                } else {
                    map(out, [$($vector),*], |[$($vector),*]| $sum)
                }
            };
        }
        match (self.vectors(first), self.vectors(second)) {
            ((Some(a), Some(b)), (Some(c), Some(d))) => {
                each_lane!(a b c d => j * a * b + k * c * d)
            }
            ((Some(a), Some(b)), (Some(c), None)) => each_lane!(a b c => j * a * b + k * c),
            ((Some(a), Some(b)), _) => each_lane!(a b => j * a * b + k),
            ((Some(a), None), (Some(c), _)) => each_lane!(a c => j * a + k * c),
            ((Some(a), None), _) => each_lane!(a => j * a + k),
            _ => each_lane!(=> j + k),
        }
    }

    #[inline(always)]
    fn run_kernel(&self, segment: &KernelCall, places: &[TileRef], room: &mut Room) {
        for (entry, product) in self.spare[segment.first_factor..]
            .iter()
            .zip(&segment.factors)
        {
            entry.set(self.factor(product));
        }
        for &parts in &segment.sums {
            loops::fill(&self.spare[parts..][..PARTIAL_SUMS], T::neg_zero());
        }
        segment.kernel.run(
            room,
            self.len,
            #[inline(always)]
            |area| {
                Span::Own(match area.checked_sub(SPARE_AREAS) {
                    Some(index) => self.lanes(places[index]),
                    None => self.spare,
                })
            },
        );
    }

    #[inline(always)]
    fn add_to_total(&self, output: usize, sum: T) {
        match self.sums {
            TileSums::InOrder(frame) => {
                add_to_total(
                    frame,
                    self.step,
                    output,
                    sum,
                    [self.first == 0, self.is_last],
                );
            }
            TileSums::ByTile(rows) => {
                rows[self.first / TILE * self.step.outputs.len() + output].set(sum)
            }
        }
    }

    #[inline(always)]
    fn tally_ties(&self, frame: &Frame<T>, op: Op, lanes @ [_, a, b]: [Cells<T>; 3]) {
        let pairs = || a.iter().zip(b).map(|(a, b)| (a.get(), b.get()));
        // A loop for each rule, so that it vectorises.
        macro_rules! any_tied {
            ($($op:ident $(| $twin:ident)*),*) => {
                match op {
                    $(Op::$op $(| Op::$twin)* => pairs().fold(false, |found, (a, b)| found | Op::$op.is_tied(a, b)),)*
                    _ => true,
                }
            };
        }
        let may_have_ties = any_tied!(
            NearLess | NearLessOrEqual,
            MutualLess | MutualLessOrEqual,
            ExactLess | ExactLessOrEqual,
            ExactEqual,
            Kink
        );
        if may_have_ties || frame.log.is_some() {
            self.note_ties(frame, (op, may_have_ties), lanes);
        }
    }

    #[inline(never)]
    fn note_ties(
        &self,
        frame: &Frame<T>,
        (op, has_ties): (Op, bool),
        [outcomes, a, b]: [Cells<T>; 3],
    ) {
        if frame.log.is_some() {
            let results = self.step.outputs.first().map(|it| &it.view);
            let slot = |lane| results.map_or(0, |view| view.slot(self.first + lane));
            let lane = |lane: usize| ([a[lane].get(), b[lane].get()], slot(lane));
            return frame.with_log(|log| log.note((op, a.len(), has_ties), lane));
        }
        let mut tally = frame.tally.get();
        macro_rules! note_all {
            ($op:expr) => {
                for ((a, b), outcome) in a.iter().zip(b).zip(outcomes) {
                    let (a, b) = (a.get(), b.get());
                    if $op.is_tied(a, b) {
                        tally.note($op, T::widened(a), T::widened(b), !outcome.get().is_zero());
                    }
                }
            };
        }
        // These come in crowds.
        match op {
            Op::ExactLess | Op::ExactLessOrEqual => note_all!(Op::ExactLess),
            Op::MutualLess | Op::MutualLessOrEqual => note_all!(Op::MutualLess),
            Op::Kink => note_all!(Op::Kink),
            _ => note_all!(op),
        }
        let input = self.step.inputs.iter().find(|it| it.active);
        tally.note_place(op, input.map_or(0, |it| it.view.start) + self.first);
        frame.tally.set(tally);
    }
}

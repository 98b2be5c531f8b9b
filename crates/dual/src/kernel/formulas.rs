//! The table of primitives, applied to a tile at a time.

use std::cell::Cell;
use std::marker::PhantomData;

use pulp::{Simd, WithSimd};

use super::Cells;
use super::loops::{map, read, shortened};
use super::simd::dispatch;
use crate::math::Format;
use crate::math::elementary::Elementary;
use crate::math::lanes::Polynomial;
use crate::math::polynomial::LARGEST_ANGLE;
use crate::op::{Entry, Formula, Op, Partial, Plain, entries};

/// The compiler enters the vector form of a loop only with this many lanes to do.
const GROUP: usize = 16;

/// Evaluates `$fast` with `$entry` as the type of `$op` if its formulas vectorise, so that
/// each gets a loop of its own, and `$slow` otherwise. Operations with the same formulas share one.
macro_rules! specialized {
    ($op:expr, $entry:ident => $fast:expr, _ => $slow:expr) => {
        specialized!(@each $op, $entry, $fast, $slow,
            Div Recip Cube Sqrt Exp Ln Ln1p Tanh Sigmoid Softplus LogAddExp Decay Sin Cos Erf Erfc Abs Relu Max Min
            Keep Carry Gap MulAdd Equal | ExactEqual | Kink | NearKink
            Less | NearLess | ExactLess | MutualLess
            LessOrEqual | NearLessOrEqual | ExactLessOrEqual | MutualLessOrEqual)
    };
    (@each $op:expr, $entry:ident, $fast:expr, $slow:expr, $($name:ident $(| $twin:ident)*)*) => {
        match $op {
            $(Op::$name $(| Op::$twin)* => {
                type $entry = entries::$name;
                $fast
            })*
            _ => $slow,
        }
    };
}

/// Whether this operation and its partials take their functions from the polynomials.
pub(crate) fn has_polynomials(op: Op) -> bool {
    specialized!(op, _It => true, _ => false)
}

/// What one lane computes.
trait Rule<const IN: usize, const OUT: usize> {
    fn apply<T: Format, M: Elementary<T>>(point: [T; IN]) -> [T; OUT];
}

struct LaneJob<'a, R, T, const IN: usize, const OUT: usize> {
    outputs: [Cells<'a, T>; OUT],
    inputs: [Cells<'a, T>; IN],
    rule: PhantomData<R>,
}

impl<R: Rule<IN, OUT>, T: Format, const IN: usize, const OUT: usize> WithSimd
    for LaneJob<'_, R, T, IN, OUT>
{
    type Output = ();

    /// There are hundreds of these, so all that can be is shared: a closure or an iterator here would
    /// be compiled anew for each.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let len = self.outputs[0].len();
        let (outputs, inputs) = (shortened(self.outputs, len), shortened(self.inputs, len));
        for lane in 0..len {
            let results = R::apply::<T, Polynomial<S>>(read(inputs, lane));
            write(outputs, lane, results);
        }
    }
}

#[inline(always)]
fn write<T: Copy, const N: usize>(outputs: [Cells<T>; N], lane: usize, results: [T; N]) {
    for index in 0..N {
        outputs[index][lane].set(results[index]);
    }
}

fn run<R: Rule<IN, OUT>, T: Format, const IN: usize, const OUT: usize>(
    outputs: [Cells<T>; OUT],
    inputs: [Cells<T>; IN],
) {
    dispatch(LaneJob::<R, T, IN, OUT> {
        outputs,
        inputs,
        rule: PhantomData,
    });
}

/// A function that runs `$rule` over all lanes, with `$math` bound to the level's polynomials.
macro_rules! lane_loop {
    ($inputs:literal => $outputs:literal, $math:ident, |$point:pat_param| $rule:expr) => {{
        struct Own;

        impl Rule<$inputs, $outputs> for Own {
            #[inline(always)]
            fn apply<T: Format, $math: Elementary<T>>($point: [T; $inputs]) -> [T; $outputs] {
                $rule
            }
        }

        run::<Own, T, $inputs, $outputs>
    }};
}

#[inline(always)]
fn partial<It: Entry, T: Format, M: Elementary<T>>(partial: Partial, [a, b, y, da]: [T; 4]) -> T {
    let plain = Plain::<T, M>::new;
    let point = [plain(a), plain(b), plain(y), plain(da)];
    It::formula(partial, point, point[2], point[3]).0
}

type LaneLoop<T, const IN: usize, const OUT: usize> = fn([Cells<T>; OUT], [Cells<T>; IN]);

/// Gives a loop whole groups only. A long formula costs as much for one stray lane as for a vector.
#[inline(never)]
fn padded<T: Format, const IN: usize, const OUT: usize>(
    outputs: [Cells<T>; OUT],
    inputs: [Cells<T>; IN],
    run: LaneLoop<T, IN, OUT>,
) {
    let len = outputs[0].len();
    if len >= GROUP {
        run(outputs.map(|lanes| &lanes[..len - len % GROUP]), inputs);
        // No output is an input, so the last group can do some lanes again.
        if !len.is_multiple_of(GROUP) {
            run(
                outputs.map(|lanes| &lanes[len - GROUP..]),
                inputs.map(|lanes| &lanes[len - GROUP..]),
            );
        }
        return;
    }
    let (mut operands, mut results) = ([[T::one(); GROUP]; IN], [[T::one(); GROUP]; OUT]);
    for (buffer, lanes) in operands.iter_mut().zip(inputs) {
        buffer
            .iter_mut()
            .zip(lanes)
            .for_each(|(to, from)| *to = from.get());
    }
    run(
        results.each_mut().map(cells),
        operands.each_mut().map(cells),
    );
    for (buffer, lanes) in results.iter().zip(outputs) {
        lanes
            .iter()
            .zip(buffer)
            .for_each(|(to, &from)| to.set(from));
    }
}

#[inline(always)]
fn cells<T>(group: &mut [T; GROUP]) -> Cells<'_, T> {
    Cell::from_mut(&mut group[..]).as_slice_of_cells()
}

/// Whether some operand is past the range of the polynomials.
#[inline(always)]
fn needs_library<T: Format>(op: Op, a: Cells<T>) -> bool {
    let is_large = |a: &Cell<T>| a.get().abs() > T::narrowed(LARGEST_ANGLE);
    matches!(op, Op::Sin | Op::Cos) && a.iter().fold(false, |found, a| found | is_large(a))
}

#[inline(never)]
fn one_by_one<T: Format>(formula: Formula, out: Cells<T>, operands: [Cells<T>; 4]) {
    map(out, operands, |operands| formula.look_up(operands));
}

/// The loop for ln Γ or one of its first two derivatives, if the formula is that in every lane.
fn gamma_loop<T: Format>(formula: Formula, orders: Cells<T>) -> Option<LaneLoop<T, 1, 1>> {
    let order = match formula.op {
        Op::LnGamma => 0,
        Op::Polygamma => {
            let is_all = |order: &u8| {
                orders
                    .iter()
                    .all(|it| it.get() == T::narrowed((*order).into()))
            };
            1 + [0, 1].into_iter().find(is_all)?
        }
        _ => return None,
    };
    match order
        + formula
            .partial
            .map_or(0, |it| 1 + u8::from(it != Partial::A))
    {
        0 => Some(lane_loop!(1 => 1, M, |[a]| [M::ln_gamma(a)])),
        1 => Some(lane_loop!(1 => 1, M, |[a]| [M::digamma(a)])),
        2 => Some(lane_loop!(1 => 1, M, |[a]| [M::trigamma(a)])),
        _ => None,
    }
}

/// `out = formula(operands)`.
#[inline(never)]
pub(crate) fn evaluate<T: Format>(formula: Formula, out: Cells<T>, operands: [Cells<T>; 4]) {
    let [a, b, c, _] = operands;
    if let Some(run) = gamma_loop(formula, &b[..out.len()]) {
        padded([out], [a], run);
        for lane in (0..out.len()).filter(|&lane| a[lane].get() < T::zero()) {
            out[lane].set(formula.look_up(read(operands, lane)));
        }
        return;
    }
    if needs_library(formula.op, a) {
        return one_by_one(formula, out, operands);
    }
    macro_rules! lines {
        ($op:ident: $($name:ident)*) => {
            match formula.partial {
                None if const { $op::OP.arity() == 3 } => {
                    padded([out], [a, b, c], lane_loop!(3 => 1, M, |[a, b, c]| [$op::value::<T, M>([a, b, c, a])]))
                }
                None => padded([out], [a, b], lane_loop!(2 => 1, M, |[a, b]| [$op::value::<T, M>([a, b, a, a])])),
                $(Some(Partial::$name) if const { $op::OP.has(Partial::$name) && !$op::OP.has_plain_slopes() } => {
                    padded([out], operands, lane_loop!(4 => 1, M, |point| {
                        [partial::<$op, T, M>(Partial::$name, point)]
                    }))
                })*
                _ => one_by_one(formula, out, operands),
            }
        };
    }
    specialized!(formula.op, It => lines!(It: A B Aa Ab Bb), _ => one_by_one(formula, out, operands));
}

/// `y = op(a, b)` and its partial in a, in one go, since most partials share the work of their values.
#[inline(never)]
pub(crate) fn evaluate_with_partial<T: Format>(
    op: Op,
    [y, da]: [Cells<T>; 2],
    [a, b]: [Cells<T>; 2],
) {
    let apart = || {
        evaluate(op.into(), y, [a, b, a, a]);
        evaluate(op.with(Partial::A), da, [a, b, y, y]);
    };
    if needs_library(op, a) {
        return apart();
    }
    specialized!(op,
        It => if const { It::OP.has(Partial::A) && !It::OP.has_plain_slopes() } {
            padded([y, da], [a, b], lane_loop!(2 => 2, M, |[a, b]| {
                let y = It::value::<T, M>([a, b, a, a]);
                [y, partial::<It, T, M>(Partial::A, [a, b, y, y])]
            }))
        },
        _ => apart()
    );
}

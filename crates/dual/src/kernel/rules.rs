//! The table of primitives, applied to a tile at a time.

use std::cell::Cell;

use pulp::{Simd, WithSimd};

use super::loops::{Cells, map};
use super::simd::dispatch;
use crate::Precision;
use crate::primitive::elementary::{Elementary, Library};
use crate::primitive::polynomial::{LARGEST_ANGLE, Polynomial};
use crate::primitive::{Op, Partial};
use crate::sweep::scalar;

/// The compiler enters the vector form of a loop only with this many lanes to do.
const GROUP: usize = 16;

/// Evaluates `$fast` with `$constant` bound to `$op` as a constant if its rule vectorises, so that
/// each gets a loop of its own, and `$slow` otherwise.
macro_rules! specialized {
    ($op:expr, $constant:ident => $fast:expr, _ => $slow:expr) => {
        specialized!(@each $op, $constant, $fast, $slow,
            Div Recip Cube Sqrt Exp Ln Ln1p Tanh Sigmoid Softplus LogAddExp Sin Cos Abs Relu Max Min
            Keep Less LessOrEqual NearLess NearLessOrEqual ExactLess ExactLessOrEqual ExactEqual)
    };
    (@each $op:expr, $constant:ident, $fast:expr, $slow:expr, $($name:ident)*) => {
        match $op {
            $(Op::$name => {
                const $constant: Op = Op::$name;
                $fast
            })*
            _ => $slow,
        }
    };
}

/// A function that runs `$rule` over all lanes, with `$math` bound to the level's polynomials.
macro_rules! lane_loop {
    ($inputs:literal => $outputs:literal, $math:ident, |$point:pat_param| $rule:expr) => {{
        struct Loop<'a, T>([Cells<'a, T>; $outputs], [Cells<'a, T>; $inputs]);

        impl<T: Precision> WithSimd for Loop<'_, T> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, _: S) {
                self.run::<Polynomial<S>>();
            }
        }

        impl<T: Precision> Loop<'_, T> {
            #[inline(always)]
            fn run<$math: Elementary<T>>(self) {
                let len = self.0[0].len();
                let (outputs, inputs) = (
                    self.0.map(|lanes| &lanes[..len]),
                    self.1.map(|lanes| &lanes[..len]),
                );
                for lane in 0..len {
                    let $point = inputs.map(|lanes| lanes[lane].get());
                    outputs
                        .iter()
                        .zip($rule)
                        .for_each(|(lanes, result)| lanes[lane].set(result));
                }
            }
        }

        |outputs, inputs| dispatch(Loop(outputs, inputs))
    }};
}

type LaneLoop<T, const IN: usize, const OUT: usize> = fn([Cells<T>; OUT], [Cells<T>; IN]);

/// Gives a loop whole groups only, padding the last. A long rule costs as much for one stray lane
/// as for a whole vector.
#[inline(never)]
fn padded<T: Precision, const IN: usize, const OUT: usize>(
    outputs: [Cells<T>; OUT],
    inputs: [Cells<T>; IN],
    run: LaneLoop<T, IN, OUT>,
) {
    let len = outputs[0].len();
    let whole = len - len % GROUP;
    if whole == len {
        return run(outputs, inputs);
    }
    let buffer = || [T::one(); GROUP].map(Cell::new);
    let (operands, results) = (inputs.map(|_| buffer()), outputs.map(|_| buffer()));
    operands.iter().zip(inputs).for_each(|(buffer, lanes)| {
        buffer
            .iter()
            .zip(&lanes[whole..len])
            .for_each(|(to, from)| to.set(from.get()))
    });
    run(outputs.map(|lanes| &lanes[..whole]), inputs);
    run(
        results.each_ref().map(|buffer| &buffer[..]),
        operands.each_ref().map(|buffer| &buffer[..]),
    );
    results.iter().zip(outputs).for_each(|(buffer, lanes)| {
        lanes[whole..len]
            .iter()
            .zip(buffer)
            .for_each(|(to, from)| to.set(from.get()))
    });
}

/// In one go, since most slopes share the work of their values.
#[inline(always)]
fn value_and_slope<T: Precision, M: Elementary<T>>(op: Op, a: T, b: T) -> [T; 2] {
    let y = op.value::<T, M>(a, b);
    [y, op.formula::<T, M>(Partial::A, [a, b, y, y])]
}

/// `y = op(a, b)`, and its slope in a if there is a place for it.
#[inline(never)]
pub(super) fn evaluate<T: Precision>(
    op: Op,
    y: Cells<T>,
    slope: Option<Cells<T>>,
    a: Cells<T>,
    b: Cells<T>,
) {
    let one_by_one = || {
        map(y, [a, b], |[a, b]| op.value::<T, Library>(a, b));
        slope.into_iter().for_each(|slope| {
            map(slope, [a, b, y, y], |point| {
                scalar::partial(op, Partial::A, point)
            })
        });
    };
    let is_large = |a: &Cell<T>| a.get().abs() > T::constant(LARGEST_ANGLE);
    if matches!(op, Op::Sin | Op::Cos) && a.iter().fold(false, |found, a| found | is_large(a)) {
        return one_by_one();
    }
    specialized!(op,
        OP => match slope {
            Some(slope) => padded([y, slope], [a, b], lane_loop!(2 => 2, M, |[a, b]| {
                value_and_slope::<T, M>(OP, a, b)
            })),
            None => padded([y], [a, b], lane_loop!(2 => 1, M, |[a, b]| [OP.value::<T, M>(a, b)])),
        },
        _ => one_by_one()
    );
}

/// A partial other than the slope in a, at each point [a, b, y, da].
#[inline(never)]
pub(super) fn differentiate<T: Precision>(
    op: Op,
    partial: Partial,
    out: Cells<T>,
    point: [Cells<T>; 4],
) {
    let one_by_one = || map(out, point, |point| scalar::partial(op, partial, point));
    macro_rules! partials {
        ($op:ident: $($name:ident)*) => {
            match partial {
                $(Partial::$name if const { $op.has(Partial::$name) } => {
                    padded([out], point, lane_loop!(4 => 1, M, |point| {
                        [$op.formula::<T, M>(Partial::$name, point)]
                    }))
                })*
                _ => one_by_one(),
            }
        };
    }
    specialized!(op, OP => partials!(OP: B Aa Ab Bb), _ => one_by_one());
}

//! The table of primitives, applied to a tile at a time.

use std::cell::Cell;

use super::loops::{Cells, map};
use super::simd::vectorized;
use crate::Precision;
use crate::primitive::elementary::{LARGEST_ANGLE, Library, Polynomial};
use crate::primitive::{Op, Partial};
use crate::sweep::scalar;

/// Evaluates `$fast` with `$constant` bound to `$op` as a constant if its rule vectorises, so that
/// each gets a loop of its own, and `$slow` otherwise.
macro_rules! specialized {
    ($op:expr, $constant:ident => $fast:expr, _ => $slow:expr) => {
        specialized!(@each $op, $constant, $fast, $slow,
            Div Recip Cube Sqrt Exp Ln Ln1p Tanh Sigmoid Softplus LogAddExp Abs Relu Max Min Keep
            Less LessOrEqual Sin Cos)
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

/// `y = op(a, b)`, and its slope in a if there is a place for it.
#[inline(never)]
pub(super) fn evaluate<T: Precision>(
    op: Op,
    y: Cells<T>,
    slope: Option<Cells<T>>,
    a: Cells<T>,
    b: Cells<T>,
) {
    // Tanh's slope shares its exponential with the value, so the two go in one loop.
    if let (Op::Tanh, Some(slope)) = (op, slope) {
        return vectorized(
            #[inline(always)]
            || {
                for ((y, slope), a) in y.iter().zip(slope).zip(a) {
                    let a = a.get();
                    let value = Op::Tanh.value::<T, Polynomial>(a, a);
                    y.set(value);
                    slope.set(Op::Tanh.formula::<T, Polynomial>(Partial::A, [a, a, value, value]));
                }
            },
        );
    }
    let is_large = |a: &Cell<T>| a.get().abs() > T::constant(LARGEST_ANGLE);
    if matches!(op, Op::Sin | Op::Cos)
        && vectorized(
            #[inline(always)]
            || a.iter().fold(false, |found, a| found | is_large(a)),
        )
    {
        map(y, [a], |[a]| op.value::<T, Library>(a, a));
        return slope
            .into_iter()
            .for_each(|slope| map(slope, [a], |[a]| scalar::partial(op, Partial::A, [a; 4])));
    }
    specialized!(op,
        OP => vectorized(#[inline(always)] || map(y, [a, b], #[inline(always)] |[a, b]| OP.value::<T, Polynomial>(a, b))),
        _ => map(y, [a, b], |[a, b]| op.value::<T, Library>(a, b))
    );
    if let Some(slope) = slope {
        differentiate(op, Partial::A, slope, [a, b, y, y]);
    }
}

/// One partial at each point [a, b, y, da].
#[inline(never)]
pub(super) fn differentiate<T: Precision>(
    op: Op,
    partial: Partial,
    out: Cells<T>,
    point: [Cells<T>; 4],
) {
    macro_rules! partials {
        ($op:ident: $($name:ident)*) => {
            match partial {
                $(Partial::$name if const { $op.has(Partial::$name) } => vectorized(
                    #[inline(always)]
                    || map(out, point, #[inline(always)] |point| $op.formula::<T, Polynomial>(Partial::$name, point)),
                ),)*
                _ => map(out, [], |[]| T::zero()),
            }
        };
    }
    specialized!(op,
        OP => partials!(OP: A B Aa Ab Bb),
        _ => map(out, point, |point| scalar::partial(op, partial, point))
    );
}

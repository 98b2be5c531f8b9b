//! Arithmetic and functions of arrays, entry by entry.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_traits::Float;

use super::{Array, misfit, operation};
use crate::ir::View;
use crate::list::MapEach;
use crate::op::{Against, Number, Op, Partial};
use crate::trace::Var;
use crate::trace::composite::{Factor, UNROLLED_POWER, unrolled_power};
use crate::trace::current::with_recorder;
use crate::trace::methods::{with_special_functions, with_unary_functions};

macro_rules! unary {
    ($([$($name:ident $op:ident $doc:literal),*])*) => {$($(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self) -> Self {
            self.unary(Op::$op)
        }
    )*)*};
}

macro_rules! special {
    ([$($name:ident $op:ident $doc:literal),*] [$($shaped:ident($($shape:ident),*) $kind:ident $shaped_doc:literal),*]) => {
        $(
            #[doc = $doc]
            #[track_caller]
            pub fn $name(self) -> Self {
                let x = if Op::$op == Op::BesselI0e { self.abs() } else { self };
                x.binary(Op::$op, 0.0.into())
            }
        )*
        $(
            #[doc = $shaped_doc]
            #[track_caller]
            pub fn $shaped(self $(, $shape: impl Into<Self>)*) -> Self {
                Self::entry_by_entry(&[self $(, $shape.into())*], &|row| {
                    let &[x $(, $shape)*] = row else { unreachable!("a row has each argument") };
                    x.$shaped($($shape),*)
                })
            }
        )*
    };
}

macro_rules! binary {
    ($($name:ident |$a:ident, $b:ident| $result:expr, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            let ($a, $b): (Self, Self) = (self, other.into());
            $result
        }
    )*};
}

/// Elementwise functions.
impl Array {
    with_unary_functions!(unary!());
    with_special_functions!(special);

    binary! {
        x_ln_y |a, b| a.binary(Op::XLnY, b), "x ln y, which is 0 where x is, whatever y.";
        max |a, b| a.binary(Op::Max, b), "The larger, ignoring a NaN. A tie splits the slope in half.";
        min |a, b| a.binary(Op::Min, b), "The smaller, ignoring a NaN. A tie splits the slope in half.";
        hypot |a, b| a.binary(Op::Hypot, b), "√(x² + other²), without overflow.";
        atan2 |a, b| a.binary(Op::Atan2, b), "The angle of the point (other, self).";
        powf |a, b| a.binary(if b.active { Op::Pow } else { Op::PowFixed }, b), "x^other.";
        above |a, b| b.binary(Op::Less, a), "A mask for [`select`](Self::select): 1 where `self > other`, else 0.";
        below |a, b| a.binary(Op::Less, b), "A mask: 1 where `self < other`, else 0.";
        at_least |a, b| b.binary(Op::LessOrEqual, a), "A mask: 1 where `self >= other`, else 0.";
        at_most |a, b| a.binary(Op::LessOrEqual, b), "A mask: 1 where `self <= other`, else 0.";
        equals |a, b| a.binary(Op::Equal, b), "A mask: 1 where `self == other`, else 0.";
    }

    /// x^n.
    #[track_caller]
    pub fn powi(self, n: i32) -> Self {
        if n != 0 && n.unsigned_abs() <= UNROLLED_POWER {
            unrolled_power(self, n)
        } else if n.unsigned_abs() > 1 << f32::MANTISSA_DIGITS {
            // In f32 an odd exponent this large would round to an even one.
            self.powi(n / 2).powi(2) * self.powi(n % 2)
        } else {
            self.powf(f64::from(n))
        }
    }

    /// x held between two bounds. NaN stays NaN, and crossed bounds give `high`.
    #[track_caller]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.binary(Op::AtLeast, low.into())
            .binary(Op::AtMost, high.into())
    }

    /// With `self` as a mask: `then` where it is not zero and `otherwise` elsewhere. An infinity
    /// or NaN on the losing side reaches neither the value nor any derivative.
    #[track_caller]
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let unset = self.equals(0.0);
        then.into().binary(Op::Keep, 1.0 - unset) + otherwise.into().binary(Op::Keep, unset)
    }

    #[track_caller]
    pub(super) fn unary(self, op: Op) -> Self {
        let active = self.active && op.has(Partial::A);
        let array = self.placed();
        let y = Self::push(&[array], (self.rows(), self.columns()), active, |_, out| {
            Ok(operation(op, vec![array.input()], View::of_grid(out)))
        });
        Self::watch(op, [array, array, y]);
        y
    }

    /// Records what goes with an operation, as [`watch::scalar`](crate::trace::watch) does for scalars.
    fn watch(op: Op, [a, b, y]: [Self; 3]) {
        let marker = op.marker([Some(a), Some(b), Some(y)], || None);
        let watched = marker.map(|it| it.0).or(op.is_watched().then_some(op));
        let Some(watched) = watched.filter(|_| a.active || b.active) else {
            return;
        };
        let [is_marked, is_guarded] = with_recorder(|it| Ok(it.trace.kinks.meet(watched)));
        match marker {
            Some((_, _, b)) if is_marked => _ = a.binary(watched, b.unwrap_or_else(|| 0.0.into())),
            None if is_guarded => {
                let [a, b, epsilon] =
                    [a.detach(), b.detach(), Var::epsilon().into()].map_each(Lanes);
                let ties = watched.tie_in(a, b, epsilon).0;
                if ties.sum() != 0.0 {
                    ties.to_vec().into_iter().for_each(|tie| _ = tie == 0.0);
                }
            }
            _ => {}
        }
    }

    #[track_caller]
    fn common_shape(arrays: &[Self]) -> (usize, usize) {
        let common = |a: usize, b: usize| match (a, b) {
            (1, size) | (size, 1) => Some(size),
            _ => (a == b).then_some(a),
        };
        let mut shape = (1, 1);
        for array in arrays {
            let Some(wider) = common(shape.0, array.rows()).zip(common(shape.1, array.columns()))
            else {
                misfit(format!(
                    "a {} x {} array and a {} array do not broadcast to one shape",
                    shape.0,
                    shape.1,
                    array.shape()
                ))
            };
            shape = wider;
        }
        shape
    }

    /// A function that is not in the table, of one entry of each of these.
    #[track_caller]
    fn entry_by_entry(arguments: &[Self], function: &dyn Fn(&[Var]) -> Var) -> Self {
        let (rows, columns) = Self::common_shape(arguments);
        let column = |argument: &Self| {
            let argument = argument.placed();
            let grid = argument.grid.broadcast(rows, columns);
            Self { grid, ..argument }.reshape(rows * columns, 1)
        };
        let table = Self::concat_columns(&Vec::from_iter(arguments.iter().map(column)));
        table
            .map_rows(|row| vec![function(row)])
            .reshape(rows, columns)
    }

    #[track_caller]
    pub(super) fn binary(self, op: Op, other: Self) -> Self {
        let shape = Self::common_shape(&[self, other]);
        let is_zero = |it: Self| {
            let is_lone = it.len() == 1 && it.table.is_none();
            is_lone && with_recorder(|recorder| Ok(recorder.is_literal_zero(it.grid.start)))
        };
        let op = match (self.active, other.active) {
            _ if !op.is_comparison() => op,
            (false, false) => op,
            (true, true) => op.watched(Against::Moving),
            _ if is_zero(self) || is_zero(other) => op.watched(Against::Zero),
            _ => op.watched(Against::Fixed),
        };
        let active = (self.active && op.has(Partial::A)) || (other.active && op.has(Partial::B));
        let operands = [self, other].map_each(Self::placed);
        let y = Self::push(&operands, shape, active, |_, out| {
            let broadcast = |it: Self| {
                View::of_grid(it.place().broadcast(out.rows, out.columns)).read(it.active)
            };
            Ok(operation(
                op,
                operands.map_each(broadcast).into(),
                View::of_grid(out),
            ))
        });
        Self::watch(op, [operands[0], operands[1], y]);
        y
    }
}

/// An array as the table's formulas see it.
#[derive(Clone, Copy)]
struct Lanes(Array);

impl Number for Lanes {
    fn constant(value: f64) -> Self {
        Self(value.into())
    }

    fn apply(op: Op, [a, b, ..]: [Self; 4]) -> Self {
        Self(if op.arity() == 1 {
            a.0.unary(op)
        } else {
            a.0.binary(op, b.0)
        })
    }
}

impl Factor for Array {
    fn unary(self, op: Op) -> Self {
        Self::unary(self, op)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        impl<Other: Into<Array>> $op<Other> for Array {
            type Output = Self;
            #[track_caller]
            fn $method(self, other: Other) -> Self {
                self.binary(Op::$op, other.into())
            }
        }

        impl<Other: Into<Array>> $assign<Other> for Array {
            #[track_caller]
            fn $assign_method(&mut self, other: Other) {
                *self = self.$method(other);
            }
        }

        operators!(@left $op $method Var);
        operators!(@left $op $method f64);
    )*};
    (@left $op:ident $method:ident $scalar:ty) => {
        impl $op<Array> for $scalar {
            type Output = Array;
            #[track_caller]
            fn $method(self, other: Array) -> Array {
                Array::from(self).$method(other)
            }
        }
    };
}

operators!(
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign
);

impl Neg for Array {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}

//! Operators, comparisons and conversions for `Var` and `Dual`.
//!
//! The only plain operand type is `f64`: a second one would stop `2.0 * x` from inferring.

// All that the macro needs where it is called.
pub(crate) use std::cmp::Ordering;
pub(crate) use std::iter::{Product, Sum};
pub(crate) use std::ops::{
    Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign,
};

macro_rules! binary {
    ([$($generics:tt)*] $number:ty, $op:ident $method:ident, $assign:ident $assign_method:ident) => {
        binary!(@pair [$($generics)*] $number, $op $method, $number, $number);
        binary!(@pair [$($generics)*] $number, $op $method, $number, f64);
        binary!(@pair [$($generics)*] $number, $op $method, f64, $number);
        binary!(@assign [$($generics)*] $number, $method, $assign $assign_method, $number, &$number, f64, &f64);
    };
    (@pair [$($generics:tt)*] $number:ty, $op:ident $method:ident, $left:ty, $right:ty) => {
        binary!(@one [$($generics)*] $number, $op $method, $left, $right, $left, $right);
        binary!(@one [$($generics)*] $number, $op $method, &$left, $right, $left, $right);
        binary!(@one [$($generics)*] $number, $op $method, $left, &$right, $left, $right);
        binary!(@one [$($generics)*] $number, $op $method, &$left, &$right, $left, $right);
    };
    (@one [$($generics:tt)*] $number:ty, $op:ident $method:ident, $left:ty, $right:ty, $owned_left:ty, $owned_right:ty) => {
        impl<$($generics)*> $op<$right> for $left {
            type Output = $number;
            #[inline]
            #[track_caller]
            fn $method(self, other: $right) -> $number {
                let a: &$owned_left = &self;
                let b: &$owned_right = &other;
                <$number>::apply_op(Op::$op, (*a).into(), (*b).into())
            }
        }
    };
    (@assign $generics:tt $number:ty, $method:ident, $assign:ident $assign_method:ident, $($right:ty),*) => {
        $(binary!(@assign_one $generics $number, $method, $assign $assign_method, $right);)*
    };
    (@assign_one [$($generics:tt)*] $number:ty, $method:ident, $assign:ident $assign_method:ident, $right:ty) => {
        impl<$($generics)*> $assign<$right> for $number {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, other: $right) {
                *self = (*self).$method(other);
            }
        }
    };
}

macro_rules! comparison {
    ([$($generics:tt)*] $number:ty, $left:ty, $right:ty) => {
        impl<$($generics)*> PartialEq<$right> for $left {
            #[inline]
            #[track_caller]
            fn eq(&self, other: &$right) -> bool {
                <$number>::holds(Op::Equal, (*self).into(), (*other).into())
            }
        }

        // Each relation asks its own question, so a replay is held to that answer and no more.
        impl<$($generics)*> PartialOrd<$right> for $left {
            #[track_caller]
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                if self.lt(other) {
                    Some(Ordering::Less)
                } else if self.gt(other) {
                    Some(Ordering::Greater)
                } else {
                    self.eq(other).then_some(Ordering::Equal)
                }
            }
            #[inline]
            #[track_caller]
            fn lt(&self, other: &$right) -> bool {
                <$number>::holds(Op::Less, (*self).into(), (*other).into())
            }
            #[inline]
            #[track_caller]
            fn le(&self, other: &$right) -> bool {
                <$number>::holds(Op::LessOrEqual, (*self).into(), (*other).into())
            }
            #[inline]
            #[track_caller]
            fn gt(&self, other: &$right) -> bool {
                <$number>::holds(Op::Less, (*other).into(), (*self).into())
            }
            #[inline]
            #[track_caller]
            fn ge(&self, other: &$right) -> bool {
                <$number>::holds(Op::LessOrEqual, (*other).into(), (*self).into())
            }
        }
    };
}

macro_rules! fold {
    ([$($generics:tt)*] $number:ty, $fold:ident $method:ident, $combine:expr, $empty:expr) => {
        impl<$($generics)*> $fold for $number {
            #[inline]
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                items.reduce($combine).unwrap_or(Self::constant($empty))
            }
        }

        impl<'a, $($generics)*> $fold<&'a $number> for $number {
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.copied().$method()
            }
        }
    };
}

macro_rules! operators {
    ([$($generics:tt)*] $number:ty) => { const _: () = {
        use $crate::trace::operators::*;

        binary!([$($generics)*] $number, Add add, AddAssign add_assign);
        binary!([$($generics)*] $number, Sub sub, SubAssign sub_assign);
        binary!([$($generics)*] $number, Mul mul, MulAssign mul_assign);
        binary!([$($generics)*] $number, Div div, DivAssign div_assign);
        binary!([$($generics)*] $number, Rem rem, RemAssign rem_assign);
        comparison!([$($generics)*] $number, $number, $number);
        comparison!([$($generics)*] $number, $number, f64);
        comparison!([$($generics)*] $number, f64, $number);
        fold!([$($generics)*] $number, Sum sum, Add::add, 0.0);
        fold!([$($generics)*] $number, Product product, Mul::mul, 1.0);

        impl<$($generics)*> Neg for $number {
            type Output = Self;
            #[inline]
            fn neg(self) -> Self {
                Self::apply_op(Op::Neg, self, self)
            }
        }

        impl<$($generics)*> Neg for &$number {
            type Output = $number;
            #[inline]
            fn neg(self) -> $number {
                -*self
            }
        }

        impl<$($generics)*> $crate::trace::real::Accepts<f64> for $number {
            #[inline]
            fn accept(value: f64) -> Self {
                Self::constant(value)
            }
        }

        impl<$($generics)*> From<f64> for $number {
            #[inline]
            fn from(value: f64) -> Self {
                Self::constant(value)
            }
        }
    }; };
}

pub(crate) use {binary, comparison, fold, operators};

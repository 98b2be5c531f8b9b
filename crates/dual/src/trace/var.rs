//! The variable that closures compute with while they are recorded.

use std::fmt;
use std::num::FpCategory;

use num_traits::{Float, ToPrimitive};

use super::current;
use super::real::{Lifted, Primitives};
use super::tag::Tag;
use super::{Array, Real};
use super::{operations, watch};
use crate::op::custom::VectorPrimitive;
use crate::op::{Op, Partial};

/// A number whose operations a [`Function`](crate::Function) records.
///
/// It has the methods and operators of `f64`, mixes with `f64` operands, and is a
/// `num_traits::Float`. It is valid only during the call of the closure that it came from, on that
/// thread; [constants](Self::constant) are valid anywhere.
///
/// Comparisons and casts to integers are checked on every replay, so `if` and `while` are safe.
/// `to_f64` is `None` while there is a derivative to lose: [`detach`](Self::detach) first.
///
/// ```
/// use dual::{Function, Var};
///
/// let mut f = Function::new(|x: &[Var]| if x[0] > 0.0 { 2.0 * x[0].ln() } else { -x[0] });
/// assert_eq!(f.gradient(&[4.0])?, [0.5]);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Var {
    pub(crate) value: f64,
    pub(crate) tag: Tag,
}

impl Var {
    /// A number with no derivative.
    #[inline]
    #[must_use]
    pub const fn constant(value: f64) -> Self {
        Self {
            value,
            tag: Tag::CONSTANT,
        }
    }

    /// Evaluates a comparison, and has every replay check that it comes out the same.
    #[inline]
    #[track_caller]
    fn holds(comparison: Op, a: Self, b: Self) -> bool {
        if comparison == Op::SignBit {
            watch::scalar(comparison, [a; 3]);
        }
        operations::guard(comparison, a, b)
    }

    /// The value as a plain float. The function checks that the derivative so lost does not matter.
    #[track_caller]
    fn converted(self) -> Option<f64> {
        let value = self.pinned();
        if self.tag.is_active() {
            current::with_recorder(|recorder| {
                recorder.trace.has_conversions = true;
                Ok(())
            });
        }
        Some(value)
    }

    /// The value for a text, which a closure could parse or test as it could a plain float.
    fn shown(self) -> f64 {
        let is_current =
            current::try_with_recorder(|recorder| recorder.can_read(self.tag.recording()));
        if self.tag != Tag::CONSTANT && is_current == Some(true) && !std::thread::panicking() {
            self.converted();
        }
        self.value
    }

    /// A limit of the format that the current recording runs in.
    fn limit(of_f64: f64, of_f32: f32) -> Self {
        Self::constant(if current::is_single_precision() {
            of_f32.into()
        } else {
            of_f64
        })
    }

    fn category(self) -> FpCategory {
        let size = self.detach().abs();
        if size == 0.0 {
            FpCategory::Zero
        } else if size < Self::min_positive_value() {
            FpCategory::Subnormal
        } else if size < f64::INFINITY {
            FpCategory::Normal
        } else if self.is_nan() {
            FpCategory::Nan
        } else {
            FpCategory::Infinite
        }
    }

    fn decoded(self) -> (u64, i16, i8) {
        match self.pinned() {
            value if current::is_single_precision() => (value as f32).integer_decode(),
            value => value.integer_decode(),
        }
    }

    /// The value, with guards that send any replay that gets another back to the closure.
    #[track_caller]
    fn pinned(self) -> f64 {
        if !self.is_nan() {
            let still = if self.tag.is_active() {
                self.detach()
            } else {
                self
            };
            Self::holds(Op::Equal, still, Self::constant(self.value));
            Self::holds(Op::SignBit, still, still);
        }
        self.value
    }
}

/// Numbers that are variables already, or plain.
pub(super) fn variables<E: Into<Var> + Copy>(numbers: &[E]) -> Vec<Var> {
    numbers.iter().map(|&number| number.into()).collect()
}

super::methods::methods!([] Var);
super::operators::operators!([] Var);
#[cfg(feature = "nalgebra")]
super::nalgebra::real_field!([] Var);

impl Real for Var {}

impl Primitives for Var {
    const IS_TAPED: bool = true;

    #[inline(always)]
    fn from_literal(value: f64) -> Self {
        Self::constant(value)
    }

    #[inline]
    #[track_caller]
    fn apply_op(op: Op, a: Self, b: Self) -> Self {
        let op = if op.is_comparison() {
            operations::watched(op, a, b)
        } else {
            op
        };
        let y = operations::apply(op, a, b);
        watch::scalar(op, [a, b, y]);
        y
    }

    #[track_caller]
    fn apply_fused(a: Self, b: Self, c: Self) -> Self {
        operations::multiply_add([a, b, c])
    }

    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self {
        Lifted::partial(op, partial, [a, b, y])
    }

    fn factors_of(op: Op, partial: Partial, point: [Self; 3]) -> [Self; 2] {
        Lifted::factors(op, partial, point)
    }

    fn apply_custom(primitive: &VectorPrimitive, x: &[Self]) -> Vec<Self> {
        match x
            .iter()
            .map(|&x| Self::as_literal(x))
            .collect::<Option<Vec<f64>>>()
        {
            Some(x) => f64::apply_custom(primitive, &x)
                .into_iter()
                .map(Self::constant)
                .collect(),
            None => Array::row(x).apply_custom(primitive).to_vec(),
        }
    }

    #[inline]
    fn peek(number: Self) -> f64 {
        number.value
    }

    #[inline]
    fn is_passive(number: Self) -> bool {
        !number.tag.is_active()
    }

    #[inline]
    fn as_literal(number: Self) -> Option<f64> {
        (number.tag == Tag::CONSTANT).then_some(number.value)
    }
}

/// Each has its own, and not the trait's default, so that a report can name the caller's line.
macro_rules! casts {
    ($($method:ident $integer:ty),*) => {$(
        #[track_caller]
        fn $method(&self) -> Option<$integer> {
            self.trunc().pinned().$method()
        }
    )*};
}

impl ToPrimitive for Var {
    casts!(
        to_i32 i32, to_i64 i64, to_i128 i128, to_isize isize, to_u32 u32, to_u64 u64, to_u128 u128,
        to_usize usize
    );

    /// `None` for a variable with a derivative, which a cast would silently drop.
    #[track_caller]
    fn to_f64(&self) -> Option<f64> {
        if self.tag.is_active() {
            None
        } else {
            Some(self.pinned())
        }
    }
}

/// Shows the value. Text counts as a conversion to a plain float, so each new point records again.
impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.shown(), f)
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Var").field(&self.shown()).finish()
    }
}

//! The variable that closures compute with while they are recorded.

use std::fmt;
use std::num::FpCategory;

use num_traits::{Float, ToPrimitive};

use super::current::{self, Tag};
use super::real::{Lifted, Primitives};
use super::{Array, Real};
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
    fn holds(comparison: Op, a: Self, b: Self) -> bool {
        current::guard(comparison, a, b)
    }

    /// The value as a plain float. The function checks that the derivative so lost does not matter.
    #[cfg(feature = "nalgebra")]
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
    fn pinned(self) -> f64 {
        if !self.is_nan() {
            let still = if self.tag.is_active() {
                self.detach()
            } else {
                self
            };
            Self::holds(Op::Equal, still, Self::constant(self.value));
            Self::holds(Op::SignBit, self, self);
        }
        self.value
    }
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
            current::watched(op, a, b)
        } else {
            op
        };
        current::apply(op, a, b)
    }

    #[track_caller]
    fn apply_fused(a: Self, b: Self, c: Self) -> Self {
        current::multiply_add([a, b, c])
    }

    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self {
        Lifted::partial(op, partial, [a, b, y])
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

impl ToPrimitive for Var {
    fn to_i64(&self) -> Option<i64> {
        self.trunc().pinned().to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.trunc().pinned().to_u64()
    }

    fn to_i128(&self) -> Option<i128> {
        self.trunc().pinned().to_i128()
    }

    fn to_u128(&self) -> Option<u128> {
        self.trunc().pinned().to_u128()
    }

    /// `None` for a variable with a derivative, which a cast would silently drop.
    fn to_f64(&self) -> Option<f64> {
        (!self.tag.is_active()).then(|| self.pinned())
    }
}

/// Shows the value at the recorded point. Replays print nothing, and the text is not guarded.
impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.value, f)
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Var").field(&self.value).finish()
    }
}

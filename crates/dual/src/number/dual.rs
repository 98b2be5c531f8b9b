//! Forward-mode dual numbers.

use std::fmt;
use std::num::FpCategory;

use num_traits::ToPrimitive;

use super::real::Primitives;
use crate::primitive::{Op, Partial};
use crate::tape::recorder::fail;
use crate::{Real, VectorPrimitive};

/// A value and its derivative along one direction: x + tε with ε² = 0.
///
/// Squaring 3 + ε gives 9 + 6ε + ε² = 9 + 6ε, and 6 is the slope of x² at 3. Nest duals for higher
/// derivatives. Comparisons look at the value only.
///
/// ```
/// use dual::Dual;
///
/// let x = Dual::new(Dual::new(2.0, 1.0), Dual::new(1.0, 0.0));
/// assert_eq!(x.powi(3).tangent().tangent(), 12.0);
/// ```
#[derive(Clone, Copy, Default)]
pub struct Dual<T = f64> {
    value: T,
    /// `None` is a structural zero, which absorbs an infinite slope. A computed zero must not.
    tangent: Option<T>,
}

impl<T: Real> Dual<T> {
    /// A number that moves at the rate `tangent`.
    #[inline]
    #[must_use]
    pub fn new(value: T, tangent: T) -> Self {
        Self {
            value,
            tangent: (!tangent.is_zero()).then_some(tangent),
        }
    }

    /// A number with no derivative.
    #[inline]
    #[must_use]
    pub fn constant(value: f64) -> Self {
        Self {
            value: T::constant(value),
            tangent: None,
        }
    }

    /// The value.
    #[inline]
    #[must_use]
    pub fn value(self) -> T {
        self.value
    }

    /// The derivative.
    #[inline]
    #[must_use]
    pub fn tangent(self) -> T {
        self.tangent.unwrap_or_else(T::zero)
    }

    /// This operand's part in the tangent of a result: one `partial` of `op`, times its own.
    #[inline(always)]
    fn contribution(self, other: Self, op: Op, partial: Partial, [a, b, y]: [T; 3]) -> Option<T> {
        let tangent = self.tangent.filter(|_| op.has(partial))?;
        let slope = T::partial_of(op, partial, a, b, y);
        let first_order = matches!(partial, Partial::A | Partial::B);
        if first_order && op.ignores(partial, other.value, other.tangent.is_none(), slope) {
            return None;
        }
        Some(slope * tangent)
    }

    /// The chain rule for a quantity whose partials in a and b are `partials`.
    #[inline(always)]
    fn chain(value: T, op: Op, partials: [Partial; 2], a: Self, b: Self, y: T) -> Self {
        let point = [a.value, b.value, y];
        let through_a = a.contribution(b, op, partials[0], point);
        let through_b = b.contribution(a, op, partials[1], point);
        let tangent = match (through_a, through_b) {
            (Some(through_a), Some(through_b)) => Some(through_a + through_b),
            _ => through_a.or(through_b),
        };
        Self { value, tangent }
    }

    #[inline]
    pub(super) fn holds(comparison: Op, a: Self, b: Self) -> bool {
        match comparison {
            Op::Less => a.value < b.value,
            Op::LessOrEqual => a.value <= b.value,
            Op::Equal => a.value == b.value,
            _ => a.value.is_sign_negative(),
        }
    }

    /// Whether the number is exactly `value` with no derivative, at every level.
    #[inline]
    pub(super) fn is_fixed_at(self, value: f64) -> bool {
        self.tangent.is_none()
            && if value == 0.0 {
                self.value.is_zero()
            } else {
                self.value.is_one()
            }
    }

    /// A limit of the innermost float's format.
    pub(super) fn limit(of_f64: f64, of_f32: f32) -> Self {
        let single = T::as_literal(T::epsilon()) == Some(f32::EPSILON.into());
        Self::constant(if single { of_f32.into() } else { of_f64 })
    }

    pub(super) fn category(self) -> FpCategory {
        self.value.classify()
    }

    pub(super) fn decoded(self) -> (u64, i16, i8) {
        self.value.integer_decode()
    }
}

impl<T: Real> Real for Dual<T> {}

impl<T: Real> Primitives for Dual<T> {
    #[inline(always)]
    fn from_literal(value: f64) -> Self {
        Self::constant(value)
    }

    #[inline(always)]
    fn apply_op(op: Op, a: Self, b: Self) -> Self {
        let y = T::apply_op(op, a.value, b.value);
        Self::chain(y, op, [Partial::A, Partial::B], a, b, y)
    }

    #[inline(always)]
    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self {
        // The table's second partials are more careful than the derivatives of its first.
        let next = match partial {
            Partial::A => [Partial::Aa, Partial::Ab],
            Partial::B => [Partial::Ab, Partial::Bb],
            _ => return second_partial(op, partial, a, b, y),
        };
        let slope = T::partial_of(op, partial, a.value, b.value, y.value);
        Self::chain(slope, op, next, a, b, y.value)
    }

    fn apply_custom(primitive: &VectorPrimitive, x: &[Self]) -> Vec<Self> {
        let mut point: Vec<T> = x.iter().map(|x| x.value).collect();
        let values = T::apply_custom(primitive, &point).into_iter();
        if x.iter().all(|x| x.tangent.is_none()) {
            return values
                .map(|value| Self {
                    value,
                    tangent: None,
                })
                .collect();
        }
        point.extend(x.iter().map(|x| x.tangent()));
        let tangent_map = primitive.tangent_map().unwrap_or_else(|error| fail(error));
        let tangents = T::apply_custom(&tangent_map, &point);
        values
            .zip(tangents)
            .map(|(value, tangent)| Self {
                value,
                tangent: Some(tangent),
            })
            .collect()
    }

    #[inline]
    fn is_passive(number: Self) -> bool {
        number.tangent.is_none() && T::is_passive(number.value)
    }

    #[inline]
    fn as_literal(number: Self) -> Option<f64> {
        T::as_literal(number.value).filter(|_| number.tangent.is_none())
    }
}

/// Out of line, since only third derivatives come here.
#[inline(never)]
fn second_partial<T: Real>(op: Op, partial: Partial, a: T, b: T, y: T) -> T {
    op.partial(partial, a, b, y)
}

impl<T: Real> ToPrimitive for Dual<T> {
    fn to_i64(&self) -> Option<i64> {
        self.value.to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.value.to_u64()
    }

    /// `None` for a number with a tangent, which a cast would silently drop.
    fn to_f64(&self) -> Option<f64> {
        self.tangent.map_or_else(|| self.value.to_f64(), |_| None)
    }
}

impl<T: Real> fmt::Debug for Dual<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dual")
            .field("value", &self.value)
            .field("tangent", &self.tangent())
            .finish()
    }
}

impl<T: Real> fmt::Display for Dual<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        fmt::Display::fmt(&self.value, f)?;
        f.write_str(" + ")?;
        fmt::Display::fmt(&self.tangent(), f)?;
        f.write_str("ε)")
    }
}

//! Forward-mode dual numbers.

use std::fmt;
use std::num::FpCategory;

use num_traits::ToPrimitive;

use super::signs;
use crate::list::MapEach;
use crate::op::custom::VectorPrimitive;
use crate::op::structure::{Inspect, Quality};
use crate::op::{Against, Op, Partial};
use crate::trace::Real;
use crate::trace::current::fail;
use crate::trace::real::{Lifted, Primitives};
use crate::trace::watch::guard_tie;

/// A value and its derivative along one direction: x + tε with ε² = 0.
///
/// Squaring 3 + ε gives 9 + 6ε + ε² = 9 + 6ε, and 6 is the slope of x² at 3. Nest duals for higher
/// derivatives. Comparisons look at the value only, `is_zero` too, and the tangent is that of the
/// branch taken. So after a shortcut such as `if x == 0.0 { 1.0 }` it is the shortcut's slope.
/// The functions in [`forward`](crate::forward) correct that, so use them in place of a bare `Dual`.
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
    rate: T,
    /// A whole word, so that a copy of the number never waits for a byte that was just stored.
    marks: usize,
}

/// Absent from a structural zero, which absorbs an infinite slope. A computed zero must not.
const MOVES: usize = 1;
/// It is huge by way of an exponential or a fixed infinity, so that a flat slope ends it.
const HAS_GROWN: usize = 2;

impl<T: Real> Dual<T> {
    /// A number that moves at the rate `tangent`.
    #[inline]
    #[must_use]
    pub fn new(value: T, tangent: T) -> Self {
        let is_fixed = T::is_passive(tangent) && tangent.is_zero();
        Self::of(value, (!is_fixed).then_some(tangent))
    }

    #[inline(always)]
    fn of(value: T, tangent: Option<T>) -> Self {
        Self {
            value,
            rate: tangent.unwrap_or_else(T::zero),
            marks: if tangent.is_some() { MOVES } else { 0 },
        }
    }

    #[inline(always)]
    fn grown_if(self, has_grown: bool) -> Self {
        Self {
            marks: self.marks | if has_grown { HAS_GROWN } else { 0 },
            ..self
        }
    }

    #[inline(always)]
    fn has_grown(self) -> bool {
        self.marks & HAS_GROWN != 0
    }

    /// A number with no derivative.
    #[inline]
    #[must_use]
    pub fn constant(value: f64) -> Self {
        Self::of(T::constant(value), None).grown_if(value.is_infinite())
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
        if self.moves() { self.rate } else { T::zero() }
    }

    /// Whether it has a tangent that is not a structural zero.
    #[inline(always)]
    pub(super) fn moves(self) -> bool {
        self.marks & MOVES != 0
    }

    /// The textbook's product serves unless a factor is zero, which may be structural, or a zero has met an infinity.
    #[inline(always)]
    fn product(a: Self, b: Self) -> Self {
        let product = Self::unchecked_product(a, b, usize::MAX);
        if Self::peek(product) != 0.0 && !Self::sum_of_tangents(product).is_nan() {
            product
        } else {
            Self::rebuilt(Self::careful_product(Self::rebuilt(a), Self::rebuilt(b)))
        }
    }

    #[cold]
    #[inline(never)]
    fn careful_product(a: Self, b: Self) -> Self {
        let y = a.value * b.value;
        Self::chain(y, Op::Mul, [Partial::A, Partial::B], a, b, y)
    }

    /// This operand's part in the tangent of a result: one `partial` of `op`, times its own.
    #[inline(always)]
    fn contribution(self, other: Self, op: Op, partial: Partial, point: [T; 3]) -> Option<T> {
        if !(self.moves() && op.has(partial)) {
            return None;
        }
        let [a, b, y] = point;
        if op.has_factors(partial) {
            return self.contribution_by_factors(op, partial, point);
        }
        let slope = T::partial_of(op, partial, a, b, y);
        let is_ignored = matches!(partial, Partial::A | Partial::B)
            && op.ignores(
                partial,
                Lifted(other.value),
                Self::is_passive(other),
                Lifted(slope),
            );
        let is_flattened =
            || self.has_grown() && op.flattens(Lifted(self.value), Lifted(point[2]), Lifted(slope));
        (!(is_ignored || is_flattened())).then(|| slope * self.rate)
    }

    #[inline(always)]
    fn contribution_by_factors(
        self,
        op: Op,
        partial: Partial,
        point @ [_, _, y]: [T; 3],
    ) -> Option<T> {
        let [first, second] = T::factors_of(op, partial, point).map_each(Lifted);
        let is_flattened = self.has_grown() && op.flattens(Lifted(self.value), Lifted(y), first);
        (!is_flattened).then(|| second.0 * (first.0 * self.rate))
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
        // Arithmetic makes no poles, so it only passes the mark on, and stays cheap.
        let has_grown = if op.is_arithmetic() {
            a.has_grown() | b.has_grown()
        } else {
            (T::IS_TAPED || is_huge(value))
                && Self::grows(
                    op,
                    Self::rebuilt(a),
                    Self::rebuilt(b),
                    [T::rebuilt(value), T::rebuilt(y)],
                )
        };
        Self::of(value, tangent).grown_if(has_grown)
    }

    /// An input that this direction leaves alone looks fixed too, so a pinned infinity keeps its
    /// tangent until something flattens it.
    #[cold]
    fn grows(op: Op, a: Self, b: Self, [value, y]: [T; 2]) -> bool {
        let is_pinned = |partial, other| {
            Self::is_passive(other) && op.is_pinned(partial, [a.value, b.value, y].map_each(Lifted))
        };
        let is_fixed = Self::is_passive(a) && Self::is_passive(b);
        (is_fixed
            || a.has_grown()
            || b.has_grown()
            || op.is_exponential(Lifted(b.value))
            || is_pinned(Partial::A, b)
            || is_pinned(Partial::B, a))
            && is_huge(value)
            && !a.is_at_a_pole()
            && !b.is_at_a_pole()
    }

    #[inline(always)]
    fn is_at_a_pole(self) -> bool {
        self.moves() && !self.has_grown() && is_huge(self.value)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn holds(comparison: Op, a: Self, b: Self) -> bool {
        Self::watch(comparison, [a, b, a]);
        match comparison {
            Op::Less => a.value < b.value,
            Op::LessOrEqual => a.value <= b.value,
            Op::Equal => a.value == b.value,
            _ => a.value.is_sign_negative(),
        }
    }

    /// Tells a driver in [`forward`](crate::forward) of a comparison, a kink or a jump that is tied.
    #[inline(always)]
    fn watch(op: Op, [a, b, y]: [Self; 3]) {
        let is_zero = |side: Self| Self::as_literal(side) == Some(0.0);
        let (watched, a, b) = match op.marker([a, b, y], || Self::constant(0.0)) {
            Some(marker) => marker,
            None if !op.is_comparison() && !op.is_watched() => return,
            None if is_zero(a) || is_zero(b) => (op.watched(Against::Zero), a, b),
            None if a.moves() && b.moves() => (op.watched(Against::Moving), a, b),
            None => (op.watched(Against::Fixed), a, b),
        };
        let sides = [Self::peek(a), Self::peek(b)];
        if T::IS_TAPED && (a.moves() || b.moves()) && signs::is_watching() {
            guard_tie(watched, a.value, b.value);
        }
        if (a.moves() || b.moves()) && watched.is_tied(sides[0], sides[1]) {
            signs::note_tie(watched, sides, [T::peek(a.rate), T::peek(b.rate)]);
        }
    }

    /// The value as a plain float, unless that would drop a tangent which no driver checks.
    #[cfg(feature = "nalgebra")]
    fn converted(self) -> Option<f64> {
        self.to_f64()
            .or_else(|| (!T::IS_TAPED && signs::note_conversion()).then(|| Self::peek(self)))
    }

    /// A limit of the innermost float's format.
    fn limit(of_f64: f64, of_f32: f32) -> Self {
        let single = T::as_literal(T::epsilon()) == Some(f32::EPSILON.into());
        Self::constant(if single { of_f32.into() } else { of_f64 })
    }

    fn category(self) -> FpCategory {
        self.value.classify()
    }

    fn decoded(self) -> (u64, i16, i8) {
        self.value.integer_decode()
    }
}

crate::trace::methods::methods!([T: Real] Dual<T>);
crate::trace::operators::operators!([T: Real] Dual<T>);
#[cfg(feature = "nalgebra")]
crate::trace::nalgebra::real_field!([T: Real] Dual<T>);

impl<T: Real> Real for Dual<T> {}

impl<T: Real> Primitives for Dual<T> {
    const IS_TAPED: bool = T::IS_TAPED;

    #[inline(always)]
    fn from_literal(value: f64) -> Self {
        Self::constant(value)
    }

    // Each level of nesting inlines the table several times, and only an optimizer cuts that down
    // to one operation. Without one, a single method of nested duals would take megabytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn apply_op(op: Op, a: Self, b: Self) -> Self {
        if op == Op::Mul && !T::IS_TAPED {
            return Self::product(a, b);
        }
        let y = T::apply_op(op, a.value, b.value);
        if matches!(op, Op::Add | Op::Sub) && !T::IS_TAPED {
            return Self {
                value: y,
                rate: T::apply_op(op, a.rate, b.rate),
                marks: a.marks | b.marks,
            };
        }
        Self::watch(op, [a, b, Self::of(y, None)]);
        Self::chain(y, op, [Partial::A, Partial::B], a, b, y)
    }

    #[inline(always)]
    fn unchecked_product(a: Self, b: Self, kept_marks: usize) -> Self {
        let term = |moving: Self, other: Self| {
            T::unchecked_product(
                moving.rate,
                other.value,
                kept_marks & (moving.marks & MOVES).wrapping_neg(),
            )
        };
        Self {
            value: T::unchecked_product(a.value, b.value, kept_marks),
            rate: T::apply_op(Op::Add, term(a, b), term(b, a)),
            marks: (a.marks | b.marks) & kept_marks,
        }
    }

    #[inline(always)]
    fn rebuilt(number: Self) -> Self {
        Self {
            value: T::rebuilt(number.value),
            rate: T::rebuilt(number.rate),
            marks: number.marks,
        }
    }

    #[inline(always)]
    fn sum_of_tangents(number: Self) -> f64 {
        T::peek(number.rate) + (T::sum_of_tangents(number.value) + T::sum_of_tangents(number.rate))
    }

    #[inline(always)]
    fn apply_fused(a: Self, b: Self, c: Self) -> Self {
        Self {
            value: T::apply_fused(a.value, b.value, c.value),
            ..a * b + c
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn partial_of(op: Op, partial: Partial, a: Self, b: Self, y: Self) -> Self {
        // The table's second partials are more careful than the derivatives of its first.
        let next = match partial {
            Partial::A => [Partial::Aa, Partial::Ab],
            Partial::B => [Partial::Ab, Partial::Bb],
            _ => return Lifted::partial(op, partial, [a, b, y]),
        };
        let slope = T::partial_of(op, partial, a.value, b.value, y.value);
        Self::chain(slope, op, next, a, b, y.value)
    }

    fn factors_of(op: Op, partial: Partial, point: [Self; 3]) -> [Self; 2] {
        Lifted::factors(op, partial, point)
    }

    fn apply_custom(primitive: &VectorPrimitive, x: &[Self]) -> Vec<Self> {
        let mut point: Vec<T> = x.iter().map(|x| x.value).collect();
        let values = T::apply_custom(primitive, &point).into_iter();
        if x.iter().all(|x| !x.moves()) {
            return values.map(|value| Self::of(value, None)).collect();
        }
        point.extend(x.iter().map(|x| x.tangent()));
        let tangent_map = primitive.tangent_map().unwrap_or_else(|error| fail(error));
        let tangents = T::apply_custom(&tangent_map, &point);
        values
            .zip(tangents)
            .map(|(value, tangent)| Self::of(value, Some(tangent)))
            .collect()
    }

    #[inline(always)]
    fn peek(number: Self) -> f64 {
        T::peek(number.value)
    }

    #[inline]
    fn is_passive(number: Self) -> bool {
        !number.moves() && T::is_passive(number.value)
    }

    #[inline]
    fn as_literal(number: Self) -> Option<f64> {
        T::as_literal(number.value).filter(|_| !number.moves())
    }
}

#[inline(always)]
fn is_huge<T: Real>(x: T) -> bool {
    Lifted(x).is(Quality::Huge)
}

impl<T: Real> ToPrimitive for Dual<T> {
    fn to_i64(&self) -> Option<i64> {
        self.value.to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.value.to_u64()
    }

    fn to_i128(&self) -> Option<i128> {
        self.value.to_i128()
    }

    fn to_u128(&self) -> Option<u128> {
        self.value.to_u128()
    }

    /// `None` for a number with a tangent, which a cast would silently drop.
    fn to_f64(&self) -> Option<f64> {
        if self.moves() {
            None
        } else {
            self.value.to_f64()
        }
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

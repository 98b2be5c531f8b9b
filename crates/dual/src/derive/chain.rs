//! The chain rule, for one operation and in any kind of number.
//!
//! In [`Symbol`]s it writes a program, and in floats it computes at once.

use crate::ir::builder::Symbol;
use crate::op::{Entry, Formula, Number, Op, Partial, Plain, entries};

/// A number that can also take a partial from the table as one operation.
pub(crate) trait Calculus: Number {
    /// A partial derivative of `op`, at the point [a, b, y, da].
    fn partial(op: Op, partial: Partial, point: [Self; 4]) -> Self;
}

/// An operation, with its operands and its result.
#[derive(Clone, Copy)]
pub(crate) struct Evaluation<N> {
    pub formula: Formula,
    pub operands: [N; 4],
    pub result: N,
}

impl<N: Calculus> Evaluation<N> {
    /// The derivative of the result in one operand. The table has none for a second partial, which
    /// must be [`expanded`] first.
    #[cfg_attr(optimized, inline(always))]
    pub fn slope(&self, side: usize) -> N {
        let (op, [a, b, y, _]) = (self.formula.op, self.operands);
        let next = self
            .formula
            .next(side)
            .expect("second partials are expanded");
        match self.formula.partial {
            None if op.has_plain_slopes() => {
                op.plain_formula(next, self.operands, self.result, self.result)
            }
            None => N::partial(op, next, [a, b, self.result, self.result]),
            Some(Partial::A) => N::partial(op, next, [a, b, y, self.result]),
            Some(_) => N::partial(
                op,
                next,
                [a, b, y, N::partial(op, Partial::A, [a, b, y, y])],
            ),
        }
    }

    /// The slope as two factors, if their product may be out of range where a term is not.
    #[inline(always)]
    pub fn factors(&self, side: usize) -> Option<[N; 2]> {
        let (own, next) = (self.formula.partial?, self.formula.next(side)?);
        (self.formula.op.has_factors(next)).then(|| self.factors_of(own, next))
    }

    #[inline(never)]
    fn factors_of(self, own: Partial, next: Partial) -> [N; 2] {
        let (op, [a, b, y, _]) = (self.formula.op, self.operands);
        let da = match own {
            Partial::A => self.result,
            _ => N::partial(op, Partial::A, [a, b, y, y]),
        };
        op.factors(next, [a, b, da])
    }

    /// One term of the rule. Forward, it takes an operand's tangent to the result's. In reverse, it
    /// takes the result's adjoint to the operand's.
    #[inline(always)]
    pub fn carry(&self, side: usize, derivative: N) -> N {
        if self.formula == Op::Keep.into() {
            // The derivative on a losing side may be NaN, which a slope of 0 would let through.
            let condition = self.operands[1];
            return N::apply_entry::<entries::Keep>([derivative, condition, condition, condition]);
        }
        if let Some([first, second]) = self.factors(side) {
            // Unlike a `Scale`, these keep their order.
            let times =
                |factor, term| N::apply_entry::<entries::Mul>([factor, term, factor, factor]);
            return times(second, times(first, derivative));
        }
        let slope = self.slope(side);
        N::apply_entry::<entries::Scale>([slope, derivative, slope, slope])
    }

    /// The tangent of the result, given those of the operands.
    #[inline(always)]
    pub fn push_forward(&self, tangents: [Option<N>; 4]) -> Option<N> {
        self.push_forward_by::<AnyFormula>(tangents)
    }

    #[inline(always)]
    pub fn push_forward_by<R: Carrier>(&self, [a, b, c, d]: [Option<N>; 4]) -> Option<N> {
        sum(
            sum(self.term::<R>(0, a), self.term::<R>(1, b)),
            sum(self.term::<R>(2, c), self.term::<R>(3, d)),
        )
    }

    #[inline(always)]
    fn term<R: Carrier>(&self, side: usize, tangent: Option<N>) -> Option<N> {
        match tangent {
            Some(tangent) if self.formula.varies_with(side) => Some(R::carry(self, side, tangent)),
            _ => None,
        }
    }
}

/// [`Evaluation::carry`], with what is known of the formula when compiling. An [`Entry`] stands for its
/// own value, and spares the compiler taking in the whole table only to cut it away.
pub(crate) trait Carrier {
    fn carry<N: Calculus>(at: &Evaluation<N>, side: usize, derivative: N) -> N;
}

pub(crate) struct AnyFormula;

impl Carrier for AnyFormula {
    #[inline(always)]
    fn carry<N: Calculus>(at: &Evaluation<N>, side: usize, derivative: N) -> N {
        at.carry(side, derivative)
    }
}

impl<It: Entry> Carrier for It {
    #[inline(always)]
    fn carry<N: Calculus>(at: &Evaluation<N>, side: usize, derivative: N) -> N {
        const { assert!(!matches!(It::OP, Op::Keep)) };
        let ([a, b, ..], y) = (at.operands, at.result);
        let partial = if side == 0 { Partial::A } else { Partial::B };
        let slope = if const { It::OP.has_plain_slopes() } {
            It::formula(partial, at.operands, y, y)
        } else {
            N::partial(It::OP, partial, [a, b, y, y])
        };
        N::apply_entry::<entries::Scale>([slope, derivative, slope, slope])
    }
}

/// The sum of the terms that are there.
#[inline(always)]
pub(crate) fn sum<N: Number>(a: Option<N>, b: Option<N>) -> Option<N> {
    match (a, b) {
        (Some(a), Some(b)) => Some(N::apply_entry::<entries::Add>([a, b, a, a])),
        (only, None) | (None, only) => only,
    }
}

/// A formula of symbols, with an active second partial spelled out in primitives.
pub(crate) fn expanded(formula: Formula, operands: [Symbol<'_>; 4]) -> Symbol<'_> {
    let [a, b, ..] = operands;
    match formula.partial {
        Some(partial) if formula.is_second_partial() && (a.is_active() || b.is_active()) => {
            let op = formula.op;
            let y = Symbol::binary(formula.op, a, b);
            op.formula(
                partial,
                [a, b, y, Symbol::partial(op, Partial::A, [a, b, y, y])],
            )
        }
        _ => Symbol::of(formula, operands),
    }
}

impl Calculus for Symbol<'_> {
    fn partial(op: Op, partial: Partial, point: [Self; 4]) -> Self {
        Self::of(op.with(partial), point)
    }
}

impl Calculus for Plain<f64> {
    #[inline(always)]
    fn partial(op: Op, partial: Partial, [a, b, y, da]: [Self; 4]) -> Self {
        let point = [a, b, y, da];
        match op {
            Op::Div => entries::Div::formula(partial, point, y, da),
            Op::Recip => entries::Recip::formula(partial, point, y, da),
            Op::Cube => entries::Cube::formula(partial, point, y, da),
            Op::Sqrt => entries::Sqrt::formula(partial, point, y, da),
            _ => Self::new(op.with(partial).look_up([a.0, b.0, y.0, da.0])),
        }
    }
}

/// A number with its tangent. Whatever runs in these is linearized as it goes.
#[derive(Clone, Copy)]
pub(crate) struct Jet<N> {
    pub value: N,
    pub tangent: Option<N>,
}

impl<N: Calculus> Jet<N> {
    #[cfg_attr(optimized, inline(always))]
    fn of(formula: Formula, [a, b, c, d]: [Self; 4], evaluate: impl FnOnce([N; 4]) -> N) -> Self {
        let operands = [a.value, b.value, c.value, d.value];
        let point = Evaluation {
            formula,
            operands,
            result: evaluate(operands),
        };
        Self {
            value: point.result,
            tangent: point.push_forward([a.tangent, b.tangent, c.tangent, d.tangent]),
        }
    }
}

impl<N: Calculus> Number for Jet<N> {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self {
            value: N::constant(value),
            tangent: None,
        }
    }

    #[inline(always)]
    fn apply(op: Op, operands: [Self; 4]) -> Self {
        Self::of(
            op.into(),
            operands,
            #[inline(always)]
            |operands| N::apply(op, operands),
        )
    }

    #[inline(always)]
    fn apply_entry<It: Entry>([a, b, c, d]: [Self; 4]) -> Self {
        if const { !It::OP.has_plain_slopes() || It::OP.arity() > 2 } {
            return Self::apply(It::OP, [a, b, c, d]);
        }
        let operands = [a.value, b.value, c.value, d.value];
        let value = N::apply_entry::<It>(operands);
        let term = |partial, tangent: Option<N>| {
            let slope = It::formula(partial, operands, value, value);
            let tangent = tangent.filter(|_| It::OP.has(partial))?;
            Some(N::apply_entry::<entries::Scale>([
                slope, tangent, slope, slope,
            ]))
        };
        let tangent = sum(term(Partial::A, a.tangent), term(Partial::B, b.tangent));
        Self { value, tangent }
    }
}

impl<N: Calculus> Calculus for Jet<N> {
    #[inline(always)]
    fn partial(op: Op, partial: Partial, point: [Self; 4]) -> Self {
        Self::of(
            op.with(partial),
            point,
            #[inline(always)]
            |point| N::partial(op, partial, point),
        )
    }
}

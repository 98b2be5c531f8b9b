//! The table of primitives in machine operations. A test holds each to the table's own bits.

use super::graph::{Access, Address, Form, Graph, MachineOp};
use super::value::Value;
use crate::kernel::formulas::has_polynomials;
use crate::list::MapEach;
use crate::math::arithmetic::Arithmetic;
use crate::math::arithmetic::Test::{Equal, Less, LessOrEqual, Unordered};
use crate::math::{Format, polynomial, sines};
use crate::op::{Formula, Number, Op};

/// A formula as the interpreter computes it: with the library's functions in scalars, and in vectors
/// with polynomials where its tiles have them.
pub(crate) fn evaluate<'g, T: Format>(
    formula: Formula,
    operands: [Value<'g, T>; 4],
) -> Value<'g, T> {
    let graph = operands[0].graph;
    let by_polynomials = graph.form() == Form::Vector && has_polynomials(formula.op);
    match formula.partial {
        None => value(formula.op, operands, by_polynomials),
        Some(partial) => {
            let point = operands.map_each(|value| Folded::Value(value, by_polynomials));
            formula.op.formula(partial, point).in_graph(graph)
        }
    }
}

/// Whether a kernel of this form computes a formula with no call, as vectors must. One that a scalar
/// kernel has inline gets the same operations in vectors.
pub(crate) fn is_inline(formula: Formula, form: Form) -> bool {
    let graph = Graph::<f64>::new(form);
    let area = graph.area(Access::Fixed, false);
    evaluate(
        formula,
        [0, 1, 2, 3].map_each(|offset| graph.load(Address { area, offset })),
    );
    !graph.has_calls()
}

/// What the table's partials are written out in.
#[derive(Clone, Copy)]
enum Folded<'g, T> {
    Literal(T),
    /// A value of the graph, and whether its elementary functions are computed by polynomials.
    Value(Value<'g, T>, bool),
}

impl<'g, T: Format> Folded<'g, T> {
    fn in_graph(self, graph: &'g Graph<T>) -> Value<'g, T> {
        match self {
            Self::Literal(literal) => graph.constant(T::widened(literal)),
            Self::Value(value, _) => value,
        }
    }
}

impl<T: Format> Number for Folded<'_, T> {
    fn constant(value: f64) -> Self {
        Self::Literal(T::narrowed(value))
    }

    #[inline(never)]
    fn apply(op: Op, operands: [Self; 4]) -> Self {
        let mut literals = [T::zero(); 4];
        for (literal, operand) in literals.iter_mut().zip(operands) {
            match operand {
                Self::Literal(own) => *literal = own,
                Self::Value(Value { graph, .. }, by_polynomials) => {
                    let operands = operands.map_each(|operand| operand.in_graph(graph));
                    return Self::Value(value(op, operands, by_polynomials), by_polynomials);
                }
            }
        }
        Self::Literal(Formula::from(op).look_up(literals))
    }
}

#[inline(never)]
fn value<'g, T: Format>(op: Op, operands: [Value<'g, T>; 4], by_polynomials: bool) -> Value<'g, T> {
    let [a, b, c, d] = operands;
    let graph = operands[0].graph;
    let k = |value| graph.constant(value);
    let (zero, one) = (k(0.0), k(1.0));
    let gap = || a.choose(Equal, b, [zero, a - b]);
    let step = || a.choose(Less, b, [zero, a.choose(Equal, b, [k(0.5), one])]);
    let signum = || a.choose(Unordered, a, [k(f64::NAN), one.copysign(a)]);
    let decay = |x: Value<'g, T>| polynomial::exp_of_negative(-x.abs());
    let softplus_excess = |x| polynomial::ln_1p_of_fraction(decay(x));
    match op {
        Op::SumOfProducts => a * b + c * d,
        Op::DifferenceOfProducts => a * b - c * d,
        Op::NegatedProducts => -(a * b + c * d),
        Op::Add | Op::CompensatedAdd => a + b,
        Op::Sub | Op::CompensatedSub => a - b,
        Op::Mul | Op::Scale => a * b,
        Op::Neg => -a,
        Op::Square => a * a,
        Op::Cube => a * a * a,
        Op::Copy | Op::Detach => a,
        Op::MulAdd => a.multiply_add(b, c),
        Op::Div => a / b,
        Op::Recip => one / a,
        Op::Sqrt => a.sqrt(),

        Op::Keep => b.choose(Equal, zero, [k(-0.0), a]),
        Op::Gap => gap(),
        Op::Fade => a.choose(Equal, zero, [zero, a * b]),
        Op::Carry => {
            let product = a * b + zero;
            let at_zero = one.copysign(b).choose(Less, zero, [b, product]);
            b.choose(Equal, zero, [at_zero, product])
        }
        Op::Within => b.choose(Less, zero, [k(f64::NAN), a]),
        Op::Abs => a.abs(),
        Op::Fold => -a.abs(),
        Op::Relu => a.choose(Less, zero, [zero, a]),
        Op::Max => a.choose(Unordered, a, [b, a.choose(Less, b, [b, a])]),
        Op::Min => a.choose(Unordered, a, [b, b.choose(Less, a, [b, a])]),
        Op::AtLeast => a.choose(Less, b, [b, a]),
        Op::AtMost => b.choose(Less, a, [b, a]),

        Op::FiniteOrZero => a.abs().choose(Less, k(f64::INFINITY), [a, zero]),
        Op::Signum => signum(),
        Op::Sign => a.choose(Equal, zero, [zero, signum()]),
        Op::SignBit => one.copysign(a).choose(Less, zero, [one, zero]),
        Op::Step => step(),
        Op::Share => a.choose(Unordered, a, [b.choose(Unordered, b, [one, zero]), step()]),
        Op::Less | Op::NearLess | Op::ExactLess | Op::MutualLess => a.choose(Less, b, [one, zero]),
        Op::LessOrEqual | Op::NearLessOrEqual | Op::ExactLessOrEqual | Op::MutualLessOrEqual => {
            a.choose(LessOrEqual, b, [one, zero])
        }
        Op::Equal | Op::ExactEqual | Op::Kink | Op::NearKink => a.choose(Equal, b, [one, zero]),

        Op::InlineSin | Op::InlineCos
            if sines::is_inline::<T>() && graph.form() == Form::Scalar =>
        {
            let usual = sines::sin_cos(a)[usize::from(op == Op::InlineCos)];
            let ids = [a.abs(), k(polynomial::LARGEST_ANGLE), a, usual].map_each(|it| it.id);
            graph.add(MachineOp::CallIfAbove(op.into(), ids))
        }

        Op::Exp if by_polynomials => polynomial::exp(a),
        Op::Ln if by_polynomials => polynomial::ln(a),
        Op::Ln1p if by_polynomials => polynomial::ln_1p(a),
        Op::Tanh if by_polynomials => polynomial::tanh(a),
        Op::Decay if by_polynomials => decay(a),
        Op::Sigmoid if by_polynomials => {
            let major = one / (one + decay(a));
            a.choose(Less, zero, [decay(a) * major, major])
        }
        Op::Softplus if by_polynomials => zero.choose(Less, a, [a, zero]) + softplus_excess(a),
        Op::LogAddExp if by_polynomials => b.choose(Less, a, [a, b]) + softplus_excess(gap()),

        _ => {
            let read = |side: usize| operands[if side < op.arity() { side } else { 0 }].id;
            graph.add(MachineOp::Call(op.into(), [0, 1, 2, 3].map_each(read)))
        }
    }
}

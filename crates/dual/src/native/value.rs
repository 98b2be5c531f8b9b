//! Numbers whose operations add to a graph. Only what changes no bit of a result is simplified.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::graph::{Binary, Graph, MachineOp, ValueId};
use crate::math::Format;
use crate::math::arithmetic::{Arithmetic, Test};

#[derive(Clone, Copy)]
pub(crate) struct Value<'g, T> {
    pub(super) graph: &'g Graph<T>,
    pub(super) id: ValueId,
}

impl<T: Format> Value<'_, T> {
    const SIGN: u64 = 1 << (8 * size_of::<T>() - 1);
    const BIAS: u64 = (Self::SIGN >> T::FRACTION_BITS) / 2 - 1;
    /// Adding this leaves a small whole number in the lowest bits.
    const CARRIER: f64 = (1_u64 << T::FRACTION_BITS) as f64;

    fn binary(self, op: Binary, other: Self) -> Self {
        self.graph.add(MachineOp::Binary(op, [self.id, other.id]))
    }

    fn with_bits(self, op: Binary, bits: u64) -> Self {
        self.binary(op, self.graph.add(MachineOp::Constant(bits)))
    }

    fn shifted(self, count: i32) -> Self {
        self.graph.add(MachineOp::Shift(self.id, count))
    }

    fn bits(self) -> Option<u64> {
        match self.graph.node(self.id) {
            MachineOp::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    fn is(self, value: f64) -> bool {
        self.bits().is_some() && self.id == self.constant(value).id
    }

    /// What this is the negative of, if it was made so.
    fn negated(self) -> Option<Self> {
        match self.graph.node(self.id) {
            MachineOp::Binary(Binary::Xor, [id, _]) => Some(Self { id, ..self }),
            _ => None,
        }
    }

    pub(super) fn sqrt(self) -> Self {
        self.graph.add(MachineOp::Sqrt(self.id))
    }
}

impl<T: Format> Neg for Value<'_, T> {
    type Output = Self;

    #[inline(never)]
    fn neg(self) -> Self {
        match (self.bits(), self.negated()) {
            (Some(bits), _) => self.graph.add(MachineOp::Constant(bits ^ Self::SIGN)),
            (_, Some(original)) => original,
            _ => self.with_bits(Binary::Xor, Self::SIGN),
        }
    }
}

impl<T: Format> Add for Value<'_, T> {
    type Output = Self;

    #[inline(never)]
    fn add(self, other: Self) -> Self {
        for (a, b) in [(self, other), (other, self)] {
            if b.is(-0.0) {
                return a;
            }
        }
        match (self.negated(), other.negated()) {
            (_, Some(b)) => self.binary(Binary::Sub, b),
            (Some(a), _) => other.binary(Binary::Sub, a),
            _ => self.binary(Binary::Add, other),
        }
    }
}

impl<T: Format> Sub for Value<'_, T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<T: Format> Mul for Value<'_, T> {
    type Output = Self;

    #[inline(never)]
    fn mul(self, other: Self) -> Self {
        for (a, b) in [(self, other), (other, self)] {
            if b.is(1.0) {
                return a;
            } else if b.is(-1.0) {
                return -a;
            } else if let Some(b) = b.negated() {
                // Outside the product, a sign can join a sum or a constant.
                return if a.bits().is_some() { -a * b } else { -(a * b) };
            }
        }
        self.binary(Binary::Mul, other)
    }
}

impl<T: Format> Div for Value<'_, T> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        self.binary(Binary::Div, other)
    }
}

impl<T: Format> Arithmetic for Value<'_, T> {
    type Format = T;

    fn constant(self, value: f64) -> Self {
        self.graph.constant(value)
    }

    fn multiply_add(self, factor: Self, term: Self) -> Self {
        self.graph
            .add(MachineOp::MulAdd([self.id, factor.id, term.id]))
    }

    fn abs(self) -> Self {
        (self.negated().unwrap_or(self)).with_bits(Binary::And, Self::SIGN - 1)
    }

    fn copysign(self, sign: Self) -> Self {
        (self.abs()).binary(Binary::Or, sign.with_bits(Binary::And, Self::SIGN))
    }

    #[inline(never)]
    fn choose(self, test: Test, other: Self, [passed, failed]: [Self; 2]) -> Self {
        let (sides, outcomes) = ([self.id, other.id], [passed.id, failed.id]);
        match test {
            Test::Less if outcomes == sides => self.binary(Binary::Smaller, other),
            Test::Less if outcomes == [other.id, self.id] => other.binary(Binary::Larger, self),
            _ => (self.graph).add(MachineOp::Choose(
                test,
                [self.id, other.id, passed.id, failed.id],
            )),
        }
    }

    fn power_of_two(self) -> Self {
        (self + self.constant(Self::CARRIER + Self::BIAS as f64)).shifted(T::FRACTION_BITS as i32)
    }

    fn split_exponent(self) -> (Self, Self) {
        let lowest = self.constant(std::f64::consts::FRAC_1_SQRT_2);
        let to_one = (Self::BIAS << T::FRACTION_BITS) - lowest.bits().expect("it is a constant");
        let bits = self.with_bits(Binary::AddBits, to_one);
        let fraction = bits.with_bits(Binary::And, (1 << T::FRACTION_BITS) - 1);
        let exponent = bits.shifted(-(T::FRACTION_BITS as i32));
        (
            fraction.binary(Binary::AddBits, lowest),
            exponent.binary(Binary::Or, self.constant(Self::CARRIER))
                - self.constant(Self::CARRIER + Self::BIAS as f64),
        )
    }
}

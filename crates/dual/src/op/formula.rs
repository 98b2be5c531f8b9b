//! What one operation of a program computes: a primitive's value, or one of its partials.

use std::fmt;

use super::{Entry, Number, Op, Partial, Plain, entries};
use crate::list::MapEach;
use crate::math::Format;
use crate::math::elementary::Library;

/// One line of the table. A partial takes the operands [a, b, y, da]. It counts as a function of a
/// and b alone, since y and da only save it work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    pub op: Op,
    pub partial: Option<Partial>,
}

impl From<Op> for Formula {
    #[inline(always)]
    fn from(op: Op) -> Self {
        Self { op, partial: None }
    }
}

impl Op {
    #[inline(always)]
    pub(crate) const fn with(self, partial: Partial) -> Formula {
        Formula {
            op: self,
            partial: Some(partial),
        }
    }

    /// The value of an operation on at most two operands, with no call if it is arithmetic or compares.
    #[inline(always)]
    pub(crate) fn evaluate<T: Format>(self, a: T, b: T) -> T {
        macro_rules! inlined {
            ($($op:ident)*) => {
                match self {
                    $(Op::$op => entries::$op::value::<T, Library>([a, b, a, a]),)*
                    _ => Formula::from(self).look_up([a, b, a, a]),
                }
            };
        }
        inlined!(Add Sub Mul Div Neg Square Cube Recip Less LessOrEqual Equal)
    }
}

impl Formula {
    /// Evaluates a formula that is known only at run time, so that the table is compiled once. The
    /// operands travel in registers.
    #[inline(always)]
    pub fn look_up<T: Format>(self, [a, b, c, d]: [T; 4]) -> T {
        #[inline(never)]
        fn value<T: Format>(op: Op, a: T, b: T, c: T, d: T) -> T {
            op.value::<T, Library>([a, b, c, d])
        }

        #[inline(never)]
        fn partial<T: Format>(op: Op, partial: Partial, a: T, b: T, y: T, da: T) -> T {
            let plain = Plain::<T>::new;
            (op.formula(partial, [plain(a), plain(b), plain(y), plain(da)])).0
        }

        match self.partial {
            None => value(self.op, a, b, c, d),
            Some(line) => partial(self.op, line, a, b, c, d),
        }
    }

    #[inline(always)]
    pub fn arity(self) -> usize {
        match self.partial {
            None => self.op.arity(),
            Some(_) => 4,
        }
    }

    /// The line that holds this one's slope in an operand. The table ends at second partials.
    #[inline(always)]
    pub fn next(self, side: usize) -> Option<Partial> {
        match (self.partial, side) {
            (None, _) => Some([Partial::A, Partial::B, Partial::C, Partial::D][side]),
            (Some(Partial::A), 0) => Some(Partial::Aa),
            (Some(Partial::A), 1) | (Some(Partial::B), 0) => Some(Partial::Ab),
            (Some(Partial::B), 1) => Some(Partial::Bb),
            _ => None,
        }
    }

    pub fn is_second_partial(self) -> bool {
        self.next(0).is_none()
    }

    /// Whether a derivative flows in through this operand.
    #[inline(always)]
    pub fn varies_with(self, side: usize) -> bool {
        match self.next(side) {
            Some(partial) => self.op.has(partial),
            None => side < 2 && Self::from(self.op).varies_with(side),
        }
    }

    /// Whether evaluating the formula looks at this operand.
    pub fn reads(self, side: usize) -> bool {
        let each = [1, 2, 4, 8].map_each(ReadSet);
        match self.partial {
            None => side < self.op.arity(),
            Some(partial) => self.op.formula(partial, each).0 >> side & 1 == 1,
        }
    }
}

/// The operands that a result was computed from, as bits.
#[derive(Clone, Copy)]
struct ReadSet(u8);

impl Number for ReadSet {
    fn constant(_: f64) -> Self {
        Self(0)
    }

    fn apply(_: Op, [a, b, c, d]: [Self; 4]) -> Self {
        Self(a.0 | b.0 | c.0 | d.0)
    }
}

/// `sum_of_products`, or `tanh'a` for a partial.
impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, letter) in format!("{:?}", self.op).char_indices() {
            let joint = if index > 0 && letter.is_uppercase() {
                "_"
            } else {
                ""
            };
            write!(f, "{joint}{}", letter.to_lowercase())?;
        }
        self.partial.map_or(Ok(()), |partial| {
            write!(f, "'{}", format!("{partial:?}").to_lowercase())
        })
    }
}

//! Finding the operation behind a result that is not finite.

use super::Precision;
use crate::derive::Request;
use crate::derive::masks::Masks;
use crate::interpret::masked;
use crate::ir::instruction::Instruction;
use crate::ir::terms::{self, Piece};
use crate::ir::{Kind, Recording};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::{Formula, Op, Partial};

/// An operation, with the slots of its operands and of its first result.
pub(crate) struct Culprit {
    pub operation: String,
    pub operands: Vec<usize>,
    pub out: usize,
}

impl Culprit {
    fn of(piece: Piece) -> Self {
        let (operation, operands) = match piece {
            Piece::Term(Instruction {
                formula, operands, ..
            }) => {
                let operands = &operands[..formula.arity()];
                (
                    name(formula.op),
                    operands.iter().map(|&slot| slot as usize).collect_vec(),
                )
            }
            Piece::Whole(step) => {
                let name = match &step.kind {
                    Kind::Call(primitive, _) => &primitive.name,
                    Kind::Linalg(it) => it.name(),
                    Kind::Solve(..) => "solve_linear",
                    Kind::Lookup(_) => "table",
                    Kind::Root(_) => "root",
                    _ => "loop",
                };
                let operands = step.inputs.iter().flat_map(|input| input.view.span());
                (name.to_string(), operands.collect_vec())
            }
        };
        Self {
            operation,
            operands,
            out: piece.results().start,
        }
    }
}

/// The method that a user called.
fn name(op: Op) -> String {
    match op {
        Op::Pow | Op::PowFixed => "powf".into(),
        Op::Copy => "sum".into(),
        Op::Ln1p => "ln_1p".into(),
        Op::CompensatedAdd => "add".into(),
        Op::CompensatedSub => "sub".into(),
        Op::LogAddExp | Op::Gap => "logsumexp".into(),
        Op::AtLeast | Op::AtMost => "clamp".into(),
        Op::Keep => "select".into(),
        _ => Formula::from(op).to_string(),
    }
}

/// A recording with its values at one point.
pub(super) struct Inquiry<'a, T> {
    pub program: &'a Recording,
    pub values: &'a [T],
}

impl<T: Precision> Inquiry<'_, T> {
    pub fn value(&self, slot: usize) -> f64 {
        self.values[slot].widen()
    }

    /// The start of a trail of non-finite values that ends in an output.
    pub fn blame_value(&self) -> Option<Culprit> {
        let is_bad = |slot: &usize| !self.value(*slot).is_finite();
        let outputs = self.program.outputs().slots();
        let mut first = None;
        terms::trace_back(self.program, outputs.filter(is_bad), |piece, is_marked| {
            // A finite term of a sum is to blame only if no term is worse.
            let is_finite_term =
                matches!(piece, Piece::Term(term) if term.point(self.values)[2].is_finite());
            if !is_finite_term || first.is_none() {
                let culprit = first.insert(Culprit::of(piece));
                for slot in culprit.operands.iter().copied().filter(is_bad) {
                    is_marked[slot] = true;
                }
            }
        });
        first
    }

    /// The first operation that the outputs depend on whose derivative of this order is not finite.
    /// If there is none, their product has overflowed, and the steepest is to blame. No entry of the
    /// direction `v` may be zero.
    pub fn blame_derivative(&self, order: usize, v: &[T]) -> Result<Option<Culprit>, Error> {
        let masks = Masks::new(self.program, self.values);
        let layers = masked(&masks, self.program, self.values, Request::Jvp(v))?;
        let (mut first, mut steepest) = (None, (0.0, None));
        let outputs = self.program.outputs().slots();
        terms::trace_back(self.program, outputs, |piece, is_marked| {
            let is_bad = |slot: usize| {
                layers
                    .tangent(slot)
                    .is_some_and(|tangent| !T::narrow(tangent).is_finite())
            };
            let mut is_at_fault = piece.results().any(is_bad);
            let mut steepness = f64::INFINITY;
            if let Piece::Term(term) = piece {
                let slopes = [0, 1].map_each(|side| masks.slope(&term, side));
                for side in 0..2 {
                    is_marked[term.operands[side] as usize] |= slopes[side].is_some()
                }
                steepness = slopes
                    .iter()
                    .flatten()
                    .fold(0.0, |most, slope| slope.widen().abs().max(most));
                is_at_fault |= order == 2
                    && bends_without_bound(&masks, &term, slopes.map_each(|slope| slope.is_some()));
            } else {
                piece.visit_active(|operands| is_marked[operands].fill(true));
            }
            if is_at_fault {
                first = Some(Culprit::of(piece));
            } else if steepness >= steepest.0 {
                steepest = (steepness, Some(Culprit::of(piece)));
            }
        });
        Ok(first.or(steepest.1))
    }
}

fn bends_without_bound<T: Precision>(
    masks: &Masks<T>,
    term: &Instruction,
    [a, b]: [bool; 2],
) -> bool {
    let partials = [(Partial::Aa, a), (Partial::Ab, a && b), (Partial::Bb, b)];
    partials
        .into_iter()
        .any(|(partial, flows)| flows && !masks.partial(term, partial).is_finite())
}

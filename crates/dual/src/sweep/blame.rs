//! Finding the operation behind a result that is not finite.

use super::careful::{Careful, lanes_of};
use super::memory::Plane;
use super::terms::{self, Piece, Term};
use crate::primitive::{Op, Partial};
use crate::{Error, Precision};

/// An operation, with the slots of its operands and of its first result.
pub(crate) struct Culprit {
    pub operation: String,
    pub operands: Vec<usize>,
    pub out: usize,
}

impl Culprit {
    fn of(piece: &Piece) -> Self {
        let (operation, operands, out) = match piece {
            Piece::Term(term) => {
                let is_binary = term.op.has(Partial::B) || term.operands[0] != term.operands[1];
                (
                    name(term.op),
                    term.operands[..1 + usize::from(is_binary)].to_vec(),
                    term.out,
                )
            }
            Piece::LogSumExp(block) => {
                let logits = block.logits.start..block.logits.start + block.logits.len();
                ("logsumexp".into(), logits.collect(), block.out)
            }
            Piece::Custom(call) => (
                call.primitive.name.to_string(),
                call.inputs().collect(),
                call.out,
            ),
        };
        Self {
            operation,
            operands,
            out,
        }
    }
}

/// The method that a user called.
fn name(op: Op) -> String {
    match op {
        Op::Pow | Op::PowFixed => "powf".into(),
        Op::Copy => "sum".into(),
        Op::ExpM1 => "exp_m1".into(),
        Op::Ln1p => "ln_1p".into(),
        Op::LnGamma => "ln_gamma".into(),
        Op::LogAddExp => "logsumexp".into(),
        Op::AtLeast | Op::AtMost => "clamp".into(),
        Op::Keep => "select".into(),
        _ => format!("{op:?}").to_lowercase(),
    }
}

impl<T: Precision> Careful<'_, T, 1> {
    pub fn value(&self, slot: usize) -> f64 {
        self.memory.plane(Plane::Value)[slot].widen()
    }

    /// The start of a trail of non-finite values that ends in an output.
    pub fn blame_value(&self) -> Option<Culprit> {
        let is_bad = |slot: &usize| !self.value(*slot).is_finite();
        let outputs = self.program.outputs.iter().map(|&slot| slot as usize);
        let mut first = None;
        terms::trace_back(self.program, outputs.filter(is_bad), |piece, is_marked| {
            // A finite term of a sum is to blame only if no term is worse.
            let is_finite_term =
                matches!(piece, Piece::Term(term) if term.point(&self.memory)[2].is_finite());
            if !is_finite_term || first.is_none() {
                let culprit = first.insert(Culprit::of(piece));
                culprit
                    .operands
                    .iter()
                    .copied()
                    .filter(is_bad)
                    .for_each(|slot| is_marked[slot] = true);
            }
        });
        first
    }

    /// The first operation that the outputs depend on whose derivative of this order is not finite.
    /// If there is none, their product has overflowed, and the steepest is to blame. No entry of the
    /// direction `v` may be zero.
    pub fn blame_derivative(&mut self, order: usize, v: &[T]) -> Result<Option<Culprit>, Error> {
        self.push_forward(|index| lanes_of([v[index]]))?;
        let (mut first, mut steepest) = (None, (0.0, None));
        let outputs = self.program.outputs.iter().map(|&slot| slot as usize);
        terms::trace_back(self.program, outputs, |piece, is_marked| {
            let is_bad =
                |slot: usize| self.tangents[slot].is_some_and(|[tangent]| !tangent.is_finite());
            let mut is_at_fault = piece.results().any(is_bad);
            let mut steepness = f64::INFINITY;
            if let Piece::Term(term) = *piece {
                let slopes = [0, 1].map(|side| self.standings.slope(&self.memory, term, side));
                (0..2).for_each(|side| is_marked[term.operands[side]] |= slopes[side].is_some());
                steepness = slopes
                    .iter()
                    .flatten()
                    .fold(0.0, |most, slope| slope.widen().abs().max(most));
                is_at_fault |= order == 2
                    && self.bends_without_bound(term, slopes.map(|slope| slope.is_some()));
            } else {
                piece.visit_flows(|operands, _| is_marked[operands].fill(true));
            }
            if is_at_fault {
                first = Some(Culprit::of(piece));
            } else if steepness >= steepest.0 {
                steepest = (steepness, Some(Culprit::of(piece)));
            }
        });
        Ok(first.or(steepest.1))
    }

    fn bends_without_bound(&self, term: Term, [a, b]: [bool; 2]) -> bool {
        let partials = [(Partial::Aa, a), (Partial::Ab, a && b), (Partial::Bb, b)];
        (partials.into_iter())
            .any(|(partial, flows)| flows && !term.partial(&self.memory, partial).is_finite())
    }
}

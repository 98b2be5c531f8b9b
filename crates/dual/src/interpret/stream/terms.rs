//! What each sweep of a stream does with one term. For a tape that is used only once this is all the
//! work of a derivative, so a basic block has its bounds checked once, and plain arithmetic has its
//! own code.
#![allow(unsafe_code)]

use std::cell::Cell;

use super::layers::{Streamed, add, receive};
use crate::derive::chain::{AnyFormula, Calculus, Carrier, Evaluation, Jet};
use crate::ir::Slot;
use crate::ir::block::BasicBlock;
use crate::ir::instruction::Instruction;
use crate::ir::packed::{Packed, Word};
use crate::ir::terms::split;
use crate::kernel::Cells;
use crate::math::Format;
use crate::op::{Entry, Formula, Op, entries};

pub(super) trait TermRule: Copy {
    /// The length of the shortest of its lists.
    fn slots(self) -> usize;

    /// Whether the terms of this slot have nothing to hand on.
    ///
    /// # Safety
    /// It must be within [`slots`](Self::slots).
    unsafe fn skips(self, out: Slot) -> bool;

    /// `formula` is the term's, or one with the same slopes.
    ///
    /// # Safety
    /// The term's reach must be within [`slots`](Self::slots).
    unsafe fn apply<R: Carrier>(self, formula: Formula, term: &Instruction);
}

#[inline(never)]
pub(super) fn through_term(rule: impl TermRule, term: &Instruction) {
    assert!(term.reach() <= rule.slots());
    // SAFETY: its reach has just been checked.
    unsafe {
        if term.active != 0 && !rule.skips(term.out) {
            rule.apply::<AnyFormula>(term.formula.op.into(), term);
        }
    }
}

#[inline(never)]
pub(super) fn through_block<const BACKWARD: bool>(rule: impl TermRule, block: &BasicBlock) {
    let turned = |index: usize, len: usize| if BACKWARD { len - 1 - index } else { index };
    let Some(packed) = block.packed() else {
        assert!(block.reach() <= rule.slots());
        let terms = block.instructions();
        for index in 0..terms.len() {
            // SAFETY: the reach of a block is past every slot that its instructions name.
            unsafe { through_instruction(rule, &terms[turned(index, terms.len())]) };
        }
        return;
    };
    let (words, slots) = (packed.words(), packed.slots());
    assert!(slots.end <= rule.slots());
    let mut indices = (0..words.len()).map(|index| turned(index, words.len()));
    // Each word is read a turn early, so that it need not wait for the stores of the one before.
    let mut ahead = indices.next().map(|index| (index, words[index]));
    while let Some((index, word)) = ahead {
        ahead = indices.next().map(|index| (index, words[index]));
        let out = (slots.start + index) as Slot;
        macro_rules! own_code {
            ($($key:ident: $op:ident $active:literal),*) => {{
                $(const $key: u64 = Word::key_of(Op::$op, $active);)*
                // SAFETY: a word names only slots up to its own, which is within the rule's.
                unsafe {
                    match word.key() {
                        _ if rule.skips(out) => {}
                        $($key => through_entry::<entries::$op, $active>(rule, word, out),)*
                        _ if word.is_inert() => {}
                        _ => through_word(rule, packed, index),
                    }
                }
            }};
        }
        own_code!(
            ADD_A: Add 1, ADD_B: Add 2, ADD: Add 3, SUB_A: Sub 1, SUB_B: Sub 2, SUB: Sub 3,
            MUL_A: Mul 1, MUL_B: Mul 2, MUL: Mul 3, DIV_A: Div 1, DIV_B: Div 2, DIV: Div 3,
            NEG: Neg 1, SQUARE: Square 1, CUBE: Cube 1, RECIP: Recip 1, SQRT: Sqrt 1,
            LONG_ADD: CompensatedAdd 3, LONG_SUB: CompensatedSub 3
        );
    }
}

/// A rule is cut down to its operation here, before the caller takes it in. That is far quicker to compile.
///
/// # Safety
/// The word's slots and `out` must be within the rule's.
#[inline]
unsafe fn through_entry<It: Entry, const ACTIVE: u8>(rule: impl TermRule, word: Word, out: Slot) {
    // SAFETY: the caller's promise is the one that this needs.
    unsafe { rule.apply::<It>(It::OP.into(), &word.unpacked_as(It::OP, ACTIVE, out)) }
}

#[inline(never)]
fn through_word(rule: impl TermRule, packed: &Packed, index: usize) {
    if let Some(term) = packed.term(index) {
        assert!(packed.slots().end <= rule.slots());
        // SAFETY: it names only slots up to its own.
        unsafe { through_instruction(rule, &term) };
    }
}

/// # Safety
/// The term's reach must be within the rule's slots.
#[inline(always)]
unsafe fn through_instruction(rule: impl TermRule, term: &Instruction) {
    // SAFETY: the caller's promise is the one that these need.
    unsafe {
        match term.formula.op {
            _ if term.active == 0 || rule.skips(term.out) => {}
            Op::Mul => rule.apply::<entries::Mul>(Op::Mul.into(), term),
            Op::Add | Op::CompensatedAdd => rule.apply::<entries::Add>(Op::Add.into(), term),
            Op::Sub | Op::CompensatedSub => rule.apply::<entries::Sub>(Op::Sub.into(), term),
            Op::Square => rule.apply::<entries::Square>(Op::Square.into(), term),
            _ => through_other(rule, term),
        }
    }
}

#[inline(never)]
fn through_other(rule: impl TermRule, term: &Instruction) {
    if term.formula.op == Op::MulAdd {
        split(term).iter().for_each(|part| through_term(rule, part));
    } else {
        through_term(rule, term);
    }
}

/// The entries of a term's first two operands, and of its result.
///
/// # Safety
/// The list must hold the term's reach.
#[inline(always)]
unsafe fn entries<'a, X>(list: &'a [X], term: &Instruction) -> [&'a X; 3] {
    let [a, b, ..] = term.operands;
    // SAFETY: the reach is past these slots.
    unsafe {
        [
            list.get_unchecked(a as usize),
            list.get_unchecked(b as usize),
            list.get_unchecked(term.out as usize),
        ]
    }
}

#[inline(always)]
fn widened<T: Format, N: Streamed>([a, b, y]: [&T; 3]) -> [N; 3] {
    let wide = |value: &T| N::constant(T::widened(*value));
    [wide(a), wide(b), wide(y)]
}

#[inline(always)]
fn point<M: Copy>(formula: Formula, [a, b, result]: [M; 3]) -> Evaluation<M> {
    Evaluation {
        formula,
        operands: [a, b, a, a],
        result,
    }
}

/// Hands each active operand its term, unless this is the losing half of a select.
#[inline(always)]
fn carry_back<R: Carrier, T: Format, M: Calculus>(
    point: Evaluation<M>,
    (term, second_operand): (&Instruction, &T),
    adjoint: M,
    give: impl Fn(usize, M),
) {
    if point.formula.op == Op::Keep && second_operand.is_zero() {
        return;
    }
    let active = term.active;
    if active & 1 != 0 {
        give(0, R::carry(&point, 0, adjoint));
    }
    if active & 2 != 0 && point.formula.varies_with(1) {
        give(1, R::carry(&point, 1, adjoint));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tangents<'a, T, N> {
    pub values: &'a [T],
    pub tangents: Cells<'a, N>,
}

impl<T: Format, N: Streamed> TermRule for Tangents<'_, T, N> {
    #[inline(always)]
    fn slots(self) -> usize {
        self.values.len().min(self.tangents.len())
    }

    #[inline(always)]
    unsafe fn skips(self, _: Slot) -> bool {
        false
    }

    #[inline(always)]
    unsafe fn apply<R: Carrier>(self, formula: Formula, term: &Instruction) {
        // SAFETY: both lists hold the term's reach.
        let (values, [a, b, out]) =
            unsafe { (entries(self.values, term), entries(self.tangents, term)) };
        let tangent = |side: usize, cell: &Cell<N>| term.is_active(side).then(|| cell.get());
        let operands = [tangent(0, a), tangent(1, b), None, None];
        if let Some(tangent) = point(formula, widened(values)).push_forward_by::<R>(operands) {
            add(out, tangent);
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Adjoints<'a, T, N> {
    pub values: &'a [T],
    pub adjoints: Cells<'a, N>,
}

impl<T: Format, N: Streamed> TermRule for Adjoints<'_, T, N> {
    #[inline(always)]
    fn slots(self) -> usize {
        self.values.len().min(self.adjoints.len())
    }

    #[inline(always)]
    unsafe fn skips(self, out: Slot) -> bool {
        // SAFETY: the list holds the slot.
        unsafe { self.adjoints.get_unchecked(out as usize).get().is_absent() }
    }

    #[inline(always)]
    unsafe fn apply<R: Carrier>(self, formula: Formula, term: &Instruction) {
        // SAFETY: both lists hold the term's reach.
        let (values, adjoints) =
            unsafe { (entries(self.values, term), entries(self.adjoints, term)) };
        let point = point(formula, widened(values));
        carry_back::<R, _, _>(
            point,
            (term, values[1]),
            adjoints[2].get(),
            #[inline(always)]
            |side, part| match (formula.op, side) {
                // This is an adjoint that was present, as it is.
                (Op::Add | Op::CompensatedAdd, _) | (Op::Sub, 0) => add(adjoints[side], part),
                _ => receive(adjoints[side], part),
            },
        );
    }
}

/// The adjoints with their tangents.
#[derive(Clone, Copy)]
pub(super) struct AdjointJets<'a, T, N> {
    pub values: &'a [T],
    pub adjoints: Cells<'a, N>,
    pub tangents: Cells<'a, N>,
    pub seconds: Cells<'a, N>,
}

impl<T: Format, N: Streamed> TermRule for AdjointJets<'_, T, N> {
    #[inline(always)]
    fn slots(self) -> usize {
        let first_order = self.adjoints.len().min(self.tangents.len());
        first_order.min(self.values.len().min(self.seconds.len()))
    }

    #[inline(always)]
    unsafe fn skips(self, out: Slot) -> bool {
        // SAFETY: both lists hold the slot.
        unsafe {
            self.adjoints.get_unchecked(out as usize).get().is_absent()
                && self.seconds.get_unchecked(out as usize).get().is_absent()
        }
    }

    #[inline(always)]
    unsafe fn apply<R: Carrier>(self, formula: Formula, term: &Instruction) {
        // SAFETY: all the lists hold the term's reach.
        let (values, adjoints, tangents, seconds) = unsafe {
            (
                entries(self.values, term),
                entries(self.adjoints, term),
                entries(self.tangents, term),
                entries(self.seconds, term),
            )
        };
        let numbers: [N; 3] = widened(values);
        let jet = |place: usize, active: bool| Jet {
            value: numbers[place],
            tangent: active.then(|| tangents[place].get()),
        };
        let jets = [
            jet(0, term.is_active(0)),
            jet(1, term.is_active(1)),
            jet(2, true),
        ];
        let adjoint = Jet {
            value: adjoints[2].get(),
            tangent: Some(seconds[2].get()),
        };
        carry_back::<R, _, _>(
            point(formula, jets),
            (term, values[1]),
            adjoint,
            #[inline(always)]
            |side, part: Jet<N>| {
                receive(adjoints[side], part.value);
                if let Some(tangent) = part.tangent {
                    receive(seconds[side], tangent);
                }
            },
        );
    }
}

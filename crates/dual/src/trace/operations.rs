//! The scalar operations of `Var`.
//!
//! Arithmetic and comparisons each have a function of their own, which writes through the recorder's
//! window. Whatever that declines takes the general way, which opens the window again. Inlining them
//! in a closure gains a tenth, and makes a user's crate several times slower to compile.
#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr::NonNull;

use super::Var;
use super::current::{fail, in_place, try_with_recorder};
use super::recorder::{Recorder, ScalarCall};
use super::tag::Tag;
use crate::math::{Error, Format};
use crate::op::{Against, Entry, Op, entries};

const FOREIGN: Var = Var {
    value: f64::NAN,
    tag: Tag::FOREIGN,
};

#[inline(always)]
fn are_constants(a: Var, b: Var) -> bool {
    (a.tag == Tag::CONSTANT) & (b.tag == Tag::CONSTANT)
}

/// The thread's recorder, as it was just before this call. Reading that takes one instruction in a
/// user's program, and a call in a library.
#[derive(Clone, Copy)]
struct InPlace(Option<NonNull<Recorder>>);

impl InPlace {
    /// # Safety
    /// `action` must only use the window, which computes with floats and writes to the recorder.
    /// Nothing else may have run since the pointer was read.
    #[inline(always)]
    unsafe fn with<R>(self, action: impl FnOnce(&mut Recorder) -> Option<R>) -> Option<R> {
        // SAFETY: the recorder is alive while it is current, and whoever else uses it takes it off the
        // thread first.
        action(unsafe { self.0?.as_mut() })
    }

    #[inline(always)]
    fn apply<T: Format, const IS_THOROUGH: bool>(self, op: Op, a: Var, b: Var) -> Option<Var> {
        // SAFETY: each caller has just been handed the pointer, and these are calls of the window.
        unsafe {
            self.with(
                #[inline(always)]
                |it| {
                    if IS_THOROUGH {
                        it.place_constant::<T>(a, b);
                        if let Some(sum) = it.try_long_sum::<T>(op, a, b) {
                            return Some(sum);
                        }
                    }
                    match op {
                        Op::Mul if a.tag == b.tag => it.try_apply::<T>(Op::Square, a, a),
                        _ => it.try_apply::<T>(op, a, b),
                    }
                },
            )
        }
    }

    #[inline(always)]
    fn guard<T: Format, const IS_THOROUGH: bool>(
        self,
        comparison: Op,
        a: Var,
        b: Var,
        location: &'static Location,
    ) -> Option<bool> {
        // SAFETY: as in `apply`.
        unsafe {
            self.with(
                #[inline(always)]
                |it| {
                    if IS_THOROUGH {
                        it.place_constant::<T>(a, b);
                    }
                    // Each form gets code of its own.
                    let exact = comparison.watched(Against::Zero);
                    let near = comparison.watched(Against::Fixed);
                    let mutual = comparison.watched(Against::Moving);
                    match watched(comparison, a, b) {
                        op if op == exact => it.try_guard::<T>([comparison, exact], a, b, location),
                        op if op == near => it.try_guard::<T>([comparison, near], a, b, location),
                        op if op == mutual => {
                            it.try_guard::<T>([comparison, mutual], a, b, location)
                        }
                        _ => it.try_guard::<T>([comparison; 2], a, b, location),
                    }
                },
            )
        }
    }
}

/// The result is [`FOREIGN`] if the operands need a recording and this thread has none.
#[inline(always)]
#[track_caller]
pub(crate) fn apply(op: Op, a: Var, b: Var) -> Var {
    let (recorder, location) = (InPlace(in_place()), Location::caller());
    // A caller mostly knows its operation, so there is no jump to mispredict.
    macro_rules! own_code {
        ($($op:ident)*) => {
            match op {
                $(Op::$op => arithmetic::<entries::$op>(a, b, recorder, location),)*
                _ => any_operation(a, b, recorder, location, op),
            }
        };
    }
    own_code!(Add Sub Mul Div Neg Square Cube Recip)
}

#[inline(never)]
fn arithmetic<It: Entry>(a: Var, b: Var, recorder: InPlace, location: &'static Location) -> Var {
    let b = if It::OP.arity() == 1 { a } else { b };
    if are_constants(a, b) {
        return Var::constant(It::OP.evaluate(a.value, b.value));
    }
    match recorder.apply::<f64, false>(It::OP, a, b) {
        Some(result) => result,
        None => other_arithmetic::<It>(a, b, recorder, location),
    }
}

/// In single precision, with a new constant, or in a long sum.
#[inline(never)]
fn other_arithmetic<It: Entry>(
    a: Var,
    b: Var,
    recorder: InPlace,
    location: &'static Location,
) -> Var {
    if let Some(result) = recorder.apply::<f32, true>(It::OP, a, b) {
        return result;
    }
    match recorder.apply::<f64, true>(It::OP, a, b) {
        Some(result) => result,
        None => generally(a, b, It::OP, location),
    }
}

#[inline(never)]
fn any_operation(a: Var, b: Var, recorder: InPlace, location: &'static Location, op: Op) -> Var {
    if are_constants(a, b) {
        return Var::constant(op.evaluate(a.value, b.value));
    }
    (recorder.apply::<f64, true>(op, a, b))
        .or_else(|| recorder.apply::<f32, true>(op, a, b))
        .unwrap_or_else(|| generally(a, b, op, location))
}

#[inline(never)]
fn generally(a: Var, b: Var, op: Op, location: &'static Location) -> Var {
    let is_square = op == Op::Mul && a.tag == b.tag;
    let call = ScalarCall {
        op: if is_square { Op::Square } else { op },
        is_guard: false,
        operands: (a, b, a),
    };
    record(call, location)
}

#[inline(always)]
fn record(call: ScalarCall, location: &'static Location) -> Var {
    let outcome = try_with_recorder(
        #[inline(always)]
        |recorder| recorder.scalar_call(call, location),
    );
    outcome.map_or(FOREIGN, |result| result.unwrap_or_else(|error| fail(error)))
}

/// `a b + c`, rounded once.
#[track_caller]
pub(crate) fn multiply_add([a, b, c]: [Var; 3]) -> Var {
    if are_constants(a, b) && c.tag == Tag::CONSTANT {
        return Var::constant(a.value.mul_add(b.value, c.value));
    }
    let call = ScalarCall {
        op: Op::MulAdd,
        is_guard: false,
        operands: (a, b, c),
    };
    record(call, Location::caller())
}

/// The form of a comparison that suits these operands.
#[inline(always)]
pub(crate) fn watched(comparison: Op, a: Var, b: Var) -> Op {
    let is_zero = |side: Var| side.tag == Tag::CONSTANT && side.value == 0.0;
    match (a.tag.is_active(), b.tag.is_active()) {
        (false, false) => comparison,
        _ if a.tag == b.tag => comparison,
        (true, true) => comparison.watched(Against::Moving),
        _ if is_zero(a) || is_zero(b) => comparison.watched(Against::Zero),
        _ => comparison.watched(Against::Fixed),
    }
}

/// [`KinkWatch::meet`](super::watch::KinkWatch::meet), with the window left open.
#[inline(always)]
pub(super) fn meet(watched: Op) -> [bool; 2] {
    // SAFETY: the pointer has just been read, and this only sets a flag of the recorder.
    let outcome = unsafe { InPlace(in_place()).with(|it| Some(it.trace.kinks.meet(watched))) };
    outcome.unwrap_or_default()
}

/// Evaluates a comparison and records its outcome.
#[inline(always)]
#[track_caller]
pub(crate) fn guard(comparison: Op, a: Var, b: Var) -> bool {
    let (recorder, location) = (InPlace(in_place()), Location::caller());
    match comparison {
        Op::Less => relation::<entries::Less>(a, b, recorder, location),
        Op::LessOrEqual => relation::<entries::LessOrEqual>(a, b, recorder, location),
        Op::Equal => relation::<entries::Equal>(a, b, recorder, location),
        _ => any_guard(a, b, recorder, location, comparison),
    }
}

#[inline(never)]
fn relation<It: Entry>(a: Var, b: Var, recorder: InPlace, location: &'static Location) -> bool {
    if are_constants(a, b) {
        return It::OP.evaluate(a.value, b.value) != 0.0;
    }
    match recorder.guard::<f64, false>(It::OP, a, b, location) {
        Some(outcome) => outcome,
        None => any_guard(a, b, recorder, location, It::OP),
    }
}

#[inline(never)]
fn any_guard(
    a: Var,
    b: Var,
    recorder: InPlace,
    location: &'static Location,
    comparison: Op,
) -> bool {
    if are_constants(a, b) {
        return comparison.evaluate(a.value, b.value) != 0.0;
    }
    let outcome = (recorder.guard::<f32, true>(comparison, a, b, location))
        .or_else(|| recorder.guard::<f64, true>(comparison, a, b, location));
    outcome.unwrap_or_else(|| guard_generally(a, b, comparison, location))
}

#[inline(never)]
fn guard_generally(a: Var, b: Var, comparison: Op, location: &'static Location) -> bool {
    let call = ScalarCall {
        op: watched(comparison, a, b),
        is_guard: true,
        operands: (a, b, a),
    };
    let outcome = record(call, location);
    if outcome.tag == Tag::FOREIGN {
        fail(Error::ForeignVariable);
    }
    outcome.value != 0.0
}

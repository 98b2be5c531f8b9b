//! The thread's current recording, which the operators of `Var` and `Array` write to.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Var;
use super::recorder::{AnyMachine, Recorder, ScalarCall};
use crate::ir::Slot;
use crate::math::Error;
use crate::op::{Formula, Op};

/// A variable's recording (32 bits), whether it has a derivative (1) and its slot (31).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tag(u64);

impl Tag {
    pub const CONSTANT: Self = Self(0);
    pub const FIRST_RECORDING: u32 = 2;
    /// How many slots a tag can address.
    pub const SLOTS: usize = 1 << 31;

    #[inline]
    pub const fn new(recording: u32, slot: Slot, active: bool) -> Self {
        Self((recording as u64) << 32 | (active as u64) << 31 | slot as u64)
    }

    #[inline]
    pub fn recording(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn is_active(self) -> bool {
        self.0 & 1 << 31 != 0
    }

    #[inline]
    pub fn slot(self) -> Slot {
        (self.0 & (Self::SLOTS as u64 - 1)) as Slot
    }
}

/// A result computed outside any recording. The next one to meet it refuses it.
const FOREIGN: Var = Var {
    value: f64::NAN,
    tag: Tag::new(1, 0, true),
};

thread_local! {
    static CURRENT: RefCell<Option<Box<Recorder>>> = const { RefCell::new(None) };
}

/// A recording that is set aside, and made current again on drop, by a panic too.
struct Suspended(Option<Box<Recorder>>);

impl Drop for Suspended {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// The payload that carries a closure's failure up to [`record`].
struct Abandoned;

/// Runs `closure` with `recorder` current. Recordings nest.
pub(crate) fn record(recorder: Recorder, closure: impl FnOnce()) -> Recorder {
    let _outer = Suspended(CURRENT.replace(Some(Box::new(recorder))));
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(closure))
        && !payload.is::<Abandoned>()
    {
        panic::resume_unwind(payload);
    }
    *CURRENT
        .take()
        .expect("nested recordings put back what they found")
}

/// Leaves the closure being recorded, whose caller then returns `error`.
#[cold]
pub(crate) fn fail(error: Error) -> ! {
    let unclaimed = CURRENT.with_borrow_mut(|current| match current {
        Some(recorder) if cfg!(panic = "unwind") => {
            recorder.failure.get_or_insert(error);
            None
        }
        _ => Some(error),
    });
    match unclaimed {
        Some(error) => panic!("{error}"),
        None => panic::resume_unwind(Box::new(Abandoned)),
    }
}

/// Gives `action` the current recording. It is off the thread meanwhile, since array operations
/// can run user code and other rayon jobs.
pub(crate) fn with_recorder<R>(action: impl FnOnce(&mut Recorder) -> Result<R, Error>) -> R {
    let mut taken = Suspended(CURRENT.take());
    let Some(recorder) = &mut taken.0 else {
        panic!("an `Array` can be used only inside the closure of a function, on its thread");
    };
    let outcome = action(recorder);
    drop(taken);
    outcome.unwrap_or_else(|error| fail(error))
}

/// Runs an action that calls no user's code, or skips it if nothing is being recorded.
pub(crate) fn try_with_recorder<R>(action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    CURRENT.with_borrow_mut(|current| current.as_deref_mut().map(action))
}

pub(crate) fn is_single_precision() -> bool {
    CURRENT.with_borrow(|current| {
        current
            .as_ref()
            .is_some_and(|recorder| matches!(recorder.machine, AnyMachine::Single(_)))
    })
}

/// The result is [`FOREIGN`] if the operands need a recording and this thread has none.
#[inline(always)]
fn evaluate(op: Op, a: Var, b: Var, is_guard: bool) -> Var {
    // The commonest operations get code of their own. A caller mostly knows which it has, so there is
    // no jump to mispredict.
    macro_rules! own_code {
        ($op:ident) => {{
            #[inline(never)]
            fn own(a: Var, b: Var) -> Var {
                evaluate_as(|| (Op::$op, false), a, b)
            }
            own(a, b)
        }};
    }
    #[inline(never)]
    fn any(op: Op, a: Var, b: Var, is_guard: bool) -> Var {
        evaluate_as(move || (op, is_guard), a, b)
    }
    match op {
        Op::Add => own_code!(Add),
        Op::Sub => own_code!(Sub),
        Op::Mul => own_code!(Mul),
        Op::Square => own_code!(Square),
        _ => any(op, a, b, is_guard),
    }
}

/// `kind` gives the operation and whether it is a guard. As a type, it specialises even what the
/// compiler does not inline.
#[inline(always)]
fn evaluate_as(kind: impl Fn() -> (Op, bool), a: Var, b: Var) -> Var {
    if a.tag == Tag::CONSTANT && b.tag == Tag::CONSTANT {
        return Var::constant(
            Formula::from(kind().0).look_up([a.value, b.value, a.value, a.value]),
        );
    }
    #[inline(always)]
    fn record(recorder: &mut Recorder, op: Op, a: Var, b: Var, is_guard: bool) -> Var {
        let outcome = match op {
            Op::Mul if a.tag != b.tag => recorder.apply(Op::Mul, a, b, false),
            Op::Mul | Op::Square => recorder.apply(Op::Square, a, a, false),
            _ => recorder.apply(op, a, b, is_guard),
        };
        settled(recorder, outcome)
    }
    #[inline(never)]
    fn reroll_online(recorder: &mut Recorder, op: Op, a: Var, b: Var, is_guard: bool) -> Var {
        let (op, b) = match op {
            Op::Mul if a.tag != b.tag => (op, b),
            Op::Mul | Op::Square => (Op::Square, a),
            _ => (op, b),
        };
        let operands = (a, b, a);
        let outcome = recorder.reroll_online(ScalarCall {
            op,
            is_guard,
            operands,
        });
        settled(recorder, outcome)
    }
    in_current(
        #[inline(always)]
        move |recorder| match (recorder.rerolling.is_due, kind()) {
            (true, (op, is_guard)) => reroll_online(recorder, op, a, b, is_guard),
            (false, (op, is_guard)) => record(recorder, op, a, b, is_guard),
        },
    )
}

/// Keeps an error in the recording, so that a scalar operation's result can travel in registers.
#[inline(always)]
fn settled(recorder: &mut Recorder, outcome: Result<Var, Error>) -> Var {
    outcome.unwrap_or_else(|error| {
        recorder.refusal = Some(error);
        FOREIGN
    })
}

/// Records a scalar operation, which runs no user's code.
#[inline(always)]
fn in_current(action: impl FnOnce(&mut Recorder) -> Var) -> Var {
    let result = CURRENT.with(
        #[inline(always)]
        |current| match &mut *current.borrow_mut() {
            Some(recorder) => action(recorder),
            None => FOREIGN,
        },
    );
    if result.tag == FOREIGN.tag {
        fail_if_refused();
    }
    result
}

#[cold]
fn fail_if_refused() {
    if let Some(error) = CURRENT.with_borrow_mut(|current| current.as_mut()?.refusal.take()) {
        fail(error);
    }
}

#[inline]
#[track_caller]
pub(crate) fn apply(op: Op, a: Var, b: Var) -> Var {
    if TRACERS.load(Ordering::Relaxed) != 0 {
        note_scalar_call(Location::caller());
    }
    evaluate(op, a, b, false)
}

/// `a b + c`, rounded once.
#[track_caller]
pub(crate) fn multiply_add(operands @ [a, b, c]: [Var; 3]) -> Var {
    if operands.iter().all(|operand| operand.tag == Tag::CONSTANT) {
        return Var::constant(a.value.mul_add(b.value, c.value));
    }
    if TRACERS.load(Ordering::Relaxed) != 0 {
        note_scalar_call(Location::caller());
    }
    in_current(|recorder| {
        let op = Op::MulAdd;
        let is_guard = false;
        let outcome = if recorder.rerolling.is_due {
            recorder.reroll_online(ScalarCall {
                op,
                is_guard,
                operands: (a, b, c),
            })
        } else {
            recorder.multiply_add(operands)
        };
        settled(recorder, outcome)
    })
}

/// How many recordings, on any thread, want their calls' locations. Carrying a location into every
/// operation would slow all recording by a tenth.
static TRACERS: AtomicUsize = AtomicUsize::new(0);

/// While this lives, a recording that keeps locations is told of scalar operations too.
pub(crate) struct Tracer(());

impl Tracer {
    pub fn start() -> Self {
        TRACERS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        TRACERS.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cold]
fn note_scalar_call(location: &'static Location) {
    CURRENT.with_borrow_mut(|current| {
        if let Some(recorder) = current {
            recorder.note_location(recorder.program().slots, location);
        }
    });
}

/// The form of a comparison that suits these operands.
#[inline]
pub(crate) fn watched(comparison: Op, a: Var, b: Var) -> Op {
    let is_zero = |side: Var| side.tag == Tag::CONSTANT && side.value == 0.0;
    if (a.tag.is_active() || b.tag.is_active()) && a.tag != b.tag {
        comparison.watched(is_zero(a) || is_zero(b))
    } else {
        comparison
    }
}

/// Evaluates a comparison and records its outcome.
pub(crate) fn guard(comparison: Op, a: Var, b: Var) -> bool {
    let outcome = evaluate(watched(comparison, a, b), a, b, true);
    if outcome.tag == FOREIGN.tag {
        fail(Error::ForeignVariable);
    }
    outcome.value != 0.0
}

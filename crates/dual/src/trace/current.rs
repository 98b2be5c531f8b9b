//! The thread's current recording, which the operators of `Var` and `Array` write to, and the way
//! that an error leaves a closure.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::recorder::{AnyMachine, Recorder};
use crate::math::Error;

thread_local! {
    /// The recorder that [`record`] has lent to the thread, unless some call is using it. It has no
    /// destructor, so reading it is one load.
    static CURRENT: Cell<Option<NonNull<Recorder>>> = const { Cell::new(None) };
}

/// How many closures are being recorded, on all threads.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// What was current before. It is made so again on drop, by a panic too.
struct Suspended<'a>(Option<NonNull<Recorder>>, PhantomData<&'a mut Recorder>);

impl<'a> Suspended<'a> {
    #[inline(always)]
    fn by(recorder: Option<&'a mut Recorder>) -> Self {
        Self(CURRENT.replace(recorder.map(NonNull::from)), PhantomData)
    }
}

impl Drop for Suspended<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// The payload that carries a failure up to [`record`]. It has the error unless the recorder does.
struct Abandoned(Option<Error>);

/// Runs `closure` with `recorder` current. Recordings nest.
pub(crate) fn record(recorder: &mut Recorder, closure: impl FnOnce()) {
    UNDER_WAY.fetch_add(1, Ordering::Relaxed);
    let outer = Suspended::by(Some(recorder));
    let outcome = panic::catch_unwind(AssertUnwindSafe(closure));
    drop(outer);
    UNDER_WAY.fetch_sub(1, Ordering::Relaxed);
    if let Err(payload) = outcome {
        match failure_in(payload, recorder) {
            Ok(failure) => recorder.failure = failure,
            Err(payload) => panic::resume_unwind(payload),
        }
    }
}

/// Takes the error that an unwinding is for, or gives back the payload of a panic.
pub(crate) fn failure_in(
    payload: Box<dyn Any + Send>,
    recorder: &mut Recorder,
) -> Result<Option<Error>, Box<dyn Any + Send>> {
    let carried = payload.downcast::<Abandoned>()?.0;
    Ok(recorder.failure.take().or(carried))
}

/// Leaves the closure being recorded, whose caller then returns `error`.
#[cold]
pub(crate) fn fail(error: Error) -> ! {
    // A rayon job belongs to whoever started it, and not to the recording of the thread that runs it.
    // Only the unwinding, which rayon takes back there, knows the way.
    let is_in_a_job = rayon_core::current_thread_index().is_some();
    let is_awaited = if is_in_a_job {
        UNDER_WAY.load(Ordering::Relaxed) > 0
    } else {
        CURRENT.get().is_some()
    };
    assert!(is_awaited && cfg!(panic = "unwind"), "{error}");
    if is_in_a_job {
        panic::resume_unwind(Box::new(Abandoned(Some(error))));
    }
    try_with_recorder(|recorder| _ = recorder.failure.get_or_insert(error));
    panic::resume_unwind(Box::new(Abandoned(None)))
}

/// Gives `action` the current recording, or skips it if there is none. The recording is off the
/// thread meanwhile, since array operations can run a user's code and other rayon jobs.
#[inline(always)]
pub(crate) fn try_with_recorder<R>(action: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    let taken = Suspended::by(None);
    // SAFETY: `record` lends the recorder for longer than any call within its closure, and with the
    // pointer off the thread nothing else can reach it.
    let recorder = unsafe { taken.0?.as_mut() };
    recorder.close_window();
    Some(action(recorder))
}

/// As [`try_with_recorder`], for an action that needs a recording and may end its closure.
pub(crate) fn with_recorder<R>(action: impl FnOnce(&mut Recorder) -> Result<R, Error>) -> R {
    match try_with_recorder(action) {
        Some(outcome) => outcome.unwrap_or_else(|error| fail(error)),
        None if rayon_core::current_thread_index().is_some() => fail(Error::ForeignVariable),
        None => {
            panic!(
                "an `Array` or a `Data` can be used only inside the closure of a function, on its thread"
            )
        }
    }
}

/// The current recording as it is, at the cost of one load. Until the pointer's last use, the caller
/// must call nothing else in this module, and so no user's code either.
#[inline(always)]
pub(super) fn in_place() -> Option<NonNull<Recorder>> {
    CURRENT.get()
}

pub(crate) fn is_single_precision() -> bool {
    try_with_recorder(|recorder| matches!(recorder.machine, AnyMachine::Single(_))) == Some(true)
}

//! Tracing a closure into a program of its own, which captures what it reads from outside.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};

use super::current::{fail, failure_in, try_with_recorder, with_recorder};
use super::recorder::{Mark, Recorder};
use super::{Array, Var};
use crate::ir::extract::Extracted;
use crate::ir::fingerprint::Fingerprint;
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::special::attempt;

/// Ends a body, by a panic too.
struct Open(Mark);

impl Drop for Open {
    fn drop(&mut self) {
        try_with_recorder(|recorder| recorder.rewind(self.0));
    }
}

/// The path that `closure` takes from these arguments, each with whether it is active.
pub(super) fn trace(
    arguments: &[(&[f64], bool)],
    closure: impl FnOnce(&[Vec<Var>]) -> Vec<Vec<Var>>,
) -> Extracted {
    let open = Open(with_recorder(|recorder| recorder.mark()));
    let (spans, vars): (Vec<_>, Vec<_>) = with_recorder(|recorder| {
        recorder.enter_body();
        let made = (arguments.iter()).map(|&(values, active)| recorder.argument(values, active));
        made.collect::<Result<_, _>>()
    });
    let results = closure(&vars);
    let results: Vec<&[Var]> = results.iter().map(Vec::as_slice).collect_vec();
    with_recorder(|recorder| recorder.extract(open.0, spans, &results))
}

/// Ends the closure unless a body that is traced again from the same arguments takes the same path.
/// Every trip will run that path, so a body that counts or draws would be wrong on most of them.
pub(super) fn expect_pure(path: &Extracted, mut trace_again: impl FnMut() -> Extracted) {
    // A body within a body is traced again with the outer one.
    let tries = with_recorder(|recorder| Ok(if recorder.is_in_a_body() { 0 } else { 3 }));
    let identity = |path: &Extracted| (Fingerprint::of(&path.program), path.captures.clone());
    if (0..tries).any(|_| identity(&trace_again()) != identity(path)) {
        fail(Error::ImpureBody);
    }
}

/// Does work at a point that the user did not ask for. If that is refused, it is taken off the tape.
pub(super) fn tentatively<R>(is_taped: bool, work: impl FnOnce() -> R) -> Option<R> {
    let Some(mark) = mark_if(is_taped) else {
        return attempt(|| Some(work()));
    };
    let payload = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => return Some(result),
        Err(payload) => payload,
    };
    with_recorder(|recorder| match failure_in(payload, recorder) {
        Ok(Some(error @ (Error::RecordingLimit { .. } | Error::Allocation { .. }))) => Err(error),
        _ => {
            recorder.rewind(mark);
            Ok(None)
        }
    })
}

/// As [`tentatively`], for work that is taken off the tape in any case.
pub(crate) fn without_a_trace<R>(is_taped: bool, work: impl FnOnce() -> R) -> Option<R> {
    let _open = mark_if(is_taped).map(Open);
    tentatively(is_taped, work)
}

fn mark_if(is_taped: bool) -> Option<Mark> {
    let mark = is_taped.then(|| try_with_recorder(Recorder::mark))??;
    Some(mark.unwrap_or_else(|error| fail(error)))
}

/// What some paths capture, one after another: the active numbers, and the others.
pub(super) fn captures<'a>(paths: impl Iterator<Item = &'a Extracted> + Clone) -> [Array; 2] {
    [0, 1].map_each(|kind| {
        let slots: Vec<_> = paths
            .clone()
            .flat_map(|it| &it.captures[kind])
            .copied()
            .collect_vec();
        let len = slots.len();
        let active = kind == 0 && !slots.is_empty();
        with_recorder(|recorder| Array::collect(recorder, slots, 1, len, active))
    })
}

/// Ends the closure unless a body gave as many numbers as it must.
pub(super) fn expect_width(
    [found, expected]: [usize; 2],
    caller: &Location,
    complaint: impl FnOnce() -> String,
) {
    if found != expected {
        fail(Error::shape(&complaint(), caller));
    }
}

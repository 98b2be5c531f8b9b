//! Tracing a closure into a program of its own, which captures what it reads from outside.

use super::current::{fail, try_with_recorder, with_recorder};
use super::recorder::Mark;
use super::{Array, Var};
use crate::ir::extract::Extracted;
use crate::list::{CollectVec, MapEach};
use crate::math::Error;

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
pub(super) fn expect_width(found: usize, expected: usize, complaint: impl FnOnce() -> String) {
    if found != expected {
        fail(Error::Shape(complaint()));
    }
}

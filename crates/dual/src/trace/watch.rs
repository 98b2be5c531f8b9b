//! What a recording holds so that its special points show: markers of kinks and jumps, and under an
//! inner derivative, guards on whether each of those and each condition is tied.

use super::current::try_with_recorder;
use super::real::Lifted;
use super::recorder::Recorder;
use super::{Real, Var, operations};
use crate::list::MapEach;
use crate::op::Op;

/// Where kinks get markers. They cost a little, and a first derivative seldom needs them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kinks {
    #[default]
    Nowhere,
    InTheLoss,
    Everywhere,
}

/// The kinks of one recording.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KinkWatch {
    pub marked: Kinks,
    pub is_in_the_loss: bool,
    /// Whether there are any before the loss, and in it.
    pub found: [bool; 2],
    /// How many inner derivatives are being recorded, and how many have been.
    pub depth: u32,
    pub inner_derivatives: u32,
}

impl KinkWatch {
    const NEEDED: [Kinks; 2] = [Kinks::Everywhere, Kinks::InTheLoss];

    /// Whether a watched operation is to be recorded beside its own, and whether to be guarded.
    #[inline(always)]
    pub fn meet(&mut self, watched: Op) -> [bool; 2] {
        let (part, is_inner) = (usize::from(self.is_in_the_loss), self.depth > 0);
        if !watched.is_kink() || is_inner {
            return [true, is_inner];
        }
        self.found[part] = true;
        [self.marked >= Self::NEEDED[part], false]
    }

    /// Whether it lacks markers that a recording of these kinks would have.
    pub fn lacks(&self, wanted: Kinks) -> bool {
        (0..2).any(|it| {
            self.found[it] && self.marked < Self::NEEDED[it] && Self::NEEDED[it] <= wanted
        })
    }
}

/// Records what goes with an operation on these operands, which gave y.
#[inline(always)]
#[track_caller]
pub(super) fn scalar(op: Op, [a, b, y]: [Var; 3]) {
    let marker = op.marker([a, b, y], || Var::constant(0.0));
    let Some((watched, a, b)) = marker.or(op.is_watched().then_some((op, a, b))) else {
        return;
    };
    if (a.tag.is_active() || b.tag.is_active()) && a.tag != b.tag {
        let [is_marked, is_guarded] = operations::meet(watched);
        if is_marked && marker.is_some() {
            operations::apply(watched, a, b);
        }
        if is_guarded {
            guard_tie(watched, a, b);
        }
    }
}

/// Ends a tape where a tie comes or goes. An inner derivative takes its limits as it is recorded, so a
/// replay could not.
#[inline(never)]
#[track_caller]
pub(crate) fn guard_tie<T: Real>(watched: Op, a: T, b: T) {
    let [a, b, epsilon] = [a.detach(), b.detach(), T::epsilon()].map_each(Lifted);
    _ = watched.tie_in(a, b, epsilon).0.is_zero();
}

/// Records the closure of an inner derivative.
pub(crate) fn inner<R>(work: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            try_with_recorder(|recorder| recorder.trace.kinks.depth -= 1);
        }
    }
    try_with_recorder(|Recorder { trace, .. }| {
        trace.kinks.depth += 1;
        trace.kinks.inner_derivatives = trace.kinks.inner_derivatives.saturating_add(1);
    });
    let _leave = Leave;
    work()
}

//! Loops that run until a condition fails.

use std::panic::Location;
use std::sync::Arc;

use super::paths::{KnownPaths, can_roll, signature};
use crate::interpret::Backend;
use crate::ir::extract::Extracted;
use crate::ir::loops::Bodies;
use crate::ir::while_loop::{FLAGS, While};
use crate::ir::{Kind, Step};
use crate::list::CollectVec;
use crate::math::Error;
use crate::trace::body::{captures, expect_pure, expect_width, tentatively, trace};
use crate::trace::condition::Condition;
use crate::trace::current::{fail, is_single_precision};
use crate::trace::var::variables;
use crate::trace::{Array, Var};

/// Applies `step` to `start` for as long as `condition` holds of the state, and gives the last state.
///
/// With a [`Condition`] one recording serves every count, and a derivative's time and memory follow
/// the trips that are taken. Both closures may capture variables, and may branch as in [`iterate`](crate::iterate).
///
/// ```
/// use dual::{Function, Real, iterate_while};
///
/// let mut power = Function::new(|x| {
///     iterate_while(50, &[1.0], |s| s[0].below(100.0), |s| vec![s[0] * x[0]])[0]
/// });
/// assert_eq!(power.gradient(&[3.0])?, [405.0]);
/// assert_eq!(power.gradient(&[5.0])?, [75.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// If the condition still holds after `max_trips` trips, the result is [`Error::EndlessLoop`]. A
/// state that changes length gives [`Error::Shape`].
#[must_use]
#[track_caller]
pub fn iterate_while<E: Into<Var> + Copy, C: Into<Condition>>(
    max_trips: usize,
    start: &[E],
    condition: impl Fn(&[Var]) -> C,
    step: impl Fn(&[Var]) -> Vec<Var>,
) -> Vec<Var> {
    until(
        max_trips,
        &variables(start),
        &|state| condition(state).into(),
        &step,
    )
}

#[track_caller]
fn until(
    trips: usize,
    start: &[Var],
    condition: &dyn Fn(&[Var]) -> Condition,
    step: &dyn Fn(&[Var]) -> Vec<Var>,
) -> Vec<Var> {
    let location = Location::caller();
    let trip = |state: &[Var]| {
        let next = step(state);
        let (before, after) = (state.len(), next.len());
        expect_width([after, before], location, || {
            format!("a step of a loop took a state of {before} numbers and gave one of {after}")
        });
        TripOutcome {
            is_rejected: false.into(),
            goes_on: condition(&next),
            next,
        }
    };
    let it = WhileLoop {
        max_trips: trips,
        controls: 0,
        trip: &trip,
        foreseen: None,
    };
    let (state, goes_on) = it.run(start, condition(start));
    if goes_on != 0.0 {
        fail(Error::EndlessLoop { trips, location });
    }
    state
}

pub(in crate::trace) struct TripOutcome {
    pub next: Vec<Var>,
    /// If so, only the controls of `next` count.
    pub is_rejected: Condition,
    pub goes_on: Condition,
}

pub(in crate::trace) struct WhileLoop<'a> {
    pub max_trips: usize,
    /// How many entries at the end of the state a rejected trip changes. They must carry no derivative.
    pub controls: usize,
    pub trip: &'a dyn Fn(&[Var]) -> TripOutcome,
    /// A state whose path is traced too, so that it will need no new recording.
    pub foreseen: Option<&'a [Var]>,
}

impl WhileLoop<'_> {
    /// The last state, and 1 if the loop would have gone on from it.
    #[track_caller]
    pub fn run(&self, start: &[Var], goes_on: Condition) -> (Vec<Var>, Var) {
        let mut state = [start, &[0.0.into(), goes_on.number()]].concat();
        let paths = match can_roll() {
            true if is_single_precision() => self.survey::<f32>(&state),
            true => self.survey::<f64>(&state),
            false => Vec::new(),
        };
        if paths.is_empty() {
            self.unroll(&mut state);
        } else {
            let [active, passive] = captures(paths.iter());
            let bodies = Bodies::new(paths.into_iter().map(|it| it.program).collect_vec());
            let it = While::new(bodies, self.max_trips, self.controls + FLAGS);
            let shapes = it
                .output_lengths()
                .into_iter()
                .map(|len| (1, len))
                .collect_vec();
            let inputs = [Array::row(&state).placed(), active, passive];
            state = Array::whole(
                Kind::While(Arc::new(it)),
                &inputs,
                &shapes,
                |recorder, outputs| {
                    recorder.write(outputs[1].start, &[0.0; 2]);
                },
            )[0]
            .to_vec();
        }
        let goes_on = state[state.len() - 1].detach();
        state.truncate(start.len());
        (state, goes_on)
    }

    /// A trip from a state with its flags.
    fn flagged_trip(&self, state: &[Var]) -> Vec<Var> {
        let outcome = (self.trip)(&state[..state.len() - FLAGS]);
        let flags = [outcome.is_rejected.number(), outcome.goes_on.number()];
        [&outcome.next[..], &flags].concat()
    }

    fn take<N: Copy + PartialEq<f64>>(&self, state: &mut [N], next: &[N]) {
        let flags = state.len() - FLAGS;
        let first = if next[flags] == 0.0 {
            0
        } else {
            flags - self.controls
        };
        state[first..].copy_from_slice(&next[first..]);
    }

    fn unroll(&self, state: &mut [Var]) {
        for _ in 0..self.max_trips {
            if state[state.len() - 1] == 0.0 {
                break;
            }
            let next = self.flagged_trip(state);
            self.take(state, &next);
        }
    }

    /// The paths that the trips take. There are none if no trip is due and none can be traced.
    fn survey<T: Backend>(&self, start: &[Var]) -> Vec<Extracted> {
        let values = |vars: &[Var]| {
            vars.iter()
                .map(|it| T::widened(T::narrowed(it.value)))
                .collect_vec()
        };
        let path_at =
            |state: &[f64]| trace(&[(state, true)], |vars| vec![self.flagged_trip(&vars[0])]);
        let mut state = values(start);
        let first_path = || {
            let first = path_at(&state);
            expect_pure(&first, || path_at(&state));
            first
        };
        if state[state.len() - 1] == 0.0 || self.max_trips == 0 {
            return tentatively(true, first_path).into_iter().collect_vec();
        }
        let first = first_path();
        if !first.program.steps.iter().any(Step::has_guards) {
            return vec![first];
        }
        let (mut known, mut first, mut next) = (KnownPaths::<T>::new(), Some(first), Vec::new());
        for _ in 0..self.max_trips {
            let path = known.run(&[&state], || {
                first.take().unwrap_or_else(|| path_at(&state))
            });
            next.clear();
            next.extend(known.state_after(path));
            self.take(&mut state, &next);
            if state[state.len() - 1] == 0.0 {
                break;
            }
        }
        let foreseen = self
            .foreseen
            .map(|it| [values(it), vec![0.0; FLAGS]].concat());
        let is_new = |new: &Extracted| known.paths.iter().all(|it| signature(it) != signature(new));
        let foreseen = foreseen
            .and_then(|state| tentatively(true, || path_at(&state)))
            .filter(is_new);
        known.paths.into_iter().chain(foreseen).collect_vec()
    }
}

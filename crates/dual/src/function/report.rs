//! Telling a user why calls are as slow as they are.

use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;

use super::engine::Engine;
use super::explain::is_internal;
use super::tape::{Tape, Tier};
use super::{Planning, Precision};
use crate::ir::{Kind, Program, terms};
use crate::native;

/// How a function is being run, and what keeps it from running faster. Print it to read it.
///
/// ```
/// let mut f = dual::Function::new(|x| if x[0].sin() > 0.0 { x[0] } else { -x[0] });
/// f.gradient(&[1.0])?;
/// f.gradient(&[4.0])?;
/// assert_eq!(f.report().changing_branches().len(), 1);
/// println!("{}", f.report());
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SpeedReport {
    recordings: u64,
    tape: Option<TapeSummary>,
    planning: Planning,
    is_volatile: bool,
    is_impure: bool,
    branches: Vec<(&'static Location<'static>, u64)>,
    masked: u64,
    limits: u64,
}

/// The tape that was used last.
#[derive(Clone, Copy, Debug)]
struct TapeSummary {
    tier: Tier,
    may_be_planned: bool,
    is_short_of_memory: bool,
    has_conversions: bool,
    /// The operations that run one by one, in vectors, and in the trips of loops.
    operations: [usize; 3],
    is_native: bool,
}

fn operations(program: &Program) -> [usize; 3] {
    let (scalars, others) = terms::count(program);
    let (mut in_vectors, mut in_loops) = (others, 0_usize);
    for step in &program.steps {
        match &step.kind {
            Kind::Map(body) => {
                let more = body.nodes.len().saturating_sub(step.inputs.len() + 1);
                in_vectors = in_vectors.saturating_add(more.saturating_mul(step.lanes()));
            }
            Kind::Loop(it) if it.states().next().is_some() => {
                let own = it.trips.saturating_mul(it.bodies.terms);
                in_vectors = in_vectors.saturating_sub(own);
                in_loops = in_loops.saturating_add(own);
            }
            Kind::While(it) => {
                in_vectors = in_vectors.saturating_sub(it.terms());
                in_loops = in_loops.saturating_add(it.terms());
            }
            _ => {}
        }
    }
    [scalars, in_vectors, in_loops]
}

impl TapeSummary {
    fn of(tape: &Tape) -> Self {
        Self {
            tier: tape.tier,
            may_be_planned: tape.may_be_planned(),
            is_short_of_memory: tape.is_short_of_memory,
            has_conversions: tape.trace.has_conversions,
            operations: operations(tape.primal()),
            is_native: native::is_available(),
        }
    }
}

impl<T: Precision> Engine<'_, T> {
    pub fn report(&self) -> SpeedReport {
        let own = &self.tapes;
        let all = || {
            [own]
                .into_iter()
                .chain(self.residuals.iter().map(|it| &it.tapes))
        };
        let mut branches: Vec<(&Location, u64)> = Vec::new();
        for &(location, count) in all().flat_map(|it| &it.branches.partings) {
            match branches.iter_mut().find(|it| it.0 == location) {
                Some(known) => known.1 += count,
                None => branches.push((location, count)),
            }
        }
        branches.sort_by_key(|it| Reverse(it.1));
        SpeedReport {
            recordings: self.recordings(),
            tape: all().find_map(|it| it.tapes.first()).map(TapeSummary::of),
            planning: own.settings.planning,
            is_volatile: all().any(|it| it.branches.is_volatile()),
            is_impure: all().any(|it| it.purity.is_lost),
            masked: all().map(|it| it.masked_answers).sum(),
            limits: self.limits_taken(),
            branches,
        }
    }
}

impl SpeedReport {
    /// Each comparison or cast at which a recording first left the path of the one before, with how
    /// often. The most frequent comes first.
    #[must_use]
    pub fn changing_branches(&self) -> &[(&'static Location<'static>, u64)] {
        &self.branches
    }

    /// Whether the closure has been seen to read something that changes, and so runs on every call.
    #[must_use]
    pub fn is_impure(&self) -> bool {
        self.is_impure
    }

    /// How many derivatives were not finite in plain arithmetic, and were taken again with masks.
    #[must_use]
    pub fn masked_derivatives(&self) -> u64 {
        self.masked
    }

    fn write_tape(&self, tape: TapeSummary, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tier = match tape.tier {
            _ if self.is_impure || self.is_volatile => "recorded on every call",
            Tier::Planned => "planned",
            Tier::Recorded => "replayed as arrays",
            Tier::Streamed if tape.is_short_of_memory => {
                "replayed unplanned, since a plan would pass the limit of `with_recording_limit`"
            }
            Tier::Streamed if self.planning == Planning::Never => {
                "replayed unplanned, under `Planning::Never`"
            }
            Tier::Streamed if tape.may_be_planned => {
                "replayed, until more calls have earned a plan"
            }
            Tier::Streamed => "replayed unplanned",
        };
        let [scalars, in_vectors, in_loops] = tape.operations;
        write!(f, "tier: {tier}\nrecordings: {}", self.recordings)?;
        write!(
            f,
            "\noperations: {in_vectors} vectorised, {in_loops} in loops with state, {scalars} one by one"
        )?;
        if in_vectors > 0 || in_loops > 0 {
            f.write_str(if tape.is_native {
                "\nloops: compiled to machine code once they have run enough"
            } else {
                "\nloops: interpreted, since machine code is off or this processor has none"
            })?;
        }
        if tape.has_conversions {
            f.write_str(
                "\nA variable is turned into a plain float or into text, so each new point takes \
                 several recordings. Keep it a `Var`, and print outside the closure.",
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for SpeedReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        match self.tape {
            Some(tape) => self.write_tape(tape, f)?,
            None => f.write_str("tier: none, since there is no tape yet")?,
        }
        if self.is_impure {
            f.write_str(
                "\nThe closure reads something that changes between calls, such as a lock, an atomic \
                 or a random number. Keep such numbers in a `Data`.",
            )?;
        }
        for &(location, count) in self.branches.iter().take(SHOWN) {
            let inside = if is_internal(location) {
                ", inside a library call,"
            } else {
                ""
            };
            write!(
                f,
                "\nThe comparison at {location}{inside} changed the path in {count} of {} recordings.",
                self.recordings
            )?;
        }
        if !self.branches.is_empty() {
            f.write_str(
                "\nOne tape serves all outcomes if it is written with `select`, `iterate_while`, `interpolate`, `max`, `min` or \
                 `clamp`, or inside `map_rows` or `iterate`.",
            )?;
        }
        if self.masked > 0 {
            write!(
                f,
                "\n{} derivatives met an infinity or NaN and were taken again with masks, which is many \
                 times slower. Give the operation a safe argument with `select`, or use a stable form \
                 such as `sigmoid` or `softplus`.",
                self.masked
            )?;
        }
        if self.limits > 0 {
            write!(
                f,
                "\n{} derivatives were limits at a special point, each of which takes many recordings. \
                 A series in place of the shortcut needs none.",
                self.limits
            )?;
        }
        Ok(())
    }
}

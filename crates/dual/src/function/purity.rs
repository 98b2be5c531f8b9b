//! Noticing that a closure no longer does what its tapes say.
//!
//! A replay is right only if the closure reads nothing that changes. So now and then the closure runs
//! again where a tape has just been replayed, and the two must have the same fingerprint. The check
//! has memory of its own, so its timing changes no result of a closure that passes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::Precision;
use super::branches::path_of;
use super::compiled::Goal;
use super::runner::Arguments;
use super::tape::{Tape, fingerprint_of, is_canonical};
use super::tapes::Tapes;
use crate::interpret::{Extent, Machine};
use crate::ir::fingerprint::Fingerprint;
use crate::list::CollectVec;
use crate::math::Error;
use crate::trace::recorder::Recorder;

/// The time from one routine check to the next, in units of the time that a check takes.
const REST: u32 = 40;
/// The clock is read once in this many calls.
const CALLS_A_READING: u32 = 128;
/// The calls from one routine check to the next where the clock cannot decide. WebAssembly with no
/// operating system has none.
const CALLS_A_CHECK: u32 = 4096;
const HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));
/// A caller who asks the same twice, or makes a clone, may expect a change. After this many times it
/// is a habit.
const CHECKED_REPEATS: u32 = 16;

/// What a call from outside asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Question {
    Value,
    Gradient,
    Matrix,
    /// A product, or an optimizer's call. Two of these at one point are no repeat.
    Other,
}

#[derive(Default)]
pub(super) struct Purity {
    /// Whether the closure has been seen to differ. It then runs on every call.
    pub is_lost: bool,
    /// Whether the closure has passed any check.
    pub has_passed: bool,
    /// The call that has begun, until it has found its tape.
    pub pending: Option<Question>,
    last: Option<Question>,
    repeats: u32,
    calls: u32,
    schedule: NextCheck,
    family: Arc<Mutex<Family>>,
}

/// What a function shares with its clones, so that many brief ones are checked as one function is.
#[derive(Default)]
struct Family {
    clones: u32,
    has_differed: bool,
    schedule: NextCheck,
}

/// When the next routine check comes.
#[derive(Clone, Copy, Default)]
enum NextCheck {
    #[default]
    Now,
    At(Instant),
    ByCount,
}

impl NextCheck {
    fn is_due(self, calls: u32) -> bool {
        match self {
            Self::Now => true,
            Self::At(time) => Instant::now() >= time,
            Self::ByCount => calls.is_multiple_of(CALLS_A_CHECK),
        }
    }
}

impl Purity {
    fn family(&self) -> MutexGuard<'_, Family> {
        self.family.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How a run of the closure compares with the tape that was replayed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Agreement {
    Same,
    /// The tape cannot be vouched for, though the closure may be pure.
    Unknown,
    /// The closure did something else, with the same outputs to rounding.
    OtherProgram,
    OtherOutputs,
}

impl<T: Precision> Tapes<'_, T> {
    /// Starts with what another has recorded and compiled for the same closure.
    pub fn share(&mut self, other: &Self) {
        (self.purity.family, self.kinks) = (other.purity.family.clone(), other.kinks);
        (self.rerolls_online, self.has_succeeded) = (other.rerolls_online, other.has_succeeded);
        let mut family = other.purity.family();
        if family.has_differed {
            return;
        }
        family.clones = family.clones.wrapping_add(1);
        let is_habit = family.clones > CHECKED_REPEATS;
        let is_due = family.schedule.is_due(family.clones);
        drop(family);
        self.tapes = other.tapes.iter().map(Tape::shared).collect_vec();
        for tape in &mut self.tapes {
            tape.is_in_doubt = !is_habit || is_due;
            tape.has_served_unchecked = is_habit;
        }
    }

    /// Has each tape checked when it is next used.
    pub(super) fn doubt(&mut self) {
        for tape in &mut self.tapes {
            tape.is_in_doubt = true;
        }
    }

    /// Hears of a call that has found its tape, by recording unless `is_reused`.
    #[inline]
    pub(super) fn is_check_due(
        &mut self,
        question: Question,
        [is_reused, has_moved]: [bool; 2],
    ) -> bool {
        let purity = &mut self.purity;
        let last = purity.last.replace(question);
        if !is_reused {
            return false;
        }
        if !has_moved && last == Some(question) && question != Question::Other {
            self.tapes[0].is_in_doubt |= purity.repeats < CHECKED_REPEATS;
            purity.repeats = purity.repeats.saturating_add(1);
        }
        purity.calls = purity.calls.wrapping_add(1);
        if purity.calls.is_multiple_of(CALLS_A_READING) && purity.schedule.is_due(purity.calls) {
            self.doubt();
        }
        let tape = &mut self.tapes[0];
        tape.has_served_unchecked |= !tape.is_in_doubt;
        tape.is_in_doubt
    }

    /// Checks the current tape, and records another unless it passes. Returns what
    /// [`go_to`](Self::go_to) does, which for the current tape was `is_run`.
    #[cold]
    pub(super) fn check(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
        is_run: bool,
    ) -> Result<bool, Error> {
        let known = self.tapes[0].fingerprint();
        let began = HAS_CLOCK.then(Instant::now);
        let outputs = self.outputs().map(T::widen).collect_vec();
        // A second run may take as much memory as the first, with its search for loops.
        let held = self.held_bytes() + self.machine.bytes();
        let is_cramped = self.tapes[0].is_rolled() && self.left(at).bytes < 4 * held + (1 << 26);
        if is_cramped {
            self.cache.clear();
            self.machine = Machine::default();
        }
        let agreement = self.compare(at, known, outputs);
        // Work that is done again may round in another way, so the clock must not be what asks for it.
        self.purity.schedule = match began {
            Some(began) if !is_cramped && agreement == Agreement::Same => {
                NextCheck::At(began + (REST + 1) * began.elapsed())
            }
            _ => NextCheck::ByCount,
        };
        self.purity.family().schedule = self.purity.schedule;
        let tape = &mut self.tapes[0];
        if agreement == Agreement::Same {
            (tape.is_in_doubt, tape.has_served_unchecked) = (false, false);
            self.purity.has_passed = true;
            return match is_cramped {
                true => self.find_again(at, goal, vector, false),
                false => Ok(is_run),
            };
        }
        let has_served = self.tapes.iter().any(|tape| tape.has_served_unchecked);
        self.purity.is_lost = agreement != Agreement::Unknown;
        self.purity.family().has_differed |= self.purity.is_lost;
        self.forget();
        if has_served && agreement == Agreement::OtherOutputs {
            return Err(Error::Impure);
        }
        let is_run = self.find_again(at, goal, vector, true)?;
        if agreement == Agreement::Unknown {
            // With the old tapes gone there is room, and the new recording is itself a second run.
            self.purity.has_passed = self.tapes[0].fingerprint() == known;
            self.tapes[0].is_in_doubt = !self.purity.has_passed;
        }
        Ok(is_run)
    }

    /// One copy of [`find_tape`](Self::find_tape) for the rare callers.
    #[inline(never)]
    fn find_again(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<&[T]>,
        must_record: bool,
    ) -> Result<bool, Error> {
        self.find_tape(at, goal, vector, must_record)
    }

    /// Runs the closure at the point where the current tape has just given these `outputs`.
    fn compare(&self, at: Arguments<T>, known: Fingerprint, mut outputs: Vec<f64>) -> Agreement {
        let tape = &self.tapes[0];
        let rerun = Recorder::new(Machine::default(), at.x, at.data, self.left(at));
        let rerun = rerun.and_then(|mut recorder| {
            if tape.is_rolled() {
                recorder.rerolling.start(tape.trace.first_look);
            } else {
                recorder.discarded = Some(Fingerprint::default());
            }
            recorder.tables.others.clone_from(&tape.trace.tables);
            self.trace_closure(&mut recorder).map(|()| recorder)
        });
        let rerun = match rerun {
            Err(Error::RecordingLimit { .. } | Error::Allocation { .. }) => {
                return Agreement::Unknown;
            }
            rerun => rerun.ok(),
        };
        if let Some(rerun) = &rerun {
            let discarded = rerun.discarded.unwrap_or_default();
            if fingerprint_of(discarded, &rerun.trace, &rerun.rerolling.elided) == known {
                return Agreement::Same;
            }
        }

        // A plan rounds in its own way, and may have passed a guard that the closure does not.
        let fresh = rerun.map(|it| {
            let slots = it.program().outputs().slots();
            let outputs = slots.map(|slot| it.var_at(slot, false).value).collect_vec();
            let is_rolled = it.rerolling.elided.count() > 0 && !it.rerolling.is_void;
            (outputs, path_of(&it.branches), is_rolled, it.trace)
        });
        if !tape.is_rolled() {
            let mut machine = Machine::default();
            machine.start(tape.recorded(), at.x, at.data);
            if (machine.run(&tape.trace.executable, Extent::Guarded)).is_err() {
                return Agreement::Same;
            }
            let slots = tape.recorded().outputs().slots();
            outputs = slots.map(|slot| machine.memory[slot].widen()).collect_vec();
        }
        let Some((fresh, path, is_rolled, trace)) = fresh else {
            return Agreement::OtherOutputs;
        };
        if tape.is_rolled() && (!is_rolled || path != tape.path) {
            return Agreement::Unknown;
        }
        // Limits under an inner derivative have few digits, and depend on where they were recorded.
        let tolerance = if tape.trace.has_inner_ties || trace.has_inner_ties {
            1e-2
        } else {
            T::epsilon().widen().powf(0.6)
        };
        if !agree(&outputs, &fresh, tolerance) {
            Agreement::OtherOutputs
        } else if tape.is_rolled() {
            // How much memory was left can change which trips are elided.
            Agreement::Unknown
        } else if is_canonical(&tape.trace) && is_canonical(&trace) {
            Agreement::OtherProgram
        } else {
            Agreement::Same
        }
    }
}

fn agree(old: &[f64], new: &[f64], tolerance: f64) -> bool {
    let allowed = tolerance * crate::special::largest_of(old.iter().copied());
    let is_near =
        |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= allowed;
    old.len() == new.len() && old.iter().zip(new).all(is_near)
}

//! Timing a run, on platforms that have a clock.

use std::time::{Duration, Instant};

use crate::error::Error;

/// WebAssembly with no operating system has none, and `Instant::now` traps there.
const HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// The time at which a run began.
pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    pub fn start() -> Self {
        Self(HAS_CLOCK.then(Instant::now))
    }

    /// Zero where there is no clock.
    pub fn elapsed(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// When a run with this limit must end.
    pub fn deadline(&self, max_time: Option<Duration>) -> Result<Option<Instant>, Error> {
        let Some(max_time) = max_time else {
            return Ok(None);
        };
        Ok(self.0.ok_or(Error::NoClock)?.checked_add(max_time))
    }
}

/// Ends the text of a solution with the time that its run took, if that is known.
pub(crate) fn write_elapsed(
    f: &mut std::fmt::Formatter<'_>,
    elapsed: Duration,
) -> std::fmt::Result {
    if HAS_CLOCK {
        write!(f, ", in {elapsed:.2?}")?;
    }
    Ok(())
}

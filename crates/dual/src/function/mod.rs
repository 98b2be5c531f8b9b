//! The public handles on a recorded closure.

#[cfg(feature = "argmin")]
pub(crate) mod argmin;
mod blame;
mod compiled;
mod dense;
mod engine;
pub(crate) mod explain;
#[cfg(feature = "sam")]
pub(crate) mod optimize;
mod precision;
mod rolled;
mod runner;
pub(crate) mod scalar;
pub(crate) mod sparse;
mod special;
mod tape;
mod tapes;
#[cfg(test)]
mod tests;
pub(crate) mod vector;

pub use precision::Precision;

/// When a function rewrites its tape into vectorised form.
///
/// A planned tape may add sums in another order, and evaluates exp, ln, tanh, sin and cos by its
/// own polynomials, so results can move by a few units in the last place when planning happens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Planning {
    /// Once replays have cost about as much as planning will.
    #[default]
    Automatic,
    /// Before the first replay.
    Eager,
    /// Never: scalar operations are replayed one by one, as recorded.
    Never,
}

/// Ends the closure being recorded. The call that ran it returns `error` as
/// [`Error::Closure`](crate::Error::Closure).
///
/// It is the way out of closures that cannot return a `Result`.
///
/// ```
/// use dual::Function;
///
/// let mut f = Function::least_squares(|b| {
///     if b[0] <= 0.0 {
///         dual::fail("the rate must be positive");
///     }
///     vec![b[0].ln()]
/// });
/// assert!(f.value(&[-1.0]).is_err());
/// ```
///
/// # Panics
/// Outside a closure being recorded.
pub fn fail(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ! {
    crate::trace::current::fail(crate::math::Error::Closure(error.into()))
}

/// The settings and housekeeping that both kinds of function have.
macro_rules! common_methods {
    ($function:ident) => {
        /// The same function, computing in `U`. Data that was set is converted.
        #[must_use]
        pub fn with_precision<U: Precision>(self) -> $function<'a, U> {
            $function {
                engine: self.engine.with_precision(),
            }
        }

        /// Sets how much memory the function may take for its tapes and their derivatives, beyond a
        /// few copies of its inputs and data. A call that needs more gives
        /// [`Error::RecordingLimit`], and a plan that would not fit is skipped. The default is
        /// 2 GiB, which holds the gradient of some 45 million scalar operations, and of far more in
        /// regular loops.
        #[must_use]
        pub fn with_recording_limit(mut self, bytes: usize) -> Self {
            self.engine.tapes.settings.recording_limit = bytes;
            self
        }

        /// Sets when tapes are planned.
        #[must_use]
        pub fn with_planning(mut self, planning: Planning) -> Self {
            self.engine.tapes.settings.planning = planning;
            self.reset();
            self
        }

        /// Sets the numbers that the closure receives as data. New values need no new recording,
        /// and tapes for the last few lengths are kept.
        ///
        /// # Errors
        /// [`Error::Data`] if the function was made without data.
        pub fn set_data(&mut self, data: &[T]) -> Result<(), Error> {
            self.engine.set_data(data)
        }

        /// Forgets all tapes. Whatever the closure captures is frozen when it is recorded, so call
        /// this after changing something that it reads through a lock or an atomic.
        pub fn reset(&mut self) {
            self.engine.reset();
        }

        /// How many times the closure has run. If this grows with every call, a branch or a cast
        /// depends on the point: see [`select`](crate::select).
        #[must_use]
        pub fn recordings(&self) -> u64 {
            self.engine.recordings()
        }

        /// How many derivatives so far were limits from the neighbours of a special point, such as
        /// the 0 in `if x == 0.0 { limit } else { formula }`. Those have about 6 digits at first
        /// order and 4 at second. A dense matrix counts once for each line.
        #[must_use]
        pub fn limits_taken(&self) -> u64 {
            self.engine.limits_taken()
        }
    };
}
use common_methods;

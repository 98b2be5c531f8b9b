//! The public handles on a recorded closure.

#[cfg(feature = "argmin")]
pub(crate) mod argmin;
mod bindings;
mod blame;
mod branches;
mod cache;
mod compiled;
mod dense;
mod double;
mod engine;
pub(crate) mod explain;
mod harmless;
mod masked;
#[cfg(feature = "sam")]
pub(crate) mod optimize;
mod precision;
mod purity;
pub(crate) mod report;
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

/// The most that will be asked of a function at each point, as told to
/// [`expect`](crate::Function::expect).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Demand {
    /// One call. It stores as little as it can, so a second call there may repeat some of its work.
    #[default]
    OneCall,
    /// A value, and then first derivatives. The value stores their slopes.
    FirstOrder,
    /// Those, and then H v or G v. The gradient also stores what these will read.
    SecondOrder,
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
    crate::trace::current::fail(match error.into().downcast::<crate::Error>() {
        Ok(shape) if matches!(*shape, crate::Error::Shape(_)) => *shape,
        Ok(other) => crate::Error::Closure(other),
        Err(other) => crate::Error::Closure(other),
    })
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

        /// Promises that the closure reads nothing that changes, so that it is never run just to
        /// check that. A check allocates, and takes as long as a recording, which a real-time loop
        /// may not afford. If the promise is broken, results are stale until a [`reset`](Self::reset).
        #[must_use]
        pub fn assume_pure(mut self) -> Self {
            self.engine.tapes.settings.assumes_purity = true;
            self
        }

        /// Says what will be asked at each point, so that the first call there keeps what the rest
        /// need. This only saves time, and the solvers do it for themselves.
        pub fn expect(&mut self, demand: crate::Demand) {
            self.engine.demand = demand;
        }

        /// Gives the lower and the upper bounds of the variables, or with `None` lifts them. The closure
        /// is then never run outside them to examine a special point, and a limit on a bound is taken
        /// from inside. The solvers do this for themselves, for as long as they run.
        pub fn expect_within(&mut self, bounds: Option<[&[T]; 2]>) {
            let domain = bounds.map(|[lower, upper]| {
                let pairs = lower.iter().zip(upper);
                crate::special::domain::Domain::new(
                    pairs.map(|(low, high)| [low.widen(), high.widen()]),
                )
            });
            self.engine.set_domain(domain.unwrap_or_default());
        }

        /// Sets the numbers that the closure receives as data. New values need no new recording,
        /// and tapes for the last few lengths are kept.
        ///
        /// # Errors
        /// [`Error::Data`] if the function was made without data.
        pub fn set_data(&mut self, data: &[T]) -> Result<(), Error> {
            self.write_data(&mut |own| own.extend_from_slice(data))
        }

        /// As `set_data`, with no copy: `append` adds the numbers to the function's own list. It serves
        /// the trainers, and is not public API.
        #[doc(hidden)]
        pub fn write_data(&mut self, append: &mut dyn FnMut(&mut Vec<T>)) -> Result<(), Error> {
            self.engine.write_data(append)
        }

        /// Forgets all tapes. Call this after changing something that the closure reads through a
        /// lock or an atomic. Otherwise the change is noticed only by a check, and the closure then
        /// runs on every call.
        pub fn reset(&mut self) {
            self.engine.reset();
        }

        /// Checks that the closure still does at `x` what its tapes say, and has the other tapes
        /// checked when they are next used. The solvers do this at their start and at their answer.
        ///
        /// # Errors
        /// [`Error::Impure`] if it does not, and some result since the last check may have been stale.
        pub fn confirm(&mut self, x: &[T]) -> Result<(), Error> {
            self.engine.confirm(x)
        }

        /// Whether the closure has been seen to change, so that it runs on every call. It serves
        /// `curvet`'s solvers, and is not public API.
        #[doc(hidden)]
        #[must_use]
        pub fn is_impure(&self) -> bool {
            self.engine.tapes.purity.is_lost
        }

        /// How the function is being run, what slows it, and what to write instead.
        #[must_use]
        pub fn report(&self) -> crate::function::report::SpeedReport {
            self.engine.report()
        }

        /// How many tapes have been recorded. If this grows with every call, a branch or a cast
        /// depends on the point, and [`report`](Self::report) names its line.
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

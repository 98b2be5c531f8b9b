//! The tolerance, budgets and observer that every kind of run has.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

/// What an observer sees: the start, and then the point after each step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Iterate<'a, T = f64> {
    /// The number of steps taken.
    pub iteration: u64,
    /// The number of values computed.
    pub evaluations: u64,
    /// The point.
    pub x: &'a [T],
    /// f(x).
    pub value: T,
    /// The gradient at x.
    pub gradient: &'a [T],
    /// The furthest that any constraint is outside its limits, or 0 if there are none.
    pub violation: T,
}

pub type Observer<'a, T> = Box<dyn FnMut(Iterate<'_, T>) -> ControlFlow<()> + 'a>;

/// What [`run_settings!`](crate::run_settings) sets. It is shared with `curvet`, and is not public API.
#[derive(Default)]
#[allow(missing_docs, reason = "each is documented by its method")]
pub struct RunSettings<'a, T = f64> {
    pub tolerance: Option<f64>,
    pub max_iterations: Option<u64>,
    pub max_evaluations: Option<u64>,
    pub max_time: Option<Duration>,
    pub observer: Option<Observer<'a, T>>,
}

impl<T> RunSettings<'_, T> {
    /// The same tolerance and budgets, with another observer.
    pub fn observed_by<'b>(&self, observer: Option<Observer<'b, T>>) -> RunSettings<'b, T> {
        let Self {
            tolerance,
            max_iterations,
            max_evaluations,
            max_time,
            ..
        } = *self;
        RunSettings {
            tolerance,
            max_iterations,
            max_evaluations,
            max_time,
            observer,
        }
    }

    /// Whether the caller has limited the run.
    pub fn has_budget(&self) -> bool {
        self.max_iterations.or(self.max_evaluations).is_some() || self.max_time.is_some()
    }
}

impl<T> fmt::Debug for RunSettings<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunSettings")
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("max_evaluations", &self.max_evaluations)
            .field("max_time", &self.max_time)
            .finish_non_exhaustive()
    }
}

/// Writes the methods that set a [`RunSettings`] in `field`, given the comment on the tolerance.
#[doc(hidden)]
#[macro_export]
macro_rules! run_settings {
    ($(#[$tolerance:meta])* $($field:ident).+: $life:lifetime, $scalar:ty) => {
        $(#[$tolerance])*
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.$($field).+.tolerance = Some(tolerance);
            self
        }

        /// Limits the steps. The default is 3000 under constraints, and otherwise 10,000 and 10 more
        /// for each variable.
        pub fn max_iterations(mut self, iterations: u64) -> Self {
            self.$($field).+.max_iterations = Some(iterations);
            self
        }

        /// Limits the values computed, with or without derivatives. The start is always evaluated.
        pub fn max_evaluations(mut self, evaluations: u64) -> Self {
            self.$($field).+.max_evaluations = Some(evaluations);
            self
        }

        /// Limits the time of the search, which is checked before every call of the problem and within
        /// every factorization. Where there is no clock, the run gives an error.
        pub fn max_time(mut self, time: ::std::time::Duration) -> Self {
            self.$($field).+.max_time = Some(time);
            self
        }

        /// Calls `observer` at the start and after every step. `Break` stops the run.
        pub fn observer(
            mut self,
            observer: impl FnMut($crate::Iterate<'_, $scalar>) -> ::std::ops::ControlFlow<()> + $life,
        ) -> Self {
            self.$($field).+.observer = Some(Box::new(observer));
            self
        }
    };
}
pub(crate) use run_settings;

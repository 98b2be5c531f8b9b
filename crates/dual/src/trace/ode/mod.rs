//! Differential equations: a loop over the times, around a loop over the steps between two.

mod control;
mod methods;
mod probe;

use std::panic::Location;

use num_traits::Float;

use self::control::{Controller, Progress};
use super::body::expect_width;
use super::current::{fail, is_single_precision, with_recorder};
use super::loops::{WhileLoop, scan};
use super::real::Primitives;
use super::var::variables;
use super::{Array, Var};
use crate::list::CollectVec;
use crate::math::Error;

type Rates<'a> = dyn Fn(Var, &[Var]) -> Vec<Var> + 'a;

/// With more equations than this, the implicit method is recorded only once it is needed.
const MOST_FORESEEN: usize = 64;

/// A method of [`Ode`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OdeMethod {
    /// The explicit method until the problem turns out to be stiff, and then the implicit one.
    #[default]
    Automatic,
    /// Dormand and Prince's Runge-Kutta pair, of order 5.
    Explicit,
    /// Hairer and Wanner's RODAS, of order 4, which is linearly implicit and uses the exact Jacobian.
    Implicit,
}

/// An adaptive solver for dy/dt = `rates(t, y)`, inside an objective.
///
/// It needs no settings, stiff or not and in any units. Derivatives of any order reach the start, the
/// times and whatever the closure captures, and one recording serves however the steps change. Single precision
/// has too few digits for that, so a function that solves one gets its answers from `f64`, and rounds them.
///
/// ```
/// use dual::{Function, Ode, Var};
///
/// let mut f = Function::new(|p| {
///     let decay = |_time: Var, y: &[Var]| vec![-p[0] * y[0]];
///     Ode::default().solve(decay, &[p[1]], &[0.0, 1.0, 2.0]).get(2, 0)
/// });
/// let gradient = f.gradient(&[0.5, 3.0])?;
/// assert!((gradient[0] + 6.0 * (-1.0_f64).exp()).abs() < 1e-7);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Ode {
    method: OdeMethod,
    tolerance: Option<f64>,
    absolute_tolerance: Option<f64>,
    max_steps: usize,
    max_step_size: Option<f64>,
}

impl Default for Ode {
    fn default() -> Self {
        Self {
            method: OdeMethod::Automatic,
            tolerance: None,
            absolute_tolerance: None,
            max_steps: 1_000_000,
            max_step_size: None,
        }
    }
}

impl Ode {
    /// Chooses one method for the whole solution.
    pub fn method(self, method: OdeMethod) -> Self {
        Self { method, ..self }
    }

    /// The error allowed to a step, as a share of each entry's own size. It is 1e-8.
    pub fn tolerance(self, tolerance: f64) -> Self {
        let tolerance = Some(tolerance);
        Self { tolerance, ..self }
    }

    /// An error that any entry may have besides, in the state's own units. There is none, so even the
    /// far tail of a front keeps its digits, which can take many steps.
    pub fn absolute_tolerance(self, tolerance: f64) -> Self {
        let absolute_tolerance = Some(tolerance);
        Self {
            absolute_tolerance,
            ..self
        }
    }

    /// How many steps may be tried between two of the times. It is a million.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// The longest step, which is 1/32 of the whole span. A pulse that is much shorter can be stepped over.
    pub fn max_step_size(self, size: f64) -> Self {
        let max_step_size = Some(size);
        Self {
            max_step_size,
            ..self
        }
    }

    /// The state at each of the times, as a row. The first time is that of `start`, and the others go
    /// one way from it.
    ///
    /// [`Error::Integration`] gives the time and the cause if the solution blows up, takes too many
    /// steps, or meets a jump in its rates at a moment that depends on variables. An optimizer backs off
    /// from that. Times out of order, or the wrong number of rates, give [`Error::Shape`].
    ///
    /// # Panics
    /// Outside the closure of a function.
    #[track_caller]
    pub fn solve<E: Into<Var> + Copy, M: Into<Var> + Copy>(
        self,
        rates: impl Fn(Var, &[Var]) -> Vec<Var>,
        start: &[E],
        times: &[M],
    ) -> Array {
        self.integrate(&rates, &variables(start), &variables(times))
    }

    #[track_caller]
    fn integrate(self, rates: &Rates, start: &[Var], times: &[Var]) -> Array {
        let (caller, n) = (Location::caller(), start.len());
        if n == 0 || times.is_empty() {
            return Array::new::<f64>(times.len(), n, &[]);
        }
        let rates = |time: Var, y: &[Var]| {
            let rates = rates(time, y);
            expect_width([rates.len(), n], caller, || {
                format!(
                    "the closure of `Ode` gave {} rates for a state of {n} numbers",
                    rates.len()
                )
            });
            rates
        };
        let controller = self.controller(&rates, times, caller);
        let first = controller.start(start, times[0]).flattened();
        let later = scan(Array::column(&times[1..]), &first, n, &|state, end| {
            let mut stiff = Progress::of(state);
            stiff.stiffness = control::STIFF.into();
            let foreseen = stiff.flattened();
            let steps = WhileLoop {
                max_trips: self.max_steps,
                controls: stiff.controls(),
                trip: &|state| controller.attempt(Progress::of(state), end[0]),
                foreseen: Some(&foreseen[..]).filter(|_| n <= MOST_FORESEEN),
            };
            let (state, goes_on) = steps.run(state, true.into());
            let reached = Progress::of(&state);
            if reached.failure + goes_on != 0.0 {
                let (time, reason) = (
                    reached.time.value,
                    control::REASONS[reached.failure.value as usize],
                );
                fail(Error::Integration { time, reason });
            }
            (state, reached.y)
        });
        Array::concat_rows(&[Array::row(start), later])
    }

    /// Checks the settings and the times.
    fn controller<'a>(self, rates: &'a Rates, times: &[Var], caller: &Location) -> Controller<'a> {
        let refuse = |message: String| -> ! { fail(Error::shape(&message, caller)) };
        for (name, setting) in [
            ("tolerance", self.tolerance),
            ("absolute_tolerance", self.absolute_tolerance),
            ("max_step_size", self.max_step_size),
        ] {
            if let Some(value) = setting.filter(|it| it.is_nan() || *it <= 0.0) {
                refuse(format!(
                    "the `{name}` of `Ode` must be positive, but is {value}"
                ));
            }
        }
        let moments = times.iter().map(|it| it.detach()).collect_vec();
        let span = moments[moments.len() - 1] - moments[0];
        let direction = span.signum();
        let is_in_order = |index: usize| {
            let gap = direction * (moments[index] - moments[index.saturating_sub(1)]);
            (gap.at_least(0.0) & gap.below(f64::INFINITY)).number()
        };
        let in_order = (0..times.len()).map(is_in_order).collect_vec();
        if in_order.iter().fold(Var::constant(1.0), |all, it| all * it) == 0.0 {
            let is_bad = |&index: &usize| !times[index].value.is_finite();
            let index = (0..times.len())
                .find(is_bad)
                .or(in_order.iter().position(|it| it.value == 0.0));
            let index = index.expect("one is out of order");
            let time = times[index].value;
            refuse(format!(
                "the times of `Ode` must be finite and go one way, but time {index} is {time}"
            ));
        }
        // A solution in single precision only finds the closure's path.
        let usual = if is_single_precision() { 1e-5 } else { 1e-8 };
        with_recorder(|recorder| {
            recorder.trace.needs_double = true;
            Ok(())
        });
        Controller {
            rates,
            method: self.method,
            tolerance: self
                .tolerance
                .unwrap_or(usual)
                .max(4.0 * Var::epsilon().value),
            absolute_tolerance: self.absolute_tolerance.unwrap_or(0.0),
            longest: self.max_step_size.map_or(span.abs() / 32.0, Var::constant),
            first_time: moments[0],
            span: span.abs(),
            direction,
            times_move: !times.iter().all(|&it| Var::is_passive(it)),
        }
    }
}

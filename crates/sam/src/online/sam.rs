//! Stable Adaptive Momentum (Graepel and Schraudolph, ICANN 2002).

use std::mem::swap;

use super::state::Fields;
use super::{Spare, fit_memory, inherent_step, require_finite};
use crate::error::Range;
use crate::linalg::vector::flushed;
use crate::{Curvature, Error, Optimizer, Scalar, Schedule, State};

/// Stable Adaptive Momentum: v ← λ (v − μ C v) − μ ρ g, then w ← w + v, from v = 0.
///
/// λ = 0 is gradient descent, and at λ = 1 the velocity tends to the Newton step. A step costs one
/// gradient and one curvature product. μ should be at most 1 over the largest eigenvalue of C,
/// which [`Lanczos`](crate::Lanczos) finds. The [crate's example](crate) shows a step.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sam<T = f64> {
    rate: Schedule,
    gain: Schedule,
    forgetting: Schedule,
    tolerance: Option<f64>,
    steps: u64,
    /// The running mean of |change in f over a step|, and the number of steps that it has seen.
    mean_change: f64,
    changes_seen: f64,
    velocity: Vec<T>,
    spare: Spare<T, 2>,
}

/// The stopping rule averages over about this many steps, and waits for a tenth of them.
const STOPPING_WINDOW: f64 = 100.0;

const FIELDS: Fields<2, 1> = Fields {
    method: "sam",
    numbers: ["mean_change", "changes_seen"],
    vectors: ["velocity"],
};

impl<T: Scalar> Sam<T> {
    /// SAM with the rate μ > 0, a gain of 1 and a forgetting factor of 0.5.
    pub fn new(rate: impl Into<Schedule>) -> Self {
        Self {
            rate: rate.into(),
            gain: 1.0.into(),
            forgetting: 0.5.into(),
            tolerance: None,
            steps: 0,
            mean_change: 0.0,
            changes_seen: 0.0,
            velocity: Vec::new(),
            spare: Spare::default(),
        }
    }

    /// Sets the gain ρ > 0 on the gradient. The paper keeps it at 1 or below.
    pub fn gain(self, gain: impl Into<Schedule>) -> Self {
        Self {
            gain: gain.into(),
            ..self
        }
    }

    /// Sets the forgetting factor λ, in [0, 1].
    pub fn forgetting(self, forgetting: impl Into<Schedule>) -> Self {
        Self {
            forgetting: forgetting.into(),
            ..self
        }
    }

    /// Turns on the stopping rule: [`has_converged`](Self::has_converged) holds once the running
    /// mean of |f(w + v) − f(w)|, each on one batch, is at most `tolerance`. It costs a value a step.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self {
            tolerance: Some(tolerance),
            ..self
        }
    }

    /// The last step, v. It is empty before the first.
    #[must_use]
    pub fn velocity(&self) -> &[T] {
        if self.steps == 0 { &[] } else { &self.velocity }
    }

    /// Whether the rule that [`tolerance`](Self::tolerance) turns on holds.
    #[must_use]
    pub fn has_converged(&self) -> bool {
        self.changes_seen >= 0.1 * STOPPING_WINDOW
            && self
                .tolerance
                .is_some_and(|tolerance| self.mean_change <= tolerance)
    }

    /// Moves `w` one step, and returns the value before it.
    ///
    /// # Errors
    /// A setting out of range, a change of length, divergence, or the problem's own error. Then
    /// `w` and the optimizer are as they were.
    pub fn step(
        &mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let steps = self.steps;
        let mu = T::narrowed(self.rate.checked(steps, "rate mu", Range::Positive)?);
        let rho = T::narrowed(self.gain.checked(steps, "gain rho", Range::Positive)?);
        let lambda = T::narrowed(self.forgetting.checked(
            steps,
            "forgetting factor lambda",
            Range::ZeroToOne,
        )?);
        Range::NonNegative.check("tolerance", self.tolerance.unwrap_or(0.0))?;
        fit_memory(steps, [&mut self.velocity], w.len())?;

        // Each buffer takes its result in place: g becomes the next w, and C v the next v.
        let [next_w, next_v] = self.spare.sized(w.len())?;
        let value = if lambda.is_zero() || steps == 0 {
            next_v.fill(T::zero());
            problem.expect_products(!lambda.is_zero());
            problem.gradient_into(w, next_w)?
        } else {
            problem.gradient_and_product_into(w, &self.velocity, next_w, next_v)?
        };
        require_finite(steps, "value", &[value])?;
        require_finite(steps, "gradient", next_w)?;
        for (((g, cv), &v), &w) in next_w
            .iter_mut()
            .zip(&mut *next_v)
            .zip(&self.velocity)
            .zip(&*w)
        {
            *cv = flushed(lambda * (v - mu * *cv) - mu * rho * *g);
            *g = flushed(w + *cv);
        }
        require_finite(steps, "step", next_w)?;
        if self.tolerance.is_some() {
            let change = (problem.value(next_w)? - value).abs();
            require_finite(steps, "value", &[change])?;
            self.changes_seen = STOPPING_WINDOW.min(self.changes_seen + 1.0);
            self.mean_change += (change.widened() - self.mean_change) / self.changes_seen;
        }
        w.copy_from_slice(next_w);
        swap(&mut self.velocity, next_v);
        self.steps += 1;
        Ok(value)
    }
}

impl<T: Scalar> Optimizer for Sam<T> {
    inherent_step!();

    fn has_converged(&self) -> bool {
        Self::has_converged(self)
    }

    fn stated_settings(&self) -> String {
        let [rate, gain, forgetting] =
            [&self.rate, &self.gain, &self.forgetting].map(Schedule::stated);
        format!("rate {rate}, gain {gain}, forgetting {forgetting}")
    }

    fn state(&self) -> State<T> {
        FIELDS.save(
            self.steps,
            [self.mean_change, self.changes_seen],
            [&self.velocity],
        )
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        (
            self.steps,
            [self.mean_change, self.changes_seen],
            [self.velocity],
        ) = FIELDS.load(state)?;
        Ok(())
    }
}

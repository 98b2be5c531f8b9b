//! Gradient descent, with and without momentum.

use std::mem::swap;

use super::state::Fields;
use super::{Spare, finite_gradient, fit_memory, inherent_step, require_finite};
use crate::error::Range;
use crate::linalg::vector::{combine, flushed};
use crate::{Error, Objective, Optimizer, Scalar, Schedule, State};

/// Gradient descent: w ← w − η g.
///
/// ```
/// let mut bowl = sam::from_gradient(|w: &[f64], g: &mut [f64]| {
///     g[0] = w[0];
///     0.5 * w[0] * w[0]
/// });
/// let mut w = [1.0];
/// sam::GradientDescent::new(0.25).step(&mut bowl, &mut w)?;
/// assert_eq!(w, [0.75]);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GradientDescent<T = f64> {
    rate: Schedule,
    steps: u64,
    spare: Spare<T, 1>,
}

const DESCENT_FIELDS: Fields<0, 0> = Fields {
    method: "gradient_descent",
    numbers: [],
    vectors: [],
};

impl<T: Scalar> GradientDescent<T> {
    /// Descent at the rate η > 0.
    pub fn new(rate: impl Into<Schedule>) -> Self {
        Self {
            rate: rate.into(),
            steps: 0,
            spare: Spare::default(),
        }
    }

    /// Moves `w` one step, and returns the value before it. It fails as [`Sam::step`](crate::Sam::step) does.
    pub fn step(
        &mut self,
        problem: &mut (impl Objective<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let rate = T::narrowed(self.rate.checked(self.steps, "rate", Range::Positive)?);
        let [next_w] = self.spare.sized(w.len())?;
        let value = finite_gradient(self.steps, problem, w, next_w, false)?;
        next_w
            .iter_mut()
            .zip(&*w)
            .for_each(|(g, &w)| *g = flushed(w - rate * *g));
        require_finite(self.steps, "step", next_w)?;
        w.copy_from_slice(next_w);
        self.steps += 1;
        Ok(value)
    }
}

impl<T: Scalar> Optimizer for GradientDescent<T> {
    inherent_step!();

    fn stated_settings(&self) -> String {
        format!("rate {}", self.rate.stated())
    }

    fn state(&self) -> State<T> {
        DESCENT_FIELDS.save(self.steps, [], [])
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        (self.steps, [], []) = DESCENT_FIELDS.load(state)?;
        Ok(())
    }
}

/// Descent with momentum: v ← α v − η g, then w ← w + v, from v = 0.
///
/// ```
/// let mut slope = sam::from_gradient(|w: &[f64], g: &mut [f64]| {
///     g[0] = 1.0;
///     w[0]
/// });
/// let (mut optimizer, mut w) = (sam::Momentum::heavy_ball(1.0, 0.5), [0.0]);
/// optimizer.step(&mut slope, &mut w)?;
/// optimizer.step(&mut slope, &mut w)?;
/// assert_eq!(w, [-2.5]);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Momentum<T = f64> {
    rate: Schedule,
    momentum: Schedule,
    looks_ahead: bool,
    steps: u64,
    velocity: Vec<T>,
    spare: Spare<T, 2>,
}

impl<T: Scalar> Momentum<T> {
    /// Polyak's heavy ball, with g taken at w. The rate η is positive and the momentum α in [0, 1].
    pub fn heavy_ball(rate: impl Into<Schedule>, momentum: impl Into<Schedule>) -> Self {
        Self {
            rate: rate.into(),
            momentum: momentum.into(),
            looks_ahead: false,
            steps: 0,
            velocity: Vec::new(),
            spare: Spare::default(),
        }
    }

    /// Nesterov's variant, with g taken at w + α v.
    pub fn nesterov(rate: impl Into<Schedule>, momentum: impl Into<Schedule>) -> Self {
        Self {
            looks_ahead: true,
            ..Self::heavy_ball(rate, momentum)
        }
    }

    /// Moves `w` one step, and returns the value where g was taken. It fails as
    /// [`Sam::step`](crate::Sam::step) does.
    pub fn step(
        &mut self,
        problem: &mut (impl Objective<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let rate = T::narrowed(self.rate.checked(self.steps, "rate", Range::Positive)?);
        let momentum = T::narrowed(self.momentum.checked(
            self.steps,
            "momentum",
            Range::ZeroToOne,
        )?);
        fit_memory(self.steps, [&mut self.velocity], w.len())?;
        let [next_w, next_v] = self.spare.sized(w.len())?;
        if self.looks_ahead {
            combine(next_w, w, &self.velocity, |w, v| w + momentum * v);
        }
        let value = finite_gradient(
            self.steps,
            problem,
            if self.looks_ahead { next_w } else { w },
            next_v,
            false,
        )?;
        for (((next_w, g), &v), &w) in next_w
            .iter_mut()
            .zip(&mut *next_v)
            .zip(&self.velocity)
            .zip(&*w)
        {
            *g = flushed(momentum * v - rate * *g);
            *next_w = flushed(w + *g);
        }
        require_finite(self.steps, "step", next_w)?;
        w.copy_from_slice(next_w);
        swap(&mut self.velocity, next_v);
        self.steps += 1;
        Ok(value)
    }

    fn fields(&self) -> Fields<0, 1> {
        Fields {
            method: if self.looks_ahead {
                "nesterov"
            } else {
                "heavy_ball"
            },
            numbers: [],
            vectors: ["velocity"],
        }
    }
}

impl<T: Scalar> Optimizer for Momentum<T> {
    inherent_step!();

    fn stated_settings(&self) -> String {
        format!(
            "rate {}, momentum {}",
            self.rate.stated(),
            self.momentum.stated()
        )
    }

    fn state(&self) -> State<T> {
        self.fields().save(self.steps, [], [&self.velocity])
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        (self.steps, [], [self.velocity]) = self.fields().load(state)?;
        Ok(())
    }
}

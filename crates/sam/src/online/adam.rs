//! Adam (Kingma and Ba, ICLR 2015).

use std::mem::swap;

use super::state::Fields;
use super::{Spare, finite_gradient, fit_memory, inherent_step, require_finite};
use crate::error::Range;
use crate::linalg::vector::{combine, flushed};
use crate::{Error, Objective, Optimizer, Scalar, Schedule, State};

/// Adam: w ← w − η m / (√s + ε), where m and s are debiased running means of g and g².
///
/// ```
/// use sam::{Adam, Schedule};
///
/// let mut bowl = sam::from_gradient(|w: &[f64], g: &mut [f64]| {
///     g[0] = w[0];
///     0.5 * w[0] * w[0]
/// });
/// let (mut optimizer, mut w) = (Adam::new(Schedule::cosine(0.1, 500)), [1.0]);
/// for _ in 0..500 {
///     optimizer.step(&mut bowl, &mut w)?;
/// }
/// assert!(w[0].abs() < 1e-6);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Adam<T = f64> {
    rate: Schedule,
    betas: [f64; 2],
    epsilon: f64,
    steps: u64,
    mean: Vec<T>,
    mean_square: Vec<T>,
    spare: Spare<T, 3>,
}

const FIELDS: Fields<0, 2> = Fields {
    method: "adam",
    numbers: [],
    vectors: ["mean", "mean_square"],
};

impl<T: Scalar> Adam<T> {
    /// Adam at the rate η > 0, with β₁ = 0.9, β₂ = 0.999 and ε = 1e-8.
    pub fn new(rate: impl Into<Schedule>) -> Self {
        Self {
            rate: rate.into(),
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            steps: 0,
            mean: Vec::new(),
            mean_square: Vec::new(),
            spare: Spare::default(),
        }
    }

    /// Sets how much of each running mean a step keeps, in [0, 1).
    pub fn betas(self, of_mean: f64, of_mean_square: f64) -> Self {
        Self {
            betas: [of_mean, of_mean_square],
            ..self
        }
    }

    /// Sets ε > 0, which has the units of the gradient.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Moves `w` one step, and returns the value before it. It fails as [`Sam::step`](crate::Sam::step) does.
    pub fn step(
        &mut self,
        problem: &mut (impl Objective<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let rate = self.rate.checked(self.steps, "rate", Range::Positive)?;
        Range::ZeroToBelowOne.check("first beta", self.betas[0])?;
        Range::ZeroToBelowOne.check("second beta", self.betas[1])?;
        Range::Positive.check("epsilon", self.epsilon)?;
        fit_memory(self.steps, [&mut self.mean, &mut self.mean_square], w.len())?;
        let [next_w, next_mean, next_square] = self.spare.sized(w.len())?;
        let value = finite_gradient(self.steps, problem, w, next_w, false)?;

        let [first_weight, second_weight] = self
            .betas
            .map(|beta| 1.0 - beta.powf((self.steps + 1) as f64));
        let [rate, epsilon] = [rate / first_weight, self.epsilon]
            .map(|size| T::narrowed(size * second_weight.sqrt()));
        let [first_share, second_share] = self.betas.map(|beta| T::narrowed(1.0 - beta));
        combine(next_mean, &self.mean, next_w, |m, g| {
            flushed(m + first_share * (g - m))
        });
        combine(next_square, &self.mean_square, next_w, |s, g| {
            flushed(s + second_share * (g * g - s))
        });
        for (((next_w, &w), &m), &s) in next_w
            .iter_mut()
            .zip(&*w)
            .zip(&*next_mean)
            .zip(&*next_square)
        {
            *next_w = flushed(w - rate * m / (s.sqrt() + epsilon));
        }
        require_finite(self.steps, "squared gradient", next_square)?;
        require_finite(self.steps, "step", next_w)?;
        w.copy_from_slice(next_w);
        swap(&mut self.mean, next_mean);
        swap(&mut self.mean_square, next_square);
        self.steps += 1;
        Ok(value)
    }
}

impl<T: Scalar> Optimizer for Adam<T> {
    inherent_step!();

    fn stated_settings(&self) -> String {
        let rate = self.rate.stated();
        let [first, second] = self.betas;
        let epsilon = self.epsilon;
        format!("rate {rate}, betas {first} and {second}, epsilon {epsilon:e}")
    }

    fn state(&self) -> State<T> {
        FIELDS.save(self.steps, [], [&self.mean, &self.mean_square])
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        (self.steps, [], [self.mean, self.mean_square]) = FIELDS.load(state)?;
        Ok(())
    }
}

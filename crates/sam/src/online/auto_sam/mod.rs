//! Momentum that sets its own rate and forgetting factor from curvature products.
//!
//! docs/sam.md gives the rule step by step, and what each part is worth.

mod running;
mod step;

use std::mem::take;

use self::running::Running;
use self::step::Step;
use super::state::Fields;
use super::{Spare, fit_memory, inherent_step};
use crate::{Curvature, Error, Optimizer, Scalar, State};

/// SAM with no learning rate, schedule or horizon.
///
/// It watches the curvature of each batch along one probe direction. Curvature that repeats from
/// batch to batch earns high momentum, and noisy curvature little. It keeps a running average of
/// the weights, and **the result is [`average`](Self::average)**, not the last weights. Nothing
/// depends on the units of f. Prefer Gauss-Newton products to the Hessian where there are both. On most
/// tasks `AutoSoap` does better.
///
/// ```
/// let mut bowl = sam::from_closures(
///     |w: &[f64], g: &mut [f64]| {
///         g[0] = 1e6 * w[0];
///         5e5 * w[0] * w[0]
///     },
///     |_, v, cv| cv[0] = 1e6 * v[0],
/// );
/// let (mut optimizer, mut w) = (sam::AutoSam::default(), [1.0]);
/// for _ in 0..200 {
///     optimizer.step(&mut bowl, &mut w)?;
/// }
/// assert!(optimizer.average()[0].abs() < 1e-4);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoSam<T = f64> {
    steps: u64,
    running: Running,
    velocity: Vec<T>,
    /// The running mean of the velocity.
    drift: Vec<T>,
    average: Vec<T>,
    /// The running mean of g², in units.
    mean_square: Vec<T>,
    /// The square root of the diagonal preconditioner P.
    root_scales: Vec<T>,
    /// Tracks the leading eigenvector of √P C √P.
    probe: Vec<T>,
    spare: Spare<T, 7>,
}

const FIELDS: Fields<{ running::COUNT }, 6> = Fields {
    method: "auto_sam",
    numbers: Running::NAMES,
    vectors: [
        "velocity",
        "drift",
        "average",
        "mean_square",
        "root_scales",
        "probe",
    ],
};

impl<T: Scalar> AutoSam<T> {
    /// The result: a running average of the weights. It is empty before the first step.
    #[must_use]
    pub fn average(&self) -> &[T] {
        if self.steps == 0 { &[] } else { &self.average }
    }

    /// Moves `w` one step, and returns the value where the gradient was taken. The problem must
    /// keep one batch throughout the call. It fails as [`Sam::step`](crate::Sam::step) does.
    pub fn step(
        &mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let memory = [
            &mut self.velocity,
            &mut self.drift,
            &mut self.average,
            &mut self.mean_square,
            &mut self.root_scales,
            &mut self.probe,
        ];
        fit_memory(self.steps, memory, w.len())?;
        let mut spare = take(&mut self.spare);
        let outcome = Step::new(self, spare.sized(w.len())?).take(problem, w);
        self.spare = spare;
        outcome
    }
}

impl<T: Scalar> Optimizer for AutoSam<T> {
    inherent_step!();

    fn estimate<'a>(&'a self, w: &'a [T]) -> &'a [T] {
        if self.steps == 0 { w } else { &self.average }
    }

    fn state(&self) -> State<T> {
        FIELDS.save(
            self.steps,
            self.running.to_array(),
            [
                &self.velocity,
                &self.drift,
                &self.average,
                &self.mean_square,
                &self.root_scales,
                &self.probe,
            ],
        )
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        let (steps, numbers, [velocity, drift, average, mean_square, root_scales, probe]) =
            FIELDS.load(state)?;
        let running = Running::from_array(numbers);
        if !running.is_possible() {
            return Err(Error::State("its numbers are out of range".into()));
        }
        *self = Self {
            steps,
            running,
            velocity,
            drift,
            average,
            mean_square,
            root_scales,
            probe,
            spare: Spare::default(),
        };
        Ok(())
    }
}

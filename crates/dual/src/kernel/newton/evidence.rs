//! Telling a root from what looks like one: a pole, a jump, or a residual that has underflowed.

use super::model::Linearization;
use super::{Iterate, Search, irregular, measure};
use crate::math::Error;

/// A residual that grows faster than this power of the distance is the tail of an exponential.
const HIGHEST_MULTIPLICITY: i32 = 12;

impl<E: From<Error>> Search<'_, E> {
    /// Whether each residual is within what rounding the unknowns would leave, and is so for a root.
    pub(super) fn holds_to_rounding(
        &mut self,
        at: &Iterate,
        model: &Linearization,
    ) -> Result<bool, E> {
        let rounding = model.rounding(self.epsilon);
        if !(at.residuals.iter().zip(&rounding)).all(|(it, left)| it.abs() <= *left) {
            return Ok(false);
        }
        for equation in 0..at.u.len() {
            let is_flat = self.epsilon * model.sensitivities[equation] < self.least_normal;
            if is_flat && !self.rises_as_a_power(at, model, equation)? {
                return Ok(false);
            }
        }
        // Beside a pole the slope is as huge as the residual, but there the residual falls.
        let mut falls: Vec<bool> = at.residuals.iter().map(|&it| it != 0.0).collect();
        for seed in 0..3 {
            if falls.contains(&true) {
                let beside =
                    self.along(at, self.epsilon.powf(0.6), &irregular(&model.sizes, seed))?;
                for ((falls, here), there) in
                    falls.iter_mut().zip(&at.residuals).zip(&beside.residuals)
                {
                    *falls &= there.abs() < 0.5 * here.abs();
                }
            }
        }
        Ok(!falls.contains(&true))
    }

    /// Whether an equation that is zero, and so flat that this may be underflow, leaves zero as a multiple root does.
    fn rises_as_a_power(
        &mut self,
        at: &Iterate,
        model: &Linearization,
        equation: usize,
    ) -> Result<bool, E> {
        // A zero has no size of its own.
        let most = self.least_normal.sqrt().recip();
        let least = if at.u.contains(&0.0) {
            most.recip()
        } else {
            self.epsilon
        };
        let line = irregular(&model.sizes, 0);
        let shares = std::iter::successors(Some(least), |share| Some(2.0 * share));
        for share in shares.take_while(|&share| share <= most) {
            for share in [share, -share] {
                let near = self.along(at, share, &line)?.residuals[equation];
                if near.abs() >= self.least_normal {
                    let growth = self.along(at, 2.0 * share, &line)?.residuals[equation] / near;
                    return Ok((1.0..=2.0_f64.powi(HIGHEST_MULTIPLICITY)).contains(&growth));
                }
            }
        }
        Ok(false)
    }

    /// A bound on each residual that does not follow its slope over a tiny part of the step, and so may
    /// be noise. The others keep their `rounding`.
    pub(super) fn rough_residuals(
        &mut self,
        at: &Iterate,
        step: &[f64],
        rounding: &[f64],
    ) -> Result<Vec<f64>, E> {
        const PART: f64 = 1.0 / 1024.0;
        let near = self.along(at, PART, step)?;
        let bound = |((here, there), rounding): ((&f64, &f64), &f64)| {
            let miss = (there - (1.0 - PART) * here).abs();
            if miss > 0.5 * PART * here.abs() && miss <= 16.0 * here.abs() {
                rounding.max(4.0 * here.abs())
            } else {
                *rounding
            }
        };
        Ok((at.residuals.iter().zip(&near.residuals).zip(rounding))
            .map(bound)
            .collect())
    }

    /// Whether the equations are linear well past a step on both sides, and as rough there as their
    /// residuals are large. They then cross zero on the way, and only rounding hides where. At a jump
    /// each side is smooth.
    pub(super) fn is_at_noise(
        &mut self,
        at: &Iterate,
        model: &Linearization,
        step: &[f64],
        sizes: &[f64],
    ) -> Result<bool, E> {
        const WIDER: f64 = 64.0;
        let (mut noise, mut tries) = (model.rounding(self.epsilon), 0);
        for span in (1..=7).map(|power| WIDER.powi(power)) {
            let mut is_linear = tries < 2;
            for span in [span, -span] {
                if is_linear {
                    let back = model.correction(&self.along(at, span, step)?.residuals);
                    let misses = back
                        .iter()
                        .zip(step)
                        .map(|(back, step)| back + (span - 1.0) * step);
                    let misses: Vec<f64> = misses.collect();
                    is_linear = measure(&misses, sizes) <= 0.25 * span.abs() * measure(step, sizes);
                }
            }
            for span in [span, -span].into_iter().filter(|_| is_linear) {
                self.measure_noise(at, span, step, &mut noise)?;
                if (at.residuals.iter().zip(&noise)).all(|(it, noise)| it.abs() <= *noise) {
                    return Ok(true);
                }
            }
            tries += usize::from(is_linear);
        }
        Ok(false)
    }

    /// Raises `noise` to the third differences of the residuals, which curvature hardly reaches.
    fn measure_noise(
        &mut self,
        at: &Iterate,
        span: f64,
        step: &[f64],
        noise: &mut [f64],
    ) -> Result<(), E> {
        let mut samples = Vec::new();
        for index in 0..8 {
            let share = span * (1.0 - 0.0265 * f64::from(index));
            samples.push(self.along(at, share, step)?.residuals);
        }
        for (equation, noise) in noise.iter_mut().enumerate() {
            for four in samples.windows(4) {
                let [a, b, c, d] = [0, 1, 2, 3].map(|index| four[index][equation]);
                *noise = noise.max(2.0 * (a - 3.0 * b + 3.0 * c - d).abs());
            }
        }
        Ok(())
    }
}

//! The SAM paper's stochastic quadratic bowl: f = w'Hw / 2, seen through samples x with E xx' = H.

use curvet::prelude::*;

use super::{Generator, generator, normal};

/// H is this times its transpose.
const FACTOR: [[f64; 2]; 2] = [[2.0, 1.6], [1.2, 3.2]];
pub const STEPS: usize = 100;

/// The mean of xx' over a batch.
#[derive(Clone, Copy)]
pub struct Bowl([[f64; 2]; 2]);

impl Bowl {
    /// H itself.
    pub fn exact() -> Self {
        Self(FACTOR.map(|a| FACTOR.map(|b| a[0] * b[0] + a[1] * b[1])))
    }

    pub fn sampled(batch: usize, generator: &mut Generator) -> Self {
        let mut mean = [[0.0; 2]; 2];
        for _ in 0..batch {
            let z = [normal(generator), normal(generator)];
            let x = FACTOR.map(|row| row[0] * z[0] + row[1] * z[1]);
            (0..4).for_each(|entry| {
                mean[entry / 2][entry % 2] += x[entry / 2] * x[entry % 2] / batch as f64
            });
        }
        Self(mean)
    }

    pub fn times(&self, v: &[f64]) -> [f64; 2] {
        self.0.map(|row| row[0] * v[0] + row[1] * v[1])
    }

    pub fn height(&self, w: &[f64]) -> f64 {
        let slope = self.times(w);
        0.5 * (slope[0] * w[0] + slope[1] * w[1])
    }
}

impl Objective for Bowl {
    type Scalar = f64;

    fn gradient_into(&mut self, w: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        gradient.copy_from_slice(&self.times(w));
        self.value(w)
    }

    fn value(&mut self, w: &[f64]) -> Result<f64, sam::Error> {
        Ok(self.height(w))
    }
}

impl Curvature for Bowl {
    fn curvature_product_into(
        &mut self,
        _: &[f64],
        v: &[f64],
        product: &mut [f64],
    ) -> Result<(), sam::Error> {
        product.copy_from_slice(&self.times(v));
        Ok(())
    }
}

/// The paper's experiment at one batch size. All settings see the same batches.
pub struct Experiment {
    rate: f64,
    runs: Vec<([f64; 2], Vec<Bowl>)>,
}

impl Experiment {
    /// Starts lie on the unit circle, `spacing` radians apart, twice round.
    pub fn new(batch: usize, spacing: f64) -> Result<Self, sam::Error> {
        let rate = Lanczos::default()
            .spectrum(&mut Bowl::exact(), &[0.0; 2])?
            .largest()
            .recip();
        let mut generator = generator(batch as u64);
        let angles = (0..)
            .map(|index| f64::from(index) * spacing)
            .take_while(|&angle| angle < 4.0 * std::f64::consts::PI);
        let runs = angles.map(|angle| {
            (
                [angle.cos(), angle.sin()],
                (0..STEPS)
                    .map(|_| Bowl::sampled(batch, &mut generator))
                    .collect(),
            )
        });
        Ok(Self {
            rate,
            runs: runs.collect(),
        })
    }

    /// log10 of the mean final f, and the mean of its log10.
    pub fn outcome(&self, gain: f64, forgetting: f64) -> Result<[f64; 2], sam::Error> {
        let (mut sum, mut log_sum) = (0.0, 0.0);
        for (start, batches) in &self.runs {
            let (mut optimizer, mut w) = (
                Sam::new(self.rate).gain(gain).forgetting(forgetting),
                *start,
            );
            for mut batch in batches.iter().copied() {
                optimizer.step(&mut batch, &mut w)?;
            }
            let height = Bowl::exact().height(&w);
            (sum, log_sum) = (sum + height, log_sum + height.log10());
        }
        let runs = self.runs.len() as f64;
        Ok([(sum / runs).log10(), log_sum / runs])
    }
}

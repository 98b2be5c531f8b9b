//! Random numbers for a model's closure, which change at each step with no new recording.

use std::f64::consts::TAU;

use dual::Array;

/// The source of a [`Predictor`](crate::Predictor)'s random numbers. They follow from the trainer's seed and the
/// step, and are off while the model predicts or is scored.
#[derive(Debug)]
pub struct Noise {
    source: Source,
    drawn: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Off,
    /// A trial run, to learn how many numbers a batch takes.
    Counting,
    /// Uniform numbers in [0, 1).
    Row(Array),
}

impl Noise {
    pub(super) fn new(source: Source) -> Self {
        Self { source, drawn: 0 }
    }

    pub(super) fn drawn(&self) -> usize {
        self.drawn
    }

    /// Whether it is on.
    #[must_use]
    pub fn is_training(&self) -> bool {
        !matches!(self.source, Source::Off)
    }

    /// A matrix of numbers that are uniform from 0 to 1, or all 0.5 when it is off.
    pub fn uniform(&mut self, rows: usize, columns: usize) -> Array {
        let (first, len) = (self.drawn, rows.saturating_mul(columns));
        self.drawn = first.saturating_add(len);
        match self.source {
            Source::Row(row) if self.drawn <= row.len() => {
                row.slice(.., first..self.drawn).reshape(rows, columns)
            }
            Source::Row(_) => dual::fail(
                "the model draws more random numbers for some batches than for others of their size",
            ),
            Source::Off | Source::Counting => Array::new(rows, columns, &vec![0.5; len]),
        }
    }

    /// A matrix of standard normal numbers, or of zeros when it is off.
    pub fn normal(&mut self, rows: usize, columns: usize) -> Array {
        // Box and Muller's transform.
        let radius = (-2.0 * (-self.uniform(rows, columns)).ln_1p()).sqrt();
        f64::from(self.is_training()) * radius * (TAU * self.uniform(rows, columns)).cos()
    }

    /// Zeroes each entry with the chance `rate`, and scales the rest to keep the mean. When it is off, it
    /// changes nothing.
    pub fn dropout(&mut self, x: Array, rate: f64) -> Array {
        if !(0.0..1.0).contains(&rate) {
            dual::fail(format!(
                "the rate of dropout is {rate}, but it must be at least 0 and below 1"
            ));
        }
        match self.is_training() {
            true => x * (self.uniform(x.rows(), x.columns()).at_least(rate) / (1.0 - rate)),
            false => x,
        }
    }
}

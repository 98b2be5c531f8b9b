//! The four-regions task of Singhal and Wu, as the SAM paper trains it.

use curvet::nn::Score;
use curvet::prelude::*;
use rand::RngExt;
use rayon::prelude::*;

use super::{Generator, Outcome, generator, median};

pub const STEPS: u64 = 25_000;
pub const BATCH: usize = 10;
/// μ, for the loss summed over a batch.
pub const RATE: f64 = 0.01;

/// The paper's schedule for λ.
pub fn annealing() -> Schedule {
    Schedule::logistic(0.9, 5000.0, 1000.0)
}

pub fn class_of(x: f64, y: f64) -> usize {
    let (right, left) = if x > 0.0 { (1, 2) } else { (2, 1) };
    match 6.0 * (x * x + y * y).sqrt() {
        ..=1.0 => 1,
        ..=3.0 => left,
        ..=5.0 => right,
        _ if y > 0.0 => 3,
        _ => 0,
    }
}

/// Points from the square [-1, 1]², with their classes once the regions are turned by `angle`.
pub fn samples(count: usize, angle: f64, generator: &mut Generator) -> (Vec<f64>, Vec<usize>) {
    let points: Vec<f64> = (0..2 * count)
        .map(|_| generator.random_range(-1.0..1.0))
        .collect();
    let (sin, cos) = angle.sin_cos();
    let labels = points
        .chunks(2)
        .map(|p| class_of(cos * p[0] + sin * p[1], cos * p[1] - sin * p[0]))
        .collect();
    (points, labels)
}

pub fn held_out(angle: f64) -> (Vec<f64>, Vec<usize>) {
    samples(10_000, angle, &mut generator(u64::MAX / 3))
}

pub fn network(seed: u64) -> Result<Mlp, nn::Error> {
    Mlp::new(&[2, 10, 10, 4], Activation::Tanh)?.initialized(Init::Uniform(0.3), seed)
}

/// SAM on an endless supply of fresh batches.
pub struct Run {
    pub network: Mlp,
    pub uses_hessian: bool,
    loss: BatchLoss,
    optimizer: Sam,
    generator: Generator,
    held_out: (Vec<f64>, Vec<usize>),
    steps: u64,
}

impl Run {
    pub fn new(seed: u64, forgetting: Schedule) -> Outcome<Self> {
        let network = network(seed)?;
        let loss = BatchLoss::new(&network, Loss::cross_entropy().summed())?;
        let optimizer = Sam::new(RATE).forgetting(forgetting);
        Ok(Self {
            network,
            uses_hessian: false,
            loss,
            optimizer,
            generator: generator(seed),
            held_out: held_out(0.0),
            steps: 0,
        })
    }

    /// Trains until `steps` have been taken in all, and scores the held-out points.
    pub fn advance_to(&mut self, steps: u64) -> Outcome<Score> {
        while self.steps < steps {
            let (inputs, labels) = samples(BATCH, 0.0, &mut self.generator);
            self.loss.set_batch(&inputs, &labels)?;
            if self.uses_hessian {
                self.optimizer
                    .step(self.loss.function(), self.network.weights_mut())?;
            } else {
                self.optimizer
                    .step(&mut self.loss, self.network.weights_mut())?;
            }
            self.steps += 1;
        }
        Ok(self.network.score(&self.held_out.0, &self.held_out.1)?)
    }
}

/// At each of `marks`, the median over seeds of the held-out cross-entropy and of the error rate.
/// A run that diverges counts as infinitely bad from there on.
pub fn median_curve(forgetting: &Schedule, seeds: u64, marks: &[u64]) -> Outcome<Vec<[f64; 2]>> {
    let curve = |seed| {
        let mut run = Run::new(seed, forgetting.clone())?;
        let score = |&mark| match run.advance_to(mark) {
            Ok(score) => Ok([score.loss, error_rate(score)]),
            Err(error) if matches!(error.downcast_ref(), Some(sam::Error::Diverged { .. })) => {
                Ok([f64::INFINITY; 2])
            }
            Err(error) => Err(error),
        };
        marks.iter().map(score).collect()
    };
    let curves: Vec<Vec<[f64; 2]>> = (0..seeds)
        .into_par_iter()
        .map(curve)
        .collect::<Outcome<_>>()?;
    Ok((0..marks.len())
        .map(|mark| [0, 1].map(|part| median(curves.iter().map(|curve| curve[mark][part]))))
        .collect())
}

pub fn error_rate(score: Score) -> f64 {
    1.0 - score.accuracy.expect("a classifier has an accuracy")
}

/// Prints a table of median learning curves for the named schedules, and draws them.
pub fn compare(
    schedules: &[(String, Schedule)],
    seeds: u64,
    title: &str,
    path: &std::path::Path,
) -> Outcome {
    let marks = [
        100, 200, 350, 600, 1000, 1500, 2200, 3300, 5000, 7000, 10_000, 16_000, STEPS,
    ];
    println!("| lambda | step 1000 | 5000 | 25000 | error % |\n|---|--:|--:|--:|--:|");
    let mut lines = Vec::new();
    for (name, schedule) in schedules {
        let curve = median_curve(schedule, seeds, &marks)?;
        println!(
            "| {name} | {:.3} | {:.3} | {:.3} | {:.1} |",
            curve[4][0],
            curve[8][0],
            curve[12][0],
            100.0 * curve[12][1]
        );
        lines.push((
            format!("λ = {name}"),
            marks
                .iter()
                .zip(curve)
                .map(|(&step, [loss, _])| (step as f64, loss))
                .collect(),
        ));
    }
    super::plot::learning_curves(path, title, &lines)
}

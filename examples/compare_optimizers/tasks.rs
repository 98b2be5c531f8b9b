//! The online problems that the optimizers are compared on.

use std::f64::consts::FRAC_PI_4;
use std::sync::LazyLock;

use curvet::nn::Target;
use curvet::prelude::*;
use rand::RngExt;
use rand::seq::SliceRandom;

use common::bowl::{self, Bowl};
use common::{Generator, Outcome, digits, generator, normal, regions};

/// One seeded run's supply of batches.
pub trait Instance {
    fn start(&self) -> Vec<f64>;
    /// The matrices that the weights make up.
    fn shapes(&self) -> Vec<(usize, usize)>;
    /// The problem on the next batch, when this fraction of the run is over.
    fn next_batch(&mut self, progress: f64) -> Outcome<&mut dyn Curvature<Scalar = f64>>;
    /// Lower is better.
    fn score(&self, w: &[f64]) -> Outcome<f64>;
}

pub struct Task {
    pub name: &'static str,
    pub steps: u64,
    pub instance: fn(u64) -> Outcome<Box<dyn Instance>>,
}

pub const TASKS: [Task; 12] = [
    Task {
        name: "regions, batch 10",
        steps: regions::STEPS,
        instance: |seed| four_regions(seed, 10, 0.0),
    },
    Task {
        name: "regions, batch 100",
        steps: 5000,
        instance: |seed| four_regions(seed, 100, 0.0),
    },
    Task {
        name: "bowl",
        steps: bowl::STEPS as u64,
        instance: |seed| Ok(Box::new(NoisyBowl::new(seed))),
    },
    Task {
        name: "regression, rotated",
        steps: 20_000,
        instance: |seed| Ok(Box::new(Regression::new(seed, true))),
    },
    Task {
        name: "digits",
        steps: 2000,
        instance: |seed| handwriting(seed, &[64, 32, 10], Activation::Tanh),
    },
    Task {
        name: "regions, turned midway",
        steps: regions::STEPS,
        instance: |seed| four_regions(seed, 10, FRAC_PI_4),
    },
    Task {
        name: "regions, batch 1",
        steps: 50_000,
        instance: |seed| four_regions(seed, 1, 0.0),
    },
    Task {
        name: "regression, on the axes",
        steps: 20_000,
        instance: |seed| Ok(Box::new(Regression::new(seed, false))),
    },
    Task {
        name: "digits, deep ReLU",
        steps: 1000,
        instance: |seed| handwriting(seed, &[64, 32, 32, 32, 10], Activation::Relu),
    },
    Task {
        name: "surface, tanh",
        steps: 8000,
        instance: |seed| surface(seed, Activation::Tanh),
    },
    Task {
        name: "surface, ReLU",
        steps: 8000,
        instance: |seed| surface(seed, Activation::Relu),
    },
    Task {
        name: "surface, sigmoid",
        steps: 8000,
        instance: |seed| surface(seed, Activation::Sigmoid),
    },
];

type Samples<Y> = (Vec<f64>, Vec<Y>);

/// A network that is scored on held-out samples.
struct Learner<Y> {
    network: Mlp,
    loss: BatchLoss<f64, Y>,
    batches: Box<dyn FnMut(f64) -> Samples<Y>>,
    held_out: Samples<Y>,
    measure: fn(nn::Score) -> f64,
}

impl<Y: Target<f64>> Instance for Learner<Y> {
    fn start(&self) -> Vec<f64> {
        self.network.weights().to_vec()
    }

    fn shapes(&self) -> Vec<(usize, usize)> {
        self.network.shapes()
    }

    fn next_batch(&mut self, progress: f64) -> Outcome<&mut dyn Curvature<Scalar = f64>> {
        let (inputs, targets) = (self.batches)(progress);
        self.loss.set_batch(&inputs, &targets)?;
        Ok(&mut self.loss)
    }

    fn score(&self, w: &[f64]) -> Outcome<f64> {
        let network =
            Mlp::from_weights(self.network.sizes(), self.network.activation(), w.to_vec())?;
        Ok((self.measure)(
            network.score(&self.held_out.0, &self.held_out.1)?,
        ))
    }
}

/// Scored by cross-entropy. Halfway through, the regions turn by `angle`.
fn four_regions(seed: u64, batch: usize, angle: f64) -> Outcome<Box<dyn Instance>> {
    let (network, mut generator) = (regions::network(seed)?, generator(seed));
    let batches = Box::new(move |progress| {
        regions::samples(
            batch,
            if progress < 0.5 { 0.0 } else { angle },
            &mut generator,
        )
    });
    let loss = BatchLoss::new(&network, Loss::cross_entropy())?;
    Ok(Box::new(Learner {
        network,
        loss,
        batches,
        held_out: regions::held_out(angle),
        measure: |score| score.loss,
    }))
}

/// Scored by the error rate, on a random split of 1280 and 512 digits.
fn handwriting(seed: u64, sizes: &[usize], activation: Activation) -> Outcome<Box<dyn Instance>> {
    static ALL: LazyLock<Samples<usize>> =
        LazyLock::new(|| digits::load().expect("the digits are built in"));
    let pick = |rows: &[usize]| {
        let pixels = rows
            .iter()
            .flat_map(|row| &ALL.0[row * digits::PIXELS..][..digits::PIXELS]);
        (
            pixels.copied().collect(),
            rows.iter().map(|&row| ALL.1[row]).collect(),
        )
    };
    let (mut rows, mut generator): (Vec<usize>, _) = ((0..ALL.1.len()).collect(), generator(seed));
    rows.shuffle(&mut generator);
    let (held_out, mut done) = (pick(&rows.split_off(1280)[..512]), 0);
    let batches = Box::new(move |_| {
        done = (done + 32) % rows.len();
        if done == 0 {
            rows.shuffle(&mut generator);
        }
        pick(&rows[done..done + 32])
    });
    let init = if activation == Activation::Relu {
        Init::He
    } else {
        Init::Glorot
    };
    let network = Mlp::new(sizes, activation)?.initialized(init, seed)?;
    let loss = BatchLoss::new(&network, Loss::cross_entropy())?;
    Ok(Box::new(Learner {
        network,
        loss,
        batches,
        held_out,
        measure: regions::error_rate,
    }))
}

/// A smooth function of three inputs, learned from noisy values and scored on exact ones.
fn surface(seed: u64, activation: Activation) -> Outcome<Box<dyn Instance>> {
    let samples = |count: usize, noise: f64, generator: &mut Generator| {
        let inputs: Vec<f64> = (0..3 * count)
            .map(|_| generator.random_range(-2.0..2.0))
            .collect();
        let targets = inputs
            .chunks(3)
            .map(|x| {
                (2.0 * x[0]).sin() * x[1].cos() + 0.3 * x[1] * x[2] + noise * normal(generator)
            })
            .collect();
        (inputs, targets)
    };
    let (network, mut generator) = (
        Mlp::new(&[3, 24, 24, 1], activation)?.initialized(Init::Glorot, seed)?,
        generator(seed),
    );
    let held_out = samples(4000, 0.0, &mut generator);
    let loss = BatchLoss::new(&network, Loss::squared_error())?;
    Ok(Box::new(Learner {
        network,
        loss,
        batches: Box::new(move |_| samples(16, 0.1, &mut generator)),
        held_out,
        measure: |score| score.loss,
    }))
}

/// The paper's bowl at batch 10, scored by its true height.
struct NoisyBowl {
    angle: f64,
    batch: Bowl,
    generator: Generator,
}

impl NoisyBowl {
    fn new(seed: u64) -> Self {
        Self {
            angle: seed as f64,
            batch: Bowl::exact(),
            generator: generator(seed),
        }
    }
}

impl Instance for NoisyBowl {
    fn start(&self) -> Vec<f64> {
        vec![self.angle.cos(), self.angle.sin()]
    }

    fn shapes(&self) -> Vec<(usize, usize)> {
        vec![(2, 1)]
    }

    fn next_batch(&mut self, _: f64) -> Outcome<&mut dyn Curvature<Scalar = f64>> {
        self.batch = Bowl::sampled(10, &mut self.generator);
        Ok(&mut self.batch)
    }

    fn score(&self, w: &[f64]) -> Outcome<f64> {
        Ok(Bowl::exact().height(w))
    }
}

const FEATURES: usize = 100;

/// Linear regression at batch 10 with label noise 0.1, scored by excess risk. The inputs'
/// covariance has eigenvalues from 1 to 1e-4, along the axes or along a cosine basis.
struct Regression {
    /// Independent inputs are scaled by these, and then mixed.
    deviations: Vec<f64>,
    /// An orthogonal matrix, applied to both sides of the inputs laid out as a square.
    mixer: Option<[[f64; 10]; 10]>,
    truth: Vec<f64>,
    loss: BatchLoss<f64, f64>,
    generator: Generator,
}

impl Regression {
    fn new(seed: u64, is_rotated: bool) -> Self {
        let mut generator = generator(seed);
        let mut deviations: Vec<f64> = (0..FEATURES)
            .map(|index| 0.01_f64.powf(index as f64 / (FEATURES - 1) as f64))
            .collect();
        deviations.shuffle(&mut generator);
        let cosine = |row: usize, column: usize| {
            0.2_f64.sqrt()
                * ((row as f64 + 0.5) * (column as f64 + 0.5) * std::f64::consts::PI / 10.0).cos()
        };
        let mixer = is_rotated
            .then(|| std::array::from_fn(|row| std::array::from_fn(|column| cosine(row, column))));
        let network = Mlp::new(&[FEATURES, 1], Activation::Identity).expect("the sizes are valid");
        let loss = BatchLoss::new(&network, Loss::squared_error()).expect("there is no decay");
        Self {
            deviations,
            mixer,
            truth: (0..FEATURES).map(|_| normal(&mut generator)).collect(),
            loss,
            generator,
        }
    }

    /// The rotation, which is its own inverse.
    fn mix(&self, x: &mut [f64]) {
        for mixer in self.mixer.iter().flat_map(|mixer| [mixer; 2]) {
            let mut mixed = [[0.0; 10]; 10];
            for (mixed, row) in mixed.iter_mut().zip(x.chunks(10)) {
                row.iter().zip(mixer).for_each(|(x, basis)| {
                    mixed
                        .iter_mut()
                        .zip(basis)
                        .for_each(|(sum, entry)| *sum += x * entry)
                });
            }
            x.iter_mut()
                .enumerate()
                .for_each(|(index, x)| *x = mixed[index % 10][index / 10]);
        }
    }
}

impl Instance for Regression {
    fn start(&self) -> Vec<f64> {
        vec![0.0; FEATURES + 1]
    }

    fn shapes(&self) -> Vec<(usize, usize)> {
        vec![(FEATURES + 1, 1)]
    }

    fn next_batch(&mut self, _: f64) -> Outcome<&mut dyn Curvature<Scalar = f64>> {
        let (mut inputs, mut targets) = ([0.0; 10 * FEATURES], [0.0; 10]);
        for (x, target) in inputs.chunks_mut(FEATURES).zip(&mut targets) {
            x.iter_mut()
                .zip(&self.deviations)
                .for_each(|(x, deviation)| *x = deviation * normal(&mut self.generator));
            *target = x.iter().zip(&self.truth).map(|(x, w)| x * w).sum::<f64>()
                + 0.1 * normal(&mut self.generator);
            self.mix(x);
        }
        self.loss.set_batch(&inputs, &targets)?;
        Ok(&mut self.loss)
    }

    fn score(&self, w: &[f64]) -> Outcome<f64> {
        let mut unmixed = w[..FEATURES].to_vec();
        self.mix(&mut unmixed);
        let misses = unmixed
            .iter()
            .zip(&self.truth)
            .zip(&self.deviations)
            .map(|((w, truth), deviation)| (w - truth) * deviation);
        Ok(0.5
            * misses
                .chain([w[FEATURES]])
                .map(|miss| miss * miss)
                .sum::<f64>())
    }
}

//! A network: its weights, and what it predicts.

use dual::Precision;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::architecture::{Architecture, zeros};
use crate::error::require_non_negative;
use crate::forward::{Pass, Passes};
use crate::score::classes;
use crate::standard::{Columns, Standard};
use crate::target::rows_of_batch;
use crate::{Activation, Error, Score, Target};

/// How first weights are drawn. All are uniform around zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Weights and biases within plus or minus this bound.
    Uniform(f64),
    /// Weights of variance 2 / (inputs + outputs) and zero biases, for tanh and sigmoid.
    #[default]
    Glorot,
    /// Weights of variance 2 / inputs and zero biases, for ReLU and softplus.
    He,
}

/// A multilayer perceptron.
///
/// Inputs and outputs are flat slices with one row for each sample. The weights hold each layer's
/// matrix, with a row for each of its inputs, and then its biases.
///
/// ```
/// use nn::{Activation, Mlp};
///
/// let network = Mlp::from_weights(&[2, 1], Activation::Tanh, vec![2.0, 3.0, 0.5])?;
/// assert_eq!(network.predict(&[1.0, 0.0, 1.0, 1.0])?, [2.5, 5.5]);
/// # Ok::<(), nn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mlp<T = f64> {
    pub(crate) architecture: Architecture,
    weights: Vec<T>,
    pub(crate) standard: Option<Standard<T>>,
    /// Whether its weights are still as they were drawn, so that no one has chosen them.
    pub(crate) is_fresh: bool,
    passes: Passes<T>,
}

impl<T: PartialEq> PartialEq for Mlp<T> {
    fn eq(&self, other: &Self) -> bool {
        (&self.architecture, &self.weights, &self.standard)
            == (&other.architecture, &other.weights, &other.standard)
    }
}

impl Mlp {
    /// A network with these layer sizes, from inputs to outputs. Its weights are drawn with seed 0,
    /// by the [`Init`] that suits the activation. [`with_precision`](Self::with_precision) makes it `f32`.
    ///
    /// # Errors
    /// Fewer than two sizes, a size of 0 or over 2^24, over 2^30 weights, or more than the system has memory for.
    pub fn new(sizes: &[usize], activation: Activation) -> Result<Self, Error> {
        let architecture = Architecture::new(sizes, activation)?;
        let init = if matches!(activation, Activation::Relu | Activation::Softplus) {
            Init::He
        } else {
            Init::Glorot
        };
        Self {
            weights: zeros(architecture.weight_count())?,
            architecture,
            standard: None,
            is_fresh: true,
            passes: Passes::default(),
        }
        .initialized(init, 0)
    }
}

impl<T: Precision> Mlp<T> {
    /// A network with the given weights.
    ///
    /// # Errors
    /// Sizes that [`new`](Mlp::new) refuses, or the wrong number of weights.
    pub fn from_weights(
        sizes: &[usize],
        activation: Activation,
        weights: Vec<T>,
    ) -> Result<Self, Error> {
        let architecture = Architecture::new(sizes, activation)?;
        if weights.len() != architecture.weight_count() {
            return Err(Error::Architecture(wrong_count(
                &architecture,
                weights.len(),
            )));
        }
        Ok(Self {
            architecture,
            weights,
            standard: None,
            is_fresh: false,
            passes: Passes::default(),
        })
    }

    /// The same architecture with new weights, which depend only on `init` and `seed`.
    ///
    /// # Errors
    /// A negative or non-finite bound.
    pub fn initialized(mut self, init: Init, seed: u64) -> Result<Self, Error> {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        for layer in self.architecture.layers() {
            let (matrix_bound, bias_bound) = match init {
                Init::Uniform(bound) => {
                    require_non_negative("bound", bound).map(|()| (bound, bound))?
                }
                Init::Glorot => ((6.0 / (layer.inputs + layer.outputs) as f64).sqrt(), 0.0),
                Init::He => ((6.0 / layer.inputs as f64).sqrt(), 0.0),
            };
            for (part, bound) in [(layer.matrix, matrix_bound), (layer.bias, bias_bound)] {
                self.weights[part]
                    .fill_with(|| T::narrow(bound * (2.0 * generator.random::<f64>() - 1.0)));
            }
        }
        self.is_fresh = true;
        Ok(self)
    }

    /// The same layers, working on each column of inputs and of numeric targets less its mean and over
    /// its standard deviation in these samples. Call it before training. A `Trainer` does so by itself for
    /// a network that has learned nothing of samples far from order 1.
    ///
    /// The network still takes, gives and scores numbers in their own units, and its files keep the
    /// means and scales. Only its training loss is in standard deviations of the targets.
    ///
    /// ```
    /// use nn::{Activation, Mlp};
    ///
    /// let network = Mlp::from_weights(&[1, 1], Activation::Tanh, vec![1.0, 0.0])?;
    /// let network = network.standardized(&[0.0, 2.0], &[0.0, 6e5])?;
    /// assert_eq!(network.predict(&[1.5])?, [4.5e5]);
    /// # Ok::<(), nn::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`check_batch`](Self::check_batch).
    pub fn standardized<Y: Target<T>>(
        mut self,
        inputs: &[T],
        targets: &[Y],
    ) -> Result<Self, Error> {
        self.check_batch(inputs, targets)?;
        self.standard = Some(Standard {
            inputs: Columns::of(inputs, self.architecture.inputs()),
            outputs: Y::columns(targets, self.architecture.outputs()),
        });
        Ok(self)
    }

    /// The same network with its weights converted to `U`.
    #[must_use]
    pub fn with_precision<U: Precision>(self) -> Mlp<U> {
        let convert = |numbers: &Vec<T>| numbers.iter().map(|it| U::narrow(it.widen())).collect();
        Mlp {
            architecture: self.architecture,
            weights: convert(&self.weights),
            standard: (self.standard).map(|it| Standard::from_parts(it.parts().map(convert))),
            is_fresh: self.is_fresh,
            passes: Passes::default(),
        }
    }

    /// The layer sizes, from inputs to outputs.
    #[must_use]
    pub fn sizes(&self) -> &[usize] {
        &self.architecture.sizes
    }

    /// The rows and columns of each layer's weights, with its biases as one more row. They are what
    /// `AutoSoap` needs to know.
    #[must_use]
    pub fn shapes(&self) -> Vec<(usize, usize)> {
        let layers = self.architecture.layers();
        layers
            .map(|layer| (layer.inputs + 1, layer.outputs))
            .collect()
    }

    /// The function after each hidden layer.
    #[must_use]
    pub fn activation(&self) -> Activation {
        self.architecture.activation
    }

    /// All weights and biases.
    #[must_use]
    pub fn weights(&self) -> &[T] {
        &self.weights
    }

    /// All weights and biases, for an optimizer to move.
    pub fn weights_mut(&mut self) -> &mut [T] {
        self.is_fresh = false;
        &mut self.weights
    }

    /// The outputs for each sample. A classifier's are its logits.
    ///
    /// # Errors
    /// [`Error::Batch`] if `inputs` is not whole rows of finite numbers.
    pub fn predict(&self, inputs: &[T]) -> Result<Vec<T>, Error> {
        self.run(inputs, Pass::Outputs)
    }

    /// The softmax of each sample's outputs. It fails as [`predict`](Self::predict) does.
    pub fn probabilities(&self, inputs: &[T]) -> Result<Vec<T>, Error> {
        self.run(inputs, Pass::Probabilities)
    }

    /// The most probable class of each sample. It fails as [`predict`](Self::predict) does, and if an
    /// output is not finite.
    pub fn classify(&self, inputs: &[T]) -> Result<Vec<usize>, Error> {
        classes(&self.predict(inputs)?, self.architecture.outputs())
    }

    /// The loss and accuracy on some samples.
    ///
    /// ```
    /// let network = nn::Mlp::from_weights(&[1, 2], nn::Activation::Tanh, vec![-1.0, 1.0, 0.0, 0.0])?;
    /// assert_eq!(network.score(&[-3.0, 3.0], &[0, 0])?.accuracy, Some(0.5));
    /// # Ok::<(), nn::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`check_batch`](Self::check_batch), or an output that is not finite.
    pub fn score<Y: Target<T>>(&self, inputs: &[T], targets: &[Y]) -> Result<Score, Error> {
        self.check_batch(inputs, targets)?;
        Score::of(&self.predict(inputs)?, self.architecture.outputs(), targets)
    }

    /// The number of samples in a batch, if this network can take it.
    ///
    /// # Errors
    /// No samples, lengths that do not fit, an infinity or NaN, or a label out of range.
    pub fn check_batch<Y: Target<T>>(&self, inputs: &[T], targets: &[Y]) -> Result<usize, Error> {
        rows_of_batch(&self.architecture, inputs, targets)
    }

    pub(crate) fn run(&self, inputs: &[T], pass: Pass) -> Result<Vec<T>, Error> {
        let architecture = &self.architecture;
        architecture.rows_of(inputs)?;
        let Some(standard) = &self.standard else {
            return self.passes.run(pass, architecture, &self.weights, inputs);
        };
        let weights = standard.with_raw_outputs(architecture, &self.weights);
        let mut inputs = inputs.to_vec();
        standard.inputs.standardize(&mut inputs);
        self.passes.run(pass, architecture, &weights, &inputs)
    }
}

pub(crate) fn wrong_count(architecture: &Architecture, found: usize) -> String {
    format!(
        "layers of sizes {:?} have {} weights, not {found}",
        architecture.sizes,
        architecture.weight_count()
    )
}

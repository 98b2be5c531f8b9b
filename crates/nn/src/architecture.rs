//! The shape of a network, and its forward pass on the tape.

use std::fmt;
use std::ops::Range;

use dual::{Array, Precision};

use crate::Error;

/// Class indices up to here are exact in `f32`.
const WIDEST_LAYER: usize = 1 << 24;
const MOST_WEIGHTS: usize = 1 << 30;

/// The function after each hidden layer. The output layer has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "lowercase")
)]
#[non_exhaustive]
pub enum Activation {
    /// The hyperbolic tangent.
    #[default]
    Tanh,
    /// 1 / (1 + e^-x).
    Sigmoid,
    /// max(x, 0).
    Relu,
    /// ln(1 + e^x).
    Softplus,
    /// x itself.
    Identity,
}

impl Activation {
    fn apply(self, x: Array) -> Array {
        match self {
            Self::Tanh => x.tanh(),
            Self::Sigmoid => x.sigmoid(),
            Self::Relu => x.relu(),
            Self::Softplus => x.softplus(),
            Self::Identity => x,
        }
    }
}

/// The name in lower case, which is also how files store it.
impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Relu => "relu",
            Self::Softplus => "softplus",
            Self::Identity => "identity",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Architecture {
    pub sizes: Vec<usize>,
    pub activation: Activation,
}

/// Where one layer lies in the flat weights.
pub(crate) struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    /// A row for each input.
    pub matrix: Range<usize>,
    pub bias: Range<usize>,
}

impl Layer {
    pub fn matrix_in(&self, weights: Array) -> Array {
        weights
            .slice(.., self.matrix.clone())
            .reshape(self.inputs, self.outputs)
    }
}

impl Architecture {
    pub fn new(sizes: &[usize], activation: Activation) -> Result<Self, Error> {
        let refusal = |reason: &str| {
            Err(Error::Architecture(format!(
                "the layer sizes are {sizes:?}, but {reason}"
            )))
        };
        if sizes.len() < 2 {
            return refusal("a network needs at least its inputs and its outputs");
        }
        if !sizes.iter().all(|size| (1..=WIDEST_LAYER).contains(size)) {
            return refusal("each must be from 1 to 2^24");
        }
        if sizes
            .windows(2)
            .map(|pair| (pair[0] as u128 + 1) * pair[1] as u128)
            .sum::<u128>()
            > MOST_WEIGHTS as u128
        {
            return refusal("a network has at most 2^30 weights");
        }
        Ok(Self {
            sizes: sizes.to_vec(),
            activation,
        })
    }

    pub fn inputs(&self) -> usize {
        self.sizes[0]
    }

    pub fn outputs(&self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    pub fn weight_count(&self) -> usize {
        self.layers().last().map_or(0, |layer| layer.bias.end)
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        self.sizes.windows(2).scan(0, |end, pair| {
            let (inputs, outputs) = (pair[0], pair[1]);
            let matrix = *end..*end + inputs * outputs;
            *end = matrix.end + outputs;
            Some(Layer {
                inputs,
                outputs,
                bias: matrix.end..*end,
                matrix,
            })
        })
    }

    /// The outputs for a matrix with a row for each sample.
    pub fn forward(&self, weights: Array, inputs: Array) -> Array {
        self.layers()
            .enumerate()
            .fold(inputs, |below, (depth, layer)| {
                let below = if depth == 0 {
                    below
                } else {
                    self.activation.apply(below)
                };
                below.affine(layer.matrix_in(weights), weights.slice(.., layer.bias))
            })
    }

    /// What the output layer sees.
    #[cfg(feature = "elm")]
    pub fn last_hidden(&self, weights: Array, inputs: Array) -> Array {
        let body = Self {
            sizes: self.sizes[..self.sizes.len() - 1].to_vec(),
            ..*self
        };
        if body.sizes.len() == 1 {
            inputs
        } else {
            self.activation.apply(body.forward(weights, inputs))
        }
    }

    /// The number of samples in `inputs`.
    pub fn rows_of<T: Precision>(&self, inputs: &[T]) -> Result<usize, Error> {
        let width = self.inputs();
        if !inputs.len().is_multiple_of(width) {
            return Err(Error::Batch(format!(
                "`inputs` has {} entries, which is not a whole number of rows of {width}",
                inputs.len()
            )));
        }
        require_finite("inputs", inputs, width).map(|()| inputs.len() / width)
    }
}

pub(crate) fn require_finite<T: Precision>(
    name: &str,
    rows: &[T],
    width: usize,
) -> Result<(), Error> {
    // The first pass has no early exit, so it vectorises.
    if rows
        .iter()
        .fold(true, |finite, entry| finite & (entry.abs() < T::infinity()))
    {
        return Ok(());
    }
    let index = rows.iter().take_while(|entry| entry.is_finite()).count();
    Err(Error::Batch(format!(
        "row {} of `{name}` holds {}",
        index / width,
        rows[index]
    )))
}

/// Room for some weights, unless the system has none.
pub(crate) fn zeros<T: Precision>(count: usize) -> Result<Vec<T>, Error> {
    let mut weights = Vec::new();
    (weights.try_reserve_exact(count)).map_err(|_| {
        Error::Architecture(format!("there is not enough memory for {count} weights"))
    })?;
    weights.resize(count, T::zero());
    Ok(weights)
}

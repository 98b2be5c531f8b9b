//! The extreme learning machine (Huang, Zhu and Siew, 2006).

use dual::Precision;
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{Accum, Mat, MatRef, Par};

use crate::architecture::Layer;
use crate::error::require_non_negative;
use crate::forward::Pass;
use crate::{Activation, Error, Init, Mlp, Target};

/// The matrix of hidden activations may have this many entries, which is 2 GiB.
const MOST_ENTRIES: usize = 1 << 28;
/// The standard deviation that the first layer's sums get over the samples.
const SPREAD: f64 = 0.35;
/// The bound on its biases. Wide ones put units on the bends of their function, where they differ.
const BIAS: f64 = 2.0;

/// Fits an [`Mlp`] in one step: the hidden weights stay random, and the output layer is solved by
/// least squares. The random weights are scaled to the inputs, so their units do not matter.
///
/// ```
/// let (inputs, labels) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
/// let network = nn::ExtremeLearningMachine::new(&[2, 20, 2]).fit(&inputs, &labels)?;
/// assert_eq!(network.classify(&inputs)?, labels);
/// # Ok::<(), nn::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExtremeLearningMachine {
    sizes: Vec<usize>,
    activation: Activation,
    ridge: f64,
    seed: u64,
}

impl ExtremeLearningMachine {
    /// A machine with these layer sizes, tanh units, no ridge and seed 0.
    pub fn new(sizes: &[usize]) -> Self {
        Self {
            sizes: sizes.to_vec(),
            activation: Activation::Tanh,
            ridge: 0.0,
            seed: 0,
        }
    }

    /// Sets the hidden units' function.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Adds `ridge` times the squared output weights to the summed squared error. At 0 the solution
    /// is the pseudo-inverse's: the smallest weights among those that fit best.
    pub fn ridge(self, ridge: f64) -> Self {
        Self { ridge, ..self }
    }

    /// Sets the seed of the hidden weights.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The fitted network. Classes are fitted as outputs of 1 and 0, so use
    /// [`classify`](Mlp::classify): the softmax of such outputs is no calibrated probability.
    ///
    /// # Errors
    /// Those of [`Mlp::new`] and [`Mlp::check_batch`], a negative ridge, or more than 2^28 samples
    /// times hidden units.
    pub fn fit<T: Precision, Y: Target<T>>(
        &self,
        inputs: &[T],
        targets: &[Y],
    ) -> Result<Mlp<T>, Error> {
        dual::require_factorizations()?;
        require_non_negative("ridge", self.ridge)?;
        let mut network = Mlp::new(&self.sizes, self.activation)?
            .initialized(Init::Glorot, self.seed)?
            .with_precision::<T>();
        let rows = network.check_batch(inputs, targets)?;
        let layers: Vec<Layer> = network.architecture.layers().collect();
        let last = &layers[layers.len() - 1];
        if rows.saturating_mul(last.inputs.max(last.outputs)) > MOST_ENTRIES {
            return Err(Error::Batch(format!(
                "{rows} samples are too many for one solve with these layers: the limit is 2^28 samples times units"
            )));
        }
        if layers.len() > 1 {
            let random = network.clone().initialized(Init::Uniform(1.0), self.seed)?;
            scale_to_inputs(&layers[0], random.weights(), inputs, network.weights_mut());
        }

        let hidden = network.run(inputs, Pass::LastHidden)?;
        let target_width = targets.len() / rows;
        let (hidden, hidden_means) = centered(rows, last.inputs, |row, unit| {
            hidden[row * last.inputs + unit].widen()
        });
        let (ideal, ideal_means) = centered(rows, last.outputs, |row, output| {
            Y::ideal_output(&targets[row * target_width..][..target_width], output)
        });
        let overflow = || Error::Batch("the samples are too large to fit in this precision".into());
        let matrix = self
            .solve(
                &hidden,
                &ideal,
                hidden_means.norm_l2(),
                T::epsilon().widen(),
            )
            .ok_or_else(overflow)?;
        let bias = ideal_means - product(hidden_means.as_ref(), &matrix);
        let solved = matrix
            .row_iter()
            .chain(bias.row_iter())
            .flat_map(|row| row.iter());
        for (weight, &value) in network.weights_mut()[last.matrix.start..]
            .iter_mut()
            .zip(solved)
        {
            *weight = T::narrow(value);
        }
        if network.weights().iter().all(|weight| weight.is_finite()) {
            Ok(network)
        } else {
            Err(overflow())
        }
    }

    /// Least squares through the singular values, dropping those that are only rounding. The
    /// activations had a mean of size `offset`, and were rounded on that scale too.
    fn solve(
        &self,
        hidden: &Mat<f64>,
        ideal: &Mat<f64>,
        offset: f64,
        epsilon: f64,
    ) -> Option<Mat<f64>> {
        let (left, singular, right) = thin_svd(hidden)?;
        let singular = singular.column_vector();
        let cutoff = 16.0 * epsilon * singular[0].hypot(offset * (hidden.nrows() as f64).sqrt());
        let mut projected = product(left.transpose(), ideal);
        for (row, &value) in projected.row_iter_mut().zip(singular.iter()) {
            let factor = if value > cutoff {
                (value + self.ridge / value).recip()
            } else {
                0.0
            };
            row.iter_mut().for_each(|entry| *entry *= factor);
        }
        Some(product(right.as_ref(), &projected))
    }
}

/// faer's operators read its global parallelism, and panic if a program has disabled that.
fn product(left: MatRef<f64>, right: &Mat<f64>) -> Mat<f64> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    matmul(&mut product, Accum::Replace, left, right, 1.0, Par::Seq);
    product
}

/// U, S and V, or `None` if the matrix is not finite.
fn thin_svd(matrix: &Mat<f64>) -> Option<(Mat<f64>, Diag<f64>, Mat<f64>)> {
    let (rows, columns) = matrix.is_all_finite().then(|| matrix.shape())?;
    let thin = ComputeSvdVectors::Thin;
    let size = rows.min(columns);
    let mut left = Mat::zeros(rows, size);
    let mut singular = Diag::zeros(size);
    let mut right = Mat::zeros(columns, size);
    let need = svd_scratch::<f64>(rows, columns, thin, thin, Par::Seq, Default::default());
    svd(
        matrix.as_ref(),
        singular.as_mut(),
        Some(left.as_mut()),
        Some(right.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .ok()?;
    Some((left, singular, right))
}

/// A matrix less its column means, and those means as a row. They go into the unpenalised biases.
fn centered(
    rows: usize,
    columns: usize,
    entry: impl Fn(usize, usize) -> f64,
) -> (Mat<f64>, Mat<f64>) {
    let means = Mat::from_fn(1, columns, |_, column| {
        (0..rows).map(|row| entry(row, column)).sum::<f64>() / rows as f64
    });
    (
        Mat::from_fn(rows, columns, |row, column| {
            entry(row, column) - means[(0, column)]
        }),
        means,
    )
}

/// Sets the first layer to `random`, drawn from ±1, as it would act on inputs that were centred and
/// divided by their ranges. A range, unlike a deviation, does not blow up an input that is rarely set.
fn scale_to_inputs<T: Precision>(layer: &Layer, random: &[T], inputs: &[T], weights: &mut [T]) {
    let rows = inputs.len() / layer.inputs;
    let (deviations, means) = centered(rows, layer.inputs, |row, input| {
        inputs[row * layer.inputs + input].widen()
    });
    let per_range: Vec<f64> = deviations
        .col_iter()
        .map(|column| {
            let range = column.max().unwrap_or(0.0) - column.min().unwrap_or(0.0);
            if range > 0.0 { range.recip() } else { 0.0 }
        })
        .collect();
    let variance: f64 = deviations
        .col_iter()
        .zip(&per_range)
        .map(|(column, scale)| (column.norm_l2() * scale).powi(2) / rows as f64)
        .sum();
    let gain = if variance > 0.0 {
        SPREAD * (3.0 / variance).sqrt()
    } else {
        0.0
    };
    for unit in 0..layer.outputs {
        let mut bias = BIAS * random[layer.bias.start + unit].widen();
        for (input, scale) in per_range.iter().enumerate() {
            let index = layer.matrix.start + input * layer.outputs + unit;
            weights[index] = T::narrow(gain * scale * random[index].widen());
            bias -= weights[index].widen() * means[(0, input)];
        }
        weights[layer.bias.start + unit] = T::narrow(bias);
    }
}

//! The loss of a batch as a function of the weights.

use std::marker::PhantomData;

use dual::{Array, Function, Planning, Precision, Var};

use crate::architecture::Architecture;
use crate::error::require_non_negative;
use crate::mlp::wrong_count;
use crate::standard::Standard;
use crate::target::rows_of_batch;
use crate::{Error, Mlp, Target};

/// What to minimize, for targets of type `Y`. It is the mean over a batch unless [`summed`](Self::summed).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Loss<Y> {
    is_summed: bool,
    weight_decay: f64,
    targets: PhantomData<Y>,
}

impl Loss<usize> {
    /// -ln of the softmax probability of each sample's class.
    pub fn cross_entropy() -> Self {
        Self::PLAIN
    }
}

impl<T: Precision> Loss<T> {
    /// Half the squared distance of each sample's outputs from its targets.
    pub fn squared_error() -> Self {
        Self::PLAIN
    }
}

impl<Y> Loss<Y> {
    const PLAIN: Self = Self {
        is_summed: false,
        weight_decay: 0.0,
        targets: PhantomData,
    };

    /// Sums over the batch, as the SAM paper does.
    pub fn summed(self) -> Self {
        Self {
            is_summed: true,
            ..self
        }
    }

    /// Adds `decay` times half the sum of the squared weights, leaving out the biases.
    pub fn weight_decay(self, decay: f64) -> Self {
        Self {
            weight_decay: decay,
            ..self
        }
    }
}

/// For `curvet`'s trainer, and not part of the API.
#[doc(hidden)]
impl<Y> Loss<Y> {
    pub fn check(&self) -> Result<(), Error> {
        require_non_negative("weight decay", self.weight_decay)
    }

    /// The loss as a function of weights, whose data are the inputs of all samples and then their targets.
    /// `widths` are those of a sample's inputs and outputs. `forward` takes the weights and a row of inputs
    /// for each sample, and `decayed` picks the weights that decay.
    pub fn composed<'a, T: Precision>(
        self,
        [width, outputs]: [usize; 2],
        forward: impl Fn(Array, Array) -> Array + Send + Sync + 'a,
        decayed: impl Fn(Array) -> Vec<Array> + Send + Sync + 'a,
    ) -> Function<'a, T>
    where
        Y: Target<T>,
    {
        let Self {
            is_summed,
            weight_decay,
            ..
        } = self;
        let sample = width + Y::width(outputs);
        let model = move |weights: Array, data: Array| {
            let rows = data.len() / sample;
            let inputs = data.slice(.., ..rows * width).reshape(rows, width);
            let mut parts = vec![forward(weights, inputs)];
            // They cross to the loss's side, so that G has the decay's curvature too.
            if weight_decay > 0.0 {
                parts.extend(decayed(weights));
            }
            parts
        };
        let total = move |parts: &[Array], data: Array| -> Var {
            let rows = parts[0].rows();
            let sum = Y::summed_loss(parts[0], data.slice(.., rows * width..));
            let fit = if is_summed { sum } else { sum / rows as f64 };
            (parts[1..].iter()).fold(fit, |total, matrix| {
                total + 0.5 * weight_decay * matrix.squared_norm()
            })
        };
        Function::composed_over_arrays(model, total).with_precision()
    }

    /// These words are part of the checkpoint format.
    pub fn stated<T>(&self) -> String
    where
        Y: Target<T>,
    {
        let over = if self.is_summed { "summed" } else { "mean" };
        let kind = if Y::ARE_CLASSES {
            "cross-entropy"
        } else {
            "squared error"
        };
        format!("{over} {kind}, weight decay {}", self.weight_decay)
    }
}

/// A [`Loss`] on one batch at a time, as a function of the weights of one architecture.
///
/// With the `sam` feature, optimizers take it as a problem whose curvature is the Gauss-Newton
/// matrix. The [crate's example](crate) shows it.
#[derive(Clone, Debug)]
pub struct BatchLoss<T: Precision = f64, Y = usize> {
    architecture: Architecture,
    standard: Option<Standard<T>>,
    /// Its data are the inputs and then the targets.
    function: Function<'static, T>,
    targets: PhantomData<Y>,
}

impl<T: Precision, Y: Target<T>> BatchLoss<T, Y> {
    /// The loss for networks shaped and [standardized](Mlp::standardized) like this one. It needs a
    /// [batch](Self::set_batch) before use.
    ///
    /// # Errors
    /// A negative or non-finite weight decay, or classes for a network standardized for numbers.
    pub fn new(network: &Mlp<T>, loss: Loss<Y>) -> Result<Self, Error> {
        loss.check()?;
        if let Some(standard) = network.standard.as_ref().filter(|_| Y::ARE_CLASSES) {
            standard.check_for_classes()?;
        }
        let [architecture, layout] = [(); 2].map(|()| network.architecture.clone());
        let widths = [architecture.inputs(), architecture.outputs()];
        let forward = move |weights: Array, inputs: Array| {
            if weights.len() != architecture.weight_count() {
                dual::fail(wrong_count(&architecture, weights.len()));
            }
            architecture.forward(weights, inputs)
        };
        let matrices = move |weights| layout.layers().map(|it| it.matrix_in(weights)).collect();
        // Arrays need no plan, and without one a resumed run repeats bit for bit. A network
        // cannot run away, so its recording needs no limit.
        let function = loss
            .composed(widths, forward, matrices)
            .with_planning(Planning::Never)
            .assume_pure()
            .with_recording_limit(usize::MAX);
        Ok(Self {
            architecture: network.architecture.clone(),
            standard: network.standard.clone(),
            function,
            targets: PhantomData,
        })
    }

    /// Sets the samples, with a row of `inputs` for each.
    ///
    /// # Errors
    /// Those of [`Mlp::check_batch`]. The last batch then stays.
    pub fn set_batch(&mut self, inputs: &[T], targets: &[Y]) -> Result<(), Error> {
        rows_of_batch(&self.architecture, inputs, targets)?;
        Ok(self.function.write_data(&mut |data| {
            let first = data.len();
            data.extend_from_slice(inputs);
            data.extend(targets.iter().map(|&target| Y::as_datum(target)));
            if let Some(standard) = &self.standard {
                let (inputs, targets) = data[first..].split_at_mut(inputs.len());
                standard.inputs.standardize(inputs);
                standard.outputs.standardize(targets);
            }
        })?)
    }

    /// The function of the weights, for its derivatives. Optimizers get the Hessian from it.
    pub fn function(&mut self) -> &mut Function<'static, T> {
        &mut self.function
    }
}

#[cfg(feature = "sam")]
impl<T: Precision + sam::Scalar, Y> sam::Objective for BatchLoss<T, Y> {
    type Scalar = T;

    fn gradient_into(&mut self, weights: &[T], gradient: &mut [T]) -> Result<T, sam::Error> {
        self.function
            .gradient_into(weights, gradient)
            .map_err(sam::Error::problem)
    }

    fn value(&mut self, weights: &[T]) -> Result<T, sam::Error> {
        self.function.value(weights).map_err(sam::Error::problem)
    }

    fn expect_products(&mut self, will_follow: bool) {
        sam::Objective::expect_products(&mut self.function, will_follow);
    }

    fn as_curvature(&mut self) -> Option<&mut dyn sam::Curvature<Scalar = T>> {
        Some(self)
    }
}

#[cfg(feature = "sam")]
impl<T: Precision + sam::Scalar, Y> sam::Curvature for BatchLoss<T, Y> {
    fn curvature_product_into(
        &mut self,
        weights: &[T],
        v: &[T],
        product: &mut [T],
    ) -> Result<(), sam::Error> {
        self.function
            .gauss_newton_product_into(weights, v, product)
            .map_err(sam::Error::problem)
    }
}

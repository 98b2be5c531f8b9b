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

    pub fn has_decay(&self) -> bool {
        self.weight_decay > 0.0
    }

    /// The loss of a row of outputs for each sample, with the decay of some weights.
    pub fn of<T>(&self, outputs: Array, targets: Array, decayed: &[Array]) -> Var
    where
        Y: Target<T>,
    {
        let sum = Y::summed_loss(outputs, targets);
        let fit = if self.is_summed {
            sum
        } else {
            sum / outputs.rows() as f64
        };
        (decayed.iter()).fold(fit, |total, matrix| {
            total + 0.5 * self.weight_decay * matrix.squared_norm()
        })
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
    function: Function<'static, T>,
    /// The inputs and then the targets.
    data: Vec<T>,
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
        let architecture = network.architecture.clone();
        let (width, target_width) = (architecture.inputs(), Y::width(architecture.outputs()));
        let model = move |weights: Array, data: Array| {
            if weights.len() != architecture.weight_count() {
                dual::fail(wrong_count(&architecture, weights.len()));
            }
            let rows = data.len() / (width + target_width);
            let outputs =
                architecture.forward(weights, data.slice(.., ..rows * width).reshape(rows, width));
            // The matrices cross to the loss's side, so that G has the decay's curvature too.
            let decayed = architecture
                .layers()
                .filter(|_| loss.has_decay())
                .map(|layer| layer.matrix_in(weights));
            [outputs].into_iter().chain(decayed).collect()
        };
        let total = move |parts: &[Array], data: Array| -> Var {
            loss.of::<T>(
                parts[0],
                data.slice(.., parts[0].rows() * width..),
                &parts[1..],
            )
        };
        // Arrays need no plan, and without one a resumed run repeats bit for bit. A network
        // cannot run away, so its recording needs no limit.
        let function = Function::composed_over_arrays(model, total)
            .with_precision()
            .with_planning(Planning::Never)
            .assume_pure()
            .with_recording_limit(usize::MAX);
        Ok(Self {
            architecture: network.architecture.clone(),
            standard: network.standard.clone(),
            function,
            data: Vec::new(),
            targets: PhantomData,
        })
    }

    /// Sets the samples, with a row of `inputs` for each.
    ///
    /// # Errors
    /// Those of [`Mlp::check_batch`]. The last batch then stays.
    pub fn set_batch(&mut self, inputs: &[T], targets: &[Y]) -> Result<(), Error> {
        rows_of_batch(&self.architecture, inputs, targets)?;
        self.data.clear();
        self.data.extend_from_slice(inputs);
        self.data
            .extend(targets.iter().map(|&target| Y::as_datum(target)));
        if let Some(standard) = &self.standard {
            let (inputs, targets) = self.data.split_at_mut(inputs.len());
            standard.inputs.standardize(inputs);
            standard.outputs.standardize(targets);
        }
        Ok(self.function.set_data(&self.data)?)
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

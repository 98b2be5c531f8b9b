//! Judging a model's outputs.

use dual::Precision;

use crate::target::largest_at;
use crate::{Error, Target};

/// How well a model does on some samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The mean cross-entropy for classes, or half the squared error of a sample for numbers.
    pub loss: f64,
    /// The fraction of the samples that are classified rightly, for a classifier.
    pub accuracy: Option<f64>,
}

impl Score {
    /// A score by some other measure.
    #[must_use]
    pub fn new(loss: f64, accuracy: Option<f64>) -> Self {
        Self { loss, accuracy }
    }

    /// The score of rows of `width` outputs, which for classes are logits.
    ///
    /// # Errors
    /// Targets that do not fit the outputs, or an output that is not finite.
    pub fn of<T: Precision, Y: Target<T>>(
        outputs: &[T],
        width: usize,
        targets: &[Y],
    ) -> Result<Self, Error> {
        let rows = finite_rows(outputs, width)?;
        if rows == 0 || targets.len() != rows * Y::width(width) {
            return Err(Error::Batch(format!(
                "{} targets do not fit {rows} rows of {width} outputs",
                targets.len()
            )));
        }
        Y::validate(targets, width)?;
        let (mut loss, mut right) = (0.0, Some(0.0));
        for (outputs, targets) in outputs.chunks(width).zip(targets.chunks(Y::width(width))) {
            let (sample_loss, is_right) = Y::score(outputs, targets);
            loss += sample_loss;
            right = right
                .zip(is_right)
                .map(|(count, is_right)| count + f64::from(is_right));
        }
        Ok(Self::new(
            loss / rows as f64,
            right.map(|count| count / rows as f64),
        ))
    }
}

/// The place of the largest in each row of `width` outputs.
///
/// # Errors
/// An output that is not finite, or outputs that are not whole rows.
pub fn classes<T: Precision>(outputs: &[T], width: usize) -> Result<Vec<usize>, Error> {
    finite_rows(outputs, width).map(|_| outputs.chunks(width).map(largest_at).collect())
}

fn finite_rows<T: Precision>(outputs: &[T], width: usize) -> Result<usize, Error> {
    if width == 0 || !outputs.len().is_multiple_of(width) {
        return Err(Error::Batch(format!(
            "{} outputs are not whole rows of {width}",
            outputs.len()
        )));
    }
    match outputs.iter().position(|it| !it.is_finite()) {
        Some(index) => Err(Error::Batch(format!(
            "an output for row {} is {}: a weight is not finite, or the model overflows",
            index / width,
            outputs[index]
        ))),
        None => Ok(outputs.len() / width),
    }
}

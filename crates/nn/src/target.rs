//! What a network is trained to give: classes or numbers.

use std::fmt::Debug;

use dual::{Array, Precision, Var};

use crate::Error;
use crate::architecture::{Architecture, require_finite};
use crate::standard::{Columns, is_far_from_one};

/// The targets of a network over `T`: a `usize` class for each sample, or a `T` for each output of
/// each sample. Sealed.
#[diagnostic::on_unimplemented(
    note = "class labels are `usize`; numeric targets have the type of the weights"
)]
pub trait Target<T>: Copy + Debug + Send + Sync + 'static + Kind<T> {}

impl<T: Precision> Target<T> for usize {}

/// Unnameable outside, which seals [`Target`].
pub trait Kind<T>: Copy {
    const ARE_CLASSES: bool;
    /// What standardizes the outputs.
    fn columns(targets: &[Self], outputs: usize) -> Columns<T>;
    fn are_far_from_one(targets: &[Self], outputs: usize) -> bool;
    /// The mean loss of the best output that is the same for all samples.
    fn least_constant_loss(targets: &[Self], outputs: usize) -> f64;
    /// Entries for each sample.
    fn width(outputs: usize) -> usize;
    fn validate(targets: &[Self], outputs: usize) -> Result<(), Error>;
    fn as_datum(target: Self) -> T;
    /// The loss summed over a batch.
    fn summed_loss(outputs: Array, targets: Array) -> Var;
    /// One sample's loss, and whether its class is right.
    fn score(outputs: &[T], targets: &[Self]) -> (f64, Option<bool>);
    /// What one output should be, for a sample with these targets.
    fn ideal_output(targets: &[Self], output: usize) -> f64;
}

impl<T: Precision> Kind<T> for usize {
    const ARE_CLASSES: bool = true;

    fn columns(_: &[usize], classes: usize) -> Columns<T> {
        Columns::unchanged(classes)
    }

    fn are_far_from_one(_: &[usize], _: usize) -> bool {
        false
    }

    fn least_constant_loss(labels: &[usize], classes: usize) -> f64 {
        let mut shares = vec![0.0; classes];
        labels
            .iter()
            .for_each(|&label| shares[label] += 1.0 / labels.len() as f64);
        shares
            .iter()
            .filter(|&&it| it > 0.0)
            .map(|it| -it * it.ln())
            .sum()
    }

    fn width(_: usize) -> usize {
        1
    }

    fn validate(labels: &[usize], classes: usize) -> Result<(), Error> {
        match labels.iter().position(|&label| label >= classes) {
            Some(row) => Err(Error::Label {
                row,
                label: labels[row],
                classes,
            }),
            None => Ok(()),
        }
    }

    fn as_datum(label: usize) -> T {
        T::narrow(label as f64)
    }

    fn summed_loss(logits: Array, labels: Array) -> Var {
        logits.softmax_cross_entropy(labels).sum()
    }

    fn score(logits: &[T], label: &[usize]) -> (f64, Option<bool>) {
        let best = largest_at(logits);
        let excess = |logit: &T| logit.widen() - logits[best].widen();
        let total: f64 = logits.iter().map(|logit| excess(logit).exp()).sum();
        (
            total.ln() - excess(&logits[label[0]]),
            Some(best == label[0]),
        )
    }

    fn ideal_output(label: &[usize], output: usize) -> f64 {
        f64::from(label[0] == output)
    }
}

macro_rules! numeric_target {
    ($float:ty) => {
        impl Target<Self> for $float {}

        impl Kind<Self> for $float {
            const ARE_CLASSES: bool = false;

            fn columns(targets: &[Self], outputs: usize) -> Columns<Self> {
                Columns::of(targets, outputs)
            }

            fn are_far_from_one(targets: &[Self], outputs: usize) -> bool {
                is_far_from_one(targets, outputs)
            }

            fn least_constant_loss(targets: &[Self], outputs: usize) -> f64 {
                let means = Columns::of(targets, outputs).means;
                let losses = targets
                    .chunks(outputs)
                    .map(|row| Self::score(&means, row).0);
                losses.sum::<f64>() / (targets.len() / outputs) as f64
            }

            fn width(outputs: usize) -> usize {
                outputs
            }

            fn validate(targets: &[Self], outputs: usize) -> Result<(), Error> {
                require_finite("targets", targets, outputs)
            }

            fn as_datum(target: Self) -> Self {
                target
            }

            fn summed_loss(outputs: Array, targets: Array) -> Var {
                0.5 * outputs.squared_distance(targets.reshape(outputs.rows(), outputs.columns()))
            }

            fn score(outputs: &[Self], targets: &[Self]) -> (f64, Option<bool>) {
                (
                    outputs
                        .iter()
                        .zip(targets)
                        .map(|(output, target)| 0.5 * (output.widen() - target.widen()).powi(2))
                        .sum(),
                    None,
                )
            }

            fn ideal_output(targets: &[Self], output: usize) -> f64 {
                targets[output].widen()
            }
        }
    };
}

numeric_target!(f64);
numeric_target!(f32);

/// The first position of the largest entry.
pub(crate) fn largest_at<T: Precision>(row: &[T]) -> usize {
    (1..row.len()).fold(
        0,
        |best, index| if row[index] > row[best] { index } else { best },
    )
}

/// The number of samples in a batch that suits the architecture.
pub(crate) fn rows_of_batch<T: Precision, Y: Target<T>>(
    architecture: &Architecture,
    inputs: &[T],
    targets: &[Y],
) -> Result<usize, Error> {
    let rows = architecture.rows_of(inputs)?;
    let expected = rows.saturating_mul(Y::width(architecture.outputs()));
    if targets.len() != expected {
        return Err(Error::Batch(format!(
            "`targets` has {} entries, but {rows} rows of inputs need {expected}",
            targets.len()
        )));
    }
    if rows == 0 {
        return Err(Error::Batch("the batch is empty".into()));
    }
    Y::validate(targets, architecture.outputs()).map(|()| rows)
}

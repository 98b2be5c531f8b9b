//! The means and scales that stand between a user's numbers and a network's layers.

use dual::Precision;

use crate::Error;
use crate::architecture::Architecture;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Standard<T> {
    pub inputs: Columns<T>,
    /// The means and scales of the outputs. A classifier's change nothing.
    pub outputs: Columns<T>,
}

/// A mean and a positive scale for each column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns<T> {
    means: Vec<T>,
    scales: Vec<T>,
}

impl<T: Precision> Columns<T> {
    pub(crate) fn unchanged(width: usize) -> Self {
        Self {
            means: vec![T::zero(); width],
            scales: vec![T::one(); width],
        }
    }

    /// The means and standard deviations of finite rows. A column that never changes gets a scale of 1.
    pub(crate) fn of(rows: &[T], width: usize) -> Self {
        let count = (rows.len() / width) as f64;
        let in_columns = |fold: &dyn Fn(f64, usize, f64) -> f64| {
            let mut totals = vec![0.0; width];
            for row in rows.chunks(width) {
                for (column, (total, entry)) in totals.iter_mut().zip(row).enumerate() {
                    *total = fold(*total, column, entry.widen());
                }
            }
            totals
        };
        // As shares of the largest, no square overflows, and a constant column sums exactly.
        let sizes = in_columns(&|size, _, entry| size.max(entry.abs()).max(f64::MIN_POSITIVE));
        let sums = in_columns(&|sum, column, entry| sum + entry / sizes[column]);
        let squares = in_columns(&|sum, column, entry| {
            sum + (entry / sizes[column] - sums[column] / count).powi(2)
        });
        let scale = |(square, size): (&f64, &f64)| T::narrow(size * (square / count).sqrt());
        Self {
            means: (sums.iter().zip(&sizes))
                .map(|(sum, size)| T::narrow(size * (sum / count)))
                .collect(),
            scales: (squares.iter().zip(&sizes).map(scale))
                .map(|it| if it.is_normal() { it } else { T::one() })
                .collect(),
        }
    }

    pub(crate) fn standardize(&self, rows: &mut [T]) {
        for row in rows.chunks_mut(self.means.len()) {
            for ((entry, &mean), &scale) in row.iter_mut().zip(&self.means).zip(&self.scales) {
                *entry = (*entry - mean) / scale;
            }
        }
    }
}

impl<T: Precision> Standard<T> {
    /// The means and scales, in the order in which they are stored.
    pub fn parts(&self) -> [&Vec<T>; 4] {
        let Self { inputs, outputs } = self;
        [
            &inputs.means,
            &inputs.scales,
            &outputs.means,
            &outputs.scales,
        ]
    }

    pub fn from_parts([input_means, input_scales, means, scales]: [Vec<T>; 4]) -> Self {
        Self {
            inputs: Columns {
                means: input_means,
                scales: input_scales,
            },
            outputs: Columns { means, scales },
        }
    }

    /// Checks means and scales that came from a file.
    #[cfg(any(feature = "safetensors", feature = "serde"))]
    pub fn checked(self) -> Result<Self, Error> {
        let mut scales = self.inputs.scales.iter().chain(&self.outputs.scales);
        match scales.find(|scale| !scale.gt(&&T::zero())) {
            Some(scale) => Err(Error::Architecture(format!(
                "a scale is {scale}, but it must be positive"
            ))),
            None => Ok(self),
        }
    }

    /// Refuses class labels if the outputs were scaled for numbers.
    pub fn check_for_classes(&self) -> Result<(), Error> {
        if self.outputs == Columns::unchanged(self.outputs.means.len()) {
            Ok(())
        } else {
            Err(Error::Architecture(
                "the network was standardized for numeric targets, not for classes".into(),
            ))
        }
    }

    /// The weights whose last layer gives outputs in the user's units.
    pub fn with_raw_outputs(&self, architecture: &Architecture, weights: &[T]) -> Vec<T> {
        let mut weights = weights.to_vec();
        let Columns { means, scales } = &self.outputs;
        let last = architecture.layers().last().expect("a network has a layer");
        let entries = weights[last.matrix.start..].iter_mut();
        (entries.zip(scales.iter().cycle())).for_each(|(weight, &scale)| *weight *= scale);
        (weights[last.bias].iter_mut().zip(means)).for_each(|(bias, &mean)| *bias += mean);
        weights
    }
}

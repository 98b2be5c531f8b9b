//! The means and scales that stand between a user's numbers and a network's layers.

use dual::Precision;

use crate::architecture::Architecture;
use crate::{Error, Mlp, Target};

/// The names that files give to [`Standard::parts`].
const NAMES: [&str; 4] = ["input_mean", "input_scale", "target_mean", "target_scale"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Standard<T> {
    pub inputs: Columns<T>,
    /// The means and scales of the outputs. A classifier's change nothing.
    pub outputs: Columns<T>,
}

/// A mean and a positive scale for each column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns<T> {
    pub(crate) means: Vec<T>,
    scales: Vec<T>,
}

/// The least and the greatest entry of each column.
fn ranges<T: Precision>(rows: &[T], width: usize) -> Vec<[f64; 2]> {
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; width];
    for row in rows.chunks(width) {
        for ([low, high], entry) in ranges.iter_mut().zip(row) {
            (*low, *high) = (low.min(entry.widen()), high.max(entry.widen()));
        }
    }
    ranges
}

/// The width of a range, or 0 if that is only rounding.
fn spread<T: Precision>([low, high]: [f64; 2]) -> f64 {
    let rounding = T::epsilon().widen().powf(0.85) * low.abs().max(high.abs());
    if high - low > rounding {
        high - low
    } else {
        0.0
    }
}

/// Whether some column is large or hardly changes, or none changes by much. Pixels from 0 to 1 are not.
pub(crate) fn is_far_from_one<T: Precision>(rows: &[T], width: usize) -> bool {
    let count = rows.len() / width;
    let mut squares = vec![0.0; width];
    for row in rows.chunks(width) {
        (squares.iter_mut().zip(row)).for_each(|(sum, it)| *sum += it.widen().powi(2));
    }
    // One sample shows only sizes.
    let change = |range: [f64; 2]| {
        if count == 1 {
            range[0].abs()
        } else {
            spread::<T>(range)
        }
    };
    let changes: Vec<f64> = ranges(rows, width)
        .into_iter()
        .map(change)
        .filter(|&it| it > 0.0)
        .collect();
    squares.iter().any(|&sum| sum > 100.0 * count as f64)
        || changes.iter().any(|&it| it < 2e-3)
        || changes
            .iter()
            .copied()
            .reduce(f64::max)
            .is_some_and(|it| it < 0.1)
}

/// For `curvet`'s trainer, and not part of the API.
#[doc(hidden)]
impl<T: Precision> Mlp<T> {
    /// Whether it has no means and scales, and these samples are far from order 1.
    pub fn lacks_scales_for<Y: Target<T>>(&self, inputs: &[T], targets: &[Y]) -> bool {
        let [width, outputs] = [self.architecture.inputs(), self.architecture.outputs()];
        self.standard.is_none()
            && (is_far_from_one(inputs, width) || Y::are_far_from_one(targets, outputs))
    }

    /// Whether its weights mean something in the samples' own units: they do clearly better than any
    /// constant output would, or are a linear model's that someone has chosen.
    pub fn has_meaningful_weights<Y: Target<T>>(&self, inputs: &[T], targets: &[Y]) -> bool {
        if self.is_fresh || self.sizes().len() == 2 {
            return !self.is_fresh;
        }
        let constant = Y::least_constant_loss(targets, self.architecture.outputs());
        (self.score(inputs, targets)).is_ok_and(|score| score.loss < 0.9 * constant)
    }

    /// Its means and scales by name, if it has any.
    pub fn means_and_scales(&self) -> Vec<(String, Vec<T>)> {
        let parts = self.standard.iter().flat_map(Standard::parts).cloned();
        NAMES.map(String::from).into_iter().zip(parts).collect()
    }

    /// Takes its means and scales by name, or has none if there are none.
    pub fn set_means_and_scales(
        &mut self,
        take: &mut dyn FnMut(&str) -> Option<Vec<T>>,
    ) -> Result<(), Error> {
        let parts = NAMES.map(take);
        let widths = [self.architecture.inputs(), self.architecture.outputs()];
        let is_wrong =
            |&index: &usize| parts[index].as_ref().map(Vec::len) != Some(widths[index / 2]);
        self.standard = match (0..NAMES.len()).find(is_wrong) {
            None => Some(Standard::from_parts(parts.map(Option::unwrap_or_default)).checked()?),
            Some(_) if parts.iter().all(Option::is_none) => None,
            Some(index) => {
                let (name, width) = (NAMES[index], widths[index / 2]);
                return Err(Error::Architecture(format!(
                    "`{name}` is missing, or lacks the shape [{width}]"
                )));
            }
        };
        Ok(())
    }

    /// The sizes of the layers as files state them, such as `2,16,2`.
    pub fn stated_sizes(&self) -> String {
        Vec::from_iter(self.sizes().iter().map(usize::to_string)).join(",")
    }
}

impl<T: Precision> Columns<T> {
    pub(crate) fn unchanged(width: usize) -> Self {
        Self {
            means: vec![T::zero(); width],
            scales: vec![T::one(); width],
        }
    }

    /// The means and standard deviations of finite rows. A column that changes by rounding at most is
    /// scaled by its size.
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
        let ranges = ranges(rows, width);
        let scale = |column: usize| match ranges[column] {
            [0.0, 0.0] => T::one(),
            range if spread::<T>(range) == 0.0 => T::narrow(sizes[column]),
            _ => T::narrow(sizes[column] * (squares[column] / count).sqrt()),
        };
        Self {
            means: (sums.iter().zip(&sizes))
                .map(|(sum, size)| T::narrow(size * (sum / count)))
                .collect(),
            scales: ((0..width).map(scale))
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

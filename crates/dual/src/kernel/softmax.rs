//! The parts of a softmax that carry no derivative.

use super::Cells;
use super::loops::fill;
use crate::math::{Error, Format};

/// The largest entry of each row, ignoring NaN.
pub(crate) fn row_maxima<T: Format>(entries: Cells<T>, maxima: Cells<T>) {
    for (row, largest) in entries
        .chunks_exact(entries.len() / maxima.len())
        .zip(maxima)
    {
        let larger = |a: T, b: T| if b > a { b } else { a };
        largest.set(
            row.iter()
                .map(|entry| entry.get())
                .fold(T::neg_infinity(), larger),
        );
    }
}

/// A row for each label, with 1 at its class and 0 elsewhere.
pub(crate) fn mark_classes<T: Format>(labels: Cells<T>, marks: Cells<T>) -> Result<(), Error> {
    let classes = marks.len() / labels.len();
    fill(marks, T::zero());
    for (row, label) in labels.iter().enumerate() {
        let label = T::widened(label.get());
        let class = label as u32;
        if f64::from(class) != label || class as usize >= classes {
            return Err(Error::Label {
                row,
                label,
                classes,
            });
        }
        marks[row * classes + class as usize].set(T::one());
    }
    Ok(())
}

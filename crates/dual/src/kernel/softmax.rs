//! The parts of a softmax that carry no derivative.

use super::Cells;
use super::loops::fill;
use crate::math::{Error, Format};

/// In each row of this length, 0 at the first of the largest entries and 1 elsewhere. NaN is the least.
pub(crate) fn mark_the_rest<T: Format>(entries: Cells<T>, columns: usize, marks: Cells<T>) {
    fill(marks, T::one());
    for (row, marks) in entries
        .chunks_exact(columns)
        .zip(marks.chunks_exact(columns))
    {
        let (mut top, mut largest) = (0, T::neg_infinity());
        for (index, entry) in row.iter().enumerate() {
            let is_larger = entry.get() > largest;
            top = std::hint::select_unpredictable(is_larger, index, top);
            largest = if is_larger { entry.get() } else { largest };
        }
        marks[top].set(T::zero());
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

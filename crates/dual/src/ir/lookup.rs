//! Reading tables at a place that is known only when the program runs.

use std::ops::Range;

use super::Step;

/// The first input is a number, and the second holds any knots. Neither carries a derivative. Each
/// other input is a table, and has an output for the rows that the number picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lookup {
    pub key: Key,
    /// Whether the inputs are rows instead, and the outputs are tables that they are added to.
    pub is_transposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// The row with that index.
    Index,
    /// The entry of the nearest knot, between its neighbours. At an end it is its own neighbour.
    NearestKnot,
}

/// The index of the knot that is nearest to x, and those of its neighbours.
pub(crate) fn around(x: f64, len: usize, knot: impl Fn(usize) -> f64) -> [usize; 3] {
    let (mut low, mut high) = (0, len - 1);
    while low < high {
        let middle = low + (high - low) / 2;
        if x - knot(middle) > knot(middle + 1) - x {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    [low.saturating_sub(1), low, (low + 1).min(len - 1)]
}

impl Lookup {
    pub fn transposed(self) -> Self {
        Self {
            is_transposed: !self.is_transposed,
            ..self
        }
    }

    /// Visits each slot that is copied, with the index of its input and the slot that it is added to.
    /// An index out of range picks the nearest row, since a guard refuses it.
    #[inline]
    pub fn visit(
        self,
        step: &Step,
        value: impl Fn(usize) -> f64,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let (x, knots) = (value(step.inputs[0].view.start), &step.inputs[1].view);
        let near = (self.key == Key::NearestKnot)
            .then(|| around(x, knots.lanes, |index| value(knots.start + index)));
        for (index, output) in (2..).zip(&step.outputs) {
            let mut ends: [Range<usize>; 2] = [step.inputs[index].view.span(), output.view.span()];
            if self.is_transposed {
                ends.reverse();
            }
            let [table, rows] = ends;
            let mut copy = |place: usize, slot: usize| match self.is_transposed {
                false => visit(index, table.start + place, slot),
                true => visit(index, slot, table.start + place),
            };
            if let Some(near) = near {
                near.into_iter()
                    .zip(rows)
                    .for_each(|(place, slot)| copy(place, slot));
            } else {
                let first =
                    (x as usize).min((table.len() / rows.len()).saturating_sub(1)) * rows.len();
                (first..)
                    .zip(rows)
                    .for_each(|(place, slot)| copy(place, slot));
            }
        }
    }
}

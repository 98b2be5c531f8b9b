//! Large constant arrays. One gets slots only when a step needs them, and a loop over its rows
//! needs none, so its numbers are then stored once.

use crate::list::CollectVec;
use std::sync::{Arc, Weak};

/// A smaller array gets its slots at once.
pub(super) const SMALLEST_TABLE: usize = 1 << 12;

pub(super) struct Table {
    pub values: Arc<Vec<f64>>,
    pub start: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Tables {
    pub(super) own: Vec<Table>,
    /// The tables of the function's other tapes, which will mostly be the same.
    pub others: Vec<Weak<Vec<f64>>>,
}

impl Tables {
    /// An equal table of another tape. Only the likeliest is compared, so that many cost little.
    pub(super) fn twin(
        &self,
        entries: impl ExactSizeIterator<Item = f64>,
    ) -> Option<Arc<Vec<f64>>> {
        let table = self.others.get(self.own.len())?.upgrade()?;
        let bits = table.iter().map(|entry| entry.to_bits());
        (table.len() == entries.len() && bits.eq(entries.map(f64::to_bits))).then_some(table)
    }

    /// Forgets those past the first `len`, and the places from `slot` on.
    pub(super) fn rewind(&mut self, len: usize, slot: usize) {
        self.own.truncate(len);
        for table in &mut self.own {
            table.start.take_if(|start| *start >= slot);
        }
    }

    pub(super) fn handles(&self) -> Vec<Weak<Vec<f64>>> {
        (self.own.iter().map(|table| Arc::downgrade(&table.values))).collect_vec()
    }
}

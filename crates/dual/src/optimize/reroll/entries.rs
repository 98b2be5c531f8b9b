//! The entries of a column in the trips that were elided from the recording.

use super::listing::Source;
use super::template::Column;
use crate::ir::Slot;

#[derive(Clone, Debug)]
pub(super) enum ColumnEntries {
    /// The column is uniform.
    Same,
    Constants(Vec<f64>),
    Slots(Vec<Slot>),
    /// A mixture of kinds of source.
    Sources(Vec<Source>),
}

impl ColumnEntries {
    /// None yet, for a column as its recorded trips left it.
    pub fn after(column: &Column) -> Self {
        match (column.is_uniform, column.is_constant) {
            (true, _) => Self::Same,
            (false, true) => Self::Constants(Vec::new()),
            (false, false) => Self::Slots(Vec::new()),
        }
    }

    /// Adds an entry to the `len` so far, and keeps the column's description true.
    #[inline(always)]
    pub fn push(&mut self, source: Source, column: &mut Column, len: usize) {
        match (&mut *self, source) {
            (Self::Same, _) if source == column.first => {}
            (Self::Constants(values), Source::Constant(bits)) => values.push(f64::from_bits(bits)),
            (Self::Slots(slots), Source::Slot(slot)) => slots.push(slot),
            (Self::Sources(sources), _) => sources.push(source),
            _ => self.widen(source, column, len),
        }
    }

    #[cold]
    fn widen(&mut self, source: Source, column: &mut Column, len: usize) {
        column.is_uniform = false;
        column.is_constant &= matches!(source, Source::Constant(_));
        let wider = match (&*self, column.first, source) {
            (Self::Same, ..) if column.is_constant => Self::Constants(Vec::new()),
            (Self::Same, Source::Slot(_), Source::Slot(_)) => Self::Slots(Vec::new()),
            _ => Self::Sources(Vec::new()),
        };
        let old = std::mem::replace(self, wider);
        let first = column.first;
        for (index, source) in old.iter(first, len).chain([source]).enumerate() {
            self.push(source, column, index);
        }
    }

    /// `first` is the column's, and `len` the number of entries.
    pub fn iter(&self, first: Source, len: usize) -> impl Iterator<Item = Source> {
        (0..len).map(move |index| match self {
            Self::Same => first,
            Self::Constants(values) => Source::Constant(values[index].to_bits()),
            Self::Slots(slots) => Source::Slot(slots[index]),
            Self::Sources(sources) => sources[index],
        })
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Same => 0,
            Self::Constants(values) => values.capacity() * size_of::<f64>(),
            Self::Slots(slots) => slots.capacity() * size_of::<Slot>(),
            Self::Sources(sources) => sources.capacity() * size_of::<Source>(),
        }
    }

    pub fn shrink(&mut self) {
        match self {
            Self::Same => {}
            Self::Constants(values) => values.shrink_to_fit(),
            Self::Slots(slots) => slots.shrink_to_fit(),
            Self::Sources(sources) => sources.shrink_to_fit(),
        }
    }
}

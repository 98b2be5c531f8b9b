//! Sets of slots, for the analyses.

use std::ops::Range;

use crate::list::{CollectVec, sort_by_key};
use rangemap::RangeSet;

#[derive(Default)]
pub(crate) struct Slots(RangeSet<usize>);

impl Slots {
    pub fn insert(&mut self, span: Range<usize>) {
        if !span.is_empty() {
            self.0.insert(span);
        }
    }

    pub fn overlaps(&self, span: &Range<usize>) -> bool {
        !span.is_empty() && self.0.overlaps(span)
    }

    /// The parts of the span that are not in the set.
    pub fn gaps(&self, span: &Range<usize>) -> Vec<Range<usize>> {
        self.0.gaps(span).collect_vec()
    }
}

/// The spans in order, with those that overlap made one. Each has any flag that its parts had.
pub(crate) fn merged(mut spans: Vec<(Range<usize>, u8)>) -> Vec<(Range<usize>, u8)> {
    spans.retain(|(span, _)| !span.is_empty());
    sort_by_key(&mut spans, |(span, _)| span.start as u64);
    spans.dedup_by(|(span, flags), (earlier, earlier_flags)| {
        let overlaps = span.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(span.end);
            *earlier_flags |= *flags;
        }
        overlaps
    });
    spans
}

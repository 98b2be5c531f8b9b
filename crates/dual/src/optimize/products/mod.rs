//! Recognising products of matrices that a closure wrote as loops.
//!
//! The order of the loops does not matter, since only the graph is read. [`dots`] finds the chains of
//! additions whose terms are products, and gives each instruction a *stage*: the most such chains on any way to it.
//! The dot products of one stage cannot depend on each other, and [`groups`] joins those that share their
//! vectors into matrices. [`panels`] gives each matrix a place in memory, where the rows of a triangular
//! nest grow from stage to stage. [`emit`] then writes the other instructions stage by stage, with the products between.

mod dots;
mod emit;
mod groups;
mod panels;

use self::dots::DotProducts;
use self::panels::PanelLayout;
use crate::ir::{Recording, terms};

/// Unless products replace one instruction in this many, the loops around them are better left whole.
const LEAST_SHARE: usize = 3;

/// A recording with the same results, and how many instructions its products have replaced. `None`
/// if they would be too few.
pub(crate) fn recognise(recorded: &Recording) -> Option<(Recording, usize)> {
    let mut dots = DotProducts::of(recorded);
    let is_enough = |terms: usize, dots: &DotProducts| {
        terms > 0 && 2 * terms * LEAST_SHARE >= dots.instructions.len()
    };
    if !is_enough(dots.terms(), &dots) {
        return None;
    }
    let stages = dots.stages();
    let mut groups = groups::of(&dots, &stages);
    let layout = loop {
        let layout = PanelLayout::of(&dots, &groups);
        let (count, mut pays) = (groups.len(), layout.pays());
        groups.retain(|_| pays.next() == Some(true));
        if groups.len() == count {
            break layout;
        }
    };
    let terms = groups.iter().map(|group| group.terms(&dots)).sum();
    is_enough(terms, &dots).then(|| {
        dots.keep_only(groups.iter().flat_map(|group| &group.dots));
        (emit::emit(&dots, &stages, &groups, &layout), 2 * terms)
    })
}

/// The most memory that [`recognise`] takes, its result included.
pub(crate) fn bytes_to_recognise(recorded: &Recording) -> usize {
    64 * terms::count(recorded).0 + 12 * recorded.slots + 1024 * recorded.steps.len()
}

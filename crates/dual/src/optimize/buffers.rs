//! Giving movable buffers their places, with those that never live together in the same one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ir::{MOVABLE, Program, Step, View, aligned, merged};
use crate::list::CollectVec;

/// The program with no movable slots. It comes last, since a slot then has several meanings in turn.
pub(crate) fn share_buffers(mut program: Program) -> Program {
    let is_movable = |view: &&View| view.start >= MOVABLE;
    let spans = program
        .steps
        .iter()
        .flat_map(Step::views)
        .filter(is_movable);
    let buffers = merged(spans.map(|view| (view.span(), 0)).collect_vec());
    let buffer_of = |view: &View| buffers.partition_point(|(span, _)| span.end <= view.start);
    let mut last_uses = vec![0; buffers.len()];
    for (index, step) in program.steps.iter().enumerate() {
        for view in step.views().filter(is_movable) {
            last_uses[buffer_of(view)] = index;
        }
    }

    let mut pool = Pool {
        free: FxHashMap::default(),
        end: program.slots,
    };
    let mut places: Vec<Option<usize>> = vec![None; buffers.len()];
    let mut dying = Vec::new();
    for (index, step) in program.steps.iter_mut().enumerate() {
        for view in step.views_mut().filter(|view| view.start >= MOVABLE) {
            let buffer = buffer_of(view);
            let span = &buffers[buffer_of(view)].0;
            let place = *places[buffer].get_or_insert_with(|| pool.take(span.len()));
            view.start = place + (view.start - span.start);
            if last_uses[buffer] == index {
                last_uses[buffer] = usize::MAX;
                dying.push(place..place + span.len());
            }
        }
        for span in dying.drain(..) {
            pool.give_back(span);
        }
    }
    Program {
        slots: pool.end,
        movable_end: MOVABLE,
        ..program
    }
}

/// Buffers of one length take over from each other, as a loop's or a network's do.
struct Pool {
    /// The starts of the free buffers, by length. The last to be given back is the likeliest to be
    /// in the cache.
    free: FxHashMap<usize, Vec<usize>>,
    end: usize,
}

impl Pool {
    fn take(&mut self, len: usize) -> usize {
        self.free
            .get_mut(&len)
            .and_then(Vec::pop)
            .unwrap_or_else(|| {
                let start = aligned(self.end, len);
                self.end = start + len;
                start
            })
    }

    fn give_back(&mut self, span: Range<usize>) {
        self.free.entry(span.len()).or_default().push(span.start);
    }
}

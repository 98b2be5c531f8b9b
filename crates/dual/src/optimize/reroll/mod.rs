//! Finding the loops in a plain recording, and rerolling them.
//!
//! [`period`] looks for runs of instructions that repeat, the longest first, so that it finds the
//! outer loop of a nest. [`template`] works out where each operand of one trip comes from, and
//! checks that against every other. [`partition`] tells sums from true state, and [`emit`] writes a
//! map for what comes before the state, a loop for the state alone, and a map for what follows.
//! What is left stays scalar.
//!
//! A very long loop is found while it is traced, and [`online`] then checks its trips as they come.

mod as_loops;
mod emit;
mod entries;
mod listing;
mod online;
mod partition;
mod period;
mod recurrence;
mod template;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) use self::as_loops::as_loops;
use self::listing::Listing;
pub(crate) use self::listing::{Import, Source};
pub(crate) use self::online::{ElidedLoops, OnlineReroller, Tail};
use self::partition::Partition;
use self::template::Template;
use crate::ir::{FEWEST_LANES, Kind, Pattern, Program, Recording, Slot, View, terms};
use crate::list::{CollectVec, sort_by_key};

/// The loops of a recording.
pub(crate) struct FoundLoops<'a> {
    listing: Listing<'a>,
    /// The loops, in the order that they ran.
    loops: Vec<FoundLoop>,
}

struct FoundLoop {
    template: Template,
    partition: Partition,
    /// The constants among its slots that are read from outside.
    constants: Vec<Slot>,
}

/// How much of a recording was rerolled.
#[derive(Clone, Copy)]
pub(crate) struct Coverage {
    /// The instructions in loops, and in their bodies.
    pub rolled: usize,
    pub bodies: usize,
    pub left: usize,
}

impl<'a> FoundLoops<'a> {
    /// The loops that were `elided` are among them, whatever they are like.
    pub fn of(recorded: &'a Recording, elided: &'a mut ElidedLoops, has_kernels: bool) -> Self {
        let known = std::mem::take(&mut elided.loops);
        let listing = Listing::of(recorded, &elided.imports);
        let mut templates = Vec::new();
        let mut gaps = listing.runs.clone();
        for (first_slot, mut template) in known {
            template.start = (listing.instructions).partition_point(|at| at.out < first_slot);
            let span = template.span();
            let index = gaps.partition_point(|gap| gap.end <= span.start);
            let phases = [gaps[index].start..span.start, span.end..gaps[index].end];
            gaps.splice(index..=index, phases);
            templates.push(template);
        }
        let is_wanted = |it: &Template, needs_cycle: bool| {
            let partition = Partition::of(it, None);
            (partition.has_cycle || !needs_cycle) && partition.is_worth_rerolling(it, has_kernels)
        };
        templates.extend(period::find(&listing, gaps, is_wanted));
        sort_by_key(&mut templates, |template| template.start as u64);
        let reads = outside_reads(&listing, &templates.iter().collect_vec());
        let found = |(template, reads): (Template, Reads)| FoundLoop {
            partition: Partition::of(&template, Some(reads.trips_back)),
            constants: reads.constants,
            template,
        };
        let mut loops: Vec<FoundLoop> = templates.into_iter().zip(reads).map(found).collect_vec();

        // Many like sequences are likely to be independent, and then to be lanes when vectorized.
        let (hasher, mut counts) = (FxBuildHasher, FxHashMap::<u64, usize>::default());
        let kind = |it: &FoundLoop| {
            (it.partition.state_width() > 0)
                .then(|| hasher.hash_one(it.template.sorted_operations()))
        };
        for kind in loops.iter().filter_map(kind) {
            *counts.entry(kind).or_default() += 1;
        }
        let found = loops.len();
        loops.retain(|it| {
            let is_alone = kind(it).is_none_or(|kind| counts[&kind] < FEWEST_LANES);
            it.template.traced_trips.is_some()
                || (is_alone && it.partition.is_worth_rerolling(&it.template, has_kernels))
        });
        if loops.len() < found {
            // A loop that is dropped makes no constants of its own, and reads those of the others.
            let reads = outside_reads(&listing, &loops.iter().map(|it| &it.template).collect_vec());
            for (kept, reads) in loops.iter_mut().zip(reads) {
                kept.constants = reads.constants;
            }
        }
        Self { listing, loops }
    }

    pub fn coverage(&self) -> Coverage {
        let templates = || self.loops.iter().map(|it| &it.template);
        let rolled = templates().map(|it| it.span().len()).sum();
        Coverage {
            rolled,
            bodies: templates().map(|it| it.period()).sum(),
            left: self.listing.instructions.len() - rolled,
        }
    }

    /// A program with the same results, for [`vectorize`](super::slp::vectorize) to finish. `None` if
    /// there are no loops.
    pub fn reroll(self) -> Option<Program> {
        (!self.loops.is_empty()).then(|| emit::emit(&self.listing, &self.loops))
    }
}

/// The most memory that finding and rerolling the loops takes, without the instructions that are left.
pub(crate) fn bytes_to_reroll(recorded: &Recording, elided: &ElidedLoops) -> usize {
    let constants = recorded.scalar_constants.len();
    elided.bytes()
        + 20 * terms::count(recorded).0
        + 4 * (recorded.slots - recorded.one as usize)
        + 16 * constants
}

/// What the rest of the program reads of a loop.
struct Reads {
    /// For each position in the body, how many of the last trips are read from outside the loop.
    trips_back: Vec<usize>,
    constants: Vec<Slot>,
}

fn outside_reads(listing: &Listing, templates: &[&Template]) -> Vec<Reads> {
    let unread = |it: &&Template| Reads {
        trips_back: vec![0; it.period()],
        constants: Vec::new(),
    };
    let mut reads: Vec<Reads> = templates.iter().map(unread).collect_vec();
    let regions: Vec<_> = templates
        .iter()
        .map(|it| listing.slots(it.span()))
        .collect_vec();
    let elided: Vec<usize> = (0..templates.len())
        .filter(|&number| templates[number].traced_trips.is_some())
        .collect_vec();
    let region_of = |slot: Slot| {
        let number = regions.partition_point(|region| region.end <= slot);
        regions.get(number)?.contains(&slot).then_some(number)
    };
    // A constant comes with its slot, unless whoever reads it will make its own.
    let mut note = |source: Source, slot: Option<Slot>| {
        let (number, index) = match source {
            Source::Instruction(index) => (region_of(listing.instructions[index].out), index),
            Source::Elided(number, index) => {
                let number = elided[number as usize];
                (Some(number), templates[number].span().end + index as usize)
            }
            Source::Slot(slot) => match listing.source(slot) {
                Source::Instruction(index) => (region_of(slot), index),
                _ => return,
            },
            Source::Constant(_) => {
                if let Some(slot) = slot
                    && let Some(number) = region_of(slot)
                    && reads[number].constants.last() != Some(&slot)
                {
                    reads[number].constants.push(slot);
                }
                return;
            }
        };
        if let Some(number) = number {
            let template = &templates[number];
            let trips_back = &mut reads[number].trips_back;
            let (trip, position) = template.locate(index);
            trips_back[position] = trips_back[position].max(template.trips - trip);
        }
    };
    let mut unrolled = 0..0;
    for template in templates.iter().map(Some).chain([None]) {
        unrolled.end = template.map_or(listing.instructions.len(), |it| it.start);
        for at in &listing.instructions[unrolled.clone()] {
            for &slot in at.operands[..at.formula.arity()].iter() {
                note(listing.source(slot), Some(slot));
            }
        }
        if let Some(template) = template {
            template.visit_outside(listing, |source| note(source, None));
            unrolled.start = template.span().end;
        }
    }
    let arrays = (listing.recorded.steps.iter()).filter(|it| !matches!(it.kind, Kind::Scalars(_)));
    let lists = (arrays
        .flat_map(|step| &step.inputs)
        .map(|input| &input.view))
    .filter(|view| matches!(view.pattern, Pattern::Listed(_)));
    let slots = lists.chain(&listing.recorded.results).flat_map(View::slots);
    for slot in slots {
        note(listing.source(slot as Slot), Some(slot as Slot));
    }
    reads
}

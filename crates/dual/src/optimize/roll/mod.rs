//! Finding the loops in a plain recording, and rolling them up again.
//!
//! [`period`] looks for stretches that repeat, the longest first, so that it finds the outer loop of
//! a nest. [`template`] works out where each operand of one trip comes from, and checks that against
//! every other. [`roles`] tells sums from true state, and [`emit`] writes a map for what comes before
//! the state, a loop for the state alone, and a map for what follows. What is left stays scalar.

mod emit;
mod listing;
mod period;
mod recurrence;
mod roles;
mod template;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use self::listing::{Listing, Source};
use self::roles::Roles;
use self::template::Template;
use crate::ir::{FEWEST_LANES, Kind, Pattern, Program, Slot, View, terms};

/// The loops of a recording.
pub(crate) struct Survey<'a> {
    listing: Listing<'a>,
    /// In order.
    loops: Vec<Found>,
}

struct Found {
    template: Template,
    roles: Roles,
    /// The constants among its slots that are read from outside.
    constants: Vec<Slot>,
}

/// How much of a recording was rolled.
#[derive(Clone, Copy)]
pub(crate) struct Coverage {
    /// The instructions in loops, and in their bodies.
    pub rolled: usize,
    pub bodies: usize,
    pub left: usize,
}

impl<'a> Survey<'a> {
    /// A loop with state is quicker than scalar instructions only as machine code, so it is rolled
    /// only if `has_kernels`.
    pub fn of(recorded: &'a Program, has_kernels: bool) -> Self {
        let listing = Listing::of(recorded);
        let is_wanted = |roles: &Roles| match roles.state_width() {
            0 => true,
            // Wider state, or values that are only shared with the next trip, make maps when grouped.
            width => {
                has_kernels && roles.has_cycle && !roles.carries_long_sum && width < FEWEST_LANES
            }
        };
        let templates = period::find(&listing, |it| is_wanted(&Roles::of(it, None)));
        let reads = outside_reads(&listing, &templates);
        let found = |(template, reads): (Template, Reads)| Found {
            roles: Roles::of(&template, Some(reads.trips_back)),
            constants: reads.constants,
            template,
        };
        let mut loops: Vec<Found> = templates.into_iter().zip(reads).map(found).collect();

        // Many like sequences are likely to be independent, and then to be lanes when grouped.
        let (hasher, mut counts) = (FxBuildHasher, FxHashMap::<u64, usize>::default());
        let kind = |it: &Found| {
            (it.roles.state_width() > 0).then(|| hasher.hash_one(it.template.sorted_operations()))
        };
        (loops.iter().filter_map(kind)).for_each(|kind| *counts.entry(kind).or_default() += 1);
        loops.retain(|it| {
            is_wanted(&it.roles) && kind(it).is_none_or(|kind| counts[&kind] < FEWEST_LANES)
        });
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

    /// A program with the same results, for [`group`](super::group::group) to finish. `None` if
    /// there are no loops.
    pub fn roll(self) -> Option<Program> {
        (!self.loops.is_empty()).then(|| emit::emit(&self.listing, &self.loops))
    }
}

/// The most memory that a survey and its roll take, without the instructions that are left.
pub(crate) fn bytes_to_roll(recorded: &Program) -> usize {
    let constants = recorded.scalar_constants.len();
    20 * terms::count(recorded).0 + 4 * (recorded.slots - recorded.one as usize) + 16 * constants
}

/// What the rest of the program reads of a loop.
struct Reads {
    /// By position in the body, over how many of the last trips.
    trips_back: Vec<usize>,
    constants: Vec<Slot>,
}

fn outside_reads(listing: &Listing, templates: &[Template]) -> Vec<Reads> {
    let unread = |it: &Template| Reads {
        trips_back: vec![0; it.period()],
        constants: Vec::new(),
    };
    let mut reads: Vec<Reads> = templates.iter().map(unread).collect();
    let regions: Vec<_> = templates
        .iter()
        .map(|it| listing.slots(it.span()))
        .collect();
    let mut note = |slot: Slot| {
        let number = regions.partition_point(|region| region.end <= slot);
        if regions.get(number).is_some_and(|it| it.contains(&slot)) {
            let (template, reads) = (&templates[number], &mut reads[number]);
            if let Source::Instruction(index) = listing.source(slot) {
                let (trip, position) = template.locate(index);
                reads.trips_back[position] = reads.trips_back[position].max(template.trips - trip);
            } else if reads.constants.last() != Some(&slot) {
                reads.constants.push(slot);
            }
        }
    };
    let mut unrolled = 0..0;
    for template in templates.iter().map(Some).chain([None]) {
        unrolled.end = template.map_or(listing.instructions.len(), |it| it.start);
        for at in &listing.instructions[unrolled.clone()] {
            (at.operands[..at.formula.arity()].iter()).for_each(|&slot| note(slot));
        }
        if let Some(template) = template {
            template.visit_outside(listing, &mut note);
            unrolled.start = template.span().end;
        }
    }
    let arrays = (listing.recorded.steps.iter()).filter(|it| !matches!(it.kind, Kind::Scalars(_)));
    let lists = (arrays
        .flat_map(|step| &step.inputs)
        .map(|input| &input.view))
    .filter(|view| matches!(view.pattern, Pattern::Listed(_)));
    let slots = lists.chain(&listing.recorded.results).flat_map(View::slots);
    slots.for_each(|slot| note(slot as Slot));
    reads
}

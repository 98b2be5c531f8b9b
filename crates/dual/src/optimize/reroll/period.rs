//! Finding where a recording repeats itself, in time linear in its length.

use std::ops::Range;

use super::listing::{Listing, Source};
use super::template::Template;
use crate::ir::instruction::Instruction;
use crate::list::MapEach;
use crate::optimize::slp::op_of;

/// Each scale looks at windows of this many instructions, in what the larger ones left. It finds the
/// periods up to a quarter of that.
pub(super) const WINDOWS: [usize; 3] = [1 << 15, 1 << 12, 1 << 9];

/// Shorter loops are better vectorized with their like.
const FEWEST_TRIPS: usize = 64;
/// That does not hold for a recurrence with a long body.
const FEWEST_LONG_TRIPS: usize = 12;
const LONG_TRIP: usize = 64;

/// An operand is near if one of this many instructions just before made it.
const NEAR: usize = 3;

/// A hash of each instruction that is equal at one position of a loop. Near operands tell like
/// operations apart.
fn signatures(instructions: &[&Instruction]) -> Vec<u16> {
    let mut outs = [u32::MAX; NEAR];
    let signature = |at: &&Instruction| {
        let near = |side: usize| outs.iter().position(|&out| out == at.operands[side]);
        let [a, b] = [0, 1].map_each(|side| near(side).unwrap_or(NEAR) as u16);
        outs = [at.out, outs[0], outs[1]];
        let guard = at.expected().map_or(0, |outcome| 1 + u16::from(outcome));
        (op_of(at) as u16) << 8 | guard << 6 | u16::from(at.active & 3) << 4 | a << 2 | b
    };
    instructions.iter().map(signature).collect()
}

/// Like trips of an inner loop may differ only in how far back their operands were made. These
/// signatures tell that too, for operands from instruction `first` on.
fn refined(listing: &Listing, window: Range<usize>, first: usize) -> Vec<u16> {
    let lead = window.start.min(NEAR);
    let mut signatures =
        signatures(&listing.instructions[window.start - lead..window.end]).split_off(lead);
    for (signature, index) in signatures.iter_mut().zip(window) {
        for &slot in &listing.instructions[index].operands[..2] {
            if let Source::Instruction(writer) = listing.source(slot)
                && writer >= first
            {
                *signature = signature.rotate_left(5) ^ (index - writer) as u16;
            }
        }
    }
    signatures
}

/// The period that holds for longest from the start of a window, if one holds three times.
/// `matches` is room for Gusfield's Z algorithm.
fn best_period(window: &[u16], matches: &mut Vec<usize>) -> Option<usize> {
    matches.clear();
    matches.push(window.len());
    let mut known = 0..0;
    let mut best = None::<(usize, usize)>;
    for period in 1..=window.len() / 4 {
        let mut len = if known.contains(&period) {
            matches[period - known.start].min(known.end - period)
        } else {
            0
        };
        while window.get(period + len) == Some(&window[len]) {
            len += 1;
        }
        if period + len > known.end {
            known = period..period + len;
        }
        matches.push(len);
        if len >= 2 * period && best.is_none_or(|(_, longest)| period + len > longest) {
            best = Some((period, period + len));
        }
    }
    best.map(|(period, _)| period)
}

/// The loop that a listing ends in, if that fills most of the largest window.
pub(super) fn at_end(listing: &Listing) -> Option<Template> {
    let run = listing.runs.last()?;
    let window = run.end.saturating_sub(WINDOWS[0]).max(run.start)..run.end;
    let mut backward = signatures(&listing.instructions[window.clone()]);
    let mut matches = Vec::new();
    backward.reverse();
    let period = best_period(&backward, &mut matches)?;
    ending(listing, period).or_else(|| {
        let mut backward = refined(listing, window.clone(), 0);
        backward.reverse();
        ending(
            listing,
            best_period(&backward, &mut matches).filter(|&it| it != period)?,
        )
    })
}

/// The loop that the listing ends in, given its period.
pub(super) fn ending(listing: &Listing, period: usize) -> Option<Template> {
    let run = listing.runs.last()?.clone();
    let template = Template::grow(listing, run.end - 3 * period, period, run.clone())?;
    let span = template.span();
    (span.end + period > run.end && run.end - span.start >= WINDOWS[0] / 4 * 3).then_some(template)
}

/// The loops within these `gaps` that are wanted. `is_wanted` is told whether one must be a recurrence.
pub(super) fn find(
    listing: &Listing,
    mut gaps: Vec<Range<usize>>,
    is_wanted: impl Fn(&Template, bool) -> bool,
) -> Vec<Template> {
    let signatures = signatures(&listing.instructions);
    let mut matches = Vec::new();
    let mut found = Vec::new();
    for window in WINDOWS {
        let (step, mut left): (_, Vec<Range<usize>>) = (window / 2, Vec::new());
        for mut gap in gaps {
            // The first trips of a loop are often unlike the rest.
            let mut floor = gap.start;
            let mut anchor = gap.start + (step / 2).min(gap.len() / 8);
            while anchor < gap.end && gap.len() >= step / 2 {
                let ahead = &signatures[anchor..gap.end.min(anchor + window)];
                let is_long = |it: &Template| {
                    let fewest = if it.period() < LONG_TRIP {
                        FEWEST_TRIPS
                    } else {
                        FEWEST_LONG_TRIPS
                    };
                    it.trips >= fewest && it.span().len() >= step / 2
                };
                let grown =
                    |anchor, period| Template::grow(listing, anchor, period, floor..gap.end);
                let period = best_period(ahead, &mut matches);
                let mut template = period.and_then(|period| grown(anchor, period));
                // It may be the inner loop of a recurrence, which hides the outer one's period.
                let mut is_outer = false;
                if period.is_some() && !template.as_ref().is_some_and(is_long) {
                    let later = anchor + ahead.len() / 4;
                    let window = later..gap.end.min(later + window);
                    let outer = best_period(&refined(listing, window, anchor), &mut matches);
                    let outer = outer
                        .filter(|_| outer > period)
                        .and_then(|it| grown(later, it));
                    if outer.as_ref().is_some_and(is_long) {
                        (template, is_outer) = (outer, true);
                    }
                }
                let Some(template) = template else {
                    anchor += step;
                    floor = floor.max(anchor.saturating_sub(4 * window));
                    continue;
                };
                let span = template.span();
                (floor, anchor) = (span.end, span.end.max(anchor) + step / 2);
                let needs_cycle = is_outer || template.trips < FEWEST_TRIPS;
                if is_long(&template) && is_wanted(&template, needs_cycle) {
                    left.push(gap.start..span.start);
                    gap.start = span.end;
                    found.push(template);
                }
            }
            left.push(gap);
        }
        gaps = left;
    }
    found
}

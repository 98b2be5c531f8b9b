//! Limits at a special point in any kind of number, for forward mode and for inner derivatives.

use super::Real;
use super::body::{tentatively, without_a_trace};
use super::current::try_with_recorder;
use crate::op::Tally;
use crate::special::ladder::{LimitVerdict, Sample, are_smooth};
use crate::special::site::{Entries, Site, Suspicion};
use crate::special::{direction, irregular};

/// The outputs at a point, with their first and second derivatives in rows, as far as they were asked for.
#[derive(Default)]
pub(crate) struct Expansion<T> {
    pub values: Vec<T>,
    pub orders: [Vec<T>; 2],
    pub tally: Tally,
    pub path: u64,
}

/// Takes a point, and the highest order wanted.
pub(crate) type Expand<'a, T> = dyn FnMut(&[T], usize) -> Expansion<T> + 'a;

pub(crate) fn plain<T: Real>(numbers: &[T]) -> Vec<f64> {
    numbers.iter().map(|&number| T::peek(number)).collect()
}

/// x after a move, with the derivatives that it had.
pub(crate) fn beside<T: Real>(x: &[T], step: f64, line: &[f64]) -> Vec<T> {
    let entry = |(&x, &d): (&T, &f64)| {
        if d == 0.0 {
            x
        } else {
            x + T::constant(step * d)
        }
    };
    x.iter().zip(line).map(entry).collect()
}

impl<T: Real> Expansion<T> {
    fn sample(&self, order: usize) -> Sample {
        Sample {
            derivatives: plain(&self.orders[order - 1]),
            values: plain(&self.values),
            tally: self.tally,
            path: self.path,
            rounding: 0.0,
        }
    }

    /// Corrects the derivatives of this order at x.
    pub fn take_limits(
        &mut self,
        (x, order): (&[T], usize),
        suspicion: Suspicion,
        expand: &mut Expand<T>,
    ) {
        let point = plain(x);
        let mut sample = |there: &[f64], order: usize| {
            let line: Vec<f64> = there.iter().zip(&point).map(|(a, b)| a - b).collect();
            without_a_trace(T::IS_TAPED, || {
                expand(&beside(x, 1.0, &line), order).sample(order)
            })
        };
        let own = [1, 2].map(|order| self.sample(order));
        let judged = judge(
            &point,
            &own[..order],
            suspicion,
            T::peek(T::epsilon()),
            &mut sample,
        );
        let Some((site, verdicts, must_exist)) = judged else {
            return;
        };
        let entries = &mut self.orders[order - 1];
        for (entry, verdict) in entries.iter_mut().zip(&verdicts) {
            *entry = verdict.replacement(must_exist).map_or(*entry, T::constant);
        }
        if T::IS_TAPED {
            try_with_recorder(|recorder| recorder.trace.has_inner_ties = true);
        }
        if entries.iter().any(|&entry| T::peek(entry).is_nan()) {
            // On a tape, this holds for these numbers only.
            let numbers = x.iter().chain(&self.values);
            numbers.for_each(|&it| _ = it.detach() == T::constant(T::peek(it)));
        }
        let mut steps: Vec<f64> = verdicts.iter().filter_map(|it| it.step()).collect();
        steps.sort_by(f64::total_cmp);
        steps.dedup();
        let line = direction(&site.sizes, 0);
        for step in steps.into_iter().filter(|_| !T::IS_PLAIN) {
            let len = entries.len();
            let mut at = |step: f64| {
                let there = || {
                    std::mem::take(&mut expand(&beside(x, step, &line), order).orders[order - 1])
                };
                tentatively(T::IS_TAPED, there).filter(|it| it.len() == len)
            };
            let sides = [step, -step].map(|step| at(step).zip(at(0.25 * step)));
            extrapolate(entries, (&verdicts, step), &sides);
        }
    }
}

/// Writes the entries whose limits show at this step in terms of the far and the near neighbour on each
/// side, so that they have the right derivatives too. On a tape, the comparisons guard the verdicts.
fn extrapolate<T: Real>(
    entries: &mut [T],
    (verdicts, step): (&[LimitVerdict], f64),
    sides: &[Option<(Vec<T>, Vec<T>)>; 2],
) {
    let k = T::constant;
    for (index, entry) in entries.iter_mut().enumerate() {
        if verdicts[index].step() != Some(step) {
            continue;
        }
        let pairs = sides
            .iter()
            .flatten()
            .map(|(far, near)| [far[index], near[index]]);
        let pairs: Vec<[T; 2]> = pairs
            .filter(|it| plain(it).iter().all(|it| it.is_finite()))
            .collect();
        let [far, near] =
            [0, 1].map(|it| pairs.iter().map(|pair| pair[it]).sum::<T>() / k(pairs.len() as f64));
        let limit = near + (near - far) / k(if pairs.len() == 2 { 15.0 } else { 3.0 });
        let size: T = pairs.iter().map(|pair| pair[0].detach().abs()).sum();
        let is_near = |a: T, b: T, share: f64| (a.detach() - b.detach()).abs() <= k(share) * size;
        _ = is_near(near, far, 1e-3);
        let accuracy = 1e-6_f64.max(T::peek(T::epsilon()).sqrt());
        if matches!(verdicts[index], LimitVerdict::Limit { .. }) || is_near(limit, *entry, accuracy)
        {
            *entry = limit;
        }
    }
}

/// The verdicts on the last of `own`, and whether the one before was smooth.
fn judge(
    x: &[f64],
    own: &[Sample],
    suspicion: Suspicion,
    epsilon: f64,
    sample: &mut dyn FnMut(&[f64], usize) -> Option<Sample>,
) -> Option<(Site, Vec<LimitVerdict>, bool)> {
    let mut sample = |x: &[f64], order: usize| {
        sample(x, order).filter(|it| it.values.len() == own[0].values.len())
    };
    let mut gradient = |x: &[f64]| {
        let rows = sample(x, 1)?;
        let mut mixture = Sample {
            derivatives: vec![0.0; x.len()],
            values: vec![0.0],
            ..rows
        };
        for (index, row) in rows.derivatives.chunks(x.len().max(1)).enumerate() {
            let weight = irregular(0, index);
            mixture.values[0] += weight * rows.values[index];
            (mixture.derivatives.iter_mut().zip(row)).for_each(|(sum, it)| *sum += weight * it);
        }
        Some(mixture)
    };
    let site = Site::survey(x, suspicion, own[0].values.len(), &mut gradient)?;
    let (mut verdicts, mut must_exist) = (Vec::new(), false);
    for (order, own) in (1..).zip(own) {
        must_exist = order == 2 && are_smooth(&verdicts);
        verdicts = site.verdicts(own, Entries::Partials(order), [epsilon; 2], &mut |x| {
            sample(x, order)
        });
    }
    Some((site, verdicts, must_exist))
}

//! Special points for the drivers of forward mode, which can only run their closure again.

use super::signs::{self, Signs};
use crate::list::MapEach;
use crate::special::ladder::{ACCURACY, Ladder, Sample, are_smooth};
use crate::special::quotients::contradicts;
use crate::special::{attempt, direction, largest_of, moved, sizes_of};
use crate::trace::Real;

/// A value, with its gradient and its Hessian as far as they were asked for.
pub(crate) type Expansion<T> = (T, [Vec<T>; 2]);

/// The derivative of this order. `jet` takes a point and the highest order wanted.
#[inline]
pub(crate) fn derivative<T: Real>(
    x: &[T],
    order: usize,
    mut jet: impl FnMut(&[T], usize) -> Expansion<T>,
) -> Vec<T> {
    let (mut own, signs) = if T::IS_PLAIN {
        signs::watch(|| jet(x, order))
    } else {
        (jet(x, order), Signs::default())
    };
    if signs.has_ties || signs.has_conversions {
        signs::watch(|| mend(x, order, &mut own, signs, &mut jet));
    }
    std::mem::take(&mut own.1[order - 1])
}

#[cold]
fn mend<T: Real>(
    x: &[T],
    order: usize,
    own: &mut Expansion<T>,
    signs: Signs,
    jet: &mut dyn FnMut(&[T], usize) -> Expansion<T>,
) {
    let plain =
        |entries: &[T]| -> Vec<f64> { entries.iter().map(|&entry| T::peek(entry)).collect() };
    let x = plain(x);
    let epsilon = T::peek(T::epsilon());
    let value = [T::peek(own.0)];
    let sizes = sizes_of(&x, epsilon);
    let mut jet_at = |line: u32, step: f64, order: usize| {
        let x: Vec<T> = moved(&x, step, &direction(&sizes, line))
            .into_iter()
            .map(T::constant)
            .collect();
        attempt(|| Some(jet(&x, order)))
    };
    let mut must_exist = false;
    for order in (1..=order).filter(|_| signs.has_ties) {
        let sample =
            |jet: &Expansion<T>| Sample::new(plain(&jet.1[order - 1]), vec![T::peek(jet.0)]);
        let ladder = Ladder {
            own: &sample(own),
            epsilon,
            accuracy: ACCURACY[order - 1].max(epsilon.powf(0.4 / order as f64)),
            moving: &[],
            gain: largest_of(sizes.iter().copied()).powi(-(order as i32)),
        };
        let verdicts = ladder.confirmed_verdicts(&mut |line, step| {
            Some([step, -step].map_each(|step| jet_at(line, step, order).as_ref().map(sample)))
        });
        for (entry, verdict) in own.1[order - 1].iter_mut().zip(&verdicts) {
            *entry = verdict.replacement(must_exist).map_or(*entry, T::constant);
        }
        must_exist = are_smooth(&verdicts);
    }
    if signs.has_conversions {
        let line = direction(&sizes, 2);
        let along = |entries: &[f64]| entries.iter().zip(&line).map(|(a, b)| a * b).sum::<f64>();
        let image: Vec<f64> = plain(&own.1[1]).chunks(x.len().max(1)).map(along).collect();
        let claimed: [&[f64]; 2] = [&[along(&plain(&own.1[0]))], &[along(&image)]];
        let mut values_at = |step| Some(vec![T::peek(jet_at(2, step, 0)?.0)]);
        if contradicts(&value, &claimed[..order], epsilon, &mut values_at) {
            own.1[order - 1].fill(T::nan());
        }
    }
}

//! Many short loops side by side that read the same constants. A plan rerolls some and drops others.

use dual::{Array, Dual, Function, Planning, Real, Var, forward};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use crate::{assert_near, scattered};

const INPUTS: usize = 4;

/// So many copies of one loop, each over a part of the series.
#[derive(Debug)]
struct Group {
    kind: u8,
    copies: usize,
    first: usize,
    trips: usize,
    makes_empty_arrays: bool,
}

impl Group {
    fn random(generator: &mut Xoshiro256PlusPlus) -> Self {
        let mut below = |end: usize| generator.random_range(0..end);
        Self {
            kind: below(4) as u8,
            copies: [1, 1, 2, 12, 14][below(5)],
            first: [0, 0, 1, 30][below(4)],
            trips: [20, 66, 100, 160][below(4)],
            makes_empty_arrays: below(6) == 0,
        }
    }

    fn value<T: Real>(&self, p: T, series: &[f64], empty_sum: fn() -> T) -> T {
        let samples = series[self.first..][..self.trips].iter().map(|&sample| {
            match self.makes_empty_arrays {
                true => T::constant(sample) + empty_sum(),
                false => T::constant(sample),
            }
        });
        match self.kind {
            0 => samples.map(|y| (p - y).powi(2)).sum(),
            1 => samples.fold(T::zero(), |level, y| level + p * (y - level)),
            2 => samples.fold(p, |state, y| (state * p + y).sin()),
            _ => {
                let running = samples.scan(T::zero(), |total, y| {
                    *total += p * y;
                    Some(*total)
                });
                let totals: Vec<T> = running.collect();
                totals[self.trips / 3] * totals[self.trips - 1]
            }
        }
    }
}

fn total<T: Real>(groups: &[Group], series: &[f64], x: &[T], empty_sum: fn() -> T) -> T {
    let loops = groups.iter().flat_map(|group| vec![group; group.copies]);
    (loops.zip(x.iter().cycle()))
        .map(|(group, &p)| group.value(p, series, empty_sum))
        .sum()
}

pub fn check(generator: &mut Xoshiro256PlusPlus) {
    let groups: Vec<Group> = (0..generator.random_range(2..5))
        .map(|_| Group::random(generator))
        .collect();
    let period = [7, 200][generator.random_range(0..2)];
    let series: Vec<f64> = scattered(period, 0).into_iter().cycle().take(200).collect();
    let recorded = |x: &[Var]| total(&groups, &series, x, || Array::row::<f64>(&[]).sum());
    let mut f = Function::new(recorded).with_planning(Planning::Eager);
    for _ in 0..2 {
        let x = [(); INPUTS].map(|()| generator.random_range(0.1..0.9));
        let twin = |x: &[Dual]| total(&groups, &series, x, || Dual::constant(0.0));
        assert_near(&f.gradient(&x).unwrap(), &forward::gradient(twin, &x), 1e-9);
    }
}

//! Random loops of many trips, written plainly and with the explicit calls. A plan rolls the first,
//! and kernels run both. Forward mode, which has neither, is the oracle.

use dual::{Array, Dual, Function, Planning, Precision, Real, Var};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use crate::dot;

const INPUTS: usize = 450;
const SUMS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Leaf {
    Parameter(usize),
    /// An input at this offset and step.
    Window(usize, usize),
    Scattered,
    Constant(f64),
    /// One of two constants for each trip.
    Sample(usize),
    Datum,
    /// A result of the loop before, for the same trip.
    Earlier,
}

#[derive(Debug)]
struct Repeat {
    trips: usize,
    leaves: Vec<Leaf>,
    /// Each entry of the next state, among the values: the leaves, the state, and then the results.
    state: Vec<usize>,
    operations: Vec<(u8, [usize; 2])>,
    /// A sum, the value that goes into it, and whether it is taken away.
    terms: Vec<(usize, usize, bool)>,
    kept: usize,
    /// Whether the running sum is kept for each trip, in place of a value.
    keeps_sum: bool,
}

#[derive(Debug)]
struct Case {
    repeats: Vec<Repeat>,
    branches: bool,
}

/// What keeps a sum over so many trips small.
fn share(of_one: f64, trips: usize) -> f64 {
    of_one / trips.div_ceil(700) as f64
}

fn sample(trip: usize, column: usize) -> f64 {
    f64::from((((trip * trip + 7 * column) as f64) * 0.37).sin() as f32)
}

impl Repeat {
    fn random(generator: &mut Xoshiro256PlusPlus, stretch: usize) -> Self {
        let mut below = |end: usize| generator.random_range(0..end);
        let leaves: Vec<Leaf> = (0..2 + below(5))
            .map(|_| match below(9) {
                0 | 1 => Leaf::Parameter(below(4)),
                2 => Leaf::Window(below(3), 1),
                3 => Leaf::Window(below(3), 2),
                4 => Leaf::Scattered,
                5 => Leaf::Constant([1.0, -1.0, 0.5, 0.25][below(4)]),
                6 => Leaf::Sample(below(2)),
                7 => Leaf::Datum,
                _ => Leaf::Earlier,
            })
            .collect();
        let (width, count) = ([0, 0, 1, 2, 4][below(5)], 2 + below(14));
        let first = leaves.len() + width;
        Self {
            trips: [70, 129, 300, 600][below(4)] * stretch + below(3),
            operations: (first..first + count)
                .map(|known| {
                    (
                        below(14) as u8,
                        [known - 1 - below(known.min(3)), below(known)],
                    )
                })
                .collect(),
            state: (0..width).map(|_| below(first + count)).collect(),
            terms: (0..below(4))
                .map(|_| (below(SUMS), below(first + count), below(3) == 0))
                .collect(),
            kept: first + below(count),
            keeps_sum: below(8) == 0,
            leaves,
        }
    }

    fn row<T: Real>(&self, trip: usize, [x, data, earlier]: [&[T]; 3]) -> Vec<T> {
        let leaf = |leaf: &Leaf| match *leaf {
            Leaf::Parameter(index) => x[index],
            Leaf::Window(offset, step) => x[(offset + step * trip) % INPUTS],
            Leaf::Scattered => x[trip * trip % INPUTS],
            Leaf::Constant(value) => T::constant(value),
            Leaf::Sample(column) => T::constant(sample(trip, column)),
            Leaf::Datum => data[trip % data.len()],
            Leaf::Earlier => earlier[trip % earlier.len()],
        };
        self.leaves.iter().map(leaf).collect()
    }

    /// The next state, which ends with the sums, and the value to keep. No operation makes a number
    /// or a change in one grow, so that rounding does not either.
    fn trip<T: Real>(&self, state: &[T], row: &[T], branches: bool) -> (Vec<T>, T) {
        let (own, k) = (self.state.len(), T::constant);
        let (mut values, mut sums) = ([row, &state[..own]].concat(), state[own..].to_vec());
        for &(operation, [a, b]) in &self.operations {
            let (a, b) = (values[a], values[b]);
            values.push(match operation {
                0 | 1 => k(0.45) * (a + b),
                2 => k(0.4) * a - k(0.5) * b,
                3 | 4 => k(0.45) * (a * b),
                5 => k(0.9) * a.tanh(),
                6 => k(0.9) * a.sin(),
                7 => k(0.3) * a.exp(),
                8 => a / (k(2.0) + b * b),
                9 => (k(2.5) + a).ln() - k(1.0),
                10 => (k(0.4) * a).mul_add(b, k(0.1)),
                11 => (k(2.0) + a).sqrt() - k(1.0),
                // The two sides meet with the same two derivatives, so rounding may take either.
                12 if branches && a > k(0.1) => k(0.2) * (a - k(0.1)).powi(4) - k(0.1) * b,
                12 => k(-0.1) * b,
                // This guard always passes.
                _ if a < k(9.0) => -a.sigmoid(),
                _ => unreachable!("no value grows"),
            });
        }
        for &(sum, value, is_taken) in &self.terms {
            match is_taken {
                true => sums[sum] -= values[value],
                false => sums[sum] += values[value],
            }
        }
        let kept = match self.keeps_sum {
            true => sums[0] * share(1e-4, self.trips),
            false => values[self.kept],
        };
        let next = self
            .state
            .iter()
            .map(|&value| match value < row.len() + own {
                // A state that is only passed on makes a longer lag.
                true if value != row.len() + own - 1 => values[value],
                _ => k(0.9) * values[value],
            });
        (next.chain(sums).collect(), kept)
    }
}

impl Case {
    fn random(generator: &mut Xoshiro256PlusPlus, stretch: usize) -> Self {
        Self {
            repeats: (0..generator.random_range(1..4))
                .map(|_| Repeat::random(generator, stretch))
                .collect(),
            branches: generator.random_range(0..4) == 0,
        }
    }

    /// `run` takes a loop, its first state and its rows to its last state and what it kept.
    fn value<T: Real>(
        &self,
        x: &[T],
        data: &[T],
        run: impl Fn(&Repeat, Vec<T>, Vec<Vec<T>>) -> (Vec<T>, Vec<T>),
    ) -> T {
        let (mut total, mut earlier) = (T::zero(), x.to_vec());
        for repeat in &self.repeats {
            let start = earlier[..repeat.state.len() + SUMS].to_vec();
            let rows = (0..repeat.trips).map(|trip| repeat.row(trip, [x, data, &earlier]));
            let (state, kept) = run(repeat, start, rows.collect());
            let ends = state
                .iter()
                .map(|&end| (end * share(0.002, repeat.trips)).sin());
            total += ends.sum::<T>() + kept[kept.len() - 2] * kept[40];
            earlier = kept;
        }
        total
    }

    fn plain<T: Real>(&self, x: &[T], data: &[T]) -> T {
        self.value(x, data, |repeat, mut state, rows| {
            let mut kept = Vec::new();
            for row in rows {
                let (next, value) = repeat.trip(&state, &row, self.branches);
                state = next;
                kept.push(value);
            }
            (state, kept)
        })
    }

    fn explicit(&self, x: &[Var], data: &[Var]) -> Var {
        self.value(x, data, |repeat, start, rows| {
            let (rows, width) = (
                Array::new(rows.len(), rows[0].len(), &rows.concat()),
                start.len(),
            );
            let step = |state: &[Var], row: &[Var]| {
                let (next, kept) = repeat.trip(&state[..width], row, self.branches);
                [next, vec![kept]].concat()
            };
            if !repeat.state.is_empty() || repeat.keeps_sum {
                let states = rows.scan_rows(&[&start[..], &[Var::constant(0.0)]].concat(), step);
                let last = states.slice(repeat.trips - 1.., ..width).to_vec();
                return (last, states.slice(.., width..).to_vec());
            }
            let terms = rows.map_rows(|row| step(&[Var::constant(0.0); SUMS], row));
            let total = |sum: usize| start[sum] + terms.slice(.., sum..=sum).sum();
            (
                (0..SUMS).map(total).collect(),
                terms.slice(.., SUMS..).to_vec(),
            )
        })
    }

    /// f, u·g and u·Hv of each way to write it, at its second point.
    fn answers<T: Precision>(&self, [x, elsewhere, data, u, v]: &[Vec<f64>; 5]) -> [[f64; 3]; 2] {
        let narrowed =
            |entries: &[f64]| entries.iter().map(|&it| T::narrow(it)).collect::<Vec<T>>();
        let along_u =
            |entries: Vec<T>| dot(u, &entries.iter().map(|it| it.widen()).collect::<Vec<_>>());
        let functions = [
            Function::new_with_data(|x, data| self.plain(x, data)),
            Function::new_with_data(|x, data| self.explicit(x, data)),
        ];
        functions.map(|f| {
            let (mut f, x) = (
                // A lower limit has long loops rerolled sooner.
                (f.with_precision::<T>().with_planning(Planning::Eager))
                    .with_recording_limit(1 << 29),
                narrowed(x),
            );
            f.set_data(&narrowed(&elsewhere[..data.len()])).unwrap();
            f.gradient(&narrowed(elsewhere)).unwrap();
            f.set_data(&narrowed(data)).unwrap();
            let (value, gradient) = (f.value(&x).unwrap(), f.gradient(&x).unwrap());
            let product = f.hessian_product(&x, &narrowed(v)).unwrap();
            [value.widen(), along_u(gradient), along_u(product)]
        })
    }
}

/// `stretch` multiplies the trips. A hundred makes loops that are followed as they are traced.
pub fn check(generator: &mut Xoshiro256PlusPlus, stretch: usize) {
    let case = Case::random(generator, stretch);
    let vectors = [INPUTS, INPUTS, 200, INPUTS, INPUTS].map(|len| {
        let entries = (0..len).map(|_| f64::from(generator.random_range(-1.0_f32..1.0)));
        entries.collect::<Vec<f64>>()
    });
    let [x, _, data, u, v] = &vectors;
    let nested = |index: usize| Dual::new(Dual::new(x[index], u[index]), Dual::new(v[index], 0.0));
    let fixed: Vec<Dual<Dual>> = data.iter().map(|&datum| datum.into()).collect();
    let jet = case.plain(&(0..INPUTS).map(nested).collect::<Vec<_>>(), &fixed);
    let expected = [
        jet.value().value(),
        jet.value().tangent(),
        jet.tangent().tangent(),
    ];
    let found = [
        (case.answers::<f64>(&vectors), 1e-11),
        (case.answers::<f32>(&vectors), 3e-4),
    ];
    for (answers, tolerance) in found {
        for (found, form) in answers.into_iter().zip(["plain", "explicit"]) {
            let is_near = |(found, expected): (&f64, f64)| {
                (found - expected).abs() <= tolerance * (1.0 + expected.abs())
            };
            assert!(
                found.iter().zip(expected).all(is_near),
                "{form}: found {found:?}, expected {expected:?} for {case:?}"
            );
        }
    }
}

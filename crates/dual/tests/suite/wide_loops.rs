//! Random filters with enough work in a trip for their loops to be split into phases.

use dual::{Array, Dual, Function, Planning, Precision, Real, Var};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Outcome, dot, scattered};

#[derive(Debug)]
struct Filter {
    width: usize,
    trips: usize,
    /// Whether a trip has each of: a call on its row, a branch on its row, a branch on its state, a sine of
    /// its state, a loss with a call, an entry that is only passed along, and rows with derivatives.
    features: [bool; 7],
}

impl Filter {
    fn inputs(&self) -> usize {
        self.width * (2 * self.width + 1)
    }

    fn rows<T: Real>(&self, x: &[T]) -> Vec<T> {
        let scale = if self.features[6] { x[0] } else { T::one() };
        let entries = scattered(self.trips * self.width, 7).into_iter();
        entries.map(|it| scale * it).collect()
    }

    /// The last entry of the state is the trip's loss.
    fn trip<T: Real>(&self, x: &[T], state: &[T], row: &[T]) -> Vec<T> {
        let (n, has) = (self.width, self.features);
        let times = |matrix: &[T], vector: &[T]| -> Vec<T> {
            let product = |row: &[T]| row.iter().zip(vector).map(|(&a, &b)| a * b).sum::<T>();
            (matrix.chunks(n).take(n).map(|row| product(row) / n as f64)).collect()
        };
        let mut row = row.to_vec();
        if has[0] {
            row[0] = row[0].exp();
        }
        if has[1] && row[1] > 0.1 {
            row.swap(0, 2);
        }
        let (push, mut next) = (times(&x[n * n..], &row), times(x, &times(x, state)));
        next.iter_mut()
            .zip(&push)
            .for_each(|(own, &push)| *own += push);
        if has[2] && state[0] > 0.05 {
            next[1] += (state[0] - 0.05).powi(4);
        }
        if has[3] {
            next[2] = (next[2] * state[1].sin()).tanh();
        }
        if has[5] {
            next[n - 1] = state[0];
        }
        let misses = times(&x[n * n..], &next).into_iter().zip(push);
        let loss: T = misses.map(|(a, b)| (a - b).powi(2)).sum();
        next.push(if has[4] { loss.ln_1p() * x[1] } else { loss });
        next
    }

    fn start<T: Real>(&self, x: &[T]) -> Vec<T> {
        x[x.len() - self.width - 1..].to_vec()
    }

    fn plain<T: Real>(&self, x: &[T]) -> T {
        let (mut state, mut total) = (self.start(x), T::zero());
        for row in self.rows(x).chunks(self.width) {
            state = self.trip(x, &state, row);
            total += state[self.width];
        }
        total
    }

    fn explicit(&self, x: &[Var]) -> Var {
        let rows = Array::new(self.trips, self.width, &self.rows(x));
        let states = rows.scan_rows(&self.start(x), |state, row| self.trip(x, state, row));
        states.slice(.., self.width..).sum()
    }
}

/// Holds the first answers to `expected`, and the later ones of kernels to their bits.
fn check<T: Precision>(f: &Function, [x, v]: [&[f64]; 2], expected: [f64; 2]) -> Outcome {
    let narrow = |entries: &[f64]| Vec::from_iter(entries.iter().map(|&it| T::narrow(it)));
    let (mut f, x, along) = (f.clone().with_precision::<T>(), narrow(x), narrow(v));
    let mut answers = || {
        // Setting the data makes it forget the point.
        f.set_data(&[])?;
        let both = [f.hessian_product(&x, &along)?, f.gradient(&x)?];
        Ok::<_, dual::Error>(both.map(|it| Vec::from_iter(it.iter().map(|it| it.widen()))))
    };
    answers()?;
    let first = answers()?;
    for (found, expected) in first.iter().zip(expected) {
        let size: f64 = found.iter().map(|it| it.abs()).sum();
        let miss = (dot(found, v) - expected).abs();
        assert!(
            miss <= 300.0 * T::epsilon().widen() * size,
            "{miss} of {size}"
        );
    }
    for _ in 0..34 {
        assert_eq!(answers()?, first);
    }
    Ok(())
}

#[test]
fn random_filters_agree_with_forward_mode_and_keep_their_bits() -> Outcome {
    for seed in 0..16 {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let filter = Filter {
            width: generator.random_range(3..9),
            trips: [13, 16, 41, 70, 531][generator.random_range(0..5)],
            features: [(); 7].map(|()| generator.random_bool(0.35)),
        };
        println!("{filter:?}");
        let [x, v] = [1, 2].map(|seed| scattered(filter.inputs(), seed));
        let moving = |(&x, &v): (&f64, &f64)| Dual::new(Dual::new(x, v), Dual::new(v, 0.0));
        let slopes = filter
            .plain(&Vec::from_iter(x.iter().zip(&v).map(moving)))
            .tangent();
        let expected = [slopes.tangent(), slopes.value()];
        for f in [
            Function::new_with_data(|x, _| filter.explicit(x)).with_planning(Planning::Never),
            Function::new_with_data(|x, _| filter.plain(x)).with_planning(Planning::Eager),
        ] {
            check::<f64>(&f, [&x, &v], expected)?;
            check::<f32>(&f, [&x, &v], expected)?;
        }
    }
    Ok(())
}

//! Solving a linear system accurately, with factors that are kept for as long as its entries stay.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::ThreadId;

use super::sparse::{Factors, Orderings};
use crate::ir::Sparsity;
use crate::ir::linalg::LinearSystem;
use crate::kernel::Cells;
use crate::list::{CollectVec, MapEach};
use crate::math::{Error, Format};

/// Clones of a function share their systems, and this many threads can each keep their own factors.
const MOST_THREADS: usize = 64;
const MOST_REFINEMENTS: usize = 8;

struct KeptFactors {
    orderings: Orderings,
    /// Each thread's latest, oldest first.
    latest: Mutex<Vec<(ThreadId, Arc<Factored>)>>,
}

struct Factored {
    entries: Vec<f64>,
    /// That of the format which the entries were rounded to.
    epsilon: f64,
    /// `None` if the matrix is singular to rounding.
    factors: Option<Factors>,
}

fn kept(system: &LinearSystem) -> &KeptFactors {
    let solver = system.solver.get_or_init(|| {
        Box::new(KeptFactors {
            orderings: Orderings::new(system.pattern.clone()),
            latest: Mutex::default(),
        })
    });
    solver.downcast_ref().expect("only this fills it")
}

pub(crate) fn orderings_of(system: &LinearSystem) -> &Orderings {
    &kept(system).orderings
}

impl KeptFactors {
    fn factored(&self, entries: Vec<f64>, epsilon: f64) -> Result<Arc<Factored>, Error> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = std::thread::current().id();
        let own = latest().extract_if(.., |it| it.0 == thread).next();
        // Old factors go before new ones take their memory.
        let factored = match own.filter(|(_, it)| it.epsilon == epsilon && it.entries == entries) {
            Some((_, factored)) => factored,
            None => {
                let factors = self.orderings.factor(&entries)?;
                let matrix = (&*self.orderings.pattern, &entries[..]);
                Arc::new(Factored {
                    factors: Some(factors).filter(|it| !is_singular(matrix, it, epsilon)),
                    entries,
                    epsilon,
                })
            }
        };
        let mut latest = latest();
        if latest.len() == MOST_THREADS {
            latest.remove(0);
        }
        latest.push((thread, factored.clone()));
        Ok(factored)
    }
}

/// Fills `out` with the solution, or with NaN if the matrix is singular to rounding.
pub(crate) fn solve_system<T: Format>(
    system: &LinearSystem,
    is_transposed: bool,
    [entries, right, out]: [Cells<T>; 3],
) -> Result<(), Error> {
    let [entries, right] =
        [entries, right].map_each(|it| it.iter().map(|it| T::widened(it.get())).collect_vec());
    let factored = kept(system).factored(entries, T::widened(T::epsilon()))?;
    let solution = match &factored.factors {
        Some(factors) => {
            let matrix = (&*system.pattern, &factored.entries[..]);
            refined(matrix, factors, is_transposed, &right, factored.epsilon)
        }
        None => vec![f64::NAN; out.len()],
    };
    (out.iter().zip(solution)).for_each(|(to, it)| to.set(T::narrowed(it)));
    Ok(())
}

type SparseEntries<'a> = (&'a Sparsity, &'a [f64]);

/// A x, and the sum of the sizes of each entry's terms.
fn product((pattern, entries): SparseEntries, x: &[f64], is_transposed: bool) -> Vec<[f64; 2]> {
    let mut sums = vec![[0.0; 2]; x.len()];
    for column in 0..x.len() {
        for (&row, entry) in pattern
            .line(column)
            .iter()
            .zip(&entries[pattern.starts[column]..])
        {
            let [from, to] = if is_transposed {
                [row, column]
            } else {
                [column, row]
            };
            let term = entry * x[from];
            sums[to] = [sums[to][0] + term, sums[to][1] + term.abs()];
        }
    }
    sums
}

/// Iterative refinement, until each equation holds to the rounding of its own terms or gains no more.
fn refined(
    matrix: SparseEntries,
    factors: &Factors,
    is_transposed: bool,
    right: &[f64],
    epsilon: f64,
) -> Vec<f64> {
    let mut x = right.to_vec();
    factors.solve(&mut x, is_transposed);
    let mut last = f64::INFINITY;
    for _ in 0..MOST_REFINEMENTS {
        let (mut error, mut total) = (0.0_f64, 0.0);
        let residual = |([sum, terms], right): ([f64; 2], &f64)| {
            let share = (right - sum).abs() / (terms + right.abs() + f64::MIN_POSITIVE);
            (error, total) = (error.max(share), total + share);
            right - sum
        };
        let sums = product(matrix, &x, is_transposed).into_iter();
        let mut step = sums.zip(right).map(residual).collect_vec();
        if !(error > 16.0 * epsilon && total < 0.9 * last) {
            break;
        }
        factors.solve(&mut step, is_transposed);
        x.iter_mut().zip(step).for_each(|(x, step)| *x += step);
        last = total;
    }
    x
}

/// Whether changing each entry by about `epsilon` of itself could make the matrix singular.
///
/// That depends on the spectral radius of |A⁻¹| |A|, and so on no units. Inverse iteration gives the
/// vectors that nearly vanish on each side, and with them the change of the least eigenvalue.
fn is_singular(matrix: SparseEntries, factors: &Factors, epsilon: f64) -> bool {
    let irregular = |side: usize| {
        let entry = |(index, scale): (usize, &f64)| (2.0 + (index as f64).sin()) / scale;
        factors.scales[side]
            .iter()
            .enumerate()
            .map(entry)
            .collect_vec()
    };
    let solved = |mut x: Vec<f64>, is_transposed: bool| {
        factors.solve(&mut x, is_transposed);
        x
    };
    let right = solved(irregular(0), false);
    let is_modest = |(x, scale): (&f64, &f64)| (x / scale).abs() < 1e-6 / epsilon;
    if right.iter().zip(&factors.scales[1]).all(is_modest) {
        return false;
    }
    let (left, image) = (solved(irregular(1), true), product(matrix, &right, false));
    // Weighted by the left vector, so that only the part which nearly vanishes counts.
    let size = |x: &[f64]| -> f64 {
        let terms = product(matrix, x, false).into_iter().zip(&left);
        terms.map(|([_, terms], left)| (terms * left).abs()).sum()
    };
    let rounding = image
        .iter()
        .zip(&left)
        .map(|(it, left)| (epsilon * it[1]).copysign(*left));
    // Elimination may itself have changed the entries by more than that.
    let residual = image
        .iter()
        .zip(irregular(0))
        .map(|(it, wanted)| wanted - it[0]);
    let shares = [rounding.collect_vec(), residual.collect_vec()]
        .map_each(|it| size(&solved(it, false)) / size(&right));
    !shares.iter().all(|&share| share <= 0.25)
}
